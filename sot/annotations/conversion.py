"""From the objects that annotations evaluate to, to types."""

from __future__ import annotations

import collections.abc
import enum
import numbers
import sys
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sot.annotations import types as t
from sot.annotations.expressions import evaluate_text
from sot.annotations.sources import raw_annotations
from sot.specs import InputSpec

_SCALARS = (bool, int, float, complex, str, bytes)
_LISTS = (list, collections.abc.Sequence, collections.abc.MutableSequence)
_DICTS = (dict, collections.abc.Mapping, collections.abc.MutableMapping)
_WRAPPERS = (typing.Final, typing.Required, typing.NotRequired)
_DEEPEST = 32


class UnknownType(t.AnnotationError):
    """The annotation is well formed, but none of our types stands for it."""


@dataclass(frozen=True)
class Context:
    """`names` resolves postponed annotations, and `within` holds the classes and aliases that are being read."""

    place: t.Place | None = None
    names: Mapping[str, Any] = field(default_factory=dict)
    within: tuple[Any, ...] = ()

    def unknown(self, message: str) -> UnknownType:
        return UnknownType(str(t.error_at(self.place, message)))

    def entering(self, owner: Any) -> Context:
        if len(self.within) > _DEEPEST:
            raise self.unknown("this annotation is defined in terms of itself")
        module = sys.modules.get(getattr(owner, "__module__", "")) if isinstance(owner, type) else None
        own = {owner.__name__: owner} if module else {}
        names = collections.ChainMap(own, vars(module), dict(self.names)) if module else self.names
        return replace(self, names=names, within=(*self.within, owner))


def ann_to_type(ann: object, loc: t.Place | None = None, names: Mapping[str, object] | None = None) -> t.Type:
    """The type that an annotation declares. Text is resolved in `names`. Raises `AnnotationError` if there is none."""
    return convert(ann, Context(loc if isinstance(loc, t.Place) else None, names or {}))


def try_ann_to_type(
    ann: object, loc: t.Place | None = None, names: Mapping[str, object] | None = None
) -> t.Type | None:
    """As `ann_to_type`, but None in place of an error."""
    try:
        return ann_to_type(ann, loc, names)
    except t.AnnotationError:
        return None


def convert(ann: Any, context: Context) -> t.Type:
    if isinstance(ann, t.Type):
        return ann
    if isinstance(ann, typing.ForwardRef):
        ann = ann.__forward_arg__
    if isinstance(ann, str):
        return convert(evaluate_text(ann, context.names, context.place, allows_specs=True), context.entering(ann))
    if ann is None or ann is types.NoneType:
        return t.NoneType()
    if ann is Any or ann is object:
        return t.AnyType()
    if isinstance(ann, InputSpec):
        return t.ArrayType(ann.dtype, ann.shape, ann.name)
    if isinstance(ann, typing.NewType):
        return convert(ann.__supertype__, context)
    if type(ann).__name__ == "TypeAliasType":
        return convert(ann.__value__, context.entering(ann))
    if (origin := typing.get_origin(ann)) is not None:
        return _generic(ann, origin, typing.get_args(ann), context)
    if isinstance(ann, type):
        return _class(ann, context)
    raise context.unknown(f"unknown type annotation {ann!r}")


def _generic(ann: object, origin: Any, args: tuple[object, ...], context: Context) -> t.Type:
    def each(count: int) -> list[t.Type]:
        if args and len(args) != count:
            raise context.unknown(f"{ann!r} has {len(args)} type arguments, but takes {count}")
        return [convert(arg, context) for arg in args or [Any] * count]

    if origin is typing.Annotated:
        return _annotated(convert(args[0], context), args[1:], context)
    if origin in _WRAPPERS:
        return convert(args[0], context)
    if origin is typing.Union or origin is types.UnionType:
        return t.union_of(each(len(args)))
    if origin is typing.Literal:
        return t.union_of(convert(type(arg), context) for arg in args)
    if type(origin).__name__ == "TypeAliasType":
        return convert(origin.__value__[args], context.entering(origin))
    if origin is np.ndarray:
        return t.ArrayType(_element_dtype(args[1], context) if len(args) == 2 else None)
    if origin is tuple:
        if not hasattr(ann, "__args__"):
            return t.TupleType((t.AnyType(),), repeats=True)
        if len(args) == 2 and args[1] is ...:
            return t.TupleType((convert(args[0], context),), repeats=True)
        return t.TupleType(tuple(each(len(args))))
    if origin in _LISTS:
        return t.ListType(*each(1))
    if origin in _DICTS:
        return t.DictType(*each(2))
    if isinstance(origin, type) and issubclass(origin, typing.Generic):
        return _class(origin, context)
    raise context.unknown(f"unknown type annotation {ann!r}")


def _annotated(declared: t.Type, extras: tuple[object, ...], context: Context) -> t.Type:
    spec = next((extra for extra in reversed(extras) if isinstance(extra, InputSpec)), None)
    if spec is None:
        return declared
    if not isinstance(declared, t.ArrayType | t.AnyType):
        raise t.error_at(context.place, f"an InputSpec describes an array, not {declared}")
    if isinstance(declared, t.ArrayType) and declared.dtype is not None and declared.dtype != spec.dtype:
        raise t.error_at(context.place, f"the array is declared as {declared.dtype}, but its InputSpec as {spec.dtype}")
    return convert(spec, context)


def _element_dtype(declared: object, context: Context) -> np.dtype[Any] | None:
    """From `np.dtype[np.float32]`. None for a family of dtypes, such as `np.floating`."""
    scalar = next(iter(typing.get_args(declared)), None)
    scalar = scalar.__forward_arg__ if isinstance(scalar, typing.ForwardRef) else scalar
    scalar = evaluate_text(scalar, context.names, context.place) if isinstance(scalar, str) else scalar
    is_exact = any(scalar is cls for cls in (*np.sctypeDict.values(), bool, int, float, complex))
    return np.dtype(scalar) if is_exact else None


def _class(cls: type, context: Context) -> t.Type:
    if cls is np.ndarray:
        return t.ArrayType()
    if cls in _SCALARS or issubclass(cls, np.generic):
        return t.ScalarType(cls)
    if cls is numbers.Number:
        return t.NumberType()
    if cls is tuple:
        return t.TupleType((t.AnyType(),), repeats=True)
    if cls in _LISTS or cls in _DICTS:
        return _generic(cls, cls, (), context)
    if issubclass(cls, enum.Enum):
        return _enum(cls, context)
    if any(cls is outer for outer in context.within):
        return t.ClassType(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        owner = next(base for base in cls.__mro__ if "_fields" in vars(base))
        declared, inner = raw_annotations(owner), context.entering(cls)
        fields = ((name, convert(declared.get(name, t.INFERRED), inner)) for name in cls._fields)
        return t.NamedTupleType(cls, tuple(fields))
    if typing.is_typeddict(cls):
        inner = context.entering(cls)
        return t.TypedDictType(cls, tuple((name, convert(ann, inner)) for name, ann in raw_annotations(cls).items()))
    return t.ClassType(cls)


def _enum(cls: type[enum.Enum], context: Context) -> t.Type:
    kinds = {type(member.value) for member in cls}
    if len(kinds) != 1:
        found = " and ".join(sorted(kind.__name__ for kind in kinds)) or "no values"
        raise context.unknown(f"the values of the enum {cls.__name__} must be of one type, but it has {found}")
    return t.EnumType(cls, convert(kinds.pop(), context.entering(cls)))
