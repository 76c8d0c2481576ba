"""Single instructions, and the registers that they give. A Python int stands for an i64, and a bool for an i1."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from sot.backends.native.assembler.module import Block, Function, Module
from sot.backends.native.assembler.types import I1, I32, I64, PTR, VOID, Type, struct, vector

Int: TypeAlias = "Register | int"
Bool: TypeAlias = "Register | bool"
_RELATIONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


class Field(NamedTuple):
    """A member of a C struct."""

    offset: int
    type: Type = I64

    @property
    def size(self) -> int:
        return self.type.width // 8


def _operator(opcode: str, reflected: bool = False) -> Callable[[Register, Int], Register]:
    if reflected:
        return lambda self, other: self.c.binary(opcode, self.like(other), self)
    return lambda self, other: self.c.binary(opcode, self, other)


def _comparison(relation: str) -> Callable[[Register, Int], Register]:
    return lambda self, other: self.c.compare(relation, self, other)


def _mask_for(type: Type) -> Type:
    return I1 if type.element is type else vector(I1, type.count)


class Register:
    """An LLVM value, with the operators of signed integers. Pointers count in bytes."""

    __slots__ = ("c", "constant", "name", "type")

    def __init__(self, c: InstructionBuilder, type: Type, name: str, constant: int | None = None) -> None:
        self.c, self.type, self.name, self.constant = c, type, name, constant

    def __str__(self) -> str:
        return f"{self.type.text} {self.name}"

    def like(self, other: Int) -> Register:
        return self.c.constant(self.type, other) if isinstance(other, int) else other

    def __add__(self, other: Int) -> Register:
        if isinstance(other, int) and other == 0:
            return self
        if self.type is PTR:
            return self.c.assign(PTR, f"getelementptr i8, {self}, {self.c.wrap(other)}")
        return self.c.binary("add", self, other)

    __radd__ = __add__
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__ = __rmul__ = _operator("mul")
    # Division and the shift to the right are for values that are not negative.
    __floordiv__, __rfloordiv__ = _operator("udiv"), _operator("udiv", reflected=True)
    __mod__, __rmod__ = _operator("urem"), _operator("urem", reflected=True)
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __and__ = __rand__ = _operator("and")
    __or__ = __ror__ = _operator("or")
    __xor__ = _operator("xor")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    eq, ne = _comparison("=="), _comparison("!=")

    def __invert__(self) -> Register:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("this value is known only when the generated code runs")

    @property
    def is_null(self) -> Register:
        return self.eq(self.c.null)

    def select(self, chosen: Int, otherwise: Int) -> Register:
        first = self.c.wrap(chosen)
        return self.c.assign(first.type, f"select {self}, {first}, {self.c.wrap(otherwise)}")

    def to(self, target: Type) -> Register:
        """Converts between integer widths (without sign), or between an integer and a pointer."""
        if PTR in (self.type, target):
            return self.cast("inttoptr" if target is PTR else "ptrtoint", target)
        return self.cast("zext" if target.element.width > self.type.element.width else "trunc", target)

    def cast(self, opcode: str, target: Type) -> Register:
        return self if target is self.type else self.c.assign(target, f"{opcode} {self} to {target.text}")

    def count_bits(self, which: str) -> Register:
        """`ctpop`, or the `ctlz` or `cttz` of a value that is not 0."""
        return self.c.call(f"llvm.{which}.{self.type.suffix}", self.type, self, *[True] * (which != "ctpop"))

    def negated(self) -> Register:
        """Of floats."""
        return self.c.assign(self.type, f"fneg {self}")

    def prefetch(self, level: int = 1) -> None:
        """Into that level of the cache, to be read. Any address will do, since a prefetch never faults."""
        self.c.call("llvm.prefetch.p0", VOID, self, *map(self.c.i32, (0, 4 - level, 1)))

    def lane(self, index: Int) -> Register:
        return self.c.assign(self.type.element, f"extractelement {self}, {self.c.wrap(index)}")

    def with_lane(self, index: Int, value: Register) -> Register:
        return self.c.assign(self.type, f"insertelement {self}, {value}, {self.c.wrap(index)}")

    def shuffled(self, indices: Sequence[int], second: Register | None = None) -> Register:
        """Picks from its own lanes, followed by those of the second."""
        picks = self.c.constant(vector(I32, len(indices)), indices)
        text = f"shufflevector {self}, {self if second is None else second}, {picks}"
        return self.c.assign(vector(self.type.element, len(indices)), text)

    def member(self, index: int, type: Type | None = None) -> Register:
        """Of a struct. It has the type of the first unless another is given."""
        return self.c.assign(type or self.type.element, f"extractvalue {self}, {index}")

    def load(self, type: Type = I64, align: int | None = None) -> Register:
        return self.c.assign(type, f"load {type.text}, {self}{f', align {align}' if align else ''}{self.c.access_tag}")

    def store(self, value: Int, align: int | None = None) -> None:
        self.c.write(f"store {self.c.wrap(value)}, {self}{f', align {align}' if align else ''}{self.c.access_tag}")

    def __getitem__(self, field: Field) -> Register:
        return (self + field.offset).load(field.type)

    def __setitem__(self, field: Field, value: Int) -> None:
        (self + field.offset).store(self.c.wrap(value, field.type))

    def atomic_load(self, field: Field) -> Register:
        text = f"load atomic {field.type.text}, {self + field.offset} acquire, align {field.size}"
        return self.c.assign(field.type, text)

    def atomic_store(self, field: Field, value: Int) -> None:
        text = f"store atomic {self.c.wrap(value, field.type)}, {self + field.offset} release, align {field.size}"
        self.c.write(text)

    def atomic_update(self, operation: str, field: Field, value: Int) -> Register:
        """Gives the old value."""
        text = f"atomicrmw {operation} {self + field.offset}, {self.c.wrap(value, field.type)} seq_cst"
        return self.c.assign(field.type, text)

    def compare_exchange(self, field: Field, expected: Int, value: Int) -> Register:
        """Gives whether the value was stored."""
        old, new = self.c.wrap(expected, field.type), self.c.wrap(value, field.type)
        text = f"cmpxchg {self + field.offset}, {old}, {new} seq_cst seq_cst"
        return self.c.assign(struct(field.type, I1), text).member(1, I1)


class Phi:
    """The value that each block before passes on. The edges are added as they become known."""

    def __init__(self, c: InstructionBuilder, type: Type, *edges: tuple[Register, Block]) -> None:
        self.value, self.edges = c.fresh(type), list(edges)
        c.block.lines.append(self)

    def __str__(self) -> str:
        edges = ", ".join([f"[{value.name}, {block.label}]" for value, block in self.edges])
        return f"{self.value.name} = phi {self.value.type.text} {edges}"


class Slot:
    """Room in the function's frame, whose `count` may still grow."""

    def __init__(self, c: InstructionBuilder, type: Type, count: int = 1, align: int | None = None) -> None:
        self.address, self.type, self.count, self.align = c.fresh(PTR), type, count, align
        c.function.slots.append(self)

    def __str__(self) -> str:
        type = self.type.text if self.count == 1 else f"[{self.count} x {self.type.text}]"
        return f"{self.address.name} = alloca {type}{f', align {self.align}' if self.align else ''}"


