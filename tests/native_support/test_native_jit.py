import ctypes
import importlib.util
import itertools
import logging
import math
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from sot.backends.native import disk, jit
from sot.backends.native.assembler import F64, Module, define
from sot.backends.native.jit import workers
from sot.backends.native.jit.codegen import compile_object
from tests.native_support.harness import run_python
from tests.systems import IS_WINDOWS, let_others, posix_only

keys = (f"test {number}" for number in itertools.count())


def adder(amount, first="cbrt", opt=jit.Opt.NONE):
    """f(x) = first(x) + amount, where `first` is a symbol or another library."""
    module = Module()
    with define(module, "f", F64, F64) as (c, (x,)):
        callee = first if isinstance(first, str) else first.symbol(module, "f")
        c.ret(c.binary("fadd", c.call(callee, F64, x), c.constant(F64, amount)))
    return jit.Unit(module, opt, metadata=f"amount {amount}".encode())


def run(library, x):
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(library.address("f"))(x)


class Chain:
    """Two libraries, of which the outer calls the inner. It counts how often each is built."""

    def __init__(self):
        self.key, self.builds = next(keys), []

    def inner(self):
        self.builds.append("inner")
        return adder(1)

    def outer(self):
        self.builds.append("outer")
        return adder(10, jit.load(self.key + " inner", self.inner))

    def use(self):
        self.builds.clear()
        loaded = jit.load(self.key, self.outer)
        assert (run(loaded, 8), loaded.metadata) == (13, b"amount 10")
        return self.builds


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SOT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("opt", jit.Opt)
def test_code_calls_the_c_library(opt):
    assert run(jit.compile_unit(adder(0.5, "erf", opt)), 0.3) == math.erf(0.3) + 0.5


def test_equal_keys_share_a_library_while_it_lives():
    key = next(keys)
    inner = jit.load(key, lambda: adder(1))
    assert jit.load(key, pytest.fail) is inner
    outer, reference = jit.compile_unit(adder(2, inner)), weakref.ref(inner)
    del inner
    assert run(outer, 8) == 5
    del outer
    assert reference() is None


@pytest.mark.parametrize("name", ["no_such_function_anywhere", "sot.unknown.thing"])
def test_an_undefined_symbol_is_an_error(name):
    with pytest.raises(jit.LinkError):
        jit.compile_unit(adder(0, name)).address("f")
    assert run(jit.compile_unit(adder(0)), 8) == 2


def test_threads_compile_a_key_once(monkeypatch):
    """Several may write its unit, since that happens outside the lock."""
    chain, compiled = Chain(), []
    monkeypatch.setattr(
        workers, "compile_object", lambda unit, seat: compiled.append(unit.metadata) or compile_object(unit, seat)
    )

    def load(_):
        with jit.side_by_side():
            library = jit.load(chain.key, chain.outer)
            return library, run(library, 8)

    with ThreadPoolExecutor(8) as threads:
        outcomes = set(threads.map(load, range(8)))
    assert (len(outcomes), sorted(compiled)) == (1, [b"amount 1", b"amount 10"])


def test_units_compile_side_by_side_and_leave_no_thread(monkeypatch):
    monkeypatch.setenv("SOT_NUM_THREADS", "2")
    both, before = threading.Barrier(2, timeout=60), (threading.active_count(), sys.getswitchinterval())
    monkeypatch.setattr(workers, "compile_object", lambda unit, seat: (both.wait(), compile_object(unit, seat))[1])
    with jit.side_by_side():
        Chain().use()
    assert (threading.active_count(), sys.getswitchinterval()) == before


def test_what_fails_on_a_worker_is_raised_for_the_caller(monkeypatch):
    monkeypatch.setenv("SOT_NUM_THREADS", "2")
    unit = adder(7)
    unit.text = "no assembly"
    with jit.side_by_side(), pytest.raises(RuntimeError, match="parsing"):
        run(jit.compile_unit(adder(1, jit.compile_unit(unit))), 8)


