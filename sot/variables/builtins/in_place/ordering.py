"""What the predicted objects of a place allow CPython to compare and hash on its own."""

from __future__ import annotations

import enum
import inspect
import types

from opcodes import Opcode, decode
from sot.primitives.objects import BY_CLASS, BY_IDENTITY, ORDERED
from sot.variables.base import MISSING
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds import real
from sot.variables.kinds.callables import UserDefinedFunctionVariable
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.values import NONE, is_none
from sot.variables.semantics.mro import definer_of, lookup
from sot.variables.state import sampling
from sot.variables.state.forms import Form, Kind
from sot.variables.state.trace import Trace

_COMPARISONS, _KEYING = ("__eq__", "__lt__", "__gt__"), ("__eq__", "__hash__")
_READING = {
    *(Opcode.NOP, Opcode.POP, Opcode.COPY, Opcode.SWAP, Opcode.LOAD_CONST, Opcode.LOAD_LOCAL, Opcode.STORE_LOCAL),
    *(Opcode.LOAD_GLOBAL, Opcode.LOAD_ATTR, Opcode.UNARY, Opcode.BINARY, Opcode.IS, Opcode.BUILD_TUPLE, Opcode.CALL),
    *(Opcode.JUMP, Opcode.JUMP_IF, Opcode.JUMP_IF_OR_POP, Opcode.JUMP_IF_NONE, Opcode.RETURN),
}
_PURE = (hash, isinstance, type, abs)


def is_comparable(trace: Trace, form: Form) -> bool:
    return _Survey(trace, _COMPARISONS).admits(form)


def is_hashable(trace: Trace, form: Form) -> bool:
    return _Survey(trace, _KEYING).admits(form)


def is_hashable_class(trace: Trace, cls: type) -> bool:
    return _Survey(trace, _KEYING).admits_class(cls)


class _Survey:
    """Finds whether some special methods of objects can run without the trace's knowing.

    A method of the user's can if it only reads the fields of real objects, as those of a dataclass do.
    """

    def __init__(self, trace: Trace, names: tuple[str, ...]) -> None:
        self.trace, self.names = trace, names
        self._seen: set[Form] = set()

    def admits(self, form: Form) -> bool:
        if form.root in self._seen:
            return True
        self._seen.add(form.root)
        self.trace.objects.rely_on(form.outline)
        return not form.has_others and all(map(self._admits_kind, form.kinds))

    def _admits_kind(self, kind: Kind) -> bool:
        witness = kind.witness.get()
        cls = witness if kind.test != BY_IDENTITY and isinstance(witness, type) else type(witness)
        if kind.layout is not None or (sampling.is_container_class(cls) and cls is not list):
            return False
        if cls is list:
            self.trace.objects.loaded.add(id(list))
            self.trace.objects.read_whole = True
        return self.admits_class(cls) and all(map(self.admits, kind.parts))

    def admits_class(self, cls: type) -> bool:
        if is_builtin_class(cls):
            return True
        is_hashed_by_name = inspect.getattr_static(cls, "__hash__") is vars(enum.Enum)["__hash__"]
        names = (name for name in self.names if name != "__hash__" or not is_hashed_by_name)
        return all(definer_of(self.trace, cls, name) or self._only_reads(cls, name) for name in names)

    def _only_reads(self, cls: type, name: str) -> bool:
        trace = self.trace
        method = trace.resolve(lookup(trace, cls, name) or NONE)
        if is_none(method):
            return True  # CPython raises.
        if not isinstance(method, UserDefinedFunctionVariable) or not sampling.is_instance_class(cls):
            return False
        if not definer_of(trace, cls, "__getattribute__") or lookup(trace, cls, "__getattr__"):
            return False
        instructions = decode(method.code(trace)).instructions
        uses = {opcode: [each.arg for each in instructions if each.opcode is opcode] for opcode in _READING}
        found = [_global(trace, method, each) for each in uses[Opcode.LOAD_GLOBAL]]
        if sum(map(len, uses.values())) < len(instructions) or any(
            each.__name__.startswith("i") for each in uses[Opcode.BINARY]
        ):
            return False
        if sum(any(each is pure for pure in _PURE) for each in found) != len(uses[Opcode.CALL]):
            return False
        if not all(each is NotImplemented or isinstance(each, type) or any(each is x for x in _PURE) for each in found):
            return False
        trace.objects.loaded.add(id(cls))  # A simulated instance from outside could be among them.
        return all(self._admits_field(cls, field) for field in uses[Opcode.LOAD_ATTR] if field != "__class__")

    def _admits_field(self, cls: type, name: str) -> bool:
        entry = lookup(self.trace, cls, name)
        kind = self.trace.class_of(entry) if entry else None
        is_plain = kind is None or kind is types.MemberDescriptorType or not lookup(self.trace, kind, "__get__")
        return is_plain and self.admits(self.trace.forms.field(cls, name))


def _global(trace: Trace, function: UserDefinedFunctionVariable, name: str) -> object:
    for part in ("__globals__", "__builtins__"):
        namespace = trace.resolve(trace.read(function, part))
        if isinstance(namespace, DictVariable) and (found := namespace.get(trace, name)) is not MISSING:
            return getattr(trace.resolve(found), "value", None)
    return None


def is_natively_ordered(trace: Trace, form: Form, depth: int = 0) -> bool:
    """Whether numbers and strings are likely to decide the order. The last items of a tuple seldom have to."""
    trace.objects.rely_on(form.outline)
    for kind in form.kinds:
        if kind.is_tuple and kind.parts and depth < real.DEEPEST_TUPLE:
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
