"""The readings of the clock that `sot.explain` puts between a graph's steps."""

from __future__ import annotations

from llvmlite import ir

from sot.backends.native.lowering.function import Function, lowers
from sot.backends.native.support import arrays, system
from sot.backends.native.support.code import Field, Routines, define
from sot.backends.native.support.emit import I64, PTR, VOID
from sot.ir.graph import Node
from sot.primitives import lowered

_LAST, _RUNNING = Field(0), Field(8)


@lowers(lowered.Tick)
def _tick(f: Function, node: Node) -> None:
    cells = f.frame.constant(f.program.constants.held(node.operands[0]))
    Routines(_write_tick).call(f.c.b, "tick", VOID, cells, f.size(node.operands[1]))


def _write_tick(module: ir.Module) -> None:
    with define(module, "tick", VOID, PTR, I64) as (c, (array, meter)):
        cells, now = c.wrap(arrays.data(c.b, array)), system.nanoseconds(c)
        reading = cells + cells[_RUNNING] * 8
        reading.store(reading.load() + now - cells[_LAST])
        cells[_LAST], cells[_RUNNING] = now, meter
