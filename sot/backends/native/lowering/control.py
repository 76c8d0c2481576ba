"""Regions, branches, loops and polls, and the release of memory after its last use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from sot import preemption
from sot import primitives as p
from sot.analysis.flags import can_flag
from sot.backends.native.assembler import PTR, Block, Phi, Register, Type
from sot.backends.native.lanes import Flags, register_type, settled
from sot.backends.native.lowering.borrowing import borrowed_in
from sot.backends.native.lowering.exits import leave, leave_if
from sot.backends.native.lowering.function import FunctionLowering, lowering_of, lowers
from sot.backends.native.lowering.metering import Watch
from sot.backends.native.lowering.muting import muted_if_due
from sot.backends.native.support import buffers, fpflags, gil, objects
from sot.backends.native.support.frames import UNWATCHED
from sot.ir.graph import Node, Operand, Region, Value
from sot.ir.operands import is_view, values_of, viewed
from sot.ir.types import OBJECT, ArrayType, ScalarType
from sot.loopir.costs import CYCLE
from sot.primitives import lowered

_WORK_PER_POLL = 500_000 * CYCLE
_WORK_PER_TRIP = 30 * CYCLE

Edge = tuple[Block, list[Register]]


def _with_bases(values: Iterable[Value]) -> Iterator[Value]:
    for value in values:
        yield value
        while is_view(value.node):
            value = viewed(value.node)
            yield value


def calls_python(node: Node) -> bool:
    return isinstance(node.op, p.CallOut) and not isinstance(node.op, p.Intrinsic | p.Invoke)


def holds_objects(node: Node) -> bool:
    return isinstance(node.op, p.Intrinsic | p.Invoke) or any(result.type == OBJECT for result in node.results)


def _used_inside(node: Node) -> Iterator[Value]:
    for region in node.regions:
        yield from _with_bases(values_of(region.results or ()))
        yield from _with_bases(value for inner in region.walk() for value in inner.uses())


def _release(f: FunctionLowering, values: Iterable[Value]) -> None:
    for value in values:
        if value in f.owners and value not in f.objects:
            buffers.release(f.c, f.arena, f.owners[value])
        f.references.release(value)


def _last_uses(region: Region, inherited: Sequence[Value]) -> dict[int, list[Value]]:
    """The region's own arrays and objects, by the position after which they are no longer needed."""
    last_use = {param: -1 for param in (*region.params, *inherited) if not isinstance(param.type, ScalarType)}
    for position, node in enumerate(region.nodes):
        last_use.update((v, position) for v in (*_with_bases(node.uses()), *_used_inside(node)) if v in last_use)
        last_use.update((result, position) for result in node.results if not isinstance(result.type, ScalarType))
    last_use.update((v, len(region.nodes)) for v in _with_bases(values_of(region.results or ())) if v in last_use)
    dying: dict[int, list[Value]] = {}
    for value, position in last_use.items():
        dying.setdefault(position, []).append(value)
    return dying


def write_region(
    f: FunctionLowering,
    region: Region,
    end: Callable[[], Any],
    is_loop_body: bool = False,
    watch: Watch | None = None,
    inherited: Sequence[Value] = (),
) -> Any:
    """Gives what `end` does, which runs while the results are still held. None if control never gets there.

    The region releases the `inherited` values as if they were its own.
    """
    dying = _last_uses(region, inherited)
    borrowed, lent_until, waiting = borrowed_in(region, dying), -1, list[Value]()
    f.references.borrowed.update(borrowed)
    _release(f, dying.get(-1, ()))
    varying = set(region.params if is_loop_body else ())
    for position, node in enumerate(region.nodes):
        preemption.check()
        # Arithmetic that depends on the trip cannot be moved to where it might not run, so it needs no guarding.
        is_varying = is_loop_body and (isinstance(node.op, p.Load) or not varying.isdisjoint(node.uses()))
        varying.update(node.results if is_varying else ())
        if f.lanes.flags is not Flags.IGNORED:
            f.lanes = f.lanes.with_flags(Flags.WATCHED if is_varying and not node.op.effects.writes else Flags.GUARDED)
        dead = dying.get(position, [])
        if not f.in_loop and not f.is_worker:
            _name_site(f, node)
        if watch is not None:
            watch.at(node)
        if isinstance(node.op, p.Loop):
            with muted_if_due(f, node):
                dead = _write_loop(f, node, dead)
        elif isinstance(node.op, p.If):
            dead = _write_branch(f, node, dead)
        else:
            lowering_of(type(node.op))(f, node)
        if f.c.block.is_terminated:
            return None
        if f.may_lack_gil and f.program.holds_gil and (f.needs_gil or not f.in_loop):
            gil.acquire_gil(f.c, f.arena)
            f.may_lack_gil = False
        lent_until = max([lent_until, *(borrowed.get(result, -1) for result in node.results)])
        waiting += [value for value in dead if value.type == OBJECT]  # One may hold what is borrowed.
        _release(f, (value for value in dead if value.type != OBJECT))
        while waiting and position >= lent_until:
            f.references.release(waiting.pop())
    if region.results is None:
        f.c.terminate()
        return None
    outcome = end()
    if not f.c.block.is_terminated:
        _release(f, [*waiting, *dying.get(len(region.nodes), ())])
    return outcome


