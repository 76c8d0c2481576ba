"""Random draws on the real state of NumPy's generators, by its own C functions wherever it exports them."""

from sot.backends.native.draws.routines import Form, Parameter, routine
from sot.backends.native.draws.selftest import agrees_with_numpy

__all__ = ["Form", "Parameter", "agrees_with_numpy", "routine"]
