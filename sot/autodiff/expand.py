"""Replaces each span's markers by its derivative, innermost first, and then lowers the markers that are left."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from sot import primitives as p
from sot.analysis.uses import free_values
from sot.autodiff.emitter import Emitter
from sot.autodiff.errors import refusal
from sot.autodiff.intrinsics import Residuals
from sot.autodiff.jacobians import jacobian
from sot.autodiff.lowering import lower_markers, remove_seeds
from sot.autodiff.markers import Begin, End, Mode, PullBack, blank_type
from sot.autodiff.objects import CHANGES
from sot.autodiff.sweeps import check_inputs, pull_back, push_forward, seeds_in
from sot.ir.builder import Builder
from sot.ir.cloning import clone_graph, clone_region
from sot.ir.graph import Graph, Node, Operand, Region, Value, as_operand, replace_uses
from sot.ir.operands import array_type, dtype_of, is_array, numeric_type
from sot.ir.types import ArrayType, ScalarType
from sot.primitives.calls import subroutines_of


def expand_derivatives(graph: Graph, traced: Builder) -> None:
    """Changes the graph and its subroutines. It may add guards, through the builder that traced them."""
    e, waiting = Emitter(traced), list[Graph]()
    for each in [*(subroutine.graph for subroutine in reversed(subroutines_of(graph))), graph]:
        while found := _innermost(each.body):
            waiting += _Expansion(e, each, *found).run()
    for each in (graph, *waiting):
        for inner in (each, *(subroutine.graph for subroutine in subroutines_of(each))):
            lower_markers(e, inner)


def _innermost(region: Region) -> tuple[Region, Node] | None:
    """The first `End`, with its region. Any span inside its own would have ended sooner."""
    for node in region.nodes:
        if isinstance(node.op, End):
            return region, node
        for inner in node.regions:
            if found := _innermost(inner):
                return found
    return None


class _Expansion:
    def __init__(self, e: Emitter, graph: Graph, region: Region, end: Node) -> None:
        assert isinstance(end.op, End)
        self.e, self.graph, self.region, self.end, self.op = e, graph, region, end, end.op
        self.outputs, self.extras = end.operands[: end.op.outputs], end.operands[end.op.outputs :]
        self._replaced: dict[Value, Operand] = {}

    def run(self) -> list[Graph]:
        """Gives the graphs that it has made for pullbacks."""
        e, span, region = self.e, self.op.span, self.region
        start = next((n for n, node in enumerate(region.nodes) if node.op == Begin(span)), None)
        if start is None:
            raise refusal(span.where, "the type of the result depends on data", "give it one dtype on every path")
        stop = region.nodes.index(self.end)
        nodes, made, pullback = region.nodes[start + 1 : stop], Region(), None
        _own_subroutines(nodes)
        seeds = seeds_in(nodes, span)
        with e.at(self.end), e.inside(made):
            activity = check_inputs(e, nodes, seeds, self.outputs)
            if self.op.mode is Mode.GRADIENT:
                with e.inside(Region()) as reverse:
                    forward, found = pull_back(e, nodes, seeds, self.outputs, [dtype_of(self.outputs[0]).type(1)])
                made.nodes += [*forward, *reverse.nodes]
                self._give(self.end.results, [*map(e.conjugate, found)], is_fresh=True)
            elif self.op.mode is Mode.FORWARD:
                self._give(
                    self.end.results, push_forward(e, nodes, dict(zip(seeds, self.extras, strict=True)), self.outputs)
                )
            elif self.op.mode is Mode.JACOBIAN:
                self._give(self.end.results, jacobian(e, nodes, span, self.outputs, activity))
            else:
                pullback = self._pullback(nodes, seeds)
        for node in made.walk():
            if isinstance(node.op, p.Poll):  # An interrupt abandons the whole call, and so needs none of its values.
                node.op, node.snapshot = p.Poll(may_pause=False), region.nodes[start].snapshot
        region.nodes[start : stop + 1] = made.nodes
        graphs = self._use_pullback(pullback, made.nodes[-1]) if pullback else []
        replace_uses(self.graph.body, self._replaced)
        remove_seeds(self.graph.body, span)
        return graphs

    def _give(self, results: Sequence[Value], found: Sequence[Operand], *, is_fresh: bool = False) -> None:
        e = self.e
        for result, x in zip(results, found, strict=True):
            declared = numeric_type(result)
            if is_fresh and is_array(x) and x.type == declared:
                self._replaced[result] = x
            elif isinstance(declared, ArrayType):
                e.add_plain(p.Cast(), [x], [result])
            else:
                e.add_plain(
                    p.Unwrap() if declared.python else p.Cast(), [e.converted(x, ScalarType(declared.dtype))], [result]
                )

    def _pullback(self, nodes: Sequence[Node], seeds: Sequence[Value]) -> Region:
        """Adds the forward sweep, and last the node that packs what the reverse sweep reads. Gives that sweep."""
        e, copies = self.e, Region()

        def preserve(array: Value) -> Value:
            with e.inside(copies):
                return e.copy(array)

        cotangents = tuple(Value(blank_type(numeric_type(x))) for x in self.outputs)
        with e.inside(Region(cotangents)) as reverse:
            forward, found = pull_back(e, nodes, seeds, self.outputs, [*map(e.conjugate, cotangents)], preserve)
            reverse.results = tuple(map(e.conjugate, found))
        e.region.nodes += [*forward, *copies.nodes]
        e.add_plain(p.Call("pullback", 0, CHANGES, function=Residuals), [], self.end.results)
        return reverse

    def _use_pullback(self, reverse: Region, packing: Node) -> list[Graph]:
        """Copies the sweep to where the graph itself calls for it. For a caller outside, it becomes a graph."""
        e = self.e
        for region in self.graph.regions():
            for node in [node for node in region.nodes if node.op == PullBack(self.op.span)]:
                copy = clone_region(reverse, {})
                with e.at(node), e.inside(Region()) as made:
                    self._give(copy.params, node.operands[1:])
                    made.nodes += copy.nodes
                    self._give(node.results, copy.results or ())
                position = region.nodes.index(node)
                region.nodes[position : position + 1] = made.nodes
        sizes = [size for param in reverse.params if is_array(param) for size in array_type(param).shape]
        free = [x for x in free_values(reverse.nodes, [*sizes, *(reverse.results or ())]) if x not in reverse.params]
        closed = clone_graph(Graph("pullback", Region((*free, *reverse.params), reverse.nodes, reverse.results)))
        packing.operands = tuple(map(as_operand, free))
        packing.op = p.Call("pullback", 0, CHANGES, function=functools.partial(Residuals, [closed]), needs_frame=False)
        return [closed]


def _own_subroutines(nodes: Sequence[Node]) -> None:
    """Has the nodes call copies of their subroutines, since those are about to change and may have other callers."""
    originals = subroutines_of(Graph("span", Region((), list(nodes))))
    copies = {each: type(each)(clone_graph(each.graph)) for each in originals}
    for region in (Region((), list(nodes)), *(each.graph.body for each in copies.values())):
        for node in region.walk():
            if isinstance(node.op, p.Invoke):
                node.op = replace(node.op, function=copies[node.op.function])
