"""Draws give NumPy's own stream and errors, and leave the generator as NumPy does."""

import copy
import pickle
import threading

import numpy as np
import pytest

import sot
from sot.backends.native.draws import generators, legacy, selftest
from sot.loopir.kernels import RunKernel
from sot.ops.numpy.draws import SHARES_BINOMIAL
from sot.passes.pipeline import optimise
from tests.frontend.differential import BACKENDS, observe
from tests.ops.native_calls import calls_python, cases, function_of
from tests.passes.harness import ALL_NATIVE, traced

OF_BOTH = cases("""
g.random() ## g.random((n, 2)) ## g.uniform(-f, f) ## g.uniform(size=n) ## g.normal() ## g.normal(v, f)
g.normal(v[:, None], w, (2, 4, 4)) ## g.normal(n, scale=v[1], size=3) ## g.standard_normal(n) ## g.exponential(f, 40)
g.standard_exponential(40) ## g.gamma(v, 2.0, (30, 4)) ## g.standard_gamma(f * 0) ## g.beta(v / 400, v, (30, 4))
g.beta(0.002, 0.003, 200) ## g.poisson(v * 30) ## g.poisson() ## g.lognormal(1, f, 9) ## g.laplace(f, 2, 9)
g.gumbel(size=9) ## g.logistic() ## g.chisquare(n, 9) ## g.f(n, 3, 9) ## g.geometric(w, (30, 4)) ## g.pareto(f, 9)
g.power(f, 9) ## g.rayleigh(f, 9) ## g.standard_cauchy(9) ## g.standard_t(n, 9) ## g.triangular(0, f, n, 9)
g.weibull(v, (9, 4)) ## g.normal(size=5000) ## g.normal(x[0], x[:, :1]) ## g.normal(size=0)
g.choice(n) ## g.choice(v) ## g.choice(v, (2, 3)) ## g.choice([3, 5, 8]) ## g.choice(4, p=w) ## g.choice(v, 50, p=w)
g.choice(4, p=w.astype(np.float32)) ## g.choice(2, p=[f / 2, 1 - f / 2]) ## g.choice(4, 9, p=w[::-1])
g.choice(300, 9, p=np.full(300, 1 / 300)) ## g.choice(n, 3, replace=False) ## g.choice(v, (2, 2), False)
g.shuffle(v) ## g.shuffle(x) ## g.shuffle(x[:, 1]) ## g.shuffle(x[::-1, :3]) ## g.shuffle(x[:, :0])
y = x.astype(np.int8)[:, :3]; g.shuffle(y); y ## g.permutation(n) ## g.permutation(v) ## g.permutation(x)
g.permutation([1, 2, n]) ## g.permutation(0) ## y = np.arange(375.0).reshape(5, 75).astype(np.int8); g.shuffle(y); y
""")
BINOMIALS = cases("g.binomial(n, w, (50, 4)) ## g.binomial(n * 90, 1 - w, (50, 4)) ## g.binomial(0, f)")
OF_GENERATORS = cases("""
g.integers(n) ## g.integers(-n, n, 9) ## g.integers(n, dtype=int) ## g.integers(0, 255, 9, np.uint8, True)
g.integers(-100, n, 9, np.int8) ## g.integers(2, size=40, dtype=bool) ## g.integers(2, dtype=bool)
g.integers(-2**63, 2**63 - 1, 3, endpoint=True) ## g.integers(-n, 2**31, dtype=np.int32) ## g.integers(1)
g.random(dtype=np.float32) ## g.standard_normal(n, np.float32) ## g.standard_exponential(n, "f4") ## g.choice(x)
g.choice(x, 2) ## g.vonmises(f, 2, 9) ## g.wald(f, 2) ## g.zipf(1 + f, 9) ## g.shuffle(x.T, axis=1)
""")
OF_RANDOM_STATES = cases("""
g.rand() ## g.rand(n, 2) ## g.randn() ## g.randn(3) ## g.random_sample(2) ## g.randint(n) ## g.randint(-n, n, 9)
g.randint(n, dtype=np.int16) ## g.randint(0, 2**40, 3, np.uint64)
""")
INVALID = cases("""
g.normal(0, -f) ## g.normal(0, -0.0 * f) ## g.normal(v, v - 1) ## g.normal(0, -f, 0) ## g.uniform(0, np.inf * f)
g.poisson(-f) ## g.poisson(f * 1e20) ## g.binomial(-n, f) ## g.binomial(n, 1 + f) ## g.beta(f, 0) ## g.gamma(-f)
g.geometric(0 * f) ## g.triangular(f, f, f) ## g.choice(4, p=w * 1.001) ## g.choice(4, p=w * [-1, 2, 1, 1])
g.choice(4, p=w * np.nan) ## g.choice(n, p=w) ## g.choice(n - 6) ## g.choice(n, 7, False) ## g.random(-n)
g.normal(v, 1, 3) ## g.normal(1j) ## g.random(f) ## g.normal(1, 2, 3, 4) ## g.shuffle(np.broadcast_to(v, (2, 4)))
""")
UNUSUAL = cases("""
g.normal(0, np.nan * f) ## g.uniform(f, 0) ## g.lognormal(1000, f, 3) ## g.normal(np.inf, np.inf * f, 9)
g.choice(4, p=w * (1 + 1e-8)) ## g.choice(4, 2, False, w) ## g.random(()) ## g.permutation(x[:, :0])
g.permutation(x.T) ## g.shuffle(x.T) ## g.choice(0, 0) ## g.normal(v[:0]) ## g.poisson(f * 4e18) ## g.permutation(-n)
""")
KINDS = {"Generator": np.random.default_rng, "RandomState": np.random.RandomState}
NATIVE = [
    *(("Generator", source) for source in OF_BOTH + BINOMIALS + OF_GENERATORS),
    *(("RandomState", source) for source in OF_BOTH + OF_RANDOM_STATES),
    *(("RandomState", source) for source in BINOMIALS if SHARES_BINOMIAL),
]
PARAMETERS = "g, n, f, v, w, x"


