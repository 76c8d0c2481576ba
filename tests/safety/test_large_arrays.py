"""Indices past 32 bits, and allocations that cannot succeed."""

import mmap
import resource
import sys

import numpy as np
import pytest

import sot
from tests.safety.children import run_in_child

SIZE = 2**32 + 2**16
MARKS = {5: 1, 2**31 + 7: 2, SIZE - 3: 4}


@pytest.fixture
def huge():
    """Untouched pages of a private mapping take no memory."""
    try:
        memory = mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0))
    except OSError:
        pytest.skip("this machine cannot map 4 GiB")
    array = np.frombuffer(memory, np.uint8)
    array[list(MARKS)] = list(MARKS.values())
    return array


def whole(function, dynamic=None):
    return sot.symbolic_translate(function, fullgraph=True, dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [None, True])
def test_elements_slices_and_index_arrays_reach_the_far_end(huge, dynamic):
    def touch(x, places):
        total = 0
        for i in range(len(x) - 2000, len(x)):
            total += i * int(x[i])
            x[i] += 1
        x[places] += 10
        rows = x.reshape(-1, 2**16)
        return total, x[places], x[-4:] * 2, rows[2**15 :: 2**12, 7] + 0, rows[::-1][0].sum()

    captured = whole(touch, dynamic)
    total, picked, tail, column, last_row = captured(huge, np.array([2**31 + 7, -3]))
    assert (total, picked.tolist(), tail.tolist()) == (4 * (SIZE - 3), [12, 15], [2, 30, 2, 2])
    assert (column.tolist(), last_row) == ([12] + [0] * 8, 2014)
    assert sot.stats(captured).side_exits == 0


def test_reductions_count_and_locate_past_32_bits(huge):
    part = huge[: 2**31 + 99]
    assert whole(lambda x: (x.argmax(), np.count_nonzero(x == 0)))(part) == (2**31 + 7, len(part) - 2)


@pytest.mark.parametrize(
    "allocate",
    [
        lambda x, n: np.ones((n, n)) + x[0],
        lambda x, n: np.arange(n)[:, None] * np.arange(n),
        lambda x, n: np.repeat(x, n * n),
        lambda x, n: np.broadcast_to(x, (n, n, 3)) + 1,
    ],
)
@pytest.mark.parametrize("earlier", [(), (2, 3)])
def test_an_impossible_allocation_raises_memory_error_after_earlier_writes(allocate, earlier):
    @sot.symbolic_translate
    def run(x, n):
        x += 1
        result = allocate(x, n)
        x += 100
        return result

    for n in earlier:
        run(np.zeros(3), n)
    with pytest.raises(MemoryError):
        run(x := np.zeros(3), 2**24)
    assert x.tolist() == [1, 1, 1]
    assert run(x, 2).size in (4, 12)


def run_out_of_address_space():
    def grow(x, n):
        total = 0.0
        for _ in range(2):
            total += np.cumsum(np.ones(n) * x[0])[::2].max()
        return total, np.full(n, total)

    captured = whole(grow)
    for n in (300_000, 400_000):
        captured(np.ones(1), n)
    with open("/proc/self/statm") as usage:
        in_use = int(usage.read().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**27, resource.getrlimit(resource.RLIMIT_AS)[1]))
    for _ in range(3):
        with pytest.raises(MemoryError):
            captured(np.ones(1), 2**25)
        assert captured(np.ones(1), 5)[0] == 10


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
def test_a_refused_allocation_raises_memory_error_and_later_calls_work():
    run_in_child(run_out_of_address_space)
