"""The spellings of convolution and pooling, which are one node each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import Size, at_least, equal
from sot.ir.types import ArrayType
from sot.ops.numpy.conversion import cast
from sot.ops.operands import as_flag, as_int, promoted
from sot.ops.registry import declare, decline_unless
from sot.primitives.windows import eager
from sot.primitives.windows.geometry import Pair, Window, windows

_SPELLINGS = {id(each): f"sot.{each.__name__}" for each in (eager.conv2d, eager.max_pool2d, eager.avg_pool2d)}


def spelling_of(function: object) -> str | None:
    return _SPELLINGS.get(id(function))


def _pair(b: Builder, given: Any, least: int, purpose: str) -> Pair:
    decline_unless(isinstance(given, tuple) and len(given) == 2)
    first, second = (as_int(b, each, purpose) for each in given)
    decline_unless(min(first, second) >= least)
    return first, second


def _result(b: Builder, x: Any, channels: Size, axes: Sequence[Window], ceil_mode: bool = False) -> ArrayType:
    images, _, *sizes = b.shape_of(x)
    counts = [window.count(size, ceil_mode) for window, size in zip(axes, sizes, strict=True)]
    for size in (*sizes, *counts):
        b.require(at_least(size, 1))
    return ArrayType.dense(dtype_of(x), (images, channels, *counts))


def _are_images(*arrays: object) -> bool:
    return all(is_array(x) and ndim_of(x) == 4 for x in arrays)


@declare("sot.conv2d")
def conv2d(
    b: Builder, x: Any, weight: Any, /, *, stride: object, padding: object, dilation: object, groups: object
) -> Value:
    decline_unless(_are_images(x, weight))
    filters, depth, *kernel = (as_int(b, size, "the filters' shape") for size in b.shape_of(weight))
    steps = (
        _pair(b, stride, 1, "the stride"),
        _pair(b, padding, 0, "the padding"),
        _pair(b, dilation, 1, "the dilation"),
    )
    groups = as_int(b, groups, "the number of groups")
    if min(filters, depth, groups, *kernel) < 1 or filters % groups:
        raise WouldRaise
    b.require(equal(b.shape_of(x)[1], depth * groups))
    x, weight = (cast(b, each, promoted(x, weight)) for each in (x, weight))
    result = _result(b, x, filters, windows((kernel[0], kernel[1]), *steps))
    return b.emit(p.Conv2d(*steps, groups), [x, weight], result)


def _pool(b: Builder, pool: type[p.Stencil], x: Any, pairs: dict[str, Any], **flags: Any) -> Value:
    pairs = {name: _pair(b, given, name != "padding", f"the {name}") for name, given in pairs.items()}
    flags = {name: as_flag(b, given) for name, given in flags.items()}
    result = _result(b, x, b.shape_of(x)[1], windows(**pairs), flags["ceil_mode"])
    return b.emit(pool(**pairs, **flags), [x], result)


@declare("sot.max_pool2d")
def max_pool2d(b: Builder, x: Any, /, *, ceil_mode: object, **pairs: object) -> Value:
    decline_unless(_are_images(x) and dtype_of(x).kind in "iuf")
    return _pool(b, p.MaxPool2d, x, pairs, ceil_mode=ceil_mode)


@declare("sot.avg_pool2d")
def avg_pool2d(b: Builder, x: Any, /, *, ceil_mode: object, count_include_pad: object, **pairs: object) -> Value:
    decline_unless(_are_images(x) and dtype_of(x).kind == "f")
    return _pool(b, p.AvgPool2d, x, pairs, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
