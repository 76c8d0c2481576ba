"""The graph's visible effects so far, which decide how far back an exit may go."""

from __future__ import annotations

from sot import primitives as p
from sot.ir.graph import UNDEFINED, Node, Operand, Value
from sot.variables.state.checkpoint import Checkpoint

_ANY_OBJECT = -1  # The age of an effect on something that may have existed before the trace.


class EffectLog:
    """CPython redoes whatever follows the checkpoint that an exit goes back to, so no effect may lie in between."""

    def __init__(self) -> None:
        self.ages: list[int] = []  # For each effect, the serial of the value whose memory it changes.
        self.rewinds: list[Checkpoint] = []  # Where the snapshots so far go back to.
        self.uses_numpy = False  # Whether the graph computes anything, and so may give NumPy's warnings.

    def record(self, node: Node) -> None:
        is_plain_write = not node.op.effects.barrier
        self.ages.append(age_of(node.operands[0]) if is_plain_write else _ANY_OBJECT)

    def any_since(self, point: Checkpoint) -> bool:
        """Whether an effect has changed memory that existed at the checkpoint. Newer memory cannot be seen there."""
        return any(age < point.serial for age in self.ages[point.effect_count :])

    def roll_back(self, to: Checkpoint) -> None:
        del self.ages[to.effect_count :], self.rewinds[to.rewind_count :]


def age_of(target: Operand) -> int:
    while isinstance(target, Value) and target.node and isinstance(target.node.op, p.View):
        target = target.node.operands[0]
    if not isinstance(target, Value) or (node := target.node) is None:
        return _ANY_OBJECT
    if isinstance(node.op, p.If):
        given = (arm.results[node.results.index(target)] for arm in node.regions if arm.results)
        return min((age_of(each) for each in given if each is not UNDEFINED), default=_ANY_OBJECT)
    is_loaded = isinstance(node.op, p.ObjectOp | p.Invoke) and not node.op.is_fresh
    return _ANY_OBJECT if is_loaded or isinstance(node.op, p.Control | p.Scalar) else target.serial
