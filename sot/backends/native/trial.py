"""Runs `sot.selftest` in a child process, and keeps its verdict in the disk cache.

A wrong calling convention, a struct that has moved or a change in `llvmlite` then ends that child, and not the user's
program. So nothing here loads LLVM.
"""

import os
import signal
import subprocess
import sys
import time

from guards import pass_on_interruption
from sot import preemption, system
from sot.backends.native import disk

VERDICT = "verdict: "
"""Starts the child's last line. The rest is its reason against native code, or `PASSED`."""
PASSED = "passed"

_CHILD = "import sys; sys.path[:] = sys.argv[1:]; import sot.selftest; sot.selftest.main()"
_CHILD_SETTINGS = {"SOT_STRICT": "1", "SOT_ADAPTIVE": "0", "SOT_NUM_THREADS": "2", "PYTHONIOENCODING": "utf-8"}
_LONGEST_SECONDS = 120.0
_POLL_SECONDS = 0.02
_FAULTS = {-getattr(signal, name, 0) for name in ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP")} - {0}
_WINDOWS_FAULTS, _WINDOWS_CTRL_C = 0xC0000000, 0xC000013A


class _NoVerdictError(Exception):
    """The trial says nothing about the platform, so the next process makes it again."""


def problem() -> str | None:
    key = f"self-test {sys.executable} {system.release()}"
    if (verdict := disk.read(key)) is None:
        try:
            disk.write(key, verdict := _verdict().encode())
        except _NoVerdictError as error:
            return f"sot has never run on this platform, and its self-test {error}"
    return None if verdict.decode() == PASSED else verdict.decode()


def _verdict() -> str:
    status, output = _run_child()
    last_line = output.strip().rpartition("\n")[2]
    if status in _FAULTS or _WINDOWS_FAULTS <= status != _WINDOWS_CTRL_C:
        how = signal.Signals(-status).name if status < 0 else f"status {status:#x}"
        return f"its self-test crashed on this platform, with {how}"
    if status or not last_line.startswith(VERDICT):
        raise _NoVerdictError(f"ended with status {status}: {last_line}")
    return last_line.removeprefix(VERDICT)


def _run_child() -> tuple[int, str]:
    # In a program that is frozen, or that embeds Python, the executable would start that program again.
    if getattr(sys, "frozen", False) or not os.path.basename(sys.executable or "").lower().startswith("python"):
        raise _NoVerdictError("has no Python interpreter to run in")
    inherited = {name: text for name, text in os.environ.items() if name[:4] != "SOT_" or name == "SOT_CACHE_DIR"}
    try:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD, *map(str, sys.path)],
            env=inherited | _CHILD_SETTINGS,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        pass_on_interruption(error)
        raise _NoVerdictError(f"could not start: {error}") from None
    with child:
        try:
            output = _await(child)
        finally:
            child.kill()
    return child.returncode, output


def _await(child: subprocess.Popen[str]) -> str:
    deadline = time.monotonic() + _LONGEST_SECONDS
    while time.monotonic() < deadline:
        try:
            return child.communicate(timeout=_POLL_SECONDS)[0]
        except subprocess.TimeoutExpired:
            preemption.check()
    raise _NoVerdictError(f"did not end in {_LONGEST_SECONDS:g} s")
