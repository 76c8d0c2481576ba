"""One attempt at translating: the graph, the guards and the heap, and the questions that Variables ask of them."""

from __future__ import annotations

import abc
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from guards import ConstTracker, DerivedTracker, GetAttrTracker, Guard, GuardKind, Tracker
from opcodes import UNBOUND
from sot.ir.builder import Builder
from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.graph import Location, Operand, Snapshot, Value
from sot.ir.sizes import Condition, Expr, Size, Truth, equal, negation
from sot.variables import attributes, builtins, factory, refusals, runtime_lists
from sot.variables.base import (
    EXHAUSTED,
    MISSING,
    Arguments,
    Keywords,
    Mutable,
    Result,
    Tail,
    UnionVariable,
    Unread,
    Variable,
)
from sot.variables.callables import BuiltinVariable, NumpyApiVariable, UserDefinedFunctionVariable
from sot.variables.columns import CharacterVariable
from sot.variables.exceptions import GraphBreak, NeedsSplit, Raised
from sot.variables.generators import UserDefinedGeneratorVariable
from sot.variables.heap import Heap
from sot.variables.identities import IdentityVariable, LocalKey
from sot.variables.immutables import is_builtin_class, is_immutable
from sot.variables.inputs import Inputs, Profile
from sot.variables.instances import TRACEBACK, ClassVariable, ExceptionVariable
from sot.variables.mappings import DictVariable, SetVariable, is_plain_key
from sot.variables.sequences import ListVariable, RangeVariable, SliceVariable, TupleVariable
from sot.variables.values import (
    ArrayVariable,
    ConstantVariable,
    RuntimeObjectVariable,
    SymbolicScalarVariable,
    size_of,
)

LoopKey = tuple[CodeType, int]


@dataclass
class Lessons:
    """What earlier attempts at the same translation found out."""

    precise: bool = False  # Whether any floating-point operation may raise.
    unrolled: set[LoopKey] = field(default_factory=set)
    never_unrolled: set[LoopKey] = field(default_factory=set)
    too_big_to_unroll: set[LoopKey] = field(default_factory=set)
    stepped: set[LoopKey] = field(default_factory=set)  # Loops over containers, whose items CPython hands out.
    rolled: set[LoopKey] = field(default_factory=set)  # Loops over tables of numbers that are too big to unroll.
    certain_breaks: dict[int, GraphBreak] = field(default_factory=dict)  # By the root frame's pc.
    raised_for_real: set[LoopKey] = field(default_factory=set)  # Instructions whose handlers cannot be traced.
    paused_at: set[LoopKey] = field(default_factory=set)
    keeps_dead_locals: bool = False
    recursive: dict[CodeType, bool] = field(default_factory=dict)  # Whether to guard the function's branches.
    real_generators: set[CodeType] = field(default_factory=set)


