"""The generalised ufuncs of `np.linalg`: NumPy's own loops, and kernels of ours for tiny real matrices."""

from sot.backends.native.linalg.loops import Arguments, run_numpy_loop
from sot.backends.native.linalg.tiny import has_kernel, run_kernel

__all__ = ["Arguments", "has_kernel", "run_kernel", "run_numpy_loop"]
