import functools
import math
import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sot.backends.native.assembler import PTR
from sot.backends.native.support import arrays, blocks, buffers, gil, layout, objects, process
from tests.native_support.harness import box, builtin, new_tuple, run_python

U1, F8 = np.dtype(np.uint8), np.dtype(np.float64)


@functools.cache
def allocator(zeroed=False):
    def body(c, a):
        arena, size = buffers.open_arena(c), a.int(0)
        gil.release_gil(c, arena)
        owner = buffers.allocate(c, arena, size, zeroed)
        gil.acquire_gil(c, arena)
        with c.when(owner.is_null):
            buffers.close_arena(c, arena)
            c.call("PyErr_NoMemory", PTR)
            c.ret(c.null)
        array = owning_array(c, owner, U1, [size], [1])
        buffers.close_arena(c, arena)
        return array

    return builtin(body)


SIZES = [0, 1, 64, 65, 513, 4097, 65536, 65537, 1 << 20, 9 << 20]


def geometry(c, dtype, shape, strides):
    return process.dtype_object(c, dtype), c.i32(len(shape)), c.stack_array([*shape, *strides])


def owning_array(c, owner, dtype, shape, strides):
    nbytes = math.prod(shape) * dtype.itemsize
    return arrays.ROUTINES.call(c, "owning_array", PTR, owner, *geometry(c, dtype, shape, strides), nbytes)


def view_array(c, base, dtype, data, shape, strides, writeable=True):
    allowed = c.i32(arrays.WRITEABLE * writeable)
    return arrays.ROUTINES.call(c, "view_array", PTR, base, *geometry(c, dtype, shape, strides), data, allowed)


@pytest.mark.parametrize("size", SIZES)
def test_a_result_is_an_ordinary_array(size):
    array, plain = allocator()(size), np.empty(size, U1)
    assert (array.base, array.flags, array.ctypes.data % 64) == (None, plain.flags, 0)
    assert sys.getrefcount(array) == sys.getrefcount(plain)
    array[:] = 7
    array.resize(2 * size + 3, refcheck=False)
    assert (array[:size] == 7).all() and not array[size:].any()
    array.resize(1, refcheck=False)
    array.__setstate__(np.arange(5.0).__reduce__()[2])
    assert pickle.loads(pickle.dumps(array)).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("size", SIZES)
def test_freed_memory_is_reused_and_zeroed_on_request(size):
    array = allocator()(size)
    array[:] = 255
    address = array.ctypes.data
    del array
    assert allocator()(size).ctypes.data == address
    assert not allocator(zeroed=True)(size).any()


def test_live_blocks_never_overlap_across_threads():
    def churn(seed):
        random, live = np.random.default_rng(seed), {}
        for step in range(1500):
            slot = int(random.integers(20))
            if slot in live:
                array, mark = live.pop(slot)
                assert (array == mark).all()
            live[slot] = allocator()(int(2 ** random.uniform(0, 18))), step % 256
            live[slot][0][:] = step % 256

    allocator()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, range(4)))


@pytest.mark.parametrize("size", [-1, 1 << 55, (1 << 63) - 1])
def test_an_impossible_size_fails_cleanly(size):
    with pytest.raises(MemoryError):
        allocator()(size)


def test_byte_count_notices_overflow():
    count = builtin(lambda c, a: box(c, buffers.byte_count(c, 8, [a.int(0), 3, a.int(1)])))
    assert [count(2, 5), count(0, 5), count(-2, -5), count(1 << 40, 1 << 40)] == [240, 0, -1, -1]
    assert builtin(lambda c, a: box(c, buffers.byte_count(c, 8, [1 << 40, 1 << 40])))() == -1


def test_idle_memory_is_bounded():
    results = [allocator()(20 << 20) for _ in range(8)]
    del results
    assert 0 < blocks.idle_bytes() <= blocks.IDLE_BYTES


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_large_zeros_and_many_calls_take_no_memory():
    grown = run_python("""
        from tests.native_support.test_native_buffers import allocator
        resident = lambda: int(open("/proc/self/statm").read().split()[1])
        zeros, empty = allocator(zeroed=True), allocator()
        before = resident()
        large = zeros(1 << 30)
        for size in range(200_000):
            empty(size % 300)
        print(resident() - before)
    """)
    assert int(grown) < 1024  # Pages.


def test_tracemalloc_sees_results():
    allocate = allocator()
    tracemalloc.start()
    try:
        array = allocate(1 << 20)
        assert tracemalloc.get_traced_memory()[0] >= array.nbytes
        del array
        assert tracemalloc.get_traced_memory()[0] < 1 << 20
    finally:
        tracemalloc.stop()


def test_views_have_numpys_base_and_flags():
    def body(c, a):
        return view_array(c, a[0], F8, a[0][layout.ARRAY_DATA] + 8, [2], [16])

    view, owner = builtin(body), np.arange(9.0)
    for source in (owner, owner[2:], np.broadcast_to(owner, (9,))):
        ours, plain = view(source), source[1:5:2]
        assert ours.base is plain.base
        assert (ours.tolist(), ours.flags) == (plain.tolist(), plain.flags)


def test_a_buffer_has_one_array():
    def body(c, a):
        arena = buffers.open_arena(c)
        owner = buffers.allocate(c, arena, 48, zeroed=True)
        buffers.retain(c, owner)
        buffers.release(c, arena, owner)
        first, second = (owning_array(c, owner, F8, [2, 3], [8, 16]) for _ in range(2))
        view = view_array(c, first, F8, buffers.memory(c, owner), [], [], writeable=False)
        buffers.close_arena(c, arena)
        return new_tuple(c, [first, second, view])

    first, second, view = builtin(body)()
    assert first is second is view.base
    assert first.flags.f_contiguous and not view.flags.writeable


@pytest.mark.parametrize("release", ["early", "without the GIL", "never"])
def test_held_objects_are_dropped_once(release):
    def body(c, a):
        arena = buffers.open_arena(c)
        owner = buffers.hold(c, arena, objects.call_object(c, a[0], []))
        if release == "without the GIL":
            gil.release_gil(c, arena)
        if release != "never":
            buffers.release(c, arena, owner)
        buffers.close_arena(c, arena)

    made = []

    def make():
        array = allocator()(100)  # Re-entry gets another arena.
        made.append(weakref.ref(array))
        return array

    builtin(body)(make)
    assert [reference() for reference in made] == [None]
