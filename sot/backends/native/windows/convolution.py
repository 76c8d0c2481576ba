"""Stages the images, and divides the output into blocks of filters by positions for the pool."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from sot.backends.native.assembler import I64, PTR, VOID, Code, Int, Module, Register, define
from sot.backends.native.products.arithmetic import lanes_of
from sot.backends.native.support.arrays import Images
from sot.backends.native.support.routines import Routines
from sot.backends.native.windows import job, tiles
from sot.backends.native.windows.epilogue import epilogue_function
from sot.backends.native.windows.job import divide_up
from sot.backends.native.windows.staging import write_staging
from sot.ir.types import DType
from sot.primitives.windows.lowered import EpilogueStep, Staging

_BLOCK_BYTES = 192 << 10  # Of the staged image: what every filter of a block reads again from the level 2 cache.
_BLOCK_TILES = 2  # Down the filters.


@dataclass(frozen=True)
class Convolution:
    """`staged` has room for `images_at_once` images, and `offsets` for one word for each weight of a filter."""

    dtype: DType
    staging: Staging
    groups: int
    group_channels: int
    group_filters: int
    filters: Register
    staged: Register
    images_at_once: Int
    offsets: Register

    @property
    def depth(self) -> int:
        """The weights of one filter."""
        return self.group_channels * self.staging.down.taps * self.staging.along.taps

    def new_job(self, c: Code, out: Images, source: Images) -> Register:
        shared = job.new_job(c, out, source)
        shared[job.FILTERS], shared[job.STAGED], shared[job.OFFSETS] = self.filters, self.staged, self.offsets
        shared[job.GROUPS], shared[job.GROUP_CHANNELS] = self.groups, self.group_channels
        shared[job.GROUP_FILTERS], shared[job.DEPTH] = self.group_filters, self.depth
        shared[job.CHANNEL_BYTES] = self.staging.channel(out.height, out.width) * self.dtype.itemsize
        return shared

    @contextlib.contextmanager
    def staged_batches(self, c: Code, shared: Register, out: Images, source: Images) -> Iterator[Register]:
        """The block runs for each batch of images, once it is staged, and is given their number."""
        stage, size = Routines(write_staging, self.dtype, self.staging), self.dtype.itemsize
        stage.call(c, "offsets", VOID, shared)
        with c.range(0, source.count, self.images_at_once) as first:
            images = c.min(self.images_at_once, source.count - first)
            shared[job.FIRST_IMAGE] = first
            shared[job.SOURCE] = source.data + first * source.channels * source.height * source.width * size
            job.run_tasks(c, stage, shared, images * source.channels, self.staging.channel(out.height, out.width) // 4)
            yield images


def convolve(
    c: Code, plan: Convolution, out: Images, source: Images, epilogue: tuple[EpilogueStep, ...], arguments: Register
) -> None:
    """The GIL is not needed. Each sum is made in the same order however many threads there are."""
    dtype, staging, positions = plan.dtype, plan.staging, out.height * out.width
    rows, whole = min(tiles.most_filters(), plan.group_filters), tiles.whole_positions(dtype)
    position_bytes = plan.group_channels * staging.phases * staging.along.taps * dtype.itemsize
    block_positions, block_filters = max(_BLOCK_BYTES // (position_bytes * whole), 1) * whole, _BLOCK_TILES * rows

    shared = plan.new_job(c, out, source)
    shared[job.BLOCK_POSITIONS], shared[job.BLOCK_FILTERS] = block_positions, block_filters
    shared[job.EPILOGUE], shared[job.EPILOGUE_ARGS] = epilogue_function(c, dtype, epilogue), arguments
    shared[job.LAST_POSITIONS] = _choose_tiles(c, shared, dtype, rows, positions)

    across = _position_blocks(c, positions, block_positions, whole)
    blocks = across * (plan.groups * divide_up(plan.group_filters, block_filters))
    cycles = positions * (plan.groups * plan.group_filters * plan.depth) // (blocks * lanes_of(dtype))
    with plan.staged_batches(c, shared, out, source) as images:
        job.run_tasks(c, Routines(_write_blocks, dtype, rows), shared, images * blocks, cycles)


def _choose_tiles(c: Code, shared: Register, dtype: DType, rows: int, positions: Int) -> Int:
    """Compile those that may be needed. Gives how many positions the last tile covers."""
    lanes, whole = lanes_of(dtype), tiles.whole_positions(dtype)
    if (positions >= whole) is not False:
        shared[job.WHOLE_TILE] = tiles.tile_function(c, dtype, rows, (lanes,) * tiles.VECTORS)
    if isinstance(positions, int):
        if widths := tiles.last_widths(dtype, positions):
            shared[job.LAST_TILE] = tiles.tile_function(c, dtype, rows, widths)
        return whole
    wide, narrow = (tiles.tile_function(c, dtype, rows, (width,)) for width in (lanes, 1))
    shared[job.LAST_TILE] = c.select(positions >= lanes, wide, narrow)
    return c.select(positions >= lanes, lanes, 1)


def _position_blocks(c: Code, positions: Int, block_positions: Int, whole: int) -> Register:
    """The last tile may write over the end of the one before it, so the two are never in different blocks."""
    return c.max(divide_up(positions - positions % whole, block_positions), 1)


def _write_blocks(module: Module, dtype: DType, rows: int) -> None:
    size, whole = dtype.itemsize, tiles.whole_positions(dtype)
    with define(module, "tasks", VOID, PTR, I64, I64) as (c, (shared, begin, end)):
        positions, groups = shared[job.OUT_HEIGHT] * shared[job.OUT_WIDTH], shared[job.GROUPS]
        filters, length, height = shared[job.GROUP_FILTERS], shared[job.BLOCK_POSITIONS], shared[job.BLOCK_FILTERS]
        across, down = _position_blocks(c, positions, length, whole), divide_up(filters, height)
        with c.range(begin, end) as task:
            group, block = task // down // across, task // down % across  # Groups are counted through the images.
            start = block * length
            stop = c.select((block + 1).eq(across), positions, start + length)
            ragged, top = stop - stop % whole, task % down * height
            staged = shared[job.STAGED] + group * shared[job.GROUP_CHANNELS] * shared[job.CHANNEL_BYTES]
            with c.range(top, c.min(top + height, filters), rows) as row:
                channel, count = group % groups * filters + row, c.min(rows, filters - row)
                corner = ((shared[job.FIRST_IMAGE] * groups + group) * filters + row) * positions
                weights = shared[job.FILTERS] + channel * shared[job.DEPTH] * size
                operands = shared, shared[job.OUT] + corner * size, weights, staged, count
                with c.range(start, ragged, whole) as position:
                    c.call(shared[job.WHOLE_TILE], VOID, *operands, position)
                with c.range(ragged, stop, shared[job.LAST_POSITIONS]) as position:
                    c.call(shared[job.LAST_TILE], VOID, *operands, position)
                with c.when(~shared[job.EPILOGUE].is_null):
                    c.call(shared[job.EPILOGUE], VOID, shared, channel, count, corner + start, corner + stop)
