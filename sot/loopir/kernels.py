"""Kernels: nests that name nothing in the graph, so that equal ones are compiled once."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from sot import primitives as p
from sot.analysis.ranges import likely_size, upper_bound
from sot.ir.facts import Facts
from sot.ir.footprint import bytes_of
from sot.ir.graph import Node, Operand, Value
from sot.ir.operands import array_type, dtype_of
from sot.ir.primitive import WRITES_FIRST, Effects, Inferred, expect
from sot.ir.sizes import Expr, Size, product, terms_of
from sot.ir.types import BOOL, DType, NumericType
from sot.loopir.bool_bytes import with_bools_moved_as_bytes
from sot.loopir.costs import work
from sot.loopir.nests import Nest, Role, RunNest, coefficient, without
from sot.loopir.steps import (
    IndexValue,
    Output,
    Read,
    Ref,
    Source,
    Step,
    Uniform,
    Wrap,
    Write,
    applies,
    deciding_truth,
)
from sot.loopir.unroll_and_jam import with_few_rows_jammed
from sot.primitives import lowered

_LONG_REDUCTION = 512
_DISTANT_BYTES = 128 << 10
_PLAIN_ARITHMETIC = (np.add, np.subtract, np.multiply)


@dataclass(frozen=True)
class Parameter:
    position: int


Number: TypeAlias = int | Parameter


class KernelLoop(NamedTuple):
    size: Number
    role: Role
    likely: int


class Affine(NamedTuple):
    """`start`, plus each loop's index times its stride."""

    start: Number
    strides: tuple[Number, ...]


class Stream(NamedTuple):
    """Elements from a pointer. `is_rewritten`: an earlier point of the same kernel may have written it.

    `is_distant`: the array is too large for the nearest cache, and no tiling keeps this part of it there.
    """

    pointer: Parameter
    offset: Affine
    indirect: tuple[Number, ...]
    is_rewritten: bool
    is_distant: bool = False


@dataclass(frozen=True)
class Load(Source):
    """What a `Read` becomes."""

    stream: Stream


@dataclass(frozen=True)
class Argument(Source):
    """What a `Uniform` becomes."""

    value: Parameter | complex | np.generic


@dataclass(frozen=True)
class Position(Step):
    """What an `IndexValue` becomes."""

    form: Affine


KernelWrite = Output[Stream, Number]


class Kernel(NamedTuple):
    """As a `Nest`, with the reduced loops last. A parameter with no dtype is a pointer."""

    parameters: tuple[DType | None, ...]
    loops: tuple[KernelLoop, ...]
    steps: tuple[Step, ...]
    writes: tuple[KernelWrite, ...]
    keeps_order: bool
    has_long_reduction: bool

    @property
    def loads(self) -> list[Load]:
        return [step for step in self.steps if isinstance(step, Load)]

    @property
    def key(self) -> str:
        """Equal for kernels that are the same. A NaN's sign and payload do not show in its `repr`."""
        given = [step.value for step in self.steps if isinstance(step, Argument)]
        constants = [value for value in given if not isinstance(value, Parameter)]
        return f"{self!r} {[np.asarray(constant).tobytes() for constant in constants]}"


@dataclass(frozen=True)
class RunKernel(lowered.Bulk, p.Access):
    """Runs a kernel on its arguments. An array is followed by an offset in elements, and the two make one argument.

    A quiet one leaves the floating-point flags as they were, and its result, if any, says whether it raised one.
    """

    kernel: Kernel = field(repr=False)
    effects: Effects = WRITES_FIRST
    quiet: bool = False
    name = "kernel"

    def infer(self, *arguments: NumericType) -> Inferred:
        expect(len(arguments) == sum(1 + (each is None) for each in self.kernel.parameters), "each argument is given")
        return Inferred(BOOL.dtype, ())


def as_kernel_call(node: Node, facts: Facts) -> Node:
    """The call of a kernel that does what a nest's node does."""
    assert isinstance(node.op, RunNest)
    nest = with_few_rows_jammed(_forwards(with_bools_moved_as_bytes(node.op.nest)), facts)
    return _Outliner(nest, facts, is_cached=node.op.nest.is_tile).node(node)


def _forwards(nest: Nest) -> Nest:
    """The nest with each axis turned round along which it writes backwards, or reduces what lies backwards."""
    if any(isinstance(step, Wrap) for step in nest.steps):
        return nest
    is_search = deciding_truth(nest.steps, nest.writes) is not None
    is_in_order = is_search or nest.keeps_order or nest.finds_position
    mapping: dict[Value, Size] = {}
    for axis in nest.axes:
        refs = {Role.FREE: nest.targets, Role.REDUCED: [] if is_in_order else nest.reads}.get(axis.role, [])
        strides = [stride for ref in refs if (stride := coefficient(ref.offset, axis.symbol)) != 0]
        if strides and all(stride == -1 for stride in strides):
            mapping[axis.symbol] = axis.size - 1 - Expr.of(axis.symbol)
    return nest.mapped(nest.axes, mapping) if mapping else nest


