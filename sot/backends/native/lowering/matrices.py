"""Matrix products. The code that picks a routine is a library of its own, shared by all products of one form."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import I1, I32, I64, PTR, Module, define
from sot.backends.native.lowering.function import FunctionLowering, lowers
from sot.backends.native.lowering.memory import before_long_work, keeping_flags_if_quiet
from sot.backends.native.lowering.parallel import epilogue_of
from sot.backends.native.support import fpflags, ufuncs
from sot.ir.graph import Node
from sot.ir.operands import array_type, dtype_of
from sot.ir.sizes import Size
from sot.ir.types import ArrayType, DType
from sot.loopir.costs import node_work
from sot.loopir.kernels import Number, Parameter
from sot.primitives import lowered

Form = tuple[tuple[Number, ...], ...]
"""The sizes m, n and k, then those of the batch; and for each of the three arrays, its strides in the same order."""


def _strides(declared: ArrayType, batch_rank: int) -> list[Size]:
    own = [0 if size == 1 else stride for size, stride in zip(declared.shape[:-2], declared.strides, strict=False)]
    return [*declared.strides[-2:], *[0] * (batch_rank - len(own)), *own]


@lowers(lowered.MatMulInto)
def _product(f: FunctionLowering, node: Node) -> None:
    out, left, right = map(array_type, node.operands)
    batch = out.shape[:-2]
    rows = [[*out.shape[-2:], left.shape[-1], *batch], *(_strides(each, len(batch)) for each in (out, left, right))]
    symbolic = list(dict.fromkeys(size for row in rows for size in row if not isinstance(size, int)))
    form = tuple(tuple(x if isinstance(x, int) else Parameter(symbolic.index(x)) for x in row) for row in rows)
    epilogue = epilogue_of(f, node.body) if node.regions else ()
    build = functools.partial(_unit, out.dtype, form, len(symbolic), bool(epilogue))
    library = jit.load(f"product {out.dtype} {form} {bool(epilogue)}", build)
    function = library.symbol(f.c.module, "product")
    before_long_work(f, node_work(node))
    with keeping_flags_if_quiet(f, node):
        succeeded = f.c.call(function, I1, *map(f.address, node.operands), *map(f.size, symbolic), *epilogue)
    f.c.jump_if(~succeeded, f.out_of_memory, likely=False)


def _unit(dtype: DType, form: Form, count: int, has_epilogue: bool) -> jit.Unit:
    from sot.backends.native import products  # Large, and most graphs have no product.

    module = Module()
    with define(module, "product", I1, *[PTR] * 3, *[I64] * count, *[PTR, PTR] * has_epilogue) as (c, arguments):
        rows: list[Any] = [[x if isinstance(x, int) else arguments[3 + x.position] for x in row] for row in form]
        (m, n, k, *batch), *strides = rows
        out, left, right = (
            products.Matrix(data, row, column, rest)
            for data, (row, column, *rest) in zip(arguments, strides, strict=False)
        )
        epilogue = products.Epilogue(*arguments[-2:]) if has_epilogue else None
        c.ret(products.matmul(c, dtype, out, left, right, m, n, k, batch, epilogue))
    return jit.Unit(module, jit.Opt.LIGHT)


@lowers(lowered.NumpyMatMul)
def _numpy_product(f: FunctionLowering, node: Node) -> None:
    arrays, numbers, dtype = node.operands[:3], node.operands[3:], dtype_of(node.operands[0])
    rank = len(numbers) // 4
    *batch, m, n, k = map(f.size, numbers[:rank])
    rows = [numbers[start : start + rank + 1] for start in range(rank, len(numbers), rank + 1)]
    pointers = [f.address(array, row[0]) for array, row in zip(arrays, rows, strict=True)]
    out, left, right = steps = [[f.size(stride) * dtype.itemsize for stride in row[1:]] for row in rows]
    with contextlib.ExitStack() as loops:
        for axis, size in enumerate(batch):
            index = loops.enter_context(f.c.range(0, size))
            pointers = [pointer + index * step[axis] for pointer, step in zip(pointers, steps, strict=True)]
        ufuncs.call_loop(
            f.c,
            ufuncs.numpy_loop(f.c, np.matmul, [dtype] * 3),
            pointers=[*pointers[1:], pointers[0]],
            sizes=[1, m, k, n],
            steps=[0, 0, 0, left[-3], left[-1], right[-1], right[-2], out[-3], out[-2]],
        )


@lowers(lowered.SaveFlags)
def _save_flags(f: FunctionLowering, node: Node) -> None:
    for value in map(f.scalar, node.operands):  # Or LLVM might compute it after the flags have been read.
        for part in (value.real, value.imag) if value.dtype.kind == "c" else (value,):
            if part.dtype.char in "fd":
                fpflags.pin(f.c, part.raw)
    f.scalars[node.result] = f.lanes.wrap(fpflags.save(f.c).to(I64), np.int64)


@lowers(lowered.RestoreFlags)
def _restore_flags(f: FunctionLowering, node: Node) -> None:
    fpflags.restore(f.c, f.scalar(node.operands[0]).raw.to(I32))
