"""The operations that the sweep times, and the variants of each. `inputs.NAMES` says what the letters stand for."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.sweep.inputs import SHAPES, Variant

_EVERY_DTYPE = ("bool", "uint8", "int16", "int32", "int64", "float16", "float32", "float64", "complex128")
_WIDTHS = ("uint8", "float32", "float64")  # Moving an element costs the same for all dtypes of one width.
_NUMBERS = ("uint8", "int64", "float32", "float64", "complex128")
_LAYOUTS = ("F", "mixed", "strided", "reversed", "padded")


@dataclass(frozen=True)
class Group:
    """Operations that get the same variants. Layouts and shapes vary for each dtype in `shaped`."""

    sources: Sequence[str]
    dtypes: Sequence[str] = _WIDTHS
    shaped: Sequence[str] = ("float64",)
    data: Sequence[str] = ()

    def variants(self) -> Iterator[Variant]:
        """One thing at a time differs from a C-ordered matrix of random numbers that fits in the cache."""
        for dtype in self.dtypes:
            yield Variant(dtype)
            yield from (Variant(dtype, data=data) for data in self.data if _suits(data, dtype))
        for dtype in self.shaped:
            yield from (Variant(dtype, layout) for layout in _LAYOUTS)
            yield from (Variant(dtype, shape=shape) for shape in SHAPES if shape != "medium")
            yield from (Variant(dtype, shape=shape, sizes="symbolic") for shape in SHAPES)
            yield from (Variant(dtype, sizes="symbolic", data=data) for data in self.data if _suits(data, dtype))


def _suits(data: str, dtype: str) -> bool:
    if data == "huge":
        return dtype not in ("bool", "float16")
    return data != "nan" or np.dtype(dtype).kind in "fc"


def _ufunc_calls() -> list[str]:
    ufuncs = {each for each in vars(np).values() if isinstance(each, np.ufunc)}
    native = (each for each in ufuncs if each.nout == 1 and each.signature is None)
    return sorted(f"np.{each.__name__}({', '.join('xy'[: each.nin])})" for each in native)


def _split(text: str) -> list[str]:
    return [source.strip() for line in text.strip().splitlines() for source in line.split(" ¦ ")]


def _along_axes(*names: str) -> list[str]:
    return [f"np.{name}(x{axis})" for name, axis in itertools.product(names, ("", ", axis=0", ", axis=1"))]


_BY_SCALARS = """
    x // s ¦ x // 7 ¦ x % s ¦ x % 7 ¦ divmod(x, s) ¦ x / s ¦ x ** s ¦ x ** 2 ¦ x ** 0.5 ¦ x ** -1.0 ¦ s ** x
    x << s ¦ x >> s ¦ x * s ¦ x < s ¦ np.maximum(x, s) ¦ np.clip(x, 0, s)
"""
_CASTS = [f"x.astype(np.{dtype})" for dtype in _EVERY_DTYPE]
_BROADCASTS = """
    x + y ¦ x * v ¦ x - u[:, None] ¦ x > y ¦ z += x ¦ np.sqrt(x) ¦ np.exp(x) ¦ np.add.outer(u, v) ¦ np.where(m, x, y)
    x.copy() ¦ np.ascontiguousarray(x.T) ¦ z[...] = x ¦ z[...] = v ¦ z.fill(1) ¦ z[:, 0] = u ¦ z[1:] = z[:-1]
"""
_FORMULAS = """
    np.allclose(x, y) ¦ np.array_equal(x, y) ¦ np.array_equal(x, x) ¦ np.isclose(x, y) ¦ np.angle(x) ¦ np.round(x, 2)
    np.around(x) ¦ np.diff(x) ¦ np.diff(x, axis=0) ¦ np.gradient(x) ¦ np.isneginf(x) ¦ np.isposinf(x) ¦ np.nan_to_num(x)
    np.polyval(v[:4], x) ¦ np.trapezoid(x) ¦ x.conj() ¦ np.select([m, x > y], [x, y]) ¦ np.tril(x) ¦ np.triu(x)
"""
_TOTALS = [*_along_axes("sum", "max", "cumsum"), "x.prod(axis=1)", "x.prod()"]
_STATISTICS = [
    *_along_axes("mean", "var", "nanmax", "nansum", "linalg.norm"),
    *_split("""
        x.min() ¦ np.amin(x, 1) ¦ np.amax(x, 0) ¦ x.std() ¦ np.ptp(x) ¦ x.cumprod(axis=1) ¦ np.average(x, weights=y)
        np.nanmin(x) ¦ np.nanmean(x, axis=1) ¦ np.nanprod(x, axis=0) ¦ np.maximum.accumulate(f) ¦ sum(v) ¦ max(v)
        np.bitwise_xor.reduce(f) ¦ np.sort(x[:, :3]) ¦ np.median(x[:, :3], axis=1) ¦ np.histogram(f, 20, (0, 100))
    """),
]
_SEARCHES = [
    *_along_axes("any", "all", "argmax", "count_nonzero"),
    *_split("x.argmin() ¦ any(f) ¦ all(f) ¦ s in x ¦ (x > y).any() ¦ (x == y).all(axis=1) ¦ np.abs(f).argmax()"),
]
_MASKS = """
    x[m] ¦ x[r] ¦ x[:, c] ¦ f[p] ¦ z[m] = 0 ¦ z[r] = 0 ¦ z[:, c] = 0 ¦ z[m] = x[m] ¦ z[r] = x[r] ¦ z[:, c] = x[:, c]
    z[m] += 1 ¦ z[r] += 1 ¦ z[m] = np.sin(x[m]) ¦ x[m].sum() ¦ x[m].max() ¦ x[r].sum(axis=0) ¦ x[:, c].sum(axis=1)
    np.sin(x[m]).sum() ¦ x.sum(where=m) ¦ np.add(x, y, out=z, where=m) ¦ np.sin(x, out=z, where=m)
    np.copyto(z, x, where=m) ¦ np.putmask(z, m, 0) ¦ np.extract(m, x) ¦ np.nonzero(m) ¦ np.flatnonzero(m)
    np.argwhere(m)
