"""What is known about symbolic integers at one point of a graph, and what follows from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from sot import preemption
from sot.ir.sizes import (
    INT_MAX,
    INT_MIN,
    Atom,
    Condition,
    Derived,
    Expr,
    Monomial,
    Size,
    Symbol,
    Truth,
    derive,
    from_terms,
    negation,
    summed_terms,
    terms_of,
)

_SEARCH_DEPTH = 6
_HEAVIEST_GOAL = 256  # Putting bounds in an atom's place can multiply a form's weight at each step.
_RECENT_FACTS = 24  # Older ones are still found by exact match.


@dataclass(slots=True, eq=False)
class Facts:
    """Conditions that hold, and bounds on atoms. Never changed, so that to roll back is to use the earlier object."""

    ranges: dict[Atom, tuple[int, int]] = field(default_factory=dict)
    last_trips: dict[Symbol, Size] = field(default_factory=dict)  # For the trip counter of each loop around.
    _recent: tuple[Condition, ...] = ()
    # The conditions that hold, as a bit set. All the facts that stem from one object share its numbering.
    _numbers: dict[Condition, int] = field(default_factory=dict)
    _holding: int = 0
    _found_ranges: dict[Expr, tuple[int, int]] = field(default_factory=dict, init=False, repr=False)
    _proofs: dict[tuple[Expr, int], bool] = field(default_factory=dict, init=False, repr=False)

    @property
    def known(self) -> list[Condition]:
        return [condition for condition, number in self._numbers.items() if self._holding >> number & 1]

    def assuming(self, truth: Truth) -> Facts:
        if isinstance(truth, bool):
            return self
        holding = self._holding | 1 << self._numbers.setdefault(truth, len(self._numbers))
        recent = (*self._recent[1 - _RECENT_FACTS :], truth)
        return Facts(self._ranges_given(truth), self.last_trips, recent, self._numbers, holding)

    def _ranges_given(self, truth: Condition) -> dict[Atom, tuple[int, int]]:
        """A condition that is linear in a single atom narrows that atom's range."""
        offset = truth.expr.terms.get((), 0)
        variable = [(monomial, factor) for monomial, factor in truth.expr.terms.items() if monomial]
        if len(variable) > 1 or len(variable[0][0]) > 1:
            return self.ranges
        (atom,), factor = variable[0]
        low, high = self._atom_range(atom)
        if truth.relation == ">=":
            if factor > 0:
                low = max(low, -(offset // factor))
            else:
                high = min(high, offset // -factor)
        elif offset % factor == 0:
            point = -offset // factor
            if truth.relation == "==":
                low = high = point
            else:
                low, high = low + (low == point), high - (high == point)
        return {**self.ranges, atom: (low, high)}

    def in_loop(self, trip: Symbol, count: Size) -> Facts:
        """The facts inside a loop that makes `count` trips."""
        atom = count.atom if isinstance(count, Expr) else None
        if isinstance(atom, Derived) and atom.kind == "max" and 0 in (atom.left, atom.right):
            count = atom.right if atom.left == 0 else atom.left  # A trip is under way, so it is positive.
        last = count - 1
        facts = self.assuming(Condition(last, ">=")) if isinstance(last, Expr) else self
        ranges = {**facts.ranges, trip: (0, max(0, min(facts.range_of(last)[1], trip.high)))}
        return replace(facts, ranges=ranges, last_trips={**facts.last_trips, trip: last})

    def range_of(self, size: Size) -> tuple[int, int]:
        """Bounds on the true value, which may lie outside 64 bits."""
        if isinstance(size, int):
            return size, size
        if size not in self._found_ranges:
            self._found_ranges[size] = self._range_of_terms(size.terms)
        return self._found_ranges[size]

    def _range_of_terms(self, terms: Mapping[Monomial, int]) -> tuple[int, int]:
        low = high = 0
        for monomial, factor in terms.items():
            least = most = factor
            for atom in monomial if factor else ():
                a, b = self._atom_range(atom)
                corners = (least * a, least * b, most * a, most * b)
                least, most = min(corners), max(corners)
            low, high = low + least, high + most
        return low, high

    def fits(self, size: Size) -> bool:
        low, high = self.range_of(size)
        return low >= INT_MIN and high <= INT_MAX

    def _atom_range(self, atom: Atom) -> tuple[int, int]:
        if atom in self.ranges:
            return self.ranges[atom]
        if isinstance(atom, Symbol):
            return atom.low, atom.high
        (a, b), (c, d) = self.range_of(atom.left), self.range_of(atom.right)
        a, b, c, d = (max(INT_MIN, min(bound, INT_MAX)) for bound in (a, b, c, d))
        match atom.kind:
            case "min":
                return min(a, c), min(b, d)
            case "max":
                return max(a, c), max(b, d)
            case "wrap":
                return min(0, a + c), max(b, d - 1)
            case "mod":
                return min(0, c + 1), max(0, d - 1)
            case "floordiv" if c > 0:
                return min(a // c, a // d), max(b // c, b // d)
        most = max(abs(a), abs(b))
        return (0 if a >= 0 and c >= 0 else -most), most

    def proves(self, truth: Truth) -> bool:
        if isinstance(truth, bool):
            return truth
        if truth in self._numbers and self._holding >> self._numbers[truth] & 1:
            return True
        expr = truth.expr
        if truth.relation == ">=":
            return self._never_negative(expr, _SEARCH_DEPTH)
        if truth.relation == "==":
            return self._never_negative(expr, _SEARCH_DEPTH) and self._never_negative(-expr, _SEARCH_DEPTH)
        return self._never_negative(expr - 1, _SEARCH_DEPTH) or self._never_negative(-expr - 1, _SEARCH_DEPTH)

    def settle(self, truth: Truth) -> Truth:
        """The answer if it follows, or else the question."""
        if self.proves(truth):
            return True
        return False if self.proves(negation(truth)) else truth

    def minimum(self, left: Size, right: Size) -> Size:
        if self._never_negative(right - left, _SEARCH_DEPTH):
            return left
        return right if self._never_negative(left - right, _SEARCH_DEPTH) else derive("min", left, right)

    def maximum(self, left: Size, right: Size) -> Size:
        if self._never_negative(left - right, _SEARCH_DEPTH):
            return left
        return right if self._never_negative(right - left, _SEARCH_DEPTH) else derive("max", left, right)

    def least_over_loops(self, size: Size) -> Size | None:
        """A lower bound that names no loop's trip at its top level, if one can be found."""
        for trip in reversed(self.last_trips):
            if isinstance(size, Expr) and trip in size.atoms:
                parts = _split(size, trip)
                bounds = list(self._bounds_by_atom(trip, *parts)) if parts else []
                if not bounds:
                    return None
                size = bounds[0][0]
        return size

    def _never_negative(self, size: Size, depth: int) -> bool:
        low, high = self.range_of(size)
        if low >= 0 or high < 0 or depth == 0 or isinstance(size, int) or size.weight > _HEAVIEST_GOAL:
            return low >= 0
        if (size, depth) not in self._proofs:
            self._proofs[size, depth] = self._search(size, depth)
        return self._proofs[size, depth]

    def _search(self, size: Expr, depth: int) -> bool:
        preemption.check()
        atoms = size.atoms
        for fact in reversed(self._recent):
            if fact.relation != "!=" and not atoms.isdisjoint(fact.expr.atoms):
                if self._range_of_terms(summed_terms(size, fact.expr, -1))[0] >= 0:
                    return True
                if fact.relation == "==" and self._range_of_terms(summed_terms(size, fact.expr, 1))[0] >= 0:
                    return True
        # Remove the innermost atom by putting its own bounds in its place.
        bounded = [atom for atom in atoms if isinstance(atom, Derived) or atom in self.last_trips]
        if not bounded:
            return False
        atom = max(bounded, key=lambda atom: atom.key)
        parts = _split(size, atom)
        return parts is not None and any(
            all(self._never_negative(case, depth - 1) for case in cases) for cases in self._bounds_by_atom(atom, *parts)
        )

    def _bounds_by_atom(self, atom: Atom, factor: Size, rest: Size) -> Iterator[tuple[Size, ...]]:
        """Groups of sizes without `atom`: if none in a group is negative, nor is `factor * atom + rest`."""
        low, high = self.range_of(factor)
        if low < 0 < high:
            return
        rising = low >= 0
        if isinstance(atom, Symbol):
            yield (rest if rising else factor * self.last_trips[atom] + rest,)
        elif atom.kind in ("min", "max"):
            left, right = factor * atom.left + rest, factor * atom.right + rest
            yield from [(left,), (right,)] if rising == (atom.kind == "max") else [(left, right)]
        elif atom.kind == "wrap":
            yield (factor * atom.left + rest, factor * (atom.left + atom.right) + rest)
        elif self.range_of(atom.right)[0] > 0:
            if atom.kind == "mod":
                yield (rest if rising else factor * (atom.right - 1) + rest,)
            else:
                # Multiplied through by the divisor; the slack is what rounding up to a whole number gains.
                dividend = atom.left - atom.right + 1 if rising else atom.left
                yield (factor * dividend + rest * atom.right + atom.right - 1,)


def _split(size: Size, atom: Atom) -> tuple[Size, Size] | None:
    """(factor, rest) such that the size is `factor * atom + rest`, unless the atom is squared."""
    factor, rest = {}, {}
    for monomial, scale in terms_of(size).items():
        count = monomial.count(atom)
        if count > 1:
            return None
        if count:
            factor[tuple(other for other in monomial if other != atom)] = scale
        else:
            rest[monomial] = scale
    return from_terms(factor), from_terms(rest)
