"""The `match` statement."""

from __future__ import annotations

import operator

from opcodes import Instruction, Opcode
from sot.executor.frame import Frame
from sot.executor.handlers.registry import handles
from sot.ir.errors import WouldRaise
from sot.variables.base import MISSING, Variable
from sot.variables.kinds.classes import ClassVariable, class_field, known_class
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import NONE, TRUE, ConstantVariable
from sot.variables.semantics import attributes
from sot.variables.semantics.constants import as_constant, as_key
from sot.variables.semantics.iterables import unpack

_SEQUENCE_FLAG, _MAPPING_FLAG, _MATCHES_ITSELF_FLAG = 1 << 5, 1 << 6, 1 << 22


def _flags(frame: Frame, cls: type) -> int:
    """Registering with an abstract class changes them, so they are guarded."""
    trace = frame.trace
    flags = class_field(trace, known_class(trace, cls), vars(type)["__flags__"])
    mask = ConstantVariable(_SEQUENCE_FLAG | _MAPPING_FLAG | _MATCHES_ITSELF_FLAG)
    return as_constant(trace, trace.apply(operator.and_, flags, mask), "the pattern")  # type: ignore[no-any-return]


@handles(Opcode.MATCH_SEQUENCE, Opcode.MATCH_MAPPING)
def match_kind(frame: Frame, instr: Instruction) -> None:
    flag = _SEQUENCE_FLAG if instr.opcode is Opcode.MATCH_SEQUENCE else _MAPPING_FLAG
    frame.push(ConstantVariable(bool(_flags(frame, frame.trace.class_of(frame.stack[-1])) & flag)))


@handles(Opcode.MATCH_KEYS)
def match_keys(frame: Frame, instr: Instruction) -> None:
    trace, keys = frame.trace, unpack(frame.trace, frame.stack[-1])
    if len({as_key(trace, key) for key in keys}) != len(keys):
        raise WouldRaise
    get, absent = trace.force(attributes.get(trace, frame.stack[-2], "get")), trace.apply(object)
    values = []
    for key in keys:
        values.append(trace.call(get, [key, absent]))
        if as_constant(trace, trace.apply(operator.is_, values[-1], absent), "the pattern"):
            frame.push(NONE)
            return
    frame.push(TupleVariable(values))


@handles(Opcode.MATCH_CLASS)
def match_class(frame: Frame, instr: Instruction) -> None:
    trace = frame.trace
    subject, cls, keywords = frame.pop_many(3)
    cls = trace.resolve(cls)
    if not isinstance(cls, ClassVariable):
        raise WouldRaise
    if trace.apply(isinstance, subject, cls) is not TRUE:
        frame.push(NONE)
        return
    values: list[Variable] = []
    names = as_constant(trace, keywords, "the pattern")
    if instr.arg:
        declared = attributes.get_or(trace, cls, "__match_args__", MISSING)
        if declared is MISSING and instr.arg == 1 and _flags(frame, cls.value) & _MATCHES_ITSELF_FLAG:
            values.append(subject)
        else:
            positional = () if declared is MISSING else as_constant(trace, declared, "the pattern")
            if type(positional) is not tuple or len(positional) < instr.arg:
                raise WouldRaise
            names = (*positional[: instr.arg], *names)
    if not all(type(name) is str for name in names) or len(set(names)) != len(names):
        raise WouldRaise
    for name in names:
        values.append(attributes.get_or(trace, subject, name, MISSING))
        if values[-1] is MISSING:
            frame.push(NONE)
            return
    frame.push(TupleVariable(values))
