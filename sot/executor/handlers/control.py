"""Jumps, iteration, generators, exceptions and `with`."""

from __future__ import annotations

import functools
from collections.abc import Callable

from opcodes import Instruction, Opcode
from sot.executor.frame import Fork, Frame
from sot.executor.handlers.registry import handles
from sot.executor.paths import DEAD
from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.sizes import Truth, less
from sot.variables.base import EXHAUSTED, Variable
from sot.variables.builtins.inspection import identical
from sot.variables.exceptions import Raised, unsupported
from sot.variables.kinds.classes import ClassVariable, known_class
from sot.variables.kinds.errors import TRACEBACK, as_exception
from sot.variables.kinds.generators import FINISHED, Suspended, UserDefinedGeneratorVariable
from sot.variables.kinds.iterators import IteratorVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import NONE, TRUE, ConstantVariable, is_none
from sot.variables.semantics import attributes
from sot.variables.semantics.conversions import truth
from sot.variables.semantics.descriptors import special_method
from sot.variables.semantics.iterables import advance, split_exhausted


def _stay() -> None:
    pass


def _jump_if(frame: Frame, instr: Instruction, condition: Truth | Value, otherwise: Callable[[], None] = _stay) -> Fork:
    jump = functools.partial(frame.jump, instr)
    return Fork(condition, jump, otherwise) if instr.arg else Fork(condition, otherwise, jump)


@handles(Opcode.JUMP)
def jump(frame: Frame, instr: Instruction) -> None:
    frame.jump(instr)


@handles(Opcode.JUMP_IF)
def jump_if(frame: Frame, instr: Instruction) -> Fork:
    return _jump_if(frame, instr, truth(frame.trace, frame.pop()))


@handles(Opcode.JUMP_IF_OR_POP)
def jump_if_or_pop(frame: Frame, instr: Instruction) -> Fork:
    def pop() -> None:
        frame.pop()

    return _jump_if(frame, instr, truth(frame.trace, frame.stack[-1]), pop)


@handles(Opcode.JUMP_IF_NONE)
def jump_if_none(frame: Frame, instr: Instruction) -> Fork:
    return _jump_if(frame, instr, identical(frame.trace, frame.pop(), NONE))


@handles(Opcode.GET_ITER, Opcode.GET_YIELD_FROM_ITER)
def get_iter(frame: Frame, instr: Instruction) -> None:
    iterator = frame.trace.apply(iter, frame.pop())
    if (
        frame.generator
        and isinstance(iterator, IteratorVariable)
        and not frame.trace.interpreter.is_referenced(iterator)
    ):
        iterator.is_private = True
    frame.push(iterator)


@handles(Opcode.FOR_ITER)
def for_iter(frame: Frame, instr: Instruction) -> Fork:
    trace = frame.trace
    iterator = trace.resolve(frame.stack[-1])

    def leave() -> None:
        frame.pop()
        frame.jump(instr)

    if isinstance(iterator, IteratorVariable) and (remaining := iterator.remaining(trace)) is not None:
        counted = iterator

        def finish() -> None:
            counted.finish(trace)
            leave()

        return Fork(less(0, remaining), lambda: frame.push(counted.take(trace)), finish)
    has_item, item = split_exhausted(trace, advance(trace, iterator))
    return Fork(has_item, lambda: frame.push(trace.narrow(item)), leave)


@handles(Opcode.RETURN)
def return_value(frame: Frame, instr: Instruction) -> None:
    result, heap = frame.pop(), frame.trace.heap
    if frame.generator is not None:
        heap.replace(frame.generator, {**heap.slots(frame.generator), "frame": FINISHED, "returned": result})
        result = EXHAUSTED
    frame.finish(result)


@handles(Opcode.YIELD)
def yield_value(frame: Frame, instr: Instruction) -> None:
    assert frame.generator is not None
    item, pc = frame.pop(), frame.pc - 1
    dead = frame.dead_slots(pc)
    slots = [DEAD if n in dead and not each.tracker else each for n, each in enumerate(frame.slots)]
    frame.trace.heap.write(frame.generator, "frame", Suspended([*slots, *frame.stack, frame.handled], pc))
    frame.finish(item)


def _delegated(
    frame: Frame, send: Instruction, receiver: Variable, outcome: Variable, on_item: Callable[[], None]
) -> Fork:
    trace = frame.trace
    has_item, item = split_exhausted(trace, outcome)

    def pass_on() -> None:
        frame.push(trace.narrow(item))
        on_item()

    def finish() -> None:
        frame.pop()
        is_generator = isinstance(receiver, UserDefinedGeneratorVariable)
        frame.push(trace.read(receiver, "returned") if is_generator else NONE)  # type: ignore[arg-type]
        frame.jump(send)

    return Fork(has_item, pass_on, finish)


