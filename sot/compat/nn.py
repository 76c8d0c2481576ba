"""The layers whose PyTorch convention differs from that of `sot.nn`."""

from __future__ import annotations

from typing import Any

import numpy as np

from sot.nn import activations, dense, functional

__all__ = ["Embedding", "Softmax"]


class Softmax(activations.Softmax):
    """With no `dim`, it is over axis 0 of a 0-d, 1-d or 3-d input, and over axis 1 of any other."""

    def forward(self, input: Any) -> Any:
        implied = 0 if input.ndim in (0, 1, 3) else 1
        return functional.softmax(input, implied if self.dim is None else self.dim)


class Embedding(dense.Embedding):
    """A negative index is an error."""

    def forward(self, input: Any) -> Any:
        output = functional.embedding(input, self.weight, self.padding_idx)
        if np.any(np.less(input, 0)):
            raise IndexError(f"index {np.min(input)} is out of range for {self.num_embeddings} embeddings")
        return output
