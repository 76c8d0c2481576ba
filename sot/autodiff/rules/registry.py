"""The tables of rules.

A *derivative* takes the operation's result and arguments as terms, and gives the result's tangent, or None for zero.
It must be linear in the arguments' tangents, of which at least one is not None. What it gives is broadcast and cast.

A *transpose* takes the cotangent of a linear operation's result and the operation's arguments, and gives a cotangent or
None for each argument. Of an argument that `is_linear`, it may only look at the shape and the dtype. What it gives is
summed over broadcast axes and cast. A complex number counts as a pair of reals, so factors are conjugated.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias, TypeVar

from sot.autodiff.terms import Formula, Term
from sot.ir.primitive import Primitive
from sot.ops.arguments import map_leaves

Rule: TypeAlias = Callable[..., Formula]
R = TypeVar("R", bound=Rule)
Key: TypeAlias = type[Primitive] | str

DERIVATIVES: dict[Key, Rule] = {}
TRANSPOSES: dict[Key, Rule] = {}
RESTATEMENTS: dict[Key, Rule] = {}


def _registrar(table: dict[Key, Rule], keys: tuple[Key, ...]) -> Callable[[R], R]:
    def register(rule: R) -> R:
        assert table.keys().isdisjoint(keys), keys
        table.update(dict.fromkeys(keys, rule))
        return rule

    return register


def derivative(*keys: Key) -> Callable[[R], R]:
    """For a primitive, `rule(op, result, *operands)`. For a library's function, by name, `rule(result, *arguments)`.

    A function's rule has the names and the defaults of those of its parameters that it covers. Numbers that are known
    at trace time come as they are. If there are several results, they come as a tuple, and so do their tangents.
    """
    return _registrar(DERIVATIVES, keys)


def transpose(*keys: Key) -> Callable[[R], R]:
    """For a primitive, `rule(op, cotangent, *operands)`, which gives a sequence.

    For a library's function, which is linear in one argument, `rule(cotangent, *arguments)`, which gives one term.
    """
    return _registrar(TRANSPOSES, keys)


def restatement(*names: str) -> Callable[[R], R]:
    """For a library's function, `rule(*arguments)`: a formula in simpler operations that has the same derivative."""
    return _registrar(RESTATEMENTS, names)


def constant(option: Formula) -> Formula:
    """An axis, a flag or their like, as it is in this call. A guard sees to it that it stays so."""
    return map_leaves(option, lambda x: x.emitter.constant(x.operand, "this option") if isinstance(x, Term) else x)


def tangent_of(argument: Formula) -> Formula:
    """None for a constant, which need not be a term."""
    return getattr(argument, "tangent", None)
