"""The graph as a user's own back end, and `explain`, see it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sot import primitives as p
from sot.backends import numpy as numpy_backend
from sot.ir import graph as ir
from sot.ir.printer import format_graph


@dataclass(frozen=True)
class Node:
    """One operation, and the line of the user's code that it came from."""

    op: str
    filename: str | None
    lineno: int | None


class Graph:
    """Calling it replays it with NumPy. It takes and gives values in an order that is sot's own."""

    def __init__(self, graph: ir.Graph) -> None:
        self._graph = graph

    @functools.cached_property
    def nodes(self) -> tuple[Node, ...]:
        """In order, with those inside loops and branches."""
        return tuple(
            Node(node.op.callee if isinstance(node.op, p.CallOut) else node.op.name, *_position(node))
            for node in self._graph.body.walk()
            if not isinstance(node.op, p.Poll)
        )

    @functools.cached_property
    def _replay(self) -> Callable[..., tuple[Any, ...]]:
        return numpy_backend.compile_graph(self._graph)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        return self._replay(*inputs)

    def __str__(self) -> str:
        return format_graph(self._graph)

    def __repr__(self) -> str:
        return f"<Graph {self._graph.name}, {len(self.nodes)} nodes>"


def _position(node: ir.Node) -> tuple[str | None, int | None]:
    return (node.location.filename, node.location.line) if node.location else (None, None)
