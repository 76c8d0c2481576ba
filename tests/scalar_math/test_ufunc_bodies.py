"""Every registered body against NumPy: values and warnings, on special and random operands."""

from functools import partial

import numpy as np
import pytest
import scipy.special

from sot.backends.native.lanes import Flags
from sot.ops import scalar_math
from sot.ops.scalar_math.registry import UFUNC_BODIES
from tests.scalar_math.harness import (
    OLD_CPU,
    Loop,
    assert_all,
    by_element,
    close,
    combinations,
    compiled,
    has_spurious_warning,
    identical,
    special_values,
)

UFUNCS = sorted(
    {getattr(scipy.special, key) if isinstance(key, str) else key for key, _ in UFUNC_BODIES},
    key=lambda ufunc: ufunc.__name__,
)
APPROXIMATE = set(
    "exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 sin cos tan sinh cosh tanh arcsin arccos "  # noqa: SIM905
    "arctan arctan2 arcsinh arccosh arctanh cbrt hypot power float_power erf erfc expit".split()
)
# NumPy's own answer for two zeros depends on where they are in the array.
ANY_ZERO = {"fmax", "fmin"}


def loops_of(ufunc):
    signatures = {tuple(map(np.dtype, types.split("->")[0])) for types in ufunc.types}
    skipped = (np.dtype(np.int16), np.dtype(np.uint16))  # They share all their paths with 8 bits.
    return sorted((s for s in signatures if scalar_math.has_body(ufunc, s) and s[0] not in skipped), key=str)


def operands_for(ufunc, dtypes):
    few = len(dtypes) > 2 or (len(dtypes) == 2 and dtypes[0].kind == "c")
    columns = combinations(*(special_values(dtype, few) for dtype in dtypes))
    random = np.random.default_rng(0)

    def drawn(dtype):
        real, imag = random.standard_normal((2, 40)) * [[3], [2]]
        if dtype.kind in "fc":
            return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)
        return (random.integers(-(2**63), 2**63, 40) >> random.integers(0, 64, 40)).astype(dtype)

    columns = [np.append(column, drawn(column.dtype)) for column in columns]
    if ufunc is np.power and dtypes[0].kind == "i":
        columns = [column[columns[1] >= 0] for column in columns]
    if ufunc is np.reciprocal and dtypes[0].kind in "iu":
        with np.errstate(all="ignore"):
            if np.ptp(np.reciprocal(np.zeros(67, dtypes[0]))):  # On AArch64, NumPy's own loops disagree.
                columns = [column[column != 0] for column in columns]
    return columns


def agrees(ufunc, operands, got, want):
    name = ufunc.__name__
    if ufunc is np.power and got.dtype == np.complex64:  # NumPy's own can be far from the true value.
        with np.errstate(all="ignore"):
            return close(got, want) | close(got, np.power(*operands, dtype="D").astype("F"))
    if got.dtype.kind == "c" and name not in ("add", "subtract", "divide", "negative", "conjugate"):
        return close(got, want)
    if name.startswith("logaddexp"):  # Its sum can cancel, in NumPy too.
        return close(got, want) | np.isclose(got, want, rtol=0, atol=np.finfo(got.dtype).eps)
    if got.dtype.kind == "f" and (name in APPROXIMATE or name == "absolute"):
        return close(got, want, 16 if name == "erfc" else 6)  # The reference has its own error.
    return identical(got, want) | (got == want if name in ANY_ZERO and got.dtype != np.float16 else False)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_values_and_flags_are_numpys(ufunc):
    def emit(*values):
        return scalar_math.apply_all(ufunc, values)

    signatures = loops_of(ufunc)
    assert signatures
    variants = {}
    for dtypes in signatures:
        variants[dtypes] = [Loop(emit, dtypes), Loop(emit, dtypes, count=1)]
        if dtypes[0] == np.float32:
            variants[dtypes] += [Loop(emit, dtypes, 2, Flags.GUARDED, OLD_CPU), Loop(emit, dtypes, 8, Flags.IGNORED)]
    compiled(loop for loops in variants.values() for loop in loops)

    for dtypes, loops in variants.items():
        operands = operands_for(ufunc, dtypes)
        wanted, warned = by_element(ufunc, *operands)
        assert scalar_math.can_flag(ufunc, dtypes) or not warned.any(), dtypes
        is_spurious = has_spurious_warning(ufunc, operands)
        mixed, _ = loops[0](*operands)
        for loop in loops:
            label = f"{dtypes} x{loop.count}"
            check = partial(assert_all, label=label, operands=operands)
            outputs, flags = loop.each(*operands)
            for got, want, among_others in zip(outputs, wanted, mixed, strict=True):
                check(agrees(ufunc, operands, got, want), got=got, want=want)
                if loop.cpu is None:
                    check(identical(got, among_others), alone=got, among_others=among_others)
            if loop.flags is not Flags.IGNORED:
                check((flags == warned) | (is_spurious & (flags == 0)), flags=flags, warned=warned)
