"""Dicts and sets. Their keys are real values, known while tracing."""

from __future__ import annotations

import collections
import enum
import functools
import operator
import types
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Self

from guards import DerivedTracker, GetAttrTracker, GetItemTracker, Guard, Weak, predicates
from opcodes import UNBOUND
from sot.ir.graph import Held
from sot.ir.sizes import Size, equal, negation
from sot.primitives import objects
from sot.variables.base import MISSING, Composite, Slots, UnionVariable, Variable
from sot.variables.exceptions import NeedsReal, unsupported
from sot.variables.immutables import ATOMIC_TYPES, is_immutable
from sot.variables.kinds import real
from sot.variables.kinds.instances import Member, ObjectVariable, may_be_missing
from sot.variables.kinds.sequences import check_length, item_tracker, length_tracker
from sot.variables.kinds.values import from_operand
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.state import sampling
from sot.variables.state.forms import Form, Kind
from sot.variables.state.keys import LocalKey, local_keys
from sot.variables.state.trace import Trace


@dataclass(frozen=True, slots=True)
class Item:
    """The heap slot for one key."""

    key: Any


def is_plain_key(key: object) -> bool:
    """Whether hashing and comparing it runs no code that matters, and it cannot change."""
    if type(key) is tuple:
        return all(map(is_plain_key, key))
    if is_immutable(key):
        return True
    cls: Any = type(key)
    if issubclass(cls, enum.Enum):
        return not hasattr(cls.__eq__, "__code__")
    return cls.__hash__ in _IDENTITY_HASHES and not hasattr(cls.__eq__, "__code__")


_IDENTITY_HASHES = (object.__hash__, types.BuiltinFunctionType.__hash__)
_UNCERTAIN_KEYS = 2
_INSPECTED_KEYS = 256  # Each call looks at them all, so a larger table is taken on trust.


def held(key: object) -> Any:
    """A key as a guard's free variable."""
    if is_immutable(key):
        return key
    return tuple(map(held, key)) if type(key) is tuple else Weak(key)


def same_keys(found: Iterable[object], expected: tuple[object, ...]) -> bool:
    """Equal keys of equal types, in order. Types come first, so no user's `__eq__` runs."""
    keys = tuple(found)
    if len(keys) != len(expected):
        return False
    return all(map(operator.is_, keys, expected)) or all(map(_same_key, keys, expected))


