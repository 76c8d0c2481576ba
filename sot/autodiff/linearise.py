"""Forward mode: puts the nodes that compute its tangent beside each node.

    y = sin(x)              y = sin(x);  dy = scale(dx, cos(x))
    store(a, y, i)    =>    store(da, dy, i);  store(a, y, i)

The tangent of an array is laid out like the array, and is viewed, written and carried wherever the array is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.autodiff import opaque, rules  # noqa: F401
from sot.autodiff.activity import Activity, inputs_of, is_object, is_plain_view, moves_objects
from sot.autodiff.emitter import Emitter
from sot.autodiff.errors import NoDerivative
from sot.autodiff.heap import Heap
from sot.autodiff.markers import Custom, CustomLinear, Detach, ForeignCall, Library, Seed, blank_type, is_inexact
from sot.autodiff.replay import without_exits
from sot.autodiff.rules.registry import DERIVATIVES, RESTATEMENTS
from sot.autodiff.terms import Formula, Term, filled, plain
from sot.autodiff.views import irregular_layout, refuse_overlap, view_again, view_or_copy
from sot.ir.cloning import clone_region
from sot.ir.graph import UNDEFINED, Node, Operand, Region, Value
from sot.ir.operands import array_type, base_of, dtype_of, is_array, numeric_type, viewed
from sot.ir.types import ArrayType, NumericType, ScalarType
from sot.ops.registry import accepts

_OF_MATH = ("gamma", "lgamma", "round")  # Calls of one number, which are not marked as a library's are.


class Linearisation:
    """It changes the nodes in place, so their values stay what they were for the rest of the graph."""

    def __init__(self, e: Emitter, activity: Activity, seeds: dict[Value, Operand]) -> None:
        """`seeds` has the tangent of each, which is not written."""
        self.e, self.activity, self.seeds = e, activity, seeds
        self.heap = Heap(e, activity, self.tangent_of)
        self._tangents: dict[Value, Operand] = {}
        self._subroutines: list[tuple[Region, tuple[Value, ...]]] = []
        self._mutable: set[Value] = set(filter(is_array, seeds.values()))

    def run(self, nodes: Sequence[Node]) -> None:
        """Adds the nodes to the emitter's region."""
        self.heap.open()
        for array in filter(self.activity.is_active, self.activity.outside):
            self._enter(array)
        for subroutine, call in self.activity.subroutines.items():
            body, results = subroutine.graph.body, call.results
            body.params += self._declare(body.params)
            self._subroutines.append((body, results))
        for body, results in self._subroutines:
            with self.heap.passed_to(body):
                self._region(body, results)
        self._nodes(nodes)

    def tangent_of(self, x: Operand) -> Operand | None:
        return self._tangents.get(x) if isinstance(x, Value) else None

    def _enter(self, array: Value) -> None:
        """For an array from outside that comes to hold varied values."""
        if array not in self._tangents:
            if array.node is not None and is_plain_view(array.node):
                self._enter(viewed(array.node))
                self._view(array.node)
            else:
                self._bind(array, None, is_outside=True)

    def _nodes(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            with self.e.at(node):
                self._node(node)

    def _node(self, node: Node) -> None:
        op, e, is_active = node.op, self.e, self.activity.is_active
        if isinstance(op, p.If | p.Loop):
            return self._control(node)
        if isinstance(op, p.Invoke):
            return self._invoke(node, op.function.graph.body)
        if moves_objects(node) and any(map(is_active, (*node.operands, *node.results))):
            return self._tangents.update(self.heap.perform(node))
        if isinstance(op, ForeignCall):
            return opaque.add_foreign_call(e, self.activity, node)
        if any(map(is_active, node.written)):
            self._derive(node)
        e.append(node)
        if isinstance(op, Detach) and is_array(node.result) and self.activity.is_written(node.result):
            reason = "an argument that is declared with `stop_gradient=True` is written"
            raise NoDerivative(reason, "write to a copy of it")
        if not any(map(is_active, node.results)):
            return None
        if is_plain_view(node):
            return self._view(node)
        if isinstance(op, Seed):
            return self._bind(node.result, self.seeds.get(node.result), is_outside=True)
        tangents = self._derive(node) if any(map(self.activity.is_varied, inputs_of(node))) else None
        given = tangents if isinstance(tangents, tuple | list) else [tangents] * len(node.results)
        for result, tangent in zip(node.results, given, strict=True):
            if is_active(result):
                self._bind(result, plain(tangent))
        return None

    def _derive(self, node: Node) -> Formula:
        """What the node's rule gives."""
        op, e = node.op, self.e
        operands = [Term(e, x, self.tangent_of(x)) for x in inputs_of(node)]
        results = [Term(e, result) for result in node.results]
        for each in results:
            each.is_wanted = self.activity.is_active(each.operand)
        result = results[0] if len(results) == 1 else tuple(results) or None
        if isinstance(op, p.Call) and (joined := self.heap.joined(node)) is not None:
            return [joined if is_array(each) else None for each in node.results]
        key = op.callee if isinstance(op, Library) or (type(op) is p.Call and op.callee in _OF_MATH) else type(op)
        rule = DERIVATIVES.get(key) or RESTATEMENTS.get(key)
        has_varied_object = any(map(self.activity.is_varied, filter(is_object, inputs_of(node))))
        if has_varied_object or (rule is None and not isinstance(op, Custom)):
            raise opaque.no_rule(node)
        if not any(x.tangent for x in operands):
            return None
        if rule is None:
            return self._custom(node, operands)
        if not isinstance(op, Library):
            return rule(op, result, *operands)
        args, kwargs = filled(op, operands)
        if not accepts(rule, len(args) + (key in DERIVATIVES), tuple(kwargs)):
            raise NoDerivative(f"`{op.callee}` has no derivative with these arguments")
        if key in DERIVATIVES:
            return rule(result, *args, **kwargs)
        with e.inside(Region()) as restated:
            found = plain(rule(*args, **kwargs))
        outputs = list(found) if isinstance(found, tuple) else [found]
        tangents = self._through(restated.nodes, operands, outputs)
        return [_trimmed(Term(e, t), y) if t is not None else None for t, y in zip(tangents, results, strict=True)]

    def _through(
        self, nodes: Sequence[Node], given: Sequence[Term], outputs: Sequence[Operand]
    ) -> list[Operand | None]:
        """Adds nodes that the span does not have, with their derivatives."""
        known = {x.operand: x.tangent.operand for x in given if x.tangent and isinstance(x.operand, Value)}
        inner = Linearisation(self.e, Activity(nodes, list(known), outputs), {})
        inner._tangents, inner._mutable = known, self._mutable
        inner.run(nodes)
        return [*map(inner.tangent_of, outputs)]

    def _custom(self, node: Node, operands: Sequence[Term]) -> list[Value]:
        varied = {position: x.tangent.operand for position, x in enumerate(operands) if x.tangent}
        results = [Value(blank_type(numeric_type(result))) for result in node.results]
        made = self.e.add(CustomLinear(tuple(varied)), [*varied.values()], results)
        made.regions = (clone_region(node.regions[0], {}),)
        without_exits(self.e, made.regions[0], is_first_run=True)
        return results

    def _bind(self, value: Value, tangent: Operand | None, *, is_outside: bool = False) -> None:
        """Gives a new value its tangent, in memory of its own if either may be written."""
        e, activity, declared = self.e, self.activity, blank_type(numeric_type(value))
        if not is_inexact(declared):
            reason = "a differentiated value is kept in an array of records, or is read as its bits"
            raise NoDerivative(reason, "keep it in an array of floats")
        if isinstance(declared, ScalarType):
            self._tangents.update({} if tangent is None else {value: e.converted(tangent, declared)})
            return
        is_mutable = activity.is_written(value) or activity.is_tangled(value)
        if activity.is_tangled(value):
            made = e.add_plain(p.Zeros(), [], [Value(declared)]).result
            e.shadows.add(made)
            if tangent is not None or is_mutable:  # Its transpose leaves the shadow clear for another sweep.
                filling = declared.dtype.type(0) if tangent is None else Term(e, tangent).astype(declared.dtype).operand
                e.add(p.Assign(), [made, filling], [])
            self.heap.adopt(value, made) if is_outside else None
        elif tangent is None:
            if not is_mutable and not activity.is_merged(value):
                return
            made = e.add_plain(p.Zeros(), [], [Value(declared)]).result
            e.tangents.add(made)
        elif is_mutable or not is_array(tangent) or tangent.type != declared or self._may_change(tangent):
            made = e.copy(tangent, declared)
            e.tangents.add(made)
        else:
            made = tangent
        self._tangents[value] = made
        self._mutable.update([made] if is_mutable else [])

    def _may_change(self, tangent: Value) -> bool:
        return tangent in self.e.shadows or base_of(tangent) in self._mutable

    def _view(self, node: Node) -> None:
        source = viewed(node)
        if isinstance(node.op, p.Reinterpret) and not _is_pairing(dtype_of(source), dtype_of(node.result)):
            raise NoDerivative("a differentiated value is read as its bits", "use arithmetic, or `astype`")
        if not is_array(tangent := self.tangent_of(source)):
            return
        if not self.activity.is_written(source):
            self._tangents[node.result] = view_or_copy(self.e, node, tangent)
        elif (made := view_again(self.e, node, tangent)) is not None:
            self._tangents[node.result] = made
        else:
            raise irregular_layout()

    # Branches, loops and subroutines.

    def _declare(self, values: Sequence[Value]) -> tuple[Value, ...]:
        """New values for the tangents of those that are merged."""
        made = []
        for value in self._merged(values):
            self._tangents[value] = tangent = Value(self._merged_type(value))
            is_shadow = is_array(value) and self.activity.is_tangled(value)
            (self.e.shadows if is_shadow else self.e.tangents).add(tangent)
            self._mutable.update([tangent] if self.activity.is_written(value) else [])
            made.append(tangent)
        return tuple(made)

    def _merged(self, values: Sequence[Value]) -> list[Value]:
        return [value for value in values if self.activity.is_active(value) and is_inexact(value.type)]

    def _merged_type(self, value: Value) -> NumericType:
        declared = numeric_type(value)
        if isinstance(declared, ScalarType):
            return ScalarType(declared.dtype)
        if self.activity.is_regular(value):
            return replace(declared, writeable=True)
        if self.activity.is_written(value):
            raise irregular_layout()
        return ArrayType.dense(declared.dtype, declared.shape)

    def _passed(self, operands: Sequence[Operand], values: Sequence[Value]) -> tuple[Operand, ...]:
        """The tangents that go with the operands to those values."""
        merged = set(self._merged(values))
        return tuple(self._pass(x, value) for x, value in zip(operands, values, strict=True) if value in merged)

    def _pass(self, operand: Operand, value: Value) -> Operand:
        tangent = self.tangent_of(operand)
        if not is_array(value):
            return dtype_of(value).type(0) if tangent is None else tangent
        if not is_array(tangent):
            return UNDEFINED
        if self.activity.is_tangled(value):
            refuse_overlap(tangent)
        if self.activity.is_regular(value):
            return tangent
        declared = array_type(tangent)
        if self.activity.is_tangled(value) and declared.dense_order() != tuple(range(declared.ndim)):
            raise irregular_layout()
        return self.e.converted(tangent, ArrayType.dense(declared.dtype, declared.shape))

    def _region(self, region: Region, merged: Sequence[Value]) -> None:
        """Its last results go to the `merged` values."""
        nodes, region.nodes = region.nodes, []
        with self.e.inside(region):
            self._nodes(nodes)
            if region.results is not None:
                region.results += self._passed(region.results[len(region.results) - len(merged) :], merged)

    def _control(self, node: Node) -> None:
        results = node.results
        if isinstance(node.op, p.Loop):
            node.operands += self._passed(node.initial, results)
            node.body.params += self._declare(node.carried)
        for region in node.regions:
            self._region(region, results)
        self._append_with_tangents(node)

    def _invoke(self, node: Node, body: Region) -> None:
        node.operands += self._passed(node.operands, body.params[: len(node.operands)]) + self.heap.operands
        self._append_with_tangents(node)
        assert isinstance(node.op, p.Invoke)
        node.op = opaque.with_own_operands(node, node.op)

    def _append_with_tangents(self, node: Node) -> None:
        node.results += self._declare(node.results)
        for result in node.results:
            result.node = node
        self.e.append(node)


def _is_pairing(first: np.dtype[np.generic], second: np.dtype[np.generic]) -> bool:
    """Whether one is the other, or its pairs."""
    return first.kind in "fc" and second.kind in "fc" and first.char.lower() == second.char.lower()


def _trimmed(tangent: Term, result: Term) -> Formula:
    """A result whose length depends on data may be shorter than its restatement, as the residuals of `lstsq` are."""
    return tangent.along(0, 0, result.shape[0]) if result.ndim == 1 and tangent.shape != result.shape else tangent
