"""Native products on NumPy arrays."""

import functools

import numpy as np

from sot.backends.native import jit, products
from sot.backends.native.assembler import I64, PTR, VOID, Field, define
from sot.backends.native.support import fpflags, layout
from tests.native_support.harness import box, builtin


def _count_visits(module):
    """An epilogue that adds 1 to the block's elements of an int64 matrix."""
    with define(module, "_visit", VOID, PTR, I64, I64, I64, I64) as (c, (visits, top, bottom, first, last)):
        data, pitch = visits[layout.ARRAY_DATA], visits[layout.ARRAY_STRIDES].load()
        with c.range(top, bottom) as row, c.range(first, last) as column:
            (data + row * pitch + column * 8).atomic_update("add", Field(0), 1)
    return c.symbol("_visit")


@functools.cache
def compiled_matmul(dtype, rank, known, has_epilogue):
    """`known` has the sizes and then each operand's strides, with None where they are read at run time."""

    def body(c, a):
        table = a[3][layout.ARRAY_DATA]
        numbers = [(table + 8 * index).load() if each is None else each for index, each in enumerate(known)]
        (*batch, m, n, k), strides = numbers[: rank + 3], numbers[rank + 3 :]
        operands = []
        for index in range(3):
            *batch_strides, row, column = strides[index * (rank + 2) :][: rank + 2]
            operands.append(products.Matrix(a[index][layout.ARRAY_DATA], row, column, batch_strides))
        epilogue = products.Epilogue(_count_visits(c.module), a[4]) if has_epilogue else None
        fpflags.clear(c)
        succeeded = products.matmul(c, dtype, *operands, m, n, k, batch, epilogue)
        return box(c, c.select(c.wrap(succeeded), fpflags.read(c).to(I64), -1))

    return builtin(body, opt=jit.Opt.NONE)


def prepare(out, left, right, know="nothing", visits=None):
    """A call that does out[...] = left @ right and gives the floating-point flags."""
    batch, (m, n), k = out.shape[:-2], out.shape[-2:], left.shape[-1]
    operands = [out, *(np.broadcast_to(x, batch + x.shape[-2:]) if batch else x for x in (left, right))]
    sizes, strides = [*batch, m, n, k], [step // x.itemsize for x in operands for step in x.strides]
    known = {
        "nothing": [None] * len(sizes + strides),
        "ones": [size if size == 1 else None for size in sizes] + [None] * len(strides),
        "broadcasts": [None] * len(sizes) + [0 if step == 0 else None for step in strides],
        "everything": sizes + strides,
    }[know]
    function = compiled_matmul(out.dtype, len(batch), tuple(known), visits is not None)
    return functools.partial(function, *operands, np.array(sizes + strides), visits)


def dot(x, y):
    out = np.empty((1, 1), x.dtype)
    prepare(out, x[None], y[:, None], "ones")()
    return out[0, 0]