@handles(Opcode.SEND)
def send(frame: Frame, instr: Instruction) -> Fork:
    trace, sent = frame.trace, frame.pop()
    receiver = trace.resolve(frame.stack[-1])
    if isinstance(receiver, UserDefinedGeneratorVariable) and receiver.is_real_kind:
        return _delegated(frame, instr, receiver, trace.interpreter.resume(receiver, sent), _stay)
    if not isinstance(receiver, IteratorVariable) or not is_none(trace.resolve(sent)):
        raise unsupported(f"`yield from` a `{receiver.type_name}` is not captured")
    return _delegated(frame, instr, receiver, advance(trace, receiver), _stay)


def throw_into(frame: Frame) -> Fork:
    """At a YIELD, with the exception on the stack. One that belongs to `yield from` passes it on."""
    trace, exception, pc = frame.trace, frame.pop(), frame.pc
    before = frame.program.instructions[pc - 1]
    receiver = trace.resolve(frame.stack[-1]) if before.opcode is Opcode.SEND else None
    if not isinstance(receiver, UserDefinedGeneratorVariable) or not receiver.is_real_kind:
        raise Raised(exception)
    if issubclass(exception.cls, GeneratorExit):
        trace.call(trace.force(attributes.get(trace, receiver, "close")), [])
        raise Raised(exception)

    def yield_again() -> None:
        frame.pc = pc + 1
        yield_value(frame, before)

    return _delegated(frame, before, receiver, trace.interpreter.resume(receiver, exception, throws=True), yield_again)


@handles(Opcode.RAISE)
def raise_exception(frame: Frame, instr: Instruction) -> None:
    trace = frame.trace
    if not instr.arg:
        handled = next((each.handled for each in reversed(frame.frames) if not is_none(each.handled)), None)
        raise WouldRaise if handled is None else Raised(trace.resolve(handled), again=True)
    if not any(each.is_inlined or each.program.catches(each.instruction_pc) for each in frame.frames):
        raise WouldRaise
    given, *cause = frame.pop_many(instr.arg)
    exception = as_exception(trace, given)
    if cause:
        trace.heap.write(
            exception, "__cause__", NONE if is_none(trace.resolve(cause[0])) else as_exception(trace, cause[0])
        )
        trace.heap.write(exception, "__suppress_context__", TRUE)
    raise Raised(exception)


@handles(Opcode.RERAISE)
def reraise(frame: Frame, instr: Instruction) -> None:
    raise Raised(frame.trace.resolve(frame.pop()), again=True)


@handles(Opcode.PUSH_EXC_INFO)
def push_exc_info(frame: Frame, instr: Instruction) -> None:
    exception = frame.pop()
    frame.stack += [frame.handled, exception]
    frame.handled = exception


@handles(Opcode.POP_EXCEPT)
def pop_except(frame: Frame, instr: Instruction) -> None:
    frame.handled = frame.pop()


@handles(Opcode.CHECK_EXC_MATCH)
def check_exc_match(frame: Frame, instr: Instruction) -> None:
    trace = frame.trace
    wanted = trace.resolve(frame.pop())
    bases = known_class(trace, trace.class_of(frame.stack[-1])).mro(trace)
    matches = False
    for each in map(trace.resolve, wanted.children if isinstance(wanted, TupleVariable) else [wanted]):
        if not isinstance(each, ClassVariable) or not issubclass(each.value, BaseException):
            raise WouldRaise
        matches |= any(base is each.value for base in bases)
    frame.push(ConstantVariable(matches))


@handles(Opcode.ENTER_WITH)
def enter_with(frame: Frame, instr: Instruction) -> None:
    manager = frame.pop()
    enter, leave = (special_method(frame.trace, manager, name) for name in ("__enter__", "__exit__"))
    if enter is None or leave is None:
        raise WouldRaise
    frame.stack += [leave, frame.trace.call(enter, [])]


@handles(Opcode.EXIT_WITH_ERROR)
def exit_with_error(frame: Frame, instr: Instruction) -> None:
    trace, exception = frame.trace, frame.stack[-1]
    frame.push(trace.call(frame.stack[-4], [trace.known(trace.class_of(exception)), exception, TRACEBACK]))
