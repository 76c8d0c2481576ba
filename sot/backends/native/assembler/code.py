"""Structured control flow, variables and data over single instructions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from sot.backends.native.assembler.instructions import Bool, InstructionBuilder, Int, Phi, Register, Slot
from sot.backends.native.assembler.module import Block, Function, Module
from sot.backends.native.assembler.types import I64, PTR, VOID, Type

COLD = "noinline optnone"
"""The attributes of a function that seldom runs. LLVM then takes a fifth of the time over it."""
_ODDS = {None: None, True: (99, 1), False: (1, 99)}


class Local:
    """A mutable variable. LLVM keeps it in a register."""

    def __init__(self, c: Code, initial: Int) -> None:
        self._type = c.wrap(initial).type
        self._slot = c.stack(self._type)
        self.set(initial)

    def get(self) -> Register:
        return self._slot.load(self._type)

    def set(self, value: Int) -> None:
        self._slot.store(self._slot.c.wrap(value, self._type))


class Code(InstructionBuilder):
    """Writes the statements of one function."""

    def operand(self, value: Int) -> Int:
        """A constant as a Python int, so that Python does the arithmetic on it."""
        return value if isinstance(value, int) or value.constant is None else value.constant

    def variable(self, initial: Int) -> Local:
        return Local(self, initial)

    def stack(self, type: Type, count: int = 1, align: int | None = None) -> Register:
        return Slot(self, type, count, align).address

    def stack_array(self, values: Sequence[Int]) -> Register:
        """A C array of i64s or pointers."""
        array = self.stack(I64, max(len(values), 1))
        for index, value in enumerate(values):
            (array + 8 * index).store(value)
        return array

    def data(self, initial: bytes | str, *, is_constant: bool = True) -> Register:
        """Private memory that starts with these bytes, or with this constant as LLVM spells it."""
        text = initial if isinstance(initial, str) else bytes_literal(initial)
        return Register(self, PTR, self.module.data(text, is_constant=is_constant))

    def select(self, condition: Bool, chosen: Int, otherwise: Int) -> Register:
        if isinstance(condition, bool):
            return self.wrap(chosen if condition else otherwise)
        return condition.select(chosen, otherwise)

    def min(self, first: Int, second: Int) -> Register:
        return self.call("llvm.smin.i64", I64, first, second)

    def max(self, first: Int, second: Int) -> Register:
        return self.call("llvm.smax.i64", I64, first, second)

    def return_if(self, condition: Bool, value: Int | None = None) -> None:
        with self.when(condition):
            self.ret(value)

    def jump_if(self, condition: Bool, target: Block, likely: bool | None = None) -> None:
        self.branch(condition, target, rest := self.new_block(), _ODDS[likely])
        self.block = rest

    def require(self, condition: Bool, otherwise: Block) -> None:
        self.branch(condition, rest := self.new_block(), otherwise, _ODDS[True])
        self.block = rest

    @contextlib.contextmanager
    def aside(self) -> Iterator[Block]:
        """Writes a new block, which only a jump reaches, and then goes on where it was."""
        resume, self.block = self.block, self.new_block()
        yield self.block
        self.block = resume

    @contextlib.contextmanager
    def when(self, condition: Bool, likely: bool | None = None) -> Iterator[None]:
        body, end = self.new_block(), self.new_block()
        self.branch(condition, body, end, _ODDS[likely])
        self.block = body
        yield
        self.fall_into(end)

    def choose(self, *cases: tuple[Bool, Callable[[], object]]) -> None:
        """Runs the first case that holds. No code is made for a case that Python can already rule out."""
        end = self.new_block()
        for condition, body in cases:
            if condition is True:
                body()
                break
            if condition is not False:
                with self.when(condition):
                    body()
                    if not self.block.is_terminated:
                        self.jump(end)
        self.fall_into(end)

    @contextlib.contextmanager
    def loop(self) -> Iterator[Block]:
        """Gives the block after it, to which a jump has to leave."""
        head, end = self.new_block(), self.new_block()
        self.fall_into(head)
        yield end
        self.fall_into(head)
        self.block = end

    @contextlib.contextmanager
    def range(self, start: Int, stop: Int, step: Int = 1) -> Iterator[Register]:
        """A counted loop with a positive step."""
        first, before, body, end = self.wrap(start), self.block, self.new_block(), self.new_block()
        self.branch(first < stop, body, end)
        self.block = body
        index = Phi(self, I64, (first, before))
        yield index.value
        following = self.binary("add nsw", index.value, step)
        index.edges.append((following, self.block))
        self.branch(following < stop, body, end)
        self.block = end

    def fall_into(self, target: Block) -> None:
        if not self.block.is_terminated:
            self.jump(target)
        self.block = target


def bytes_literal(content: bytes) -> str:
    escaped = ("\\" + content.hex("\\")) if content else ""
    return f'[{len(content)} x i8] c"{escaped}"'


@contextlib.contextmanager
def define(
    module: Module, name: str, returns: Type, *parameters: Type, attributes: str = "noinline"
) -> Iterator[tuple[Code, list[Register]]]:
    """Writes a function's body."""
    function = module.functions[name] = Function(name, returns, parameters, attributes)
    c = Code(module, function)
    yield c, c.parameters
    if not c.block.is_terminated:
        c.ret() if returns is VOID else c.terminate()
