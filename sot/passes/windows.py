"""Gives convolution and pooling their memory, and makes the arithmetic after a convolution its epilogue."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.builder import Builder
from sot.ir.graph import Graph, Node, Operand, Value
from sot.ir.operands import array_type, dtype_of, is_array, shape_of
from sot.ir.sizes import Size, derive, product
from sot.ir.types import ArrayType
from sot.passes.rewriter import InsertionPoint, builder_for, rewrite
from sot.primitives.windows.geometry import Pair, Window, windows
from sot.primitives.windows.lowered import (
    AddFilterGradient,
    Convolve,
    EpilogueStep,
    LocateMaxima,
    Pool,
    Staging,
    Varies,
)

_STAGED_ELEMENTS = 256 << 10  # Small images are staged several at a time, up to this.
_EPILOGUE_UFUNCS = (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum)
_MOST_STEPS = 8


def lower_windows(graph: Graph, analyses: Analyses) -> bool:
    uses = analyses.uses
    absorbed: dict[Node, list[Node]] = {}  # A convolution moves down to the last node of its epilogue.

    def lower(at: InsertionPoint) -> list[Node] | None:
        node = at.node
        if not isinstance(node.op, p.Stencil):
            return absorbed.get(node)
        if isinstance(node.op, p.FilterGradient):
            return _filter_gradient(node)
        if _covers_image(node) and not isinstance(node.op, p.ArgMaxPool2d):
            return _as_product(node) if isinstance(node.op, p.Conv2d) else _as_reduction(node)
        if not isinstance(node.op, p.Conv2d):
            return _pool(node)
        steps = itertools.takewhile(lambda each: each not in absorbed, _epilogue(at, uses))
        chain = [node, *itertools.islice(steps, _MOST_STEPS)]
        absorbed.update({each: [] for each in chain} | {chain[-1]: _convolve(chain)})
        return absorbed[node]

    return rewrite(graph, lower, p.Stencil | p.Ufunc)


def _epilogue(at: InsertionPoint, uses: Counter[Value]) -> Iterator[Node]:
    """The chain of nodes that each consume the only use of the one before."""
    value = at.node.result
    position = at.consumer(value)
    while position is not None and uses[value] == 1 and _as_step(at.later[position], value):
        yield at.later[position]
        value = at.later[position].result
        position = at.consumer(value, after=position + 1)


def _as_step(node: Node, value: Value) -> tuple[EpilogueStep, Operand] | None:
    out = array_type(value)
    if not isinstance(node.op, p.Ufunc) or node.op.ufunc not in _EPILOGUE_UFUNCS or node.snapshot:
        return None
    if node.op.loop != (out.dtype, out.dtype) or not _is_like(node.result, out):
        return None
    is_swapped = node.operands[0] is not value
    other = node.operands[not is_swapped]
    shape = (1, 1, 1, 1, *shape_of(other))[-4:]
    if not is_array(other):
        varies = Varies.NEVER
    elif dtype_of(other) == out.dtype and (shape[0], *shape[2:]) == (1, 1, 1):
        varies = Varies.BY_CHANNEL
    elif _is_like(other, out):
        varies = Varies.BY_ELEMENT
    else:
        return None
    return EpilogueStep(node.op.name, varies, is_swapped), other


def _is_like(array: Operand, model: ArrayType) -> bool:
    given = array_type(array)
    if (given.dtype, given.shape) != (model.dtype, model.shape):
        return False
    return all(size == 1 or a == b for size, a, b in zip(model.shape, given.strides, model.strides, strict=True))


def _dense(b: Builder, array: Operand) -> Operand:
    wanted = ArrayType.dense(dtype_of(array), shape_of(array))
    return array if _is_like(array, wanted) else b.emit(p.Cast(), [array], wanted)


def _axes(node: Node) -> tuple[Window, Window]:
    op = node.op
    assert isinstance(op, p.Conv2d | p.FilterGradient | p.MaxPool2d | p.ArgMaxPool2d | p.AvgPool2d)
    kernel = cast(Pair, shape_of(node.operands[1])[2:]) if isinstance(op, p.Conv2d) else op.kernel
    return windows(kernel, op.stride, op.padding, (1, 1) if isinstance(op, p.AvgPool2d) else op.dilation)


def _groups(node: Node) -> int:
    return node.op.groups if isinstance(node.op, p.Conv2d | p.FilterGradient) else 1


def _covers_image(node: Node) -> bool:
    """Whether its one window is the whole image. There is then no row of outputs to fill a vector with."""
    pairs = zip(_axes(node), shape_of(node.operands[0])[2:], strict=True)
    return _groups(node) == 1 and all((axis.taps, axis.padding, axis.dilation) == (size, 0, 1) for axis, size in pairs)


def _as_product(node: Node) -> list[Node]:
    b, dtype = builder_for(node), dtype_of(node.result)
    images, filters = shape_of(node.result)[:2]
    depth = product(shape_of(node.operands[1])[1:])
    left, right = (
        b.emit(p.Reshape(), [_dense(b, x)], ArrayType.dense(dtype, (shape_of(x)[0], depth))) for x in node.operands
    )
    columns = b.emit(p.Transpose((1, 0)), [right], ArrayType.dense(dtype, (depth, filters), (1, 0)))
    sums = b.emit(p.MatMul(), [left, columns], ArrayType.dense(dtype, (images, filters)))
    b.add(p.Cast(), [b.emit(p.Reshape(), [sums], node.result.type)], node.results)
    return b.region.nodes


def _as_reduction(node: Node) -> list[Node]:
    b, dtype = builder_for(node), dtype_of(node.result)
    if isinstance(node.op, p.MaxPool2d):
        b.add(p.Reduce(np.maximum, (2, 3), keepdims=True), node.operands, node.results)
    else:
        sums = b.emit(p.Reduce(np.add, (2, 3), keepdims=True), node.operands, node.result.type)
        b.add(p.Ufunc(np.divide, (dtype, dtype)), [sums, product(shape_of(node.operands[0])[2:])], node.results)
    return b.region.nodes


def _scratch(
    b: Builder, axes: tuple[Window, Window], images: Operand, out: Operand, depth: Size
) -> tuple[Value, Value]:
    """Room for a batch of staged images, and for the offset of each of a filter's weights."""
    image: Size = Staging(*axes).channel(*shape_of(out)[2:]) * shape_of(images)[1]
    at_once = derive("max", derive("min", shape_of(images)[0], derive("floordiv", _STAGED_ELEMENTS, image)), 1)
    staged = b.emit(p.Empty(), [], ArrayType.dense(dtype_of(images), (at_once, image)))
    return staged, b.emit(p.Empty(), [], ArrayType.dense(np.int64, (depth,)))


