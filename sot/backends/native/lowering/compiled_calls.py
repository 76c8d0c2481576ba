"""Direct calls of machine code that another compiler made."""

from __future__ import annotations

from sot import primitives as p
from sot.backends.native.assembler import I8, I32, PTR, Int, Module, define
from sot.backends.native.lanes import Flags
from sot.backends.native.lowering.exits import leave_if
from sot.backends.native.lowering.function import FunctionLowering, lowers
from sot.backends.native.support import layout
from sot.backends.native.support.quiet import flags_dropped
from sot.backends.native.support.routines import Routines
from sot.ir.graph import Node, Operand
from sot.ir.operands import array_type, dtype_of, is_array
from sot.loopir.costs import CYCLE

_CALL_WORK = 1000 * CYCLE  # It may take any time, but a poll after each call would cost more than most calls do.


@lowers(p.CompiledCall)
def _compiled_call(f: FunctionLowering, node: Node) -> None:
    address, *arguments = node.operands
    entry = (f.object_of(address) + layout.BYTES_CONTENT).load(PTR)
    size = p.CompiledCall.RESULT_BYTES
    results = f.c.stack(I8, size * max(len(node.results), 1), align=size)
    words = f.c.stack_array([word for argument in arguments for word in _words(f, argument)])
    if f.lanes.flags is Flags.IGNORED or f.kept_flags is not None:
        status = f.c.call(entry, I32, words, results)
    else:
        status = Routines(_write).call(f.c, "call_quietly", I32, entry, words, results)
    leave_if(f, status.ne(0), node)
    f.spend(_CALL_WORK)
    for position, result in enumerate(node.results):
        f.scalars[result] = f.lanes.load(results + position * size, dtype_of(result))


def _words(f: FunctionLowering, argument: Operand) -> list[Int]:
    if is_array(argument):
        declared = array_type(argument)
        steps = [stride * declared.dtype.itemsize for stride in declared.strides]
        return [f.address(argument), *map(f.size, (*declared.shape, *steps))]
    value = f.scalar(argument)
    if value.dtype.kind == "c":
        return [value.real.raw, value.imag.raw]
    return [value.raw.to(I8) if value.dtype.kind == "b" else value.raw]


def _write(module: Module) -> None:
    with define(module, "call_quietly", I32, PTR, PTR, PTR) as (c, (entry, words, results)):
        with flags_dropped(c):
            status = c.call(entry, I32, words, results)
        c.ret(status)
