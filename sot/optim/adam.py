"""Adam, and its form with decoupled weight decay."""

from __future__ import annotations

import math

import numpy as np

from sot.nn.layer import Array
from sot.optim.layouts import Parameter
from sot.optim.optimizer import Optimizer, Options, require_not_negative


class Adam(Optimizer):
    """Steps by the running mean of the gradient, over the root of the running mean of its square."""

    def __init__(
        self,
        model: object,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad}
        super().__init__(model, {**options, "maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay})

    def _check(self, options: Options) -> None:
        require_not_negative(options, "lr", "eps", "weight_decay")
        betas = options["betas"]
        if not isinstance(betas, (tuple, list)) or len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers, each at least 0 and below 1, not {betas!r}")

    def _buffer_names(self, options: Options) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq") if options["amsgrad"] else ("exp_avg", "exp_avg_sq")

    def _update(self, parameter: Parameter, gradient: Array, options: Options) -> None:
        weight, mean, square = parameter.array, parameter.buffer("exp_avg"), parameter.buffer("exp_avg_sq")
        (beta1, beta2), decay = map(float, options["betas"]), options["weight_decay"]
        parameter.steps[...] += 1
        steps, eps = float(parameter.steps), float(options["eps"])
        # Both means start at zero, and so are too small by a factor that is known.
        rate, correction = self.lr / (1 - beta1**steps), 1 / math.sqrt(1 - beta2**steps)
        if decay and options["decoupled_weight_decay"]:
            weight *= 1 - self.lr * float(decay)
        elif decay:
            gradient = gradient + float(decay) * weight
        mean += (1 - beta1) * (gradient - mean)
        square[...] = beta2 * square + (1 - beta2) * gradient * gradient
        if options["amsgrad"]:
            highest = parameter.buffer("max_exp_avg_sq")
            square = np.maximum(highest, square, out=highest)
        weight -= rate * mean / (np.sqrt(square) * correction + eps)


class AdamW(Adam):
    """Its weight decay shrinks the weights directly, and is no part of the gradient."""

    def __init__(
        self,
        model: object,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(model, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True)
