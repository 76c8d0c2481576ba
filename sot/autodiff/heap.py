"""Forward mode for values that go through Python's own objects, whose tangents `shadows` keeps at run time."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.autodiff import opaque, shadows
from sot.autodiff.activity import Activity, is_object, moves_objects
from sot.autodiff.emitter import Emitter
from sot.autodiff.markers import ShadowCall, is_inexact
from sot.autodiff.objects import CHANGES, object_op
from sot.autodiff.shadows import Shadows
from sot.autodiff.terms import Formula, Term
from sot.autodiff.views import irregular_layout, refuse_overlap
from sot.ir.graph import Held, Node, Operand, Region, Value, new_index
from sot.ir.operands import array_type, arrays_of, dtype_of, is_array, scalar_type
from sot.ir.primitive import Primitive
from sot.ir.sizes import SIZE_MAX, Expr, Size
from sot.ir.types import INT, OBJECT, ArrayType, DType, ScalarType
from sot.ops.numpy.views import Span, along, flattened
from sot.primitives import objects

_JOINS = frozenset(
    f"numpy.{name}"
    for name in ("array", "asarray", "stack", "concatenate", "vstack", "hstack", "dstack", "column_stack")
)
_UNBOXING = (objects.unbox, objects.unbox_if)


def _widest(dtype: DType) -> DType:
    return np.dtype(complex if dtype.kind == "c" else float)


class Heap:
    def __init__(self, e: Emitter, activity: Activity, tangent_of: Callable[[Operand], Operand | None]) -> None:
        self.e, self.activity, self._tangent_of = e, activity, tangent_of
        self.operands: tuple[Value, ...] = ()  # The table, if any object is active.
        self._dtypes: dict[Value, set[DType]] = {}  # Those of the shadows in each place.

    def open(self) -> None:
        for node in filter(moves_objects, self.activity.nodes):
            values = [x for x in (*node.operands, *node.results) if isinstance(x, Value)]
            for held in filter(self.activity.is_active, filter(is_object, values)):
                is_listing = isinstance(node.op, p.Call) and node.op.callee == "ndarray.tolist"
                inexact = (x for x in values if is_inexact(x.type))
                found = (dtype_of(x) if is_array(x) and not is_listing else _widest(dtype_of(x)) for x in inexact)
                self._dtypes.setdefault(self.activity.place(held), set()).update(found)
        if self._dtypes or any(map(self._is_active_table_call, self.activity.nodes)):
            self.operands = (self._call(Shadows, [], Value(OBJECT))[0],)

    def _is_active_table_call(self, node: Node) -> bool:
        return moves_objects(node) and any(map(self.activity.is_active, (*node.operands, *node.results)))

    @contextlib.contextmanager
    def passed_to(self, body: Region) -> Iterator[None]:
        outer, self.operands = self.operands, tuple(table.twin() for table in self.operands)
        body.params += self.operands
        yield
        self.operands = outer

    def clear(self) -> None:
        if self.operands:
            self._call(Shadows.clear, self.operands)

    def _call(self, function: Callable[..., object], operands: Sequence[Operand], *results: Value) -> tuple[Value, ...]:
        given = tuple(n for n, result in enumerate(results) if result.type != INT)
        nesting = given if len(given) > 1 else given[0] if given else None
        op = ShadowCall(f"shadows.{function.__name__}", nesting, CHANGES, function=function)
        return self.e.add_plain(op, operands, results).results

    def _shadow(self, function: Callable[..., object], operands: Sequence[Operand], declared: ArrayType) -> Value:
        (made,) = self._call(function, [*self.operands, *operands], Value(replace(declared, writeable=True)))
        self.e.shadows.add(made)
        return made

    def _cell(self, number: Operand, dtype: DType) -> Value:
        return self._shadow(Shadows.cell, [number, Held(_widest(dtype))], ArrayType.dense(_widest(dtype), [1]))

    def _fill(self, number: Operand, tangent: Operand) -> None:
        cell = self._cell(number, dtype_of(tangent))
        self.e.add(p.Store(), [cell, self.e.converted(tangent, ScalarType(dtype_of(cell))), 0], [])

    def adopt(self, array: Value, shadow: Value) -> None:
        if self.operands:
            if array_type(shadow).strides != array_type(array).strides:
                raise irregular_layout()
            refuse_overlap(shadow)
            self._call(Shadows.adopt, [*self.operands, array, shadow])

    def _stored(self, x: Operand) -> Operand:
        """The operand to put in an object. A number becomes a new object, which nothing else has as its value."""
        tangent = self._tangent_of(x)
        if is_array(x) and is_array(tangent):
            self.adopt(x, tangent)
        if tangent is None or is_array(x):
            return x
        declared = scalar_type(x)
        op: Primitive = p.Number(operator.mul) if declared.python else p.Ufunc(np.multiply, (declared.dtype,) * 2)
        made = object_op(self.e, objects.box, [self.e.add_plain(op, [x, 1], [Value(declared)]).result], OBJECT)
        self._fill(made, tangent)
        return made

    def perform(self, node: Node) -> dict[Value, Operand]:
        """Adds a node that moves objects. Gives the tangents of its results."""
        op, e = node.op, self.e
        assert isinstance(op, p.Call)
        if op.callee == "ndarray.tolist":
            e.append(node)
            self._list(node.operands[0], node.result)
            return {}
        numbers = [x for x in node.results if is_inexact(x.type) and not is_array(x) and self.activity.is_active(x)]
        if op.function is objects.set_element or (numbers and op.function not in _UNBOXING):
            raise opaque.no_rule(node)
        node.operands = tuple(map(self._stored, node.operands))
        e.append(node)
        found: dict[Value, Operand] = {}
        for array in arrays_of(node.results):
            if is_inexact(array.type):
                found[array] = self._shadow(Shadows.of, [array], array_type(array))
        for number in numbers:
            cell = self._cell(node.operands[0], dtype_of(number))
            loaded = e.emit(p.Load(), [cell, 0], ScalarType(dtype_of(cell)))
            found[number] = e.converted(loaded, ScalarType(dtype_of(number)))
        return found

    def _list(self, array: Operand, made: Value) -> None:
        e, tangent = self.e, self._tangent_of(array)
        if is_array(tangent):
            (items,), flat = self._call(shadows.leaves, [made], Value(OBJECT)), flattened(e, tangent)
            with e.repeat(array_type(tangent).size) as trip:
                item = object_op(e, list.__getitem__, [items, trip], OBJECT)
                self._fill(item, e.emit(p.Load(), [flat, trip], ScalarType(dtype_of(flat))))

    def joined(self, node: Node) -> Formula:
        """The tangent of an array that is made of a list's items, or None if the node is no such call."""
        op, e, lists = node.op, self.e, [n for n, x in enumerate(node.operands) if is_object(x)]
        assert isinstance(op, p.Call)
        if op.callee not in _JOINS or len(lists) != 1 or arrays_of(node.operands) or not self.operands:
            return None
        (result,), source = arrays_of(node.results), node.operands[lists[0]]
        assert isinstance(source, Value)
        if (dtypes := self._dtypes.get(self.activity.place(source))) is None:
            return None
        declared = array_type(result)
        numbering = functools.partial(shadows.numbered, op.function, lists[0])
        order = Value(ArrayType.dense(np.intp, declared.shape))
        e.add_plain(p.Call("numbered", 0, CHANGES, function=numbering), node.operands, [order])
        (items,) = self._call(shadows.leaves, [source], Value(OBJECT))
        flat = e.add_plain(p.Zeros(), [], [Value(ArrayType.dense(declared.dtype, [declared.size]))]).result
        e.tangents.add(flat)
        count = Expr.of(e.add_plain(_LENGTH, [items], [e.new_size()]).result)
        (trip, index), (start, offset) = new_index(SIZE_MAX), new_index(SIZE_MAX)
        with e.inside(Region((trip, start))) as body:
            item = object_op(e, list.__getitem__, [items, index], OBJECT)
            sizes = [self._add_item(flat, offset, item, dtype) for dtype in sorted(dtypes, key=str)]
            body.results = (True, offset + sizes[0] if sizes else offset)
        e.add_plain(p.For(), [count, 0], [start.twin()], body)
        return Term(e, flat).take(Term(e, order))

    def _add_item(self, flat: Value, offset: Size, item: Value, dtype: DType) -> Size:
        e = self.e
        room, count = e.new_size(), e.new_size()
        memory, index = (
            Value(ArrayType.dense(dtype, [Expr.of(room)])),
            Value(ArrayType.dense(np.intp, [Expr.of(count)])),
        )
        self._call(Shadows.elements, [*self.operands, item, Held(dtype)], room, count, memory, index)
        e.shadows.add(memory)
        target = Term(e, along(e, flat, 0, Span(offset, Expr.of(count))))
        target.assign(target + Term(e, memory).take(Term(e, index)).astype(target.dtype))
        return Expr.of(count)


_LENGTH = p.ObjectOp("list.len", 0, function=list.__len__)
