"""Puts values in Python's lists and takes them out again, for tapes and for pullbacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sot import primitives as p
from sot.autodiff.emitter import Emitter
from sot.ir.graph import Held, Operand, Value, as_operand, type_of
from sot.ir.primitive import READS, Effects
from sot.ir.types import OBJECT, ArrayType, Type
from sot.primitives import objects

CHANGES = Effects(reads=True, escapes=True)


def object_op(e: Emitter, function: Callable[..., object], operands: Sequence[Operand], gives: Type) -> Value:
    is_new = function is objects.make_list
    is_effect = function is objects.box or (is_new and bool(operands))
    name = function.__qualname__.replace("__", "")
    op = p.ObjectOp(name, 0, CHANGES if is_effect else READS, function=function, is_fresh=is_new)
    return e.add_plain(op, operands, [Value(gives)]).result


def boxed(e: Emitter, x: Operand) -> Operand:
    return x if type_of(x) == OBJECT else object_op(e, objects.box, [x], OBJECT)


def append(e: Emitter, items: Operand, x: Operand) -> None:
    e.add_plain(p.ObjectOp("list.append", None, CHANGES, function=list.append), [items, boxed(e, x)], [])


def _ignore(value: object) -> None:
    pass


def unboxed(e: Emitter, held: Operand, result: Value) -> Operand:
    """The object as the result, whose type it is known to have."""
    if result.type == OBJECT:
        return held
    if isinstance(result.type, ArrayType):
        e.add_plain(p.ObjectOp("as_array", 0, function=objects.as_array), [held, Held(_ignore)], [result])
    else:
        e.add_plain(p.ObjectOp("unbox", 0, function=objects.unbox), [held], [result])
    return as_operand(result)


def item(e: Emitter, items: Operand, index: Operand, result: Value) -> Operand:
    return unboxed(e, object_op(e, list.__getitem__, [items, index], OBJECT), result)
