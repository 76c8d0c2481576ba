"""Which kind a real object is of, and what a sample of those that it holds are like. No user code runs."""

from __future__ import annotations

import array
import collections
import enum
import functools
import gc
import itertools
import types
import typing
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from guards import Weak
from opcodes import UNBOUND
from sot.ir.sizes import INT_MAX, INT_MIN
from sot.ir.types import scalar_type_of
from sot.ops.callouts.fake_inputs import is_generator_class
from sot.primitives.objects import BY_IDENTITY, slot
from sot.variables import libraries, limits
from sot.variables.immutables import is_builtin_class
from sot.variables.state.forms import MIXED, Form, Forms, Kind
from sot.variables.state.inputs import is_plain_array

LISTS = (list, collections.deque)
DICTS = (dict, collections.defaultdict, collections.Counter)
_MAPPINGS = (*DICTS, collections.OrderedDict)  # The last keeps its order apart from the dict that it is.
TYPECODES = "bBhHiIlLqQfd"
ITEMS = VALUES = 0
KEYS, FACTORY = 1, 2
"""Positions among the parts of a container's kind."""

_PARTS = {id(cls): 1 for cls in (*LISTS, set, types.CellType)} | {id(cls): 3 for cls in _MAPPINGS}
_PLAIN = {id(cls) for cls in (str, bytes, bytearray)}
_NEUTRAL_BASES = ("abc", "typing")
_SAMPLED_ITEMS, _SCANNED_ITEMS, _SAMPLED_OBJECTS = 24, 20_000, 1500

_mro = type.__dict__["__mro__"].__get__
_vars = type.__dict__["__dict__"].__get__


def is_among(cls: type, classes: Iterable[type]) -> bool:
    return any(cls is each for each in classes)


def is_container_class(cls: type) -> bool:
    return id(cls) in _PARTS


def is_instance_class(cls: type) -> bool:
    """Whether it is the user's own, and its instances are no more than their attributes."""
    bases = _mro(cls)[:-1]
    for base in bases:
        entries = _vars(base)
        module = entries.get("__module__")
        if base is typing.Generic:
            continue
        if is_builtin_class(base) or "__del__" in entries or type(module) is not str:
            return False
        if libraries.is_library_module(module) and module not in _NEUTRAL_BASES:
            return False
        if "__dict__" in entries and type(entries["__dict__"]) is not types.GetSetDescriptorType:
            return False
    return bool(bases)


def kind_of_class(cls: type) -> Kind | None:
    """For any class but those of arrays and named tuples."""
    if cls is tuple or cls is frozenset:
        return Kind(Weak(cls), parts=(Form(),))
    if is_container_class(cls):
        return Kind(Weak(cls), parts=tuple(Form() for _ in range(_PARTS[id(cls)])))
    is_number = type(cls) is type and issubclass(cls, np.number | np.bool_ | int | float | complex)
    if is_number:
        return Kind(Weak(cls)) if is_builtin_class(cls) and scalar_type_of(_zero(cls)) else None
    return Kind(Weak(cls)) if id(cls) in _PLAIN or is_generator_class(cls) or is_instance_class(cls) else None


def _zero(cls: type) -> object:
    return None if cls is np.timedelta64 else cls(0)


def kind_of_tuple(cls: type, length: int) -> Kind | None:
    is_plain = cls is tuple or not (is_builtin_class(cls) or cls.__dictoffset__)
    if length > limits.SHORT_LIST:
        return kind_of_class(cls) if cls is tuple else None
    return Kind(Weak(cls), length, tuple(Form() for _ in range(length))) if is_plain else None


def kind_of_array(dtype: np.dtype[Any], shape: tuple[int | None, ...], order: str | None, is_writeable: bool) -> Kind:
    return Kind(Weak(np.ndarray), layout=(dtype, len(shape), order, is_writeable) if order else MIXED, shape=shape)


