"""Nests of lists, tuples, dicts and dataclasses, with numbers and arrays as their leaves. None has no leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from sot.autodiff.intrinsics import Leaf, is_same, items_of
from sot.nn.layer import Layer

Tree: TypeAlias = Any


def is_inexact(leaf: object) -> bool:
    if isinstance(leaf, (np.ndarray, np.generic)):
        return leaf.dtype.kind in "fc"
    return isinstance(leaf, (float, complex))


def describe(leaf: object) -> str:
    if isinstance(leaf, np.ndarray):
        return f"an array of {leaf.dtype} with shape {leaf.shape}"
    return "None" if leaf is None else f"of type {type(leaf).__name__}"


def children(tree: Tree) -> dict[Any, Tree] | None:
    """By index, key or name. None for a leaf."""
    if isinstance(tree, (np.ndarray, np.generic, float)):
        return None
    if isinstance(tree, (list, tuple)):
        return dict(enumerate(items_of(tree)))
    if isinstance(tree, dict):
        return dict(tree.items())
    if isinstance(tree, Layer):
        return dict(tree.named_parameters())
    if not isinstance(tree, type) and hasattr(type(tree), "__dataclass_fields__"):
        fields = type(tree).__dataclass_fields__.items()
        return {name: getattr(tree, name) for name, field in fields if field._field_type.name == "_FIELD"}
    return {} if tree is None else None


def rebuilt(tree: Tree, parts: dict[Any, Tree]) -> Tree:
    """One like it with other children. A layer becomes a dict, and a dataclass skips its `__init__`."""
    cls = type(tree)
    if tree is None:
        return None
    if cls is dict or isinstance(tree, Layer):
        return parts
    if isinstance(tree, tuple):
        return tuple(parts.values()) if cls is tuple else tuple.__new__(cls, tuple(parts.values()))
    if isinstance(tree, list):
        return list(parts.values()) if cls is list else cls(parts.values())
    if isinstance(tree, dict):
        made = tree.copy()
        made.update(parts)
        return made
    made = object.__new__(cls)
    for name, part in ({**vars(tree), **parts} if hasattr(tree, "__dict__") else parts).items():
        object.__setattr__(made, name, part)
    return made


def leaves(tree: Tree) -> list[Leaf]:
    parts = children(tree)
    return [tree] if parts is None else [leaf for part in parts.values() for leaf in leaves(part)]


def map_leaves(tree: Tree, change: Callable[[Leaf], Tree]) -> Tree:
    parts = children(tree)
    if parts is None:
        return change(tree)
    return rebuilt(tree, {key: map_leaves(part, change) for key, part in parts.items()})


def filled(tree: Tree, given: Iterator[Tree]) -> Tree:
    """One like it, with the next of these for each leaf."""
    return map_leaves(tree, lambda _: next(given))


def matching(model: Tree, tree: Tree, what: str) -> list[Leaf]:
    """The leaves of a tree that has to be like the model, in the model's order. None stands for each leaf below it."""
    expected, parts = children(model), children(tree)
    if tree is None:
        return [None for _ in leaves(model)]
    if expected is None:
        if parts is not None:
            raise TypeError(f"{what} has a {type(tree).__name__} where a number or an array belongs")
        if np.shape(tree) != np.shape(model):
            raise ValueError(f"{what} has shape {np.shape(tree)} where {np.shape(model)} belongs")
        return [tree]
    if parts is None or len(parts) != len(expected) or any(key not in parts for key in expected):
        raise TypeError(
            f"{what} needs a {type(model).__name__} with the items {list(expected)}, but is {describe(tree)}"
        )
    return [leaf for key, part in expected.items() for leaf in matching(part, parts[key], what)]


def write_back(original: Tree, copy: Tree, before: dict[Any, Tree]) -> None:
    """Gives a container the changes that were made to its copy, which had those children."""
    after = children(copy) or {}
    changed = [key for key, part in after.items() if key not in before or not is_same(part, before[key])]
    if isinstance(original, list):
        if changed or len(after) != len(before):
            original[:] = [part if n in changed else original[n] for n, part in after.items()]
    elif isinstance(original, dict):
        for key in before:
            if key not in after:
                del original[key]
        for key in changed:
            original[key] = after[key]
    else:
        for name in changed:
            object.__setattr__(original, name, after[name])
