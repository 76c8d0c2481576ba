"""Libraries of hand-written functions."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from sot.backends.native import jit
from sot.backends.native.assembler import Code, Int, Module, Register, Type


class Routines:
    """It is compiled when code first refers to it, and never freed.

    `write(module, *variant)` defines the functions. Each variant (a dtype, say) is a library of its own.
    One that only divides long work or waits is not `is_hot`, and takes LLVM a sixth of the time.
    """

    def __init__(self, write: Callable[..., None], *variant: Hashable, is_hot: bool = True) -> None:
        self._write, self._variant, self._opt = write, variant, jit.Opt.LIGHT if is_hot else jit.Opt.NONE
        self._key = f"{write.__module__}.{write.__qualname__}{variant!r}"

    def unit(self) -> jit.Unit:
        module = Module(self._key)
        self._write(module, *self._variant)
        return jit.Unit(module, self._opt, permanent=True)

    def library(self) -> jit.Library:
        return jit.load(self._key, self.unit)

    def _symbol(self, c: Code, name: str) -> str:
        return name if c.module.name == self._key else self.library().symbol(c.module, name)

    def function(self, c: Code, name: str) -> Register:
        return c.symbol(self._symbol(c, name))

    def call(self, c: Code, name: str, returns: Type, *args: Int) -> Register:
        return c.call(self._symbol(c, name), returns, *args)
