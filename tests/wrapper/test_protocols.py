"""A user's own classes with `__array_ufunc__` and `__array_function__` are captured as NumPy calls them."""

import numpy as np
import pytest

import sot
from tests.nn.checks import assert_matches, in_mode, noise

X = noise(2, 3)


class Metres(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values):
        self.values = values

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if any(isinstance(x, Spy) for x in inputs):
            return NotImplemented
        return Metres(getattr(ufunc, method)(*[x.values if isinstance(x, Metres) else x for x in inputs], **kwargs))

    def __array_function__(self, function, types, args, kwargs):
        return HANDLED[function](*args, **kwargs) if function in HANDLED else NotImplemented


HANDLED = {np.sum: lambda x, axis=None: Metres(np.sum(x.values, axis))}


class Spy:
    """Gives back what it was asked."""

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return type(self), ufunc, method, len(inputs), {key: type(value) for key, value in kwargs.items()}

    def __array_function__(self, function, types, args, kwargs):
        return type(self), function, tuple(types), len(args), list(kwargs)


class SubSpy(Spy):
    pass


class Aloof:
    __array_ufunc__ = None

    def __radd__(self, other):
        return "reflected"


def test_a_class_built_on_numpys_mixin():
    def measure(length, x):
        return np.sum(np.sqrt(length * length + x) - np.maximum.reduce(-length), axis=0), 2 / length > x

    for ours, expected in zip(in_mode("native", measure)(Metres(X), X * X), measure(Metres(X), X * X), strict=True):
        assert type(ours) is Metres
        assert_matches(ours.values, expected.values)


ASKED = {
    "call": lambda s, sub, x: (np.add(x, s), x * s, x < s, np.add(Metres(x), s)),
    "subclass first": lambda s, sub, x: (np.add(s, sub), np.concatenate([s, x, sub])),
    "out": lambda s, sub, x: (
        np.add(x, x, out=s),
        np.add(x, x, s),
        np.exp(s, out=None),
        np.divmod(x, x, out=(None, s)),
    ),
    "where": lambda s, sub, x: np.add(x, x, where=s),
    "methods": lambda s, sub, x: (
        np.add.reduce(s, 0),
        np.add.accumulate(s, axis=0),
        np.add.outer(x, s),
        np.add.at(s, 0, x),
    ),
    "functions": lambda s, sub, x: (
        np.stack((x, s), axis=1),
        np.clip(x, 0, s),
        np.sum(x, out=s),
        np.einsum("i,i", x, s),
    ),
    "only some arguments count": lambda s, sub, x: (np.take(s, x), np.roll(s, x), np.linalg.solve(x, s)),
    "opting out": lambda s, sub, x: x + Aloof(),
}


@pytest.mark.parametrize("case", ASKED)
def test_the_override_is_asked_what_numpy_asks(case):
    args = Spy(), SubSpy(), X
    assert in_mode("numpy", ASKED[case])(*args) == ASKED[case](*args)


def test_conversion_through_dunder_array():
    def convert(wrapper):
        return np.asarray(wrapper), np.asanyarray(wrapper, dtype=float) + 1

    same, converted = in_mode("numpy", convert)(sot.TensorWrapper(X))
    assert same is X
    assert_matches(converted, X.astype(float) + 1)


@pytest.mark.parametrize("refused", [lambda x: np.mean(Metres(x)), lambda x: np.add(x, Aloof())])
def test_a_refusal_is_numpys_own_error(refused):
    with pytest.raises(TypeError) as plain:
        refused(X)
    with pytest.raises(TypeError) as captured:
        sot.symbolic_translate(refused)(X)
    assert str(captured.value) == str(plain.value)
