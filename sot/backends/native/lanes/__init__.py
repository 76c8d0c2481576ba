"""Emits the bodies of `sot.ops` as LLVM instructions, on scalars or on vectors of any lane count."""

from sot.backends.native.lanes.control import Lanes
from sot.backends.native.lanes.registers import settled
from sot.backends.native.lanes.types import Cpu, host_cpu, is_native, register_type
from sot.ops.scalar_math import Flags

__all__ = ["Cpu", "Flags", "Lanes", "host_cpu", "is_native", "register_type", "settled"]
