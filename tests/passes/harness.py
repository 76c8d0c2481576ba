"""Runs the pipeline up to one pass, and shows what that pass did."""

import collections
import dataclasses

import pytest

import sot
from sot.analysis.cache import Analyses
from sot.ir.cloning import clone_graph
from sot.ir.graph import Graph
from sot.ir.printer import format_graph
from sot.passes.manager import run_passes
from sot.passes.pipeline import Goals, pipeline

ALL_NATIVE = Goals(lambda dtype: True, may_abandon=True)


def traced(function, *args, dynamic=False):
    graphs = []

    def backend(graph):
        graphs.append(graph._graph)
        return graph

    sot.symbolic_translate(function, backend=backend, fullgraph=True, dynamic=dynamic)(*args)
    return clone_graph(graphs[0])


def names(nodes):
    return [node.op.name for node in nodes]


@dataclasses.dataclass
class Applied:
    graph: Graph
    before: collections.Counter
    after: collections.Counter
    has_changed: bool

    @property
    def added(self):
        return dict(self.after - self.before)

    @property
    def removed(self):
        return dict(self.before - self.after)

    def nodes(self, name):
        return [node for node in self.graph.body.walk() if node.op.name == name]


def applied(name, function, *args, dynamic=False, options=ALL_NATIVE, without=()):
    graph = traced(function, *args, dynamic=dynamic)
    passes = [each for each in pipeline(options) if each.name not in without]
    position = [each.name for each in passes].index(name)
    analyses = Analyses(graph, inputs_overlap=options.inputs_overlap, is_frugal=options.is_frugal)
    run_passes(graph, passes[:position], analyses)
    before, text = collections.Counter(names(graph.body.walk())), format_graph(graph)
    said = []
    tested = passes[position]
    run_passes(graph, [tested._replace(run=lambda *given: said.append(tested.run(*given)) or said[0])], analyses)
    if format_graph(graph) != text and not any(said):
        pytest.fail(f"{name} changed the graph and did not say so")
    return Applied(graph, before, collections.Counter(names(graph.body.walk())), any(said))
