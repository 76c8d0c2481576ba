import inspect
from dataclasses import replace

import numpy as np
import pytest

import sot
from sot import primitives as p
from sot.backends import native
from sot.ir.cloning import clone_graph
from sot.report.events import VerificationError
from sot.runtime.verify.copies import copy_of


def verified(function, **options):
    return sot.symbolic_translate(function, verify=True, fullgraph=True, **options)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


@pytest.fixture
def miscompile(monkeypatch):
    """Makes the native back end mistake one ufunc for another."""

    def plant(right, wrong):
        compile_graph = native.compile_graph

        def faulty(graph, *args, **options):
            graph = clone_graph(graph)
            for node in graph.body.walk():
                if isinstance(node.op, p.Ufunc) and node.op.ufunc is right:
                    node.op = replace(node.op, ufunc=wrong)
            return compile_graph(graph, *args, **options)

        monkeypatch.setattr(native, "compile_graph", faulty)

    return plant


def chain(x):
    a = np.exp(x) + 1
    b = a - x
    c = np.tanh(b * 0.1)
    return c.sum(axis=-1)


def relax(x, steps):
    for i in range(steps):
        x[1:] += 0.25 * x[:-1]
        if i == 30:
            x[0] = x[1] - 3.0
    return steps


def test_the_first_wrong_line_is_named(miscompile):
    miscompile(np.subtract, np.add)
    with pytest.raises(VerificationError) as caught:
        verified(chain)(np.linspace(0, 1, 64).reshape(8, 8))
    message = str(caught.value)
    assert message.startswith(f"{__file__}:{line_of(chain, 'b = a - x')} in chain")
    assert "b = a - x" in message and "`subtract` differs at [7, 7] (63 of 64 elements differ)" in message


def test_a_wrong_write_deep_in_a_loop_is_named(miscompile):
    miscompile(np.subtract, np.add)
    function = verified(relax, dynamic=True)
    assert function(np.ones(8), 20) == 20
    with pytest.raises(VerificationError, match=f":{line_of(relax, '- 3.0')} in relax"):
        function(np.ones(8), 40)


def test_a_wrong_argument_of_a_call_out_is_found(miscompile, capsys):
    def show(x):
        sot.psdb.print(x - 1)

    miscompile(np.subtract, np.add)
    with pytest.raises(VerificationError, match=r"an argument of `psdb\.print`"):
        verified(show)(np.ones(2))
    assert capsys.readouterr().out == "[SOT] [0. 0.]\n"


def test_a_wrong_branch_is_found(miscompile):
    def draw(x):
        if (x - 1).max() > 0.5:
            return x + np.random.rand()
        return x

    miscompile(np.subtract, np.add)
    with pytest.raises(VerificationError, match=f":{line_of(draw, 'x - 1')} in"):
        verified(draw)(np.ones(4))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: np.nextafter(x, 9),
        lambda x: x.astype(np.float32),
        lambda x: x[1:],
        lambda x: x * np.nan,
        lambda x: None,
    ],
)
def test_exact_arithmetic_is_held_to_every_bit(spoil):
    def backend(graph):
        return lambda *inputs: tuple(map(spoil, graph(*inputs)))

    def scale(x):
        y = x * 3.0
        return y + 1

    with pytest.raises(VerificationError, match=f":{line_of(scale, 'y + 1')} in"):
        verified(scale, backend=backend)(np.arange(5.0))


def test_a_small_error_is_not_taken_for_rounding():
    def backend(graph):
        return lambda *inputs: tuple(result * np.float32(1.0002) for result in graph(*inputs))

    with pytest.raises(VerificationError):
        verified(chain, backend=backend)(np.linspace(0, 1, 64, dtype=np.float32).reshape(8, 8))


def test_a_huge_element_does_not_hide_a_wrong_small_one(miscompile):
    def masked(x, mask):
        return np.tanh(x) - 0.25 + mask

    miscompile(np.subtract, np.add)
    with pytest.raises(VerificationError):
        verified(masked)(np.ones(2, np.float32), np.array([0, -1e10], np.float32))


def cancels(x):
    return (x - x.mean()).sum()


def chaotic(x):
    for _ in range(200):
        x = 3.9 * np.sin(np.pi * x) / 4
    return x


def long_columns(x):
    return np.tile(x * 0 + 0.1, (400, 1)).reshape(-1, 2).sum(axis=0)


def thresholds(x):
    return np.flatnonzero(np.log(np.exp(x)) > x), np.argmax(np.sin(x) ** 2 + np.cos(x) ** 2)


def fixed_point(x):
    trips = 0
    while np.any(np.abs(np.cos(x) - x) > 1e-7) and trips < 500:
        x, trips = np.cos(x), trips + 1
    return x, trips


def product(x):
    m = x.reshape(32, 32) - 0.5
    return np.linalg.solve(m @ m.T, m[0])


@pytest.mark.parametrize("function", [cancels, chaotic, long_columns, thresholds, fixed_point, product])
def test_magnified_rounding_is_no_alarm(function):
    x = np.random.default_rng(0).random(1024, np.float32)
    np.testing.assert_equal(verified(function)(x), function(x))


def test_effects_happen_once(capsys):
    stamped = []

    def stamp(x):
        stamped.append(x.copy())
        x += 1

    sot.register_op(stamp, infer=lambda x: None, writes="x")

    def step(x, view, history, rng, trips):
        scratch = np.empty(len(x))
        scratch[0] = 1.0
        for _ in range(trips):
            x += rng.random(len(x))
            view *= 0.5
            history.append(x * 2)
        stamp(x)
        sot.psdb.print(len(history))
        return x[::2], history[-1] + x, scratch[:1], scratch

    outcomes = []
    for function in (step, verified(step)):
        x, history, rng = np.arange(6.0), [], np.random.default_rng(1)
        *results, _ = function(x, x[::-2], history, rng, 40)
        assert np.shares_memory(results[0], x)
        outcomes.append((results, x, history, rng.random(), capsys.readouterr().out, stamped[:]))
        stamped.clear()
    np.testing.assert_equal(outcomes[1], outcomes[0])


def test_errors_and_warnings_are_the_plain_ones():
    def pick(x, indices):
        for i in indices:
            x[i] += 1
        return 1 / x

    function, x = verified(pick), np.zeros(3)
    with pytest.raises(IndexError, match="index 7"):
        function(x, np.array([0, 0, 7, 1]))
    assert x.tolist() == [2, 0, 0]
    with pytest.warns(RuntimeWarning, match="divide") as caught:
        function(x, np.array([0, 0, 0, 1]))
    assert len(caught) == 1


def test_copies_overlap_as_the_originals_do():
    base = np.arange(24.0).reshape(4, 6)
    frozen = np.broadcast_to(base[0], (2, 6))
    whole, same, part, repeated, (listed,) = copy_of((base, base, base.T[::-2], frozen, [base]))
    assert whole is same is listed and not np.shares_memory(whole, base)
    assert (part.strides, repeated.strides, repeated.flags.writeable) == (base.T[::-2].strides, (0, 8), False)
    whole += 1
    np.testing.assert_equal((part, repeated), (base.T[::-2] + 1, frozen + 1))
