"""At run time: lets a derivative's call start again, without repeating its effects.

What a foreign call gives is known only once it has run. If the graph expected something else, it is traced anew. The
next attempt then gets the results of the calls that were already made, and the inputs as they were.
"""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from types import CellType
from typing import Any, TypeAlias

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


class Attempts:
    def __init__(self) -> None:
        self._calls: list[tuple[object, list[Restore]]] = []  # Each one's result, and what it left its operands as.
        self._position = 0
        self._undo: dict[int, Restore] = {}

    def start_again(self) -> None:
        for restore in self._undo.values():
            restore()
        self._position = 0

    def once(self, function: Callable[..., object], operands: tuple[object, ...], is_output: bool) -> object:
        self._position += 1
        if self._position <= len(self._calls):
            result, changes = self._calls[self._position - 1]
            for redo in changes:
                redo()
            return _own(result)
        self._calls.append(_NOTHING)
        result = function(*operands)
        changes = [] if is_output else [_saved(each) for each in operands if id(each) in self._undo]
        self._calls[self._position - 1] = (_own(result), changes) if changes or result is not None else _NOTHING
        return result

    def remember(self, changed: object) -> None:
        self._undo[id(changed)] = _saved(changed)


_NOTHING: tuple[object, list[Restore]] = None, []


def _own(result: object) -> object:
    """The graph may write to an array that was made for it."""
    return result.copy("K") if type(result) is np.ndarray and result.base is None and result.flags.writeable else result


current: contextvars.ContextVar[Attempts] = contextvars.ContextVar("attempts")


def once(function: Callable[..., object], is_output: bool, *operands: object) -> object:
    return current.get().once(function, operands, is_output)


def remember(*changed: object) -> None:
    for each in changed:
        current.get().remember(each)
