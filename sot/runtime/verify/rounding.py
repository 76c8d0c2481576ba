"""How far rounding alone can move a graph's results.

Sums may be reordered and `exp` may be a few units off, and the code that follows can magnify that without bound. So
NumPy runs the graph again with each such result pushed to the edge of what is allowed, and the spread is the measure.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.cloning import clone_graph
from sot.ir.graph import Graph, Node, Region, Value, type_of
from sot.runtime.verify import tapes

_ULPS = 4
_RANDOM_TRIALS = 14
_EXACT_FOR_ALL = frozenset(
    {"add", "subtract", "sub", "negative", "neg", "positive", "pos", "conjugate", "float", "complex", "unwrap"}
    | {"cast", "where", "maximum", "minimum", "fmax", "fmin", "max", "min", "clip", "max_pool2d"}
)
_EXACT_FOR_REALS = frozenset(
    {"multiply", "mul", "divide", "truediv", "sqrt", "square", "reciprocal", "absolute", "abs", "fabs", "sign"}
    | {"floor", "ceil", "trunc", "rint", "copysign", "floor_divide", "floordiv", "remainder", "mod", "fmod"}
)


def is_inexact(node: Node) -> bool:
    """Whether native code may give other bits than NumPy does."""
    if not isinstance(node.op, p.Elementwise | p.Scalar | p.Reduction | p.Product) or not node.results:
        return False
    kinds = [getattr(getattr(type_of(x), "dtype", None), "kind", "O") for x in (node.result, *node.operands)]
    name = node.op.name.removeprefix("py.").removesuffix(".accumulate")
    if kinds[0] not in "fc" or name in _EXACT_FOR_ALL or name in ("fmax.reduce", "fmin.reduce"):
        return False
    is_square = name == "power" and isinstance(x := node.operands[1], int | float | np.number) and x in (2, 0.5, -1)
    return "c" in kinds or not (is_square or name in _EXACT_FOR_REALS)


def trials() -> Iterator[Callable[[tuple[int, ...]], Any]]:
    """Everything up, everything down, and then each element its own way."""
    yield lambda shape: 1
    yield lambda shape: -1
    generator = np.random.default_rng(0)
    for _ in range(_RANDOM_TRIALS):
        yield lambda shape: generator.integers(0, 2, shape, np.int8) * 2 - 1


def shaken(graph: Graph) -> Graph:
    graph = clone_graph(graph)
    _shake_region(graph.body)
    return graph


def _shake_region(region: Region) -> None:
    nodes, region.nodes = region.nodes, []
    for node in nodes:
        for inner in node.regions:
            _shake_region(inner)
        if not is_inexact(node):
            region.nodes.append(node)
            continue
        twin = Value(node.result.type)
        shake = p.Call("shake", 0, function=functools.partial(_shake, node))
        region.nodes += [replace(node, results=(twin,)), Node(shake, (twin, *node.operands), node.results)]


def _shake(node: Node, result: Any, *operands: object) -> Any:
    tape = tapes.current.get()
    tape.check_time()
    assert tape.signs is not None
    exact = np.asarray(result)
    error = _allowed_error(node, exact, operands)
    push = np.where(np.isfinite(error), error, 0) * tape.signs(exact.shape)
    moved = exact + (push + 1j * push * tape.signs(exact.shape) if exact.dtype.kind == "c" else push)
    if not isinstance(result, np.ndarray):
        return type(result)(moved)
    result[...] = moved
    return result


def _allowed_error(node: Node, result: Any, operands: tuple[Any, ...]) -> Any:
    limits = np.finfo(result.dtype)
    unit, least = float(limits.eps), float(limits.smallest_subnormal)
    if isinstance(node.op, p.MatMul):
        terms = operands[0].shape[-1]
        return unit * (_ULPS + math.sqrt(terms)) * np.matmul(*map(np.abs, operands))
    if isinstance(node.op, p.Reduce):
        # Along an outer axis NumPy adds one by one, and so may be much further from the truth than we are.
        reduce = functools.partial(node.op.ufunc.reduce, axis=node.op.axes, keepdims=node.op.keepdims)
        wide = operands[0].astype(np.clongdouble if result.dtype.kind == "c" else np.longdouble)
        terms = operands[0].size // max(result.size, 1) if node.op.ufunc is np.multiply else 1
        return abs(reduce(wide) - result) + unit * (_ULPS + math.sqrt(terms)) * reduce(abs(wide))
    if isinstance(node.op, p.Product):
        terms = operands[-1].size // max(len(operands[-1]), 1)  # At least as many as one filter or window has.
        return unit * (_ULPS + math.sqrt(terms)) * np.max(abs(result), initial=0)
    return _ULPS * (unit * abs(result) + least * (result != 0))
