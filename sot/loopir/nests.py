"""Loop nests: what array operations and users' loops become once they are fused.

At each point of a nest all steps are evaluated, and then the writes are made in order. Points may be visited in
any order and several at once, except along ordered axes, and the reduced axes of a reduction that keeps its order.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sot import primitives as p
from sot.ir.graph import Node, Operand, Value, as_operand, replace_in, values_in
from sot.ir.primitive import WRITES_FIRST, Effects, Inferred
from sot.ir.sizes import Expr, Size, from_terms, product, substitute, terms_of
from sot.ir.types import BOOL, NumericType
from sot.loopir.steps import (
    Apply,
    Extreme,
    IndexValue,
    PythonArithmetic,
    Read,
    Ref,
    Step,
    Uniform,
    Write,
    keeps_order,
    needed_steps,
)


class Role(enum.Enum):
    FREE = "free"
    REDUCED = "reduced"
    ORDERED = "ordered"


class Axis(NamedTuple):
    symbol: Value
    size: Size
    role: Role = Role.FREE


def coefficient(size: Size, symbol: Value) -> Size:
    """The factor of an axis in an affine expression."""
    if isinstance(size, int) or symbol not in size.atoms:
        return 0
    return from_terms(
        {tuple(atom for atom in term if atom is not symbol): k for term, k in size.terms.items() if symbol in term}
    )


def without(size: Size, symbols: set[Value]) -> Size:
    """An affine expression where these axes are 0."""
    return from_terms({term: factor for term, factor in terms_of(size).items() if symbols.isdisjoint(term)})


@dataclass(eq=False)
class Nest:
    axes: list[Axis]  # From the outermost in memory to the innermost.
    sources: list[Node]
    steps: list[Step] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    _positions: dict[Step, int] = field(default_factory=dict)
    cost: int = field(default=0, init=False)  # Of one point, once it has been asked for.
    unjammed: Nest | None = field(default=None, init=False)  # The nest of which this one has some rows.
    is_tile: bool = field(default=False, init=False)  # Whether it is already one thread's share of a larger one.

    def add(self, step: Step) -> int:
        position = self._positions.setdefault(step, len(self.steps))
        if position == len(self.steps):
            self.steps.append(step)
        return position

    @property
    def reads(self) -> list[Ref]:
        return [step.ref for step in self.steps if isinstance(step, Read)]

    @property
    def targets(self) -> list[Ref]:
        return [write.target for write in self.writes]

    @property
    def points(self) -> Size:
        return product([axis.size for axis in self.axes])

    def axes_of(self, position: int) -> list[Axis]:
        """The axes along which the elements and indices that a step is computed from change."""
        steps = [self.steps[at] for at in needed_steps(self.steps, [position])]
        forms = [step.ref.offset for step in steps if isinstance(step, Read)]
        forms += [step.form for step in steps if isinstance(step, IndexValue)]
        return [axis for axis in self.axes if any(coefficient(form, axis.symbol) != 0 for form in forms)]

    def has_role(self, role: Role) -> bool:
        return any(axis.role is role for axis in self.axes)

    @property
    def keeps_order(self) -> bool:
        return any(keeps_order(self.steps, write) for write in self.writes)

    @property
    def finds_position(self) -> bool:
        return any(isinstance(write.combine, Extreme) for write in self.writes)

    def mapped(
        self, axes: list[Axis], mapping: Mapping[Value, Operand], move: Callable[[Ref], Ref] | None = None
    ) -> Nest:
        """The nest over other axes. Each element is first moved, and then the mapping replaces what it names."""

        def element(ref: Ref) -> Ref:
            ref = move(ref) if move else ref
            array = mapping.get(ref.array, ref.array)
            assert isinstance(array, Value)
            return Ref(array, tuple(substitute(index, mapping) for index in ref.index), ref.indirect)

        def rewritten(step: Step) -> Step:
            if isinstance(step, IndexValue):
                return IndexValue(step.dtype, (), substitute(step.form, mapping))
            if isinstance(step, Uniform) and (operand := replace_in(step.operand, mapping)) is not step.operand:
                return Uniform.of(operand)
            return Read(step.dtype, step.args, element(step.ref)) if isinstance(step, Read) else step

        steps = list(map(rewritten, self.steps))
        writes = [w._replace(target=element(w.target), resumes=substitute(w.resumes, mapping)) for w in self.writes]
        return Nest(axes, self.sources, steps, writes, {step: position for position, step in enumerate(steps)})

    def substituted(self, mapping: Mapping[Value, Operand]) -> Nest:
        """For values from outside the nest, which its sizes may name too."""
        return self.mapped([axis._replace(size=substitute(axis.size, mapping)) for axis in self.axes], mapping)

    def append(self, other: Nest, known: Mapping[Ref, int] | None = None) -> None:
        """Add the steps and writes of a nest over the same axes. `known` has the steps that stand for elements."""
        numbers: list[int] = []
        for step in other.steps:
            if known and isinstance(step, Read) and step.ref in known:
                numbers.append(known[step.ref])
            else:
                numbers.append(self.add(step.with_args(numbers[arg] for arg in step.args)))
        self.writes += [write.renumbered(numbers.__getitem__) for write in other.writes]

    def with_writes(self, writes: list[Write]) -> Nest:
        """The nest with these writes, and only the steps that they need."""
        nest, numbers = replace(self, steps=[], _positions={}), dict[int, int]()
        for position in needed_steps(self.steps, (position for write in writes for position in write.inputs)):
            step = self.steps[position]
            numbers[position] = nest.add(step.with_args(numbers[arg] for arg in step.args))
        nest.writes = [write.renumbered(numbers.__getitem__) for write in writes]
        return nest

    def with_steps(self, change: Callable[[Step], Step]) -> Nest:
        """The nest with each step replaced by one of the same dtype."""
        steps = list(map(change, self.steps))
        return Nest(self.axes, self.sources, steps, [*self.writes], {step: at for at, step in enumerate(steps)})

    def _scalars(self) -> Iterator[Operand]:
        yield from (axis.size for axis in self.axes)
        yield from (write.resumes for write in self.writes)
        for ref in self.reads + self.targets:
            yield from (index for index in ref.index if isinstance(index, Expr))
        yield from (step.form for step in self.steps if isinstance(step, IndexValue))
        yield from (step.operand for step in self.steps if isinstance(step, Uniform))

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

        def applied(name: str, steps: Iterable[int]) -> str:
            return f"{name}({', '.join(f's{step}' for step in steps)})"

        def spelled(step: Step) -> str:
            match step:
                case Uniform(operand=operand) | IndexValue(form=operand):
                    return spell(operand)
                case Read():
                    return applied(element(step.ref), step.args).removesuffix("()")
                case Apply():
                    return applied(step.ufunc.__name__, step.args)
                case PythonArithmetic():
                    return applied(f"py.{step.function.__name__}", step.args)
            return applied(type(step).__name__.lower(), step.args)

        axes = (f"{axis.role.value} {spell(axis.symbol)} < {spell(axis.size)}" for axis in self.nest.axes)
        yield f"for {', '.join(axes) or 'one point'}:"
        yield from (f"    s{at}: {step.dtype} = {spelled(step)}" for at, step in enumerate(self.nest.steps))
        for write in self.nest.writes:
            combine = write.combine
            name = combine.value if isinstance(combine, Extreme) else combine.__name__ if combine else "store"
            name = "dot" if write.factor is not None else f"{name}_in_order" if write.is_sequential else name
            yield f"    {element(write.target)} = {applied(name, write.inputs)}"

    def infer(self, *named: NumericType) -> Inferred:
        return Inferred(BOOL.dtype, ())


def nest_of(node: Node) -> Nest | None:
    return node.op.nest if isinstance(node.op, RunNest) else None
