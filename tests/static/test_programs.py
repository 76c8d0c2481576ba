"""Static programs, against the same code on real arrays."""

import threading
import traceback

import numpy as np
import pytest

import sot
from examples import gpt2, resnet
from sot import nn, static

WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3) / 7


@pytest.fixture(autouse=True)
def program():
    with static.program_guard(static.Program()) as made:
        yield made


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, dtype=np.float32)


def assert_same_as_plain(function, shape=(None, 4), *, sizes=(3, 1, 6), backend="numpy", plain=None, breaks=0):
    built = function(static.data("x", shape))
    variables = list(built) if isinstance(built, tuple | list) else [built]
    executor = static.Executor(backend=backend)
    for size in sizes:
        x = noise(*(size if each is None else each for each in shape))
        expected = (plain or function)(x.copy())
        fed = x.copy()
        results = executor.run(feed={"x": fed}, fetch_list=variables)
        np.testing.assert_array_equal(fed, x)
        for variable, have, want in zip(
            variables, results, expected if built is not variables[0] else [expected], strict=True
        ):
            assert type(have) is np.ndarray
            np.testing.assert_allclose(have, want, rtol=1e-4, atol=1e-5, strict=True)
            assert variable.dtype == have.dtype
            assert all(said in (-1, size) for said, size in zip(variable.declared_shape, have.shape, strict=True))
    stats = executor.stats()
    assert (stats.calls, stats.breaks, stats.fallbacks) == (len(sizes), breaks, 0)


def augmented(x):
    y = x * 2
    y += np.ones(4)
    y /= 3
    return y


