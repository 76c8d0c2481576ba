"""Gives convolution and pooling their memory, and makes the arithmetic after a convolution its epilogue."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sot.ir.builder import Builder
from sot.ir.graph import Graph, Kind, Node, Op, Operand, Region, Value
from sot.ir.sizes import Size, derive, product
from sot.ir.types import ArrayType
from sot.ops.primitives import CAST, EMPTY, MATMUL, RESHAPE, TRANSPOSE, reduce_op, ufunc_op
from sot.ops.windows import AVG_POOL2D, CONV2D, MAX_POOL2D, Window
from sot.ops.windows.geometry import windows
from sot.passes.graphs import array_type, builder_for, dtype_of, is_array, shape_of, values_of

CONVOLVE = Op("convolve", Kind.PRODUCT, writes=True)
"""(out, images, filters, staged, offsets, *the epilogue's operands), axes, groups, epilogue, sources, work.

`staged` and `offsets` are its own scratch space. See `Staging`.
"""

POOL = Op("pool", Kind.PRODUCT, writes=True)
"""(out, images), axes, margins, sources, work: the maximum if `margins` is None, and otherwise the mean.

A mean's divisor counts the taps that are at most the margins outside the image.
"""

WINDOW_OPS = (CONV2D, MAX_POOL2D, AVG_POOL2D)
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


def lower_windows(graph: Graph) -> None:
    nodes = list(graph.body.walk())
    if not any(node.op in WINDOW_OPS for node in nodes):
        return
    uses = Counter(value for node in nodes for value in node.uses())
    uses.update(values_of(graph.body.results or ()))
    for region in (graph.body, *(region for node in nodes for region in node.regions)):
        _lower_region(region, uses)


def _lower_region(region: Region, uses: Counter[Value]) -> None:
    replacements: dict[Node, list[Node]] = {}
    for position, node in enumerate(region.nodes):
        if node.op in WINDOW_OPS and _covers_image(node):
            replacements[node] = _as_product(node) if node.op is CONV2D else _as_reduction(node)
        elif node.op is CONV2D:
            later = [each for each in region.nodes[position + 1 :] if each not in replacements]
            chain = [node, *_epilogue(node.result, later, uses)][: _MOST_STEPS + 1]
            replacements |= {each: [] for each in chain} | {chain[-1]: _convolve(chain)}
        elif node.op in WINDOW_OPS:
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
    if node.op.kind is not Kind.ELEMENTWISE or node.op.function not in _EPILOGUE_UFUNCS or node.snapshot:
        return None
    if node.attrs["loop"] != (out.dtype, out.dtype) or not _is_like(node.result, out):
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
    return Step(node.op.function.__name__, varies, is_swapped), other


def _is_like(array: Operand, model: ArrayType) -> bool:
    given = array_type(array)
    if (given.dtype, given.shape) != (model.dtype, model.shape):
        return False
    return all(size == 1 or a == b for size, a, b in zip(model.shape, given.strides, model.strides, strict=True))


def _dense(b: Builder, array: Operand) -> Operand:
    wanted = ArrayType.dense(dtype_of(array), shape_of(array))
    return array if _is_like(array, wanted) else b.emit(CAST, [array], wanted)


def _covers_image(node: Node) -> bool:
    """Whether its one window is the whole image. There is then no row of outputs to fill a vector with."""
    attrs = node.attrs
    kernel = shape_of(node.operands[1])[2:] if node.op is CONV2D else attrs["kernel"]
    is_simple = (attrs["padding"], attrs.get("dilation", (1, 1)), attrs.get("groups", 1)) == ((0, 0), (1, 1), 1)
    return is_simple and shape_of(node.operands[0])[2:] == kernel


def _as_product(node: Node) -> list[Node]:
    b, dtype = builder_for(node), dtype_of(node.result)
    images, filters = shape_of(node.result)[:2]
    depth = product(shape_of(node.operands[1])[1:])
    left, right = (
        b.emit(RESHAPE, [_dense(b, x)], ArrayType.dense(dtype, (shape_of(x)[0], depth))) for x in node.operands
    )
    columns = b.emit(TRANSPOSE, [right], ArrayType.dense(dtype, (depth, filters), (1, 0)), axes=(1, 0))
    sums = b.emit(MATMUL, [left, columns], ArrayType.dense(dtype, (images, filters)))
    b.add(CAST, [b.emit(RESHAPE, [sums], node.result.type)], node.results)
    return b.region.nodes


def _as_reduction(node: Node) -> list[Node]:
    b, dtype = builder_for(node), dtype_of(node.result)
    if node.op is MAX_POOL2D:
        b.add(reduce_op(np.maximum), node.operands, node.results, axes=(2, 3), keepdims=True)
    else:
        sums = b.emit(reduce_op(np.add), node.operands, node.result.type, axes=(2, 3), keepdims=True)
        b.add(ufunc_op(np.divide), [sums, product(node.attrs["kernel"])], node.results, loop=(dtype, dtype))
    return b.region.nodes


def _convolve(chain: Sequence[Node]) -> list[Node]:
    first, out = chain[0], chain[-1].result
    b, attrs, dtype = builder_for(first), first.attrs, dtype_of(out)
    images, filters = (_dense(b, each) for each in first.operands)
    kernel: Any = shape_of(filters)[2:]
    axes = windows(kernel, attrs["stride"], attrs["padding"], attrs["dilation"])
    image: Size = Staging(*axes).channel(*shape_of(out)[2:]) * shape_of(images)[1]
    at_once = derive("max", derive("min", shape_of(images)[0], derive("floordiv", _STAGED_ELEMENTS, image)), 1)
    depth = product(shape_of(filters)[1:])
    staged = b.emit(EMPTY, [], ArrayType.dense(dtype, (at_once, image)))
    offsets = b.emit(EMPTY, [], ArrayType.dense(np.int64, (depth,)))
    found = [_as_step(node, before.result) for before, node in zip(chain, chain[1:], strict=False)]  # noqa: RUF007
    steps = [step for step in found if step]
    b.add(EMPTY, [], [out])
    b.add(
        CONVOLVE,
        [out, images, filters, staged, offsets, *(operand for _, operand in steps)],
        [],
        axes=axes,
        groups=attrs["groups"],
        epilogue=tuple(step for step, _ in steps),
        sources=tuple(chain),
        work=array_type(out).size * depth * dtype.itemsize,
    )
    return b.region.nodes


def _pool(node: Node) -> list[Node]:
    b, attrs = builder_for(node), node.attrs
    axes = windows(attrs["kernel"], attrs["stride"], attrs["padding"], attrs.get("dilation", (1, 1)))
    margins = None if node.op is MAX_POOL2D else attrs["padding"] if attrs["count_include_pad"] else (0, 0)
    images = _dense(b, node.operands[0])
    work = array_type(node.result).size * product(attrs["kernel"]) * dtype_of(images).itemsize * 4
    b.add(EMPTY, [], node.results)
    b.add(POOL, [node.result, images], [], axes=axes, margins=margins, sources=(node,), work=work)
    return b.region.nodes