class _Outliner:
    def __init__(self, nest: Nest, facts: Facts, *, is_cached: bool) -> None:
        self.nest, self.facts, self.is_cached = nest, facts, is_cached
        self.symbols = {axis.symbol for axis in nest.axes}
        self.parameters: list[DType | None] = []
        self.operands: list[Operand] = []
        self.known: dict[Operand, Parameter] = {}
        self.pointers: dict[tuple[Value, Size], tuple[Parameter, int]] = {}
        # Other float constants are arguments, so that kernels which differ only in those are one kernel.
        users = (step for step in nest.steps if not applies(step, *_PLAIN_ARITHMETIC))
        self.specialised = {arg for step in users for arg in step.args}
        self.offsets = {ref: ref.offset for ref in nest.targets + nest.reads}
        forms = [*self.offsets.values(), *(step.form for step in nest.steps if isinstance(step, IndexValue))]
        axes = sorted(nest.axes, key=lambda axis: axis.role is Role.REDUCED)
        # Two axes are one loop wherever the outer one's stride spans the inner one.
        self.axes = axes[:1]
        for axis in axes[1:]:
            outer = self.axes[-1]
            follows = (coefficient(form, outer.symbol) == coefficient(form, axis.symbol) * axis.size for form in forms)
            if outer.role is axis.role and all(follows):
                self.axes[-1] = axis._replace(size=outer.size * axis.size)
            else:
                self.axes.append(axis)

    def parameter(self, dtype: DType | None, *operands: Operand) -> Parameter:
        self.parameters.append(dtype)
        self.operands += operands
        return Parameter(len(self.parameters) - 1)

    def passed(self, operand: Operand) -> Parameter:
        if operand not in self.known:
            self.known[operand] = self.parameter(dtype_of(operand), operand)
        return self.known[operand]

    def scalar(self, size: Size) -> Number:
        return size if isinstance(size, int) else self.passed(size)

    def strides(self, form: Size) -> tuple[Number, ...]:
        return tuple(self.scalar(coefficient(form, axis.symbol)) for axis in self.axes)

    def access(self, ref: Ref) -> Stream:
        start = without(self.offsets[ref], self.symbols)
        fixed = terms_of(start).get((), 0)
        key = ref.array, start - fixed
        if key not in self.pointers:
            self.pointers[key] = self.parameter(None, ref.array, start), fixed
        pointer, origin = self.pointers[key]
        indirect = tuple(self.scalar(array_type(ref.array).strides[dimension]) for dimension in ref.indirect)
        is_rewritten = self.nest.has_role(Role.ORDERED) and any(ref.array is each.array for each in self.nest.targets)
        offset = Affine(fixed - origin, self.strides(self.offsets[ref]))
        is_distant = not self.is_cached and likely_size(bytes_of(ref.array), self.facts) >= _DISTANT_BYTES
        return Stream(pointer, offset, indirect, is_rewritten, is_distant)

    def step(self, position: int, step: Step) -> Step:
        if isinstance(step, Read):
            return Load(step.dtype, step.args, self.access(step.ref))
        if isinstance(step, IndexValue):
            start = self.scalar(without(step.form, self.symbols))
            return Position(step.dtype, (), Affine(start, self.strides(step.form)))
        if not isinstance(step, Uniform):
            return step
        if step.dtype.char in "fd" and position not in self.specialised:
            return Argument(step.dtype, (), self.parameter(step.dtype, step.operand))
        if isinstance(step.operand, int | float | complex | np.generic):
            return Argument(step.dtype, (), step.operand)
        return Argument(step.dtype, (), self.passed(step.operand))

    def write(self, write: Write) -> KernelWrite:
        target, resumes = self.access(write.target), self.scalar(write.resumes)
        how = write.combine, resumes, write.factor, write.is_rechecked, write.is_sequential
        return KernelWrite(target, write.value, write.mask, write.args, *how)

    def loop(self, size: Size, role: Role) -> KernelLoop:
        likely = likely_size(size, self.facts)
        return KernelLoop(
            self.scalar(size), role, likely if isinstance(size, int) else min(1 << likely.bit_length() - 1, 256)
        )

    def node(self, node: Node) -> Node:
        nest = self.nest
        loops = tuple(self.loop(axis.size, axis.role) for axis in self.axes)
        writes = tuple(map(self.write, nest.writes))
        steps = tuple(self.step(position, step) for position, step in enumerate(nest.steps))
        reduced = product([axis.size for axis in nest.axes if axis.role is Role.REDUCED])
        is_long = upper_bound(reduced, self.facts) > _LONG_REDUCTION
        kernel = Kernel(tuple(self.parameters), loops, steps, writes, nest.keeps_order, is_long)
        written = tuple(n for n, x in enumerate(self.operands) if any(x is ref.array for ref in nest.targets))
        op = RunKernel(kernel, Effects(reads=True, writes=written), node.op.quiet, work=work(nest))
        return replace(node, op=op, operands=tuple(self.operands), sources=nest.sources)
