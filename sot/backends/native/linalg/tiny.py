"""Loops that stand in for NumPy's on tiny float64 matrices, where LAPACK spends its time on setting up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sot.backends.native.assembler import I1, I64, PTR, Block, Code, Int, Module, Register, define
from sot.backends.native.lanes import Flags, Lanes
from sot.backends.native.linalg.factorisations import LU, Matrix, cholesky
from sot.backends.native.linalg.loops import ARGUMENT_TYPES, Arguments, run_numpy_loop
from sot.backends.native.support import ufuncs
from sot.backends.native.support.quiet import flags_dropped
from sot.backends.native.support.routines import Routines
from sot.ir.sizes import Size
from sot.ir.types import DType
from sot.ops.scalar_math import Vec

_LARGEST_SIDE = 4


class _Strided(NamedTuple):
    """One operand or result for one matrix of the stack. `steps` are in bytes."""

    lanes: Lanes
    data: Register
    steps: Sequence[Register]

    def _address(self, index: Sequence[Int]) -> Register:
        return sum((step * at for step, at in zip(self.steps, index, strict=False)), self.data)

    def get(self, *index: Int) -> Vec:
        return self.lanes.load(self._address(index), np.float64)

    def put(self, value: Vec, *index: Int) -> None:
        self.lanes.store(value, self._address(index))

    def matrix(self, side: int) -> Matrix:
        return [[self.get(row, column) for column in range(side)] for row in range(side)]

    @property
    def transposed(self) -> _Strided:
        return self._replace(steps=self.steps[::-1])


class _Problem(NamedTuple):
    """`sizes` is the loop's C array of them. A kernel jumps to `unsafe` to leave the matrix to LAPACK."""

    c: Code
    side: int
    sizes: Register
    unsafe: Block

    def factorised(self, a: _Strided) -> LU:
        factors = LU(a.matrix(self.side))
        self.c.require(factors.is_safe.raw, self.unsafe)
        return factors


def _inv(problem: _Problem, a: _Strided, out: _Strided) -> None:
    factors, axis = problem.factorised(a), range(problem.side)
    for column in axis:
        unit = [a.lanes.constant(float(row == column), np.float64) for row in axis]
        for row, value in enumerate(factors.solve(unit)):
            out.put(value, row, column)


def _solve(problem: _Problem, a: _Strided, right: _Strided, out: _Strided) -> None:
    c, factors = problem.c, problem.factorised(a)
    with c.range(0, (problem.sizes + 16).load() if len(right.steps) == 2 else 1) as column:
        solution = factors.solve([right.get(row, column) for row in range(problem.side)])
        c.require((abs(solution[0]) < np.inf).raw, problem.unsafe)  # It is computed from all the others.
        for row, value in enumerate(solution):
            out.put(value, row, column)


def _det(problem: _Problem, a: _Strided, out: _Strided) -> None:
    out.put(problem.factorised(a).determinant)


def _slogdet(problem: _Problem, a: _Strided, sign: _Strided, logarithm: _Strided) -> None:
    determinant = problem.factorised(a).determinant
    sign.put(determinant.like(1.0).call("copysign", determinant))
    logarithm.put(a.lanes.libm("log", abs(determinant)))


def _cholesky(problem: _Problem, a: _Strided, out: _Strided) -> None:
    lower, is_safe = cholesky(a.matrix(problem.side))
    problem.c.require(is_safe.raw, problem.unsafe)
    for row, values in enumerate(lower):
        for column, value in enumerate(values):
            out.put(value, row, column)


_KERNELS: dict[str, Callable[..., None]] = {
    "inv": _inv,
    "solve": _solve,
    "solve1": _solve,
    "det": _det,
    "slogdet": _slogdet,
    "cholesky_lo": _cholesky,
    "cholesky_up": lambda problem, a, out: _cholesky(problem, a.transposed, out.transposed),
}


def has_kernel(name: str, dtype: DType, side: Size) -> bool:
    return name in _KERNELS and dtype == np.float64 and isinstance(side, int) and side <= _LARGEST_SIDE


def run_kernel(c: Code, name: str, side: int, arguments: Arguments) -> Register:
    """Whether it succeeded. It changes the first of the sizes, and leaves the flags as they were."""
    return Routines(_write, name, side).call(c, "run", I1, *arguments)


def _write(module: Module, name: str, side: int) -> None:
    ranks = [len(axes) for axes in ufuncs.core_axes(ufuncs.numpy_ufunc(name))]
    with define(module, "_one", I1, PTR, PTR, PTR) as (c, (pointers, sizes, steps)):
        with c.aside() as unsafe:
            c.ret(False)
        lanes = Lanes(c, flags=Flags.IGNORED)
        core_steps = iter([(steps + 8 * (len(ranks) + position)).load() for position in range(sum(ranks))])
        arrays = [
            _Strided(lanes, (pointers + 8 * position).load(PTR), [next(core_steps) for _ in range(rank)])
            for position, rank in enumerate(ranks)
        ]
        _KERNELS[name](_Problem(c, side, sizes, unsafe), *arrays)
        c.ret(True)

    # Setting LAPACK up takes longer than one matrix does, so unsafe neighbours go to it together.
    with define(module, "_by_lapack", I1, *ARGUMENT_TYPES, I64, I64) as (c, (*given, start, stop)):
        arguments = Arguments(*given)
        arguments.sizes.store(stop - start)
        c.ret(run_numpy_loop(c, arguments._replace(pointers=_pointers_at(c, arguments, start, len(ranks)))))

    with define(module, "_all", I1, *ARGUMENT_TYPES, attributes="alwaysinline") as (c, given):
        arguments = Arguments(*given)
        count, first_undone = arguments.sizes.load(), c.variable(0)

        def catch_up(stop: Register) -> None:
            with c.when(first_undone.get() < stop, likely=False):
                c.return_if(~c.call("_by_lapack", I1, *arguments, first_undone.get(), stop), False)

        with c.range(0, count) as position:
            pointers = _pointers_at(c, arguments, position, len(ranks))
            with c.when(c.call("_one", I1, pointers, arguments.sizes, arguments.steps), likely=True):
                catch_up(position)
                first_undone.set(position + 1)
        catch_up(count)
        c.ret(True)

    with define(module, "run", I1, *ARGUMENT_TYPES) as (c, given):
        with flags_dropped(c):
            has_succeeded = c.call("_all", I1, *given)
        c.ret(has_succeeded)


def _pointers_at(c: Code, arguments: Arguments, position: Register, count: int) -> Register:
    """A C array of the addresses, in each of the `count` arrays, of the matrix at that position in the stack."""
    words = range(0, 8 * count, 8)
    return c.stack_array([(arguments.pointers + n).load(PTR) + (arguments.steps + n).load() * position for n in words])
