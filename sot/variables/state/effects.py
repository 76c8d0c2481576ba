"""The graph's visible effects so far, which decide how far back an exit may go."""

from __future__ import annotations

from sot.ir.graph import Kind, Node, Operand, Value
from sot.variables.state.checkpoint import Checkpoint

_ANY_OBJECT = -1  # The age of an effect on something that may have existed before the trace.
_FRESH_KINDS = (Kind.CREATE, Kind.ELEMENTWISE, Kind.REDUCE, Kind.PRODUCT, Kind.MEMORY, Kind.CALL)


class Effects:
    """CPython redoes whatever follows the checkpoint that an exit goes back to, so no effect may lie in between."""

    def __init__(self) -> None:
        self.ages: list[int] = []  # For each effect, the serial of the value whose memory it changes.
        self.rewinds: list[Checkpoint] = []  # Where the snapshots so far go back to.
        self.uses_numpy = False  # Whether the graph computes anything, and so may give NumPy's warnings.

    def record(self, node: Node) -> None:
        is_plain_write = node.op.writes or node.attrs.get("on_list")
        self.ages.append(_age(node.operands[0]) if is_plain_write else _ANY_OBJECT)

    def any_since(self, point: Checkpoint) -> bool:
        """Whether an effect has changed memory that existed at the checkpoint. Newer memory cannot be seen there."""
        return any(age < point.serial for age in self.ages[point.effect_count :])

    def roll_back(self, to: Checkpoint) -> None:
        del self.ages[to.effect_count :], self.rewinds[to.rewind_count :]


def _age(target: Operand) -> int:
    while isinstance(target, Value) and target.node and target.node.op.kind is Kind.VIEW:
        target = target.node.operands[0]
    if not isinstance(target, Value) or (node := target.node) is None:
        return _ANY_OBJECT
    return target.serial if node.op.kind in _FRESH_KINDS and not node.attrs.get("aliases") else _ANY_OBJECT
