"""Edges between instructions, and which slots are live along them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from opcodes.instructions import Instruction, Opcode

WRITES_SLOT: Final = (Opcode.STORE_LOCAL, Opcode.DELETE_LOCAL, Opcode.TAKE_LOCAL, Opcode.MAKE_CELL)
_READS_SLOT: Final = (
    *(Opcode.LOAD_LOCAL, Opcode.DELETE_LOCAL, Opcode.TAKE_LOCAL, Opcode.MAKE_CELL),
    *(Opcode.LOAD_DEREF, Opcode.STORE_DEREF, Opcode.DELETE_DEREF),
)
_LEAVES: Final = (Opcode.RETURN, Opcode.RAISE, Opcode.RERAISE)


def successors(instructions: Sequence[Instruction], pc: int) -> tuple[int, ...]:
    """The ends of the normal edges from `pc`."""
    instruction = instructions[pc]
    if instruction.target is None:
        return () if instruction.opcode in _LEAVES else (pc + 1,)
    return (instruction.target,) if instruction.opcode is Opcode.JUMP else (pc + 1, instruction.target)


def all_successors(instructions: Sequence[Instruction], pc: int) -> tuple[int, ...]:
    """The ends of the normal edges from `pc`, and of its exception edge."""
    handler = instructions[pc].handler
    normal = successors(instructions, pc)
    return normal if handler is None else (*normal, handler.target)


def live_masks(instructions: Sequence[Instruction]) -> list[int]:
    """For each pc, a bit for each slot whose content may yet be read."""
    masks = [0] * len(instructions)
    edges = [successors(instructions, pc) for pc in range(len(instructions))]
    changed = True
    while changed:
        changed = False
        for pc in reversed(range(len(instructions))):
            instruction = instructions[pc]
            mask = 0
            for successor in edges[pc]:
                mask = mask | masks[successor] if mask else masks[successor]
            if instruction.opcode is Opcode.STORE_LOCAL:
                mask &= ~(1 << instruction.arg)
            elif instruction.opcode in _READS_SLOT:
                mask |= 1 << instruction.arg
            if instruction.handler is not None:
                mask |= masks[instruction.handler.target]
            if mask != masks[pc]:
                masks[pc] = mask
                changed = True
    return masks
