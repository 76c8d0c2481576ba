"""The object that `symbolic_translate` returns."""

from __future__ import annotations

import copy
import functools
import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

from opcodes import intercept_calls
from sot import settings
from sot.report.journal import Journal
from sot.runtime import switches
from sot.runtime.driver import SUSPENDS, Driver
from sot.runtime.options import Options
from sot.runtime.translation import Outcomes, Translation
from sot.variables import libraries, polyfills

alive: weakref.WeakSet[Translated] = weakref.WeakSet()


class Runner:
    """Calls one callable through a driver. It knows its `Translated` only weakly, so that no cycle holds either."""

    def __init__(self, target: Any, options: Options, journal: Journal) -> None:
        self.target, self.journal, self.driver = target, journal, Driver(options, journal)
        self.function: FunctionType = polyfills.call  # type: ignore[assignment]
        self.leading: tuple[Any, ...] = (target,)
        if type(target) is FunctionType:
            self.function, self.leading = target, ()
        elif type(target) is MethodType and type(target.__func__) is FunctionType:
            self.function, self.leading = target.__func__, (target.__self__,)
        self.owner: Callable[[], Translated | None] = lambda: None
        self._installed: Translation | None = None
        self._intercepting: tuple[CodeType, FunctionType] | None = None
        self._on_call = _Interceptor(self.driver)

    def forget(self) -> None:
        self.driver.codes, self.driver.latest, self._installed = {}, None, None
        self.journal.clear()

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.slow(args, kwargs, 1)

    def slow(self, args: tuple[Any, ...], kwargs: dict[str, Any], uncounted: int) -> Any:
        self.journal.calls += uncounted
        function = self.function
        if switches.wants_plain() or libraries.is_disabled(function):
            if switches.is_watched():
                self.journal.add_note(
                    f"`{function.__qualname__}` ran plain, because a debugger or coverage tool is active"
                )
            return self.target(*args, **kwargs)
        if function.__code__.co_flags & SUSPENDS:
            return self._suspending(function)(*self.leading, *args, **kwargs)
        self.driver.latest = None
        result = self.driver.call(function, *self.leading, *args, **kwargs)
        latest = self.driver.latest
        if latest is not self._installed and latest is not None and latest.was_reused and not kwargs:
            self._install(latest, len(args))
        return result

    def _install(self, translation: Translation, count: int) -> None:
        """Let the next such call skip the driver."""
        owner, function = self.owner(), self.function
        code = self.driver.code(function.__code__)
        is_usual = count == code.arity and not self.leading and translation in code.start.translations
        if owner is None or not is_usual or translation.last is not None:
            return
        if translation.entry is None:
            runner: Any = weakref.ref(self)

            def slow(args: tuple[Any, ...], kwargs: dict[str, Any], uncounted: int) -> Any:
                return runner().slow(args, kwargs, uncounted)

            def go_on(outcome: Outcomes) -> Any:
                driver = runner().driver
                return driver.go_on(driver.code(real_code), outcome)

            real_code = function.__code__
            padding = (*code.blanks, *function.__closure__) if function.__closure__ else ()
            names = {"journal": self.journal, "slow": slow, "go_on": go_on}
            translation.entry = translation.make_entry(function, padding, names)
        self._installed, owner.__call__ = translation, translation.entry

    def _suspending(self, function: FunctionType) -> Callable[..., Any]:
        """A generator or coroutine runs in CPython, and what it calls runs translated."""
        if settings.disabled():
            return function
        if self._intercepting is None or self._intercepting[0] is not function.__code__:
            self._intercepting = function.__code__, intercept_calls(function, self._on_call)
            self.journal.add_note(
                f"`{function.__qualname__}` suspends, so CPython runs it; what it calls is translated"
            )
        made = self._intercepting[1]
        made.__defaults__, made.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return made


class _Interceptor:
    """Cached code objects hold it, so it must not keep the driver alive."""

    def __init__(self, driver: Driver) -> None:
        self._driver = weakref.ref(driver)

    def __call__(self, callee: Any) -> Any:
        driver = self._driver()
        return callee if driver is None else driver.translated(callee)


def _forwarded(name: str) -> property:
    return property(
        lambda self: getattr(self.__wrapped__, name), lambda self, value: setattr(self.__wrapped__, name, value)
    )


class Translated(libraries.Decorated):
    """`__call__` is a slot, so that a warm call goes straight to generated code, with no method of ours between."""

    __slots__ = ("__call__", "_options", "_runner")
    __call__: Callable[..., Any]

    __code__ = _forwarded("__code__")
    __defaults__ = _forwarded("__defaults__")
    __kwdefaults__ = _forwarded("__kwdefaults__")

    def __init__(self, target: Any, options: Options) -> None:
        is_function = type(target) in (FunctionType, MethodType)
        functools.update_wrapper(self, target, updated=functools.WRAPPER_UPDATES if is_function else ())
        self._options = options
        self._runner = Runner(target, options, Journal())
        self._runner.owner = weakref.ref(self)
        self.__call__ = self._runner.call
        alive.add(self)

    def _start_afresh(self) -> None:
        self._runner.forget()
        self.__call__ = self._runner.call

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = instance is not None and type(self.__wrapped__) is FunctionType
        return MethodType(self, instance) if binds else self

    def __getattr__(self, name: str) -> Any:
        if name in ("__wrapped__", "_runner", "_options"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return f"<translated {self.__wrapped__!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name where it has one, as a function is. Translations are made again on the other side."""
        name = vars(self).get("__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        is_importable = found is self and (self.__module__ != "__main__" or not _is_by_value(sys._getframe(1)))
        return name if is_importable else (Translated, (self.__wrapped__, self._options))

    def __copy__(self) -> Translated:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Translated:
        target = copy.deepcopy(self.__wrapped__, memo)
        return self if target is self.__wrapped__ else Translated(target, self._options)


def _is_by_value(caller: Any) -> bool:
    """`cloudpickle` sends what `__main__` defines by value, since the other process has another `__main__`."""
    return "cloudpickle" in caller.f_globals.get("__name__", "")
