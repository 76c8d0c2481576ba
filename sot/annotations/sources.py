"""What can be learned of a callable: its source, its parameters and the names that it sees."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import sys
from collections import ChainMap
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from sot.annotations.types import Place, error_at


def is_function_or_method(the_callable: object) -> bool:
    """Whether it is written in Python. A decorated function counts as the one that it wraps."""
    unwrapped = _unwrapped(the_callable)
    return inspect.isfunction(unwrapped) or inspect.ismethod(unwrapped)


def _unwrapped(callee: Any) -> Any:
    return callee if inspect.ismethod(callee) else inspect.unwrap(callee, stop=inspect.ismethod)


def underlying(callee: object) -> tuple[FunctionType | None, bool]:
    """The Python function whose parameters a call fills, and whether its first one is already bound."""
    callee = _unwrapped(callee)
    if not is_function_or_method(callee) and callable(callee) and not isinstance(callee, type | functools.partial):
        is_layer = any(base.__module__.startswith("sot.nn") for base in type(callee).__mro__)
        callee = _unwrapped(callee.forward if is_layer else callee.__call__)
    is_bound = inspect.ismethod(callee)
    function = inspect.unwrap(callee.__func__) if is_bound else callee
    return (function, is_bound) if inspect.isfunction(function) else (None, False)


def parameters_of(function: FunctionType) -> list[inspect.Parameter]:
    """Without evaluating annotations."""
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return list(inspect.signature(bare).parameters.values())


def takes_receiver(function: FunctionType) -> bool:
    """Whether it was defined in a class, and starts with `self` or `cls`."""
    code, outer = function.__code__, function.__qualname__.rpartition(".")[0]
    is_in_class = bool(outer) and not outer.endswith("<locals>")
    return is_in_class and code.co_argcount > 0 and code.co_varnames[0] in ("self", "cls")


def is_vararg(the_callable: object) -> bool:
    """Whether it takes `*args`. False for compiled code."""
    function, _ = underlying(the_callable)
    return function is not None and bool(function.__code__.co_flags & inspect.CO_VARARGS)


def get_param_names(fn: object, n_args: int) -> list[str]:
    """The positional parameters' names, without a bound `self`. Where there are none: '0', '1'... for `n_args`."""
    function, is_bound = underlying(fn)
    names = function.__code__.co_varnames[is_bound : function.__code__.co_argcount] if function else ()
    return list(names) if function and (names or not is_vararg(fn)) else [str(n) for n in range(n_args)]


def source_of(fn: Any) -> tuple[str, Place] | None:
    try:
        lines, first = inspect.getsourcelines(fn)
        return "".join(lines), Place(inspect.getsourcefile(fn) or inspect.getfile(fn), max(first, 1))
    except (OSError, TypeError):
        return None


def check_fn(fn: object, loc: Place | None = None) -> None:
    """Raise unless the source is one function definition. Passes where there is no source."""
    found = source_of(_unwrapped(fn))
    if found is None:
        return
    source, place = found
    body: list[ast.stmt] = []
    with contextlib.suppress(SyntaxError):
        is_indented = source[0].isspace()
        body = ast.parse("if True:\n" * is_indented + source).body
        body = body[0].body if isinstance(body[0], ast.If) and is_indented else body
    where = loc if isinstance(loc, Place) else place
    if len(body) == 1 and isinstance(body[0], ast.ClassDef):
        raise error_at(where, f"expected a single function definition, but {body[0].name!r} is a class")
    is_lambda = getattr(fn, "__name__", "") == "<lambda>"
    if is_lambda or len(body) != 1 or not isinstance(body[0], ast.FunctionDef | ast.AsyncFunctionDef):
        raise error_at(where, "expected a single function definition")


def raw_annotations(owner: Any) -> dict[str, Any]:
    """Postponed ones stay text."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return dict(annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF))
    return dict(inspect.get_annotations(owner))


def names_seen_by(function: FunctionType) -> Mapping[str, Any]:
    """Its closure, the class that it was defined in, and its globals."""
    nearby: dict[str, Any] = {}
    owner, *inner = function.__qualname__.split(".")[:-1] or [""]
    found = function.__globals__.get(owner)
    for name in inner:
        found = vars(found).get(name) if isinstance(found, type) else None
    if isinstance(found, type):
        nearby = {name: value for name, value in vars(found).items() if not inspect.isroutine(value)}
        nearby = {name: value for name, value in nearby.items() if not inspect.isdatadescriptor(value)}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            nearby[name] = cell.cell_contents
    return ChainMap(nearby, function.__globals__)
