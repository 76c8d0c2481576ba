import gc
import itertools
import sys
import threading
import traceback
import weakref
from types import CellType

import pytest

from opcodes import RETURNED, UNBOUND, Opcode, decode, resume
from tests.opcodes import corpus
from tests.opcodes.stepping import find, first_state, outcome, run_stepping

each_case = pytest.mark.parametrize("function", corpus.CASES, ids=lambda function: function.__name__)


def run_to(function, pc, *args):
    program = decode(function.__code__)
    stop, state = resume(program, 0, function.__globals__, stops={pc})(first_state(function, *args))
    assert stop == pc
    return state


@each_case
def test_stepping_matches_a_plain_run(function):
    assert outcome(lambda log: run_stepping(function, log)) == outcome(function)


@each_case
@pytest.mark.parametrize("stride", [0, 3])
def test_ticking_everywhere_matches_a_plain_run(function, stride):
    program = decode(function.__code__)
    everywhere, runners, stops = tuple(filter(program.resumable, range(len(program.instructions)))), {}, []

    def run(log):
        pc, state = 0, first_state(function, log)
        while pc != RETURNED:
            ticks = everywhere[pc % 5 :: 5]
            if pc not in runners:
                runners[pc] = resume(program, pc, function.__globals__, ticks=ticks)
            tickers = [itertools.repeat(True, stride) for _ in ticks]
            state += tickers
            pc, state = runners[pc](state)
            stops.append(pc == RETURNED or next(tickers[ticks.index(pc)], None) is None)
        return state

    assert outcome(run) == outcome(function)
    assert all(stops)


@each_case
def test_finishing_from_every_pc_matches_a_plain_run(function):
    program, expected = decode(function.__code__), outcome(function)
    everywhere = frozenset(filter(program.resumable, range(len(program.instructions))))
    steppers = {}

    def finish_at(last, log):
        pc, state = 0, first_state(function, log)
        while pc not in (last, RETURNED):
            if pc not in steppers:
                steppers[pc] = resume(program, pc, function.__globals__, stops=everywhere)
            pc, state = steppers[pc](state)
        return state if pc == RETURNED else resume(program, pc, function.__globals__)(state)[1]

    for last in everywhere:
        assert outcome(lambda log, last=last: finish_at(last, log)) == expected, last


@each_case
def test_stopping_only_at_loop_headers_with_calls_intercepted(function):
    program = decode(function.__code__)
    stops = frozenset(filter(program.resumable, program.loop_headers))

    def run(log):
        pc, state = 0, first_state(function, log)
        while pc != RETURNED:
            pc, state = resume(program, pc, function.__globals__, stops=stops, on_call=lambda f: f)(state)
        return state

    assert outcome(run) == outcome(function)


@each_case
def test_a_tracer_that_reads_every_frame_changes_nothing(function):
    def tracer(frame, event, arg):
        dict(frame.f_locals)
        return tracer if frame.f_code.co_name == function.__name__ else None

    expected, previous = outcome(function), sys.gettrace()
    run_once = outcome(lambda log: run_stepping(function, log))
    sys.settrace(tracer)
    try:
        traced = outcome(lambda log: run_stepping(function, log))
    finally:
        sys.settrace(previous)
    assert traced == run_once == expected


def test_a_warm_step_still_reaches_its_handler():
    function, expected = corpus.failing_callees, outcome(corpus.failing_callees)
    program = decode(function.__code__)
    header = find(program, Opcode.FOR_ITER)
    steps = {
        pc: resume(program, pc, vars(corpus), stops={header, *program.successors(pc)})
        for pc in filter(program.resumable, range(len(program.instructions)))
    }

    def run(log):
        pc, state = 0, first_state(function, log)
        while pc != RETURNED:
            pc, state = steps[pc](state)
        return state

    assert all(outcome(run) == expected for _ in range(30))


def test_three_hundred_locals():
    wide = corpus.many_locals()
    state = run_to(wide, header := find(decode(wide.__code__), Opcode.FOR_ITER), log := [])
    step = resume(decode(wide.__code__), header, {}, stops={header})
    assert step(state)[0] == header
    assert log == [300]
    assert outcome(lambda log: run_stepping(wide, log, steps=5)) == outcome(wide)


@pytest.mark.parametrize("method", [corpus.Shifted.scaled, corpus.Shifted.captured])
def test_super_finds_its_arguments(method):
    point = corpus.Shifted(2, 3)
    assert run_stepping(method, point) == method(point)


def test_super_without_arguments_fails_as_plain():
    def bare():
        return super()

    assert outcome(lambda log: run_stepping(bare)) == outcome(lambda log: bare())


def test_a_function_with_only_free_variables_shows_no_helper_names():
    outer = 5

    def inner():
        return outer, dict(locals())

    assert run_stepping(inner) == (5, {"outer": 5})


def test_the_frame_has_the_users_names_and_globals():
    def where():
        frame = sys._getframe()
        code = frame.f_code
        return code.co_name, code.co_qualname, code.co_filename, frame.f_lineno, frame.f_globals is globals()

    assert run_stepping(where, steps=0) == where()


