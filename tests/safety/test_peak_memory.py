"""A call's peak memory stays near the plain code's. With no slack allowed, small arrays go the way of large ones."""

import collections
import tracemalloc

import numpy as np
import pytest

import sot
from sot import primitives as p
from sot.analysis.liveness import arrays_made, last_uses
from sot.backends.native.lowering import entry
from sot.ir import footprint
from sot.ir.sizes import Expr, evaluate
from sot.primitives import lowered
from tests.ops.harness import assert_same

RATES = (0.5, 0.75, 1.25, 1.5, 1.75)
SIZE = 1 << 19


def invariants(x):
    total = 0.0
    for step in range(2 + int(x[0])):
        for rate in RATES:
            total += (np.exp(x * rate) - step).max()
    return total


def invariant_calls(x):
    total = 0.0
    for step in range(2 + int(x[0])):
        for rate in RATES:
            total += (np.sort(x * rate) - step).max()
    return total


def repeated_values(x):
    return [np.cumsum(x * rate).sum() for rate in RATES], [np.cumsum(x * rate).max() for rate in RATES]


def one_element_of_each(x):
    return [np.cumsum(x * rate)[-1] for rate in RATES]


def running_total(x):
    total = x * 0
    for rate in RATES:
        total = total + np.cumsum(x * rate)
    return total


def scaled_result(x):
    return np.sort(x) * 2 + 1


def rebound_in_a_branch(x):
    y = np.cumsum(x)
    if y[3] > 0:
        y = np.cumsum(y)
        y = np.cumsum(y)
    return y


def third_moments(x):
    rows = x.reshape(-1, 8)
    return np.einsum("ni,nj,nk->ijk", rows, rows, rows)


def quadratic_forms(x):
    rows = x.reshape(-1, 8)
    return np.einsum("ni,ij,nj->n", rows, rows[:8], rows)


def weighted_histogram(x):
    return np.histogram(x, 40_000, weights=x)


def counts_in_a_range(x):
    return np.histogram(x, 10, (0.25, 0.5))


def smoothed(x):
    return np.convolve(x, x[:8], "same")


def fully_convolved(x):
    return np.convolve(x, x[:5])


def centred(x):
    return np.fft.fftshift(x.reshape(-1, 2, 4).T, axes=(0, 2))


def rare_positions(x):
    return np.nonzero(x.reshape(-1, 8) > 0.99)


def column_variances(x):
    return x.reshape(-1, 8).var(axis=0)


def reordered(x):
    return np.asfortranarray(x.reshape(-1, 8))


def counted(x):
    return np.arange(len(x))


IN_ONE_STEP = [rare_positions, column_variances, reordered, counted]
SCHEDULED = [invariants, invariant_calls, repeated_values, one_element_of_each, running_total, scaled_result]
IN_STRIPS = [centred, third_moments, quadratic_forms, weighted_histogram, counts_in_a_range, smoothed, fully_convolved]


@pytest.fixture
def no_slack(monkeypatch):
    monkeypatch.setattr(footprint, "SLACK_BYTES", 0)


@pytest.fixture
def optimised(monkeypatch):
    """The graphs that go to LLVM, in order."""
    graphs, optimise = [], entry.optimise

    def recording(*args, **kwargs):
        graphs.append(optimise(*args, **kwargs))
        return graphs[-1]

    monkeypatch.setattr(entry, "optimise", recording)
    return graphs


def data(size=SIZE):
    return np.random.default_rng(0).random(size)


