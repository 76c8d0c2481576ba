"""`np.einsum`, as diagonals, sums and matrix products taken two operands at a time."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sot import preemption
from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.footprint import allowance, total_bytes
from sot.ir.graph import Node, Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import Size, at_least, derive, equal, product, substitute
from sot.ir.types import ArrayType, DType
from sot.ops.layout import MOST_MINIATURE_AXES, Order, dense, miniature, order_of, require_room
from sot.ops.numpy.conversion import as_array, cast, sole_element
from sot.ops.numpy.products import multiply_matrices
from sot.ops.numpy.reductions import delivered, reduce
from sot.ops.numpy.strip_mining import draft, for_each_strip
from sot.ops.numpy.ufuncs import apply, unwarned, write
from sot.ops.numpy.views import (
    Span,
    along,
    in_order,
    main_diagonal,
    permuted,
    reshaped_for_reading,
    transposed,
    with_new_axes,
)
from sot.ops.operands import is_scalar
from sot.ops.registry import Declined, declare, decline_unless

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_SUBSCRIPTS = re.compile(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?")
_UNNAMED = "0123456789"  # Labels for the axes that an ellipsis covers.


@dataclass(frozen=True)
class _Factor:
    """An array or a scalar, with a label for each axis."""

    value: Any
    labels: str

    def arranged(self, b: Builder, labels: str) -> Any:
        """The value with its axes in this order. Labels that it lacks become axes of size 1."""
        if not self.labels:
            return self.value
        own = permuted(b, self.value, [self.labels.index(label) for label in labels if label in self.labels])
        return with_new_axes(b, own, [axis for axis, label in enumerate(labels) if label not in self.labels])


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """One label for each axis of each operand, and of the result."""
    decline_unless(_SUBSCRIPTS.fullmatch(subscripts) is not None)
    left, arrow, output = subscripts.partition("->")
    terms = left.split(",")
    decline_unless(len(terms) == len(ranks))
    covered = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    if any(count < 0 or (count and "..." not in term) for term, count in zip(terms, covered, strict=True)):
        raise WouldRaise
    decline_unless(max(covered) <= len(_UNNAMED))
    unnamed = _UNNAMED[: max(covered)]
    terms = [term.replace("...", unnamed[len(unnamed) - count :]) for term, count in zip(terms, covered, strict=True)]
    if not arrow:
        output = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    decline_unless("..." in output or not unnamed)
    output = output.replace("...", unnamed)
    if len(set(output)) != len(output) or not set(output) <= set("".join(terms)):
        raise WouldRaise
    return terms, output


def _without_repeats(b: Builder, factor: _Factor) -> _Factor:
    value, labels = factor.value, factor.labels
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        pair = [labels.index(repeated), labels.rindex(repeated)]
        others = [axis for axis in range(len(labels)) if axis not in pair]
        b.require(equal(*(b.shape_of(value)[axis] for axis in pair)))
        value = main_diagonal(b, permuted(b, value, others + pair))
        labels = "".join(labels[axis] for axis in others) + repeated
    return _Factor(value, labels)


def _agreed_sizes(b: Builder, factors: list[_Factor]) -> dict[str, Size]:
    """The size of each label. A factor loses an axis of size 1 that broadcasts against a longer one."""
    sizes: dict[str, Size] = {}
    for factor in factors:
        for label, size in zip(factor.labels, b.shape_of(factor.value), strict=True):
            if label not in sizes or b.hint(sizes[label]) == 1 != b.hint(size):
                sizes[label] = size
    for number, factor in enumerate(factors):
        for axis, size in reversed(list(enumerate(b.shape_of(factor.value)))):
            wanted = sizes[factor.labels[axis]]
            if b.hint(size) == 1 != b.hint(wanted) and b.decide(equal(size, 1), "broadcasting"):
                factor = _Factor(along(b, factor.value, axis, 0), factor.labels[:axis] + factor.labels[axis + 1 :])
            else:
                b.require(equal(size, wanted))
        factors[number] = factor
    return sizes


def _summed(b: Builder, factor: _Factor, needed: str, dtype: DType) -> _Factor:
    axes = [axis for axis, label in enumerate(factor.labels) if label not in needed]
    if not axes:
        return factor
    return _Factor(reduce(b, np.add, factor.value, axes, dtype), _among(factor.labels, needed))


def _among(labels: str, chosen: str) -> str:
    return "".join(label for label in labels if label in chosen)


def _apart_from(labels: str, dropped: str) -> str:
    return "".join(label for label in labels if label not in dropped)


def _product(b: Builder, left: _Factor, right: _Factor, needed: str, sizes: dict[str, Size], dtype: DType) -> _Factor:
    left, right = _summed(b, left, needed + right.labels, dtype), _summed(b, right, needed + left.labels, dtype)
    shared = _among(left.labels, right.labels)
    batch, depth = _among(needed, shared), _apart_from(shared, needed)
    rows, columns = _apart_from(left.labels, shared), _apart_from(right.labels, shared)
    if depth and (bool(rows and columns) or (not batch and max(len(left.labels), len(right.labels)) <= 2)):
        stack, *flat = ([sizes[label] for label in labels] for labels in (batch, rows, depth, columns))
        m, k, n = map(product, flat)
        first = reshaped_for_reading(b, left.arranged(b, batch + rows + depth), [*stack, m, k] if rows else [k])
        second = reshaped_for_reading(b, right.arranged(b, batch + depth + columns), [*stack, k, n] if columns else [k])
        result = multiply_matrices(b, first, second)
        return _Factor(reshaped_for_reading(b, result, [*stack, *flat[0], *flat[2]]), batch + rows + columns)
    labels = _among(needed, left.labels + right.labels) + depth
    terms = apply(b, np.multiply, left.arranged(b, labels), right.arranged(b, labels))
    if not depth and dtype.kind in "fc":  # NumPy adds even a lone product to a zero, which turns -0.0 into 0.0.
        terms = apply(b, np.add, terms, 0)
    return _summed(b, _Factor(terms, labels), needed, dtype)


def _contracted(
    b: Builder, factors: list[_Factor], output: str, sizes: dict[str, Size], likely: dict[str, int], dtype: DType
) -> Any:
    """The `likely` sizes choose the order of the products."""
    factors = [_Factor(cast(b, factor.value, dtype), factor.labels) for factor in factors]

    def needed_after(pair: tuple[int, int]) -> str:
        others = "".join(factor.labels for number, factor in enumerate(factors) if number not in pair)
        return "".join(dict.fromkeys(output + others))

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        labels = set(factors[pair[0]].labels + factors[pair[1]].labels)
        kept = labels & set(needed_after(pair))
        work, size = (math.prod(likely[label] for label in chosen) for chosen in (labels, kept))
        return work, size

    while len(factors) > 1:
        preemption.check()
        first, second = pair = min(itertools.combinations(range(len(factors)), 2), key=cost)
        factors[first] = _product(b, factors[first], factors[second], needed_after(pair), sizes, dtype)
        del factors[second]
    return _summed(b, factors[0], output, dtype).arranged(b, output)


@dataclass(frozen=True)
class _Contraction:
    """A whole `einsum`. `order` is that of the result's axes in memory, if that matters."""

    b: Builder
    factors: list[_Factor]
    output: str
    sizes: dict[str, Size]
    dtype: DType
    order: Order | None

    def whole(self) -> Any:
        result = self._of(self.factors, self.sizes)
        return result if self.order is None else in_order(self.b, result, self.order)

    def in_little_memory(self) -> Any:
        """NumPy makes no array but the result, so large intermediates are made a strip at a time."""
        b = self.b
        layout = dense(self.dtype, [self.sizes[label] for label in self.output], self.order)
        room = allowance([*(factor.value for factor in self.factors), Value(layout)])
        if b.prefers(at_least(room, _intermediate_bytes(draft(b, self.whole), but_last=True))):
            return self.whole()
        for label in sorted(self.sizes, key=lambda label: -b.estimate(self.sizes[label])):
            two, three = (
                _intermediate_bytes(draft(b, functools.partial(self._strip, label, Span(0, width)))) for width in (2, 3)
            )
            if b.prefers(fits := at_least(room, two)) or b.hint(fits) is None:
                width = (room - two) // 2 // derive("max", three - two, 1)
                return self._in_strips(label, derive("max", width, 2), layout)
        raise Declined("an `einsum` with such large intermediates is not captured")

    def _in_strips(self, label: str, width: Size, layout: ArrayType) -> Value:
        b, is_kept = self.b, label in self.output
        require_room(b, self.dtype, layout.shape)
        result = b.emit(p.Empty() if is_kept else p.Zeros(), [], layout)

        def add_strip(span: Span) -> None:
            part = self._strip(label, span)
            if is_kept:
                write(b, along(b, result, self.output.index(label), span), part)
                return
            with unwarned(b):
                write(b, result, apply(b, np.add, result, part))

        for_each_strip(b, self.sizes[label], width, add_strip)
        return result

    def _strip(self, label: str, span: Span) -> Any:
        factors = [
            _Factor(along(self.b, x.value, x.labels.index(label), span), x.labels) if label in x.labels else x
            for x in self.factors
        ]
        with unwarned(self.b):
            return self._of(factors, self.sizes | {label: span.size})

    def _of(self, factors: list[_Factor], sizes: dict[str, Size]) -> Any:
        likely = {label: self.b.estimate(size) for label, size in self.sizes.items()}
        return _contracted(self.b, factors, self.output, sizes, likely, self.dtype)


