"""Native code stays inside its arrays: each input touches a page that cannot be read or written."""

import ctypes
import itertools
import mmap
import zlib

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

import sot
from sot.backends import native
from tests.ops import table
from tests.ops.harness import EXHAUSTIVE, Case, Fate, Sizes, assert_same
from tests.ops.programs import PROGRAMS
from tests.ops.samples import Sample
from tests.safety.children import run_in_child
from tests.systems import forbid_page

SIZES = [(3, 7, 5), (9, 33, 2), (17, 15, 31), (5, 65, 9), (2, 1, 3)]
DTYPES = ["f4", "f8", "i1", "i2", "c8", "?"]


def fenced(array, at_end):
    """A copy with the same strides, whose last or first byte is next to a protected page."""
    if not isinstance(array, np.ndarray) or not array.size:
        return array
    low, high = byte_bounds(array)
    room = high - low + (low - high) % mmap.PAGESIZE
    memory = mmap.mmap(-1, room + 2 * mmap.PAGESIZE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for page in (start, start + mmap.PAGESIZE + room):
        forbid_page(page)
    offset = mmap.PAGESIZE + (room - (high - low)) * at_end + array.ctypes.data - low
    copy = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
    copy[...] = array
    copy.flags.writeable = array.flags.writeable
    return copy


def run_operations(stride):
    captured = 0
    sources = (table.EXACT + table.CLOSE + table.NEEDING_SIZES)[::stride]
    for source, sizes in zip(sources, itertools.cycle([Sizes.CONSTANT, Sizes.GUARDED])):
        print(source, flush=True)
        rng = np.random.default_rng(zlib.crc32(source.encode()))
        dtypes, layouts = (str(rng.choice(DTYPES)),) * 2, tuple(rng.choice(["C", "C", "F", "reversed", "strided"], 2))
        samples = [Sample(SIZES[n], dtypes, layouts) for n in (rng.integers(4), *range(len(SIZES)))]
        case = Case(source, samples[0].inputs(source), sizes, native.compile_graph)
        for sample, at_end in itertools.product(samples[: 1 if sizes is Sizes.CONSTANT else None], (True, False)):
            inputs = {name: fenced(value, at_end) for name, value in sample.inputs(source).items()}
            if not case.fate and case.accepts(inputs):
                captured += case.compare(lambda: {k: fenced(v, at_end) for k, v in inputs.items()}) is Fate.PRIMITIVES  # noqa: B023
    assert captured > len(sources)


def run_programs(names):
    for name in names:
        print(name, flush=True)
        function, make_arguments = PROGRAMS[name]
        captured = sot.symbolic_translate(function, fullgraph=True)
        for n, at_end in itertools.product((11, 17), (True, False)):
            given = [fenced(value, at_end) for value in make_arguments(np.random.default_rng(n), n)]
            want = function(*make_arguments(np.random.default_rng(n), n))
            assert_same(captured(*given), want, exact=False, layout=None)


def read_past_the_end():
    ctypes.string_at(byte_bounds(kept := fenced(np.ones(3), at_end=True))[1], kept.itemsize)


def test_operations_stay_inside_their_arrays():
    run_in_child(run_operations, 1 if EXHAUSTIVE else 9)


def test_loops_stay_inside_their_arrays():
    run_in_child(run_programs, list(PROGRAMS) if EXHAUSTIVE else ["gaussian_elimination", "dither", "shortest_paths"])


def test_the_fence_does_stop_a_stray_read():
    with pytest.raises(AssertionError, match=r"Segmentation fault|Bus error|access violation"):
        run_in_child(read_past_the_end)
