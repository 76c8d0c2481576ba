"""Iterators. `next` gives an item or EXHAUSTED, or a union of the two where only the run can tell."""

from __future__ import annotations

import contextlib
import copy
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Reversible
from typing import Any, Self, TypeAlias

from sot.ir.errors import WouldRaise
from sot.ir.sizes import Size, at_least, equal, less
from sot.variables import limits
from sot.variables.base import EXHAUSTED, Mutable, Slots, Unread, Variable, now
from sot.variables.cursors import open_cursor
from sot.variables.exceptions import Restart, unsupported
from sot.variables.kinds import boxing, runtime_lists
from sot.variables.kinds.arrays import is_array_of_data
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import DequeVariable, ListVariable, TupleVariable, choose, length_of, tuple_items
from sot.variables.kinds.values import (
    ZERO,
    ConstantVariable,
    from_operand,
    scalar_operand,
    size_of,
)
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.state.heap import forwarded
from sot.variables.state.trace import Trace


class IteratorVariable(Mutable):
    """One that can say how many items remain can drive a counted loop, through `skip` and `take`."""

    is_private = False  # Whether only the stack of a generator's frame refers to it.

    @classmethod
    def new(cls, trace: Trace, real_class: type, **slots: Variable) -> Self:
        made = cls(real_class)
        trace.heap.replace(made, dict[Hashable, Variable](slots.items()))
        return made

    def reborn(self, trace: Trace) -> Self:
        """A young copy to take its place. Paths can merge young objects, where they have to keep old ones apart."""
        made = copy.copy(self)
        made.born = now()
        trace.heap.replace(made, trace.heap.slots(self))
        return made

    def size(self, trace: Trace, key: str) -> Size:
        return size_of(trace.resolve(trace.read(self, key)))

    def remaining(self, trace: Trace) -> Size | None:
        """Perhaps negative, which means none."""
        return None

    def yields_data(self, trace: Trace) -> bool:
        """Whether `take` works at a position that is known only at run time."""
        return False

    def containers(self, trace: Trace) -> list[Mutable]:
        """The simulated containers whose items it hands out."""
        return []

    def is_over_table(self, trace: Trace) -> bool:
        """Whether its few items are numbers of one kind, or equal tuples of them, so that a branch can pick one."""
        return False

    def parts(self, trace: Trace) -> list[IteratorVariable]:
        return [self]

    def skip(self, trace: Trace, count: Size) -> None:
        trace.heap.write(self, "position", from_operand(self.size(trace, "position") + count))

    def take(self, trace: Trace) -> Variable:
        """The next item, which is known to exist."""
        raise NotImplementedError

    def next(self, trace: Trace) -> Variable:
        remaining = self.remaining(trace)
        assert remaining is not None
        return trace.interpreter.branch(less(0, remaining), lambda: self.take(trace), lambda: self.finish(trace))

    def finish(self, trace: Trace) -> Variable:
        return EXHAUSTED

    def cursor(self, out: Rebuilder, slots: Slots) -> Term | None:
        """The term for the fields of a `Cursor`, for an iterator over data."""
        return None


class RangeIterator(IteratorVariable):
    """Slots: start, step, length and position."""

    def remaining(self, trace: Trace) -> Size:
        return self.size(trace, "length") - self.size(trace, "position")

    def yields_data(self, trace: Trace) -> bool:
        return True

    def take(self, trace: Trace) -> Variable:
        item = self.size(trace, "start") + self.size(trace, "step") * self.size(trace, "position")
        self.skip(trace, 1)
        return from_operand(item)

    def cursor(self, out: Rebuilder, slots: Slots) -> Term:
        start, step, length, position = (out.build(slots[key]) for key in ("start", "step", "length", "position"))
        first = out.call(operator.add, start, out.call(operator.mul, step, position))
        return out.display(tuple, [out.constant("range"), first, step, out.call(operator.sub, length, position)])

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.call(open_cursor, self.cursor(out, slots))


class GridIterator(RangeIterator):
    """The product of ranges. Slots: ranges (each a start, a step and a length), length and position."""

    def take(self, trace: Trace) -> Variable:
        rest, items = self.size(trace, "position"), list[Variable]()
        ranges = [
            [size_of(trace.resolve(x)) for x in tuple_items(trace, r)]
            for r in tuple_items(trace, trace.read(self, "ranges"))
        ]
        for start, step, length in reversed(ranges):
            trace.builder.facts = trace.builder.facts.assuming(less(0, length))  # Or there would be no item.
            items.insert(0, from_operand(start + step * (rest % length if length != 0 else 0)))
            rest = rest // length if length != 0 else 0
        self.skip(trace, 1)
        return TupleVariable(items)

    def cursor(self, out: Rebuilder, slots: Slots) -> None:  # type: ignore[override]
        return None

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.call(_grid, out.constant(self.cls), out.build(slots["ranges"]), out.build(slots["position"]))


