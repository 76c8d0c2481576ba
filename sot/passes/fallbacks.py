"""Decides which nodes have native code, and hands the others to NumPy as calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sot.ir.facts import Facts
from sot.ir.graph import Graph, Kind, Node, Region, Value, as_operand, type_of, values_in_type
from sot.ir.sizes import INT_MAX, INT_MIN, product
from sot.ir.types import DType, ObjectType
from sot.ops import numbers, scalar_math
from sot.ops import primitives as p
from sot.ops.scalar_math.registry import LIBM_COST
from sot.passes.flags import is_quiet
from sot.passes.graphs import array_type, arrays_of, dtype_of, free_values, is_array, likely_size, shape_of
from sot.passes.lowered import CHOSEN
from sot.passes.windows import WINDOW_OPS, has_window_kernel

_FEW_ELEMENTS = 64
_MANY_PIECES = 32
_MEMORY_OPS = (p.LOAD, p.STORE, p.ASSIGN, p.GATHER, p.SCATTER, p.COUNT, p.COMPRESS, p.PLACE)
_SIMPLE_OPS = (CHOSEN, p.CAST, p.WHERE, p.IOTA, p.UNWRAP, p.ARGMAX, p.ARGMIN, p.MATMUL, *_MEMORY_OPS)
_CREATING_OPS = (p.EMPTY, p.ZEROS, p.LITERAL, p.CONCATENATE)
_CHECKING_OPS = (p.UNWRAP, p.GATHER, p.SCATTER, p.EMPTY, p.ZEROS, p.LOAD, p.STORE)


def has_native_code(node: Node, supports: Callable[[DType], bool]) -> bool:
    op = node.op
    if op.kind in (Kind.CONTROL, Kind.CALL, Kind.VIEW) or op is p.SAME:
        return True
    types: list[Any] = [*map(type_of, node.operands), *(result.type for result in node.results)]
    if any(isinstance(each, ObjectType) or not supports(each.dtype) for each in types):
        return False
    if any(type(operand) is int and not INT_MIN <= operand <= INT_MAX for operand in node.operands):
        return False
    if op.kind is Kind.NUMBER and op is not p.UNWRAP:
        *given, result = (each.python for each in types)
        return result is not None and not node.attrs and numbers.result_type(op.function, given) is result
    if node.snapshot and op not in _CHECKING_OPS:  # It is to fail wherever NumPy would raise.
        return False
    if is_quiet(node) and (types[-1].dtype == np.float16 or not any(map(is_array, node.operands))):
        return False  # Only a kernel can be quiet, and such a node is not done by one alone.
    if op.function in (np.add, np.multiply) and "axes" in node.attrs and types[-1].dtype == np.float16:
        return _rounds_once(node)
    if op is p.SCATTER and node.attrs.get("combine"):
        return scalar_math.has_body(node.attrs["combine"], [types[0].dtype] * 2)
    if op is p.SCATTER and not _has_indices_in_order(node):
        return False
    if op in WINDOW_OPS:
        return has_window_kernel(node)
    if op is p.CONCATENATE and _joins_many_arrays(node):
        return False
    if op in _SIMPLE_OPS or op in _CREATING_OPS:
        return True
    if not isinstance(op.function, np.ufunc):
        return False
    loop = node.attrs.get("loop") or [dtype_of(node.result)] * 2
    if not all(map(supports, loop)) or not scalar_math.has_body(op.function, loop):
        return False
    # NumPy often has vector code where our body calls the C library for each element.
    is_slow = loop[0].kind == "f" and scalar_math.cost(op.function, loop) >= LIBM_COST
    return not is_slow or likely_size(product(types[-1].shape), Facts()) <= _FEW_ELEMENTS


def _has_indices_in_order(node: Node) -> bool:
    """Unless the index is one vector, NumPy follows the indices' memory, which decides the last write to an element."""
    indices, facts = [array_type(index) for index in arrays_of(node.operands[2:])], Facts()
    if len(indices) == 1 and indices[0].ndim == 1:
        return True
    for index in indices:
        strides = [stride for stride, size in zip(index.strides, index.shape, strict=True) if size != 1 and stride != 0]
        distances = [likely_size(stride, facts) for stride in strides]
        if any(facts.range_of(stride)[1] <= 0 for stride in strides) or distances != sorted(distances, reverse=True):
            return False
    return True


def _rounds_once(node: Node) -> bool:
    """Whether NumPy takes each float16 total in one run. It works in float32, and rounds at the end of every run."""
    declared, axes = array_type(node.operands[0]), node.attrs["axes"]
    order = (0,) if declared.ndim == 1 else declared.dense_order()
    return declared.dtype == np.float16 and order is not None and set(order[-len(axes) :]) == set(axes)


def _joins_many_arrays(node: Node) -> bool:
    """Each piece would take a kernel, which costs more to compile than it could ever save."""
    return sum(product(shape_of(piece)) != 1 for piece in node.operands) > _MANY_PIECES


def call_numpy_for_the_rest(region: Region, is_native: Callable[[Node], bool]) -> None:
    for position, node in enumerate(region.nodes):
        if not is_native(node):
            region.nodes[position] = _as_call(node)
        for inner in node.regions:
            call_numpy_for_the_rest(inner, is_native)


def _as_call(node: Node) -> Node:
    """A call whose `replays` is a graph of just that node."""
    twins = tuple(Value(result.type, result.low, result.high) for result in node.results)
    alone = Node(node.op, node.operands, twins, node.attrs, location=node.location)
    sizes = [size for result in twins for size in values_in_type(result.type)]
    params = tuple(dict.fromkeys([*sizes, *free_values([alone])]))
    graph = Graph(node.op.name, Region(params, [alone], tuple(map(as_operand, twins))))
    attrs: dict[str, Any] = {"replays": graph, "name": node.op.name, "nesting": tuple(range(len(twins)))}
    if node.op.writes:
        attrs |= {"effectful": True, "writes": (params.index(node.operands[0]),)}
    return Node(p.CALL, tuple(map(as_operand, params)), node.results, attrs, (), node.location, node.snapshot)
