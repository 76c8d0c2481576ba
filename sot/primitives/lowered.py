"""The operations that passes add to the primitives, on the way to native code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sot.ir.graph import Graph
from sot.ir.primitive import (
    WRITES_FIRST,
    Access,
    Control,
    Creation,
    Effects,
    Elementwise,
    Inferred,
    Primitive,
    Scalar,
    View,
    expect,
)
from sot.ir.sizes import Size
from sot.ir.types import INT, Array, ArrayType, NumericType, ObjectType, ScalarType
from sot.primitives.calls import CallOut, Intrinsic
from sot.primitives.creation import Concatenate
from sot.primitives.native_calls import NativeCall
from sot.primitives.reductions import MatMul, Reduce


@dataclass(frozen=True)
class Bulk(Primitive):
    """An operation whose `work` is known, in the units of `sot.loopir.costs`."""

    work: Size = field(repr=False, kw_only=True)


@dataclass(frozen=True)
class Constant(Creation):
    """An array that is only ever read."""

    data: Array

    def infer(self) -> Inferred:
        return Inferred(self.data.dtype, self.data.shape)

    def evaluate(self, result: ArrayType) -> Array:
        return self.data


@dataclass(frozen=True)
class Fallback(CallOut):
    """A node that has no native code, as a graph of its own which NumPy runs on the operands."""

    graph: Graph = field(repr=False, kw_only=True)


class Shortcut(NativeCall, Intrinsic):
    """A call whose `meaning` native code carries out on the usual inputs. On others it calls the function after all."""


class StartProduct(Shortcut):
    """The `Shortcut` of a sparse product, with a number of rows as one more operand, and a job as one more result.

    If the product has so many rows, it may leave them all to `ProductRows`.
    """


class ProductRows(Access):
    """Makes those of so many rows from `first` on that the job has left. It needs no GIL, and raises no flag."""

    name = "product_rows"
    effects = WRITES_FIRST

    def infer(self, out: ArrayType, dense: ArrayType, job: ArrayType, first: ScalarType, count: ScalarType) -> Inferred:
        return Inferred()


class Chosen(Elementwise):
    """The value where the mask is true, cast to the result's dtype.

    What is computed from it goes to one write or reduction under that mask.
    """

    def infer(self, value: NumericType, mask: NumericType) -> Inferred:
        return Inferred()


@dataclass(frozen=True)
class Masked(Access):
    """A ufunc that has no native code, with `out=` and `where=` and no cast."""

    ufunc: np.ufunc
    effects = WRITES_FIRST

    def infer(self, out: ArrayType, mask: ArrayType, *inputs: NumericType) -> Inferred:
        return Inferred()

    def evaluate(self, out: Array, mask: Array, *inputs: Array) -> None:
        self.ufunc(*inputs, out=out, where=mask)


@dataclass(frozen=True)
class Rotate(Access):
    """The elements from `start` on along the axis, and then those before it."""

    axis: int

    def infer(self, array: ArrayType, start: ScalarType) -> Inferred:
        return Inferred(array.dtype, array.shape)

    def evaluate(self, result: ArrayType, array: Array, start: int) -> Array:
        return Concatenate(self.axis).evaluate(result, *np.split(array, [start], self.axis)[::-1])


class Contract(Reduce):
    """A sum of products, each of which it may add without rounding it first."""


@dataclass(frozen=True)
class Dot(Contract):
    """The sum that a matrix product has become, which still warns as the product does."""

    was_half: bool = False


class MatMulInto(MatMul):
    """A product into an array that overlaps neither factor. A quiet one may say whether it raised a flag.

    Its region, if it has one, is run on each finished block: `(top, bottom, left, right) -> ()`, on any thread.
    """

    name = "matmul"  # Reports know it as the product that the user wrote.
    title = "matmulinto"
    effects = WRITES_FIRST

    def infer(self, out: ArrayType, left: ArrayType, right: ArrayType) -> Inferred:  # type: ignore[override]
        expect(out.dtype == super().infer(left, right).dtype, "the result has the factors' dtype")
        return Inferred(np.dtype(np.bool_), ())


class NumpyMatMul(Access):
    """A product by NumPy's own inner loop, which needs no GIL.

    The ints are the sizes of the batch, the rows, the columns and the terms. Then each array has its offset and a
    stride for each of those, in elements.
    """

    name = "numpy_matmul"
    effects = WRITES_FIRST

    def infer(self, out: ArrayType, left: ArrayType, right: ArrayType, *ints: ScalarType) -> Inferred:
        return Inferred()


class SaveFlags(Control):
    """The floating-point flags as an int, once these scalars have been computed."""

    name = "save_flags"

    def infer(self, *pending: ScalarType) -> Inferred:
        return Inferred(INT.dtype, ())


class RestoreFlags(Control):
    """Puts back the flags that were saved."""

    name = "restore_flags"

    def infer(self, saved: ScalarType) -> Inferred:
        return Inferred()


@dataclass(frozen=True)
class Parallel(Bulk, Control):
    """Runs the trips of its body, `(trip) -> ()`, in any order, and `chunk` of them at a time on one thread.

    The body has no exit and needs no GIL. No more trips run at once than there are chunks. If the node has a result, it
    runs only as many of the first trips as there is time for between two polls, and gives their number.
    `plain_time` is as for a `Loop`, if the loop is the user's own.
    """

    plain_time: Size | None = field(default=None, repr=False)

    @property
    def is_users(self) -> bool:
        return self.plain_time is not None

    def infer(self, count: ScalarType, chunk: ScalarType) -> Inferred:
        return Inferred(INT.dtype, ())


class CountPlainTime(Control):
    """Adds nanoseconds to the bound on plain time, for loops that a pass has made nests of."""

    name = "count_plain_time"
    effects = Effects(escapes=True)

    def infer(self, nanoseconds: ScalarType) -> Inferred:
        return Inferred()


@dataclass(frozen=True)
class Attempt(Scalar):
    """As `Number`, with no exit. Its second result says whether it has failed, and the first then means nothing."""

    function: Callable[..., object] = field(repr=False)

    def infer(self, *numbers: ScalarType) -> Inferred:
        return Inferred()


class Strided(View):
    """The elements that the result's strides reach, from an offset that counts the operand's elements."""

    def infer(self, array: ArrayType, offset: ScalarType) -> Inferred:
        return Inferred(array.dtype)


class Materialise(Control):
    """Needs the array in memory, so that fusion stores it. After that it is dead code."""

    def infer(self, array: ArrayType) -> Inferred:
        return Inferred()


class Assume(Control):
    """States conditions on the inputs' sizes. Where one fails, the graph is still right, but may take much memory."""

    def infer(self, *conditions: ScalarType) -> Inferred:
        return Inferred()


class Tick(Control):
    """Adds the time since the last tick to the meter that is running, and starts this meter.

    `cells` is a held int64 array: the last tick's nanoseconds on `CLOCK_MONOTONIC`, the index of the meter that is
    running, and then the meters.
    """

    def infer(self, cells: ObjectType, meter: ScalarType) -> Inferred:
        return Inferred()


@dataclass(frozen=True, eq=False)
class Replay:
    """The state of a snapshot whose values were never computed. NumPy runs `graph` on those that were."""

    graph: Graph
    state: object
