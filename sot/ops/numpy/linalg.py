"""Solvers and decompositions of small matrices, by the generalised ufuncs that `np.linalg` itself calls."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.primitive import READS, WRITES_FIRST
from sot.ir.sizes import Size, at_least, equal
from sot.ir.types import Array, DType
from sot.ops.layout import dense_or_scalar, require_room
from sot.ops.numpy.conversion import as_array, cast
from sot.ops.numpy.products import multiply_matrices
from sot.ops.numpy.views import Span, along, copied
from sot.ops.operands import FLOAT64, as_choice, as_flag, as_size
from sot.ops.registry import SPELLINGS, declare, decline_unless

_LINALG = importlib.import_module("numpy.linalg._linalg")
_COMPLEX128 = np.dtype(np.complex128)
_LARGEST_SIDE = 64  # From here on, the cost of a call through Python is lost in LAPACK's.
_LARGEST_EXPONENT = 1 << 10

# What this module takes their signatures to be. They are private, so another NumPy may differ.
_SIGNATURES = {
    **dict.fromkeys(("inv", "cholesky_lo", "cholesky_up"), "(m,m)->(m,m)"),
    **dict.fromkeys(("eigh_lo", "eigh_up"), "(m,m)->(m),(m,m)"),
    **dict.fromkeys(("eigvalsh_lo", "eigvalsh_up"), "(m,m)->(m)"),
    **dict.fromkeys(("svd", "qr_r_raw"), "(m,n)->(p)"),
    "det": "(m,m)->()",
    "slogdet": "(m,m)->(),()",
    "solve": "(m,m),(m,n)->(m,n)",
    "solve1": "(m,m),(m)->(m)",
    "svd_f": "(m,n)->(m,m),(p),(n,n)",
    "svd_s": "(m,n)->(m,p),(p),(p,n)",
    "qr_complete": "(m,n),(n)->(m,m)",
    "qr_reduced": "(m,n),(k)->(m,k)",
}


class _Output(NamedTuple):
    """Its shape for one matrix, and whether it is real even for a complex one."""

    shape: Sequence[Size]
    is_real: bool = False


class _Matrices(NamedTuple):
    """An argument: one matrix, or a stack of them."""

    array: Value
    stack: tuple[Size, ...]
    rows: Size
    columns: Size


def _decline_if_empty(b: Builder, size: Size) -> None:
    decline_unless(b.prefers(at_least(size, 1)), "a matrix that may be empty")


def _matrices(b: Builder, a: object) -> _Matrices:
    array = as_array(b, a)
    decline_unless(ndim_of(array) in (2, 3) and dtype_of(array) != np.float16)
    *stack, rows, columns = b.shape_of(array)
    for size in (rows, columns):
        decline_unless(b.prefers(at_least(_LARGEST_SIDE, size)), "a large matrix")
        _decline_if_empty(b, size)
    return _Matrices(array, tuple(stack), rows, columns)


def _square(b: Builder, a: object) -> _Matrices:
    given = _matrices(b, a)
    b.require(equal(given.rows, given.columns))
    return given._replace(rows=b.simplify(given.rows), columns=b.simplify(given.rows))


def _working_dtype(*arrays: Value) -> DType:
    return _COMPLEX128 if any(dtype_of(x).kind == "c" for x in arrays) else FLOAT64


def _narrowed(b: Builder, result: Value, *arrays: Value) -> Value:
    """NumPy works in double precision, and rounds the result if every argument has single precision."""
    if any(dtype_of(x).char not in "fF" for x in arrays):
        return result
    return cast(b, result, np.dtype("F" if dtype_of(result).kind == "c" else "f"))  # type: ignore[no-any-return]


def _raising(ufunc: np.ufunc, *arrays: Array) -> object:
    with np.errstate(all="ignore", invalid="raise"):
        return ufunc(*arrays)


def _apply(
    b: Builder, callee: str, name: str, arrays: Sequence[Value], stack: Sequence[Size], *outputs: _Output
) -> list[Value]:
    """The results of the ufunc, in double precision."""
    ufunc = getattr(_LINALG._umath_linalg, name, None)
    decline_unless(isinstance(ufunc, np.ufunc) and (ufunc.signature or "").replace(" ", "") == _SIGNATURES[name])
    assert isinstance(ufunc, np.ufunc)
    dtype = _working_dtype(*arrays)
    for output in outputs:
        require_room(b, dtype, (*stack, *output.shape))
    results = [Value(dense_or_scalar(FLOAT64 if is_real else dtype, (*stack, *shape))) for shape, is_real in outputs]
    nesting = tuple(range(len(results))) if len(results) > 1 else 0
    effects = WRITES_FIRST if name == "qr_r_raw" else READS
    op = p.Gufunc(f"numpy.linalg.{callee}", nesting, effects, function=ufunc, ufunc=name)
    if not op.only_warns:
        op = replace(op, function=functools.partial(_raising, ufunc))
    b.add(op, [cast(b, x, dtype) for x in arrays], results, can_fail=True)
    return results


def _of_one(b: Builder, callee: str, name: str, a: _Matrices, *outputs: _Output) -> list[Value]:
    return [_narrowed(b, result, a.array) for result in _apply(b, callee, name, [a.array], a.stack, *outputs)]


@declare("numpy.linalg.inv")
def inv(b: Builder, /, a: object) -> Value:
    x = _square(b, a)
    return _of_one(b, "inv", "inv", x, _Output([x.rows, x.rows]))[0]


@declare("numpy.linalg.solve")
def solve(builder: Builder, /, a: object, b: object) -> Value:
    x, right = _square(builder, a), as_array(builder, b)
    decline_unless(ndim_of(right) in (1, 2, 3) and dtype_of(right) != np.float16)
    stack, shape = builder.shape_of(right)[:-2], builder.shape_of(right)[-2:]
    decline_unless(not stack or not x.stack or builder.prefers(equal(stack[0], x.stack[0])), "a broadcast stack")
    builder.require(equal(shape[0], x.rows))
    _decline_if_empty(builder, shape[-1])
    name, arrays = "solve1" if len(shape) == 1 else "solve", [x.array, right]
    output = _Output([builder.simplify(size) for size in shape])
    return _narrowed(builder, _apply(builder, "solve", name, arrays, x.stack or stack, output)[0], *arrays)


@declare("numpy.linalg.det")
def det(b: Builder, /, a: object) -> Value:
    return _of_one(b, "det", "det", _square(b, a), _Output([]))[0]


@declare("numpy.linalg.slogdet")
def slogdet(b: Builder, /, a: object) -> object:
    return _LINALG.SlogdetResult(*_of_one(b, "slogdet", "slogdet", _square(b, a), _Output([]), _Output([], True)))


@declare("numpy.linalg.cholesky")
def cholesky(b: Builder, a: object, /, *, upper: object = False) -> Value:
    x, name = _square(b, a), "cholesky_up" if as_flag(b, upper) else "cholesky_lo"
    return _of_one(b, "cholesky", name, x, _Output([x.rows, x.rows]))[0]


def _triangle(letter: object) -> str:
    return "lo" if as_choice(letter, "L", "l", "U", "u") in "Ll" else "up"


@declare("numpy.linalg.eigh")
def eigh(b: Builder, /, a: object, UPLO: object = "L") -> object:
    x = _square(b, a)
    outputs = _Output([x.rows], True), _Output([x.rows, x.rows])
    return _LINALG.EighResult(*_of_one(b, "eigh", f"eigh_{_triangle(UPLO)}", x, *outputs))


@declare("numpy.linalg.eigvalsh")
def eigvalsh(b: Builder, /, a: object, UPLO: object = "L") -> Value:
    x = _square(b, a)
    return _of_one(b, "eigvalsh", f"eigvalsh_{_triangle(UPLO)}", x, _Output([x.rows], True))[0]


def _rank_bound(b: Builder, x: _Matrices) -> Size:
    return b.minimum(*sorted((x.rows, x.columns), key=b.estimate))


@declare("numpy.linalg.svd")
def svd(b: Builder, /, a: object, full_matrices: object = True, compute_uv: object = True) -> object:
    if not as_flag(b, compute_uv):
        return svdvals(b, a)
    x, is_full = _matrices(b, a), as_flag(b, full_matrices)
    least = _rank_bound(b, x)
    left, right = (x.rows, x.columns) if is_full else (least, least)
    outputs = _Output([x.rows, left]), _Output([least], True), _Output([right, x.columns])
    return _LINALG.SVDResult(*_of_one(b, "svd", "svd_f" if is_full else "svd_s", x, *outputs))


@declare("numpy.linalg.svdvals")
def svdvals(b: Builder, a: object, /) -> Value:
    x = _matrices(b, a)
    return _of_one(b, "svd", "svd", x, _Output([_rank_bound(b, x)], True))[0]


@declare("numpy.linalg.qr")
def qr(b: Builder, /, a: object, mode: object = "reduced") -> object:
    x, mode = _matrices(b, a), as_choice(mode, "reduced", "complete", "r")
    least = _rank_bound(b, x)
    decline_unless(least in (x.rows, x.columns))
    is_complete = mode == "complete" and least != x.rows and b.decide(at_least(x.rows, least + 1), "the shape of Q")
    kept = x.rows if is_complete else least
    packed = copied(b, x.array, _working_dtype(x.array))  # It comes to hold R, and the reflections below that.
    (scales,) = _apply(b, "qr", "qr_r_raw", [packed], x.stack, _Output([least]))
    top = along(b, packed, len(x.stack), Span(0, kept))
    r = _narrowed(b, SPELLINGS["numpy.triu"].build(b, [top], {}), x.array)
    if mode == "r":
        return r
    name = "qr_complete" if is_complete else "qr_reduced"
    (q,) = _apply(b, "qr", name, [packed, scales], x.stack, _Output([x.rows, kept]))
    return _LINALG.QRResult(_narrowed(b, q, x.array), r)


@declare("numpy.linalg.matrix_power")
def matrix_power(b: Builder, /, a: object, n: object) -> Value:
    """By repeated squaring, with the factors in NumPy's order."""
    exponent = as_size(b, n)
    decline_unless(is_array(a) and ndim_of(a) >= 2 and isinstance(exponent, int))
    assert isinstance(a, Value) and isinstance(exponent, int)
    decline_unless(0 < abs(exponent) <= _LARGEST_EXPONENT)
    b.require(equal(*b.shape_of(a)[-2:]))
    squares = [inv(b, a) if exponent < 0 else a]
    while abs(exponent) >> len(squares):
        squares.append(multiply_matrices(b, squares[-1], squares[-1]))
    factors = [square for bit, square in enumerate(squares) if abs(exponent) >> bit & 1]
    return functools.reduce(functools.partial(multiply_matrices, b), factors[:: -1 if abs(exponent) == 3 else 1])
