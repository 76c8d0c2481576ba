"""The calls of convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sot.backends.native.lowering.function import FunctionLowering, lowers
from sot.backends.native.lowering.memory import before_long_work
from sot.backends.native.support.arrays import Images
from sot.ir.graph import Node, Operand
from sot.ir.operands import array_type, dtype_of, is_array, shape_of
from sot.primitives.windows.lowered import AddFilterGradient, Convolve, LocateMaxima, Pool, Staging

if TYPE_CHECKING:
    from sot.backends.native.windows import Convolution


def _images(f: FunctionLowering, array: Operand) -> Images:
    return Images(f.address(array), *map(f.size, shape_of(array)))


def _channel_bytes(f: FunctionLowering, array: Operand) -> Any:
    declared = array_type(array)
    is_shared = declared.ndim < 3 or declared.shape[-3] == 1
    return 0 if is_shared else f.size(declared.strides[-3] * declared.dtype.itemsize)


def _plan(f: FunctionLowering, op: Convolve | AddFilterGradient, operands: Sequence[Operand]) -> Convolution:
    from sot.backends.native import windows  # Large, and few graphs need it.

    filters, staged, offsets = operands
    sizes: Any = shape_of(filters)
    return windows.Convolution(
        dtype_of(filters),
        Staging(*op.axes),
        op.groups,
        group_channels=sizes[1],
        group_filters=sizes[0] // op.groups,
        filters=f.address(filters),
        staged=f.address(staged),
        images_at_once=f.size(shape_of(staged)[0]),
        offsets=f.address(offsets),
    )


@lowers(Convolve)
def _convolve(f: FunctionLowering, node: Node) -> None:
    from sot.backends.native import windows

    assert isinstance(node.op, Convolve)
    (out, images), operands = node.operands[:2], node.operands[5:]
    before_long_work(f, node.op.work)
    words = [(f.address(x), _channel_bytes(f, x)) if is_array(x) else (f.scalar(x, dtype_of(out)), 0) for x in operands]
    arguments = f.words([word for pair in words for word in pair]) if words else f.c.null
    plan = _plan(f, node.op, node.operands[2:5])
    windows.convolve(f.c, plan, _images(f, out), _images(f, images), node.op.epilogue, arguments)


@lowers(AddFilterGradient)
def _add_filter_gradient(f: FunctionLowering, node: Node) -> None:
    from sot.backends.native import windows

    assert isinstance(node.op, AddFilterGradient)
    out, images, cotangent, *scratch = node.operands
    before_long_work(f, node.op.work)
    windows.add_filter_gradient(f.c, _plan(f, node.op, [out, *scratch]), _images(f, cotangent), _images(f, images))


@lowers(Pool)
def _pool(f: FunctionLowering, node: Node) -> None:
    from sot.backends.native import windows

    assert isinstance(node.op, Pool)
    out, images = node.operands
    before_long_work(f, node.op.work)
    windows.pool_images(f.c, dtype_of(out), node.op.axes, node.op.margins, _images(f, out), _images(f, images))


@lowers(LocateMaxima)
def _locate_maxima(f: FunctionLowering, node: Node) -> None:
    from sot.backends.native import windows

    assert isinstance(node.op, LocateMaxima)
    out, images = node.operands
    before_long_work(f, node.op.work)
    windows.locate_maxima(f.c, dtype_of(images), node.op.axes, _images(f, out), _images(f, images))
