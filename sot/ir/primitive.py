"""What every operation in a graph declares, and the families that passes and back ends tell apart."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sot.ir.sizes import Size
from sot.ir.types import ArrayType, DType


@dataclass(frozen=True)
class Effects:
    """What an operation does besides giving its results. Its regions answer for themselves."""

    reads: bool = field(default=False, repr=False)  # Whether it depends on the elements of its array operands.
    writes: tuple[int, ...] = ()  # The positions of the array operands whose elements it changes.
    escapes: bool = False  # Whether it may keep its operands or change Python's objects, so it runs exactly once.
    barrier: bool = False  # Whether it may change `np.errstate`, so that no arithmetic can move across it.


PURE = Effects()
READS = Effects(reads=True)
WRITES_FIRST = Effects(reads=True, writes=(0,))
ANY_EFFECT = Effects(reads=True, escapes=True, barrier=True)


class Inferred(NamedTuple):
    """What a type rule knows of a result. Wherever it says None, the node's declared type decides."""

    dtype: DType | None = None
    shape: tuple[Size | None, ...] | None = None


class IllTyped(Exception):
    """A type rule does not accept a node's operands."""


def expect(holds: bool, requirement: str) -> None:
    if not holds:
        raise IllTyped(requirement)


@dataclass(frozen=True)
class Primitive:
    """An operation with its constant parameters, which are the fields of a subclass.

    The docstring of a subclass is its contract. `infer` is its type rule, and `evaluate` is its meaning.
    """

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def title(self) -> str:
        """How a printed graph names it."""
        return self.name

    @property
    def effects(self) -> Effects:
        return PURE

    @property
    def quiet(self) -> bool:
        """Whether the floating-point flags that it raises give no warning and no error."""
        return False

    @property
    def must_fuse(self) -> bool:
        """Whether its result has one reader and is never stored, as when it has no value where a mask is false."""
        return False

    def listing(self, spell: Callable[[Any], str]) -> Iterable[str]:
        """The lines that a printed graph has under the node. `spell` gives an operand's text."""
        return ()

    def infer(self, *operands: Any, **_: Any) -> Inferred:
        """The result's type, from the operands' types. The verifier holds those to the override's annotations."""
        raise NotImplementedError(f"{self.name} has no type rule")

    def evaluate(self, *arguments: Any, **_: Any) -> object:
        """Performs it with NumPy. Before the operands comes the result's type, if any, with its sizes evaluated."""
        raise NotImplementedError(f"only a back end can perform {self.name}")


class Control(Primitive):
    """Decides what runs, and computes nothing."""


class Scalar(Primitive):
    """Computes one of Python's own numbers."""


@dataclass(frozen=True)
class Elementwise(Primitive):
    """Computes each element from the operands' elements at the same index. They broadcast to the result's shape."""

    must_fuse: bool = field(default=False, kw_only=True)
    effects = READS


class View(Primitive):
    """Gives an array that shares the memory of its first operand."""


@dataclass(frozen=True)
class AxisIndex:
    """The index along one axis of a view's base: `start + sum(step * index[axis] for axis, step in steps)`."""

    start: Size
    steps: tuple[tuple[int, Size], ...] = ()


class AffineView(View):
    """A view whose indices give those of its base by sums and products, so that kernels can see through it."""

    def index_map(self, base: ArrayType, view: ArrayType, numbers: Sequence[Size]) -> tuple[AxisIndex, ...]:
        """Where each element lies in the base. `numbers` are the operands after the base."""
        raise NotImplementedError


class Creation(Primitive):
    """Makes an array that no operand broadcasts to."""


class Access(Primitive):
    """Reads or writes chosen elements. A write behaves as if its other operands had been copied first."""

    effects = READS


class Reduction(Primitive):
    """Combines the elements along some axes."""

    effects = READS


class Product(Primitive):
    """Reads each element many times, as a matrix product does, and so has kernels of its own."""

    effects = READS
