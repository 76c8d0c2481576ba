"""Drops the floating-point flags of compiled calls once for a whole loop, as reading them costs more than a short call.

The flags that count are kept in a variable meanwhile. The loop's own arithmetic raises one only with a result that is
not finite, and is then done again.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sot import primitives as p
from sot.analysis.flags import can_flag
from sot.backends.native.lanes import Flags
from sot.backends.native.lowering.function import FunctionLowering
from sot.backends.native.support import fpflags
from sot.ir.graph import Node
from sot.ir.types import ScalarType
from sot.ops.scalar_math import Vec

_SHOW_THEIR_FLAGS = (np.add, np.subtract, np.multiply, np.divide, np.sqrt, np.square)


def _shows_its_flags(node: Node) -> bool:
    op = node.op
    return isinstance(op, p.Ufunc) and op.ufunc in _SHOW_THEIR_FLAGS and all(dtype.char in "fd" for dtype in op.loop)


def _can_be_muted(node: Node) -> bool:
    if isinstance(node.op, p.Elementwise):
        return isinstance(node.result.type, ScalarType) and (not can_flag(node) or _shows_its_flags(node))
    is_simple = isinstance(node.op, p.Scalar | p.Load | p.Store | p.View | p.Check | p.Exit | p.Poll | p.If)
    return isinstance(node.op, p.CompiledCall) or (is_simple and not can_flag(node))


@contextlib.contextmanager
def muted_if_due(f: FunctionLowering, loop: Node) -> Iterator[None]:
    """Around the code of a loop."""
    nodes = list(loop.body.walk())
    has_calls = any(isinstance(node.op, p.CompiledCall) for node in nodes)
    if f.lanes.flags is Flags.IGNORED or not has_calls or not all(map(_can_be_muted, nodes)):
        yield
        return
    f.kept_flags = f.c.variable(fpflags.save(f.c))
    yield
    if not f.c.block.is_terminated:
        f.unmute()
    f.kept_flags = None


def keep_flags(
    f: FunctionLowering, result: Vec, compute: Callable[[Sequence[Vec]], Vec], inputs: Sequence[Vec]
) -> None:
    """For an operation in a muted loop, which has given that result."""
    assert f.kept_flags is not None
    with f.c.when((~(abs(result) < np.inf)).raw, likely=False):
        f.unmute()
        f.lanes.anchored(compute([f.lanes.wrap(fpflags.pin(f.c, each.raw), each.dtype) for each in inputs]))
        f.kept_flags.set(fpflags.save(f.c))
