"""Structured code over `IRBuilder`, in which the hand-written routines read like the C they stand for."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir

from sot.backends.native import jit
from sot.backends.native.support import emit
from sot.backends.native.support.emit import I1, I64, PTR, VOID

Operand: TypeAlias = "Expr | int"
Condition: TypeAlias = "Expr | bool"


def _arithmetic(opcode: str, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def operator(self: Expr, other: Operand) -> Expr:
        operands = (self.like(other), self) if reflected else (self, self.like(other))
        return Expr(self.b, getattr(self.b, opcode)(*operands))

    return operator


def _comparison(relation: str) -> Callable[[Expr, Operand], Expr]:
    return lambda self, other: Expr(self.b, self.b.icmp_signed(relation, self, self.like(other)))


class Expr:
    """An IR value with signed integer operators. llvmlite accepts it as a value. Pointers count in bytes."""

    __slots__ = ("b", "get_reference", "type")

    def __init__(self, b: ir.IRBuilder, value: ir.Value) -> None:
        self.b = b
        self.type = PTR if isinstance(value.type, ir.PointerType) else value.type
        self.get_reference = value.get_reference

    def like(self, other: Operand) -> ir.Value:
        return ir.Constant(self.type, int(other)) if isinstance(other, int) else other

    def __add__(self, other: Operand) -> Expr:
        if isinstance(other, int) and other == 0:
            return self
        if self.type is PTR:
            return Expr(self.b, emit.offset(self.b, self, other))
        return Expr(self.b, self.b.add(self, self.like(other)))

    __radd__ = __add__
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul")
    # Division is for values that are not negative.
    __floordiv__, __rfloordiv__ = _arithmetic("udiv"), _arithmetic("udiv", reflected=True)
    __mod__, __rmod__ = _arithmetic("urem"), _arithmetic("urem", reflected=True)
    __and__, __rand__ = _arithmetic("and_"), _arithmetic("and_")
    __or__, __ror__ = _arithmetic("or_"), _arithmetic("or_")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    eq, ne = _comparison("=="), _comparison("!=")

    def __invert__(self) -> Expr:
        return Expr(self.b, self.b.not_(self))

    def __bool__(self) -> bool:
        raise TypeError("this value is known only when the generated code runs")

    @property
    def is_null(self) -> Expr:
        return Expr(self.b, emit.is_null(self.b, self))

    def select(self, chosen: Operand, otherwise: Operand) -> Expr:
        return Expr(self.b, self.b.select(self, emit.i64(chosen), emit.i64(otherwise)))

    def to(self, target: ir.Type) -> Expr:
        """Convert between integer widths (without sign), or between an integer and a pointer."""
        if PTR in (self.type, target):
            return Expr(self.b, (self.b.inttoptr if target is PTR else self.b.ptrtoint)(self, target))
        return Expr(self.b, (self.b.zext if target.width > self.type.width else self.b.trunc)(self, target))

    def load(self, value_type: ir.Type = I64, align: int | None = None) -> Expr:
        return Expr(self.b, emit.load(self.b, value_type, self, align=align))

    def store(self, value: Operand, align: int | None = None) -> None:
        emit.store(self.b, value, self, align=align)

    def __getitem__(self, field: Field) -> Expr:
        return (self + field.offset).load(field.type)

    def __setitem__(self, field: Field, value: Operand) -> None:
        (self + field.offset).store(field.value(value))

    def atomic_load(self, field: Field) -> Expr:
        address = self + field.offset
        return Expr(self.b, self.b.load_atomic(address, "acquire", field.size, typ=field.type))

    def atomic_store(self, field: Field, value: Operand) -> None:
        address = emit.Retyped(self + field.offset, field.type)
        self.b.store_atomic(field.value(value), address, "release", field.size)

    def atomic_update(self, operation: str, field: Field, value: Operand) -> Expr:
        """Gives the old value."""
        return Expr(self.b, self.b.atomic_rmw(operation, self + field.offset, field.value(value), "seq_cst"))

    def compare_exchange(self, field: Field, expected: Operand, value: Operand) -> Expr:
        """Gives whether the value was stored."""
        outcome = self.b.cmpxchg(self + field.offset, field.value(expected), field.value(value), "seq_cst")
        return Expr(self.b, self.b.extract_value(outcome, 1))


@dataclass(frozen=True)
class Field:
    """A member of a C struct."""

    offset: int
    type: ir.Type = I64

    @property
    def size(self) -> int:
        return 8 if self.type is PTR else int(self.type.width) // 8

    def value(self, value: Operand) -> ir.Value:
        return ir.Constant(self.type, value) if isinstance(value, int) else value


class Variable:
    """A mutable local. LLVM keeps it in a register."""

    def __init__(self, code: Code, initial: Operand) -> None:
        self._type = code.wrap(initial).type
        self._slot = code.stack(self._type)
        self.set(initial)

    def get(self) -> Expr:
        return self._slot.load(self._type)

    def set(self, value: Operand) -> None:
        self._slot.store(ir.Constant(self._type, int(value)) if isinstance(value, int) else value)


@dataclass(frozen=True)
class Loop:
    code: Code
    exit: ir.Block

    def leave_if(self, condition: Expr) -> None:
        rest = self.code.b.append_basic_block()
        self.code.b.cbranch(condition, self.exit, rest)
        self.code.b.position_at_end(rest)


class Code:
    """Writes statements at a builder's position."""

    def __init__(self, b: ir.IRBuilder) -> None:
        self.b = b

    def wrap(self, value: emit.Int) -> Expr:
        return Expr(self.b, emit.i64(value))

    def operand(self, value: emit.Int) -> Operand:
        """Like `wrap`, but a constant is a Python int, so that Python does the arithmetic on it."""
        if isinstance(value, ir.Constant) and isinstance(value.constant, int):
            return value.constant
        return value if isinstance(value, int) else self.wrap(value)

    @property
    def null(self) -> Expr:
        return self.wrap(emit.NULL)

    def variable(self, initial: Operand) -> Variable:
        return Variable(self, initial)

    def stack(self, value_type: ir.Type, count: int = 1) -> Expr:
        return self.wrap(emit.stack(self.b, value_type, count))

    def symbol(self, name: str) -> Expr:
        return self.wrap(emit.symbol(self.b, name))

    def call(self, callee: str | ir.Value, returns: ir.Type, *args: emit.Int) -> Expr:
        return self.wrap(emit.call(self.b, callee, returns, *args))

    def select(self, condition: Condition, chosen: Operand, otherwise: Operand) -> Expr:
        if isinstance(condition, bool):
            return self.wrap(chosen if condition else otherwise)
        return condition.select(chosen, otherwise)

    def min(self, first: Operand, second: Operand) -> Expr:
        return self.call("llvm.smin.i64", I64, first, second)

    def max(self, first: Operand, second: Operand) -> Expr:
        return self.call("llvm.smax.i64", I64, first, second)

    def ret(self, value: Operand | None = None) -> None:
        if value is None:
            self.b.ret_void()
        else:
            returns = self.b.function.function_type.return_type
            self.b.ret(ir.Constant(returns, int(value)) if isinstance(value, int) else value)

    def return_if(self, condition: Condition, value: Operand | None = None) -> None:
        with self.when(condition):
            self.ret(value)

    @contextlib.contextmanager
    def when(self, condition: Condition, likely: bool | None = None) -> Iterator[None]:
        body, end = self.b.append_basic_block(), self.b.append_basic_block()
        test = ir.Constant(I1, condition) if isinstance(condition, bool) else condition
        branch = self.b.cbranch(test, body, end)
        if likely is not None:
            branch.set_weights([99, 1] if likely else [1, 99])
        self.b.position_at_end(body)
        yield
        self._continue_at(end, end)

    def choose(self, *cases: tuple[Condition, Callable[[], object]]) -> None:
        """Run the first case that holds. No code is made for a case that Python can already rule out."""
        end = self.b.append_basic_block()
        for condition, body in cases:
            if condition is True:
                body()
                break
            if condition is not False:
                with self.when(condition):
                    body()
                    if not self.b.block.is_terminated:
                        self.b.branch(end)
        self._continue_at(end, end)

    @contextlib.contextmanager
    def loop(self) -> Iterator[Loop]:
        head, end = self.b.append_basic_block(), self.b.append_basic_block()
        self._continue_at(head, head)
        yield Loop(self, end)
        self._continue_at(head, end)

    @contextlib.contextmanager
    def range(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Expr]:
        """A counted loop with a positive step."""
        b = self.b
        first, before = self.wrap(start), b.block
        body, end = b.append_basic_block(), b.append_basic_block()
        b.cbranch(first < stop, body, end)
        b.position_at_end(body)
        index = b.phi(I64)
        index.add_incoming(first, before)
        yield self.wrap(index)
        following = self.wrap(b.add(index, emit.i64(step), flags=["nsw"]))
        index.add_incoming(following, b.block)
        b.cbranch(following < stop, body, end)
        b.position_at_end(end)

    def _continue_at(self, target: ir.Block, position: ir.Block) -> None:
        if not self.b.block.is_terminated:
            self.b.branch(target)
        self.b.position_at_end(position)


