"""One primitive as a Python expression. The common ones are spelt directly, and the rest call their meaning."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from sot.backends.numpy import support
from sot.backends.numpy.source import Source
from sot.ir.graph import Kind, Node, type_of
from sot.ir.types import ArrayType, ScalarType
from sot.ops import primitives as p
from sot.passes.lowered import MASKED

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


def is_ufunc(node: Node) -> bool:
    return node.op.kind is Kind.ELEMENTWISE and isinstance(node.op.function, np.ufunc)


def _types(node: Node) -> list[Any]:
    return [type_of(operand) for operand in node.operands]


def _is_c_order(declared: Any) -> bool:
    return bool(declared.ndim < 2 or declared.dense_order() == tuple(range(declared.ndim)))


def fills_result(node: Node) -> bool:
    """Whether broadcasting the operands together already gives the result's shape."""
    result: Any = node.result.type
    shapes = [operand.shape for operand in _types(node)]
    return max(map(len, shapes), default=0) == result.ndim and all(
        size == 1 or any(len(shape) >= -axis and shape[axis] != 1 for shape in shapes)
        for axis, size in enumerate(result.shape, -result.ndim)
    )


def _promotes_to_loop(node: Node) -> bool:
    """Whether the ufunc picks the node's loop unasked."""
    given = [
        getattr(t, "python", None) if getattr(t, "python", bool) not in (bool, None) else t.dtype for t in _types(node)
    ]
    if not any(isinstance(entry, np.dtype) for entry in given):
        given = [np.dtype(entry) for entry in given]
    try:
        return bool(node.op.function.resolve_dtypes((*given, None))[:-1] == tuple(node.attrs["loop"]))
    except TypeError:
        return False


def _applied(source: Source, node: Node, function: Any) -> str:
    operands = [source.operand(operand) for operand in node.operands]
    if function in _INFIX and source.is_home(node):
        return f" {_INFIX[function]} ".join(operands)
    return source.call_at(node, function, *operands)


def ufunc_call(source: Source, node: Node, out: str | None = None) -> str:
    if node.attrs.get("scalar_rules") and node.attrs.get("spelling"):
        return _applied(source, node, node.attrs["spelling"])
    arguments = [source.operand(operand) for operand in node.operands]
    if not _promotes_to_loop(node):
        for position, declared in enumerate(_types(node)):
            if getattr(declared, "python", None):
                arguments[position] = source.call(np.asarray, arguments[position])
        arguments += [f"signature={source.constant((*node.attrs['loop'], None))}", "casting='unsafe'"]
    return source.call_at(node, node.op.function, *arguments, *([f"out={out}"] if out else []))


def _slice(source: Source, node: Node) -> str:
    base: Any = type_of(node.operands[0])
    view: Any = node.result.type
    numbers: Any = iter(node.operands[1:])
    sizes, extents, entries = iter(view.shape), iter(base.shape), []
    for letter in node.attrs["pattern"]:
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
                entries.append(source.call(support.span, *map(source.operand, (start, step, size))))
    return f"{source.operand(node.operands[0])}[{', '.join(entries if view.ndim else [*entries, '...'])}]"


def _cast(source: Source, node: Node) -> str | None:
    result: Any = node.result.type
    (given,), value = _types(node), source.operand(node.operands[0])
    dtype = source.constant(result.dtype)
    if isinstance(given, ArrayType):
        keeps_order = isinstance(result, ArrayType) and result.dense_order() == given.dense_order()
        if isinstance(result, ArrayType) and fills_result(node) and (keeps_order or _is_c_order(result)):
            order = "'C'" if _is_c_order(result) else "'K'"
            return laid_out(
                source, result, source.call_at(node, np.ndarray.astype, value, dtype, order), order == "'C'"
            )
    elif isinstance(result, ScalarType) and (result.dtype.kind in "fc" or np.can_cast(given.dtype, result.dtype)):
        return source.call_at(node, result.cls, value)
    return None


def laid_out(source: Source, result: Any, text: str, is_sure: bool = False) -> str:
    """Make a fresh array's memory order the declared one."""
    if result.ndim < 2 or is_sure:
        return text
    order = result.dense_order()
    if order is None or order == tuple(range(result.ndim)):
        return source.call(np.ascontiguousarray, text)
    return source.call(support.arrange, text, source.constant(order))


