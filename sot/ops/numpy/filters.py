"""Histograms with even bins, and convolutions with short kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.footprint import allowance, bytes_of
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, ndim_of
from sot.ir.sizes import Size, at_least
from sot.ops.layout import dense
from sot.ops.numpy.conversion import as_array, cast, iota, require_shape, sole_element
from sot.ops.numpy.creation import linspace
from sot.ops.numpy.formulas import differences
from sot.ops.numpy.reductions import reduce
from sot.ops.numpy.repetition import pad
from sot.ops.numpy.shapes import flip, windows
from sot.ops.numpy.strip_mining import for_each_strip
from sot.ops.numpy.ufuncs import apply, require_all, select, unwarned, write
from sot.ops.numpy.views import Span, along, copied, flattened
from sot.ops.operands import FLOAT64, INTP, as_choice, as_count, is_integer, python_class
from sot.ops.registry import declare, decline_unless

_STRIP_ELEMENTS = 1 << 16
_BLOCK_BITS = 16  # NumPy totals the weights of each 65536 elements apart, which keeps rounding errors small.
_LONGEST_KERNEL = 32


def _outer_edges(b: Builder, x: Value, bounds: Any) -> tuple[Any, Any]:
    if bounds is None:
        low, high = reduce(b, np.minimum, x, [0]), reduce(b, np.maximum, x, [0])
    else:
        decline_unless(isinstance(bounds, tuple | list) and len(bounds) == 2 and dtype_of(x) == FLOAT64)
        decline_unless(all(python_class(end) in (int, float) for end in bounds))
        low, high = (cast(b, end, FLOAT64) for end in bounds)
    require_all(b, apply(b, np.logical_and, apply(b, np.isfinite, low), apply(b, np.isfinite, high)))
    is_flat = apply(b, np.equal, low, high)
    low, high = (
        sole_element(b, select(b, is_flat, apply(b, widen, end, 0.5), end, dtype_of(end)))
        for widen, end in ((np.subtract, low), (np.add, high))
    )
    width = apply(b, np.subtract, high, low)
    require_all(b, apply(b, np.logical_and, apply(b, np.isfinite, width), apply(b, np.greater, width, 0)))
    return low, high


def _bin_numbers(b: Builder, x: Value, low: object, high: object, step: object, count: Size) -> Any:
    """Each element's bin: estimated by division, then corrected against that bin's own edges."""

    def edge(number: object) -> Any:
        return apply(b, np.add, apply(b, np.multiply, cast(b, number, dtype_of(x)), step), low)

    share = apply(b, np.divide, apply(b, np.subtract, x, low), apply(b, np.subtract, high, low))
    number = apply(b, np.minimum, cast(b, apply(b, np.multiply, share, count), INTP), count - 1)
    number = apply(b, np.subtract, number, apply(b, np.less, x, edge(number)))
    is_past = apply(b, np.greater_equal, x, edge(apply(b, np.add, number, 1)))
    return apply(b, np.minimum, apply(b, np.add, number, is_past), count - 1)


@declare("numpy.histogram")
def histogram(b: Builder, /, a: object, bins: object = 10, range: object = None, *, weights: object = None) -> Any:
    data = as_array(b, a)
    decline_unless(is_integer(bins) and dtype_of(data) in (np.float32, FLOAT64))
    if weights is not None:
        decline_unless(dtype_of(weights := as_array(b, weights)) == FLOAT64)
        require_shape(b, weights, b.shape_of(data))
    x, count = flattened(b, data), as_count(b, bins)
    b.require(at_least(count, 1))
    low, high = _outer_edges(b, x, range)
    edges, step = linspace(b, low, high, count + 1, retstep=True)
    require_all(b, apply(b, np.greater, differences(b, edges), 0))
    shares = None if weights is None else flattened(b, weights)

    def totals_of(part: Span) -> Any:
        """One more bin takes what lies outside the range."""
        values = along(b, x, 0, part)
        if range is None:
            numbers = _bin_numbers(b, values, low, high, step, count)
        else:
            is_inside = apply(b, np.greater_equal, values, low), apply(b, np.less_equal, values, high)
            inside = apply(b, np.logical_and, *is_inside)
            numbers = _bin_numbers(b, select(b, inside, values, low, dtype_of(x)), low, high, step, count)
            numbers = select(b, inside, numbers, count, INTP)
        if shares is None:
            return along(b, _counted(b, numbers, count + 1), 0, Span(0, count))
        return _weighed(b, numbers, along(b, shares, 0, part), count)

    (size,) = b.shape_of(x)
    blocks = 0 if shares is None else size // 2**_BLOCK_BITS
    if b.prefers(at_least(allowance([x]), size * INTP.itemsize + blocks * count * FLOAT64.itemsize)):
        totals = totals_of(Span(0, size))
        return copied(b, totals) if shares is None else totals, edges
    totals = b.emit(p.Zeros(), [], dense(INTP if shares is None else FLOAT64, [count]))
    for_each_strip(b, size, 2**_BLOCK_BITS, lambda part: write(b, totals, apply(b, np.add, totals, totals_of(part))))
    return totals, edges


def _counted(b: Builder, numbers: Value, count: Size) -> Value:
    totals = b.emit(p.Zeros(), [], dense(INTP, [count]))
    b.add(p.Scatter(np.add), [totals, INTP.type(1), numbers], [], can_fail=True)
    return totals


def _weighed(b: Builder, numbers: Value, weights: Value, count: Size) -> Any:
    (size,) = b.shape_of(numbers)
    is_one_block = b.knows(at_least(2**_BLOCK_BITS, size))
    shape = [1 if is_one_block else size // 2**_BLOCK_BITS + 1, count + 1]
    totals = b.emit(p.Zeros(), [], dense(FLOAT64, shape))
    if not is_one_block:
        blocks = apply(b, np.right_shift, iota(b, [size]), _BLOCK_BITS)
        numbers = apply(b, np.add, apply(b, np.multiply, blocks, count + 1), numbers)
    b.add(p.Scatter(np.add, quiet=True), [flattened(b, totals), weights, numbers], [], can_fail=True)
    return reduce(b, np.add, along(b, totals, 1, Span(0, count)), [0])


def _slid(b: Builder, signal: Value, kernel: Value, mode: Any) -> Any:
    """The kernel's dot product with each stretch of a signal that is no shorter."""
    decline_unless(ndim_of(signal) == 1 and ndim_of(kernel) == 1)
    dtype = np.result_type(dtype_of(signal), dtype_of(kernel))
    (size,), (width,) = b.shape_of(signal), b.shape_of(kernel)
    decline_unless(dtype in (np.float32, FLOAT64) or dtype.kind in "iu")
    decline_unless(isinstance(width, int) and 0 < width <= _LONGEST_KERNEL and b.prefers(at_least(size, width)))
    borders = {"valid": (0, 0), "same": (width // 2, (width - 1) // 2), "full": (width - 1, width - 1)}
    if any(widths := borders[as_choice(mode, *borders)]):
        require_all(b, apply(b, np.isfinite, kernel))  # It is multiplied by the padding's zeros.

    def products(stretch: object, margins: tuple[Size, Size] = (0, 0)) -> Any:
        stretches = windows(b, pad(b, stretch, margins) if any(margins) else stretch, width)
        with unwarned(b):
            return reduce(b, np.add, apply(b, np.multiply, stretches, kernel), [1], dtype)

    if not any(widths) or b.prefers(at_least(allowance([signal]), bytes_of(signal))):
        return products(signal, widths)
    # A padded copy of it all would double the memory, so only the ends are padded.
    (before, after), inner = widths, size - width + 1
    result = b.emit(p.Empty(), [], dense(dtype, [before + inner + after]))

    def fill(start: Size, part: Any) -> None:
        write(b, along(b, result, 0, Span(start, b.shape_of(part)[0])), part)

    def fill_strip(strip: Span) -> None:
        fill(before + strip.start, products(along(b, signal, 0, Span(strip.start, strip.size + width - 1))))

    fill(0, products(along(b, signal, 0, Span(0, width)), (before, 0)))
    for_each_strip(b, inner, _STRIP_ELEMENTS, fill_strip)
    fill(before + inner - 1, products(along(b, signal, 0, Span(inner - 1, width)), (0, after)))
    return result


@declare("numpy.correlate")
def correlate(b: Builder, /, a: object, v: object, mode: object = "valid") -> Any:
    return _slid(b, as_array(b, a), as_array(b, v), mode)


@declare("numpy.convolve")
def convolve(b: Builder, /, a: object, v: object, mode: object = "full") -> Any:
    return _slid(b, as_array(b, a), flip(b, v), mode)
