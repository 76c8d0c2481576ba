"""Reads the arguments of layers, with errors that name them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

PairLike: TypeAlias = int | Sequence[int]


def setting(value: int) -> int:
    """The value. A trace makes a constant of it, because it is part of a model's structure."""
    return value


def count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = setting(int(value))
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return number


def both(name: str, value: object) -> tuple[Any, Any]:
    """For the height and the width."""
    if not isinstance(value, (tuple, list)):
        return value, value
    if len(value) not in (1, 2):
        raise ValueError(f"{name} must be one integer or two, not {value!r}")
    return value[0], value[-1]


def pair(name: str, value: PairLike, least: int = 1) -> tuple[int, int]:
    down, along = both(name, value)
    return count(name, down, least), count(name, along, least)


def shape(name: str, value: int | Sequence[int]) -> tuple[int, ...]:
    return tuple([count(name, size) for size in (value if isinstance(value, (tuple, list)) else (value,))])


def probability(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}")
    return value


def choice(name: str, value: str, valid: tuple[str, ...]) -> str:
    if value not in valid:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, valid))}, not {value!r}")
    return value
