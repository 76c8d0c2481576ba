"""Turns Variables into real values, where tracing cannot go on without them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.graph import Operand, Value
from sot.variables.base import Mutable, Variable
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds.callables import BuiltinVariable
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.mappings import DictVariable, SetVariable, is_plain_key
from sot.variables.kinds.sequences import ListVariable, RangeVariable, SliceVariable, TupleVariable
from sot.variables.kinds.values import (
    ArrayVariable,
    CharacterVariable,
    ConstantVariable,
    IdentityVariable,
    RuntimeObjectVariable,
    SymbolicScalarVariable,
)
from sot.variables.semantics import refusals
from sot.variables.semantics.mro import definer_of
from sot.variables.state.keys import LocalKey
from sot.variables.state.sampling import is_instance_class
from sot.variables.state.trace import Trace


def as_constant(trace: Trace, variable: Variable, purpose: str) -> Any:
    """The real value, guarded if need be. A container is a copy. `purpose` names what needs it, for a break."""
    variable = trace.resolve(variable)
    match variable:
        case ConstantVariable() | ClassVariable() | BuiltinVariable():
            return variable.value
        case SymbolicScalarVariable():
            return trace.builder.constant(variable.operand, purpose)
        case RuntimeObjectVariable(fold=None):
            raise NeedsConstant(f"{purpose} depends on a value known only at run time", [variable.operand])
        case RuntimeObjectVariable(fold=fold) if fold:
            return fold()
        case CharacterVariable():
            return chr(as_constant(trace, variable.children[0], purpose))
        case TupleVariable() if variable.cls is tuple:
            return tuple(as_constant(trace, item, purpose) for item in variable.children)
        case SliceVariable() | RangeVariable():
            return variable.cls(*(as_constant(trace, part, purpose) for part in variable.children[:3]))
        case ListVariable() if variable.cls is list:
            return [as_constant(trace, item, purpose) for item in variable.items(trace)]
        case DictVariable() if variable.cls is dict:
            return {key: as_constant(trace, item, purpose) for key, item in variable.entries(trace)}
        case SetVariable() if variable.cls is set and not variable.tracker:
            return variable.members(trace, ordered=True)
    raise refusals.unsupported_use(f"{purpose} needs a constant, not a `{variable.type_name}`", variable)


def operand_constant(trace: Trace, operand: Operand, purpose: str) -> object:
    """The real value of a scalar or a string in the graph, guarded if need be."""
    if isinstance(operand, Value) and operand in trace.folds:
        return trace.folds[operand]()
    return trace.builder.constant(operand, purpose)


def as_key(trace: Trace, variable: Variable) -> Hashable:
    """The real value of a dict's key or a set's member."""
    variable = trace.resolve(variable)
    if isinstance(variable, TupleVariable) and variable.cls is tuple:
        return tuple(as_key(trace, part) for part in variable.children)
    is_container = isinstance(variable, ListVariable | DictVariable | SetVariable | ArrayVariable)
    if is_container and variable.cls.__hash__ is None:
        raise WouldRaise
    if isinstance(variable, Mutable) and variable.tracker and is_plain_key(variable.value):
        if is_instance_class(variable.cls) and not variable.cls.__weakrefoffset__:  # A guard would keep it alive.
            raise NeedsConstant(f"a `{variable.type_name}` is a key, and has no weak references", ())
        pinned: Hashable = trace.guards.pin_identity(variable)
        return pinned
    if isinstance(variable, IdentityVariable) and isinstance(owner := trace.resolve(variable.children[0]), Mutable):
        return LocalKey(owner, IdentityVariable([owner]), is_number=True)
    if isinstance(variable, Mutable) and not variable.tracker and _is_hashed_by_identity(trace, variable.cls):
        return LocalKey(variable, variable)
    if not is_builtin_class(variable.cls) and (isinstance(variable, TupleVariable) or is_instance_class(variable.cls)):
        raise NeedsConstant(f"a `{variable.type_name}` is a key, which only a real dict or set can compare", ())
    try:
        key: Hashable = as_constant(trace, variable, "a key")
    except NeedsConstant as error:
        error.remedy = "if the keys are small ints, index an array with them; otherwise there is none"
        raise
    if not is_plain_key(key) or key != key:
        raise refusals.unsupported_use(f"a `{variable.type_name}` as a key is not captured", variable)
    return key


def _is_hashed_by_identity(trace: Trace, cls: type) -> bool:
    return all(definer_of(trace, cls, name) is object for name in ("__hash__", "__eq__"))
