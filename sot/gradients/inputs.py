"""Marks the leaves of the arguments that are differentiated, for the length of one call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sot.autodiff import intrinsics
from sot.autodiff.intrinsics import Abandoned, Leaf
from sot.gradients import trees
from sot.gradients.trees import Tree
from sot.nn.layer import Layer


def check(name: str, position: int, tree: Tree) -> None:
    for leaf in trees.leaves(tree):
        if not trees.is_inexact(leaf):
            is_whole = leaf.dtype.kind in "biu" if isinstance(leaf, (np.ndarray, np.generic)) else isinstance(leaf, int)
            advice = "use `float(x)` or `x.astype(float)`" if is_whole else "keep only floats in it"
            found = f"argument {position} {'is' if leaf is tree else 'has an item that is'} {trees.describe(leaf)}"
            raise TypeError(
                f"sot.{name} differentiates with respect to floats and arrays of floats, but {found}: "
                f"{advice}, or leave it out of `argnums`"
            )


class Seeding:
    """The function gets copies of the containers, so that other names for the same arrays stay constants.

    A layer is itself given the marked arrays until the call is over.
    """

    def __init__(self, span: Abandoned) -> None:
        self.span = span
        self.copies: list[tuple[Tree, Tree, dict[Any, Tree]]] = []
        self.lent: list[tuple[Layer, str, Leaf, Leaf]] = []

    def seeded(self, tree: Tree) -> Tree:
        if isinstance(tree, Layer):
            return self._lend(tree)
        parts = trees.children(tree)
        if parts is None:
            return intrinsics.seed(self.span, tree)
        parts = {key: self.seeded(part) for key, part in parts.items()}
        copy = trees.rebuilt(tree, dict(parts))
        if tree is not None and not isinstance(tree, tuple):
            self.copies.append((tree, copy, parts))
        return copy

    def _lend(self, model: Layer) -> Layer:
        marked: dict[str, Leaf] = {}
        for key, layer, name, array in list(model._parameters()):
            if key not in marked:
                marked[key] = intrinsics.seed(self.span, array)
            self.lent.append((layer, name, array, marked[key]))
            object.__setattr__(layer, name, marked[key])
        return model

    def call(self, function: Callable[..., Tree], args: Sequence[object], kwargs: Mapping[str, object]) -> Tree:
        result = intrinsics.call_within(function, args, kwargs)
        for layer, name, array, leaf in self.lent:
            if intrinsics.is_same(getattr(layer, name), leaf):
                object.__setattr__(layer, name, array)
        for original, copy, before in self.copies:
            trees.write_back(original, copy, before)
        return result
