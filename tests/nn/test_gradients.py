"""The gradients of every layer, against PyTorch's."""

import numpy as np
import pytest

import sot
from sot import nn
from sot.nn import functional
from tests.nn.checks import THOROUGH, assert_matches, noise, randomised, to_torch

pytest.importorskip("torch")  # The modules below are left half made without it.

import torch

from tests.nn.test_against_torch import CASES, CAUSAL, PADDING, twins
from tests.nn.test_losses import CASES as LOSSES
from tests.nn.test_window_gradients import windows


def gradient(function, argnums, backend="native"):
    return sot.symbolic_translate(sot.grad(function, argnums), backend=backend, fullgraph=True)


def assert_same_gradients(ours, theirs, x, call=lambda layer, x: layer(x * 1), backend="native"):
    """Of a random mixture of the outputs, by the weights and by an input of floats."""
    is_float, tensor = x.dtype.kind == "f", to_torch(x)
    output = call(theirs, tensor.requires_grad_(is_float))
    mixture = noise(*output.shape, dtype=output.detach().numpy().dtype, seed=7)
    output.backward(to_torch(mixture))
    found = gradient(lambda layer, x: np.sum(call(layer, x) * mixture), (0, 1) if is_float else (0,), backend)(ours, x)
    assert list(found[0]) == [key for key, _ in theirs.named_parameters()]
    assert_matches(
        [*found[0].values(), *found[1:]],
        [w.grad for w in (*theirs.parameters(), tensor)][: len(found[0]) + is_float],
        2e-4,
    )
    assert_matches(list(ours.state_dict().values()), list(theirs.state_dict().values()))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("name", "args", "options", "shape"), CASES, ids=str)
def test_layer(name, args, options, shape):
    x = noise(*shape) * 3
    x.flat[::7] = 0  # The slope of a ReLU there is a convention.
    ours, theirs = twins(name, *args, **options)
    x = noise(*shape) if name == "AdaptiveMaxPool2d" else x
    assert_same_gradients(ours, theirs, x, backend="native" if THOROUGH else "numpy")


@pytest.mark.parametrize("momentum", [0.1, None])
def test_batch_norm_in_training_moves_its_statistics_once(momentum):
    assert_same_gradients(*(layer.train() for layer in twins("BatchNorm2d", 4, momentum=momentum)), noise(3, 4, 5, 5))


def test_the_padding_row_of_an_embedding_is_not_trained():
    assert_same_gradients(*twins("Embedding", 7, 3, padding_idx=2), np.array([[0, 2, 6], [2, 0, 0]]), lambda f, x: f(x))


@pytest.mark.parametrize("scale", [1, 30])
def test_attention_with_masks_and_saturated_scores(scale):
    def call(layer, x):
        masks = {"attn_mask": CAUSAL, "key_padding_mask": PADDING}
        return layer(x[:3], x, x * 2, **(masks if isinstance(x, np.ndarray) else to_torch(masks)))[0]

    ours, theirs = randomised(nn.MultiheadAttention(8, 2, dtype=float)), torch.nn.MultiheadAttention(8, 2).double()
    theirs.load_state_dict(to_torch(ours.state_dict()))
    assert_same_gradients(ours, theirs, noise(5, 2, 8, dtype=float) * scale, call, "numpy")


def test_dropout_uses_one_mask_both_ways():
    def loss(x):
        output = functional.dropout(x, 0.25)
        return output.sum(), output

    slopes, output = sot.grad(loss, has_aux=True)(np.ones(200))
    assert 20 < np.sum(output == 0) < 80
    np.testing.assert_array_equal(slopes, output)


@pytest.mark.parametrize(("name", "x", "target", "options"), LOSSES)
def test_loss(name, x, target, options):
    tensor = to_torch(x).requires_grad_()
    getattr(torch.nn.functional, name)(tensor, to_torch(target), **to_torch(options)).sum().backward()
    found = gradient(lambda x: np.sum(getattr(functional, name)(x, target, **options)), 0, "numpy")(x)
    assert_matches(found, tensor.grad)


@pytest.mark.parametrize("seed", range(100 if THOROUGH else 12))
def test_windows_of_any_geometry(seed):
    loss, *arrays = windows(seed)
    tensors = [tensor.requires_grad_() for tensor in to_torch(arrays)]
    loss(torch.nn.functional, *tensors).backward()
    run = gradient(
        lambda x, weight: loss(functional, x, weight),
        (0, 1),
        "numpy" if seed % 4 == 3 or (not THOROUGH and seed > 2) else "native",
    )
    assert_matches(run(*arrays), [tensor.grad for tensor in tensors])


@pytest.mark.parametrize("seed", range(20 if THOROUGH else 2))
def test_second_derivatives_of_windows(seed):
    loss, *arrays = windows(seed)
    directions = tuple(noise(*array.shape, dtype=float, seed=1) for array in arrays)
    theirs = torch.autograd.functional.vhp(
        lambda *tensors: loss(torch.nn.functional, *tensors), tuple(to_torch(arrays)), to_torch(directions)
    )[1]
    slopes = sot.grad(lambda x, weight: loss(functional, x, weight), (0, 1))

    def along(x, weight):
        by_x, by_weight = slopes(x, weight)
        return np.sum(by_x * directions[0]) + np.sum(by_weight * directions[1])

    assert_matches(gradient(along, (0, 1), "numpy")(*arrays), theirs)
    forward = sot.symbolic_translate(lambda *given: sot.jvp(slopes, given, directions)[1], backend="numpy")
    assert_matches(forward(*arrays), theirs)


def test_every_size_of_image_and_batch_with_few_translations():
    ours, theirs = (
        package.Sequential(package.Conv2d(3, 9, 3, 2, 1), package.MaxPool2d(2), package.AvgPool2d(2, 1, 1))
        for package in (nn, torch.nn)
    )
    theirs.load_state_dict(to_torch(ours.state_dict()))
    run = gradient(lambda model, x: np.mean(model(x) ** 2), (0, 1))
    for batch, height, width in [(2, 7, 8), *((2 + n % 3, 9, n) for n in range(9, 40)), (3, 200, 200), (1500, 9, 9)]:
        x = noise(batch, 3, height, width)
        tensor = to_torch(x).requires_grad_()
        expected = torch.autograd.grad((theirs(tensor) ** 2).mean(), [*theirs.parameters(), tensor])
        by_weights, by_x = run(ours, x)
        assert_matches([*by_weights.values(), by_x], expected)
    assert sot.stats(run).translations <= 3
