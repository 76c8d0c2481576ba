"""The native convolution and pooling against the eager layers."""

import warnings

import numpy as np
import pytest

import sot
from sot import nn
from sot import primitives as p
from sot.backends import native
from sot.loopir.kernels import RunKernel
from sot.nn import functional
from sot.primitives.lowered import Parallel
from tests.nn.checks import THOROUGH, assert_matches, in_mode, noise, operations, randomised


def compiled(function, **options):
    """The translated function, and the list that collects what became of each graph."""
    described = []

    def backend(graph):
        run = native.compile_graph(graph._graph)
        described.append(native.describe(run))
        return run

    return sot.symbolic_translate(function, backend=backend, fullgraph=True, **options), described


def blocks(description):
    """For each loop over blocks, the last operation of each of its kernels."""
    loops = (node for node in description.graph.body.walk() if isinstance(node.op, Parallel))
    return [[each.origins[-1].op.name for each in loop.walk() if isinstance(each.op, RunKernel)] for loop in loops]


@pytest.mark.parametrize("seed", range(200 if THOROUGH else 8))
def test_any_geometry(seed):
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return tuple(rng.integers(low, high, 2, endpoint=True).tolist())

    dtype, groups, kernel, dilation = (
        (np.float32, np.float64)[seed % 2],
        int(rng.integers(1, 4)),
        pair(1, 4),
        pair(1, 2),
    )
    channels, filters = (groups * size for size in pair(1, 19))
    window = kernel, pair(1, 3), pair(0, np.array(kernel) // 2)
    layers = (
        nn.Conv2d(channels, filters, kernel, pair(1, 3), pair(0, 3), dilation, groups, dtype=dtype),
        nn.MaxPool2d(*window, dilation, ceil_mode=seed % 3 == 0),
        nn.AvgPool2d(*window, ceil_mode=seed % 3 == 1, count_include_pad=seed % 4 < 2),
    )
    run, described = compiled(lambda x: [layer(x) for layer in layers], dynamic=seed % 4 == 3)
    for _ in range(4 if seed % 4 == 3 else 1):
        x = noise(int(rng.integers(1, 4)), channels, *pair(7, rng.choice([8, 40])), dtype=dtype)
        assert_matches(run(x), [layer(x) for layer in layers])
    assert described and not any(isinstance(n.op, p.CallOut) for each in described for n in each.graph.body.walk())


def test_every_size_of_output_with_few_translations():
    layer = nn.Conv2d(3, 9, 3, padding=1)
    run = in_mode("native", layer)
    for batch, height, width in [(2, 3, 4), *((2 + n % 3, 2, n) for n in range(2, 60)), (3, 90, 90), (700, 5, 5)]:
        x = noise(batch, 3, height, width)
        assert_matches(run(x), layer(x))
    assert sot.stats(run).translations <= 3


@pytest.mark.parametrize("shape", [(0, 5, 5), (1, 1, 1), (1, 1, 3), (1, 7, 7), (2, 29, 30)], ids=str)
def test_deep_filters_in_blocks(shape):
    layer, x = nn.Conv2d(130, 20, 3, padding=1), noise(shape[0], 130, *shape[1:])
    assert_matches(in_mode("native", layer)(x), layer(x))


@pytest.mark.parametrize(
    ("images", "channels", "size", "filters"), [(1, 5, 70, 10), (2, 40, 9, 70), (9, 1, 40, 6)], ids=["y", "f", "n"]
)
def test_each_axis_that_the_threads_divide(images, channels, size, filters):
    def both(x, weight):
        y, pull = sot.vjp(lambda weight: functional.conv2d(x, weight, padding=1), weight)
        return np.maximum(y, 0), *pull(y)

    x, weight = noise(images, channels, size, size, dtype=float), noise(filters, channels, 3, 3, dtype=float)
    run, described = compiled(both)
    assert_matches(run(x, weight), in_mode("numpy", both)(x, weight))
    assert any("sum" in names for names in blocks(described[0]))


def test_a_window_that_is_the_whole_image():
    layers = nn.Conv2d(40, 30, (3, 2), stride=2), nn.MaxPool2d((3, 2)), nn.AvgPool2d((3, 2), ceil_mode=True)
    run = in_mode("native", lambda x: [layer(x) for layer in layers])
    for x in (noise(5, 40, 3, 2), noise(1, 40, 2, 3).swapaxes(2, 3)):
        assert_matches(run(x), [layer(x) for layer in layers])


def test_operands_of_any_layout_and_dtype():
    def both(x, weight):
        return functional.conv2d(x, weight, padding=1), functional.max_pool2d(x, 2)

    run, x, weight = in_mode("native", both), noise(2, 3, 8, 16), noise(8, 3, 3, 3)
    for args in [
        (np.asfortranarray(x), np.asfortranarray(weight)),
        (x[:, ::-1, :, ::2], weight[..., ::-1]),
        (x, weight.astype(np.float64)),
        ((x * 9).astype(np.int32), (weight * 9).astype(np.int32)),
    ]:
        results, expected = run(*args), both(*args)
        assert_matches(results, expected)
        assert [each.strides for each in results] == [each.strides for each in expected]


def test_infinities_and_nans_stay_in_their_windows_and_warn_of_nothing():
    def three(x, weight):
        return functional.conv2d(x, weight), functional.max_pool2d(x, 3, 2, 1), functional.avg_pool2d(x, 2)

    x, weight = noise(1, 1, 9, 9), np.abs(noise(8, 1, 3, 3))
    x[0, 0, 0, 8], x[0, 0, 1, 0], x[0, 0, 8, 8], x[0, 0, 5, 4] = np.inf, -np.inf, -np.inf, np.nan
    with np.errstate(all="ignore"):
        expected = three(x, weight)
    with warnings.catch_warnings(action="error"):
        assert_matches(in_mode("native", three)(x, weight), expected)


def test_an_overflow_warns():
    x = np.full((1, 1, 9, 9), 1e30, np.float32)
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert np.isinf(in_mode("native", lambda x: functional.conv2d(x, x[:, :, :3, :3]))(x)).all()


def test_norm_shortcut_and_activation_are_the_epilogue():
    convolution, norm = nn.Conv2d(8, 8, 3, padding=1), randomised(nn.BatchNorm2d(8)).eval()

    def block(x, limit):
        return np.minimum(limit, functional.relu(x - norm(convolution(x))))

    (run, described), x = compiled(block), noise(16, 8, 30, 30)
    result = run(x, 0.75)
    assert [names[-2:] for names in blocks(described[0]) if "sum" in names] == [["sum", "minimum"]]
    assert_matches(result, block(x, 0.75))
    # Fusing changes no bit: the steps are rounded one by one.
    convolved = in_mode("native", convolution)(x)
    np.testing.assert_array_equal(result, np.minimum(0.75, functional.relu(x - norm(convolved))))


def test_the_epilogue_stops_at_a_second_use_a_write_or_another_shape():
    weight = noise(8, 8, 1, 1)

    def awkward(x):
        kept, before, other = (functional.conv2d(x, weight * n) for n in (1, 2, 3))
        rows = other * x[0, 0, 0]
        x += 1
        return kept, kept + 1, before * x, rows

    x = noise(1, 8, 9, 9)
    assert_matches(in_mode("native", awkward)(x.copy()), awkward(x.copy()))


def test_in_loops():
    layer = nn.Conv2d(8, 8, 3, padding=1)

    def repeated(x, out, steps):
        for n in range(len(x)):
            out[n] = functional.max_pool2d(layer(x[n]), 2)
        for _ in range(steps):
            x = functional.relu(layer(x)) + x
        return x, out

    x, out = noise(70, 8, 12, 12), np.zeros((70, 8, 6, 6), np.float32)
    run = sot.symbolic_translate(repeated, fullgraph=True, dynamic=True)
    assert_matches(run(x, out.copy(), 3), repeated(x, out.copy(), 3))


def test_they_are_single_operations_that_mean_the_eager_layer():
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.MaxPool2d(2), nn.AvgPool2d(2)), noise(1, 3, 12, 12)
    assert operations(model, x) == ["conv2d", "max_pool2d", "avg_pool2d"]
    np.testing.assert_array_equal(in_mode("numpy", model)(x), model(x))


def test_an_image_that_shrinks_below_the_window_raises_the_real_error():
    run = sot.symbolic_translate(nn.Conv2d(3, 8, 3), dynamic=True)
    run(noise(2, 3, 9, 8))
    with pytest.raises(ValueError, match=r"window of \(3, 3\) does not fit an image of \(2, 8\)"):
        run(noise(2, 3, 2, 8))
