"""Divides a product among the pool's threads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sot.backends.native.assembler import I64, PTR, VOID, Code, Field, Int, Module, Register, define
from sot.backends.native.products import job
from sot.backends.native.products.arithmetic import Packet, copy_element
from sot.backends.native.support import pool
from sot.backends.native.support.routines import Routines

TASK_CYCLES = 20_000  # Less work than this does not pay for waking a thread.
UNLIMITED = 1 << 40
MAX_SEGMENT_ROW_BYTES = 2 << 10
_TASKS_PER_THREAD = 2  # More would even out the load, but each task packs or reads its operands anew.
_MAX_SEGMENTS = 64
_SEGMENTS_BYTES = 32 << 10


@dataclass(frozen=True)
class Cut:
    """How an axis may be divided: into multiples of `unit`, of between `least` and `most` where possible."""

    unit: int = 1
    least: int = UNLIMITED
    most: int = UNLIMITED


def run_blocks(c: Code, product: Register, cycles: Int, rows: Cut, columns: Cut) -> None:
    """Call the job's block function, then its epilogue, on every block. `cycles` is one matrix's cost."""
    product[job.ROW_UNIT], product[job.COLUMN_UNIT] = rows.unit, columns.unit
    limits = rows.least, rows.most, columns.least, columns.most
    Routines(_write_run_blocks, is_hot=False).call(c, "run_blocks", VOID, product, cycles, *limits)


def run_segments(c: Code, dtype: np.dtype[Any], product: Register, cycles: Int) -> None:
    """Divide the depth instead, for one short row. The segments depend on the sizes, not on the threads."""
    Routines(_write_run_segments, dtype).call(c, "run_segments", VOID, product, cycles)


def _divide_up(total: Register, size: Int) -> Register:
    return (total + (size - 1)) // size


def _write_run_blocks(module: Module) -> None:
    _write_tasks(module)
    with define(module, "run_blocks", VOID, PTR, I64, I64, I64, I64, I64) as (c, parameters):
        product, cycles, least_rows, most_rows, least_columns, most_columns = parameters
        m, n, matrices = product[job.M], product[job.N], product[job.MATRICES]
        c.return_if(m.eq(0) | n.eq(0) | matrices.eq(0))
        threads = pool.thread_count(c)
        pieces = c.min(_divide_up(threads * _TASKS_PER_THREAD, matrices), cycles // TASK_CYCLES)
        pieces = c.select(threads > 1, c.max(pieces, 1), 1)

        def blocks(size: Register, wanted: Register, least: Register, most: Register) -> Register:
            count = c.max(_divide_up(size, most), wanted)
            evenly = c.select(count > threads, _divide_up(count, threads) * threads, count)
            return c.max(c.min(evenly, size // least), 1)

        product[job.COLUMN_BLOCKS] = across = blocks(n, pieces, least_columns, most_columns)
        product[job.ROW_BLOCKS] = down = blocks(m, _divide_up(pieces, across), least_rows, most_rows)
        tasks, chunk = matrices * across * down, _divide_up(c.wrap(TASK_CYCLES), cycles // (across * down) + 1)
        is_small = cycles * matrices < 2 * TASK_CYCLES
        pool.parallel_for(c, c.symbol("_tasks"), product, tasks, c.select(is_small, tasks, chunk))


def _write_tasks(module: Module) -> None:
    with define(module, "_tasks", VOID, PTR, I64, I64) as (c, (product, begin, end)):
        across, down = product[job.COLUMN_BLOCKS], product[job.ROW_BLOCKS]
        last_axis, cursor = product[job.BATCH_AXES], c.variable(begin)
        with c.loop() as tasks:
            task = cursor.get()
            c.jump_if(task >= end, tasks)
            matrix = task // across // down
            rows = _bounds(c, product, job.M, job.ROW_UNIT, down, task // across % down)
            columns = _bounds(c, product, job.N, job.COLUMN_UNIT, across, task % across)
            out, left, right = _locate(c, product, matrix)
            corners = (
                out + rows[0] * product[job.OUT_ROW] + columns[0] * product[job.OUT_COLUMN],
                left + rows[0] * product[job.LEFT_ROW],
                right + columns[0] * product[job.RIGHT_COLUMN],
            )
            # Undivided matrices may be tiny, so a run of them along the last axis is located only once.
            to_axis_end = last_axis.load() - matrix % last_axis.load()
            run = c.select((across * down).eq(1), c.min(end - task, to_axis_end), 1)
            sizes = rows[1] - rows[0], columns[1] - columns[0], product[job.K]
            with c.range(0, run) as index:
                pointers = [corner + index * _axis_stride(last_axis, each) for each, corner in enumerate(corners)]
                c.call(product[job.BLOCK], VOID, product, *pointers, *sizes)
                _finish(c, product, matrix + index, rows, columns)
            cursor.set(task + run)


def _bounds(
    c: Code, product: Register, size: Field, unit: Field, blocks: Register, index: Register
) -> tuple[Register, Register]:
    units = _divide_up(product[size], product[unit])
    begin, end = (units * each // blocks * product[unit] for each in (index, index + 1))
    return begin, c.min(end, product[size])


def _axis_stride(axis: Register, operand: int) -> Register:
    return (axis + 8 * (operand + 1)).load()


def _locate(c: Code, product: Register, matrix: Register) -> list[Register]:
    """Where one matrix of the batch starts in out, left and right."""
    pointers, rest = [c.variable(product[field]) for field in (job.OUT, job.LEFT, job.RIGHT)], c.variable(matrix)
    with c.range(0, product[job.BATCH_RANK]) as position:
        axis = product[job.BATCH_AXES] + position * job.BATCH_AXIS_BYTES
        index = rest.get() % axis.load()
        rest.set(rest.get() // axis.load())
        for operand, pointer in enumerate(pointers):
            pointer.set(pointer.get() + index * _axis_stride(axis, operand))
    return [pointer.get() for pointer in pointers]


def _finish(c: Code, product: Register, matrix: Int, rows: tuple[Int, Int], columns: tuple[Int, Int]) -> None:
    """Call the epilogue, in the caller's own orientation."""
    with c.when(~product[job.EPILOGUE].is_null):
        is_transposed = product[job.IS_TRANSPOSED].ne(0)
        first_row = c.select(is_transposed, product[job.N], product[job.M]) * matrix
        bounds = [first_row + c.select(is_transposed, *pair) for pair in zip(columns, rows, strict=True)]
        bounds += [c.select(is_transposed, *pair) for pair in zip(rows, columns, strict=True)]
        c.call(product[job.EPILOGUE], VOID, product[job.EPILOGUE_ARGS], *bounds)


