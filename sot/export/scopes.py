"""Builds ONNX graphs: equal operations are shared, and unused ones are dropped."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from sot.export.errors import NoEquivalent

BOOL, INT64, FLOAT32 = np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.float32)
_SMALL = 64


@dataclass(frozen=True)
class Tensor:
    """Two tensors with the same `form` are computed in the same way."""

    name: str
    dtype: np.dtype[Any]
    form: int


@dataclass(frozen=True)
class Subgraph:
    proto: Any
    form: int
    uses: frozenset[str]
    has_checks: bool


@dataclass(frozen=True)
class _Step:
    proto: Any
    uses: frozenset[str]
    form: int
    is_check: bool


def element_type(dtype: np.dtype[Any]) -> int:
    if dtype.kind == "c" or dtype.itemsize > 8:
        raise NoEquivalent(f"arithmetic on {dtype}")
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype.name)))


def value_info(tensor: Tensor, shape: Sequence[int | str | None]) -> Any:
    return helper.make_tensor_value_info(tensor.name, element_type(tensor.dtype), list(shape))


class Names:
    """What all the graphs of one model share: names, forms and initialisers."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.arrays: dict[str, Any] = {}
        self._serials = itertools.count()
        self._forms: dict[Hashable, int] = {}
        self._constants: dict[Hashable, Tensor] = {}

    def form(self, *key: Hashable) -> int:
        return self._forms.setdefault(key, len(self._forms))

    def fresh(self, stem: str, *, bare: bool = False) -> str:
        name = stem if bare else f"{stem}_{next(self._serials)}"
        while name in self.taken:
            name = f"{stem}_{next(self._serials)}"
        self.taken.add(name)
        return name

    def constant(self, array: Any, label: str | None = None) -> Tensor:
        element_type(array.dtype)
        key = (array.dtype.name, array.shape, array.tobytes()) if array.size <= _SMALL and not label else id(array)
        if key not in self._constants:
            name = self.fresh(".".join(re.findall(r"\w+", label)), bare=True) if label else self.fresh("constant")
            self._constants[key], self.arrays[name] = Tensor(name, array.dtype, self.form("constant", key)), array
        return self._constants[key]

    def initialisers(self, used: frozenset[str]) -> Iterable[Any]:
        for name, array in self.arrays.items():
            if name in used:
                yield numpy_helper.from_array(np.asarray(array, array.dtype.name), name)


