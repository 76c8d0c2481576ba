"""Exported models, run in onnxruntime, against plain Python."""

import math
import os

import numpy as np
import onnx
import onnxruntime
import pytest

from benchmarks.programs.models import random_gpt2
from examples import gpt2, resnet
from sot import InputSpec, export_onnx, grad, nn

ROWS = InputSpec([None, 4])
RNG = np.random.default_rng(0)
WEIGHT = RNG.standard_normal((4, 6), dtype=np.float32)


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, dtype=np.float32)


class Exported:
    def __init__(self, function, folder, specs):
        path = folder / "model.onnx"
        export_onnx(function, path, specs)
        self.model = onnx.load(path)
        onnx.checker.check_model(self.model, full_check=True)
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        self.session = onnxruntime.InferenceSession(str(path), options)

    def __call__(self, *arrays):
        names = [each.name for each in self.session.get_inputs()]
        return self.session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))

    @property
    def operators(self):
        return {node.op_type for node in self.model.graph.node}

    def uses_anywhere(self, operator):
        return f'op_type: "{operator}"' in str(self.model.graph)

    def assert_gives(self, expected, *arrays, tolerance=2e-5):
        expected = list(expected) if isinstance(expected, tuple | list) else [expected]
        for have, want in zip(self(*arrays), map(np.asarray, expected), strict=True):
            assert (have.dtype, have.shape) == (want.dtype, want.shape)
            if want.dtype.kind == "f":
                limit = max(tolerance, 2 * float(np.finfo(want.dtype).eps))
                np.testing.assert_allclose(have, want, rtol=limit, atol=limit)
            else:
                np.testing.assert_array_equal(have, want)


def test_gpt2(tmp_path):
    model = random_gpt2(blocks=2, width=16, heads=2, vocabulary=50, positions=32)
    exported = Exported(gpt2.forward, tmp_path, [model, InputSpec([None], "int64")])
    assert [(each.name, each.shape) for each in exported.session.get_inputs()] == [("tokens", ["tokens_0"])]
    assert sum(math.prod(each.dims) == 50 * 16 for each in exported.model.graph.initializer) == 1
    assert "MatMul" in exported.operators
    for length in (1, 5, 32):
        tokens = RNG.integers(0, 50, length)
        exported.assert_gives(gpt2.forward(model, tokens.tolist()), tokens)
    with pytest.raises(Exception, match="requires"):
        exported(np.zeros(33, np.int64))


def test_resnet(tmp_path):
    network = resnet.ResNet18(classes=10, width=8).eval()
    exported = Exported(network, tmp_path, [InputSpec([None, 3, 64, 64], name="images")])
    assert {"Conv", "MaxPool"} <= exported.operators
    assert exported.session.get_outputs()[0].shape == ["images_0", 10]
    for batch in (1, 3):
        exported.assert_gives(network(noise(batch, 3, 64, 64)), noise(batch, 3, 64, 64), tolerance=1e-4)


