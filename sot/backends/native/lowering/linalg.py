"""The generalised ufuncs of `np.linalg`, called as NumPy calls their loops."""

from __future__ import annotations

from sot import primitives as p
from sot.backends.native import linalg
from sot.backends.native.lowering.exits import leave_if
from sot.backends.native.lowering.function import FunctionLowering, lowering_of, lowers
from sot.backends.native.lowering.memory import before_long_work
from sot.backends.native.lowering.results import room_for
from sot.backends.native.support import fpflags, ufuncs
from sot.ir.graph import Node, Operand
from sot.ir.operands import array_type, dtype_of, is_array, shape_of
from sot.ir.sizes import Size, product
from sot.loopir.costs import CYCLE

_STEP_WORK = 4 * CYCLE  # A factorisation takes about a step for each point of a cube.


def _steps(x: Operand) -> list[Size]:
    return [stride * dtype_of(x).itemsize for stride in array_type(x).strides] if is_array(x) else []


@lowers(p.Gufunc)
def _gufunc(f: FunctionLowering, node: Node) -> None:
    op, c, arrays = node.op, f.c, (*node.operands, *node.results)
    assert isinstance(op, p.Gufunc)
    ufunc, dtypes = ufuncs.numpy_ufunc(op.ufunc), [dtype_of(x) for x in arrays]
    if ufuncs.find_loop(ufunc, dtypes) is None:
        lowering_of(p.CallOut)(f, node)
        return
    count: Size = 1
    core_sizes: dict[str, Size] = {}
    stack_steps: list[Size] = []
    core_steps: list[Size] = []
    for x, axes in zip(arrays, ufuncs.core_axes(ufunc), strict=True):
        shape, is_stacked = shape_of(x), len(shape_of(x)) > len(axes)
        count = shape[0] if is_stacked else count
        core_sizes.update(zip(axes, shape[is_stacked:], strict=True))
        stack_steps.append(_steps(x)[0] if is_stacked else 0)
        core_steps += _steps(x)[is_stacked:]
    rooms = [room_for(f, node, result) for result in node.results]
    arguments = linalg.Arguments(
        f.arena,
        ufuncs.numpy_loop(c, ufunc, dtypes),
        c.stack_array([*map(f.address, node.operands), *rooms]),
        c.stack_array([*map(f.size, (count, *core_sizes.values()))]),
        c.stack_array([*map(f.size, stack_steps + core_steps)]),
        c.i32(fpflags.WARNED if op.only_warns else fpflags.INVALID),
    )
    side = core_sizes["m"]
    before_long_work(f, product([count, side, side, core_sizes.get("n", side)]) * _STEP_WORK)
    if linalg.has_kernel(op.ufunc, dtypes[0], side):
        assert isinstance(side, int)
        has_succeeded = linalg.run_kernel(c, op.ufunc, side, arguments)
    else:
        has_succeeded = linalg.run_numpy_loop(c, arguments)
    leave_if(f, ~has_succeeded, node)
    for result, room in zip(node.results, rooms, strict=True):
        if not is_array(result):
            f.scalars[result] = f.lanes.load(room, dtype_of(result))
