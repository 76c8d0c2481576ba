"""The SOT_* environment variables. Each is read when asked for, so a change takes effect at once."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from sot import system

MAX_THREADS = 256
_MAX_LOG_LEVEL = 3
_SWITCHES = {
    **dict.fromkeys(("1", "true", "on", "yes"), True),
    **dict.fromkeys(("", "0", "false", "off", "no"), False),
}
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")

_complaints: set[str] = set()


def strict() -> bool:
    """Whether a fault inside sot raises instead of falling back."""
    return _switch("SOT_STRICT")


def disabled() -> bool:
    """Whether everything runs plain."""
    return _switch("SOT_DISABLE")


def adaptive() -> bool:
    """Whether decisions may rest on the clock."""
    return _switch("SOT_ADAPTIVE", default=True)


def log_level() -> int:
    """How much is logged, from 0 (nothing) to 3."""
    text = _word("SOT_LOG")
    if text in _SWITCHES:
        return int(_SWITCHES[text])
    level = _whole_number(text)
    if level is None:
        _complain("SOT_LOG", "0, 1, 2 or 3", "logging is off")
        return 0
    return min(level, _MAX_LOG_LEVEL)


def thread_count() -> int:
    """How many threads a kernel may use, the caller's included."""
    # OpenMP takes a list, one count for each level of nesting. A bad one is not ours to report.
    count = _own_thread_count() or _whole_number(_word("OMP_NUM_THREADS").partition(",")[0].strip())
    return min(count or _usable_cpus(), MAX_THREADS)


def cache_dir() -> Path | None:
    """The folder for compiled code, or None if the cache is off."""
    if "SOT_CACHE_DIR" in os.environ:
        return _path("SOT_CACHE_DIR", "a folder, or nothing to turn the cache off", _default_cache_dir())
    return _default_cache_dir()


def profile_path() -> Path | None:
    """The Chrome trace file to write, if any."""
    return _path("SOT_PROFILE", "a file name, such as trace.json", None)


def check_all() -> None:
    """Report bad values now, even those that this program would never get round to reading."""
    for read in (strict, disabled, adaptive, log_level, _own_thread_count, profile_path):
        read()
    folder = cache_dir()
    if "SOT_CACHE_DIR" in os.environ and folder and os.path.exists(folder) and not os.path.isdir(folder):
        _complain("SOT_CACHE_DIR", "a folder, or nothing to turn the cache off", "the cache is off")


def _own_thread_count() -> int | None:
    text = _word("SOT_NUM_THREADS")
    count = _whole_number(text)
    if text and not count:
        _complain("SOT_NUM_THREADS", "a whole number, 1 or more", "using the default")
    return count


def _word(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _whole_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 20 else None


def _switch(name: str, *, default: bool = False) -> bool:
    value = _SWITCHES.get(word) if (word := _word(name)) else default
    if value is None:
        _complain(name, "1, true, on, 0, false or off", f"it stays {'on' if default else 'off'}")
    return default if value is None else value


def _path(name: str, expected: str, default: Path | None) -> Path | None:
    switch = _SWITCHES.get(_word(name))
    if switch is None:
        return Path(os.path.abspath(os.path.expanduser(os.environ[name])))
    if switch and default is None:
        _complain(name, expected, "it stays off")
    return default if switch else None


def _complain(name: str, expected: str, outcome: str) -> None:
    complain(name, f"is not valid (expected {expected}); {outcome}")


def complain(name: str, problem: str) -> None:
    """Say what is wrong with a variable, once for each value."""
    say_once(f"{name}={os.environ.get(name, '')!r} {problem}")


def say_once(notice: str) -> None:
    """Write a line to stderr, unless it has been written. It is no warning, which a filter could make an error."""
    if notice not in _complaints and sys.stderr is not None:
        _complaints.add(notice)
        with contextlib.suppress(OSError, ValueError):
            print(f"sot: {notice}.", file=sys.stderr)


def _default_cache_dir() -> Path | None:
    candidates = (os.environ.get("XDG_CACHE_HOME", ""), system.cache_home())
    return next((Path(folder, "sot") for folder in candidates if os.path.isabs(folder)), None)


def _usable_cpus() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min([cpus, *_cpu_quotas()])


def _cpu_quotas() -> Iterator[int]:
    """The quota, in CPUs, of each control group that holds this process. A parent's binds too."""
    for line in _read(_CGROUP_MEMBERSHIP).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            root, files = _CGROUP_ROOT, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, files = _CGROUP_ROOT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        leaf = Path(group.lstrip("/"))
        for folder in (leaf, *leaf.parents):
            words = [word for file in files for word in _read(root / folder / file).split()]
            quota, period = map(_whole_number, words) if len(words) == 2 else (None, None)
            if quota and period:
                yield math.ceil(quota / period)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
