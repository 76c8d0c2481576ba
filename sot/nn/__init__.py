"""Layers on NumPy arrays, with PyTorch's argument names, weight names and layouts."""

from sot.nn import functional
from sot.nn.activations import GELU, Dropout, ReLU, SiLU, Softmax
from sot.nn.attention import MultiheadAttention
from sot.nn.checkpoints import CheckpointError
from sot.nn.containers import LayerList, Sequential
from sot.nn.convolution import Conv2d
from sot.nn.dense import Embedding, Flatten, Linear
from sot.nn.layer import Buffer, HookHandle, Layer
from sot.nn.losses import CrossEntropyLoss, MSELoss
from sot.nn.normalisation import BatchNorm2d, LayerNorm, RMSNorm
from sot.nn.pooling import AdaptiveAvgPool2d, AdaptiveMaxPool2d, AvgPool2d, MaxPool2d

__all__ = [
    "GELU",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool2d",
    "AvgPool2d",
    "BatchNorm2d",
    "Buffer",
    "CheckpointError",
    "Conv2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "HookHandle",
    "Layer",
    "LayerList",
    "LayerNorm",
    "Linear",
    "MSELoss",
    "MaxPool2d",
    "MultiheadAttention",
    "RMSNorm",
    "ReLU",
    "Sequential",
    "SiLU",
    "Softmax",
    "functional",
]