def arguments(generator):
    return (
        generator,
        6,
        0.7,
        np.array([0.3, 1.0, 2.5, 0.9]),
        np.array([0.1, 0.2, 0.3, 0.4]),
        np.arange(20.0).reshape(5, 4),
    )


def state_of(generator):
    is_legacy = isinstance(generator, np.random.RandomState)
    return pickle.dumps(generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state)


def run(function, generator):
    """All that three calls in a row show."""
    generator = copy.deepcopy(generator)
    seen = [observe(lambda *rest: function(generator, *rest), arguments(None)[1:]) for _ in range(3)]
    return seen, state_of(generator)


def check(function, generator, **options):
    translated = sot.symbolic_translate(function, **options)
    assert run(translated, generator) == run(function, generator)
    assert sot.stats(translated).translations and not sot.stats(translated).fallbacks


@pytest.mark.parametrize(("kind", "source"), NATIVE)
def test_a_draw_is_numpys_own_and_calls_no_python(kind, source):
    function = function_of(source, PARAMETERS)
    for backend in ("numpy", "native"):
        check(function, KINDS[kind](3), backend=backend, fullgraph=True)
    assert not calls_python(function, *arguments(KINDS[kind](3)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("source", INVALID + UNUSUAL)
def test_numpy_decides_on_unusual_parameters(kind, source):
    function = function_of(f"v[3] = g.standard_normal() ** 2; {source}", PARAMETERS)
    if source in INVALID:
        with pytest.raises((ValueError, TypeError, OverflowError)):
            function(*arguments(KINDS[kind](3)))
    for backend in ("numpy", "native"):
        check(function, KINDS[kind](3), backend=backend)


@BACKENDS
@pytest.mark.parametrize("source", ["g.integers(n, n)", "g.integers(n * 50, dtype=np.uint8)", "g.integers(n, 0, 0)"])
def test_numpy_decides_on_bounds(source, backend):
    check(function_of(source, PARAMETERS), np.random.default_rng(3), backend=backend)


def walk(g, n, f, v, w, x):
    position = 0.0
    for step in range(n * 50):
        if g.random() < f:
            position += g.normal(0, 2 - step / 120)  # The scale turns negative on the way.
        x[g.choice(5), g.choice(4, p=w)] = position
    return position


@BACKENDS
@pytest.mark.parametrize("kind", [np.random.Generator, np.random.RandomState])
@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
def test_an_error_in_a_loop_leaves_the_state_of_any_bit_generator_as_numpy_does(kind, bits, backend):
    check(walk, kind(getattr(np.random, bits)(5)), backend=backend, fullgraph=True)


@pytest.mark.parametrize("source", ["gamma(v, f", "beta(v / 2, w", "standard_t(v", "binomial(n * 20, w", "normal(v, w"])
def test_a_long_legacy_stream(source):
    function = function_of(f"[g.{source}, (1000, 4)) for _ in range(5)]", PARAMETERS)
    check(function, np.random.RandomState(1), fullgraph=True)


@pytest.fixture
def global_state():
    bits, state = np.random.get_bit_generator(), np.random.get_state(legacy=False)
    yield
    np.random.set_bit_generator(bits)
    np.random.set_state(state)


@BACKENDS
def test_the_global_generator_can_be_seeded_and_replaced(backend, global_state):
    def draws(n):
        return np.random.randn(), np.random.randint(n), np.random.choice(n, 2).sum()

    def program(n, bits):
        before = draws(n)
        np.random.seed(n)
        seeded = draws(n)
        np.random.set_bit_generator(bits)
        return before, seeded, draws(n)

    def outcomes(function):
        np.random.set_bit_generator(np.random.MT19937(0))
        return [(function(9, bits(1)), np.random.randn()) for bits in (np.random.PCG64, np.random.MT19937) * 2]

    assert outcomes(sot.symbolic_translate(program, backend=backend)) == outcomes(program)
    assert not calls_python(draws, 9)


@BACKENDS
def test_a_generator_that_is_made_in_the_graph(backend):
    function = function_of("r = np.random.default_rng(n); r.normal(v), r.integers(n)", PARAMETERS)
    check(function, np.random.default_rng(0), backend=backend, fullgraph=True)


def test_verifying_draws_only_once():
    check(function_of("g.shuffle(v); g.normal(v) + g.random()", PARAMETERS), np.random.default_rng(0), verify=True)


def test_a_draw_is_not_a_barrier():
    function = function_of("y = v * 2; g.random() * (y + 1)", PARAMETERS)
    graph = optimise(traced(function, *arguments(np.random.default_rng(0))), ALL_NATIVE)
    assert sum(isinstance(node.op, RunKernel) for node in graph.body.walk()) == 1


def test_a_draw_keeps_the_warnings_around_it():
    check(function_of("(v / 0).sum() + g.lognormal(1000, f)", PARAMETERS), np.random.default_rng(0), fullgraph=True)


@pytest.mark.parametrize("size", [None, 5000])
def test_a_draw_waits_for_the_lock(size):
    generator, drawn = np.random.default_rng(0), []
    draw = sot.symbolic_translate(lambda g: g.random(size), fullgraph=True)
    draw(np.random.default_rng(1))
    thread = threading.Thread(target=lambda: drawn.append(draw(generator)))
    with generator.bit_generator.lock:
        thread.start()
        thread.join(0.2)
        assert not drawn
    thread.join()
    np.testing.assert_array_equal(drawn[0], np.random.default_rng(0).random(size))
    assert generator.bit_generator.lock.acquire(blocking=False)


def test_threads_share_a_stream_with_no_sample_lost_or_repeated():
    @sot.symbolic_translate(fullgraph=True)
    def one_by_one(g, out):
        for i in range(len(out)):
            out[i] = g.random()

    generator, ours, theirs = np.random.default_rng(0), np.empty(400_000), []
    one_by_one(np.random.default_rng(1), ours)
    thread = threading.Thread(target=lambda: theirs.extend(generator.random(20_000) for _ in range(20)))
    thread.start()
    one_by_one(generator, ours)
    thread.join()
    expected = np.random.default_rng(0).random(800_000)
    np.testing.assert_array_equal(np.sort(np.concatenate([ours, *theirs])), np.sort(expected))


def test_a_draw_stays_a_call_where_the_layout_is_unknown(monkeypatch):
    monkeypatch.setattr(selftest, "_verdicts", {})
    monkeypatch.setattr(generators, "layout", lambda is_legacy: None)
    function = function_of("g.logistic(f, 3.25), g.gumbel(v, 3.25)", PARAMETERS)
    check(function, np.random.default_rng(0), fullgraph=True)
    assert calls_python(function, *arguments(np.random.default_rng(0)))


def test_a_sampler_that_differs_from_numpys_is_not_used(monkeypatch):
    monkeypatch.setattr(selftest, "_verdicts", {})
    monkeypatch.setitem(legacy.SAMPLES, "pareto", lambda stream, shape: stream.uniform())
    function = function_of("g.pareto(v)", PARAMETERS)  # No other test has this form, whose code is kept.
    check(function, np.random.RandomState(0), fullgraph=True)
    assert calls_python(function, *arguments(np.random.RandomState(0)))
