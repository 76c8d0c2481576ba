"""Routes the names in `sot` and `sot.nn`, and the methods of `TensorWrapper`, to their PyTorch forms."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from sot import compat, nn
from sot.compat.callers import called_by_sot
from sot.wrapper import TensorWrapper, as_method

_lock = threading.Lock()
_originals: dict[tuple[object, str], object] = {}


def enable_compat(level: int = 2) -> None:
    """At level 2, code outside sot gets PyTorch's conventions under sot's own names. Level 1 patches nothing."""
    if type(level) is not int or level not in (1, 2):
        raise ValueError(f"level must be 1 or 2, not {level!r}")
    with _lock:
        if level == 2 and not _originals:
            for owner, name, dispatcher in _dispatchers():
                _originals[owner, name] = vars(owner)[name]
                setattr(owner, name, dispatcher)


def disable_compat() -> None:
    """Put back the very objects that `enable_compat` replaced."""
    with _lock:
        while _originals:
            (owner, name), original = _originals.popitem()
            setattr(owner, name, original)


@functools.cache
def _dispatchers() -> tuple[tuple[object, str, object], ...]:
    """Made once, so that translations and subclasses from one spell of routing serve the next."""
    return tuple(_routes())


def _routes() -> Iterator[tuple[object, str, object]]:
    for owner, forms in ((sys.modules["sot"], compat), (nn, compat.nn)):
        for name in forms.__all__:
            native, foreign = vars(owner)[name], vars(forms)[name]
            route = _routed_class if isinstance(foreign, type) else _routed_function
            yield owner, name, route(native, foreign, owner.__name__)
    for name in compat.__all__:
        if native := vars(TensorWrapper).get(name):
            yield TensorWrapper, name, _routed_function(native, as_method(name, vars(compat)[name]), "sot.wrapper")


def _routed_function(native: Callable[..., Any], foreign: Callable[..., Any], module: str) -> Any:
    @functools.wraps(foreign)
    def dispatch(*args: object, **kwargs: object) -> Any:
        return (native if called_by_sot() else foreign)(*args, **kwargs)

    dispatch.__module__ = module  # Where `pickle` finds it.
    return dispatch


class _Router(type):
    """A routed class stands for both forms, and makes an instance of the caller's. Its subclasses are ordinary."""

    _forms: tuple[type, type]
    _routed: type

    def __call__(cls, /, *args: Any, **kwargs: object) -> Any:
        if cls is not cls._routed:
            return super().__call__(*args, **kwargs)
        native, foreign = cls._forms
        return (native if called_by_sot() else foreign)(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return issubclass(type(instance), cls)

    def __subclasscheck__(cls, other: type) -> bool:
        return (cls._forms[0] if cls is cls._routed else cls) in other.__mro__

    @property
    def __signature__(cls) -> inspect.Signature:
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        return signature.replace(parameters=list(signature.parameters.values())[1:])


def _routed_class(native: Any, foreign: Any, module: str) -> Any:
    routed = _Router(foreign.__name__, (foreign,), {"__doc__": foreign.__doc__, "__module__": module})
    routed._forms, routed._routed = (native, foreign), routed
    return routed
