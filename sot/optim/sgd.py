"""Stochastic gradient descent."""

from __future__ import annotations

from sot.nn.layer import Array
from sot.optim.layouts import Parameter
from sot.optim.optimizer import Optimizer, Options, require_not_negative


class SGD(Optimizer):
    """With momentum, the velocity starts as the first gradient, and the rate scales the step and not the velocity."""

    def __init__(
        self,
        model: object,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(model, {**options, "nesterov": nesterov, "maximize": maximize})

    def _check(self, options: Options) -> None:
        require_not_negative(options, "lr", "momentum", "weight_decay")
        if options["nesterov"] and (options["momentum"] == 0 or options["dampening"] != 0):
            raise ValueError("nesterov needs a momentum, and no dampening")

    def _buffer_names(self, options: Options) -> tuple[str, ...]:
        return ("momentum_buffer",) if options["momentum"] else ()

    def _update(self, parameter: Parameter, gradient: Array, options: Options) -> None:
        weight, momentum, dampening = parameter.array, options["momentum"], options["dampening"]
        if options["weight_decay"]:
            gradient = gradient + float(options["weight_decay"]) * weight
        if momentum:
            velocity = parameter.buffer("momentum_buffer")
            share = 1 - float(dampening) if dampening and parameter.steps else 1.0
            parameter.steps[...] += 1
            velocity[...] = float(momentum) * velocity + share * gradient
            gradient = gradient + float(momentum) * velocity if options["nesterov"] else velocity
        weight -= self.lr * gradient
