"""The function that Python calls: it checks the inputs, runs the graph, and gives its results."""

from __future__ import annotations

from sot import primitives as p
from sot.analysis.aliases import Aliases, exposed_by
from sot.analysis.flags import can_flag
from sot.backends.native import jit, kernels
from sot.backends.native.assembler import I64, PTR, Code, Module, Register, define
from sot.backends.native.client import Variant
from sot.backends.native.constants import Constants
from sot.backends.native.lanes import Flags, is_native
from sot.backends.native.lowering import (
    checks,
)
from sot.backends.native.lowering.control import calls_python, holds_objects, write_region
from sot.backends.native.lowering.exits import table_of
from sot.backends.native.lowering.function import FunctionLowering, GraphLowering, lowers
from sot.backends.native.lowering.memory import borrow
from sot.backends.native.lowering.metering import flush_plain_time
from sot.backends.native.lowering.rowwise import has_routine
from sot.backends.native.lowering.subroutines import write_subroutine
from sot.backends.native.support import buffers, frames, inspection, objects
from sot.backends.native.support.frames import NativeFrame
from sot.ir.graph import Graph, Node, Value
from sot.ir.operands import arrays_of, base_of, dtype_of
from sot.ir.types import ArrayType, ScalarType
from sot.loopir.kernels import RunKernel
from sot.passes.pipeline import Goals, optimise
from sot.passes.short_axes import (
    LEAST_ELEMENTS,
    LEAST_MODEST_ELEMENTS,
    MODEST_SIZES,
    SHORT_SIZES,
    InnerAxis,
    inner_axes,
)
from sot.primitives import lowered
from sot.primitives.calls import subroutines_of

_MANY_NODES = 100
_MANY_OBJECT_OPS = 150  # LLVM can do little for these, and takes long over them.
_FOR_SUBROUTINES = Variant(inputs_overlap=True, is_frugal=True)


def optimised(graph: Graph, variant: Variant) -> Graph:
    goals = Goals(is_native, variant.inputs_overlap, variant.may_abandon, variant.is_frugal, has_routine)
    return optimise(graph, goals)


def kernel_units(graph: Graph) -> list[jit.Unit]:
    distinct = {node.op.kernel.key: node.op.kernel for node in graph.body.walk() if isinstance(node.op, RunKernel)}
    return [kernels.kernel_unit(each) for each in distinct.values() if not kernels.is_tiny(each)]


def entry_unit(graph: Graph, variant: Variant) -> tuple[jit.Unit, Constants]:
    module, ops = Module(), [node.op for node in graph.body.walk()]
    may_specialise = variant.may_specialise and any(isinstance(op, RunKernel | lowered.MatMulInto) for op in ops)
    axes = [axis for axis in inner_axes(graph) if axis.is_of_matrix] if may_specialise else []
    callees = {each: optimised(each.graph, _FOR_SUBROUTINES) for each in subroutines_of(graph)}
    constants, opt = Constants(has_short_axes=bool(axes)), _effort(graph, list(callees.values()))
    names = {each: f"_subroutine{number}" for number, each in enumerate(callees)}

    def lowering(graph: Graph, inputs_overlap: bool) -> GraphLowering:
        nodes, aliases = graph.body.walk(), Aliases(graph, inputs_overlap)
        kept = {array for node in nodes for array in exposed_by(node)}
        tags = _alias_tags(graph, aliases) if opt is jit.Opt.FULL else {}
        has_calls, holds_gil = any(isinstance(node.op, p.CallOut) for node in nodes), any(map(holds_objects, nodes))
        return GraphLowering(module, constants, aliases, kept, tags, has_calls, opt, holds_gil or bool(names), names)

    flagging = [node for each in callees.values() for node in each.body.walk() if can_flag(node)]
    for node in graph.body.walk() if flagging else ():
        if isinstance(node.op, p.Invoke):  # It answers for their warnings.
            node.sources = [source for each in flagging for source in each.origins]
    flags = Flags.GUARDED if any(map(can_flag, graph.body.walk())) else Flags.IGNORED
    for subroutine, callee in callees.items():
        write_subroutine(lowering(callee, True), names[subroutine], callee, flags)
    with define(module, "entry", PTR, PTR, PTR, I64) as (c, (builtin_self, args, count)):
        f = FunctionLowering(lowering(graph, variant.inputs_overlap), c)
        f.lanes = f.lanes.with_flags(flags)
        _read_inputs(f, graph, builtin_self, args, count)
        for axis in axes:
            _divert_if_short(f, graph, axis, builtin_self, args, count)
        if not variant.inputs_overlap:
            _divert_overlapping(f, graph, builtin_self, args, count)
        for node in graph.body.nodes:
            if isinstance(node.op, lowered.Assume):
                _divert_if_large(f, node, builtin_self, args, count)
        f.open(NativeFrame(c, builtin_self))

        def finish() -> None:
            results = f.frame.finish(table_of(f, graph.body.results or ()))
            f.references.release_all()
            f.count_plain_time(f.size(graph.plain_time))
            flush_plain_time(f)
            c.ret(results)

        write_region(f, graph.body, finish)
        f.write_failure()
        flush_plain_time(f)
        buffers.close_arena(c, f.arena)
        c.ret(c.null)
    return jit.Unit(module, opt), constants


