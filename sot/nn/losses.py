"""The losses as layers."""

from __future__ import annotations

from typing import Any

from sot.nn import arguments, functional
from sot.nn.functional.losses import REDUCTIONS
from sot.nn.layer import Array, Buffer, Layer


class MSELoss(Layer):
    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = arguments.choice("reduction", reduction, REDUCTIONS)

    def forward(self, input: Any, target: Any) -> Any:
        return functional.mse_loss(input, target, reduction=self.reduction)


class CrossEntropyLoss(Layer):
    def __init__(
        self,
        weight: Array | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        self.weight, self.ignore_index = Buffer(weight), ignore_index
        self.reduction = arguments.choice("reduction", reduction, REDUCTIONS)
        self.label_smoothing = arguments.probability("label_smoothing", label_smoothing)

    def forward(self, input: Any, target: Any) -> Any:
        return functional.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )
