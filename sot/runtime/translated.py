"""The object that `symbolic_translate` returns."""

from __future__ import annotations

import copy
import functools
import sys
import weakref
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, Self

from sot.annotations.signatures import mentions_spec
from sot.report.journal import Journal
from sot.runtime.checks import checked
from sot.runtime.dispatch.runner import Runner
from sot.runtime.options import Options
from sot.variables import libraries

_alive: set[weakref.ref[Translated]] = set()  # Not a WeakSet, which cannot be listed while another thread adds to it.


def all_alive() -> list[Translated]:
    return [each for reference in _alive.copy() if (each := reference()) is not None]


def _names_itself(function: FunctionType) -> bool:
    return function.__name__ in function.__code__.co_names + function.__code__.co_freevars


def _recurse_plain(
    owner: Callable[[], Translated | None], function: FunctionType, args: tuple[object, ...], kwargs: dict[str, Any]
) -> Any:
    """Once a call runs plain, so do the calls that it makes to itself, without going through the driver."""
    translated = owner()
    if translated is None or translated.__wrapped__ is not function or (entry := translated.__call__) is function:
        return function(*args, **kwargs)
    translated.__call__ = function
    try:
        return function(*args, **kwargs)
    finally:
        if translated.__call__ is function:
            translated.__call__ = entry


def _forwarded(name: str) -> property:
    return property(
        lambda self: getattr(self.__wrapped__, name), lambda self, value: setattr(self.__wrapped__, name, value)
    )


class Translated(libraries.Decorated):
    """`__call__` is a slot, so that a warm call goes straight to generated code, with no method of ours between."""

    __slots__ = ("__call__", "_binds_compile", "_inlined", "_options", "_past_checks", "_runner")
    __call__: Callable[..., Any]

    __code__ = _forwarded("__code__")
    __defaults__ = _forwarded("__defaults__")
    __kwdefaults__ = _forwarded("__kwdefaults__")

    def __init__(self, target: Any, options: Options) -> None:
        is_function = type(target) in (FunctionType, MethodType)
        functools.update_wrapper(self, target, updated=functools.WRAPPER_UPDATES if is_function else ())
        self._options = options
        self._runner = Runner(target, options, Journal())
        self._runner.owner = weakref.ref(self)
        if type(target) is FunctionType and _names_itself(target) and options.input_spec is None:
            self._runner.driver.plain = functools.partial(_recurse_plain, weakref.ref(self))
        self._inlined = target
        self._past_checks: _Route | None = None
        self._binds_compile: bool | None = None
        if declaration := self._runner.declaration:
            self._past_checks = _Route(self._runner.call)
            self.__call__ = checked(declaration, self._past_checks)
            self._inlined = checked(declaration, _Route(target))
        self._enter_by(self._runner.call)
        _alive.add(weakref.ref(self, _alive.discard))

    def compile(self, /, *args: object, **kwargs: object) -> Self:
        """Build now, from `input_spec` or the annotations, and run nothing. Arguments stand in for missing specs."""
        self._runner.compile(args, kwargs)
        return self

    def _enter_by(self, entry: Callable[..., Any]) -> None:
        if self._past_checks is None:
            self.__call__ = entry
        else:
            self._past_checks.entry = entry

    def _start_afresh(self) -> None:
        self._runner.forget()
        self._enter_by(self._runner.call)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or type(self.__wrapped__) is not FunctionType:
            return self
        if self._binds_compile is None:
            self._binds_compile = self._past_checks is not None or mentions_spec(self.__wrapped__)
        return MethodType(OfInstance(self, instance) if self._binds_compile else self, instance)

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__" or name in Translated.__slots__:
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return f"<translated {self.__wrapped__!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name where it has one, as a function is. Translations are made again on the other side."""
        name = vars(self).get("__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        is_importable = found is self and (self.__module__ != "__main__" or not _is_by_value(sys._getframe(1)))
        return name if is_importable else (Translated, (self.__wrapped__, self._options))

    def __copy__(self) -> Translated:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Translated:
        target = copy.deepcopy(self.__wrapped__, memo)
        return self if target is self.__wrapped__ else Translated(target, self._options)


class OfInstance(libraries.Decorated):
    """The `__func__` of a bound method that has specs. A method passes `compile` on to it, but not the instance."""

    __slots__ = ("__call__", "__wrapped__", "_inlined", "_instance", "translated")
    __call__: Callable[..., Any]

    def __init__(self, translated: Translated, instance: object) -> None:
        self.translated, self._instance = translated, instance
        self.__call__, self.__wrapped__, self._inlined = translated, translated.__wrapped__, translated._inlined

    def compile(self, /, *args: object, **kwargs: object) -> MethodType:
        self.translated.compile(self._instance, *args, **kwargs)
        return MethodType(self, self._instance)

    def __getattribute__(self, name: str) -> Any:
        is_own = name in OfInstance.__slots__ or name in ("compile", "__class__")
        return object.__getattribute__(self, name) if is_own else getattr(self.translated, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OfInstance) and other.translated is self.translated

    def __hash__(self) -> int:
        return hash(self.translated)


class _Route:
    """Where a call goes once it has been checked."""

    def __init__(self, entry: Callable[..., Any]) -> None:
        self.entry = entry


def _is_by_value(caller: Any) -> bool:
    """`cloudpickle` sends what `__main__` defines by value, since the other process has another `__main__`."""
    return "cloudpickle" in caller.f_globals.get("__name__", "")
