"""`TensorWrapper` against the bare array, and its captured records against its plain ones."""

import collections
import copy
import operator
import pickle

import numpy as np
import pytest

import sot
from sot import TensorWrapper, nn
from tests.nn.checks import assert_matches, in_mode, noise


class Tagged(TensorWrapper):
    pass


def unwrapped(value, cls):
    """Insists that every array in it came wrapped in exactly this class."""
    if isinstance(value, list | tuple):
        return [unwrapped(item, cls) for item in value]
    assert not isinstance(value, np.ndarray) and (type(value) is cls or not isinstance(value, TensorWrapper))
    return value.unwrap() if type(value) is cls else value


BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lshift", "rshift", "and_", "or_", "xor")
OPERATORS = (*(getattr(operator, name) for name in (*BINARY, "lt", "le", "gt", "ge", "eq", "ne")), divmod)
IN_PLACE = tuple(getattr(operator, f"i{name.rstrip('_')}") for name in BINARY if name != "truediv")
BARE = np.array([[1, 2], [3, 1]])
CONVOLUTION = nn.Sequential(nn.Conv2d(1, 2, 1, dtype=float), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())


def write(x, y):
    x[0] = y[1]
    x[y > 2] = 7
    x.sort(axis=0)
    return x


def into(x, y):
    assert np.add(x, 1, out=y) is y and np.cumsum(BARE, axis=0, out=x) is x
    return x, y


USES = {
    "operators": lambda x, y: [apply(x, y) for apply in OPERATORS],
    "reflected": lambda x, y: [apply(BARE, y) for apply in OPERATORS] + [2 - x, 2.0**x, np.float64(2) * x, 1 < x],  # noqa: SIM300
    "in place": lambda x, y: [apply(x, y) is x for apply in IN_PLACE],
    "unary": lambda x, y: (-x, +x, abs(x), ~x),
    "items": lambda x, y: (x[0], x[0, 1], x[y > 1], x[y[0] - 1, :], list(x), 3 in x),
    "conversions": lambda x, y: (len(x), bool(x[0, :1]), int(x[1, 0, ...]), float(x[1, 1, ...])),
    "attributes": lambda x, y: (x.shape, x.ndim, x.T, x.sum(0), x.sum(), x.dot(y), x.reshape(-1).astype(float)),
    "routed methods": lambda x, y: (x.max(), x.min(axis=0, keepdims=True)),
    "ufuncs": lambda x, y: (np.exp(x), np.add(1, y), np.add.reduce(x), np.multiply.outer(x, y), np.divmod(x, 2)),
    "functions": lambda x, y: (
        np.concatenate([x, BARE, y]),
        np.split(x, 2),
        np.where(x > 1, x, y),
        np.mean(a=y, axis=0),
    ),
    "named tuples": lambda x, y: (np.linalg.qr(x).R, np.linalg.slogdet(x).sign),
    "layers": lambda x, y: CONVOLUTION(x[None, None] * 1.0),
    "writes": write,
    "out": into,
}


@pytest.mark.parametrize("use", USES)
def test_it_behaves_as_its_array_and_is_captured_with_the_same_records(use):
    arrays = BARE + 1, BARE.copy()
    expected, records = USES[use](*arrays), []
    for run in (USES[use], *[in_mode("numpy", USES[use])] * 2):
        wrappers = Tagged(BARE + 1), Tagged(BARE.copy())
        np.testing.assert_equal(unwrapped(run(*wrappers), Tagged), expected)
        np.testing.assert_equal(unwrapped(wrappers, Tagged), arrays)
        records.append([(each.used_attrs, each.used_calls) for each in wrappers])
    assert records[0] == records[1] == records[2]


@pytest.mark.filterwarnings("ignore:Setting the shape")
def test_what_is_recorded():
    wrapper = TensorWrapper(noise(2, 3))
    np.sum(np.exp(wrapper) * wrapper.T.T + wrapper)
    np.stack([BARE[0, :1], wrapper.sum(keepdims=True)[0]])
    wrapper.shape = (3, 2)
    assert not hasattr(wrapper, "colour")
    assert (wrapper.used_attrs, wrapper.used_calls) == ({"T", "sum", "shape"}, {np.exp, np.add})
    assert wrapper.data.shape == (3, 2)


@pytest.mark.filterwarnings("ignore:Setting the shape")
def test_a_write_to_an_attribute_under_the_decorator():
    def fold(wrapper):
        wrapper.shape, wrapper.real = (4,), 2
        return wrapper + 1

    wrapper = TensorWrapper(BARE.copy())
    assert sot.symbolic_translate(fold)(wrapper).tolist() == [3] * 4
    assert (wrapper.used_attrs, wrapper.used_calls) == ({"shape", "real"}, {np.add})


def test_wrapping():
    array = noise(2)
    wrapper = Tagged(TensorWrapper(array))
    assert wrapper.unwrap() is wrapper.data is np.asarray(wrapper) is array
    assert repr(wrapper) == f"Tagged({array})"
    assert type(TensorWrapper(array) + wrapper) is type(np.add(TensorWrapper(array), wrapper)) is Tagged
    assert np.stack(collections.deque([wrapper, wrapper])).shape == (2, 2)
    with pytest.raises(TypeError, match="Tagged wraps a NumPy array, not a list"):
        Tagged([1.0])
    with pytest.raises(AttributeError, match="colour"):
        wrapper.colour = "red"


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda wrapper: pickle.loads(pickle.dumps(wrapper))])
def test_copies_keep_the_records_and_go_their_own_way(clone):
    wrapper = Tagged(noise(3))
    np.mean(np.exp(wrapper) + wrapper.size), np.sort(wrapper)
    twin = clone(wrapper)
    assert (type(twin), twin.used_attrs, twin.used_calls) == (Tagged, {"size"}, {np.exp, np.sort})
    twin *= 0
    assert wrapper.data.all() and np.multiply not in wrapper.used_calls


def test_a_wrapper_that_is_used_again_or_made_inside_runs_natively():
    def step(wrapper, array):
        made = Tagged(array)
        return np.tanh(wrapper) @ made.T, made

    run, wrapper, array = in_mode("native", step), TensorWrapper(noise(4, 3)), noise(5, 3)
    for _ in range(3):
        result, made = run(wrapper, array)
        assert_matches(result.data, np.tanh(wrapper.data) @ array.T)
        assert (type(result), made.data is array, made.used_attrs, wrapper.used_calls) == (
            Tagged,
            True,
            {"T"},
            {np.tanh},
        )
    assert sot.stats(run).translations == 1


def test_records_made_in_a_loop():
    def iterate(x, steps):
        total = x
        for _ in range(steps):
            total = np.sin(total) + x.T
        return total

    run = sot.symbolic_translate(iterate, backend="numpy", fullgraph=True)
    for steps in (0, 1, 2, 50):
        plain, captured = TensorWrapper(noise(3)), TensorWrapper(noise(3))
        assert_matches(run(captured, steps).data, iterate(plain, steps).data)
        assert (captured.used_attrs, captured.used_calls) == (plain.used_attrs, plain.used_calls)
