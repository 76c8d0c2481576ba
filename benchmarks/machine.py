"""Measures how fast all this machine's cores together can read memory, and do arithmetic."""

import ctypes
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.program import Row
from sot import settings
from sot.backends.native import jit
from sot.backends.native.assembler import F64, I64, PTR, VOID, Module, define, vector

FOOTPRINTS = [1 << shift for shift in range(15, 31)]
_CHAINS = 12  # Independent sums, enough to hide the latency of an addition.
_STREAMS = 4  # A core fetches more at once from several places than from one.
_BYTES_PER_SAMPLE, _TRIPS_PER_SAMPLE = 1 << 29, 1 << 21
_SAMPLES = 5


def measure(footprints: Sequence[int] = FOOTPRINTS) -> Row:
    """`arithmetic` is the bytes of results a second. `bandwidth` has the bytes read a second, for each footprint."""
    threads, width, library = settings.thread_count(), jit.host().vector_bytes, jit.compile_unit(_unit())
    kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    compute, read = (kernel(library.address(name)) for name in ("compute", "read"))
    memory = np.ones((threads, max(footprints) // threads // 8 + 8))
    starts = [row.ctypes.data + -row.ctypes.data % 64 for row in memory]
    with ThreadPoolExecutor(threads) as pool:

        def fastest(run: Callable[..., None], size: int, trips: int) -> float:
            calls = [partial(run, start, size, trips) for start in starts]
            return min(_seconds(lambda: list(pool.map(lambda call: call(), calls))) for _ in range(_SAMPLES))

        bandwidth = []
        for footprint in footprints:
            share, trips = footprint // threads & -(_STREAMS * width), -(-_BYTES_PER_SAMPLE // footprint)
            bandwidth.append([footprint, threads * share * trips / fastest(read, share, trips)])
        arithmetic = threads * _TRIPS_PER_SAMPLE * _CHAINS * width / fastest(compute, 0, _TRIPS_PER_SAMPLE)
    return {"threads": threads, "arithmetic": arithmetic, "bandwidth": bandwidth}


def least_seconds(machine: Row, work: Row) -> dict[str, float]:
    """For the arithmetic, and for the memory. A footprint gets the best rate of any that is at least half its size."""
    reached = min(work["memory"], machine["bandwidth"][-1][0])
    rate = max(rate for footprint, rate in machine["bandwidth"] if 2 * footprint > reached)
    return {"arithmetic": work["arithmetic"] / machine["arithmetic"], "memory": work["memory"] / rate}


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _unit() -> jit.Unit:
    """Each kernel takes memory, its size and a number of trips. It stores its sums, or LLVM would drop its work."""
    module, width = Module(), jit.host().vector_bytes
    floats, words = vector(F64, width // 8), vector(I64, width // 8)
    with define(module, "compute", VOID, PTR, I64, I64) as (c, (data, _, trips)):
        sums = [c.variable((data + n * width).load(floats, 8)) for n in range(_CHAINS)]
        half = c.constant(floats, 0.5)
        with c.range(0, trips):
            for each in sums:
                fused = partial(c.call, f"llvm.fma.{floats.suffix}", floats, each.get(), half, half)
                each.set(fused() if jit.host().has_fma else c.binary("fadd", each.get(), half))
        for n, each in enumerate(sums):
            (data + n * width).store(each.get(), 8)
    with define(module, "read", VOID, PTR, I64, I64) as (c, (data, size, trips)):
        seen, part = [c.variable(c.constant(words, 0)) for _ in range(_STREAMS)], size // _STREAMS
        with c.range(0, trips), c.range(0, part, width) as offset:
            for n, each in enumerate(seen):
                each.set(each.get() | (data + part * n + offset).load(words, 8))
        for n, each in enumerate(seen):
            (data + n * width).store(each.get(), 8)
    return jit.Unit(module, jit.Opt.LIGHT)
