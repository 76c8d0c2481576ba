"""Losses, with PyTorch's options."""

from __future__ import annotations

from typing import Any

import numpy as np

from sot.nn import arguments
from sot.nn.functional.activations import log_softmax
from sot.nn.functional.precision import narrowed, widened

REDUCTIONS = ("mean", "sum", "none")


def _reduced(losses: Any, reduction: str, weights: Any = None) -> Any:
    """A mean is over the sum of the weights, if the losses have been weighted."""
    if arguments.choice("reduction", reduction, REDUCTIONS) == "none":
        return losses
    if reduction == "sum":
        return np.sum(losses)
    return np.mean(losses) if weights is None else np.sum(losses) / np.sum(weights)


def mse_loss(input: Any, target: Any, *, reduction: str = "mean", weight: Any = None) -> Any:
    """The squared differences. A target that would make the input broadcast is refused, since that is seldom meant."""
    errors = widened(input) - widened(target)
    if np.shape(errors) != np.shape(input):
        raise ValueError(f"mse_loss got an input of the shape {np.shape(input)}, and a target of {np.shape(target)}")
    if weight is not None and np.shape(weight) != np.shape(input):
        raise ValueError(f"mse_loss needs weights of the input's shape {np.shape(input)}, not {np.shape(weight)}")
    losses = errors * errors if weight is None else errors * errors * weight
    return narrowed(_reduced(losses, reduction, widened(weight)), input, target, weight)


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """`input` holds scores, with the classes on axis 1, or on its only axis. `weight` has an entry for each class.

    `target` holds either a class for each position, or probabilities in the input's shape.
    """
    target = np.asarray(target) if isinstance(target, (int, list, tuple)) else target
    if input.ndim == 0 or input.dtype.kind != "f" or target.dtype.kind not in "iuf":
        given = f"{input.dtype} of the shape {input.shape}, and {target.dtype}"
        raise TypeError(f"cross_entropy needs floating-point scores, and classes or probabilities, not {given}")
    axis, smoothing = min(input.ndim - 1, 1), arguments.probability("label_smoothing", label_smoothing)
    classes, has_classes = input.shape[axis], target.dtype.kind != "f"
    wanted = input.shape[:axis] + input.shape[axis + 1 :] if has_classes else input.shape
    if target.shape != wanted:
        kind = "integer classes" if has_classes else "probabilities (classes must be integers)"
        raise ValueError(f"scores of the shape {input.shape} need {kind} of the shape {wanted}, not {target.shape}")
    if weight is not None and weight.shape != (classes,):
        raise ValueError(f"cross_entropy needs a weight for each of {classes} classes, not the shape {weight.shape}")
    surprises, by_class = -log_softmax(widened(input), axis), (-1,) + (1,) * (input.ndim - axis - 1)
    if weight is not None:
        surprises = surprises * weight.reshape(by_class)
    if not has_classes:
        shares = widened(target) * (1 - smoothing) + smoothing / classes
        return narrowed(_reduced(np.sum(surprises * shares, axis=axis), reduction), input, target, weight)

    is_counted = target != ignore_index
    labels = np.where(is_counted, target, 0)
    if np.any(is_outside := (labels < 0) | (labels >= classes)):
        raise IndexError(f"the target {labels[is_outside][0]} is out of range for {classes} classes")
    is_chosen = np.expand_dims(labels, axis) == np.arange(classes).reshape(by_class)
    losses = np.sum(np.where(is_chosen, surprises, 0), axis=axis)
    if smoothing:
        losses = losses * (1 - smoothing) + np.mean(surprises, axis=axis) * smoothing
    counts = np.where(is_counted, 1 if weight is None else np.take(weight, labels), 0).astype(losses.dtype)
    return narrowed(_reduced(np.where(is_counted, losses, 0), reduction, counts), input, weight)
