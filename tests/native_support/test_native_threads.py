import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sot.backends.native import jit
from sot.backends.native.assembler import F64, I64, PTR, VOID, Field, define
from sot.backends.native.support import buffers, fpflags, gil, layout, pool, system
from tests.native_support.harness import box, builtin, run_python
from tests.systems import posix_only, timeout_by_signal


def parallel(write_kernel):
    """(array, count, chunk) -> the floating-point flags."""

    def body(c, a):
        with define(c.module, "_kernel", VOID, PTR, I64, I64) as (k, parameters):
            write_kernel(k, *parameters)
        arena, data, count, chunk = buffers.open_arena(c), a[0][layout.ARRAY_DATA], a.int(1), a.int(2)
        gil.release_gil(c, arena)
        fpflags.clear(c)
        pool.parallel_for(c, c.symbol("_kernel"), data, count, chunk)
        flags = fpflags.read(c)
        buffers.close_arena(c, arena)
        return box(c, flags)

    return builtin(body)


def add_chunk_start(c, data, begin, end):
    with c.range(begin, end) as index:
        (data + index * 8).atomic_update("add", Field(0), begin + 1)


@functools.cache
def marker():
    return parallel(add_chunk_start)


def check_marks(count, chunk):
    marks = np.zeros(count, np.int64)
    marker()(marks, count, chunk)
    assert (marks == np.arange(count) // chunk * chunk + 1).all()


def test_each_chunk_runs_once(threads):
    for count in (0, 1, 2, 7, 100, 10_001):
        for chunk in (1, 3, 100, 1 << 62):
            check_marks(count, chunk)


def test_concurrent_callers(threads):
    marker()
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(check_marks, range(1, 1500), [7] * 1500))


def test_nested_jobs(threads):
    def rows(c, data, begin, end):
        with define(c.module, "_inner", VOID, PTR, I64, I64) as (inner, parameters):
            add_chunk_start(inner, *parameters)
        pool.parallel_for(c, c.symbol("_inner"), data + begin * 80, 10, 5)

    marks = np.zeros((50, 10), np.int64)
    parallel(rows)(marks, 50, 1)
    assert (marks == [1] * 5 + [6] * 5).all()


@pytest.mark.parametrize("threads", [2], indirect=True)
def test_a_workers_flags_reach_the_caller(threads):
    def meet_then_divide(c, data, begin, end):
        data.atomic_update("add", Field(0), 1)
        with c.loop() as waiting:  # Only two threads can get past this.
            c.jump_if(data.atomic_load(Field(0)).eq(2), waiting)
            system.yield_cpu(c)
        slot = data + 8 + begin * 8
        slot.store(c.binary("fdiv", c.constant(F64, 1), slot.load(F64)))

    run = parallel(meet_then_divide)
    assert run(np.array([0.0, 1.0, 0.0]), 2, 1) == fpflags.DIVIDE
    assert run(np.array([0.0, 1.0, 2.0]), 2, 1) == 0


@posix_only
def test_fork_and_exit(monkeypatch):
    monkeypatch.setenv("SOT_NUM_THREADS", "3")
    program = """
        import os
        from tests.native_support.harness import box, builtin
        from tests.native_support.test_native_threads import check_marks
        check_marks(1000, 10)
        child = os.fork()
        check_marks(1000, 10)
        assert builtin(lambda c, a: box(c, 5))() == 5
        if child:
            print(os.waitpid(child, 0)[1])
    """
    assert run_python(program, "-W", "error::DeprecationWarning") == "0"


@pytest.mark.parametrize("released", [False, True])
def test_a_signal_ends_a_native_loop(released):
    def body(c, a):
        arena = buffers.open_arena(c)
        if released:
            gil.release_gil(c, arena)
        with c.loop() as forever:
            c.jump_if(gil.poll_signals(c, arena), forever)
        buffers.close_arena(c, arena)
        return c.null

    spin = builtin(body)
    with pytest.raises(TimeoutError), timeout_by_signal(0.03):
        spin()


def test_flags_of_a_division():
    def body(c, a):
        x, y = ((a[index] + layout.SCALAR_VALUE).load(F64) for index in range(2))
        fpflags.clear(c)
        fpflags.pin(c, c.binary("fdiv", fpflags.pin(c, x), y))
        return box(c, fpflags.read(c))

    divide = builtin(body, opt=jit.Opt.FULL)
    pairs = [(1.0, 0.0), (1e300, 1e-300), (1e-300, 1e300), (0.0, 0.0), (1.0, 3.0)]
    expected = [fpflags.DIVIDE, fpflags.OVERFLOW, fpflags.UNDERFLOW, fpflags.INVALID, 0]
    assert [divide(*pair) for pair in pairs] == expected
