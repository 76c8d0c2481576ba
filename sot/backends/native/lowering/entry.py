"""The function that Python calls: it checks the inputs, runs the graph, and gives its results."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from sot import primitives as p
from sot.analysis.aliases import Aliases, exposed_by
from sot.backends.native import jit, kernels, sites
from sot.backends.native.lowering import checks
from sot.backends.native.lowering.control import write_region
from sot.backends.native.lowering.exits import table_of
from sot.backends.native.lowering.frames import Frame
from sot.backends.native.lowering.function import Function, Program, lowers
from sot.backends.native.lowering.memory import borrow
from sot.backends.native.lowering.metering import flush_plain_time
from sot.backends.native.support import buffers, emit, gil, objects
from sot.backends.native.support.code import Code, Expr, define
from sot.backends.native.support.emit import I64, NULL, PTR
from sot.ir.graph import Graph, Node, Value
from sot.ir.operands import arrays_of, base_of, dtype_of
from sot.ir.types import ArrayType, ScalarType
from sot.loopir.kernels import RunKernel
from sot.passes.short_axes import LEAST_ELEMENTS, LEAST_MODEST_ELEMENTS, MODEST_SIZES, SHORT_SIZES, InnerAxis
from sot.primitives import lowered

_MANY_NODES = 100


def entry_unit(graph: Graph, constants: sites.Constants, inputs_overlap: bool, inner_axes: list[InnerAxis]) -> jit.Unit:
    module, aliases, opt = jit.new_module("graph"), Aliases(graph, inputs_overlap), _effort(graph)
    kept = {array for node in graph.body.walk() for array in exposed_by(node)}
    tags = _alias_tags(module, graph, aliases) if opt is jit.Opt.FULL else {}
    with define(module, "entry", PTR, PTR, PTR, I64) as (c, (builtin_self, args, count)):
        f = Function(Program(module, constants, aliases, kept, tags), c)
        _read_inputs(f, graph, builtin_self, args, count)
        for axis in inner_axes:
            _divert_if_short(f, graph, axis, builtin_self, args, count)
        if not inputs_overlap:
            _divert_overlapping(f, graph, builtin_self, args, count)
        for node in graph.body.nodes:
            if isinstance(node.op, lowered.Assume):
                _divert_if_large(f, node, builtin_self, args, count)
        f.open(Frame(c, builtin_self))

        def finish() -> None:
            results = f.frame.finish(table_of(f, graph.body.results or ()))
            f.count_plain_time(f.size(graph.plain_time))
            flush_plain_time(f)
            c.ret(results)

        write_region(f, graph.body, finish)
        c.b.position_at_end(f.out_of_memory)
        gil.acquire_gil(c.b, f.arena)
        objects.raise_memory_error(c.b)
        c.b.branch(f.failure)
        c.b.position_at_end(f.failure)
        flush_plain_time(f)
        buffers.close_arena(c.b, f.arena)
        c.ret(c.null)
    return jit.Unit(module, opt)


def _is_slow(node: Node) -> bool:
    """Whether it takes so long that the code around it hardly matters."""
    if isinstance(node.op, RunKernel):
        return not kernels.is_tiny(node.op.kernel)
    return isinstance(node.op, p.CallOut | lowered.MatMulInto | lowered.Parallel | p.Loop)


def _effort(graph: Graph) -> jit.Opt:
    nodes = list(graph.body.walk())
    loops = [
        node
        for node in nodes
        if isinstance(node.op, p.Loop) or (isinstance(node.op, lowered.Parallel) and node.op.is_users)
    ]
    if any(not any(map(_is_slow, loop.body.nodes)) for loop in loops):
        return jit.Opt.FULL
    return jit.Opt.LIGHT if loops or len(nodes) < _MANY_NODES else jit.Opt.NONE


def _read_inputs(f: Function, graph: Graph, builtin_self: Expr, args: Expr, count: Expr) -> None:
    c, params = f.c, graph.body.params
    mismatch, resume = c.b.append_basic_block("mismatch"), c.b.block
    c.b.position_at_end(mismatch)
    c.ret(objects.incref(c.b, emit.symbol(c.b, "_Py_NotImplementedStruct")))
    c.b.position_at_end(resume)

    def require(condition: Expr) -> None:
        rest = c.b.append_basic_block()
        c.b.cbranch(condition, rest, mismatch)
        c.b.position_at_end(rest)

    require(count.eq(len(params)))
    given = {param: c.wrap(objects.argument(c.b, args, position)) for position, param in enumerate(params)}
    for param, obj in given.items():
        if isinstance(param.type, ScalarType):
            f.scalars[param] = checks.scalar(f.lanes, obj, param, require)
    memmap = c.wrap(objects.constant(c.b, builtin_self, sites.MEMMAP))
    for param, obj in given.items():
        if isinstance(param.type, ArrayType):
            require(checks.has_layout(c, obj, f.words(checks.array_words(param.type, f.size)), memmap))
        if not isinstance(param.type, ScalarType):
            borrow(f, param, obj)


def _divert_if_short(f: Function, graph: Graph, axis: InnerAxis, builtin_self: Expr, args: Expr, count: Expr) -> None:
    c = f.c
    size = c.wrap(f.scalars[graph.body.params[axis.position]].raw)
    is_short = (size >= SHORT_SIZES.start) & (size < MODEST_SIZES.stop)
    least = c.select(size < SHORT_SIZES.stop, LEAST_ELEMENTS, LEAST_MODEST_ELEMENTS)
    with c.when(is_short & (c.wrap(f.size(axis.elements)) >= least)):
        versions = objects.constant(c.b, builtin_self, sites.SHORT_AXES)
        c.ret(c.call("PyObject_Vectorcall", PTR, versions, args, count, NULL))


def _divert_overlapping(f: Function, graph: Graph, builtin_self: Expr, args: Expr, count: Expr) -> None:
    """The graph was optimised for inputs that do not overlap. Others go to code that was not."""
    c: Code = f.c
    written: list[tuple[Expr, int]] = []
    others: list[tuple[Expr, int]] = []
    for array in arrays_of(graph.body.params):
        (written if array in f.program.aliases.written else others).append((f.objects[array], dtype_of(array).itemsize))
    if written and len(written) + len(others) > 1:
        with c.when(checks.any_overlap(c, written, others), likely=False):
            careful = objects.constant(c.b, builtin_self, sites.OVERLAPPING)
            c.ret(c.call("PyObject_Vectorcall", PTR, careful, args, count, NULL))


def _divert_if_large(f: Function, assume: Node, builtin_self: Expr, args: Expr, count: Expr) -> None:
    """The graph spends memory to save time. Inputs that would make that too much go to code that does not."""
    for condition in assume.operands:
        with f.scope(), f.c.when(~f.truth(condition), likely=False):
            frugal = objects.constant(f.c.b, builtin_self, sites.FRUGAL)
            f.c.ret(f.c.call("PyObject_Vectorcall", PTR, frugal, args, count, NULL))


@lowers(lowered.Assume)
def _assume(f: Function, node: Node) -> None:
    """The entry has tested it already."""


def _alias_tags(module: ir.Module, graph: Graph, aliases: Aliases) -> dict[Value, Any]:
    """A type for LLVM's alias analysis, for each set of arrays that may share memory."""
    accessed = [
        array
        for node in graph.body.walk()
        if isinstance(node.op, p.Load | p.Store)
        for array in arrays_of(node.operands)
    ]
    origins = {base: aliases.origins(base) for base in map(base_of, accessed)}
    if aliases.inputs_overlap or any(aliases.is_foreign(each) for found in origins.values() for each in found):
        return {}
    classes: list[set[Value]] = []
    for found in origins.values():
        joined = found.union(*(each for each in classes if each & found))
        classes = [*(each for each in classes if not each & found), joined]
    root, tags = module.add_metadata(["arrays"]), {}
    for number, members in enumerate(classes):
        kind = module.add_metadata([f"array{number}", root, I64(0)])
        tag = module.add_metadata([kind, kind, I64(0)])
        tags.update({base: tag for base, found in origins.items() if found & members})
    return tags
