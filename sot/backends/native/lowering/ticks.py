"""The readings of the clock that `sot.explain` puts between a graph's steps."""

from __future__ import annotations

from sot.backends.native.assembler import I64, PTR, VOID, Field, Module, define
from sot.backends.native.lowering.function import FunctionLowering, lowers
from sot.backends.native.support import layout, system
from sot.backends.native.support.routines import Routines
from sot.ir.graph import Node
from sot.primitives import lowered

_LAST, _RUNNING = Field(0), Field(8)


@lowers(lowered.Tick)
def _tick(f: FunctionLowering, node: Node) -> None:
    cells = f.held(node.operands[0])
    Routines(_write_tick).call(f.c, "tick", VOID, cells, f.size(node.operands[1]))


def _write_tick(module: Module) -> None:
    with define(module, "tick", VOID, PTR, I64) as (c, (array, meter)):
        cells, now = array[layout.ARRAY_DATA], system.nanoseconds(c)
        reading = cells + cells[_RUNNING] * 8
        reading.store(reading.load() + now - cells[_LAST])
        cells[_LAST], cells[_RUNNING] = now, meter
