"""One translation: generated Python that checks the guards, runs the graph and applies the effects."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any, cast

from guards import Guard, GuardKind, Source, Tracker, failed_guard, is_interruption
from guards.expression import tuple_of
from sot.executor import Capture, ExitState
from sot.ir.graph import Operand, Outcome, SideExit, Value
from sot.ir.sizes import DERIVED_MEANINGS, Condition, Expr, spell
from sot.primitives.calls import subroutines_of
from sot.report import log
from sot.runtime import switches
from sot.runtime.cache.compiling import Compiled
from sot.runtime.deopt.callees import Activation, Callees, CallingDeparture, Steps, without_generators
from sot.runtime.deopt.resuming import Departure
from sot.runtime.tracebacks import hiding_own_frames
from sot.variables.binding import binder, parameter_count
from sot.variables.recipes import Recipe

Outcomes = tuple[Departure | None, Any]


class Translation:
    """`run(function, state)` gives None if a guard fails, `(None, result)`, or `(departure, frames)`."""

    def __init__(self, captured: Capture, compiled: Compiled) -> None:
        self.captured, self.compiled = captured, compiled
        self.was_reused = False
        self._exits = _SideExits(captured)
        self.last = Departure(captured.ending) if isinstance(captured.ending, ExitState) else None
        self._recipe = captured.ending.recipe if isinstance(captured.ending, ExitState) else captured.ending
        source = Source()
        self._write(source, on_result="return None, {}", on_exit="return {}")
        self._weak_references = source.weak_references
        self.run: Callable[[FunctionType, list[Any]], Outcomes | None] = source.define("run", "function, state")
        self.entry: Callable[..., Any] | None = None
        self.timed_entry: Callable[..., Any] | None = None  # The same, for a call that the driver is timing.
        log.write(log.INSTRUCTIONS, lambda: source.text("run", "function, state"))

    @property
    def is_dead(self) -> bool:
        return any(reference.get() is None for reference in self._weak_references)

    def failed_guard(self, function: FunctionType, state: list[Any]) -> Guard | None:
        return failed_guard(self.captured.guards, function, state)

    def _write(self, source: Source, *, on_result: str, on_exit: str) -> None:
        """Renders the guards, the graph's call and the ending. The two statements have a `{}` for what they hand on."""
        captured, compiled, recipe = self.captured, self.compiled, self._recipe
        with source.guarding():
            source.check(g for g in captured.guards if g.kind is not GuardKind.ARRAY or not compiled.checks_arrays)
            inputs = [*map(source.load, captured.inputs)]
            tracked = [*map(source.load, recipe.trackers if recipe else ())]
            tracked_at_exits = tuple_of(map(source.load, self._exits.trackers))
        values = [f"v{n}" for n in range(len(recipe.operands) if recipe else 0)]

        def write_ending() -> None:
            if compiled.checks_arrays:
                source.write(f"if results is NotImplemented: {source.on_failure}")
            if values and compiled.run is not None:
                source.write(f"{tuple_of(values)} = results")
            if recipe is not None:
                result, last = recipe.render(source, values + tracked), self.last
                source.write(
                    on_exit.format(f"({source.constant(last)}, {result})") if last else on_result.format(result)
                )

        call = f"results = {source.constant(compiled.run)}({', '.join(inputs)})"
        if compiled.run is None:
            names = dict(zip(captured.graph.body.params, inputs, strict=True))
            values = [source.assign(_spelled(source, x, names)) for x in captured.graph.body.results or ()]
            write_ending()
        elif not self._exits.exist:
            source.write(call)
            write_ending()
        else:
            with source.block("try:"):
                source.write(call)
            with source.block(f"except {source.constant(SideExit)} as error:"):
                source.write(f"results = {source.constant(self._exits.leave)}(error, {tracked_at_exits})")
            with source.block("else:"):
                write_ending()
            source.write(on_exit.format("results"))  # Outside the handler, which the user's code must not see.

    def make_entry(
        self, function: FunctionType, padding: Sequence[object], names: dict[str, Any]
    ) -> Callable[..., Any]:
        """The whole of a warm call, in one function.

        `names` gives it `journal`, the `leading` arguments, `slow(args, kwargs, uncounted)`, `review(args, kwargs)`
        and `go_on(outcome)`.
        """
        code, defaults, kwdefaults = function.__code__, function.__defaults__, function.__kwdefaults__
        names = names | switches.QUICK_TEST_NAMES | {"function": function, "code": code, "padding": tuple(padding)}
        source = Source(
            "break", **names, bind=binder(code, defaults, kwdefaults), defaults=defaults, kwdefaults=kwdefaults
        )
        leading = len(names["leading"])
        arity = code.co_argcount - leading if parameter_count(code) == code.co_argcount else -1
        with hiding_own_frames(source):
            source.write(
                f"if function.__code__ is not code or {switches.QUICK_TEST}: return slow(args, kwargs, 1)",
                "if journal.calls >= journal.review_at: return review(args, kwargs)",
                f"if kwargs or len(args) != {arity}:",
                "    is_same = function.__defaults__ is defaults and function.__kwdefaults__ is kwdefaults",
                f"    try: state = is_same and bind({'*leading, ' * bool(leading)}*args, **kwargs)",
                "    except TypeError: state = False",
                "    if state is False: return slow(args, kwargs, 1)",
                *(["    state += padding"] if padding else []),
                f"else: state = {'leading + ' * bool(leading)}args{' + padding' * bool(padding)}",
                "journal.calls += 1",
            )
            # A miss is dealt with outside the `try` round the guards, or the user's errors would land there.
            with source.block("while True:"):
                self._write(source, on_result="return {}", on_exit="return go_on({})")
                source.write("break")
            source.write("return slow(args, kwargs, 0)")
        return source.define("entry", "*args, **kwargs")


