"""States the transforms of `np.fft` and `scipy.fft` as steps along one axis each, where those give the same bits.

The libraries differ in the order of the axes, in where they scale, and in their precision, and so do their releases.
So the steps are first run beside the real function, on made-up data.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sot.ir.builder import Builder
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import Expr, Size
from sot.ir.types import Array, DType
from sot.ops.registry import decline_unless
from sot.primitives.meanings import Form, Fourier, FourierKind, FourierStep, Norm
from sot.primitives.rowwise import fourier_ufunc, has_small_factors

_KINDS: tuple[FourierKind, ...] = ("fft", "ifft", "rfft", "irfft")
_TRIAL_LENGTHS = (6, 10, 12)
_TRIAL_ROWS = 5  # Enough for a library to put several in one vector.


def length_of(kind: FourierKind, size: Size) -> Size:
    """Of a transform of rows of this size, if the caller gives none."""
    return 2 * (size - 1) if kind == "irfft" else size


def factor(scale: float | Norm, length: int, precision: DType) -> float:
    if isinstance(scale, float):
        return scale
    number = precision.type(length)
    return float(1 / (np.sqrt(number) if scale == "root" else number))


class _Call(NamedTuple):
    """A call of the transform over any axes, for one dtype and `norm`."""

    library: str
    kind: FourierKind
    dtype: DType
    norm: object

    def steps(self, axes: Sequence[int], lengths: Sequence[Size]) -> list[FourierStep]:
        is_numpy, is_inverse = self.library == "numpy", self.kind in ("ifft", "irfft")
        precision = np.finfo(np.result_type(self.dtype, 1.0)).dtype
        complex_kind: FourierKind = "ifft" if is_inverse else "fft"
        order = [*((complex_kind, axis) for axis in axes[:-1]), (self.kind, axes[-1])]
        if self.kind == "rfft":
            order = order[::-1] if is_numpy else [order[-1], *order[:-1]]
        elif self.kind != "irfft" and is_numpy:
            order.reverse()
        is_divided = self.norm == "forward" if not is_inverse else self.norm != "forward"
        scale: float | Norm = "root" if self.norm == "ortho" else "length" if is_divided else 1.0
        if not is_numpy:  # SciPy scales once, by a factor that it works out in extended precision.
            total = np.longdouble(math.prod(length for length in lengths if isinstance(length, int)))
            once = 1.0 if scale == 1.0 else float(precision.type(1 / (np.sqrt(total) if scale == "root" else total)))
            scaled = order[-1 if self.kind == "irfft" else 0]
            return [FourierStep(*each, once if each == scaled else 1.0, precision, precision) for each in order]
        steps, taken = [], self.dtype
        for kind, axis in order:
            step = FourierStep(kind, axis, scale, precision, precision)
            dtypes = taken, int if scale == 1.0 else precision, step.dtypes(precision)[1]
            steps.append(step._replace(working=fourier_ufunc(kind, is_odd=False).resolve_dtypes(dtypes)[1]))
            taken = dtypes[-1]
        return steps

    def agrees(self, lengths: Sequence[int], axes: Sequence[int], shape: Sequence[int]) -> bool:
        parts = 100 * np.random.default_rng(0).random((2, *shape))
        data = (parts[0] + 1j * parts[1] if self.dtype.kind == "c" else parts[0]).astype(self.dtype)
        function = getattr(importlib.import_module(f"{self.library}.fft"), f"{self.kind}n")
        expected = function(data, lengths, axes, self.norm)
        for step in self.steps(axes, lengths):
            data = _transformed(data, step, lengths[axes.index(step.axis)])
        return bool(data.dtype == expected.dtype and data.tobytes() == expected.tobytes())


def _transformed(data: Array, step: FourierStep, length: int) -> Array:
    taken, given = step.dtypes(step.working)
    shape = list(data.shape)
    shape[step.axis] = length // 2 + 1 if step.kind == "rfft" else length
    out, scale = np.empty(shape, given), step.working.type(factor(step.scale, length, step.precision))
    ufunc = fourier_ufunc(step.kind, is_odd=length % 2 == 1)
    ufunc(data.astype(taken), scale, axes=[(step.axis,), (), (step.axis,)], out=out)
    return out.astype(step.dtypes(step.precision)[1])


def _recognise(
    b: Builder, library: str, kind: FourierKind, x: Value, given: Sequence[object], axes: Sequence[object], norm: object
) -> tuple[Form, list[object]]:
    places = [axis % ndim_of(x) for axis in axes if type(axis) is int]
    decline_unless(0 < len(set(places)) == len(axes) == len(given) <= len(_TRIAL_LENGTHS))
    decline_unless(norm in (None, "backward", "ortho", "forward"))
    lengths: list[Size] = []
    for axis, length in zip(places, given, strict=True):
        decline_unless(length is None or isinstance(length, Expr) or (type(length) is int and 0 < length < 1 << 40))
        usual = length_of(kind if axis == places[-1] else "fft", b.shape_of(x)[axis])
        lengths.append(length if isinstance(length, int | Expr) else usual)
    decline_unless(library == "numpy" or kind not in ("fft", "ifft") or dtype_of(x).kind == "c")  # SciPy mirrors reals.
    call, trial = _Call(library, kind, dtype_of(x), norm), _TRIAL_LENGTHS[: len(places)]
    decline_unless(call.agrees(trial, range(len(trial)), trial))
    steps = call.steps(places, lengths)
    for step in steps if library == "scipy" else ():
        # SciPy keeps its plans, so NumPy's loop would lose to it. Its algorithm varies with the length and the rows.
        length = lengths[places.index(step.axis)]
        decline_unless(isinstance(length, int) and has_small_factors(length))
        assert isinstance(length, int)
        alone = _Call(library, step.kind, step.dtypes(step.working)[0], None)
        decline_unless(alone.agrees([length], [0], [length]) and alone.agrees([length], [0], [length, _TRIAL_ROWS]))
    return Fourier(tuple(steps), quiet=library == "scipy"), [x, *(given[places.index(step.axis)] for step in steps)]


def _recogniser(library: str, kind: FourierKind, suffix: str) -> Callable[..., tuple[Form, list[object]]]:
    def array(x: object) -> Value:
        decline_unless(is_array(x) and ndim_of(x) > 0 and dtype_of(x).char not in ("eFD" if kind == "rfft" else "e"))
        assert isinstance(x, Value)
        return x

    def along_one(
        b: Builder, x: object, /, n: object = None, axis: object = -1, norm: object = None
    ) -> tuple[Form, list[object]]:
        return _recognise(b, library, kind, array(x), [n], [axis], norm)

    def along_several(
        b: Builder,
        x: object,
        /,
        s: object = None,
        axes: object = (-2, -1) if suffix == "2" else None,
        norm: object = None,
    ) -> tuple[Form, list[object]]:
        decline_unless(s is None or (isinstance(s, tuple | list) and None not in s and axes is not None))
        axes = tuple(range(ndim_of(array(x)))) if axes is None else axes
        decline_unless(isinstance(axes, tuple | list))
        assert isinstance(axes, tuple | list)
        return _recognise(
            b, library, kind, array(x), s if isinstance(s, tuple | list) else [None] * len(axes), axes, norm
        )

    return along_several if suffix else along_one


RECOGNISERS = {
    f"{library}.fft.{kind}{suffix}": _recogniser(library, kind, suffix)
    for library in ("numpy", "scipy")
    for kind in _KINDS
    for suffix in ("", "2", "n")
}
