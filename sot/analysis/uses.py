"""Which values a part of a graph defines, and which it uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from sot.ir.graph import Graph, Node, Operand, Region, Value, values_in_type
from sot.ir.operands import arrays_of, values_of


def free_values(nodes: Sequence[Node], results: Iterable[Operand] = ()) -> list[Value]:
    """What the nodes and results use, and the sizes in its types, but do not define."""
    used: dict[Value, None] = {}
    defined: set[Value] = set()
    for inner in (inner for node in nodes for inner in node.walk()):
        used.update(dict.fromkeys(inner.uses()))
        defined.update(inner.results, *(region.params for region in inner.regions))
    used.update(dict.fromkeys(values_of(results)))
    free = [value for value in used if value not in defined]
    return list(dict.fromkeys([*(size for value in free for size in values_in_type(value.type)), *free]))


def defined_in(region: Region) -> set[Value]:
    found = set(region.params)
    for node in region.walk():
        found.update(node.results, *(inner.params for inner in node.regions))
    return found


def count_uses(graph: Graph) -> Counter[Value]:
    """How many times each value is named, by nodes, snapshots, types and results."""
    counts = Counter(value for node in graph.body.walk() for value in node.uses())
    counts.update(values_of(graph.body.results or ()))
    return counts


def count_readers(graph: Graph) -> Counter[Value]:
    """How many nodes and regions' ends take each array. Snapshots do not count, since a side exit can replay it."""
    counts = Counter(array for node in graph.body.walk() for array in set(arrays_of(node.operands)))
    counts.update(array for region in graph.regions() for array in arrays_of(region.results or ()))
    return counts
