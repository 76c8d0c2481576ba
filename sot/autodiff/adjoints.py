"""The cotangents that the reverse sweep has gathered so far, for each linear value.

Whole contributions are summed as values, which fuse. An array gets a *buffer* once a part of it is read or written, or
a region inside its own adds to it. Its views are then taken of that buffer, so each access costs its own size.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from sot import primitives as p
from sot.autodiff import objects
from sot.autodiff.patches import Patch, add_patches, entries_of
from sot.autodiff.residuals import Residuals
from sot.autodiff.terms import Formula, Term
from sot.autodiff.views import UNWRITABLE, irregular_layout, view_again
from sot.ir.graph import Node, Operand, Value, values_in_type
from sot.ir.operands import array_type, base_of, dtype_of, is_array, is_view, ndim_of, shape_of, sizes_in, viewed
from sot.ir.sizes import Size
from sot.ir.types import OBJECT, ArrayType, ScalarType
from sot.ops.numpy.views import inverse
from sot.ops.operands import is_constant
from sot.primitives.objects import box


class Adjoints:
    def __init__(self, residuals: Residuals, written: set[Value]) -> None:
        """`written` has the bases of the linear arrays that are written."""
        self.residuals, self.e, self.written = residuals, residuals.e, written
        # Work on buffers that is put off, so that it takes fewer passes. Each one's clearing comes first.
        self._patches: dict[Value, list[Patch]] = {}
        self._clearings: dict[Value, Value] = {}

    def is_root(self, array: Value) -> bool:
        """Whether it has an adjoint of its own. A view whose elements overlap has, unless the array may change."""
        if array.node is None or not is_view(array.node):
            return True
        is_steady = array not in self.e.shadows and base_of(array) not in self.written
        return is_steady and isinstance(array.node.op, UNWRITABLE)

    def is_local(self, value: Value) -> bool:
        """Whether its adjoint belongs to the region that is being built."""
        return value not in self.e.shadows and self.residuals.owner(value).pending is self.residuals.scope.pending

    def add(self, value: Operand | None, cotangent: Operand | None) -> None:
        """The cotangent has the value's shape, or one to which the value was broadcast."""
        e = self.e
        if cotangent is None or not isinstance(value, Value) or not e.is_linear(value):
            return
        if is_constant(cotangent) and cotangent == 0:
            return
        shape = self.residuals.blank_type(value).shape
        if ndim_of(cotangent) >= len(shape):
            cotangent = e.unbroadcast(cotangent, shape)
        if not is_array(value):
            self._add_whole(value, e.converted(cotangent, ScalarType(dtype_of(value))))
            return
        term = Term(e, cotangent).astype(dtype_of(value)).broadcast_to(shape)
        if self.is_root(value) and self.is_local(value):
            self._add_whole(value, term.operand)
        elif self.is_root(value) or not (self.add_to_viewed(value, term) or self._add_later(value, term)):
            with self.memory(value) as memory:
                memory.assign(memory + term)

    def _add_later(self, array: Value, ct: Term) -> bool:
        view = array.node
        if (
            view is None
            or not isinstance(view.op, p.Slice)
            or array in self.e.shadows
            or not self.is_root(viewed(view))
        ):
            return False
        numbers, shape = (sizes_in([*map(self.residuals.operand, x)]) for x in (view.operands[1:], shape_of(array)))
        self._patches.setdefault(viewed(view), []).append(
            Patch(entries_of(view.op.pattern, numbers, shape), ct.operand)
        )
        return True

    def clear_later(self, array: Value, memory: Value) -> None:
        """What was copied from the memory can then be fused into its readers."""
        if array in self.e.shadows:
            self._clear(memory)
        else:
            self._clearings[base_of(array)] = memory

    def _clear(self, memory: Value) -> None:
        self.e.add_plain(p.Assign(), [memory, dtype_of(memory).type(0)], [])

    def catch_up(self, *roots: Value) -> None:
        """Does what was put off for these, or for all, as it must be before a region starts or ends."""
        for root in roots or [*self._patches, *self._clearings]:
            if root in self._clearings:
                self._clear(self._clearings.pop(root))
            if patches := self._patches.pop(root, None):
                add_patches(self.e, patches, functools.partial(self._buffer, root), self._zeros)

    def _zeros(self, declared: ArrayType) -> Value:
        """Made outside all loops, if its shape is known there."""
        scope = self.residuals.scope
        while scope.parent is not None and all(
            size in self.e.hints and not size.node for size in values_in_type(declared)
        ):
            scope = scope.parent
        with self.e.inside(scope.reverse):
            return self.e.emit(p.Zeros(), [], declared)

    def _add_whole(self, value: Value, cotangent: Operand) -> None:
        pending = self.residuals.scope.pending
        pending[value] = self.e.ufunc(np.add, pending[value], cotangent) if value in pending else cotangent

    def give(self, value: Operand, buffer: Value) -> None:
        """As `add`, for a dense array that nothing else reads, and so can serve as the value's buffer."""
        scope = self.residuals.scope
        if is_array(value) and self.e.is_linear(value) and self.is_root(value) and self.is_local(value):
            self.catch_up(value)
            is_alike = array_type(buffer).dense_order() == array_type(value).dense_order()
            if value not in scope.buffers and is_alike and _has_same_ones(shape_of(buffer), shape_of(value)):
                scope.buffers[value] = buffer
                return
        self.add(value, buffer)

    def take(self, value: Value) -> Operand | None:
        """The whole cotangent of a value of this region, which then has none. None stands for zero."""
        scope = self.residuals.scope
        self.catch_up(value)
        pending, buffer = scope.pending.pop(value, None), scope.buffers.pop(value, None)
        if pending is None or buffer is None:
            return buffer if pending is None else pending
        return self.e.ufunc(np.add, buffer, pending)

    def has_buffer(self, value: Value) -> bool:
        return value in self._patches or value in self.residuals.scope.buffers

    def take_buffer(self, value: Value) -> Value:
        """As `take`, in a dense array that the caller may write."""
        made = self._buffer(value)
        del self.residuals.scope.buffers[value]
        return made

    def _buffer(self, root: Value) -> Value:
        e, residuals, scope = self.e, self.residuals, self.residuals.owner(root)
        if root in e.shadows:
            if scope.tape is None or not scope.plan.timeline.may_be_undefined(root):
                return residuals.array(root)
            held = residuals.capture(lambda: objects.object_op(e, box, [root], OBJECT))
            objects.unboxed(e, held, made := Value(residuals.type(root.type)))
            return made
        self.catch_up(root)
        pending, declared = scope.pending.pop(root, None), residuals.blank_type(root)
        with e.inside(scope.reverse):
            if root not in scope.buffers:
                made = e.emit(p.Zeros(), [], declared) if pending is None else e.copy(pending, declared)
                scope.buffers[root] = made
            elif pending is not None:
                e.add_plain(p.Assign(), [scope.buffers[root], e.ufunc(np.add, scope.buffers[root], pending)], [])
        return scope.buffers[root]

    @contextlib.contextmanager
    def memory(self, array: Value, *, is_exact: bool = False) -> Iterator[Formula]:
        """An array to add the cotangents of its elements to. If it `is_exact`, it also has those gathered so far."""
        e, view = self.e, array.node
        if view is None or self.is_root(array):
            yield Term(e, self._buffer(array))
            return
        if not isinstance(view.op, UNWRITABLE):
            with self.memory(viewed(view), is_exact=is_exact) as whole:
                if (part := view_again(e, view, whole.operand, self.residuals.operand)) is not None:
                    yield Term(e, part)
                    return
        if is_exact or isinstance(view.op, p.Reinterpret):
            raise irregular_layout()
        yield (scratch := Term(e, e.zeros(self.residuals.blank_type(array))))
        self.add_to_viewed(array, scratch)

    def add_to_viewed(self, array: Value, ct: Formula) -> bool:
        """Passes the cotangent of a view on whole. False for a view of a part, which is better added to in place."""
        view = array.node
        assert view is not None
        op, base = view.op, viewed(view)
        if isinstance(op, p.Broadcast):
            self.add(base, ct.operand)
        elif isinstance(op, p.Transpose):
            self.add(base, ct.transpose(inverse(op.axes)).operand)
        elif isinstance(op, p.Reshape):
            self.add(base, ct.reshape(self.residuals.blank_type(base).shape).operand)
        elif isinstance(op, p.Slice) and _takes_all(view, op):
            for axis in reversed([axis for axis, entry in enumerate(op.pattern) if entry == "n"]):
                ct = ct.along(axis, 0)
            self.add(base, ct.operand)
        elif isinstance(op, p.Diagonal):
            with self.memory(base) as memory:
                index = ct.iota(-1).reshape(ct.shape[-1:]).operand
                matrices = memory.transpose([memory.ndim - 2, memory.ndim - 1, *range(memory.ndim - 2)])
                values = ct.transpose([ct.ndim - 1, *range(ct.ndim - 1)])
                self.e.add_plain(p.Scatter(np.add, distinct=True), [matrices.operand, values.operand, index, index], [])
        elif isinstance(op, p.Windows):
            with self.memory(base) as memory:
                self._add_windows(memory, ct, op.axes)
        else:
            return False
        return True

    def _add_windows(self, memory: Formula, ct: Formula, axes: tuple[int, ...]) -> None:
        """One shifted block for each position in the window."""
        if not axes:
            memory.assign(memory + ct)
            return
        axis, width = axes[-1], ct.shape[-1]
        with self.e.repeat(width) as offset:
            block = memory.along(axis, offset, memory.shape[axis] - width + 1)
            self._add_windows(block, ct.along(-1, offset), axes[:-1])


def _has_same_ones(first: tuple[Size, ...], second: tuple[Size, ...]) -> bool:
    return [size == 1 for size in first] == [size == 1 for size in second]


def _takes_all(view: Node, op: p.Slice) -> bool:
    kept = tuple(size for size, entry in zip(shape_of(view.result), op.pattern, strict=False) if entry == "s")
    is_whole = "i" not in op.pattern and kept == shape_of(viewed(view))
    return is_whole and view.operands[1:] == (0, 1) * len(kept)
