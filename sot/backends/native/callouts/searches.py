"""`np.searchsorted` and `np.interp`. Each routine says whether it has run.

What NumPy gives for a table that is out of order depends on its way of searching, so such a table is left to it. So is
one that would take longer to check than NumPy takes to call.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import F64, I1, I64, PTR, Code, Module, Register, define
from sot.backends.native.callouts.jobs import in_chunks
from sot.backends.native.lanes import Flags, Lanes
from sot.backends.native.support.quiet import flags_dropped
from sot.backends.native.support.routines import Routines
from sot.ir.types import DType
from sot.ops import scalar_math

_FLOAT64 = np.dtype(np.float64)
_CHECKED_BYTES, _CHECKED_BYTES_PER_KEY = 32 << 10, 256
_KEYS_PER_CHUNK = 2048


def search(table: DType, keys: DType, common: DType, is_right: bool) -> Routines:
    """`run(out, keys, step, count, table, size)`, with the keys' step in bytes."""
    return Routines(_write_search, table, keys, common, is_right)


def interpolation(table: DType, keys: DType, values: DType) -> Routines:
    """As `search`, and then `values, step, left, right`. The last two point to a float64, or are NULL."""
    return Routines(_write_interpolation, table, keys, values)


def _load(c: Code, address: Register, dtype: DType, wanted: DType) -> Register:
    number: Register = scalar_math.cast(Lanes(c, flags=Flags.IGNORED).load(address, dtype), wanted).raw
    return number


def _require_order(c: Code, dtype: DType, table: Register, size: Register, count: Register) -> None:
    """Returns false unless the table is short and rises, with no NaN."""
    c.return_if(size * dtype.itemsize > count * _CHECKED_BYTES_PER_KEY + _CHECKED_BYTES, False)
    with flags_dropped(c):
        is_in_order = c.call("_is_in_order", I1, table, size)
    c.return_if(~is_in_order, False)


def _write_order(module: Module, dtype: DType) -> None:
    width, kind = jit.host().vector_bytes // dtype.itemsize, dtype.kind.replace("i", "s")
    with define(module, "_is_in_order", I1, PTR, I64) as (c, (table, size)):

        def compare(lanes: Lanes, *places: Register) -> None:
            first, second = (lanes.load(table + place * dtype.itemsize, dtype).raw for place in places)
            c.return_if(~lanes.all(lanes.wrap(c.compare("<=", first, second, kind), np.bool_)), False)

        whole = c.max(size - 1, 0) & -width
        with c.range(0, whole, width) as index:
            compare(Lanes(c, width), index, index + 1)
        with c.range(whole, size) as index:
            compare(Lanes(c), index, c.min(index + 1, size - 1))
        c.ret(True)


class _Table:
    """Finds how many elements come before each key. A NaN comes after all."""

    def __init__(self, c: Code, start: Register, size: Register, dtype: DType, common: DType, is_right: bool) -> None:
        self.c, self.start, self.size, self.dtype, self.common, self.is_right = c, start, size, dtype, common, is_right
        self._last, self._was_near = c.variable(0), c.variable(False)

    def __getitem__(self, index: Register) -> Register:
        return _load(self.c, self.start + index * self.dtype.itemsize, self.dtype, self.common)

    def _precedes(self, index: Register, key: Register) -> Register:
        return ~self.c.compare(">" if self.is_right else ">=", self[index], key, self.common.kind.replace("i", "s"))

    def place_of(self, key: Register) -> Register:
        """The table is not empty. While the keys rise slowly, each is first looked for just after the one before."""
        c, last, found = self.c, self._last.get(), self.c.new_block()
        with c.when(self._was_near.get() & (last > 0) & (last + 1 < self.size)):  # noqa: SIM117
            with c.when(self._precedes(last - 1, key)):
                c.jump_if(~self._precedes(last, key), found)
                self._last.set(last + 1)
                c.jump_if(~self._precedes(last + 1, key), found)
        place = self._bisect(key)
        self._was_near.set(c.compare("<=", place - last, 1, "u"))
        self._last.set(place)
        c.fall_into(found)
        return self._last.get()

    def _bisect(self, key: Register) -> Register:
        c = self.c
        low, span = c.variable(0), c.variable(self.size)
        with c.loop() as halving:
            c.jump_if(span.get() <= 1, halving)
            half = span.get() >> 1
            for next_low in (low.get(), low.get() + half):
                (self.start + (next_low + (half >> 1)) * self.dtype.itemsize).prefetch()
            # Hiding the mask keeps LLVM from making a branch, which would be mispredicted half the time.
            mask = self._precedes(low.get() + half, key).cast("sext", I64)
            low.set(low.get() + (c.opaque(mask) & half))
            span.set(span.get() - half)
        return low.get() + self._precedes(low.get(), key).to(I64)


