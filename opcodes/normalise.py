"""Says which neutral instruction each of CPython's operations is."""

from __future__ import annotations

import operator
from types import CodeType
from typing import Any, Final

from opcodes.disassemble import CPythonOp
from opcodes.instructions import Opcode
from opcodes.layouts import HIDDEN, NULL, call_size, neutral_depth
from opcodes.versions import VERSION

_OPERATOR_NAMES: Final = (
    *("add", "and", "floordiv", "lshift", "matmul", "mul", "mod"),
    *("or", "pow", "rshift", "sub", "truediv", "xor"),
)
_OPERATORS: Final = tuple(getattr(operator, f"__{prefix}{name}__") for prefix in ("", "i") for name in _OPERATOR_NAMES)
_COMPARISONS: Final = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
_COMPARISON_SHIFT: Final = {(3, 11): 0, (3, 12): 4}.get(VERSION, 5)
_CONVERSIONS: Final = (None, str, repr, ascii)
_FUNCTION_PARTS: Final = {1: "defaults", 2: "kwdefaults", 4: "annotations", 8: "closure", 16: "annotate"}
_INTRINSICS: Final = {5: (Opcode.UNARY, operator.pos), 6: (Opcode.LIST_TO_TUPLE, None)}
_SPECIAL_ENTER: Final = 0
_IMPORT_SHIFT, _LAZY_IMPORT = (2, 1) if VERSION >= (3, 15) else (0, 0)

