"""Whether native code may run on this platform. On one that sot has never run on, a child process tries it first."""

import functools
import re
import struct
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES

import llvmlite

# What has been run, as in docs/platforms.md. The suffix of an extension module names Python's version and its ABI.
_KNOWN_ABIS = re.compile(r"\.cpython-31[1-5]-(x86_64|aarch64)-linux-gnu\.so|\.cp31[1-5]-win_amd64\.pyd")
_KNOWN_LLVMLITES = re.compile(r"0\.(4[5-9]|50)\.\d+")
_SYSTEMS = "linux", "darwin", "win32"
_CPUS = "x86_64", "amd64", "aarch64", "arm64", "universal2"

is_on_trial = False
"""Set in that child."""


@functools.cache
def problem() -> str | None:
    """Why native code cannot run here, or None if it can."""
    is_known = _KNOWN_ABIS.fullmatch(EXTENSION_SUFFIXES[0]) and _KNOWN_LLVMLITES.fullmatch(llvmlite.__version__)
    if is_known or is_on_trial:
        return None
    if sys.implementation.name != "cpython" or sys.platform not in _SYSTEMS:
        return f"it needs CPython on Linux, Windows or macOS, not {sys.implementation.name} on {sys.platform}"
    if not sysconfig.get_platform().endswith(_CPUS) or struct.calcsize("P") != 8:
        return f"it needs a 64-bit Python for x86-64 or AArch64, not one for {sysconfig.get_platform()}"
    from sot.backends.native import trial

    return trial.problem()