def _name_site(f: FunctionLowering, node: Node) -> None:
    if isinstance(node.op, p.If) or not any(map(can_flag, node.walk())):
        return
    if f.site and node.sources and f.site.sources == node.sources:
        return  # Entering would collect the flags that a recheck may yet take back.
    is_scalar = isinstance(node.op, p.Elementwise)
    if not (is_scalar and f.site and isinstance(f.site.op, p.Elementwise) and f.site.location == node.location):
        f.frame.enter(f.program.constants.site(node))
        f.site = node


def _passed(f: FunctionLowering, operands: Sequence[Operand], declared: Sequence[Value]) -> list[Register]:
    """The registers that carry the operands to a join. Each owner has one more reference."""
    registers: list[Register] = []
    for operand, value in zip(operands, declared, strict=True):
        if isinstance(value.type, ScalarType):
            registers.append(f.scalar(operand).raw)
            continue
        if value.type == OBJECT:
            registers.append(objects.retain(f.c, f.object_of(operand)))
        elif isinstance(operand, Value):
            buffers.retain(f.c, f.owners[operand])
            registers += [f.address(operand), f.owners[operand]]
        else:
            registers += [f.c.null, f.c.null]
    return registers


def _join(f: FunctionLowering, values: Sequence[Value]) -> list[Phi]:
    phis: list[Phi] = []

    def phi(type_: Type) -> Register:
        phis.append(Phi(f.c, type_))
        return phis[-1].value

    for value in values:
        if isinstance(value.type, ScalarType):
            f.scalars[value] = f.lanes.wrap(phi(register_type(value.type.dtype)), value.type.dtype)
            continue
        if isinstance(value.type, ArrayType):
            f.data[value], f.owners[value] = phi(PTR), phi(PTR)
        else:
            f.references.pointers[value] = phi(PTR)
    for value in values:
        if value.type == OBJECT:
            f.references.own(value, f.references.pointers[value])
    return phis


def _connect(phis: Sequence[Phi], edges: Iterable[Edge]) -> None:
    for block, registers in edges:
        for phi, register in zip(phis, registers, strict=True):
            phi.edges.append((register, block))


def _write_branch(f: FunctionLowering, node: Node, dead: list[Value]) -> list[Value]:
    """Each arm releases the dying values when it is done with them. Gives those that are still to be released."""
    inherited = [value for value in dead if value not in node.results and value.type != OBJECT]
    c, edges = f.c, []
    then, otherwise, join = (c.new_block() for _ in range(3))
    odds = (1, 99) if node.then.results is None else (99, 1) if node.otherwise.results is None else None
    c.branch(f.truth(node.operands[0]), then, otherwise, odds)
    for start, arm in zip((then, otherwise), node.regions, strict=True):
        c.block = start
        f.site = None
        with f.scope():
            registers = write_region(f, arm, lambda arm=arm: _passed(f, arm.results, node.results), inherited=inherited)  # type: ignore[misc]
        if registers is not None:
            edges.append((c.block, registers))
            c.jump(join)
    c.block = join
    f.site = None
    if edges:
        _connect(_join(f, node.results), edges)
        f.scalars.update({value: settled(f.scalars[value]) for value in node.results if value in f.scalars})
    else:
        c.terminate()
    return [value for value in dead if value not in inherited]


