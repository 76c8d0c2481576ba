"""What `sot.gradients` asks of the tracer. These bodies are what happens where CPython runs them instead."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias, TypeVar

from sot.autodiff.errors import refusal
from sot.ir.graph import Graph, Location

T = TypeVar("T")
Leaf: TypeAlias = Any
"""A real or a complex number, or an array of them."""


@dataclass(frozen=True)
class Abandoned:
    """What a span is to CPython, once the graph has been left inside it."""

    where: Location | None
    reason: str
    remedy: str


class Residuals:
    """What a pullback's reverse sweep reads. `sweep` has its graph, and then the code for that too."""

    def __init__(self, sweep: list[Graph | Callable[..., tuple[Leaf, ...]]], *values: object) -> None:
        self.sweep, self.values = sweep, values


def begin() -> Abandoned | None:
    """Opens a span. Outside a trace there is none."""
    return None


def seed(span: Abandoned, leaf: Leaf) -> Leaf:
    return leaf


def call_within(function: Callable[..., T], args: Sequence[object], kwargs: Mapping[str, object]) -> T:
    """The tracer knows that it is inside a span by this function's frame."""
    return function(*args, **kwargs)


def end(span: Abandoned, mode: str, outputs: Sequence[Leaf], tangents: Sequence[Leaf] = ()) -> Any:
    """Closes the span, and gives a list of what `sot.autodiff.markers.Mode` says."""
    abandon(span)


def abandon(span: Abandoned) -> NoReturn:
    raise refusal(span.where, span.reason, span.remedy)


def pull_in_graph(residuals: Residuals, cotangents: Sequence[Leaf]) -> list[Leaf] | None:
    """None unless the same graph has made the residuals."""
    return None


def detach(leaf: Leaf) -> Leaf:
    return leaf


def is_same(first: object, second: object) -> bool:
    """As `is`. While tracing, it is true only where that is plain to see."""
    return first is second


def open_rules(custom: object) -> int:
    """How many of the spans that are open have yet to apply this custom derivative."""
    return 0


def apply_rule(custom: object, function: Callable[..., T], args: Sequence[object]) -> T:
    """The tracer knows by this function's frame that it is inside the derivative's own forward function."""
    return function(*args)


def attach(
    name: str, inputs: Sequence[Leaf], outputs: Sequence[Leaf], backward: Callable[..., list[Leaf]]
) -> list[Leaf]:
    """The outputs, whose derivative is `backward`: from a list of their cotangents to one for the inputs."""
    return list(outputs)


def is_traced() -> bool:
    return False


def call_underived(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """The tracer knows by this function's frame to leave aside the derivative that the function is registered with."""
    return function(*args, **kwargs)


def detach_declared(value: Any, flags: Any) -> Any:
    """Detaches the leaves whose flags are true, in a nest like that of an `input_spec`."""
    if isinstance(flags, dict):
        return {key: detach_declared(part, flags.get(key, False)) for key, part in value.items()}
    if isinstance(flags, tuple):
        parts = [detach_declared(part, flag) for part, flag in zip(value, flags, strict=True)]
        return parts if isinstance(value, list) else tuple.__new__(type(value), tuple(parts))
    return detach(value) if flags else value


def is_differentiating() -> bool:
    return False


def is_always_int(value: object) -> bool:
    """While tracing, it is false for a value that is a float on other paths."""
    return type(value) is int


def items_of(sequence: Sequence[T]) -> tuple[T, ...]:
    """While tracing, even a long list of numbers is read item by item."""
    return tuple(sequence)


def stepped(iterable: Iterable[object]) -> Iterator[object]:
    """Goes through a library's iterable by calls, each of which can be a foreign call."""
    iterator = iter(iterable)
    while (item := next(iterator, _End)) is not _End:
        yield item


class _End:
    pass
