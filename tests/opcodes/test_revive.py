import asyncio
import inspect
import itertools

import pytest

from opcodes import Opcode, decode, intercept_calls, resume, revive
from tests.opcodes import corpus
from tests.opcodes.stepping import first_state, outcome


def simple(log):
    total = 0
    for i in range(3):
        log.append((yield total + i))
    return (lambda: total)()


def guarded(log):
    with corpus.Manager(log):
        try:
            log.append((yield 1))
        except KeyError:
            log.append((yield "caught"))
        finally:
            log.append("finally")
    yield sorted(locals())


def delegating(log):
    def inner():
        try:
            log.append((yield "inner"))
        except KeyError:
            return "returned on a throw"
        finally:
            log.append("inner finally")
        yield "again"

    log.append((yield from inner()))
    yield from [1, 2]


def leaking(log):
    yield 1
    next(iter(log))


GENERATORS = [simple, guarded, delegating, leaking]
ACTIONS = [next, lambda it: it.send(5), lambda it: it.throw(KeyError(1)), lambda it: it.close()]


def drive(generator, actions):
    results = [inspect.getgeneratorstate(generator), generator.gi_yieldfrom is None, generator.__qualname__]
    for action in (*actions, next, ACTIONS[-1]):
        try:
            results.append(action(generator))
        except Exception as error:
            results.append(repr(error))
    return results


def suspended(function, log):
    """Steps to the first YIELD, and makes a generator there."""
    program = decode(function.__code__)
    pc, state = 0, first_state(function, log)
    while program.instructions[pc].opcode is not Opcode.YIELD:
        pc, state = resume(program, pc, globals(), stops=program.successors(pc))(state)
    return revive(program, pc, globals(), state[:-1])


def started(function, log):
    generator = function(log)
    next(generator)
    return generator


def unstarted(function, log):
    return revive(decode(function.__code__), None, globals(), first_state(function, log))


def intercepted(function, log):
    return intercept_calls(function, unchanged)(log)


def plain(function, log):
    return function(log)


def unchanged(callee):
    return callee


@pytest.mark.parametrize("function", GENERATORS)
@pytest.mark.parametrize(("ours", "theirs"), [(suspended, started), (unstarted, plain), (intercepted, plain)])
def test_generators_behave_as_the_original(function, ours, theirs):
    for actions in itertools.product(ACTIONS, repeat=2):
        our_log, their_log = [], []
        assert drive(ours(function, our_log), actions) == drive(theirs(function, their_log), actions)
        assert our_log == their_log


def test_resumed_code_refuses_to_yield():
    with pytest.raises(RuntimeError, match="leaking cannot yield"):
        resume(decode(leaking.__code__), 0, {})([[]])


def test_revive_needs_a_yield_of_a_generator():
    with pytest.raises(ValueError, match="not a generator function"):
        revive(decode(plain.__code__), None, {}, [None, None])
    with pytest.raises(ValueError, match="not a YIELD"):
        revive(decode(leaking.__code__), 0, {}, [[]])


@pytest.mark.parametrize("function", corpus.CASES, ids=lambda function: function.__name__)
def test_an_intercepted_function_behaves_as_the_original(function):
    assert outcome(intercept_calls(function, unchanged)) == outcome(function)


def test_an_intercepted_function_keeps_its_signature_and_closure():
    def original(a, /, b=2, *rest, c=3, **named):
        """Its docstring."""
        return corpus.echo(a, b, rest, c, named, seen)

    seen = []
    copy = intercept_calls(original, lambda callee: seen.append(callee) or callee)
    assert copy(1, z=4) == original(1, z=4)
    assert seen == [corpus.echo]
    assert inspect.signature(copy) == inspect.signature(original)
    assert (copy.__qualname__, copy.__doc__) == (original.__qualname__, original.__doc__)


def test_coroutines_and_async_generators_are_intercepted():
    async def numbers():
        async with asyncio.Lock():
            for n in (-1, -2):
                await asyncio.sleep(0)
                yield abs(n)

    async def main(source):
        found = []
        async for n in source():
            found.append(n)
        try:
            asyncio.current_task().cancel()
            await asyncio.sleep(5)
        except asyncio.CancelledError:
            return found

    def on_call(callee):
        return str if callee is abs else callee

    assert asyncio.run(intercept_calls(main, on_call)(intercept_calls(numbers, on_call))) == ["-1", "-2"]
