"""Remembers how a loop's header had to be widened, so that tracing the loop again starts at the fixpoint.

An inner loop is traced anew on each pass over the loop around it. If each found its fixpoint from scratch, the
passes would multiply with the nesting.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

from sot.executor.paths import Path
from sot.ir.graph import Value, type_of
from sot.ir.sizes import SIZE_MAX, Expr, Size
from sot.ir.types import INT, ArrayType
from sot.variables.base import Composite, Mutable, UnionVariable, Unread, Variable
from sot.variables.kinds.values import ArrayVariable, SymbolicScalarVariable, from_operand
from sot.variables.state.trace import Trace


def signature(entry: Path) -> Hashable:
    """Equal for states that the same loop is likely to widen in the same way."""
    return tuple(map(_kind, entry.values))


def _kind(variable: Variable) -> Hashable:
    if isinstance(variable, UnionVariable):
        return tuple(map(_kind, variable.alternatives.values()))
    if isinstance(variable, ArrayVariable):
        return variable.type.dtype, variable.type.ndim
    return variable.tracker if isinstance(variable, Unread) else id(variable.cls)


@dataclass(frozen=True)
class Widening:
    """A loop was once entered in the state `entry`, and its header settled at `header`."""

    entry: Path
    header: Path

    def back_edge(self, trace: Trace, entry: Path) -> Path:
        """A made-up state that differs from this entry wherever the header differed from the earlier one."""
        values = zip(self.entry.values, self.header.values, entry.values, strict=True)
        successors = dict(zip(self.entry.values, entry.values, strict=True))
        objects = dict(entry.objects)
        for earlier, slots in self.header.objects.items():
            owner = successors.get(earlier, earlier)
            before = self.entry.objects.get(earlier, {})
            if slots is before or not isinstance(owner, Mutable) or not (owner.tracker or owner in objects):
                continue
            current = objects.get(owner, {})
            changed = {
                key: _widened(trace, before.get(key), settled, current.get(key) or trace.initial(owner, key))
                for key, settled in slots.items()
                if settled is not before.get(key) and (key in current or owner is earlier)
            }
            objects[owner] = {**current, **changed} if changed else current
        return replace(entry, values=tuple(_widened(trace, *each) for each in values), objects=objects)


def _widened(trace: Trace, before: Variable | None, settled: Variable, now: Variable) -> Variable:
    """Where that cannot be made up, it is `now`, and the ordinary passes find the change."""
    if settled is before or settled.tracker is not None:
        return now
    if isinstance(settled, SymbolicScalarVariable):
        return from_operand(Value(type_of(settled.operand)))
    if type(settled) is ArrayVariable:
        was, current = (trace.resolve(each) if isinstance(each, Unread) else each for each in (before or now, now))
        if isinstance(was, ArrayVariable) and isinstance(current, ArrayVariable):
            return _widened_array(was.type, settled.type, current)
    if isinstance(settled, UnionVariable):
        return _widened_union(trace, before or now, settled, now)
    if isinstance(settled, Composite) and isinstance(before, Composite) and isinstance(now, Composite):
        is_alike = type(settled) is type(now) and len(before.children) == len(settled.children) == len(now.children)
        children = zip(before.children, settled.children, now.children, strict=True)
        return now.with_children([_widened(trace, *each) for each in children]) if is_alike else now
    return now


def _widened_union(trace: Trace, before: Variable, settled: UnionVariable, now: Variable) -> Variable:
    earlier, present = (each.alternatives if isinstance(each, UnionVariable) else {0: each} for each in (before, now))
    alternatives = {
        code: _widened(trace, earlier.get(code), each, present.get(code, now))
        for code, each in settled.alternatives.items()
    }
    are_distinct = len(set(map(_kind, alternatives.values()))) == len(alternatives)
    is_flat = not any(isinstance(each, UnionVariable) for each in alternatives.values())
    return UnionVariable(Expr.of(Value(INT)), alternatives) if are_distinct and is_flat else now


def _widened_array(before: ArrayType, settled: ArrayType, now: ArrayVariable) -> Variable:
    if not (before.dtype, before.ndim) == (settled.dtype, settled.ndim) == (now.type.dtype, now.type.ndim):
        return now

    def sizes(was: tuple[Size, ...], became: tuple[Size, ...], current: tuple[Size, ...]) -> tuple[Size, ...]:
        triples = zip(was, became, current, strict=True)
        return tuple(size if a == b else Expr.of(Value(INT, 0, SIZE_MAX)) for a, b, size in triples)

    shape, order = sizes(before.shape, settled.shape, now.type.shape), settled.dense_order()
    if order is None:
        strides = sizes(before.strides, settled.strides, now.type.strides)
    else:
        strides = ArrayType.dense(settled.dtype, shape, order).strides
    return from_operand(Value(replace(now.type, shape=shape, strides=strides)))
