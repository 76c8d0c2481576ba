"""Gives convolution and pooling their memory, and makes the arithmetic after a convolution its epilogue."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Graph, Node, Operand, Region, Value
from sot.ir.operands import array_type, dtype_of, is_array, shape_of, values_of
from sot.ir.primitive import WRITES_FIRST, Inferred, expect
from sot.ir.sizes import Size, derive, product
from sot.ir.types import ArrayType, NumericType
from sot.passes.graphs import builder_for
from sot.primitives import lowered
from sot.primitives.windows.geometry import Pair, Window, windows

STAGING_SLACK = 16  # Elements after each channel, so that a row's last vector may be stored whole.
_STAGED_ELEMENTS = 256 << 10  # Small images are staged several at a time, up to this.
_EPILOGUE_UFUNCS = (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum)
_MOST_STEPS = 8


def has_window_kernel(node: Node) -> bool:
    return dtype_of(node.result).char in "fd"


@dataclass(frozen=True)
class Staging:
    """The copy of an image in which each tap reads one contiguous run, laid out as the output is.

    A channel has one plane for each tap along the width and each phase of the stride down the height.
    Taps that differ by whole strides down the height share a plane, and start at different rows of it.
    """

    down: Window
    along: Window

    @property
    def phases(self) -> int:
        return min(self.down.stride, self.down.reach + 1)

    @property
    def extra_rows(self) -> int:
        return self.down.reach // self.down.stride

    def plane(self, height: Any, width: Any) -> Any:
        """Its elements, for an output of that size."""
        return (height + self.extra_rows) * width

    def channel(self, height: Any, width: Any) -> Any:
        return self.plane(height, width) * (self.phases * self.along.taps) + STAGING_SLACK


class Varies(enum.Enum):
    """What an operand of the epilogue depends on."""

    NEVER = enum.auto()
    BY_CHANNEL = enum.auto()
    BY_ELEMENT = enum.auto()


class Step(NamedTuple):
    """`ufunc(value, operand)`, or the other way round."""

    ufunc: str
    operand: Varies
    is_swapped: bool


@dataclass(frozen=True)
class Convolve(lowered.Bulk, p.Product):
    """A convolution into `out`, followed by its epilogue. `staged` and `offsets` are its scratch: see `Staging`."""

    axes: tuple[Window, Window]
    groups: int
    epilogue: tuple[Step, ...]
    effects = WRITES_FIRST

    def infer(
        self,
        out: ArrayType,
        images: ArrayType,
        filters: ArrayType,
        staged: ArrayType,
        offsets: ArrayType,
        *rest: NumericType,
    ) -> Inferred:
        expect(len(rest) == len(self.epilogue), "each step of the epilogue has an operand")
        return Inferred()


@dataclass(frozen=True)
class Pool(lowered.Bulk, p.Product):
    """Pooling into `out`: the maximum if `margins` is None, and otherwise the mean.

    A mean's divisor counts the taps that are at most the margins outside the image.
    """

    axes: tuple[Window, Window]
    margins: Pair | None
    effects = WRITES_FIRST

    def infer(self, out: ArrayType, images: ArrayType) -> Inferred:
        return Inferred()


def lower_windows(graph: Graph) -> None:
    nodes = list(graph.body.walk())
    if not any(isinstance(node.op, p.Stencil) for node in nodes):
        return
    uses = Counter(value for node in nodes for value in node.uses())
    uses.update(values_of(graph.body.results or ()))
    for region in (graph.body, *(region for node in nodes for region in node.regions)):
        _lower_region(region, uses)


def _lower_region(region: Region, uses: Counter[Value]) -> None:
    replacements: dict[Node, list[Node]] = {}
    for position, node in enumerate(region.nodes):
        if isinstance(node.op, p.Stencil) and _covers_image(node):
            replacements[node] = _as_product(node) if isinstance(node.op, p.Conv2d) else _as_reduction(node)
        elif isinstance(node.op, p.Conv2d):
            later = [each for each in region.nodes[position + 1 :] if each not in replacements]
            chain = [node, *_epilogue(node.result, later, uses)][: _MOST_STEPS + 1]
            replacements |= {each: [] for each in chain} | {chain[-1]: _convolve(chain)}
        elif isinstance(node.op, p.Stencil):
            replacements[node] = _pool(node)
    region.nodes = [each for node in region.nodes for each in replacements.get(node, [node])]


def _epilogue(value: Value, later: Sequence[Node], uses: Counter[Value]) -> Iterator[Node]:
    """The chain of nodes that each consume the only use of a value. The convolution moves down to the last."""
    for node in later:
        if node.has_effect or node.regions or uses[value] != 1:
            return
        if any(operand is value for operand in node.operands):
            if _as_step(node, value) is None:
                return
            yield node
            value = node.result


def _as_step(node: Node, value: Value) -> tuple[Step, Operand] | None:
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
    return Step(node.op.name, varies, is_swapped), other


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
    assert isinstance(op, p.Conv2d | p.MaxPool2d | p.AvgPool2d)
    kernel = cast(Pair, shape_of(node.operands[1])[2:]) if isinstance(op, p.Conv2d) else op.kernel
    return windows(kernel, op.stride, op.padding, (1, 1) if isinstance(op, p.AvgPool2d) else op.dilation)


def _groups(node: Node) -> int:
    return node.op.groups if isinstance(node.op, p.Conv2d) else 1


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


def _convolve(chain: Sequence[Node]) -> list[Node]:
    first, out = chain[0], chain[-1].result
    b, axes, dtype = builder_for(first), _axes(first), dtype_of(out)
    images, filters = (_dense(b, each) for each in first.operands)
    image: Size = Staging(*axes).channel(*shape_of(out)[2:]) * shape_of(images)[1]
    at_once = derive("max", derive("min", shape_of(images)[0], derive("floordiv", _STAGED_ELEMENTS, image)), 1)
    depth = product(shape_of(filters)[1:])
    staged = b.emit(p.Empty(), [], ArrayType.dense(dtype, (at_once, image)))
    offsets = b.emit(p.Empty(), [], ArrayType.dense(np.int64, (depth,)))
    found = [_as_step(node, before.result) for before, node in zip(chain, chain[1:], strict=False)]  # noqa: RUF007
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
    b.add(Pool(axes, margins, work=work), [node.result, images], []).sources = (node,)
    return b.region.nodes
