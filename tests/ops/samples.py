"""Seeded inputs for the tables of cases, in every dtype and layout. A variable's name says what it holds."""

import re
from dataclasses import dataclass

import numpy as np
import scipy.sparse

DTYPES = ("?", "i1", "u1", "i2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16")
LAYOUTS = ("C", "F", "rotated", "reversed", "strided", "broadcast")
# What share of the elements is replaced, and by which numbers, given the dtype's limits.
SPECIALS = {
    "mixed": lambda limits: (0.3, [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 6e4]),
    "nan": lambda limits: (0.2, [np.nan]),
    "infinite": lambda limits: (0.2, [np.inf]),
    "not finite": lambda limits: (1, [np.nan, np.inf, -np.inf]),
    "some zeros": lambda limits: (0.6, [0.0, -0.0]),
    "zeros": lambda limits: (1, [0.0, -0.0]),
    "negative zeros": lambda limits: (1, [-0.0]),
    "huge": lambda limits: (0.3, [limits.max, -limits.max, limits.max**0.75, limits.tiny**0.75]),
    "huge or nan": lambda limits: (0.7, [limits.max**0.75, np.nan]),
    "tiny": lambda limits: (0.7, [limits.tiny, -limits.smallest_subnormal, limits.tiny**0.75]),
}
SHAPES = {
    **{"z": "", "v": "n", "w": "n", "u": "m", "x": "mn", "y": "mn", "r": "nk", "q": "nn"},
    **{"t": "kmn", "g": "knm", "col": "m1", "row": "1n"},
}


def laid_out(data, layout):
    """A copy of the data, with that layout."""
    if not data.ndim or layout == "C":
        return data.copy()
    if layout == "F":
        return data.copy("F")
    if layout == "rotated":
        return np.moveaxis(np.moveaxis(data, 0, min(1, data.ndim - 1)).copy(), min(1, data.ndim - 1), 0)
    if layout == "reversed":
        return data[::-1].copy()[::-1]
    if layout == "strided":
        return data.repeat(2, -1).repeat(2, 0)[::2][..., ::2]
    return np.broadcast_to(data[:1].copy(), data.shape)


@dataclass(frozen=True)
class Sample:
    """`x`, `t`, `v` and `z` take the first dtype and layout, and the other data arrays take the second."""

    sizes: tuple = (4, 6, 3)
    dtypes: tuple = ("f8", "f8")
    layouts: tuple = ("C", "C")
    special: str | None = None  # A key of SPECIALS.
    seed: int = 0

    @staticmethod
    def drawn(rng):
        sizes = tuple(int(size) for size in rng.choice([0, 1, 2, 3, 4, 5, 6, 12], 3, p=[0.04, 0.08, *[0.88 / 6] * 6]))
        dtypes, layouts = (tuple(map(str, rng.choice(choices, 2))) for choices in (DTYPES, LAYOUTS))
        dtypes = dtypes[:1] * 2 if rng.random() < 0.5 else dtypes
        special = str(rng.choice(list(SPECIALS))) if rng.random() < 0.4 and "c" not in "".join(dtypes) else None
        return Sample(sizes, dtypes, layouts, special, int(rng.integers(1000)))

    def data(self, rng, shape, dtype):
        dtype = np.dtype(dtype)
        if dtype.kind in "biu":
            return np.asarray(
                rng.integers(-9 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 10, shape), dtype
            )
        data = np.array(self.floats(rng, shape, dtype), dtype)
        if dtype.kind == "c":
            data.imag = self.floats(rng, shape, dtype)
        return data

    def floats(self, rng, shape, dtype):
        data = rng.uniform(-3, 3, shape)
        if self.special is None:
            return data
        share, numbers = SPECIALS[self.special](np.finfo(dtype))
        return np.where(rng.random(shape) < share, rng.choice(np.array(numbers, float), shape), data)

    def value(self, name):
        rng = np.random.default_rng([self.seed, *name.encode()])
        m, n, k = self.sizes
        side = name not in ("x", "t", "v", "z", "s")
        if name in SHAPES:
            shape = tuple({"m": m, "n": n, "k": k, "1": 1}[letter] for letter in SHAPES[name])
            return laid_out(self.data(rng, shape, self.dtypes[side]), self.layouts[side])
        makers = {
            "m": lambda: m,
            "n": lambda: n,
            "k": lambda: k,
            "p": lambda: int(rng.integers(-min(self.sizes), max(1, min(self.sizes)))),
            "f": lambda: float(rng.uniform(0.1, 0.9)),
            "s": lambda: self.data(rng, (), self.dtypes[0])[()],
            "i": lambda: rng.integers(-m, max(m, 1), k),
            "j": lambda: rng.integers(0, max(n, 1), k).astype(np.int32),
            "ij": lambda: laid_out(rng.integers(0, max(n, 1), (m, k)), self.layouts[1]),
            "mask": lambda: laid_out(rng.random((m, n)) < 0.5, self.layouts[1]),
            "rows": lambda: rng.random(m) < 0.5,
            "keep": lambda: rng.random(n) < 0.5,
            "pd": lambda: laid_out((n * np.eye(n) + 0.5).astype(self.dtypes[0]), self.layouts[0]),
            "rng": lambda: np.random.default_rng(self.seed),
            "legacy": lambda: np.random.RandomState(self.seed),
            "sparse": lambda: scipy.sparse.csr_array(np.triu(rng.random((m, n)))),
        }
        return makers[name]() if name in makers else None

    def inputs(self, source):
        names = dict.fromkeys(re.findall(r"(?<![\w.\"'])[a-z]+\b(?![\"']|=[^=])", source))
        return {name: value for name in names if (value := self.value(name)) is not None}
