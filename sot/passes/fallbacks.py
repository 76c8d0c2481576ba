"""Decides which nodes have native code, and hands the others to NumPy as calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.flags import is_quiet
from sot.analysis.ranges import likely_size
from sot.analysis.uses import free_values
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Region, as_operand, type_of, values_in_type
from sot.ir.operands import array_type, arrays_of, dtype_of, is_array, scalar_type, shape_of
from sot.ir.primitive import Effects, Primitive
from sot.ir.sizes import INT_MAX, INT_MIN, product
from sot.ir.types import ArrayType, DType, ObjectType
from sot.ops import numbers, scalar_math
from sot.ops.scalar_math.registry import LIBM_COST
from sot.passes.rewriter import rewrite
from sot.primitives import lowered

_FEW_ELEMENTS = 64
_MANY_PIECES = 32
_MEMORY_OPS = (p.Load, p.Store, p.Assign, p.Gather, p.Scatter, p.Count, p.Compress, p.Place)
_SIMPLE_OPS = (lowered.Chosen, p.Cast, p.Where, p.Iota, p.Unwrap, p.Search, p.MatMul, *_MEMORY_OPS)
_CREATING_OPS = (p.Empty, p.Zeros, p.Literal, p.Concatenate)
_CHECKING_OPS = (p.Unwrap, p.Gather, p.Scatter, p.Empty, p.Zeros, p.Load, p.Store)


def has_native_code(node: Node, supports: Callable[[DType], bool]) -> bool:
    op = node.op
    if isinstance(op, p.Control | p.CallOut | p.View | p.Same):
        return True
    types = [each for x in (*node.operands, *node.results) if not isinstance(each := type_of(x), ObjectType)]
    if len(types) < len(node.operands) + len(node.results) or not all(supports(each.dtype) for each in types):
        return False
    if any(type(operand) is int and not INT_MIN <= operand <= INT_MAX for operand in node.operands):
        return False
    if isinstance(op, p.Number):
        *given, result = (scalar_type(x).python or object for x in (*node.operands, node.result))
        return numbers.result_type(op.function, given) is result
    if node.snapshot and not isinstance(op, _CHECKING_OPS):  # It is to fail wherever NumPy would raise.
        return False
    if is_quiet(node) and (types[-1].dtype == np.float16 or not any(map(is_array, node.operands))):
        return False  # Only a kernel can be quiet, and such a node is not done by one alone.
    if isinstance(op, p.Reduce) and op.ufunc in (np.add, np.multiply) and types[-1].dtype == np.float16:
        return _rounds_once(array_type(node.operands[0]), op.axes)
    if isinstance(op, p.Cast | p.Assign | p.Scatter) and _casts_unevenly(node):
        return False
    if isinstance(op, p.Scatter) and op.ufunc:
        return scalar_math.has_body(op.ufunc, [types[0].dtype] * 2)
    if isinstance(op, p.Scatter) and not _has_indices_in_order(node):
        return False
    if isinstance(op, p.Stencil):
        return dtype_of(node.operands[0]).char in "fd"
    if isinstance(op, p.Concatenate) and _joins_many_arrays(node):
        return False
    if isinstance(op, (*_SIMPLE_OPS, *_CREATING_OPS)):
        return True
    if not isinstance(op, p.Ufunc | p.Reduce | p.Accumulate):
        return False
    loop = op.loop if isinstance(op, p.Ufunc) else [dtype_of(node.result)] * 2
    if not all(map(supports, loop)) or not scalar_math.has_body(op.ufunc, loop):
        return False
    # NumPy often has vector code where our body calls the C library for each element.
    is_slow = loop[0].kind == "f" and scalar_math.cost(op.ufunc, loop) >= LIBM_COST
    return not is_slow or likely_size(product(types[-1].shape), Facts()) <= _FEW_ELEMENTS


def _casts_unevenly(node: Node) -> bool:
    """Only NumPy's own loop knows which elements its vector code would take."""
    target, value = (node.result, node.operands[0]) if isinstance(node.op, p.Cast) else node.operands[:2]
    return is_array(value) and scalar_math.cast_depends_on_place(dtype_of(value), dtype_of(target))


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


def _rounds_once(declared: ArrayType, axes: tuple[int, ...]) -> bool:
    """Whether NumPy takes each float16 total in one run. It works in float32, and rounds at the end of every run."""
    order = (0,) if declared.ndim == 1 else declared.dense_order()
    return declared.dtype == np.float16 and order is not None and set(order[-len(axes) :]) == set(axes)


def _joins_many_arrays(node: Node) -> bool:
    """Each piece would take a kernel, which costs more to compile than it could ever save."""
    return sum(product(shape_of(piece)) != 1 for piece in node.operands) > _MANY_PIECES


def call_numpy_for_the_rest(graph: Graph, analyses: Analyses, supports: Callable[[DType], bool]) -> bool:
    return rewrite(graph, lambda at: None if has_native_code(at.node, supports) else [as_fallback(at.node)], Primitive)


def as_fallback(node: Node) -> Node:
    twins = tuple(result.twin() for result in node.results)
    alone = Node(node.op, node.operands, twins, location=node.location)
    sizes = [size for result in twins for size in values_in_type(result.type)]
    params = tuple(dict.fromkeys([*sizes, *free_values([alone])]))
    graph = Graph(node.op.name, Region(params, [alone], tuple(map(as_operand, twins))))
    effects = Effects(reads=True, writes=tuple(map(params.index, node.written)))
    op = lowered.Fallback(node.op.name, tuple(range(len(twins))), effects, graph=graph)
    return replace(node, op=op, operands=tuple(map(as_operand, params)))
