"""Decides whether a pass may keep more bytes alive than the plain code does."""

from __future__ import annotations

from sot import primitives as p
from sot.analysis.ranges import entry_facts
from sot.ir import footprint
from sot.ir.graph import Graph, Node
from sot.ir.operands import array_type
from sot.ir.sizes import (
    Atom,
    Condition,
    Derived,
    Expr,
    Monomial,
    Size,
    Symbol,
    at_least,
    derive,
    from_terms,
    product,
    terms_of,
    weight_of,
)
from sot.primitives import lowered

_MOST_ASSUMPTIONS = 16
_HEAVIEST_BOUND = 64
_TIGHT_RANGE = 1 << 24  # A wider range only says that the value is some size.


class Headroom:
    """No size is guessed. Bytes fit by proof, or by an assumption about the inputs that each call has to test.

    Inputs that fail an assumption need a version of the graph that was optimised with `may_assume` off.
    """

    def __init__(self, graph: Graph, *, may_assume: bool) -> None:
        self._may_assume, self._facts = may_assume, entry_facts(graph)
        self._inputs: set[Symbol] = set(graph.body.params)
        self._allowance = footprint.allowance(graph.body.params)
        self._assumed: dict[frozenset[Monomial], dict[Monomial, int]] = {}
        self._bounds: dict[Symbol, Size | None] = {}
        for node in graph.body.walk():
            first = node.operands[0] if node.operands else None
            if isinstance(node.op, p.Count):
                self._bounds[node.result] = self.upper_bound(array_type(node.operands[0]).size)
            elif isinstance(node.op, p.For | p.Unwrap) and isinstance(first, int | Expr):
                self._bounds[node.body.params[0] if node.regions else node.result] = self.upper_bound(first)

    def state_assumptions(self, graph: Graph) -> bool:
        truths = (at_least(self._allowance, from_terms(terms)) for terms in self._assumed.values())
        if conditions := tuple(truth for truth in truths if isinstance(truth, Condition)):
            graph.body.nodes.insert(0, Node(lowered.Assume(), conditions))
        return bool(conditions)

    def fits(self, extra: Size) -> bool:
        """Whether so many bytes may be alive at once, beyond those that the plain code holds then."""
        if self._facts.range_of(extra)[1] <= footprint.SLACK_BYTES:
            return True
        if (bound := self.upper_bound(extra)) is None:
            return False
        truth = self._facts.settle(at_least(self._allowance, bound))
        return truth if isinstance(truth, bool) else self._assume(terms_of(bound))

    def _assume(self, terms: dict[Monomial, int]) -> bool:
        """Sums that differ only in their factors share one assumption, which has the largest of each."""
        form = frozenset(terms)
        if not self._may_assume or (form not in self._assumed and len(self._assumed) == _MOST_ASSUMPTIONS):
            return False
        earlier = self._assumed.get(form, terms)
        self._assumed[form] = {monomial: max(factor, earlier[monomial]) for monomial, factor in terms.items()}
        return True

    def upper_bound(self, size: Size) -> Size | None:
        """An upper bound that names only inputs. What the graph computes is taken to be a size, so not negative."""
        total: Size = 0
        for monomial, factor in terms_of(size).items():
            if factor < 0 and not all(self._inputs.issuperset(atom.symbols) for atom in monomial):
                continue
            bounds = [bound for bound in map(self._atom_bound, monomial) if bound is not None]
            if len(bounds) < len(monomial):
                return None
            total = total + product(bounds) * factor
        return total if weight_of(total) <= max(_HEAVIEST_BOUND, weight_of(size)) else None

    def _atom_bound(self, atom: Atom) -> Size | None:
        if self._inputs.issuperset(atom.symbols):
            return Expr.of(atom)
        found = self._derived_bound(atom) if isinstance(atom, Derived) else self._bounds.get(atom)
        if found is not None and weight_of(found) <= _HEAVIEST_BOUND:
            return found
        high = self._facts.range_of(Expr.of(atom))[1]
        return high if high <= _TIGHT_RANGE else None

    def _derived_bound(self, atom: Derived) -> Size | None:
        left, right = self.upper_bound(atom.left), self.upper_bound(atom.right)
        if atom.kind in ("mod", "wrap"):
            return right
        if left is None or right is None:
            return (
                (right if left is None else left) if atom.kind == "min" else left if atom.kind == "floordiv" else None
            )
        is_monotone = atom.kind != "floordiv" or (isinstance(atom.right, int) and atom.right > 0)
        return derive(atom.kind, left, right) if is_monotone else left
