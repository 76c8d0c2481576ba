"""Rejects a call that does not fit its `input_spec`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from guards import Source
from sot.autodiff import intrinsics
from sot.runtime.declarations import Argument, Declaration, Path, declares, is_leaf, items_of
from sot.specs import InputSpec, declared_shape, is_tensor

_ABSENT = object()
_NUMBERS: dict[type, tuple[type, ...]] = {
    bool: (bool, np.bool_),
    int: (int, np.integer),
    float: (float, int, np.floating),
    complex: (complex, float, int, np.inexact),
}


def check_array(what: str, spec: InputSpec, value: Any) -> None:
    """`what` names the value, as in "argument `x` of `predict`"."""
    expected = f"{what} must be an array of {spec.dtype} with shape {spec.shape}"
    if not is_tensor(value):
        raise TypeError(f"{expected}, but it is {_kind_of(value)}")
    shape = declared_shape(value)
    found = f"{expected}, but it is {value.dtype} with shape {shape}"
    if value.dtype != spec.dtype:
        raise TypeError(found)
    if len(shape) != len(spec.shape) or any(0 <= want != have for want, have in zip(spec.shape, shape, strict=True)):
        raise ValueError(found)


def _kind_of(value: object) -> str:
    return "None" if value is None else f"of type {type(value).__name__}"


def _check(function: str, argument: Argument, path: Path, entry: Any, value: object) -> None:
    is_renamed = isinstance(entry, InputSpec) and entry.name not in (None, argument.label)
    what = f"argument `{argument.describe(path)}`{f' ({entry.name!r})' if is_renamed else ''} of `{function}`"
    if isinstance(entry, InputSpec):
        check_array(what, entry, value)
    elif is_leaf(entry):
        if not isinstance(value, _NUMBERS[entry]):
            raise TypeError(f"{what} must be of type {entry.__name__}, but it is {_kind_of(value)}")
    elif declares(entry):
        if isinstance(entry, dict):
            if not isinstance(value, dict):
                raise TypeError(f"{what} must be a dict with the keys {list(entry)}, but it is {_kind_of(value)}")
            if value.keys() != entry.keys():
                raise ValueError(f"{what} must have the keys {list(entry)}, but it has {list(value)!r:.200}")
        elif not isinstance(value, list | tuple):
            raise TypeError(f"{what} must be a list or a tuple of {len(entry)} items, but it is {_kind_of(value)}")
        elif len(value) != len(entry):
            raise ValueError(f"{what} must have {len(entry)} items, but it has {len(value)}")
        for key, item in items_of(entry):
            _check(function, argument, (*path, key), item, value[key])


def _check_argument(function: str, argument: Argument, value: object) -> None:
    """One that is left out gets its default, or Python's own error."""
    if value is not _ABSENT and not (value is None and argument.default is None):
        _check(function, argument, (), argument.entry, value)


def check_call(declaration: Declaration, args: tuple[object, ...], kwargs: dict[str, Any]) -> None:
    for argument in declaration.arguments:
        if argument.position is not None and argument.position < len(args):
            _check_argument(declaration.name, argument, args[argument.position])
        elif argument.keyword in kwargs:
            _check_argument(declaration.name, argument, kwargs[argument.keyword])


def _quick_tests(source: Source, name: str, entry: Any) -> list[str]:
    """Enough for the value to fit, though a value that fails them may fit too."""
    if isinstance(entry, InputSpec):
        tests = [f"type({name}) is {source.constant(np.ndarray)}", f"{name}.dtype == {source.constant(entry.dtype)}"]
        if min(entry.shape, default=0) >= 0:
            return [*tests, f"{name}.shape == {entry.shape}"]
        sizes = (f"{name}.shape[{axis}] == {size}" for axis, size in enumerate(entry.shape) if size >= 0)
        return [*tests, f"{name}.ndim == {len(entry.shape)}", *sizes]
    if is_leaf(entry):
        return [f"type({name}) is {source.constant(entry)}"]
    if not declares(entry):
        return []
    if isinstance(entry, dict):
        tests = [f"type({name}) is dict", *(f"{source.constant(key)} in {name}" for key in entry)]
    else:
        tests = [f"isinstance({name}, (tuple, list))"]
    tests.append(f"len({name}) == {len(entry)}")
    for key, item in items_of(entry):
        tests += _quick_tests(source, f"{name}[{source.constant(key)}]", item)
    return tests


def quick_test(entries: Sequence[object]) -> Callable[..., bool]:
    """A function of a value for each entry, which is true only if they all fit."""
    source, names = Source(), [f"a{n}" for n in range(len(entries))]
    tests = [test for name, entry in zip(names, entries, strict=True) for test in _quick_tests(source, name, entry)]
    source.write(f"return {' and '.join(tests) or True}")
    return source.define("fits", ", ".join(names))


def _stop_flags(entry: Any) -> object:
    """A nest like the entry, with the `stop_gradient` of each spec. False if none has it."""
    if isinstance(entry, InputSpec):
        return bool(entry.stop_gradient)
    flags = {key: _stop_flags(item) for key, item in items_of(entry)} if declares(entry) and not is_leaf(entry) else {}
    return any(flags.values()) and (flags if isinstance(entry, dict) else tuple(flags.values()))


def checked(declaration: Declaration, route: object) -> Callable[..., Any]:
    """A function that checks a call, and passes it to `route.entry`. The tracer can follow it."""
    source = Source(__name__="sot.checks", route=route, absent=_ABSENT)
    for argument in declaration.arguments:
        if not declares(argument.entry):
            continue
        found = f"kwargs.get({source.constant(argument.keyword)}, absent)"
        if argument.position is not None:
            found = f"args[{argument.position}] if len(args) > {argument.position} else {found}"
        tests = " and ".join(_quick_tests(source, "value", argument.entry))
        in_full = source.constant(functools.partial(_check_argument, declaration.name, argument))
        source.write(f"value = {found}", f"if not ({tests}) and value is not absent: {in_full}(value)")
        if flags := _stop_flags(argument.entry):
            detached, place = source.constant(intrinsics.detach_declared), argument.position
            with source.block(
                f"if {source.constant(intrinsics.is_differentiating)}() and value is not absent and value is not None:"
            ):
                source.write(f"value = {detached}(value, {source.constant(flags)})")
                if place is not None:
                    source.write(f"if len(args) > {place}: args = (*args[:{place}], value, *args[{place + 1}:])")
                keyword = source.constant(argument.keyword)
                source.write(f"if {keyword} in kwargs: kwargs[{keyword}] = value")
    source.write("return route.entry(*args, **kwargs)")
    return source.define("checked", "*args, **kwargs")
