"""Values, nodes, regions and snapshots.

Values are assigned once, and arrays are mutable: nodes take effect in the order of their region.
A region sees every value defined before it in the regions around it. A symbolic size is an
expression over Python-int values. Where a size is first known together with its array (a carried
array, a call-out's result), that int stands in the same list of parameters or results.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, TypeAlias

import numpy as np

from sot.ir.control import For, Loop
from sot.ir.primitive import Primitive
from sot.ir.sizes import INT_MAX, INT_MIN, Condition, Expr, Size, Symbol, relate, substitute
from sot.ir.types import BOOL, INT, OBJECT, ArrayType, Type, scalar_type_of


class Value(Symbol):
    """A node's result, a region's parameter or a graph's input. Only a result has a `node`."""

    __slots__ = ("node", "type")

    def __init__(self, type: Type, low: int = INT_MIN, high: int = INT_MAX) -> None:
        super().__init__(low, high)
        self.type = type
        self.node: Node | None = None

    def __repr__(self) -> str:
        return f"v{self.serial}"

    def twin(self) -> Value:
        """A new value of the same type and range."""
        return Value(self.type, self.low, self.high)


class Undefined(enum.Enum):
    UNDEFINED = enum.auto()


UNDEFINED: Final = Undefined.UNDEFINED
"""Stands for an array or object on a path that has none. It is passed on but never read; Python sees None."""


@dataclass(frozen=True, slots=True, eq=False)
class Held:
    """A constant Python object as an operand."""

    value: object


Operand: TypeAlias = Value | Expr | Condition | bool | int | float | complex | np.generic | Held | Undefined
"""An `Expr` is a Python int and a `Condition` a Python bool. A Python-int `Value` is used through an `Expr`."""


def as_operand(value: Value) -> Operand:
    return Expr.of(value) if value.type == INT else value


def type_of(operand: Operand) -> Type:
    if isinstance(operand, Value):
        return operand.type
    if isinstance(operand, Expr):
        return INT
    if isinstance(operand, Condition):
        return BOOL
    return scalar_type_of(operand) or OBJECT


def values_in(operand: Operand) -> tuple[Value, ...]:
    if isinstance(operand, Value):
        return (operand,)
    if isinstance(operand, Condition):
        operand = operand.expr
    return operand.symbols if isinstance(operand, Expr) else ()  # type: ignore[return-value]


def values_in_type(type: Type) -> list[Value]:
    sizes = type.shape + type.strides if isinstance(type, ArrayType) else ()
    return [value for size in sizes if not isinstance(size, int) for value in values_in(size)]


@dataclass(frozen=True, slots=True)
class Location:
    """A line of the user's code. `namespace` is its globals, where warnings keep their registry."""

    filename: str
    line: int
    function: str
    namespace: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True, slots=True, eq=False)
class Snapshot:
    """How to leave the graph just before a node: hand `values` to the driver, with `state`, which is its own."""

    values: tuple[Operand, ...]
    state: object


class Outcome(enum.Enum):
    """What became of the instruction at a side exit."""

    NOT_RUN = enum.auto()
    RAISED = enum.auto()
    RETURNED = enum.auto()
    PAUSED = enum.auto()  # Nothing is wrong with it: the runtime has asked a loop to leave between two trips.


@dataclass(frozen=True, slots=True)
class Unforeseen:
    """Wraps what a call-out gave so that it fails its type check, as when it is a view of an operand."""

    value: object


class SideExit(Exception):
    """Raised by a compiled graph to leave at a snapshot. `payload` is what was raised or returned."""

    def __init__(
        self, state: object, values: tuple[Any, ...], outcome: Outcome = Outcome.NOT_RUN, payload: object = None
    ) -> None:
        self.state, self.values, self.outcome = state, values, outcome
        self.payload = payload.value if type(payload) is Unforeseen else payload


