"""What is measured: a function with its arguments, and the registry of the built-in ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Function = Callable[..., Any]
Row = dict[str, Any]  # One program's figures, as they appear in the JSON. Times are in seconds.


@dataclass(frozen=True)
class Reference:
    """A related call that is timed beside a program."""

    function: Function
    args: tuple[Any, ...]
    captured: bool = False


@dataclass(frozen=True)
class Program:
    function: Function
    args: tuple[Any, ...]
    references: dict[str, Reference] = field(default_factory=dict)
    # The relative error in norm that a suite itself allows a program that amplifies rounding.
    norm_tolerance: float = 0.0
    # The arguments of calls that come first in real use, so that the timed code is for sizes that vary.
    earlier_calls: tuple[tuple[Any, ...], ...] = ()


@dataclass(frozen=True)
class Entry:
    """A built-in program. A scalable one's builder takes how many times the usual data to make."""

    group: str
    build: Callable[..., Program]
    scalable: bool


BUILT_IN: dict[str, Entry] = {}


def program(name: str, group: str, *, scalable: bool = True) -> Callable[[Function], Function]:
    """Register a function that builds a program."""

    def register(build: Callable[..., Program]) -> Callable[..., Program]:
        BUILT_IN[name] = Entry(group, build, scalable)
        return build

    return register
