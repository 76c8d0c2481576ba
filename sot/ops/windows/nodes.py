"""The graph's operations for convolution and pooling. Each result is fresh and in C order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.graph import Kind, Op, Value
from sot.ir.sizes import Size, at_least, equal
from sot.ir.types import ArrayType
from sot.ops.numpy.conversion import cast
from sot.ops.operands import as_flag, as_int, dtype_of, is_array, ndim_of, promoted, shape_of
from sot.ops.registry import declare, decline_unless
from sot.ops.windows import eager
from sot.ops.windows.geometry import Pair, Window, windows

CONV2D = Op("conv2d", Kind.PRODUCT, eager.conv2d)
"""(images, filters of their dtype), stride, padding, dilation, groups. The filters' sizes are constants."""

MAX_POOL2D = Op("max_pool2d", Kind.PRODUCT, eager.max_pool2d)
"""(images), kernel, stride, padding, dilation, ceil_mode."""

AVG_POOL2D = Op("avg_pool2d", Kind.PRODUCT, eager.avg_pool2d)
"""(float images), kernel, stride, padding, ceil_mode, count_include_pad."""

_SPELLINGS = {id(op.meaning): f"sot.{op.name}" for op in (CONV2D, MAX_POOL2D, AVG_POOL2D)}


def spelling_of(function: object) -> str | None:
    return _SPELLINGS.get(id(function))


def _pair(b: Builder, given: Any, least: int, purpose: str) -> Pair:
    decline_unless(isinstance(given, tuple) and len(given) == 2)
    first, second = (as_int(b, each, purpose) for each in given)
    decline_unless(min(first, second) >= least)
    return first, second


def _result(b: Builder, x: Any, channels: Size, axes: Sequence[Window], ceil_mode: bool = False) -> ArrayType:
    images, _, *sizes = shape_of(b, x)
    counts = [window.count(size, ceil_mode) for window, size in zip(axes, sizes, strict=True)]
    for size in (*sizes, *counts):
        b.require(at_least(size, 1))
    return ArrayType.dense(dtype_of(x), (images, channels, *counts))


def _are_images(*arrays: Any) -> bool:
    return all(is_array(x) and ndim_of(x) == 4 for x in arrays)


@declare("sot.conv2d")
def conv2d(b: Builder, x: Any, weight: Any, /, *, stride: Any, padding: Any, dilation: Any, groups: Any) -> Value:
    decline_unless(_are_images(x, weight))
    filters, depth, *kernel = (as_int(b, size, "the filters' shape") for size in shape_of(b, weight))
    steps = (
        _pair(b, stride, 1, "the stride"),
        _pair(b, padding, 0, "the padding"),
        _pair(b, dilation, 1, "the dilation"),
    )
    groups = as_int(b, groups, "the number of groups")
    if min(filters, depth, groups, *kernel) < 1 or filters % groups:
        raise WouldRaise
    b.require(equal(shape_of(b, x)[1], depth * groups))
    x, weight = (cast(b, each, promoted(x, weight)) for each in (x, weight))
    result = _result(b, x, filters, windows((kernel[0], kernel[1]), *steps))
    return b.emit(CONV2D, [x, weight], result, stride=steps[0], padding=steps[1], dilation=steps[2], groups=groups)


def _pool(b: Builder, op: Op, x: Any, pairs: dict[str, Any], **flags: Any) -> Value:
    pairs = {name: _pair(b, given, name != "padding", f"the {name}") for name, given in pairs.items()}
    flags = {name: as_flag(b, given) for name, given in flags.items()}
    result = _result(b, x, shape_of(b, x)[1], windows(**pairs), flags["ceil_mode"])
    return b.emit(op, [x], result, **pairs, **flags)


@declare("sot.max_pool2d")
def max_pool2d(b: Builder, x: Any, /, *, ceil_mode: Any, **pairs: Any) -> Value:
    decline_unless(_are_images(x) and dtype_of(x).kind in "iuf")
    return _pool(b, MAX_POOL2D, x, pairs, ceil_mode=ceil_mode)


@declare("sot.avg_pool2d")
def avg_pool2d(b: Builder, x: Any, /, *, ceil_mode: Any, count_include_pad: Any, **pairs: Any) -> Value:
    decline_unless(_are_images(x) and dtype_of(x).kind == "f")
    return _pool(b, AVG_POOL2D, x, pairs, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
