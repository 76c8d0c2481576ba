"""Which nodes can raise floating-point flags, and how those of quiet nodes are kept from becoming warnings.

A quiet kernel or product puts the CPU's flags back as it found them. Operations that do warn may be fused into one.
Flags do not say who raised them, so if any was raised, those operations are run again without the quiet ones:

    t = einsum("i,i", a - b, c)      =>     t, flagged = quiet sum((a[i] - b[i]) * c[i])
                                            if flagged: any(a[i] - b[i])
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sot.ir.control import IF
from sot.ir.graph import Kind, Node, Region, Value
from sot.ir.types import BOOL, ArrayType
from sot.loopir.nests import Nest, Ref, Role, Step, Write, step_can_flag
from sot.ops import primitives as p
from sot.ops import scalar_math
from sot.passes.graphs import dtype_of
from sot.passes.lowered import NEST

_BOOLS = np.dtype(np.bool_)


def can_flag(node: Node) -> bool:
    """Whether the node itself may raise a floating-point flag that NumPy would warn of."""
    op = node.op
    if "sources" in node.attrs:
        return any(map(can_flag, node.attrs["sources"]))
    if op.kind not in (Kind.ELEMENTWISE, Kind.REDUCE, Kind.PRODUCT, Kind.MEMORY) or op in (p.LOAD, p.STORE):
        return False
    dtype = dtype_of(node.operands[0] if op.writes else node.result)
    if op.kind is Kind.PRODUCT or p.signals_nan(node):
        return dtype.kind in "fc"
    function = op.function or node.attrs.get("combine")
    loop = node.attrs.get("loop") or [dtype] * (2 if function else len(node.operands))
    if function and scalar_math.can_flag(function, loop, node.attrs.get("scalar_rules", False)):
        return True
    return any(scalar_math.cast_can_flag(dtype_of(x), wanted) for x, wanted in zip(node.operands, loop, strict=False))


def is_quiet(node: Node) -> bool:
    """Whether the node can raise flags that must not become warnings."""
    return bool(node.attrs.get("quiet")) and can_flag(node)


def silence_quiet_nests(region: Region) -> None:
    nodes: list[Node] = []
    for node in region.nodes:
        nodes.append(node)
        for inner in node.regions:
            silence_quiet_nests(inner)
        if node.op is NEST and is_quiet(node.attrs["nest"].sources[-1]):
            node.attrs["quiet"] = True
            if again := _loud_steps_alone(node.attrs["nest"]):
                node.results = (Value(BOOL),)
                arms = Region((), again, ()), Region((), [], ())
                nodes.append(Node(IF, node.results, regions=arms, location=node.location))
    region.nodes = nodes


def _loud_steps_alone(nest: Nest) -> list[Node]:
    """Nodes that evaluate the steps which warn. They reduce each to a scratch bool, or LLVM would drop it."""
    loud = [n for n, step in enumerate(nest.steps) if not step.is_quiet and step_can_flag(step, nest.steps)]
    if not loud:
        return []
    scratch = Value(ArrayType.dense(_BOOLS, (len(loud),)))
    again = nest.mapped([axis._replace(role=Role.REDUCED) for axis in nest.axes], {})
    tests = [again.add(Step("cast", _BOOLS, (position,))) for position in loud]
    again = again.with_writes([Write(Ref(scratch, (n,)), test, combine=np.logical_or) for n, test in enumerate(tests)])
    again = replace(again, sources=[source for source in nest.sources if not is_quiet(source)] or nest.sources[:1])
    return [Node(p.EMPTY, (), (scratch,), location=nest.sources[-1].location), again.as_node()]