"""
_INDICES = """
    f[i] ¦ x[k] ¦ x[:, j] ¦ x[k[:, None], j] ¦ np.take(f, i) ¦ x.take(k, 0) ¦ x.take(j, 1) ¦ h[i] = f ¦ h[i] = 0
    z[k] = x ¦ z[:, j] = x ¦ np.add.at(h, i, f) ¦ np.add.at(z, k, x) ¦ np.take_along_axis(x, j[None], 1)
    np.put_along_axis(z, j[None], x, 1) ¦ np.delete(x, 1, 0) ¦ x[np.ix_(k, j)]
"""
_ARRANGEMENTS = """
    np.concatenate([x, y]) ¦ np.hstack([x, y]) ¦ np.stack([x, y], -1) ¦ np.roll(x, n) ¦ np.roll(x, n, 0)
    np.roll(np.dstack([x, y, x]), n, 1) ¦ np.pad(x, 1) ¦ np.pad(x, 1, 'edge') ¦ np.repeat(f, 3) ¦ np.repeat(x, 2, 0)
    np.roll(x, n, 1) ¦ np.tile(x, (2, 2)) ¦ x.flatten() ¦ np.flip(x).copy() ¦ np.fft.fftshift(x) ¦ np.rot90(x).copy()
"""
_CREATION = """
    np.zeros(x.shape, x.dtype) ¦ np.zeros_like(x) ¦ np.ones_like(x) ¦ np.full_like(x, 3) ¦ np.empty_like(x).shape
    np.ones(x.shape) ¦ np.full(x.shape, s) ¦ np.arange(x.size) ¦ np.linspace(0, 1, x.size) ¦ np.eye(*x.shape)
    np.identity(len(v[:500])) ¦ np.tri(*x.shape) ¦ np.indices(x.shape) ¦ np.meshgrid(v, u) ¦ np.array(x) ¦ np.copy(x)
    np.mgrid[: len(u), : len(v)] ¦ np.asfortranarray(x) ¦ np.diag(v[:500]) ¦ np.fill_diagonal(z, 0) ¦ np.append(f, g)
    np.tril_indices(len(v[:500])) ¦ np.triu_indices(len(v[:500])) ¦ np.column_stack([f, g]) ¦ np.vstack([x, v])
    np.r_[f, g] ¦ np.c_[f, g] ¦ np.fft.ifftshift(f) ¦ v.tolist()
"""
_PRODUCTS = """
    f @ g ¦ x @ v ¦ u @ x ¦ x[:300] @ y[:300].T ¦ x[:, :300].T @ y[:, :300] ¦ np.vdot(x, y) ¦ np.inner(x, v)
    np.outer(u, v) ¦ np.tensordot(x, y) ¦ np.trace(x) ¦ np.cross(x[:, :3], y[:, :3]) ¦ np.einsum('ij,ij->i', x, y)
    np.dot(x, v) ¦ np.einsum('ij->j', x) ¦ np.convolve(f, v[:5]) ¦ np.correlate(f, v[:100])
    np.matmul(x[:, :3, None], y[:, None, :3]) ¦ np.lib.stride_tricks.sliding_window_view(f, 5) @ f[:5]
"""
_VIEWS = """
    x[1:, ::2] ¦ x[1] ¦ x[1, 2] ¦ x.T ¦ x.reshape(-1) ¦ x.ravel() ¦ x.view(np.uint8) ¦ x.diagonal() ¦ x.real
    np.broadcast_to(v, x.shape) ¦ np.swapaxes(x, 0, 1) ¦ np.split(x, [1]) ¦ np.asarray(x) ¦ x.item(3)
    np.moveaxis(x, 0, 1) ¦ np.expand_dims(x, 0) ¦ np.squeeze(x) ¦ np.atleast_3d(x) ¦ np.broadcast_arrays(x, y)
"""

GROUPS = {
    "ufuncs": Group(_ufunc_calls(), _EVERY_DTYPE, shaped=(), data=("nan", "huge", "zeros")),
    "scalars": Group(_split(_BY_SCALARS), _EVERY_DTYPE, shaped=(), data=("huge",)),
    "casts": Group(_CASTS, _EVERY_DTYPE[:-1], shaped=()),
    "broadcasts": Group(_split(_BROADCASTS), (*_WIDTHS, "complex128"), shaped=("uint8", "float64")),
    "formulas": Group(_split(_FORMULAS), _NUMBERS, shaped=(), data=("nan",)),
    "totals": Group(_TOTALS, _EVERY_DTYPE, shaped=("uint8", "float64"), data=("nan",)),
    "statistics": Group(_STATISTICS, _NUMBERS, data=("nan",)),
    "searches": Group(_SEARCHES, _EVERY_DTYPE[:-1], ("bool", "float64"), data=("zeros", "ones", "nan", "sorted")),
    "masks": Group(_split(_MASKS), data=("sparse", "dense", "sorted")),
    "indices": Group(_split(_INDICES)),
    "arrangements": Group(_split(_ARRANGEMENTS), shaped=("uint8", "float64")),
    "creation": Group(_split(_CREATION), ("uint8", "float64")),
    "products": Group(_split(_PRODUCTS), _NUMBERS),
    "views": Group(_split(_VIEWS), ("float64",), shaped=()),
}