@sot.symbolic_translate
def doubled_until_large(x):
    x[0] += 1
    while np.abs(x).sum() < 100:
        x = x * 2
    return x + np.arange(len(x))[:, None]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (1 - x, x**2, -x, abs(x), 2 / x, x // 0.3, x % 2, (x > 0) & (x < 1), x == x, WEIGHT.T @ x.T),
        lambda x: (np.maximum(x, 0), np.add.reduce(x, axis=1), np.multiply.outer(x[0], x[0]), np.float32(2) * x),
        lambda x: (x.sum(), x.mean(axis=0, keepdims=True), x.argmax(axis=1), x.astype("int8"), np.var(x, axis=-1)),
        lambda x: (x[0], x[1:, ::-1], x[..., None], x[x > 0], x[:, [0, 2]], x[0, 0], x[np.argmax(x[:, 0])], x),
        lambda x: (*np.split(x, 2, axis=1), np.concatenate([x, x * 2]), np.stack((x, x)), np.where(x > 0, x, 0)),
        lambda x: (x.reshape(x.shape[0], 2, -1), x.reshape(x.shape[0] * 2, 2), x.sum(0) / x.shape[0], x * x.size),
        lambda x: (np.arange(x.shape[0], like=x), x[: x.shape[0] // 2], x * x.shape[0] ** -0.5, np.zeros_like(x)),
        lambda x: (np.sort(x, axis=1), np.linalg.inv(x.T @ x + np.eye(4)), np.einsum("ij,jk->ik", x, WEIGHT)),
        lambda x: np.linalg.slogdet(x.T @ x + np.eye(4)),
        lambda x: np.linalg.qr(x),
        sot.symbolic_translate(lambda x: x if len(x) > 3 else x[:, :2]),
        sot.symbolic_translate(lambda x: np.linalg.svd(x, compute_uv=False)),
        augmented,
        doubled_until_large,
    ],
)
def test_numpy_code_builds_a_program(function):
    assert_same_as_plain(function)


def test_native_code_serves_every_size_from_one_compilation():
    assert_same_as_plain(lambda x: gpt2.softmax(gpt2.gelu(x @ WEIGHT)), sizes=(8, 1, 2, 64), backend="native")
    assert static.Executor().stats().translations == 1


def test_a_whole_network_builds_a_program():
    assert_same_as_plain(resnet.ResNet18(classes=5, width=4).eval(), (None, 3, 32, 32), sizes=(2, 1))


def test_layers_keep_their_weights_and_state():
    embedding, norm, dropout = nn.Embedding(5, 4), nn.BatchNorm2d(1), nn.Dropout(0.5)
    ids = static.data("ids", [None], "int64")
    vectors = embedding(ids)
    normalised, dropped = norm(vectors[:, None, None]), dropout(np.ones_like(vectors))
    assert (vectors.shape, normalised.shape) == ((-1, 4), (-1, 1, 1, 4))
    assert norm.state_dict()["num_batches_tracked"] == 0
    executor, feed = static.Executor(backend="numpy"), {"ids": np.arange(40) % 5}
    embedding.load_state_dict({"weight": noise(5, 4)})
    np.testing.assert_array_equal(executor.run(feed=feed, fetch_list=[vectors])[0], noise(5, 4)[feed["ids"]])
    assert norm.state_dict()["num_batches_tracked"] == 0
    first, second = (executor.run(feed=feed, fetch_list=[dropped, normalised])[0] for _ in range(2))
    assert (first != second).any()
    assert norm.state_dict()["num_batches_tracked"] == 2


INDICES = [
    *(0, -1, (0, 1), slice(1, None), (slice(None), slice(None, None, -2)), ..., (..., 0), (None, 0), [0], ()),
    *(([0, 0], [1, 3]), (slice(None), [True, False, True, False]), (0, np.array([3, 0])), np.array(0), True),
    *(lambda x: x > 0, lambda x: x[:, 0] > 0, lambda x: (x.argmax(axis=0), 1), lambda x: slice(x.shape[0] - 1, None)),
]


@pytest.mark.parametrize("index", INDICES)
def test_setitem(index):
    def plain(x):
        changed = [x.copy(), x.copy()]
        for y, value in zip(changed, (7, x.max()), strict=True):
            y[index(x) if callable(index) else index] = value
        return *changed, x

    def functional(x):
        return *(static.setitem(x, index(x) if callable(index) else index, value) for value in (7, x.max())), x

    assert_same_as_plain(functional, plain=plain)
    for have, want in zip(functional(noise(3, 4)), plain(noise(3, 4)), strict=True):
        np.testing.assert_array_equal(have, want)


def test_constants_can_be_indexed_and_written_by_variables():
    ids = static.data("ids", [None], "int64")
    looked_up, marked = static.constant(WEIGHT)[ids], static.setitem(np.zeros(4), ids, 1)
    results = static.Executor(backend="numpy").run(feed={"ids": [3, 0]}, fetch_list=[looked_up, marked])
    np.testing.assert_array_equal(results[0], WEIGHT[[3, 0]])
    assert results[1].tolist() == [1, 0, 0, 1]


def test_only_what_is_fetched_is_computed(program):
    x, matrix = static.data("x", [2]), static.data("matrix", [2, 2])
    doubled, inverse = x * 2, np.linalg.inv(matrix)
    doubled.name = "doubled"
    executor, feed = static.Executor(), {"x": np.ones(2, np.float32), "matrix": np.zeros((2, 2), np.float32)}
    for fetch_list in ([doubled], ["doubled"], doubled):
        for given in (feed, {"x": [1, 1]}):
            assert static.Executor().run(program, given, fetch_list)[0].tolist() == [2, 2]
    assert executor.stats(program).translations == 1
    assert executor.run(program) == []
    with pytest.raises(np.linalg.LinAlgError) as caught:
        executor.run(program, feed, [inverse])
    assert any(
        "np.linalg.inv(matrix)" in frame.line for frame in traceback.extract_tb(caught.tb) if frame.name == "program"
    )


@pytest.mark.parametrize(
    ("feed", "error", "text"),
    [
        ({}, ValueError, "missing feed.*'x'"),
        ({"x": noise(1, 4), "z": 1}, ValueError, r"unknown feed 'z'.*\['x'\]"),
        ({"z": noise(1, 4)}, ValueError, "unknown feed 'z'"),
        ({"x": noise(2, 3)}, ValueError, r"'x'.*\(-1, 4\).*\(2, 3\)"),
        ({"x": np.ones((2, 4))}, TypeError, "'x'.*float32.*float64"),
        ({"x": [[1j] * 4]}, TypeError, "'x'.*complex128"),
        ({"x": [[1], [1, 2]]}, ValueError, "'x'"),
        ({"x": None}, TypeError, "'x'.*None"),
        ([noise(1, 4)], TypeError, "feed must be a dict"),
    ],
)
def test_a_bad_feed_is_named(feed, error, text):
    y, executor = static.data("x", [None, 4]) + 1, static.Executor(backend="numpy")
    for _ in range(2):
        with pytest.raises(error, match=text):
            executor.run(feed=feed, fetch_list=[y])
        executor.run(feed={"x": noise(1, 4)}, fetch_list=[y])


def elsewhere():
    with static.program_guard(static.Program()):
        return static.data("x", [4])


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (lambda x: static.data("x", [1]), ValueError, "already has.*'x'"),
        (lambda x: static.data("y", [2, -2]), ValueError, r"shape\[1\].*-2"),
        (lambda x: static.data("y", [2], lod_level=1), ValueError, "lod_level"),
        (lambda x: static.data(1, [2]), TypeError, "name"),
        (bool, TypeError, "`x` has no value.*bool"),
        (lambda x: max(x.sum(), 0), TypeError, "bool"),
        (np.asarray, TypeError, "no value"),
        (len, TypeError, "length of `x`"),
        (lambda x: range(x.shape[0]), TypeError, "no value"),
        (lambda x: x.__setitem__(0, 1), TypeError, "setitem"),
        (lambda x: np.exp(x, out=x), TypeError, "in place"),
        (lambda x: x.fill(0), TypeError, "in place"),
        (lambda x: x.T.sort(), TypeError, "in place"),
        (lambda x: np.copyto(WEIGHT[:, 0], x[0]), TypeError, "in place"),
        (lambda x: x + WEIGHT, ValueError, "broadcast"),
        (lambda x: x[:, 4], IndexError, "out of bounds"),
        (lambda x: x + elsewhere(), ValueError, "two programs"),
        (lambda x: static.Executor().run(fetch_list=[elsewhere()]), ValueError, "another program"),
        (lambda x: static.Executor().run(fetch_list=["y"]), ValueError, "cannot fetch 'y'"),
        (lambda x: static.Executor().run(fetch_list=[WEIGHT]), TypeError, "fetch_list"),
        (lambda x: nn.Linear(3, 2)(x), ValueError, "3"),
    ],
)
def test_misuse_gets_a_clear_error(misuse, error, text):
    with pytest.raises(error, match=text):
        misuse(static.data("x", [None, 4]))


