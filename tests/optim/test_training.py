"""Whole training steps, against PyTorch's."""

import numpy as np
import pytest

import sot
from benchmarks.programs.training import perceptron
from examples import train_cnn
from sot import nn
from tests.nn.checks import assert_matches, noise, to_torch


def with_norms(layers):
    return layers.Sequential(
        *(
            layers.Conv2d(1, 4, 3, 2, 1, bias=False),
            layers.BatchNorm2d(4),
            layers.ReLU(inplace=True),
            layers.AvgPool2d(2),
        ),
        *(layers.Flatten(), layers.LayerNorm(196), layers.Linear(196, 10)),
    )


@pytest.mark.parametrize(
    ("make", "name", "options"),
    [
        (perceptron, "AdamW", {"eps": 1e-5}),
        (train_cnn.make_network, "Adam", {"eps": 1e-5}),
        (with_norms, "SGD", {"lr": 0.01, "momentum": 0.9}),
    ],
)
def test_an_epoch_is_one_graph_and_agrees_with_pytorch(make, name, options):
    torch = pytest.importorskip("torch")
    np.random.seed(0)
    ours, theirs, (inputs, labels) = make(nn), make(torch.nn), train_cnn.make_digits(48)
    inputs, batches = noise(48, 64) if make is perceptron else inputs, np.arange(48).reshape(6, 8)
    theirs.load_state_dict(to_torch(ours.state_dict()))
    peer, losses = getattr(torch.optim, name)(theirs.parameters(), **options), []
    for batch in batches:
        peer.zero_grad()
        loss = torch.nn.functional.cross_entropy(theirs(to_torch(inputs[batch])), to_torch(labels[batch]))
        loss.backward()
        peer.step()
        losses.append(loss.item())

    mean = train_cnn.epoch(ours, getattr(sot.optim, name)(ours, **options), inputs, labels, batches)
    assert mean == pytest.approx(np.mean(losses), rel=1e-5)
    assert_matches(list(ours.state_dict().values()), list(theirs.state_dict().values()))


def test_models_of_equal_structure_share_a_translation_unless_they_tie_other_weights():
    def train(model, x):
        gradients = sot.grad(lambda model: model(x).sum())(model)
        sot.optim.SGD(model, lr=1).step(gradients)
        return gradients

    run, x = sot.symbolic_translate(train, backend="numpy", fullgraph=True), np.ones(1)
    for is_tied, translations in [(False, 1), (False, 1), (True, 2), (True, 2), (False, 2)]:
        model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
        model[0].weight[...], model[1].weight[...] = 2, 3
        if is_tied:
            model[1].weight = model[0].weight
        assert run(model, x) == ({"0.weight": 4} if is_tied else {"0.weight": 3, "1.weight": 2})
        assert [layer.weight for layer in model] == ([-2, -2] if is_tied else [-1, 1])
        assert sot.stats(run).translations == translations


def test_a_deep_model_is_traced_whole():
    def block():
        return nn.Sequential(*(nn.Dropout(0) for _ in range(8)), nn.Linear(2, 2, bias=False))

    model, x = nn.Sequential(*(nn.Sequential(block(), block()) for _ in range(10))), noise(1, 2)
    slopes = sot.symbolic_translate(sot.grad(lambda model: model(x).sum()), backend="numpy", fullgraph=True)(model)
    assert list(slopes) == list(model.state_dict())
    assert np.sum(slopes["3.1.8.weight"] * model[3][1][8].weight) == pytest.approx(model(x).sum(), rel=1e-4)


def test_the_example_learns_to_read_digits():
    assert train_cnn.main(count=1024, epochs=4) > 0.95
