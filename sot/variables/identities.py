"""Objects made in the trace as keys, and their `id`, which exists only once they do."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sot.variables.base import Composite, Mutable, Variable

if TYPE_CHECKING:
    from sot.variables.rebuild import Rebuilder


class IdentityVariable(Composite):
    """`id` of the child."""

    cls = int

    def rebuild(self, out: Rebuilder) -> str:
        return out.assign(out.call(id, out.items(self.children)))


@dataclass(frozen=True)
class LocalKey:
    """The object itself, or its `id`. No container from before the trace can hold it."""

    owner: Mutable
    is_number: bool = False

    def __post_init__(self) -> None:
        self.owner.is_key = True

    @property
    def variable(self) -> Variable:
        return IdentityVariable([self.owner]) if self.is_number else self.owner


def local_keys(key: Any) -> Iterator[LocalKey]:
    if type(key) is LocalKey:
        yield key
    elif type(key) is tuple or type(key) is frozenset:
        for part in key:
            yield from local_keys(part)


def is_local(key: Hashable) -> bool:
    return any(local_keys(key))