def test_generated_code_is_logged(caplog):
    with caplog.at_level(5, "sot"):
        jit.compile_unit(adder(123))
    assert "fadd" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_short_lived_code_is_freed():
    grown = run_python("""
        from tests.native_support.test_native_jit import adder, jit, run
        resident = lambda: int(open("/proc/self/statm").read().split()[1])
        for number in range(1100):
            if number == 100:
                before = resident()
            assert run(jit.compile_unit(adder(number)), 0) == number
        print(resident() - before)
    """)
    assert int(grown) < 1000  # Pages: code that stayed would take several each.


@pytest.mark.skipif(importlib.util.find_spec("numba") is None, reason="needs Numba")
def test_beside_numba():
    printed = run_python("""
        import numba
        from tests.native_support.test_native_jit import adder, jit, run
        for amount in (1, 2):
            print(numba.njit(lambda x: x + amount)(1), run(jit.compile_unit(adder(amount, opt=jit.Opt.FULL)), 8))
    """)
    assert printed.split() == ["2", "3.0", "3", "4.0"]


def test_a_disk_hit_builds_nothing(cache):
    chain = Chain()
    assert chain.use() == ["outer", "inner"]
    assert chain.use() == []
    assert IS_WINDOWS or [path.stat().st_mode & 0o077 for path in (cache, *cache.iterdir())] == [0, 0, 0]


def test_another_process_uses_the_cache(cache):
    program = """
        from sot.backends.native import jit
        from sot.backends.native.support import objects
        from tests.native_support.harness import box, builtin_unit, new_tuple

        def build():
            print("built")
            return builtin_unit(lambda c, a: new_tuple(c, [box(c, objects.has_type(c, a[0], float))]))

        print(objects.make_builtin(jit.load("is a float", build), "entry")(1.5))
    """
    assert [run_python(program), run_python(program)] == ["built\n(1,)", "(1,)"]


def replace_with_pipe(path, _):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path, _: path.unlink(),
        lambda path, _: path.write_bytes(b""),
        lambda path, _: path.write_bytes(path.read_bytes()[:-1]),
        lambda path, _: path.write_bytes(path.read_bytes().replace(b"amount", b"Amount")),
        lambda path, other: path.write_bytes(other.read_bytes()),
        lambda path, _: let_others(path, write=True),
        pytest.param(replace_with_pipe, marks=posix_only),
    ],
)
def test_a_damaged_entry_costs_one_recompile(cache, damage, which):
    chain = Chain()
    chain.use()
    entries = sorted(cache.iterdir())
    damage(entries[which], entries[1 - which])
    assert "outer" in chain.use()
    assert chain.use() == []


def test_another_version_misses(cache, monkeypatch):
    chain = Chain()
    chain.use()
    monkeypatch.setattr(disk, "_environment", lambda: b"another NumPy")
    assert chain.use() == ["outer", "inner"]


def test_a_shared_folder_is_not_used(cache, caplog):
    chain = Chain()
    chain.use()
    let_others(cache, write=True)
    with caplog.at_level(logging.INFO, "sot"):
        assert chain.use() == ["outer", "inner"]
    Chain().use()
    assert len(list(cache.iterdir())) == 2
    assert caplog.text.count("other users can write") == 1


def test_a_file_in_the_folders_place(cache):
    cache.write_text("mine")
    assert Chain().use() == ["outer", "inner"]
    assert cache.read_text() == "mine"


@posix_only
def test_a_full_disk_leaves_nothing_behind(cache):
    run_python("""
        import resource
        from tests.native_support.test_native_jit import Chain
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        Chain().use()
    """)
    assert list(cache.iterdir()) == []


@pytest.mark.parametrize(("bound", "value"), [("MAX_ENTRIES", 16), ("MAX_BYTES", 16 * 1500)])
def test_the_cache_is_bounded_and_spares_other_files(cache, monkeypatch, bound, value):
    monkeypatch.setattr(disk, bound, value)
    cache.mkdir(mode=0o700)
    others = [cache / f"{digit:x}notes.sot" for digit in range(16)]
    for other in others:
        other.write_text("mine")
    for amount in range(60):
        jit.compile_unit(adder(amount)).address("f")
    assert all(other.exists() for other in others)
    assert 16 < len(list(cache.iterdir())) <= 32
