"""Derivatives that the user decides: none at all, or one of their own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from sot.autodiff import intrinsics
from sot.autodiff.intrinsics import Leaf
from sot.gradients import trees
from sot.gradients.trees import Tree


def stop_gradient(x: Tree) -> Tree:
    """A copy of a number, an array or a nest of them, which every derivative takes to be a constant."""
    return trees.map_leaves(x, _constant)


def _constant(leaf: Leaf) -> Leaf:
    return intrinsics.detach(leaf.copy("K") if isinstance(leaf, np.ndarray) else leaf)


def with_rule(name: str, inputs: Sequence[Tree], result: Tree, backward: Callable[[Tree], Sequence[Tree]]) -> Tree:
    """The result, with a derivative that goes from a cotangent like it to one like each input."""

    def flat_backward(cotangents: list[Leaf]) -> list[Leaf]:
        given = iter(cotangents)
        found = backward(trees.map_leaves(result, lambda leaf: next(given) if trees.is_inexact(leaf) else None))
        if not isinstance(found, (tuple, list)) or len(found) != len(inputs):
            raise TypeError(f"the backward function of `{name}` must give a tuple of {len(inputs)} cotangents")
        matched = trees.matching(tuple(inputs), tuple(found), f"what the backward function of `{name}` gives")
        return [ct for leaf, ct in zip(trees.leaves(inputs), matched, strict=True) if trees.is_inexact(leaf)]

    varied, outputs = ([leaf for leaf in trees.leaves(tree) if trees.is_inexact(leaf)] for tree in (inputs, result))
    attached = iter(intrinsics.attach(name, varied, outputs, flat_backward))
    return trees.map_leaves(result, lambda leaf: next(attached) if trees.is_inexact(leaf) else leaf)


class custom_vjp:
    """A function with a reverse-mode derivative of its own, which `defvjp` gives it. It serves as a decorator.

    The arguments at `nondiff_argnums` are not differentiated, and may be anything.
    """

    def __init__(self, fun: Callable[..., Tree], nondiff_argnums: Sequence[int] = ()) -> None:
        if not callable(fun):
            raise TypeError(f"sot.custom_vjp needs a callable, not a {type(fun).__name__}")
        self.fun, self.nondiff_argnums = fun, tuple(sorted(nondiff_argnums))
        self.fwd: Callable[..., tuple[Tree, Tree]] | None = None
        self.bwd: Callable[..., Sequence[Tree]] | None = None
        self.name: str = getattr(fun, "__name__", "the function")
        self.parameters: tuple[tuple[str, object], ...] = ()
        if not intrinsics.is_traced():
            functools.update_wrapper(self, fun, updated=())
            self.parameters = _parameters(fun)

    def defvjp(self, fwd: Callable[..., tuple[Tree, Tree]], bwd: Callable[..., Sequence[Tree]]) -> None:
        """`fwd(*args)` gives `(result, residuals)`.

        `bwd(*nondiff_args, residuals, cotangent)` gives a tuple with a cotangent or None for each other argument.
        """
        self.fwd, self.bwd = fwd, bwd

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Tree]:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Tree, **kwargs: Tree) -> Tree:
        if not intrinsics.open_rules(self):
            return self.fun(*args, **kwargs)
        forward, backward = self.fwd, self.bwd
        if forward is None or backward is None:
            raise TypeError(f"`{self.name}` is a sot.custom_vjp, but has not been given a derivative with `defvjp`")
        given = self._by_position(args, kwargs)
        pair = intrinsics.apply_rule(self, forward, given)
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(f"the forward function of `{self.name}` must give a pair `(result, residuals)`")
        fixed = [given[position] for position in self.nondiff_argnums]
        varied = [x for position, x in enumerate(given) if position not in self.nondiff_argnums]
        return with_rule(
            self.name, varied, pair[0], lambda ct: intrinsics.apply_rule(self, backward, [*fixed, pair[1], ct])
        )

    def _by_position(self, args: Sequence[Tree], kwargs: dict[str, Tree]) -> list[Tree]:
        given, left = list(args), dict(kwargs)
        for name, default in self.parameters[len(args) :]:
            if name not in left and default is _REQUIRED:
                raise TypeError(f"`{self.name}` is missing the argument `{name}`")
            given.append(left.pop(name, default))
        if left:
            raise TypeError(f"`{self.name}` is a sot.custom_vjp, so {list(left)} have to be positional parameters")
        return given


_rules: dict[tuple[int, int], custom_vjp] = {}  # Each keeps the two functions of its key alive.


def rule_of(function: Callable[..., Tree], vjp: Callable[..., Sequence[Tree]]) -> custom_vjp:
    """What stands for a function that `register_op` has given a derivative."""
    if (key := (id(function), id(vjp))) not in _rules:
        rule = _rules[key] = custom_vjp(function)
        rule.fun = functools.partial(intrinsics.call_underived, function)

        def forward(*args: Tree) -> tuple[Tree, Tree]:
            result = rule(*args)
            return result, (result, *args)

        rule.defvjp(forward, lambda saved, cotangent: vjp(cotangent, *saved))
    return _rules[key]


_REQUIRED: Any = inspect.Parameter.empty


def _parameters(function: Callable[..., Tree]) -> tuple[tuple[str, object], ...]:
    """The name and the default of each that can be passed by position."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # A built-in function may have no signature.
        return ()
    return tuple((each.name, each.default) for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD)
