"""What may be a key of a real dict, or a member of a real set."""

from __future__ import annotations

from sot.ir.errors import WouldRaise
from sot.ir.graph import Operand
from sot.primitives.objects import BY_CLASS
from sot.variables.base import Mutable, Variable
from sot.variables.builtins.in_place import ordering
from sot.variables.exceptions import GraphBreak, unsupported
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds import boxing, nans, real
from sot.variables.kinds.mappings import is_plain_key
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import (
    IdentityVariable,
)
from sot.variables.state.forms import Form
from sot.variables.state.trace import Trace


def _check_key(trace: Trace, key: Variable) -> None:
    """Hashing it must have no effect."""
    key = trace.resolve(key)
    cls = trace.class_of(key)
    if cls.__hash__ is None:
        raise WouldRaise
    if isinstance(key, Mutable) and key.tracker and is_plain_key(key.value):
        return
    if not is_builtin_class(cls) and not isinstance(key, TupleVariable):
        boxing.admit(trace, key, Form())  # So that the forms of its fields are known.
    parts = key.parts if isinstance(key, RealVariable) else ()
    if not ordering.is_hashable_class(trace, cls) or not all(ordering.is_hashable(trace, part) for part in parts):
        raise _effectful(key.type_name)
    if isinstance(key, TupleVariable):
        for part in key.children:
            _check_key(trace, part)
    elif real.scalar_type_for(cls) and nans.can_be_nan(cls):
        nans.keep(trace)
        nans.exclude(trace, key)
    elif isinstance(key, IdentityVariable):
        raise unsupported("the `id` of an object that the graph does not make is a key that depends on data")


def _check_table(trace: Trace, held: Form) -> None:
    """The keys that it holds are asked too, and the graph may look one key up twice."""
    trace.objects.rely_on(held.outline)
    for kind in held.kinds:
        cls = kind.witness.get()
        if kind.test == BY_CLASS and isinstance(cls, type) and not ordering.is_hashable_class(trace, cls):
            raise _effectful(cls.__name__)


def _effectful(name: str) -> GraphBreak:
    reason = f"a `{name}` is a key, and a `__hash__` or `__eq__` in it does more than read fields"
    return unsupported(reason, "use a tuple of its fields as the key")


def operand(trace: Trace, key: Variable, held: Form, *, is_stored: bool = False) -> Operand:
    """For a table whose keys are of that form."""
    _check_key(trace, key)
    _check_table(trace, held)
    return boxing.stored(trace, key, held) if is_stored else boxing.boxed(trace, key)
