"""One native function under construction, and where each of the graph's values is in it."""

from __future__ import annotations

import contextlib
import struct
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.backends.native import jit
from sot.backends.native.assembler import (
    COLD,
    I1,
    I8,
    I64,
    PTR,
    VOID,
    Block,
    Code,
    Field,
    Int,
    Local,
    Module,
    Register,
    Slot,
    define,
)
from sot.backends.native.constants import Constants
from sot.backends.native.lanes import Flags, Lanes
from sot.backends.native.lowering.references import References
from sot.backends.native.support import fpflags, gil, layout, objects
from sot.backends.native.support.frames import NativeFrame
from sot.ir import sizes
from sot.ir.graph import UNDEFINED, Node, Operand, Subroutine, Value
from sot.ir.operands import array_type, dtype_of, index_map, is_view, sizes_in, viewed
from sot.ir.primitive import Primitive
from sot.ir.sizes import Condition, Derived, Size
from sot.ir.types import DType
from sot.loopir.lower_to_loops import converted
from sot.ops import scalar_math
from sot.primitives import lowered

_MANY_STORES = 6

Lowering = Callable[["FunctionLowering", Node], None]
LOWERINGS: dict[type, Lowering] = {}


def lowering_of(primitive: type[Primitive]) -> Lowering:
    return next(LOWERINGS[each] for each in primitive.__mro__ if each in LOWERINGS)


def lowers(*ops: type[Primitive]) -> Callable[[Lowering], Lowering]:
    """Register for primitives, or for a whole family."""

    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(ops, lowering))
        return lowering

    return register


@dataclass(frozen=True)
class GraphLowering:
    """What all functions of one graph share. `kept` are the arrays that have to be Python objects or owners."""

    module: Module
    constants: Constants
    aliases: Aliases
    kept: set[Value]
    alias_tags: dict[Value, str]
    has_calls: bool
    opt: jit.Opt
    holds_gil: bool  # Whether it uses objects, and so retakes the GIL after each stretch without it.
    subroutines: dict[Subroutine, str]  # The names of their functions.


def offset_in_base(view: Node) -> Size:
    """In bytes."""
    base = array_type(viewed(view))
    if isinstance(view.op, p.Part):
        return base.dtype.itemsize // 2 if view.op.part == "imag" else 0
    if isinstance(view.op, lowered.Strided):
        return sizes_in(view.operands[1:])[0] * base.dtype.itemsize
    starts = [axis.start * stride for axis, stride in zip(index_map(view) or (), base.strides, strict=False)]
    return sum(starts) * base.dtype.itemsize


class FrameField(NamedTuple):
    """A variable that all the functions of a call share."""

    frame: Register
    field: Field

    def get(self) -> Register:
        return self.frame[self.field]

    def set(self, value: Int) -> None:
        self.frame[self.field] = value


