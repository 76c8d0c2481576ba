"""Gives a generator expression the same form on every Python: its maker takes the iterator, and passes that in.

From 3.15 on the expression's own code takes it, in a prologue that runs before the generator exists. A neutral
generator has no such prologue. So the maker gains a GET_ITER before its call, and calls a copy that has none.
"""

from __future__ import annotations

import dis
import inspect
from types import CodeType

from opcodes.versions import VERSION


def has_prologue(constant: object) -> bool:
    """Whether it is the code of a generator expression that takes its own iterator."""
    return (
        VERSION >= (3, 15)
        and type(constant) is CodeType
        and constant.co_varnames[:1] == (".0",)
        and bool(constant.co_flags & inspect.CO_GENERATOR)
    )


def taking_an_iterator(code: CodeType) -> CodeType:
    """The copy. Its first GET_ITER, with the inline cache, gives way to the NULL that lies above a real iterator."""
    data = bytearray(code.co_code)
    at = 2 * data[::2].index(dis.opmap["GET_ITER"])
    data[at : at + 4] = dis.opmap["PUSH_NULL"], 0, dis.opmap["NOP"], 0
    return code.replace(co_code=bytes(data))
