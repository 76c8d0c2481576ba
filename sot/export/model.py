"""The whole model: its inputs, its weights, its outputs, and the choice among its variants."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from guards import Tracker
from sot import primitives as p
from sot.export import regions
from sot.export.errors import ExportError, NoEquivalent
from sot.export.scopes import INT64, Names, Scope, Subgraph, Tensor
from sot.export.values import Values, typed
from sot.export.variants import home_of
from sot.ir.graph import Value, values_in
from sot.ir.operands import is_array
from sot.ir.sizes import Expr
from sot.ir.types import OBJECT
from sot.ops.operands import is_scalar
from sot.runtime.declarations import items_of
from sot.runtime.outlines import Other, Outline
from sot.specs import InputSpec
from sot.variables.state.inputs import shape_tracker

OPSET, IR_VERSION = 22, 10  # The first in which `ceil_mode` drops a window that starts in the padding.
_LARGEST_FILE = 2**31 - 2**24  # Protobuf's limit, less room for the nodes.


def serialised(variants: list[Outline]) -> bytes:
    home = home_of(variants[0].subject.leading[0])
    try:
        model = _Model(variants).build()
    except NoEquivalent as missing:
        raise ExportError(f"ONNX has nothing for {missing}", home) from None
    content: bytes = model.SerializeToString()
    try:
        onnx.checker.check_model(content, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ExportError(f"ONNX's checker refuses the model: {error}", home) from error
    return content


def _results(nest: object, name: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays and numbers in a result, each with a name for its place. None is left out."""
    if isinstance(nest, tuple | list | dict):
        for key, item in items_of(nest):
            part = getattr(nest, "_fields")[key] if hasattr(nest, "_fields") else key  # noqa: B009
            yield from _results(item, f"{name or 'output'}_{part}" if name or type(part) is not str else part)
    elif is_array(nest) or is_scalar(nest):
        yield name or "output", nest
    elif nest is not None:
        raise NoEquivalent(f"a result that is {nest.description if isinstance(nest, Other) else repr(nest)}")


def _signature(variant: Outline) -> list[tuple[str, Any, int]]:
    return [(name, typed(x).dtype, typed(x).ndim) for name, x in _results(variant.result)]


