"""Optimisers with PyTorch's options and checkpoints. They are plain NumPy, so a trace follows a step like any code."""

from sot.optim.adam import Adam, AdamW
from sot.optim.optimizer import Optimizer
from sot.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
