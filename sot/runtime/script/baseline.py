"""Runs frames in CPython, in copies of their code that count trips and pass on the calls of the script's functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from opcodes import RETURNED, UNBOUND, UNKNOWN_PYTHON, decode, opcode_count, resume
from sot import settings, tuning
from sot.runtime import clock, switches
from sot.runtime.eligibility import is_worth_translating
from sot.runtime.script.hotness import CallCounter, Counters, Heat, NestCounter
from sot.runtime.script.ownership import Ownership
from sot.runtime.script.prospects import breaks_on_every_trip
from sot.runtime.tracebacks import hide_own_frames
from sot.variables import limits
from sot.variables.binding import binder

if TYPE_CHECKING:
    from sot.runtime.script.compiler import Compiler

_DEEPEST = 8  # Each level adds a frame of ours, and the recursion limit is the user's.
_FEW_CALLS = 16  # Until then, a function whose loop is compiled is not worth compiling again from its start.
_COPYING, _COPYING_SHARE = 0.1, 0.03  # Making copies may take so many seconds, and such a share of the run.

Step = Callable[[list[Any]], tuple[int, Any]]


class _Code:
    """What the baseline keeps for one code object."""

    def __init__(self, code: CodeType, counters: Counters) -> None:
        self.program = program = decode(code)
        around = {pc: program.flow.loops_around(pc) for pc in sorted(program.loop_headers) if program.resumable(pc)}
        self.nests = {pc: loops for pc, loops in around.items() if loops and loops[0].header == pc}
        self.hot_nests: dict[int, Heat | None] = {}  # By the header of the outermost loop.
        self.calls = CallCounter(counters)
        self.copies: dict[tuple[int, int], Step] = {}  # By pc and the `id` of the globals, which the copy holds.

    def state(self, function: FunctionType, args: tuple[object, ...], kwargs: dict[str, Any]) -> list[Any] | None:
        """None if the arguments do not fit."""
        try:
            given = binder(self.program.code, function.__defaults__, function.__kwdefaults__)(*args, **kwargs)
        except TypeError:
            return None
        cells = function.__closure__ or ()
        return [*given, *[UNBOUND] * (len(self.program.slot_names) - len(given) - len(cells)), *cells]


class Baseline:
    """One run of a script or a cell. `compiler` is loaded when it is first needed, unless it is given."""

    def __init__(self, ownership: Ownership, compiler: Compiler | None = None) -> None:
        self._ownership, self._counters = ownership, Counters()
        self._codes: dict[int, _Code] = {}
        self._depth = 0
        self._started, self._copying = clock.now(), 0.0
        if compiler is not None:
            self._compiler = compiler

    def execute(self, code: CodeType, namespace: dict[str, Any]) -> Any:
        """As `eval`."""
        if UNKNOWN_PYTHON:
            settings.say_once(f"everything runs plain, because {UNKNOWN_PYTHON}")
        is_plain = UNKNOWN_PYTHON or settings.disabled() or switches.wants_plain()
        function = FunctionType(code, namespace)
        try:
            return function() if is_plain or not _is_small_enough(code) else self._call(function)
        except BaseException as error:
            hide_own_frames(error)
            raise

    @functools.cached_property
    def _compiler(self) -> Compiler | None:
        try:
            with clock.pausing(), tuning.rare_collections.held():
                from sot.runtime.script.compiler import Compiler
        except ImportError as error:  # A module of the script's may have the name of one that the compiler needs.
            settings.say_once(f"everything runs plain, because the compiler cannot be imported: {error}".rstrip("."))
            return None
        return Compiler()

    def _on_call(self, callee: Any) -> Any:
        """What a copy calls in place of the callee."""
        cls = type(callee)
        if cls is FunctionType:
            return functools.partial(self._call, callee) if self._follows(callee) else callee
        if cls is MethodType and type(callee.__func__) is FunctionType and self._follows(callee.__func__):
            return functools.partial(self._call, callee.__func__, callee.__self__)
        return callee

    def _follows(self, function: FunctionType) -> bool:
        self._counters.calls += 1
        code = function.__code__
        if self._depth >= _DEEPEST:
            if id(code) in self._codes and function.__name__ in code.co_names:
                self._codes[id(code)].calls.is_deep = True
            return False
        if not self._ownership.owns(code) or not is_worth_translating(function):
            return False
        return id(code) in self._codes or (self._may_copy() and _is_small_enough(code))

    def _may_copy(self) -> bool:
        return self._copying < _COPYING + _COPYING_SHARE * (clock.now() - self._started) or not settings.adaptive()

    def _call(self, function: FunctionType, /, *args: object, **kwargs: object) -> Any:
        key, start = id(function.__code__), self._counters.read()
        code = self._codes.get(key) or self._codes.setdefault(key, _Code(function.__code__, self._counters))
        self._depth += 1
        try:
            heat = None if code.hot_nests and code.calls.calls < _FEW_CALLS else code.calls.heat
            if heat is not None and (compiler := self._compiler_if_safe()) is not None:
                return compiler.call(function, args, kwargs, waits=heat is Heat.BUSY)
            if heat is not None or (state := code.state(function, args, kwargs)) is None:
                return function(*args, **kwargs)
            del args, kwargs  # Only the frame holds them now, as in a plain call.
            pc, nests = 0, self._nest_counters(code)
            while pc != RETURNED:
                state += [nests[loops[-1].header].ticker(len(loops) - 1) for loops in code.nests.values()]
                pc, state = self._copy(code, pc, function)(state)
                if pc != RETURNED:
                    pc, state = self._hot_step(nests[code.nests[pc][-1].header], code, pc, function, state)(state)
            return state
        except BaseException as error:
            hide_own_frames(error)
            raise
        finally:
            self._depth -= 1
            code.calls.record(start)

    def _nest_counters(self, code: _Code) -> dict[int, NestCounter]:
        headers = {loops[-1].header for loops in code.nests.values()}
        return {header: NestCounter(self._counters, code.hot_nests.get(header)) for header in headers}

    def _copy(self, code: _Code, pc: int, function: FunctionType) -> Step:
        """It runs from `pc` to the end of the frame, or to the top of a hot loop."""
        namespace = function.__globals__
        if (pc, id(namespace)) not in code.copies:
            start = clock.now()
            with clock.pausing():
                code.copies[pc, id(namespace)] = resume(
                    code.program, pc, namespace, ticks=[*code.nests], on_call=self._on_call, intercepts_in_loops=True
                )
            self._copying += clock.now() - start
        return code.copies[pc, id(namespace)]

    def _hot_step(self, nest: NestCounter, code: _Code, pc: int, function: FunctionType, state: list[Any]) -> Step:
        """It runs from the top of a hot loop until the frame is outside every loop."""
        program, outermost, namespace = code.program, code.nests[pc][-1], function.__globals__
        if nest.is_self_contained and breaks_on_every_trip(program, outermost, namespace, state):
            where = f"{program.code.co_filename}:{program.instructions[outermost.header].line}"
            self._note(f"{where}: this loop runs plain, because each of its short trips would leave the graph")
        elif (compiler := self._compiler_if_safe()) is not None:
            self._counters.handovers += outermost.header not in code.hot_nests
            code.hot_nests[outermost.header] = nest.heat
            return functools.partial(compiler.run_loops, function, pc, waits=nest.heat is Heat.BUSY)
        return resume(program, pc, namespace, stops=filter(program.resumable, outermost.exits))

    def _compiler_if_safe(self) -> Compiler | None:
        """A graph would not see a flag that a thread or a signal handler sets, and so might never end."""
        if not self._ownership.runs_concurrently():
            return self._compiler
        self._note("hot code runs plain while the script has a thread or a signal handler of its own")
        return None

    def _note(self, note: str) -> None:
        """For the log or the report, if there is one."""
        if (settings.log_level() or "_compiler" in vars(self)) and self._compiler is not None:
            self._compiler.journal.add_note(note)


def _is_small_enough(code: CodeType) -> bool:
    return opcode_count(code) <= limits.FUNCTION_INSTRUCTIONS and code.co_nlocals <= limits.FUNCTION_LOCALS
