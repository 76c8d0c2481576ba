"""Generators made in the trace. One runs lazily, and between steps its frame lies in the heap."""

from __future__ import annotations

import functools
import itertools
import types
from collections.abc import Callable, Generator, Hashable, Iterable
from typing import Any

from opcodes import decode, revive
from sot.variables import polyfills
from sot.variables.base import Composite, Marker, Mutable, Slots, UnionVariable, Variable
from sot.variables.exceptions import Restart, unsupported
from sot.variables.kinds.iterators import IteratorVariable
from sot.variables.kinds.values import NONE
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.state.heap import Objects
from sot.variables.state.trace import Trace

FINISHED = Marker(False)
RUNNING = Marker(True)


class _Indexed:
    def __getitem__(self, index: int) -> None: ...


BY_INDEX: type = type(iter(_Indexed()))
UNTIL_SENTINEL = type(iter(int, 0))
_OUTLIVE_ERRORS = {
    *(filter, itertools.filterfalse, itertools.takewhile, itertools.dropwhile, itertools.compress, itertools.starmap),
    *(itertools.accumulate, itertools.chain, itertools.cycle, BY_INDEX, UNTIL_SENTINEL),
}


class Suspended(Composite):
    """A frame's slots and stack, then the exception that it is handling. `form` is the pc of its YIELD, or None."""

    form: int | None

    def rebuild(self, out: Rebuilder) -> Term:
        return out.display(tuple, [out.constant(self.form), out.display(list, out.items(self.children[:-1]))])


class UserDefinedGeneratorVariable(IteratorVariable):
    """Slots: function, frame, and returned once it has. Its class is another where it stands in for a built-in."""

    code: types.CodeType
    on_call: Callable[[Any], Any] | None

    @staticmethod
    def new(  # type: ignore[override]
        trace: Trace, function: Variable, code: types.CodeType, slots: list[Variable]
    ) -> UserDefinedGeneratorVariable:
        made = UserDefinedGeneratorVariable(types.GeneratorType)
        made.code = code
        made.on_call = None if code.co_filename == polyfills.__file__ else trace.inputs.profile.on_call
        trace.heap.replace(made, {"function": function, "frame": Suspended([*slots, NONE]), "returned": NONE})
        return made

    @property
    def form(self) -> Hashable:
        return super().form, id(self.code)

    @property
    def is_real_kind(self) -> bool:
        return self.cls is types.GeneratorType

    @property
    def outlives_errors(self) -> bool:
        """Whether the built-in iterator that it stands in for can go on after an error, which no generator can."""
        return self.cls in _OUTLIVE_ERRORS

    def next(self, trace: Trace) -> Variable:
        return trace.interpreter.resume(self, NONE)

    def suspensions(self, slots: Slots) -> list[int]:
        """The YIELDs at which it may be waiting."""
        frame = slots.get("frame")
        frames = frame.alternatives.values() if isinstance(frame, UnionVariable) else [frame]
        return [each.form for each in frames if isinstance(each, Suspended) and each.form is not None]

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        if not self.is_real_kind and not out.is_rare:
            raise unsupported(f"a `{self.type_name}` iterator made here is needed as a real object")
        program, waits = decode(self.code), self.suspensions(slots)
        if slots["frame"] is RUNNING or not all(map(program.resumable, waits)):
            raise unsupported("a generator is needed as a real object while it runs or handles an exception")
        if out.in_alternative and any(map(program.catches, waits)):
            raise unsupported("a generator inside a `try` exists on some paths only")
        function, frame = out.build(slots["function"]), out.build(slots["frame"])
        generator = out.call(_revived, function, out.constant(self.code), frame, out.constant(self.on_call))
        return generator if self.is_real_kind else out.call(_namesake(self.cls), generator)


@functools.cache
def _namesake(cls: type) -> type:
    """A class of iterators that hide a generator's methods, and have the built-in class's name in error messages."""
    name = cls.__name__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__name__}"
    return type(name, (itertools.chain,), {"__slots__": ()})


def renewed(trace: Trace, held: Variable) -> Variable:
    """What a suspended frame holds, with young copies of the iterators that only it or its generators can see."""
    if isinstance(held, UnionVariable):
        alternatives = {code: renewed(trace, each) for code, each in held.alternatives.items()}
        is_same = all(each is held.alternatives[code] for code, each in alternatives.items())
        return held if is_same else UnionVariable(held.tag, alternatives)
    if isinstance(held, Suspended):
        return held.with_children([renewed(trace, child) for child in held.children])
    if not isinstance(held, IteratorVariable):
        return held
    young = held.reborn(trace) if held.is_private else held
    state = trace.heap.objects.get(held, {}).get("frame") if isinstance(held, UserDefinedGeneratorVariable) else None
    if state is not None and state is not RUNNING:
        trace.heap.write(held, "frame", FINISHED if held.is_private else RUNNING)  # It may hold itself.
        trace.heap.write(young, "frame", renewed(trace, state))
    return young


def _revived(function: Any, code: types.CodeType, frame: Any, on_call: Callable[[Any], Any] | None) -> Any:
    program = decode(code)
    if frame is False:
        cells = [types.CellType() for _ in program.slot_names]
        generator = revive(program, None, function.__globals__, cells)
        generator.close()
    else:
        generator = revive(program, frame[0], function.__globals__, frame[1], on_call)
    generator.__name__, generator.__qualname__ = function.__name__, function.__qualname__  # type: ignore[attr-defined]
    return generator


def interrupted(function: types.FunctionType) -> Generator[Any, Any, Any]:
    """For a generator that a side exit has left in mid-step. The runtime sends it another, which does the rest."""
    generator = _delegating()
    generator.__name__, generator.__qualname__ = function.__name__, function.__qualname__  # type: ignore[attr-defined]
    next(generator)
    return generator


def _delegating() -> Generator[Any, Any, Any]:
    rest = yield
    yield
    return (yield from rest)


def check_dropped(trace: Trace, objects: Objects, dropped: Iterable[Mutable]) -> None:
    """CPython closes a generator when it is dropped, which runs its handlers. Only a real one has that moment."""
    for owner in dropped:
        if isinstance(owner, UserDefinedGeneratorVariable) and any(
            map(decode(owner.code).catches, owner.suspensions(objects[owner]))
        ):
            trace.speculation.real_generators.add(owner.code)
            raise Restart
