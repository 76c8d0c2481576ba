"""The table of NumPy's spellings that are built from primitives."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from sot.ir.builder import Builder
from sot.ir.errors import Unsupported

Rule = TypeVar("Rule", bound=Callable[..., Any])


class Declined(Unsupported):
    """This form of the call is not built from primitives, so NumPy itself is called. Nothing was written yet."""


@functools.lru_cache(4096)
def accepts(function: Callable[..., object], count: int, keywords: tuple[str, ...]) -> bool:
    """Whether it can be called with so many positional arguments and these keywords."""
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


@dataclass(frozen=True)
class Spelling:
    """`rule(builder, ...)` takes those of the real parameters that it handles, by the same names and positions."""

    name: str
    rule: Callable[..., Any]

    def build(self, b: Builder, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
        if not accepts(self.rule, 1 + len(args), tuple(kwargs)):
            raise Declined(f"`{self.name}` is not captured with these arguments")
        return self.rule(b, *args, **kwargs)


SPELLINGS: dict[str, Spelling] = {}
"""By name: `numpy.sum`, `ndarray.sum` for a method, `ufunc.reduce`, `operator.add` or `builtins.abs`."""

ATTRIBUTES: dict[str, Callable[[Builder, Any], Any]] = {}


def declare(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for name in names:
            assert name not in SPELLINGS, name
            SPELLINGS[name] = Spelling(name, rule)
        return rule

    return register


def declare_attribute(name: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        ATTRIBUTES[name] = rule
        return rule

    return register


def numpy_is_at_least(release: str) -> bool:
    return bool(np.lib.NumpyVersion(np.__version__) >= f"{release}.0.dev0")


def decline_unless(condition: bool, what: str = "this form of the call") -> None:
    if not condition:
        raise Declined(f"{what} is not captured")
