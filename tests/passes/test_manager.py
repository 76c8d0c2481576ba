import dataclasses
from pathlib import Path

import numpy as np
import pytest

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.cloning import clone_graph
from sot.ir.graph import Node
from sot.ir.printer import format_graph
from sot.ir.verifier import InvalidGraph
from sot.passes.manager import Pass, run_passes
from sot.passes.pipeline import optimise, pipeline
from sot.passes.rewriter import rewrite
from tests.native.random_graphs import RandomGraph
from tests.passes.harness import ALL_NATIVE, names, traced

PASS_NAMES = list(dict.fromkeys(each.name for each in pipeline(ALL_NATIVE)))


@pytest.fixture
def graph():
    return traced(lambda x: np.exp(x) + 1, np.ones(9))


def run(graph, *passes):
    run_passes(graph, passes, Analyses(graph))


def test_an_analysis_is_kept_until_a_pass_changes_the_graph(graph):
    seen = []

    def looks(changes):
        return lambda graph, analyses: seen.append(analyses.aliases) or changes

    run(graph, Pass("a", looks(False)), Pass("b", looks(True)), Pass("c", looks(False)))
    assert seen[0] is seen[1] is not seen[2]


def test_a_pass_is_skipped_where_it_can_have_nothing_to_do(graph):
    ran = []

    def named(name, changes, *needs):
        return Pass(name, lambda graph, analyses: ran.append(name) or changes, *needs)

    sweep = named("sweep", True)
    run(graph, sweep, named("idle", False), sweep, named("loops", True, p.Loop), named("busy", True, p.Ufunc), sweep)
    assert ran == ["sweep", "idle", "busy", "sweep"]


def mistype(graph, analyses):
    graph.body.nodes[0].op = dataclasses.replace(graph.body.nodes[0].op, loop=(np.dtype("f4"),))
    return True


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [(mistype, "exp requires"), (lambda graph, analyses: not graph.body.nodes.reverse(), "add uses a value")],
)
def test_the_verifier_names_the_pass_that_spoilt_the_graph(graph, spoil, fault):
    with pytest.raises(InvalidGraph, match=f"after the pass second, {fault}"):
        run(graph, Pass("first", lambda graph, analyses: True), Pass("second", spoil))


def test_one_pass_can_be_logged(graph, caplog):
    with caplog.at_level(5, "sot.passes.fusion"):
        optimise(graph, ALL_NATIVE)
    (message,) = caplog.messages
    assert message.startswith("the pass fusion took ") and " nest(" in message


@pytest.mark.parametrize("seed", range(200, 215))
def test_a_pass_that_changes_the_graph_says_so(seed):
    graph = clone_graph(RandomGraph(seed).graph)
    analyses = Analyses(graph)
    for each in pipeline(ALL_NATIVE):
        before = format_graph(graph)
        assert not analyses.has(each.needs) or each.run(graph, analyses) or format_graph(graph) == before, each.name
        analyses.invalidate()


def test_each_pass_has_a_test_and_a_row_in_the_manual():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*_passes.py"))
    assert [name for name in PASS_NAMES if f'applied("{name}"' not in tests] == []
    page = (Path(__file__).parents[2] / "docs" / "native-backend.md").read_text()
    table = page.partition("| Pass |")[2].partition("\n\n")[0]
    assert [row.split("`")[1] for row in table.splitlines()[2:]] == PASS_NAMES


def test_a_rule_sees_its_own_nodes_only_on_request(graph):
    def sqrt_for_exp_then_sin(at):
        following = {np.exp: np.sqrt, np.sqrt: np.sin}.get(at.node.op.ufunc)
        return following and [Node(p.Ufunc(following, at.node.op.loop), at.node.operands, at.node.results)]

    twin = clone_graph(graph)
    assert rewrite(graph, sqrt_for_exp_then_sin, p.Ufunc) and names(graph.body.nodes) == ["sqrt", "add"]
    assert rewrite(twin, sqrt_for_exp_then_sin, p.Ufunc, again=True) and names(twin.body.nodes) == ["sin", "add"]
    assert not rewrite(twin, sqrt_for_exp_then_sin, p.Ufunc)
