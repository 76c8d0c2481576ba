"""Tapes: how a value gets from a region of the forward sweep to the reverse of that region.

Each tape turns a value of its region into one of the region around it, whose own tape then takes that further. So there
is no global stack, and a reverse sweep changes no tape and can be run again.
"""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import TypeAlias

from sot import primitives as p
from sot.autodiff import objects
from sot.autodiff.emitter import Emitter
from sot.ir.graph import Held, Node, Operand, Region, Value, as_operand, new_index, values_in_type
from sot.ir.operands import array_type, dtype_of, is_array, shape_of
from sot.ir.sizes import SIZE_MAX, Expr, Size, at_least, derive
from sot.ir.types import INT, OBJECT, ArrayType, ScalarType
from sot.ops.numpy.views import Span, along
from sot.primitives.objects import make_list

_LARGEST_STACKED = 32 << 10  # Bytes. A larger array is kept where it is, which costs an object and saves a copy.
_MOST_RESERVED, _FIRST_CAPACITY = 1024, 16  # Trips, of a loop that may stop early.

Resolve: TypeAlias = Callable[[Value], Operand]
Reader: TypeAlias = Callable[[Resolve, Value], Operand]
"""Loads what was kept, in the reverse sweep. It is given a new value of the right type, which it may use."""


class Tape(abc.ABC):
    """`tail` has the nodes that go at the region's end, and `exports` the new values of the region around it."""

    def __init__(self, e: Emitter) -> None:
        self.e, self.tail = e, Region()
        self.exports: list[Value] = []

    def stacks(self, value: Value) -> bool:
        """Whether it would copy the array."""
        return False

    @abc.abstractmethod
    def keep(self, value: Value) -> Reader:
        """Keeps the value as it is when the region ends."""


class ArmTape(Tape):
    """The branch gives each value as one more result."""

    def __init__(self, e: Emitter, branch: Node, arm: Region) -> None:
        super().__init__(e)
        self._branch, self._arm = branch, arm

    def keep(self, value: Value) -> Reader:
        blank: Operand
        if isinstance(value.type, ScalarType):
            given, result = as_operand(value), value.twin()
            blank = max(value.low, min(0, value.high)) if value.type == INT else value.type.cls(0)
        else:
            with self.e.inside(self.tail):
                given, result, blank = objects.boxed(self.e, value), Value(OBJECT), Held(None)
        arms = [arm for arm in self._branch.regions if arm.results is not None]
        self._branch.carry(result, *(given if arm is self._arm else blank for arm in arms))
        self.exports.append(result)
        if is_array(value):
            return lambda resolve, made: objects.unboxed(self.e, resolve(result), made)
        return lambda resolve, made: resolve(result)


class CallTape(Tape):
    """A subroutine gives a list of them as one more result, which its reverse takes as `received`."""

    def __init__(self, e: Emitter) -> None:
        super().__init__(e)
        self.received, self._kept = Value(OBJECT), list[Operand]()

    def keep(self, value: Value) -> Reader:
        position = len(self._kept)
        with self.e.inside(self.tail):
            self._kept.append(objects.boxed(self.e, value) if is_array(value) else as_operand(value))
        return lambda resolve, made: objects.item(self.e, self.received, position, made)

    def close(self) -> Value:
        with self.e.inside(self.tail):
            return objects.object_op(self.e, make_list, self._kept, OBJECT)


