"""Lets a derivative's call start again where an object surprises it, since CPython cannot finish such a call."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.autodiff import attempts
from sot.autodiff.markers import ForeignCall
from sot.executor.exits import ExitKind, ExitState
from sot.ir.graph import Graph, Held, Node, Operand, Snapshot, Value
from sot.ir.primitive import ANY_EFFECT
from sot.ir.sizes import Condition
from sot.variables.state import sampling
from sot.variables.state.effects import age_of
from sot.variables.state.speculation import LoopKey
from sot.variables.state.trace import Trace


def restart_on_surprises(graph: Graph, trace: Trace, unrollable: dict[object, set[LoopKey]]) -> None:
    """Has the call start again, if that can be done, at the exits from which the next translation learns.

    Those are for an object of another kind than expected, and for a check that unrolling would remove.
    """
    start, examples = trace.restart, trace.inputs.examples
    assert start is not None
    again = _restart(start)
    by_loops: dict[frozenset[LoopKey], Snapshot] = {}
    aliases, changed = Aliases(graph, inputs_overlap=False), dict[Operand, None]()
    needed: list[Operand] = []
    for statement in graph.body.nodes:
        nodes = statement.walk()
        if not all(_can_undo(node, aliases, examples, changed) for node in nodes if node.has_effect):
            break
        for node in nodes:
            reports = (x.value for x in node.operands if isinstance(x, Held) and type(x.value) is functools.partial)
            if node.snapshot and any(report.func is sampling.report_surprise for report in reports):
                node.snapshot, needed = again, [*changed]
            elif node.snapshot and node.op == p.Check() and _is_guess(node):
                loops = frozenset(unrollable.get(node.snapshot.state, ()))
                if not loops <= trace.inputs.profile.unrolled:
                    own = by_loops.setdefault(loops, _restart(start))
                    node.snapshot, needed, unrollable[own.state] = own, [*changed], set(loops)
    if needed:
        graph.body.nodes.insert(
            0, Node(p.Call("remember", None, ANY_EFFECT, function=attempts.remember), tuple(needed))
        )


def _restart(start: Snapshot) -> Snapshot:
    """An exit of its own, with the state from before the call."""
    assert isinstance(start.state, ExitState)
    return Snapshot(start.values, replace(start.state, kind=ExitKind.RESTART))


def _is_guess(check: Node) -> bool:
    """Whether it takes two sizes to be equal, which they need not be if one of them broadcasts."""
    return isinstance(condition := check.operands[0], Condition) and condition.relation == "=="


def _can_undo(node: Node, aliases: Aliases, examples: Mapping[Value, object], changed: dict[Operand, None]) -> bool:
    """Notes the inputs that it changes."""
    op = node.op
    if isinstance(op, ForeignCall):
        return True
    if isinstance(op, p.Call) and op.callee == "errstate.enter":
        changed[Held(np.errstate)] = None
    if isinstance(op, p.Call) and op.callee.startswith("errstate."):
        return True
    if isinstance(op, p.Call) and op.callee == "psdb.print":
        node.op = replace(op, function=functools.partial(attempts.once, op.callee, op.function, True))
        return True
    if isinstance(op, p.Draw):
        changed[node.operands[0]] = None
        if isinstance(node.operands[0], Value) and node.operands[0] not in aliases.inputs:
            return False
    elif isinstance(op, p.ObjectOp):
        owner = node.operands[0]
        if op.callee == "box" or age_of(owner) >= 0:
            return True
        changed[owner] = None
        return isinstance(owner, Value) and attempts.can_save(examples.get(owner))
    elif op.effects.escapes and type(op) is not p.Intrinsic:
        return False
    origins = {origin for array in node.written for origin in aliases.origins(array)}
    changed.update(dict.fromkeys(origins & aliases.inputs))
    return not any(map(aliases.is_foreign, origins))
