"""`zip`, `enumerate`, `map` and `filter`: iterators that draw on other iterators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from sot.ir.errors import WouldRaise
from sot.ir.sizes import Size, equal, less
from sot.variables import polyfills
from sot.variables.base import EXHAUSTED, Mutable, Slots, Variable
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds.iterators import IteratorVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import (
    FALSE,
    TRUE,
    ZERO,
    ArrayVariable,
    from_operand,
)
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.conversions import index_of
from sot.variables.semantics.dispatcher import handles
from sot.variables.semantics.iterables import advance, stand_in, unless_exhausted
from sot.variables.state.trace import Trace


class WrappingIterator(IteratorVariable):
    """Takes one item from each of the iterators in its slot `sources`."""

    def sources(self, trace: Trace) -> list[Variable]:
        sources = trace.read(self, "sources")
        assert isinstance(sources, TupleVariable)
        return [trace.resolve(source) for source in sources.children]

    def _countable(self, trace: Trace) -> list[IteratorVariable]:
        """The sources, if nothing else can advance them."""
        sources = [source for source in self.sources(trace) if isinstance(source, IteratorVariable)]
        return sources if trace.read(self, "owns_sources") is TRUE else []

    def remaining(self, trace: Trace) -> Size | None:
        least: Size | None = None
        for source in self._countable(trace):
            count = source.remaining(trace)
            if count is None:
                return None
            if least is not None and trace.read(self, "strict") is TRUE:
                trace.builder.require(equal(count, least))
            least = count if least is None else trace.builder.minimum(least, count)
        return least

    def yields_data(self, trace: Trace) -> bool:
        sources = self._countable(trace)
        return bool(sources) and all(source.yields_data(trace) for source in sources)

    def parts(self, trace: Trace) -> list[IteratorVariable]:
        return [self, *(part for source in self._countable(trace) for part in source.parts(trace))]

    def reborn(self, trace: Trace) -> Self:
        made = super().reborn(trace)
        if sources := self._countable(trace):
            trace.heap.write(made, "sources", TupleVariable([source.reborn(trace) for source in sources]))
        return made

    def containers(self, trace: Trace) -> list[Mutable]:
        return [each for source in self._countable(trace) for each in source.containers(trace)]

    def skip(self, trace: Trace, count: Size) -> None:
        for source in self._countable(trace):
            source.skip(trace, count)

    def finish(self, trace: Trace) -> Variable:
        """The first source that has no item is exhausted too. Only a name can bring the iterator back to ask again."""
        sources = self._countable(trace) if trace.interpreter.is_named(self) else []

        def finish_from(position: int) -> Variable:
            source = sources[position]
            if source is sources[-1] or (remaining := source.remaining(trace)) is None:
                return source.finish(trace)
            return trace.interpreter.branch(
                less(0, remaining), lambda: finish_from(position + 1), lambda: source.finish(trace)
            )

        return finish_from(0) if sources else EXHAUSTED

    def combine(self, trace: Trace, items: list[Variable]) -> Variable:
        raise NotImplementedError

    def take(self, trace: Trace) -> Variable:
        return self.combine(trace, [source.take(trace) for source in self._countable(trace)])

    def next(self, trace: Trace) -> Variable:
        if self.remaining(trace) is not None:
            return super().next(trace)
        sources = self.sources(trace)

        def gather(items: list[Variable]) -> Variable:
            if len(items) == len(sources):
                return self.combine(trace, items)
            item = advance(trace, sources[len(items)])
            return unless_exhausted(trace, item, lambda item: gather([*items, item]), lambda: stop(len(items)))

        def stop(position: int) -> Variable:
            others = sources[1:] if trace.read(self, "strict") is TRUE else []
            if others and (position or any(trace.resolve(advance(trace, other)) is not EXHAUSTED for other in others)):
                raise WouldRaise
            return EXHAUSTED

        return gather([]) if sources else EXHAUSTED

    def _source_cursors(self, out: Rebuilder, slots: Slots) -> list[Term] | None:
        sources = slots["sources"]
        assert isinstance(sources, TupleVariable)
        if slots["owns_sources"] is not TRUE or slots.get("strict") is TRUE:
            return None
        fields = [
            source.cursor(out, out.objects[source]) if isinstance(source, IteratorVariable) else None
            for source in sources.children
        ]
        return None if None in fields else [field for field in fields if field is not None]


class ZipIterator(WrappingIterator):
    def combine(self, trace: Trace, items: list[Variable]) -> Variable:
        return TupleVariable(items)

    def cursor(self, out: Rebuilder, slots: Slots) -> Term | None:
        sources = self._source_cursors(out, slots)
        return out.display(tuple, [out.constant("zip"), *sources]) if sources else None

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        strict = out.constant(slots.get("strict") is TRUE)
        return out.call(zip, out.unpacked(out.build(slots["sources"])), strict=strict)


class EnumerateIterator(WrappingIterator):
    """Its slot `position` holds the next number."""

    def skip(self, trace: Trace, count: Size) -> None:
        super().skip(trace, count)
        IteratorVariable.skip(self, trace, count)

    def combine(self, trace: Trace, items: list[Variable]) -> Variable:
        number = trace.read(self, "position")
        IteratorVariable.skip(self, trace, 1)
        return TupleVariable([number, *items])

    def cursor(self, out: Rebuilder, slots: Slots) -> Term | None:
        source = self._source_cursors(out, slots)
        fields = source and [out.constant("enumerate"), *source, out.build(slots["position"])]
        return out.display(tuple, fields) if fields else None

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.call(enumerate, out.unpacked(out.build(slots["sources"])), out.build(slots["position"]))


class MapIterator(WrappingIterator):
    def combine(self, trace: Trace, items: list[Variable]) -> Variable:
        return trace.call(trace.read(self, "function"), items)

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.call(map, out.build(slots["function"]), out.unpacked(out.build(slots["sources"])))


def _wrapping(trace: Trace, kind: Any, cls: type, iterables: Sequence[Variable], **slots: Variable) -> Variable:
    iterables = [trace.resolve(each) for each in iterables]
    sources = [trace.resolve(trace.apply(iter, each)) for each in iterables]
    parts = [part for source in sources if isinstance(source, IteratorVariable) for part in source.parts(trace)]
    is_countable = all(isinstance(source, IteratorVariable) for source in sources) and len(set(parts)) == len(parts)
    if len(sources) > 1 and any(isinstance(part, MapIterator) for part in parts):
        is_countable = False  # Its function is called once more if a later source is shorter.
    is_shared = any(isinstance(each, IteratorVariable) and trace.interpreter.is_referenced(each) for each in iterables)
    is_made_here = all(is_builtin_class(each.cls) or isinstance(each, ArrayVariable) for each in iterables)
    owns = TRUE if is_countable and is_made_here and not is_shared else FALSE
    made: Variable = kind.new(trace, cls, sources=TupleVariable(sources), owns_sources=owns, **slots)
    return made


@handles(zip)
def zipped(trace: Trace, /, *iterables: Variable, strict: Variable = FALSE) -> Variable:
    return _wrapping(
        trace, ZipIterator, zip, iterables, strict=TRUE if as_constant(trace, strict, "`strict`") else FALSE
    )


@handles(enumerate)
def enumerated(trace: Trace, /, iterable: Variable, start: Variable = ZERO) -> Variable:
    return _wrapping(trace, EnumerateIterator, enumerate, [iterable], position=from_operand(index_of(trace, start)))


@handles(map)
def mapped(trace: Trace, function: Variable, first: Variable, /, *rest: Variable) -> Variable:
    return _wrapping(trace, MapIterator, map, [first, *rest], function=function)


@handles(filter)
def filtered(trace: Trace, function: Variable, iterable: Variable, /) -> Variable:
    return stand_in(trace, filter, polyfills.filtered, function, trace.apply(iter, iterable), TRUE)
