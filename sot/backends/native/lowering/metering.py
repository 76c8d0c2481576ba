"""Tells the client how much work the graph has done, as `sot.backends.native.client` describes."""

from __future__ import annotations

from sot import primitives as p
from sot.backends.native import client
from sot.backends.native.assembler import Field, Register
from sot.backends.native.lowering.exits import leave_if, table_of
from sot.backends.native.lowering.function import FunctionLowering
from sot.backends.native.support import buffers, frames, layout
from sot.ir.graph import Node

_CALL_OUTS_PER_WATCH = 50_000
_PLAIN_TIME, _TRIPS, _CALL_OUTS = (Field(8 * word) for word in (client.PLAIN_TIME, client.TRIPS, client.CALL_OUTS))


def _meter(f: FunctionLowering) -> Register:
    return f.frame.constant(frames.METER)[layout.ARRAY_DATA]


def flush_plain_time(f: FunctionLowering) -> None:
    meter = _meter(f)
    meter[_PLAIN_TIME] += f.plain_time.get()
    f.plain_time.set(0)


class Watch:
    """For an outermost loop. Make it before the loop."""

    def __init__(self, f: FunctionLowering, loop: Node) -> None:
        (self._body,), self._f = loop.regions, f
        self._last_trip = f.c.variable(0)  # A loop is never watched on trip 0.
        f.call_outs.set(0)

    def at(self, node: Node) -> None:
        f = self._f
        if not isinstance(node.op, p.Poll) or node.snapshot is None or not node.op.may_pause:
            return
        with f.c.when(f.call_outs.get() >= _CALL_OUTS_PER_WATCH, likely=False), f.scope():
            trip, last, meter = f.scalars[self._body.params[0]].raw, self._last_trip.get(), _meter(f)
            meter[_TRIPS], meter[_CALL_OUTS] = f.c.select(last.eq(0), 0, trip - last), f.call_outs.get()
            self._last_trip.set(trip)
            f.call_outs.set(0)
            flush_plain_time(f)
            owner = f.frame.call(f.program.constants.watcher(node), table_of(f, ()), False)
            leave_if(f, owner.is_null, node)
            buffers.release(f.c, f.arena, owner)