def _write_run_segments(module: Module, dtype: np.dtype[Any]) -> None:
    # The segments' job has a row of partial sums for each, and counts them in ROW_BLOCKS.
    with define(module, "_segment", VOID, PTR, I64, I64) as (c, (product, index, _)):
        begin, end = _bounds(c, product, job.K, job.ROW_UNIT, product[job.ROW_BLOCKS], index)
        out = product[job.OUT] + index * product[job.OUT_ROW]
        left = product[job.LEFT] + begin * product[job.LEFT_COLUMN]
        right = product[job.RIGHT] + begin * product[job.RIGHT_ROW]
        c.call(product[job.BLOCK], VOID, product, out, left, right, 1, product[job.N], end - begin)

    with define(module, "run_segments", VOID, PTR, I64) as (c, (product, cycles)):
        one, n = Packet(c, dtype, 1), product[job.N]
        c.return_if(n.eq(0))
        row_bytes = n * dtype.itemsize
        count = c.max(c.min(c.min(cycles // TASK_CYCLES, _SEGMENTS_BYTES // row_bytes), _MAX_SEGMENTS), 1)
        sums, parts = c.stack(I64, _SEGMENTS_BYTES // 8), c.stack(I64, job.BYTES // 8)
        c.call("memcpy", PTR, parts, product, job.BYTES)
        parts[job.OUT], parts[job.OUT_ROW], parts[job.OUT_COLUMN] = sums, row_bytes, dtype.itemsize
        parts[job.ROW_BLOCKS], parts[job.ROW_UNIT] = count, 64
        pool.parallel_for(c, c.symbol("_segment"), parts, count, 1)

        remaining = c.variable(count)
        with c.loop() as rounds:  # Pairwise: add the last half of the rows to the first.
            half = remaining.get() >> 1
            c.jump_if(half.eq(0), rounds)
            remaining.set(remaining.get() - half)
            with c.range(0, half * row_bytes, dtype.itemsize) as offset:
                later = sums + offset + remaining.get() * row_bytes
                one.store(one.add(one.load(sums + offset), one.load(later)), sums + offset)
        with c.range(0, n) as column:
            copy_element(dtype, product[job.OUT] + column * product[job.OUT_COLUMN], sums + column * dtype.itemsize)
        _finish(c, product, 0, (0, 1), (0, n))