class InstructionBuilder:
    """Appends instructions to `block`. Loads and stores end with the metadata in `access_tag`."""

    def __init__(self, module: Module, function: Function) -> None:
        self.module, self.function, self.access_tag, self._count = module, function, "", 0
        self.block = self.new_block()
        self.null = Register(self, PTR, "null")
        self.parameters = [Register(self, type, f"%p{position}") for position, type in enumerate(function.parameters)]

    def new_block(self) -> Block:
        self.function.blocks.append(block := Block(len(self.function.blocks)))
        return block

    def write(self, text: str) -> None:
        self.block.lines.append(text)

    def fresh(self, type: Type) -> Register:
        self._count += 1
        return Register(self, type, f"%r{self._count}")

    def assign(self, type: Type, text: str) -> Register:
        result = self.fresh(type)
        self.block.lines.append(f"{result.name} = {text}")
        return result

    def constant(self, type: Type, number: float | Sequence[float]) -> Register:
        return Register(self, type, type.literal(number), number if type is I64 and isinstance(number, int) else None)

    def undefined(self, type: Type) -> Register:
        return Register(self, type, "undef")

    def wrap(self, value: Int, type: Type | None = None) -> Register:
        if not isinstance(value, int):
            return value
        return Register(self, type or (I1 if isinstance(value, bool) else I64), str(int(value)), value)

    def i32(self, value: Int) -> Register:
        return self.wrap(value, I32)

    def binary(self, opcode: str, first: Register, second: Int) -> Register:
        return self.assign(first.type, f"{opcode} {first}, {first.like(second).name}")

    def compare(self, relation: str, first: Register, second: Int, kind: str = "s") -> Register:
        """`kind` is `s` or `u` for signed or unsigned integers, and `f` for floats, where only `!=` holds for NaN."""
        predicate = _RELATIONS[relation]
        if kind == "f":
            opcode = "fcmp une" if relation == "!=" else f"fcmp o{predicate}"
        else:
            opcode = f"icmp {predicate}" if relation in ("==", "!=") else f"icmp {kind}{predicate}"
        return self.assign(_mask_for(first.type), f"{opcode} {first}, {first.like(second).name}")

    def overflowing(self, opcode: str, first: Register, second: Register) -> tuple[Register, Register]:
        """The result of an opcode such as `smul`, and whether it wrapped."""
        type, flag = first.type, _mask_for(first.type)
        both = self.call(f"llvm.{opcode}.with.overflow.{type.suffix}", struct(type, flag), first, second)
        return both.member(0), both.member(1, flag)

    def symbol(self, name: str) -> Register:
        """The address of data or a function. It is outside the module, unless the module comes to define it."""
        self.module.declarations.setdefault(name, f'@"{name}" = external global [0 x i8]')
        return Register(self, PTR, f'@"{name}"')

    def call(self, callee: str | Register, returns: Type, *args: Int, attributes: str = "") -> Register:
        """By name or through a pointer. The arguments give the signature."""
        values = [self.wrap(arg) for arg in args]
        if isinstance(callee, str):
            types = ", ".join([value.type.text for value in values])
            self.module.declarations[callee] = f'declare {returns.text} @"{callee}"({types}) nounwind {attributes}'
        return self._call(f'@"{callee}"' if isinstance(callee, str) else callee.name, returns, values, attributes)

    def assembly(self, text: str, constraints: str, returns: Type, *args: Int, has_effect: bool = True) -> Register:
        return self._call(f'asm {"sideeffect " * has_effect}"{text}", "{constraints}"', returns, map(self.wrap, args))

    def opaque(self, value: Int) -> Register:
        """The same integer or pointer, about which LLVM knows nothing."""
        value = self.wrap(value)
        return self.assembly("", "=r,0", value.type, value, has_effect=False)

    def _call(self, target: str, returns: Type, values: Iterable[Register], attributes: str = "") -> Register:
        text = f"call {returns.text} {target}({', '.join(map(str, values))}) {attributes}"
        if returns is not VOID:
            return self.assign(returns, text)
        self.write(text)
        return self.null

    def terminate(self, text: str = "unreachable") -> None:
        self.write(text)
        self.block.is_terminated = True

    def jump(self, target: Block) -> None:
        self.terminate(f"br label {target.label}")

    def branch(self, condition: Bool, then: Block, otherwise: Block, odds: tuple[int, int] | None = None) -> None:
        weights = f', !prof !{{!"branch_weights", i32 {odds[0]}, i32 {odds[1]}}}' if odds else ""
        self.terminate(f"br {self.wrap(condition)}, label {then.label}, label {otherwise.label}{weights}")

    def ret(self, value: Int | None = None) -> None:
        self.terminate("ret void" if value is None else f"ret {self.wrap(value, self.function.returns)}")
