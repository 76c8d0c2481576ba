"""One attempt at translating: its parts, and the few operations that all code over Variables is built from."""

from __future__ import annotations

import abc
from collections.abc import Callable, Hashable, Sequence

from guards import ConstTracker, Guard, Tracker, predicates
from opcodes import UNBOUND, is_lazy_import
from sot.autodiff.intrinsics import call_within
from sot.ir.builder import Builder
from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.graph import Operand, Region, Snapshot, Value
from sot.ir.sizes import equal, negation, serials
from sot.variables.base import (
    MISSING,
    Arguments,
    GraphVariable,
    Keywords,
    Mutable,
    Result,
    Tail,
    UnionVariable,
    Unread,
    Variable,
    now,
)
from sot.variables.exceptions import GraphBreak, NeedsSplit, unsupported
from sot.variables.immutables import is_immutable
from sot.variables.state.checkpoint import Checkpoint, Knowledge
from sot.variables.state.effects import EffectLog
from sot.variables.state.forms import ObjectLog
from sot.variables.state.guards import Guards
from sot.variables.state.heap import Heap, forwarded
from sot.variables.state.inputs import Inputs
from sot.variables.state.interpreter import Interpreter
from sot.variables.state.scope import Scope
from sot.variables.state.speculation import Profile, SpeculationLog

_FOR_UNKNOWN_OBJECTS = "keep numbers, text, arrays, containers and your own objects there, of at most five classes"


class Overlay(Mutable):
    """A mutable object whose slots have values before they are written, mostly read from the real object."""

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        """What a slot holds until it is written, guarded as need be."""
        raise NotImplementedError


class _BuilderHost:
    """Takes the builder's questions about position to the interpreter, and its assumptions to the inputs."""

    def __init__(self, interpreter: Interpreter, inputs: Inputs) -> None:
        self.location, self.snapshot = interpreter.location, interpreter.snapshot
        self.guard, self.pin, self.note_name = inputs.guard_condition, inputs.pin, inputs.note_name


