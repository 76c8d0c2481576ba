"""A call of a Numba function stays in the graph, and does just what it does from Python."""

import math
import subprocess
import sys

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, agree, observe
from tests.ops.native_calls import calls_python, cases, function_of

numba = pytest.importorskip("numba")


@numba.njit
def times(a, b=3):
    return a * b


@numba.njit
def quotient(a, b):
    return a // b, (a / b, a > b, None)


@numba.njit(nogil=True)
def bump(x, at):
    x[at] += 1
    if x[at] > 30:
        raise ValueError("too large", x[at])


@numba.njit
def logarithm(a):
    return math.log(a)


@numba.njit("f8(f8)")
def declared(a):
    return a + 0.5


@numba.njit
def total(*parts):
    return sum(parts)


@numba.njit
def same(x):
    return x


@numba.njit
def tail(x):
    return x[1:]


@numba.njit
def pieces(x):
    return x[:, 1], x[1:, :-1], len(x)


@numba.njit
def backwards(x):
    return x[::-1]


@numba.njit
def complain(x):
    raise ValueError(x)


@numba.njit
def length(text):
    return len(text)


@numba.njit
def listed(n):
    return [n, n]


HELPERS = {name: value for name, value in globals().items() if isinstance(value, numba.core.registry.CPUDispatcher)}
DIRECT = cases("""
times(n, 2**62) ## times(f) ## times(b=f, a=n) ## times(np.float32(f), np.float32(3)) ## times(np.int8(n), n > 2)
times(f * 1j, np.complex64(2j)) ## quotient(n, 4) ## quotient(n, n - n) ## logarithm(f * 0), v + 1 ## declared(n)
bump(v, 2), v * 2 ## bump(x[:, 1], 1), x.sum() ## bump(x, (1, n - 4)) ## bump(x.T, (3, 1)) ## bump(x[4], 1); x + 1
total(f, f, f) ## y = v * 2; bump(y, 0); y + 1 ## y = v + 1; bump(v, 0); y + v
""")
THROUGH_PYTHON = cases("""
times(v, f) + 1 ## times(x.T, f) + 1 ## same(v) is v ## y = tail(v); y[0] = 7; v + 1 ## y = tail(v); v[1] = 7; y + 1
y = v * 2; z = tail(y); z += 1; y.sum() ## column, block, count = pieces(x); column[:] = count; block + 1, x + 1
y = backwards(v); y[0] = 9; v + 1 ## times(np.uint64(2**63), np.uint64(1)) ## complain(v * 2) ## length("four")
declared(np.float32(f)) ## same(np.broadcast_to(v, (2, 4))) + 1 ## same(x[::2, ::2]) * 2 ## tail(v[:1]) + 1
""")


def arguments():
    return 6, 0.75, np.arange(4.0), np.arange(20.0).reshape(5, 4) * 2


def compiled_function(source):
    function = function_of(source, "n, f, v, x", **HELPERS)
    observe(function, arguments())
    return function


@pytest.mark.parametrize("source", DIRECT + THROUGH_PYTHON)
def test_agrees_with_the_call_from_python(source):
    function = compiled_function(source)
    for backend in ("numpy", "native"):
        agree(function, arguments(), backend=backend)
    assert calls_python(function, *arguments()) == (source in THROUGH_PYTHON)


@pytest.mark.parametrize("source", ["listed(n)", "length([n, n])", "declared(v)", "times(np.float16(f))", "times()"])
def test_what_is_left_to_python(source):
    function, translated = compiled_function(source), sot.symbolic_translate(compiled_function(source))
    assert observe(translated, arguments()) == observe(function, arguments())


@BACKENDS
@pytest.mark.parametrize("verify", [False, True])
def test_an_error_in_a_loop_comes_after_the_write_and_only_once(backend, verify):
    def count_up(v, out):
        try:
            for i in range(200):
                bump(v, i % 4)
                out[i] = v.sum()
        except ValueError as error:
            return i, error.args

    given = np.arange(4.0), np.zeros(200)
    expected = observe(count_up, given)
    assert observe(sot.symbolic_translate(count_up, backend=backend, verify=verify), given) == expected


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    "odd",
    [{}, {50: 0.0}, {50: np.nan, 60: 0.0}, {40: 0.0, 50: 1e308, 60: -1.0}, {40: -1.0, 50: 7.0}, {40: 1e308, 50: 7.0}],
)
def test_a_loop_of_calls_warns_of_its_own_arithmetic_alone(odd, is_nested):
    def logarithms(v, out):
        for i in range(len(v)):
            out[i] = logarithm(v[i]) + v[i] * 4 + 1 // (int(v[i] == 7) - 1)

    def in_rounds(v, out):
        for _ in range(100):
            logarithms(v, out)
            out = out + 1 / (out[0] - 3)

    v, function = np.ones(100), in_rounds if is_nested else logarithms
    v[list(odd)] = list(odd.values())
    logarithm(1.0)
    agree(function, (v, np.zeros(100)), backend="native")


@BACKENDS
def test_numba_compiles_only_for_calls_that_happen(backend):
    used, unused = numba.njit(lambda a: a * a), numba.njit(lambda a: -a)

    @sot.symbolic_translate(backend=backend, fullgraph=True)
    def squares(v):
        result = 0.0
        for item in v:
            result += used(item) if item >= 0 else unused(item)
        return result

    v = np.arange(500.0)
    assert [squares(v) for _ in range(3)] == [(v * v).sum()] * 3
    assert (len(used.signatures), len(unused.signatures)) == (1, 0)
    assert sot.stats(squares).translations <= 4
    assert "<lambda>" in [node.op for node in sot.explain(squares, v).graphs[0].nodes]


def test_a_function_that_is_compiled_again_or_replaced():
    namespace = {"numba": numba, "STEP": 1}
    exec("@numba.njit\ndef step(a): return a + STEP\ndef twice(a): return step(step(a))", namespace)
    twice = sot.symbolic_translate(namespace["twice"], fullgraph=True)
    assert [twice(0) for _ in range(4)] == [2] * 4
    namespace["STEP"] = 10
    namespace["step"].recompile()
    assert twice(0) == 20
    namespace["step"] = times
    assert twice(2) == 18


def test_it_keeps_its_attributes():
    def uses(f):
        return times.py_func(f), times.__name__

    agree(uses, (0.5,))


def test_sot_does_not_import_numba():
    program = "import sot, sys; sot.symbolic_translate(lambda f: f(1))(abs); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
