"""Runs a draw's native code beside NumPy's own method, before any graph relies on it.

A new release may change an algorithm, and a compiler may have fused a product with a sum in NumPy's build.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import F64, I64, PTR
from sot.backends.native.draws import generators
from sot.backends.native.draws.routines import SAMPLERS, Form, routine
from sot.backends.native.draws.stream import Example
from sot.ir.types import Array

_SAMPLES = 32
_C_TYPES = {PTR: ctypes.c_void_p, I64: ctypes.c_int64, F64: ctypes.c_double}
_verdicts: dict[Form, bool] = {}


def agrees_with_numpy(form: Form, method: Callable[..., object]) -> bool:
    """`method` is the function of a `Draw` that has this form."""
    if form not in _verdicts:
        _verdicts[form] = generators.layout(form.is_legacy) is not None and _passes(form, method)
    return _verdicts[form]


def _passes(form: Form, method: Callable[..., object]) -> bool:
    try:
        address = routine(form).library().address("draw")
    except jit.LinkError:
        return False
    draw = ctypes.PYFUNCTYPE(ctypes.c_uint8, *map(_C_TYPES.__getitem__, form.types))(address)
    ours, theirs = generators.seeded(form.is_legacy), generators.seeded(form.is_legacy)
    shape = () if form.is_single or form.sampler == "shuffle" else (_SAMPLES,)
    drawn = 0
    for example in SAMPLERS[form.sampler].examples:
        for _ in range(_SAMPLES if form.is_single else 1):
            given, expected, out = _operands(form, example), _operands(form, example), np.zeros(shape, form.dtype)
            if not draw(None, id(ours), out.ctypes.data, out.size, *_words(given)) & 1:
                break  # The example is out of the dtype's range.
            drawn += 1
            samples = method(theirs, *expected, *shape)
            pairs = [*zip(given, expected, strict=True), *[(out, samples)] * (samples is not None)]
            if not all(np.array_equal(one, other, equal_nan=True) for one, other in pairs):  # type: ignore[arg-type]
                return False
    return drawn > 0 and bool(ours.standard_normal() == theirs.standard_normal())


def _operands(form: Form, example: Example) -> list[float | Array]:
    return [
        np.full(np.shape(x) or _SAMPLES, x, parameter.dtype) if parameter.is_array else x
        for x, parameter in zip(example, form.parameters, strict=True)
    ]


def _words(operands: Sequence[float | Array]) -> list[float]:
    words: list[float] = []
    for x in operands:
        words += [x.ctypes.data, len(x), x.strides[0], x.strides[0]] if isinstance(x, np.ndarray) else [x]
    return words
