"""Reads a code object into CPython's own operations, with every fused one taken apart."""

from __future__ import annotations

import dis
from collections.abc import Sequence
from types import CodeType
from typing import Any, Final, NamedTuple, TypeAlias

from opcodes.instructions import ExceptionHandler
from opcodes.versions import VERSION

Position: TypeAlias = tuple[int | None, int | None, int | None, int | None]

NULL_UNDER_CALLEE: Final = VERSION < (3, 13)
ITERATOR_SIZE: Final = 2 if VERSION >= (3, 15) else 1  # The stack entries that an iterator takes.
SLOT_OPS: Final = frozenset(dis.opname[number] for number in (*dis.haslocal, *dis.hasfree))
CONDITION_OPS: Final = frozenset({"POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE", "UNARY_NOT"})
SUBSCRIPT: Final = 26  # The argument of BINARY_OP that stands for `a[b]` from 3.14 on.

# What stands at the target of a finished FOR_ITER or SEND, and belongs to that jump.
_LANDINGS_BY_VERSION: Final[dict[tuple[int, int], dict[str, tuple[str, ...]]]] = {
    (3, 11): {},
    (3, 12): {"FOR_ITER": ("END_FOR",), "SEND": ("END_SEND",)},
    (3, 13): {"FOR_ITER": ("END_FOR", "POP_TOP"), "SEND": ("END_SEND",)},
    (3, 14): {"FOR_ITER": ("END_FOR", "POP_ITER"), "SEND": ("END_SEND",)},
}
LANDINGS: Final = _LANDINGS_BY_VERSION[min(VERSION, (3, 14))]

TAKES_ARG: Final = frozenset(getattr(dis, "hasarg", range(dis.HAVE_ARGUMENT, 256)))
_JUMPS: Final = frozenset(dis.hasjrel) - {dis.opmap.get("END_ASYNC_FOR")}  # Its target only informs monitors.
_INLINED_BUILTINS: Final = (tuple, all, any, list, set)
_COMMON_CONSTANTS: Final = (AssertionError, NotImplementedError, *_INLINED_BUILTINS, None, "", True, False, -1)
_BOOL_FLAG: Final = 16
_DROPPED: Final = frozenset({"NOP", "NOT_TAKEN", "RESUME", "COPY_FREE_VARS", "PRECALL", "KW_NAMES"})
_RENAMED: Final = {
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "JUMP_FORWARD": "JUMP",
    "JUMP_BACKWARD": "JUMP",
    "JUMP_BACKWARD_NO_INTERRUPT": "JUMP_NO_INTERRUPT",
    **{
        f"POP_JUMP_{direction}_IF_{test}": f"POP_JUMP_IF_{test}"
        for direction in ("FORWARD", "BACKWARD")
        for test in ("TRUE", "FALSE", "NONE", "NOT_NONE")
    },
}
_SLOT_PAIRS: Final = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
_WITH_ENTRY: Final = ("COPY", "LOAD_SPECIAL", "SWAP", "SWAP", "LOAD_SPECIAL", "CALL")
_BUILTIN_SHORTCUT: Final = ("COPY", "LOAD_COMMON_CONSTANT", "IS_OP", "POP_JUMP_IF_FALSE")


class CPythonOp(NamedTuple):
    """One operation of this Python. Targets count operations.

    `arg` is CPython's number, except for LOAD_CONST (the value), CALL (count and keywords), YIELD_VALUE
    (its own number and its RESUME's) and LOAD_SPECIALS (those of the exit and the enter method).
    """

    name: str
    arg: Any
    position: Position
    target: int | None
    handler: ExceptionHandler | None

    def becomes(self, name: str, arg: object = None) -> CPythonOp:
        return CPythonOp(name, arg, self.position, self.target, self.handler)


def read_ops(code: CodeType) -> list[CPythonOp]:
    """The operations of `code`. Those that became part of another stay behind, unreachable."""
    raw = _read_raw(code)
    ops: list[CPythonOp] = []
    moved: list[int] = []
    while len(moved) < len(raw):
        used, replacement = _rewrite(code, raw, len(moved))
        moved += [len(ops)] * used
        ops += replacement
    moved.append(len(ops))

    handlers = {
        handler: ExceptionHandler(moved[handler.target], handler.depth, handler.pushes_lasti)
        for handler in {_visible_handler(raw, op.handler) for op in raw}
        if handler is not None
    }
    for index, op in enumerate(ops):
        if op.target is not None or op.handler is not None:
            target = None if op.target is None else moved[op.target + len(LANDINGS.get(op.name, ()))]
            handler = _visible_handler(raw, op.handler)
            ops[index] = CPythonOp(op.name, op.arg, op.position, target, handler and handlers[handler])
    return ops


