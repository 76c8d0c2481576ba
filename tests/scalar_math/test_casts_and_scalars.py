"""Casts, scalar operands and the operators of NumPy's scalars, against NumPy."""

import operator
import warnings

import numpy as np
import pytest

from sot.ops import scalar_math
from sot.ops.scalar_math.comparisons import CLIP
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
    with_flags,
)

DTYPES = [np.dtype(code) for code in "?bBhHiIqQefdFD"]
# The last two are just off a tie of float16's, where rounding to float32 first would go wrong.
EDGES = [255.9, 65519, 65520, 2.0**31, 2.0**32, 2.0**63, 2.0**64, 1 + 2**-11 + 2**-30, 2**-25 + 2**-60]


def with_edges(dtype):
    with np.errstate(all="ignore"):
        edges = np.array(EDGES + [-edge for edge in EDGES]).astype(dtype)
    return np.append(special_values(dtype, few=dtype.kind == "c"), edges)


def assert_matches(loop, operands, want, warned, agree=identical, label=""):
    (got,), flags = loop.each(*operands)
    label = f"{label} {loop.dtypes} x{loop.count}"
    assert_all(agree(got, want), label, operands=operands, got=got, want=want)
    assert_all(flags == warned, label, operands=operands, flags=flags, warned=warned)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    def cast_to(target, count):
        return Loop(lambda x: scalar_math.cast(x, target), [source], count)

    loops = {target: [cast_to(target, 1), cast_to(target, 4)] for target in DTYPES}
    compiled(loop for pair in loops.values() for loop in pair)
    for target, pair in loops.items():
        x = with_edges(source)
        with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
            (want,), warned = by_element(lambda x, target=target: x.astype(target), x)
            (alone,), warned_alone = by_element(lambda x, target=target: x[:1].astype(target), x)
        is_settled = identical(want, alone) & (warned == warned_alone)  # Out of range, NumPy's own loops may disagree.
        assert scalar_math.cast_can_flag(source, target) or not warned.any()
        for loop in pair:
            assert_matches(loop, [x[is_settled]], want[is_settled], warned[is_settled], label=str(target))


def with_constant(apply, ufunc, dtype, number, **options):
    return Loop(lambda x: apply(ufunc, (x, x.lanes.constant(number, dtype))), [dtype], **options)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_powers_with_a_scalar_exponent(dtype):
    def uniform(x, y):
        return scalar_math.apply(np.power, (x, x.lanes.splat(x.lanes.extract(y, 0))))

    exact = [2, 0.5, -1, 1, 0]
    exponents = [*exact, 3, 4, 5, 6, 12, -2, -3, -4, -12, 1.5, 2.5, -0.5, -1.5, -2.5, 7.5, 1.75, 40]
    loops = [(n, with_constant(scalar_math.apply, np.power, dtype, n)) for n in exponents]
    loops += [(n, with_constant(scalar_math.apply, np.power, dtype, n, cpu=OLD_CPU)) for n in (6, -1.5)]
    at_run_time = [Loop(uniform, [dtype] * 2, count) for count in (1, 4)]
    compiled([loop for _, loop in loops] + at_run_time)
    x = np.append(special_values(dtype), np.random.default_rng(0).uniform(-3, 9, 100).astype(dtype))
    for n, loop in loops:
        (want,), warned = by_element(lambda x, n=n: np.power(x, n), x)
        agree = identical if n in exact and dtype != "f2" else close
        assert_matches(loop, [x], want, warned, agree, f"** {n}")
        for other in at_run_time:
            assert_matches(other, [x, np.full_like(x, n)], want, warned, agree, f"** uniform {n}")


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8"])
@pytest.mark.parametrize("ufunc", [np.floor_divide, np.remainder, np.fmod, np.power, np.right_shift])
def test_integers_with_a_constant(ufunc, dtype):
    constants = [0, 1, 4, 7, 70] + [-1, -4, -128] * (dtype != "u4" and ufunc is not np.power)
    loops = compiled(with_constant(scalar_math.apply, ufunc, dtype, n) for n in constants)
    x = special_values(dtype)
    for n, loop in zip(constants, loops, strict=True):
        (want,), warned = by_element(lambda x, n=n: ufunc(x, n), x)
        assert_matches(loop, [x], want, warned, label=str(n))


