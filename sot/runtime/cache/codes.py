"""What a driver knows of one code object."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from opcodes import UNBOUND, DecodedProgram, decode
from sot.runtime.cache.sites import Site
from sot.runtime.options import Options
from sot.runtime.policy.calls import CallJudge
from sot.runtime.policy.state import Policy
from sot.variables.binding import binder, parameter_count

_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class CodeCache:
    def __init__(self, code: CodeType, options: Options, policy: Policy, on_call: Callable[[Any], Any]) -> None:
        self.program: DecodedProgram = decode(code)
        self.options, self.policy, self.account, self.on_call = options, policy, policy.account, on_call
        self.sites: dict[int, Site] = {}
        self.ends_with_loops = False  # Whether the graphs of new sites end where the frame leaves its loops.
        self.start = self.site(0)
        self.arity = -1 if code.co_flags & _STARRED or code.co_kwonlyargcount else code.co_argcount
        self.blanks = (UNBOUND,) * (len(self.program.slot_names) - parameter_count(code) - len(code.co_freevars))
        self.is_refused = False  # Whether it has no translation and will get none.
        self.calls = CallJudge(self.start.location)
        self.loop_contests = policy.watch.contests.setdefault(id(code), {})
        self._binder: Any = None

    def site(self, pc: int) -> Site:
        if (known := self.sites.get(pc)) is not None:
            return known
        made = Site(self.program, pc, self.options, self.policy)
        made.profile.on_call, made.profile.ends_with_loops = self.on_call, self.ends_with_loops
        return self.sites.setdefault(pc, made)

    def state(self, function: FunctionType, args: tuple[object, ...], kwargs: dict[str, Any]) -> list[Any] | None:
        """None if the arguments do not fit."""
        if len(args) == self.arity and not kwargs:
            return [*args, *self.blanks, *(function.__closure__ or ())]
        if self._binder is None:
            self._binder = binder(self.program.code, None, None).__code__
        # Made for each call: closures share their code but not their defaults, which must not be kept alive here.
        bind = FunctionType(self._binder, {}, None, function.__defaults__)
        bind.__kwdefaults__ = function.__kwdefaults__
        try:
            return [*bind(*args, **kwargs), *self.blanks, *(function.__closure__ or ())]
        except TypeError:
            return None