class _Model:
    """Sizes for which the function gives results of other ranks or dtypes than it usually does are rejected."""

    def __init__(self, variants: list[Outline]) -> None:
        self.variants = [each for each in variants if _signature(each) == _signature(variants[0])]
        self.subject = variants[0].subject
        self.names = Names()
        self.scope = Scope(self.names)
        self.inputs: dict[Tracker, Tensor] = {}
        self.axis_names: dict[Tracker, str] = {}

    def build(self) -> Any:
        self._declare_inputs()
        names = [self.names.fresh(name, bare=True) for name, _, _ in _signature(self.variants[0])]
        if not names:
            raise NoEquivalent("a function that returns no array and no number")
        groups: dict[Hashable, list[Outline]] = {}
        for variant in self.variants:  # Most differ only in what is a view and what is a copy, which ONNX does not say.
            form = self._form(variant) if len(self.variants) > 1 else 0
            groups.setdefault(form, []).append(variant)
        outputs = self._choose(self.scope, list(groups.values()))
        shapes = [self._output_shape(n, name) for n, name in enumerate(names)]
        graph = self.scope.finish(self.subject.declaration.name, list(zip(outputs, shapes, strict=True)), names)
        if sum(array.nbytes for name, array in self.names.arrays.items() if name in graph.uses) > _LARGEST_FILE:
            raise NoEquivalent("more than 2 GB of weights in one file")
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph.proto, producer_name="sot", opset_imports=opsets, ir_version=IR_VERSION)
        model.graph.initializer.extend(self.names.initialisers(graph.uses))
        return model

    def _declare_inputs(self) -> None:
        for argument, path, leaf in self.subject.declaration.leaves():
            spec = leaf if isinstance(leaf, InputSpec) else InputSpec((), leaf)
            name = spec.name or "_".join(map(str, (argument.label, *path)))
            if name in self.names.taken:
                raise ExportError(f"two inputs are named {name!r}", home_of(self.subject.leading[0]))
            self.names.taken.add(name)
            shape = [f"{name}_{axis}" if size < 0 else size for axis, size in enumerate(spec.shape)]
            tensor = self.scope.input(spec.dtype, shape, name)
            for tracker in self.subject.trackers(argument, path):
                self.inputs[tracker] = tensor
                for axis, size in enumerate(shape):
                    if isinstance(size, str):
                        self.axis_names[shape_tracker(tracker, axis)] = size
                        self.inputs[shape_tracker(tracker, axis)] = self._extent(tensor, axis)

    def _extent(self, tensor: Tensor, axis: int) -> Tensor:
        s = self.scope
        return s.op("Gather", s.op("Shape", tensor, gives=INT64), axis)

    def _values(self, scope: Scope, variant: Outline) -> Values:
        captured = variant.captured
        params = dict(zip(captured.inputs, captured.graph.body.params, strict=True))
        known = {param: self.inputs[tracker] for tracker, param in params.items() if tracker in self.inputs}
        fixed = [tracker for tracker, param in params.items() if param not in known and param.type != OBJECT]
        for tracker, value in zip(fixed, variant.load(fixed), strict=True):
            is_weight = isinstance(value, np.ndarray)
            label = str(tracker).replace("__dict__", "") if is_weight else None
            known[params[tracker]] = self.names.constant(value if is_weight else np.asarray(value), label)
        return Values(scope, known)

    def _outputs(self, scope: Scope, variant: Outline) -> list[Tensor]:
        v = self._values(scope, variant)
        regions.translate(v, variant.captured.graph.body.nodes)
        return [v.read(operand) for _, operand in _results(variant.result)]

    def _finished(self, scope: Scope, outputs: Sequence[Tensor]) -> Subgraph:
        shapes = [[None] * ndim for _, _, ndim in _signature(self.variants[0])]
        return scope.finish("variant", list(zip(outputs, shapes, strict=True)))

    def _form(self, variant: Outline) -> Hashable:
        scope = Scope(self.names, self.scope)
        return tuple(x.form for x in self._outputs(scope, variant)), scope.checked_subgraphs()

    def _shared_outputs(self, scope: Scope, group: list[Outline]) -> list[Tensor]:
        """The variants of a group compute the same, but each brings its own checks."""
        for variant in group:
            scope.premise = self._applies(scope, variant) if len(group) > 1 else None
            outputs = self._outputs(scope, variant)
        scope.premise = None
        return outputs

    def _applies(self, scope: Scope, variant: Outline) -> Tensor:
        """Whether the sizes are those that the variant was traced for."""
        v, facts = self._values(scope, variant), variant.captured.graph.facts

        def compute(value: Value) -> None:
            if value not in v.known and value.node and isinstance(value.node.op, p.Scalar):
                for operand in value.node.operands:
                    for used in values_in(operand):
                        compute(used)
                regions.translate(v, [value.node])

        for fact in facts:
            for value in values_in(fact):
                compute(value)
        return functools.reduce(functools.partial(scope.op, "And"), map(v.read, facts), v.read(True))

    def _choose(self, scope: Scope, groups: list[list[Outline]]) -> list[Tensor]:
        first, *rest = groups
        applies = functools.reduce(functools.partial(scope.op, "Or"), (self._applies(scope, each) for each in first))
        if not rest:
            if all(each.captured.graph.facts for each in first):
                scope.check(applies, "sizes that the function accepts")
            return self._shared_outputs(scope, first)
        arm, inner = Scope(self.names, scope), Scope(self.names, scope)
        then = self._finished(arm, self._shared_outputs(arm, first))
        other = self._finished(inner, self._choose(inner, rest))
        dtypes = [dtype for _, dtype, _ in _signature(first[0])]
        return scope.node("If", [applies], dtypes, then_branch=then, else_branch=other)

    def _output_shape(self, position: int, name: str) -> list[int | str]:
        """A size is a number, or an input's axis, only if every variant agrees."""
        shapes = []
        for variant in self.variants:
            trackers = dict(zip(variant.captured.graph.body.params, variant.captured.inputs, strict=True))
            named = {Expr.of(param): self.axis_names.get(tracker) for param, tracker in trackers.items()}
            shape = typed(list(_results(variant.result))[position][1]).shape
            shapes.append([size if isinstance(size, int) else named.get(size) for size in shape])
        agreed = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]
        return [f"{name}_{axis}" if size is None else size for axis, size in enumerate(agreed)]
