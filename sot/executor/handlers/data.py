"""Operators, containers, strings, calls and new functions."""

from __future__ import annotations

import operator
import types

from opcodes import Instruction, Opcode
from sot.executor.frame import Frame
from sot.executor.handlers.registry import handles
from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.sizes import at_least
from sot.variables.base import MISSING, Variable
from sot.variables.builtins.dicts import entries_of
from sot.variables.builtins.lists import is_long
from sot.variables.builtins.text import EMPTY
from sot.variables.exceptions import unsupported
from sot.variables.kinds.callables import UserDefinedFunctionVariable
from sot.variables.kinds.mappings import DictVariable, SetVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import ListVariable, SliceVariable, TupleVariable, length_of
from sot.variables.kinds.values import NONE, ConstantVariable
from sot.variables.semantics.constants import as_key
from sot.variables.semantics.iterables import unpack
from sot.variables.state.trace import Trace

_CONSTRUCTS = {
    "LOAD_BUILD_CLASS": "a `class` statement",
    "CHECK_EG_MATCH": "`except*`",
    "BUILD_TEMPLATE": "a template string",
    "BUILD_INTERPOLATION": "a template string",
}


@handles(Opcode.OTHER)
def other(frame: Frame, instr: Instruction) -> None:
    remedy = "define the class outside the function" if instr.arg == "LOAD_BUILD_CLASS" else None
    raise unsupported(f"{_CONSTRUCTS.get(instr.arg, f'the instruction {instr.arg}')} is not captured", remedy)


@handles(Opcode.LOAD_ITEM)
def load_item(frame: Frame, instr: Instruction) -> None:
    frame.push_result(frame.trace.delegate(operator.getitem, *frame.pop_many(2)))


@handles(Opcode.STORE_ITEM)
def store_item(frame: Frame, instr: Instruction) -> None:
    value, owner, key = frame.pop_many(3)
    frame.drop_result(frame.trace.delegate(operator.setitem, owner, key, value))


@handles(Opcode.DELETE_ITEM)
def delete_item(frame: Frame, instr: Instruction) -> None:
    frame.drop_result(frame.trace.delegate(operator.delitem, *frame.pop_many(2)))


@handles(Opcode.UNARY)
def unary(frame: Frame, instr: Instruction) -> None:
    frame.push_result(frame.trace.delegate(instr.arg, frame.pop()))


@handles(Opcode.BINARY)
def binary(frame: Frame, instr: Instruction) -> None:
    frame.push_result(frame.trace.delegate(instr.arg, *frame.pop_many(2)))


@handles(Opcode.IS)
def identity(frame: Frame, instr: Instruction) -> None:
    frame.push(frame.trace.apply(operator.is_not if instr.arg else operator.is_, *frame.pop_many(2)))


@handles(Opcode.CONTAINS)
def contains(frame: Frame, instr: Instruction) -> None:
    item, container = frame.pop_many(2)
    found = frame.trace.apply(operator.contains, container, item)
    frame.push(frame.trace.apply(operator.not_, found) if instr.arg else found)


@handles(Opcode.GET_LEN)
def get_len(frame: Frame, instr: Instruction) -> None:
    frame.push(frame.trace.apply(len, frame.stack[-1]))


@handles(Opcode.BUILD_TUPLE)
def build_tuple(frame: Frame, instr: Instruction) -> None:
    frame.push(TupleVariable(frame.pop_many(instr.arg)))


@handles(Opcode.BUILD_LIST)
def build_list(frame: Frame, instr: Instruction) -> None:
    frame.push(ListVariable.new(frame.trace, frame.pop_many(instr.arg)))


@handles(Opcode.BUILD_SET)
def build_set(frame: Frame, instr: Instruction) -> None:
    made = SetVariable.new(frame.trace)
    for item in frame.pop_many(instr.arg):
        frame.trace.apply(set.add, made, item)
    frame.push(made)


@handles(Opcode.BUILD_DICT)
def build_dict(frame: Frame, instr: Instruction) -> None:
    trace, items = frame.trace, frame.pop_many(2 * instr.arg)
    try:
        made = DictVariable.new(trace, zip([as_key(trace, key) for key in items[::2]], items[1::2], strict=True))
    except NeedsConstant:
        made = DictVariable.new(trace)
        for key, value in zip(items[::2], items[1::2], strict=True):
            trace.apply(dict.__setitem__, made, key, value)
    frame.push(made)


@handles(Opcode.BUILD_KEYED_DICT)
def build_keyed_dict(frame: Frame, instr: Instruction) -> None:
    keys = as_key(frame.trace, frame.pop())
    assert isinstance(keys, tuple)
    frame.push(DictVariable.new(frame.trace, zip(keys, frame.pop_many(instr.arg), strict=True)))


@handles(Opcode.BUILD_SLICE)
def build_slice(frame: Frame, instr: Instruction) -> None:
    frame.push(SliceVariable([*frame.pop_many(instr.arg), NONE][:3]))


@handles(Opcode.BUILD_STRING)
def build_string(frame: Frame, instr: Instruction) -> None:
    frame.push(frame.trace.apply(str.join, EMPTY, TupleVariable(frame.pop_many(instr.arg))))


@handles(Opcode.FORMAT)
def format_value(frame: Frame, instr: Instruction) -> None:
    conversion, has_specification = instr.arg
    specification = frame.pop() if has_specification else EMPTY
    value = frame.trace.apply(conversion, frame.pop()) if conversion else frame.pop()
    frame.push(frame.trace.apply(format, value, specification))


