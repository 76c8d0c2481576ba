"""`enable_compat`: who gets which convention, plain and in a trace."""

import inspect
import pickle

import numpy as np
import pytest

import sot
from sot import compat
from tests.nn.checks import assert_matches, in_mode, noise

X, CUBE = noise(4, 6), noise(2, 3, 4)
MODES = ("plain", "numpy")


@pytest.fixture(autouse=True)
def restored():
    yield
    sot.disable_compat()


def routed():
    names = [(owner, name) for owner in (sot, sot.TensorWrapper) for name in compat.__all__]
    return [vars(owner)[name] for owner, name in [*names, *((sot.nn, name) for name in compat.nn.__all__)]]


def are_same(first, second):
    return [a is b for a, b in zip(first, second, strict=True)]


def test_the_native_names_are_numpys():
    assert all(getattr(sot, name) is getattr(np.linalg if name == "slogdet" else np, name) for name in compat.__all__)


def test_levels_and_restoring():
    before = routed()
    sot.enable_compat(level=1)
    assert all(are_same(routed(), before))
    sot.enable_compat(level=2)
    during = routed()
    sot.enable_compat()
    assert not any(are_same(during, before)) and all(are_same(routed(), during))
    sot.disable_compat()
    sot.disable_compat()
    assert all(are_same(routed(), before))
    with pytest.raises(ValueError, match="level must be 1 or 2, not 3"):
        sot.enable_compat(3)


def test_dispatchers_show_the_compat_signature_and_pickle():
    sot.enable_compat()
    for name in compat.__all__:
        assert inspect.signature(getattr(sot, name)) == inspect.signature(getattr(compat, name))
    assert list(inspect.signature(sot.TensorWrapper(X).sort).parameters) == ["dim", "descending", "stable"]
    assert inspect.signature(sot.nn.Embedding) == inspect.signature(compat.nn.Embedding)
    assert pickle.loads(pickle.dumps(sot.max)) is sot.max


def observe(x, cube):
    wrapper = sot.TensorWrapper(x)
    return len(sot.split(x, 2, 1)), len(wrapper.split(2, 1)), sot.median(x), sot.nn.Softmax()(cube)


NATIVE = 2, 2, np.median(X), sot.nn.Softmax(-1)(CUBE)
TORCH = 3, 3, np.sort(X, None)[11], sot.nn.Softmax(0)(CUBE)


def assert_convention(found, expected):
    assert found[:2] == expected[:2]
    assert_matches(found[2:], expected[2:])


@pytest.mark.parametrize("mode", [*MODES, "native"])
def test_switching_is_seen_by_outside_code(mode):
    run = in_mode(mode, observe)
    for switch, expected in [(sot.disable_compat, NATIVE), (sot.enable_compat, TORCH)] * 2:
        switch()
        assert_convention(run(X, CUBE), expected)
    assert mode == "plain" or sot.stats(run).translations == 2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("module", "expected"), [("sot.nn.extra", NATIVE), ("sotto", TORCH)])
def test_the_callers_module_decides(module, expected, mode):
    inner = type(observe)(observe.__code__.replace(), {"__name__": module, "sot": sot})
    sot.enable_compat()
    inside, outside = in_mode(mode, lambda x, cube: (inner(x, cube), observe(x, cube)))(X, CUBE)
    assert_convention(inside, expected)
    assert_convention(outside, TORCH)


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_dispatcher_may_itself_be_decorated(fullgraph):
    sot.enable_compat()
    run = sot.symbolic_translate(sot.max, backend="numpy", fullgraph=fullgraph)
    assert_matches(run(X, dim=1), compat.max(X, dim=1))
    with sot.disable():
        assert_matches(run(X, dim=1), compat.max(X, dim=1))


@pytest.mark.parametrize("mode", MODES)
def test_a_routed_class(mode):
    earlier = sot.nn.Softmax()
    sot.enable_compat()

    class Sharp(sot.nn.Softmax):
        def __init__(self, power):
            super().__init__()
            self.power = power

        def forward(self, x):
            return super().forward(x) ** self.power

    def use(cube):
        layers = earlier, sot.nn.Softmax(), Sharp(2), sot.nn.ReLU()
        return layers[2](cube), [(isinstance(x, sot.nn.Softmax), isinstance(x, Sharp)) for x in layers]

    result, kinds = in_mode(mode, use)(CUBE)
    assert_matches(result, TORCH[3] ** 2)
    assert kinds == [(True, False), (True, False), (True, True), (False, False)]
    assert type(sot.nn.Softmax()) is compat.nn.Softmax
    sot.disable_compat()
    assert_matches(Sharp(1)(CUBE), TORCH[3])


@pytest.mark.parametrize("mode", MODES)
def test_wrapper_methods_keep_their_records_and_their_class(mode):
    def use(wrapper):
        return wrapper.max(dim=1), wrapper.equal(wrapper), np.max(wrapper, axis=1), sot.sort(wrapper, dim=0)

    sot.enable_compat()
    wrapper = sot.TensorWrapper(X)
    highest, is_equal, numpys, ordered = in_mode(mode, use)(wrapper)
    assert_matches([highest.values.data, highest.indices.data, numpys.data], [X.max(1), X.argmax(1), X.max(1)])
    assert_matches(ordered.values.data, np.sort(X, 0))
    assert is_equal is True and {"max", "equal"} <= wrapper.used_attrs
