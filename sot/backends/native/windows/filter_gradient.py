"""The gradient of a convolution's filters: for each weight, the dot product of its staged run and the cotangent."""

import itertools

from sot.backends.native import jit
from sot.backends.native.assembler import I64, PTR, VOID, Code, Module, Register, define
from sot.backends.native.products.arithmetic import Packet, Parts, fold, lanes_of
from sot.backends.native.support.arrays import Images
from sot.backends.native.support.routines import Routines
from sot.backends.native.windows import job
from sot.backends.native.windows.convolution import Convolution
from sot.backends.native.windows.job import divide_up
from sot.backends.native.windows.rows import read_adjacent
from sot.ir.types import DType

_TILE_FILTERS = 4


def add_filter_gradient(c: Code, plan: Convolution, cotangent: Images, source: Images) -> None:
    """Adds it to `plan.filters`. One task makes all the sums of a few weights, so threads change no order."""
    rows = _evenly(plan.group_filters, _TILE_FILTERS)
    taps = _evenly(plan.depth, (jit.host().vector_registers - 1) // (_TILE_FILTERS + 1))
    tiles = plan.groups * divide_up(plan.group_filters, rows) * divide_up(plan.depth, taps)
    cycles = divide_up(cotangent.height * cotangent.width, lanes_of(plan.dtype)) * (rows * taps)
    shared = plan.new_job(c, cotangent, source)
    with plan.staged_batches(c, shared, cotangent, source) as images:
        shared[job.IMAGES] = images
        job.run_tasks(c, Routines(_write_tiles, plan.dtype, rows, taps), shared, tiles, images * cycles)


def _evenly(count: int, most: int) -> int:
    """The size of the fewest equal parts that cover the count."""
    return -(-count // -(-count // most))


def _write_tiles(module: Module, dtype: DType, rows: int, taps: int) -> None:
    with define(module, "tasks", VOID, PTR, I64, I64) as (c, (shared, begin, end)):
        size, lanes = dtype.itemsize, Packet(c, dtype, lanes_of(dtype))
        filters, depth, one = shared[job.GROUP_FILTERS], shared[job.DEPTH], Packet(c, dtype, 1)
        down, across, kept = divide_up(filters, rows), divide_up(depth, taps), c.stack(lanes.type, rows * taps)
        with c.range(begin, end) as task:
            group, top, left = task // down // across, task % down * rows, task // down % across * taps
            # Past the end, the last filter or tap is used again, and its sums are dropped.
            chosen = [c.min(top + row, filters - 1) for row in range(rows)]
            offsets = [(shared[job.OFFSETS] + c.min(left + tap, depth - 1) * 8).load() for tap in range(taps)]
            for n, value in enumerate(_totals(lanes, _sums(lanes, shared, group, chosen, offsets))):
                (kept + n * lanes.bytes).store(value)
            with c.range(0, c.min(rows, filters - top)) as row, c.range(0, c.min(taps, depth - left)) as tap:
                total = one.load(kept + (row * taps + tap) * size)
                target = shared[job.FILTERS] + ((group * filters + top + row) * depth + left + tap) * size
                one.store(one.add(one.load(target), total), target)


def _totals(lanes: Packet, vectors: Parts) -> Parts:
    """The sum over the lanes of each vector, as the lanes of fewer vectors. Each round adds neighbouring lanes."""
    even, odd = range(0, 2 * lanes.count, 2), range(1, 2 * lanes.count, 2)
    for _ in range(lanes.count.bit_length() - 1):
        pairs = itertools.zip_longest(vectors[::2], vectors[1::2], fillvalue=lanes.zero)
        vectors = [lanes.add(first.shuffled(even, second), first.shuffled(odd, second)) for first, second in pairs]
    return vectors


def _sums(lanes: Packet, shared: Register, group: Register, filters: Parts, offsets: Parts) -> Parts:
    """For each filter and each tap, a vector of partial sums over the staged images."""
    c, size, positions = lanes.c, lanes.dtype.itemsize, shared[job.OUT_HEIGHT] * shared[job.OUT_WIDTH]
    ragged = positions - positions % lanes.count

    def add_image(image: Register, carried: Parts) -> Parts:
        part = image * shared[job.GROUPS] + group
        staged = shared[job.STAGED] + part * shared[job.GROUP_CHANNELS] * shared[job.CHANNEL_BYTES]
        first = (shared[job.FIRST_IMAGE] * shared[job.GROUPS] + part) * shared[job.GROUP_FILTERS]
        runs = [staged + offset for offset in offsets]
        planes = [shared[job.OUT] + (first + each) * positions * size for each in filters]

        def add_terms(position: Register, sums: Parts, is_ragged: bool = False) -> Parts:
            def read(run: Register) -> Register:
                whole = run + position * size
                return read_adjacent(c, run, positions, position, lanes.zero) if is_ragged else lanes.load(whole)

            values, earlier, updated = [*map(read, runs)], iter(sums), []
            for plane in planes:
                factor = read(plane)
                for value in values:
                    updated += lanes.multiply_add([next(earlier)], [factor], value)
            return updated

        carried = fold(c, 0, ragged, lanes.count, carried, add_terms)
        return fold(c, ragged, positions, lanes.count, carried, lambda at, sums: add_terms(at, sums, is_ragged=True))

    return fold(c, 0, shared[job.IMAGES], 1, lanes.zeros(len(filters) * len(offsets)), add_image)
