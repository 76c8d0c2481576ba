"""Subroutines as native functions, which share their caller's frame and give false if they have left or raised."""

from __future__ import annotations

from sot import primitives as p
from sot import stack
from sot.backends.native.assembler import I1, I64, PTR, Register, Type, define
from sot.backends.native.lanes import Flags, register_type
from sot.backends.native.lowering import calls
from sot.backends.native.lowering.control import poll, write_region
from sot.backends.native.lowering.exits import leave_if
from sot.backends.native.lowering.function import FrameField, FunctionLowering, GraphLowering, lowers
from sot.backends.native.lowering.memory import borrow
from sot.backends.native.lowering.metering import flush_plain_time
from sot.backends.native.lowering.objects import new_reference, performs
from sot.backends.native.support import frames, objects
from sot.backends.native.support.frames import NativeFrame
from sot.ir.graph import Graph, Node, Operand, Value, type_of
from sot.ir.operands import arrays_of, is_array
from sot.ir.types import OBJECT, ScalarType

_RESULT_BYTES = 16


def _passed_as(value: Value) -> Type:
    return register_type(value.type.dtype) if isinstance(value.type, ScalarType) else PTR


def write_subroutine(program: GraphLowering, name: str, graph: Graph, flags: Flags) -> None:
    params = graph.body.params
    with define(program.module, name, I1, PTR, PTR, PTR, *map(_passed_as, params)) as (
        c,
        (frame, builtin_self, room, *given),
    ):
        f = FunctionLowering(program, c)
        f.open(NativeFrame(c, builtin_self, frame))
        f.lanes, f.budget = f.lanes.with_flags(flags), FrameField(frame, frames.BUDGET)
        f.in_loop = f.needs_gil = True
        for param, register in zip(params, given, strict=True):
            if isinstance(param.type, ScalarType):
                f.scalars[param] = f.lanes.wrap(register, param.type.dtype)
            else:
                borrow(f, param, register)
        poll(f, Node(p.Poll(), ()))

        def store_results() -> bool:
            for position, result in enumerate(graph.body.results or ()):
                place = room + position * _RESULT_BYTES
                place.store(new_reference(f, result)) if type_of(result) == OBJECT else f.lanes.store(
                    f.scalar(result), place
                )
            return True

        if write_region(f, graph.body, store_results):
            f.count_plain_time(f.size(graph.plain_time))
            flush_plain_time(f)
            c.ret(True)
        f.write_failure()
        c.ret(False)


@lowers(p.Invoke)
def _invoke(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, p.Invoke)
    if node.op.function not in f.program.subroutines:
        calls.call_python(f, node)
        return
    c, room = f.c, f.c.stack(I64, 2 * max(len(node.results), 1))
    made = {each: new_reference(f, each) for each in arrays_of(node.operands) if each not in f.objects}

    def passed(operand: Operand) -> Register:
        if is_array(operand):
            return made[operand] if operand in made else f.objects[operand]
        return f.object_of(operand) if type_of(operand) == OBJECT else f.scalar(operand).raw

    has_returned = c.call(
        f.program.subroutines[node.op.function], I1, f.frame.pointer, f.frame.self, room, *map(passed, node.operands)
    )
    for obj in made.values():
        objects.release(c, obj)
    leave_if(f, ~has_returned, node)
    for position, result in enumerate(node.results):
        place = room + position * _RESULT_BYTES
        if isinstance(result.type, ScalarType):
            f.scalars[result] = f.lanes.load(place, result.type.dtype)
        else:
            f.references.own(result, place.load(PTR))


@performs(stack.check_room)
def _check_room(f: FunctionLowering, node: Node) -> None:
    frames_left, floor = (f.c.wrap(f.size(operand)) for operand in node.operands)
    leave_if(f, (frames_left <= 0) | (f.c.call("llvm.stacksave.p0", PTR).to(I64) < floor), node)
