"""Which simulated objects become real because control flow cannot keep track of them, or because of aliases."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from guards import ConstTracker, GetAttrTracker, Guard, GuardKind, Predicate, Tracker
from sot import primitives as p
from sot.ir.graph import Held, Node, Region
from sot.primitives import objects
from sot.variables.base import Mutable
from sot.variables.exceptions import NeedsReal, NeedsSplit, Restart, unsupported
from sot.variables.kinds import boxing
from sot.variables.kinds.instances import INSTANCE_DICT, ObjectVariable
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.state import sampling
from sot.variables.state.forms import Forms
from sot.variables.state.trace import Trace

NO_SURPRISES = Predicate(GuardKind.STATE, "not {surprises}", "the objects hold only the kinds of value that were seen")


def make_real(trace: Trace, owners: Iterable[Mutable], since: int) -> list[RealVariable]:
    """Those that exist here. One that is made later than `since` is real from the start in the next attempt."""
    owners = list(owners)
    young = {owner.origin for owner in owners if owner.born > since and owner.origin not in (None, INSTANCE_DICT)}
    able = [owner for owner in owners if owner.born < since and boxing.can_be_real(trace, owner)]
    _restart_if_new(trace, [owner.tracker for owner in able if owner.tracker])
    try:
        made = [boxing.make_real(trace, each) for each in able if not each.tracker and boxing.can_be_real(trace, each)]
    except (NeedsReal, NeedsSplit) as needed:  # What one of them holds differs between the paths that led here.
        known = len(trace.speculation.real_origins)
        expect_real(trace, [*able, needed.owner] if isinstance(needed, NeedsReal) else able)
        if len(trace.speculation.real_origins) > known:
            raise Restart from None
        raise unsupported("an object whose contents depend on data is needed as a real one") from None
    if not made and not young <= trace.speculation.real_origins:
        trace.speculation.real_origins |= young
        raise Restart
    return made


def expect_real(trace: Trace, owners: Iterable[Mutable]) -> None:
    """From now on, objects that are made where these were are real from the start."""
    trace.speculation.real_origins.update({owner.origin for owner in owners} - {None, INSTANCE_DICT})


def _restart_if_new(trace: Trace, trackers: Sequence[Tracker]) -> None:
    if not trace.forms.real.issuperset(trackers):
        trace.forms.real.update(trackers)
        raise Restart


def _is_written(trace: Trace, owner: Mutable) -> bool:
    attributes = (
        object.__getattribute__(owner.value, "__dict__")
        if type(owner) is ObjectVariable and owner.cls.__dictoffset__
        else None
    )
    return owner in trace.heap.written or trace.heap.tracked.get(id(attributes)) in trace.heap.written


def _may_hold_real_fields(trace: Trace, owner: Mutable) -> bool:
    """Whether it may be what `vars` gave for a real instance, with a name that one side changes and the other uses."""
    if not isinstance(owner, DictVariable) or owner.cls is not dict or not boxing.can_be_real(trace, owner):
        return False
    log = trace.objects
    names = log.fields_set | log.fields_read if owner in trace.heap.written else log.fields_set
    return not names.isdisjoint(owner.names_asked_for)


def _holds_attributes(owner: Mutable) -> bool:
    """Whether it is the `__dict__` of a simulated instance. A module is a constant."""
    holder = owner.tracker and _holder_of(owner.tracker)
    return owner.cls is dict and holder is not owner.tracker and not isinstance(holder, ConstTracker)


def _holder_of(tracker: Tracker) -> Tracker:
    """A `__dict__` becomes real with its object."""
    is_attributes = isinstance(tracker, GetAttrTracker) and tracker.name == INSTANCE_DICT
    return holder if is_attributes and isinstance(holder := tracker.inputs[0], Tracker) else tracker


def settle_aliases(trace: Trace, regions: Sequence[Region]) -> None:
    """An object from outside that is simulated might also be reached at run time, and a change would then be missed.

    Such an instance is made real. A container seldom is reached in both ways, so it is enough to check for that.
    """
    log = trace.objects
    reached = log.loaded | {
        id(each.cls) for same in log.inputs.values() for each in same if not sampling.is_container_class(each.cls)
    }
    due = [owner for owner in log.views if owner in trace.heap.written]
    due += [owner for owner in trace.heap.tracked.values() if _may_hold_real_fields(trace, owner)]
    shadowed: dict[int, list[Mutable]] = {}
    for owner in list(trace.heap.tracked.values()):
        if id(owner.cls) not in reached or not (boxing.can_be_real(trace, owner) or _holds_attributes(owner)):
            continue
        if not (is_written := _is_written(trace, owner)) and id(owner.cls) not in log.changed:
            continue
        if (
            not sampling.is_container_class(owner.cls)
            or id(owner.value) in log.escaped
            or (is_written and log.read_whole)
        ):
            due.append(owner)
        else:
            shadowed.setdefault(id(owner.cls), []).append(owner)
    _restart_if_new(trace, [_holder_of(owner.tracker) for owner in due if owner.tracker])
    if log.is_outdated:
        raise Restart
    if log.relied_on:
        trace.guards.add(Guard(NO_SURPRISES, surprises=trace.forms.surprises))
    for region in regions if log.loaded else ():
        _complete_checks(trace, region, shadowed)


def _complete_checks(trace: Trace, region: Region, shadowed: dict[int, list[Mutable]]) -> None:
    kept: list[Node] = []
    for node in region.nodes:
        for inner in node.regions:
            _complete_checks(trace, inner, shadowed)
        if not (isinstance(node.op, p.ObjectOp) and node.op.function is objects.check_apart):
            kept.append(node)
        elif isinstance(cls := node.operands[1], Held) and (owners := shadowed.get(id(cls.value))):
            trackers = [owner.tracker for owner in owners if owner.tracker]
            inputs = [trace.inputs.object(tracker, None) for tracker in trackers]
            node.operands = node.operands[0], Held(functools.partial(_report_alias, trace.forms, trackers)), *inputs
            kept.append(node)
    region.nodes = kept


def _report_alias(forms: Forms, trackers: Sequence[Tracker], value: object) -> None:
    forms.surprises.append(functools.partial(forms.real.update, [*map(_holder_of, trackers)]))
