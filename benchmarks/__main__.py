import os
import sys

from benchmarks.cli import main
from benchmarks.processes import STEADY_ALLOCATOR

if __name__ == "__main__":
    # The C library reads these only when a process starts.
    if any(os.environ.get(name) != value for name, value in STEADY_ALLOCATOR.items()):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | STEADY_ALLOCATOR)
    sys.exit(main())
