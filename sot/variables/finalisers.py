"""Whether any code runs when an object is freed."""

from __future__ import annotations

import gc
import itertools
import types
import weakref
from typing import Any

_DEPTH, _BREADTH = 2, 16
_SHARED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)


def is_noticed_when_freed(value: Any, depth: int = 0) -> bool:
    """It looks at the object and the first few that it holds, and runs none of their code."""
    cls = type(value)
    if issubclass(cls, _SHARED):
        return False
    if cls is types.GeneratorType:
        return bool(value.gi_suspended)
    if any("__del__" in vars(base) for base in cls.__mro__):
        return True
    references: list[Any] = weakref.getweakrefs(value)
    if any(issubclass(type(each), weakref.ref) and each.__callback__ for each in references):
        return True
    held = itertools.islice(gc.get_referents(value), _BREADTH) if depth < _DEPTH else ()
    return any(is_noticed_when_freed(each, depth + 1) for each in held)
