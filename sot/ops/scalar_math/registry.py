"""Which body serves which ufunc loop."""

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from sot.ops.scalar_math.casts import cast
from sot.ops.scalar_math.value import DType, Vec

AnyBody = Callable[..., Vec | tuple[Vec, ...]]
BodyT = TypeVar("BodyT", bound=AnyBody)
UfuncKey = np.ufunc | str  # A string names a ufunc of scipy.special.

LIBM_COST = 150  # A body that costs this much is taken to run one lane at a time.


@dataclass(frozen=True)
class Definition:
    emit: AnyBody
    cost: float
    flags: bool
    half: bool


UFUNC_BODIES: dict[tuple[UfuncKey, str], Definition] = {}
OPERATOR_BODIES: dict[tuple[UfuncKey, str], Definition] = {}


def body(
    ufunc: UfuncKey,
    kinds: str,
    *,
    cost: float = 1,
    flags: bool = False,
    half: bool = True,
    operator: bool = False,
) -> Callable[[BodyT], BodyT]:
    """Register a body for the loops whose inputs share a dtype of one of `kinds`, such as "i u f".

    A longer word, such as "iu", gives the kind of each input of a mixed loop. `flags`: it can raise
    a floating-point flag. `half`: it serves float16 too, by way of float32. `operator`: it is for
    NumPy's scalar operator, where that differs from the ufunc. The kind "e" is float16, where that
    differs from the other floats.
    """

    def register(emit: BodyT) -> BodyT:
        for kind in kinds.split():
            table = OPERATOR_BODIES if operator else UFUNC_BODIES
            assert (ufunc, kind) not in table, f"{ufunc} has two bodies for {kind}"
            table[ufunc, kind] = Definition(emit, cost, flags, half)
        return emit

    return register


def _key(ufunc: np.ufunc) -> UfuncKey:
    special = sys.modules.get("scipy.special")
    from_scipy = special is not None and vars(special).get(ufunc.__name__) is ufunc
    return ufunc.__name__ if from_scipy else ufunc


def _is_plain_number(dtype: DType) -> bool:
    return dtype.char in "?bBhHiIlLqQefdFD" and dtype.isnative


def _find(ufunc: np.ufunc, dtypes: tuple[DType, ...], operator: bool = False) -> Definition | None:
    """Where a long double equals a float64, a cache would not tell them apart."""
    is_plain = len(dtypes) == ufunc.nin and all(map(_is_plain_number, dtypes))
    return _find_for_numbers(ufunc, dtypes, operator) if is_plain else None


@functools.lru_cache(1024)
def _find_for_numbers(ufunc: np.ufunc, dtypes: tuple[DType, ...], operator: bool) -> Definition | None:
    first = dtypes[0]
    kinds = first.kind if all(d == first for d in dtypes) else "".join(d.kind for d in dtypes)
    if all(d == np.float16 for d in dtypes) and (own := UFUNC_BODIES.get((_key(ufunc), "e"))):
        return own
    key = _key(ufunc), kinds
    entry = (OPERATOR_BODIES.get(key) if operator else None) or UFUNC_BODIES.get(key)
    return None if entry is None or (first == np.float16 and not entry.half) else entry


def _require(ufunc: np.ufunc, dtypes: Sequence[DType], operator: bool = False) -> Definition:
    if entry := _find(ufunc, tuple(dtypes), operator):
        return entry
    raise TypeError(f"{ufunc.__name__} has no native body for ({', '.join(map(str, dtypes))})")


def has_body(ufunc: np.ufunc, dtypes: Sequence[DType]) -> bool:
    """Whether the ufunc's loop with these input dtypes can be emitted."""
    return _find(ufunc, tuple(dtypes)) is not None


def has_operator_body(ufunc: np.ufunc, dtypes: Sequence[DType]) -> bool:
    """Whether Python's operator on NumPy's scalars does something else than the ufunc."""
    return _find(ufunc, tuple(dtypes), True) is not _find(ufunc, tuple(dtypes))


def cost(ufunc: np.ufunc, dtypes: Sequence[DType]) -> float:
    """Roughly the instructions per vector, where an addition is 1."""
    return _require(ufunc, dtypes).cost


def can_flag(ufunc: np.ufunc, dtypes: Sequence[DType], operator: bool = False) -> bool:
    return _require(ufunc, dtypes, operator).flags


def _widened(value: Vec) -> Vec:
    # NumPy's float16 loops have no short cuts for a scalar operand.
    return replace(cast(value, np.float32), uniform=False) if value.dtype == np.float16 else value


def apply_all(ufunc: np.ufunc, values: Sequence[Vec], operator: bool = False) -> tuple[Vec, ...]:
    """Emit the ufunc on operands that already have its loop's dtypes, and return each output."""
    entry = _require(ufunc, [value.dtype for value in values], operator)
    emitted = entry.emit(*map(_widened, values))
    results = emitted if isinstance(emitted, tuple) else (emitted,)
    if values[0].dtype == np.float16:
        results = tuple(cast(r, np.float16) if r.dtype.kind == "f" else r for r in results)
    return tuple(Vec(result.lanes, result.raw, result.dtype) for result in results)


def apply(ufunc: np.ufunc, values: Sequence[Vec]) -> Vec:
    (result,) = apply_all(ufunc, values)
    return result


def apply_operator(ufunc: np.ufunc, values: Sequence[Vec]) -> Vec:
    """Emit the Python operator on NumPy scalars that corresponds to the ufunc."""
    (result,) = apply_all(ufunc, values, operator=True)
    return result
