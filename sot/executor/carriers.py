"""How values get out of a region: as the results of a branch, or carried round a loop.

Each method takes the operand on two sides. None is a side that has no such value.
"""

from __future__ import annotations

import abc
from collections.abc import Hashable
from typing import Any

import numpy as np

from sot.ir.facts import Facts
from sot.ir.graph import UNDEFINED, Operand, Value, as_operand, replace_in, type_of, values_in, values_in_type
from sot.ir.sizes import INT_MAX, INT_MIN, SIZE_MAX, Expr, Symbol
from sot.ir.types import BOOL, INT, ArrayType, ScalarType, Type
from sot.variables.state.trace import Trace

Bounds = tuple[int, int]
SIZE_BOUNDS: Bounds = (0, SIZE_MAX)
STRIDE_BOUNDS: Bounds = (-SIZE_MAX, SIZE_MAX)


def serial_now() -> int:
    return Symbol().serial


def key_of(operand: Operand | None) -> Hashable:
    """Equal only for operands that are the same, as 0.0 and -0.0 are not."""
    return id(type(operand)), repr(operand) if isinstance(operand, float | complex | np.generic) else operand


def placeholder(value: Value) -> Operand:
    if not isinstance(value.type, ScalarType):
        return UNDEFINED
    return max(value.low, min(0, value.high)) if value.type == INT else value.type.cls(0)


class Carrier(abc.ABC):
    is_loop = False

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.serial = serial_now()
        self.facts: tuple[Facts, Facts] = (Facts(), Facts())
        self._carried: dict[Hashable, Any] = {}

    def is_local(self, operand: Operand) -> bool:
        """Whether it is defined inside the region."""
        return any(v.serial >= self.serial and v not in self.trace.inputs.params for v in values_in(operand))

    def known(self, operand: Operand) -> Any:
        """What already carries this array, if anything does."""
        return None

    def carry(self, left: Any, right: Any, type: Type | None = None, bounds: Bounds | None = None) -> Any:
        """An operand for after the region. `bounds` is given for a size or a stride."""
        keys = key_of(left), key_of(right)
        present = right if left is None else left
        if (left is None or right is None or keys[0] == keys[1]) and not self.is_local(present):
            return present
        if keys not in self._carried:
            self._carried[keys] = self._make(left, right, type or type_of(present), bounds)
        return self._carried[keys]

    @abc.abstractmethod
    def _make(self, left: Any, right: Any, type: Type, bounds: Bounds | None) -> Any: ...

    def _new_value(self, left: Any, right: Any, type: Type, bounds: Bounds | None) -> Value:
        if type != INT:
            return Value(type)
        ranges = [
            facts.range_of(side) for facts, side in zip(self.facts, (left, right), strict=True) if side is not None
        ]
        low, high = bounds or (INT_MIN, INT_MAX)
        return Value(INT, max(low, min(r[0] for r in ranges)), min(high, max(r[1] for r in ranges)))


class BranchCarrier(Carrier):
    def __init__(self, trace: Trace, condition: Operand) -> None:
        super().__init__(trace)
        self.condition = condition
        self.results: list[Value] = []
        self.given: tuple[list[Operand], list[Operand]] = ([], [])

    def _make(self, left: Any, right: Any, type: Type, bounds: Bounds | None) -> Any:
        if type == BOOL and left is True and right is False:
            return self.condition
        result = self._new_value(left, right, type, bounds)
        self.results.append(result)
        for given, operand in zip(self.given, (left, right), strict=True):
            given.append(placeholder(result) if operand is None else operand)
        return as_operand(result)


class LoopCarrier(Carrier):
    """The left side is the loop's header, and the right its back edge. Parameters last from pass to pass."""

    is_loop = True

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self.initial: dict[Value, Operand] = {}
        self.next: dict[Value, Operand] = {}
        self._idle: set[Value] = set()

    def begin_pass(self) -> None:
        self.next, self._idle, self._carried = {}, set(), {}

    def _make(self, left: Any, right: Any, type: Type, bounds: Bounds | None) -> Any:
        param = left.atom if isinstance(left, Expr) else left
        if right is None:
            self._idle.update(values_in(left))
            return left
        if isinstance(param, Value) and param in self.initial and param not in self.next and param.type == type:
            low, high = bounds or self.facts[1].range_of(right) if type == INT else (param.low, param.high)
            if (param.low, param.high) == (INT_MIN, INT_MAX) or (param.low <= low and high <= param.high):
                self.next[param] = right
                return left
        param = Value(type, *(bounds or (INT_MIN, INT_MAX)))
        self.initial[param] = placeholder(param) if left is None else replace_in(left, self.initial)
        self.next[param] = right
        return as_operand(param)

    def params(self) -> list[Value]:
        """Those that the last pass used."""
        used = {*self.next, *self._idle}
        used.update(size for param in tuple(used) for size in values_in_type(param.type))
        return [param for param in self.initial if param in used]


class ExitCarrier(Carrier):
    """Takes values out of a finished loop, where it can through the results that the loop already has."""

    def __init__(self, loop: LoopCarrier) -> None:
        super().__init__(loop.trace)
        self.serial = loop.serial
        self.params = loop.params()
        self.initial = [loop.initial[param] for param in self.params]
        self.next = [loop.next.get(param, placeholder(param)) for param in self.params]
        self.results: list[Value] = []
        self._outside: dict[Any, Any] = {}
        for param in self.params:
            self._outside[param] = as_operand(Value(param.type, param.low, param.high))
            self.results.append(_value_of(self._outside[param]))
        for result in self.results:
            result.type = self._retyped(result.type, self._outside)
        self._known: dict[Hashable, Any] = {}

    @staticmethod
    def _retyped(type: Type, mapping: dict[Any, Any]) -> Type:
        return type.map_sizes(lambda size: replace_in(size, mapping)) if isinstance(type, ArrayType) else type  # type: ignore[arg-type,return-value]

    def from_header(self, *, has_run: bool) -> None:
        """Serve the path on which the loop's count has run out."""
        self._carried, self._known = {}, {}
        for param, following in zip(self.params, self.next, strict=False):
            is_settled = has_run and type(following) is int and param in self._outside
            self._known[key_of(as_operand(param))] = following if is_settled else self._outside.get(param)

    def from_body(self, loop: LoopCarrier) -> None:
        """Serve the paths that leave in the middle of a trip."""
        self._carried, self._known = {}, {}
        for param, following in loop.next.items():
            if self._retyped(param.type, loop.next) == type_of(following):
                self._known[key_of(following)] = self._outside[param]

    def known(self, operand: Operand) -> Any:
        return self._known.get(key_of(operand))

    def _make(self, left: Any, right: Any, type: Type, bounds: Bounds | None) -> Any:
        found = self.known(right)
        return self.add(right, self._new_value(None, right, type, bounds)) if found is None else found

    def add(self, operand: Operand, result: Value, initial: Operand | None = None) -> Any:
        inside = {outer: as_operand(param) for outer, param in zip(self.results, self.params, strict=True)}
        self.params.append(Value(self._retyped(result.type, inside), result.low, result.high))
        self.initial.append(placeholder(result) if initial is None else initial)
        self.next.append(operand)
        self.results.append(result)
        return as_operand(result)


def _value_of(operand: Operand) -> Value:
    (value,) = values_in(operand)
    return value