@handles(Opcode.LIST_TO_TUPLE)
def list_to_tuple(frame: Frame, instr: Instruction) -> None:
    frame.push_result(frame.trace.delegate(tuple, frame.pop()))


@handles(Opcode.LIST_APPEND)
def list_append(frame: Frame, instr: Instruction) -> None:
    item = frame.pop()
    frame.trace.apply(list.append, frame.stack[-instr.arg], item)


@handles(Opcode.LIST_EXTEND)
def list_extend(frame: Frame, instr: Instruction) -> None:
    iterable = frame.pop()
    frame.drop_result(frame.trace.delegate(list.extend, frame.stack[-instr.arg], iterable))


@handles(Opcode.SET_ADD, Opcode.SET_UPDATE)
def set_add(frame: Frame, instr: Instruction) -> None:
    given = frame.pop()
    frame.trace.apply(set.add if instr.opcode is Opcode.SET_ADD else set.update, frame.stack[-instr.arg], given)


@handles(Opcode.DICT_ADD)
def dict_add(frame: Frame, instr: Instruction) -> None:
    key, value = frame.pop_many(2)
    frame.trace.apply(dict.__setitem__, frame.stack[-instr.arg], key, value)


@handles(Opcode.DICT_UPDATE)
def dict_update(frame: Frame, instr: Instruction) -> None:
    (depth, refuses_repeats), trace = instr.arg, frame.trace
    source = trace.resolve(frame.pop())
    target = trace.resolve(frame.stack[-depth])
    is_real = isinstance(source, RealVariable) or isinstance(target, RealVariable)
    if is_real and not refuses_repeats and source.cls is dict:
        trace.apply(dict.update, target, source)
        return
    entries = entries_of(trace, source, pairs=False)
    if isinstance(target, RealVariable):
        raise unsupported("`**` adds to a dict whose keys depend on data")
    assert isinstance(target, DictVariable)
    for key, value in entries:
        if refuses_repeats and target.get(trace, key) is not MISSING:
            raise WouldRaise
        target.set(trace, key, value)


@handles(Opcode.UNPACK)
def unpack_exactly(frame: Frame, instr: Instruction) -> None:
    items = unpack(frame.trace, frame.pop(), instr.arg + 1)
    if len(items) != instr.arg:
        raise WouldRaise
    frame.stack += reversed(items)


@handles(Opcode.UNPACK_STARRED)
def unpack_starred(frame: Frame, instr: Instruction) -> None:
    (before, after), source = instr.arg, frame.trace.resolve(frame.pop())
    if is_long(frame.trace, source):
        frame.stack += reversed(_split_at_run_time(frame.trace, source, before, after))
        return
    items = unpack(frame.trace, source)
    end = len(items) - after
    if end < before:
        raise WouldRaise
    frame.stack += reversed([*items[:before], ListVariable.new(frame.trace, items[before:end]), *items[end:]])


def _split_at_run_time(trace: Trace, source: Variable, before: int, after: int) -> list[Variable]:
    trace.builder.require(at_least(length_of(trace, source), before + after))
    keys = [*range(before), slice(before, -after or None), *range(-after, 0)]
    parts = [trace.apply(operator.getitem, source, trace.literal(key)) for key in keys]
    parts[before] = parts[before] if source.cls is list else trace.apply(list, parts[before])
    return parts


@handles(Opcode.CALL)
def call(frame: Frame, instr: Instruction) -> None:
    count, keywords = instr.arg
    values = frame.pop_many(count)
    split = count - len(keywords)
    frame.push_result(frame.trace.invoke(frame.pop(), values[:split], dict(zip(keywords, values[split:], strict=True))))


@handles(Opcode.CALL_UNPACKED)
def call_unpacked(frame: Frame, instr: Instruction) -> None:
    trace = frame.trace
    kwargs = dict(entries_of(trace, frame.pop(), pairs=False)) if instr.arg else {}
    if not all(type(name) is str for name in kwargs):
        raise WouldRaise
    args = unpack(trace, frame.pop())
    frame.push_result(trace.invoke(frame.pop(), args, kwargs))


def _set_part(frame: Frame, function: Variable, part: str, value: Variable) -> None:
    trace, function = frame.trace, frame.trace.resolve(function)
    if not isinstance(function, UserDefinedFunctionVariable) or function.tracker:
        raise unsupported("a function whose definition was interrupted is finished in CPython")
    if part == "annotations":
        flat = unpack(trace, value)
        value = DictVariable.new(trace, zip([as_key(trace, key) for key in flat[::2]], flat[1::2], strict=True))
    trace.heap.write(function, f"__{part}__", value)


@handles(Opcode.MAKE_FUNCTION)
def make_function(frame: Frame, instr: Instruction) -> None:
    code = frame.trace.resolve(frame.pop())
    assert isinstance(code, ConstantVariable) and isinstance(code.value, types.CodeType)
    function = UserDefinedFunctionVariable.new(frame.trace, code.value, frame.function)
    for part, value in zip(instr.arg, frame.pop_many(len(instr.arg)), strict=True):
        _set_part(frame, function, part, value)
    frame.push(function)


@handles(Opcode.SET_FUNCTION_PART)
def set_function_part(frame: Frame, instr: Instruction) -> None:
    value, function = frame.pop_many(2)
    _set_part(frame, function, instr.arg, value)
    frame.push(function)
