"""Which nodes can raise floating-point flags, and whether those become warnings."""

from __future__ import annotations

from sot import primitives as p
from sot.ir.graph import Node
from sot.ir.operands import dtype_of
from sot.ops import scalar_math
from sot.primitives import lowered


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


def warns_as_blas(node: Node) -> bool:
    """For a product, or the sum that one became. NumPy has a plain loop for float16."""
    op = node.op
    return isinstance(op, p.MatMul | lowered.Dot) and not (op.quiet or op.was_half) and can_flag(node)
