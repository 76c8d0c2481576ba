"""Copies part of the right operand into panels, in the order in which the tiles read it.

A pack function is `pack(panels, panel_step, source, row_step, column_step, depth, vectors)`. It takes whole
vectors of columns.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sot.backends.native.assembler import F32, F64, I64, PTR, VOID, Code, Int, Module, Register, define, vector
from sot.backends.native.products.arithmetic import SMALLEST_VECTOR_BYTES, Packet, copy_element, lanes_of
from sot.backends.native.products.tiles import TileShapes
from sot.backends.native.support.routines import Routines

_PACK_PARAMETERS = PTR, I64, PTR, I64, I64, I64, I64


def pack_function(c: Code, write: Callable[[Module, np.dtype[Any]], None], dtype: np.dtype[Any]) -> Register:
    return Routines(write, dtype).function(c, "pack")


def vector_address(tiling: TileShapes, panels: Register, panel_step: Register, vector: Register) -> Register:
    within = vector % tiling.vectors * (tiling.panel_bytes // tiling.vectors)
    return panels + vector // tiling.vectors * panel_step + within


def gather_vector(
    c: Code,
    dtype: np.dtype[Any],
    target: Register,
    pitch: int,
    source: Register,
    steps: tuple[Register, Register],
    depth: Register,
    columns: Int,
) -> None:
    """Copy one vector of columns, an element at a time. Lanes past the last column repeat it."""
    row_step, column_step = steps
    with c.range(0, lanes_of(dtype)) as lane:
        column, slot = source + c.min(lane, columns - 1) * column_step, target + lane * dtype.itemsize
        with c.range(0, depth) as row:
            copy_element(dtype, slot + row * pitch, column + row * row_step)


def write_any_strides(module: Module, dtype: np.dtype[Any]) -> None:
    tiling, lanes = TileShapes(dtype), lanes_of(dtype)
    with define(module, "pack", VOID, *_PACK_PARAMETERS) as (c, parameters):
        panels, panel_step, source, row_step, column_step, depth, vectors = parameters
        with c.range(0, vectors) as vector:
            target, columns = vector_address(tiling, panels, panel_step, vector), source + vector * lanes * column_step
            gather_vector(c, dtype, target, tiling.panel_bytes, columns, (row_step, column_step), depth, lanes)


def write_contiguous_rows(module: Module, dtype: np.dtype[Any]) -> None:
    tiling = TileShapes(dtype)
    with define(module, "pack", VOID, *_PACK_PARAMETERS) as (c, parameters):
        panels, panel_step, source, row_step, _, depth, vectors = parameters
        lanes, whole_panels = Packet(c, dtype, lanes_of(dtype)), vectors // tiling.vectors
        with c.range(0, depth) as row:
            start, targets = source + row * row_step, panels + row * tiling.panel_bytes
            with c.range(0, whole_panels) as panel:
                for offset in range(0, tiling.panel_bytes, lanes.bytes):
                    value = lanes.load(start + panel * tiling.panel_bytes + offset)
                    lanes.store(value, targets + panel * panel_step + offset)
            with c.range(whole_panels * tiling.vectors, vectors) as vector:
                value = lanes.load(start + vector * lanes.bytes)
                lanes.store(value, vector_address(tiling, targets, panel_step, vector))


def write_contiguous_columns(module: Module, dtype: np.dtype[Any]) -> None:
    """For elements of four bytes or more."""
    tiling, lanes, side = TileShapes(dtype), lanes_of(dtype), SMALLEST_VECTOR_BYTES // dtype.itemsize
    with define(module, "pack", VOID, *_PACK_PARAMETERS) as (c, parameters):
        panels, panel_step, source, row_step, column_step, depth, vectors = parameters
        whole = depth & -side
        with c.range(0, vectors) as vector:
            target, first = vector_address(tiling, panels, panel_step, vector), source + vector * lanes * column_step
            columns = [first + column_step * lane for lane in range(lanes)]
            with c.range(0, whole, side) as row:
                rows = _transpose(c, dtype, [column + row * dtype.itemsize for column in columns])
                for index, value in enumerate(rows):
                    (target + (row + index) * tiling.panel_bytes).store(value, dtype.alignment)
            with c.when(whole < depth):
                rest, slots = first + whole * dtype.itemsize, target + whole * tiling.panel_bytes
                gather_vector(c, dtype, slots, tiling.panel_bytes, rest, (row_step, column_step), depth - whole, lanes)


def _transpose(c: Code, dtype: np.dtype[Any], columns: list[Register]) -> list[Register]:
    """Rows from 16 bytes of each column. No shuffle crosses a 16-byte boundary: those that do are slow."""
    side = SMALLEST_VECTOR_BYTES // dtype.itemsize
    piece = vector(F32, 4) if side == 4 else vector(F64, 2)
    rows = []
    for start in range(side):
        pieces = [column.load(piece, dtype.alignment) for column in columns[start::side]]
        while len(pieces) > 1:
            pairs = zip(pieces[::2], pieces[1::2], strict=True)
            pieces = [low.shuffled(range(2 * low.type.count), high) for low, high in pairs]
        rows += pieces
    width, half = len(columns), side // 2
    zips = [
        [lane - lane % side + start + lane % side // 2 + lane % 2 * width for lane in range(width)]
        for start in (0, half)
    ]
    for _ in range(side.bit_length() - 1):
        rows = [rows[index].shuffled(order, rows[index + half]) for index in range(half) for order in zips]
    return rows
