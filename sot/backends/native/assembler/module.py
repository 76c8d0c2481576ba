"""The text of one LLVM module, gathered as it is written."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

from sot.backends.native.assembler.types import Type


class Block:
    """A line is text, or an instruction that is not complete yet and that `str` will spell."""

    __slots__ = ("is_terminated", "label", "lines")

    def __init__(self, number: int) -> None:
        self.label, self.is_terminated = f"%b{number}", False
        self.lines: list[object] = [f"b{number}:"]


class Function:
    """A name that starts with an underscore is private to the module."""

    def __init__(self, name: str, returns: Type, parameters: tuple[Type, ...], attributes: str) -> None:
        self.name, self.returns, self.parameters, self.attributes = name, returns, parameters, attributes
        self.slots: list[object] = []  # They are allocated on entry, so that a loop does not grow the stack.
        self.blocks: list[Block] = []

    def lines(self) -> Iterator[object]:
        parameters = ", ".join(f"{each.text} %p{position}" for position, each in enumerate(self.parameters))
        linkage = "internal " * self.name.startswith("_")
        yield f'define {linkage}{self.returns.text} @"{self.name}"({parameters}) nounwind {self.attributes} {{'
        yield from ("entry:", *self.slots, "br label %b0")
        for block in self.blocks:
            yield from block.lines
        yield "}"


class Module:
    """`libraries` are those whose functions it names. Its `name` tells which routines it holds, if any."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self.libraries: dict[str, object] = {}
        self._data: dict[str, str] = {}

    @property
    def exports(self) -> list[str]:
        return [name for name in self.functions if not name.startswith("_")]

    @property
    def imports(self) -> list[str]:
        return [name for name in self.declarations if name not in self.functions]

    def data(self, initial: str, *, is_constant: bool = True) -> str:
        """The name of private memory with this typed initial value. Equal values share it."""
        name = f"@data.{hashlib.sha256(initial.encode()).hexdigest()[:16]}"
        self._data[name] = f"{name} = private {'constant' if is_constant else 'global'} {initial}, align 8"
        return name

    def __str__(self) -> str:
        lines: list[object] = [*self._data.values(), *map(self.declarations.get, self.imports)]
        for function in self.functions.values():
            lines += function.lines()
        return "\n".join(map(str, lines))
