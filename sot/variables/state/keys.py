"""Objects made in the trace as keys of dicts and members of sets, where other keys are real values."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from sot.variables.base import Mutable, Variable


@dataclass(frozen=True)
class LocalKey:
    """Stands for `variable`, which is `owner` itself or its `id`. No container from before the trace can hold it."""

    owner: Mutable
    variable: Variable = field(compare=False)
    is_number: bool = False

    def __post_init__(self) -> None:
        self.owner.is_key = True


def local_keys(key: Hashable) -> Iterator[LocalKey]:
    """Those that a key is, or that it holds."""
    if type(key) is LocalKey:
        yield key
    elif type(key) is tuple or type(key) is frozenset:
        for part in key:
            yield from local_keys(part)
