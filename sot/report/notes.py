"""What in a graph is worth the user's acting on."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator

import numpy as np

from sot import primitives as p
from sot.ir.graph import Graph, Node, Operand, Value, type_of
from sot.ir.types import ArrayType, ScalarType
from sot.primitives import lowered
from sot.report.journal import Captured, place

_WIDER = {np.dtype(np.float32): np.dtype(np.float64), np.dtype(np.complex64): np.dtype(np.complex128)}
_ON_PURPOSE = re.compile(r"astype|dtype|float64|complex128|double|cdouble")


def notes_on(captured: Captured) -> Iterator[str]:
    yield from _promotions(captured.graph)
    if captured.native is not None:
        yield from _without_native_code(captured.native.graph)
        yield from _calls_in_loops(captured.native.graph)


def _promotions(graph: Graph) -> Iterator[str]:
    """Where single precision first becomes double. What that then drags along with it is only counted."""
    nodes = graph.body.walk()
    kept = {value for node in nodes if not isinstance(node.op, p.Assign) for value in node.uses()}
    kept.update(x for x in graph.body.results or () if isinstance(x, Value))
    kept.update(x for node in nodes for region in node.regions for x in region.results or () if isinstance(x, Value))
    widened: set[Value] = set()
    for node in nodes:
        if any(x in widened for x in node.operands if isinstance(x, Value)):
            widened.update(x for x in node.results if getattr(x.type, "dtype", None) in _WIDER.values())
        elif (narrow := _narrow_operand(node)) and node.location and node.result in kept:
            if isinstance(node.op, p.Cast) and _only_meets(node.result, widened, nodes):
                continue
            widened.add(node.result)
            if _is_meant(node):
                continue
            promotion = f"{narrow.dtype} is silently promoted to {_WIDER[narrow.dtype]}"
            effect = "so what follows takes twice the memory, and often twice the time"
            yield f"{place(node.location)}: {promotion} by {_culprit(node, narrow)}, {effect}; {_remedy(node, narrow)}"


def _only_meets(cast: Value, widened: set[Value], nodes: list[Node]) -> bool:
    """Whether it is a weight that is cast for a product with something already promoted."""
    return any(cast in node.operands[:2] and not widened.isdisjoint(node.uses()) for node in nodes if _is_product(node))


def _is_product(node: Node) -> bool:
    return isinstance(node.op, p.Product)


def _narrow_operand(node: Node) -> ArrayType | None:
    if not isinstance(node.op, p.Elementwise | p.Concatenate):
        return None
    result = node.result.type
    arrays = (each for each in map(type_of, node.operands) if isinstance(each, ArrayType) and each.dtype in _WIDER)
    return next((each for each in arrays if isinstance(result, ArrayType) and _WIDER[each.dtype] == result.dtype), None)


def _is_meant(node: Node) -> bool:
    assert node.location is not None
    is_asked_for = isinstance(node.op, p.Cast) or all(_wide_type(x, None) is None for x in node.operands)
    return is_asked_for and bool(_ON_PURPOSE.search(linecache.getline(node.location.filename, node.location.line)))


def _wide_type(operand: Operand, narrow: ArrayType | None) -> ArrayType | ScalarType | None:
    found = type_of(operand)
    if isinstance(found, ArrayType) or (isinstance(found, ScalarType) and found.python is None):
        is_wide = np.promote_types(found.dtype, narrow.dtype if narrow else np.float32) in _WIDER.values()
        return found if is_wide else None
    return None


def _partner(node: Node, narrow: ArrayType) -> ArrayType | ScalarType | None:
    return next(filter(None, (_wide_type(operand, narrow) for operand in node.operands)), None)


def _culprit(node: Node, narrow: ArrayType) -> str:
    partner = _partner(node, narrow)
    if isinstance(partner, ScalarType):
        return f"a NumPy {partner.dtype} scalar"
    return f"an array of {partner.dtype}" if partner else "a wider operand"


def _remedy(node: Node, narrow: ArrayType) -> str:
    if isinstance(_partner(node, narrow), ScalarType):
        return "use a Python number there, as `math.sqrt(2)` or `float(x)` gives and `np.sqrt(2)` does not"
    return f"give that operand the dtype {narrow.dtype}"


def _without_native_code(graph: Graph) -> Iterator[str]:
    for node in graph.body.walk():
        if node.location and isinstance(node.op, lowered.Fallback):
            dtypes = {str(value.type.dtype) for value in node.uses() if isinstance(value.type, ArrayType)}
            what = f"`{node.op.callee}`" + (f" of {' and '.join(sorted(dtypes))}" if dtypes else "")
            yield f"{place(node.location)}: NumPy computes {what}, so it is not fused with what is around it"


def _calls_in_loops(graph: Graph) -> Iterator[str]:
    loops = (node for node in graph.body.walk() if isinstance(node.op, p.Loop))
    for node in (inner for loop in loops for inner in loop.body.walk()):
        if (
            isinstance(node.op, p.Call)
            and node.location
            and node.op.needs_frame
            and not node.op.callee.startswith("errstate.")
        ):
            advice = "if the trips are short, call it once for all of them, outside the loop"
            yield f"{place(node.location)}: the loop calls `{node.op.callee}` through Python; {advice}"
