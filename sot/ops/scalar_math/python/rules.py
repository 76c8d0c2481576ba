"""Which function of Python numbers has which result type and body."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sot.ops.scalar_math.value import Body, Flags, Vec, everywhere

Checked = tuple[Vec, Vec]  # A result, and whether CPython must redo the operation.
Function = Callable[..., Any]
BodyT = TypeVar("BodyT", bound=Callable[..., Vec | Checked])

TOWER: tuple[type, ...] = (bool, int, float, complex)


@dataclass(frozen=True)
class Rule:
    operands: tuple[type, ...]
    result: type
    emit: Callable[..., Any]
    fails: bool
    promotes: bool


RULES: dict[tuple[Function, tuple[type, ...]], Rule] = {}


def rule(
    function: Function, *operands: type, result: type, fails: bool = False, promotes: bool = True
) -> Callable[[BodyT], BodyT]:
    """Declare a body. One that `fails` returns a `Checked`. One that `promotes` takes narrower types too."""

    def declare(emit: BodyT) -> BodyT:
        assert (function, operands) not in RULES, f"{function} has two rules for {operands}"
        RULES[function, operands] = Rule(operands, result, emit, fails, promotes)
        return emit

    return declare


def find(function: Function, operands: tuple[type, ...]) -> Rule | None:
    """The rule for the narrowest types to which the operands can be promoted."""
    if not all(operand in TOWER for operand in operands):
        return None
    for floor in TOWER:
        promoted = tuple(max(operand, floor, key=TOWER.index) for operand in operands)
        found = RULES.get((function, promoted))
        if found and (found.promotes or promoted == operands):
            return found
    return None


def same(x: Vec) -> Vec:
    return x


def real(number: complex) -> float:
    return number.real


def imag(number: complex) -> float:
    return number.imag


def conjugate(number: complex) -> complex:
    return number.conjugate()


def smaller_than(limit: float, *values: Vec) -> Vec:
    """Whether every value's magnitude is below the limit. NaN's is not."""
    holds = everywhere(values[0], all(v.constant is None or abs(v.constant) < limit for v in values))
    for value in values:
        if value.constant is None:
            holds &= abs(value) < limit
    return holds


def unspeculated(operation: Body, *values: Vec) -> Vec:
    """Emit an operation that must not run before the branch that it is under."""
    lanes = values[0].lanes
    if lanes.flags is Flags.IGNORED:
        return operation(*values)
    guarded = lanes.with_flags(Flags.GUARDED)
    result = operation(*(guarded.wrap(value.raw, value.dtype) for value in values))
    return lanes.wrap(result.raw, result.dtype)


def without_flags(name: str, operation: Body, values: Sequence[Vec], is_tame: Body) -> Vec:
    """Python's floats never warn. Where `is_tame` cannot rule out a flag, take a path that clears it."""
    lanes = values[0].lanes
    if lanes.flags is Flags.IGNORED:
        return operation(*values)
    return lanes.branch(
        ~is_tame(*values),
        lambda: lanes.quietly(name, operation, values),
        lambda: unspeculated(operation, *values),
    )
