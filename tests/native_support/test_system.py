"""What differs by operating system: linking, stacks, clocks, threads, memory and private folders."""

import contextlib
import ctypes
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sot import system
from sot.backends.native import jit
from sot.backends.native.assembler import F32, I8, I32, I64, PTR, VOID, Field, Module, define
from sot.backends.native.jit import elf
from sot.backends.native.jit.codegen import compile_object
from sot.backends.native.support import layout
from sot.backends.native.support import system as native_system
from tests.native_support.harness import box, builtin, run_python
from tests.systems import IS_WINDOWS, let_others


def on_a_new_thread(work):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


@pytest.mark.skipif(sys.platform == "darwin", reason="its objects are not ELF")
def test_the_calls_that_llvm_adds_are_among_an_objects_needs():
    module = Module()
    with define(module, "f", VOID, PTR, PTR, I64) as (c, (target, source, count)):
        c.call("llvm.memmove.p0.p0.i64", VOID, target, source, count, False)
        c.call("Py_IncRef", VOID, c.symbol("_Py_NoneStruct"))
    image = compile_object(jit.Unit(module), 0).image
    assert set(elf.undefined_symbols(image)) == {"memmove", "Py_IncRef", "_Py_NoneStruct"}


def test_code_allocates_from_pythons_own_c_library():
    library = ctypes.CDLL("ucrtbase" if IS_WINDOWS else None)
    address = builtin(lambda c, a: box(c, c.symbol("malloc")))()
    assert address == ctypes.cast(library.malloc, ctypes.c_void_p).value


def test_a_function_that_the_c_library_may_spell_otherwise():
    def hypot(c, a):
        length = c.call("hypotf", F32, c.constant(F32, 3), c.constant(F32, 4), attributes="nobuiltin")
        return box(c, length.cast("fptosi", I64))

    assert builtin(hypot)() == 5


@pytest.mark.parametrize("opt", jit.Opt)
def test_a_large_frame_is_usable_on_a_fresh_stack(opt):
    """Windows grows a stack only by touches of the next page."""

    def body(c, a):
        room = c.stack(I8, 300_000, align=64)
        room.atomic_store(Field(0), 7)
        c.assembly("", "r,~{memory}", VOID, room)
        return box(c, room.atomic_load(Field(0)))

    assert on_a_new_thread(builtin(body, opt=opt)) == 7


def test_the_stack_lies_above_its_bottom():
    here = builtin(lambda c, a: box(c, c.stack(I64)))
    assert 100_000 < on_a_new_thread(lambda: here() - system.stack_bottom()) < 1 << 32


def test_endless_recursion_raises_and_spares_the_stack():
    program = """
        import sys, threading, sot
        def down(n):
            return 0 if n == 0 else down(n - 1) + 1
        def work():
            native = sot.symbolic_translate(down)
            print(native(50), native(100), sot.stats(native).breaks)
            try:
                native(-1)
            except RecursionError:
                print("raised")
        sys.setrecursionlimit(100_000)
        threading.stack_size(1 << 20)
        threading.Thread(target=work).start()
    """
    assert run_python(program).split() == ["50", "100", "0", "raised"]


def test_the_deepest_recursion_that_callbacks_allow_fits_the_stack():
    """While callbacks are diverted on Python 3.11, each Python call takes room on the C stack."""
    program = """
        import sys
        from sot.backends.native import diversions
        def down(n):
            return 0 if n == 0 else down(n - 1) + 1
        diverter = diversions.Diverter()
        sys.setrecursionlimit(diversions._DEEPEST_ON_C_STACK)
        diverter.allow(10**6)
        print(down(sys.getrecursionlimit() - 20) > 1000, diverter.is_slowing)
    """
    assert run_python(program) == f"True {sys.version_info < (3, 12)}"


def test_python_and_native_code_read_one_clock():
    now = builtin(lambda c, a: box(c, native_system.nanoseconds(c)))
    readings = [system.nanoseconds(), now(), system.nanoseconds()]
    assert readings == sorted(readings)


def test_a_thread_sleeps_until_it_is_woken_and_is_then_joined():
    word, result, handle = Field(0, I32), Field(8), Field(16)

    def start(c, a):
        with define(c.module, "_sleeper", PTR, PTR) as (s, (cells,)), s.loop():
            with s.when(cells.atomic_load(word).ne(0)):
                cells[result] = 42
                s.ret(s.null)
            native_system.sleep_while_equal(s, cells, s.i32(0))
        cells = a[0][layout.ARRAY_DATA]
        return box(c, native_system.start_thread(c, cells + handle.offset, c.symbol("_sleeper"), cells, 1 << 20))

    def finish(c, a):
        cells = a[0][layout.ARRAY_DATA]
        cells.atomic_store(word, 1)
        native_system.wake_sleepers(c, cells)
        native_system.join_thread(c, cells[handle])

    cells, starter = np.zeros(3, np.int64), builtin(start)
    assert starter(cells) == 1
    time.sleep(0.05)
    assert cells[1] == 0
    builtin(finish)(cells)
    assert cells[1] == 42


@pytest.mark.skipif(not os.path.exists("/sys/kernel/mm/transparent_hugepage") or IS_WINDOWS, reason="needs huge pages")
def test_huge_pages_follow_numpys_setting_even_in_cached_code(monkeypatch, tmp_path):
    program = """
        from tests.native_support.test_native_buffers import allocator, np
        advised = lambda: open("/proc/self/smaps").read().count(" hg")
        for allocate in (np.empty, allocator()):
            before = advised()
            large = allocate(40 << 20)
            print(advised() - before)
            del large
    """
    monkeypatch.setenv("SOT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMPY_MADVISE_HUGEPAGE", "1")
    numpys, ours = run_python(program).split()
    if numpys == "0":
        pytest.skip("this kernel or emulator drops the advice")
    monkeypatch.setenv("NUMPY_MADVISE_HUGEPAGE", "0")
    assert (ours, run_python(program).split()) == ("1", ["0", "0"])


def test_sizes_of_memory_are_plausible():
    assert system.physical_memory() > 1 << 28
    assert all(1 << 12 <= size < 1 << 32 for size in system.data_cache_bytes().values())


def read(path, name):
    with system.private_folder(path, create=False) as folder:
        descriptor = system.open_private_file(folder, name)
    with open(descriptor, "rb") as file:
        return file.read()


@pytest.fixture
def private(tmp_path):
    """Its parent is open to all, and passes nothing on."""
    let_others(tmp_path, write=True)
    with system.private_folder(tmp_path / "private", create=True) as folder:
        folder.create("entry", b"\r\n\x1a\n")
    return tmp_path / "private"


def test_a_new_folder_is_private_and_keeps_bytes_as_they_are(private):
    assert read(private, "entry") == b"\r\n\x1a\n"


def test_others_may_read_but_not_write(private):
    let_others(private, write=False)
    assert read(private, "entry")
    let_others(private / "entry", write=True)
    with pytest.raises(PermissionError):
        read(private, "entry")
    let_others(private, write=True)
    with pytest.raises(system.SharedFolderError):
        read(private, "entry")


def test_a_folder_cannot_be_swapped_while_it_is_open(private):
    with system.private_folder(private, create=False) as folder:
        with contextlib.suppress(PermissionError):
            private.rename(private.with_name("moved"))
            private.mkdir()
        assert folder.names() == ["entry"]
