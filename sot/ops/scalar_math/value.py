"""What bodies are written with: a value in every lane, and the emitter that makes its instructions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

DType: TypeAlias = np.dtype[Any]
Flag: TypeAlias = Literal["divide", "overflow", "invalid"]
Operand: TypeAlias = "Vec | float"
Body: TypeAlias = Callable[..., "Vec"]


class Flags(Enum):
    """What the code around a body makes of the hardware's floating-point flags."""

    IGNORED = "ignored"  # They are discarded, so the cheapest code will do.
    WATCHED = "watched"  # They become warnings.
    GUARDED = "guarded"  # They become warnings, and the code is conditional: it must not be speculated.


class Emitter(Protocol):
    """Machine operations on `count` lanes at once. A mask is a bool value."""

    @property
    def count(self) -> int: ...

    @property
    def flags(self) -> Flags: ...

    @property
    def has_fma(self) -> bool: ...

    def with_flags(self, flags: Flags) -> Emitter: ...

    def wrap(self, raw: Any, dtype: DTypeLike) -> Vec: ...

    def constant(self, number: complex, dtype: DTypeLike) -> Vec: ...

    def binary(self, symbol: str, a: Vec, b: Vec) -> Vec:
        """One of `+ - * / % & | ^ << >>`. Integer division truncates, and may trap."""

    def overflowing(self, symbol: str, a: Vec, b: Vec) -> tuple[Vec, Vec]:
        """An integer `+ - *`, and the mask of the lanes that wrapped."""

    def negate(self, value: Vec) -> Vec: ...

    def compare(self, symbol: str, a: Vec, b: Vec, *, quiet: bool = True) -> Vec:
        """Only `!=` holds for a NaN, which may raise the invalid flag unless `quiet`."""

    def intrinsic(self, name: str, *values: Vec) -> Vec:
        """An LLVM intrinsic whose result has the type of its operands."""

    def convert(self, value: Vec, dtype: DTypeLike) -> Vec:
        """C's conversion between real types on this machine; float16 only to and from float32."""

    def view(self, value: Vec, dtype: DTypeLike) -> Vec: ...

    def select(self, mask: Vec, a: Vec, b: Vec) -> Vec: ...

    def opaque(self, value: Vec) -> Vec:
        """The same floats, but the optimiser cannot move arithmetic on them to before this point."""

    def anchored(self, value: Vec) -> Vec:
        """The same float, but nothing that uses it can run before the branch that this is under."""

    def pair(self, real: Vec, imag: Vec) -> Vec: ...

    def part(self, value: Vec, index: int) -> Vec: ...

    def signal(self, flag: Flag, mask: Vec) -> None:
        """Raise a floating-point flag if any lane of the mask is set."""

    def branch(self, mask: Vec, rare: Callable[[], Vec], usual: Callable[[], Vec]) -> Vec:
        """Run `rare` if any lane of the mask is set, and `usual` if none is."""

    def repeat(self, state: Sequence[Vec], proceed: Body, step: Callable[..., Sequence[Vec]]) -> Sequence[Vec]:
        """Replace `state` by `step(*state)` while any lane of `proceed(*state)` is set."""

    def outline(self, name: str, body: Body, values: Sequence[Vec]) -> Vec:
        """`body(*values)` as a function that is emitted once. Its arithmetic must raise no flag."""

    def patch(self, name: str, mask: Vec, usual: Vec, body: Body, values: Sequence[Vec]) -> Vec:
        """`usual`, with each masked lane replaced by `body` of that lane alone, on a cold path."""

    def quietly(self, name: str, body: Body, values: Sequence[Vec]) -> Vec:
        """`body(*values)` on a cold path that clears the flags which it raises."""

    def libm(self, name: str, *values: Vec) -> Vec:
        """The C library's function, lane by lane. `name` is that of its double-precision form."""

    def numpy_loop(self, ufunc: np.ufunc, *values: Vec) -> Vec:
        """NumPy's own loop for operands and a result of one dtype, on all lanes in one call. It must clear no flag."""