def _grid(cls: Any, parts: tuple[tuple[int, int, int], ...], position: int) -> Iterator[Any]:
    ranges = [range(start, start + step * length, step or 1) for start, step, length in parts]
    return _advanced(cls(*ranges) if cls is itertools.product else cls(*map(len, ranges)), position)


class SequenceIterator(IteratorVariable):
    """Slots: sequence and position. It sees a list change, until it has once been exhausted."""

    def remaining(self, trace: Trace) -> Size:
        return length_of(trace, trace.read(self, "sequence")) - self.size(trace, "position")

    def yields_data(self, trace: Trace) -> bool:
        sequence = trace.resolve(trace.read(self, "sequence"))
        if sequence.cls is str or sequence.cls is bytes:
            return not isinstance(sequence, ConstantVariable) or len(sequence.value) > limits.SHORT_LIST
        return is_array_of_data(sequence) or (
            isinstance(sequence, ListVariable)
            and (runtime_lists.is_data(trace, sequence) or runtime_lists.has_many_objects(trace, sequence))
        )

    def containers(self, trace: Trace) -> list[Mutable]:
        sequence = trace.resolve(trace.read(self, "sequence"))
        return [sequence] if isinstance(sequence, ListVariable) and sequence.cls is list else []

    def is_over_table(self, trace: Trace) -> bool:
        return _is_table(trace, trace.resolve(trace.read(self, "sequence")))

    def take(self, trace: Trace) -> Variable:
        sequence, position = trace.resolve(trace.read(self, "sequence")), trace.read(self, "position")
        self.skip(trace, 1)
        return self.item(trace, sequence, position)

    @staticmethod
    def item(trace: Trace, sequence: Variable, position: Variable) -> Variable:
        if not isinstance(position, ConstantVariable) and _is_table(trace, sequence):
            return choose(trace, tuple_items(trace, sequence), size_of(position))
        is_list = isinstance(sequence, ListVariable) and not runtime_lists.is_data(trace, sequence)
        if is_list and isinstance(sequence, ListVariable) and runtime_lists.has_many_objects(trace, sequence):
            sequence = boxing.in_place(trace, sequence)
        if isinstance(sequence, ListVariable | TupleVariable):  # Not through a subclass's `__getitem__`.
            layout = sequence.layout if isinstance(sequence, ListVariable) else tuple
            return trace.apply(layout.__getitem__, sequence, position)
        return trace.apply(operator.getitem, sequence, position)

    def finish(self, trace: Trace) -> Variable:
        if isinstance(trace.resolve(trace.read(self, "sequence")), ListVariable | RealVariable):
            trace.heap.write(self, "sequence", TupleVariable(()))
        return EXHAUSTED

    def cursor(self, out: Rebuilder, slots: Slots) -> Term | None:
        if not is_array_of_data(slots["sequence"]):
            return None
        return out.display(tuple, [out.constant("array"), out.build(slots["sequence"]), out.build(slots["position"])])

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        sequence = slots["sequence"]
        if isinstance(sequence, ListVariable) and sequence.layout is not list:
            raise unsupported("an iterator over a deque is needed as a real object")
        if isinstance(sequence, ListVariable):
            return out.call(list.__iter__, out.build(sequence))
        return out.call(_iterate, out.build(sequence), out.constant(self.cls is type(iter([]))))

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        out.emit_last(_place, name, out.build(slots["sequence"]), out.build(slots["position"]))


def _place(iterator: Any, sequence: object, position: int) -> None:
    with _at_least(sequence, position):
        iterator.__setstate__(position)


@contextlib.contextmanager
def _at_least(sequence: object, length: int) -> Iterator[None]:
    """Pads a list or a `bytearray` for a moment, as `__setstate__` would stop at the end of one that has shrunk."""
    layout: Any = next((cls for cls in (list, bytearray) if isinstance(sequence, cls)), None)
    lacking = length - layout.__len__(sequence) if layout else 0
    if lacking > 0:
        layout.extend(sequence, bytes(lacking))
    yield
    if lacking > 0:
        layout.__delitem__(sequence, slice(-lacking, None))


def _is_table(trace: Trace, sequence: Variable) -> bool:
    if not isinstance(sequence, TupleVariable) or sequence.cls is not tuple:
        return False
    kinds = {_number_kinds(trace, item) for item in sequence.children[: limits.SHORT_LIST]}
    return len(sequence.children) <= limits.SHORT_LIST and len(kinds) == 1 and None not in kinds


def _number_kinds(trace: Trace, item: Variable) -> Hashable:
    """The class of a number, or those of a flat tuple of numbers. None for anything else."""
    item = trace.resolve(item) if isinstance(item, Unread) else item
    if not isinstance(item, TupleVariable):
        return None if scalar_operand(item) is None else item.cls
    kinds = tuple(_number_kinds(trace, each) for each in item.children)
    return None if item.cls is not tuple or None in kinds else kinds


