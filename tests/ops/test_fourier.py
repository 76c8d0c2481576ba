"""Fourier transforms give the library's own bits, with no Python in between."""

import os

import numpy as np
import pytest
import scipy.fft

from sot.backends.native import jit
from sot.backends.native.fourier.kernel import choose_kernel
from sot.backends.native.fourier.routines import agrees_with_numpy
from sot.primitives.rowwise import has_small_factors
from tests.frontend.differential import agree
from tests.ops.native_calls import calls_python, cases, function_of

LENGTHS = [*filter(has_small_factors, range(2049)), 1 << 15] if os.environ.get("SOT_TEST_ALL") else [120]
# Elsewhere NumPy's compiler fuses products with sums, and NumPy's loop runs in place of our kernels.
on_x86 = pytest.mark.skipif(not jit.host().is_x86, reason="our kernels round every step")


def data(*shape, dtype="c16", order="C"):
    parts = 10 * np.random.default_rng(0).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype, order)


def transform(source, parameters="x", library=np.fft):
    return function_of(source, parameters, **vars(library))


@on_x86
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize(("dtype", "rows"), [("f8", 100), ("f4", 1)])
def test_kernels_pass_their_self_test(kind, dtype, rows):
    for length in (*LENGTHS, 128):
        assert agrees_with_numpy(choose_kernel(kind, np.dtype(dtype), length, rows, is_padded=False)), length


@pytest.mark.parametrize(
    "case",
    cases("""
    ifft(2 * fft(x))  @ 128 c16             ## fft(x, 8, norm="ortho")  @ 5 i8      ## fft(x[::-2], 7)  @ 30 c8
    irfft(rfft(x, axis=0), axis=0)  @ 8,11 f8      ## irfft(x, 15, norm="forward")  @ 3,4 c8
    rfft(x.T, 12)  @ 17,9 f4                ## irfft2(rfft2(x) * 1j)  @ 8,14 f8     ## fftn(x, norm="ortho")  @ 7,2,7 f4
    ifftn(x, (7, 13), (2, 0))  @ 5,3,9 c16  ## fft2(x)  @ 0,7,7 c16                 ## fft(x)  @ 3,1 c16
    rfft(x)  @ 700,128 f8                   ## ifft(x, axis=1)  @ 40,77,30 c16      ## fft(x)  @ 2,70001 c16
    """),
)
def test_numpy_transforms(case):
    source, _, argument = case.partition("@")
    shape, dtype = argument.split()
    function, x = transform(source), data(*map(int, shape.split(",")), dtype=dtype)
    agree(function, (x,), backend="native")
    assert not calls_python(function, x)


@pytest.mark.parametrize(
    ("source", "x"),
    [
        ("ifft(fft(x))", data(128)),
        ("irfft2(rfft2(x, norm='ortho'))", data(8, 8, dtype="f8", order="F")),
        ("ifftn(x)", data(3, 5, dtype="c8")),
        ("fft(x)", data(8, dtype="f8")),
        ("fft(x, workers=2)", data(8)),
        ("fft(x)", data(77)),
    ],
)
def test_scipy_transforms(source, x):
    agree(transform(source, library=scipy.fft), (x,), backend="native")


@on_x86
def test_scipy_needs_no_python_where_its_bits_are_numpys():
    x = data(128)
    is_same = scipy.fft.fft(x).tobytes() == np.fft.fft(x).tobytes()
    assert calls_python(transform("fft(x)", library=scipy.fft), x) != is_same


@pytest.mark.parametrize("source", ["irfft(rfft(x, norm='ortho'))", "ifft(x, n, axis=0)"])
def test_lengths_that_vary_down_to_an_error(source):
    calls = [(data(size, size, dtype="f8"), size - 1) for size in (7, 14, 9, 22, 1, 0)]
    agree(transform(source, "x, n"), *calls, backend="native")


@pytest.mark.parametrize("library", [np.fft, scipy.fft])
def test_infinities_spread_and_warn_as_in_the_library(library):
    calls = [(data(128),) for _ in range(4)]
    for (x,), (place, number) in zip(calls, [(0, np.inf), (77, -np.inf), (3, np.nan), (slice(9), 1e308)], strict=True):
        x[place] = number
    agree(transform("fft(x)", library=library), *calls, backend="native")


def test_a_loop_over_rows_and_a_recurrence():
    def spectra(x):
        out, state = np.empty_like(x), x[0]
        for i in range(len(x)):
            out[i] = np.fft.fft(x[i])
        for _ in range(50):
            state = np.fft.ifft(state) + np.fft.fft(x[1])
        return out, state

    agree(spectra, (data(300, 128),), backend="native")
