"""The inputs that the sweep's operations name, in each variant."""

import functools
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from benchmarks.program import Array

SHAPES = {
    "tiny": (4, 5),
    "small": (30, 34),
    "medium": (300, 340),
    "large": (2000, 2100),  # 32 MiB of float64.
    "triples": (30_000, 3),
    "tall": (10_000, 9),
    "wide": (3, 30_000),
}
NAMES = {
    "x": "a matrix",
    "y": "another matrix",
    "z": "a matrix that is written",
    "v": "a vector as long as a row",
    "u": "a vector as long as a column",
    "f": "a vector with as many elements as a matrix",
    "g": "another such vector",
    "h": "such a vector that is written",
    "m": "a mask over a matrix",
    "r": "a mask over its rows",
    "c": "a mask over its columns",
    "p": "a mask over f",
    "k": "indices of rows",
    "j": "indices of columns",
    "i": "indices into f",
    "s": "a NumPy scalar",
    "n": "a Python int",
}
WRITTEN = "zh"
_SHARE_OF_TRUTHS = {"sparse": 0.005, "dense": 0.995, "zeros": 0.0, "ones": 1.0}


@dataclass(frozen=True)
class Variant:
    """The conditions under which an operation runs. With `sizes="symbolic"` it was first called on tiny arrays."""

    dtype: str = "float64"
    layout: str = "C"
    shape: str = "medium"
    sizes: str = "constant"
    data: str = "random"

    @property
    def words(self) -> list[str]:
        return [getattr(self, field.name) for field in fields(self)]

    def __str__(self) -> str:
        """The dtype, and whatever else is not the default."""
        pairs = zip(self.words[1:], Variant().words[1:], strict=True)
        return " ".join([self.dtype, *(word for word, usual in pairs if word != usual)])


def make_input(name: str, variant: Variant, shape: tuple[int, int]) -> Any:
    """Inputs that are not written are shared between calls."""
    if name in "sn":
        return np.dtype(variant.dtype).type(3) if name == "s" else 7
    elements = _elements(name, variant.dtype, variant.data, shape)
    if variant.layout == "C" and name not in WRITTEN:
        return elements
    return _laid_out(elements, "C" if variant.layout == "mixed" and name not in "yz" else variant.layout)


@functools.lru_cache(maxsize=32)
def _elements(name: str, dtype: str, data: str, shape: tuple[int, int]) -> Array:
    rng, (rows, columns) = np.random.default_rng(ord(name)), shape
    own = shape if name in "xyzm" else (rows,) if name in "urk" else (columns,) if name in "vcj" else (rows * columns,)
    if name in "kji":
        return rng.integers(0, own[0], own)
    if name in "mrcp" or dtype == "bool":
        mask = rng.random(own) < _SHARE_OF_TRUTHS.get(data, 0.5)
        if name in "mrcp":
            mask.flat[mask.size // 2] = True  # A maximum or a mean of nothing is NumPy's to report.
        return np.sort(mask, axis=None).reshape(own) if data == "sorted" else mask
    return _numbers(rng, np.dtype(dtype), data, own)


def _numbers(rng: np.random.Generator, dtype: np.dtype[Any], data: str, shape: tuple[int, ...]) -> Array:
    if data in ("zeros", "ones"):
        return np.full(shape, data == "ones", dtype)
    numbers: Array
    if dtype.kind in "iu":
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if data == "huge" else (1, 100)
        numbers = rng.integers(low, high, shape, dtype.type)
    else:
        numbers = rng.normal(0, 1e6, shape) if data == "huge" else rng.uniform(0.05, 0.95, shape)
        if dtype.kind == "c":
            numbers = numbers + 1j * rng.permuted(numbers)
        if data == "nan":
            numbers[rng.random(shape) < 0.1] = np.nan
    return (np.sort(numbers, axis=None).reshape(shape) if data == "sorted" else numbers).astype(dtype)


def _laid_out(array: Array, layout: str) -> Array:
    if layout == "strided":
        return np.repeat(array, 2, axis=-1)[..., ::2]
    if layout == "reversed":
        return array[..., ::-1].copy()[..., ::-1]
    if layout == "padded":
        return np.concatenate([array, array[..., :1]], axis=-1)[..., :-1]
    return array.copy("C" if layout == "C" else "F")
