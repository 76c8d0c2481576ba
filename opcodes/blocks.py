"""The graph of basic blocks: dominators, natural loops and their order. A block is named by its first pc."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import networkx as nx

from opcodes.flow import Loop
from opcodes.instructions import Instruction
from opcodes.liveness import WRITES_SLOT, all_successors, successors


class BlockGraph:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        starts = _block_starts(instructions)
        ends = [*starts[1:], len(instructions)]
        self._pcs = {start: range(start, end) for start, end in zip(starts, ends, strict=True)}
        self._block_of = [start for start, pcs in self._pcs.items() for _ in pcs]
        self._graph: nx.DiGraph[int] = nx.DiGraph()
        self._graph.add_nodes_from(starts)
        self._graph.add_edges_from(
            (start, successor)
            for start, pcs in self._pcs.items()
            for successor in all_successors(instructions, pcs[-1])
        )
        self._spans = self._dominator_spans()
        self._bodies = self._loop_bodies()

    def dominates(self, first: int, second: int) -> bool:
        above, below = self._block_of[first], self._block_of[second]
        return first <= second if above == below else self._spans[below].start in self._spans[above]

    def loops_around(self, pc: int) -> tuple[Loop, ...]:
        return self._loops.get(self._block_of[pc], ())

    @cached_property
    def ranks(self) -> dict[int, int]:
        forward: nx.DiGraph[int] = nx.DiGraph()
        forward.add_nodes_from(self._graph)
        forward.add_edges_from(edge for edge in self._graph.edges if not self.dominates(edge[1], edge[0]))
        for header, body in self._bodies.items():
            gate = ~header  # An extra node, after the whole body and before every exit.
            exits = {end for block in body for end in forward[block] if end >= 0} - body
            forward.add_edges_from((block, gate) for block in body)
            forward.add_edges_from((gate, end) for end in exits)
        blocks = (block for block in nx.lexicographical_topological_sort(forward) if block >= 0)
        return {pc: rank for rank, pc in enumerate(pc for block in blocks for pc in self._pcs[block])}

    def _dominator_spans(self) -> dict[int, range]:
        """Numbers the dominator tree so that each block's span holds the blocks that it dominates."""
        graph = self._graph.copy()
        # Inside a `try`, the edge from its first block says it all, and the rest would cost quadratic time.
        for block in self._pcs:
            handler = self._instructions[block].handler
            before = self._graph.pred[block]
            if block and handler and all(self._instructions[other].handler == handler for other in before):
                graph.remove_edge(block, handler.target)
        tree: nx.DiGraph[int] = nx.DiGraph()
        tree.add_node(0)
        tree.add_edges_from((above, block) for block, above in nx.immediate_dominators(graph, 0).items() if block)
        spans: dict[int, range] = {}
        for number, block in reversed(list(enumerate(nx.dfs_preorder_nodes(tree, 0)))):
            spans[block] = range(number, max((spans[child].stop for child in tree[block]), default=number + 1))
        return spans

    def _loop_bodies(self) -> dict[int, set[int]]:
        bodies: dict[int, set[int]] = {}
        for latch, header in self._graph.edges:
            if self.dominates(header, latch):
                body = bodies.setdefault(header, {header})
                pending = [latch]
                while pending:
                    block = pending.pop()
                    if block not in body:
                        body.add(block)
                        pending += self._graph.pred[block]
        return bodies

    @cached_property
    def _loops(self) -> dict[int, tuple[Loop, ...]]:
        around: dict[int, tuple[Loop, ...]] = defaultdict(tuple)
        for header, blocks in sorted(self._bodies.items(), key=lambda item: len(item[1])):
            body = frozenset(pc for block in blocks for pc in self._pcs[block])
            ends = (end for block in blocks for end in successors(self._instructions, self._pcs[block][-1]))
            inside = (self._instructions[pc] for pc in body)
            loop = Loop(
                header=header,
                body=body,
                exits=frozenset(ends) - body,
                stored=frozenset(each.arg for each in inside if each.opcode in WRITES_SLOT),
                is_innermost=len(blocks & self._bodies.keys()) == 1,
            )
            for block in blocks:
                around[block] += (loop,)
        return around


def _block_starts(instructions: Sequence[Instruction]) -> list[int]:
    starts = {0}
    for pc, instruction in enumerate(instructions):
        following = successors(instructions, pc)
        if following != (pc + 1,) or instructions[pc + 1].handler != instruction.handler:
            starts.update((pc + 1, *following))
        if instruction.handler is not None:
            starts.add(instruction.handler.target)
    starts.discard(len(instructions))
    # A block's first instruction may raise, so the others do not dominate its handler.
    starts.update([pc + 1 for pc in starts if instructions[pc].handler is not None])
    return sorted(starts - {len(instructions)})
