"""The losses, plain and captured, against PyTorch's."""

import numpy as np
import pytest

from sot import nn
from sot.nn import functional
from tests.nn.checks import MODES, assert_matches, in_mode, noise, to_torch

LABELS, WEIGHT = np.array([0, 3, 1, 1, 2]), np.array([1, 2, 0.5, 3], np.float32)
CASES = [
    ("cross_entropy", noise(5, 4), LABELS, {}),
    ("cross_entropy", noise(5, 4) * 500, LABELS.astype(np.uint8), {"reduction": "sum"}),
    ("cross_entropy", noise(5, 4), LABELS, {"weight": WEIGHT, "ignore_index": 1, "label_smoothing": 0.2}),
    ("cross_entropy", noise(2, 4, 3), np.array([[0, -100, 2], [3, 3, 1]]), {"reduction": "none", "weight": WEIGHT}),
    ("cross_entropy", noise(4, dtype=np.float64), np.array(2), {}),
    ("cross_entropy", noise(5, 4), functional.softmax(noise(5, 4, seed=1)), {"weight": WEIGHT, "label_smoothing": 0.1}),
    ("cross_entropy", np.array([[0, -np.inf, 1]], np.float32), np.array([2]), {}),
    ("mse_loss", noise(5, 4), noise(5, 4, seed=1), {}),
    ("mse_loss", noise(5, 4), noise(5, 4, seed=1), {"reduction": "none"}),
    ("mse_loss", noise(4), noise(4, seed=1), {"weight": WEIGHT}),
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "x", "target", "options"), CASES)
def test_loss(name, x, target, options, mode):
    expected = getattr(pytest.importorskip("torch").nn.functional, name)(*to_torch((x, target)), **to_torch(options))
    assert_matches(in_mode(mode, getattr(functional, name))(x, target, **options), expected)


def test_the_layers_pass_their_options_on():
    x, options = noise(5, 4), {"ignore_index": 3, "reduction": "sum", "label_smoothing": 0.1}
    assert nn.CrossEntropyLoss(WEIGHT, **options)(x, LABELS) == functional.cross_entropy(x, LABELS, WEIGHT, **options)
    assert nn.MSELoss(reduction="sum")(x, 0.0) == np.sum(x * x)


def test_float16_is_summed_in_float32():
    x = np.zeros((70000, 2), np.float16)
    assert_matches(functional.cross_entropy(x, np.zeros(70000, int)), np.float16(np.log(2)), 1e-3)
    assert_matches(functional.mse_loss(x, x + 2), np.float16(4))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("label", [-1, 4])
def test_a_class_out_of_range_is_named(label, mode):
    run = in_mode(mode, functional.cross_entropy)
    run(noise(5, 4), LABELS)
    with pytest.raises(IndexError, match=f"target {label} is out of range for 4 classes"):
        run(noise(5, 4), np.where(LABELS == 3, label, LABELS))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: functional.cross_entropy(noise(5, 4), LABELS * 1.0), "classes must be integers"),
        (lambda: functional.cross_entropy(noise(5, 4), LABELS[:, None]), r"shape \(5,\), not \(5, 1\)"),
        (lambda: functional.cross_entropy(noise(5, 4), LABELS, WEIGHT[:3]), "each of 4 classes"),
        (lambda: functional.mse_loss(noise(5, 1), noise(5)), r"\(5, 1\), and a target of \(5,\)"),
        (lambda: nn.MSELoss(reduction="all"), "one of 'mean', 'sum', 'none'"),
    ],
)
def test_bad_input_names_its_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
