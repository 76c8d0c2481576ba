"""Symbolic integers: polynomials over the graph's Python ints, in a canonical form.

An expression is pure and total, so a back end may evaluate it wherever its symbols are defined,
in wrapping 64-bit arithmetic: whoever builds one has made sure that its true value fits.

Expressions are interned, so equal forms are one object. `Builder.named` keeps them small.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Literal, NoReturn, TypeAlias, TypeVar, cast

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
SIZE_MAX = 2**48
serials = itertools.count()

SortKey: TypeAlias = tuple["int | str | SortKey", ...]
"""Orders forms by the order in which their symbols were made, and by nothing else."""


class Symbol:
    """A run-time value that expressions can name. `low` and `high` bound it, if it is an int."""

    __slots__ = ("high", "interned", "key", "low", "serial")
    weight = 1

    def __init__(self, low: int = INT_MIN, high: int = INT_MAX) -> None:
        self.serial = next(serials)
        self.low, self.high = low, high
        self.key: SortKey = (0, self.serial)
        # The forms whose newest symbol this is. A global table would keep every graph alive.
        self.interned: dict[Hashable, Expr | Derived] = {}

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return (self,)

    @property
    def newest(self) -> Symbol:
        return self


SymbolT = TypeVar("SymbolT", bound=Symbol)
DerivedKind: TypeAlias = Literal["min", "max", "floordiv", "mod", "wrap"]
Relation: TypeAlias = Literal["==", "!=", ">="]


# These are named functions because reports show a guard's functions by name. Division by zero gives 0.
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


class Derived:
    """A part of an expression that is not polynomial. `DERIVED_MEANINGS` defines each kind, and `derive` makes one."""

    __slots__ = ("key", "kind", "left", "newest", "right", "symbols", "weight")

    def __init__(self, kind: DerivedKind, left: Size, right: Size) -> None:
        self.kind, self.left, self.right = kind, left, right
        self.key: SortKey = (1, kind, _key(left), _key(right))
        self.symbols: tuple[Symbol, ...] = tuple(dict.fromkeys(symbols_in(left) + symbols_in(right)))
        self.newest: Symbol = max(self.symbols, key=_serial)
        self.weight: int = 1 + weight_of(left) + weight_of(right)


Atom: TypeAlias = Symbol | Derived
Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A sum of products of atoms, which `from_terms` makes. Never a constant: arithmetic that cancels gives an int.

    `==` compares forms. To compare values, build a `Condition`. `atom` is set if the expression is nothing more.
    `weight` counts its atoms at any depth, with repeats, and so bounds the cost of any walk over it.
    """

    __slots__ = ("atom", "atoms", "conditions", "newest", "symbols", "terms", "weight")
    atoms: frozenset[Atom]  # Those at the top level.
    symbols: tuple[Symbol, ...]
    newest: Symbol
    weight: int

    def __init__(self, terms: dict[Monomial, int], like: Expr | None) -> None:
        """`like`, if given, differs only in its factors and its constant, and its terms are in the same order."""
        if like is not None:
            self.atoms, self.symbols, self.newest, self.weight = like.atoms, like.symbols, like.newest, like.weight
        else:
            terms = dict(sorted(terms.items(), key=_term_key)) if len(terms) > 1 else terms
            atoms = [atom for monomial in terms for atom in monomial]
            self.atoms, self.weight = frozenset(atoms), sum([atom.weight for atom in atoms])
            self.symbols = tuple({symbol: None for atom in atoms for symbol in atom.symbols})
            self.newest = max(self.symbols, key=_serial)
        first = next(iter(terms))
        self.atom: Atom | None = first[0] if len(terms) == len(first) == terms[first] == 1 else None
        self.terms = terms
        self.conditions: dict[Relation, Condition] = {}

    @staticmethod
    def of(atom: Atom) -> Expr:
        return _interned({(atom,): 1}, atom.newest)

    def __bool__(self) -> NoReturn:
        raise TypeError("the truth of a symbolic size is not known while tracing")

    def __add__(self, other: Size) -> Size:
        if isinstance(other, Expr):
            return from_terms(summed_terms(self, other, 1))
        if not other:
            return self
        terms = dict(self.terms)
        if constant := terms.pop((), 0) + other:
            terms[()] = constant
        return _interned(terms, self.newest, self)

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            return _interned({monomial: factor * other for monomial, factor in self.terms.items()}, self.newest, self)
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
        return from_terms(summed_terms(self, other, -1)) if isinstance(other, Expr) else self + -other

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
_serial = operator.attrgetter("serial")


def _term_key(term: tuple[Monomial, int]) -> tuple[bool, list[SortKey]]:
    return not term[0], [atom.key for atom in term[0]]


def _key(size: Size) -> SortKey:
    return tuple([(tuple(map(_atom_key, monomial)), factor) for monomial, factor in terms_of(size).items()])


def terms_of(size: Size) -> dict[Monomial, int]:
    """The terms in the order in which their symbols were made, and then the constant."""
    return size.terms if isinstance(size, Expr) else {(): size}


def summed_terms(left: Expr, right: Expr, scale: int) -> dict[Monomial, int]:
    """The terms of `left + scale * right`, in no order. Those that cancel stay, with a factor of 0."""
    terms = dict(left.terms)
    for monomial, factor in right.terms.items():
        terms[monomial] = terms.get(monomial, 0) + scale * factor
    return terms