def _intermediate_bytes(nodes: list[Node], *, but_last: bool = False) -> Size:
    """Of the arrays that the nodes make, except products that are summed as they are computed."""
    summed = {node.operands[0] for node in nodes if isinstance(node.op, p.Reduction)}
    made = [node for node in nodes if not isinstance(node.op, p.View) and node.results and is_array(node.result)]
    if but_last and not (nodes and nodes[-1].results and is_scalar(nodes[-1].result)):
        made = made[:-1]
    total = total_bytes(x.result for x in made if not isinstance(x.op, p.Elementwise) or x.result not in summed)
    for node in reversed(nodes):
        if isinstance(node.op, p.Unwrap):  # The name means nothing outside these nodes.
            total = substitute(total, {node.result: node.operands[0]})
    return total


def _result_order(b: Builder, arrays: Sequence[Any], subscripts: str, optimize: Any) -> Order:
    """NumPy's order for the result's axes, seen on miniatures."""
    models = [miniature(b, x) for x in arrays]
    try:
        return order_of(np.einsum(subscripts, *models, optimize=optimize))
    except ValueError:  # The miniatures' sizes need not agree as the real ones do.
        raise Declined("this `einsum` is not captured") from None


@declare("numpy.einsum")
def einsum(b: Builder, subscripts: Any, /, *operands: object, out: object = None, optimize: object = False) -> Any:
    decline_unless(isinstance(subscripts, str) and len(operands) > 0)
    decline_unless(optimize is False or (optimize in (True, "greedy", "optimal") and len(operands) == 2))
    arrays = [as_array(b, x) for x in operands]
    terms, output = _parse(subscripts.replace(" ", ""), list(map(ndim_of, arrays)))
    dtype = np.result_type(*map(dtype_of, arrays))
    if len(arrays) == 1 and set(output) == set(terms[0]) and output and out is None:
        decline_unless(len(output) == len(terms[0]), "a writable view of a diagonal")
        return transposed(b, arrays[0], [terms[0].index(label) for label in output])
    decline_unless(dtype != np.float16 and (optimize is False or (output != "" and dtype.kind in "fc")))
    factors = [_without_repeats(b, _Factor(x, term)) for x, term in zip(arrays, terms, strict=True)]
    order = None
    if len(output) > 1 and out is None:
        decline_unless(len(set("".join(terms))) <= MOST_MINIATURE_AXES, "an `einsum` with so many indices")
        order = _result_order(b, arrays, subscripts, optimize)
    sizes = _agreed_sizes(b, factors)
    contraction = _Contraction(b, factors, output, sizes, dtype, order)
    with unwarned(b, optimize is False):
        result = contraction.in_little_memory() if optimize is False else contraction.whole()
    return delivered(b, result if output else sole_element(b, result), out)
