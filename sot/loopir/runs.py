"""Nests that follow one another, and the temporaries that only they use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from sot import primitives as p
from sot.ir.graph import Node, Value
from sot.loopir.dependence import Dependence
from sot.loopir.nests import Nest, nest_of


def _arrays_in(nest: Nest) -> set[Value]:
    return {ref.array for ref in nest.reads + nest.targets}


def share_an_array(nests: Sequence[Nest], other: Nest) -> bool:
    return any(not _arrays_in(nest).isdisjoint(_arrays_in(other)) for nest in nests)


class Run:
    """Nests with nothing between them."""

    def __init__(self, nodes: list[Node], dependence: Dependence, users: Counter[Value], in_loop: bool) -> None:
        self._nodes = {nest: node for node in nodes if (nest := nest_of(node))}
        self.nests, self.dependence, self.in_loop = list(self._nodes), dependence, in_loop
        self._users = users

    def node_of(self, nest: Nest) -> Node:
        """The same node as before, if the nest is one of the run's."""
        return self._nodes.get(nest) or nest.as_node()

    def temporaries(self, nests: Iterable[Nest]) -> list[Value]:
        """The arrays that nothing but these nests of the run can see."""
        named = (dict.fromkeys(ref.array for ref in nest.reads + nest.targets) for nest in nests)
        counts = Counter(array for arrays in named for array in arrays)
        return [
            a for a, count in counts.items() if a.node and isinstance(a.node.op, p.Empty) and count == self._users[a]
        ]
