"""The calls of convolution and pooling."""

from __future__ import annotations

from typing import Any

from sot.backends.native.lowering.function import FunctionLowering, lowers
from sot.backends.native.lowering.memory import before_long_work
from sot.backends.native.support.arrays import Images
from sot.ir.graph import Node, Operand
from sot.ir.operands import array_type, dtype_of, is_array, shape_of
from sot.primitives.windows.lowered import Convolve, Pool, Staging


def _images(f: FunctionLowering, array: Operand) -> Images:
    return Images(f.address(array), *map(f.size, shape_of(array)))


def _channel_bytes(f: FunctionLowering, array: Operand) -> Any:
    declared = array_type(array)
    is_shared = declared.ndim < 3 or declared.shape[-3] == 1
    return 0 if is_shared else f.size(declared.strides[-3] * declared.dtype.itemsize)


@lowers(Convolve)
def _convolve(f: FunctionLowering, node: Node) -> None:
    from sot.backends.native import windows  # Large, and few graphs need it.

    assert isinstance(node.op, Convolve)
    out, images, filters, staged, offsets, *operands = node.operands
    dtype, groups = dtype_of(out), node.op.groups
    sizes: Any = shape_of(filters)
    before_long_work(f, node.op.work)
    words = [(f.address(x), _channel_bytes(f, x)) if is_array(x) else (f.scalar(x, dtype), 0) for x in operands]
    plan = windows.Convolution(
        dtype,
        Staging(*node.op.axes),
        groups,
        group_channels=sizes[1],
        group_filters=sizes[0] // groups,
        filters=f.address(filters),
        staged=f.address(staged),
        images_at_once=f.size(shape_of(staged)[0]),
        offsets=f.address(offsets),
        epilogue=node.op.epilogue,
        epilogue_args=f.words([word for pair in words for word in pair]) if words else f.c.null,
    )
    windows.convolve(f.c, plan, _images(f, out), _images(f, images))


@lowers(Pool)
def _pool(f: FunctionLowering, node: Node) -> None:
    from sot.backends.native import windows

    assert isinstance(node.op, Pool)
    out, images = node.operands
    before_long_work(f, node.op.work)
    windows.pool_images(f.c, dtype_of(out), node.op.axes, node.op.margins, _images(f, out), _images(f, images))