def kind_of_value(value: Any) -> Kind | None:
    cls = type(value)
    if value is None or issubclass(cls, type | enum.Enum) or _is_lasting_function(value):
        return Kind(Weak(value), BY_IDENTITY)
    if cls is np.ndarray:
        order = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else None
        return kind_of_array(value.dtype, value.shape, order if is_plain_array(value) else None, value.flags.writeable)
    if cls is array.array:
        return Kind(Weak(cls), layout=value.typecode if value.typecode in TYPECODES else MIXED)
    if cls is int and not INT_MIN <= value <= INT_MAX:
        return Kind(Weak(cls), layout=MIXED)
    return kind_of_tuple(cls, tuple.__len__(value)) if issubclass(cls, tuple) else kind_of_class(cls)


def _is_lasting_function(value: Any) -> bool:
    if type(value) is types.BuiltinFunctionType:
        return type(value.__self__) is types.ModuleType
    return type(value) is np.ufunc or (type(value) is types.FunctionType and "<locals>" not in value.__qualname__)


def sample(forms: Forms, form: Form, value: object) -> None:
    """Adds the value to the form, and some of what it holds to the forms of those places."""
    pending, seen = collections.deque([(form, value)]), dict[int, Kind]()
    while pending:
        form, value = pending.popleft()
        kind = seen.get(id(value))
        if kind is not None:
            form.add(kind)
        elif (kind := kind_of_value(value)) is None:
            form.add_others()
        elif (kind := form.add(kind)).test != BY_IDENTITY and len(seen) < _SAMPLED_OBJECTS:
            before = len(pending)
            pending += _held_by(forms, value, kind)
            if len(pending) > before:
                seen[id(value)] = kind


def _held_by(forms: Forms, value: Any, kind: Kind) -> Iterator[tuple[Form, object]]:
    cls, parts = type(value), kind.parts
    if kind.test >= 0:
        yield from zip(parts, tuple.__iter__(value), strict=True)
    elif cls is types.CellType:
        yield from ((parts[ITEMS], each) for each in gc.get_referents(value))
    elif is_among(cls, _MAPPINGS):
        yield from ((parts[VALUES], each) for each in _some(dict.values(value)))
        yield from ((parts[KEYS], each) for each in _some(dict.keys(value)))
        yield parts[FACTORY], value.default_factory if cls is collections.defaultdict else None
    elif parts:
        parts[ITEMS].add_count(len(value))
        yield from ((parts[ITEMS], each) for each in _some(value))
    elif not is_builtin_class(cls) and not is_generator_class(cls):
        yield from ((forms.field(cls, name), each) for name, each in _attributes(value) if type(name) is str)


def _some(items: Collection[object]) -> list[object]:
    """Evenly spaced ones, and one of each class."""
    scanned = list(itertools.islice(items, _SCANNED_ITEMS))
    of_each_class = dict(zip(map(id, map(type, scanned)), scanned, strict=True)).values()
    return [*scanned[:: len(scanned) // _SAMPLED_ITEMS + 1], *of_each_class]


def _attributes(instance: object) -> Iterator[tuple[object, object]]:
    for base in _mro(type(instance))[:-1]:
        for entry in list(_vars(base).values()) if "__slots__" in _vars(base) else ():
            is_slot = type(entry) is types.MemberDescriptorType and entry.__objclass__ is base
            if is_slot and (value := slot(instance, entry)) is not UNBOUND:
                yield entry.__name__, value
    if type(instance).__dictoffset__:
        yield from list(dict.items(object.__getattribute__(instance, "__dict__")))


def report_surprise(forms: Forms, form: Form, value: object) -> None:
    """Called by running code, perhaps while another thread traces, so it leaves the forms as they are."""
    kind = kind_of_value(value)
    own = kind and form.find(kind)
    if (
        kind
        and own
        and own.layout == kind.layout
        and all(a in (None, b) for a, b in zip(own.shape, kind.shape, strict=True))
    ):
        return
    if not forms.surprises and value is not UNBOUND:
        found = Forms()
        sample(found, found.place(), value)
        forms.surprises.append(functools.partial(_merge, forms, form, found))


def _merge(forms: Forms, form: Form, found: Forms) -> None:
    for key, each in found.places.items():
        (forms.place(*key) if key else form).unite(each)
