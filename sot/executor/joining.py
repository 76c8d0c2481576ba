"""Merges the states of two paths into one, or takes one path's state out of its region."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, cast

from sot.executor.carriers import SIZE_BOUNDS, STRIDE_BOUNDS, Carrier, key_of
from sot.executor.paths import DEAD, Path, objects_in_keys, older_than, reachable
from sot.ir.facts import Facts
from sot.ir.graph import Held, Value
from sot.ir.sizes import Size, derive, equal
from sot.ir.types import OBJECT, ArrayType
from sot.variables import limits
from sot.variables.base import MISSING, Composite, Mutable, Slots, UnionVariable, Unread, Variable
from sot.variables.exceptions import CannotMerge, RealOnOnePath
from sot.variables.kinds import nans
from sot.variables.kinds.errors import ExceptionVariable
from sot.variables.kinds.generators import check_dropped
from sot.variables.kinds.mappings import KeyOrder, same_keys
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import Items, ListVariable
from sot.variables.kinds.values import (
    ArrayVariable,
    ConstantVariable,
    MappedViewVariable,
    RuntimeObjectVariable,
    from_operand,
    scalar_operand,
)
from sot.variables.state.heap import DROPPED, GIVEN_AWAY, NO_SLOTS, REAL, Objects, forwarded
from sot.variables.state.trace import Trace

LEFT, RIGHT = 0, 1


class Joiner:
    """Objects born before `pinned` may be held by a caller, so they stand only for themselves.

    Any other object that only one side can reach may stand for one of the same form on the other. Objects born
    from `young` on are found by following references. `start` is the heap before the region.
    """

    def __init__(
        self, trace: Trace, carrier: Carrier, paths: tuple[Path | None, Path | None], *, pinned: int, young: int
    ) -> None:
        self.trace, self.carrier, self.paths, self.pinned, self.young = trace, carrier, paths, pinned, young
        self.heaps = tuple(path.objects if path else {} for path in paths)
        carrier.facts = cast(Any, tuple(path.knowledge.facts if path else Facts() for path in paths))
        self.first = paths[LEFT] or cast(Path, paths[RIGHT])
        self.objects: Objects = {owner: self.first.objects[owner] for owner in older_than(young, self.first.objects)}
        self.has_changed = False  # Whether the result says less than the left side did.
        self.made_union = self.changed_objects = False
        self._placed: tuple[dict[Mutable, Mutable], dict[Mutable, Mutable]] = ({}, {})
        self._pending: list[tuple[Mutable, Mutable | None, Mutable | None]] = []
        self._reachable: dict[int, set[Variable]] = {}
        self._joined: dict[tuple[Variable | None, Variable | None], Variable] = {}

    def run(self, start: Objects) -> tuple[tuple[Variable, ...], Objects]:
        left, right = (path.values if path else (None,) * len(self.first.values) for path in self.paths)
        values = tuple(
            self._dead(a, b) if slot in self.first.dead else self.join(a, b)
            for slot, (a, b) in enumerate(zip(left, right, strict=True))
        )
        self.has_changed |= any(a is not b for a, b in zip(left, values, strict=True))
        self._join_heaps(start)
        for heap, placed in zip(self.heaps, self._placed, strict=True):
            lost = [o for o in heap if o not in placed and (o.born >= self.young or self.objects.get(o) is DROPPED)]
            check_dropped(self.trace, heap, lost)
        return values, self.objects

    @staticmethod
    def _dead(left: Variable | None, right: Variable | None) -> Variable:
        """An object from outside stays, since dropping it early could be noticed."""
        one = left or right
        assert one is not None
        is_same = left is right or left is None or right is None
        return one if is_same and (one.tracker or one is MISSING or isinstance(one, ConstantVariable)) else DEAD

    # The heap.

    def _join_heaps(self, start: Objects) -> None:
        left, right = self.heaps
        changed = [
            owner
            for owner in dict.fromkeys([*older_than(self.young, left), *older_than(self.young, right)])
            if self._differs(owner, start)
        ]
        for owner in changed:
            if owner.born < self.pinned:
                self._place(owner, owner if self.paths[LEFT] else None, owner if self.paths[RIGHT] else None)
        self._drain()
        unpinned = [owner for owner in changed if owner.born >= self.pinned]
        for owner in sorted(unpinned, key=lambda each: -sum(self._reaches(side, each) for side in (LEFT, RIGHT))):
            if owner not in self._placed[LEFT] and owner not in self._placed[RIGHT]:
                sides = [owner if self._reaches(side, owner) else None for side in (LEFT, RIGHT)]
                if any(sides):
                    self._place(owner, *sides)
                    self._drain()
                else:
                    self.objects[owner] = DROPPED

    def _differs(self, owner: Mutable, start: Objects) -> bool:
        left, right = (heap.get(owner) for heap in self.heaps)
        if not all(self.paths):
            return (left if self.paths[LEFT] else right) is not start.get(owner)
        return left is not right or (self.carrier.is_loop and left is not start.get(owner))

    def _reaches(self, side: int, owner: Mutable) -> bool:
        path = self.paths[side]
        if path is None:
            return False
        if side not in self._reachable:
            live = [value for slot, value in enumerate(path.values) if slot not in path.dead]
            self._reachable[side] = reachable([*live, *older_than(self.pinned, path.objects)], path.objects)
        return owner in self._reachable[side]

    def _place(self, result: Mutable, left: Mutable | None, right: Mutable | None) -> Mutable:
        for placed, owner in zip(self._placed, (left, right), strict=True):
            if owner:
                placed[owner] = result
        self._pending.append((result, left, right))
        return result

    def _drain(self) -> None:
        while self._pending:
            result, *owners = self._pending.pop()
            left, right = (
                heap.get(owner, NO_SLOTS) if owner else None for owner, heap in zip(owners, self.heaps, strict=True)
            )
            slots = self._join_slots(result, left, right)
            self.has_changed |= slots is not left
            self.objects[result] = slots

    def _join_slots(self, owner: Mutable, left: Slots | None, right: Slots | None) -> Slots:
        if left is GIVEN_AWAY or right is GIVEN_AWAY:
            return GIVEN_AWAY
        if left is not None and right is not None and (REAL in left) != (REAL in right):
            raise self._real_on_one_path(owner)
        joined: dict[Hashable, Variable] = {}
        is_same = left is not None
        for key in {**(left or {}), **(right or {})}:
            a, b = (None if side is None else side.get(key) or self.trace.initial(owner, key) for side in (left, right))
            joined[key] = self._join_slot(owner, a, b)
            is_same = is_same and joined[key] is a
        if (
            left is not None
            and right is not None
            and isinstance(owner, ExceptionVariable)
            and left.keys() != right.keys()
        ):
            raise CannotMerge("an exception differs between two paths", owner)
        return left if is_same and left is not None else joined

    def _join_slot(self, owner: Mutable, left: Variable | None, right: Variable | None) -> Variable:
        if not (isinstance(left, Composite) and left.is_structure and isinstance(right, Composite)):
            return self.join(left, right)
        if isinstance(left, Items) and isinstance(right, Items) and left.form != right.form:
            assert isinstance(owner, ListVariable)
            left, right = (owner.written_out(self.trace, side) for side in (left, right))
        self.changed_objects |= isinstance(left, KeyOrder) and isinstance(right, KeyOrder) and not left.is_like(right)
        if not self._have_one_form(left, right):
            what = "keys" if isinstance(left, KeyOrder) else "items"
            remedy = f"give it the same {what} on every path and trip, or keep the data in an array"
            raise CannotMerge(f"which {what} a `{owner.type_name}` has depends on data", owner, remedy=remedy)
        return self._join_composites(left, right)

    # Values.

    def join(self, left: Variable | None, right: Variable | None) -> Variable:
        if left is right and left is not None and (left.tracker or not self.carrier.is_loop):
            return left
        if (left, right) not in self._joined:
            self._joined[left, right] = self._join(left, right)
        return self._joined[left, right]

    def _join(self, left: Variable | None, right: Variable | None) -> Variable:
        original = left
        if left is not right:
            left, right = self._forwarded(LEFT, left), self._forwarded(RIGHT, right)
            left = left if self.carrier.is_loop else self._narrowed(LEFT, left)
            right = self._narrowed(RIGHT, right)
        if left is None or right is None:
            one = left or cast(Variable, right)
            if one.tracker is not None:
                return one
            if not isinstance(one, UnionVariable):
                return self._join_alike(left, right)
        elif not isinstance(left, UnionVariable) and not isinstance(right, UnionVariable):
            looked_left, right = self._looked_at(left), self._looked_at(right)
            if self._are_alike(looked_left, right):
                joined = self._join_alike(looked_left, right)
                return original if original is left and joined is looked_left else joined
        return self._join_unions(left, right)

    def _forwarded(self, side: int, variable: Variable | None) -> Variable | None:
        return variable and self._as_on(side, variable)

    def _as_on(self, side: int, variable: Variable) -> Variable:
        """The real object, where the variable has become one on that side."""
        found = forwarded(self.heaps[side], variable)
        if isinstance(found, Mutable) and forwarded(self.heaps[1 - side], found) is not found:
            raise self._real_on_one_path(found)
        return found

    def _real_on_one_path(self, first: Mutable) -> RealOnOnePath:
        """It names all such objects, so that one more attempt is enough."""
        left, right = self.heaps
        others = (owner for owner in left if owner in right and (REAL in left[owner]) != (REAL in right[owner]))
        owners = dict.fromkeys(
            [first, *(owner for owner in others if self._reaches(LEFT, owner) or self._reaches(RIGHT, owner))]
        )
        return RealOnOnePath(f"a `{first.type_name}` is needed as a real object on some paths only", *owners)

    def _looked_at(self, variable: Variable) -> Variable:
        return self.trace.resolve(variable) if isinstance(variable, Unread) else variable

    def _narrowed(self, side: int, variable: Variable | None) -> Variable | None:
        if not isinstance(variable, UnionVariable):
            return variable
        builder = self.trace.builder
        before, builder.facts = builder.facts, self.carrier.facts[side]
        try:
            return self.trace.narrow(variable)
        finally:
            builder.facts = before

    @staticmethod
    def _have_one_form(left: Composite, right: Composite) -> bool:
        is_alike = type(left) is type(right) and left.cls is right.cls and len(left.children) == len(right.children)
        return is_alike and left.common_form(right) is not None

    def _are_alike(self, left: Variable, right: Variable) -> bool:
        """Whether one Variable can stand for both."""
        if left is right:
            return True
        if left.cls is not right.cls:
            return False
        if nans.are_kept(self.trace) and (nans.is_nan(left) or nans.is_nan(right)):
            return isinstance(left, ConstantVariable) and scalar_operand(left) is scalar_operand(right)
        if scalar_operand(left) is not None and scalar_operand(right) is not None:
            return True
        match left, right:
            case ArrayVariable(), ArrayVariable() if not any(isinstance(x, MappedViewVariable) for x in (left, right)):
                a, b = left.type, right.type
                return (a.dtype.char, a.ndim, a.writeable) == (b.dtype.char, b.ndim, b.writeable)
            case ConstantVariable(), ConstantVariable():
                return same_keys([left.value], (right.value,))
            case RealVariable(), RealVariable():
                return left.typecode == right.typecode
            case RuntimeObjectVariable() | ConstantVariable(), RuntimeObjectVariable() | ConstantVariable():
                return True
            case Composite(), Composite():
                return self._have_one_form(left, right)
            case Mutable(), Mutable():
                return self._can_pair(left, right)
        return False

    def _can_pair(self, left: Mutable, right: Mutable) -> bool:
        if left in self._placed[LEFT] or right in self._placed[RIGHT]:
            return self._placed[LEFT].get(left) is self._placed[RIGHT].get(right)
        if min(left.born, right.born) < self.pinned or left.form != right.form or left.is_key or right.is_key:
            return False
        if (left.born < self.young and self._reaches(RIGHT, left)) or (
            right.born < self.young and self._reaches(LEFT, right)
        ):
            return False
        a, b = self.heaps[LEFT].get(left, NO_SLOTS), self.heaps[RIGHT].get(right, NO_SLOTS)
        structures = [(x, b.get(key)) for key, x in a.items() if isinstance(x, Composite) and x.is_structure]
        return all(isinstance(y, Composite) and self._have_one_form(x, y) for x, y in structures)

    def _join_alike(self, left: Any, right: Any) -> Variable:
        one: Variable = left or right
        if isinstance(one, Mutable):
            return self._join_objects(left, right)
        if isinstance(one, Composite):
            return self._join_composites(left, right)
        if isinstance(one, MappedViewVariable):
            return self._join_mapped(one, left, right)
        if isinstance(one, ArrayVariable):
            operand = self._join_arrays(left and left.operand, right and right.operand)
            return one if operand is one.operand else ArrayVariable(operand, one.cls)
        if scalar_operand(one) is not None:
            operand = self.carrier.carry(left and scalar_operand(left), right and scalar_operand(right))
            return one if key_of(operand) == key_of(scalar_operand(one)) else from_operand(operand)
        real = next((side for side in (left, right) if isinstance(side, RuntimeObjectVariable)), None)
        if real is None:
            return one
        a, b = (Held(x.value) if isinstance(x, ConstantVariable) else x and x.operand for x in (left, right))
        operand = self.carrier.carry(a, b, OBJECT)
        is_same = one is real and operand is real.operand
        if isinstance(real, RealVariable):
            return self._join_real(real, operand, right if real is left and isinstance(right, RealVariable) else None)
        return one if is_same else RuntimeObjectVariable(operand, real.cls, example=real.example)

    @staticmethod
    def _join_real(one: RealVariable, operand: Value, other: RealVariable | None) -> Variable:
        for mine, theirs in zip(one.parts, other.parts if other else (), strict=False):
            mine.unite(theirs)
        factory = one.factory if other is None or other.factory is one.factory else None
        return one if operand is one.operand and factory is one.factory else RealVariable(operand, one.kind, factory)

    def _join_mapped(self, one: MappedViewVariable, left: Variable | None, right: Variable | None) -> Variable:
        arguments = [self.join(left and each, right and each) for each in one.arguments]
        operand = self._join_arrays(left and one.operand, right and one.operand)
        is_same = operand is one.operand and all(a is b for a, b in zip(arguments, one.arguments, strict=True))
        return one if is_same else MappedViewVariable(operand, one.remake, arguments)

    def _join_objects(self, left: Mutable | None, right: Mutable | None) -> Mutable:
        side, one = (LEFT, left) if left else (RIGHT, cast(Mutable, right))
        if one in self._placed[side]:
            return self._placed[side][one]
        if left and right and left is not right:
            return self._place(left if left.born < right.born else right, left, right)
        return one if one.born < self.young else self._place(one, left, right)

    def _join_composites(self, left: Composite | None, right: Composite | None) -> Variable:
        one = left or cast(Composite, right)
        model = cast(Composite, left.common_form(right)) if left and right else one
        if one.is_structure and any(owner.born >= self.young for owner in objects_in_keys(model)):
            raise CannotMerge("an object that is made in a branch or a loop is a key")
        sides = (side.children if side else (None,) * len(one.children) for side in (left, right))
        children = [self.join(a, b) for a, b in zip(*sides, strict=True)]
        is_same = model is one and all(a is b for a, b in zip(children, one.children, strict=True))
        return one if is_same else model.with_children(children)

    def _join_arrays(self, left: Any, right: Any) -> Any:
        carrier, one = self.carrier, left or right
        if (left is right or left is None or right is None) and not carrier.is_local(one):
            return one
        if found := carrier.known(one):
            return found
        types: list[ArrayType | None] = [side and side.type for side in (left, right)]
        present = [type for type in types if type]
        shape = [self._join_sizes([t and t.shape[axis] for t in types], SIZE_BOUNDS) for axis in range(one.type.ndim)]
        orders = [type.dense_order() for type in present]
        order = next((o for o in orders if o is not None and all(self._is_dense(t, o) for t in present)), None)
        if order is not None:
            strides = ArrayType.dense(one.type.dtype, shape, order).strides
        else:
            strides = tuple(self._join_strides(types, axis) for axis in range(one.type.ndim))
        joined = ArrayType(one.type.dtype, tuple(shape), strides, one.type.writeable)
        return carrier.carry(left, right, joined)

    def _is_dense(self, type: ArrayType, order: tuple[int, ...]) -> bool:
        simplify = self.trace.builder.simplify
        wanted = ArrayType.dense(type.dtype, type.shape, order).strides
        return all(
            n == 1 or simplify(a) == simplify(b) for n, a, b in zip(type.shape, type.strides, wanted, strict=True)
        )

    def _join_strides(self, types: list[ArrayType | None], axis: int) -> Size:
        return self._join_sizes([type and type.strides[axis] for type in types], STRIDE_BOUNDS)

    def _join_sizes(self, sizes: list[Any], bounds: tuple[int, int]) -> Size:
        left, right = sizes
        if left is not None and right is not None and left != right:
            same = equal(self.trace.builder.simplify(left), self.trace.builder.simplify(right))
            if self.carrier.facts[RIGHT].proves(same) and (self.carrier.is_loop or not self.carrier.is_local(left)):
                right = left
            elif (
                not self.carrier.is_loop and self.carrier.facts[LEFT].proves(same) and not self.carrier.is_local(right)
            ):
                left = right
        return self.carrier.carry(left, right, bounds=bounds)  # type: ignore[no-any-return]

    def _join_unions(self, left: Variable | None, right: Variable | None) -> Variable:
        left_tag, ours = self._alternatives(LEFT, left)
        right_tag, theirs = self._alternatives(RIGHT, right)
        joined: dict[int, Variable] = {}
        renumbered: dict[int, int] = {}
        for code, other in theirs.items():
            candidates = sorted((c for c in ours if c not in joined), key=lambda c: (ours[c] is not other, c != code))
            match = next((c for c in candidates if self._are_alike(ours[c], other)), None)
            if match is not None:
                joined[match], renumbered[code] = self.join(ours[match], other), match
        for code, other in theirs.items():
            if code not in renumbered:
                renumbered[code] = (
                    code if code not in ours and code not in joined else 1 + max([*ours, *theirs, *joined])
                )
                joined[renumbered[code]] = self.join(None, other)
        joined = {code: joined.get(code) or self.join(one, None) for code, one in ours.items()} | joined
        if len(joined) > limits.ALTERNATIVES:
            reason = f"a value may be any of more than {limits.ALTERNATIVES} kinds of thing"
            owners = [each for each in joined.values() if isinstance(each, Mutable)]
            raise CannotMerge(reason, *owners, remedy="choose among numbers, or among arrays of one dtype and rank")
        if len(joined) == 1:
            return next(iter(joined.values()))
        tag = self.carrier.carry(left_tag, right_tag if right_tag is None else _renumber(right_tag, renumbered))
        if (
            isinstance(left, UnionVariable)
            and tag == left.tag
            and len(joined) == len(left.alternatives)
            and all(joined[code] is one or joined[code] is ours[code] for code, one in left.alternatives.items())
        ):
            return left
        if len(joined) > len(ours) > 0:
            self.made_union = True
            self.changed_objects |= any(isinstance(each, Mutable | Composite) for each in joined.values())
        return UnionVariable(tag, joined)

    def _alternatives(self, side: int, variable: Variable | None) -> tuple[Size | None, dict[int, Variable]]:
        if isinstance(variable, UnionVariable):
            return variable.tag, {code: self._as_on(side, each) for code, each in variable.alternatives.items()}
        return (None, {}) if variable is None else (0, {0: self._looked_at(variable)})


def _renumber(tag: Size, codes: dict[int, int]) -> Size:
    if isinstance(tag, int):
        return codes[tag]
    moved: Size = tag
    for old, new in codes.items():
        is_old = derive("max", 0, derive("min", 1 + tag - old, 1 + old - tag))
        moved = moved + is_old * (new - old)
    return moved
