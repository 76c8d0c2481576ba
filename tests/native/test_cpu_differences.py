"""Where CPUs, C compilers and C libraries differ, native code follows this platform's NumPy."""

import warnings

import numpy as np
import pytest

import sot


def assert_as_plain(function, *argument_lists):
    captured = sot.symbolic_translate(function, backend="native", fullgraph=True)
    for arguments in argument_lists:
        outcomes = []
        for each in (function, captured):
            with warnings.catch_warnings(record=True, action="always") as caught:
                outcomes.append((each(*arguments), {str(warning.message).split()[0] for warning in caught}))
        (wanted, warned), (got, also_warned) = outcomes
        assert also_warned == warned
        for result, want in zip(got, wanted, strict=True):
            np.testing.assert_array_equal(result, want, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_search_meets_nan_without_a_warning(dtype):
    rows = np.where(np.eye(70), np.nan, 1).astype(dtype)
    assert_as_plain(lambda x: (x.argmax(axis=1), x.argmin(axis=0)), [rows])


@pytest.mark.parametrize(("source", "target"), [("f8", "u1"), ("f4", "u2"), ("f8", "u4"), ("f4", "u8")])
def test_negative_floats_become_unsigned(source, target):
    """On AArch64 they wrap, except towards the end of an array."""

    def convert(x):
        filled = np.empty(len(x), target)
        filled[:] = x
        return (x * 2).astype(target), filled, x[0].astype(target)

    assert_as_plain(convert, *([np.linspace(-99, -2, length, dtype=source)] for length in (67, 3)))


def test_complex_functions():
    z = np.random.default_rng(0).normal(size=(37, 2)).view(np.complex128)
    assert_as_plain(lambda z, w: (np.sqrt(z), np.log(w), z ** (z / 4)), [z, z.astype(np.complex64)])


def test_dtypes_that_may_equal_each_other():
    """Which of C's types have the same width depends on the platform."""

    def plain(x):
        return (x + x).cumsum(), x[::-1] * x, x[0]

    captured = sot.symbolic_translate(plain)
    for char in "ilqdg":
        x = np.arange(40).astype(char)
        for result, want in zip(captured(x), plain(x), strict=True):
            np.testing.assert_array_equal(result, want, strict=True)
            assert (result.dtype.char == "g") == (char == "g")
    assert sot.stats(captured).translations >= 3


def test_draws_of_integers_have_the_platforms_width():
    def draw(new, old):
        picks = old.choice(2, 9, p=[0.5, 0.5]), old.choice(9, 3, replace=False), old.permutation(9)
        return new.integers(9, size=30), old.randint(9, size=30), old.poisson(3, 9), old.geometric(0.1, 9), *picks

    wanted = draw(np.random.default_rng(0), np.random.RandomState(0))
    captured = sot.symbolic_translate(draw, fullgraph=True)
    for result, want in zip(captured(np.random.default_rng(0), np.random.RandomState(0)), wanted, strict=True):
        np.testing.assert_array_equal(result, want, strict=True)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    "source",
    ["(a + a) // 2", "np.concatenate([b, a])", "np.array([b[0], a[0]])", "b.dtype.type(a[0])", "np.arange(a[2])"],
)
def test_two_integer_classes_of_one_size_stay_apart(source, backend):
    """Those are `long long` and `long` on Linux, and `int` and `long` on Windows."""
    twin = next(code for code in "qi" if np.dtype(code) == np.dtype("l"))
    function, a, b = eval(f"lambda a, b: {source}"), np.array([1, 2, 3], twin), np.array([1, 2, 3], "l")
    translated = sot.symbolic_translate(function, backend=backend, fullgraph=True)
    assert [translated(*x).dtype.type for x in ((a, b), (b, a))] == [function(*x).dtype.type for x in ((a, b), (b, a))]
