"""Counts the least that a call has to compute and to touch, by running its traced graphs with counters in them.

Both counts are in bytes, so that a float32 is half the arithmetic of a float64, as it is in a vector.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import sot
from benchmarks.program import Function, Row
from sot import primitives as p
from sot.backends import native
from sot.ir.cloning import clone_graph
from sot.ir.graph import Graph, Node, Region, Value
from sot.ir.operands import arrays_of, base_of, dtype_of, shape_of
from sot.ir.sizes import Expr, Size, product
from sot.ir.types import INT, ArrayType, ScalarType
from sot.report import graphs

_INT64 = np.dtype(np.int64)
_ARITHMETIC = 0  # The first counter. Each of the graph's inputs has one after it.


def count(function: Function, args: Sequence[object]) -> Row:
    """`uncounted` names the call-outs, whose arithmetic cannot be seen."""
    totals, uncounted = Counter[str](), set[str]()
    touched: dict[int, int] = {}  # By address, since one array may go through several graphs.

    def counting(traced: graphs.Graph) -> Callable[..., tuple[Any, ...]]:
        graph = clone_graph(traced._graph)
        ops = (node.op for node in graph.body.walk())
        uncounted.update(op.callee for op in ops if isinstance(op, p.CallOut) and not isinstance(op, p.ObjectOp))
        compiled: Callable[..., tuple[Any, ...]] = native.compile_graph(_with_counters(graph))

        def run(*inputs: Any) -> tuple[Any, ...]:
            counters = np.zeros(1 + len(inputs), np.int64)
            results: tuple[Any, ...] = ()
            try:
                results = compiled(*inputs, counters)
                return results
            finally:  # A side exit leaves by an exception.
                totals["arithmetic"] += int(counters[_ARITHMETIC])
                made = [(x, x.nbytes) for x in results if isinstance(x, np.ndarray) and not _is_among(x, inputs)]
                for x, nbytes in (*zip(inputs, counters[1:].tolist(), strict=True), *made):
                    if isinstance(x, np.ndarray):
                        touched[x.ctypes.data] = max(touched.get(x.ctypes.data, 0), min(nbytes, x.nbytes))

        return run

    sot.symbolic_translate(function, backend=counting)(*args)
    return {"arithmetic": totals["arithmetic"], "memory": sum(touched.values()), "uncounted": sorted(uncounted)}


def _is_among(array: Any, inputs: Sequence[object]) -> bool:
    return any(isinstance(x, np.ndarray) and np.may_share_memory(array, x) for x in inputs)


def _with_counters(graph: Graph) -> Graph:
    """It takes one more input, to which each region adds its work as it ends."""
    places = {param: place for place, param in enumerate(graph.body.params, 1)}
    counters = Value(ArrayType.dense(_INT64, (1 + len(places),)))
    for region in graph.regions():
        if region.results is not None:
            region.nodes += [node for each in _work_in(region, places).items() for node in _add(counters, *each)]
    graph.body.params += (counters,)
    return graph


def _work_in(region: Region, places: dict[Value, int]) -> dict[int, Size]:
    work: dict[int, Size] = {_ARITHMETIC: sum(map(_arithmetic, region.nodes))}
    for node in region.nodes:
        for array in () if node.regions or isinstance(node.op, p.View) else arrays_of(node.operands):
            if place := places.get(base_of(array)):
                work[place] = work.get(place, 0) + _elements_touched(node, array) * dtype_of(array).itemsize
    return {place: amount for place, amount in work.items() if amount != 0}


def _add(counters: Value, place: int, amount: Size) -> Iterator[Node]:
    before, number, after = Value(ScalarType(_INT64)), Value(INT), Value(ScalarType(_INT64))
    yield Node(p.Load(), (counters, place), (before,))
    yield Node(p.Unwrap(), (before,), (number,))
    yield Node(p.Cast(), (Expr.of(number) + amount,), (after,))
    yield Node(p.Store(), (counters, after, place))


def _elements_touched(node: Node, array: Value) -> Size:
    if isinstance(node.op, p.Load | p.Store):
        return 1
    if array is node.operands[0] and isinstance(node.op, p.Gather | p.Compress):
        return product(shape_of(node.result))
    if array is node.operands[0] and isinstance(node.op, p.Scatter | p.Place):
        return product(shape_of(node.operands[1]))
    return product(shape_of(array))


def _arithmetic(node: Node) -> Size:
    """Any function is one operation, and so is a product's multiplication with its addition."""
    op = node.op
    if isinstance(op, p.Ufunc):
        return product(shape_of(node.result)) * op.loop[0].itemsize
    if isinstance(op, p.Number):
        return dtype_of(node.result).itemsize
    if isinstance(op, p.Reduction | p.Count):
        return product(shape_of(node.operands[0])) * dtype_of(node.operands[0]).itemsize
    if not isinstance(op, p.MatMul | p.Conv2d):
        return 0
    terms = shape_of(node.operands[0])[-1] if isinstance(op, p.MatMul) else product(shape_of(node.operands[1])[1:])
    dtype = dtype_of(node.result)
    return product(shape_of(node.result)) * terms * dtype.itemsize * (2 if dtype.kind == "c" else 1)
