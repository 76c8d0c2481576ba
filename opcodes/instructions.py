"""The neutral instruction set: one stack machine that stands for CPython 3.11 to 3.15.

A frame is a row of slots (arguments, locals, then cells and free variables, which hold the cell
objects themselves) and a stack. The stack has no NULLs: a method is a bound method, and a call
finds its callee directly under its arguments. A `pc` is an index into `DecodedProgram.instructions`.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, Final


class Unbound(enum.Enum):
    UNBOUND = enum.auto()


UNBOUND: Final = Unbound.UNBOUND
"""The content of a slot that holds nothing."""


class Opcode(enum.Enum):
    """Each comment gives `arg`, then the stack before and after, with its top on the right."""

    NOP = enum.auto()
    POP = enum.auto()  # a ->
    COPY = enum.auto()  # n: push the nth from the top, counting from 1
    SWAP = enum.auto()  # n: exchange the top and the nth from the top

    LOAD_CONST = enum.auto()  # value: -> value (also AssertionError and other built-in constants)
    LOAD_LOCAL = enum.auto()  # slot: -> content (the cell itself, for a closure); raises if unbound
    STORE_LOCAL = enum.auto()  # slot: a -> (storing UNBOUND empties the slot)
    DELETE_LOCAL = enum.auto()  # slot
    TAKE_LOCAL = enum.auto()  # slot: -> content or UNBOUND, and empty the slot
    MAKE_CELL = enum.auto()  # slot: replace its content, or UNBOUND, by a new cell that holds it
    LOAD_DEREF = enum.auto()  # slot: -> content of its cell
    STORE_DEREF = enum.auto()  # slot: a ->
    DELETE_DEREF = enum.auto()  # slot
    LOAD_GLOBAL = enum.auto()  # name: -> value
    STORE_GLOBAL = enum.auto()  # name: a ->
    DELETE_GLOBAL = enum.auto()  # name

    LOAD_ATTR = enum.auto()  # name: owner -> value
    STORE_ATTR = enum.auto()  # name: value owner ->
    DELETE_ATTR = enum.auto()  # name: owner ->
    LOAD_SUPER_ATTR = enum.auto()  # (name, explicit): super class self -> value; explicit: super(a, b)
    LOAD_SPECIAL = enum.auto()  # name: owner -> the method of its type, bound
    LOAD_ITEM = enum.auto()  # owner key -> value
    STORE_ITEM = enum.auto()  # value owner key ->
    DELETE_ITEM = enum.auto()  # owner key ->

    UNARY = enum.auto()  # operator.neg, pos, invert, not_ or truth: a -> result
    BINARY = enum.auto()  # operator.add, iadd, ..., lt, ...: a b -> result
    IS = enum.auto()  # negated: a b -> bool
    CONTAINS = enum.auto()  # negated: item container -> bool

    BUILD_TUPLE = enum.auto()  # n: items -> tuple
    BUILD_LIST = enum.auto()  # n
    BUILD_SET = enum.auto()  # n
    BUILD_DICT = enum.auto()  # n: key value ... (n pairs) -> dict
    BUILD_KEYED_DICT = enum.auto()  # n: values keys_tuple -> dict
    BUILD_SLICE = enum.auto()  # 2 or 3
    BUILD_STRING = enum.auto()  # n
    FORMAT = enum.auto()  # (None or str or repr or ascii, has_spec): value [spec] -> str
    LIST_TO_TUPLE = enum.auto()  # list -> tuple
    # These six pop their operands, then change the container that is nth from the top.
    LIST_APPEND = enum.auto()  # n: item ->
    LIST_EXTEND = enum.auto()  # n: iterable ->
    SET_ADD = enum.auto()  # n: item ->
    SET_UPDATE = enum.auto()  # n: iterable ->
    DICT_ADD = enum.auto()  # n: key value ->
    DICT_UPDATE = enum.auto()  # (n, refuses_repeats): mapping ->
    UNPACK = enum.auto()  # n: iterable -> last ... first
    UNPACK_STARRED = enum.auto()  # (before, after): iterable -> last ... list ... first

    JUMP = enum.auto()  # to `target`
    JUMP_IF = enum.auto()  # sense: a -> ; jumps if bool(a) is sense
    JUMP_IF_OR_POP = enum.auto()  # sense: keeps a and jumps if bool(a) is sense, else pops it
    JUMP_IF_NONE = enum.auto()  # sense: a -> ; jumps if (a is None) is sense
    GET_ITER = enum.auto()  # iterable -> iterator
    FOR_ITER = enum.auto()  # iterator -> iterator item; when exhausted, pops the iterator and jumps
    RETURN = enum.auto()  # value ->

    CALL = enum.auto()  # (count, keywords): callee args -> result; the last len(keywords) are named
    CALL_UNPACKED = enum.auto()  # has_keywords: callee iterable [dict] -> result
    MAKE_FUNCTION = enum.auto()  # parts: one value for each name in `parts`, then code -> function
    SET_FUNCTION_PART = enum.auto()  # part: value function -> function
    # Parts: "defaults", "kwdefaults", "annotations" (a flat tuple), "annotate", "closure".

    IMPORT_NAME = enum.auto()  # name: level fromlist -> module
    IMPORT_FROM = enum.auto()  # name: module -> module value

    RAISE = enum.auto()  # 0, 1 or 2: [exception [cause]] ->
    RERAISE = enum.auto()  # exception ->
    PUSH_EXC_INFO = enum.auto()  # exception -> previous exception; it is now the one being handled
    POP_EXCEPT = enum.auto()  # previous -> ; that is now the one being handled
    CHECK_EXC_MATCH = enum.auto()  # exception classes -> exception bool
    ENTER_WITH = enum.auto()  # manager -> bound_exit result_of_enter
    EXIT_WITH_ERROR = enum.auto()  # bound_exit lasti previous exception -> the same four, result

    YIELD = enum.auto()  # value -> sent. A generator starts at pc 0 with an empty stack.
    GET_YIELD_FROM_ITER = enum.auto()  # iterable -> iterator
    SEND = enum.auto()  # receiver sent -> receiver yielded; when it returns: -> returned, and jumps

    GET_LEN = enum.auto()  # a -> a len(a)
    MATCH_SEQUENCE = enum.auto()  # a -> a bool
    MATCH_MAPPING = enum.auto()  # a -> a bool
    MATCH_KEYS = enum.auto()  # a keys -> a keys values_or_None
    MATCH_CLASS = enum.auto()  # positional count: a class names -> attributes_or_None

    OTHER = enum.auto()  # CPython's name for it: anything else. It can only be run for real.


@dataclass(frozen=True, slots=True)
class ExceptionHandler:
    """Where an exception goes: cut the stack to `depth`, push the lasti if asked, then the exception."""

    target: int
    depth: int
    pushes_lasti: bool


@dataclass(frozen=True, slots=True)
class Instruction:
    opcode: Opcode
    arg: Any
    line: int
    target: int | None = None
    handler: ExceptionHandler | None = None
