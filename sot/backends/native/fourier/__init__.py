"""Fourier transforms of rows, with the bits that NumPy gives.

NumPy's loop plans each transform anew, and holds two rows in a vector at most. For a constant length with small
factors, a kernel of ours does the same operations in the same order, on full vectors and with its twiddle factors as
constants. It is compared with NumPy's loop before it is first used. Any other length goes to that loop.
"""

from sot.backends.native.fourier.routines import has_numpy_loop, routine_for

__all__ = ["has_numpy_loop", "routine_for"]
