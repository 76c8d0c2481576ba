"""One translation: generated Python that checks the guards, runs the graph and applies the effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, cast

from guards import Guard, GuardKind, Source, Tracker, failed_guard, is_interruption
from guards.compiler import indented
from sot.executor import Capture, Exit
from sot.ir.graph import Operand, Outcome, SideExit, Value
from sot.ir.sizes import DERIVED_MEANINGS, Condition, Expr, spell
from sot.report import log
from sot.runtime import switches
from sot.runtime.compiling import Compiled
from sot.runtime.deopt import Departure
from sot.runtime.tracebacks import hide_own_frames
from sot.variables.binding import binder, parameter_count
from sot.variables.rebuild import Recipe

Outcomes = tuple[Departure | None, Any]


class Translation:
    """`run(function, state)` gives None if a guard fails, `(None, result)`, or `(departure, frames)`."""

    def __init__(self, captured: Capture, compiled: Compiled) -> None:
        self.captured, self.compiled = captured, compiled
        self.was_reused = False
        self._exits = _SideExits(captured)
        self.last = Departure(captured.ending) if isinstance(captured.ending, Exit) else None
        source, lines = self._write(
            "return None", lambda outcome: f"return {outcome}", lambda result: f"None, {result}"
        )
        self.anchors = source.anchors
        self.run: Callable[[FunctionType, list[Any]], Outcomes | None] = source.define("run", "function, state", lines)
        self.entry: Callable[..., Any] | None = None
        self.timed_entry: Callable[..., Any] | None = None  # The same, for a call that the driver is timing.
        log.write(log.INSTRUCTIONS, lambda: "\n".join(["def run(function, state):", *indented(lines)]))

    @property
    def is_dead(self) -> bool:
        return any(anchor.get() is None for anchor in self.anchors)

    def failed_guard(self, function: FunctionType, state: list[Any]) -> Guard | None:
        return failed_guard(self.captured.guards, function, state)

    def _write(
        self, on_miss: str, on_exit: Callable[[str], str], on_result: Callable[[str], str]
    ) -> tuple[Source, list[str]]:
        captured, compiled, source = self.captured, self.compiled, Source()
        source.on_failure = on_miss
        source.check(g for g in captured.guards if g.kind is not GuardKind.ARRAY or not compiled.checks_arrays)
        recipe = captured.ending.recipe if isinstance(captured.ending, Exit) else captured.ending
        inputs = [source.load(tracker) for tracker in captured.inputs]
        kept = [source.load(tracker) for tracker in (recipe.trackers if recipe else ())]
        for_exits = "".join(source.load(tracker) + ", " for tracker in self._exits.trackers)
        lines = source.shielded()
        values = "".join(f"v{n}, " for n in range(len(recipe.operands))) if recipe else ""
        if compiled.run is None:
            names = dict(zip(captured.graph.body.params, inputs, strict=True))
            source.namespace.update(DERIVED_MEANINGS.items())
            lines += [f"v{n} = {_spelled(source, x, names)}" for n, x in enumerate(captured.graph.body.results or ())]
        else:
            call = f"results = {source.constant(compiled.run)}({', '.join(inputs)})"
            if self._exits.exist:
                leave = f"results = {source.constant(self._exits.leave)}(error, ({for_exits}))"
                lines += ["try:", f"    {call}", f"except {source.constant(SideExit)} as error:", f"    {leave}"]
                lines += ["    v0 = True", "else:", "    v0 = False", f"if v0: {on_exit('results')}"]
            else:
                lines.append(call)
            if compiled.checks_arrays:
                lines.append(f"if results is NotImplemented: {on_miss}")
            lines += [f"{values}= results"] if values else []
        if recipe is not None:
            source.namespace.update(recipe.source.namespace)
            lines += [*(f"k{n} = {name}" for n, name in enumerate(kept)), *recipe.source.lines]
            ending = f"({source.constant(self.last)}, {recipe.result})"
            lines.append(on_exit(ending) if self.last else f"return {on_result(recipe.result)}")
        return source, lines

    def make_entry(self, function: FunctionType, padding: Sequence[Any], names: dict[str, Any]) -> Callable[..., Any]:
        """The whole of a warm call, in one function.

        `names` gives it `journal`, the `leading` arguments, `slow(args, kwargs, uncounted)`, `review(args, kwargs)`
        and `go_on(outcome)`.
        """
        source, lines = self._write(
            "return slow(args, kwargs, 0)", lambda outcome: f"return go_on({outcome})", lambda result: result
        )
        code = function.__code__
        source.namespace.update(
            names, function=function, code=code, padding=tuple(padding), **switches.QUICK_TEST_NAMES
        )
        defaults, kwdefaults = function.__defaults__, function.__kwdefaults__
        source.namespace.update(bind=binder(code, defaults, kwdefaults), defaults=defaults, kwdefaults=kwdefaults)
        leading = len(names["leading"])
        arity = code.co_argcount - leading if parameter_count(code) == code.co_argcount else -1
        opening = [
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
        ]
        # A miss is dealt with outside the `try` that shields the guards, or the user's errors would land there.
        shielded = lines.index("except Exception as failure:")
        guards = [line.replace("return slow(args, kwargs, 0)", "break") for line in lines[: shielded + 2]]
        body = ["while True:", *indented([*guards, *lines[shielded + 2 :], "break"]), "return slow(args, kwargs, 0)"]
        hiding = ["except BaseException as failure:", f"    {source.constant(hide_own_frames)}(failure)", "    raise"]
        return source.define("entry", "*args, **kwargs", ["try:", *indented([*opening, *body]), *hiding])


def _spelled(source: Source, operand: Operand, names: dict[Value, str]) -> str:
    if isinstance(operand, Value):
        return names[operand]
    if isinstance(operand, Condition):
        return f"{_spelled(source, operand.expr, names)} {operand.relation} 0"
    return spell(operand, lambda symbol: names[symbol]) if isinstance(operand, Expr) else source.constant(operand)  # type: ignore[index]


class _SideExits:
    """The exits in the middle of a graph. A recipe is compiled when its exit is first taken."""

    def __init__(self, captured: Capture) -> None:
        exits: list[Any] = [node.snapshot.state for node in captured.graph.body.walk() if node.snapshot]
        self.exist = bool(exits)
        self.trackers: dict[Tracker, int] = {}
        for exit in exits:
            for tracker in exit.recipe.trackers:
                self.trackers.setdefault(tracker, len(self.trackers))
        self._ready: dict[tuple[Exit, Outcome], tuple[Departure, Callable[..., Any], list[int]]] = {}

    def leave(self, error: SideExit, tracked: tuple[Any, ...]) -> Outcomes:
        exit: Any = error.state
        outcome, payload = error.outcome, cast(Any, error.payload)
        if exit.is_repeatable and not (outcome is Outcome.RAISED and is_interruption(payload)):
            outcome = Outcome.NOT_RUN
        if (exit, outcome) not in self._ready:
            recipe: Recipe = exit.recipe
            positions = [self.trackers[tracker] for tracker in recipe.trackers]
            self._ready[exit, outcome] = Departure(exit, outcome), recipe.compile(), positions
        departure, rebuild, positions = self._ready[exit, outcome]
        frames = rebuild(*error.values, *[tracked[position] for position in positions])
        return departure, frames if outcome is Outcome.NOT_RUN else (*frames, [payload])