def weight_of(size: Size) -> int:
    return size.weight if isinstance(size, Expr) else 0


def from_terms(terms: Mapping[Monomial, int]) -> Size:
    kept = {monomial: factor for monomial, factor in terms.items() if factor}
    symbols = [atom.newest for monomial in kept for atom in monomial]
    return _interned(kept, max(symbols, key=_serial)) if symbols else kept.get((), 0)


def _interned(terms: dict[Monomial, int], newest: Symbol, like: Expr | None = None) -> Expr:
    form = frozenset(terms.items())
    found = newest.interned.get(form)
    if found is None:
        found = newest.interned.setdefault(form, Expr(terms, like))
    assert isinstance(found, Expr)
    return found


def product(sizes: Sequence[Size]) -> Size:
    return functools.reduce(operator.mul, sizes, 1)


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
    table = max((each.newest for each in (left, right) if isinstance(each, Expr)), key=_serial).interned
    if (kind, left, right) not in table:
        table.setdefault((kind, left, right), Derived(kind, left, right))
    atom = table[kind, left, right]
    assert isinstance(atom, Derived)
    return Expr.of(atom)


def symbols_in(size: Size) -> tuple[Symbol, ...]:
    """The symbols at any depth, each once."""
    return size.symbols if isinstance(size, Expr) else ()


def substitute(size: Size, replacements: Mapping[SymbolT, object]) -> Size:
    """What replaces a symbol of this size has to be a size too."""
    if isinstance(size, int) or replacements.keys().isdisjoint(size.symbols):
        return size

    def replaced(atom: Atom) -> Size:
        if isinstance(atom, Derived):
            return derive(atom.kind, substitute(atom.left, replacements), substitute(atom.right, replacements))
        return cast(Size, replacements[cast(SymbolT, atom)]) if atom in replacements else Expr.of(atom)

    if size.atom is not None:
        return replaced(size.atom)
    total: dict[Monomial, int] = {}
    for monomial, factor in size.terms.items():
        for part, scale in terms_of(product(list(map(replaced, monomial)))).items():
            total[part] = total.get(part, 0) + scale * factor
    return from_terms(total)


def evaluate(size: Size, value_of: Callable[[Symbol], int]) -> int:
    def atom_value(atom: Atom) -> int:
        if isinstance(atom, Derived):
            return DERIVED_MEANINGS[atom.kind](evaluate(atom.left, value_of), evaluate(atom.right, value_of))
        return value_of(atom)

    return sum(factor * math.prod(map(atom_value, monomial)) for monomial, factor in terms_of(size).items())


def spell(size: Size, name_of: Callable[[Symbol], str], function_of: Callable[[DerivedKind], str] = str) -> str:
    """Python source for the size. By default it needs a namespace that holds `DERIVED_MEANINGS`."""

    def spell_atom(atom: Atom) -> str:
        if isinstance(atom, Symbol):
            return name_of(atom)
        left, right = (spell(side, name_of, function_of) for side in (atom.left, atom.right))
        return f"{function_of(atom.kind)}({left}, {right})"

    text = ""
    for monomial, factor in terms_of(size).items():
        parts = [str(abs(factor))] if abs(factor) != 1 or not monomial else []
        sign = (" - " if text else "-") if factor < 0 else (" + " if text else "")
        text += sign + " * ".join(parts + [spell_atom(atom) for atom in monomial])
    return text


class Condition:
    """The Python bool `expr <relation> 0`."""

    __slots__ = ("expr", "relation")
    expr: Expr
    relation: Relation

    def __new__(cls, expr: Expr, relation: Relation) -> Condition:
        if relation not in expr.conditions:
            made = super().__new__(cls)
            made.expr, made.relation = expr, relation
            expr.conditions.setdefault(relation, made)
        return expr.conditions[relation]

    def __repr__(self) -> str:
        return f"{self.expr!r} {self.relation} 0"

    def __bool__(self) -> NoReturn:
        raise TypeError("the truth of a symbolic condition is not known while tracing")

    def holds_at(self, value: int) -> bool:
        return value >= 0 if self.relation == ">=" else (value == 0) == (self.relation == "==")


Truth: TypeAlias = bool | Condition


def at_least(left: Size, right: Size) -> Truth:
    gap = left - right
    return gap >= 0 if isinstance(gap, int) else Condition(gap, ">=")


def less(left: Size, right: Size) -> Truth:
    return at_least(right - left, 1)


def equal(left: Size, right: Size) -> Truth:
    gap = left - right
    if isinstance(gap, int):
        return gap == 0
    positive = gap if next(iter(gap.terms.values())) > 0 else -gap
    assert isinstance(positive, Expr)
    return Condition(positive, "==")


def negation(truth: Truth) -> Truth:
    if isinstance(truth, bool):
        return not truth
    if truth.relation == ">=":
        return at_least(-1, truth.expr)
    return Condition(truth.expr, "!=" if truth.relation == "==" else "==")


def relate(size: Size, relation: Relation) -> Truth:
    """`size <relation> 0`."""
    if relation == ">=":
        return at_least(size, 0)
    return equal(size, 0) if relation == "==" else negation(equal(size, 0))
