"""What code that runs in CPython calls to have its callees translated."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Protocol


class Translator(Protocol):
    def may_intercept(self) -> bool: ...

    def translated(self, callee: object) -> object: ...


class Interceptor(list[None]):
    """Gives the translated form of a callee. Cached code objects hold it, so it must not keep the driver alive.

    It is switched off while it is empty, which CPython can test with no call.
    """

    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    def __init__(self, driver: Translator, make_heir: Callable[[], Translator]) -> None:
        super().__init__([None])
        self._driver, self._make_heir = weakref.ref(driver), make_heir
        self._heir: Translator | None = None

    def __call__(self, callee: object) -> object:
        driver = self._driver() or self._heir
        if driver is None:  # The generator has outlived its decorated function.
            driver = self._heir = self._make_heir()
        if not driver.may_intercept():
            self.clear()
        return driver.translated(callee)
