"""Predictions of what the places in real objects hold: a field of a class, the items of a list, and so on.

They come from samples of the real objects, from what the trace stores, and from what earlier translations met.
Native code checks each object as it loads it, so a wrong prediction costs a side exit and nothing else.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from guards import Tracker, Weak
from sot.primitives.objects import BY_CLASS, BY_IDENTITY
from sot.variables.base import Mutable, Variable

Shape = tuple[int | None, ...]
_MOST_KINDS, _MOST_LENGTHS = 5, 2
MIXED = "mixed"
"""The `layout` of a kind whose objects differ in it. Nothing looks into those."""


@dataclass(eq=False)
class Kind:
    """The objects that pass a test of `kind_of` against the `witness`.

    `parts` are for each item of a short tuple, for all the items of another container, or for the values, keys and
    factory of a dict. `layout` is an array's dtype, order and writability, or the typecode of an `array.array`.
    """

    witness: Weak
    test: int = BY_CLASS
    parts: tuple[Form, ...] = ()
    layout: Hashable = None
    shape: Shape = ()

    @property
    def key(self) -> Hashable:
        return self.witness, self.test

    @property
    def is_tuple(self) -> bool:
        """Whether it is of plain tuples, of one length or of any."""
        return self.witness.get() is tuple and self.test != BY_IDENTITY

    def part(self, position: int) -> Form:
        """For a tuple's item."""
        return self.parts[0 if self.test == BY_CLASS else position]

    def covers(self, other: Kind) -> bool:
        return self.key == other.key or (self.is_tuple and other.is_tuple and self.test == BY_CLASS)


class Form:
    """What one place may hold. Places that may be the same are united, after which either answers for both."""

    def __init__(self) -> None:
        self._parent = self
        self._kinds: dict[Hashable, Kind] = {}
        self._has_others = False
        self._counts: set[int | None] = set()

    @property
    def root(self) -> Form:
        root = self._parent
        while root is not root._parent:
            root = self._parent = root._parent
        return root

    @property
    def kinds(self) -> list[Kind]:
        return [kind for kind in list(self.root._kinds.values()) if kind.layout is not MIXED and _is_alive(kind)]

    @property
    def has_others(self) -> bool:
        """Whether it may also hold objects of which nothing is known."""
        return self.root._has_others or any(kind.layout is MIXED for kind in list(self.root._kinds.values()))

    def outline(self) -> Hashable:
        """All that loading from the place depends on."""
        return frozenset((kind.key, kind.layout, kind.shape) for kind in self.kinds), self.has_others

    def count(self) -> int | None:
        """For the items of lists: how many each list has, if that is the same for all."""
        counts = self.root._counts
        return next(iter(counts)) if len(counts) == 1 else None

    def add_count(self, count: int | None) -> None:
        if len(self.root._counts) < 2:
            self.root._counts.add(count)

    def add_others(self) -> None:
        self.root._has_others = True

    def find(self, kind: Kind) -> Kind | None:
        return next((own for own in list(self.root._kinds.values()) if own.covers(kind)), None)

    def add(self, kind: Kind) -> Kind:
        """Gives the place's own kind for those objects, whose parts are united with this one's."""
        pending: list[tuple[Form, Form]] = []
        own = self.root._add(kind, pending)
        _unite_all(pending)
        return own

    def unite(self, other: Form) -> None:
        _unite_all([(self, other)])

    def _add(self, kind: Kind, pending: list[tuple[Form, Form]]) -> Kind:
        own = self._kinds.get(kind.key)
        if own is None and kind.is_tuple:
            tuples = [kind, *(each for each in self._kinds.values() if each.is_tuple)]
            if len(tuples) > _MOST_LENGTHS or any(each.test == BY_CLASS for each in tuples):
                return self._add_any_tuple(tuples, pending)
        if own is None:
            own = Kind(kind.witness, kind.test, kind.parts, kind.layout, kind.shape)
            if len(self.kinds) < _MOST_KINDS:
                self._kinds[kind.key] = own
            else:
                self._has_others = True
        elif own.layout != kind.layout:
            own.layout = MIXED
        else:
            own.shape = tuple(a if a == b else None for a, b in zip(own.shape, kind.shape, strict=False))
            pending += zip(own.parts, kind.parts, strict=True)
        return own

    def _add_any_tuple(self, tuples: list[Kind], pending: list[tuple[Form, Form]]) -> Kind:
        """Tuples of many lengths, or of any, become one kind."""
        self._kinds = {key: each for key, each in self._kinds.items() if not each.is_tuple or each.test == BY_CLASS}
        # With a new form for the items each time, uniting the forms of tuples that hold tuples would never end.
        made = Kind(Weak(tuple), parts=next((each.parts for each in tuples if each.test == BY_CLASS), (Form(),)))
        own = self._kinds.setdefault(made.key, made)
        for each in tuples:
            if each.test != BY_CLASS:
                own.parts[0].add_count(each.test)
        pending += ((own.parts[0], part) for each in tuples for part in each.parts)
        return own


def _is_alive(kind: Kind) -> bool:
    return kind.witness.is_strong or kind.witness.get() is not None


def _unite_all(pending: list[tuple[Form, Form]]) -> None:
    while pending:
        kept, merged = (form.root for form in pending.pop())
        if kept is not merged:
            merged._parent = kept
            kept._has_others |= merged._has_others
            kept._counts |= merged._counts
            for kind in merged._kinds.values():
                kept._add(kind, pending)


@dataclass(eq=False)
class Forms:
    """All the predictions for one site, which outlast its translations. They hold none of the user's objects.

    `real` has the trackers of the objects that are used in place, and pairs of a dict's tracker and one such key.
    Running code only adds to `surprises`, which outdates the translations that were made before.
    """

    places: dict[tuple[Hashable, ...], Form] = field(default_factory=dict)
    real: set[Tracker | tuple[Tracker, Hashable]] = field(default_factory=set)
    surprises: list[Callable[[], None]] = field(default_factory=list)

    def place(self, *key: Hashable) -> Form:
        return self.places.get(key) or self.places.setdefault(key, Form())

    def field(self, cls: type, name: str) -> Form:
        return self.place(Weak(cls), name)

    def learn_from_surprises(self) -> None:
        if self.surprises:
            lessons, self.surprises = self.surprises, []
            for learn in list(lessons):
                learn()


class ObjectLog:
    """What one attempt has done with real objects. Classes are known by `id`, and a rollback removes nothing."""

    def __init__(self) -> None:
        self.is_used = False
        self.loaded: set[int] = set()  # The classes of the objects that are reached at run time.
        self.changed: set[int] = set()  # The classes of those that are changed in place, unless the graph made them.
        self.fields_read: set[str] = set()  # The attributes that are loaded from real instances.
        self.fields_set: set[str] = set()  # Those that are assigned to.
        self.read_whole = False  # Whether Python reads lists that are inside real ones, which no check sees.
        self.escaped: set[int] = set()  # The `id`s of simulated objects from outside that were put in real ones.
        self.views: dict[Mutable, Variable] = {}  # Those that are read in place, with the Variables for that.
        self.inputs: dict[int, list[Variable]] = {}  # The real objects from outside, by `id`.
        self.relied_on: dict[Hashable, tuple[Callable[[], Hashable], Hashable]] = {}

    def rely_on(self, prediction: Callable[[], Hashable]) -> None:
        """`prediction` is a method of a form."""
        if prediction not in self.relied_on:
            self.relied_on[prediction] = prediction, prediction()

    @property
    def is_outdated(self) -> bool:
        """Whether a prediction has changed since it was used."""
        return any(prediction() != then for prediction, then in self.relied_on.values())
