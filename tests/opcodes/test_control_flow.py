import pytest

from opcodes import RETURNED, UNBOUND, Opcode, decode
from tests.opcodes import corpus
from tests.opcodes.stepping import find, first_state, outcome, resumer

each_case = pytest.mark.parametrize("function", corpus.CASES, ids=lambda function: function.__name__)


def instruction_graph(program):
    return [
        program.successors(pc) | ({each.handler.target} if each.handler else set())
        for pc, each in enumerate(program.instructions)
    ]


def reachable_without(graph, avoided):
    found, pending = {avoided}, [0]
    while pending:
        if (pc := pending.pop()) not in found:
            found.add(pc)
            pending += graph[pc]
    return found - {avoided}


def names(program, slots):
    return {program.slot_names[slot] for slot in slots}


@each_case
def test_dominators_match_those_of_the_instruction_graph(function):
    program = decode(function.__code__)
    graph, pcs = instruction_graph(program), set(range(len(program.instructions)))
    for pc in pcs:
        assert {other for other in pcs if program.flow.dominates(pc, other)} == pcs - reachable_without(graph, pc)


@each_case
def test_order_is_topological_with_loops_before_their_exits(function):
    program = decode(function.__code__)
    flow = program.flow
    for start, end in ((pc, end) for pc, ends in enumerate(instruction_graph(program)) for end in ends):
        if flow.dominates(end, start):
            assert start in flow.loop_at(end).body
            assert end in program.loop_headers
        else:
            assert flow.order(start) < flow.order(end)
            for loop in flow.loops_around(start):
                assert end in loop.body or flow.order(end) > max(map(flow.order, loop.body))


@each_case
def test_dead_slots_can_be_emptied_at_every_step(function):
    program = decode(function.__code__)

    def run(log):
        pc, state = 0, first_state(function, log)
        while pc != RETURNED:
            for slot in set(range(len(program.slot_names))) - program.flow.live(pc):
                state[slot] = UNBOUND
            pc, state = resumer(function, pc, program.successors(pc))(state)
        return state

    assert outcome(run) == outcome(function)


def nested(rows, unused):
    total = 0
    for row in rows:
        for item in row:
            if item is None:
                break
            total += item
        last = row
    return total, last


def test_nested_loops():
    program = decode(nested.__code__)
    flow = program.flow
    outer, inner = (flow.loop_at(find(program, Opcode.FOR_ITER, nth)) for nth in (0, 1))
    assert flow.loops_around(find(program, Opcode.BINARY)) == (inner, outer)
    assert (flow.loops_around(0), flow.loop_at(inner.header + 1)) == ((), None)
    assert (inner.is_innermost, outer.is_innermost) == (True, False)
    assert inner.body < outer.body
    assert (len(inner.exits), outer.exits) == (2, {program.instructions[outer.header].target})
    assert names(program, inner.stored) == {"item", "total"}
    assert names(program, outer.stored) == {"item", "total", "row", "last"}
    assert [flow.is_join(pc) for pc in (0, inner.header, inner.header + 1)] == [False, True, False]


def test_liveness_in_loops():
    program = decode(nested.__code__)
    assert names(program, program.flow.live(0)) == {"rows", "last"}
    assert names(program, program.flow.live(find(program, Opcode.FOR_ITER, 1))) == {"total", "row"}


def test_a_handler_keeps_what_it_reads_alive():
    def work(a, fallback):
        try:
            fallback = a[0]
        except KeyError:
            return fallback
        return a

    program = decode(work.__code__)
    assert names(program, program.flow.live(0)) == {"a", "fallback"}


def test_super_keeps_its_hidden_arguments_alive():
    program = decode(corpus.Shifted.captured.__code__)
    assert {"self", "__class__"} <= names(program, program.flow.live(find(program, Opcode.LOAD_GLOBAL)))


def test_a_very_long_function():
    statements = "".join(f"   if a > {i}: b += {i}\n" for i in range(2000))
    namespace = {}
    exec(f"def long(a, b):\n for a in a:\n  try:\n{statements}  except KeyError: pass\n return b", namespace)
    program = decode(namespace["long"].__code__)
    header, end = find(program, Opcode.FOR_ITER), find(program, Opcode.RETURN)
    assert len(program.flow.loop_at(header).body) > 16000
    assert program.flow.order(end) > max(map(program.flow.order, program.flow.loop_at(header).body))
    assert program.flow.live(header) == {1}
    assert resumer(namespace["long"], 0, frozenset())([[3, 5], 0]) == (RETURNED, 13)
