"""Finds the arrays of a model, and the gradient of each in a structure of the same layout."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, TypeAlias

import numpy as np

from sot.gradients.trees import children
from sot.nn.layer import Array, Layer


class Parameter:
    """An array to train, and what an optimiser remembers about it."""

    def __init__(self, label: str, array: Array) -> None:
        self.label, self.array = label, array
        self.steps = np.zeros((), np.int64)  # An array, so that a compiled loop counts in place.
        self.buffers: dict[str, Array] = {}

    def new_buffer(self) -> Array:
        """At least float32, since the squares of gradients vanish in float16."""
        return np.zeros_like(self.array, np.promote_types(self.array.dtype, np.float32))

    def buffer(self, name: str) -> Array:
        if name not in self.buffers:
            self.buffers[name] = self.new_buffer()
        return self.buffers[name]


Layout: TypeAlias = "Parameter | dict[Hashable, Layout] | None"
"""The parts of a container by key, position or field. None stands for what is not trained."""


def layout_of(model: Any, label: str = "") -> Layout:
    if isinstance(model, np.ndarray):
        if model.dtype.kind != "f":
            raise TypeError(f"model{label} holds {model.dtype}, and only floating-point arrays can be trained")
        try:
            model[...] = model  # A trace can follow a write, and cannot read `flags`.
        except ValueError:
            raise ValueError(f"model{label} is read-only, so it cannot be updated in place") from None
        return Parameter(label, model)
    if model is None or isinstance(model, (int, str)):
        return None
    if (parts := children(model)) is not None:
        if isinstance(model, Layer):
            parts = {key: array if array.dtype.kind in "fc" else None for key, array in parts.items()}
        return {key: layout_of(part, f"{label}[{key!r}]") for key, part in parts.items()}
    raise TypeError(
        f"model{label} is a {type(model).__name__}, which cannot be updated in place: "
        "use a layer, an array (np.array(x) for a number), or lists, tuples, dicts and dataclasses of them"
    )


def parameters_in(layout: Layout) -> Iterator[Parameter]:
    if isinstance(layout, Parameter):
        yield layout
    elif layout is not None:
        for part in layout.values():
            yield from parameters_in(part)


def paired(layout: Layout, gradients: Any) -> list[tuple[Parameter, Array]]:
    """Each parameter with its gradient. A gradient of None leaves out all below it, which freezes that part."""
    if layout is None or gradients is None:
        return []
    if isinstance(layout, Parameter):
        return [(layout, _checked(layout, gradients))]
    if (parts := children(gradients)) is None:
        raise TypeError(
            f"the gradients need the model's structure, and have a {type(gradients).__name__} for a container"
        )
    missing = [key for key, part in layout.items() if key not in parts and part is not None]
    unexpected = [key for key in parts if key not in layout]
    if missing or unexpected:
        raise ValueError(f"the gradients do not match the model: missing keys {missing}, unexpected keys {unexpected}")
    return [pair for key, part in layout.items() for pair in paired(part, parts.get(key))]


def _checked(parameter: Parameter, given: Any) -> Array:
    array, gradient = parameter.array, np.asarray(given)
    if gradient.dtype.kind not in "fiu":
        raise TypeError(f"gradients{parameter.label} must be an array of real numbers, and holds {gradient.dtype}")
    if gradient.shape != array.shape:
        raise ValueError(f"gradients{parameter.label} has the shape {gradient.shape}, and its parameter {array.shape}")
    return gradient.astype(np.promote_types(array.dtype, np.float32), copy=False)
