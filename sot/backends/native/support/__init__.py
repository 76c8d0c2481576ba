"""What generated code stands on: Python objects, arrays, buffers, threads and floating-point flags.

The functions here write code where they are told to. Longer routines live in small libraries of their own,
which are compiled when first called for. Importing the package defines every symbol that cached code names.
"""

from sot.backends.native.support import (
    arrays,
    buffers,
    fpflags,
    gil,
    objects,
    pool,
    scalars,
    selftest,
    ufuncs,
)

__all__ = ["arrays", "buffers", "fpflags", "gil", "objects", "pool", "scalars", "selftest", "ufuncs"]