def test_a_program_prints_readably(program):
    x = static.data("x", [None, 4])
    np.tanh(x @ WEIGHT)[:, 1:].sum(axis=0) / x.shape[0]
    assert (x.shape, x.dtype, x.name, x.ndim) == ((-1, 4), np.float32, "x", 2)
    assert str(program).splitlines() == [
        "program(x: float32[-1, 4]):",
        "    matmul_0: float32[-1, 3] = matmul(x, <float32[4, 3]>)",
        "    tanh_0: float32[-1, 3] = tanh(matmul_0)",
        "    getitem_0: float32[-1, 2] = getitem(tanh_0, (:, 1:))",
        "    sum_0: float32[2] = sum(getitem_0, axis=0)",
        "    shape_0: int, _ = shape(x)",
        "    truediv_0: float32[2] = truediv(sum_0, shape_0)",
    ]


def test_names_stay_text():
    name = "x): import os #\n{0}"
    y = static.data(name, []) + 1
    assert static.Executor(backend="numpy").run(feed={name: 2.0}, fetch_list=[y]) == [3]


def test_the_guard_is_restored_and_belongs_to_its_thread(program):
    with pytest.raises(KeyError), static.program_guard(static.Program()):
        raise KeyError
    assert static.default_main_program() is program
    inner, entered, checked = static.Program(), threading.Event(), threading.Event()

    def hold():
        with static.program_guard(inner):
            entered.set()
            checked.wait()

    thread = threading.Thread(target=hold)
    thread.start()
    entered.wait()
    seen = static.default_main_program()
    checked.set()
    thread.join()
    assert seen is program
