"""What `sot.psdb` means in a trace."""

from __future__ import annotations

from sot import primitives as p
from sot import psdb
from sot.ir.primitive import ANY_EFFECT
from sot.variables.base import Result, Tail, Variable
from sot.variables.exceptions import BreakKind, GraphBreak
from sot.variables.kinds.values import NONE, TRUE
from sot.variables.semantics import folding
from sot.variables.semantics.conversions import truth
from sot.variables.semantics.dispatcher import handles
from sot.variables.state.trace import Trace


@handles(psdb.assert_true)
def assert_true(trace: Trace, /, condition: Variable, message: Variable = NONE) -> Variable:
    trace.builder.require(truth(trace, condition))
    return NONE


@handles(psdb.print)
def print_in_graph(trace: Trace, /, *values: Variable, **options: Variable) -> Result:
    given = [
        value if folding.is_plain(trace, value, arrays=True) else trace.apply(str, value) for value in values
    ]  # fmt: skip
    if not all(folding.is_plain(trace, option) for option in options.values()):
        raise GraphBreak(
            BreakKind.OUTPUT, "`psdb.print` has an option that is not a constant", "give `sep` and `end` as constants"
        )

    def run() -> Variable:
        function, operands = folding.packed_call(trace, psdb.print, given, options)
        first_node = len(trace.builder.region.nodes)
        trace.builder.add(p.Call("psdb.print", effects=ANY_EFFECT, function=function), operands, [], can_fail=True)
        trace.interpreter.note_effects(first_node)
        return NONE

    return Tail(run)


@handles(psdb.breakpoint)
def pause(trace: Trace) -> Variable:
    trace.interpreter.pause()
    return NONE


@handles(psdb.breakgraph)
def break_graph(trace: Trace) -> Variable:
    raise GraphBreak(BreakKind.REQUESTED, "`psdb.breakgraph()` asks for a break")


@handles(psdb.fallback)
def fall_back(trace: Trace) -> Variable:
    cause = GraphBreak(BreakKind.REQUESTED, "`psdb.fallback()` asks for CPython")
    cause.ends_tracing = True
    raise cause


@handles(psdb.in_sot)
def in_sot(trace: Trace) -> Variable:
    return TRUE
