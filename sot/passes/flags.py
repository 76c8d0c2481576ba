"""Which nodes can raise floating-point flags, and how those of quiet nodes are kept from becoming warnings.

A quiet kernel or product puts the CPU's flags back as it found them. Operations that do warn may be fused into one.
Flags do not say who raised them, so if any was raised, those operations are run again without the quiet ones:

    t = einsum("i,i", a - b, c)      =>     t, flagged = quiet sum((a[i] - b[i]) * c[i])
                                            if flagged: any(a[i] - b[i])
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.ir.graph import Node, Region, Value
from sot.ir.operands import dtype_of
from sot.ir.types import BOOL, ArrayType
from sot.loopir.nests import Nest, Ref, Role, RunNest, Step, Write, step_can_flag
from sot.ops import scalar_math

_BOOLS = np.dtype(np.bool_)


def can_flag(node: Node) -> bool:
    """Whether the node itself may raise a floating-point flag that NumPy would warn of."""
    op = node.op
    if node.sources:
        return any(map(can_flag, node.sources))
    if not isinstance(op, p.Elementwise | p.Reduction | p.Product | p.Access) or isinstance(op, p.Load | p.Store):
        return False
    dtype = dtype_of(node.operands[0] if op.effects.writes else node.result)
    if isinstance(op, p.Product) or (isinstance(op, p.Scatter) and op.signals_nan(dtype)):
        return dtype.kind in "fc"
    ufunc = op.ufunc if isinstance(op, p.Ufunc | p.Reduce | p.Accumulate | p.Scatter) else None
    loop = op.loop if isinstance(op, p.Ufunc) else [dtype] * (2 if ufunc else len(node.operands))
    if ufunc and scalar_math.can_flag(ufunc, loop, isinstance(op, p.Ufunc) and op.operator is not None):
        return True
    return any(scalar_math.cast_can_flag(dtype_of(x), wanted) for x, wanted in zip(node.operands, loop, strict=False))


def is_quiet(node: Node) -> bool:
    """Whether the node can raise flags that must not become warnings."""
    return node.op.quiet and can_flag(node)


def silence_quiet_nests(region: Region) -> None:
    nodes: list[Node] = []
    for node in region.nodes:
        nodes.append(node)
        for inner in node.regions:
            silence_quiet_nests(inner)
        if isinstance(node.op, RunNest) and is_quiet(node.op.nest.sources[-1]):
            node.op = replace(node.op, quiet=True)
            if again := _loud_steps_alone(node.op.nest):
                node.results = (Value(BOOL),)
                arms = Region((), again, ()), Region((), [], ())
                nodes.append(Node(p.If(), node.results, regions=arms, location=node.location))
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
    return [Node(p.Empty(), (), (scratch,), location=nest.sources[-1].location), again.as_node()]
