"""LLVM's types, each made once, so that they compare by identity. Every pointer is opaque."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from struct import pack


class Type:
    """`suffix` is how the name of an intrinsic spells it. A vector or a struct has `count` of its first `element`."""

    __slots__ = ("count", "element", "suffix", "text", "width")

    def __init__(self, text: str, suffix: str = "", width: int = 0, element: Type | None = None, count: int = 1):
        self.text, self.suffix, self.width, self.element, self.count = text, suffix, width, element or self, count

    def literal(self, number: float | Sequence[float]) -> str:
        """A vector takes one number for all its lanes, or one for each."""
        element = self.element
        if isinstance(number, Sequence):
            return f"<{', '.join([f'{element.text} {element.literal(each)}' for each in number])}>"
        if element is not self:
            return f"splat ({element.text} {element.literal(number)})"
        return f"0x{pack('>d', number).hex()}" if self.suffix[0] == "f" else str(int(number))


@functools.cache
def integer(bits: int) -> Type:
    return Type(f"i{bits}", f"i{bits}", bits)


@functools.cache
def floating(bits: int) -> Type:
    return Type({16: "half", 32: "float", 64: "double"}[bits], f"f{bits}", bits)


@functools.cache
def vector(element: Type, count: int) -> Type:
    return Type(f"<{count} x {element.text}>", f"v{count}{element.suffix}", element=element, count=count)


@functools.cache
def struct(first: Type, second: Type) -> Type:
    return Type(f"{{{first.text}, {second.text}}}", f"c{first.suffix}", element=first, count=2)


I1, I8, I16, I32, I64 = map(integer, (1, 8, 16, 32, 64))
F32, F64 = floating(32), floating(64)
PTR, VOID, METADATA = Type("ptr", "p0", 64), Type("void"), Type("metadata")