class Trace(abc.ABC):
    """The state that every operation on Variables takes. `PythonTrace` supplies the abstract methods."""

    def __init__(self, interpreter: Interpreter, profile: Profile, speculation: SpeculationLog) -> None:
        self.interpreter, self.speculation = interpreter, speculation
        self.guards, self.heap, self.effects = Guards(), Heap(), EffectLog()
        self.inputs = Inputs(self.guards, profile)
        host = _BuilderHost(interpreter, self.inputs)
        self.builder = Builder(host, optimistic=profile.optimistic, precise=speculation.precise)
        self.builder.hints = self.inputs.hints
        self.forms, self.objects = profile.forms, ObjectLog()
        self.boxes: dict[Variable, Value] = {}  # The objects that numbers, tuples and unions were loaded from.
        self.outer_regions: dict[Region, Region] = {}  # For the arms of branches.
        self.subroutine: Scope | None = None  # The innermost one that is being traced.
        self.exports: Sequence[Mutable] = ()  # What the exits of the subroutine that is being called need.
        self.folds: dict[Value, Callable[[], object]] = {}  # How to make a constant of a run-time string.
        self.is_resumed = False  # Whether the trace starts in the middle of a function.
        self.region_depth = 0  # How many branches and loops of the graph are open.
        self.in_tail = False  # Whether the work under way gives the current instruction's result.
        self.has_markers = False  # Whether the graph has derivatives to expand.
        self.is_in_backward = False  # Whether the backward function of a custom derivative is being traced.
        self.restart: Snapshot | None = None  # The exit from before a derivative that plain Python has called.
        self.exposed: dict[int, object] = {}  # What foreign calls can reach, by `id`.
        self.exposed_globals: set[tuple[int, str]] = set()
        self.pullbacks: dict[Value, Sequence[Operand]] = {}  # The seeds of each that the graph makes.
        self.leaving: GraphBreak | None = None  # Why, while a break's exit is being made.
        self.rollbacks = self.discarded_nodes = 0
        self._unread: dict[Tracker, Unread] = {}
        self._resolved: dict[Tracker, Variable] = {}

    @abc.abstractmethod
    def invoke(self, callee: Variable, args: Arguments, kwargs: Keywords | None = None) -> Result:
        """Call a Variable, perhaps leaving the work to whoever forces the result."""

    @abc.abstractmethod
    def literal(self, value: object) -> Variable:
        """The Variable for a value that tracing itself made, or that nothing can change."""

    @abc.abstractmethod
    def _first_read(self, tracker: Tracker, value: object) -> Variable:
        """Choose and guard the Variable for a value from outside."""

    def release(self) -> None:
        """Let go of the user's objects now. The trace has cycles, and would otherwise hold them until a collection."""
        for variable in (*self._unread.values(), *self.heap.tracked.values(), *self.heap.identified.values()):
            vars(variable).clear()
        for part in (self.inputs, self.builder, self.heap, self.effects, self.guards, self):
            vars(part).clear()

    def spans(self) -> int:
        """How many derivatives are being taken of the code that is being traced."""
        return len(self.interpreter.first_arguments(call_within.__code__)) if self.has_markers else 0

    # Checkpoints.

    def knowledge(self) -> Knowledge:
        return Knowledge(self.builder.facts, len(self.builder.guarded))

    def recall(self, knowledge: Knowledge) -> None:
        """Go back to earlier facts, together with whatever has been guarded since."""
        facts = knowledge.facts
        for condition in self.builder.guarded[knowledge.guard_count :]:
            facts = facts.assuming(condition)
        self.builder.facts = facts

    def checkpoint(self) -> Checkpoint:
        builder, effects = self.builder, self.effects
        return Checkpoint(
            self.heap.mark(),
            builder.region,
            len(builder.region.nodes),
            builder.node_count,
            self.knowledge(),
            len(effects.ages),
            len(effects.rewinds),
            next(serials),
            now(),
        )

    def roll_back(self, to: Checkpoint) -> None:
        self.heap.rollback(to.heap)
        self.effects.roll_back(to)
        self.builder.region = to.region
        del to.region.nodes[to.region_length :]
        self.rollbacks += 1
        self.discarded_nodes += self.builder.node_count - to.node_count
        self.builder.node_count = to.node_count
        self.recall(to.knowledge)

    # From real values to Variables.

    def wrap(self, tracker: Tracker, value: object) -> Variable:
        """A value from outside, which is not guarded until something resolves it."""
        if tracker not in self._unread:
            if is_lazy_import(value):
                self.guards.pin_type(tracker, value)
                raise unsupported("the first use of a lazy import runs the module's code", "none is needed")
            self._unread[tracker] = Unread(tracker, value)
        return self._unread[tracker]

    def wrap_optional(self, tracker: Tracker, value: object) -> Variable:
        """As `wrap`, for a value that may be unbound. Whether it is bound is guarded."""
        predicate = predicates.IS_UNSET if value is UNBOUND else predicates.IS_SET
        self.guards.add(Guard(predicate, tracker, unbound=UNBOUND))
        return MISSING if value is UNBOUND else self.wrap(tracker, value)

    def known(self, value: object) -> Variable:
        """The Variable for an object that is the same on every call."""
        if found := self.heap.identified.get(id(value)):
            return found
        if is_immutable(value) and type(value) is not type:
            return self.literal(value)
        return self.resolve(self.wrap(ConstTracker(value), value))

    # Looking at Variables.

    def narrow(self, variable: Variable) -> Variable:
        """The variable, without the alternatives of a union that the facts here rule out."""
        if not isinstance(variable, UnionVariable):
            return variable
        possible = {}
        for code, alternative in variable.alternatives.items():
            chosen = self.builder.settle(equal(variable.tag, code))
            if chosen is True:
                return alternative
            if chosen is not False:
                possible[code] = alternative
        if len(possible) == 1:
            return next(iter(possible.values()))
        return UnionVariable(variable.tag, possible) if 0 < len(possible) < len(variable.alternatives) else variable

    def resolve(self, variable: Variable) -> Variable:
        """The one definite thing that a variable is: neither unread nor a union. It may add guards."""
        if isinstance(variable, UnionVariable):
            variable = self.narrow(variable)
            if isinstance(variable, UnionVariable):
                raise NeedsSplit(variable)
        if not isinstance(variable, Unread):
            return forwarded(self.heap.objects, variable)
        if variable.tracker not in self._resolved:
            self._resolved[variable.tracker] = self._first_read(variable.tracker, variable.value)
        return self._resolved[variable.tracker]

    def class_of(self, variable: Variable) -> type:
        """The value's exact class. Of an unread value, nothing more is guarded."""
        if isinstance(variable, Unread):
            self.guards.pin_type(variable.tracker, variable.value)
            return type(variable.value)
        variable = self.resolve(variable)
        if not variable.has_known_class:
            source = [variable.operand] if isinstance(variable, GraphVariable) else []
            reason = "this looks into an object whose class is known only at run time"
            raise NeedsConstant(reason, source, _FOR_UNKNOWN_OBJECTS)
        return variable.cls

    def present(self, variable: Variable) -> Variable:
        """The content of a slot that must not be empty. Where it is empty, CPython raises."""
        variable = self.narrow(variable)
        if isinstance(variable, UnionVariable):
            for code, alternative in variable.alternatives.items():
                if alternative is MISSING:
                    self.builder.require(negation(equal(variable.tag, code)))
                    return self.narrow(variable.without(code))
        if variable is MISSING:
            raise WouldRaise
        return variable

    def initial(self, owner: Mutable, key: Hashable) -> Variable:
        """What an object's slot holds until it is written."""
        return owner.initial(self, key) if isinstance(owner, Overlay) else MISSING

    def read(self, owner: Mutable, key: Hashable) -> Variable:
        """What an object's slot holds now."""
        return self.narrow(self.heap.slots(owner).get(key) or self.initial(owner, key))

    # Calls.

    def force(self, result: Result, *, in_tail: bool = False) -> Variable:
        """Do the work that a result has left. `in_tail` says that it gives the current instruction's result."""
        if not isinstance(result, Tail):
            return result
        before, self.in_tail = self.in_tail, in_tail
        try:
            return result.run()
        finally:
            self.in_tail = before

    def call(self, callee: Variable, args: Arguments, kwargs: Keywords | None = None) -> Variable:
        return self.force(self.invoke(callee, args, kwargs))

    def delegate(self, function: object, /, *args: Variable, **kwargs: Variable) -> Result:
        """As `invoke`, for a real function: one of Python's, or one of our own."""
        return self.invoke(self.known(function), args, kwargs)

    def apply(self, function: object, *args: Variable) -> Variable:
        """As `call`, for a real function."""
        return self.force(self.invoke(self.known(function), args))
