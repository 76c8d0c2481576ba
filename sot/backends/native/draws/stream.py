"""What samplers are written with: one generator's stream of random bits, inside a native function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from sot.backends.native.assembler import F64, Block, Code, Int, Register, Type
from sot.backends.native.draws import generators
from sot.backends.native.lanes import Flags, Lanes, register_type
from sot.backends.native.support import process
from sot.ir.types import Array, DType
from sot.ops.scalar_math import Vec

Example: TypeAlias = Sequence[float | Array]


class Stream:
    def __init__(self, c: Code, generator: Register, is_legacy: bool) -> None:
        layout = generators.layout(is_legacy)
        assert layout is not None
        self.c, self.generator, self.layout, self.is_legacy = c, generator, layout, is_legacy
        self.lanes = Lanes(c, flags=Flags.IGNORED)
        self.bitgen = generator + layout.bitgen

    def uniform(self) -> Vec:
        """A float64 from 0 up to 1."""
        raw = self.c.call(self.bitgen[generators.NEXT_DOUBLE], F64, self.bitgen[generators.STATE])
        return self.lanes.wrap(raw, np.float64)

    def call(self, name: str, returns: Type, *args: Int) -> Register:
        """NumPy's C function `random_NAME`."""
        return self.c.call(process.random_function(f"random_{name}"), returns, self.bitgen, *args)

    def sample(self, name: str, dtype: DTypeLike, *parameters: Vec) -> Vec:
        """As `call`, for a function of numbers."""
        raw = self.call(name, register_type(np.dtype(dtype)), *(each.raw for each in parameters))
        return self.lanes.wrap(raw, dtype)

    def either(self, condition: Vec, then: Callable[[], Vec], otherwise: Callable[[], Vec]) -> Vec:
        """Runs one of the two, so that the other draws nothing."""
        c, slot, dtypes = self.c, self.c.stack(F64), []

        def arm(make: Callable[[], Vec]) -> None:
            self.lanes.store(value := make(), slot)
            dtypes.append(value.dtype)

        c.choose((condition.raw, lambda: arm(then)), (True, lambda: arm(otherwise)))
        return self.lanes.load(slot, dtypes[0])

    def until(self, attempt: Callable[[], tuple[Vec, Sequence[Vec]]]) -> Sequence[Vec]:
        """Rejection sampling. An attempt gives whether it is accepted, and its values."""
        with self.c.loop() as accepted:
            is_accepted, values = attempt()
            self.c.jump_if(is_accepted.raw, accepted, likely=True)
        return values


class Items(NamedTuple):
    """An array as a parameter: `count` items along its first axis, which take `size` bytes and lie `step` apart."""

    data: Register
    count: Register  # type: ignore[assignment]
    step: Register
    size: Register
    dtype: DType

    def at(self, position: Int) -> Register:
        return self.data + self.step * position


class Request(NamedTuple):
    """Asks for `count` samples at `out`. The count is a Python int only where it is 1."""

    out: Register
    count: Int  # type: ignore[assignment]
    dtype: DType
    parameters: Sequence[Vec | Items]


@dataclass(frozen=True)
class Sampler:
    """`fill` writes the samples, or else jumps to the block that it is given before it has drawn any.

    `examples` are parameters that reach each of its paths. One that `may_flag` may raise floating-point flags.
    """

    fill: Callable[[Stream, Request, Block], None]
    examples: Sequence[Example]
    may_flag: bool = True
