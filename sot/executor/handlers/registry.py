"""The table of opcode handlers."""

from collections.abc import Callable
from typing import TypeVar

from opcodes import Instruction, Opcode
from sot.executor.frame import Fork, Frame

Handler = TypeVar("Handler", bound=Callable[[Frame, Instruction], Fork | None])

HANDLERS: dict[Opcode, Callable[[Frame, Instruction], Fork | None]] = {}


def handles(*opcodes: Opcode) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(opcodes, handler))
        return handler

    return register
