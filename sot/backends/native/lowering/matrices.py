"""Matrix products. The code that picks a routine is a library of its own, shared by all products of one form."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from sot.backends.native import jit, products
from sot.backends.native.lowering.function import Function, lowers
from sot.backends.native.lowering.memory import before_long_work, keeping_flags_if_quiet
from sot.backends.native.support.code import define
from sot.backends.native.support.emit import I1, I64, PTR
from sot.ir.graph import Node
from sot.ir.sizes import Size
from sot.ir.types import ArrayType, DType
from sot.passes.costs import node_work
from sot.passes.graphs import array_type
from sot.passes.kernels import Number, Parameter
from sot.passes.lowered import PRODUCT

Form = tuple[tuple[Number, ...], ...]
"""The sizes m, n and k, then those of the batch; and for each of the three arrays, its strides in the same order."""


def _strides(declared: ArrayType, batch_rank: int) -> list[Size]:
    own = [0 if size == 1 else stride for size, stride in zip(declared.shape[:-2], declared.strides, strict=False)]
    return [*declared.strides[-2:], *[0] * (batch_rank - len(own)), *own]


@lowers(PRODUCT)
def _product(f: Function, node: Node) -> None:
    out, left, right = map(array_type, node.operands)
    batch = out.shape[:-2]
    rows = [[*out.shape[-2:], left.shape[-1], *batch], *(_strides(each, len(batch)) for each in (out, left, right))]
    symbolic = list(dict.fromkeys(size for row in rows for size in row if not isinstance(size, int)))
    form = tuple(tuple(x if isinstance(x, int) else Parameter(symbolic.index(x)) for x in row) for row in rows)
    library = jit.load(f"product {out.dtype} {form}", lambda: _unit(out.dtype, form, len(symbolic)))
    function = library.declare(f.c.b.module, "product", ir.FunctionType(I1, [PTR] * 3 + [I64] * len(symbolic)))
    before_long_work(f, node_work(node))
    with keeping_flags_if_quiet(f, node):
        succeeded = f.c.call(function, I1, *map(f.address, node.operands), *map(f.size, symbolic))
    with f.c.when(~succeeded, likely=False):
        f.c.b.branch(f.out_of_memory)


def _unit(dtype: DType, form: Form, count: int) -> jit.Unit:
    module = jit.new_module("product")
    with define(module, "product", I1, *[PTR] * 3, *[I64] * count) as (c, arguments):
        rows: list[Any] = [[x if isinstance(x, int) else arguments[3 + x.position] for x in row] for row in form]
        (m, n, k, *batch), *strides = rows
        out, left, right = (
            products.Matrix(data, row, column, rest)
            for data, (row, column, *rest) in zip(arguments, strides, strict=False)
        )
        c.ret(products.matmul(c.b, dtype, out, left, right, m, n, k, batch))
    return jit.Unit(module, jit.Opt.LIGHT)
