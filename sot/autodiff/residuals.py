"""How the reverse sweep gets the forward sweep's values: as they still are, computed again, or from a tape.

An array that is overwritten after it was read is copied at the read, unless the `Plan` has its writes undone.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from sot import primitives as p
from sot.autodiff.emitter import Emitter
from sot.autodiff.markers import Scale, blank_type
from sot.autodiff.planning import Plan
from sot.autodiff.tapes import LoopTape, Tape
from sot.autodiff.views import view_or_copy
from sot.ir.graph import Node, Operand, Region, Value, as_operand, replace_in, values_in, values_in_type
from sot.ir.operands import arrays_of, base_of, dtype_of, is_array, is_view, sizes_in, values_of, viewed
from sot.ir.types import ArrayType, NumericType, Type

_REPEATABLE = (p.Elementwise, p.Number, p.Unwrap, p.Part, p.Load, p.Gather, p.Literal, p.Zeros)
_CHEAP_UFUNCS = {np.add, np.subtract, np.multiply, np.negative, np.square, np.absolute, np.maximum, np.minimum}
_COSTLY_NUMBERS = {operator.pow, operator.ipow, pow, operator.truediv, operator.itruediv}
_LONGEST_CHAIN = 12


@dataclass(eq=False)
class Scope:
    """A region of the forward sweep, and its counterpart in the reverse sweep.

    With no tape, its values are still there when the reverse sweep runs. `inserted` has the forward sweep's new nodes,
    by the node that they go before.
    """

    parent: Scope | None
    plan: Plan
    reverse: Region
    owned: set[Value]
    tape: Tape | None = None
    node: Node | None = None  # The one that the reverse sweep is at.
    values: dict[Value, Operand] = field(default_factory=dict)
    inserted: dict[Node, Region] = field(default_factory=dict)
    pending: dict[Value, Operand] = field(default_factory=dict)
    buffers: dict[Value, Value] = field(default_factory=dict)
    preserve: Callable[[Value], Value] | None = None  # Copies an array that may change before the reverse sweep.

    def before(self) -> Region:
        assert self.node is not None
        return self.inserted.setdefault(self.node, Region())


def defined_by(params: Sequence[Value], nodes: Sequence[Node]) -> set[Value]:
    return {*params, *(result for node in nodes for result in node.results)}


class Residuals:
    """`scope` is the innermost one that is being reversed."""

    def __init__(self, e: Emitter, scope: Scope) -> None:
        self.e, self.scope = e, scope
        self._private: set[Value] = set()  # Copies that were made for a tape.

    def owner(self, value: Value) -> Scope:
        scope = self.scope
        while scope.parent is not None and value not in scope.owned:
            scope = scope.parent
        return scope

    def operand(self, x: Operand) -> Operand:
        """Of a number, an object, or an array whose elements are known to be as they were."""
        return replace_in(x, {value: self.value(value) for value in values_in(x)})

    def array(self, x: Value) -> Value:
        found = self.value(x)
        assert isinstance(found, Value)
        return found

    def type(self, declared: Type) -> Type:
        if not isinstance(declared, ArrayType):
            return declared
        return declared.map_sizes(lambda size: sizes_in([self.operand(size)])[0])

    def blank_type(self, value: Value) -> NumericType:
        """Its strides are not asked for, as they might need a tape."""
        assert isinstance(value.type, NumericType)
        found = self.type(blank_type(value.type))
        assert isinstance(found, NumericType)
        return found

    def read(self, x: Operand) -> Operand:
        """An operand of the current node, as that node found it."""
        assert self.scope.node is not None
        if not is_array(x) or self.is_intact(x, self.scope.node):
            return self.operand(x)
        return self.capture(lambda: self.e.copy(x))

    def capture(self, make: Callable[[], Value]) -> Operand:
        """What `make` adds to the forward sweep, just before the current node."""
        with self.e.inside(self.scope.before()):
            made = make()
        self.scope.owned.add(made)
        self._private.add(made)
        return self.value(made)

    def is_intact(self, array: Value, reader: Node, scope: Scope | None = None) -> bool:
        """Whether the reverse sweep, from where it is in the reader's scope, sees the elements that the reader saw."""
        scope, base = scope or self.scope, base_of(array)
        plan, timeline = scope.plan, scope.plan.timeline
        if base in plan.volatile or (self.owner(base).tape and timeline.may_be_undefined(base)):
            return False
        if base not in plan.undone:
            return not timeline.written_after(base, reader)
        assert scope.node is not None
        start = timeline.first[timeline.outermost_repeat(reader, base)]
        is_current = not timeline.written_between(base, timeline.first[reader], timeline.last[scope.node])
        return start >= plan.undone[base] and (is_current or (reader is scope.node and not reader.regions))

    def value(self, value: Value) -> Operand:
        scope = self.owner(value)
        if value not in scope.values:
            outer, self.scope = self.scope, scope
            with self.e.inside(scope.reverse):
                scope.values[value] = self._obtain(value, scope)
            self.scope = outer
        return scope.values[value]

    def _obtain(self, value: Value, scope: Scope) -> Operand:
        e, node = self.e, value.node
        if node is not None and is_view(node):
            base = self.array(viewed(node))
            return value if base is viewed(node) and not scope.tape else view_or_copy(e, node, base, self.operand)
        found: Operand
        if scope.tape is None:
            is_exposed = is_array(value) and value not in self._private and value not in e.shadows
            found = scope.preserve(value) if scope.preserve and is_exposed else as_operand(value)
        elif node is not None and value not in self._to_tape(value, scope, {}, _LONGEST_CHAIN):
            made = Value(self.type(value.type), value.low, value.high)
            with e.at(node):
                e.add_plain(node.op, [*map(self.operand, node.operands)], [made])
            return as_operand(made)
        else:
            found = self._from_tape(value, scope, scope.tape)
        return e.copy(found) if value in scope.plan.undone else found

    def _from_tape(self, value: Value, scope: Scope, tape: Tape) -> Operand:
        kept, is_shadow = value, value in self.e.shadows
        is_at_risk = is_array(value) and not is_shadow and value not in self._private and not tape.stacks(value)
        if is_at_risk and scope.plan.timeline.changes_under_another_name(value):
            with self.e.inside(tape.tail):
                kept = self.e.copy(value)
        read = tape.keep_reference(kept) if is_shadow and isinstance(tape, LoopTape) else tape.keep(kept)
        self.export(scope)
        is_stacked = not is_shadow and is_array(kept) and tape.stacks(kept)
        found = read(self.value, kept if is_stacked else Value(self.type(kept.type), kept.low, kept.high))
        self.e.shadows.update([found] if is_shadow and isinstance(found, Value) else [])
        return found

    def export(self, scope: Scope) -> None:
        """Hands what the scope's tape has made to the scope around it."""
        if scope.parent is not None and scope.tape is not None:
            scope.parent.owned.update(scope.tape.exports)
            self._private.update(scope.tape.exports)

    # The choice between a tape and computing again.

    def _to_tape(self, value: Value, scope: Scope, known: dict[Value, set[Value]], depth: int) -> set[Value]:
        """What more has to be taped to get the value: itself, or no more bytes of what it is computed from."""
        node = value.node
        if value not in scope.owned or value in scope.values:
            return set()
        if value not in known:
            known[value] = {value}
            if node is not None and value not in self._private and self._can_repeat(node, scope, depth):
                sources = (self._to_tape(used, scope, known, depth - (not is_view(node))) for used in _sources(node))
                needed = set[Value]().union(*sources)
                if is_view(node) or sum(map(self._bytes, needed)) <= self._bytes(value):
                    known[value] = needed
        return known[value]

    def _bytes(self, value: Value) -> int:
        return self.e.estimate(value.type.size) * value.type.dtype.itemsize if isinstance(value.type, ArrayType) else 8

    def _can_repeat(self, node: Node, scope: Scope, depth: int) -> bool:
        if is_view(node):
            return True
        if not depth or node not in scope.plan.timeline.first or node.results[0] in self.e.shadows:
            return False
        is_simple = isinstance(node.op, _REPEATABLE)
        if not is_simple or not (scope.plan.is_added(node) or _is_cheap(node)):
            return False
        if is_array(node.result) and scope.plan.timeline.overwriters(node.result):
            return False
        return all(self.is_intact(array, node, scope) for array in arrays_of(node.operands))


def _sources(node: Node) -> list[Value]:
    return [*values_of(node.operands), *values_in_type(node.result.type)]


def _is_cheap(node: Node) -> bool:
    op = node.op
    if isinstance(op, p.Ufunc):
        return op.ufunc in _CHEAP_UFUNCS or op.loop[0].kind in "biu" or dtype_of(node.result).kind == "b"
    if isinstance(op, p.Number):
        return op.function not in _COSTLY_NUMBERS and getattr(op.function, "__module__", "") != "math"
    return not (isinstance(op, Scale) and op.divides)
