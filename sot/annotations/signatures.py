"""A callable's declared signature, and the specs that follow from it."""

from __future__ import annotations

import contextlib
import re
import typing
from collections.abc import Mapping
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from sot.annotations import sources
from sot.annotations import types as t
from sot.annotations.comments import get_type_line, parse_type_line, split_type_line
from sot.annotations.conversion import ann_to_type
from sot.specs import InputSpec, ScalarSpec


class Signature(NamedTuple):
    """`returns` is None where the result is not declared."""

    parameters: list[t.Type]
    returns: t.Type | None


def get_signature(
    fn: object, names: Mapping[str, object] | None = None, loc: t.Place | None = None, is_method: bool = False
) -> Signature | None:
    """From annotations, or else from type comments. None where nothing is declared.

    A method's `self` is left out. `is_method` says that a function is one, where its definition does not show it.
    """
    function, is_bound = sources.underlying(fn)
    if function is None:
        return None
    skipped = int(is_bound or is_method or sources.takes_receiver(function))
    seen = {**sources.names_seen_by(function), **(names or {})}
    return _from_annotations(function, skipped, seen, loc) or _from_comments(function, skipped, seen)


def try_real_annotations(fn: object, loc: t.Place | None = None) -> Signature | None:
    """As `get_signature`, without reading comments."""
    function, is_bound = sources.underlying(fn)
    if function is None:
        return None
    skipped = int(is_bound or sources.takes_receiver(function))
    return _from_annotations(function, skipped, sources.names_seen_by(function), loc)


def _place_of(function: FunctionType) -> t.Place:
    return t.Place(function.__code__.co_filename, function.__code__.co_firstlineno)


def _from_annotations(
    function: FunctionType, skipped: int, names: Mapping[str, object], loc: t.Place | None
) -> Signature | None:
    declared = sources.raw_annotations(function)
    if not declared:
        return None
    place = loc or _place_of(function)
    parameters = sources.parameters_of(function)[skipped:]
    return Signature(
        [ann_to_type(declared.get(parameter.name, t.INFERRED), place, names) for parameter in parameters],
        ann_to_type(declared["return"], place, names) if "return" in declared else None,
    )


def _from_comments(function: FunctionType, skipped: int, names: Mapping[str, object]) -> Signature | None:
    source = None if function.__name__ == "<lambda>" else sources.source_of(function)
    line = get_type_line(*source) if source else None
    if line is None:
        return None
    types, returns = parse_type_line(line, names)
    count = len(sources.parameters_of(function)[skipped:])
    if re.fullmatch(r"\(\s*\.\.\.\s*\)", split_type_line(line)[0]):
        return Signature([t.INFERRED] * count, returns)
    if len(types) not in (count, count + skipped):
        message = f"the type comment has {len(types)} argument types, but `{function.__name__}` has {count} parameters"
        raise t.error_at(line.place, message)
    return Signature(types[len(types) - count :], returns)


def spec_of(declared: t.Type) -> Any:
    """An entry of `input_spec`. Raises `LookupError`, with the type that says too little."""
    match declared:
        case t.ArrayType() if declared.spec is not None:
            return declared.spec
        case t.ScalarType(cls) if cls in (bool, int, float, complex):
            return cls
        case t.ScalarType(cls) if cls in np.sctypeDict.values() and np.dtype(cls).kind in "biufc":
            return ScalarSpec((), cls)
        case t.NumberType():
            return float
        case t.NoneType():
            return None
        case t.OptionalType(element):
            return spec_of(element)
        case t.TupleType(elements, False):
            return tuple(spec_of(element) for element in elements)
        case t.NamedTupleType(cls, fields):
            return cls(*(spec_of(field) for _, field in fields))
        case t.TypedDictType(_, fields):
            return {key: spec_of(field) for key, field in fields}
    raise LookupError(declared)


def mentions_spec(function: FunctionType) -> bool:
    """Whether a parameter's annotation holds an `InputSpec`. It never raises."""

    def mentions(ann: object, depth: int = 0) -> bool:
        if isinstance(ann, str):
            words = re.findall(r"\w+", ann) if not depth else []
            return "InputSpec" in ann or any(mentions(function.__globals__.get(word), 1) for word in words)
        return isinstance(ann, InputSpec) or any(mentions(arg, depth + 1) for arg in typing.get_args(ann))

    with contextlib.suppress(Exception):
        return any(map(mentions, sources.raw_annotations(function).values()))
    return False