class Scope:
    """One graph or subgraph. It sees what the scopes around it have made so far."""

    def __init__(self, names: Names, outer: Scope | None = None) -> None:
        self.names = names
        self.depth: int = outer.depth + 1 if outer else 0
        self.premise: Tensor | None = None  # Checks apply only where this holds.
        self._made: dict[int, list[Tensor]] = dict(outer._made) if outer else {}
        self._steps: list[_Step] = []
        self._inputs: list[Any] = []

    def input(self, dtype: np.dtype[Any], shape: Sequence[int | str | None], name: str | None = None) -> Tensor:
        form = self.names.form("input", self.depth, len(self._inputs), dtype.name)
        tensor = Tensor(name or self.names.fresh("carried"), dtype, form)
        self._inputs.append(value_info(tensor, shape))
        return tensor

    def node(
        self, kind: str, inputs: Sequence[Tensor | None], dtypes: Sequence[Any], check: str = "", **attrs: object
    ) -> list[Tensor]:
        subgraphs = {key: value for key, value in attrs.items() if isinstance(value, Subgraph)}
        described = tuple((key, subgraphs[key].form if key in subgraphs else repr(x)) for key, x in attrs.items())
        form = self.names.form(kind, tuple(x and x.form for x in inputs), described)
        if form not in self._made:
            names = [self.names.fresh(kind.lower()) for _ in dtypes]
            self._made[form] = [Tensor(x, np.dtype(dtypes[n]), self.names.form(form, n)) for n, x in enumerate(names)]
            given = [x.name if x else "" for x in inputs]
            attrs |= {key: subgraph.proto for key, subgraph in subgraphs.items()}
            proto = helper.make_node(kind, given, names, f"{names[0]} {check}".strip(), **attrs)
            uses = frozenset(given).union(*(subgraph.uses for subgraph in subgraphs.values()))
            self._steps.append(_Step(proto, uses, form, bool(check) or any(g.has_checks for g in subgraphs.values())))
        return self._made[form]

    def op(self, kind: str, *inputs: object, gives: object = None, **attrs: Any) -> Tensor:
        """A plain number takes the dtype of the last tensor, and a list is of int64. `gives` is the result's dtype."""
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        given = [
            x if isinstance(x, Tensor) else self.constant(x, INT64 if isinstance(x, list) else tensors[-1].dtype)
            for x in inputs
        ]
        return self.node(kind, given, [given[0].dtype if gives is None else gives], **attrs)[0]

    def test(self, kind: str, *inputs: object, **attrs: object) -> Tensor:
        return self.op(kind, *inputs, gives=BOOL, **attrs)

    def constant(self, value: object, dtype: Any) -> Tensor:
        with np.errstate(all="ignore"):
            return self.names.constant(np.asarray(value).astype(dtype))

    def cast(self, x: Tensor, dtype: Any) -> Tensor:
        return x if x.dtype == dtype else self.op("Cast", x, gives=dtype, to=element_type(np.dtype(dtype)))

    def widened(self, x: Tensor) -> Tensor:
        """In a dtype that runtimes have kernels for, and that gives the same results once they are cast back."""
        if x.dtype.kind == "f":
            return self.cast(x, np.promote_types(x.dtype, FLOAT32))
        return x if x.dtype in (np.int32, np.uint64) else self.cast(x, INT64)

    def where(self, condition: Tensor, yes: Any, no: Any) -> Tensor:
        dtype = (yes if isinstance(yes, Tensor) else no).dtype
        arms = [x if isinstance(x, Tensor) else self.constant(x, dtype) for x in (yes, no)]
        arms = [self.cast(x, INT64) if dtype == np.uint64 else self.widened(x) for x in arms]
        return self.cast(self.op("Where", condition, *arms, gives=arms[0].dtype), dtype)

    def check(self, condition: Tensor, what: str) -> None:
        """ONNX has no assertion, so read past the end of a vector where the condition fails."""
        if self.premise is not None:
            condition = self.op("Or", self.op("Not", self.premise), condition)
        index = self.cast(self.op("Not", condition), INT64)
        self.node("Gather", [self.constant([0], INT64), index], [INT64], f"requires {what}")

    def checked_subgraphs(self) -> frozenset[int]:
        return frozenset(step.form for step in self._steps if step.is_check and step.proto.op_type != "Gather")

    def finish(
        self, name: str, outputs: Sequence[tuple[Tensor, Sequence[Any]]], names: Sequence[str] | None = None
    ) -> Subgraph:
        """`outputs` pairs each tensor with its shape."""
        names = names or [self.names.fresh("result") for _ in outputs]
        protos = [helper.make_node("Identity", [x.name], [n]) for (x, _), n in zip(outputs, names, strict=True)]
        infos = [value_info(Tensor(n, x.dtype, 0), shape) for (x, shape), n in zip(outputs, names, strict=True)]
        used = {x.name for x, _ in outputs}
        kept = []
        for step in reversed(self._steps):
            if step.is_check or not used.isdisjoint(step.proto.output):
                kept.append(step.proto)
                used |= step.uses
        checks = frozenset(step.form for step in self._steps if step.is_check)
        form = self.names.form("graph", tuple(x.form for x, _ in outputs), checks)
        proto = helper.make_graph([*reversed(kept), *protos], name, self._inputs, infos)
        return Subgraph(proto, form, frozenset(used), bool(checks))