@pytest.mark.parametrize("count", [1, 4])
def test_choices_with_constants(count):
    cases = [
        (ufunc, numbers, position)
        for ufunc in (np.maximum, np.minimum, np.fmax)
        for numbers in ([0.0 if ufunc is not np.fmax else 0.5], [np.nan])
        for position in (0, 1)
    ] + [(CLIP, bounds, 0) for bounds in ([0.0, 1.0], [-1.0, -0.0], [2.0, 1.0], [np.nan, 1.0], [0.0, np.nan])]

    def placed(x, others, position):
        return [*others[:position], x, *others[position:]]

    def loop_for(ufunc, numbers, position):
        return Loop(lambda x: scalar_math.apply(ufunc, placed(x, [*map(x.like, numbers)], position)), ["f8"], count)

    x = special_values("f8")
    for (ufunc, *rest), loop in zip(cases, compiled(loop_for(*case) for case in cases), strict=True):
        assert_matches(loop, [x], ufunc(*placed(x, *rest)), 0, label=f"{ufunc} {rest}")


@pytest.mark.parametrize(
    ("ufunc", "function", "codes"),
    [
        (np.add, operator.add, "?bBqQd"),
        (np.subtract, operator.sub, "bBqQ"),
        (np.multiply, operator.mul, "bBiqQD"),
        (np.floor_divide, operator.floordiv, "bQd"),
        (np.remainder, operator.mod, "bQd"),
        (np.negative, operator.neg, "bBqQ"),
        (np.absolute, operator.abs, "bBqD"),
        (np.power, operator.pow, "Bfd"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_operators_of_numpy_scalars(ufunc, function, codes):
    loops = [Loop(lambda *v: scalar_math.apply_operator(ufunc, v), [np.dtype(c)] * ufunc.nin, 1) for c in codes]
    for loop in compiled(loops):
        operands = combinations(*(special_values(t, few=t.kind == "c" and ufunc.nin > 1) for t in loop.dtypes))
        want, warned = zip(*(with_flags(function, *row) for row in zip(*operands, strict=True)), strict=True)
        assert scalar_math.can_flag(ufunc, loop.dtypes, operator=True) or not any(warned)
        is_spurious = ufunc is np.remainder and has_spurious_warning(ufunc, operands)
        assert_matches(loop, operands, np.array(want), np.where(is_spurious, 0, warned))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scalar_squares_roots_and_reciprocals_are_pows_to_the_bit(dtype):
    exponents = [2, 0.5, -1]
    loops = compiled(with_constant(scalar_math.apply_operator, np.power, dtype, n, count=1) for n in exponents)
    x = np.exp2(np.random.default_rng(0).uniform(-10, 10, 20_000)).astype(dtype)
    for n, loop in zip(exponents, loops, strict=True):
        assert_matches(loop, [x], np.array([value**n for value in x]), 0, label=f"** {n}")


def test_loops_without_a_body_are_refused():
    missing = [
        (np.add, ["g", "g"]),
        (np.add, [">f8", ">f8"]),
        (np.add, ["f4", "f8"]),
        (np.add, ["m8[s]", "m8[s]"]),
        (np.matmul, ["f8", "f8"]),
        (np.nextafter, ["f2", "f2"]),
        (np.frompyfunc(abs, 1, 1), ["f8"]),
    ]
    assert not any(scalar_math.has_body(ufunc, [*map(np.dtype, codes)]) for ufunc, codes in missing)
    with pytest.raises(TypeError, match=r"matmul has no native body for \(float64, float64\)"):
        scalar_math.cost(np.matmul, [np.dtype("f8")] * 2)
