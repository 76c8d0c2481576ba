"""Made-up arguments on which a call can be rehearsed, so that the real ones are neither read nor changed."""

from __future__ import annotations

import enum
import math
import random
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from sot import preemption
from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported
from sot.ir.graph import Held, Value
from sot.ir.operands import array_type, dtype_of, is_array, scalar_type
from sot.ir.sizes import SIZE_MAX, Condition, Expr, equal
from sot.ir.types import DType
from sot.ops.arguments import Listed, Opaque, SymbolicRange, map_leaves
from sot.ops.callouts.trials import Key, Numbers, Sizes
from sot.ops.layout import allocate_like, laid_out_like
from sot.ops.operands import as_size, is_scalar

GENERATORS: dict[str, Callable[[], Any]] = {
    "numpy.random._generator.Generator": lambda: np.random.default_rng(0),
    "numpy.random.mtrand.RandomState": lambda: np.random.RandomState(0),
    "random.Random": lambda: random.Random(0),
}
_SPARSE_CLASSES = [
    f"scipy.sparse.{form}_{kind}" for form in ("csr", "csc", "coo", "dia", "bsr") for kind in ("array", "matrix")
]


def class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _is_among(cls: type, dotted_names: Iterable[str]) -> bool:
    """By identity, so that no metaclass's code runs."""
    places = (name.rpartition(".") for name in dotted_names)
    return any(module in sys.modules and vars(sys.modules[module]).get(name) is cls for module, _, name in places)


def is_generator_class(cls: type) -> bool:
    return _is_among(cls, GENERATORS)


def is_sparse_class(cls: type) -> bool:
    return _is_among(cls, _SPARSE_CLASSES)


class Filling(enum.Enum):
    """What made-up arrays hold. A function that refuses one is tried on the next."""

    TAME = enum.auto()  # Rising fractions, positive definite matrices, and the indices 0 and 1.
    SHARES = enum.auto()  # Fractions that sum to 1, and rising integers.
    ONES = enum.auto()
    ZEROS = enum.auto()  # Costs no memory until it is touched.


def _data(filling: Filling, dtype: DType, shape: tuple[int, ...]) -> Any:
    count = math.prod(shape)
    if filling in (Filling.ONES, Filling.ZEROS) or not count:
        return np.full(shape, filling is Filling.ONES, dtype)
    steps = np.arange(count).reshape(shape)
    if dtype.kind in "biu":
        tame = steps % 2 if len(shape) < 2 else np.broadcast_to(np.eye(shape[-2], shape[-1]), shape)
        return np.asarray(tame if filling is Filling.TAME or dtype.kind == "b" else steps).astype(dtype)
    if filling is Filling.SHARES:
        return np.full(shape, 1 / shape[-1] if shape else 1, dtype)
    if len(shape) < 2:
        return np.asarray((steps + 1) / (count + 1)).astype(dtype)
    rows, columns = np.ogrid[: shape[-2], : shape[-1]]
    return np.broadcast_to(0.9 / (1 + abs(rows - columns)) ** 2, shape).astype(dtype)


class StandIns:
    """Builds one call's arguments at any choice of sizes. `arrays` has the latest stand-in for each array."""

    def __init__(self, b: Builder, arguments: Any) -> None:
        self.b, self.arguments = b, arguments
        self.sizes = Sizes(self._are_equal)
        self.arrays: dict[Value, Any] = {}
        self._numbers: Numbers = {}
        self._filling = Filling.TAME
        self._unknown_floats = 0
        self._makers = map_leaves(arguments, self._maker)

    def make(self, numbers: Numbers, filling: Filling) -> Any:
        preemption.check()
        self._numbers, self._filling, self.arrays = numbers, filling, {}
        return map_leaves(self._makers, lambda maker: maker())

    def _are_equal(self, one: Key, other: Key) -> bool:
        return isinstance(one, int | Expr) and isinstance(other, int | Expr) and self.b.prefers(equal(one, other))

    def _note(self, key: Key, likely: int | None = None) -> Key:
        self.sizes.likely[key] = self.b.hint(key) if isinstance(key, int | Expr) else likely
        return key

    def _shape(self, keys: list[Key]) -> Callable[[], tuple[int, ...]]:
        self.sizes.shapes.append(tuple(keys))
        return lambda: tuple(self._numbers[key] for key in keys)

    def _maker(self, x: object) -> Callable[[], Any]:
        if is_array(x):
            shape = self._shape([self._note(size) for size in self.b.shape_of(x)])
            return lambda: self._array(x, shape())
        if is_scalar(x):
            return self._scalar(x)
        if isinstance(x, range | SymbolicRange):
            length = self._shape([self._note(len(x) if isinstance(x, range) else self.b.simplify(x.length))])
            return lambda: x if isinstance(x, range) and length() == (len(x),) else range(*length())
        if isinstance(x, Listed):
            sizes = [self.b.simplify(x.length), *x.item_shape]
            shape = self._shape([self._note((x.value, n) if size is None else size) for n, size in enumerate(sizes)])
            return lambda: [item.copy() for item in _data(self._filling, x.dtype, shape())]
        if isinstance(x, Opaque):
            return self._opaque(x)
        if isinstance(x, Value):
            raise Unsupported("an argument is an object whose behaviour is not known in advance")
        return lambda: x.value if isinstance(x, Held) else x

    def _array(self, x: Value, shape: tuple[int, ...]) -> Any:
        if x not in self.arrays:
            if self._filling is Filling.ZEROS:
                made = allocate_like(self.b, x, shape)
            elif x.node and isinstance(x.node.op, p.Literal) and x.node.op.data.shape == shape:
                made = x.node.op.data.copy()
            else:
                made = laid_out_like(self.b, x, _data(self._filling, dtype_of(x), shape))
            if not array_type(x).writeable:
                made.flags.writeable = False
            self.arrays[x] = made
        return self.arrays[x]

    def _scalar(self, x: Any) -> Callable[[], Any]:
        cls, kind, known = scalar_type(x).cls, dtype_of(x).kind, self.b.hint(x)
        if kind in "iu" and not (isinstance(x, Value) and dtype_of(x) == np.uint64):
            if not isinstance(x, Value | Expr | Condition) and abs(int(x)) > SIZE_MAX:
                return lambda: x
            size = as_size(self.b, x)
            sign = -1 if (self.b.estimate(size) if known is None else known) < 0 else 1
            key = self._note(size * sign)
            self.sizes.scalars.append(key)
            return lambda: cls(self._numbers[key] * sign)
        if known is None:
            self._unknown_floats += 1  # They rise, because a pair is often the two ends of a range.
            fraction = 1 - 0.5**self._unknown_floats if kind in "fc" else 1
            return lambda: cls(fraction + (self._filling is Filling.ONES))
        return lambda: cls(known)

    def _opaque(self, x: Opaque) -> Callable[[], Any]:
        example: Any = x.example
        if is_generator_class(type(example)):
            return GENERATORS[class_name(type(example))]
        if not is_sparse_class(type(example)):
            raise Unsupported(f"an argument is a `{type(example).__name__}`, whose behaviour is not known in advance")
        shape = self._shape([self._note((x.value, axis), size) for axis, size in enumerate(example.shape)])
        return lambda: type(example)(_data(Filling.TAME, example.dtype, shape()))
