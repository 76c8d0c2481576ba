"""The primitives that have no regions, in ONNX's terms."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sot import primitives as p
from sot.export.errors import NoEquivalent
from sot.export.formulas import apply_to_numbers, apply_ufunc, is_nan
from sot.export.scopes import BOOL, INT64, Scope, Tensor
from sot.export.values import Values
from sot.ir.graph import Node, Operand
from sot.ir.operands import array_type, dtype_of, fills_result, ndim_of, shape_of, sizes_in
from sot.ir.primitive import Primitive
from sot.ir.sizes import Size, product
from sot.ir.types import ArrayType

_REDUCTIONS = {"add": "ReduceSum", "multiply": "ReduceProd", "maximum": "ReduceMax", "minimum": "ReduceMin"}
_COMBINATIONS = {None: "none", np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}
_ANY = ("add", "maximum", "fmax", "logical_or", "bitwise_or")
_ALL = ("multiply", "minimum", "fmin", "logical_and", "bitwise_and")


def translate(v: Values, node: Node) -> None:
    if (result := rule(node.op, v, node)) is not None:
        result = v.s.cast(result, dtype_of(node.result))
        is_short = isinstance(node.op, p.Elementwise) and not fills_result(node)
        v.known[node.result] = v.expanded(result, shape_of(node.result)) if is_short else result


@functools.singledispatch
def rule(op: Primitive, v: Values, node: Node) -> Tensor | None:
    """The exporter's table. A rule gives the node's result, or records its write."""
    raise NoEquivalent(f"`{op.name}`")


@rule.register
def _ufunc(op: p.Ufunc, v: Values, node: Node) -> Tensor:
    return apply_ufunc(v.s, op.name, list(map(v.read, node.operands, op.loop)), dtype_of(node.result))


@rule.register
def _number(op: p.Number, v: Values, node: Node) -> Tensor:
    return apply_to_numbers(v.s, op.name.removeprefix("py."), list(map(v.read, node.operands)), dtype_of(node.result))


@rule.register
def _convert(op: p.Cast | p.Unwrap, v: Values, node: Node) -> Tensor:
    return v.read(node.operands[0], dtype_of(node.result))


@rule.register
def _where(op: p.Where, v: Values, node: Node) -> Tensor:
    condition, *arms = node.operands
    return v.s.where(v.read(condition, BOOL), *(v.read(arm, dtype_of(node.result)) for arm in arms))


@rule.register
def _iota(op: p.Iota, v: Values, node: Node) -> Tensor:
    shape, axis = shape_of(node.result), op.axis
    return v.counting(shape[axis], len(shape) - axis - 1)


@rule.register
def _zeros(op: p.Empty | p.Zeros, v: Values, node: Node) -> Tensor:
    declared = array_type(node.result)
    return v.expanded(v.s.constant(0, declared.dtype), declared.shape)


@rule.register
def _literal(op: p.Literal, v: Values, node: Node) -> Tensor:
    return v.s.names.constant(op.data)


@rule.register
def _concatenate(op: p.Concatenate, v: Values, node: Node) -> Tensor:
    return v.s.op("Concat", *(v.read(x, dtype_of(node.result)) for x in node.operands), axis=op.axis)


def _position(array: Operand, index: Sequence[Size]) -> Size:
    strides = ArrayType.dense(INT64, shape_of(array)).strides
    return sum(entry * stride for entry, stride in zip(index, strides, strict=True))


@rule.register
def _load(op: p.Load, v: Values, node: Node) -> Tensor:
    array, *index = node.operands
    return v.s.op("GatherND", v.read(array), v.vector(sizes_in(index))) if index else v.read(array)


@rule.register
def _store(op: p.Store, v: Values, node: Node) -> None:
    array, value, *index = node.operands
    v.write_at(array, v.read(_position(array, sizes_in(index))), v.read(value, dtype_of(array)))


@rule.register
def _assign(op: p.Assign, v: Values, node: Node) -> None:
    array, value, *mask = node.operands
    declared, content = array_type(array), v.read(value, dtype_of(array))
    if mask:
        content = v.s.where(v.read(mask[0], BOOL), content, v.read(array))
    elif shape_of(value) != declared.shape:
        content = v.expanded(content, declared.shape)
    v.write(array, content)


def _gathered(v: Values, x: Tensor, indices: Sequence[Operand]) -> Tensor:
    s, given = v.s, [v.read(index, INT64) for index in indices]
    if len(given) == 1:
        return s.op("Gather", x, given[0], axis=0)
    shape = s.op("Shape", functools.reduce(functools.partial(s.op, "Add"), given))
    columns = [s.op("Unsqueeze", s.op("Expand", index, shape), [-1]) for index in given]
    return s.op("GatherND", x, s.op("Concat", *columns, axis=-1))


def _compressed(v: Values, x: Tensor, array: Operand, mask: Operand) -> Tensor:
    shape, leading = shape_of(array), ndim_of(mask)
    count = product(shape[:leading])
    return v.s.op("Compress", v.reshaped(x, [count, *shape[leading:]]), v.reshaped(v.read(mask), [count]), axis=0)


@rule.register
def _gather(op: p.Gather, v: Values, node: Node) -> Tensor:
    return _gathered(v, v.read(node.operands[0]), node.operands[1:])


@rule.register
def _compress(op: p.Compress, v: Values, node: Node) -> Tensor:
    return _compressed(v, v.read(node.operands[0]), *node.operands)


@rule.register
def _scatter(op: p.Scatter | p.Place, v: Values, node: Node) -> None:
    array, values, *selectors = node.operands
    s, declared, combine = v.s, array_type(array), op.ufunc if isinstance(op, p.Scatter) else None
    everywhere, content = v.positions(declared.shape), v.read(values, declared.dtype)
    if combine is np.subtract:
        combine, content = np.add, apply_ufunc(s, "negative", [content], declared.dtype)
    if combine not in _COMBINATIONS:
        raise NoEquivalent(f"`{combine.__name__}.at`")  # type: ignore[union-attr]
    places = (
        _compressed(v, everywhere, array, *selectors)
        if isinstance(op, p.Place)
        else _gathered(v, everywhere, selectors)
    )
    v.write_at(array, places, s.op("Expand", content, s.op("Shape", places)), _COMBINATIONS[combine])


@rule.register
def _count(op: p.Count, v: Values, node: Node) -> Tensor:
    return v.s.op("ReduceSum", v.read(node.operands[0], INT64), keepdims=0)


@rule.register
def _accumulate(op: p.Accumulate, v: Values, node: Node) -> Tensor:
    if op.ufunc is not np.add:  # `Scan` could do the others, but it crashes ONNX Runtime on an empty array.
        raise NoEquivalent(f"`{op.name}`")
    x = v.s.widened(v.read(node.operands[0], dtype_of(node.result)))
    return v.s.op("CumSum", x, v.s.constant(op.axis, INT64))


@rule.register
def _reduce(op: p.Reduce, v: Values, node: Node) -> Tensor:
    s, name, x = v.s, op.ufunc.__name__, v.read(node.operands[0], dtype_of(node.result))
    if not op.axes:
        return x

    def over(kind: str, y: Tensor) -> Tensor:
        return s.op(kind, s.widened(y), list(op.axes), keepdims=int(op.keepdims))

    if x.dtype == BOOL:
        count = over("ReduceSum", s.op("Not", x) if name in _ALL else x)
        return s.test("Equal", count, 0) if name in _ALL else count if name in _ANY else s.op("Mod", count, 2)
    if name in ("fmax", "fmin") and x.dtype.kind == "f":
        x, kind, filler = s.widened(x), *(("ReduceMax", -math.inf) if name == "fmax" else ("ReduceMin", math.inf))
        has_number = s.cast(over("ReduceSum", s.op("Not", is_nan(s, x))), BOOL)
        return s.where(has_number, over(kind, s.where(is_nan(s, x), filler, x)), math.nan)
    if name not in _REDUCTIONS:
        raise NoEquivalent(f"`{op.name}`")
    result = over(_REDUCTIONS[name], x)
    if name in ("maximum", "minimum") and x.dtype.kind == "f":  # ONNX does not say what becomes of a NaN.
        has_nan = over("ReduceMax", s.cast(is_nan(s, s.widened(x)), np.float32))
        return s.where(s.cast(has_nan, BOOL), math.nan, result)
    return result


@rule.register
def _extreme_position(op: p.Search, v: Values, node: Node) -> Tensor:
    s, x = v.s, v.s.widened(v.read(node.operands[0]))
    options = {"axis": op.axis, "keepdims": 0, "gives": INT64}
    found = s.op("ArgMax" if isinstance(op, p.ArgMax) else "ArgMin", x, **options)
    if x.dtype.kind != "f":
        return found
    nans = s.cast(is_nan(s, x), np.float32)
    has_nan = s.cast(s.op("ReduceMax", nans, [op.axis], keepdims=0), BOOL)
    return s.where(has_nan, s.op("ArgMax", nans, **options), found)


@rule.register
def _matmul(op: p.MatMul, v: Values, node: Node) -> Tensor:
    return v.s.op("MatMul", *(v.s.widened(v.read(x)) for x in node.operands))


@rule.register
def _windows(op: p.Conv2d | p.MaxPool2d | p.AvgPool2d, v: Values, node: Node) -> Tensor:
    inputs = [v.s.widened(v.read(x)) for x in node.operands]
    if inputs[0].dtype.kind != "f":
        raise NoEquivalent(f"`{op.name}` of integers")
    kernel = shape_of(node.operands[1])[2:] if isinstance(op, p.Conv2d) else op.kernel
    apply = functools.partial(v.s.op, kernel_shape=list(kernel), strides=list(op.stride), pads=list(op.padding) * 2)
    if isinstance(op, p.Conv2d):
        return apply("Conv", *inputs, dilations=list(op.dilation), group=op.groups)
    if isinstance(op, p.MaxPool2d):
        pool = functools.partial(apply, "MaxPool", dilations=list(op.dilation), ceil_mode=int(op.ceil_mode))
        return _keeping_extremes(v.s, pool, inputs[0])
    return apply("AveragePool", *inputs, ceil_mode=int(op.ceil_mode), count_include_pad=int(op.count_include_pad))


@rule.register
def _argmax_pool(op: p.ArgMaxPool2d, v: Values, node: Node) -> Tensor:
    x = v.s.widened(v.read(node.operands[0]))
    window = {"kernel_shape": list(op.kernel), "strides": list(op.stride), "dilations": list(op.dilation)}
    options: dict[str, Any] = {**window, "pads": list(op.padding) * 2, "ceil_mode": int(op.ceil_mode)}
    return v.s.node("MaxPool", [x], [x.dtype, INT64], **options)[1]


@rule.register
def _filter_gradient(op: p.FilterGradient, v: Values, node: Node) -> Tensor:
    """A convolution by the cotangent, in which images and channels swap roles, as do strides and dilations."""
    s, (images, _, *sizes), channels = v.s, shape_of(node.operands[0]), shape_of(node.result)[1]
    x, cotangent = (s.widened(v.read(each)) for each in node.operands)
    x = s.op("Transpose", v.reshaped(x, [images, op.groups, channels, *sizes]), perm=[2, 1, 0, 3, 4])
    inputs = v.reshaped(x, [channels, op.groups * images, *sizes]), s.op("Transpose", cotangent, perm=[1, 0, 2, 3])
    steps: dict[str, Any] = {"strides": list(op.dilation), "dilations": list(op.stride), "pads": list(op.padding) * 2}
    sums = s.op("Slice", s.op("Conv", *inputs, group=op.groups, **steps), [0, 0], list(op.kernel), [2, 3])
    return s.op("Transpose", sums, perm=[1, 0, 2, 3])


def _keeping_extremes(s: Scope, maximum: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A runtime's maximum may skip NaN, and start from the lowest finite number. So take it of a rank too."""
    rank = maximum(s.where(is_nan(s, x), 2, s.cast(s.test("Greater", x, -math.inf), np.float32)))
    return s.where(
        s.test("Equal", rank, 1),
        maximum(x),
        s.where(s.test("Equal", rank, 2), s.constant(math.nan, x.dtype), -math.inf),
    )
