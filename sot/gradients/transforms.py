"""The public functions. Each opens a span, or has itself compiled where no trace is running."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sot.autodiff import intrinsics
from sot.autodiff.derivative import Derivative
from sot.autodiff.intrinsics import Abandoned, Leaf
from sot.gradients import inputs, trees
from sot.gradients.trees import Tree
from sot.runtime.derivatives import call_compiled, run_pullback

Function: TypeAlias = Callable[..., Any]
Positions: TypeAlias = int | Sequence[int]
Keywords: TypeAlias = Mapping[str, object]


def grad(fn: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The function that gives the gradient of `fn`, whose result is a real scalar.

    argnums: the position of the argument to differentiate with respect to, or a tuple of positions.
    has_aux: `fn` gives `(result, aux)`, and the new function gives `(gradient, aux)`.
    """
    return _derivative("grad", _gradient, fn, argnums, has_aux)


def value_and_grad(fn: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the new function gives `(result, gradient)`, or `((result, aux), gradient)`."""
    return _derivative("value_and_grad", _gradient, fn, argnums, has_aux)


def jacobian(fn: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The function that gives the Jacobian of `fn`, whose shape is that of the result and then that of the argument."""
    return _derivative("jacobian", _jacobian, fn, argnums, has_aux)


def hessian(fn: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The function that gives the Hessian of `fn`, which is the Jacobian of its Jacobian."""
    return _derivative("hessian", _jacobian, _derivative("hessian", _jacobian, fn, argnums, has_aux), argnums, has_aux)


def jvp(fn: Function, primals: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool = False) -> tuple[Tree, ...]:
    """Gives `fn(*primals)` and its derivative in the direction of the tangents, and then `aux` if it `has_aux`."""
    _check_callable("jvp", fn)
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("sot.jvp takes the primals and the tangents as tuples, as in `sot.jvp(fn, (x,), (v,))`")
    return _jvp("jvp", fn, (), bool(has_aux), (tuple(primals), tuple(tangents)), {})


def vjp(fn: Function, *primals: Tree, has_aux: bool = False) -> tuple[Tree, ...]:
    """Gives `fn(*primals)` and its pullback, and then `aux` if it `has_aux`.

    The pullback takes a cotangent like the result, and gives a tuple with one for each primal.
    """
    _check_callable("vjp", fn)
    return _vjp("vjp", fn, (), bool(has_aux), primals, {})


def _check_callable(name: str, fn: object) -> None:
    if not callable(fn):
        raise TypeError(f"sot.{name} needs a callable, not a {type(fn).__name__}")


def _derivative(name: str, transform: Function, fn: Function, argnums: Positions, has_aux: bool) -> Function:
    _check_callable(name, fn)
    is_many = isinstance(argnums, (tuple, list, range))
    for position in argnums if isinstance(argnums, (tuple, list, range)) else [argnums]:
        if isinstance(position, bool) or not isinstance(position, (int, np.integer)):
            raise TypeError(f"sot.{name}: `argnums` is an int or a tuple of ints, not {argnums!r}")
    positions = tuple([int(each) for each in argnums]) if is_many else int(argnums)  # type: ignore[union-attr,arg-type]
    return Derivative(name, transform, fn, positions, bool(has_aux))


def _positions(name: str, argnums: Positions, args: Sequence[Tree]) -> list[int]:
    found = [argnums] if isinstance(argnums, int) else list(argnums)
    for position in found:
        if not -len(args) <= position < len(args):
            raise TypeError(f"sot.{name}: `argnums` has {position}, but {len(args)} arguments were passed by position")
    found = [position % len(args) for position in found]
    if len(set(found)) < len(found):
        raise ValueError(f"sot.{name}: `argnums` names an argument twice")
    return found


def _run(
    name: str,
    span: Abandoned,
    fn: Function,
    positions: Sequence[int],
    has_aux: bool,
    args: Sequence[Tree],
    kwargs: Keywords,
) -> tuple[Tree, Tree]:
    """The function's result and its `aux`."""
    seeding, given = inputs.Seeding(span), list(args)
    for position in positions:
        given[position] = seeding.seeded(args[position])
    result = seeding.call(fn, given, kwargs)
    if not has_aux:
        return result, None
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise TypeError(
            f"sot.{name} with has_aux=True needs a pair `(result, aux)`, but got what is {trees.describe(result)}"
        )
    return result[0], result[1]


def _checked(name: str, args: Sequence[Tree], positions: Sequence[int], argnums: Positions) -> Tree:
    """The differentiated arguments in containers of their own, which the call cannot change. A layer is a dict."""
    found = tuple([trees.map_leaves(args[position], lambda leaf: leaf) for position in positions])
    for position, tree in zip(positions, found, strict=True):
        inputs.check(name, position, tree)
    return found[0] if isinstance(argnums, int) else found


def _outputs(name: str, result: Tree) -> list[Leaf]:
    """A Python int counts as a float, since a sum that starts at 0 is one until something is added."""
    found = []
    for leaf in trees.leaves(result):
        if not trees.is_inexact(leaf) and type(leaf) is not int:
            raise TypeError(f"sot.{name} needs a result made of floats, but a part of it is {trees.describe(leaf)}")
        found.append(np.float64(leaf) if type(leaf) is int or type(leaf) is float else leaf)
    return found


def _real_scalar(name: str, result: Tree) -> np.float64:
    is_number = not intrinsics.is_always_int(result) and (type(result) is float or type(result) is int)
    is_numpy = isinstance(result, (np.ndarray, np.generic))
    if is_number or (is_numpy and result.dtype.kind == "f" and result.ndim == 0):
        return np.float64(result)
    if isinstance(result, (tuple, list)):
        advice = "pass `has_aux=True` if it is `(result, aux)`, or use `sot.jacobian`"
    elif is_numpy and result.ndim:
        advice = "sum it, or use `sot.jacobian` or `sot.vjp`"
    else:
        advice = "take `.real` or `abs` of it" if trees.is_inexact(result) else "return a float"
    raise TypeError(
        f"sot.{name} needs a function whose result is a real scalar, but it is {trees.describe(result)}: {advice}"
    )


def _gradient(
    name: str, fn: Function, argnums: Positions, has_aux: bool, args: Sequence[Tree], kwargs: Keywords
) -> Tree:
    span = intrinsics.begin()
    if span is None:
        return call_compiled(_gradient, name, fn, argnums, has_aux, args, kwargs)
    positions = _positions(name, argnums, args)
    primals = _checked(name, args, positions, argnums)
    result, aux = _run(name, span, fn, positions, has_aux, args, kwargs)
    gradient = trees.filled(primals, iter(intrinsics.end(span, "GRADIENT", [_real_scalar(name, result)])))
    if name == "value_and_grad":
        return (result, aux) if has_aux else result, gradient
    return (gradient, aux) if has_aux else gradient


def _jacobian(
    name: str, fn: Function, argnums: Positions, has_aux: bool, args: Sequence[Tree], kwargs: Keywords
) -> Tree:
    span = intrinsics.begin()
    if span is None:
        return call_compiled(_jacobian, name, fn, argnums, has_aux, args, kwargs)
    positions = _positions(name, argnums, args)
    primals = _checked(name, args, positions, argnums)
    result, aux = _run(name, span, fn, positions, has_aux, args, kwargs)
    outputs = _outputs(name, result)
    for leaf in trees.leaves(primals) + outputs:
        if isinstance(leaf, complex) or (not isinstance(leaf, float) and leaf.dtype.kind == "c"):
            raise TypeError(f"sot.{name} needs real arguments and results: split the complex ones, or use `sot.jvp`")
    blocks = iter(intrinsics.end(span, "JACOBIAN", outputs))
    found = trees.map_leaves(result, lambda _: trees.filled(primals, blocks))
    return (found, aux) if has_aux else found


def _like(primal: Leaf, given: Leaf) -> Leaf:
    """A tangent or a cotangent with the primal's dtype."""
    dtype = primal.dtype if isinstance(primal, (np.ndarray, np.generic)) else np.dtype(type(primal))
    if given is None:
        return np.zeros(np.shape(primal), dtype)
    return np.asarray(given, dtype) if isinstance(primal, np.ndarray) else dtype.type(given)


def _jvp(
    name: str, fn: Function, argnums: Positions, has_aux: bool, args: Sequence[Tree], kwargs: Keywords
) -> tuple[Tree, ...]:
    primals = args[0]
    positions = _positions(name, range(len(primals)), primals)
    model = _checked(name, primals, positions, ())
    pairs = zip(trees.leaves(model), trees.matching(model, args[1], "sot.jvp: the tangent"), strict=True)
    tangents = [_like(primal, tangent) for primal, tangent in pairs]
    span = intrinsics.begin()
    if span is None:
        return call_compiled(_jvp, name, fn, argnums, has_aux, args, kwargs)  # type: ignore[no-any-return]
    result, aux = _run(name, span, fn, positions, has_aux, primals, kwargs)
    found = trees.filled(result, iter(intrinsics.end(span, "FORWARD", _outputs(name, result), tangents)))
    return (result, found, aux) if has_aux else (result, found)


def _vjp(
    name: str, fn: Function, argnums: Positions, has_aux: bool, args: Sequence[Tree], kwargs: Keywords
) -> tuple[Tree, ...]:
    span = intrinsics.begin()
    if span is None:
        return call_compiled(_vjp, name, fn, argnums, has_aux, args, kwargs)  # type: ignore[no-any-return]
    positions = _positions(name, range(len(args)), args)
    blanks = trees.map_leaves(_checked(name, args, positions, ()), lambda leaf: type(leaf) is float)
    result, aux = _run(name, span, fn, positions, has_aux, args, kwargs)
    outputs = _outputs(name, result)
    (residuals,) = intrinsics.end(span, "PULLBACK", outputs)
    pullback = functools.partial(_pull_back, residuals, trees.filled(result, iter(outputs)), blanks)
    return (result, pullback, aux) if has_aux else (result, pullback)


def _pull_back(residuals: intrinsics.Residuals, result: Tree, blanks: Tree, cotangent: Tree) -> Tree:
    pairs = zip(trees.leaves(result), trees.matching(result, cotangent, "sot.vjp: the cotangent"), strict=True)
    given = [_like(output, leaf) for output, leaf in pairs]
    found = intrinsics.pull_in_graph(residuals, given)
    each = iter(run_pullback(residuals, given) if found is None else found)
    return trees.map_leaves(blanks, lambda is_float: float(next(each)) if is_float else next(each))
