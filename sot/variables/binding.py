"""Binds arguments to parameters by letting CPython do it, for a function with the same signature."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any


def parameter_count(code: CodeType) -> int:
    starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return code.co_argcount + code.co_kwonlyargcount + starred


@functools.cache
def _listing(count: int) -> CodeType:
    names = ", ".join(f"p{n}" for n in range(count))
    code: CodeType = eval(f"lambda {names}: [{names}]").__code__
    return code


def binder(code: CodeType, defaults: tuple[object, ...] | None, kwdefaults: Any) -> Callable[..., list[Any]]:
    """A function that takes what `code` takes, and lists its parameters in the order of their slots."""
    count = parameter_count(code)
    listing = _listing(count)
    same_signature = listing.replace(
        co_argcount=code.co_argcount,
        co_posonlyargcount=code.co_posonlyargcount,
        co_kwonlyargcount=code.co_kwonlyargcount,
        co_varnames=code.co_varnames[:count],
        co_flags=listing.co_flags | code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS),
    )
    function = FunctionType(same_signature, {}, None, defaults)
    function.__kwdefaults__ = kwdefaults
    return function
