"""The ways in which CPython can take a frame over from one site, for longer than an instruction."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType
from typing import Any

from opcodes import RETURNED, DecodedProgram, NaturalLoop
from sot.runtime.deopt.cursors import close_cursors, iterator_positions, open_cursors
from sot.runtime.deopt.resuming import Resumer, State, Stop, headers

_SECONDS_PER_INSTRUCTION = 6e-5


class Handovers:
    """`loops` are those around the site, innermost first."""

    def __init__(self, program: DecodedProgram, pc: int, loops: tuple[NaturalLoop, ...]) -> None:
        self._program, self._pc, self._loops = program, pc, loops
        self._iterators = iterator_positions(program, loops)
        self._by_loop: dict[tuple[int, ...], tuple[Resumer, tuple[int, ...], list[int]]] = {}
        self._waiting: tuple[Resumer, tuple[int, ...]] | None = None

    def run_to_end(self, function: FunctionType, state: State) -> Stop:
        open_cursors(state, self._iterators)
        return self._to_end.within(function.__globals__)(state)

    def run_past_loops(self, function: FunctionType, state: State) -> Stop:
        return self.run_loop(self._loops[-1], function, state, {}) if self._loops else self.run_to_end(function, state)

    def run_to_header(self, function: FunctionType, state: State) -> Stop:
        return self._to_header.within(function.__globals__)(state)

    def run_statement(self, function: FunctionType, state: State) -> Stop:
        """For a site in a loop: to the start of the next statement, or else to the end of the trip."""
        return self._past_statement.within(function.__globals__)(state)

    def run_loop(
        self, loop: NaturalLoop, function: FunctionType, state: State, tickers: Mapping[int, Iterator[bool]]
    ) -> Stop:
        """Until the loop ends or a ticker runs out. Outer loops keep their cursors, so that they compile again."""
        key = loop.header, *tickers
        if key not in self._by_loop:
            program = self._program
            ticks = tuple(filter(program.resumable, tickers))
            resumer = Resumer(program, self._pc, frozenset(filter(program.resumable, loop.exits)), ticks=ticks)
            self._by_loop[key] = resumer, ticks, iterator_positions(program, self._loops[: self._loops.index(loop) + 1])
        resumer, ticks, iterators = self._by_loop[key]
        open_cursors(state, iterators)
        state += [tickers[pc] for pc in ticks]
        stop = resumer.within(function.__globals__)(state)
        return self._closed(*stop) if stop[0] in tickers else stop

    @property
    def price_of_ticks(self) -> float:
        """About how many seconds `run_while` will take to build its code."""
        return 0.0 if self._waiting else len(self._program.instructions) * _SECONDS_PER_INSTRUCTION

    def run_while(
        self, ticker: Iterator[bool], function: FunctionType, state: State, on_call: Callable[[Any], Any] | None
    ) -> Stop:
        """Until the ticker runs out at the top of a loop. An inner loop with none inside it is spared the ticks."""
        if self._waiting is None:
            around = ((pc, self._program.flow.loops_around(pc)) for pc in sorted(headers(self._program)))
            ticks = tuple(pc for pc, loops in around if len(loops) == 1 or not loops[0].is_innermost)
            self._waiting = Resumer(self._program, self._pc, frozenset(), ticks=ticks, on_call=on_call), ticks
        resumer, ticks = self._waiting
        open_cursors(state, self._iterators)
        state += [ticker] * len(ticks)
        return self._closed(*resumer.within(function.__globals__)(state))

    def _closed(self, pc: int, state: State) -> Stop:
        if pc != RETURNED:
            close_cursors(state, iterator_positions(self._program, self._program.flow.loops_around(pc)))
        return pc, state

    @functools.cached_property
    def _to_end(self) -> Resumer:
        return Resumer(self._program, self._pc, frozenset())

    @functools.cached_property
    def _to_header(self) -> Resumer:
        return Resumer(self._program, self._pc, headers(self._program))

    @functools.cached_property
    def _past_statement(self) -> Resumer:
        program, loop = self._program, self._loops[0]
        instructions = program.instructions
        ends = (
            at
            for at in range(self._pc, len(instructions) - 1)
            if instructions[at].opcode.name.startswith(("POP", "STORE"))
        )
        following = next((at + 1 for at in ends if instructions[at + 1].line != instructions[at].line), loop.header)
        return Resumer(program, self._pc, frozenset(filter(program.resumable, {following, loop.header, *loop.exits})))