class FunctionLowering:
    """An array has `data`, unless it is a view, which takes no code at all. It may have an owner, and an object."""

    def __init__(self, program: GraphLowering, c: Code, arena: Register | None = None) -> None:
        self.program, self.c, self._arena = program, c, arena
        self._frame: NativeFrame | None = None
        self.lanes = Lanes(c, flags=Flags.GUARDED)
        self.scalars: dict[Value, scalar_math.Vec] = {}
        self.data: dict[Value, Register] = {}
        self.owners: dict[Value, Register] = {}
        self.objects: dict[Value, Register] = {}
        self.references = References(c)
        self.hints = c.null  # For finding attributes.
        self.may_lack_gil = False
        self.failure = c.new_block()  # An exception is set.
        self.out_of_memory = c.new_block()
        self.budget: Local | FrameField | None = None  # The work until the next poll, inside a loop that has polls.
        self.plain_time = c.variable(0)  # The least that the loops so far would have taken in plain Python.
        self.call_outs = c.variable(0)  # Those of the outermost loop, since the client last watched it.
        self.in_loop = False
        self.needs_gil = False  # Whether the outermost loop calls Python.
        self.site: Node | None = None
        self.kept_flags: Local | None = None  # The floating-point flags that count, inside a muted loop.
        self.stack_bytes = 0
        self.exit_blocks: dict[object, Block] = {}
        self._sizes: ChainMap[object, Int] = ChainMap()
        self._scratch = Slot(c, I64)

    def open(self, frame: NativeFrame) -> None:
        self._frame, self._arena = frame, frame.arena
        if self.program.holds_gil:
            self.hints = frame.constant(self.program.constants.hints())[layout.ARRAY_DATA]

    def unmute(self) -> None:
        if self.kept_flags is not None:
            fpflags.restore(self.c, self.kept_flags.get())

    @property
    def frame(self) -> NativeFrame:
        assert self._frame is not None, "a worker cannot reach Python"
        return self._frame

    @property
    def is_worker(self) -> bool:
        return self._frame is None

    @property
    def arena(self) -> Register:
        assert self._arena is not None
        return self._arena

    def held(self, constant: object) -> Register:
        return self.frame.constant(self.program.constants.add(constant))

    def object_of(self, operand: Operand) -> Register:
        """A borrowed reference, for an operand of the type `OBJECT`."""
        if isinstance(operand, Value):
            return self.references.pointers[operand]
        return objects.none(self.c) if operand is UNDEFINED else self.held(operand)

    def release_gil(self) -> None:
        gil.release_gil(self.c, self.arena)
        self.may_lack_gil = True

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """For code that what follows cannot count on having run."""
        known = self._sizes, self.exit_blocks
        self._sizes, self.exit_blocks = self._sizes.new_child(), dict(self.exit_blocks)
        with self.references.branching():
            yield
        self._sizes, self.exit_blocks = known

    def size(self, size: Any) -> Int:
        if isinstance(size, int):
            return size
        if size not in self._sizes:
            total: Int = 0
            for monomial, factor in sizes.terms_of(size).items():
                term: Int = factor
                for atom in monomial:
                    term = self._atom(atom) if isinstance(term, int) and term == 1 else self._atom(atom) * term
                total = term + total
            self._sizes[size] = total
        return self._sizes[size]

    def _atom(self, atom: sizes.Atom) -> Register:
        if isinstance(atom, Value):
            return self.c.wrap(self.scalars[atom].raw)
        assert isinstance(atom, Derived)
        if atom not in self._sizes:
            self._sizes[atom] = _derived(self.c, atom.kind, self.c.wrap(self.size(atom.left)), self.size(atom.right))
        return self.c.wrap(self._sizes[atom])

    def scalar(self, operand: Operand, dtype: DType | None = None) -> scalar_math.Vec:
        lanes = self.lanes
        if isinstance(operand, Value):
            value = self.scalars[operand].under(lanes, uniform=True)
        elif isinstance(operand, sizes.Expr):
            value = lanes.wrap(self.c.wrap(self.size(operand)), np.int64).under(lanes, uniform=True)
        elif isinstance(operand, Condition):
            size = self.c.wrap(self.size(operand.expr))
            value = lanes.wrap(self.c.compare(operand.relation, size, 0), np.bool_)
        else:
            number: Any = operand if dtype is None else converted(operand, dtype)
            value = lanes.constant(number, dtype_of(number))
        return value if dtype is None else scalar_math.cast(value, dtype)

    def truth(self, operand: Operand) -> Register:
        return self.c.wrap(self.scalar(operand).raw)

    def located(self, array: Any) -> tuple[Value, Size]:
        """The array with data of its own that it lies in, and how many bytes in."""
        offset: Size = 0
        while array not in self.data:
            assert is_view(array.node)
            array, offset = viewed(array.node), offset + offset_in_base(array.node)
        return array, offset

    def address(self, array: Any, elements: Any = 0) -> Register:
        base, offset = self.located(array)
        return self.data[base] + self.size(offset + elements * dtype_of(array).itemsize)

    def words(
        self, words: Sequence[Int | scalar_math.Vec], *, is_written: bool = False, is_cold: bool = False
    ) -> Register:
        """A C array, which holds until the next one is made. A complex number spills into the following word."""
        registers = (word.raw if isinstance(word, scalar_math.Vec) else word for word in words)
        variable = {position: word for position, word in enumerate(registers) if not isinstance(word, int)}
        content = struct.pack(f"{len(words)}q", *[word if isinstance(word, int) else 0 for word in words])
        if not variable and not is_written:
            return self.c.data(content)
        self._scratch.count = max(len(words), self._scratch.count)
        room = self._scratch.address
        if not is_cold or self.program.opt is not jit.Opt.FULL or len(variable) < _MANY_STORES:
            _fill(self.c, room, content, variable)
            return room
        # LLVM would spend as long on the stores of rare exits as on all the loops, so it is told to leave them alone.
        given = {str(word): word for word in variable.values()}
        module, types = self.c.module, [raw.type for raw in given.values()]
        name = f"_fill{len(module.functions)}"
        with define(module, name, VOID, PTR, *types, attributes=COLD) as (c, (into, *parameters)):
            passed = dict(zip(given, parameters, strict=True))
            _fill(c, into, content, {position: passed[str(word)] for position, word in variable.items()})
        self.c.call(name, VOID, room, *given.values(), attributes="cold")
        return room

    def fail_if(self, condition: Register) -> None:
        self.c.jump_if(condition, self.failure, likely=False)

    def write_failure(self) -> None:
        """Write it last. It leaves the block open, with an exception set."""
        c = self.c
        c.block = self.out_of_memory
        gil.acquire_gil(c, self.arena)
        c.call("PyErr_NoMemory", PTR)
        c.jump(self.failure)
        c.block = self.failure
        self.references.release_after_failure(self.arena)

    def count_plain_time(self, nanoseconds: Int) -> None:
        self.plain_time.set(self.plain_time.get() + nanoseconds)

    def spend(self, work: Size) -> None:
        if self.budget is not None:
            self.budget.set(self.budget.get() - self.size(work))


def _fill(c: Code, room: Register, content: bytes, variable: Mapping[int, Register]) -> None:
    c.call("llvm.memcpy.p0.p0.i64", VOID, room, c.data(content), len(content), False)
    for position, word in variable.items():
        (room + 8 * position).store(word.to(I8) if word.type is I1 else word)


def _derived(c: Code, kind: str, left: Register, right: Int) -> Register:
    if kind in ("min", "max"):
        return (c.min if kind == "min" else c.max)(left, right)
    if kind == "wrap":
        return c.select(left < 0, left + right, left)
    if isinstance(right, int) and right > 0 and right & (right - 1) == 0:
        return left & (right - 1) if kind == "mod" else c.binary("ashr", left, right.bit_length() - 1)
    # The CPU traps on a divisor of 0, and may on one of -1.
    divisor = c.wrap(right)
    is_awkward = divisor.eq(0) | divisor.eq(-1)
    safe = c.select(is_awkward, 1, divisor)
    remainder = c.binary("srem", left, safe)
    is_rounded_up = remainder.ne(0) & ((remainder ^ safe) < 0)
    if kind == "mod":
        return c.select(is_rounded_up, remainder + safe, remainder)
    return c.select(is_awkward, left * divisor, c.binary("sdiv", left, safe) - is_rounded_up.to(I64))
