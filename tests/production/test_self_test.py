"""The first use of native code on a platform that sot has never run on."""

import re
import sys

import llvmlite
import pytest

from sot import preemption
from sot.backends.native import platforms, trial
from tests.production.processes import ROOT, run

pytestmark = pytest.mark.usefixtures("unknown_platform")

# Each stands for the child's program.
PASSES = f"print('noise'); print({trial.VERDICT + trial.PASSED!r})"
CRASHES = "import faulthandler; faulthandler._sigsegv()" if sys.platform != "win32" else "exit(-1073741819)"
HANGS = "import time; time.sleep(600)"


@pytest.fixture
def unknown_platform(monkeypatch, tmp_path):
    monkeypatch.setattr(llvmlite, "__version__", "9.0.0")
    monkeypatch.setenv("SOT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)  # For a core dump.


def problem_with(child):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trial, "_CHILD", child)
        return platforms.problem.__wrapped__()


def test_a_known_platform_starts_no_child(monkeypatch):
    monkeypatch.setattr(llvmlite, "__version__", "0.50.0")
    monkeypatch.setattr(platforms, "EXTENSION_SUFFIXES", [".cpython-312-x86_64-linux-gnu.so"])
    assert problem_with(CRASHES) is None


def test_exactly_the_versions_of_llvmlite_that_are_asked_for_are_known():
    first, end = map(int, re.search(r"llvmlite>=0\.(\d+),<0\.(\d+)", (ROOT / "setup.py").read_text()).groups())
    known = [minor for minor in range(100) if platforms._KNOWN_LLVMLITES.fullmatch(f"0.{minor}.1")]
    assert known == list(range(first, end))


@pytest.mark.parametrize("abi", [".cpython-312-darwin.so", ".cpython-316-x86_64-linux-gnu.so", ".cp312-win_arm64.pyd"])
def test_a_crash_is_a_reason_and_is_remembered(monkeypatch, abi):
    monkeypatch.setattr(llvmlite, "__version__", "0.50.0")
    monkeypatch.setattr(platforms, "EXTENSION_SUFFIXES", [abi])
    assert "self-test crashed" in problem_with(CRASHES)
    assert "self-test crashed" in problem_with(PASSES)


def test_a_pass_is_remembered():
    assert [problem_with(PASSES), problem_with(CRASHES)] == [None, None]


@pytest.mark.parametrize(("child", "reason"), [("raise MemoryError", "status 1: MemoryError"), (HANGS, "did not end")])
def test_an_accident_is_not_remembered(monkeypatch, child, reason):
    with monkeypatch.context() as patch:
        patch.setattr(trial, "_LONGEST_SECONDS", 0.2 if child == HANGS else 120)
        assert reason in problem_with(child)
    assert problem_with(PASSES) is None


def test_the_wait_can_be_stopped():
    def stop():
        raise preemption.Preempted

    with preemption.by(stop), pytest.raises(preemption.Preempted):
        problem_with(HANGS)


@pytest.mark.parametrize(("name", "value"), [("frozen", True), ("executable", "/usr/bin/uwsgi"), ("executable", None)])
def test_a_program_that_is_not_python_is_not_started_again(monkeypatch, name, value):
    monkeypatch.setattr(sys, name, value, raising=False)
    assert "no Python interpreter" in problem_with(PASSES)


PROGRAM = """
import llvmlite
from sot.backends.native import trial
llvmlite.__version__ = "9.0.0"
trial._CHILD = trial._CHILD.replace("import sot.selftest;", os.environ["FAULT"] + "import sot.selftest;")
plain = lambda x: np.sqrt(x * x + 1).sum()
assert np.isclose(sot.symbolic_translate(plain)(np.arange(1000.0)), plain(np.arange(1000.0)))
from sot.backends.native import platforms
print("llvmlite.binding" in sys.modules, platforms.problem())
"""
WRONG_CALLS = """from sot.backends.native.jit import linker; \
linker._from_system = lambda code: {'PyObject_Vectorcall': 8, 'malloc': 8, 'calloc': 8};"""
WRONG_RESULTS = """from sot.backends.native.lanes import instructions; instructions.FLOAT_OPCODES['/'] = 'fmul';"""


@pytest.mark.parametrize(
    ("fault", "printed"),
    [
        ("", "True None"),
        (WRONG_CALLS, "False its self-test "),
        (WRONG_RESULTS, "False its self-test gave a wrong result"),
        ("import llvmlite.binding as b; del b.create_lljit_compiler;", "False its self-test failed"),
    ],
    ids=["sound", "wrong calls", "wrong results", "changed llvmlite"],
)
def test_a_program_gets_its_result_whatever_the_real_self_test_finds(tmp_path, fault, printed):
    out, err = run(tmp_path, PROGRAM, FAULT=fault)
    assert out.startswith(printed)
    assert err.count("native code is off") == bool(fault)