def traced_peak(function, x):
    """Of the arrays that NumPy allocates."""
    tracemalloc.start()
    try:
        function(x)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def planned_peak(region, ints=None):
    """The most bytes that an optimised region holds on the first trips of its loops, for an input of `SIZE`."""
    ints = collections.defaultdict(int, dict.fromkeys(region.params, SIZE)) if ints is None else ints
    last, alive, peak = last_uses(region), {}, 0
    for position, node in enumerate(region.nodes):
        inside = max((planned_peak(inner, ints) for inner in node.regions), default=0)
        if isinstance(node.op, p.Unwrap) and isinstance(node.operands[0], Expr):
            ints[node.result] = evaluate(node.operands[0], ints.__getitem__)
        if isinstance(node.op, p.Empty | p.Zeros | p.CallOut):
            alive |= {x: evaluate(footprint.bytes_of(x), ints.__getitem__) for x in arrays_made(node)}
        peak = max(peak, sum(alive.values()) + inside)
        alive = {x: count for x, count in alive.items() if last[x] > position}
    return peak


def checked(function, x, **options):
    captured = sot.symbolic_translate(function, fullgraph=True, **options)
    assert_same(captured(x), function(x), exact=False)
    assert sot.stats(captured).translations == 1
    return captured


@pytest.mark.parametrize("function", SCHEDULED + IN_STRIPS)
def test_native_code_plans_for_no_more_than_plain_takes(function, no_slack, optimised):
    x = data()
    checked(function, x)
    assert planned_peak(optimised[-1].body) <= 1.25 * traced_peak(function, x) + x.nbytes / 4


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("function", [*SCHEDULED, *IN_STRIPS, *IN_ONE_STEP, rebound_in_a_branch])
def test_the_numpy_back_end_takes_no_more_than_plain(function, dynamic, no_slack):
    x = data()
    captured = checked(function, x, backend="numpy", dynamic=dynamic)
    assert traced_peak(captured, x) <= 1.25 * traced_peak(function, x) + x.nbytes / 2


@pytest.mark.parametrize("function", [invariants, repeated_values])
def test_sizes_first_seen_small_get_a_frugal_version_when_they_grow(function, monkeypatch, optimised):
    monkeypatch.setattr(footprint, "SLACK_BYTES", 1 << 20)
    captured, x = checked(function, data(1000), dynamic=True), data()
    (lavish,) = optimised
    assert isinstance(lavish.body.nodes[0].op, lowered.Assume)
    assert_same(captured(x), function(x), exact=False)
    _, frugal = optimised
    assert planned_peak(frugal.body) <= 1.25 * traced_peak(function, x) + (1 << 20) < planned_peak(lavish.body)


@pytest.mark.parametrize("function", IN_STRIPS)
def test_strips_of_any_length_under_a_strict_errstate(function, no_slack):
    captured = sot.symbolic_translate(function, fullgraph=True, dynamic=True)
    with np.errstate(all="raise"):
        for size in (64, 65536 + 8, 3 * 65536):
            assert_same(captured(data(size)), function(data(size)), exact=False)


@pytest.mark.parametrize("dynamic", [None, True])
def test_zeros_that_are_mostly_untouched_are_not_filled(dynamic, optimised):
    def canvas(tile, side):
        out = np.zeros((side, side))
        out[: tile.shape[0], : tile.shape[1]] = tile
        return out

    captured = sot.symbolic_translate(canvas, fullgraph=True, dynamic=dynamic)
    captured(np.ones((3, 3)), 10)
    assert captured(np.ones((7, 8)), 5000)[6, 7] == 1
    assert [node.op for node in optimised[-1].body.walk() if isinstance(node.op, p.Empty | p.Zeros)] == [p.Zeros()]


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_an_array_that_a_call_keeps_is_not_overwritten(backend):
    sparse = pytest.importorskip("scipy.sparse")
    matrix, table = sparse.dia_array((data()[None], [0]), shape=(SIZE, SIZE)), data()
    cached = sot.register_op(lambda x: table, infer=np.empty_like, pure=True)
    doubled = sot.symbolic_translate(lambda a, x: (a.diagonal() * 2, cached(x) * 2), backend=backend, fullgraph=True)
    assert_same(doubled(matrix, data()), (data() * 2, data() * 2), exact=True)
    assert_same((matrix.diagonal(), table), (data(), data()), exact=True)
