"""Appends nodes to a graph, and answers questions about sizes by proof, guard or run-time check."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

from sot import preemption
from sot.ir.control import Check, Unwrap
from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.facts import Facts
from sot.ir.graph import (
    Location,
    Node,
    Operand,
    Region,
    Snapshot,
    Value,
    as_operand,
    replace_in,
    values_in,
)
from sot.ir.operands import numeric_type, shape_of
from sot.ir.primitive import Control, Primitive, Scalar
from sot.ir.sizes import (
    INT_MAX,
    INT_MIN,
    SIZE_MAX,
    Condition,
    Expr,
    Size,
    Symbol,
    Truth,
    at_least,
    derive,
    equal,
    evaluate,
    negation,
    substitute,
    terms_of,
    weight_of,
)
from sot.ir.types import INT, ArrayType, Type

_TYPICAL_SIZE = 1009
_HEAVIEST_SIZE = 16  # By `Expr.weight`.
_MOST_TERMS = 64  # In the product of a shape's sizes, which its strides spell out.


class Host(Protocol):
    """Whoever is building: the tracer, or a static program."""

    def location(self) -> Location | None: ...

    def snapshot(self, *, may_be_earlier: bool = False) -> Snapshot:
        """The state before the user's current instruction. Raises `Unsupported` where there is none.

        `may_be_earlier`: an earlier state will do, if nothing that shows has happened since.
        """

    def guard(self, condition: Condition) -> None:
        """Run this graph only on inputs for which the condition holds."""

    def pin(self, value: Value) -> None:
        """Run this graph only on inputs for which the value equals its hint."""

    def note_name(self, name: Value, size: Expr) -> None:
        """The value stands for a size that has a hint, so guards may name it too."""


class Builder:
    """One of the user's instructions may add many nodes, but every node that can fail comes before its first write."""

    def __init__(self, host: Host, *, optimistic: bool = True, precise: bool = False) -> None:
        self.host = host
        self.optimistic = optimistic  # Whether to add guards merely to get simpler code.
        self.precise = precise  # Whether any node may raise, as under `np.errstate(all="raise")`.
        self.region = Region()
        self.facts = Facts()
        self.hints: dict[Symbol, Any] = {}  # This call's values, for those that a guard can check.
        self.guarded: list[Condition] = []
        self.renamed: dict[Symbol, Size] = {}  # Symbols that a guard made redundant.
        self.node_count = 0
        self.effect_count = 0
        self._names: dict[Expr, tuple[Node, int]] = {}  # With the node's position in its region.

    def add(
        self,
        op: Primitive,
        operands: Sequence[Operand],
        results: Sequence[Value],
        *,
        can_fail: bool = False,
        is_check: bool = False,
    ) -> Node:
        """`is_check`: failing only means that CPython has to go on, which it may do from an earlier state."""
        if len(results) == 1 and isinstance(declared := results[0].type, ArrayType):
            results[0].type = self._with_named_sizes(declared)
        node = Node(op, tuple(operands), tuple(results), location=self.host.location())
        if can_fail or self.precise:
            node.snapshot = self.host.snapshot(
                may_be_earlier=(is_check or isinstance(op, Scalar | Control)) and not self.precise
            )
        self.append(node)
        return node

    def add_infallible(self, op: Primitive, operands: Sequence[Operand], results: Sequence[Value]) -> None:
        """For a node that `np.errstate` cannot make fail."""
        self.append(Node(op, tuple(operands), tuple(results), location=self.host.location()))

    def append(self, node: Node) -> None:
        preemption.check()
        self.region.nodes.append(node)
        self.node_count += 1
        self.effect_count += node.has_effect

    def emit(self, op: Primitive, operands: Sequence[Operand], type: Type, *, can_fail: bool = False) -> Value:
        """Add a node that has one result."""
        return self.add(op, operands, [Value(type)], can_fail=can_fail).result

    @staticmethod
    def new_size(high: int = SIZE_MAX) -> Value:
        """A result for a size that is known only at run time. `Expr.of` makes a `Size` of it."""
        return Value(INT, 0, high)

    def named(self, size: Size) -> Size:
        """The size, or a run-time value with its range once its form is heavy. Forms can double with each step."""
        return self.name(size) if weight_of(size) > _HEAVIEST_SIZE else size

    def named_shape(self, shape: Sequence[Size]) -> tuple[Size, ...]:
        sizes = tuple(map(self.named, shape))
        if math.prod(len(terms_of(size)) for size in sizes) <= _MOST_TERMS:
            return sizes
        return tuple(map(self.name, sizes))

    def name(self, size: Size) -> Size:
        """The size as a constant or a single atom."""
        if isinstance(size, int) or (size.atom is not None and size.weight == 1):
            return size
        node, position = self._names.get(size, (None, 0))
        if node is None or self.region.nodes[position : position + 1] != [node]:
            low, high = self.facts.range_of(size)
            name = Value(INT, max(low, INT_MIN), min(high, INT_MAX))
            node = Node(Unwrap(), (size,), (name,), location=self.host.location())
            self._names[size] = node, len(self.region.nodes)
            self.append(node)
            if self.hint(size) is not None:
                self.host.note_name(name, size)
        return Expr.of(node.result)

    def _with_named_sizes(self, declared: ArrayType) -> ArrayType:
        shape = self.named_shape(declared.shape)
        if shape == declared.shape:
            return declared
        for size in shape:
            self.facts = self.facts.assuming(at_least(size, 0))
        order = declared.dense_order()
        strides = declared.strides if order is None else ArrayType.dense(declared.dtype, shape, order).strides
        return replace(declared, shape=shape, strides=strides)

    def simplify(self, size: Size) -> Size:
        return substitute(size, self.renamed) if self.renamed else size

    def shape_of(self, operand: Operand) -> tuple[Size, ...]:
        return tuple(map(self.simplify, shape_of(operand)))

    def array_type(self, operand: Operand) -> ArrayType:
        """The operand's type with its sizes simplified. A scalar counts as a 0-d array."""
        declared = numeric_type(operand)
        if not isinstance(declared, ArrayType):
            return ArrayType(declared.dtype, (), ())
        return declared.map_sizes(self.simplify) if self.renamed else declared

    def settle(self, truth: Truth) -> Truth:
        """The answer if it follows from what is known, or else the question."""
        if isinstance(truth, Condition) and self.renamed:
            renamed = replace_in(truth, self.renamed)
            assert isinstance(renamed, bool | Condition)
            truth = renamed
        if isinstance(truth, bool):
            return truth
        return True if truth in self.guarded else self.facts.settle(truth)

    def knows(self, truth: Truth) -> bool:
        """Whether it is proven. False means unknown."""
        return self.settle(truth) is True

    def prefers(self, truth: Truth) -> bool:
        """Whether it may be relied on, perhaps through a guard. If not, the caller builds the general form."""
        truth = self.settle(truth)
        if isinstance(truth, bool):
            return truth
        if not self.optimistic:
            return False
        sufficient: Truth = truth
        if truth.relation == ">=":
            least = self.facts.least_over_loops(truth.expr)
            sufficient = False if least is None else at_least(self.simplify(least), 0)
        if isinstance(sufficient, bool) or self.hint(sufficient) is not True:
            return sufficient is True
        self._guard(sufficient)
        self.facts = self.facts.assuming(truth)
        return True

    def decide(self, truth: Truth, purpose: str) -> bool:
        """The answer, guarded if need be. `purpose` says what needs it, as in "the result's rank"."""
        truth = self.settle(truth)
        if isinstance(truth, bool):
            return truth
        answer = self.hint(truth)
        if answer is None:
            raise NeedsConstant(f"{purpose} depends on a value known only at run time", values_in(truth))
        self._guard(truth if answer else negation(truth))
        return bool(answer)

    def require(self, condition: Truth | Value) -> None:
        """Go on only where it holds. Elsewhere CPython takes over, and raises or copes."""
        if not isinstance(condition, Value):
            condition = self.settle(condition)
            if condition is False:
                raise WouldRaise
            if condition is True:
                return
            is_equation = isinstance(condition, Condition) and condition.relation == "=="
            if is_equation and self.hint(condition):
                self._guard(condition)  # Equal symbols fuse and check better as one.
                return
            if self.prefers(condition):
                return
        self.add(Check(), [condition], [], can_fail=True)
        if not isinstance(condition, Value):
            self.facts = self.facts.assuming(condition)

    def hint(self, operand: Operand) -> Any:
        """This call's value of a scalar, or None where no guard could check it. Records nothing."""
        if not all(value in self.hints for value in values_in(operand)):
            return None
        if isinstance(operand, Condition):
            return operand.holds_at(evaluate(operand.expr, self.hints.__getitem__))
        if isinstance(operand, Expr):
            return evaluate(operand, self.hints.__getitem__)
        return self.hints[operand] if isinstance(operand, Value) else operand

    def constant(self, operand: Operand, purpose: str) -> Any:
        """The value of a scalar, guarded if need be."""
        if isinstance(operand, Condition):
            return self.decide(operand, purpose)
        if isinstance(operand, Expr):
            operand = self.simplify(operand)
            low, high = self.facts.range_of(operand)
            if low == high:
                return low
        known = self.hint(operand)
        if known is None:
            raise NeedsConstant(f"{purpose} depends on a value known only at run time", values_in(operand))
        if isinstance(operand, Expr):
            self._guard(equal(operand, known))
        elif isinstance(operand, Value):
            self.host.pin(operand)
        return known

    def estimate(self, size: Size) -> int:
        """A likely value, for choices that cannot change a result, and for ordering strides."""

        def likely(symbol: Symbol) -> int:
            return max(symbol.low, min(max(self.hints.get(symbol, _TYPICAL_SIZE), 2), symbol.high))

        return evaluate(self.simplify(size), likely)

    def minimum(self, left: Size, right: Size) -> Size:
        """Prefers `left`: name first the one that is usually the answer."""
        if self.prefers(at_least(right, left)):
            return left
        return right if self.knows(at_least(left, right)) else derive("min", left, right)

    def maximum(self, left: Size, right: Size) -> Size:
        """Prefers `left`."""
        if self.prefers(at_least(left, right)):
            return left
        return right if self.knows(at_least(right, left)) else derive("max", left, right)

    def _guard(self, truth: Truth) -> None:
        if isinstance(truth, bool):
            return
        self.host.guard(truth)
        self.guarded.append(truth)
        self.facts = self.facts.assuming(truth)
        if truth.relation != "==":
            return
        for monomial, factor in reversed(truth.expr.terms.items()):
            # Only inputs are renamed, and only to inputs: those are defined everywhere.
            if len(monomial) == 1 and isinstance(symbol := monomial[0], Value) and abs(factor) == 1:
                solution = as_operand(symbol)
                assert isinstance(solution, Expr)
                rest = solution - truth.expr * factor
                involved = [symbol, *values_in(rest)]
                is_light = weight_of(rest) <= _HEAVIEST_SIZE
                if is_light and involved.count(symbol) == 1 and all(value.node is None for value in involved):
                    earlier = {old: substitute(new, {symbol: rest}) for old, new in self.renamed.items()}
                    self.renamed = earlier | {symbol: rest}
                    for known in self.facts.known:
                        self._restate(known, {symbol: rest})
                    return

    def _restate(self, known: Condition, mapping: dict[Value, Size]) -> None:
        restated = replace_in(known, mapping)
        if isinstance(restated, Condition) and restated != known:
            self.facts = self.facts.assuming(restated)
