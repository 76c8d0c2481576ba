"""States a loop's body as a sequence of nests. Scalar code becomes nests of one point.

    t = load(a, i)                       for one point:
    u = multiply(t, t)          =>           b[i] = a[i] * a[i]
    store(b, u, i)

Each arm of a branch becomes nests of its own, which compute and write under a mask.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, field

import numpy as np

from sot import primitives as p
from sot.ir.graph import Node, Operand, Value, values_in
from sot.ir.operands import array_type, base_of, dtype_of, is_view, numeric_type, scalar_type, sizes_in
from sot.ir.sizes import Condition, Expr, at_least, less
from sot.ir.types import FLOAT, INT, ArrayType, DType, ScalarType
from sot.loopir.dependence import Dependence
from sot.loopir.lower_to_loops import converted, element, new_point
from sot.loopir.nests import Axis, Nest, nest_of
from sot.loopir.steps import (
    Apply,
    Chosen,
    Convert,
    IndexValue,
    PythonArithmetic,
    Read,
    Ref,
    Select,
    Step,
    Uniform,
    Write,
    needed_steps,
)
from sot.ops import scalar_math

_FLOAT_ARITHMETIC = (
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, abs, float),
    *(operator.iadd, operator.isub, operator.imul, operator.itruediv),
)


_IN_ARMS = p.If | p.Load | p.Store | p.Scalar | p.Elementwise | p.View
_BOOLS, _INT64 = np.dtype(np.bool_), np.dtype(np.int64)
_RELATIONS: dict[str, np.ufunc] = {"==": np.equal, "!=": np.not_equal, ">=": np.greater_equal}


class NotANest(Exception):
    """The loop does something that no nest can."""


@dataclass
class Statements:
    """Nests in order. The `private` arrays are made for them, and nothing outlives them in those."""

    nests: list[Nest] = field(default_factory=list)
    private: list[Value] = field(default_factory=list)


def allocations(arrays: list[Value], beside: Node) -> list[Node]:
    return [Node(p.Empty(), (), (array,), location=beside.location) for array in arrays]


class Raiser:
    """Takes a body's nodes in order. `counter` is the loop's trip, the only int that may differ between trips."""

    def __init__(self, counter: Value, dependence: Dependence) -> None:
        self.counter, self.dependence = counter, dependence
        self.statements = Statements()
        self.cells: dict[Value, Ref] = {}  # The scalars that lie in memory.
        self._homes: dict[Value, tuple[Nest, int]] = {}  # Where the others are computed.
        self._views: set[Value] = set()
        self._open: Nest | None = None  # The nest of one point that scalar code goes into.
        self._mask: Ref | None = None  # Where it is stored whether the current arm runs.
        self._masks: dict[Nest, int] = {}

    def add(self, node: Node) -> None:
        if node.snapshot or (self._mask and not isinstance(node.op, _IN_ARMS)):
            raise NotANest
        if isinstance(node.op, p.If):
            self._add_branch(node)
        elif is_view(node):
            self._views.add(node.result)
        elif isinstance(node.op, p.Empty | p.Zeros):
            self._allocate(node)
        elif nest := nest_of(node):
            self.add_nest(nest)
        elif isinstance(node.op, p.Store):
            array, value, *index = node.operands
            ref = self._element(array, index)
            self.store(ref, value, node)
        elif len(node.results) == 1 and _is_number(node.result):
            step = self._computed(node)
            self._homes[node.result] = self._nest_for(node), step
        else:
            raise NotANest

    def keep(self, node: Node) -> None:
        """The node stays as it is, before the nests."""
        self._views.update(node.results if is_view(node) else ())

    def add_nest(self, nest: Nest) -> None:
        self._open = None
        for ref in nest.reads + nest.targets:
            self._check(ref)
        local = nest.with_steps(self._localised)
        if any(_needs_uniform(step, nest, local) for step in nest.steps):
            raise NotANest
        self.statements.nests.append(local)

    def new_cell(self, dtype: DType) -> Ref:
        cell = Value(ArrayType.dense(dtype, ()))
        self.dependence.aliases.add_fresh(cell)
        return Ref(cell, ())

    def store(self, target: Ref, operand: Operand, source: Node) -> None:
        value = self._step(operand, dtype_of(target.array), source)
        self._write(self._nest_for(source), target, value)

    def pass_on(self, cell: Ref, operand: Operand, source: Node) -> None:
        """Writes a carried scalar's next value where it is computed, so that a running total is one statement."""
        if isinstance(operand, Value) and operand in self._homes:
            nest, step = self._homes[operand]
            self._write(nest, cell, step)
        else:
            self.store(cell, operand, source)

    def finished(self) -> Statements:
        self.statements.nests = [nest.with_writes(nest.writes) for nest in self.statements.nests if nest.writes]
        return self.statements

    def _private_cell(self, dtype: DType) -> Ref:
        cell = self.new_cell(dtype)
        self.statements.private.append(cell.array)
        return cell

    def _write(self, nest: Nest, target: Ref, value: int) -> None:
        nest.writes.append(Write(target, value, self._masks.get(nest)))

    def _add_branch(self, node: Node) -> None:
        if not all(map(_is_number, node.results)) or any(arm.results is None for arm in node.regions):
            raise NotANest
        outer, results = self._mask, [self._private_cell(dtype_of(each)) for each in node.results]
        for arm, mask in zip(node.regions, self._masks_of_arms(node), strict=True):
            self._open, self._mask = None, mask
            for inner in arm.nodes:
                self.add(inner)
            for cell, operand in zip(results, arm.results or (), strict=True):
                self.store(cell, operand, node)
        self._open, self._mask = None, outer
        self.cells.update(zip(node.results, results, strict=True))

    def _masks_of_arms(self, node: Node) -> list[Ref]:
        masks, outer, condition = [self._private_cell(_BOOLS) for _ in node.regions], self._mask, node.operands[0]
        if outer:
            self._open = self._mask = None
        nest = self._nest_for(node)
        if isinstance(condition, Condition):
            sides = self._step(condition.expr, _INT64, node), self._step(0, _INT64, node)
            holds = nest.add(Apply(_BOOLS, sides, _RELATIONS[condition.relation]))
        else:
            holds = self._step(condition, _BOOLS, node)
        for mask, truth in zip(masks, (holds, nest.add(Apply(_BOOLS, (holds,), np.logical_not))), strict=True):
            within = (nest.add(Read(_BOOLS, (), outer)), truth) if outer else ()
            self._write(nest, mask, nest.add(Apply(_BOOLS, within, np.logical_and)) if outer else truth)
        return masks

    def _guarded(self, nest: Nest, step: int) -> int:
        mask = self._masks.get(nest)
        return step if mask is None else nest.add(Chosen(nest.steps[step].dtype, (step, mask)))

    def _allocate(self, node: Node) -> None:
        array, shape = node.result, array_type(node.result).shape
        self.statements.private.append(array)
        if isinstance(node.op, p.Zeros):
            symbols, index = new_point(shape)
            fill = Nest([Axis(symbol, shape[axis]) for axis, symbol in symbols.items()], [node])
            fill.writes.append(Write(Ref(array, index), fill.add(Uniform.of(dtype_of(array).type(0)))))
            self.add_nest(fill)

    def _nest_for(self, source: Node) -> Nest:
        if self._open is None:
            self._open = Nest([], [])
            self.statements.nests.append(self._open)
            if self._mask:
                self._masks[self._open] = self._open.add(Read(_BOOLS, (), self._mask))
        if source not in self._open.sources:
            self._open.sources.append(source)
        return self._open

    def _check(self, ref: Ref) -> Ref:
        is_reinterpreted = base_of(ref.array) is not ref.array and dtype_of(base_of(ref.array)) != dtype_of(ref.array)
        if ref.array in self._views or is_reinterpreted:
            raise NotANest
        return ref

    def _element(self, array: Operand, index: list[Operand]) -> Ref:
        return self._check(element(array, sizes_in(index)))

    def _localised(self, step: Step) -> Step:
        """A scalar that differs between trips is no longer uniform."""
        if not isinstance(step, Uniform):
            return step
        operand = step.operand
        if isinstance(operand, Value) and (operand in self._homes or operand in self.cells):
            return Read(step.dtype, (), self._cell_of(operand))
        if self.counter not in values_in(operand):
            return step
        if not isinstance(operand, Expr):
            raise NotANest
        return IndexValue(step.dtype, (), operand)

    def _cell_of(self, value: Value) -> Ref:
        if value not in self.cells:
            nest, step = self._homes[value]
            self.cells[value] = cell = self._private_cell(dtype_of(value))
            self._write(nest, cell, step)
        return self.cells[value]

    def _step(self, operand: Operand, dtype: DType, source: Node) -> int:
        nest = self._nest_for(source)
        if isinstance(operand, int | float | complex | np.generic):
            operand = converted(operand, dtype)
        home, step = self._homes.get(operand, (None, 0)) if isinstance(operand, Value) else (None, 0)
        if home is not nest:
            step = nest.add(self._localised(Uniform.of(operand)))
            step = self._guarded(nest, step) if values_in(operand) else step
        return step if nest.steps[step].dtype == dtype else nest.add(Convert(dtype, (step,)))

    def _load(self, node: Node) -> int:
        ref = self._element(node.operands[0], [*node.operands[1:]])
        for write in reversed(self._open.writes if self._open else []):
            if write.target == ref:
                return write.value
            if self.dependence.may_overlap(write.target, (), ref, ()):
                self._open = None
                break
        if self._mask and not self._is_in_range(ref):  # It is read whether or not the arm runs.
            raise NotANest
        nest = self._nest_for(node)
        return self._guarded(nest, nest.add(Read(dtype_of(ref.array), (), ref)))

    def _is_in_range(self, ref: Ref) -> bool:
        bounds = zip(ref.index, array_type(ref.array).shape, strict=True)
        return all(self.dependence.facts.proves(x) for at, size in bounds for x in (at_least(at, 0), less(at, size)))

    def _computed(self, node: Node) -> int:
        op, dtype = node.op, numeric_type(node.result).dtype

        def args(*dtypes: DType) -> tuple[int, ...]:
            return tuple(self._step(each, wanted, node) for each, wanted in zip(node.operands, dtypes, strict=True))

        if isinstance(op, p.Load):
            return self._load(node)
        if isinstance(op, p.Cast | p.Unwrap):
            return args(dtype)[0]
        if isinstance(op, p.Where):
            return self._nest_for(node).add(Select(dtype, args(_BOOLS, dtype, dtype)))
        if isinstance(op, p.Ufunc) and _is_as_on_arrays(node, op):
            return self._nest_for(node).add(Apply(dtype, args(*op.loop), op.ufunc))
        if isinstance(op, p.Number) and _is_float_arithmetic(node, op):
            given = args(*map(dtype_of, node.operands))
            return self._nest_for(node).add(PythonArithmetic(dtype, given, op.function))
        raise NotANest


