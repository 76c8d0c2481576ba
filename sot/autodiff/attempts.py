"""At run time: lets a derivative's call start again, without repeating its effects.

What a foreign call gives is known only once it has run. If the graph expected something else, it is traced anew. The
next attempt then gets the results of the calls that were already made, and the inputs as they were.
"""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Hashable, Sequence
from types import CellType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Restore: TypeAlias = Callable[[], object]


def _saved(changed: Any) -> Restore:
    """What puts an array, a generator, a container or an instance back as it is now. `np.errstate` is NumPy's modes."""
    if isinstance(changed, np.ndarray):
        return functools.partial(np.copyto, changed, changed.copy())
    if isinstance(changed, np.random.Generator):
        return functools.partial(setattr, changed.bit_generator, "state", changed.bit_generator.state)
    if isinstance(changed, np.random.RandomState):
        return functools.partial(changed.set_state, changed.get_state(legacy=False))
    if changed is np.errstate:
        return functools.partial(np.seterr, **np.geterr())
    if isinstance(changed, CellType):
        return functools.partial(setattr, changed, "cell_contents", changed.cell_contents)
    container = changed if isinstance(changed, list | dict | set) else vars(changed)
    return functools.partial(_refill, container, container.copy())


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(items)


def can_save(example: object) -> bool:
    return isinstance(example, list | dict | set | CellType) or (
        type(example).__dictoffset__ != 0 and not hasattr(type(example), "__slots__")
    )


class _Made(NamedTuple):
    """A foreign call: where in the code it is, its result, and what puts its operands as it left them."""

    site: Hashable
    result: object
    changes: Sequence[Restore]


class Attempts:
    def __init__(self) -> None:
        self._calls: list[_Made] = []
        self._position = 0
        self._undo: dict[int, Restore] = {}

    def start_again(self) -> None:
        for restore in self._undo.values():
            restore()
        self._position = 0

    def once(
        self, site: Hashable, function: Callable[..., object], operands: Sequence[object], is_output: bool
    ) -> object:
        position, self._position = self._position, self._position + 1
        if position < len(self._calls) and self._calls[position].site == site:
            for redo in self._calls[position].changes:
                redo()
            return _own(self._calls[position].result)
        result = function(*operands)
        changes = () if is_output else [_saved(each) for each in operands if id(each) in self._undo]
        self._calls[position:] = [_Made(site, _own(result), changes)]
        return result

    def remember(self, changed: object) -> None:
        self._undo[id(changed)] = _saved(changed)


def _own(result: object) -> object:
    """The graph may write to an array that was made for it."""
    return result.copy("K") if type(result) is np.ndarray and result.base is None and result.flags.writeable else result


current: contextvars.ContextVar[Attempts] = contextvars.ContextVar("attempts")


def once(site: Hashable, function: Callable[..., object], is_output: bool, *operands: object) -> object:
    return current.get().once(site, function, operands, is_output)


def remember(*changed: object) -> None:
    for each in changed:
        current.get().remember(each)
