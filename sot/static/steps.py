"""One recorded operation of a program."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sot.ir.graph import Location


class Form(enum.Enum):
    CALL = enum.auto()  # `target(*args, **kwargs)`
    METHOD = enum.auto()  # `args[0].target(*args[1:], **kwargs)`
    ATTRIBUTE = enum.auto()  # `args[0].target`
    UPDATE = enum.auto()  # A copy of `args[0]`, after `target(copy, *args[1:])` has changed it.


@dataclass(eq=False)
class Statement:
    """`args`, `kwargs` and `results` are nests of variables and constants.

    `copies`: the target may write to its arguments, so it is given copies of them.
    """

    form: Form
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    location: Location = field(default_factory=lambda: users_line())
    results: Any = None
    copies: bool = False

    @property
    def label(self) -> str:
        if isinstance(self.target, str):
            return self.target
        owner, name = getattr(self.target, "__self__", None), getattr(self.target, "__name__", None)
        if type(owner).__name__ == "ufunc":
            return f"{owner.__name__}.{name}"  # type: ignore[union-attr]
        return name if isinstance(name, str) else type(self.target).__name__

    def perform(self, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
        """With NumPy, on real arguments."""
        if self.form is Form.ATTRIBUTE:
            return getattr(args[0], self.target)
        if self.form is Form.METHOD:
            return getattr(args[0], self.target)(*args[1:], **kwargs)
        function: Callable[..., Any] = self.target
        return function(*args, **kwargs)


def users_line() -> Location:
    """The innermost line that is neither ours nor NumPy's."""
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in ("sot", "numpy"):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
