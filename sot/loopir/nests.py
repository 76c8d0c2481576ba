"""Loop nests: what array operations become once they are fused.

At each point of a nest all steps are evaluated, and then the writes are made in order. Points may be visited in
any order and several at once, except along ordered axes.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sot import primitives as p
from sot.ir.graph import Node, Operand, Value, as_operand, values_in
from sot.ir.operands import array_type
from sot.ir.primitive import WRITES_FIRST, Effects, Inferred
from sot.ir.sizes import Expr, Size, from_terms, substitute, terms_of
from sot.ir.types import BOOL, DType, NumericType
from sot.ops import scalar_math
from sot.primitives.reductions import depends_on_order

_DECIDED_BY: dict[object, bool] = {
    **dict.fromkeys((np.logical_or, np.maximum, "argmax"), True),
    **dict.fromkeys((np.logical_and, np.minimum, "argmin"), False),
}


class Role(enum.Enum):
    FREE = "free"
    REDUCED = "reduced"
    ORDERED = "ordered"


class Axis(NamedTuple):
    symbol: Value
    size: Size
    role: Role = Role.FREE


@dataclass(frozen=True)
class Ref:
    """An element. Along the axes in `indirect`, a computed index is added."""

    array: Value
    index: tuple[Size, ...]
    indirect: tuple[int, ...] = ()

    @functools.cached_property
    def offset(self) -> Size:
        total: Size = 0
        for index, stride in zip(self.index, array_type(self.array).strides, strict=True):
            if index != 0:
                total = total + index * stride
        return total


@dataclass(frozen=True)
class Uniform:
    """A number that is the same at every point. `key` tells apart those that merely compare equal."""

    key: Hashable
    operand: Operand = field(compare=False)


class Step(NamedTuple):
    """One value at each point. `args` are the positions of earlier steps.

    read     (*indirect indices), detail: the element
    scalar   detail: a `Uniform`
    index    detail: an int that is affine in the axes
    apply    (*inputs), detail: the ufunc
    cast     (value)
    where    (mask, yes, no)
    wrapped  (index, size): the index, less the size if it is not below it
    chosen   (value, mask): as the op of that name
    cursor   (mask): at how many earlier points of the ordered axes the mask was true

    The flags that a step which `is_quiet` raises give no warning.
    """

    op: str
    dtype: DType
    args: tuple[int, ...] = ()
    detail: Any = None
    is_quiet: bool = False


class Write(NamedTuple):
    """Store a step where the mask is true, or reduce it over the reduced axes with `combine` and store that.

    `combine` is a ufunc, or "argmax" or "argmin" with the position as the one step in `args`.
    Otherwise `args` are the indirect indices. Unless `resumes` is 0, a reduction includes what is stored already.
    A sum with a `factor` is a dot product: it multiplies the value by that step as it adds.
    One that `is_rechecked` is a real or complex dot product that has to warn as BLAS does.
    """

    target: Any
    value: int
    mask: int | None = None
    args: tuple[int, ...] = ()
    combine: np.ufunc | str | None = None
    resumes: Any = 0
    factor: int | None = None
    is_rechecked: bool = False

    def renumbered(self, number: Callable[[int], int]) -> Write:
        mask, factor = (None if step is None else number(step) for step in (self.mask, self.factor))
        return self._replace(value=number(self.value), mask=mask, args=tuple(map(number, self.args)), factor=factor)

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.value, *self.args, *(step for step in (self.mask, self.factor) if step is not None))


def coefficient(size: Size, symbol: Value) -> Size:
    """The factor of an axis in an affine expression."""
    if isinstance(size, int):
        return 0
    return from_terms(
        {tuple(atom for atom in term if atom is not symbol): k for term, k in size.terms.items() if symbol in term}
    )


def without(size: Size, symbols: set[Value]) -> Size:
    """An affine expression where these axes are 0."""
    return from_terms({term: factor for term, factor in terms_of(size).items() if symbols.isdisjoint(term)})


def step_cost(step: Step, steps: list[Step] | tuple[Step, ...]) -> float:
    """Roughly the instructions for one vector, leaving memory aside."""
    if step.op == "apply":
        return scalar_math.cost(step.detail, [steps[arg].dtype for arg in step.args])
    return 0 if step.op in ("read", "scalar") else 1


def counted_truths(steps: Sequence[Step], write: Write) -> int | None:
    """The step whose true points the write counts, if that is all that it does."""
    step = steps[write.value]
    is_sum = write.combine is np.add and write.mask is None and step.op == "cast" and step.dtype == np.int64
    return step.args[0] if is_sum and steps[step.args[0]].dtype.kind == "b" else None


def guarded_steps(steps: Sequence[Step]) -> set[int]:
    """The steps that come from a `chosen` value, and so are computed only where its mask is true."""
    guarded: set[int] = set()
    for position, step in enumerate(steps):
        if step.op == "chosen" or not guarded.isdisjoint(step.args):
            guarded.add(position)
    return guarded


def step_can_flag(step: Step, steps: Sequence[Step]) -> bool:
    given = [steps[arg].dtype for arg in step.args]
    if step.op == "apply":
        return scalar_math.can_flag(step.detail, given, False)
    return step.op == "cast" and scalar_math.cast_can_flag(given[0], step.dtype)


def can_warn(steps: Sequence[Step], ignored: Container[int] = ()) -> bool:
    """Whether any step can raise a floating-point flag. If none can, unneeded points may be skipped."""
    return any(step_can_flag(step, steps) for position, step in enumerate(steps) if position not in ignored)


def deciding_truth(steps: Sequence[Step], writes: Sequence[Write]) -> bool | None:
    """The truth at whose first sight a search such as `any` may stop."""
    if len(writes) != 1 or steps[writes[0].value].dtype.kind != "b":
        return None
    return None if can_warn(steps) else _DECIDED_BY.get(writes[0].combine)


@dataclass(eq=False)
class Nest:
    axes: list[Axis]  # From the outermost in memory to the innermost.
    sources: list[Node]
    steps: list[Step] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    _positions: dict[Step, int] = field(default_factory=dict)
    cost: int = field(default=0, init=False)  # Of one point, once it has been asked for.
    unjammed: Nest | None = field(default=None, init=False)  # The nest of which this one has some rows.

    def add(self, step: Step) -> int:
        if step not in self._positions:
            self._positions[step] = len(self.steps)
            self.steps.append(step)
        return self._positions[step]

    @property
    def reads(self) -> list[Ref]:
        return [step.detail for step in self.steps if step.op == "read"]

    @property
    def targets(self) -> list[Ref]:
        return [write.target for write in self.writes]

    def axes_of(self, position: int) -> list[Axis]:
        """The axes along which the elements and indices that a step is computed from change."""
        needed, forms = {position}, []
        for at in range(position, -1, -1):
            if at in needed:
                step = self.steps[at]
                needed.update(step.args)
                forms.append(step.detail.offset if step.op == "read" else step.detail if step.op == "index" else 0)
        return [axis for axis in self.axes if any(coefficient(form, axis.symbol) != 0 for form in forms)]

    def has_role(self, role: Role) -> bool:
        return any(axis.role is role for axis in self.axes)

    @property
    def keeps_order(self) -> bool:
        """Whether a reduction has to take its elements one after another, as a product of floats does."""
        return any(depends_on_order(write.combine, self.steps[write.value].dtype) for write in self.writes)

    def mapped(self, axes: list[Axis], mapping: dict[Value, Size], move: Callable[[Ref], Ref] | None = None) -> Nest:
        """The nest over other axes. Each element is first moved, and then has its index rewritten."""

        def element(ref: Ref) -> Ref:
            ref = move(ref) if move else ref
            return Ref(ref.array, tuple(substitute(index, mapping) for index in ref.index), ref.indirect)

        def rewritten(step: Step) -> Step:
            if step.op == "index":
                return step._replace(detail=substitute(step.detail, mapping))
            return step._replace(detail=element(step.detail)) if step.op == "read" else step

        steps = list(map(rewritten, self.steps))
        writes = [write._replace(target=element(write.target)) for write in self.writes]
        return Nest(axes, self.sources, steps, writes, {step: position for position, step in enumerate(steps)})

    def append(self, other: Nest, known: Mapping[Ref, int] | None = None) -> None:
        """Add the steps and writes of a nest over the same axes. `known` has the steps that stand for elements."""
        numbers: list[int] = []
        for step in other.steps:
            if known and step.op == "read" and step.detail in known:
                numbers.append(known[step.detail])
            else:
                numbers.append(self.add(step._replace(args=tuple(numbers[arg] for arg in step.args))))
        self.writes += [write.renumbered(numbers.__getitem__) for write in other.writes]

    def with_writes(self, writes: list[Write]) -> Nest:
        """The nest with these writes, and only the steps that they need."""
        needed = {position for write in writes for position in write.inputs}
        for position in reversed(range(len(self.steps))):
            if position in needed:
                needed.update(self.steps[position].args)
        nest, numbers = replace(self, steps=[], _positions={}), dict[int, int]()
        for position in sorted(needed):
            step = self.steps[position]
            numbers[position] = nest.add(step._replace(args=tuple(numbers[arg] for arg in step.args)))
        nest.writes = [write.renumbered(numbers.__getitem__) for write in writes]
        return nest

    def _scalars(self) -> Iterator[Operand]:
        yield from (axis.size for axis in self.axes)
        yield from (write.resumes for write in self.writes)
        for ref in self.reads + self.targets:
            yield from (index for index in ref.index if isinstance(index, Expr))
        for step in self.steps:
            if step.op in ("index", "scalar"):
                yield step.detail if step.op == "index" else step.detail.operand

    def as_node(self) -> Node:
        own = {axis.symbol for axis in self.axes}
        written = list(dict.fromkeys(ref.array for ref in self.targets))
        scalars = [value for operand in self._scalars() for value in values_in(operand) if value not in own]
        named = dict.fromkeys([*written, *(ref.array for ref in self.reads), *scalars])
        op = RunNest(self, Effects(reads=True, writes=tuple(range(len(written)))))
        return Node(op, tuple(map(as_operand, named)), location=self.sources[-1].location)


@dataclass(frozen=True)
class RunNest(p.Access):
    """Runs a nest that is still being merged and tiled. Its operands are all that the nest names."""

    nest: Nest = field(repr=False)
    effects: Effects = WRITES_FIRST
    quiet: bool = False
    name = "nest"

    def listing(self, spell: Callable[[Operand], str]) -> Iterator[str]:
        def element(ref: Ref) -> str:
            return f"{spell(ref.array)}[{', '.join(map(spell, ref.index))}]"

        def applied(name: object, steps: Iterable[int]) -> str:
            return f"{getattr(name, '__name__', name)}({', '.join(f's{step}' for step in steps)})"

        axes = (f"{axis.role.value} {spell(axis.symbol)} < {spell(axis.size)}" for axis in self.nest.axes)
        yield f"for {', '.join(axes) or 'one point'}:"
        for position, step in enumerate(self.nest.steps):
            if step.op in ("scalar", "index"):
                text = spell(step.detail if step.op == "index" else step.detail.operand)
            elif step.op == "read":
                text = applied(element(step.detail), step.args).removesuffix("()")
            else:
                text = applied(step.detail or step.op, step.args)
            yield f"    s{position}: {step.dtype} = {text}"
        for write in self.nest.writes:
            name = "dot" if write.factor is not None else write.combine or "store"
            yield f"    {element(write.target)} = {applied(name, write.inputs)}"

    def infer(self, *named: NumericType) -> Inferred:
        return Inferred(BOOL.dtype, ())