def _write_search(module: Module, dtype: DType, keys_dtype: DType, common: DType, is_right: bool) -> None:
    _write_order(module, dtype)
    with define(module, "run", I1, PTR, PTR, I64, I64, PTR, I64) as (outer, arguments):
        *_, count, start, size = arguments
        outer.return_if(size.eq(0), False)
        _require_order(outer, dtype, start, size, count)
        with in_chunks(outer, count, _KEYS_PER_CHUNK, *arguments) as (c, begin, end, (out, keys, step, _, start, size)):
            table = _Table(c, start, size, dtype, common, is_right)
            with c.range(begin, end) as index:
                (out + index * 8).store(table.place_of(_load(c, keys + index * step, keys_dtype, common)))
        outer.ret(True)


def _write_interpolation(module: Module, dtype: DType, keys_dtype: DType, values_dtype: DType) -> None:
    _write_order(module, dtype)
    with define(module, "run", I1, PTR, PTR, I64, I64, PTR, I64, PTR, I64, PTR, PTR) as (outer, arguments):
        count, start, size = arguments[3:6]
        outer.return_if(size < 2, False)
        _require_order(outer, dtype, start, size, count)
        with in_chunks(outer, count, _KEYS_PER_CHUNK, *arguments) as (c, begin, end, captured):
            out, keys, step, _, start, size, values, values_step, left, right = captured
            table, below, above = _Table(c, start, size, dtype, _FLOAT64, is_right=True), c.stack(F64), c.stack(F64)
            for slot, given, index in ((below, left, c.wrap(0)), (above, right, size - 1)):
                slot.store(_load(c, values + index * values_step, values_dtype, _FLOAT64))
                slot.store(c.select(given.is_null, slot, given).load(F64))
            with c.range(begin, end) as index:
                x = _load(c, keys + index * step, keys_dtype, _FLOAT64)
                first = c.min(c.max(table.place_of(x) - 1, 0), size - 2)
                ends = [_load(c, values + each * values_step, values_dtype, _FLOAT64) for each in (first, first + 1)]
                y = _on_segment(c, x, (table[first], table[first + 1]), ends, (below, above))
                (out + index * 8).store(y)
        outer.ret(True)


def _on_segment(
    c: Code, x: Register, xs: Sequence[Register], ys: Sequence[Register], outside: Sequence[Register]
) -> Register:
    """NumPy's formula, which avoids the NaN that an infinite end would give where it can.

    `outside` point to the values below and above the segment.
    """
    (x0, x1), (y0, y1) = xs, ys
    slope = c.binary("fdiv", c.binary("fsub", y1, y0), c.binary("fsub", x1, x0))

    def from_end(end: Register, value: Register) -> Register:
        return c.binary("fadd", c.binary("fmul", slope, c.binary("fsub", x, end)), value)

    def holds(first: Register, relation: str, second: Register) -> Register:
        return c.compare(relation, first, second, "f")

    def from_far_end() -> None:
        other = from_end(x1, y1)
        y.set(c.select(holds(other, "!=", other) & holds(y0, "==", y1) & holds(x, "==", x), y0, other))

    y = c.variable(from_end(x0, y0))
    with c.when(~(holds(x0, "<", x) & holds(x, "<", x1) & holds(y.get(), "==", y.get())), likely=False):
        c.choose(
            (holds(x, "==", x1), lambda: y.set(y1)),
            (holds(x, "==", x0), lambda: y.set(y0)),
            (holds(x, "<", x0), lambda: y.set(outside[0].load(F64))),
            (holds(x, ">", x1), lambda: y.set(outside[1].load(F64))),
            (True, from_far_end),
        )
    return y.get()
