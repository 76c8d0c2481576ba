"""The CPU's floating-point flags, in NumPy's numbering.

Each helper is a barrier for loads, stores and calls. LLVM may still move arithmetic on registers across
one, unless the value passes through `pin`.
"""

from llvmlite import ir

from sot.backends.native import jit
from sot.backends.native.support import emit, process
from sot.backends.native.support.code import Code, Expr
from sot.backends.native.support.emit import I16, I32, I64, VOID, Int

DIVIDE, OVERFLOW, UNDERFLOW, INVALID = 1, 2, 4, 8
WARNED = DIVIDE | OVERFLOW | INVALID  # What NumPy's default `errstate` warns about.

_CONTROL_FLAGS = 0x3F  # The part of x86's control register that holds flags.


def read(b: ir.IRBuilder) -> ir.Value:
    status = _status(b)
    if jit.host().is_x86:
        status |= _x87_status(b)
    return b.or_((status >> _divide_bit()) & (DIVIDE | OVERFLOW | UNDERFLOW), (status & 1) << 3)


def clear(b: ir.IRBuilder) -> None:
    """Writing the register is slow, and is needed only when a flag is set."""
    c, mask = Code(b), 1 | 7 << _divide_bit()
    status = _status(b)
    with c.when((status & mask).ne(0), likely=False):
        _set_status(b, status & ~mask)
    if jit.host().is_x86:
        with c.when((_x87_status(b) & mask).ne(0), likely=False):
            emit.inline_assembly(b, "fnclex", "~{memory}", VOID)


def raise_flags(b: ir.IRBuilder, bits: Int) -> None:
    wanted = Expr(b, I32(bits) if isinstance(bits, int) else bits)
    with Code(b).when(wanted.ne(0)):
        _set_status(b, _status(b) | ((wanted & 7) << _divide_bit()) | ((wanted >> 3) & 1))


def save(b: ir.IRBuilder) -> Expr:
    """The flags that arithmetic sets, as an i32 for `restore`."""
    return _status(b)


def restore(b: ir.IRBuilder, saved: Expr) -> None:
    _set_status(b, saved)


def pin(b: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The same float or vector. What makes it stays before this point, and what uses it stays after."""
    return emit.inline_assembly(b, "", "=x,0" if jit.host().is_x86 else "=w,0", value.type, value)


def report(b: ir.IRBuilder, operation: str, bits: Int) -> ir.Value:
    """Warn as NumPy does for a ufunc of this name, under the current `errstate`. True if that raised."""
    give_errors = process.numpy_api("PyUFunc_GiveFloatingpointErrors")
    status = emit.call(b, give_errors, I32, emit.c_string(b, operation), I32(bits) if isinstance(bits, int) else bits)
    return b.icmp_signed("<", status, I32(0))


def read_modes(b: ir.IRBuilder) -> ir.Value:
    """This thread's rounding and denormal modes, as an i32 for `set_modes`."""
    if jit.host().is_x86:
        return _status(b) & ~_CONTROL_FLAGS
    return _read_register(b, "fpcr")


def set_modes(b: ir.IRBuilder, modes: ir.Value) -> None:
    """The flags are undefined afterwards."""
    if jit.host().is_x86:
        _set_status(b, Expr(b, modes))
    else:
        _write_register(b, "fpcr", Expr(b, modes))


def _divide_bit() -> int:
    """Both CPUs keep invalid in bit 0, and divide, overflow and underflow in a row from this bit."""
    return 2 if jit.host().is_x86 else 1


def _status(b: ir.IRBuilder) -> Expr:
    if not jit.host().is_x86:
        return _read_register(b, "fpsr")
    slot = Code(b).stack(I32)
    emit.inline_assembly(b, "stmxcsr ($0)", "r,~{memory}", VOID, slot)
    return slot.load(I32)


def _set_status(b: ir.IRBuilder, status: Expr) -> None:
    if not jit.host().is_x86:
        _write_register(b, "fpsr", status)
        return
    slot = Code(b).stack(I32)
    slot.store(status)
    emit.inline_assembly(b, "ldmxcsr ($0)", "r,~{memory}", VOID, slot)


def _x87_status(b: ir.IRBuilder) -> Expr:
    """The C library raises overflow and underflow here when asked to, and NumPy's loops ask it."""
    return Expr(b, emit.inline_assembly(b, "fnstsw $0", "={ax},~{memory}", I16)).to(I32)


def _read_register(b: ir.IRBuilder, name: str) -> Expr:
    return Expr(b, emit.inline_assembly(b, f"mrs $0, {name}", "=r,~{memory}", I64)).to(I32)


def _write_register(b: ir.IRBuilder, name: str, value: Expr) -> None:
    emit.inline_assembly(b, f"msr {name}, $0", "r,~{memory}", VOID, value.to(I64))
