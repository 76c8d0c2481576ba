"""The CPU's floating-point flags, in NumPy's numbering.

Each helper is a barrier for loads, stores and calls. LLVM may still move arithmetic on registers across
one, unless the value passes through `pin`.
"""

from sot.backends.native import jit
from sot.backends.native.assembler import I16, I32, I64, VOID, Code, Int, Register

DIVIDE, OVERFLOW, UNDERFLOW, INVALID = 1, 2, 4, 8
WARNED = DIVIDE | OVERFLOW | INVALID  # What NumPy's default `errstate` warns about.

_CONTROL_FLAGS = 0x3F  # The part of x86's control register that holds flags.


def read(c: Code) -> Register:
    status = _status(c)
    if jit.host().is_x86:
        status |= _x87_status(c)
    return ((status >> _divide_bit()) & (DIVIDE | OVERFLOW | UNDERFLOW)) | ((status & 1) << 3)


def clear(c: Code) -> None:
    """Writing the register is slow, and is needed only when a flag is set."""
    mask = 1 | 7 << _divide_bit()
    status = _status(c)
    with c.when((status & mask).ne(0), likely=False):
        _set_status(c, status & ~mask)
    if jit.host().is_x86:
        with c.when((_x87_status(c) & mask).ne(0), likely=False):
            c.assembly("fnclex", "~{memory}", VOID)


def raise_flags(c: Code, bits: Int) -> None:
    wanted = c.i32(bits)
    with c.when(wanted.ne(0)):
        _set_status(c, _status(c) | ((wanted & 7) << _divide_bit()) | ((wanted >> 3) & 1))


def save(c: Code) -> Register:
    """The flags that arithmetic sets, as an i32 for `restore`."""
    return _status(c)


def restore(c: Code, saved: Register) -> None:
    _set_status(c, saved)


def pin(c: Code, value: Register) -> Register:
    """The same float or vector. What makes it stays before this point, and what uses it stays after."""
    count = value.type.count
    if count * value.type.element.width > 8 * jit.host().vector_bytes:  # LLVM ends the process if no register fits.
        low, high = (pin(c, value.shuffled(range(first, first + count // 2))) for first in (0, count // 2))
        return low.shuffled(range(count), high)
    return c.assembly("", "=x,0" if jit.host().is_x86 else "=w,0", value.type, value)


def read_modes(c: Code) -> Register:
    """This thread's rounding and denormal modes, as an i32 for `set_modes`."""
    if jit.host().is_x86:
        return _status(c) & ~_CONTROL_FLAGS
    return _read_register(c, "fpcr")


def set_modes(c: Code, modes: Register) -> None:
    """The flags are undefined afterwards."""
    if jit.host().is_x86:
        _set_status(c, modes)
    else:
        _write_register(c, "fpcr", modes)


def _divide_bit() -> int:
    """Both CPUs keep invalid in bit 0, and divide, overflow and underflow in a row from this bit."""
    return 2 if jit.host().is_x86 else 1


def _status(c: Code) -> Register:
    if not jit.host().is_x86:
        return _read_register(c, "fpsr")
    slot = c.stack(I32)
    c.assembly("stmxcsr ($0)", "r,~{memory}", VOID, slot)
    return slot.load(I32)


def _set_status(c: Code, status: Register) -> None:
    if not jit.host().is_x86:
        _write_register(c, "fpsr", status)
        return
    slot = c.stack(I32)
    slot.store(status)
    c.assembly("ldmxcsr ($0)", "r,~{memory}", VOID, slot)


def _x87_status(c: Code) -> Register:
    """The C library raises overflow and underflow here when asked to, and NumPy's loops ask it."""
    return c.assembly("fnstsw $0", "={ax},~{memory}", I16).to(I32)


def _read_register(c: Code, name: str) -> Register:
    return c.assembly(f"mrs $0, {name}", "=r,~{memory}", I64).to(I32)


def _write_register(c: Code, name: str, value: Register) -> None:
    c.assembly(f"msr {name}, $0", "r,~{memory}", VOID, value.to(I64))
