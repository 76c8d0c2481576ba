"""Our general matrix product. A slab of the right operand stays in cache while strips of rows pass over it."""

from typing import Any

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import VOID, Code, Int, Module, Register, integer, vector
from sot.backends.native.products import job, packing, tiles
from sot.backends.native.products.arithmetic import lanes_of
from sot.backends.native.products.partial import all_of, any_of, equal, negate
from sot.backends.native.products.problem import Problem
from sot.backends.native.products.tiles import TileShapes
from sot.backends.native.support import buffers
from sot.backends.native.support.routines import Routines

# Sums are rounded into the result after this many terms, so it fixes the bits. Nothing else here does.
SLAB_DEPTH = 256
_STACK_BYTES = 36 << 10


def slab_columns(dtype: np.dtype[Any]) -> int:
    """A slab takes half of the second-level cache."""
    row_bytes = min(max(jit.host().l2_bytes // 2 // SLAB_DEPTH, 512), 2048)
    return row_bytes // TileShapes(dtype).panel_bytes * TileShapes(dtype).panel_columns


def prepare(c: Code, product: Register, problem: Problem) -> Register:
    """Put the parts that this problem may need in its job, and give the block function."""
    dtype, tiling, right = problem.dtype, TileShapes(problem.dtype), problem.right

    def use_packer(write: Any) -> None:
        product[job.PACK] = packing.pack_function(c, write, dtype)

    c.choose(
        (equal(right.column, 1), lambda: use_packer(packing.write_contiguous_rows)),
        (all_of(equal(right.row, 1), dtype.itemsize >= 4), lambda: use_packer(packing.write_contiguous_columns)),
        (True, lambda: use_packer(packing.write_any_strides)),
    )
    is_contiguous = equal(problem.out.column, 1)
    has_panels = all_of(is_contiguous, problem.n >= tiling.panel_columns)
    has_edge = any_of(negate(is_contiguous), negate(equal(problem.n % tiling.panel_columns, 0)))
    has_short_rows = negate(equal(problem.m % tiling.tall_rows, 0))
    strips = {
        job.TALL_STRIP: (all_of(has_panels, problem.m > tiling.short_rows), tiling.tall_rows, tiling.vectors),
        job.SHORT_STRIP: (all_of(has_panels, has_short_rows), tiling.short_rows, tiling.vectors),
        job.NARROW_STRIP: (has_edge, tiling.tall_rows, 1),
    }
    for field, (is_needed, rows, vectors) in strips.items():
        if is_needed is not False:
            product[field] = tiles.strip_function(c, dtype, rows, vectors)
    return job.block_function(c, Routines(_write, dtype))


def _write(module: Module, dtype: np.dtype[Any]) -> None:
    tiling, widest = TileShapes(dtype), slab_columns(dtype)
    with job.define_block(module) as (c, block):
        in_place = _reads_in_place(block, dtype)
        # The extra line keeps the panels from competing for one set of the cache.
        panel_step = c.min(block.depth, SLAB_DEPTH) * tiling.panel_bytes + tiles.CACHE_LINE
        panel_count = c.min(block.columns, widest) // tiling.panel_columns + 1
        needed = c.select(in_place, 1, panel_count) * panel_step
        line = vector(integer(8), tiles.CACHE_LINE)
        scratch, arena = c.variable(c.stack(line, _STACK_BYTES // tiles.CACHE_LINE)), c.variable(c.null)
        with c.when(needed > _STACK_BYTES):
            arena.set(buffers.open_arena(c))
            owner = buffers.allocate(c, arena.get(), needed)
            with c.when(owner.is_null):
                block.job.atomic_store(job.OUT_OF_MEMORY, 1)
                buffers.close_arena(c, arena.get())
                c.ret()
            scratch.set(buffers.memory(c, owner))
        # With no depth there is still one slab, which writes the zeros.
        with c.range(0, block.columns, widest) as column, c.range(0, c.max(block.depth, 1), SLAB_DEPTH) as start:
            _Slab(c, tiling, block, column, start).multiply(in_place, scratch.get(), panel_step)
        with c.when(~arena.get().is_null):
            buffers.close_arena(c, arena.get())


def _reads_in_place(block: job.BlockParameters, dtype: np.dtype[Any]) -> Register:
    """Packing does not pay for a right operand that is small, or that only a few strips will read."""
    host, size = jit.host(), block.depth * block.columns * dtype.itemsize
    few_strips = (block.rows <= 4 * TileShapes(dtype).tall_rows) & (size <= host.l2_bytes // 4)
    return block.job[job.RIGHT_COLUMN].eq(dtype.itemsize) & ((size <= host.l1_bytes // 2) | few_strips)


class _Slab:
    """The part of a block's product that one slab of the right operand contributes."""

    def __init__(
        self, c: Code, tiling: TileShapes, block: job.BlockParameters, column: Register, start: Register
    ) -> None:
        self.c, self.tiling, self.block, self.start = c, tiling, block, start
        self.lanes = lanes_of(tiling.dtype)
        self.steps = block.job[job.RIGHT_ROW], block.job[job.RIGHT_COLUMN]
        self.columns = c.min(block.columns - column, slab_columns(tiling.dtype))
        self.depth = c.min(block.depth - start, SLAB_DEPTH)
        self.top = block.right + column * self.steps[1]
        self.right = self.top + start * self.steps[0]
        self.left = block.left + start * block.job[job.LEFT_COLUMN]
        self.out = block.out + column * block.job[job.OUT_COLUMN]
        self.panels = c.stack(integer(64), tiles.PANELS_WORDS)

    def multiply(self, in_place: Register, scratch: Register, packed_step: Register) -> None:
        c, tiling, panels, product = self.c, self.tiling, self.panels, self.block.job
        vectors = self.columns // self.lanes
        panels[tiles.AHEAD_RUNS] = 0
        with c.when(~in_place):
            c.call(product[job.PACK], VOID, scratch, packed_step, self.right, *self.steps, self.depth, vectors)
            self._look_ahead()
        data, step = c.select(in_place, self.right, scratch), c.select(in_place, tiling.panel_bytes, packed_step)
        panels[tiles.PANELS_DEPTH], panels[tiles.PANELS_ACCUMULATE] = self.depth, self.start
        panels[tiles.PANELS_ROW_STEP] = c.select(in_place, self.steps[0], tiling.panel_bytes)
        panels[tiles.PANELS_STEP] = step

        is_contiguous = product[job.OUT_COLUMN].eq(tiling.dtype.itemsize)
        wide = c.select(is_contiguous, self.columns & -tiling.panel_columns, 0)
        with c.when(wide > 0):
            panels[tiles.PANELS_DATA], panels[tiles.PANELS_COLUMNS] = data, wide
            self._run_wide_strips()
        with c.range(wide, self.columns, self.lanes) as column:
            columns = c.min(self.columns - column, self.lanes)
            panels[tiles.PANELS_DATA] = packing.vector_address(tiling, data, step, column // self.lanes)
            panels[tiles.PANELS_COLUMNS] = columns
            with c.when(columns < self.lanes):  # The last one: the scratch space is free again.
                pitch, source = self.lanes * tiling.dtype.itemsize, self.right + column * self.steps[1]
                packing.gather_vector(c, tiling.dtype, scratch, pitch, source, self.steps, self.depth, columns)
                panels[tiles.PANELS_DATA], panels[tiles.PANELS_ROW_STEP] = scratch, pitch
            with c.range(0, self.block.rows, tiling.tall_rows) as row:
                self._run_strip(product[job.NARROW_STRIP], row, column, tiling.tall_rows)

    def _run_wide_strips(self) -> None:
        """Two short strips end the rows where a tall and a short one would waste more."""
        c, tiling, product = self.c, self.tiling, self.block.job
        cursor = c.variable(0)
        with c.loop() as strips:
            row = cursor.get()
            rest = self.block.rows - row
            c.jump_if(rest <= 0, strips)
            is_short = (rest <= tiling.short_rows) | ((rest > tiling.tall_rows) & (rest <= 2 * tiling.short_rows))
            height = c.select(is_short, tiling.short_rows, tiling.tall_rows)
            self._run_strip(c.select(is_short, product[job.SHORT_STRIP], product[job.TALL_STRIP]), row, 0, height)
            cursor.set(row + height)

    def _run_strip(self, strip: Register, row: Register, column: Int, height: Int) -> None:
        product = self.block.job
        out = self.out + row * product[job.OUT_ROW] + product[job.OUT_COLUMN] * column
        left, rows = self.left + row * product[job.LEFT_ROW], self.c.min(self.block.rows - row, height)
        self.c.call(strip, VOID, product, self.panels, out, left, rows)

    def _look_ahead(self) -> None:
        """Have the tiles prefetch the slab below this one, or else the first of the next columns."""
        c, panels, size = self.c, self.panels, self.tiling.dtype.itemsize
        row_step, column_step = self.steps
        below, beside = self.right + self.depth * row_step, self.top + self.columns * column_step
        is_last = self.start + self.depth >= self.block.depth
        depth = c.min(self.block.depth - c.select(is_last, 0, self.start + self.depth), SLAB_DEPTH)
        by_rows = column_step.eq(size)
        panels[tiles.AHEAD_DATA] = c.select(is_last, beside, below)
        panels[tiles.AHEAD_STEP] = c.select(by_rows, row_step, column_step)
        panels[tiles.AHEAD_BYTES] = c.select(by_rows, self.columns, depth) * size + tiles.CACHE_LINE
        is_large = self.block.depth * self.block.columns * size > jit.host().l2_bytes // 4
        with c.when(is_large & (by_rows | row_step.eq(size))):
            panels[tiles.AHEAD_RUNS] = c.select(by_rows, depth, self.columns)
