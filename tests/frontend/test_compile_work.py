"""The compiler's work grows about linearly with the program, and can be stopped anywhere.

Work is counted in calls of `preemption.check`: one for each instruction, node, step of a proof and step of a pass.
"""

import math
import sys

import numpy as np
import pytest

import sot
from sot import preemption
from sot.ir.graph import Value
from sot.ir.sizes import Expr, at_least, derive
from sot.ir.types import INT
from sot.ops.arguments import leaves
from sot.ops.callouts.fake_inputs import StandIns
from sot.passes.pipeline import Goals, optimise
from sot.variables import limits
from tests.frontend.differential import agree
from tests.ops.harness import assert_same

MOST_WORK = 300_000


def generated(*lines):
    scope = {"np": np, "math": math}
    exec("\n".join(lines), scope)
    return scope["f"]


def vectors(count):
    return [np.linspace(0, 1, size + 2) for size in range(count)]


def int_chain(n):
    return generated("def f(a, b):", *[" a, b = (a * b + a) % 1009, max(a - b, b // 3)"] * n, " return a"), (5, 7)


def slice_chain(n):
    steps = [" x = x[1 : len(x) - len(x) // 50]"] * n
    return generated("def f(x):", *steps, " return x * 2"), (np.arange(5000.0),)


def mask_chain(n):
    steps = (f" x = np.concatenate([x, y[y > {k / n}]])" for k in range(n))
    return generated("def f(x, y):", *steps, " return x"), (np.ones(3), np.linspace(0, 1, 9))


def long_formula(n):
    terms = ", ".join(f"y[{k}] * math.exp(-y[{k * 7 % n}] / p)" for k in range(n))
    return generated("def f(y, p):", f" return np.array([{terms}])"), (np.linspace(0, 1, n), 2.0)


def distinct_sizes(n):
    return (lambda pieces: [piece[1:] - piece[:-1] for piece in pieces]), (vectors(n),)


def sum_of_sizes(n):
    def pack(pieces, out):
        at = 0
        for piece in pieces:
            out[at : at + len(piece)] = piece
            at += len(piece)
        return out

    return pack, (vectors(n), np.zeros(n * n))


def nested_loops(depth):
    headers = (" " * (k + 1) + f"for i{k} in range(m):" for k in range(depth))
    return generated("def f(x, m):", " s = 0", *headers, " " * (depth + 1) + "s += x[i0]", " return s"), (np.ones(2), 2)


def work(function, args):
    """Of tracing and the passes. NumPy runs the graph, which spares LLVM's time."""
    count = 0

    def tick():
        nonlocal count
        count += 1
        if count > MOST_WORK:
            pytest.fail("the compiler does not finish")

    def backend(graph):
        optimise(graph, Goals(lambda dtype: True))
        return compile_graph(graph)

    compile_graph = sot.backends.numpy.compile_graph
    captured = sot.symbolic_translate(function, backend="numpy", fullgraph=True, dynamic=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sot.backends.numpy, "compile_graph", backend)
        patch.setattr(preemption, "check", tick)
        result = captured(*args)
    assert_same(result, function(*args), exact=False)
    assert sot.stats(captured).translations == 1
    return count


@pytest.mark.parametrize("program", [int_chain, slice_chain, mask_chain, long_formula, distinct_sizes, sum_of_sizes])
def test_a_later_step_costs_what_an_earlier_one_does(program):
    short, middling, long = (work(*program(n)) for n in (30, 60, 90))
    assert long - middling <= 1.25 * (middling - short)  # Quadratic work would give 1.67.


def test_nested_loops_do_not_multiply_their_passes():
    assert work(*nested_loops(10)) <= 8 * work(*nested_loops(5))


def clamped(use, n):
    """Each item is the int 0 or a float."""
    function = generated("def f(x):", " items = [0 if v < 0.5 else v for v in x.tolist()]", f" return {use}")
    return function, (np.linspace(1, 0, n),)


@pytest.mark.parametrize(
    "use",
    ["sum(items)", "min(*items)", "items.count(0)", "items == items[::-1]", "sorted(items)", "f'{items}'"],
)
def test_items_of_two_types_do_not_multiply_the_branches(use):
    assert work(*clamped(use, 12)) <= 6 * work(*clamped(use, 6))  # A branch for each combination would give 64.


def test_an_operation_on_too_many_combinations_of_types_is_a_break(monkeypatch):
    monkeypatch.setattr(limits, "SPLITS", 8)
    for n, breaks in (3, 0), (12, 1):
        agree(*clamped("np.array(items)", n), breaks=breaks)


def test_a_loop_over_either_of_two_iterators_is_not_one_operation(monkeypatch):
    def total(x):
        found = 0.0
        for n in iter(range(6)) if x[0] > 0 else iter((0, 1, 2, 3, 4, 5)):
            found += 0 if x[n] < 0.5 else x[n]
            found *= 1 if x[n] < 0.7 else x[n]
            found -= 2 if x[n] < 0.9 else x[n]
        return found

    monkeypatch.setattr(limits, "SPLITS", 3)
    agree(total, (np.linspace(1, 0, 6),))


def test_equal_forms_are_one_object():
    a, b = (Expr.of(Value(INT)) for _ in range(2))
    assert (a + b) * (a - b) is a * a - b * b
    assert derive("max", a, b // 3) is derive("max", b // 3, a)
    assert at_least(a, b) is at_least(a - b, 0)


MANY_AXES = [np.ones((2, 3))] * 7


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda *a: np.einsum("ab,cd,ef,gh,ij,kl,mn->a", *a, dtype=float), MANY_AXES),
        (lambda a, b: np.kron(a, b), [np.ones((2, 3, 2, 3)), np.ones((3, 2, 3, 2))]),
        (lambda a, *sizes: np.resize(a, sizes), [np.ones(3), *[2, 3] * 5]),
        (lambda a: np.histogramdd(a, bins=2)[0], [np.eye(8)]),
    ],
)
def test_a_rehearsal_is_small_or_near_the_real_call(function, args, dynamic, monkeypatch):
    def worst_case(arguments):
        factors = (x.size if isinstance(x, np.ndarray) else x for x in leaves(arguments))
        return math.prod(max(x, 1) for x in factors if isinstance(x, int))

    def make(self, *given):
        made = real_make(self, *given)
        costs.append(worst_case(made))
        if costs[-1] > max(2**22, 16 * worst_case(args)):
            pytest.fail("the rehearsal could take far longer than the call")
        return made

    costs, real_make = [], StandIns.make
    monkeypatch.setattr(StandIns, "make", make)
    captured = sot.symbolic_translate(function, backend="numpy", fullgraph=True, dynamic=dynamic)
    assert_same(captured(*args), function(*args), exact=False, layout=False)
    assert costs


def test_each_long_stage_can_be_stopped(monkeypatch):
    def relax(x, n):
        for i in range(1, n):
            x = np.sqrt(x + np.interp(x, x, x))[i:].cumsum() + x[i:]
        return x

    stages = set()
    monkeypatch.setattr(preemption, "check", lambda: stages.add(sys._getframe(1).f_globals["__name__"]))
    sot.symbolic_translate(relax, fullgraph=True, dynamic=True)(np.ones(50), 4)
    wanted = (
        "tracer builder facts fake_inputs trials manager rewriter dce cse nest_runs fusion horizontal_fusion serialiser"
    )
    assert {name.rpartition(".")[2] for name in stages} >= set(wanted.split())
