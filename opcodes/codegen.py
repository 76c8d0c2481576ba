"""Builds the code objects behind `resume`, `revive` and `intercept_calls`."""

from __future__ import annotations

from functools import lru_cache
from types import CodeType

from opcodes.assembler import Catch, on_line
from opcodes.emitter import ENTRY, SUSPENDS, CodeEmitter, OnCall, reachable
from opcodes.instructions import Opcode
from opcodes.layouts import INDEX, METHOD_NULL
from opcodes.liveness import WRITES_SLOT, all_successors
from opcodes.program import DecodedProgram
from opcodes.state_emitter import StateEmitter


def resuming_code(
    program: DecodedProgram,
    pc: int,
    stops: frozenset[int],
    ticks: tuple[int, ...],
    throws: bool,
    on_call: OnCall | None,
    intercepts_in_loops: bool,
    returned: int,
) -> CodeType:
    encoding = program.encodings[pc]
    if throws:
        arrivals = reachable(program, [encoding.handler.target] if encoding.handler else [], stops)
        layout = encoding.op_layout[: encoding.handler.depth] if encoding.handler else ""
    else:
        arrivals = reachable(program, all_successors(program.instructions, pc), stops)
        layout = encoding.layout
    stops &= arrivals
    performed = arrivals - stops if throws else arrivals - stops | {pc}
    written = {program.instructions[at].arg for at in performed if program.instructions[at].opcode in WRITES_SLOT}

    emitter = StateEmitter(program, suspends=False, on_call=on_call, tickers=len(ticks))
    emitter.intercepts_in_loops = intercepts_in_loops
    returned_layouts = {program.encodings[stop].layout for stop in (*stops, *ticks)}
    emitter.binds_methods |= any(METHOD_NULL in each for each in returned_layouts)
    emitter.real_iterators = {at for each in returned_layouts for at, entry in enumerate(each) if entry == INDEX}
    out = emitter.out
    emitter.copy_free_variables()
    emitter.load_state(pc, layout, with_marks=bool(stops or ticks), throws=throws)
    lacks_cells = pc < program.body_start and not throws
    if not lacks_cells:
        emitter.start(program.instructions[pc].line, emitter.catch_at(pc))  # Ctrl-C may arrive here.
    out.jump("JUMP", ENTRY)
    emitter.declare_cells()
    if throws:
        out.mark(ENTRY)
        _throw(emitter, pc, len(layout))
    for at in sorted(performed | stops):
        if lacks_cells and at == program.body_start and at in performed:
            emitter.start(program.code.co_firstlineno)
        emitter.arrive(at)
        if at in stops:
            emitter.return_state(at, written)
        elif at in ticks:
            emitter.tick(at, ticks.index(at), written)
        if at == pc and not throws:
            out.mark(ENTRY)
        if at in performed:
            if program.instructions[at].opcode is Opcode.RETURN:
                _pair_result(emitter, at, returned)
            emitter.perform(at)
    if lacks_cells and program.body_start not in performed:
        emitter.start(program.code.co_firstlineno)  # Never run, but CPython expects all code to have one.
    return emitter.finish()


def _throw(emitter: CodeEmitter, pc: int, depth: int) -> None:
    """Raises the top of the stack. It is the handled exception meanwhile, so its context stays as it is."""
    out, raised = emitter.out, object()
    position = emitter.program.encodings[pc].op.position
    line = emitter.program.instructions[pc].line
    out.position = position if position[0] else on_line(line)
    out.add("PUSH_EXC_INFO")
    out.catch = Catch(raised, depth + emitter.stack_shift + 1)
    out.add("RAISE_VARARGS", 1)
    out.catch = None
    out.mark(raised)
    out.add("SWAP", 2)
    out.add("POP_EXCEPT")
    out.catch = emitter.catch_at(pc)
    out.add("RERAISE", 0)


def _pair_result(emitter: CodeEmitter, pc: int, returned: int) -> None:
    out = emitter.out
    out.position, out.catch = emitter.program.encodings[pc].op.position, None
    out.load_constant(returned)
    if emitter.stack_shift:
        out.add("SWAP", 3)
        out.add("POP_TOP")
    else:
        out.add("SWAP", 2)
    out.add("BUILD_TUPLE", 2)


@lru_cache(maxsize=256)
def reviving_code(program: DecodedProgram, pc: int | None, on_call: OnCall | None) -> CodeType:
    """A generator function of the state. With a `pc`, its first step performs the YIELD there."""
    emitter = StateEmitter(program, suspends=True, on_call=on_call)
    out = emitter.out
    emitter.copy_free_variables()
    if pc is None:
        emitter.load_state(0, "")
        emitter.perform_all()
        return emitter.finish()
    emitter.become_generator()
    emitter.load_state(pc, program.encodings[pc].layout)
    emitter.start(program.instructions[pc].line)
    out.jump("JUMP", pc)
    emitter.declare_cells()
    for at in sorted(reachable(program, [pc])):
        emitter.arrive(at)
        emitter.perform(at)
    return emitter.finish()


@lru_cache(maxsize=256)
def intercepting_code(program: DecodedProgram, on_call: OnCall) -> CodeType:
    code = program.code
    emitter = CodeEmitter(program, suspends=bool(code.co_flags & SUSPENDS), on_call=on_call)
    emitter.copy_free_variables()
    emitter.perform_all()
    emitter.end()
    return emitter.out.finish(stack_size=code.co_stacksize + 4, flags=code.co_flags)
