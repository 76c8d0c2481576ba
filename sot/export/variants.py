"""The graphs to export: one for each way that the sizes lead the code, each free of what ONNX cannot do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from guards import GuardKind, StringifyExpression
from sot import primitives as p
from sot.annotations.sources import underlying
from sot.executor import ExitKind, ExitState
from sot.export.errors import ExportError
from sot.export.sharing import check_writes
from sot.ir.graph import Location, Node, Region, values_in
from sot.ir.types import OBJECT
from sot.nn import Layer
from sot.runtime.api import undecorated
from sot.runtime.declarations import Declaration, frozen
from sot.runtime.dispatch.ahead import MOST_VARIANTS, always_raises, location_of
from sot.runtime.outlines import Outline, outlines
from sot.variables.exceptions import Abandon


def home_of(target: object) -> Location | None:
    function, _ = underlying(target)
    return function and Location(function.__code__.co_filename, function.__code__.co_firstlineno, function.__name__)


def variants_of(fn: Callable[..., Any], input_spec: Sequence[object] | None) -> list[Outline]:
    target, options = undecorated(fn)
    if options.input_spec is None and isinstance(target, Layer):
        options = undecorated(target.forward)[1]
    entries = options.input_spec if input_spec is None else frozen(input_spec)
    declaration = Declaration.of_signature(target) if entries is None else Declaration.of_specs(target, entries)
    home = home_of(target)
    found: list[Outline] = []
    raising: list[Outline] = []
    try:
        for outline in outlines(target, declaration):
            if always_raises(outline.captured):
                raising.append(outline)
                continue
            _check(outline, home)
            found.append(outline)
            if len(found) > MOST_VARIANTS:
                raise ExportError("the code takes another form for each size of an open axis: declare that size", home)
    except Abandon as abandoned:
        raise ExportError(abandoned.cause.reason, abandoned.cause.where or home) from None
    if not found:
        raise ExportError("this raises or warns for arguments that fit the specs", raising[0].last_line)
    return found


def _check(outline: Outline, home: Location | None) -> None:
    graph = outline.captured.graph
    _drop_error_paths(graph.body)
    for node in graph.body.walk():
        if isinstance(node.op, p.CallOut):
            raise ExportError(f"`{node.op.callee}` is a call-out to Python", node.location or home)
    _check_exit(outline.captured.ending)
    check_writes(graph)
    if outline.change:
        raise ExportError("this changes an object from outside the function, and a model has no state", outline.change)
    _check_nothing_is_pinned(outline, home)


def _drop_error_paths(region: Region) -> None:
    """A model only fails where Python raises, so it needs nothing that leads up to that, such as the message."""
    for node in region.nodes:
        if isinstance(node.op, p.Exit) and node.snapshot:
            _check_exit(node.snapshot.state)
        for inner in node.regions:
            _drop_error_paths(inner)
            if inner.results is None:
                last = [each for each in inner.walk() if isinstance(each.op, p.Exit)][-1:]
                inner.nodes = last or inner.nodes
    region.nodes = [node for node in region.nodes if not _makes_only_objects(node)]


def _makes_only_objects(node: Node) -> bool:
    """Such as a formatted string. Any real use of it is refused where it is used."""
    return isinstance(node.op, p.CallOut) and not node.has_effect and {value.type for value in node.results} == {OBJECT}


def _check_exit(exit: object) -> None:
    if isinstance(exit, ExitState) and exit.kind is not ExitKind.SIDE:
        reason = f"graph break: {exit.cause.reason}" if exit.cause else "graph break"
        raise ExportError(reason, location_of(exit))


def _parts(expression: StringifyExpression) -> Iterator[StringifyExpression]:
    yield expression
    for inner in expression.inputs:
        yield from _parts(inner)


def _check_nothing_is_pinned(outline: Outline, home: Location | None) -> None:
    """A guard on the value of an input means that the graph is right for the stand-in alone."""
    subject = outline.subject
    inputs = {
        tracker: argument.describe(path)
        for argument, path, _ in subject.declaration.leaves()
        for tracker in subject.trackers(argument, path)
    }
    captured, kinds = outline.captured, (GuardKind.VALUE, GuardKind.IDENTITY)
    pinned: list[Any] = [part for guard in captured.guards if guard.kind in kinds for part in _parts(guard)]
    trackers = dict(zip(captured.graph.body.params, captured.inputs, strict=True))
    for fact in captured.graph.facts:
        if fact.relation == "==" and len(symbols := set(values_in(fact))) == 1:
            pinned.append(trackers.get(symbols.pop()))
    for part in filter(inputs.__contains__, pinned):
        reason = f"the graph depends on the value or the size of `{inputs[part]}`"
        raise ExportError(f"{reason}: put a value or a size for it in input_spec", home)
