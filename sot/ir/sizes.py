"""Symbolic integers: polynomials over the graph's Python ints, in a canonical form.

An expression is pure and total, so a back end may evaluate it wherever its symbols are defined,
in wrapping 64-bit arithmetic: whoever builds one has made sure that its true value fits.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
SIZE_MAX = 2**48
_serials = itertools.count()


class Symbol:
    """A run-time value that expressions can name. `low` and `high` bound it, if it is an int."""

    __slots__ = ("high", "low", "serial")

    def __init__(self, low: int = INT_MIN, high: int = INT_MAX) -> None:
        self.serial = next(_serials)
        self.low, self.high = low, high

    @property
    def key(self) -> tuple[Any, ...]:
        return (0, self.serial)


DerivedKind: TypeAlias = Literal["min", "max", "floordiv", "mod", "wrap"]


# Reports show a guard's functions by name.
def floordiv(a: int, b: int) -> int:
    return a // b if b else 0


def mod(a: int, b: int) -> int:
    return a % b if b else 0


def wrap(index: int, size: int) -> int:
    return index + size if index < 0 else index


DERIVED_MEANINGS: dict[DerivedKind, Callable[[int, int], int]] = {
    "min": min,
    "max": max,
    "floordiv": floordiv,
    "mod": mod,
    "wrap": wrap,
}


@dataclass(frozen=True, slots=True)
class Derived:
    """A part of an expression that is not polynomial. `DERIVED_MEANINGS` defines each kind."""

    kind: DerivedKind
    left: Size
    right: Size

    @property
    def key(self) -> tuple[Any, ...]:
        return (1, self.kind, _key(self.left), _key(self.right))


Atom: TypeAlias = Symbol | Derived
Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A sum of products of atoms. Never a constant: arithmetic that cancels gives a plain int.

    `==` compares forms. To compare values, build a `Condition`.
    """

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    @staticmethod
    def of(atom: Atom) -> Expr:
        return Expr({(atom,): 1})

    @property
    def atom(self) -> Atom | None:
        """The atom, if the expression is nothing more."""
        if len(self.terms) == 1:
            ((monomial, factor),) = self.terms.items()
            if factor == 1 and len(monomial) == 1:
                return monomial[0]
        return None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self._hash == other._hash and self.terms == other.terms

    def __bool__(self) -> bool:
        raise TypeError("the truth of a symbolic size is not known while tracing")

    def __add__(self, other: Size) -> Size:
        terms = dict(self.terms)
        for monomial, factor in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return from_terms(terms)

    def __mul__(self, other: Size) -> Size:
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in terms_of(other).items():
                monomial = tuple(sorted(left + right, key=_atom_key)) if left and right else left or right
                terms[monomial] = terms.get(monomial, 0) + a * b
        return from_terms(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + other * -1

    def __rsub__(self, other: Size) -> Size:
        return self * -1 + other

    def __floordiv__(self, other: Size) -> Size:
        return derive("floordiv", self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return derive("floordiv", other, self)

    def __mod__(self, other: Size) -> Size:
        return derive("mod", self, other)

    def __rmod__(self, other: Size) -> Size:
        return derive("mod", other, self)

    def __repr__(self) -> str:
        return spell(self, lambda symbol: f"v{symbol.serial}")


Size: TypeAlias = int | Expr
_atom_key = operator.attrgetter("key")


def terms_of(size: Size) -> dict[Monomial, int]:
    return size.terms if isinstance(size, Expr) else {(): size}


def from_terms(terms: Mapping[Monomial, int]) -> Size:
    kept = {monomial: factor for monomial, factor in terms.items() if factor}
    return Expr(kept) if any(kept) else kept.get((), 0)


def sorted_terms(size: Size) -> list[tuple[Monomial, int]]:
    """The terms in an order that depends only on the order in which the symbols were made."""
    return sorted(terms_of(size).items(), key=lambda term: (not term[0], [atom.key for atom in term[0]]))


def _key(size: Size) -> tuple[Any, ...]:
    return tuple((tuple(atom.key for atom in monomial), factor) for monomial, factor in sorted_terms(size))


def product(sizes: tuple[Size, ...] | list[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def exact_quotient(size: Size, divisor: Size) -> Size | None:
    """`size / divisor`, where the form alone shows that it divides."""
    if size == divisor and divisor != 0:
        return 1
    if divisor == 0 or len(terms_of(divisor)) != 1:
        return None
    ((atoms, scale),) = terms_of(divisor).items()
    terms = {}
    for monomial, factor in terms_of(size).items():
        rest = list(monomial)
        for atom in atoms:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % scale:
            return None
        terms[tuple(rest)] = factor // scale
    return from_terms(terms)


def derive(kind: DerivedKind, left: Size, right: Size) -> Size:
    """Apply one of `DERIVED_MEANINGS`, simplifying by form. `Facts` can simplify further."""
    if isinstance(left, int) and isinstance(right, int):
        return DERIVED_MEANINGS[kind](left, right)
    if kind in ("min", "max"):
        gap = left - right
        if isinstance(gap, int):
            return left if (gap <= 0) == (kind == "min") else right
        left, right = sorted((left, right), key=_key)
    elif kind == "wrap":
        if isinstance(left, int):
            return left + right if left < 0 else left
    elif isinstance(right, int) and right:
        # Whole multiples of the divisor move outside: (4 * n + 5) // 4 is n + 1.
        whole = {m: c // right for m, c in terms_of(left).items() if c % right == 0}
        if whole:
            rest = derive(kind, left - from_terms(whole) * right, right)
            return from_terms(whole) + rest if kind == "floordiv" else rest
    return Expr.of(Derived(kind, left, right))


def atoms_in(size: Size) -> Iterator[Atom]:
    """The atoms at the top level, with repeats."""
    if isinstance(size, Expr):
        for monomial in size.terms:
            yield from monomial


def symbols_in(size: Size) -> Iterator[Symbol]:
    """The symbols at any depth, with repeats."""
    for atom in atoms_in(size):
        if isinstance(atom, Derived):
            yield from symbols_in(atom.left)
            yield from symbols_in(atom.right)
        else:
            yield atom


def substitute(size: Size, replacement: Callable[[Symbol], Size | None]) -> Size:
    """Replace each symbol for which `replacement` has an answer."""
    if isinstance(size, int):
        return size
    total: Size = 0
    for monomial, factor in size.terms.items():
        term: Size = factor
        for atom in monomial:
            if isinstance(atom, Derived):
                left, right = substitute(atom.left, replacement), substitute(atom.right, replacement)
                term = term * derive(atom.kind, left, right)
            else:
                new = replacement(atom)
                term = term * (Expr.of(atom) if new is None else new)
        total = total + term
    return total


def evaluate(size: Size, value_of: Callable[[Symbol], int]) -> int:
    def atom_value(atom: Atom) -> int:
        if isinstance(atom, Derived):
            return DERIVED_MEANINGS[atom.kind](evaluate(atom.left, value_of), evaluate(atom.right, value_of))
        return value_of(atom)

    return sum(factor * math.prod(map(atom_value, monomial)) for monomial, factor in terms_of(size).items())


def spell(size: Size, name_of: Callable[[Symbol], str]) -> str:
    """Python source for the size, in a namespace that holds `DERIVED_MEANINGS`."""

    def spell_atom(atom: Atom) -> str:
        if isinstance(atom, Symbol):
            return name_of(atom)
        return f"{atom.kind}({spell(atom.left, name_of)}, {spell(atom.right, name_of)})"

    text = ""
    for monomial, factor in sorted_terms(size):
        parts = [str(abs(factor))] if abs(factor) != 1 or not monomial else []
        sign = (" - " if text else "-") if factor < 0 else (" + " if text else "")
        text += sign + " * ".join(parts + [spell_atom(atom) for atom in monomial])
    return text


@dataclass(frozen=True, slots=True)
class Condition:
    """The Python bool `expr <relation> 0`."""

    expr: Expr
    relation: Literal["==", "!=", ">="]

    def __bool__(self) -> bool:
        raise TypeError("the truth of a symbolic condition is not known while tracing")

    def holds_at(self, value: int) -> bool:
        return value >= 0 if self.relation == ">=" else (value == 0) == (self.relation == "==")


Truth: TypeAlias = bool | Condition


def at_least(left: Size, right: Size) -> Truth:
    gap = left - right
    return gap >= 0 if isinstance(gap, int) else Condition(gap, ">=")


def less(left: Size, right: Size) -> Truth:
    return at_least(right, left + 1)


def equal(left: Size, right: Size) -> Truth:
    gap = left - right
    if isinstance(gap, int):
        return gap == 0
    flipped = -gap
    assert isinstance(flipped, Expr)
    return Condition(gap if sorted_terms(gap)[0][1] > 0 else flipped, "==")


def negation(truth: Truth) -> Truth:
    if isinstance(truth, bool):
        return not truth
    if truth.relation == ">=":
        return less(truth.expr, 0)
    return Condition(truth.expr, "!=" if truth.relation == "==" else "==")


def relate(size: Size, relation: str) -> Truth:
    """`size <relation> 0`."""
    if relation == ">=":
        return at_least(size, 0)
    return equal(size, 0) if relation == "==" else negation(equal(size, 0))
