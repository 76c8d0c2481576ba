"""What the passes make of straight-line code."""

import numpy as np
import pytest

from sot import primitives as p
from sot.ir.printer import format_graph
from sot.ir.verifier import verify
from sot.loopir.kernels import RunKernel
from sot.passes.pipeline import Goals, optimise
from sot.primitives import lowered
from tests.native.random_graphs import RandomGraph
from tests.ops.harness import Case


def optimised(source, rows=20, inputs_overlap=False, supports=lambda dtype: True):
    inputs = {"x": np.ones((rows, 64)), "y": np.ones((rows, 64)), "v": np.ones(64), "k": np.zeros(9, int)}
    graph = optimise(Case(source, inputs).graph, Goals(supports, inputs_overlap))
    verify(graph)
    return graph


def count(graph, op):
    """Leaves out the rechecks of products, which run only on a result that is not finite."""
    rechecks = {inner for node in graph.body.walk() if node.is_hidden for inner in node.walk()}
    return sum(isinstance(node.op, op) for node in graph.body.walk() if node not in rechecks)


@pytest.mark.parametrize(
    ("source", "kernels", "arrays"),
    [
        ("np.tanh(x * y + v).T[::2] - 1", 1, 1),
        ("(x * y).sum(axis=1)", 1, 1),
        ("(2 * x) @ v", 1, 1),
        ("y[1:-1] = x[2:] + x[:-2]", 1, 0),
        ("x[:, 0] = x[:, 1] * 2", 1, 0),
        ("x[:10] += x[10:]", 1, 0),
        ("x[1:] += x[:-1]", 2, 1),
        ("x += y; y *= x", 1, 0),
        ("e = np.exp(x); e + 1, e * y", 1, 2),
        ("x + np.exp(v)", 2, 2),
        ("x[x > 0] = np.sqrt(x[x > 0])", 1, 0),
        ("np.roll(x, 1, 0) + np.roll(x, 1, 1)", 1, 1),
        ("x[k] * v", 2, 2),
        ("np.exp(x); y", 0, 0),
    ],
)
def test_kernels_and_allocations(source, kernels, arrays):
    graph = optimised(source)
    assert (count(graph, RunKernel), count(graph, p.Empty)) == (kernels, arrays), format_graph(graph)


def test_inputs_that_may_overlap_are_copied_first():
    assert count(optimised("y[1:-1] = x[2:] + x[:-2]", inputs_overlap=True), p.Empty) == 1


def test_a_row_wise_chain_keeps_only_a_block_of_its_temporaries():
    graph = optimised("w = np.exp(x - x.max(axis=1, keepdims=True)); w / w.sum(axis=1, keepdims=True)", rows=8192)
    (loop,) = (node for node in graph.body.nodes if isinstance(node.op, lowered.Parallel))
    assert [node.result.type.shape for node in graph.body.nodes if isinstance(node.op, p.Empty)] == [(8192, 64)]
    assert count(graph, RunKernel) == sum(isinstance(node.op, RunKernel) for node in loop.body.nodes) == 3


def test_equal_work_on_other_arrays_has_the_same_kernel():
    graph = optimised("np.exp(x[1:]) * 2, np.exp(y[:-1]) * 3, np.exp(y[:5]) * 2.5")
    first, second, third = (node.op.kernel.key for node in graph.body.nodes if isinstance(node.op, RunKernel))
    assert first == second != third


def test_a_dtype_with_no_native_code_goes_to_numpy():
    graph = optimised("(x + 1).astype(np.float16) * 2", supports=lambda dtype: dtype != np.float16)
    assert [node.op.callee for node in graph.body.nodes if isinstance(node.op, p.CallOut)] == ["cast", "multiply"]


@pytest.mark.parametrize("seed", range(100, 130))
def test_the_result_is_valid_and_the_original_untouched(seed):
    graph = RandomGraph(seed).graph
    before = format_graph(graph)
    verify(optimise(graph, Goals(lambda dtype: True)))
    assert format_graph(graph) == before
