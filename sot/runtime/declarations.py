"""Which spec belongs to which parameter, from `input_spec` or from the signature."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sot.annotations import get_signature, sources
from sot.annotations.signatures import spec_of
from sot.ops.arguments import like
from sot.specs import InputSpec, ScalarSpec

NO_DEFAULT: Any = inspect.Parameter.empty
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_STARRED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)

Path = tuple[Any, ...]


def is_leaf(entry: object) -> bool:
    """Whether it declares one array, or one of Python's numbers."""
    return isinstance(entry, InputSpec) or any(entry is cls for cls in (bool, int, float, complex))


def items_of(entry: object) -> list[tuple[Any, Any]]:
    if isinstance(entry, dict):
        return list(entry.items())
    return list(enumerate(entry)) if isinstance(entry, list | tuple) else []


def leaves_of(entry: object, path: Path = (), within: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    if is_leaf(entry):
        yield path, entry
    elif id(entry) not in within:
        for key, item in items_of(entry):
            yield from leaves_of(item, (*path, key), (*within, id(entry)))


def declares(entry: object) -> bool:
    """An entry that declares nothing is an example: `compile()` and export pass it as it is, and calls need not."""
    return next(leaves_of(entry), None) is not None


def map_specs(entry: object, change: Callable[[Any], Any]) -> Any:
    if is_leaf(entry):
        return change(entry)
    if not declares(entry):
        return entry
    items = {key: map_specs(item, change) for key, item in items_of(entry)}
    return items if isinstance(entry, dict) else like(entry, list(items.values()))


def frozen(input_spec: object) -> tuple[Any, ...]:
    """A private copy, since `batch` changes a spec."""
    if not isinstance(input_spec, list | tuple):
        hint = "; put it in a list" if isinstance(input_spec, InputSpec | dict) else ""
        raise TypeError(
            f"input_spec must be a list or a tuple with an entry for each argument, not {input_spec!r:.80}{hint}"
        )

    def copied(leaf: Any) -> Any:
        return (
            type(leaf)(leaf.shape, leaf.dtype, leaf.name, leaf.stop_gradient) if isinstance(leaf, InputSpec) else leaf
        )

    return tuple(map_specs(entry, copied) for entry in input_spec)


def stand_in(leaf: Any, size_of_axis: Callable[[int], int], flag: bool) -> Any:
    """Tracing never reads an array's elements, and untouched zeros take no memory."""
    if isinstance(leaf, ScalarSpec):
        return leaf.dtype.type(1)
    if isinstance(leaf, InputSpec):
        return np.zeros([size_of_axis(axis) if size < 0 else size for axis, size in enumerate(leaf.shape)], leaf.dtype)
    return flag if leaf is bool else leaf(2)


@dataclass(frozen=True)
class Argument:
    """`position` and `keyword` are the ways in which a call can pass it."""

    label: str
    position: int | None
    keyword: str | None
    default: Any
    entry: Any = NO_DEFAULT

    def describe(self, path: Path = ()) -> str:
        return self.label + "".join(f"[{key!r}]" for key in path)

    def is_in(self, args: Sequence[object], kwargs: dict[str, Any]) -> bool:
        return (self.position is not None and self.position < len(args)) or self.keyword in kwargs


@dataclass(frozen=True)
class Declaration:
    """`arguments` has every named parameter, and those without a spec have no `entry`."""

    name: str
    arguments: tuple[Argument, ...]

    @staticmethod
    def of_specs(target: object, entries: Sequence[object]) -> Declaration:
        name, receiver, parameters = _parameters(target)
        named = [parameter for parameter in parameters if parameter.kind not in _STARRED]
        if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
            at = sum(parameter.kind in _POSITIONAL for parameter in named)
            stem = parameters[at].name
            extra = [f"{stem}_{n}" for n in range(len(entries) - at)]
            named[at:at] = [inspect.Parameter(label, inspect.Parameter.POSITIONAL_ONLY) for label in extra]
        if len(entries) > len(named):
            raise ValueError(f"input_spec has {len(entries)} entries, but `{name}` takes {len(named)} arguments")
        padded = [*entries, *[NO_DEFAULT] * (len(named) - len(entries))]
        return _declaration(name, receiver, named, padded)

    @staticmethod
    def of_signature(target: object) -> Declaration:
        name, receiver, parameters = _parameters(target)
        signature = get_signature(target)
        types = signature.parameters if signature else [None] * len(parameters)
        named, entries = [], []
        for parameter, declared in zip(parameters, types, strict=True):
            if parameter.kind not in _STARRED:
                named.append(parameter)
                entries.append(_entry_for(declared, parameter.default))
        return _declaration(name, receiver, named, entries)

    def completed(
        self, args: Sequence[object], kwargs: dict[str, Any], make: Callable[[Any], Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A whole call: what is given, then `make` of each spec. Whatever is left has to have a default."""
        filled, named = list(args), dict(kwargs)
        for argument in self.arguments:
            if argument.is_in(args, kwargs):
                continue
            if argument.entry is NO_DEFAULT and argument.default is NO_DEFAULT:
                raise TypeError(
                    f"nothing is known of `{argument.label}` in `{self.name}`: give it an entry in input_spec, "
                    "annotate it as Annotated[np.ndarray, InputSpec(...)], or pass a value for it"
                )
            if argument.entry is NO_DEFAULT and argument.keyword:
                continue
            value = argument.default if argument.entry is NO_DEFAULT else map_specs(argument.entry, make)
            if argument.position == len(filled):
                filled.append(value)
            else:
                named[str(argument.keyword)] = value
        return tuple(filled), named

    def leaves(self) -> Iterator[tuple[Argument, Path, Any]]:
        for argument in self.arguments:
            yield from ((argument, path, leaf) for path, leaf in leaves_of(argument.entry))


def _entry_for(declared: Any, default: object) -> Any:
    """A default is a better example than a bare number's type is, and None is the usual case for an optional."""
    try:
        entry = spec_of(declared)
    except LookupError:
        return NO_DEFAULT
    is_number = is_leaf(entry) and not isinstance(entry, InputSpec)
    return NO_DEFAULT if default is None or (is_number and default is not NO_DEFAULT) else entry


def _parameters(target: Any) -> tuple[str, list[inspect.Parameter], list[inspect.Parameter]]:
    """Its name, the `self` that a call has to pass if there is one, and its other parameters."""
    function, is_bound = sources.underlying(target)
    name = getattr(target, "__name__", type(target).__name__)
    if function is None:
        try:
            return name, [], list(inspect.signature(target).parameters.values())
        except (TypeError, ValueError):
            return name, [], [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
    parameters = sources.parameters_of(function)
    skipped = int((is_bound and function.__code__.co_argcount > 0) or sources.takes_receiver(function))
    return name, [] if is_bound else parameters[:skipped], parameters[skipped:]


def _declaration(
    name: str, receiver: list[inspect.Parameter], named: list[inspect.Parameter], entries: list[Any]
) -> Declaration:
    arguments = []
    for position, (parameter, entry) in enumerate(
        zip([*receiver, *named], [*[NO_DEFAULT] * len(receiver), *entries], strict=True)
    ):
        keyword = None if parameter.kind is parameter.POSITIONAL_ONLY else parameter.name
        place = position if parameter.kind in _POSITIONAL else None
        arguments.append(Argument(parameter.name, place, keyword, parameter.default, entry))
    return Declaration(name, tuple(arguments))
