"""The graph's inputs: which tracked numbers and arrays are symbols, and the guards that describe them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from guards import (
    DerivedTracker,
    GetAttrTracker,
    GetItemTracker,
    Guard,
    GuardKind,
    LocalTracker,
    Predicate,
    Tracker,
    predicates,
)
from sot.ir.graph import Value, values_in
from sot.ir.sizes import (
    DERIVED_MEANINGS,
    INT_MAX,
    INT_MIN,
    SIZE_MAX,
    Condition,
    DerivedKind,
    Expr,
    Size,
    Symbol,
    evaluate,
    spell,
)
from sot.ir.types import INT, OBJECT, ArrayType, DType, Type, is_numeric
from sot.variables.state.guards import Guards
from sot.variables.state.speculation import Profile

_Functions = dict[str, Callable[[int, int], int]]
_DEEPEST_HINT = 64
_WARNS_ON_WRITE = 1 << 31  # As `np.broadcast_arrays` marks its results. Only NumPy can give that warning.


def is_plain_array(array: Any) -> bool:
    """Whether the graph can compute with it."""
    if not is_numeric(array.dtype) or not array.flags.aligned or array.flags.num & _WARNS_ON_WRITE:
        return False
    return not any(stride % array.itemsize for stride in array.strides)


def has_layout(array: Any, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...], writeable: bool) -> bool:
    found, flags = array.dtype, array.flags
    if found is not dtype and not (found == dtype and found.char == dtype.char and found.metadata is None):
        return False
    if array.shape != shape or not flags.aligned or flags.num & _WARNS_ON_WRITE or flags.writeable != writeable:
        return False
    if array.strides == strides or not array.size:
        return True
    return all(size == 1 or a == b for size, a, b in zip(shape, array.strides, strides, strict=True))


def shape_tracker(array: Tracker, axis: int) -> Tracker:
    return GetItemTracker(GetAttrTracker(array, "shape"), axis)


class Inputs:
    def __init__(self, guards: Guards, profile: Profile) -> None:
        self.guards, self.profile = guards, profile
        self.hints: dict[Symbol, Any] = {}  # This call's values, for those that a guard can check.
        self.params: dict[Value, Tracker] = {}
        self.examples: dict[Value, Any] = {}
        self.trackers: dict[Symbol, Tracker] = {}  # For every value that has a hint, inputs or not.
        self.sizes: set[Symbol] = set()
        self.columns: dict[Tracker, Value] = {}
        self._integers: dict[Tracker, Size] = {}
        self._objects: dict[Tracker, Value] = {}
        self._interned: dict[Tracker, Tracker] = {}

    def add(self, tracker: Tracker, value: Any, type: Type, low: int = INT_MIN, high: int = INT_MAX) -> Value:
        param = Value(type, low, high)
        self.params[param], self.examples[param] = tracker, value
        if not isinstance(type, ArrayType) and type != OBJECT:
            self.hint(param, tracker, value)
        return param

    def hint(self, symbol: Value, tracker: Tracker, value: Any) -> None:
        """Past a depth, a value is known only at run time: a guard on it would redo the whole chain in Python."""
        if tracker.depth <= _DEEPEST_HINT or symbol in self.params:
            # With one object for equal trackers, comparing two never goes below their inputs.
            self.trackers[symbol] = self._interned.setdefault(tracker, tracker)
            self.hints[symbol] = value

    def object(self, tracker: Tracker, value: Any) -> Value:
        if tracker not in self._objects:
            self._objects[tracker] = self.add(tracker, value, OBJECT)
        if value is not None:
            self.examples[self._objects[tracker]] = value
        return self._objects[tracker]

    def size(self, tracker: Tracker, value: int, *, varies: bool = False) -> Size:
        """A length: a constant at first, and a symbol once it has changed."""
        if tracker not in self._integers:
            if varies or self.profile.varies(tracker, value):
                self._integers[tracker] = self._size_symbol(tracker, value)
            else:
                self.guards.add(Guard(predicates.SIZE_IS, tracker, value=value))
                self._integers[tracker] = value
        return self._integers[tracker]

    def _size_symbol(self, tracker: Tracker, value: int, low: int = 0) -> Expr:
        symbol = self.add(tracker, value, INT, low, SIZE_MAX)
        self.sizes.add(symbol)
        return Expr.of(symbol)

    def integer(self, tracker: Tracker, value: int) -> Size:
        """For an int that fits 64 bits. A narrow range spares most overflow checks."""
        if not self.profile.varies(tracker, value):
            self.guards.add(Guard.equals(tracker, value))
            return value
        low, high = (-SIZE_MAX, SIZE_MAX) if abs(value) <= SIZE_MAX else (INT_MIN, INT_MAX)
        predicate = predicates.IN_RANGE if high == SIZE_MAX else predicates.FITS_INT64
        self.guards.add(Guard(predicate, tracker, low=low, high=high))
        return Expr.of(self.add(tracker, value, INT, low, high))

    def array(self, tracker: Tracker, array: Any) -> Value:
        all_vary = self.profile.shapes_keep_changing and isinstance(tracker, LocalTracker)
        shape: list[Size] = []
        for axis, size in enumerate(array.shape):
            source = shape_tracker(tracker, axis)
            varies = self.profile.varies(source, size) or (all_vary and size > 1)
            if size == 1 and self.profile.dynamic and source not in self.profile.declared:
                varies = False  # Most likely it is there to broadcast.
            self.profile.has_seen_shapes_change |= varies
            shape.append(self._size_symbol(source, size) if varies else size)
        order = _dense_order(array)
        if order is None:
            strides = tuple(self._stride(tracker, array, axis) for axis in range(array.ndim))
        else:
            strides = ArrayType.dense(array.dtype, shape, order).strides
        return self.add(tracker, array, ArrayType(array.dtype, tuple(shape), strides, array.flags.writeable))

    def _stride(self, tracker: Tracker, array: Any, axis: int) -> Size:
        stride = int(array.strides[axis] // array.itemsize)
        source = DerivedTracker("{0}.strides[{axis}] // {unit}", tracker, axis=axis, unit=array.itemsize)
        if abs(stride) <= 1 or not self.profile.varies(source, stride):
            return stride
        return self._size_symbol(source, stride, -SIZE_MAX)

    def _templates(self, sizes: Sequence[Size], first: int = 0) -> tuple[list[str], list[Tracker], _Functions]:
        """Templates for the sizes, with the trackers, numbered from `first`, and the functions that they name."""
        symbols: list[Symbol] = list(dict.fromkeys(value for size in sizes for value in values_in(size)))
        functions: _Functions = {}

        def function_of(kind: DerivedKind) -> str:
            functions[kind] = DERIVED_MEANINGS[kind]
            return f"{{{kind}}}"

        texts = [spell(size, lambda symbol: f"{{{first + symbols.index(symbol)}}}", function_of) for size in sizes]
        return texts, [self.trackers[symbol] for symbol in symbols], functions

    def guard_condition(self, condition: Condition) -> None:
        (text,), trackers, free = self._templates([condition.expr])
        self.guards.add(Guard(Predicate(GuardKind.SIZE, f"{text} {condition.relation} 0"), *trackers, **free))

    def pin(self, value: Value) -> None:
        """Guard that a value equals its hint."""
        self.guards.add(Guard.equals(self.trackers[value], self.hints[value]))

    def note_name(self, name: Value, size: Expr) -> None:
        """Let guards mention a value that stands for a size with a hint."""
        self.hint(name, self.tracker_of(size), evaluate(size, self.hints.__getitem__))
        if name in self.hints and self.sizes.issuperset(size.symbols):
            self.sizes.add(name)

    def fits_guard(self, size: Size) -> Guard:
        (text,), trackers, free = self._templates([size])
        return Guard(Predicate(GuardKind.SIZE, f"-2**63 <= {text} < 2**63"), *trackers, **free)

    def tracker_of(self, operand: Value | Expr | Condition) -> Tracker:
        """For an operand that has a hint."""
        if isinstance(operand, Value):
            return self.trackers[operand]
        (text,), trackers, free = self._templates([operand if isinstance(operand, Expr) else operand.expr])
        template = f"({text})" if isinstance(operand, Expr) else f"({text} {operand.relation} 0)"
        return DerivedTracker(template, *trackers, phrase=None, **free)

    def array_guards(self) -> list[Guard]:
        guards = []
        for param, tracker in self.params.items():
            if isinstance(type := param.type, ArrayType):
                byte_strides = [stride * type.dtype.itemsize for stride in type.strides]
                texts, trackers, free = self._templates([*type.shape, *byte_strides], 1)
                predicate = predicates.has_layout(texts[: type.ndim], texts[type.ndim :], is_writeable=type.writeable)
                guards.append(Guard(predicate, tracker, *trackers, has=has_layout, dtype=type.dtype, **free))
        return guards


def _dense_order(array: np.ndarray[Any, Any]) -> tuple[int, ...] | None:
    if array.flags.c_contiguous:
        return tuple(range(array.ndim))
    if array.flags.f_contiguous:
        return tuple(reversed(range(array.ndim)))
    order = tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))
    return order if array.transpose(order).flags.c_contiguous else None
