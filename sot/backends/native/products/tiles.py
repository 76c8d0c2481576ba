"""The register-blocked kernel: a few rows of the left operand against panels of the right one.

The left operand is read in place, one element at a time, so any strides will do. A panel is a few vectors wide.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import I64, PTR, VOID, Code, Field, Module, Register, define
from sot.backends.native.products import job
from sot.backends.native.products.arithmetic import Packet, Parts, fold, lanes_of
from sot.backends.native.support.routines import Routines

CACHE_LINE = 64

# A strip function is `strip(job, panels, out, left, rows)`. These fields describe its panels.
PANELS_DATA = Field(0, PTR)
PANELS_ROW_STEP, PANELS_STEP, PANELS_COLUMNS, PANELS_DEPTH = Field(8), Field(16), Field(24), Field(32)
PANELS_ACCUMULATE = Field(40)
# Memory that will be packed next, as equally spaced runs. Each tile prefetches one run.
AHEAD_DATA, AHEAD_STEP, AHEAD_RUNS, AHEAD_BYTES = Field(48, PTR), Field(56), Field(64), Field(72)
PANELS_WORDS = 10

_STRIP_PARAMETERS = PTR, PTR, PTR, PTR, I64


@dataclass(frozen=True)
class TileShapes:
    """The tile shapes whose sums, with the operands of one step, fill the vector registers."""

    dtype: np.dtype[Any]

    @property
    def tall_rows(self) -> int:
        return 3 if self.dtype.kind == "c" else 6

    @property
    def short_rows(self) -> int:
        return self.tall_rows * 2 // 3

    @property
    def vectors(self) -> int:
        return jit.host().vector_registers // 8

    @property
    def panel_columns(self) -> int:
        return self.vectors * lanes_of(self.dtype)

    @property
    def panel_bytes(self) -> int:
        return self.panel_columns * self.dtype.itemsize


def strip_function(c: Code, dtype: np.dtype[Any], rows: int, vectors: int) -> Register:
    """A strip takes up to `rows` rows. Wider than one vector, it needs whole panels and contiguous output."""
    return Routines(_write_strip, dtype, rows, vectors).function(c, "strip")


def multiply_tile(
    lanes: Packet,
    lefts: list[Register],
    left_step: Register,
    panel: Register,
    panel_step: Register,
    vectors: int,
    depth: Register,
) -> list[Register]:
    """The sums of a tile, row by row. Each row has its own pointer, so the rows may lie anywhere."""

    def add_terms(step: Register, carried: Parts) -> Parts:
        sums, updated = iter(lanes.split(carried)), []
        panel_row, left_offset = panel + step * panel_step, step * left_step
        values = [lanes.load(panel_row + vector * lanes.bytes) for vector in range(vectors)]
        for left in lefts:
            factors = lanes.broadcast(left + left_offset)
            for value in values:
                updated += lanes.multiply_add(next(sums), factors, value)
        return updated

    carried = fold(lanes.c, 0, depth, 1, lanes.zeros(len(lefts) * vectors), add_terms)
    return [lanes.finish(sums) for sums in lanes.split(carried)]


def _write_strip(module: Module, dtype: np.dtype[Any], tile_rows: int, vectors: int) -> None:
    with define(module, "strip", VOID, *_STRIP_PARAMETERS) as (c, (product, panels, out, left, rows)):
        lanes = Packet(c, dtype, lanes_of(dtype))
        # Past the end, the last row is computed again.
        indices = [c.min(row, rows - 1) for row in range(tile_rows)]
        lefts = [left + index * product[job.LEFT_ROW] for index in indices]
        with c.range(0, (panels[PANELS_COLUMNS] + (vectors * lanes.count - 1)) // (vectors * lanes.count)) as tile:
            _prefetch_run(c, panels)
            panel = panels[PANELS_DATA] + tile * panels[PANELS_STEP]
            sums = multiply_tile(
                lanes, lefts, product[job.LEFT_COLUMN], panel, panels[PANELS_ROW_STEP], vectors, panels[PANELS_DEPTH]
            )
            if vectors == 1:
                is_ragged = (panels[PANELS_COLUMNS] < lanes.count) | product[job.OUT_COLUMN].ne(dtype.itemsize)
                with c.when(is_ragged):
                    _scatter(lanes, sums, product, panels, out, rows)
                    c.ret()
            corner, out_step = out + tile * (vectors * lanes.bytes), product[job.OUT_ROW]
            outs = [corner + index * out_step for index in indices]
            addresses = [row + vector * lanes.bytes for row in outs for vector in range(vectors)]
            lanes.store_sums(sums, addresses, panels[PANELS_ACCUMULATE].ne(0))


def _scatter(
    lanes: Packet, sums: list[Register], product: Register, panels: Register, out: Register, rows: Register
) -> None:
    c, one = lanes.c, Packet(lanes.c, lanes.dtype, 1)
    tile = c.stack(lanes.type, len(sums))
    for index, value in enumerate(sums):
        lanes.store(value, tile + index * lanes.bytes)
    row_step, column_step = product[job.OUT_ROW], product[job.OUT_COLUMN]
    columns, accumulate = panels[PANELS_COLUMNS], panels[PANELS_ACCUMULATE].ne(0)
    with c.range(0, rows) as row, c.range(0, columns) as column:
        value = one.load(tile + row * lanes.bytes + column * one.bytes)
        one.store_sums([value], [out + row * row_step + column * column_step], accumulate)


def _prefetch_run(c: Code, panels: Register) -> None:
    with c.when(panels[AHEAD_RUNS] > 0):
        run = panels[AHEAD_DATA]
        with c.range(0, panels[AHEAD_BYTES], CACHE_LINE) as offset:
            (run + offset).prefetch(level=2)
        panels[AHEAD_DATA] = run + panels[AHEAD_STEP]
        panels[AHEAD_RUNS] -= 1
