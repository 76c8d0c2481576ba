"""What the layers compute, as functions of their inputs and weights."""

from sot.nn.functional.activations import dropout, gelu, log_softmax, relu, silu, softmax
from sot.nn.functional.dense import attention_weights, embedding, flatten, linear
from sot.nn.functional.images import adaptive_avg_pool2d, adaptive_max_pool2d, avg_pool2d, conv2d, max_pool2d
from sot.nn.functional.losses import cross_entropy, mse_loss
from sot.nn.functional.normalisation import batch_norm, layer_norm, rms_norm

__all__ = [
    "adaptive_avg_pool2d",
    "adaptive_max_pool2d",
    "attention_weights",
    "avg_pool2d",
    "batch_norm",
    "conv2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "flatten",
    "gelu",
    "layer_norm",
    "linear",
    "log_softmax",
    "max_pool2d",
    "mse_loss",
    "relu",
    "rms_norm",
    "silu",
    "softmax",
]
