"""What the predicted objects of a place allow CPython to compare with no help from the user's code."""

from __future__ import annotations

from sot.primitives.objects import BY_CLASS, BY_IDENTITY, ORDERED
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds import real
from sot.variables.semantics.mro import definer_of
from sot.variables.state import sampling
from sot.variables.state.forms import Form
from sot.variables.state.trace import Trace

_COMPARISONS = ("__eq__", "__lt__", "__gt__", "__hash__")


def is_comparable(trace: Trace, form: Form, depth: int = 0) -> bool:
    trace.objects.rely_on(form.outline)
    if form.has_others or depth > real.DEEPEST_TUPLE:
        return False
    for kind in form.kinds:
        witness = kind.witness.get()
        cls = witness if kind.test != BY_IDENTITY and isinstance(witness, type) else type(witness)
        if kind.layout is not None or sampling.is_container_class(cls):
            return False
        if not is_builtin_class(cls) and not all(definer_of(trace, cls, name) for name in _COMPARISONS):
            return False
        if not all(is_comparable(trace, part, depth + 1) for part in kind.parts):
            return False
    return True


def is_natively_ordered(trace: Trace, form: Form, depth: int = 0) -> bool:
    """Whether numbers and strings are likely to decide the order. The last items of a tuple seldom have to."""
    trace.objects.rely_on(form.outline)
    for kind in form.kinds:
        if kind.witness.get() is tuple and kind.parts and depth < real.DEEPEST_TUPLE:
            leads = is_natively_ordered(trace, kind.parts[0], depth + 1)
            if not leads or not all(_may_break_ties(trace, part, depth + 1) for part in kind.parts[1:]):
                return False
        elif kind.test != BY_CLASS or not sampling.is_among(kind.witness.get(), ORDERED):  # type: ignore[arg-type]
            return False
    return not form.has_others


def _may_break_ties(trace: Trace, form: Form, depth: int) -> bool:
    """What has no order of its own is never reached by a program that works."""
    classes = [kind.witness.get() for kind in form.kinds if kind.test != BY_IDENTITY]
    has_order = any(isinstance(cls, type) and cls.__lt__ is not object.__lt__ and cls is not list for cls in classes)  # type: ignore[operator]
    return not has_order or is_natively_ordered(trace, form, depth)