LAYERS = {
    "grouped": lambda: nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2),
    "max": lambda: nn.MaxPool2d(3, 2, 1),
    "max_ceil": lambda: nn.MaxPool2d(2, 2, 1, ceil_mode=True),
    "average": lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "average_ceil": lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True),
    "head": lambda: nn.Sequential(nn.BatchNorm2d(4), nn.GELU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_with_open_image_sizes(name, tmp_path):
    layer = LAYERS[name]().eval()
    exported = Exported(layer, tmp_path, [InputSpec([None, 4, None, None])])
    for shape in ((1, 4, 7, 8), (3, 4, 10, 5)):
        exported.assert_gives(layer(noise(*shape)), noise(*shape))


@pytest.mark.parametrize("seed", range(400 if os.environ.get("SOT_TEST_ALL") else 12))
def test_windows_of_any_geometry_keep_nans_and_infinities(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return tuple(rng.integers(low, high, 2, endpoint=True).tolist())

    kernel, is_open, ceil = pair(1, 4), seed % 2, seed % 3 < 2
    window = (kernel, pair(1, 4), pair(0, np.array(kernel) // 2)) if seed else (2, 2, 1)
    layers = (
        nn.MaxPool2d(*window, pair(1, 2) if seed else 1, ceil_mode=ceil),
        nn.AvgPool2d(*window, ceil, count_include_pad=seed % 4 < 2),
        nn.Sequential(nn.Conv2d(16, 16, *window, padding_mode=("zeros", "reflect")[seed % 5 == 1]), nn.ReLU()),
    )
    x = noise(2, 16, *(pair(7, 12) if seed else (5, 5))).astype(np.float16 if seed % 7 == 3 else np.float32)
    x[0, 0, 2, 3], x[0, 1], x[0, 2, 0, 0] = np.nan, -np.inf, np.inf
    spec = InputSpec([None, 16, None, None] if is_open else x.shape, x.dtype)
    with np.errstate(invalid="ignore"):
        expected = [layer(x) for layer in layers]
    Exported(lambda x: [layer(x) for layer in layers], tmp_path, [spec]).assert_gives(expected, x)


def test_the_gradient_of_a_convolutional_network(tmp_path):
    def loss(weight, x):
        hidden = nn.functional.relu(nn.functional.conv2d(x, weight, None, (2, 1), 1, (1, 2), groups=2))
        return np.mean(nn.functional.avg_pool2d(nn.functional.max_pool2d(hidden, 2, 2, 1, ceil_mode=True), 2) ** 2)

    slopes, arrays = grad(loss, (0, 1)), (noise(4, 2, 3, 2), noise(3, 4, 10, 9))
    exported = Exported(lambda weight, x: slopes(weight, x), tmp_path, [*map(InputSpec.from_numpy, arrays)])
    exported.assert_gives(slopes(*arrays), *arrays)


def test_attention(tmp_path):
    attention = nn.MultiheadAttention(8, 2).eval()
    exported = Exported(attention, tmp_path, [InputSpec([None, None, 8])] * 3)
    for queries, keys, batch in ((5, 3, 2), (1, 4, 1), (2, 2, 7)):
        arrays = noise(queries, batch, 8), noise(keys, batch, 8), -noise(keys, batch, 8)
        exported.assert_gives(attention(*arrays), *arrays)


def newton(x):
    guess, steps = np.abs(x) + 1, 0
    while np.abs(guess * guess - np.abs(x)).max() > 1e-3:
        guess = (guess + np.abs(x) / guess) / 2
        steps += 1
    return guess, steps


def branch(x):
    y = x * 2 if x.sum() > 0 else -x
    return y + 1


def early_return(x):
    if x[0, 0] > 0:
        return x[:1]
    return x * 3


def branch_on_size(x):
    return x * 2 if len(x) > 66 else x - 1 if len(x) > 3 else x


def running_sum(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] += y[i - 1]
    return y


def scalar_loops(x):
    best, where, out = -math.inf, -1, np.zeros(len(x))
    for i in range(len(x)):
        for j in range(4):
            value = float(x[i, j])
            if value < -1:
                continue
            out[i] += math.sqrt(abs(value)) + i // 2 - j % 3
            if value > best:
                best, where = value, i * 4 + j
        if best > 1.5:
            break
    return best, where, out


def growing(x):
    rows = x[:1]
    while np.abs(rows).sum() < 20:
        rows = np.concatenate([rows, rows * 1.5])
    return rows


def swapping(x):
    now, then = x.copy(), x.copy()
    for _ in range(len(x)):
        then[:, 1:-1] = (now[:, 2:] + now[:, :-2]) / 2
        now, then = then, now
    return now


def writes_through_views(x):
    y = x + 1
    first, flat = y[0], y.reshape(-1)
    y.T[::-2] *= 2
    flat[1] = 7
    y[y < 0] = 0
    y[:, [0, 2]] = x[:, :2]
    y[y > 2] = -y[y > 2]
    np.add.at(y, (np.array([0, 0]), np.array([1, 1])), np.float32(1.5))
    return first, y


def loops_on_sizes(x):
    rows, total, i = x[:1], x[0], 0
    while i < len(x):
        total, i = total * 0.5 + x[i], i + 1
    while len(rows) < 3 * len(x):
        rows = np.concatenate([rows, rows * 0.5])
    return total, rows


def write_in_branch(x):
    y = x * 1
    if x.mean() > 0:
        y[-1] = 0
    return y


PROGRAMS = [
    *(newton, branch, early_return, branch_on_size, running_sum, scalar_loops, growing, swapping),
    *(writes_through_views, write_in_branch, loops_on_sizes),
    lambda x: gpt2.softmax(gpt2.gelu(x @ WEIGHT)),
    lambda x: (x.var(axis=0), x.mean(), x.prod(axis=1), x.min(axis=(0, 1), keepdims=True), x.cumsum(axis=0)),
    lambda x: (x.argmax(axis=1), x.argmin(), (x > 0).any(axis=0), (x > -1).all(axis=1), (x > 0).sum()),
    lambda x: (x[::-1, 1::2], x[-1], x[1:], x[:3, None, 2], x[:-2], x.T.reshape(-1), x),
    lambda x: (x[x > 0], x[x[:, 0] > 0], np.nonzero(x > 0)[1], x[np.arange(len(x)), x.argmax(axis=1)]),
    lambda x: (np.where(x > 0, x, 0), np.clip(x, -0.5, 0.5), np.tril(x), np.roll(x, 1, axis=0), np.pad(x, 1)),
    lambda x: (np.diagonal(x), np.lib.stride_tricks.sliding_window_view(x, 2, axis=1), np.tile(x, (2, 2))),
    lambda x: (np.einsum("ij,ik->jk", x, x), x[0] @ x[0], np.outer(x[:, 0], x[0]), np.linalg.norm(x, axis=1)),
    lambda x: (np.ones_like(x), np.full((len(x), 2), 3), np.eye(len(x)), np.broadcast_to(x[0], x.shape), len(x) / 2),
    lambda x: (x + np.eye(*x.shape), np.eye(len(x), 2, -1), np.eye(400, 3, 1)),
    lambda x: (x.astype(np.int8) * 100, x.astype(np.float16) + 1, (x > 0) + (x < -1), np.stack([x, x * 2], axis=1)),
]


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__.strip("<>"))
def test_programs(function, tmp_path):
    exported = Exported(function, tmp_path, [ROWS])
    for rows in (1, 2, 7, 70):
        for x in (noise(rows, 4), -noise(rows, 4)):
            exported.assert_gives(function(x), x)


def test_control_flow_is_onnxs_own(tmp_path):
    assert Exported(newton, tmp_path, [ROWS]).uses_anywhere("Loop")
    assert "If" in Exported(branch, tmp_path, [ROWS]).operators


FLOAT_UFUNCS = """add subtract multiply divide floor_divide remainder fmod maximum minimum fmax fmin copysign
hypot arctan2 logaddexp less equal not_equal greater_equal logical_and logical_xor logical_not
negative absolute sign square sqrt cbrt
reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh
floor ceil rint trunc isnan isinf isfinite signbit degrees radians"""
INTEGER_UFUNCS = """add subtract multiply divide floor_divide remainder fmod maximum minimum bitwise_and bitwise_or
bitwise_xor invert left_shift right_shift less equal negative absolute sign square isnan logical_or"""


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int32", "int64"])
def test_ufuncs_on_special_values(dtype, tmp_path):
    is_float = dtype == "float32"
    ufuncs = [getattr(np, name) for name in (FLOAT_UFUNCS if is_float else INTEGER_UFUNCS).split()]
    floats = [0, -0.0, 1e-6, 0.3, -0.5, 1, -1, 2.5, -7, np.inf, -np.inf, np.nan]
    values = np.array(floats if is_float else [0, 1, -1, 2, -3, 7, 63, 64, 127, -128]).astype(dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))

    def apply_all(a, b):
        return [ufunc(a, b) if ufunc.nin == 2 else ufunc(a) for ufunc in ufuncs]

    found = Exported(apply_all, tmp_path, [InputSpec([None], dtype)] * 2)(a, b)
    with np.errstate(all="ignore"):
        for ufunc, have, want in zip(ufuncs, found, apply_all(a, b), strict=True):
            assert have.dtype == want.dtype
            if want.dtype.kind == "f":
                np.testing.assert_allclose(have, want, rtol=2e-5, atol=1e-7, err_msg=ufunc.__name__)
            else:
                np.testing.assert_array_equal(have, want, err_msg=ufunc.__name__)


def test_reductions_keep_nan(tmp_path):
    def extremes(x):
        return x.max(axis=1), x.min(), x.argmax(axis=1), x.argmin(axis=1), np.nanmax(x), np.nanmin(x, axis=0)

    x = noise(3, 4)
    x[1, 2] = np.nan
    Exported(extremes, tmp_path, [ROWS]).assert_gives(extremes(x), x)


def test_nested_specs_numbers_and_named_results(tmp_path):
    def score(batch, steps, rate):
        x = batch["x"]
        for _ in range(steps):
            x = x * rate + batch["pair"][1]
        return {"scores": x, "count": steps + 1, "nothing": None}

    exported = Exported(score, tmp_path, [{"x": ROWS, "pair": ("unused", InputSpec([4], name="bias"))}, int, float])
    assert [each.name for each in exported.session.get_inputs()] == ["batch_x", "bias", "steps", "rate"]
    assert [each.name for each in exported.session.get_outputs()] == ["scores", "count"]
    for steps in (-1, 0, 5):
        expected = score({"x": noise(3, 4), "pair": (0, noise(4))}, steps, 0.5)
        exported.assert_gives([expected["scores"], expected["count"]], noise(3, 4), noise(4), steps, 0.5)


def test_what_raises_in_python_fails_in_the_model(tmp_path):
    def root(x):
        if x.min() < 0:
            raise ValueError(f"negative: {x.min()} among {len(x)} rows")
        return np.sqrt(x)

    exported = Exported(root, tmp_path, [ROWS])
    exported.assert_gives(root(np.abs(noise(2, 4))), np.abs(noise(2, 4)))
    with pytest.raises(Exception, match=r"requires what test_export_agrees\.py:\d+ needs"):
        exported(noise(2, 4))


def test_a_loop_over_many_objects_is_written_out(tmp_path):
    class Step:
        def __init__(self, gain):
            self.gain = gain

    steps = [Step(1 + n / 100) for n in range(40)]

    def chain(x):
        for step in steps:
            x = np.tanh(x * step.gain)
        return x

    Exported(chain, tmp_path, [ROWS]).assert_gives(chain(noise(3, 4)), noise(3, 4))
