"""Layers with no weights that keep their input's shape."""

from __future__ import annotations

from typing import Any

from sot.nn import arguments, functional
from sot.nn.functional.activations import APPROXIMATIONS
from sot.nn.layer import Layer


class ReLU(Layer):
    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Any) -> Any:
        return functional.relu(input, self.inplace)


class SiLU(Layer):
    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Any) -> Any:
        return functional.silu(input, self.inplace)


class GELU(Layer):
    def __init__(self, approximate: str = "none") -> None:
        self.approximate = arguments.choice("approximate", approximate, APPROXIMATIONS)

    def forward(self, input: Any) -> Any:
        return functional.gelu(input, self.approximate)


class Softmax(Layer):
    """Over the last axis, unless `dim` names another."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: Any) -> Any:
        return functional.softmax(input, -1 if self.dim is None else self.dim)


class Dropout(Layer):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = arguments.probability("p", p), inplace

    def forward(self, input: Any) -> Any:
        return functional.dropout(input, self.p, self.training, self.inplace)
