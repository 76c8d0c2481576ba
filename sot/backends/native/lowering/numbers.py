"""Operations on Python's numbers and NumPy's scalars."""

from __future__ import annotations

import functools

import numpy as np

from sot import primitives as p
from sot.analysis.flags import can_flag
from sot.backends.native.assembler import Register
from sot.backends.native.lanes import settled
from sot.backends.native.lowering.exits import leave_if
from sot.backends.native.lowering.function import FunctionLowering, lowers
from sot.backends.native.lowering.muting import keep_flags
from sot.backends.native.support import blocks, objects
from sot.ir.graph import Node, Operand, Value, type_of
from sot.ir.operands import dtype_of
from sot.ir.sizes import INT_MAX, INT_MIN
from sot.ir.types import INT, OBJECT
from sot.ops import numbers, scalar_math
from sot.primitives import lowered


@lowers(p.Number, lowered.Attempt)
def _python_number(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, p.Number | lowered.Attempt)
    value, failed = numbers.apply(node.op.function, [f.scalar(operand) for operand in node.operands])
    result, is_attempt = node.result, isinstance(node.op, lowered.Attempt)
    if (node.snapshot or is_attempt) and result.type == INT and (result.low > INT_MIN or result.high < INT_MAX):
        outside = (value < max(result.low, INT_MIN)) | (value > min(result.high, INT_MAX))
        failed = outside if failed is None else failed | outside
    if is_attempt:
        f.scalars[node.results[1]] = f.scalar(False) if failed is None else failed
    elif node.snapshot and failed is not None:
        leave_if(f, failed.raw, node)
    f.scalars[result] = settled(value) if node.op.function in (min, max, float) else value


@lowers(p.Unwrap)
def _unwrap(f: FunctionLowering, node: Node) -> None:
    f.scalars[node.result] = value = f.scalar(node.operands[0], dtype_of(node.result))
    if node.snapshot and dtype_of(node.operands[0]) == np.uint64:
        leave_if(f, (value < 0).raw, node)


def _identity(f: FunctionLowering, operand: Operand) -> Register:
    """Its object, or its owner while it has none: a later object would belong to that owner alone."""
    c = f.c
    if type_of(operand) == OBJECT:
        return f.object_of(operand)
    identity = c.variable(objects.none(c))
    assert isinstance(operand, Value)
    owner = f.owners[operand]
    with c.when(~owner.is_null):
        identity.set(c.select(owner[blocks.OBJECT].is_null, owner, owner[blocks.OBJECT]))
    return identity.get()


@lowers(p.Same)
def _same(f: FunctionLowering, node: Node) -> None:
    first, second = (_identity(f, operand) for operand in node.operands)
    f.scalars[node.result] = f.lanes.wrap(first.eq(second), np.bool_)


@lowers(p.Elementwise)
def _numpy_scalar(f: FunctionLowering, node: Node) -> None:
    dtype = dtype_of(node.result)
    if isinstance(node.op, p.Cast):
        value = f.scalar(node.operands[0], dtype)
    elif isinstance(node.op, p.Where):
        mask, yes, no = node.operands
        value = f.lanes.select(f.scalar(mask), f.scalar(yes, dtype), f.scalar(no, dtype))
    else:
        assert isinstance(node.op, p.Ufunc)
        inputs = [f.scalar(operand, wanted) for operand, wanted in zip(node.operands, node.op.loop, strict=True)]
        pairs = zip(inputs, node.operands, strict=True)
        inputs = [settled(x) if dtype_of(given).kind == "b" else x for x, given in pairs]
        compute = functools.partial(
            scalar_math.apply_operator if node.op.operator else scalar_math.apply, node.op.ufunc
        )
        value = compute(inputs)
        if f.kept_flags is not None and can_flag(node):
            keep_flags(f, value, compute, inputs)
    is_plain = can_flag(node) or (isinstance(node.op, p.Cast) and dtype_of(node.operands[0]).kind != "b")
    f.scalars[node.result] = value if is_plain else settled(value)
