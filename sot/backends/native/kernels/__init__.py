"""Machine code for the kernels that `sot.passes` makes."""

from sot.backends.native.kernels.library import call_kernel, kernel_unit
from sot.backends.native.kernels.schedule import is_tiny

__all__ = ["call_kernel", "is_tiny", "kernel_unit"]
