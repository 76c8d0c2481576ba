"""Keeps the floating-point flags of quiet nodes from becoming warnings.

A quiet kernel or product puts the CPU's flags back as it found them. Operations that do warn may be fused into one.
Flags do not say who raised them, so if any was raised, those operations are run again without the quiet ones:

    t = einsum("i,i", a - b, c)      =>     t, flagged = quiet sum((a[i] - b[i]) * c[i])
                                            if flagged: any(a[i] - b[i])
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.flags import is_quiet
from sot.ir.graph import Graph, Node, Value
from sot.ir.types import BOOL, ArrayType
from sot.loopir.nests import Nest, Role, RunNest
from sot.loopir.steps import (
    Apply,
    Convert,
    Ref,
    Write,
    step_can_flag,
)
from sot.passes.rewriter import InsertionPoint, rewrite, when

_BOOLS = np.dtype(np.bool_)


def silence_quiet_nests(graph: Graph, analyses: Analyses) -> bool:
    return rewrite(graph, _silenced, RunNest)


def _silenced(at: InsertionPoint) -> list[Node] | None:
    node, op = at.node, at.node.op
    assert isinstance(op, RunNest)
    if not is_quiet(op.nest.sources[-1]):
        return None
    quiet = replace(node, op=replace(op, quiet=True))
    if not (again := _loud_steps_alone(op.nest)):
        return [quiet]
    flagged = Value(BOOL)
    return [replace(quiet, results=(flagged,)), when(flagged, again, at=node.location)]


def _loud_steps_alone(nest: Nest) -> list[Node]:
    """Nodes that evaluate the steps which warn. They reduce each to a scratch bool, or LLVM would drop it."""
    flagging = ((n, step) for n, step in enumerate(nest.steps) if step_can_flag(step, nest.steps))
    loud = [n for n, step in flagging if not (isinstance(step, Apply) and step.is_quiet)]
    if not loud:
        return []
    scratch = Value(ArrayType.dense(_BOOLS, (len(loud),)))
    again = nest.mapped([axis._replace(role=Role.REDUCED) for axis in nest.axes], {})
    tests = [again.add(Convert(_BOOLS, (position,))) for position in loud]
    again = again.with_writes([Write(Ref(scratch, (n,)), test, combine=np.logical_or) for n, test in enumerate(tests)])
    again = replace(again, sources=[source for source in nest.sources if not is_quiet(source)] or nest.sources[:1])
    return [Node(p.Empty(), (), (scratch,), location=nest.sources[-1].location), again.as_node()]