class LoopTape(Tape):
    """Numbers and small arrays of one shape are stacked in an array, with a row for each trip. Others go in a list."""

    def __init__(self, e: Emitter, loop: Node, before: Region, is_local: Callable[[Value], bool]) -> None:
        super().__init__(e)
        self._loop, self._before, self._is_local = loop, before, is_local
        self._trip = Expr.of(loop.trip)
        self._capacity: Size | None = None
        self.trips: Size  # How many the loop made, as the region around it knows.
        is_counted = isinstance(loop.op, p.For)
        if is_counted and loop.body.results and loop.body.results[0] is True:
            self.trips = self._capacity = e.facts.maximum(loop.count, 0)
        else:
            counter, self.trips = new_index(SIZE_MAX)
            loop.carry(counter, 0, self._trip + 1)
            self.exports.append(counter)
            if is_counted and isinstance(loop.count, int) and 0 <= loop.count <= _MOST_RESERVED:
                self._capacity = loop.count

    def stacks(self, value: Value) -> bool:
        if not isinstance(value.type, ArrayType):
            return value.type != OBJECT
        shape = ArrayType.dense(value.type.dtype, value.type.shape)
        is_steady = not any(map(self._is_local, values_in_type(shape)))
        return is_steady and self.e.estimate(shape.size) * shape.dtype.itemsize <= _LARGEST_STACKED

    def keep(self, value: Value) -> Reader:
        if not self.stacks(value):
            return self.keep_reference(value)
        e, trip = self.e, self._loop.trip
        stack, result = self._fixed_stack(value) if self._capacity is not None else self._growing_stack(value)
        with e.inside(self.tail):
            if is_array(value):
                e.add_plain(p.Assign(), [along(e, stack, 0, self._trip), value], [])
            else:
                e.add_plain(
                    p.Store(), [stack, e.converted(as_operand(value), ScalarType(dtype_of(value))), self._trip], []
                )

        def read(resolve: Resolve, made: Value) -> Operand:
            rows, index = resolve(result), resolve(trip)
            assert isinstance(rows, Value) and isinstance(index, int | Expr)
            if is_array(value):
                return along(e, rows, 0, index)
            loaded = e.emit(p.Load(), [rows, index], ScalarType(dtype_of(value)))
            return loaded if loaded.type == made.type else e.integer(loaded, made)

        return read

    def keep_reference(self, value: Value) -> Reader:
        e = self.e
        with e.inside(self._before):
            items = objects.object_op(e, make_list, [], OBJECT)
        self.exports.append(items)
        with e.inside(self.tail):
            objects.append(e, items, value)
        return lambda resolve, made: objects.item(e, resolve(items), resolve(self._loop.trip), made)

    def _stack_type(self, value: Value, rows: Size) -> ArrayType:
        order = array_type(value).dense_order() if is_array(value) else None
        return ArrayType.dense(
            dtype_of(value), [rows, *shape_of(value)], (order and [0, *(axis + 1 for axis in order)]) or None
        )

    def _fixed_stack(self, value: Value) -> tuple[Value, Value]:
        assert self._capacity is not None
        with self.e.inside(self._before):
            stack = self.e.emit(p.Empty(), [], self._stack_type(value, self._capacity))
        self.exports.append(stack)
        return stack, stack

    def _growing_stack(self, value: Value) -> tuple[Value, Value]:
        """The loop carries it with its capacity, and doubles it when it is full. Gives it in the body and after."""
        e, loop = self.e, self._loop

        def declare() -> tuple[Value, Value]:
            rows = e.new_size()
            return rows, Value(self._stack_type(value, Expr.of(rows)))

        (rows, stack), inside, after = declare(), declare(), declare()
        with e.inside(self._before):
            first = e.emit(p.Empty(), [], self._stack_type(value, _FIRST_CAPACITY))
        with e.inside(Region()) as grow:
            doubled = derive("min", 2 * Expr.of(rows), SIZE_MAX)
            larger = e.emit(p.Empty(), [], self._stack_type(value, doubled))
            e.add_plain(p.Assign(), [along(e, larger, 0, Span(0, Expr.of(rows))), stack], [])
            grow.results = (doubled, larger)
        with e.inside(self.tail):
            is_full = at_least(self._trip, Expr.of(rows))
            e.add_plain(p.If(), [is_full], inside, grow, Region(results=(Expr.of(rows), stack)))
        assert loop.body.results is not None
        loop.operands += (_FIRST_CAPACITY, first)
        loop.body.params += (rows, stack)
        loop.body.results += (Expr.of(inside[0]), inside[1])
        loop.results += after
        for result in after:
            result.node = loop
        self.exports += after
        return inside[1], after[1]
