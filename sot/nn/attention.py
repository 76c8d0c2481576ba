"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sot.nn import arguments, functional
from sot.nn.dense import Linear
from sot.nn.layer import Layer
from sot.nn.weights import new_weight


def _projection(outputs: int, inputs: int, dtype: DTypeLike) -> Any:
    return new_weight((outputs, inputs), dtype, uniform=math.sqrt(6 / (outputs + inputs)))


class MultiheadAttention(Layer):
    """Inputs are `(length, batch, features)`, or `(batch, length, features)` with `batch_first`, or have no batch."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.embed_dim, self.num_heads = (
            arguments.count("embed_dim", embed_dim),
            arguments.count("num_heads", num_heads),
        )
        if embed_dim % num_heads:
            raise ValueError(f"num_heads={num_heads} must divide embed_dim={embed_dim}")
        self.kdim = embed_dim if kdim is None else arguments.count("kdim", kdim)
        self.vdim = embed_dim if vdim is None else arguments.count("vdim", vdim)
        self.dropout, self.batch_first = arguments.probability("dropout", dropout), batch_first
        is_packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = _projection(3 * embed_dim, embed_dim, dtype) if is_packed else None
        self.q_proj_weight = None if is_packed else _projection(embed_dim, embed_dim, dtype)
        self.k_proj_weight = None if is_packed else _projection(embed_dim, self.kdim, dtype)
        self.v_proj_weight = None if is_packed else _projection(embed_dim, self.vdim, dtype)
        self.in_proj_bias = new_weight((3 * embed_dim,), dtype) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype)
        if self.out_proj.bias is not None:
            self.out_proj.bias[...] = 0

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Any, Any]:
        """The output, and the attention weights or None. A mask is True where it forbids, or is added to the scores."""
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim or key.shape[:-1] != value.shape[:-1]:
            raise ValueError(f"a query {query.shape}, key {key.shape} and value {value.shape} do not go together")
        q = self._heads(query, self.q_proj_weight, 0)
        k, v = self._heads(key, self.k_proj_weight, 1), self._heads(value, self.v_proj_weight, 2)
        if q.shape[0] != k.shape[0]:
            raise ValueError(f"a query {query.shape} and key {key.shape} differ in their batch size")
        if is_causal and attn_mask is None:
            attn_mask = np.arange(k.shape[2]) > np.arange(q.shape[2])[:, None]
        weights = functional.attention_weights(q, k, _bias(q, k.shape[2], attn_mask, key_padding_mask, query.ndim == 3))
        if self.training:
            weights = functional.dropout(weights, self.dropout)
        is_length_first = query.ndim == 3 and not self.batch_first
        joined = np.transpose(weights @ v, (2, 0, 1, 3) if is_length_first else (0, 2, 1, 3))
        output = functional.linear(joined.reshape(query.shape), self.out_proj.weight, self.out_proj.bias)
        if not need_weights:
            return output, None
        if average_attn_weights:
            weights = np.mean(weights, axis=1)
        return output, weights if query.ndim == 3 else weights[0]

    def _heads(self, input: Any, weight: object, part: int) -> Any:
        """The projected input, as `(batch, head, length, features)`."""
        rows = slice(part * self.embed_dim, (part + 1) * self.embed_dim)
        if self.in_proj_weight is not None:
            weight = self.in_proj_weight[rows]
        projected = functional.linear(input, weight, None if self.in_proj_bias is None else self.in_proj_bias[rows])
        split = projected.reshape(*input.shape[:-1], self.num_heads, self.embed_dim // self.num_heads)
        if input.ndim == 2:
            return np.transpose(split[None], (0, 2, 1, 3))
        return np.transpose(split, (0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3))


def _additive(name: str, mask: Any, dtype: Any) -> Any:
    if mask.dtype.kind not in "bf":
        raise TypeError(f"{name} must hold bools or floats, not {mask.dtype}")
    return (np.where(mask, -np.inf, 0.0) if mask.dtype.kind == "b" else mask).astype(dtype)


def _bias(q: Any, keys: int, attn_mask: Any, key_padding_mask: Any, is_batched: bool) -> Any:
    batch, heads, queries, _ = q.shape
    bias = None
    if attn_mask is not None:
        wanted = (queries, keys) if attn_mask.ndim == 2 else (batch * heads, queries, keys)
        if attn_mask.shape != wanted:
            raise ValueError(f"attn_mask must have the shape {wanted}, not {attn_mask.shape}")
        bias = _additive("attn_mask", attn_mask, q.dtype)
        bias = bias if attn_mask.ndim == 2 else bias.reshape(batch, heads, queries, keys)
    if key_padding_mask is not None:
        expected = (batch, keys) if is_batched else (keys,)
        if key_padding_mask.shape != expected:
            raise ValueError(f"key_padding_mask must have the shape {expected}, not {key_padding_mask.shape}")
        padding = _additive("key_padding_mask", key_padding_mask, q.dtype).reshape(batch, 1, 1, keys)
        bias = padding if bias is None else bias + padding
    return bias