def _is_slow(node: Node) -> bool:
    """Whether it takes so long that the code around it hardly matters."""
    if isinstance(node.op, RunKernel):
        return not kernels.is_tiny(node.op.kernel)
    return calls_python(node) or isinstance(node.op, lowered.MatMulInto | lowered.Parallel | p.Loop)


def _effort(graph: Graph, callees: list[Graph]) -> jit.Opt:
    nodes = [node for each in (graph, *callees) for node in each.body.walk()]
    if sum(isinstance(node.op, p.ObjectOp) for node in nodes) > _MANY_OBJECT_OPS:
        return jit.Opt.LIGHT
    loops = [
        node
        for node in nodes
        if isinstance(node.op, p.Loop) or (isinstance(node.op, lowered.Parallel) and node.op.is_users)
    ]
    bodies = [*(loop.body for loop in loops), *(each.body for each in callees)]
    if any(not any(map(_is_slow, body.nodes)) for body in bodies):
        return jit.Opt.FULL
    return jit.Opt.LIGHT if bodies or len(nodes) < _MANY_NODES else jit.Opt.NONE


def _read_inputs(f: FunctionLowering, graph: Graph, builtin_self: Register, args: Register, count: Register) -> None:
    c, params = f.c, graph.body.params
    with c.aside() as mismatch:
        c.ret(objects.incref(c, c.symbol("_Py_NotImplementedStruct")))
    c.require(count.eq(len(params)), mismatch)
    given = {param: (args + 8 * position).load(PTR) for position, param in enumerate(params)}
    for param, obj in given.items():
        if isinstance(param.type, ScalarType):
            f.scalars[param] = checks.scalar(f.lanes, obj, param, mismatch)
    memmap = objects.tuple_item(builtin_self, frames.MEMMAP)
    for param, obj in given.items():
        if isinstance(param.type, ArrayType):
            expected = f.words(checks.array_words(param.type, f.size, is_exact=True))
            c.require(inspection.has_layout(c, obj, expected, memmap), mismatch)
        if not isinstance(param.type, ScalarType):
            borrow(f, param, obj)


def _divert_if_short(
    f: FunctionLowering, graph: Graph, axis: InnerAxis, builtin_self: Register, args: Register, count: Register
) -> None:
    c = f.c
    size = f.scalars[graph.body.params[axis.position]].raw
    is_short = (size >= SHORT_SIZES.start) & (size < MODEST_SIZES.stop)
    least = c.select(size < SHORT_SIZES.stop, LEAST_ELEMENTS, LEAST_MODEST_ELEMENTS)
    with c.when(is_short & (c.wrap(f.size(axis.elements)) >= least)):
        versions = objects.tuple_item(builtin_self, frames.SHORT_AXES)
        c.ret(c.call("PyObject_Vectorcall", PTR, versions, args, count, c.null))


def _divert_overlapping(
    f: FunctionLowering, graph: Graph, builtin_self: Register, args: Register, count: Register
) -> None:
    """The graph was optimised for inputs that do not overlap. Others go to code that was not."""
    c: Code = f.c
    written: list[tuple[Register, int]] = []
    others: list[tuple[Register, int]] = []
    for array in arrays_of(graph.body.params):
        (written if array in f.program.aliases.written else others).append((f.objects[array], dtype_of(array).itemsize))
    if written and len(written) + len(others) > 1:
        with c.when(inspection.any_overlap(c, written, others), likely=False):
            careful = objects.tuple_item(builtin_self, frames.OVERLAPPING)
            c.ret(c.call("PyObject_Vectorcall", PTR, careful, args, count, c.null))


def _divert_if_large(
    f: FunctionLowering, assume: Node, builtin_self: Register, args: Register, count: Register
) -> None:
    """The graph spends memory to save time. Inputs that would make that too much go to code that does not."""
    for condition in assume.operands:
        with f.scope(), f.c.when(~f.truth(condition), likely=False):
            frugal = objects.tuple_item(builtin_self, frames.FRUGAL)
            f.c.ret(f.c.call("PyObject_Vectorcall", PTR, frugal, args, count, f.c.null))


@lowers(lowered.Assume)
def _assume(f: FunctionLowering, node: Node) -> None:
    """The entry has tested it already."""


def _alias_tags(graph: Graph, aliases: Aliases) -> dict[Value, str]:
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
    tags: dict[Value, str] = {}
    for number, members in enumerate(classes):
        kind = f'!{{!"array{number}", !{{!"arrays"}}, i64 0}}'
        tag = f", !tbaa !{{{kind}, {kind}, i64 0}}"
        tags.update({base: tag for base, found in origins.items() if found & members})
    return tags
