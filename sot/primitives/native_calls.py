"""Call-outs for which the native back end runs compiled code on the operands' memory, with no Python in between."""

from __future__ import annotations

from dataclasses import dataclass, field

from sot.ir.types import DType
from sot.primitives.calls import Call, Intrinsic


@dataclass(frozen=True)
class NativeCall(Call):
    """A call that needs no array as a Python object and keeps none. The arrays that it gives are fresh."""

    is_fresh: bool = field(default=True, repr=False, kw_only=True)
    needs_frame: bool = field(default=False, repr=False, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Draw(NativeCall, Intrinsic):
    """Draws from a `Generator`, or from a `RandomState` if it `is_legacy`. It fails on parameters out of range.

    The operands are the generator, the sampler's parameters, and the result's shape. The samples have the `dtype`, and
    a single one may be given as a Python number.

    A distribution, named as NumPy's method, takes float64 parameters, except that a binomial's count is an int64. Each
    is a scalar, or an array in C order with the result's shape, which is then not empty. The other samplers are:

    - `integers` and `closed_integers`, of two ints: the second is left out, or included.
    - `weighted_choice`, of a vector of probabilities: positions in it.
    - `distinct_choice`, of an int: ints below it, all different. Its work is quadratic in their number.
    - `shuffle`, of an array whose items along the first axis are each in C order. It has no result.
    """

    sampler: str
    dtype: DType = field(repr=False)
    is_legacy: bool = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Gufunc(NativeCall, Intrinsic):
    """One of the generalised ufuncs behind `np.linalg`, on float64 or complex128 matrices that are not empty.

    An operand may have one more axis, along which the results are then stacked. It fails wherever NumPy would raise or
    warn. If it writes its operand, nothing else can see that array.
    """

    ufunc: str = field(repr=False)

    @property
    def only_warns(self) -> bool:
        """Whether NumPy warns of its floating-point flags. For the others, an invalid value alone means an error."""
        return self.ufunc in ("det", "slogdet")


@dataclass(frozen=True, kw_only=True)
class CompiledCall(NativeCall):
    """Calls machine code that another compiler made. It gives only scalars, and may have had effects when it raises.

    The first operand is a held `bytes` with the address of a C function, `int entry(void *words, void *results)`, which
    is called with the GIL and gives 0 or sets an exception. Its `words`, of 8 bytes each, hold the other operands. A
    scalar takes one word, or one for each part if it is complex. An array is its address, its sizes, and its
    strides in bytes. Each result has `RESULT_BYTES` to itself.
    """

    RESULT_BYTES = 16
