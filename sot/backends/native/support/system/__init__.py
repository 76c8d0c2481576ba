"""All that generated code asks of the operating system. `posix` and `windows` each define these functions."""

import sys

if sys.platform == "win32":
    from sot.backends.native.support.system import windows as _this
else:
    from sot.backends.native.support.system import posix as _this

nanoseconds = _this.nanoseconds
"""The same clock as `sot.system.nanoseconds`."""
start_thread = _this.start_thread
"""Runs `function(argument)` on a thread that gets no signals, and stores its handle. Gives whether it started."""
join_thread = _this.join_thread
yield_cpu = _this.yield_cpu
sleep_while_equal = _this.sleep_while_equal
"""Sleeps if the i32 at `word` is still `expected`. It may return early."""
wake_sleepers = _this.wake_sleepers
"""Unlike a condition variable's broadcast, this never waits for another thread."""
advise_huge_pages = _this.advise_huge_pages

__all__ = [
    "advise_huge_pages", "join_thread", "nanoseconds", "sleep_while_equal", "start_thread", "wake_sleepers",
    "yield_cpu",
]  # fmt: skip
