"""Reverse mode: takes the linear nodes out of a linearised span, and runs their transposes last to first.

for i in range(n):                 for i in range(n):          for i in reversed(range(n)):
    dx = scale(dx, cos(x))   =>        tape[i] = x                 ct = scale(ct, cos(tape[i]))
    x = sin(x)                         x = sin(x)
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sot import primitives as p
from sot.analysis.uses import free_values
from sot.autodiff import accesses
from sot.autodiff.activity import Activity, walk
from sot.autodiff.adjoints import Adjoints
from sot.autodiff.emitter import Emitter
from sot.autodiff.errors import NoDerivative
from sot.autodiff.markers import CustomLinear, Library, Segment
from sot.autodiff.planning import Plan
from sot.autodiff.replay import replayed
from sot.autodiff.residuals import Residuals, Scope, defined_by
from sot.autodiff.rules.registry import TRANSPOSES
from sot.autodiff.stripping import strip
from sot.autodiff.tapes import ArmTape, CallTape, LoopTape, Tape
from sot.autodiff.terms import Term, filled, plain
from sot.ir.cloning import clone_region
from sot.ir.graph import UNDEFINED, Graph, Node, Operand, Region, Subroutine, Value, as_operand, new_index
from sot.ir.operands import array_type, arrays_of, base_of, dtype_of, is_array, is_view, shape_of, sizes_in, viewed
from sot.ir.primitive import ANY_EFFECT
from sot.ir.sizes import SIZE_MAX, Expr, Size
from sot.ir.types import OBJECT, ArrayType, ScalarType
from sot.primitives.calls import subroutines_of


class Transposition:
    """The reverse sweep goes into the emitter's region. `forward()` then gives the nodes that have to come before."""

    def __init__(
        self,
        e: Emitter,
        nodes: Sequence[Node],
        activity: Activity,
        preserve: Callable[[Value], Value] | None = None,
    ) -> None:
        self.e, self._nodes, self._activity = e, nodes, activity
        self._original = set(activity.nodes)
        self._top = Scope(None, self._plan(nodes), e.region, set(), preserve=preserve)
        self.residuals = Residuals(e, self._top)
        self.adjoints = Adjoints(self.residuals, set())
        self._reverses: dict[Subroutine, Subroutine] = {}
        self._linear_subroutines = {
            each
            for each in activity.subroutines
            if any(
                any(map(e.is_linear_node, inner.graph.body.walk())) or any(map(e.is_linear, inner.graph.body.params))
                for inner in (each, *subroutines_of(each.graph))
            )
        }
        self._note_writes(nodes)
        for subroutine in activity.subroutines:
            self._note_writes(subroutine.graph.body.nodes)

    def _plan(self, nodes: Sequence[Node]) -> Plan:
        return Plan(self.e, nodes, lambda node: node not in self._original)

    def _note_writes(self, nodes: Sequence[Node]) -> None:
        self.adjoints.written.update(base_of(array) for node in walk(nodes) for array in node.written)

    def run(self) -> None:
        self._sweep(self._nodes)

    def forward(self) -> list[Node]:
        region = Region((), self._with_insertions(self._top, self._nodes))
        strip(self.e, region, self._activity.subroutines)
        return region.nodes

    def _sweep(self, nodes: Sequence[Node]) -> None:
        scope = self.residuals.scope
        for node in reversed(nodes):
            scope.node = node
            with self.e.at(node):
                self._node(node)
        self.adjoints.catch_up()

    def _node(self, node: Node) -> None:
        op, adjoints = node.op, self.adjoints
        if isinstance(op, p.If | p.Loop | p.Invoke):
            if not self._has_work(node):
                return
            adjoints.catch_up()
            reverse = self._branch if isinstance(op, p.If) else self._invoke if isinstance(op, p.Invoke) else self._loop
            (self._segment if isinstance(op, Segment) else reverse)(node)
        elif self.residuals.scope.plan.undoes(node):
            accesses.undo(self.residuals, node)
        elif not self.e.is_linear_node(node):
            return
        elif isinstance(op, accesses.READS):
            accesses.reverse_read(adjoints, node)
        elif isinstance(op, accesses.WRITES):
            accesses.reverse_write(adjoints, node)
        elif is_view(node):
            if adjoints.is_root(node.result) and (ct := adjoints.take(node.result)) is not None:
                adjoints.add_to_viewed(node.result, Term(self.e, ct))
        elif isinstance(op, CustomLinear):
            self._custom(node, op)
        elif _is_copy(node) and adjoints.has_buffer(node.result):
            adjoints.give(node.operands[0], adjoints.take_buffer(node.result))
        elif (ct := adjoints.take(node.result)) is not None and any(map(self.e.is_linear, node.operands)):
            self._by_rule(node, Term(self.e, ct))

    def _has_work(self, node: Node) -> bool:
        plan, e = self.residuals.scope.plan, self.e
        return any(e.is_linear_node(x) or plan.undoes(x) or self._is_linear_call(x) for x in walk([node]))

    def _is_linear_call(self, node: Node) -> bool:
        """All the calls of a subroutine are reversed, or none."""
        return isinstance(node.op, p.Invoke) and node.op.function in self._linear_subroutines

    def _by_rule(self, node: Node, ct: Term) -> None:
        e, op = self.e, node.op
        operands = [
            Term(e, self._stand_in(x) if isinstance(x, Value) and e.is_linear(x) else self.residuals.read(x))
            for x in node.operands
        ]
        name = op.callee if isinstance(op, Library) else type(op)
        if name not in TRANSPOSES:
            raise NoDerivative(f"`{op.callee if isinstance(op, Library) else op.name}` has no reverse-mode derivative")
        if isinstance(op, Library):
            args, kwargs = filled(op, operands)
            cotangents = [TRANSPOSES[name](ct, *args, **kwargs)] * len(operands)
        else:
            cotangents = TRANSPOSES[name](op, ct, *operands)
        for operand, cotangent in zip(node.operands, cotangents, strict=True):
            self.adjoints.add(operand, plain(cotangent))

    def _stand_in(self, linear: Value) -> Value:
        """Has its shape and its dtype, and is in no graph."""
        self.e.tangents.add(made := Value(self.residuals.blank_type(linear)))
        return made

    def taken(self, value: Value) -> Operand:
        found = self.adjoints.take(value)
        return self.e.zeros(self.residuals.blank_type(value)) if found is None else found

    def _custom(self, node: Node, op: CustomLinear) -> None:
        e, (rule,) = self.e, node.regions
        free = [x for x in free_values(rule.nodes, rule.results or ()) if x not in rule.params]
        mapping = {value: self._as_typed(value, self.residuals.read(as_operand(value))) for value in free}
        copy = clone_region(rule, mapping)
        for param, result in zip(copy.params, node.results, strict=True):
            ct = self.taken(result)
            e.add_plain(p.Cast(), [ct if is_array(param) else e.converted(ct, ScalarType(dtype_of(param)))], [param])
        e.region.nodes += copy.nodes
        for tangent, position in zip(node.operands, op.inputs, strict=True):
            if copy.results is not None and copy.results[position] is not UNDEFINED:
                self.adjoints.add(tangent, copy.results[position])

    def _as_typed(self, value: Value, found: Operand) -> Operand:
        """Nodes that are copied as they are need an array with the strides that they were built for."""
        if not is_array(found) or array_type(found).strides == (declared := self.residuals.type(value.type)).strides:  # type: ignore[union-attr]
            return found
        if isinstance(declared, ArrayType) and declared.dense_order() is not None:
            return self.e.copy(found, replace(declared, writeable=True))
        raise NoDerivative("a custom derivative keeps a view that is not contiguous", "keep a copy of it")

    # Regions.

    @contextlib.contextmanager
    def _scope(self, region: Region, reverse: Region, tape: Tape) -> Iterator[Scope]:
        outer = self.residuals.scope
        scope = self.residuals.scope = Scope(outer, outer.plan, reverse, defined_by(region.params, region.nodes), tape)
        self.residuals.export(scope)
        scope.node = region.nodes[-1] if region.nodes else None
        with self.e.inside(reverse):
            yield scope
        region.nodes = self._with_insertions(scope, region.nodes) + tape.tail.nodes
        self.residuals.scope = outer

    def _free_scalars(self, node: Node) -> list[Value]:
        """The linear numbers from outside that its regions use."""
        regions = [free_values(region.nodes, region.results or ()) for region in node.regions]
        params = {param for region in node.regions for param in region.params}
        found = dict.fromkeys(x for values in regions for x in values if x in self.e.tangents and x not in params)
        return [x for x in found if not is_array(x)]

    def _linear_positions(self, values: Sequence[Value]) -> list[int]:
        return [position for position, value in enumerate(values) if value in self.e.tangents]

    def _branch(self, node: Node) -> None:
        adjoints, scalars = self.adjoints, self._free_scalars(node)
        cotangents = {
            position: adjoints.take(node.results[position]) for position in self._linear_positions(node.results)
        }
        condition, arms = self.residuals.operand(node.operands[0]), (Region(), Region())
        for arm, reverse in zip(node.regions, arms, strict=True):
            if arm.results is None:
                reverse.results = tuple(dtype_of(x).type(0) for x in scalars)
                continue
            with self._scope(arm, reverse, ArmTape(self.e, node, arm)):
                for position, ct in cotangents.items():
                    adjoints.add(arm.results[position], ct)
                self._sweep(arm.nodes)
                reverse.results = tuple(map(self.taken, scalars))
        results = self.e.add_plain(p.If(), [condition], [x.twin() for x in scalars], *arms).results
        for scalar, ct in zip(scalars, results, strict=True):
            adjoints.add(scalar, ct)

    def _loop(self, node: Node) -> None:
        e, adjoints, residuals, body = self.e, self.adjoints, self.residuals, node.body
        scalars, positions = self._free_scalars(node), self._linear_positions(node.results)
        local = defined_by(body.params, body.nodes)
        carried = [node.carried[position] for position in positions]
        # The cotangent of an array whose shape changes from trip to trip is carried with its sizes.
        open_axes = [[not local.isdisjoint(getattr(size, "symbols", ())) for size in shape_of(x)] for x in carried]
        is_open = [*open_axes, *([] for _ in scalars)]

        def passed(values: Sequence[Value]) -> tuple[Operand, ...]:
            found = [adjoints.take_buffer(x) if is_array(x) else self.taken(x) for x in values]
            sizes = [
                size
                for x, axes in zip(found, is_open, strict=True)
                for size, is_new in zip(shape_of(x), axes, strict=True)
                if is_new
            ]
            return *sizes, *found

        def declared() -> tuple[list[Value], list[Value]]:
            sizes, values = list[Value](), []
            for x, axes in zip([*carried, *scalars], is_open, strict=True):
                shape: list[Size] = []
                for size, is_new in zip(shape_of(x), axes, strict=True):
                    sizes += [e.new_size()] if is_new else []
                    shape.append(Expr.of(sizes[-1]) if is_new else sizes_in([residuals.operand(size)])[0])
                values.append(
                    Value(ArrayType.dense(dtype_of(x), shape, array_type(x).dense_order()) if is_array(x) else x.type)
                )
            return sizes, values

        initial = passed([*(node.results[position] for position in positions), *scalars])
        (sizes, params), (trip, index) = declared(), new_index(SIZE_MAX)
        tape: LoopTape = LoopTape(e, node, residuals.scope.before(), lambda x: residuals.owner(x).tape is tape)
        reverse = Region((trip, *sizes, *params))
        assert body.results is not None
        with self._scope(body, reverse, tape) as scope:
            (trips,) = sizes_in([residuals.operand(tape.trips)])
            scope.values[node.trip] = trips - 1 - index
            for operand, ct in zip([*(body.results[1 + n] for n in positions), *scalars], params, strict=True):
                adjoints.give(operand, ct) if is_array(ct) else adjoints.add(operand, ct)
            e.add_plain(p.Poll(), [], [])
            self._sweep(body.nodes)
            reverse.results = (True, *passed([*carried, *scalars]))
        sizes, results = declared()
        e.add_plain(p.For(), [trips, *initial], [*sizes, *results], reverse)
        for operand, ct in zip([*(node.initial[position] for position in positions), *scalars], results, strict=True):
            adjoints.give(operand, ct) if is_array(ct) else adjoints.add(operand, ct)

    def _segment(self, node: Node) -> None:
        """Runs the trips again from a checkpoint, this time with a tape, and then reverses them."""
        e, residuals, outer = self.e, self.residuals, self.residuals.scope
        mapping: dict[Value, Operand] = {}
        (loop,) = replayed(e, [node], mapping, residuals.operand, residuals.read)
        loop.op = p.For()
        self._original.update(
            new.node
            for old, new in mapping.items()
            if isinstance(new, Value) and new.node and old.node in self._original
        )
        self._note_writes([loop])
        owned = set(loop.results)
        for array in arrays_of(free_values([loop])):
            while not e.is_linear(array) and array not in owned:
                owned.add(array)
                array = viewed(array.node) if is_view(array.node) else array
        scope = Scope(outer, self._plan([loop]), outer.reverse, owned, pending=outer.pending, buffers=outer.buffers)
        for old, new in zip(node.results, loop.results, strict=True):
            scope.pending.update({new: scope.pending.pop(old)} if old in scope.pending else {})
            scope.buffers.update({new: scope.buffers.pop(old)} if old in scope.buffers else {})
        residuals.scope, start = scope, len(e.region.nodes)
        self._sweep([loop])
        strip(e, forward := Region((), self._with_insertions(scope, [loop])), {})
        e.region.nodes[start:start] = forward.nodes
        residuals.scope = outer

    def _invoke(self, node: Node) -> None:
        op, e = node.op, self.e
        assert isinstance(op, p.Invoke)
        reverse = self._reverses.get(op.function) or self._reverse_subroutine(op.function, node)
        cotangents = [self.taken(node.results[position]) for position in self._linear_positions(node.results)]
        node.results += (tape := Value(OBJECT),)
        tape.node = node
        self.residuals.scope.owned.add(tape)
        tangents = [node.operands[position] for position in self._linear_positions(op.function.graph.body.params)]
        results = [Value(ScalarType(dtype_of(x))) for x in tangents]
        call = p.Invoke(op.callee, tuple(range(len(results))), ANY_EFFECT, function=reverse, needs_frame=False)
        e.add_plain(call, [self.residuals.value(tape), *cotangents], results)
        for tangent, ct in zip(tangents, results, strict=True):
            self.adjoints.add(tangent, ct)

    def _reverse_subroutine(self, subroutine: Subroutine, call: Node) -> Subroutine:
        body, tape, outer = subroutine.graph.body, CallTape(self.e), self.residuals.scope
        positions = self._linear_positions(call.results)
        reverse = Region((tape.received, *(call.results[position].twin() for position in positions)))
        made = self._reverses[subroutine] = Subroutine(Graph(subroutine.graph.name, reverse))
        plan = self._plan(body.nodes)
        plan.volatile.update(filter(self._activity.is_written, arrays_of(body.params)))
        plan.undone = {base: since for base, since in plan.undone.items() if base not in plan.volatile}
        scope = self.residuals.scope = Scope(None, plan, reverse, defined_by(body.params, body.nodes), tape)
        assert body.results is not None
        scope.node = body.nodes[-1] if body.nodes else None
        with self.e.inside(reverse):
            for position, ct in zip(positions, reverse.params[1:], strict=True):
                self.adjoints.add(body.results[position], ct)
            self._sweep(body.nodes)
            reverse.results = tuple(self.taken(x) for x in body.params if x in self.e.tangents)
        body.results += (tape.close(),)
        body.nodes = self._with_insertions(scope, body.nodes) + tape.tail.nodes
        self.residuals.scope = outer
        return made

    # What is left of the forward sweep.

    def _with_insertions(self, scope: Scope, nodes: Sequence[Node]) -> list[Node]:
        found: list[Node] = []
        for node in nodes:
            found += [*scope.inserted[node].nodes, node] if node in scope.inserted else [node]
        return found


def _is_copy(node: Node) -> bool:
    return isinstance(node.op, p.Cast) and is_array(source := node.operands[0]) and source.type == node.result.type