def _filter_gradient(node: Node) -> list[Node]:
    b, axes, depth = builder_for(node), _axes(node), product(shape_of(node.result)[1:])
    images, cotangent = (_dense(b, each) for each in node.operands)
    scratch = _scratch(b, axes, images, cotangent, depth)
    op = AddFilterGradient(axes, _groups(node), work=array_type(cotangent).size * depth * dtype_of(images).itemsize)
    b.add(p.Zeros(), [], node.results)
    b.add(op, [node.result, images, cotangent, *scratch], []).sources = (node,)
    return b.region.nodes


def _convolve(chain: Sequence[Node]) -> list[Node]:
    first, out = chain[0], chain[-1].result
    b, axes, dtype = builder_for(first), _axes(first), dtype_of(out)
    images, filters = (_dense(b, each) for each in first.operands)
    depth = product(shape_of(filters)[1:])
    staged, offsets = _scratch(b, axes, images, out, depth)
    found = [_as_step(node, before.result) for before, node in itertools.pairwise(chain)]
    steps = [step for step in found if step]
    b.add(p.Empty(), [], [out])
    work = array_type(out).size * depth * dtype.itemsize
    op = Convolve(axes, _groups(first), tuple(step for step, _ in steps), work=work)
    b.add(op, [out, images, filters, staged, offsets, *(operand for _, operand in steps)], []).sources = tuple(chain)
    return b.region.nodes


def _pool(node: Node) -> list[Node]:
    b, op, axes = builder_for(node), node.op, _axes(node)
    margins = None if not isinstance(op, p.AvgPool2d) else op.padding if op.count_include_pad else (0, 0)
    images = _dense(b, node.operands[0])
    work = array_type(node.result).size * axes[0].taps * axes[1].taps * dtype_of(images).itemsize * 4
    b.add(p.Empty(), [], node.results)
    pool = LocateMaxima(axes, work=work) if isinstance(op, p.ArgMaxPool2d) else Pool(axes, margins, work=work)
    b.add(pool, [node.result, images], []).sources = (node,)
    return b.region.nodes
