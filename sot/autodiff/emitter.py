"""Adds the nodes of derivatives to a graph, and keeps track of which of them are linear."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from sot import primitives as p
from sot.autodiff.errors import NoDerivative, refusal
from sot.autodiff.markers import Scale, blank_type
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.graph import Location, Node, Operand, Region, Snapshot, Value, as_operand, new_index
from sot.ir.operands import array_type, dtype_of, is_array, ndim_of, numeric_type, shape_of
from sot.ir.primitive import Primitive
from sot.ir.sizes import SIZE_MAX, Condition, Expr, Size, Truth
from sot.ir.types import ArrayType, DType, NumericType, ScalarType, broadcast_shape
from sot.ops.numpy import ufuncs, views
from sot.ops.operands import is_constant


class _Host:
    """Nodes get the line of the operation that they derive from. Guards go to the trace."""

    def __init__(self, traced: Builder) -> None:
        self.where: Location | None = None
        self.guard, self.pin, self.note_name = traced.host.guard, traced.host.pin, traced.host.note_name

    def location(self) -> Location | None:
        return self.where

    def snapshot(self, *, may_be_earlier: bool = False) -> Snapshot:
        raise AssertionError("a derivative has no side exits")


def _fail(where: Location | None, reason: str, remedy: str) -> NoReturn:
    raise refusal(where, reason, remedy)


class Emitter(Builder):
    """A builder whose nodes have no side exits, since CPython has no frame that could take over from them.

    `tangents` are the values that are linear in the seeds' tangents. `shadows` are arrays whose *contents* are, and
    which reverse mode keeps, because only the running program knows which of them are the same memory.
    """

    host: _Host

    def __init__(self, traced: Builder) -> None:
        super().__init__(_Host(traced), optimistic=False)
        self.hints, self.guarded = traced.hints, traced.guarded
        for known in traced.guarded:
            self.facts = self.facts.assuming(known)
        self.tangents: set[Value] = set()
        self.shadows: set[Value] = set()
        self.is_quiet = False  # Whether arithmetic on arrays gives no warnings.

    def is_linear(self, operand: object) -> bool:
        return isinstance(operand, Value) and (operand in self.tangents or operand in self.shadows)

    def is_linear_node(self, node: Node) -> bool:
        """Of a node that is not a branch, a loop or a call of a subroutine, which mix both kinds."""
        return not self.tangents.isdisjoint(node.results) or any(map(self.is_linear, node.written))

    def add(
        self,
        op: Primitive,
        operands: Sequence[Operand],
        results: Sequence[Value],
        *,
        can_fail: bool = False,
        is_check: bool = False,
    ) -> Node:
        node = self.add_plain(op, operands, results)
        if isinstance(op, p.View) and operands[0] in self.shadows and is_array(node.result):
            self.shadows.add(node.result)
        elif any(map(self.is_linear, operands)):
            self.tangents.update(results)
        return node

    def add_plain(self, op: Primitive, operands: Sequence[Operand], results: Sequence[Value], *regions: Region) -> Node:
        """As `add`, for a node whose results are not linear unless the caller says so."""
        self.append(node := Node(op, tuple(operands), tuple(results), regions, self.host.where))
        return node

    def require(self, condition: Truth | Value) -> None:
        self.fail_unless(condition, "its derivative does not cover arrays of these sizes", "use `sot.custom_vjp`")

    def fail_unless(self, condition: Truth | Value, reason: str, remedy: str) -> None:
        """Raises `GradientError` at run time, or now if that is certain."""
        condition = condition if isinstance(condition, Value) else self.settle(condition)
        if condition is False:
            raise NoDerivative(reason, remedy)
        if condition is not True:
            with self.inside(Region(results=())) as failing:
                self.fail(reason, remedy)
            self.add_plain(p.If(), [condition], [], Region(results=()), failing)

    def fail(self, reason: str, remedy: str) -> None:
        function = functools.partial(_fail, self.host.where, reason, remedy)
        self.add_plain(p.Call("fail", function=function, needs_frame=False), [], [])

    def _guard(self, truth: Truth) -> None:
        if isinstance(truth, Condition):
            self.host.guard(truth)
            self.facts = self.facts.assuming(truth)

    def named_shape(self, shape: Sequence[Size]) -> tuple[Size, ...]:
        return tuple(shape)

    # Places.

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        outer, self.region = self.region, region
        try:
            yield region
        finally:
            self.region = outer

    @contextlib.contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """For work on behalf of the node, whose line it gets."""
        outer, self.host.where = self.host.where, node.location or self.host.where
        try:
            yield
        except NoDerivative as error:
            raise error.at(self.host.where) from None
        except Unsupported as error:
            raise refusal(self.host.where, f"its derivative cannot be captured: {error}") from None
        except WouldRaise:
            raise refusal(self.host.where, "its derivative does not cover these arguments") from None
        finally:
            self.host.where = outer

    @contextlib.contextmanager
    def repeat(self, count: Size) -> Iterator[Expr]:
        """The block builds the body of a loop that carries nothing. It is given the trip."""
        trip, index = new_index(SIZE_MAX)
        with self.inside(Region((trip,), [], (True,))) as body:
            yield index
        self.add_plain(p.For(), [count], [], body)

    # Arithmetic. Shapes are known to agree, so nothing is checked.

    def result_type(self, dtype: DType, operands: Sequence[Operand]) -> NumericType:
        shape = broadcast_shape(*map(numeric_type, operands))
        if not shape:
            return ScalarType(dtype)
        orders = (array_type(x).dense_order() for x in operands if ndim_of(x) == len(shape) and 1 not in shape_of(x))
        return ArrayType.dense(dtype, shape, next(filter(None, orders), None))

    def _elements(self, operands: Sequence[Operand]) -> list[Operand]:
        return [
            self.emit(p.Load(), [x], ScalarType(dtype_of(x))) if is_array(x) and not ndim_of(x) else x for x in operands
        ]

    def ufunc(self, ufunc: np.ufunc, *operands: Operand) -> Operand:
        loop, given = ufuncs.resolve(ufunc, operands), self._elements(operands)
        if all(map(is_constant, given)):
            with np.errstate(all="ignore"):
                return ufunc(*given, signature=loop, casting="unsafe")  # type: ignore[no-any-return]
        declared = self.result_type(loop[-1], given)
        return self.emit(p.Ufunc(ufunc, loop[:-1], quiet=self.is_quiet and declared.ndim > 0), given, declared)

    def scale(self, linear: Operand, factor: Operand, *, divides: bool = False, is_symmetric: bool = False) -> Operand:
        ufunc = np.divide if divides else np.multiply
        if is_constant(factor) and np.isfinite(factor) and factor != 0:  # type: ignore[arg-type]
            return linear if factor == 1 else self.ufunc(ufunc, linear, factor)
        if is_constant(linear) and linear != 0:
            return self.ufunc(ufunc, linear, factor)
        given = self._elements([linear, factor])
        dtype = ufuncs.resolve(ufunc, given)[-1]
        declared = self.result_type(dtype, given)
        return self.emit(Scale(divides, is_symmetric, self.is_quiet and declared.ndim > 0), given, declared)

    def where(self, mask: Operand, yes: Operand, no: Operand) -> Operand:
        given = self._elements([mask, yes, no])
        dtype = ufuncs.resolve(np.add, given[1:])[-1]
        return self.emit(p.Where(), given, self.result_type(dtype, given))

    def part(self, x: Operand, part: str) -> Operand:
        """The real or the imaginary part of complex numbers."""
        if is_constant(x):
            return getattr(np.asarray(x)[()], part)  # type: ignore[no-any-return]
        declared, dtype = numeric_type(x), np.finfo(dtype_of(x)).dtype
        op = p.Part("real" if part == "real" else "imag")
        if isinstance(declared, ScalarType):
            return self.emit(op, [self.converted(x, ScalarType(declared.dtype))], ScalarType(dtype))
        return self.emit(op, [x], replace(declared, dtype=dtype, strides=tuple(2 * step for step in declared.strides)))

    def conjugate(self, x: Operand) -> Operand:
        return self.ufunc(np.conjugate, x) if dtype_of(x).kind == "c" else x

    # Conversions.

    def zeros(self, declared: NumericType) -> Operand:
        if isinstance(declared, ScalarType):
            return declared.dtype.type(0)  # type: ignore[no-any-return]
        return self.emit(p.Zeros(), [], blank_type(declared))

    def copy(self, x: Operand, declared: NumericType | None = None) -> Value:
        """A fresh value of a dense type, to which the operand broadcasts. To a real type it gives its real part."""
        declared = declared or blank_type(numeric_type(x))
        if dtype_of(x).kind == "c" and declared.dtype.kind != "c":
            x = self.part(x, "real")
        if isinstance(declared, ScalarType):
            (x,) = self._elements([x])
        return self.emit(p.Cast(), [x], declared)

    def converted(self, x: Operand, declared: NumericType) -> Operand:
        """As `copy`, but the operand itself if it has the type."""
        if isinstance(declared, ScalarType) and is_constant(x):
            return declared.dtype.type(x if declared.dtype.kind == "c" else np.real(x))  # type: ignore[no-any-return,arg-type]
        return x if numeric_type(x) == declared else self.copy(x, declared)

    def spread(self, x: Operand, shape: Sequence[Size]) -> Value:
        """An array of that shape, to which the operand broadcasts. It is only to be read."""
        if not is_array(x):
            return self.copy(x, ArrayType.dense(dtype_of(x), shape))
        is_full = ndim_of(x) == len(shape) and all(a != 1 or b == 1 for a, b in zip(shape_of(x), shape, strict=True))
        return x if is_full else views.stretched(self, x, shape)

    def summed(self, x: Operand, axes: Sequence[int], *, keepdims: bool = False) -> Operand:
        if not axes:
            return x
        op = p.Reduce(np.add, tuple(axes), keepdims, self.is_quiet)
        shape = op.infer(array_type(x)).shape
        assert shape is not None
        sizes = [size for size in shape if size is not None]
        return self.emit(op, [x], ArrayType.dense(dtype_of(x), sizes) if sizes else ScalarType(dtype_of(x)))

    def unbroadcast(self, x: Operand, shape: Sequence[Size]) -> Operand:
        """The sums over the axes along which that shape was broadcast to the operand's."""
        extra = ndim_of(x) - len(shape)
        if all(size == 1 for size in shape):
            total = self.summed(x, range(ndim_of(x)))
            return self.spread(total, shape) if shape else total
        x = self.summed(x, range(extra))
        ones = [axis for axis, size in enumerate(shape) if size == 1 and shape_of(x)[axis] != 1]
        return self.summed(x, ones, keepdims=True)

    def integer(self, x: Operand, like: Value) -> Operand:
        """One of NumPy's scalars as a Python number with the type and the range of another value."""
        return as_operand(self.add_plain(p.Unwrap(), [x], [like.twin()]).result)

    def python(
        self, callee: str, function: Callable[..., object], operands: Sequence[Operand], *results: Value
    ) -> tuple[Value, ...]:
        """A call-out that only reads."""
        given = tuple(range(len(results)))
        nesting = None if not given else given if len(given) > 1 else 0
        return self.add_plain(p.Call(callee, nesting, function=function, needs_frame=False), operands, results).results
