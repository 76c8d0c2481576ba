"""What the control-flow graph says about a program. Each answer is computed when first asked for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from opcodes.blocks import BlockGraph, NaturalLoop
from opcodes.instructions import Instruction
from opcodes.liveness import all_successors, live_masks


class ControlFlow:
    """Liveness, dominance and loops, by pc. Exception edges count everywhere, except in a loop's exits."""

    def __init__(self, instructions: Sequence[Instruction], always_live: frozenset[int]) -> None:
        self._instructions = instructions
        self._always_live = always_live
        self._live: dict[int, frozenset[int]] = {}
        self._is_straight = all(each.target is None and each.handler is None for each in instructions)
        self._may_loop = not self._is_straight and any(
            successor <= pc for pc in range(len(instructions)) for successor in all_successors(instructions, pc)
        )

    def live(self, pc: int) -> frozenset[int]:
        """The slots whose content may be read at or after `pc`."""
        if pc not in self._live:
            bits = reversed(f"{self._masks[pc]:b}")
            self._live[pc] = self._always_live.union(slot for slot, bit in enumerate(bits) if bit == "1")
        return self._live[pc]

    def dominates(self, first: int, second: int) -> bool:
        """Whether every path to `second` passes through `first`."""
        return first <= second if self._is_straight else self._graph.dominates(first, second)

    def order(self, pc: int) -> int:
        """A topological rank that ignores back edges, and puts a loop's body before its exits."""
        return self._graph.ranks[pc] if self._may_loop else pc

    def is_join(self, pc: int) -> bool:
        return self._incoming[pc] > 1

    def loop_at(self, pc: int) -> NaturalLoop | None:
        """The loop whose header is `pc`."""
        loops = self.loops_around(pc)
        return loops[0] if loops and loops[0].header == pc else None

    def loops_around(self, pc: int) -> tuple[NaturalLoop, ...]:
        """Innermost first."""
        return self._graph.loops_around(pc) if self._may_loop else ()

    @cached_property
    def _masks(self) -> list[int]:
        return live_masks(self._instructions)

    @cached_property
    def _incoming(self) -> Counter[int]:
        counts = Counter([0])  # The call itself enters at pc 0.
        for pc in range(len(self._instructions)):
            counts.update(all_successors(self._instructions, pc))
        return counts

    @cached_property
    def _graph(self) -> BlockGraph:
        return BlockGraph(self._instructions)
