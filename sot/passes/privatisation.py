"""Gives each trip of a loop its own copy of a scratch array, which every trip fills before it reads it.

    t = empty(3)                        for i in range(n):
    for i in range(n):           =>         t = empty(3)
        t[:] = ...                          t[:] = ...

The trips then no longer depend on one another through it.
"""

from __future__ import annotations

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.liveness import arrays_used
from sot.analysis.uses import defined_in
from sot.ir.graph import Graph, Node, Operand, Value, replace_in
from sot.ir.operands import arrays_of, base_of, shape_of, sizes_in
from sot.ir.sizes import Size, product
from sot.loopir.buffers import covers_whole
from sot.loopir.loops import copied, poll_of
from sot.loopir.nests import nest_of
from sot.passes.rewriter import InsertionPoint, rewrite


def privatise_scratch(graph: Graph, analyses: Analyses) -> bool:
    aliases = analyses.aliases
    readers: dict[Value, list[Node]] = {}
    for node in graph.body.walk():
        if not node.regions and not isinstance(node.op, p.Poll | p.View):
            for array in [each for each in set(arrays_used(node)) if _may_read(node, each)]:
                readers.setdefault(array, []).append(node)

    def privatised(at: InsertionPoint) -> list[Node] | None:
        loop, own = at.node, set(at.node.walk())
        written = dict.fromkeys(base_of(array) for node in loop.walk() for array in node.written)
        made = (x for x in written if x.node and isinstance(x.node.op, p.Empty | p.Zeros) and x.node not in own)
        local = (x for x in made if x not in aliases.escaping and own.issuperset(readers.get(x, ())))
        if not (scratch := [array for array in local if array in readers and _is_scratch(array, loop)]):
            return None
        mapping: dict[Value, Operand] = {array: array.twin() for array in scratch}
        poll = poll_of(loop)
        fresh = [Node(p.Empty(), (), (x,), location=loop.location) for x in mapping.values() if isinstance(x, Value)]
        nodes = copied([node for node in loop.body.nodes if node is not poll], mapping)
        loop.body.nodes = [*([poll] if poll else []), *fresh, *nodes]
        loop.body.results = tuple(replace_in(x, mapping) for x in loop.body.results or ())
        return [loop]

    return rewrite(graph, privatised, p.For)


def _may_read(node: Node, array: Value) -> bool:
    if nest := nest_of(node):
        return any(base_of(ref.array) is array for ref in nest.reads) or nest.keeps_order
    return not isinstance(node.op, p.Store) or node.snapshot is not None


def _is_scratch(array: Value, loop: Node) -> bool:
    """Whether nothing in a trip depends on what the array held before it."""
    nodes, inside, poll = loop.body.walk(), defined_in(loop.body), poll_of(loop)
    if loop.body.results is None or any(node.snapshot and node is not poll for node in nodes):
        return False
    views = (x for node in nodes if node is not poll for x in arrays_of(node.operands) if base_of(x) is array)
    if any(view is not array and view not in inside for view in views):
        return False
    shape, stored = shape_of(array), set[tuple[Size, ...]]()
    for node in loop.body.nodes:
        if node is poll or isinstance(node.op, p.View) or array not in arrays_used(node):
            continue
        if _may_read(node, array):
            return False
        if (nest := nest_of(node)) and any(w.target.array is array and covers_whole(nest, w) for w in nest.writes):
            return True
        if isinstance(node.op, p.Store) and node.operands[0] is array:
            index = sizes_in(node.operands[2:])
            stored.update([index] if all(isinstance(each, int) for each in index) else [])
            if len(stored) == product(shape):
                return True
    return False
