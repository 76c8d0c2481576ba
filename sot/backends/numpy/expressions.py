"""The numpy back end's table: one node as Python. The common primitives are spelt out, and the rest call `evaluate`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from sot import primitives as p
from sot.backends.numpy import support
from sot.backends.numpy.source import Listing
from sot.ir.graph import Node
from sot.ir.operands import array_type, arrays_of, dtype_of, fills_result, ndim_of, numeric_type, shape_of, sizes_in
from sot.ir.primitive import Primitive
from sot.ir.types import ArrayType, DType, NumericType, ScalarType, is_same_class
from sot.ops.operands import python_class
from sot.primitives import lowered
from sot.primitives.views import span

_INFIX = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.truediv: "/",
    operator.floordiv: "//",
    operator.mod: "%",
    operator.pow: "**",
    operator.and_: "&",
    operator.or_: "|",
    operator.xor: "^",
    operator.lshift: "<<",
    operator.rshift: ">>",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


@functools.singledispatch
def spell(op: Primitive, source: Listing, node: Node) -> str:
    """An expression for the node's result, or a statement if it has none. The node has no regions."""
    arguments = list(map(source.operand, node.operands))
    if not node.results:
        return source.call_at(node, op.evaluate, *arguments)
    result = node.result.type
    declared = source.array_type(result) if isinstance(result, ArrayType) else source.constant(result)
    text = source.call(op.evaluate, declared, *arguments)
    is_declared_layout = isinstance(op, p.Scalar | p.View | p.Creation | p.Cast | p.Iota | p.Count)
    return text if is_declared_layout else _conformed(source, node, text)


def _evaluated(source: Listing, node: Node) -> str:
    return spell.dispatch(Primitive)(node.op, source, node)


def _is_c_order(declared: NumericType) -> bool:
    return declared.ndim < 2 or (
        isinstance(declared, ArrayType) and declared.dense_order() == tuple(range(declared.ndim))
    )


def laid_out(source: Listing, result: ArrayType, text: str, is_sure: bool = False) -> str:
    """Makes a fresh array's memory order the declared one."""
    if result.ndim < 2 or is_sure:
        return text
    order = result.dense_order()
    if order is None or order == tuple(range(result.ndim)):
        return source.call(np.ascontiguousarray, text)
    return source.call(support.arrange, text, source.constant(order))


def _conformed(source: Listing, node: Node, text: str) -> str:
    """Makes what NumPy computed into exactly the declared scalar or array."""
    result = node.result.type
    if not isinstance(result, ArrayType):
        return f"{text}[()]" if isinstance(node.op, p.Where) else text
    if isinstance(node.op, p.Elementwise) and not fills_result(node):
        return source.call(support.spread, text, source.array_type(result))
    if result.ndim == 0:
        return source.call(np.asarray, text)
    layouts = [result, *map(array_type, arrays_of(node.operands))]
    return laid_out(source, result, text, not isinstance(node.op, p.Gather) and all(map(_is_c_order, layouts)))


def _applied(source: Listing, node: Node, function: Callable[..., object]) -> str:
    operands = list(map(source.operand, node.operands))
    if function in _INFIX and source.is_home(node):
        return f" {_INFIX[function]} ".join(operands)
    return source.call_at(node, function, *operands)


@spell.register
def _number(op: p.Number, source: Listing, node: Node) -> str:
    return _applied(source, node, op.function)


@spell.register
def _unwrap(op: p.Unwrap, source: Listing, node: Node) -> str:
    return source.call(python_class(node.result), source.operand(node.operands[0]))


def _promotes_to_loop(op: p.Ufunc, node: Node) -> bool:
    """Whether the ufunc picks the node's loop unasked."""
    given = [dtype_of(x) if python_class(x) in (bool, None) else python_class(x) for x in node.operands]
    if not any(isinstance(entry, np.dtype) for entry in given):
        given = list(map(dtype_of, node.operands))
    try:
        return all(map(is_same_class, op.ufunc.resolve_dtypes((*given, None)), op.loop))
    except TypeError:
        return False


def ufunc_call(op: p.Ufunc, source: Listing, node: Node, out: str | None = None) -> str:
    if op.operator:
        return _applied(source, node, op.operator)
    arguments = list(map(source.operand, node.operands))
    if not _promotes_to_loop(op, node):
        pairs = zip(node.operands, arguments, strict=True)
        arguments = [source.call(np.asarray, text) if python_class(x) else text for x, text in pairs]
        arguments += [f"signature={source.constant((*op.loop, None))}", "casting='unsafe'"]
    return source.call_at(node, op.ufunc, *arguments, *([f"out={out}"] if out else []))


@spell.register
def _ufunc(op: p.Ufunc, source: Listing, node: Node) -> str:
    return _conformed(source, node, ufunc_call(op, source, node))


