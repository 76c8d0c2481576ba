"""Marks the calls of libraries' functions that have rules of their own, while they are being traced."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sot.autodiff import rules  # noqa: F401
from sot.autodiff.markers import Library
from sot.autodiff.rules.registry import DERIVATIVES, RESTATEMENTS
from sot.autodiff.terms import Formula, has_call_out, name_of, with_slots
from sot.ir.builder import Builder
from sot.ir.graph import Value
from sot.ir.operands import is_array, ndim_of
from sot.ops import api
from sot.ops.arguments import Listed, Opaque, leaves, map_leaves
from sot.ops.numpy.conversion import iota
from sot.ops.numpy.views import flattened


def call(b: Builder, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]) -> Formula:
    """As `sot.ops.api.call`."""
    name = name_of(function)
    if name == "operator.mul" and any(isinstance(x, Opaque) for x in args):
        name = "operator.matmul"  # If it gives an array, that is what it was.
    if name == "numpy.fill_diagonal" and len(args) == 2 and not kwargs and all(is_array(x) for x in args):
        return _fill_diagonal(b, *args)
    if name not in DERIVATIVES and name not in RESTATEMENTS:
        return api.call(b, function, args, kwargs)
    args, kwargs = map_leaves(
        (args, dict(kwargs)),
        lambda x: api.call(b, np.asarray, [x], {}) if isinstance(x, Listed) and name != "numpy.block" else x,
    )
    first = len(b.region.nodes)
    found = api.call(b, function, args, kwargs)
    nodes, made = b.region.nodes[first:], [x for x in leaves(found) if isinstance(x, Value)]
    given = list(leaves([args, kwargs]))
    is_pure = not any(x in given for node in nodes for x in node.written) and not any(x in given for x in made)
    if not made or not has_call_out(nodes) or not is_pure or any(isinstance(x, Listed) for x in given):
        return found
    template, keywords, operands = with_slots(args, kwargs)
    twins = {x: x.twin() for x in made}
    b.add_infallible(Library(name, function, template, keywords, is_made=True), [*operands, *twins], [*twins.values()])
    return map_leaves(found, lambda x: twins.get(x, x) if isinstance(x, Value) else x)


def _fill_diagonal(b: Builder, array: Formula, values: Formula) -> Formula:
    """With an array of values it is a call-out, which writes."""
    if ndim_of(array) != 2:
        return api.call(b, np.fill_diagonal, [array, values], {})
    index, flat = iota(b, [b.minimum(*b.shape_of(array))]), flattened(b, values)
    chosen = api.call(b, operator.getitem, [flat, api.call(b, np.remainder, [index, b.shape_of(flat)[0]], {})], {})
    return api.call(b, operator.setitem, [array, (index, index), chosen], {})


def call_method(
    b: Builder, receiver: object, name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> Formula:
    """As `sot.ops.api.call_method`."""
    if isinstance(receiver, Opaque) and name == "dot" and len(args) == 1 and is_array(args[0]):
        return call(b, operator.matmul, [receiver, *args], kwargs)
    if is_array(receiver) and name in ("sort", "partition") and receiver.type.dtype.kind == "f":  # type: ignore[union-attr]
        return api.call(b, operator.setitem, [receiver, ..., call(b, getattr(np, name), [receiver, *args], kwargs)], {})
    if is_array(receiver) and name in ("repeat", "take"):
        return call(b, getattr(np, name), [receiver, *args], kwargs)
    return api.call_method(b, receiver, name, args, kwargs)
