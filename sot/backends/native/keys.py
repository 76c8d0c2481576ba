"""Text that is equal for two optimised regions only if they have the same machine code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sot import preemption
from sot import primitives as p
from sot.analysis.flags import can_flag
from sot.backends.native.sites import Constants, is_object, list_operation
from sot.ir.graph import Graph, Node, Operand, Region, Value
from sot.ir.sizes import Condition, Expr, Symbol, spell
from sot.ir.types import ArrayType, ScalarType

_LEFT_TO_PYTHON = frozenset({"function", "data", "callee", "graph", "warns", "needs_frame"})


def region_key(region: Region, constants: Constants, captured: Iterable[Value] = ()) -> str:
    """`captured` are the values that the region takes from outside, in the order in which its code gets them."""
    speller = _Speller(constants)
    return "\n".join([*map(speller.declared, captured), *speller.region(region)])


def graph_key(graph: Graph, constants: Constants) -> str:
    speller = _Speller(constants)
    return "\n".join([*speller.region(graph.body), speller.operand(graph.plain_time)])


class _Speller:
    def __init__(self, constants: Constants) -> None:
        self.constants = constants
        self.names: dict[Symbol, str] = {}
        self.states: dict[object, int] = {}

    def name(self, symbol: Symbol) -> str:
        return self.names.setdefault(symbol, f"v{len(self.names)}")

    def state(self, state: object) -> int:
        """Nodes that leave with the same state may share code."""
        return self.states.setdefault(state, len(self.states))

    def operand(self, operand: Operand) -> str:
        if isinstance(operand, Value):
            return self.name(operand)
        if isinstance(operand, Expr):
            return spell(operand, self.name)
        if isinstance(operand, Condition):
            return spell(operand.expr, self.name) + operand.relation
        if is_object(operand):
            return f"held{self.constants.held(operand)}"
        if isinstance(operand, float | complex | np.generic):
            return f"{type(operand).__name__}:{np.asarray(operand).tobytes().hex()}"
        return repr(operand)

    def operands(self, operands: Iterable[Operand]) -> str:
        return ",".join(map(self.operand, operands))

    def declared(self, value: Value) -> str:
        name, declared = self.name(value), value.type
        if isinstance(declared, ArrayType):
            return (
                f"{name}:{declared.dtype.char}[{self.operands(declared.shape + declared.strides)}]{declared.writeable}"
            )
        if isinstance(declared, ScalarType):
            return f"{name}:{declared.dtype.char}{declared.python is None}{value.low},{value.high}"
        return name

    def attribute(self, name: str, value: Any) -> str:
        if name == "operator":
            return str(value is not None)
        if name == "kernel":
            return str(value.key)
        if name in ("work", "plain_time"):
            return self.operand(value)
        return "" if name in _LEFT_TO_PYTHON else repr(value)

    def node(self, node: Node) -> str:
        function = node.op.function if isinstance(node.op, p.Number) else None
        module = getattr(function, "__module__", "")
        op = type(node.op).__name__, node.op.name, module, can_flag(node), list_operation(node)
        attrs = {name: self.attribute(name, value) for name, value in vars(node.op).items()}
        exits = node.snapshot and (self.state(node.snapshot.state), self.operands(node.snapshot.values))
        return f"{op}({self.operands(node.operands)}){attrs} {exits} -> {list(map(self.declared, node.results))}"

    def region(self, region: Region) -> Iterator[str]:
        yield f"{{ {list(map(self.declared, region.params))}"
        for node in region.nodes:
            preemption.check()
            yield self.node(node)
            for inner in node.regions:
                yield from self.region(inner)
        yield f"}} {None if region.results is None else self.operands(region.results)}"
