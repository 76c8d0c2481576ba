"""Computes equal values once."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable
from typing import Any

import numpy as np

from sot.ir.control import CHECK, FOR, WHILE
from sot.ir.graph import Graph, Kind, Node, Operand, Region, Value, as_operand, replace_in, replace_uses, type_of
from sot.ir.types import OBJECT
from sot.ops.primitives import CALL, EMPTY, LITERAL, SAME
from sot.passes.aliases import Aliases, Writes, is_barrier
from sot.passes.graphs import base_of, is_array, is_view


def share_values(graph: Graph, aliases: Aliases) -> None:
    sharing = _Sharing(aliases)
    sharing.region(graph.body, ChainMap())
    if sharing.scalars:
        replace_uses(graph.body, sharing.scalars)


def operand_key(operand: Operand) -> Any:
    """Tells 1 from 1.0 and True, and 0.0 from -0.0."""
    if isinstance(operand, float | complex | np.generic):
        return type(operand), np.asarray(operand).tobytes()
    return type(operand), operand


class _Sharing:
    """A later array is replaced only where it is read. Where it shows as an object, it stays its own."""

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.scalars: dict[Value, Operand] = {}
        self.arrays: dict[Value, Value] = {}
        self.writes: list[Writes] = []

    def canonical(self, operand: Operand) -> Operand:
        if isinstance(operand, Value) and operand in self.arrays:
            return self.arrays[operand]
        return replace_in(operand, self.scalars) if self.scalars else operand

    def region(self, region: Region, known: ChainMap[Hashable, tuple[Node, int]]) -> None:
        kept = []
        for node in region.nodes:
            if node.regions:
                if node.op in (FOR, WHILE):
                    self.writes.append(Writes([node]))
                for inner in node.regions:
                    self.region(inner, known.new_child())
            elif self.is_redundant(node, known):
                continue
            kept.append(node)
        region.nodes = kept

    def is_redundant(self, node: Node, known: ChainMap[Hashable, tuple[Node, int]]) -> bool:
        operands = tuple(map(self.canonical, node.operands))
        if node.op not in (SAME, CALL) and not is_view(node):
            node.operands = (*node.operands[: node.op.writes], *operands[node.op.writes :])
        if node.op is CHECK and operands[0] is True:
            return True
        if node.has_effect or is_barrier(node):
            self.writes.append(Writes([node]))
        if not self.can_share(node):
            return False
        types: list[Any] = [result.type for result in node.results]
        if node.results and is_array(node.result):
            types = [types[0].map_sizes(self.canonical)]
        key = node.op, tuple(map(operand_key, operands)), tuple(node.attrs.items()), tuple(types)
        earlier, since = known.get(key, (None, 0))
        reads_memory = not is_view(node) and node.op.kind not in (Kind.NUMBER, Kind.CONTROL)
        if earlier is None or (reads_memory and any(self.aliases.clobbers(w, operands) for w in self.writes[since:])):
            known[key] = node, len(self.writes)
            return False
        if node.results and is_array(node.result):
            self.arrays[node.result] = earlier.result
            node.snapshot = None  # The earlier one did not fail.
            return False
        self.scalars.update(zip(node.results, map(as_operand, earlier.results), strict=True))
        return True

    def can_share(self, node: Node) -> bool:
        if node.op is CHECK:
            return True
        if node.has_effect or len(node.results) != 1 or node.op in (CALL, EMPTY, LITERAL, SAME):
            return False
        if "selected" in node.attrs:  # It belongs to its one reader.
            return False
        if OBJECT in map(type_of, node.operands) or not all(isinstance(x, Hashable) for x in node.attrs.values()):
            return False
        return is_view(node) or not is_array(node.result) or self.aliases.is_private(base_of(node.result))