def _iterate(sequence: Any, is_over_list: bool) -> Iterator[Any]:
    if isinstance(sequence, tuple):  # An empty one takes the place of a list once that is exhausted.
        return iter(list(sequence)) if is_over_list else tuple.__iter__(sequence)
    return iter(() if sequence is None else sequence)  # None: it is in an alternative that was not chosen.


class DequeIterator(SequenceIterator):
    """Also has the slot `changes`. Only CPython's own iterator knows which changes to a deque are errors."""

    def remaining(self, trace: Trace) -> Size:
        sequence, changes = (trace.resolve(trace.read(self, key)) for key in ("sequence", "changes"))
        assert isinstance(changes, ConstantVariable)
        place, count = changes.value
        if not isinstance(sequence, DequeVariable) or sequence.changes != count:
            trace.speculation.real_iterations.add(place)
            raise Restart
        return super().remaining(trace)

    def finish(self, trace: Trace) -> Variable:
        """It goes on watching the deque."""
        return EXHAUSTED


class ReversedIterator(SequenceIterator):
    """Slots: sequence, length and position, which counts from the end."""

    def remaining(self, trace: Trace) -> Size:
        length = self.size(trace, "length")
        sequence = trace.resolve(trace.read(self, "sequence"))
        if isinstance(sequence, ListVariable) and not trace.builder.knows(equal(sequence.length(trace), length)):
            raise unsupported("a list changes length while it is iterated in reverse")
        left = length - self.size(trace, "position")
        if isinstance(sequence, RealVariable):  # It ends at once if the next item has gone.
            trace.builder.require(at_least(length_of(trace, sequence), left))
        return left

    def take(self, trace: Trace) -> Variable:
        index = from_operand(self.size(trace, "length") - self.size(trace, "position") - 1)
        self.skip(trace, 1)
        return self.item(trace, trace.resolve(trace.read(self, "sequence")), index)

    def finish(self, trace: Trace) -> Variable:
        trace.heap.replace(self, {"sequence": TupleVariable(()), "length": ZERO, "position": ZERO})
        return EXHAUSTED

    def cursor(self, out: Rebuilder, slots: Slots) -> None:
        return None

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        sequence = out.build_whole(slots["sequence"])
        return out.call(_reversed_from, sequence, out.build(slots["length"]), out.build(slots["position"]))

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        pass


def _reversed_from(sequence: Any, length: int, position: int) -> Iterator[Any]:
    with _at_least(sequence, length - position):
        iterator: Any = reversed(() if sequence is None else sequence)
        iterator.__setstate__(length - position - 1)
    return iterator  # type: ignore[no-any-return]


class DictIterator(IteratorVariable):
    """Slots: owner, keys (as they were at the start) and position, which is past the end once it is exhausted."""

    def finish(self, trace: Trace) -> Variable:
        self.skip(trace, 1)
        return EXHAUSTED

    def remaining(self, trace: Trace) -> Size:
        owner = trace.resolve(trace.read(self, "owner"))
        if not isinstance(owner, DictVariable):
            raise unsupported("a dict is given keys that depend on data while it is iterated")
        keys = trace.resolve(trace.read(self, "keys"))
        assert isinstance(keys, KeysAtStart)
        order = trace.heap.slots(owner).get(owner.ORDER)
        if order is not keys.order:
            raise WouldRaise
        return len(keys.keys) - self.size(trace, "position")

    def take(self, trace: Trace) -> Variable:
        owner, keys = trace.resolve(trace.read(self, "owner")), trace.resolve(trace.read(self, "keys"))
        assert isinstance(owner, DictVariable) and isinstance(keys, KeysAtStart)
        key = keys.keys[trace.builder.constant(self.size(trace, "position"), "the next key")]
        self.skip(trace, 1)
        if keys.kind == "keys":
            return trace.literal(key)
        value = owner.get(trace, key)
        return value if keys.kind == "values" else TupleVariable([trace.literal(key), value])

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        owner, keys = slots["owner"], slots["keys"]
        if not isinstance(keys, KeysAtStart):
            raise unsupported("which dict an iterator runs over depends on data")
        if not isinstance(owner := forwarded(out.objects, owner), DictVariable) or keys.order is not out.objects.get(
            owner, {}
        ).get(owner.ORDER):
            raise unsupported("a dict changes while it is iterated")
        view = out.call(getattr(owner.layout, keys.kind), out.build_whole(owner))
        return out.call(_advanced, out.call(keys.start, view), out.build(slots["position"]))


Start: TypeAlias = Callable[[Reversible[object]], Iterator[object]]  # `iter` or `reversed`.


class KeysAtStart(Variable):
    def __init__(self, keys: tuple[Any, ...], kind: str, order: Variable | None, start: Start) -> None:
        self.keys, self.kind, self.order, self.start = keys, kind, order, start


def _advanced(iterable: Iterable[object], count: int) -> Iterator[Any]:
    iterator = iter(iterable)
    next(itertools.islice(iterator, count, count), None)
    return iterator
