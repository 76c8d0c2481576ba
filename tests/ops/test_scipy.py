"""`scipy.fft` and `scipy.ndimage` stay in the graph, except where they would hide an effect."""

import numpy as np
import pytest
from scipy import fft, ndimage

from tests.frontend.differential import BACKENDS, agree
from tests.ops.native_calls import cases, function_of

CAPTURED = cases("""
fft.ifft(fft.fft(x) * 2) ## fft.rfft2(x) ## fft.irfft(x, n * 3, 0) ## fft.dctn(x, norm="ortho") ## fft.dst(x, 1)
fft.fftfreq(n, s) ## fft.fftshift(x) ## fft.rfft(x, fft.next_fast_len(x.shape[1] + n)) ## fft.fft(x, workers=2)
fft.fft(x, overwrite_x=False) ## fft.fftn(x.astype(np.float32), axes=(0,))
nd.gaussian_filter(x, s) ## nd.sobel(x, 0) ## nd.median_filter(x, n) ## nd.convolve(x, x[:3, :3], mode="wrap")
nd.uniform_filter(x, output=np.float32) ## nd.laplace(x, y) is y ## nd.gaussian_filter(x, s, output=x)
nd.binary_erosion(x * 0, output=y), y + 1 ## nd.binary_fill_holes(x > 0, output=y), y + 1 ## nd.label(x > 1)
nd.label(x > 1, output=y), y + 1 ## nd.zoom(x, s) ## nd.rotate(x, s * 20) ## nd.shift(x, (s, n), order=1)
nd.distance_transform_edt(x > 0) ## nd.distance_transform_edt(x > -9, distances=y), y + 1 ## nd.center_of_mass(x * x)
k, count = nd.label(x > 1); nd.sum_labels(x, k, np.arange(1, count + 1)) ## nd.maximum_position(x)
nd.map_coordinates(x, x[:2] + 2) ## nd.binary_dilation(x > 1, iterations=n) ## nd.generate_binary_structure(2, 1)
""")
BREAKS = cases("""
fft.fft(x + 0j, overwrite_x=True) ## z = x + 0j; fft.fft(z, None, -1, None, True), z ## fft.get_workers()
fft.fft(x, -n)
nd.generic_filter(x, np.max, 2) ## len(nd.find_objects(nd.label(x > 1)[0])) ## len(nd.value_indices((x > 1) * 1))
""")


def arguments(rows, columns, n, s):
    return np.random.default_rng(rows).normal(size=(rows, columns)), np.ones((rows, columns)), n, s


def check(source, backend, breaks):
    calls = arguments(9, 12, 3, 1.5), arguments(14, 10, 2, 0.75), arguments(7, 21, 4, 2.25)
    return agree(function_of(source, "x, y, n, s", fft=fft, nd=ndimage), *calls, backend=backend, breaks=breaks)


@BACKENDS
@pytest.mark.parametrize("source", CAPTURED)
def test_stays_in_the_graph(source, backend):
    check(source, backend, breaks=0)


@pytest.mark.parametrize("source", BREAKS)
def test_is_a_break(source):
    assert check(source, "numpy", breaks=None).breaks


@BACKENDS
def test_a_transform_in_a_loop_and_under_a_setting(backend):
    def steps(psi, count):
        with fft.set_workers(2):
            for _ in range(count):
                psi = fft.ifft(fft.fft(psi)[::-1])
            return psi, fft.get_workers()

    agree(steps, (np.arange(16) + 1j, 40), backend=backend, breaks=None)