def _spelled(source: Source, operand: Operand, names: Mapping[Value, str]) -> str:
    """Source for a result of a graph that has no nodes, and so is computed from its inputs alone."""
    if isinstance(operand, Value):
        return names[operand]
    if isinstance(operand, Condition):
        return f"{_spelled(source, operand.expr, names)} {operand.relation} 0"
    if isinstance(operand, Expr):
        return spell(operand, lambda symbol: names[symbol], lambda kind: source.constant(DERIVED_MEANINGS[kind]))  # type: ignore[index]
    return source.constant(operand)


class _SideExits:
    """The exits in the middle of a graph. A recipe is compiled when its exit is first taken."""

    def __init__(self, captured: Capture) -> None:
        graphs = [captured.graph, *(each.graph for each in subroutines_of(captured.graph))]
        exits: list[Any] = [node.snapshot.state for graph in graphs for node in graph.body.walk() if node.snapshot]
        self.exist = bool(exits)
        self.trackers: dict[Tracker, int] = {}
        for exit in exits:
            for tracker in exit.recipe.trackers:
                self.trackers.setdefault(tracker, len(self.trackers))
        self._recipes: dict[Recipe, tuple[Callable[..., tuple[Any, ...]], list[int]]] = {}
        self._departures: dict[tuple[ExitState, Outcome | ExitState | int], Departure] = {}
        self._steps = Steps()

    def leave(self, error: SideExit, tracked: tuple[object, ...]) -> Outcomes:
        chain, outcome, payload = _unchained(error)
        exits = [cast(ExitState, each.state) for each in chain]
        frames, *inner = (self._rebuilt(each, tracked) for each in chain)
        if not inner and not exits[0].is_in_generator:
            return self._departure(exits[0], outcome), frames if outcome is Outcome.NOT_RUN else (*frames, [payload])
        places, parts = (place for each in exits for place in each.frames), itertools.chain(frames, *inner)
        activations = [Activation(*place, next(parts).__globals__, next(parts)) for place in places]
        callees = without_generators(Callees(activations, outcome, [payload]), self._steps)
        own, left = len(exits[0].frames), len(callees.activations)
        if left <= own:
            return self._departure(exits[0], left), frames[: 2 * left]
        frames[-1].append(callees._replace(activations=callees.activations[own:]))
        return self._departure(exits[0], exits[-1]), frames

    def _departure(self, exit: ExitState, ending: Outcome | ExitState | int) -> Departure:
        """It ends in its instruction's outcome, in a subroutine's exit, or in a generator after that many frames."""
        if (exit, ending) not in self._departures:
            if isinstance(ending, Outcome):
                made = Departure(exit, ending)
            elif isinstance(ending, ExitState):
                made = CallingDeparture(exit, ending)
            else:
                made = Departure(replace(exit, frames=exit.frames[:ending], is_exact=False))
            self._departures[exit, ending] = made
        return self._departures[exit, ending]

    def _rebuilt(self, error: SideExit, tracked: tuple[object, ...]) -> tuple[Any, ...]:
        recipe = cast(ExitState, error.state).recipe
        if recipe not in self._recipes:
            self._recipes[recipe] = recipe.compile(), [self.trackers[tracker] for tracker in recipe.trackers]
        rebuild, positions = self._recipes[recipe]
        return rebuild(*error.values, *[tracked[position] for position in positions])


def _unchained(error: SideExit) -> tuple[list[SideExit], Outcome, object]:
    """The exit and those of the subroutines under it, down to the first that can be redone, and how that one ended."""
    chain = [error]
    while chain[-1].outcome is Outcome.RAISED and type(chain[-1].payload) is SideExit:
        chain.append(chain[-1].payload)
    outcome, payload = chain[-1].outcome, chain[-1].payload
    for depth, each in enumerate(chain):
        if cast(ExitState, each.state).is_repeatable:
            is_interrupted = outcome is Outcome.RAISED and is_interruption(cast(BaseException, payload))
            return chain[: depth + 1], outcome if is_interrupted else Outcome.NOT_RUN, payload
    return chain, outcome, payload
