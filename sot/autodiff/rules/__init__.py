"""The derivative of each operation, and the transpose of each that is linear. `registry` says how one is written."""

from sot.autodiff.rules import elementwise, fourier, library, linalg, memory, reductions, windows  # noqa: F401
