"""A graph as text that reads like Python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import fields
from enum import Enum
from pathlib import PurePath

import numpy as np

from sot.ir.graph import UNDEFINED, Graph, Held, Node, Operand, Region, Value
from sot.ir.primitive import Effects, Primitive
from sot.ir.sizes import Condition, Expr, Symbol, spell
from sot.ir.types import ArrayType, ScalarType, Type


def format_graph(graph: Graph) -> str:
    printer = _Printer()
    header = f"graph {graph.name}({printer.declare(graph.body.params)}):"
    return "\n".join([header, *printer.region(graph.body, "    ", "return")])


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Symbol, str] = {}

    def name(self, value: Symbol) -> str:
        return self.names.setdefault(value, f"v{len(self.names)}")

    def operands(self, operands: Iterable[Operand]) -> str:
        return ", ".join(map(self.operand, operands))

    def operand(self, operand: Operand) -> str:
        if isinstance(operand, Value):
            return self.name(operand)
        if isinstance(operand, Expr):
            return spell(operand, self.name)
        if isinstance(operand, Condition):
            return f"{spell(operand.expr, self.name)} {operand.relation} 0"
        if isinstance(operand, Held):
            held = operand.value
            return f"<{held.name.lower() if isinstance(held, Enum) else type(held).__name__}>"
        return "undefined" if operand is UNDEFINED else repr(operand)

    def type(self, type: Type) -> str:
        if isinstance(type, ArrayType):
            in_c_order = type.dense_order() == tuple(range(type.ndim))
            strides = "" if in_c_order else f"@({self.operands(type.strides)})"
            return f"{type.dtype}[{self.operands(type.shape)}]{strides}"
        if isinstance(type, ScalarType):
            return type.python.__name__ if type.python else f"np.{type.dtype}"
        return "object"

    def declare(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {self.type(value.type)}" for value in values)

    def region(self, region: Region, indent: str, ending: str) -> Iterator[str]:
        for node in region.nodes:
            yield indent + self.node(node)
            yield from (f"{indent}    {line}" for line in node.op.listing(self.operand))
            for position, inner in enumerate(node.regions):
                label = "else" if position else f"do {self.declare(inner.params)}" if inner.params else "then"
                yield f"{indent}  {label}:"
                yield from self.region(inner, indent + "    ", "yield")
        if region.results is not None:
            yield f"{indent}{ending} {self.operands(region.results)}".rstrip()

    def node(self, node: Node) -> str:
        text = f"{node.op.title}({', '.join([*map(self.operand, node.operands), *_parameters(node.op)])})"
        if node.results:
            text = f"{self.declare(node.results)} = {text}"
        if node.snapshot:
            text += f" exits with ({self.operands(node.snapshot.values)})"
        if node.location:
            text += f"  # {PurePath(node.location.filename).name}:{node.location.line}"
        return text


def _parameters(owner: Primitive | Effects) -> Iterator[str]:
    """Those that are meant to be shown, and do not have their default."""
    for each in fields(owner):
        if each.repr and (value := getattr(owner, each.name)) is not each.default:
            yield from _parameters(value) if isinstance(value, Effects) else [f"{each.name}={_constant(value)}"]


def _constant(value: object) -> str:
    if isinstance(value, np.ndarray):
        return "..."
    return getattr(value, "__name__", None) or repr(value)