def _same_key(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if type(first) is tuple:
        return same_keys(first, second)
    if type(first) is LocalKey:
        return bool(first == second)
    return first is second or (is_immutable(first) and bool(first == second) and repr(first) == repr(second))


def _without(keys: tuple[Hashable, ...], key: Hashable) -> tuple[Hashable, ...]:
    """As a dict does, it compares only keys of equal hash. A NumPy scalar and a tuple would compare as arrays."""
    dropped = {key}
    return tuple(other for other in keys if other not in dropped)


def guard_keys(trace: Trace, owner: ObjectVariable) -> tuple[Any, ...]:
    assert owner.tracker is not None
    layout: Any = owner.layout
    check_length(layout.__len__(owner.value), layout.__name__)
    if layout is collections.OrderedDict:  # It looks each key up as it iterates.
        _guard_pure_lookup(trace, owner, None)
    keys = tuple(layout.__iter__(owner.value))
    if not all(map(is_plain_key, keys)):
        raise unsupported(f"a {layout.__name__} has keys with their own `__hash__` or `__eq__`")
    predicate = predicates.KEYS_ARE if owner.cls is layout else predicates.BASE_KEYS_ARE
    trace.guards.add(Guard(predicate, owner.tracker, same=same_keys, layout=layout, keys=held(keys)))
    return keys


def _is_lookup_pure(layout: Any, table: object) -> bool:
    if layout.__len__(table) > _INSPECTED_KEYS:
        return True
    return ATOMIC_TYPES.issuperset(map(type, layout.__iter__(table))) or all(map(is_plain_key, layout.__iter__(table)))


def _guard_pure_lookup(trace: Trace, owner: ObjectVariable, key: object) -> None:
    """A lookup asks the `__eq__` of each key with the same hash, and guards must run no code of the user's."""
    assert owner.tracker is not None
    if type(key) is str and key:  # Its hash is random, and names are looked up far too often to pay for this.
        return
    layout = dict if issubclass(owner.layout, dict) else owner.layout
    if not _is_lookup_pure(layout, owner.value):
        raise NeedsReal(owner)
    trace.guards.add(Guard(predicates.LOOKUP_IS_PURE, owner.tracker, is_pure=_is_lookup_pure, layout=layout))


def guard_membership(trace: Trace, owner: ObjectVariable, key: object) -> bool:
    assert owner.tracker is not None
    if any(local_keys(key)):
        return False
    _guard_pure_lookup(trace, owner, key)
    layout: Any = owner.layout
    present = bool(layout.__contains__(owner.value, key))
    if owner.cls is layout:
        predicate = predicates.HAS_KEY if present else predicates.LACKS_KEY
    else:
        predicate = predicates.BASE_HAS_KEY if present else predicates.BASE_LACKS_KEY
    trace.guards.add(Guard(predicate, owner.tracker, layout=layout, key=held(key)))
    return present


DEFAULT_FACTORY = Member(vars(collections.defaultdict)["default_factory"])


class KeyOrder(Composite):
    """`form` is (keys added, in order; original keys removed). An added key may be missing on some paths."""

    is_structure = True
    form: tuple[tuple[Any, ...], frozenset[Any]]

    def is_like(self, other: Self) -> bool:
        return same_keys(self.form[0], other.form[0]) and self.form[1] == other.form[1]

    def common_form(self, other: Self) -> Self | None:
        shorter, longer = (other, self) if len(other.form[0]) <= len(self.form[0]) else (self, other)
        is_prefix = same_keys(longer.form[0][: len(shorter.form[0])], shorter.form[0])
        return longer if is_prefix and self.form[1] == other.form[1] else None


_UNCHANGED = KeyOrder((), ((), frozenset()))


class DictVariable(ObjectVariable):
    """A dict of any subclass: one `Item` slot for each key written, and the slot `ORDER`."""

    ORDER = "order"
    layout: Any = dict

    @staticmethod
    def new(trace: Trace, items: Iterable[tuple[object, Variable]] = (), cls: type = dict) -> DictVariable:
        made = (OrderedDictVariable if issubclass(cls, collections.OrderedDict) else DictVariable)(cls)
        entries, made.origin = dict(items), trace.interpreter.origin()
        check_length(len(entries), "dict")
        slots: dict[Hashable, Variable] = {Item(key): value for key, value in entries.items()}
        trace.heap.replace(made, {**slots, made.ORDER: KeyOrder((), (tuple(entries), frozenset()))})
        return made

    @property
    def is_namespace(self) -> bool:
        """Whether it is the attributes of an object from outside, or a function's globals."""
        return isinstance(self.tracker, GetAttrTracker) and self.tracker.name in (
            "__dict__",
            "__globals__",
            "__builtins__",
        )

    def real_entry(self, trace: Trace, key: object) -> real.RealVariable | None:
        """The dict as a real one that has only that entry, if the entry is used in place."""
        if not trace.forms.real or self.tracker is None or (self.tracker, key) not in trace.forms.real:
            return None
        if self.original(trace, key) is MISSING:
            return None
        form = trace.forms.place(self.tracker, key)
        sampling.sample(trace.forms, form, dict.get(self.value, key))
        trace.heap.written.add(self)
        kind = Kind(Weak(dict), parts=(form, Form(), Form()))
        made = real.RealVariable(trace.inputs.object(self.tracker, self.value), kind)
        made.is_one_entry = True
        return made

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        if key == self.ORDER:
            return _UNCHANGED
        if not isinstance(key, Item):
            return super().initial(trace, key)
        return self.original(trace, key.key)

    def original(self, trace: Trace, key: object, tracker_class: type[GetItemTracker] | None = None) -> Variable:
        if self.tracker is None:
            return MISSING
        if type(key) is not str:
            return self._original(trace, key, tracker_class)
        if key not in self._originals:
            self._originals[key] = self._original(trace, key, tracker_class)
        return self._originals[key]

    @property
    def names_asked_for(self) -> Collection[str]:
        """The strings that have been looked up or stored in a dict from outside, on any path."""
        return self._originals.keys()

    @functools.cached_property
    def _originals(self) -> dict[str, Variable]:
        return {}

    def _original(self, trace: Trace, key: Any, tracker_class: type[GetItemTracker] | None) -> Variable:
        assert self.tracker is not None
        _guard_pure_lookup(trace, self, key)
        if not dict.__contains__(self.value, key):
            guard_membership(trace, self, key)
            return MISSING
        if tracker_class and self.cls is dict:
            tracker: Any = tracker_class(self.tracker, key)
        elif self.cls is dict:
            tracker = item_tracker(self.tracker, dict, dict, held(key))
        else:  # Not `__getitem__`, which would call `__missing__`.
            guard_membership(trace, self, key)
            tracker = DerivedTracker("dict.get({0}, {key})", self.tracker, key=held(key), phrase="{0}.get({key})")
        trace.guards.require_loadable(tracker)
        return trace.wrap(tracker, dict.get(self.value, key))

    def get(self, trace: Trace, key: Any, tracker_class: type[GetItemTracker] | None = None) -> Variable:
        """The value, or MISSING."""
        if entry := self.real_entry(trace, key):
            return real.load(trace, real.compute(trace, objects.entry, entry.operand, Held(key)), entry.items)
        found = trace.heap.slots(self).get(Item(key)) or self.original(trace, key, tracker_class)
        return trace.resolve(found) if may_be_missing(found) else found

    def has(self, trace: Trace, key: object) -> Variable:
        found = trace.narrow(trace.heap.slots(self).get(Item(key)) or self.original(trace, key))
        if isinstance(found, UnionVariable):
            for code, alternative in found.alternatives.items():
                if alternative is MISSING:
                    return from_operand(negation(equal(found.tag, code)))
        return from_operand(found is not MISSING)

    def _order(self, trace: Trace) -> tuple[tuple[Any, ...], frozenset[Any]]:
        order = trace.read(self, self.ORDER)
        assert isinstance(order, KeyOrder)
        return order.form

    def set(self, trace: Trace, key: Any, value: Variable) -> None:
        if entry := self.real_entry(trace, key):
            trace.apply(dict.__setitem__, entry, trace.literal(key), value)
            return
        added, removed = self._order(trace)
        is_last = bool(added) and same_keys(added[-1:], (key,))
        if not is_last and self.get(trace, key) is MISSING:
            check_length(len(added), "dict")
            if Item(key) in trace.heap.slots(self):
                added = _without(added, key)
            trace.heap.write(self, self.ORDER, KeyOrder((), ((*added, key), removed)))
        trace.heap.write(self, Item(key), value)

    def delete(self, trace: Trace, key: object) -> None:
        """For a key that is present."""
        if self.real_entry(trace, key):
            raise unsupported("a name that a recursive function assigns is deleted")
        added, removed = self._order(trace)
        if key in frozenset(added):
            added = _without(added, key)
        else:
            removed |= {key}
        trace.heap.write(self, self.ORDER, KeyOrder((), (added, removed)))
        trace.heap.write(self, Item(key), MISSING)

    def _known_order(self, trace: Trace) -> tuple[tuple[Any, ...], frozenset[Any]]:
        """Each key that only some paths have added doubles the paths from here on, so a few are the most."""
        added, removed = self._order(trace)
        uncertain = sum(may_be_missing(trace.narrow(trace.heap.slots(self).get(Item(key), MISSING))) for key in added)
        if uncertain > _UNCERTAIN_KEYS and trace.inputs.profile.may_choose_real and not self.is_namespace:
            raise NeedsReal(self)
        return added, removed

    def keys(self, trace: Trace) -> list[Any]:
        added, removed = self._known_order(trace)
        original = [key for key in guard_keys(trace, self) if key not in removed] if self.tracker else []
        return original + [key for key in added if self.get(trace, key) is not MISSING]

    def entries(self, trace: Trace) -> list[tuple[Any, Variable]]:
        return [(key, self.get(trace, key)) for key in self.keys(trace)]

    def length(self, trace: Trace) -> Size:
        added, removed = self._known_order(trace)
        change = sum(self.get(trace, key) is not MISSING for key in added) - len(removed)
        if self.tracker is None:
            return change
        return trace.inputs.size(length_tracker(self.tracker, self.cls, dict), dict.__len__(self.value)) + change

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.call(dict) if self.cls is dict else super().create(out, slots)

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        super().fill(out, name, slots)
        order = slots.get(self.ORDER, _UNCHANGED)
        assert isinstance(order, KeyOrder)
        added, removed = order.form
        for key in removed:
            out.emit(self.layout.__delitem__, name, out.known(key))
        new = set(added)
        replaced = [slot.key for slot in slots if isinstance(slot, Item) and slot.key not in new]
        for key in (*replaced, *added):
            value = slots.get(Item(key), MISSING)
            if value is MISSING:
                continue
            built = out.build(value)
            is_missing = (built, out.constant(UNBOUND)) if may_be_missing(value) else None
            store = operator.setitem if self.cls is dict else self.layout.__setitem__
            out.emit(store, name, out.known(key), built, unless=is_missing)


class OrderedDictVariable(DictVariable):
    layout = collections.OrderedDict


class DictViewVariable(Composite):
    """`form` is "keys", "values" or "items", and the child is the dict."""

    form: str

    def __init__(self, owner: Variable, layout: Any, kind: str) -> None:
        super().__init__([owner], kind)
        self.cls = type(getattr(layout(), kind)())
        self.method = getattr(layout, kind)

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(self.method, out.build(self.children[0]))


class SetEdits(Composite):
    """`form` lists (method, argument) calls. Replaying them, unlike storing the members, keeps the real order.

    The argument of "update" is a frozenset, or a tuple that stands for a dict with those keys.
    """

    is_structure = True
    form: tuple[tuple[str, Any], ...]

    def common_form(self, other: Self) -> Self | None:
        def spelled(edits: SetEdits) -> tuple[object, ...]:
            return tuple(
                (method, type(given), tuple(given) if method == "update" else given) for method, given in edits.form
            )

        return self if same_keys(spelled(self), spelled(other)) else None


def update_source(argument: Collection[Hashable]) -> Collection[Hashable]:
    """CPython makes room for all the keys of a dict at once, which decides the order."""
    return dict.fromkeys(argument) if type(argument) is tuple else argument


class SetVariable(ObjectVariable):
    EDITS = "edits"
    layout: Any = set

    @staticmethod
    def new(trace: Trace, cls: type = set) -> SetVariable:
        made = SetVariable(cls)
        made.origin = trace.interpreter.origin()
        return made

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        return SetEdits((), ()) if key == self.EDITS else super().initial(trace, key)

    def edits(self, trace: Trace) -> tuple[tuple[str, Any], ...]:
        edits = trace.read(self, self.EDITS)
        assert isinstance(edits, SetEdits)
        return edits.form

    def edit(self, trace: Trace, method: str, argument: object) -> None:
        edits = self.edits(trace)
        if self.tracker:  # The edits are made later, and a repeated one only once.
            _guard_pure_lookup(trace, self, argument)
        if method == "add" and self._edited_membership(trace, argument):
            return
        check_length(len(edits), "set")
        trace.heap.write(self, self.EDITS, SetEdits((), (*edits, (method, argument))))

    def _edited_membership(self, trace: Trace, key: object) -> bool | None:
        for method, argument in reversed(self.edits(trace)):
            if key in (update_source(argument) if method == "update" else {argument}):
                return bool(method != "discard")
        return None

    def contains(self, trace: Trace, key: object) -> bool:
        known = self._edited_membership(trace, key)
        return self.tracker is not None and guard_membership(trace, self, key) if known is None else known

    def members(self, trace: Trace, *, ordered: bool) -> Any:
        """A real set of them, or if need be something else that iterates in the right order."""
        edits = self.edits(trace)
        original = guard_keys(trace, self) if self.tracker else ()
        if self.tracker and ordered:
            if edits:
                raise unsupported("the order of a set that was changed here is not known")
            return original
        members = set(original)
        for method, argument in edits:
            getattr(members, method)(update_source(argument) if method == "update" else argument)
        return members

    def length(self, trace: Trace) -> Size:
        if self.tracker is None:
            return len(self.members(trace, ordered=False))
        touched = {key for method, given in self.edits(trace) for key in (given if method == "update" else [given])}
        change = sum(self.contains(trace, key) - guard_membership(trace, self, key) for key in touched)
        return trace.inputs.size(length_tracker(self.tracker, self.cls, set), set.__len__(self.value)) + change

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        super().fill(out, name, slots)
        edits = slots.get(self.EDITS)
        for method, argument in edits.form if isinstance(edits, SetEdits) else ():
            given = out.known(argument)
            out.emit(getattr(set, method), name, out.call(update_source, given) if method == "update" else given)
