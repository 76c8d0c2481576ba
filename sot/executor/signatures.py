"""How values pass to and from a subroutine: as a flat list of numbers and objects."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from sot.ir.graph import Held, Operand, Region, Subroutine, Value
from sot.ir.sizes import Expr, equal
from sot.ir.types import INT, OBJECT, ScalarType
from sot.primitives.objects import BY_CLASS, BY_IDENTITY
from sot.variables.base import GraphVariable, Mutable, Slots, UnionVariable, Variable
from sot.variables.exceptions import unsupported
from sot.variables.kinds import boxing, nans, real
from sot.variables.kinds.sequences import TupleVariable, tuple_items
from sot.variables.kinds.values import ConstantVariable, RuntimeObjectVariable, Unknown, from_operand, scalar_operand
from sot.variables.state.forms import Form, Kind
from sot.variables.state.scope import Scope
from sot.variables.state.trace import Trace


def _scalar_type(kind: Kind) -> ScalarType | None:
    cls = kind.witness.get()
    return real.scalar_type_for(cls) if kind.test == BY_CLASS and isinstance(cls, type) else None


class Passing:
    """For a value of one form, as that is now. A tuple goes item by item, and a union as a tag and its alternatives."""

    def __init__(self, form: Form, depth: int = 0) -> None:
        self.form, self._outline = form, form.outline()
        self._kinds = [dataclasses.replace(kind) for kind in form.kinds]
        self._count = len(self._kinds) + form.has_others
        is_tuple = self._count == len(self._kinds) == 1 and self._kinds[0].test >= 0 and depth < real.DEEPEST_TUPLE
        self._parts = [Passing(part, depth + 1) for part in self._kinds[0].parts] if is_tuple else None
        self._numbers = list(filter(None, map(_scalar_type, self._kinds)))
        self._has_object = len(self._numbers) + sum(kind.test == BY_IDENTITY for kind in self._kinds) < self._count

    @property
    def is_empty(self) -> bool:
        return not self._count

    @property
    def is_outdated(self) -> bool:
        return self.form.outline() != self._outline or any(part.is_outdated for part in self._parts or ())

    def declare(self) -> list[Value]:
        if self._parts is not None:
            return [value for part in self._parts for value in part.declare()]
        tag = [Value(INT, 0, self._count - 1)] * (self._count > 1)
        return [*tag, *map(Value, self._numbers), *[Value(OBJECT)] * self._has_object]

    def receive(self, trace: Trace, values: Iterator[Value], *, is_checked: bool = True) -> Variable:
        """Unless it `is_checked`, the Variable only serves to rebuild the value."""
        if self._parts is not None:
            cls = self._kinds[0].witness.get()
            assert isinstance(cls, type)
            return TupleVariable([part.receive(trace, values, is_checked=is_checked) for part in self._parts], cls)
        tag = Expr.of(next(values)) if self._count > 1 else 0
        numbers = {scalar: from_operand(next(values)) for scalar in self._numbers}
        operand = next(values) if self._has_object else Value(OBJECT)
        alternatives = {
            code: numbers[scalar]
            if (scalar := _scalar_type(kind))
            else real.alternative(trace, operand, self.form, kind, equal(tag, code))
            if is_checked or kind.test == BY_IDENTITY
            else from_operand(operand)
            for code, kind in enumerate(self._kinds)
        }
        if len(alternatives) < self._count:
            alternatives[len(alternatives)] = from_operand(operand)
        return UnionVariable(tag, alternatives) if self._count > 1 else alternatives[0]

    def send(self, trace: Trace, variable: Variable) -> list[Operand]:
        """For a value that the form has admitted."""
        flat = boxing.for_each_alternative(trace, variable, lambda each: TupleVariable(self._flattened(trace, each)))
        return [
            each.operand if isinstance(each, GraphVariable) else scalar_operand(each)
            for each in tuple_items(trace, flat)
        ]

    def _flattened(self, trace: Trace, variable: Variable) -> list[Variable]:
        if self._parts is not None:
            items = zip(self._parts, tuple_items(trace, variable), strict=True)
            return [_carrying(operand) for part, item in items for operand in part.send(trace, item)]
        if nans.are_kept(trace) and nans.is_nan(variable):
            raise unsupported("a NaN that may be looked up goes through a recursion", "use `None` for what is missing")
        kind = boxing.kind_of_variable(variable)
        code = next((code for code, own in enumerate(self._kinds) if kind and own.covers(kind)), len(self._kinds))
        own = self._kinds[code] if code < len(self._kinds) else None
        scalar = own and _scalar_type(own)
        flat = [variable if each == scalar else ConstantVariable(each.cls(0)) for each in self._numbers]
        if self._has_object:
            is_object = own is None or not (scalar or own.test == BY_IDENTITY)
            flat.append(_carrying(boxing.as_object(trace, variable) if is_object else Held(None)))
        return [ConstantVariable(code)] * (self._count > 1) + flat


def _carrying(operand: Operand) -> Variable:
    return RuntimeObjectVariable(operand, Unknown) if isinstance(operand, Held) else from_operand(operand)  # type: ignore[arg-type]


@dataclass(eq=False)
class Definition:
    """One function as a subroutine. Its `fixed` slots are the same Variables in every call, and are not passed.

    `state` has the slots of the simulated objects that it can see, on which its body may rely.
    """

    code: CodeType
    function: Variable
    fixed: dict[int, Variable]
    parameters: dict[int, Passing]
    result: Passing
    scope: Scope
    state: dict[Mutable, Slots]
    has_effects: bool
    subroutine: Subroutine
    within: list[Definition]  # Those whose bodies it was traced in, and whose values it may use.
    is_outdated: bool = False  # Whether a call in its own body has shown that its signature is too narrow.

    @property
    def body(self) -> Region:
        return self.subroutine.graph.body
