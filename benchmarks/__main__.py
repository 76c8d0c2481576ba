import sys

from benchmarks.cli import main
from benchmarks.processes import restart_with_steady_allocator

if __name__ == "__main__":
    restart_with_steady_allocator()
    sys.exit(main())