@spell.register
def _cast(op: p.Cast, source: Listing, node: Node) -> str:
    result, given, value = node.result.type, numeric_type(node.operands[0]), source.operand(node.operands[0])
    if isinstance(given, ArrayType) and isinstance(result, ArrayType) and fills_result(node):
        if (is_c := _is_c_order(result)) or result.dense_order() == given.dense_order():
            text = source.call_at(
                node, np.ndarray.astype, value, source.constant(result.dtype), "'C'" if is_c else "'K'"
            )
            return laid_out(source, result, text, is_c)
    elif (
        isinstance(given, ScalarType) and isinstance(result, ScalarType) and _converts_alike(given.dtype, result.dtype)
    ):
        return source.call_at(node, result.cls, value)
    return _evaluated(source, node)


def _converts_alike(given: DType, wanted: DType) -> bool:
    """Whether calling the scalar class does what `astype` does. It raises where an integer does not fit."""
    return wanted.kind in "fc" or np.can_cast(given, wanted)


@spell.register
def _where(op: p.Where, source: Listing, node: Node) -> str:
    if any(dtype_of(x) != dtype_of(node.result) or python_class(x) for x in node.operands[1:]):
        return _evaluated(source, node)
    return _conformed(source, node, source.call(np.where, *map(source.operand, node.operands)))


@spell.register
def _slice(op: p.Slice, source: Listing, node: Node) -> str:
    array, numbers = node.operands[0], iter(sizes_in(node.operands[1:]))
    sizes, extents, entries = iter(shape_of(node.result)), iter(shape_of(array)), []
    for letter in op.pattern:
        if letter == "i":
            next(extents)
            entries.append(source.operand(next(numbers)))
        elif letter == "n":
            next(sizes)
            entries.append("None")
        else:
            start, step, size, extent = next(numbers), next(numbers), next(sizes), next(extents)
            if (start, step, size) == (0, 1, extent):
                entries.append(":")
            elif isinstance(step, int) and step > 0:
                entries.append(f"{source.operand(start)}:{source.operand(start + size * step)}:{step}")
            else:
                entries.append(source.call(span, *map(source.operand, (start, step, size))))
    return f"{source.operand(array)}[{', '.join(entries if ndim_of(node.result) else [*entries, '...'])}]"


@spell.register
def _transpose(op: p.Transpose, source: Listing, node: Node) -> str:
    return f"{source.operand(node.operands[0])}.transpose({source.constant(op.axes)})"


@spell.register
def _reshape(op: p.Reshape, source: Listing, node: Node) -> str:
    return f"{source.operand(node.operands[0])}.reshape({source.operands(shape_of(node.result))})"


@spell.register
def _allocate(op: p.Empty | p.Zeros, source: Listing, node: Node) -> str:
    result, make = array_type(node.result), np.empty if isinstance(op, p.Empty) else np.zeros
    if not _is_c_order(result):
        return _evaluated(source, node)
    return source.call(make, source.operands(result.shape), source.constant(result.dtype))


@spell.register
def _reduce(op: p.Reduce, source: Listing, node: Node) -> str:
    options = source.constant(op.axes), source.constant(dtype_of(node.result)), "None", source.operand(op.keepdims)
    return _conformed(source, node, source.call_at(node, op.ufunc.reduce, source.operand(node.operands[0]), *options))


@spell.register
def _accumulate(op: p.Accumulate, source: Listing, node: Node) -> str:
    arguments = source.operand(node.operands[0]), source.operand(op.axis), source.constant(dtype_of(node.result))
    return _conformed(source, node, source.call_at(node, op.ufunc.accumulate, *arguments))


@spell.register
def _matmul(op: p.MatMul, source: Listing, node: Node) -> str:
    return _conformed(source, node, source.call_at(node, np.matmul, *map(source.operand, node.operands)))


@spell.register
def _load(op: p.Load, source: Listing, node: Node) -> str:
    array, *index = map(source.operand, node.operands)
    return f"{array}[{', '.join(index) or '()'}]"


@spell.register
def _store(op: p.Store, source: Listing, node: Node) -> str:
    array, value, *index = map(source.operand, node.operands)
    return f"{array}[{', '.join(index) or '()'}] = {value}"


@spell.register
def _scatter(op: p.Scatter, source: Listing, node: Node) -> str:
    (array, values), index = map(source.operand, node.operands[:2]), source.operands(node.operands[2:])
    return source.call_at(node, op.ufunc.at, array, index, values) if op.ufunc else f"{array}[{index}] = {values}"


@spell.register
def _masked(op: lowered.Masked, source: Listing, node: Node) -> str:
    out, mask, *inputs = map(source.operand, node.operands)
    return source.call_at(node, op.ufunc, *inputs, f"out={out}", f"where={mask}")


@spell.register
def _assign(op: p.Assign | p.Place, source: Listing, node: Node) -> str:
    array, value, *masks = map(source.operand, node.operands)
    wanted, given = map(dtype_of, node.operands[:2])
    if given != wanted:
        value = source.call(np.asarray, value)
        if node.snapshot or isinstance(op, p.Place):  # A cast that raises must do so before anything is written.
            value = source.call_at(node, np.ndarray.astype, value, source.constant(wanted))
    if isinstance(op, p.Place):
        return f"{array}[{masks[0]}] = {value}"
    if masks or given != wanted:
        return source.call_at(node, np.copyto, array, value, "'unsafe'", *masks)
    return f"{array}[...] = {value}"
