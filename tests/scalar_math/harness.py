"""Compiles bodies into loops over arrays, many to a module, and observes their results and flags."""

import ctypes
import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import I32, I64, PTR, Module, define
from sot.backends.native.lanes import Flags, Lanes, host_cpu
from sot.backends.native.support import fpflags

SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
WARNING_BITS = {"divide": fpflags.DIVIDE, "overflow": fpflags.OVERFLOW, "invalid": fpflags.INVALID}
VECTOR = 4
OLD_CPU = replace(host_cpu(), fma=False, quiet_vector_compare=False)


@dataclass(eq=False)
class Loop:
    """`emit` maps operand values to one result or a tuple of them."""

    emit: Callable
    dtypes: tuple
    count: int = VECTOR
    flags: Flags = Flags.WATCHED
    cpu: object = None
    watch: bool = True  # Record the flags of each vector.

    def build(self, module, name):
        with define(module, name, I32, PTR, I64, PTR) as (c, (table, size, raised)):
            places = iter([(table + 8 * k).load(PTR) for k in range(5)])
            lanes = Lanes(c, self.count, self.flags, self.cpu or host_cpu())
            with c.range(0, size, self.count) as index:
                if self.watch:
                    fpflags.clear(c)
                results = self.emit(*(lanes.load(next(places) + index * np.dtype(t).itemsize, t) for t in self.dtypes))
                results = results if isinstance(results, tuple) else (results,)
                self.outputs = [result.dtype for result in results]
                for result in results:
                    lanes.store(result, next(places) + index * result.dtype.itemsize)
                if self.watch:
                    (raised + index * 4).store(fpflags.read(c))
            c.ret(0)

    def __call__(self, *operands):
        """The outputs, and the warning flags of the vector that each element was in."""
        size = len(operands[0])
        padded = -(-size // self.count) * self.count
        arrays = [np.resize(np.asarray(x, t), padded) for x, t in zip(operands, self.dtypes, strict=True)]
        outputs = [np.empty(padded, dtype) for dtype in self.outputs]
        raised = np.zeros(padded, np.int32)
        table = np.resize(np.array([x.ctypes.data for x in arrays + outputs], np.uintp), 5)
        self.function(table.ctypes.data, padded, raised.ctypes.data)
        flags = np.repeat(raised[:: self.count], self.count)[:size] & fpflags.WARNED
        return [output[:size] for output in outputs], flags

    def each(self, *operands):
        """The same, with each element alone in its vector."""
        outputs, flags = self(*(np.repeat(x, self.count) for x in operands))
        return [output[:: self.count] for output in outputs], flags[:: self.count]


def compiled(loops, opt=jit.Opt.FULL):
    loops, module = list(loops), Module()
    for number, loop in enumerate(loops):
        loop.build(module, f"loop{number}")
    library = jit.compile_unit(jit.Unit(module, opt))
    for number, loop in enumerate(loops):
        loop.library, loop.function = library, SIGNATURE(library.address(f"loop{number}"))
    return loops


def special_values(dtype, few=False):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        values = [0, 1, -1, 2, -7, info.min, info.max]
        more = [3, -2, 7, 12, 100, info.bits - 1, info.bits, info.min + 1, info.max - 1, info.max // 2 + 1]
        return np.array([v for v in values + more * (not few) if info.min <= v <= info.max], dtype)
    if dtype.kind == "c":
        parts = np.array([0.0, -0.0, 1.0, -2.5, np.inf, np.nan], np.finfo(dtype).dtype)
        if not few:
            parts = np.append(parts, special_values(parts.dtype, few=True))
        return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    info = np.finfo(dtype)
    sizes = [0, 1, np.inf, np.nan, 2.5]
    more = [0.5, 2, 3, 0.1, 7.25, 87.5, 89, 100, 709, 720, 800, 3e4, info.smallest_subnormal]
    sizes = np.array([*sizes, info.max, info.tiny] + more * (not few), dtype)
    return np.concatenate([sizes, -sizes])


def combinations(*columns):
    return [axis.ravel() for axis in np.meshgrid(*columns, indexing="ij")]


def with_flags(function, *operands):
    """What `function` returns, and the flags that it warns of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*operands)
    words = {str(warning.message).split()[0] for warning in caught}
    return result, sum(bit for word, bit in WARNING_BITS.items() if word in words)


def by_element(function, *operands):
    """NumPy's outputs and flags, with each element filling an array so that its vector loop runs."""
    raised = []
    rows = [np.repeat(x[:, None], 32, axis=1) for x in operands]
    results, flags = [], []
    with np.errstate(all="call", call=lambda _, bits: raised.append(bits)):
        for row in zip(*rows, strict=True):
            result = function(*row)
            results.append([x[0] for x in result] if isinstance(result, tuple) else [result[0]])
            flags.append(raised[-1] & fpflags.WARNED if raised else 0)
            raised.clear()
    return [np.array(column) for column in zip(*results, strict=True)], np.array(flags)


def has_spurious_warning(ufunc, operands):
    """Where some builds of NumPy warn of a result that is exact."""
    if operands[0].dtype.kind != "f":
        return False
    if ufunc is np.remainder:  # On Windows it divides too.
        with np.errstate(all="ignore"):
            return np.isinf(np.divide(*operands)) & np.isfinite(operands[0]) & (operands[1] != 0)
    return np.isinf(operands[-1]) & (ufunc is np.power)  # With AVX-512.


def identical(got, want):
    """Element by element, with the sign of zero. Any NaN will do for another."""
    assert got.dtype == want.dtype
    if got.dtype.kind == "c":
        return identical(got.real, want.real) & identical(got.imag, want.imag)
    if got.dtype.kind != "f":
        return got == want
    return ((got == want) & (np.signbit(got) == np.signbit(want))) | (np.isnan(got) & np.isnan(want))


def close(got, want, ulps=4):
    """Within `ulps`, with the very same infinities, NaNs and signs of zero."""
    with np.errstate(all="ignore"):
        size = np.minimum(abs(want), np.finfo(want.dtype).max / 2)
        near = (abs(got - want) <= ulps * np.spacing(size)) & np.isfinite(want)
    return identical(got, want) | (near & ((got != 0) | (want != 0)))


def assert_all(holds, label, **columns):
    wrong = np.flatnonzero(~holds)
    shown = [{name: np.asarray(column)[..., i].tolist() for name, column in columns.items()} for i in wrong[:4]]
    assert not len(wrong), f"{label}: {len(wrong)} wrong, such as {shown}"
