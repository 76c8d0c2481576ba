"""Type hints, which nested functions evaluate as they are defined. They are made only if the function escapes."""

from __future__ import annotations

import operator
import types
import typing
from typing import Any

from sot.variables.base import Composite, Variable
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.semantics.dispatcher import handles
from sot.variables.semantics.mro import definer_of
from sot.variables.state.trace import Trace


class HintVariable(Composite):
    """The operator that is its `form`, applied to the children."""

    form: Any
    cls = types.GenericAlias
    has_known_class = False

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(self.form, *map(out.build_whole, self.children))


def _is_hint(variable: Variable) -> bool:
    if isinstance(variable, ObjectVariable):
        return variable.cls in (types.GenericAlias, types.UnionType) or variable.cls.__module__ == "typing"
    return isinstance(variable, HintVariable)


def subscripted(trace: Trace, owner: Variable, key: Variable) -> Variable | None:
    is_generic = isinstance(owner, ClassVariable) and definer_of(trace, owner.value, "__class_getitem__")
    return HintVariable([owner, key], operator.getitem) if is_generic or _is_hint(owner) else None


def either(left: Variable, right: Variable) -> Variable | None:
    is_optional = isinstance(left, ClassVariable) and left.cls is type and right.cls is types.NoneType
    return HintVariable([left, right], operator.or_) if is_optional or _is_hint(left) or _is_hint(right) else None


@handles(typing.cast)
def cast(trace: Trace, /, typ: Variable, val: Variable) -> Variable:
    return val
