"""Whole programs, each in a new process, on a cache that something has gone wrong with."""

import os
import shutil
import signal
import stat

import pytest

from tests.production.processes import PRELUDE, finish, run, start

pytestmark = pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs POSIX permissions")

# It prints how many units LLVM had to build.
PROGRAM = """
from sot.backends.native.jit import workers
built, compile_object = [], workers.compile_object
workers.compile_object = lambda unit, seat: built.append(unit) or compile_object(unit, seat)

def plain(x):
    return np.sqrt(x * x + 1), (x * 3).max(axis=0), sot.psdb.in_sot()

x = np.arange(4096.0).reshape(64, 64)
*results, was_captured = sot.symbolic_translate(plain)(x)
assert was_captured and all(map(np.array_equal, results, plain(x)))
print(len(built))
"""


def builds(cache, before="", **variables):
    out, err = run(cache.parent, PROGRAM, prelude=PRELUDE + before, SOT_CACHE_DIR=cache, **variables)
    assert err == ""
    return int(out)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Two writers fill it at once."""
    folder = tmp_path_factory.mktemp("filled")
    writers = [start(folder, PROGRAM, name=f"writer{n}.py", SOT_CACHE_DIR=folder / "cache") for n in range(2)]
    assert sum(int(finish(writer)[0]) for writer in writers) > 0
    return folder / "cache"


@pytest.fixture
def cache(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def test_two_writers_leave_a_whole_and_private_cache(cache):
    assert builds(cache) == 0
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    assert {(entry.suffix, stat.S_IMODE(entry.stat().st_mode)) for entry in cache.iterdir()} == {(".sot", 0o600)}


def test_damaged_entries_are_built_again_and_mended(cache):
    entries = sorted(cache.iterdir())
    contents = [entry.read_bytes() for entry in entries]
    damages = [
        lambda content, other: content[: len(content) // 2],
        lambda content, other: content[:-40] + bytes([content[-40] ^ 1]) + content[-39:],
        lambda content, other: other,
        lambda content, other: b"",
    ]
    assert len(entries) >= len(damages)
    for position, entry in enumerate(entries):
        entry.write_bytes(damages[position % len(damages)](contents[position], contents[position - 1]))
    assert builds(cache) == len(entries)
    assert builds(cache) == 0


def test_a_kill_in_the_middle_of_a_write(cache):
    lost = sorted(cache.iterdir())[0]
    lost.unlink()
    killer = "import signal\ndef die(draft, *_, src_dir_fd, **__):\n"
    killer += "    os.truncate(os.path.join(os.environ['SOT_CACHE_DIR'], draft), 100)\n"
    killer += "    os.kill(os.getpid(), signal.SIGKILL)\nos.replace = die\n"
    run(cache.parent, PROGRAM, prelude=PRELUDE + killer, status=-signal.SIGKILL, SOT_CACHE_DIR=cache)
    assert len(list(cache.glob("*.tmp"))) == 1 and not lost.exists()
    assert builds(cache) >= 1 and lost.exists()


FULL = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))\nsys.dont_write_bytecode = True\n"
# Permissions do not stop root, so the refusal is made here.
READ_ONLY = """
import errno
real_open = os.open
def refusing(path, flags, *args, **kwargs):
    if flags & os.O_CREAT:
        raise OSError(errno.EROFS, "Read-only file system")
    return real_open(path, flags, *args, **kwargs)
os.open = refusing
"""


@pytest.mark.parametrize("fault", [FULL, READ_ONLY], ids=["full", "read-only"])
def test_a_folder_that_takes_no_more_is_still_read(cache, fault):
    lost, *kept = sorted(cache.iterdir())
    lost.unlink()
    assert 1 <= builds(cache, fault) <= len(kept)
    assert sorted(cache.iterdir()) == kept


def test_a_folder_that_others_can_write_is_neither_read_nor_written(cache):
    cache.chmod(0o777)
    before = {entry: entry.stat().st_mtime_ns for entry in cache.iterdir()}
    out, err = run(cache.parent, PROGRAM, SOT_CACHE_DIR=cache, SOT_LOG=1)
    assert int(out) == len(before) and err.count("other users can write to it") == 1
    assert {entry: entry.stat().st_mtime_ns for entry in cache.iterdir()} == before


USES_OF_CONSTANTS = """
import warnings

def plain(x, k, log):
    y = np.sqrt(x) * 2  # It is fused away, so an exit has to compute it.
    for i in range(len(x)):
        log.append(np.interp(y[i], x, x))
    return (y + x[k]).sum(), 1 / x, log

f = sot.symbolic_translate(plain)
for x, k in ((np.arange(1.0, 9), 3), (np.arange(8.0), 2), (np.arange(1.0, 9), 4), (np.arange(1.0, 9), 99)):
    outcomes = []
    for each in (plain, f):
        log = []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                each(x, k, log)
            except IndexError as error:
                log.append(str(error))
        outcomes.append((log, [(warning.category, warning.lineno) for warning in caught]))
    assert outcomes[0] == outcomes[1], outcomes
assert sot.stats(f).translations
print("sot.passes.pipeline" in sys.modules)
"""


def test_a_hit_runs_no_pass_and_still_calls_warns_and_exits(tmp_path):
    runs = [run(tmp_path, "import sys" + USES_OF_CONSTANTS, SOT_CACHE_DIR=tmp_path / "cache") for _ in range(2)]
    assert [(out.strip(), err) for out, err in runs] == [("True", ""), ("False", "")]
