"""At run time: lets a derivative's call start again, without repeating its effects.

What a foreign call gives is known only once it has run. If the graph expected something else, it is traced anew. The
next attempt then gets the results of the calls that were already made, and the arrays and generators as they were.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sot.ir.types import Array


Changed: TypeAlias = "Array | np.random.Generator | np.random.RandomState | type[np.errstate]"


class Attempts:
    def __init__(self) -> None:
        self._results: list[object] = []
        self._position = 0
        self._undo: list[Callable[[], object]] = []

    def start_again(self) -> None:
        while self._undo:
            self._undo.pop()()
        self._position = 0

    def once(self, function: Callable[..., object], operands: tuple[object, ...]) -> object:
        self._position += 1
        if self._position <= len(self._results):
            return _own(self._results[self._position - 1])
        self._results.append(None)
        result = function(*operands)
        self._results[self._position - 1] = _own(result)
        return result

    def remember(self, changed: Changed) -> None:
        if isinstance(changed, np.ndarray):
            elements = changed.copy()
            self._undo.append(lambda: np.copyto(changed, elements))
        elif isinstance(changed, type):
            modes = np.geterr()
            self._undo.append(lambda: np.seterr(**modes))
        elif isinstance(changed, np.random.Generator):
            bits, state = changed.bit_generator, changed.bit_generator.state
            self._undo.append(lambda: setattr(bits, "state", state))
        else:
            legacy = changed.get_state(legacy=False)
            self._undo.append(lambda: changed.set_state(legacy))


def _own(result: object) -> object:
    """The graph may write to an array that was made for it."""
    return result.copy("K") if type(result) is np.ndarray and result.base is None and result.flags.writeable else result


current: contextvars.ContextVar[Attempts] = contextvars.ContextVar("attempts")


def once(function: Callable[..., object], *operands: object) -> object:
    return current.get().once(function, operands)


def remember(*changed: Changed) -> None:
    for each in changed:
        current.get().remember(each)