@dataclass(slots=True, eq=False)
class Vec:
    """One element per lane. It is never changed. Its operators are machine operations on real dtypes, not NumPy's."""

    lanes: Emitter
    raw: Any
    dtype: DType
    constant: Any = None  # The Python number in every lane, where it is known.
    uniform: bool = False  # A scalar operand, which NumPy would broadcast with a stride of 0.

    @property
    def width(self) -> int:
        return self.dtype.itemsize * 8

    @property
    def real(self) -> Vec:
        return self.lanes.part(self, 0) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Vec:
        return self.lanes.part(self, 1) if self.dtype.kind == "c" else self.like(0)

    def like(self, operand: Operand) -> Vec:
        """A value as it is, or a Python number as a constant of this dtype."""
        return operand if isinstance(operand, Vec) else self.lanes.constant(operand, self.dtype)

    def under(self, lanes: Emitter, *, uniform: bool = False) -> Vec:
        """The same value, for another emitter of as many lanes."""
        return Vec(lanes, self.raw, self.dtype, self.constant, self.uniform or uniform)

    def to(self, dtype: DTypeLike) -> Vec:
        return self.lanes.convert(self, dtype)

    def view(self, dtype: DTypeLike) -> Vec:
        return self.lanes.view(self, dtype)

    def call(self, intrinsic: str, *others: Operand) -> Vec:
        return self.lanes.intrinsic(intrinsic, self, *map(self.like, others))

    def __bool__(self) -> bool:
        raise TypeError("a lane's value is not known until it runs; use `where` or `branch`")

    def __neg__(self) -> Vec:
        return self.lanes.negate(self)

    def __abs__(self) -> Vec:
        if self.dtype.kind == "f":
            return self.call("fabs")
        return self.call("smax", -self) if self.dtype.kind == "i" else self

    def __invert__(self) -> Vec:
        return self ^ -1

    def __add__(self, other: Operand) -> Vec:
        return self.lanes.binary("+", self, self.like(other))

    def __sub__(self, other: Operand) -> Vec:
        return self.lanes.binary("-", self, self.like(other))

    def __rsub__(self, other: float) -> Vec:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Vec:
        return self.lanes.binary("*", self, self.like(other))

    def __truediv__(self, other: Operand) -> Vec:
        return self.lanes.binary("/", self, self.like(other))

    def __rtruediv__(self, other: float) -> Vec:
        return self.like(other) / self

    def __mod__(self, other: Operand) -> Vec:
        return self.lanes.binary("%", self, self.like(other))

    def __and__(self, other: Operand) -> Vec:
        return self.lanes.binary("&", self, self.like(other))

    def __or__(self, other: Operand) -> Vec:
        return self.lanes.binary("|", self, self.like(other))

    def __xor__(self, other: Operand) -> Vec:
        return self.lanes.binary("^", self, self.like(other))

    def __lshift__(self, other: Operand) -> Vec:
        return self.lanes.binary("<<", self, self.like(other))

    def __rshift__(self, other: Operand) -> Vec:
        return self.lanes.binary(">>", self, self.like(other))

    def __lt__(self, other: Operand) -> Vec:
        return self.lanes.compare("<", self, self.like(other))

    def __le__(self, other: Operand) -> Vec:
        return self.lanes.compare("<=", self, self.like(other))

    def __gt__(self, other: Operand) -> Vec:
        return self.lanes.compare(">", self, self.like(other))

    def __ge__(self, other: Operand) -> Vec:
        return self.lanes.compare(">=", self, self.like(other))

    def eq(self, other: Operand) -> Vec:
        return self.lanes.compare("==", self, self.like(other))

    def ne(self, other: Operand) -> Vec:
        return self.lanes.compare("!=", self, self.like(other))


def where(mask: Vec, a: Operand, b: Operand) -> Vec:
    """Choose by lane. One of `a` and `b` may be a Python number."""
    model = a if isinstance(a, Vec) else b
    assert isinstance(model, Vec)
    return mask.lanes.select(mask, model.like(a), model.like(b))


def everywhere(model: Vec, truth: bool) -> Vec:
    """A constant mask for the lanes of `model`."""
    return model.lanes.constant(truth, np.bool_)