def _conformed(source: Source, node: Node, text: str) -> str:
    """Make what NumPy computed into exactly the declared scalar or array."""
    result: Any = node.result.type
    if isinstance(result, ScalarType):
        return f"{text}[()]" if node.op is p.WHERE else text
    if node.op.kind is Kind.ELEMENTWISE and not fills_result(node):
        return source.call(support.spread, text, source.array_type(result))
    if result.ndim == 0:
        return source.call(np.asarray, text)
    arrays = [given for given in _types(node) if isinstance(given, ArrayType)]
    is_sure = node.op is not p.GATHER and _is_c_order(result) and all(map(_is_c_order, arrays))
    return laid_out(source, result, text, is_sure)


def _meaning(source: Source, node: Node) -> str:
    assert node.op.meaning is not None
    function = functools.partial(node.op.meaning, **node.attrs) if node.attrs else node.op.meaning
    arguments = [source.operand(operand) for operand in node.operands]
    if node.op.shaped:
        result = node.result.type
        arguments.append(
            f"result={source.array_type(result) if isinstance(result, ArrayType) else source.constant(result)}"
        )
    return source.call(function, *arguments)


def _fresh(source: Source, node: Node) -> str:
    """A result that NumPy lays out as it likes."""
    op, attrs = node.op, node.attrs
    result: Any = node.result.type
    operands = [source.operand(operand) for operand in node.operands]
    if is_ufunc(node):
        return ufunc_call(source, node)
    if op is p.MATMUL:
        return source.call_at(node, np.matmul, *operands)
    if op is p.WHERE and all(t.dtype == result.dtype and not getattr(t, "python", None) for t in _types(node)[1:]):
        return source.call(np.where, *operands)
    if op.kind is Kind.REDUCE and op.function is not None:
        dtype = source.constant(result.dtype)
        if "axes" not in attrs:
            return source.call_at(node, op.function.accumulate, *operands, source.operand(attrs["axis"]), dtype)
        keepdims = source.operand(bool(attrs["keepdims"]))
        return source.call_at(
            node, op.function.reduce, *operands, source.constant(attrs["axes"]), dtype, "None", keepdims
        )
    return _meaning(source, node)


def expression(source: Source, node: Node) -> str:
    """The value of a node that has one result and no regions."""
    op = node.op
    result: Any = node.result.type
    operands = [source.operand(operand) for operand in node.operands]
    if op is p.LOAD:
        return f"{operands[0]}[{', '.join(operands[1:]) or '()'}]"
    if op is p.SLICE:
        return _slice(source, node)
    if op is p.TRANSPOSE:
        return f"{operands[0]}.transpose({source.constant(node.attrs['axes'])})"
    if op is p.RESHAPE:
        return f"{operands[0]}.reshape({source.operands(result.shape)})"
    if op is p.UNWRAP:
        return source.call(result.cls, *operands)
    if op.kind is Kind.NUMBER and not op.shaped and not node.attrs:
        return _applied(source, node, op.meaning)
    if op in (p.EMPTY, p.ZEROS) and _is_c_order(result):
        make = np.empty if op is p.EMPTY else np.zeros
        return source.call(make, source.operands(result.shape), source.constant(result.dtype))
    if op is p.CAST:
        return _cast(source, node) or _meaning(source, node)
    if op.kind in (Kind.NUMBER, Kind.VIEW, Kind.CREATE) or op in (p.IOTA, p.COUNT):
        return _meaning(source, node)
    return _conformed(source, node, _fresh(source, node))


def statement(source: Source, node: Node) -> str:
    """A node that writes memory."""
    target, value, *rest = (source.operand(operand) for operand in node.operands)
    if node.op is p.STORE:
        return f"{target}[{', '.join(rest) or '()'}] = {value}"
    if node.op is p.SCATTER:
        index = source.operands(node.operands[2:])
        combine = node.attrs.get("combine")
        return source.call_at(node, combine.at, target, index, value) if combine else f"{target}[{index}] = {value}"
    if node.op is MASKED:
        return source.call_at(node, node.attrs["ufunc"], *rest, f"out={target}", f"where={value}")
    wanted, given = _types(node)[:2]
    if given.dtype != wanted.dtype:
        value = source.call(np.asarray, value)
        if node.snapshot or node.op is p.PLACE:  # A cast that raises must do so before anything is written.
            value = source.call_at(node, np.ndarray.astype, value, source.constant(wanted.dtype))
    if node.op is p.PLACE:
        return f"{target}[{rest[0]}] = {value}"
    if rest or given.dtype != wanted.dtype:
        return source.call_at(node, np.copyto, target, value, "'unsafe'", *rest)
    return f"{target}[...] = {value}"