class Trace(abc.ABC):
    """The abstract methods are all that Variables know of the executor."""

    def __init__(self, profile: Profile, lessons: Lessons) -> None:
        self.lessons = lessons
        self.builder = Builder(self, optimistic=profile.optimistic, precise=lessons.precise)
        self.heap = Heap()
        self.inputs = Inputs(self, profile)
        self.guards: dict[Guard, None] = {}
        self.tracked: dict[int, Mutable] = {}
        self.identified: dict[int, Variable] = {}
        self.folds: dict[Value, Callable[[], Any]] = {}  # How to make a constant of a run-time string.
        self.is_resumed = False  # Whether it starts in the middle of a function.
        self.region_depth = 0
        self.uses_numpy = False
        self.pauses_next = False  # For `psdb.breakpoint`.
        self.in_tail = False  # Whether the work under way gives the current instruction's result.
        self._unread: dict[Tracker, Unread] = {}
        self._resolved: dict[Tracker, Variable] = {}

    @abc.abstractmethod
    def location(self) -> Location | None: ...

    @abc.abstractmethod
    def snapshot(self, *, may_be_earlier: bool = False) -> Snapshot: ...

    @abc.abstractmethod
    def inline(self, function: UserDefinedFunctionVariable, slots: list[Variable]) -> Variable:
        """Simulate a frame to its end."""

    @abc.abstractmethod
    def resume(self, generator: UserDefinedGeneratorVariable, sent: Variable, *, throws: bool = False) -> Variable:
        """Simulate a generator until it yields, or gives EXHAUSTED."""

    @abc.abstractmethod
    def branch(self, condition: Truth | Value, then: Callable[[], Variable], other: Callable[[], Variable]) -> Variable:
        """Trace whichever may run, and merge what they give."""

    @abc.abstractmethod
    def learn_constant(self, values: Iterable[Value]) -> None:
        """Raise `Restart` if unrolling a loop would make these constants."""

    @abc.abstractmethod
    def super_arguments(self) -> tuple[Variable, Variable]:
        """What `super()` means in the current frame."""

    @abc.abstractmethod
    def caller_globals(self, depth: int) -> Variable:
        """The globals of the current frame, or of the one `depth` calls out."""

    @abc.abstractmethod
    def is_referenced(self, variable: Mutable) -> bool:
        """Whether any frame or any object from outside can reach it."""

    @abc.abstractmethod
    def note_effects(self, first_node: int, *, repeatable: bool = False) -> None:
        """Take note of the current region's nodes from that position on."""

    # Guards.

    def guard(self, condition: Guard | Condition) -> None:
        self.guards[self.inputs.condition_guard(condition) if isinstance(condition, Condition) else condition] = None

    def pin(self, value: Value) -> None:
        self.guard(Guard.equals(self.inputs.trackers[value], self.builder.hints[value]))

    def note_name(self, name: Value, size: Expr) -> None:
        self.inputs.hint(name, self.inputs.tracker_of(size), self.builder.hint(size))
        if name in self.builder.hints and self.inputs.sizes.issuperset(size.symbols):
            self.inputs.sizes.add(name)

    def guard_type(self, tracker: Tracker, value: object) -> None:
        if not (isinstance(tracker, ConstTracker) and is_builtin_class(type(value))):
            self.guard(Guard.type_is(tracker, type(value)))

    def require_loadable(self, tracker: Tracker) -> None:
        self.guard(Guard.loadable(tracker))

    # From real values to Variables.

    def wrap(self, tracker: Tracker, value: object) -> Variable:
        if tracker not in self._unread:
            self._unread[tracker] = Unread(tracker, value)
        return self._unread[tracker]

    def wrap_optional(self, tracker: Tracker, value: object) -> Variable:
        test = "is" if value is UNBOUND else "is not"
        self.guard(Guard(GuardKind.STRUCTURE, f"{{0}} {test} {{unbound}}", tracker, unbound=UNBOUND))
        return MISSING if value is UNBOUND else self.wrap(tracker, value)

    def known(self, value: object) -> Variable:
        """For an object that is the same on every call."""
        if found := self.identified.get(id(value)):
            return found
        if is_immutable(value) and type(value) is not type:
            return self.literal(value)
        return self.resolve(self.wrap(ConstTracker(value), value))

    def known_class(self, cls: type) -> ClassVariable:
        found = self.known(cls)
        assert isinstance(found, ClassVariable)
        return found

    def literal(self, value: object) -> Variable:
        return factory.literal(self, value)

    # Looking at Variables.

    def narrow(self, variable: Variable) -> Variable:
        """A union, less what the facts here rule out."""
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
        """The one definite thing that it is, guarded."""
        if isinstance(variable, UnionVariable):
            variable = self.narrow(variable)
            if isinstance(variable, UnionVariable):
                raise NeedsSplit(variable)
        if not isinstance(variable, Unread):
            return variable
        if variable.tracker not in self._resolved:
            self._resolved[variable.tracker] = factory.FACTORY.read(self, variable.tracker, variable.value)
        return self._resolved[variable.tracker]

    def class_of(self, variable: Variable) -> Any:
        """Guards the class alone."""
        if isinstance(variable, Unread):
            self.guard_type(variable.tracker, variable.value)
            return type(variable.value)
        variable = self.resolve(variable)
        if not variable.has_known_class:
            source = [variable.operand] if isinstance(variable, RuntimeObjectVariable) else []
            reason = "this looks into an object from a list that is built at run time"
            raise NeedsConstant(reason, source, "keep the objects' fields in arrays, one for each field")
        return variable.cls

    def present(self, variable: Variable) -> Variable:
        """For the content of a slot that must not be empty."""
        variable = self.narrow(variable)
        if isinstance(variable, UnionVariable):
            for code, alternative in variable.alternatives.items():
                if alternative is MISSING:
                    self.builder.require(negation(equal(variable.tag, code)))
                    return self.narrow(variable.without(code))
        if variable is MISSING:
            raise WouldRaise
        return variable

    def constant(self, variable: Variable, purpose: str) -> Any:
        """The real value, guarded if need be. A container is a copy."""
        variable = self.resolve(variable)
        match variable:
            case ConstantVariable() | ClassVariable() | BuiltinVariable():
                return variable.value
            case SymbolicScalarVariable():
                return self.builder.constant(variable.operand, purpose)
            case RuntimeObjectVariable(fold=None):
                raise NeedsConstant(f"{purpose} depends on a value known only at run time", [variable.operand])
            case RuntimeObjectVariable(fold=fold) if fold:
                return fold()
            case CharacterVariable():
                return chr(self.constant(variable.children[0], purpose))
            case TupleVariable() if variable.cls is tuple:
                return tuple(self.constant(item, purpose) for item in variable.children)
            case SliceVariable() | RangeVariable():
                return variable.cls(*(self.constant(part, purpose) for part in variable.children[:3]))
            case ListVariable() if variable.cls is list:
                return [self.constant(item, purpose) for item in variable.items(self)]
            case DictVariable() if variable.cls is dict:
                return {key: self.constant(item, purpose) for key, item in variable.entries(self)}
            case SetVariable() if variable.cls is set and not variable.tracker:
                return variable.members(self, ordered=True)
        raise refusals.unsupported_use(f"{purpose} needs a constant, not a `{variable.type_name}`", variable)

    def operand_constant(self, operand: Operand, purpose: str) -> Any:
        if isinstance(operand, Value) and operand in self.folds:
            return self.folds[operand]()
        return self.builder.constant(operand, purpose)

    def key(self, variable: Variable) -> Any:
        """The real value of a dict's key or a set's member."""
        variable = self.resolve(variable)
        if isinstance(variable, TupleVariable) and variable.cls is tuple:
            return tuple(map(self.key, variable.children))
        if (
            isinstance(variable, ListVariable | DictVariable | SetVariable | ArrayVariable)
            and not variable.cls.__hash__
        ):
            raise WouldRaise
        if isinstance(variable, Mutable) and variable.tracker and is_plain_key(variable.value):
            return self.pin_identity(variable)
        if isinstance(variable, IdentityVariable) and isinstance(owner := self.resolve(variable.children[0]), Mutable):
            return LocalKey(owner, is_number=True)
        if isinstance(variable, Mutable) and not variable.tracker and self._is_hashed_by_identity(variable.cls):
            return LocalKey(variable)
        try:
            key = self.constant(variable, "a key")
        except NeedsConstant as error:
            error.remedy = "if the keys are small ints, index an array with them; otherwise there is none"
            raise
        if not is_plain_key(key) or key != key:
            raise refusals.unsupported_use(f"a `{variable.type_name}` as a key is not captured", variable)
        return key

    def _is_hashed_by_identity(self, cls: type) -> bool:
        methods = (attributes.lookup(self, cls, name) for name in ("__hash__", "__eq__"))
        return all(attributes.builtin_owner(self, method) is object for method in methods)

    def pin_identity(self, variable: Mutable) -> Any:
        assert variable.tracker is not None
        if not isinstance(variable.tracker, ConstTracker):
            self.guard(Guard.identity(variable.tracker, variable.value))
        return variable.value

    def class_attribute(self, cls: type, name: str) -> Variable | None:
        return attributes.lookup(self, cls, name)

    def class_field(self, owner: ClassVariable, descriptor: Any) -> Variable:
        """A field that `type` itself defines, such as `__name__`."""
        assert owner.tracker is not None
        if is_builtin_class(owner.value):
            return self.literal(descriptor.__get__(owner.value))
        tracker = DerivedTracker("{field}.__get__({0})", owner.tracker, field=descriptor)
        return self.wrap(tracker, descriptor.__get__(owner.value))

    def ufunc_method(self, ufunc: Any, name: str) -> Variable:
        method = NumpyApiVariable(ufunc if name == "__call__" else getattr(ufunc, name))
        method.cls = type(getattr(ufunc, name))
        method.tracker = GetAttrTracker(ConstTracker(ufunc), name)
        return method

    def number_part(self, number: Variable, name: str) -> Variable:
        return builtins.number_part(self, number, name)

    def read(self, owner: Mutable, key: Hashable) -> Variable:
        return self.narrow(self.heap.slots(owner).get(key) or owner.initial(self, key))

    def is_data(self, sequence: ListVariable) -> bool:
        return runtime_lists.is_data(self, sequence)

    # Python's operations.

    def force(self, result: Result, *, in_tail: bool = False) -> Variable:
        if not isinstance(result, Tail):
            return result
        before, self.in_tail = self.in_tail, in_tail
        try:
            return result.run()
        finally:
            self.in_tail = before

    def invoke(self, callee: Variable, args: Arguments, kwargs: Keywords | None = None) -> Result:
        return self.resolve(callee).call(self, args, kwargs or {})

    def call(self, callee: Variable, args: Arguments, kwargs: Keywords | None = None) -> Variable:
        return self.force(self.invoke(callee, args, kwargs))

    def instantiate(self, cls: ClassVariable, args: Arguments, kwargs: Keywords) -> Result:
        return builtins.instantiate(self, cls, args, kwargs)

    def delegate(self, function: Any, *args: Variable, **kwargs: Variable) -> Result:
        """Call one of Python's functions, or one of our own."""
        return self.known(function).call(self, args, kwargs)

    def apply(self, function: Any, *args: Variable) -> Variable:
        return self.force(self.delegate(function, *args))

    def call_special(self, owner: Variable, name: str, args: Arguments, kwargs: Keywords | None = None) -> Result:
        method = attributes.special_method(self, owner, name)
        if method is None:
            raise WouldRaise
        return self.invoke(method, args, kwargs)

    def truth(self, variable: Variable) -> Truth | Value:
        return builtins.truth(self, variable)

    def length(self, variable: Variable) -> Size:
        variable = self.resolve(variable)
        if isinstance(variable, TupleVariable):
            return len(variable.children)
        return variable.length(self) if isinstance(variable, ListVariable) else size_of(self.apply(len, variable))

    def next(self, iterator: Variable) -> Variable:
        return builtins.advance(self, iterator)

    def unpack(self, iterable: Variable) -> Sequence[Variable]:
        """Every item, where their number is known while tracing."""
        return builtins.unpack(self, iterable)

    def unless_exhausted(
        self, item: Variable, use: Callable[[Variable], Variable], stop: Callable[[], Variable]
    ) -> Variable:
        has_item, item = self.split_exhausted(item)
        return self.branch(has_item, lambda: use(self.narrow(item)), stop)

    def split_exhausted(self, item: Variable) -> tuple[Truth, Variable]:
        """Whether `next` gave an item, and that item."""
        item = self.narrow(item)
        if isinstance(item, UnionVariable):
            for code, alternative in item.alternatives.items():
                if alternative is EXHAUSTED:
                    return negation(equal(item.tag, code)), item.without(code)
        return item is not EXHAUSTED, item

    def error(self, cls: type, args: Sequence[Variable] | None = None) -> Raised:
        """With no `args`, the message is Python's own, and looking at it is a break."""
        exception = ExceptionVariable(cls)
        known = {} if args is None else {"args": TupleVariable(args)}
        self.heap.replace(exception, dict[Hashable, Variable]([*known.items(), ("__traceback__", TRACEBACK)]))
        return Raised(exception)
