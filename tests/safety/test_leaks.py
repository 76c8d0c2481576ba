"""Many calls, and many short-lived functions, keep neither memory nor references."""

import contextlib
import ctypes
import gc
import mmap
import sys
import weakref

import numpy as np
import pytest

import sot
from tests.ops.harness import EXHAUSTIVE
from tests.safety.children import run_in_child

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size from /proc")


def usage():
    """Resident bytes, and Python's live blocks."""
    gc.collect()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    with open("/proc/self/statm") as status:
        return np.array([int(status.read().split()[1]) * mmap.PAGESIZE, sys.getallocatedblocks()])


class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def holdings():
    """Bytes that `malloc` has handed out, bytes of machine code, and Python's live blocks.

    While compiling, the resident size moves in steps of a megabyte with no leak, as the allocators' free space shifts.
    """
    blocks = usage()[1]
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocInfo
    counts = mallinfo2().counts
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "x" in line.split()[1]]
    return np.array([counts[4] + counts[7], sum(int(end, 16) - int(start, 16) for start, end in spans), blocks])


def fresh_and_views(x, other, rng):
    y = x * 2 + other
    return y, y[1:], x[::2], x, y.sum(), float(y[0]), len(y) * 1000


def loop_with_carried_arrays(x, other, rng):
    kept = []
    for i in range(len(x) // 20):
        x, other = other[::-1] + 1, x
        if x[i] > 0:
            kept.append(x[x > 3])
    return kept


def call_outs(x, other, rng):
    values, counts = np.unique(x // 8, return_counts=True)
    return np.sort(other * rng.random(len(x))) + values[0] * counts[0]


def side_exit(x, other, rng):
    y = x + other
    return y, int(y[-1]) * 2**62


def raising(x, other, rng):
    y = x + other
    return y[int(y[-1])]


def failing_call_out(x, other, rng):
    y = x + other
    return rng.normal(y, -y)


def graph_break(x, other, rng):
    y = x + other
    sot.psdb.breakgraph()
    return y * 2


def call_many_times(names, count):
    for name in names:
        captured = sot.symbolic_translate(globals()[name])
        arguments = np.arange(64.0), np.ones(64), np.random.default_rng(0)
        watched = [*arguments, np.dtype(float), np.dtype(np.int64), np.float64, np.ndarray]
        measured = []
        for calls in (300, count):
            for _ in range(calls):
                with contextlib.suppress(IndexError, ValueError):
                    captured(*arguments)
            measured.append((usage(), np.array([sys.getrefcount(value) for value in watched])))
        (memory, references), (later_memory, later_references) = measured
        assert sot.stats(captured).translations > 0
        assert (later_memory - memory < (2**20, 200)).all(), (name, later_memory - memory)
        assert abs(later_references - references).max() < 20, (name, later_references - references)


def decorate_many_functions(warm_up, count, distinct):
    """`distinct`: each has its own code. The warm-up then has to fill the caches, whose size is bounded."""
    measured, code = [], None
    for numbers in (range(warm_up), range(warm_up, warm_up + count)):
        watchers = []
        for number in numbers:
            scope, factor = {"table": np.ones(10_000)}, number if distinct else 2
            if distinct or code is None:
                code = compile(f"def f(x): return x * {factor} + table[:9]", "<short-lived>", "exec")
            exec(code, scope)
            captured = sot.symbolic_translate(scope["f"], fullgraph=True)
            assert captured(np.ones(9))[0] == factor + 1
            watchers += map(weakref.ref, (scope["f"], scope["table"], captured))
            del scope, captured
        gc.collect()
        assert not any(watcher() is not None for watcher in watchers)
        watchers.clear()
        measured.append(holdings())
    # llvmlite loses 1.5 KB with each pass builder, and one builder cannot safely run twice.
    assert (measured[1] - measured[0] < (2**20 + 4096 * count, 4 * mmap.PAGESIZE, 300 + count // 2)).all(), measured


def test_a_hundred_thousand_calls():
    run_in_child(call_many_times, ["fresh_and_views"], 100_000)


def test_every_way_of_leaving_a_graph():
    ways = [loop_with_carried_arrays, call_outs, side_exit, raising, failing_call_out, graph_break]
    run_in_child(call_many_times, [way.__name__ for way in ways], 100_000 if EXHAUSTIVE else 2000)


def test_short_lived_functions():
    if not hasattr(ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("needs glibc 2.33")
    run_in_child(decorate_many_functions, *((300, 1000, True) if EXHAUSTIVE else (10, 40, False)))
