import sys

from benchmarks.processes import restart_with_steady_allocator
from benchmarks.sweep.cli import main

if __name__ == "__main__":
    restart_with_steady_allocator()
    sys.exit(main())
