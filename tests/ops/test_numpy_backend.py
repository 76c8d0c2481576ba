"""The numpy back end's regions, side exits, call-outs and handling of memory, on graphs built by hand."""

import operator
import traceback
import warnings
import weakref

import numpy as np
import pytest

from sot import primitives as p
from sot.backends.numpy import compile_graph
from sot.ir.graph import Graph, Node, Outcome, Region, SideExit, Snapshot, Value, as_operand
from sot.ir.primitive import ANY_EFFECT, READS
from sot.ir.sizes import Expr, less
from sot.ir.types import FLOAT, INT, ArrayType
from sot.ir.verifier import verify
from tests.ops.harness import Sizes, Tracer


class Program(Tracer):
    def __init__(self, precise=False, **inputs):
        super().__init__(inputs, Sizes.UNKNOWN, precise)
        self.live = ()
        vars(self).update(self.names)

    def snapshot(self, may_be_earlier=False):
        return Snapshot(self.live, "state")

    def region(self, params, fill):
        outer, facts = self.b.region, self.b.facts
        self.b.region = inner = Region(tuple(params))
        inner.results = fill(*map(as_operand, params))
        self.b.region, self.b.facts = outer, facts
        return inner

    def control(self, op, operands, types, *regions):
        results = tuple(map(Value, types))
        self.b.append(Node(op, tuple(operands), results, regions=regions))
        return [as_operand(result) for result in results]

    def loop(self, op, operands, types, body):
        return self.control(op, operands, types, self.region([Value(INT, 0), *map(Value, types)], body))

    def compiled(self, *results):
        self.b.region.params, self.b.region.results = tuple(self.readers), results
        verify(graph := Graph("test", self.b.region))
        run = compile_graph(graph)
        return lambda **inputs: run(*(read(inputs) for read in self.readers.values()))


def side_exit(run, **inputs):
    with pytest.raises(SideExit) as caught:
        run(**inputs)
    assert caught.value.state == "state"
    return caught.value


@pytest.mark.parametrize("count", [-2, 0, 1, 10])
def test_carried_values_are_swapped_together(count):
    g = Program(n=0)
    run = g.compiled(*g.loop(p.For(), [g.n, 0, 1], [INT, INT], lambda _, a, b: (True, b, a + b)))
    assert run(n=count) == {-2: (0, 1), 0: (0, 1), 1: (1, 1), 10: (55, 89)}[count]


def test_a_while_loop_runs_once_and_counts_its_trips():
    g = Program(n=0)
    run = g.compiled(*g.loop(p.While(), [0], [INT], lambda trip, total: (less(trip, g.n), total + trip)))
    assert [run(n=n) for n in (-1, 0, 4)] == [(0,), (0,), (10,)]


def test_a_failed_check_in_a_loop_keeps_earlier_writes_and_gives_the_snapshot():
    g = Program(x=np.zeros(3), n=0)

    def body(trip):
        g.live = (trip, g.x)
        g.apply(operator.setitem, g.x, trip, trip + 1)
        return (True,)

    g.loop(p.For(), [g.n], [], body)
    left = side_exit(g.compiled(), x=(x := np.zeros(3)), n=5)
    assert (left.values[0], left.outcome, x.tolist()) == (3, Outcome.NOT_RUN, [1, 2, 3])
    assert left.values[1] is x


def test_an_arm_that_exits_leaves_the_other_arm_its_results():
    g = Program(n=0)

    def leave():
        g.live = (g.n * 2,)
        g.b.add(p.Exit(), [], [], can_fail=True)

    run = g.compiled(*g.control(p.If(), [less(g.n, 5)], [INT], g.region([], lambda: (g.n + 1,)), g.region([], leave)))
    assert run(n=4) == (5,)
    assert side_exit(run, n=5).values == (10,)