def _write_loop(f: FunctionLowering, node: Node, dead: list[Value]) -> list[Value]:
    """Gives those of the dying values that are still to be released."""
    c, body = f.c, node.body
    trip, *carried = body.params
    initial = _passed(f, node.initial, carried)
    held = {*_used_inside(node), *node.results}
    _release(f, (value for value in dead if value not in held))
    outer = f.in_loop, f.budget, f.lanes
    watch = Watch(f, node) if not f.in_loop and any(map(calls_python, node.walk())) else None
    _enter_loop(f, node)
    count = c.wrap(f.size(node.operands[0])) if isinstance(node.op, p.For) else None
    assert isinstance(node.op, p.Loop)
    trip_time = f.size(node.op.plain_time)
    head, done = c.new_block(), c.new_block()
    before, exits = c.block, []
    if count is None:
        c.jump(head)
    else:
        c.branch(count > 0, head, done)
        exits.append((before, initial))
    c.block = head

    def end() -> tuple[Register, list[Register]]:
        assert body.results is not None
        return f.truth(body.results[0]), _passed(f, body.results[1:], carried)

    with f.scope():
        phis = _join(f, body.params)
        _connect(phis, [(before, [c.wrap(0), *initial])])
        ending = write_region(f, body, end, is_loop_body=True, watch=watch)
    if ending is not None:
        again, registers = ending
        f.count_plain_time(trip_time)
        following = c.binary("add nuw nsw", f.scalars[trip].raw, 1)
        _connect(phis, [(c.block, [following, *registers])])
        exits.append((c.block, registers))
        c.branch(again if count is None else again & (following < count), head, done)
    f.in_loop, f.budget, f.lanes = outer
    c.block = done
    if not exits:
        c.terminate()
        return []
    _connect(_join(f, node.results), exits)
    if not f.in_loop and not f.is_worker:
        _pin_floats(f, node.results)
    return [value for value in dead if value in held]


def _enter_loop(f: FunctionLowering, node: Node) -> None:
    if not f.in_loop and not f.is_worker and not any(map(can_flag, node.walk())):
        f.frame.enter(UNWATCHED)
        f.site, f.lanes = None, f.lanes.with_flags(Flags.IGNORED)
    if not f.in_loop:
        f.needs_gil = any(isinstance(inner.op, p.CallOut) or holds_objects(inner) for inner in node.walk())
    f.in_loop = True
    if isinstance(node.op, p.For) and node.op.trip_work is not None:
        f.spend(node.count * min(node.op.trip_work, _WORK_PER_POLL))
        f.budget = None
    elif f.budget is None and not f.is_worker:
        f.budget = f.c.variable(_WORK_PER_POLL)


def _pin_floats(f: FunctionLowering, values: Sequence[Value]) -> None:
    """Keep LLVM from finishing a loop's arithmetic after its flags have been read."""
    for value in values:
        if isinstance(value.type, ScalarType) and value.type.dtype.char in "fd":
            f.scalars[value] = f.lanes.wrap(fpflags.pin(f.c, f.scalars[value].raw), value.type.dtype)


@lowers(lowered.CountPlainTime)
def _count_plain_time(f: FunctionLowering, node: Node) -> None:
    f.count_plain_time(f.size(node.operands[0]))


@lowers(p.Check)
def _check(f: FunctionLowering, node: Node) -> None:
    leave_if(f, ~f.truth(node.operands[0]), node)


@lowers(p.Exit)
def _exit(f: FunctionLowering, node: Node) -> None:
    leave(f, node)


@lowers(p.Poll)
def poll(f: FunctionLowering, node: Node) -> None:
    if f.budget is None:
        return
    f.spend(_WORK_PER_TRIP)
    budget = f.budget.get()
    # An overflow in the estimates must not put the next poll off.
    with f.c.when(f.c.compare(">", budget, _WORK_PER_POLL, "u"), likely=False):
        f.budget.set(_WORK_PER_POLL)
        leave_if(f, gil.poll_signals(f.c, f.arena), node)
        if not f.needs_gil:
            f.release_gil()
