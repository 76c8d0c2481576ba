"""The register-blocked kernel: a few filters, read in place, against a few vectors of output positions.

No lane holds padding. A vector that would pass the last position is moved back, and computes some again.
"""

from sot.backends.native import jit
from sot.backends.native.assembler import I64, PTR, VOID, Code, Module, Register, define
from sot.backends.native.products.arithmetic import Packet, Parts, fold, lanes_of
from sot.backends.native.support.routines import Routines
from sot.backends.native.windows import job
from sot.ir.types import DType

VECTORS = 3
_SUMMED_AT_ONCE = 256  # Longer sums are made in parts, as BLAS makes them, to bound the rounding error.
_TILE_PARAMETERS = PTR, PTR, PTR, PTR, I64, I64

Widths = tuple[int, ...]


def most_filters() -> int:
    return jit.host().vector_registers // (VECTORS + 1)


def whole_positions(dtype: DType) -> int:
    return VECTORS * lanes_of(dtype)


def last_widths(dtype: DType, positions: int) -> Widths:
    """The vectors for what the whole tiles leave."""
    lanes = lanes_of(dtype)
    widest = min(lanes, 1 << max(positions.bit_length() - 1, 0))
    whole, rest = divmod(positions % whole_positions(dtype), widest)
    return (widest,) * whole + ((1 << (rest - 1).bit_length(),) if rest else ())


def tile_function(c: Code, dtype: DType, filters: int, widths: Widths) -> Register:
    """`tile(job, out, filters, staged, filter count, position)`, with pointers to position 0."""
    return Routines(_write_tile, dtype, filters, widths).function(c, "tile")


def _write_tile(module: Module, dtype: DType, rows: int, widths: Widths) -> None:
    with define(module, "tile", VOID, *_TILE_PARAMETERS) as (c, (shared, out, filters, staged, count, position)):
        size, depth, offsets = dtype.itemsize, shared[job.DEPTH], shared[job.OFFSETS]
        positions, vectors = shared[job.OUT_HEIGHT] * shared[job.OUT_WIDTH], [Packet(c, dtype, n) for n in widths]
        starts = [position + sum(widths[:n]) for n in range(len(widths))]
        starts[-1] = c.min(starts[-1], positions - widths[-1])
        indices = [c.min(row, count - 1) for row in range(rows)]  # Past the end, the last filter is used again.
        weights = [filters + index * depth * size for index in indices]
        sources = [staged + start * size for start in starts]

        def add_terms(tap: Register, carried: Parts) -> Parts:
            offset, sums, updated = (offsets + tap * 8).load(), iter(carried), []
            values = [lanes.load(source + offset) for lanes, source in zip(vectors, sources, strict=True)]
            for weight in weights:
                (factor,) = vectors[0].broadcast(weight + tap * size)
                for lanes, value in zip(vectors, values, strict=True):
                    updated += lanes.multiply_add([next(sums)], [_narrowed(c, factor, widths[0], lanes.count)], value)
            return updated

        every = vectors * rows
        totals = [c.stack(lanes.type) for lanes in every]
        for lanes, total in zip(every, totals, strict=True):
            total.store(lanes.zero)
        with c.range(0, depth, _SUMMED_AT_ONCE) as first:
            sums = fold(c, first, c.min(first + _SUMMED_AT_ONCE, depth), 1, [x.zero for x in every], add_terms)
            for lanes, total, value in zip(every, totals, sums, strict=True):
                total.store(lanes.add(total.load(lanes.type), value))
        targets = [out + (index * positions + start) * size for index in indices for start in starts]
        for lanes, total, target in zip(every, totals, targets, strict=True):
            lanes.store(total.load(lanes.type), target)


def _narrowed(c: Code, factor: Register, width: int, wanted: int) -> Register:
    if wanted == width:
        return factor
    return factor.lane(0) if wanted == 1 else factor.shuffled(range(wanted))
