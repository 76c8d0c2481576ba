"""The graph of basic blocks: dominators, natural loops and their order. A block is named by its first pc."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from opcodes.instructions import Instruction
from opcodes.liveness import WRITES_SLOT, all_successors, successors


@dataclass(frozen=True, slots=True)
class NaturalLoop:
    """A natural loop: all the back edges to one header, and the code that leads to them."""

    header: int
    body: frozenset[int]
    exits: frozenset[int]  # Outside the body, and reached from it by a normal edge.
    stored: frozenset[int]  # The slots whose content the body replaces or deletes.
    is_innermost: bool


class BlockGraph:
    """Python has no `goto`, so the graph is reducible: an edge that closes a cycle ends at a loop's header."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        starts = _block_starts(instructions)
        ends = [*starts[1:], len(instructions)]
        self._pcs = {start: range(start, end) for start, end in zip(starts, ends, strict=True)}
        self._block_of = [start for start, pcs in self._pcs.items() for _ in pcs]
        self._successors = {start: set(all_successors(instructions, pcs[-1])) for start, pcs in self._pcs.items()}
        self._predecessors: dict[int, list[int]] = {start: [] for start in starts}
        for block, following in self._successors.items():
            for successor in following:
                self._predecessors[successor].append(block)
        self._spans = self._dominator_spans()
        self._bodies = self._loop_bodies()

    def dominates(self, first: int, second: int) -> bool:
        above, below = self._block_of[first], self._block_of[second]
        return first <= second if above == below else self._spans[below].start in self._spans[above]

    def loops_around(self, pc: int) -> tuple[NaturalLoop, ...]:
        return self._loops.get(self._block_of[pc], ())

    @cached_property
    def ranks(self) -> dict[int, int]:
        """Each pc's place in a topological order of the forward edges, in which a loop's body precedes its exits."""
        forward = {
            block: [end for end in ends if not self.dominates(end, block)] for block, ends in self._successors.items()
        }
        for header, body in self._bodies.items():
            gate = ~header  # An extra node, after the whole body and before every exit.
            forward[gate] = list({end for block in body for end in forward[block] if end >= 0} - body)
            for block in body:
                forward[block].append(gate)
        waiting, ready = Counter(end for ends in forward.values() for end in ends), [0]
        order: list[int] = []
        while ready:
            block = heapq.heappop(ready)
            order += self._pcs.get(block, ())
            for end in forward[block]:
                waiting[end] -= 1
                if not waiting[end]:
                    heapq.heappush(ready, end)
        return {pc: rank for rank, pc in enumerate(order)}

    def _postorder(self) -> list[int]:
        order, seen, stack = [], {0}, [(0, iter(self._successors[0]))]
        while stack:
            unseen = next((end for end in stack[-1][1] if end not in seen), None)
            if unseen is None:
                order.append(stack.pop()[0])
            else:
                seen.add(unseen)
                stack.append((unseen, iter(self._successors[unseen])))
        return order

    def _dominator_spans(self) -> dict[int, range]:
        """Numbers the dominator tree so that each block's span holds the blocks that it dominates."""
        blocks = self._postorder()
        number = {block: position for position, block in enumerate(blocks)}
        parents: dict[int, int] = {}  # The immediate dominators. Here a block goes by its number.
        for at in reversed(range(len(blocks) - 1)):
            forward = (number[before] for before in self._predecessors[blocks[at]] if number[before] > at)
            parents[at] = _common_ancestor(parents, forward)
        sizes = [1] * len(blocks)
        for at, parent in reversed(parents.items()):
            sizes[parent] += sizes[at]
        spans, used = {0: range(len(blocks))}, [1] * len(blocks)
        for at, parent in parents.items():
            start = spans[blocks[parent]].start + used[parent]
            spans[blocks[at]] = range(start, start + sizes[at])
            used[parent] += sizes[at]
        return spans

    def _loop_bodies(self) -> dict[int, set[int]]:
        bodies: dict[int, set[int]] = {}
        for header, before in self._predecessors.items():
            pending = [latch for latch in before if self.dominates(header, latch)]
            while pending:
                block, body = pending.pop(), bodies.setdefault(header, {header})
                if block not in body:
                    body.add(block)
                    pending += self._predecessors[block]
        return bodies

    @cached_property
    def _loops(self) -> dict[int, tuple[NaturalLoop, ...]]:
        around: dict[int, tuple[NaturalLoop, ...]] = defaultdict(tuple)
        for header, blocks in sorted(self._bodies.items(), key=lambda item: len(item[1])):
            body = frozenset(pc for block in blocks for pc in self._pcs[block])
            ends = (end for block in blocks for end in successors(self._instructions, self._pcs[block][-1]))
            inside = (self._instructions[pc] for pc in body)
            loop = NaturalLoop(
                header=header,
                body=body,
                exits=frozenset(ends) - body,
                stored=frozenset(each.arg for each in inside if each.opcode in WRITES_SLOT),
                is_innermost=sum(block in self._bodies for block in blocks) == 1,
            )
            for block in blocks:
                around[block] += (loop,)
        return around


def _common_ancestor(parents: dict[int, int], nodes: Iterable[int]) -> int:
    """The nearest one, in a tree whose nodes are numbered below their parents."""
    pending = sorted(nodes)
    seen = set(pending)
    while len(pending) > 1:
        parent = parents[heapq.heappop(pending)]
        if parent not in seen:
            seen.add(parent)
            heapq.heappush(pending, parent)
    return pending[0]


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
