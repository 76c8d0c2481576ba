"""Predicts a call's result by making the call on small, made-up arguments. The graph checks it at run time."""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from guards import pass_on_interruption
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.graph import Value
from sot.ir.sizes import Expr
from sot.ops.arguments import leaves, like
from sot.ops.callouts.fake_inputs import Filling, StandIns
from sot.ops.callouts.plans import Complexity, plans, true_numbers
from sot.ops.callouts.results import describe_leaf, generalise, is_sequence
from sot.ops.callouts.trials import Numbers

_ENOUGH_TRIALS = 4


class _ThisThread:
    """Stands for a warning filter's pattern. `catch_warnings` would silence other threads, and reset `once` filters."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()

    def match(self, _text: str) -> bool:
        return threading.get_ident() == self.thread


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    entry = ("ignore", _ThisThread(), Warning, None, 0)
    filters.insert(0, entry)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(entry)


@dataclass
class Prediction:
    expected: Any
    changed: set[Value] = field(default_factory=set)  # The arrays that were seen to be written.


def _describe(value: Any, given: dict[Value, Any], inputs: list[Any], name: str) -> Any:
    if is_sequence(value):
        if type(value) is list and any(value is other for other in inputs):
            raise Unsupported(f"`{name}` gives back the list that it is given, which is not captured")
        return like(value, [_describe(part, given, inputs, name) for part in value])
    if isinstance(value, np.ndarray):
        for operand, stand_in in given.items():
            if value is stand_in:
                return operand
        if any(other is value or np.shares_memory(value, other) for other in inputs if type(other) is not list):
            raise Unsupported(f"`{name}` gives a view of another array, which is not captured")
        inputs.append(value)
    return describe_leaf(value, name)


def _pin(b: Builder, numbers: Numbers) -> None:
    for size in numbers:
        if isinstance(size, Expr):
            b.constant(size, "the size of a call-out's result")


def predict(
    b: Builder,
    function: Callable[..., Any],
    name: str,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    *,
    by_value: bool = False,
    complexity: Complexity = Complexity.PRODUCT,
) -> Prediction:
    stand_ins = StandIns(b, (list(args), dict(kwargs)))
    changed: set[Value] = set()
    errors: list[Exception] = []

    def rehearse(numbers: Numbers, filling: Filling) -> Any:
        made_args, made_kwargs = made = stand_ins.make(numbers, filling)
        before = {operand: array.tobytes() for operand, array in stand_ins.arrays.items()}
        returned = function(*made_args, **made_kwargs)
        changed.update(operand for operand, array in stand_ins.arrays.items() if array.tobytes() != before[operand])
        inputs: list[Any] = [x for x in leaves(made) if isinstance(x, np.ndarray)]
        inputs += [x for x in (*made_args, *made_kwargs.values()) if type(x) is list]
        return _describe(returned, stand_ins.arrays, inputs, name)

    with quietly():
        for trials in plans(stand_ins.sizes, complexity):
            for filling in (Filling.TAME, Filling.SHARES, Filling.ONES):
                seen = []
                try:
                    for numbers in trials:
                        seen.append(rehearse(numbers, filling))
                except Unsupported:
                    raise
                except Exception as error:
                    pass_on_interruption(error)
                    errors.append(error.with_traceback(None))
                if len(seen) >= min(len(trials), _ENOUGH_TRIALS):
                    if trials == [true_numbers(stand_ins.sizes)]:
                        _pin(b, trials[0])
                    return Prediction(generalise(seen, stand_ins.sizes, trials[: len(seen)], name, by_value), changed)
    if errors and all(isinstance(error, TypeError | np.exceptions.AxisError) for error in errors):
        raise WouldRaise
    if not errors:
        raise Unsupported(f"what `{name}` gives cannot be predicted without running it at full size")
    cause = f"on made-up arguments it raised {type(errors[0]).__name__}"
    raise Unsupported(f"what `{name}` gives cannot be predicted: {cause}")
