"""Random draws. Each calls a routine that all draws of its form share."""

from __future__ import annotations

from sot import primitives as p
from sot.backends.native.assembler import I1, Int
from sot.backends.native.lowering.exits import leave_if
from sot.backends.native.lowering.function import FunctionLowering, lowering_of, lowers
from sot.backends.native.lowering.results import room_for
from sot.ir.graph import Node, Operand
from sot.ir.operands import array_type, dtype_of, is_array, shape_of
from sot.ir.sizes import product
from sot.loopir.costs import CYCLE

_SAMPLE_WORK = 30 * CYCLE


@lowers(p.Draw)
def _draw(f: FunctionLowering, node: Node) -> None:
    from sot.backends.native import draws  # It imports `np.random`, and most graphs draw nothing.

    op = node.op
    assert isinstance(op, p.Draw)
    shape = shape_of(node.result) if node.results else ()
    generator, *parameters = node.operands[: len(node.operands) - len(shape)]
    # Only a shuffle has no result, and it moves bytes of any dtype.
    kinds = [draws.Parameter((dtype_of(x) if node.results else op.dtype).char, is_array(x)) for x in parameters]
    form = draws.Form(op.sampler, op.is_legacy, op.dtype.char, not shape, tuple(kinds))
    if not draws.agrees_with_numpy(form, op.function):
        lowering_of(p.CallOut)(f, node)
        return
    out = room_for(f, node, node.result) if node.results else f.c.null
    arguments = [word for parameter in parameters for word in _words(f, parameter)]
    count = product(shape)
    has_drawn = draws.routine(form).call(
        f.c, "draw", I1, f.arena, f.object_of(generator), out, f.size(count), *arguments
    )
    leave_if(f, ~has_drawn, node)
    f.spend((count + sum(shape_of(x)[0] for x in parameters if is_array(x))) * _SAMPLE_WORK)
    if node.results and not shape:
        f.scalars[node.result] = f.lanes.load(out, op.dtype).to(dtype_of(node.result))


def _words(f: FunctionLowering, parameter: Operand) -> list[Int]:
    if not is_array(parameter):
        return [f.scalar(parameter).raw]
    declared = array_type(parameter)
    count, *item = declared.shape
    itemsize = declared.dtype.itemsize
    return [f.address(parameter), *map(f.size, (count, declared.strides[0] * itemsize, product(item) * itemsize))]
