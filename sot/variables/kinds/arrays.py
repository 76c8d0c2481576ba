"""NumPy's values that the graph holds as plain arrays of numbers. `sot.variables.arrays` operates on them."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import Any, cast

import numpy as np

from guards import DerivedTracker, Tracker
from sot.ir.sizes import Size
from sot.ir.types import Array, DType, is_numeric
from sot.variables.base import Composite, Slots, Variable
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.kinds.values import NONE, ArrayVariable, ConstantVariable
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.state.trace import Trace


def is_time(dtype: DType) -> bool:
    return dtype.kind in "Mm" and dtype.isnative and dtype.metadata is None


def is_record(dtype: DType) -> bool:
    return dtype.names is not None and dtype.itemsize > 0 and not dtype.hasobject and dtype.metadata is None


def is_storable(dtype: DType) -> bool:
    """Whether the graph can hold an array of it, in one way or another."""
    return is_numeric(dtype) or is_time(dtype) or is_record(dtype)


def unshared(dtype: DType) -> DType:
    """A deep copy. A program can rename the fields of a dtype, so it never gets one that a translation holds."""
    return dtype.newbyteorder("|")


def _form_of(dtype: DType) -> Hashable:
    """Equality alone takes 1000 ms for 1 s, and `np.record` for `np.void`."""
    return cast(Hashable, (dtype, dtype.str, dtype.type))


class RecordDTypeVariable(Composite):
    """A structured dtype."""

    def __init__(self, dtype: DType, tracker: Tracker | None = None) -> None:
        self.dtype, self.cls, self.tracker = unshared(dtype), type(dtype), tracker
        super().__init__((), _form_of(self.dtype))

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(unshared, out.constant(self.dtype))


def dtype_variable(dtype: DType) -> Variable:
    return ConstantVariable(dtype) if dtype.names is None else RecordDTypeVariable(dtype)


class EncodedVariable(Composite):
    """An array or a scalar whose bits are in `storage`, a variable that the graph can compute with.

    The other children are its dtype, and the real object if it came from outside. That keeps its identity where paths
    meet, and is None for one that the graph makes.
    """

    def __init__(self, storage: Variable, dtype: Variable, cls: type, original: Variable = NONE) -> None:
        assert isinstance(dtype, ConstantVariable | RecordDTypeVariable)
        self.dtype: DType = dtype.value if isinstance(dtype, ConstantVariable) else dtype.dtype
        self.cls = cls
        held = storage.type if isinstance(storage, ArrayVariable) else None
        layout = None if held is None else (held.dtype.char, held.ndim, held.writeable)
        super().__init__([storage, dtype, original], (_form_of(self.dtype), layout))

    @property
    def storage(self) -> Variable:
        return self.children[0]

    @property
    def is_array(self) -> bool:
        return issubclass(self.cls, np.ndarray)

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.storage.type.shape if isinstance(self.storage, ArrayVariable) else ()

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(_decoded, out.constant(self.decode), out.constant(self.cls), *out.items(self.children))

    @staticmethod
    def decode(storage: Any, dtype: DType, cls: type) -> object:
        """The real value, for the real storage."""
        raise NotImplementedError


class TimeVariable(EncodedVariable):
    """Dates or durations. The storage has their counts of the unit, as int64."""

    @staticmethod
    def of(counts: Variable, dtype: DType) -> TimeVariable:
        cls = np.ndarray if isinstance(counts, ArrayVariable) else dtype.type
        return TimeVariable(counts, ConstantVariable(dtype), cls)

    @staticmethod
    def decode(storage: Any, dtype: DType, cls: type) -> object:
        return storage.view(dtype) if cls is np.ndarray else np.int64(storage).view(dtype)


class PackedVariable(EncodedVariable):
    """Records, one record, or unaligned numbers. The storage has a last axis more, with each element's words."""

    storage: ArrayVariable

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.storage.type.shape[:-1]

    @staticmethod
    def decode(storage: Any, dtype: DType, cls: type) -> object:
        if cls is np.recarray:  # Each has a dtype of its own, which NumPy's promotion notices.
            return storage.view(unshared(dtype))[..., 0].view(cls)
        elements = storage.view(dtype)
        return elements[..., 0] if cls is np.ndarray else elements[0]


# By the `id` of the storage, which each entry keeps alive for as long as the array that was made of it.
_arrays: dict[int, tuple[object, weakref.ref[Array]]] = {}


def _decoded(decode: Any, cls: type, storage: object, dtype: DType, original: object) -> object:
    """One storage gives one array, however many variables have come to hold it."""
    if original is not None or storage is None:  # With no storage, it is in an alternative that was not chosen.
        return original
    if not issubclass(cls, np.ndarray):
        return decode(storage, dtype, cls)
    key, forget = id(storage), _arrays.pop
    if key in _arrays and (known := _arrays[key][1]()) is not None:
        return known
    made = decode(storage, dtype, cls)
    _arrays[key] = storage, weakref.ref(made, lambda _: forget(key, None))
    return made


class _Blank(np.ndarray[Any, Any]):
    """Has the layout of a user's subclass, and none of its hooks."""


def adopted(data: Array | None, cls: type) -> Array | None:
    """A view of that class, made without calling its `__array_finalize__`. TypeError if the class has `__slots__`."""
    if data is None:  # It is in an alternative that was not chosen.
        return None
    made = data.view(_Blank)
    made.__class__ = cls
    return made


class SubclassArrayVariable(ObjectVariable):
    """An instance of a user's subclass of `np.ndarray`. The slot `DATA` holds it as a plain array."""

    DATA = "data"

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        if key != self.DATA or self.tracker is None:
            return super().initial(trace, key)
        view, base = np.ndarray.view, np.ndarray
        tracker = DerivedTracker("{view}({0}, {base})", self.tracker, view=view, base=base, phrase="{0}")
        return trace.wrap(tracker, view(self.value, base))

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.call(adopted, out.build(slots[self.DATA]), out.known(self.cls))


def is_array_of_data(variable: Variable) -> bool:
    """Whether it is an array that can be indexed at a position which is known only at run time."""
    if isinstance(variable, EncodedVariable):
        return variable.is_array
    return isinstance(variable, ArrayVariable | SubclassArrayVariable)
