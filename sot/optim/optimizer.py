"""What every optimiser has: its parameters, its options, a step and a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from sot.nn import checkpoints
from sot.nn.checkpoints import CheckpointError
from sot.nn.layer import Array, first_positions
from sot.optim.layouts import Parameter, layout_of, paired, parameters_in

Options: TypeAlias = Mapping[str, Any]
_SWITCHES = ("momentum", "dampening", "weight_decay")
_LATER_OPTIONS = ("maximize", "decoupled_weight_decay")  # Checkpoints of older PyTorch releases lack these.


def require_not_negative(options: Options, *names: str) -> None:
    for name in names:
        if not options[name] >= 0:
            raise ValueError(f"{name} must be at least 0, not {options[name]}")


class Optimizer:
    """Trains a layer, an array, or lists, tuples, dicts and dataclasses of them, by writing to their arrays.

    The options are `param_groups[0]`, as in PyTorch, and may be changed between steps.
    """

    def __init__(self, model: object, options: dict[str, Any]) -> None:
        self._check(options)
        # A trace takes an int as a constant and a float as data, so an option that is off leaves no branch behind.
        self.param_groups = [{name: 0 if name in _SWITCHES and not x else x for name, x in options.items()}]
        self._is_flat = isinstance(model, Iterator)  # As `layer.parameters()` is.
        self._layout = layout_of(list(model) if isinstance(model, Iterator) else model)
        self._parameters = tuple(parameters_in(self._layout))
        if not self._parameters:
            raise ValueError("the model has no arrays to train")
        if len(set(first_positions([parameter.array for parameter in self._parameters]))) < len(self._parameters):
            raise ValueError("an array appears twice in the model: give it once, or put what shares it in one layer")
        for parameter in self._parameters:  # Now, so that the first step is the same code as all later ones.
            for name in self._buffer_names(options):
                parameter.buffer(name)

    def _check(self, options: Options) -> None:
        raise NotImplementedError

    def _buffer_names(self, options: Options) -> tuple[str, ...]:
        raise NotImplementedError

    def _update(self, parameter: Parameter, gradient: Array, options: Options) -> None:
        raise NotImplementedError

    @property
    def lr(self) -> float:
        return float(self.param_groups[0]["lr"])

    @lr.setter
    def lr(self, value: float) -> None:
        require_not_negative({"lr": value}, "lr")
        self.param_groups[0]["lr"] = value

    def step(self, gradients: object) -> None:
        """Update the model by what `sot.grad` gives for it. If the gradients do not fit, nothing changes."""
        if self._is_flat and isinstance(gradients, dict):
            gradients = list(gradients.values())
        options = self.param_groups[0]
        for parameter, gradient in paired(self._layout, gradients):
            self._update(parameter, -gradient if options["maximize"] else gradient, options)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the options and the state, in PyTorch's format."""
        state = {
            position: {"step": each.steps.copy(), **{name: array.copy() for name, array in each.buffers.items()}}
            for position, each in enumerate(self._parameters)
            if each.steps
        }
        return {"state": state, "param_groups": [{**self.param_groups[0], "params": [*range(len(self._parameters))]}]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take the options and the state from a checkpoint, ours or PyTorch's. If it does not fit, nothing changes."""
        group = self._stored_group(state_dict)
        options = {name: group.get(name, value) for name, value in self.param_groups[0].items()}
        self._check(options)
        restored = [Parameter(each.label, each.array) for each in self._parameters]
        arrays: dict[str, Array] = {}
        stored: dict[str, object] = {}
        for position, each in zip(group["params"], restored, strict=True):
            own = {"step": each.steps, **{name: each.buffer(name) for name in self._buffer_names(options)}}
            if state := {name: x for name, x in state_dict["state"].get(position, {}).items() if x is not None}:
                state.setdefault("step", np.ones((), np.int64))  # PyTorch's SGD does not count its steps.
                arrays |= {f"{name} of model{each.label}": array for name, array in own.items()}
                stored |= {f"{name} of model{each.label}": state[name] for name in own if name in state}
        checkpoints.load(type(self).__name__, arrays, stored, strict=True)
        self.param_groups[0].update(options)
        for parameter, each in zip(self._parameters, restored, strict=True):
            parameter.steps, parameter.buffers = each.steps, each.buffers

    def _stored_group(self, state_dict: Mapping[str, Any]) -> Options:
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"an optimiser's checkpoint is a dict, not a {type(state_dict).__name__}")
        groups, count = state_dict.get("param_groups", ()), len(self._parameters)
        if "state" not in state_dict or len(groups) != 1:
            fault = "it needs `state`, and one group in `param_groups`"
        elif len(groups[0].get("params", ())) != count:
            fault = f"it has {len(groups[0].get('params', ()))} parameters, and the model {count}"
        elif missing := [name for name in self.param_groups[0] if name not in (*groups[0], *_LATER_OPTIONS)]:
            fault = f"it lacks the options {', '.join(missing)}"
        else:
            return dict(groups[0])
        raise CheckpointError(f"the checkpoint does not fit this {type(self).__name__}, which is unchanged: {fault}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={x!r}' for name, x in self.param_groups[0].items())})"