def _read_raw(code: CodeType) -> list[CPythonOp]:
    data = code.co_code
    positions = list(code.co_positions())
    positions += [(None, None, None, None)] * (len(data) // 2 - len(positions))
    found: list[tuple[int, int, int]] = []
    index_at: dict[int, int] = {}
    extension = 0
    for offset, number in enumerate(data[::2]):
        if number:  # Zero is an inline cache.
            index_at[offset] = len(found)
            arg = extension | data[2 * offset + 1]
            extension = arg << 8 if number == dis.EXTENDED_ARG else 0
            if number != dis.EXTENDED_ARG:
                found.append((offset, number, arg))

    handler_at: dict[int, ExceptionHandler] = {}
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        handler = ExceptionHandler(index_at[entry.target // 2], entry.depth, entry.lasti)
        handler_at.update(dict.fromkeys(range(entry.start // 2, entry.end // 2), handler))

    ops = []
    for offset, number, arg in found:
        name = dis.opname[number]
        target = None
        if number in _JUMPS:
            end = offset + 1
            while 2 * end < len(data) and not data[2 * end]:
                end += 1
            target = index_at[end - arg if "BACKWARD" in name else end + arg]
        given = arg if number in TAKES_ARG else None
        ops.append(CPythonOp(name, given, positions[offset], target, handler_at.get(offset)))
    return ops


def _visible_handler(raw: Sequence[CPythonOp], handler: ExceptionHandler | None) -> ExceptionHandler | None:
    """Skips the handlers through which 3.12 and later implement generators. 3.11 has none."""
    while handler is not None:
        first = raw[handler.target]
        if first.name not in ("CLEANUP_THROW", "CALL_INTRINSIC_1"):
            break
        handler = first.handler
    return handler


def _starts(raw: Sequence[CPythonOp], index: int, names: tuple[str, ...]) -> bool:
    return tuple(op.name for op in raw[index : index + len(names)]) == names


def _is_tested_next(raw: Sequence[CPythonOp], index: int) -> bool:
    index += 1
    while raw[index].name == "NOP":
        index += 1
    return raw[index].name in CONDITION_OPS


def _rewrite(code: CodeType, raw: Sequence[CPythonOp], index: int) -> tuple[int, list[CPythonOp]]:
    """How many operations to take from `index` on, and what stands for them."""
    op = raw[index]
    name, arg = op.name, op.arg
    if name in _DROPPED:
        return 1, []
    if name in _RENAMED:
        return 1, [op.becomes(_RENAMED[name], arg)]
    if name in _SLOT_PAIRS:
        first, second = _SLOT_PAIRS[name]
        return 1, [op.becomes(first, arg >> 4), op.becomes(second, arg & 15)]
    match name:
        case "RETURN_GENERATOR":
            return 2, []
        case "LOAD_CONST" if raw[index + 1].name == "CALL_KW":
            call = raw[index + 1]
            return 2, [call.becomes("CALL", (call.arg, code.co_consts[arg]))]
        case "LOAD_CONST":
            return 1, _load_constant(op, code.co_consts[arg])
        case "POP_ITER":
            return 1, [op.becomes("POP_TOP")] * ITERATOR_SIZE
        case "RETURN_CONST":
            return 1, [op.becomes("LOAD_CONST", code.co_consts[arg]), op.becomes("RETURN_VALUE")]
        case "LOAD_ASSERTION_ERROR":
            return 1, [op.becomes("LOAD_CONST", AssertionError)]
        case "LOAD_COMMON_CONSTANT":
            return 1, [op.becomes("LOAD_CONST", _COMMON_CONSTANTS[arg])]
        case "CALL":
            before = raw[index - 2 if VERSION == (3, 11) else index - 1]
            keywords = code.co_consts[before.arg] if before.name == "KW_NAMES" else ()
            return 1, [op.becomes("CALL", (arg, keywords))]
        case "LOAD_ATTR" if VERSION >= (3, 12):
            return 1, [op.becomes("LOAD_METHOD" if arg & 1 else "LOAD_ATTR", arg >> 1)]
        case "LOAD_SUPER_ATTR" if arg & 1:
            return 1, [op.becomes("LOAD_SUPER_METHOD", arg & ~1)]
        case "BINARY_OP" if arg == SUBSCRIPT:
            return 1, [op.becomes("BINARY_SUBSCR")]
        case "BINARY_SLICE":
            return 1, [op.becomes("BUILD_SLICE", 2), op.becomes("BINARY_SUBSCR")]
        case "STORE_SLICE":
            return 1, [op.becomes("BUILD_SLICE", 2), op.becomes("STORE_SUBSCR")]
        case "COMPARE_OP" if VERSION >= (3, 13) and arg & _BOOL_FLAG:
            truth = [] if _is_tested_next(raw, index) else [op.becomes("TO_BOOL")]
            return 1, [op.becomes(name, arg & ~_BOOL_FLAG), *truth]
        case "TO_BOOL" if _is_tested_next(raw, index):
            return 1, []
        case "YIELD_VALUE":
            return 2, [op.becomes(name, (arg, raw[index + 1].arg))]
        case "END_ASYNC_FOR" if arg is not None:
            return 1, [op.becomes(name, 0)]
        case "COPY" if _starts(raw, index, _WITH_ENTRY):
            return len(_WITH_ENTRY), [op.becomes("LOAD_SPECIALS", (raw[index + 1].arg, raw[index + 4].arg))]
        case "COPY" if _starts(raw, index, _BUILTIN_SHORTCUT) and (
            _COMMON_CONSTANTS[raw[index + 1].arg] in _INLINED_BUILTINS
        ):
            # A built-in function that is inlined over a generator expression: always take the ordinary call beside it.
            return len(_BUILTIN_SHORTCUT), [raw[index + 3].becomes("SKIP")]
    return 1, [op]


def _load_constant(op: CPythonOp, value: object) -> list[CPythonOp]:
    if type(value) is not slice:
        return [op.becomes("LOAD_CONST", value)]
    parts = (value.start, value.stop) if value.step is None else (value.start, value.stop, value.step)
    return [*(op.becomes("LOAD_CONST", part) for part in parts), op.becomes("BUILD_SLICE", len(parts))]
