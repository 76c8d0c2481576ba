"""A graph's operands in NumPy's clothing, so that a rule reads as its formula."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sot import primitives as p
from sot.autodiff.emitter import Emitter
from sot.autodiff.markers import Detach, Library, Slot, blank_type
from sot.ir.graph import Node, Operand, Region, Value
from sot.ir.operands import array_type, dtype_of, is_array, ndim_of, numeric_type, shape_of
from sot.ir.sizes import Condition, Expr, Size
from sot.ir.types import ArrayType, DType, ScalarType, broadcast_shape
from sot.ops import api, catalogue
from sot.ops.arguments import Opaque, leaves, map_leaves
from sot.ops.numpy import views

Formula: TypeAlias = Any
"""A `Term` or a constant. NumPy's stubs do not know that its functions give a term for a term."""


def _operator(ufunc: np.ufunc, *, is_reflected: bool = False) -> Callable[..., Formula]:
    return (lambda self, other: ufunc(other, self)) if is_reflected else (lambda *terms: ufunc(*terms))


class Term:
    """Operators and NumPy's functions add nodes. An argument of a rule has its `tangent`, or None if it is constant."""

    def __init__(self, emitter: Emitter, operand: Operand, tangent: Operand | None = None) -> None:
        self.emitter, self.operand = emitter, operand
        self.tangent: Formula = None if tangent is None else Term(emitter, tangent)
        self.is_wanted = True  # For one of several results: whether anything needs its tangent.

    def detached(self) -> Formula:
        """As a constant."""
        return self.wrap(self.emitter.emit(Detach(), [self.operand], numeric_type(self.operand)))

    def wrap(self, operand: Operand) -> Formula:
        return Term(self.emitter, operand)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.operand)

    @property
    def shape(self) -> tuple[Size, ...]:
        return shape_of(self.operand)

    @property
    def ndim(self) -> int:
        return ndim_of(self.operand)

    @property
    def is_linear(self) -> bool:
        return self.emitter.is_linear(self.operand)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def array(self) -> Value:
        """The operand, with a scalar as a 0-d array."""
        return self.emitter.spread(self.operand, self.shape)

    @property
    def real(self) -> Formula:
        return self.wrap(self.emitter.part(self.operand, "real")) if self.is_complex else self

    @property
    def imag(self) -> Formula:
        return self.wrap(self.emitter.part(self.operand, "imag"))

    @property
    def mT(self) -> Formula:
        return self.transpose([*range(self.ndim - 2), self.ndim - 1, self.ndim - 2])

    @property
    def H(self) -> Formula:
        """The conjugate transpose of each matrix."""
        return self.conj().mT

    def conj(self) -> Formula:
        return self.wrap(self.emitter.conjugate(self.operand))

    def transpose(self, axes: Sequence[int]) -> Formula:
        return self.wrap(views.permuted(self.emitter, self.operand, axes))

    def astype(self, dtype: DType) -> Formula:
        declared = numeric_type(self.operand)
        return (
            self
            if declared.dtype == dtype
            else self.wrap(self.emitter.converted(self.operand, blank_type(declared, dtype)))
        )

    def reshape(self, shape: Sequence[Size]) -> Formula:
        return self.wrap(views.reshaped_for_reading(self.emitter, self.array, shape))

    def expand(self, *axes: int) -> Formula:
        """With new axes of size 1 at these positions of the result."""
        rank = self.ndim + len(axes)
        return self.wrap(views.with_new_axes(self.emitter, self.operand, [axis % rank for axis in axes]))

    def broadcast_to(self, shape: Sequence[Size]) -> Formula:
        return self.wrap(self.emitter.spread(self.operand, shape))

    def along(self, axis: int, start: Size, size: Size | None = None, step: Size = 1) -> Formula:
        """A slice of one axis, or one index if there is no size."""
        entry = start if size is None else views.Span(start, size, step)
        return self.wrap(views.along(self.emitter, self.array, axis % self.ndim, entry))

    def flip(self, axis: int) -> Formula:
        return self.along(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def sum(self, *axes: int, keepdims: bool = False) -> Formula:
        return self.wrap(
            self.emitter.summed(self.operand, sorted(axis % self.ndim for axis in axes), keepdims=keepdims)
        )

    def iota(self, axis: int) -> Formula:
        """Each element's index along the axis, in an array that broadcasts to this one."""
        axis %= self.ndim
        shape = [size if each == axis else 1 for each, size in enumerate(self.shape)]
        return self.wrap(self.emitter.emit(p.Iota(axis), [], ArrayType.dense(np.intp, shape)))

    def take(self, *indices: Formula) -> Formula:
        """Indexes the leading axes with arrays that are in range."""
        given = [self.array, *(index.array for index in indices)]
        shape = broadcast_shape(*map(numeric_type, given[1:])) + self.shape[len(indices) :]
        return self.wrap(self.emitter.emit(p.Gather(), given, ArrayType.dense(self.dtype, shape)))

    def take_along(self, index: Formula, axis: int) -> Formula:
        return self.take(*(index if each == axis % self.ndim else index.iota(each) for each in range(self.ndim)))

    def resized(self, axis: int, size: Size) -> Formula:
        """Cut short or padded with zeros along the axis."""
        e, axis = self.emitter, axis % self.ndim
        if size == self.shape[axis]:
            return self
        made = self.zeros([size if each == axis else own for each, own in enumerate(self.shape)])
        kept = e.minimum(size, self.shape[axis])
        made.along(axis, 0, kept).assign(self.along(axis, 0, kept))
        return made

    def zeros(self, shape: Sequence[Size]) -> Formula:
        """An array to write terms like this one in."""
        made = self.emitter.emit(p.Zeros(), [], ArrayType.dense(self.dtype, shape))
        self.emitter.tangents.update([made] if self.is_linear else [])
        return self.wrap(made)

    def assign(self, value: Formula) -> None:
        self.emitter.add(p.Assign(), [self.operand, plain(value)], [])

    def __matmul__(self, other: Term) -> Formula:
        dtype = np.result_type(self.dtype, other.dtype)
        left, right = (array_type(each.astype(dtype).operand) for each in (self, other))
        stacks = (ArrayType(dtype, each.shape[:-2], each.strides[:-2]) for each in (left, right))
        shape = (*broadcast_shape(*stacks), *left.shape[-2:-1], *right.shape[1:][-1:])
        operands = [each.astype(dtype).operand for each in (self, other)]
        declared = ArrayType.dense(dtype, shape) if shape else ScalarType(dtype)
        return self.wrap(self.emitter.emit(p.MatMul(self.emitter.is_quiet), operands, declared))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Formula) -> Formula:
        assert method == "__call__"
        e, operands = self.emitter, [*map(plain, inputs)]
        if ufunc is np.multiply and e.is_linear(operands[1]):
            operands.reverse()
        if ufunc in (np.multiply, np.divide) and e.is_linear(operands[0]):
            return self.wrap(e.scale(*operands, divides=ufunc is np.divide))
        return self.wrap(e.ufunc(ufunc, *operands))

    def __array_function__(
        self, function: Callable[..., object], types: object, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Formula:
        if function is np.where:
            return self.wrap(self.emitter.where(*map(plain, args)))
        return call(self.emitter, function, *args, **kwargs)

    __add__, __radd__ = _operator(np.add), _operator(np.add, is_reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, is_reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, is_reflected=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, is_reflected=True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, (np.less, np.less_equal, np.greater, np.greater_equal))
    __and__, __or__, __invert__ = map(_operator, (np.logical_and, np.logical_or, np.logical_not))
    __rpow__ = _operator(np.power, is_reflected=True)
    __neg__, __pow__ = _operator(np.negative), _operator(np.power)


def plain(nest: Formula) -> Formula:
    """With operands in place of terms."""
    return map_leaves(nest, lambda each: each.operand if isinstance(each, Term) else each)


def where(mask: Formula, yes: Formula, no: Formula) -> Formula:
    return np.where(mask, yes, no)


def total(*terms: Formula) -> Formula:
    """The sum of those that are not None, or None."""
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None


def is_operand(x: object) -> bool:
    return isinstance(x, Value | Expr | Condition)


def with_slots(args: Sequence[object], kwargs: Mapping[str, object]) -> tuple[Formula, Formula, list[Operand]]:
    """The arguments with a `Slot` for each operand, and those operands."""
    operands: list[Operand] = []

    def slot(x: Formula) -> object:
        if not is_operand(x) and not isinstance(x, Opaque):
            return x
        operands.append(x.value if isinstance(x, Opaque) else x)
        return Slot(len(operands) - 1, x.example if isinstance(x, Opaque) else None)

    return map_leaves(tuple(args), slot), map_leaves(dict(kwargs), slot), operands


def filled(op: Library, operands: Sequence[Formula]) -> tuple[Formula, Formula]:
    """The call's arguments and keywords, with these in its slots."""

    def fill(x: object) -> object:
        if not isinstance(x, Slot):
            return x
        return operands[x.position] if x.example is None else Opaque(plain(operands[x.position]), x.example)

    return map_leaves(op.args, fill), map_leaves(op.kwargs, fill)


def has_call_out(nodes: Sequence[Node]) -> bool:
    return any(isinstance(inner.op, p.CallOut) and inner.results for node in nodes for inner in node.walk())


def name_of(function: object) -> str:
    return catalogue.python_name(function) or catalogue.library_name(function) or ""


def call(e: Emitter, function: Callable[..., object], *args: object, **kwargs: object) -> Formula:
    """Calls one of a library's functions. One that is a call-out stays a single node, so that it can be derived."""
    given, named = plain(args), plain(kwargs)
    with e.inside(Region()) as trial:
        found = api.call(e, function, given, named)
    if has_call_out(trial.nodes):
        template, keywords, operands = with_slots(given, named)
        twins = {each: each.twin() for each in leaves(found) if isinstance(each, Value)}
        e.add(Library(name_of(function), function, template, keywords, is_made=False), operands, [*twins.values()])
        found = map_leaves(found, lambda each: twins.get(each, each))
    else:
        e.region.nodes += trial.nodes
    return map_leaves(found, lambda each: Term(e, each) if is_array(each) or is_operand(each) else each)
