"""The primitives that have no regions, in ONNX's terms."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sot.export.errors import NoEquivalent
from sot.export.formulas import apply_to_numbers, apply_ufunc, is_nan
from sot.export.scopes import BOOL, INT64, Tensor
from sot.export.values import Values, typed
from sot.ir.graph import Kind, Node, Op
from sot.ir.sizes import product
from sot.ir.types import ArrayType
from sot.ops import primitives as p
from sot.ops.windows.nodes import AVG_POOL2D, CONV2D, MAX_POOL2D

Rule = Callable[[Values, Node], Tensor | None]

_RULES: dict[Op, Rule] = {}
_REDUCTIONS = {"add": "ReduceSum", "multiply": "ReduceProd", "maximum": "ReduceMax", "minimum": "ReduceMin"}
_COMBINATIONS = {None: "none", np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}
_ANY = ("add", "maximum", "fmax", "logical_or", "bitwise_or")
_ALL = ("multiply", "minimum", "fmin", "logical_and", "bitwise_and")


def _rule(*ops: Op) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def translate(v: Values, node: Node) -> None:
    if node.op in _RULES:
        result = _RULES[node.op](v, node)
    elif node.op.function is None or node.op.kind not in _BY_KIND:
        raise NoEquivalent(f"`{node.op.name}`")
    else:
        result = _BY_KIND[node.op.kind](v, node)
    if result is not None:
        result = v.s.cast(result, typed(node.result).dtype)
        v.known[node.result] = _filled(v, node, result) if node.op.kind is Kind.ELEMENTWISE else result


def _filled(v: Values, node: Node, x: Tensor) -> Tensor:
    """An elementwise result may be larger than its operands are together."""
    wanted, shapes = typed(node.result).shape, [typed(operand).shape for operand in node.operands]
    is_whole = max(map(len, shapes), default=0) == len(wanted) and all(
        size == 1 or any(len(shape) >= -axis and shape[axis] != 1 for shape in shapes)
        for axis, size in enumerate(wanted, -len(wanted))
    )
    return x if is_whole else v.expanded(x, wanted)


def _ufunc(v: Values, node: Node) -> Tensor:
    operands = list(map(v.read, node.operands, node.attrs["loop"]))
    return apply_ufunc(v.s, node.op.function.__name__, operands, typed(node.result).dtype)


def _number(v: Values, node: Node) -> Tensor:
    operands = list(map(v.read, node.operands))
    return apply_to_numbers(v.s, node.op.name.removeprefix("py."), operands, typed(node.result).dtype)


@_rule(p.CAST, p.UNWRAP)
def _convert(v: Values, node: Node) -> Tensor:
    return v.read(node.operands[0], typed(node.result).dtype)


@_rule(p.WHERE)
def _where(v: Values, node: Node) -> Tensor:
    condition, *arms = node.operands
    return v.s.where(v.read(condition, BOOL), *(v.read(arm, typed(node.result).dtype) for arm in arms))


@_rule(p.IOTA)
def _iota(v: Values, node: Node) -> Tensor:
    shape, axis = typed(node.result).shape, node.attrs["axis"]
    return v.counting(shape[axis], len(shape) - axis - 1)


@_rule(p.EMPTY, p.ZEROS)
def _zeros(v: Values, node: Node) -> Tensor:
    declared = typed(node.result)
    return v.expanded(v.s.constant(0, declared.dtype), declared.shape)


@_rule(p.LITERAL)
def _literal(v: Values, node: Node) -> Tensor:
    return v.s.names.constant(node.attrs["data"])


@_rule(p.CONCATENATE)
def _concatenate(v: Values, node: Node) -> Tensor:
    return v.s.op("Concat", *(v.read(x, typed(node.result).dtype) for x in node.operands), axis=node.attrs["axis"])


def _position(array: Any, index: Sequence[Any]) -> Any:
    strides = ArrayType.dense(INT64, typed(array).shape).strides
    return sum(entry * stride for entry, stride in zip(index, strides, strict=True))


@_rule(p.LOAD)
def _load(v: Values, node: Node) -> Tensor:
    array, *index = node.operands
    return v.s.op("GatherND", v.read(array), v.vector(index)) if index else v.read(array)  # type: ignore[arg-type]


@_rule(p.STORE)
def _store(v: Values, node: Node) -> None:
    array, value, *index = node.operands
    v.write_at(array, v.read(_position(array, index)), v.read(value, typed(array).dtype))


@_rule(p.ASSIGN)
def _assign(v: Values, node: Node) -> None:
    array, value, *mask = node.operands
    declared, content = typed(array), v.read(value, typed(array).dtype)
    if mask:
        content = v.s.where(v.read(mask[0], BOOL), content, v.read(array))
    elif typed(value).shape != declared.shape:
        content = v.expanded(content, declared.shape)
    v.write(array, content)


def _gathered(v: Values, x: Tensor, indices: Sequence[Any]) -> Tensor:
    s, given = v.s, [v.read(index, INT64) for index in indices]
    if len(given) == 1:
        return s.op("Gather", x, given[0], axis=0)
    shape = s.op("Shape", functools.reduce(functools.partial(s.op, "Add"), given))
    columns = [s.op("Unsqueeze", s.op("Expand", index, shape), [-1]) for index in given]
    return s.op("GatherND", x, s.op("Concat", *columns, axis=-1))


def _compressed(v: Values, x: Tensor, array: Any, mask: Any) -> Tensor:
    shape, leading = typed(array).shape, typed(mask).ndim
    count = product(shape[:leading])
    return v.s.op("Compress", v.reshaped(x, [count, *shape[leading:]]), v.reshaped(v.read(mask), [count]), axis=0)


@_rule(p.GATHER)
def _gather(v: Values, node: Node) -> Tensor:
    return _gathered(v, v.read(node.operands[0]), node.operands[1:])


@_rule(p.COMPRESS)
def _compress(v: Values, node: Node) -> Tensor:
    return _compressed(v, v.read(node.operands[0]), *node.operands)


@_rule(p.SCATTER, p.PLACE)
def _scatter(v: Values, node: Node) -> None:
    array, values, *selectors = node.operands
    s, declared, combine = v.s, typed(array), node.attrs.get("combine")
    everywhere, content = v.positions(declared.shape), v.read(values, declared.dtype)
    if combine is np.subtract:
        combine, content = np.add, apply_ufunc(s, "negative", [content], declared.dtype)
    if combine not in _COMBINATIONS:
        raise NoEquivalent(f"`{combine.__name__}.at`")  # type: ignore[union-attr]
    places = (
        _compressed(v, everywhere, array, *selectors) if node.op is p.PLACE else _gathered(v, everywhere, selectors)
    )
    v.write_at(array, places, s.op("Expand", content, s.op("Shape", places)), _COMBINATIONS[combine])


@_rule(p.COUNT)
def _count(v: Values, node: Node) -> Tensor:
    return v.s.op("ReduceSum", v.read(node.operands[0], INT64), keepdims=0)


def _reduce(v: Values, node: Node) -> Tensor:
    s, name, x = v.s, node.op.function.__name__, v.read(node.operands[0], typed(node.result).dtype)
    if "axes" not in node.attrs:
        if name != "add":  # `Scan` could do the others, but it crashes ONNX Runtime on an empty array.
            raise NoEquivalent(f"`{node.op.name}`")
        return s.op("CumSum", s.widened(x), s.constant(node.attrs["axis"], INT64))
    if not node.attrs["axes"]:
        return x

    def over(kind: str, y: Tensor) -> Tensor:
        return s.op(kind, s.widened(y), list(node.attrs["axes"]), keepdims=int(node.attrs["keepdims"]))

    if x.dtype == BOOL:
        count = over("ReduceSum", s.op("Not", x) if name in _ALL else x)
        return s.test("Equal", count, 0) if name in _ALL else count if name in _ANY else s.op("Mod", count, 2)
    if name in ("fmax", "fmin") and x.dtype.kind == "f":
        x, kind, filler = s.widened(x), *(("ReduceMax", -math.inf) if name == "fmax" else ("ReduceMin", math.inf))
        has_number = s.cast(over("ReduceSum", s.op("Not", is_nan(s, x))), BOOL)
        return s.where(has_number, over(kind, s.where(is_nan(s, x), filler, x)), math.nan)
    if name not in _REDUCTIONS:
        raise NoEquivalent(f"`{node.op.name}`")
    result = over(_REDUCTIONS[name], x)
    if name in ("maximum", "minimum") and x.dtype.kind == "f":  # ONNX does not say what becomes of a NaN.
        has_nan = over("ReduceMax", s.cast(is_nan(s, s.widened(x)), np.float32))
        return s.where(s.cast(has_nan, BOOL), math.nan, result)
    return result


@_rule(p.ARGMAX, p.ARGMIN)
def _extreme_position(v: Values, node: Node) -> Tensor:
    s, x = v.s, v.s.widened(v.read(node.operands[0]))
    options = {"axis": node.attrs["axis"], "keepdims": 0, "gives": INT64}
    found = s.op("ArgMax" if node.op is p.ARGMAX else "ArgMin", x, **options)
    if x.dtype.kind != "f":
        return found
    nans = s.cast(is_nan(s, x), np.float32)
    has_nan = s.cast(s.op("ReduceMax", nans, [node.attrs["axis"]], keepdims=0), BOOL)
    return s.where(has_nan, s.op("ArgMax", nans, **options), found)


@_rule(p.MATMUL)
def _matmul(v: Values, node: Node) -> Tensor:
    return v.s.op("MatMul", *(v.s.widened(v.read(x)) for x in node.operands))


@_rule(CONV2D, MAX_POOL2D, AVG_POOL2D)
def _windows(v: Values, node: Node) -> Tensor:
    attrs, operands = node.attrs, [v.s.widened(v.read(x)) for x in node.operands]
    options: dict[str, Any] = {"strides": list(attrs["stride"]), "pads": list(attrs["padding"]) * 2}
    if node.op is not AVG_POOL2D:
        options["dilations"] = list(attrs["dilation"])
    if operands[0].dtype.kind != "f":
        raise NoEquivalent(f"`{node.op.name}` of integers")
    if node.op is CONV2D:
        kernel = list(typed(node.operands[1]).shape[2:])
        return v.s.op("Conv", *operands, kernel_shape=kernel, group=attrs["groups"], **options)
    options |= {"kernel_shape": list(attrs["kernel"]), "ceil_mode": int(attrs["ceil_mode"])}
    if node.op is MAX_POOL2D:
        return v.s.op("MaxPool", *operands, **options)
    return v.s.op("AveragePool", *operands, count_include_pad=int(attrs["count_include_pad"]), **options)


_BY_KIND: dict[Kind, Rule] = {Kind.ELEMENTWISE: _ufunc, Kind.NUMBER: _number, Kind.REDUCE: _reduce}