@contextlib.contextmanager
def define(
    module: ir.Module, name: str, returns: ir.Type, *parameters: ir.Type, inline: bool = False
) -> Iterator[tuple[Code, list[Expr]]]:
    """Write a function's body. A name that starts with an underscore is private to the module."""
    function = emit.declare(module, name, ir.FunctionType(returns, parameters))
    function.attributes.add("nounwind")
    function.attributes.add("alwaysinline" if inline else "noinline")
    if name.startswith("_"):
        function.linkage = "internal"
    code = Code(ir.IRBuilder(function.append_basic_block()))
    yield code, [code.wrap(argument) for argument in function.args]
    if not code.b.block.is_terminated:
        code.ret() if returns is VOID else code.b.unreachable()


class Routines:
    """A library of hand-written functions. It is compiled when code first refers to it, and never freed.

    `write(module, *variant)` defines the functions. Each variant (a dtype, say) is a library of its own.
    """

    def __init__(self, write: Callable[..., None], *variant: Any, opt: jit.Opt = jit.Opt.LIGHT) -> None:
        self._write, self._variant, self._opt = write, variant, opt
        self._key = f"{write.__module__}.{write.__qualname__}{variant!r}"

    def unit(self) -> jit.Unit:
        module = jit.new_module(self._key.replace('"', "'"))
        module.routines_key = self._key
        self._write(module, *self._variant)
        return jit.Unit(module, self._opt, permanent=True)

    def library(self) -> jit.Library:
        return jit.load(self._key, self.unit)

    def function(self, module: ir.Module, name: str, function_type: ir.FunctionType) -> ir.Function:
        if getattr(module, "routines_key", None) == self._key:
            return emit.declare(module, name, function_type)
        return self.library().declare(module, name, function_type)

    def call(self, b: ir.IRBuilder, name: str, returns: ir.Type, *args: emit.Int) -> ir.Value:
        return emit.call(b, self.function(b.module, name, emit.signature(returns, args)), returns, *args)
