"""Draws from `random.Random`, a Mersenne Twister. CPython makes the draw that uses up a block of its words."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable

from sot.backends.native.assembler import F64, I32, I64, Field, Register
from sot.backends.native.lowering.exits import leave_if
from sot.backends.native.lowering.function import FunctionLowering
from sot.backends.native.lowering.objects import boxed, give_number, performs
from sot.backends.native.support import layout, objects, scalars
from sot.backends.native.support.process import peek
from sot.ir.graph import Node
from sot.ir.types import FLOAT

_WORDS = 624
_POSITION, _FIRST_WORD = Field(object.__basicsize__, I32), object.__basicsize__ + 4


@functools.cache
def _has_known_layout() -> bool:
    probe = random.Random(1)
    probe.random()
    found = [peek(id(probe), Field(_FIRST_WORD + 4 * n, I32)) for n in range(_WORDS)]
    return [*found, peek(id(probe), _POSITION)] == list(probe.getstate()[1])


def _next_word(f: FunctionLowering, generator: Register) -> Register:
    position = generator[_POSITION]
    generator[_POSITION] = position + 1
    word = (generator + (position.to(I64) * 4 + _FIRST_WORD)).load(I32).cast("zext", I64)
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)


def _draw(f: FunctionLowering, node: Node, is_usual: Register | bool, make: Callable[[Register], Register]) -> None:
    """`make` may use two words."""
    c, generator, is_float = f.c, f.object_of(node.operands[0]), node.result.type == FLOAT
    drawn, has_failed = c.variable(c.constant(F64 if is_float else I64, 0)), c.variable(0)

    def call() -> None:
        with boxed(f, *node.operands) as arguments:
            returned = objects.call_object(c, f.frame.constant(f.program.constants.callee(node)), arguments)
        has_failed.set(returned.is_null.to(I64))
        with c.when(~returned.is_null):
            drawn.set((returned + layout.SCALAR_VALUE).load(F64) if is_float else scalars.unbox_int(c, returned)[0])
            objects.release(c, returned)

    if _has_known_layout():
        c.choose(((generator[_POSITION] <= _WORDS - 2) & is_usual, lambda: drawn.set(make(generator))), (True, call))
    else:
        call()
    leave_if(f, has_failed.get().ne(0), node)
    give_number(f, node, drawn.get())


@performs(random.Random.random)
def _fraction(f: FunctionLowering, node: Node) -> None:
    def make(generator: Register) -> Register:
        high = _next_word(f, generator) >> 5
        whole = (high << 26) + (_next_word(f, generator) >> 6)
        return f.c.binary("fmul", whole.cast("sitofp", F64), f.c.constant(F64, 2.0**-53))

    _draw(f, node, True, make)


@performs(random.Random.getrandbits)
def _bits(f: FunctionLowering, node: Node) -> None:
    width = f.c.wrap(f.size(node.operands[1]))
    _draw(f, node, width <= 32, lambda generator: _next_word(f, generator) >> (f.c.wrap(32) - width))


@performs(int.bit_length)
def _bit_length(f: FunctionLowering, node: Node) -> None:
    number = f.scalar(node.operands[0]).raw
    zeros = f.c.select(number < 0, f.c.wrap(0) - number, number).count_bits("ctlz")
    give_number(f, node, f.c.select(number.eq(0), 0, f.c.wrap(64) - zeros))