_FIXED: Final[dict[str, tuple[Opcode, Any]]] = {
    **{
        name: (Opcode[name], None)
        for name in (
            *("FOR_ITER", "LIST_TO_TUPLE", "JUMP", "SEND", "GET_YIELD_FROM_ITER"),
            *("RERAISE", "PUSH_EXC_INFO", "POP_EXCEPT", "CHECK_EXC_MATCH"),
            *("GET_LEN", "MATCH_SEQUENCE", "MATCH_MAPPING", "MATCH_KEYS"),
        )
    },
    "BINARY_SUBSCR": (Opcode.LOAD_ITEM, None),
    "STORE_SUBSCR": (Opcode.STORE_ITEM, None),
    "DELETE_SUBSCR": (Opcode.DELETE_ITEM, None),
    "UNARY_NEGATIVE": (Opcode.UNARY, operator.neg),
    "UNARY_POSITIVE": (Opcode.UNARY, operator.pos),
    "UNARY_INVERT": (Opcode.UNARY, operator.invert),
    "UNARY_NOT": (Opcode.UNARY, operator.not_),
    "TO_BOOL": (Opcode.UNARY, operator.truth),
    "FORMAT_SIMPLE": (Opcode.FORMAT, (None, False)),
    "FORMAT_WITH_SPEC": (Opcode.FORMAT, (None, True)),
    "JUMP_NO_INTERRUPT": (Opcode.JUMP, None),
    "POP_JUMP_IF_TRUE": (Opcode.JUMP_IF, True),
    "POP_JUMP_IF_FALSE": (Opcode.JUMP_IF, False),
    "JUMP_IF_TRUE_OR_POP": (Opcode.JUMP_IF_OR_POP, True),
    "JUMP_IF_FALSE_OR_POP": (Opcode.JUMP_IF_OR_POP, False),
    "POP_JUMP_IF_NONE": (Opcode.JUMP_IF_NONE, True),
    "POP_JUMP_IF_NOT_NONE": (Opcode.JUMP_IF_NONE, False),
    "RETURN_VALUE": (Opcode.RETURN, None),
    "BEFORE_WITH": (Opcode.ENTER_WITH, None),
    "WITH_EXCEPT_START": (Opcode.EXIT_WITH_ERROR, None),
    "YIELD_VALUE": (Opcode.YIELD, None),
}
_SAME_ARG: Final = {
    **{
        name: Opcode[name]
        for name in (
            *("LOAD_CONST", "MAKE_CELL", "LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF", "MATCH_CLASS"),
            *("BUILD_TUPLE", "BUILD_LIST", "BUILD_SET", "BUILD_SLICE", "BUILD_STRING"),
        )
    },
    "LOAD_FAST": Opcode.LOAD_LOCAL,
    "LOAD_CLOSURE": Opcode.LOAD_LOCAL,
    "STORE_FAST": Opcode.STORE_LOCAL,
    "DELETE_FAST": Opcode.DELETE_LOCAL,
    "LOAD_FAST_AND_CLEAR": Opcode.TAKE_LOCAL,
    "BUILD_MAP": Opcode.BUILD_DICT,
    "BUILD_CONST_KEY_MAP": Opcode.BUILD_KEYED_DICT,
    "UNPACK_SEQUENCE": Opcode.UNPACK,
    "RAISE_VARARGS": Opcode.RAISE,
}
_NAMED: Final = {
    **{
        name: Opcode[name]
        for name in ("STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_ATTR", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM")
    },
    # A module's code that is called as a function has its globals for locals.
    "LOAD_NAME": Opcode.LOAD_GLOBAL,
    "STORE_NAME": Opcode.STORE_GLOBAL,
    "DELETE_NAME": Opcode.DELETE_GLOBAL,
    "LOAD_METHOD": Opcode.LOAD_ATTR,
}


def meaning(code: CodeType, op: CPythonOp, layout: str) -> tuple[Opcode, Any] | None:
    """The neutral opcode and argument, or None where `op` leaves the neutral stack as it is."""
    name, arg = op.name, op.arg
    if name in _SAME_ARG:
        return _SAME_ARG[name], arg
    if name in _FIXED:
        return _FIXED[name]
    if name in _NAMED:
        return _NAMED[name], code.co_names[arg]
    match name:
        case "LOAD_GLOBAL":
            return Opcode.LOAD_GLOBAL, code.co_names[arg >> 1]
        case "IMPORT_NAME" if not arg & _LAZY_IMPORT:
            return Opcode.IMPORT_NAME, code.co_names[arg >> _IMPORT_SHIFT]
        case "GET_ITER":
            return Opcode.GET_YIELD_FROM_ITER if arg else Opcode.GET_ITER, None
        case "BINARY_OP":
            return Opcode.BINARY, _OPERATORS[arg]
        case "CALL":
            return Opcode.CALL, (neutral_depth(layout[-call_size(op) :]) - 1, arg[1])
        case "CALL_FUNCTION_EX":
            return Opcode.CALL_UNPACKED, layout[-1] != NULL if arg is None else bool(arg & 1)
        case "PUSH_NULL" | "SKIP":
            return None
        case "POP_TOP":
            return None if layout[-1] in HIDDEN else (Opcode.POP, None)
        case "COPY":
            return Opcode.COPY, neutral_depth(layout[-arg:])
        case "SWAP":
            return _swap(layout[-arg:])
        case "COMPARE_OP":
            return Opcode.BINARY, _COMPARISONS[arg >> _COMPARISON_SHIFT]
        case "IS_OP":
            return Opcode.IS, bool(arg)
        case "CONTAINS_OP":
            return Opcode.CONTAINS, bool(arg)
        case "LOAD_SUPER_ATTR" | "LOAD_SUPER_METHOD":
            return Opcode.LOAD_SUPER_ATTR, (code.co_names[arg >> 2], bool(arg & 2))
        case "LOAD_SPECIALS":
            is_plain = arg[1] == _SPECIAL_ENTER
            return (Opcode.ENTER_WITH, None) if is_plain else (Opcode.OTHER, "BEFORE_ASYNC_WITH")
        case "FORMAT_VALUE":
            return Opcode.FORMAT, (_CONVERSIONS[arg & 3], bool(arg & 4))
        case "CONVERT_VALUE":
            return Opcode.FORMAT, (_CONVERSIONS[arg], False)
        case "DICT_UPDATE" | "DICT_MERGE":
            return Opcode.DICT_UPDATE, (neutral_depth(layout[:-1][-arg:]), name == "DICT_MERGE")
        case "LIST_APPEND" | "LIST_EXTEND" | "SET_ADD" | "SET_UPDATE":
            return Opcode[name], neutral_depth(layout[:-1][-arg:])
        case "MAP_ADD":
            return Opcode.DICT_ADD, neutral_depth(layout[:-2][-arg:])
        case "UNPACK_EX":
            return Opcode.UNPACK_STARRED, (arg & 255, arg >> 8)
        case "MAKE_FUNCTION":
            return Opcode.MAKE_FUNCTION, tuple(p for bit, p in _FUNCTION_PARTS.items() if bit & (arg or 0))
        case "SET_FUNCTION_ATTRIBUTE":
            return Opcode.SET_FUNCTION_PART, _FUNCTION_PARTS[arg]
        case "CALL_INTRINSIC_1" if arg in _INTRINSICS:
            return _INTRINSICS[arg]
    return Opcode.OTHER, name


def _swap(span: str) -> tuple[Opcode, Any] | None:
    """Exchanges the two ends of `span`."""
    depth = neutral_depth(span)
    hidden_ends = (span[0] in HIDDEN) + (span[-1] in HIDDEN)
    if hidden_ends == 2 or depth == 1:
        return None
    if hidden_ends == 0 or depth == 2:
        return Opcode.SWAP, depth
    return Opcode.OTHER, "SWAP"