def _is_number(value: Value) -> bool:
    """Leaving out Python's ints, which indices may name."""
    return isinstance(value.type, ScalarType) and value.type != INT


def _is_float_arithmetic(node: Node, op: p.Number) -> bool:
    takes_floats = op.function is float or FLOAT in map(scalar_type, node.operands)
    return op.function in _FLOAT_ARITHMETIC and takes_floats and scalar_type(node.result) == FLOAT


def _is_as_on_arrays(node: Node, op: p.Ufunc) -> bool:
    """NumPy treats some scalars apart: an exponent, the bounds of `clip`, and the operands of a few operators."""
    if op.ufunc is np.power:
        return isinstance(node.operands[1], int | float) and node.operands[1] == 2 and op.loop[0].kind == "f"
    is_special = op.operator is not None and scalar_math.has_operator_body(op.ufunc, op.loop)
    return not op.quiet and not is_special and op.ufunc.__name__ != "clip"


def _needs_uniform(step: Step, nest: Nest, local: Nest) -> bool:
    """Whether an exponent or a bound that was a scalar would no longer be one, or would differ between trips."""
    if not isinstance(step, Apply) or step.ufunc.__name__ not in ("power", "clip"):
        return False
    scalars = [arg for arg in step.args[1:] if not nest.axes_of(arg)]
    return any(isinstance(local.steps[at], Read | IndexValue) for at in needed_steps(nest.steps, scalars))
