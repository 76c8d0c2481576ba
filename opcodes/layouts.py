"""Finds what CPython's stack holds before each operation.

A layout is a string with one letter for each entry, bottom first.
"""

from __future__ import annotations

import dis
from collections.abc import Sequence
from typing import Final

from opcodes.disassemble import ITERATOR_SIZE, NULL_UNDER_CALLEE, CPythonOp
from opcodes.genexprs import has_prologue
from opcodes.versions import VERSION

VALUE: Final = "v"
NULL: Final = "n"
METHOD_NULL: Final = "m"  # NULL beside a bound method, unless CPython kept the method and its self apart.
SAVED_LOCAL: Final = "s"  # What a comprehension took out of a slot: NULL if that was empty.
EXCEPTION: Final = "x"  # An exception in flight, the one handled before it, or the place it came from.
INDEX: Final = "i"  # From 3.15 on: NULL above an iterator, unless CPython kept a sequence and its position apart.
GENEXPR: Final = "g"  # The code or function of a generator expression that `has_prologue`. Encodings call it a VALUE.
HIDDEN: Final = (NULL, METHOD_NULL, INDEX)

CALL_OPS: Final = frozenset({"CALL", "CALL_FUNCTION_EX"})
_NEVER_CONTINUE: Final = frozenset({"JUMP", "JUMP_NO_INTERRUPT", "SKIP", "RETURN_VALUE", "RAISE_VARARGS", "RERAISE"})
_EFFECTS: Final = {
    "LOAD_CONST": 1,
    "LOAD_FAST": 1,
    "LOAD_ATTR": 0,
    "BINARY_SUBSCR": -1,
    "YIELD_VALUE": 0,
    "SEND": 0,
    "FOR_ITER": 1,
    "POP_JUMP_IF_TRUE": -1,
    "POP_JUMP_IF_FALSE": -1,
    "POP_JUMP_IF_NONE": -1,
    "POP_JUMP_IF_NOT_NONE": -1,
}


def neutral_depth(layout: str) -> int:
    return len(layout) - sum(map(layout.count, HIDDEN))


def call_size(op: CPythonOp) -> int:
    """How many entries a call takes from CPython's stack."""
    if op.name == "CALL":
        return int(op.arg[0]) + 2
    return 4 if VERSION >= (3, 14) or op.arg & 1 else 3


def find_layouts(ops: Sequence[CPythonOp]) -> list[str | None]:
    """The layout before each operation, or None where it is unreachable."""
    layouts: list[str | None] = [None] * len(ops)
    pending = [(0, "")]
    while pending:
        index, layout = pending.pop()
        while layouts[index] is None:
            layouts[index] = layout
            op = ops[index]
            handler = op.handler
            if handler is not None and layouts[handler.target] is None and handler.depth <= len(layout):
                pushed = EXCEPTION * (1 + handler.pushes_lasti)
                pending.append((handler.target, layout[: handler.depth] + pushed))
            if op.target is not None:
                popped = ITERATOR_SIZE if op.name in ("FOR_ITER", "SEND") else op.name.startswith("POP_JUMP")
                pending.append((op.target, layout[: len(layout) - popped]))
            if op.name in _NEVER_CONTINUE:
                break
            index, layout = index + 1, _layout_after(op, layout)
    return layouts


def _callee(null: str) -> str:
    return null + VALUE if NULL_UNDER_CALLEE else VALUE + null


def _layout_after(op: CPythonOp, layout: str) -> str:
    match op.name:
        case "PUSH_NULL":
            return layout + NULL
        case "GET_ITER" if ITERATOR_SIZE == 2:
            return layout + INDEX
        case "LOAD_CONST" if has_prologue(op.arg):
            return layout + GENEXPR
        case "SET_FUNCTION_ATTRIBUTE":
            return layout[:-2] + layout[-1]
        case "LOAD_GLOBAL" if op.arg & 1:
            return layout + _callee(NULL)
        case "LOAD_METHOD":
            return layout[:-1] + _callee(METHOD_NULL)
        case "LOAD_SUPER_METHOD":
            return layout[:-3] + _callee(METHOD_NULL)
        case "LOAD_SPECIALS":
            return layout[:-1] + _callee(NULL) + VALUE
        case "CALL" | "CALL_FUNCTION_EX":
            return layout[: -call_size(op)] + VALUE
        case "LOAD_FAST_AND_CLEAR":
            return layout + SAVED_LOCAL
        case "PUSH_EXC_INFO":
            return layout + EXCEPTION
        case "SWAP":
            entries = list(layout)
            entries[-1], entries[-op.arg] = entries[-op.arg], entries[-1]
            return "".join(entries)
    effect = _EFFECTS.get(op.name)
    if effect is None:
        effect = dis.stack_effect(dis.opmap[op.name], op.arg, jump=False)
    return layout + VALUE * effect if effect >= 0 else layout[:effect]
