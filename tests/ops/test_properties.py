"""Seeded random indices, broadcasts, promotions, reductions and chains of views, with NumPy as the judge."""

import itertools

import numpy as np
import pytest

from tests.ops.harness import EXHAUSTIVE, Case, Fate, Sizes, numpy_objects
from tests.ops.samples import DTYPES, LAYOUTS, Sample, laid_out

ROUNDS = 4000 if EXHAUSTIVE else 120


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def array_maker(rng, shape, dtype="f8"):
    data, layout = Sample().data(rng, shape, dtype), pick(rng, *LAYOUTS)
    return lambda: laid_out(data, layout)


def random_shape(rng, least=0):
    return tuple(pick(rng, 1, 2, 3, 3, 4, 4, 5, 5, 7, 0) for _ in range(rng.integers(least, 5)))


def check(source, makers, sizes, exact=True):
    """Fails on a wrong answer, and on constant sizes also where no graph is built for valid code."""

    def make_inputs():
        return {name: make() for name, make in makers.items()}

    try:
        case = Case(source, make_inputs(), sizes)
        fate = case.compare(make_inputs, exact=exact)
        if sizes is Sizes.CONSTANT and case.fate:
            assert numpy_objects(source, make_inputs), fate
    except Exception as error:
        shown = {name: (np.shape(x), getattr(x, "strides", x)) for name, x in make_inputs().items()}
        error.add_note(f"{source} on {shown}")
        raise
    return fate


def random_index(rng, shape, makers):
    def named(make):
        makers[name := f"a{len(makers)}"] = make
        return name

    def integer(low, high):
        number = int(rng.integers(low, high + 1))
        return pick(rng, str(number), named(lambda: number), named(lambda: np.int16(number)))

    def bound(size):
        return pick(rng, "", integer(-size - 2, size + 2))

    def part(size):
        positions = rng.integers(-size, max(size, 1), pick(rng, (2,), (2,), (3, 1), (1,), (3, 2)))
        mask = rng.random(size) < 0.6
        return pick(
            rng,
            lambda: integer(-size, size),
            lambda: f"{bound(size)}:{bound(size)}",
            lambda: f"{bound(size)}:{bound(size)}:{rng.integers(-3, 4)}",
            lambda: ":",
            lambda: named(positions.copy),
            lambda: pick(rng, str(positions.tolist()), named(mask.copy)),
        )()

    skipped = sorted(rng.integers(0, len(shape) + 1, 2).tolist()) if rng.random() < 0.3 else [len(shape)] * 2
    parts = [*map(part, shape[: skipped[0]]), *["..."] * (skipped[0] < len(shape)), *map(part, shape[skipped[1] :])]
    if rng.random() < 0.3:
        parts.insert(rng.integers(len(parts) + 1), "None")
    return ", ".join(parts)


@pytest.mark.parametrize("sizes", Sizes)
def test_indexing_reads_and_writes(sizes):
    rng, captured = np.random.default_rng(sizes.value), 0
    for _ in range(ROUNDS):
        shape = random_shape(rng, 1)
        makers = {"x": array_maker(rng, shape), "y": array_maker(rng, shape, "i4")}
        key = random_index(rng, shape, makers)
        source = pick(rng, f"x[{key}]", f"x[{key}]", f"x[{key}] = 7", f"x[{key}] = y[{key}]", f"x[{key}] += 1")
        captured += check(source, makers, sizes) is Fate.PRIMITIVES
    assert captured > ROUNDS / 3


@pytest.mark.parametrize("sizes", Sizes)
def test_broadcasting(sizes):
    rng, captured = np.random.default_rng(10 + sizes.value), 0
    for _ in range(ROUNDS):
        shape = random_shape(rng)
        shapes = [[pick(rng, *[size] * 12, 1, 1, 1, 2) for size in shape[pick(rng, 0, 0, 1, 2) :]] for _ in "xyz"]
        makers = {name: array_maker(rng, own) for name, own in zip("xyz", shapes, strict=True)}
        source = pick(rng, "x + y", "x * y - z", "np.where(x > 0, y, z)", "x += y", "x[...] = y", "np.add(x, y, z)")
        captured += check(source, makers, sizes) is Fate.PRIMITIVES
    assert captured > ROUNDS / 2


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "//", "%", "**", "<", "==", "&", ">>", "+=", "/="])
def test_promotion(symbol):
    rng = np.random.default_rng(list(symbol.encode()))
    arrays = [array_maker(rng, shape, dtype) for dtype in DTYPES for shape in ((3,), ())]
    scalars = [lambda make=make: make()[()] for make in arrays[1::2]]
    numbers = [lambda number=number: number for number in (True, 2, -3, 300, 2**40, 0.5, -1.0, 1.5j)]
    pairs = [pair for pair in itertools.product(arrays + scalars + numbers, repeat=2) if set(pair) - set(numbers)]
    for number in rng.permutation(len(pairs))[: ROUNDS // 2]:
        left, right = pairs[number]
        source = f"x {symbol} y; x" if symbol in ("+=", "/=") else f"x {symbol} y"
        check(source, {"x": left, "y": right}, pick(rng, Sizes.GUARDED, Sizes.UNKNOWN), exact=False)


@pytest.mark.parametrize("sizes", Sizes)
def test_reductions(sizes):
    rng, captured = np.random.default_rng(20 + sizes.value), 0
    for _ in range(ROUNDS):
        shape = random_shape(rng)
        axes = tuple(int(axis) - pick(rng, 0, len(shape)) for axis in rng.permutation(len(shape)))
        axis = pick(rng, None, axes[: rng.integers(len(shape) + 1)], *axes)
        name = pick(rng, "sum", "max", "min", "mean", "var", "std", "any", "all", "argmax", "count_nonzero", "ptp")
        makers = {"x": array_maker(rng, shape, pick(rng, *DTYPES))}
        source = f"np.{name}(x, axis={axis}, keepdims={pick(rng, True, False)})"
        captured += check(source, makers, sizes, exact=False) is Fate.PRIMITIVES
    assert captured > ROUNDS / 2


STEPS = (
    *(".T", "[::-1]", "[-3:]", "[..., ::2]", "[None]", "[..., None]", ".swapaxes(0, -1)", ".squeeze()[None]"),
    *(".reshape(-1)", ".reshape(2, -1)", ".reshape(-1, 3, 1)", ".reshape(-1, 2, order='F')", ".ravel()", ".ravel('K')"),
    *(".copy()", ".copy('K')", ".copy('A')", ".astype('f4')", ".repeat(2, -1)", ".cumsum(0)", ".clip(0, 1)"),
)


@pytest.mark.parametrize("sizes", Sizes)
def test_chains_of_views_keep_numpys_layout_and_aliasing(sizes):
    rng, captured = np.random.default_rng(30 + sizes.value), 0
    for _ in range(ROUNDS):
        makers = {"x": array_maker(rng, [pick(rng, 2, 3, 4, 6) for _ in range(rng.integers(1, 5))])}
        source = "x" + "".join(pick(rng, *STEPS) for _ in range(rng.integers(1, 5)))
        captured += check(source, makers, sizes) is Fate.PRIMITIVES
    assert captured > ROUNDS / 3