@dataclass(eq=False, slots=True)
class Node:
    """One use of a primitive. A node that can fail has a `snapshot`, and is never dropped.

    `sources` are the traced nodes that a pass fused into it. Reports leave out a node that `is_hidden`.
    """

    op: Primitive
    operands: tuple[Operand, ...]
    results: tuple[Value, ...] = ()
    regions: tuple[Region, ...] = ()
    location: Location | None = None
    snapshot: Snapshot | None = None
    sources: Sequence[Node] = ()
    is_hidden: bool = False

    def __post_init__(self) -> None:
        for result in self.results:
            result.node = self

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def origins(self) -> Sequence[Node]:
        """The traced nodes that it stands for."""
        return self.sources or (self,)

    @property
    def has_effect(self) -> bool:
        """Whether the node itself, leaving aside its regions, changes something that already exists."""
        effects = self.op.effects
        return effects.escapes or bool(effects.writes)

    @property
    def written(self) -> list[Value]:
        """The arrays that the node itself writes."""
        return [array for position in self.op.effects.writes if isinstance(array := self.operands[position], Value)]

    @property
    def then(self) -> Region:
        """The arm of a branch that runs where its condition holds."""
        return self.regions[0]

    @property
    def otherwise(self) -> Region:
        return self.regions[1]

    @property
    def body(self) -> Region:
        """The region that a loop repeats."""
        return self.regions[0]

    @property
    def count(self) -> Size:
        """The most trips that a counted loop makes."""
        count = self.operands[0]
        assert isinstance(count, int | Expr)
        return count

    @property
    def trip(self) -> Value:
        """The number of a loop's current trip."""
        return self.body.params[0]

    @property
    def carried(self) -> tuple[Value, ...]:
        """The values that a loop's trip gets from the one before."""
        return self.body.params[1:]

    @property
    def initial(self) -> tuple[Operand, ...]:
        """What a loop's first trip gets as its carried values."""
        return self.operands[1:] if isinstance(self.op, For) else self.operands

    @property
    def incoming(self) -> list[tuple[Operand, ...]]:
        """What each edge passes to the results of a branch, or to the carried values and results of a loop."""
        ends = [region.results for region in self.regions if region.results is not None]
        return [self.initial, *(end[1:] for end in ends)] if isinstance(self.op, Loop) else ends

    def carry(self, result: Value, *incoming: Operand) -> None:
        """Has a branch or a loop give one more value. It takes an operand for each of the `incoming` edges."""
        passed = list(incoming)
        if isinstance(self.op, Loop):
            self.operands += (passed.pop(0),)
            self.body.params += (result.twin(),)
        for region in self.regions:
            if region.results is not None:
                region.results += (passed.pop(0),)
        self.results += (result,)
        result.node = self

    def walk(self) -> list[Node]:
        """The node and all that are nested in it."""
        found = [self]
        for region in self.regions:
            found += region.walk()
        return found

    def uses(self) -> list[Value]:
        """What the node, its snapshot, its types and its regions' results name. Nested nodes answer for themselves."""
        operands, declared = self.operands + self.snapshot.values if self.snapshot else self.operands, self.results
        for region in self.regions:
            operands += region.results or ()
            declared += region.params
        found = [value for operand in operands for value in values_in(operand)]
        for value in declared:
            if isinstance(value.type, ArrayType):
                found += [used for used in values_in_type(value.type) if used not in declared]
        return found


@dataclass(eq=False, slots=True)
class Region:
    """Nodes in order. `results` is None where control never reaches the end, because every path exits."""

    params: tuple[Value, ...] = ()
    nodes: list[Node] = field(default_factory=list)
    results: tuple[Operand, ...] | None = None

    def walk(self) -> list[Node]:
        found = []
        for node in self.nodes:
            found.append(node)
            for region in node.regions:
                found += region.walk()
        return found


@dataclass(eq=False, slots=True)
class Graph:
    """A function of `body.params` that returns the tuple `body.results` or raises `SideExit`.

    `facts` hold for the inputs on every call. Inputs may overlap in memory, or be the same object.
    `plain_time` is the least that the work outside loops takes in plain Python, in nanoseconds.
    """

    name: str
    body: Region
    facts: tuple[Condition, ...] = ()
    plain_time: Size = 0

    def regions(self) -> list[Region]:
        return [self.body, *(region for node in self.body.walk() for region in node.regions)]


@dataclass(eq=False, slots=True)
class Subroutine:
    """A graph that others call, and that can call itself. What it uses of their values is among its parameters."""

    graph: Graph
    run: Callable[..., tuple[object, ...]] | None = None  # As a back end with no calls of its own has compiled it.

    def __call__(self, *inputs: object) -> tuple[object, ...]:
        assert self.run is not None
        return self.run(*inputs)


def replace_in(operand: Operand, mapping: Mapping[Any, Any]) -> Operand:
    """Apply a mapping from values to operands."""
    if isinstance(operand, Value):
        replaced: Operand = mapping.get(operand, operand)
        return replaced
    if isinstance(operand, Expr):
        return substitute(operand, mapping)
    if isinstance(operand, Condition):
        size = substitute(operand.expr, mapping)
        return operand if size is operand.expr else relate(size, operand.relation)
    return operand


def replace_uses(region: Region, mapping: Mapping[Any, object]) -> None:
    """Apply a mapping from values to operands, in place, to every use and type in the region."""

    def replace_all(operands: Iterable[Operand]) -> tuple[Operand, ...]:
        return tuple(replace_in(operand, mapping) for operand in operands)

    def retype(values: Iterable[Value]) -> None:
        for value in values:
            if isinstance(value.type, ArrayType):
                value.type = value.type.map_sizes(lambda size: substitute(size, mapping))

    retype(region.params)
    for node in region.nodes:
        node.operands = replace_all(node.operands)
        retype(node.results)
        if node.snapshot:
            node.snapshot = Snapshot(replace_all(node.snapshot.values), node.snapshot.state)
        for inner in node.regions:
            replace_uses(inner, mapping)
    if region.results is not None:
        region.results = replace_all(region.results)


def new_index(high: int = 2**62) -> tuple[Value, Expr]:
    value = Value(INT, 0, high)
    return value, Expr.of(value)
