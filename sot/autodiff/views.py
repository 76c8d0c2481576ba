"""Takes a view again, of another array of the same shape: a tangent, an adjoint or a copy from a tape."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sot import primitives as p
from sot.autodiff.emitter import Emitter
from sot.autodiff.errors import NoDerivative
from sot.ir.graph import Node, Operand, Value
from sot.ir.operands import array_type, dtype_of, is_view, sizes_in, viewed
from sot.ir.primitive import AffineView
from sot.ir.sizes import Size
from sot.ir.types import ArrayType
from sot.ops.numpy.views import reshaped_copy

UNWRITABLE = (p.Broadcast, p.Windows, p.Diagonal)


def _unchanged(operand: Operand) -> Operand:
    return operand


def view_again(e: Emitter, view: Node, base: Value, current: Callable[[Operand], Operand] = _unchanged) -> Value | None:
    """None if the other array's layout allows no such view. `current` gives what each of the node's ints is here."""

    def sizes(given: tuple[Operand, ...]) -> tuple[Size, ...]:
        return sizes_in([*map(current, given)])

    op, old, new = view.op, array_type(view.result), array_type(base)
    shape, numbers = sizes(old.shape), sizes(view.operands[1:])
    declared = ArrayType(old.dtype, shape, new.strides, new.writeable and not isinstance(op, UNWRITABLE))
    strides: list[Size] = [0] * len(shape)
    if isinstance(op, AffineView):
        for index, stride in zip(op.index_map(new, declared, numbers), new.strides, strict=True):
            for axis, step in index.steps:
                strides[axis] += step * stride
    elif isinstance(op, p.Part):
        strides = [2 * stride for stride in new.strides]
    elif not isinstance(op, p.Reshape | p.Reinterpret):  # A marker, which changes nothing.
        return base
    elif new.dense_order() == tuple(range(new.ndim)):
        strides = list(ArrayType.dense(old.dtype, shape).strides)
    elif new.strides == sizes(array_type(viewed(view)).strides):
        strides = list(sizes(old.strides))
    else:
        return None
    return e.emit(op, [base, *numbers], replace(declared, strides=tuple(strides)))


def view_or_copy(e: Emitter, view: Node, base: Value, current: Callable[[Operand], Operand] = _unchanged) -> Value:
    """As `view_again`, for reading now."""
    if (made := view_again(e, view, base, current)) is not None:
        return made
    shape = sizes_in([*map(current, array_type(view.result).shape)])
    if isinstance(view.op, p.Reshape):
        return reshaped_copy(e, base, shape)
    dense = e.copy(base, ArrayType.dense(dtype_of(base), array_type(base).shape))
    return e.emit(view.op, [dense], ArrayType.dense(dtype_of(view.result), shape))


def irregular_layout() -> NoDerivative:
    reason = "an array that is not contiguous is written, and is also reshaped, stored or passed round a loop"
    return NoDerivative(reason, "pass in `np.ascontiguousarray` of it")


def refuse_overlap(shadow: Value) -> None:
    """The reverse sweep adds to a shadow in place, wherever it was passed to."""
    while is_view(shadow.node):
        if shadow.node and isinstance(shadow.node.op, UNWRITABLE):
            reason = "a read-only view of a differentiated array is stored or passed on, beside arrays that are written"
            raise NoDerivative(reason, "take a copy of the view")
        shadow = viewed(shadow.node)
