"""Adds the cotangents of an array's slices to its adjoint in few passes.

The reverse of a stencil adds one array at several offsets. From a copy with a border of zeros, that is a stencil again:

    da[0:-2] += c;  da[1:-1] += c;  da[2:] += c     =>     z[2:-2] = c;  da += z[2:] + z[1:-1] + z[:-2]
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from sot import primitives as p
from sot.autodiff.emitter import Emitter
from sot.autodiff.markers import Scale
from sot.autodiff.terms import Formula, Term, total
from sot.ir.graph import Node, Operand, Value
from sot.ir.operands import array_type, is_array, ndim_of
from sot.ir.sizes import Size, at_least, terms_of
from sot.ir.types import ArrayType
from sot.ops.numpy.views import Entry, Span, sliced

_WIDEST_BORDER = 8


class Patch(NamedTuple):
    """A cotangent, and the index of the slice that it belongs to."""

    entries: tuple[Entry, ...]
    cotangent: Operand


def entries_of(pattern: str, numbers: Sequence[Size], shape: Sequence[Size]) -> tuple[Entry, ...]:
    given, sizes, found = iter(numbers), iter(shape), list[Entry]()
    for letter in pattern:
        size = 0 if letter == "i" else next(sizes)
        found.append(None if letter == "n" else next(given) if letter == "i" else Span(next(given), size, next(given)))
    return tuple(found)


def _offsets(patch: Patch) -> tuple[int, ...]:
    """The constant part of each slice's start."""
    return tuple(terms_of(entry.start).get((), 0) for entry in patch.entries if isinstance(entry, Span))


def _family(patch: Patch) -> Hashable:
    """Equal for slices that are shifts of each other."""
    if not all(entry.step == 1 if isinstance(entry, Span) else entry is not None for entry in patch.entries):
        return patch.entries
    return tuple(
        entry._replace(start=entry.start - terms_of(entry.start).get((), 0)) if isinstance(entry, Span) else entry
        for entry in patch.entries
    )


def _scaling(x: Operand) -> Node | None:
    """The node that makes the array as another times a number, if one does."""
    node = x.node if is_array(x) else None
    if node is None or not node.operands or not is_array(node.operands[0]) or node.operands[0].type != node.result.type:
        return None
    is_product = isinstance(node.op, Scale) or getattr(node.op, "ufunc", None) in (np.multiply, np.divide, np.negative)
    is_elementwise = isinstance(node.op, p.Elementwise) and not any(map(ndim_of, node.operands[1:]))
    return (
        node
        if is_product and is_elementwise and (isinstance(node.op, Scale) or _is_finite(node.operands[1:]))
        else None
    )


def _is_finite(factors: Sequence[Operand]) -> bool:
    """Whether zeros stay zeros."""
    return all(isinstance(x, int | float | np.number) and np.isfinite(x) and x != 0 for x in factors)


def _source(x: Operand) -> Operand:
    while node := _scaling(x):
        x = node.operands[0]
    return x


def _rescaled(e: Emitter, x: Operand, source: Value) -> Operand:
    """As `x` is made of its source, of this one."""
    if (node := _scaling(x)) is None:
        return source
    operands = [_rescaled(e, node.operands[0], source), *node.operands[1:]]
    return e.emit(node.op, operands, e.result_type(array_type(source).dtype, operands))


def add_patches(
    e: Emitter, patches: Sequence[Patch], buffer: Callable[[], Value], zeros: Callable[[ArrayType], Value]
) -> None:
    """`zeros` gives an array that is all zeros, unless this code has written it on an earlier trip."""
    families: dict[Hashable, list[Patch]] = defaultdict(list)
    for patch in patches:
        families[_family(patch)].append(patch)
    for family in families.values():
        places: dict[tuple[Entry, ...], list[Formula]] = defaultdict(list)
        for patch in family:
            places[patch.entries].append(Term(e, patch.cotangent))
        sources = dict.fromkeys(_source(patch.cotangent) for patch in family)
        spread = [max(axis) - min(axis) for axis in zip(*map(_offsets, family), strict=True)]
        if len(sources) + 1 < len(places) and max(spread) <= _WIDEST_BORDER and _is_filled(e, family[0]):
            _add_as_stencil(e, family, spread, buffer, zeros)
            continue
        for entries, cotangents in places.items():
            part = Term(e, sliced(e, buffer(), entries))
            part.assign(part + total(*cotangents))


def _is_filled(e: Emitter, patch: Patch) -> bool:
    """An empty slice may start anywhere, so the hull of several would not be in range."""
    wanted = [at_least(entry.size, 1) for entry in patch.entries if isinstance(entry, Span)]
    return all(e.knows(each) or (e.hint(each) and e.decide(each, "a stencil's size")) for each in wanted)


def _add_as_stencil(
    e: Emitter,
    family: Sequence[Patch],
    spread: Sequence[int],
    buffer: Callable[[], Value],
    zeros: Callable[[ArrayType], Value],
) -> None:
    first, lows = family[0], [min(axis) for axis in zip(*map(_offsets, family), strict=True)]
    spans = [entry for entry in first.entries if isinstance(entry, Span)]
    bordered: dict[Operand, Value] = {}
    for source in dict.fromkeys(_source(patch.cotangent) for patch in family):
        shape = [span.size + 2 * width for span, width in zip(spans, spread, strict=True)]
        bordered[source] = zeros(ArrayType.dense(array_type(source).dtype, shape, array_type(source).dense_order()))
        middle = sliced(
            e, bordered[source], [Span(width, span.size) for span, width in zip(spans, spread, strict=True)]
        )
        e.add_plain(p.Assign(), [middle, source], [])
    terms = []
    for patch in family:
        axes = zip(spans, spread, lows, _offsets(patch), strict=True)
        shifted = [Span(width - (offset - low), span.size + width) for span, width, low, offset in axes]
        terms.append(Term(e, _rescaled(e, patch.cotangent, sliced(e, bordered[_source(patch.cotangent)], shifted))))
    axes = zip(spans, spread, lows, _offsets(first), strict=True)
    hull = iter([Span(span.start - offset + low, span.size + width) for span, width, low, offset in axes])
    part = Term(e, sliced(e, buffer(), [next(hull) if isinstance(entry, Span) else entry for entry in first.entries]))
    part.assign(part + total(*terms))
