"""All that sot's Python code asks of the operating system. `posix` and `windows` each define these names.

What generated code asks of it, such as threads, is in `sot.backends.native.support.system`.
"""

import sys

from sot.system.folders import Folder, SharedFolderError

if sys.platform == "win32":
    from sot.system import windows as _this
else:
    from sot.system import posix as _this

release = _this.release
nanoseconds = _this.nanoseconds
"""The clock that generated code reads too."""
physical_memory = _this.physical_memory
"""In bytes, or None if the system does not say."""
data_cache_bytes = _this.data_cache_bytes
"""The size of each level of a core's data caches, as far as the system says."""
USUAL_STACK_BYTES = _this.USUAL_STACK_BYTES
"""The size of a Python thread's stack, unless the user has chosen another."""
stack_bottom = _this.stack_bottom
"""The lowest address of this thread's stack, or None if the system does not say."""

cache_home = _this.cache_home
"""Where this user's programs keep their caches."""
private_folder = _this.private_folder
"""Holds a folder open, and may create it first. Raises `SharedFolderError` if other users can write to it."""
open_private_file = _this.open_private_file
"""A descriptor for reading. Raises `OSError` for a link, and for a file that other users can write to."""

LINKING = _this.LINKING
find_symbol = _this.find_symbol
"""The address of a C symbol that a search of the whole process would miss or mistake, or else None."""

__all__ = [
    "LINKING", "USUAL_STACK_BYTES", "Folder", "SharedFolderError", "cache_home", "data_cache_bytes", "find_symbol",
    "nanoseconds", "open_private_file", "physical_memory", "private_folder", "release", "stack_bottom",
]  # fmt: skip
