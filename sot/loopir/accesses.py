"""The elements that a region of nests, products and scalar code touches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sot import primitives as p
from sot.ir.graph import Region
from sot.ir.operands import arrays_of, shape_of, sizes_in, viewed
from sot.loopir.lower_to_loops import element, new_point
from sot.loopir.nests import Axis, nest_of
from sot.loopir.steps import Ref


class Touch(NamedTuple):
    """The element at each point of the axes."""

    ref: Ref
    axes: Sequence[Axis]
    is_write: bool


def accesses(region: Region) -> Iterator[Touch]:
    for node in region.walk():
        if nest := nest_of(node):
            yield from (Touch(ref, nest.axes, False) for ref in nest.reads)
            yield from (Touch(ref, nest.axes, True) for ref in nest.targets)
        elif isinstance(node.op, p.Load):
            yield Touch(element(viewed(node), sizes_in(node.operands[1:])), (), False)
        elif isinstance(node.op, p.Store):
            yield Touch(element(viewed(node), sizes_in(node.operands[2:])), (), True)
        elif isinstance(node.op, p.Product):
            for position, array in enumerate(arrays_of(node.operands)):
                symbols, index = new_point(shape_of(array))
                axes = [Axis(symbol, shape_of(array)[axis]) for axis, symbol in symbols.items()]
                yield Touch(element(array, index), axes, position == 0)
