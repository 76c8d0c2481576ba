"""Layers that map features or indices to features."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sot.nn import arguments, functional
from sot.nn.layer import Layer
from sot.nn.weights import new_weight, weight_and_bias


class Linear(Layer):
    """`weight` is `(out_features, in_features)`."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dtype: DTypeLike = np.float32
    ) -> None:
        self.in_features = arguments.count("in_features", in_features)
        self.out_features = arguments.count("out_features", out_features)
        self.weight, self.bias = weight_and_bias((out_features, in_features), bias, dtype)

    def forward(self, input: Any) -> Any:
        return functional.linear(input, self.weight, self.bias)


class Embedding(Layer):
    """The row at `padding_idx` starts as zeros and has no gradient. A negative index counts from the end."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, *, dtype: DTypeLike = np.float32
    ) -> None:
        self.num_embeddings = arguments.count("num_embeddings", num_embeddings)
        self.embedding_dim = arguments.count("embedding_dim", embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(f"padding_idx {padding_idx} is out of range for {num_embeddings} embeddings")
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.weight = new_weight((num_embeddings, embedding_dim), dtype, normal=1.0)
        if padding_idx is not None:
            self.weight[padding_idx] = 0

    def forward(self, input: Any) -> Any:
        return functional.embedding(input, self.weight, self.padding_idx)


class Flatten(Layer):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Any) -> Any:
        return functional.flatten(input, self.start_dim, self.end_dim)