def test_regions_nest_deeper_than_python_allows_and_still_exit():
    g = Program(n=0)

    def nest(depth, total):
        if not depth:
            g.live = (total,)
            g.b.require(less(total, g.n))
            return total + 1
        return g.loop(p.For(), [2 if depth % 10 == 0 else 1, total], [INT], lambda _, t: (True, nest(depth - 1, t)))[0]

    run = g.compiled(nest(40, 0))
    assert run(n=100) == (16,)
    assert side_exit(run, n=9).values == (9,)


def test_pythons_numbers_exit_on_an_error_or_past_64_bits():
    g = Program(a=1, c=1)
    square = g.b.emit(p.Number(operator.mul), [g.a, g.a], INT, can_fail=True)
    run = g.compiled(Expr.of(square), g.b.emit(p.Number(operator.truediv), [g.a, g.c], FLOAT, can_fail=True))
    assert run(a=3, c=2) == (9, 1.5)
    assert side_exit(run, a=2**32, c=1).outcome is side_exit(run, a=1, c=0).outcome is Outcome.NOT_RUN


@pytest.mark.parametrize("effectful", [False, True])
@pytest.mark.parametrize("wrong", [np.zeros(4), np.zeros(3, "f4"), np.zeros(6)[::2], [0.0] * 3, KeyError("raised")])
def test_a_call_out_that_surprises_is_never_repeated_if_it_has_effects(effectful, wrong):
    def function(_):
        if isinstance(wrong, Exception):
            raise wrong
        return wrong

    g = Program(n=0)
    declared = ArrayType.dense("f8", [3])
    result = g.b.emit(
        p.Call("f", 0, ANY_EFFECT if effectful else READS, function=function), [g.n], declared, can_fail=True
    )
    left = side_exit(g.compiled(result), n=1)
    happened = Outcome.RAISED if isinstance(wrong, Exception) else Outcome.RETURNED
    assert left.outcome is (happened if effectful else Outcome.NOT_RUN)
    assert left.payload is (wrong if effectful else None)


def test_warnings_and_errors_name_the_users_line():
    g = Program(x=np.zeros(2))
    run = g.compiled(g.apply(np.log, g.x))
    with pytest.warns(RuntimeWarning, match="divide by zero") as caught:
        run(x=np.zeros(2))
    assert (caught[0].filename, caught[0].lineno) == ("<case>", 1)
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning) as raised:
        run(x=np.zeros(2))
    assert traceback.extract_tb(raised.tb)[-1][:3] == ("<case>", 1, "case")


def test_under_a_raising_errstate_a_fault_exits_before_its_write():
    g = Program(precise=True, x=np.zeros(2))
    g.apply(operator.itruediv, g.x, 0.0)
    with np.errstate(all="raise"):
        assert side_exit(g.compiled(), x=(x := np.ones(2))).outcome is Outcome.NOT_RUN
    assert x.tolist() == [1, 1]


def test_a_temporary_is_freed_after_its_last_use_and_not_overwritten_before():
    g, watched, alive = Program(x=np.zeros(2)), [], []

    def call(function, *operands):
        g.b.add(p.Call("f", function=function, effects=ANY_EFFECT), operands, [], can_fail=True)

    doubled = g.apply(operator.mul, g.x, 2)
    call(lambda array: watched.append(weakref.ref(array)), doubled)
    total = g.apply(operator.add, g.apply(operator.add, doubled, 1), g.apply(operator.getitem, doubled, slice(None)))
    call(lambda: alive.append(watched[0]() is not None))
    assert g.compiled(total)(x=np.ones(2))[0].tolist() == [5, 5]
    assert alive == [False]


def test_a_temporary_from_outside_a_loop_is_not_reused_as_a_buffer_inside():
    g = Program(x=np.zeros(2), y=np.zeros(2))
    doubled = g.apply(operator.mul, g.x, 2)

    def body(_):
        g.apply(operator.iadd, g.y, g.apply(operator.add, doubled, 1))
        return (True,)

    g.loop(p.For(), [3], [], body)
    g.compiled()(x=np.ones(2), y=(y := np.zeros(2)))
    assert y.tolist() == [9, 9]
