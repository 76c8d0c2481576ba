import pytest

import sot
from benchmarks.answers import compare
from examples import quickstart, simulation, train_mlp


def test_the_quick_start_gets_the_same_answer(capsys):
    quickstart.main()
    assert "same answer: True" in capsys.readouterr().out


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(("max_steps", "converges"), [(5000, True), (10, False)])
def test_the_simulation_is_whole_and_exact(backend, max_steps, converges):
    def run(settle):
        plate, pipe = simulation.make_plate(20)
        return settle(plate, pipe, 1e-2, max_steps), plate

    captured = sot.symbolic_translate(backend=backend, fullgraph=True)(simulation.settle)
    expected = run(simulation.settle)
    assert (expected[0][0] < max_steps) == converges
    assert compare(expected, run(captured)).grade == "exact"


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_training_is_whole_and_leaves_the_same_network(backend):
    def run(fit):
        network = train_mlp.Network([2, 16, 3])
        for _ in range(2):  # The second call finds the optimiser's state already there.
            fit(network, *train_mlp.make_spirals(200), steps=40)
        return network

    expected = run(train_mlp.Network.fit)
    assert sum(expected.losses[-10:]) < sum(expected.losses[:10])
    verdict = compare(expected, run(sot.symbolic_translate(backend=backend, fullgraph=True)(train_mlp.Network.fit)))
    assert verdict.right, verdict.detail


def test_the_training_loop_is_one_graph():
    report = sot.explain(train_mlp.Network([2, 16, 3]).fit, *train_mlp.make_spirals(200), steps=40)
    assert (len(report.graphs), len(report.breaks)) == (1, 0)