def test_the_state_is_emptied_so_that_del_frees():
    def drop(value):
        reference = weakref.ref(value)
        del value
        return reference()

    program = decode(drop.__code__)
    for stops in ((), {find(program, Opcode.RETURN)}):
        state = [corpus.Point(1, 2), UNBOUND]
        pc, result = resume(program, 0, globals(), stops=stops)(state)
        assert state == []
        assert (result if pc == RETURNED else result[-1]) is None


def test_a_slot_that_the_compiler_proved_bound_may_be_empty():
    def add(a, b):
        return a + b

    with pytest.raises(UnboundLocalError, match="'b'"):
        resume(decode(add.__code__), 0, {})([1, UNBOUND])


@pytest.mark.parametrize("cell", [CellType(), UNBOUND])
def test_an_empty_free_variable_fails_as_plain(cell):
    def read():
        return late

    expected = outcome(lambda log: read())
    late = None
    assert outcome(lambda log: resume(decode(read.__code__), 0, {})([cell])) == expected


def test_a_debugger_can_change_a_local_during_a_step():
    def work(value):
        return value

    def debugger(frame, event, arg):
        if event == "line":
            frame.f_locals["value"] = "changed"
        return debugger

    program, previous = decode(work.__code__), sys.gettrace()
    step = resume(program, 0, {}, stops={1})
    sys.settrace(debugger)
    try:
        _, state = step(["given"])
    finally:
        sys.settrace(previous)
    assert state == ["changed", "changed"]


def test_cells_are_the_ones_given():
    def store(value):
        nonlocal shared
        shared = value

    shared = None
    program, cell = decode(store.__code__), CellType(0)
    _, state = resume(program, 0, {}, stops={find(program, Opcode.RETURN)})([9, cell])
    assert state[1] is cell
    assert (cell.cell_contents, shared) == (9, None)


def test_a_warm_loop_takes_any_iterator():
    def total(items):
        result = 0
        for item in items:
            result += item
        return result

    program = decode(total.__code__)
    finish = resume(program, find(program, Opcode.FOR_ITER), {})
    makers = [lambda: iter(range(99)), lambda: iter(list(range(99))), lambda: (n for n in range(99))]
    for make in makers * 3:
        assert finish([None, 0, UNBOUND, make()]) == (RETURNED, 4851)


def test_threads_and_reentry_share_one_function():
    def count_down(again, n):
        return n and n + again([again, n - 1])[1]

    run = resume(decode(count_down.__code__), 0, {})
    results = []
    threads = [threading.Thread(target=lambda: results.append(run([run, 100]))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [(RETURNED, 5050)] * 4


def test_resumed_code_is_hashable_and_collectable():
    run = resume(program := decode(corpus.containers.__code__), 0, {}, stops={len(program.instructions) - 1})
    assert run.__code__ in {run.__code__}
    reference = weakref.ref(run.__code__)
    del run
    gc.collect()
    assert reference() is None


def guarded(log, action):
    for _ in range(1):
        with corpus.Manager(log):
            try:
                log.append(action())
            except KeyError as error:
                log.append(error)
    return "end"


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_thrown_exception_reaches_the_handler(lost):
    program, log, error = decode(guarded.__code__), [], KeyError("thrown")
    pc = find(program, Opcode.CALL, 2)
    state = run_to(guarded, pc, log, None)
    state[len(state) - lost :] = [error]
    header = find(program, Opcode.FOR_ITER)
    assert resume(program, pc, globals(), stops={header}, throws=True)(state)[0] == header
    assert (log, state) == (["enter", error, ("exit", None)], [])


def test_a_thrown_exception_keeps_its_history():
    program, log = decode(guarded.__code__), []
    pc = find(program, Opcode.CALL, 2)
    with pytest.raises(ValueError) as first:
        corpus.chained_error([])
    error = first.value
    history = error.__context__, error.__cause__
    throw = resume(program, pc, globals(), throws=True)
    try:
        raise OSError("being handled by the caller")
    except OSError as handled:
        with pytest.raises(ValueError):
            throw([*run_to(guarded, pc, log, None), error])
        assert sys.exception() is handled
    assert (error.__context__, error.__cause__) == history
    assert log == ["enter", ("exit", ValueError)]
    frames = traceback.extract_tb(error.__traceback__)
    assert [frame.line for frame in frames if frame.name == "guarded"] == ["log.append(action())"]
    assert frames[-1].name == "chained_error"


def test_on_call_sees_bound_methods_and_replaces_the_callee():
    def work(point):
        return point.scaled(3, shift=1), abs(*[-2])

    seen, point = [], corpus.Point(2, 0)

    def on_call(callee):
        seen.append(callee)
        return corpus.echo

    result = resume(decode(work.__code__), 0, {}, on_call=on_call)([point])
    assert result == (RETURNED, (((3,), {"shift": 1}), ((-2,), {})))
    assert seen == [point.scaled, abs]


def test_bad_requests_are_refused():
    program = decode(corpus.handlers.__code__)
    inside = find(program, Opcode.CHECK_EXC_MATCH)
    with pytest.raises(ValueError, match="inside an exception handler"):
        resume(program, inside, {})
    with pytest.raises(ValueError, match="inside an exception handler"):
        resume(program, 0, {}, stops={inside})
    with pytest.raises(ValueError, match="has no pc -1"):
        resume(program, -1, {})
    with pytest.raises(ValueError, match="not enough values"):
        resume(program, 0, {})([])
