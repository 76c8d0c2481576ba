"""Lists that are real while the graph runs: those that grow in a loop, and those that are long or indexed by data."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.graph import Operand, Value
from sot.ir.primitive import ANY_EFFECT
from sot.ir.sizes import INT_MAX, INT_MIN, Expr, Size, at_least
from sot.ir.types import OBJECT, ArrayType, ScalarType, scalar_type_of
from sot.ops.arguments import Listed
from sot.ops.numpy.queries import LONGEST_LIST
from sot.variables import limits
from sot.variables.base import Mutable, UnionVariable, Unread, Variable
from sot.variables.exceptions import NeedsReal, unsupported
from sot.variables.kinds import columns
from sot.variables.kinds.sequences import Items, ListVariable, RealItems, TupleVariable, length_tracker
from sot.variables.kinds.values import (
    ArrayVariable,
    ConstantVariable,
    RuntimeObjectVariable,
    SymbolicScalarVariable,
    Unknown,
    from_operand,
    scalar_operand,
    size_of,
)
from sot.variables.rebuild import Rebuilder
from sot.variables.state.heap import GIVEN_AWAY
from sot.variables.state.inputs import is_plain_array
from sot.variables.state.trace import Trace

_LONGEST_REPEAT = 1 << 26


@dataclass(frozen=True)
class ItemForm:
    """What a list's items are expected to be. It is a prediction, checked wherever an item is read.

    `scalar` is a number's type, and `parts` a tuple's items. `dtype` and `shape` describe `np.asarray` of an item.
    """

    scalar: ScalarType | None = None
    parts: tuple[ItemForm, ...] | None = None
    is_array: bool = False
    dtype: np.dtype[Any] | None = None
    shape: tuple[int | None, ...] = ()

    def merged(self, other: ItemForm | None) -> ItemForm:
        if other is None or other == self:
            return self
        if self.dtype is None or other.dtype is None or len(self.shape) != len(other.shape):
            return ItemForm()
        shape = tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True))
        is_array = self.is_array and other.is_array and self.dtype == other.dtype
        return ItemForm(is_array=is_array, dtype=np.promote_types(self.dtype, other.dtype), shape=shape)


def _sequence_form(parts: Sequence[ItemForm], is_tuple: bool) -> ItemForm:
    common = parts[0] if parts else ItemForm()
    for part in parts[1:]:
        common = common.merged(part)
    return ItemForm(parts=tuple(parts) if is_tuple else None, dtype=common.dtype, shape=(len(parts), *common.shape))


def form_of_value(value: object, depth: int = 0) -> ItemForm:
    if type(type(value)) is type and (scalar := scalar_type_of(value)):
        fits = type(value) is not int or INT_MIN <= value <= INT_MAX
        return ItemForm(scalar, dtype=scalar.dtype) if fits else ItemForm()
    if type(value) is np.ndarray and is_plain_array(value):
        return ItemForm(is_array=value.flags.c_contiguous, dtype=value.dtype, shape=(None,) * value.ndim)
    if type(value) is tuple and depth < 2 and len(value) <= limits.SHORT_LIST:
        return _sequence_form([form_of_value(item, depth + 1) for item in value], True)
    if type(value) is list and depth < 2 and value:
        inner = form_of_value(value[0], depth + 1)
        return ItemForm(dtype=inner.dtype, shape=(None, *inner.shape))
    return ItemForm()


def form_of(trace: Trace, variable: Variable, depth: int = 0) -> ItemForm:
    variable = trace.narrow(variable)
    match variable:
        case Unread() | ConstantVariable():
            return form_of_value(variable.value)
        case UnionVariable():
            first, *rest = (form_of(trace, each, depth) for each in variable.alternatives.values())
            for form in rest:
                first = first.merged(form)
            return first
        case SymbolicScalarVariable():
            return form_of_value(variable.cls(0))
        case ArrayVariable():
            type = variable.type
            shape = tuple(size if isinstance(size, int) else None for size in type.shape)
            return ItemForm(is_array=type.dense_order() == tuple(range(type.ndim)), dtype=type.dtype, shape=shape)
        case TupleVariable() if depth < 2:
            return _sequence_form(
                [form_of(trace, item, depth + 1) for item in variable.children], variable.cls is tuple
            )
        case ListVariable() if depth < 2 and variable.cls is list:
            contents = variable.contents(trace)
            if isinstance(contents, Items) and not contents.form:
                return _sequence_form([form_of(trace, item, depth + 1) for item in contents.children], False)
            inner = _current_form(trace, variable) or ItemForm()
            return ItemForm(dtype=inner.dtype, shape=(None, *inner.shape))
    return ItemForm()


def _current_form(trace: Trace, owner: ListVariable) -> ItemForm | None:
    contents = owner.contents(trace)
    if isinstance(contents, RealItems):
        assert contents.form is None or isinstance(contents.form, ItemForm)
        return contents.form
    form: ItemForm | None = None
    sample = owner.value[: limits.SHORT_LIST] + owner.value[-1:] if contents.form else []
    for each in [*map(form_of_value, sample), *(form_of(trace, item) for item in contents.children)]:
        form = each.merged(form)
    return form


def is_data(trace: Trace, owner: ListVariable, *, as_array: bool = False) -> bool:
    """Whether its items are read at run time, one by one or all at once, and not known while tracing."""
    contents = owner.contents(trace)
    if isinstance(contents, RealItems):
        return True
    if owner.cls is not list or not contents.form or contents.children or not owner.value:
        return False
    form = _current_form(trace, owner)
    if form is None or form.dtype is None or type(owner.value[0]) is np.ndarray:
        return False
    if form.parts and any(part.is_array for part in form.parts):
        return False
    if not as_array and not all(part.scalar for part in form.parts or [form]):
        return False
    if form.shape and any(isinstance(other, ListVariable) and other.tracker for other in trace.heap.objects):
        return False  # One of its rows may have a change pending.
    assert owner.tracker is not None
    return len(owner.value) > limits.SHORT_LIST or isinstance(owner.original_length(trace), Expr)


def call_out(
    trace: Trace, function: Callable[..., Any], leading: Sequence[Operand], items: Sequence[Variable], gives: bool
) -> Value | None:
    """Call `function(*leading, *items)` in the graph. The objects among the items become the real list's."""
    for item in items:
        if (
            isinstance(item, ListVariable)
            and item.tracker is None
            and item.cls is list
            and not any(isinstance(x, Mutable) for x in item.contents(trace).children)
        ):
            make_real(trace, item)  # So that it can still be changed afterwards.
    target, operands = _with_operands(trace, function, leading, items)
    results, first_node = [Value(OBJECT)] if gives else [], len(trace.builder.region.nodes)
    op = p.ListCall(f"list.{function.__name__.strip('_')}", 0 if gives else None, function=target)
    trace.builder.add_infallible(op, operands, results)
    trace.interpreter.note_effects(first_node, repeatable=gives)
    return results[0] if gives else None


def _with_operands(
    trace: Trace, function: Callable[..., Any], leading: Sequence[Operand], items: Sequence[Variable]
) -> tuple[Callable[..., Any], list[Operand]]:
    direct = [item.operand if type(item) is ArrayVariable else scalar_operand(item) for item in items]
    if not any(operand is None for operand in direct):
        return function, [*leading, *direct]
    out = Rebuilder(trace.heap.objects)
    recipe = out.finish(out.call(function, *map(out.operand, leading), *out.items(items)))
    for built in out.built:
        if isinstance(built, Mutable) and not isinstance(trace.heap.slots(built).get(ListVariable.ITEMS), RealItems):
            trace.heap.replace(built, GIVEN_AWAY)
    return recipe.compile(), [*recipe.operands, *(trace.inputs.object(tracker, None) for tracker in recipe.trackers)]


def _new(*items: object) -> list[Any]:
    return list(items)


def _extend(owner: list[Any], *items: object) -> None:
    owner.extend(items)


def _replace(owner: list[Any], *items: object) -> None:
    owner[:] = items


def _state(real: Value, length: Size, form: ItemForm | None) -> RealItems:
    return RealItems([RuntimeObjectVariable(real, list), from_operand(length)], form)


def _view(trace: Trace, owner: ListVariable) -> tuple[Value, Size, ItemForm | None]:
    """The real object, its length and its items' form. A list that has no pending change is read where it is."""
    contents = owner.contents(trace)
    if isinstance(contents, Items) and contents.form and not contents.children and owner.cls is list:
        assert owner.tracker is not None
        length = trace.inputs.size(length_tracker(owner.tracker, list, list), len(owner.value), varies=True)
        return trace.inputs.object(owner.tracker, owner.value), length, _current_form(trace, owner)
    ensure_real(trace, owner)
    real, size = owner.contents(trace).children
    assert isinstance(real, RuntimeObjectVariable)
    return real.operand, size_of(size), _current_form(trace, owner)


def can_be_real(trace: Trace, owner: object) -> bool:
    if not isinstance(owner, ListVariable) or owner.cls is not list:
        return False
    exists = owner.tracker is not None or ListVariable.ITEMS in trace.heap.objects.get(owner, ())
    return exists and isinstance(owner.contents(trace), Items)


def ensure_real(trace: Trace, owner: ListVariable) -> None:
    contents = owner.contents(trace)
    if owner.tracker and isinstance(contents, Items) and (contents.children or not contents.form):
        raise NeedsReal(owner)
    make_real(trace, owner)


def make_real(trace: Trace, owner: ListVariable) -> None:
    contents = owner.contents(trace)
    if isinstance(contents, RealItems):
        return
    if owner.cls is not list:
        raise unsupported(f"a `{owner.type_name}` whose items are known only at run time is not captured")
    form, length = _current_form(trace, owner), len(contents.children)
    if owner.tracker is None:
        real = call_out(trace, _new, [], contents.children, True)
        assert real is not None
        trace.heap.write(owner, owner.ITEMS, _state(real, length, form))
        return
    real = trace.inputs.object(owner.tracker, owner.value)
    earlier: Size = 0
    if contents.form:
        earlier = trace.inputs.size(length_tracker(owner.tracker, list, list), len(owner.value), varies=True)
    if contents.children or not contents.form:
        call_out(trace, _extend if contents.form else _replace, [real], contents.children, False)
    trace.heap.write(owner, owner.ITEMS, _state(real, earlier + length, form))


def append(trace: Trace, owner: ListVariable, item: Variable) -> None:
    real, length, form = _view(trace, owner)
    form = form_of(trace, item).merged(form)
    call_out(trace, list.append, [real], [item], False)
    trace.heap.write(owner, owner.ITEMS, _state(real, length + 1, form))


def store(trace: Trace, owner: ListVariable, index: Size, item: Variable) -> None:
    """For an index that is in range."""
    ensure_real(trace, owner)
    real, length, form = _view(trace, owner)
    form = form_of(trace, item).merged(form)
    call_out(trace, operator.setitem, [real, index], [item], False)
    trace.heap.write(owner, owner.ITEMS, _state(real, length, form))


def remove(trace: Trace, owner: ListVariable, index: Size) -> None:
    ensure_real(trace, owner)
    real, length, form = _view(trace, owner)
    call_out(trace, operator.delitem, [real, index], [], False)
    trace.heap.write(owner, owner.ITEMS, _state(real, length - 1, form))


def load(trace: Trace, owner: ListVariable, index: Size) -> Variable:
    """For an index that is in range."""
    contents = owner.contents(trace)
    is_unchanged = isinstance(contents, Items) and contents.form and not contents.children
    # Copying the list pays only for a loop, and not for one that a break makes start again and again.
    if is_unchanged and owner.tracker and owner.value and trace.region_depth and not trace.is_resumed:
        found = columns.number(trace, owner.tracker, owner.value, real_length(trace, owner), index)
        if found is not None:
            return found
    real, _, form = _view(trace, owner)
    results: list[Value] = []

    def expect(form: ItemForm) -> tuple[Any, Variable]:
        if form.parts is not None and all(part.scalar or part.is_array for part in form.parts):
            nestings, items = zip(*map(expect, form.parts), strict=True) if form.parts else ((), ())
            return nestings, TupleVariable(items)
        if form.is_array:
            sizes = [trace.builder.new_size() if size is None else size for size in form.shape]
            results.extend(size for size in sizes if isinstance(size, Value))
            shape = [Expr.of(size) if isinstance(size, Value) else size for size in sizes]
            results.append(Value(ArrayType.dense(form.dtype, shape)))
        else:
            results.append(Value(form.scalar or OBJECT))
        return len(results) - 1, from_operand(results[-1])

    nesting, item = expect(form or ItemForm())
    function = _exact_tuple_at if isinstance(nesting, tuple) else operator.getitem
    first_node = len(trace.builder.region.nodes)
    op = p.ListItem("list.getitem", nesting, function=function)
    trace.builder.add(op, [real, index], results, can_fail=item.cls is not Unknown)
    trace.interpreter.note_effects(first_node, repeatable=True)
    return item


def _exact_tuple_at(owner: list[Any], index: int) -> Any:
    item = owner[index]
    return item if type(item) is tuple else None


def sliced(trace: Trace, owner: ListVariable, start: Size, step: int, count: Size) -> ListVariable:
    real, _, form = _view(trace, owner)
    copy = call_out(trace, _slice, [real, start, step, count], [], True)
    assert copy is not None
    made = ListVariable(list)
    trace.heap.write(made, made.ITEMS, _state(copy, count, form))
    return made


def _slice(owner: list[Any], start: int, step: int, count: int) -> list[Any]:
    stop = start + step * count
    return owner[start : stop if stop >= 0 else None : step] if count > 0 else []


def from_array(trace: Trace, array: ArrayVariable) -> ListVariable | None:
    """`tolist`, unless the list is short enough to be traced item by item."""
    type, count = array.type, trace.builder.hint(array.type.size)
    if not type.ndim or (count is not None and count <= LONGEST_LIST):
        return None
    number = form_of_value(type.dtype.type(0).item())
    shape = tuple(size if isinstance(size, int) else None for size in type.shape[1:])
    real = call_out(trace, np.ndarray.tolist, [array.operand], [], True)
    assert real is not None
    made = ListVariable(list)
    form = ItemForm(dtype=number.dtype, shape=shape) if shape else number
    trace.heap.write(made, made.ITEMS, _state(real, type.shape[0], form))
    return made


def as_listed(trace: Trace, owner: Variable) -> Listed | None:
    if not isinstance(owner, ListVariable) or owner.cls is not list or not is_data(trace, owner, as_array=True):
        return None
    real, length, form = _view(trace, owner)
    if form is not None and form.dtype is None:
        reason = "a list that is built at run time holds more than numbers or arrays of one rank"
        raise unsupported(reason, "keep a list for each kind of item")
    form = form or ItemForm(dtype=np.dtype(float))
    assert form.dtype is not None
    return Listed(real, length, form.dtype, form.shape)


def in_order(trace: Trace, owner: ListVariable, *, reverse: bool) -> ListVariable | None:
    """`sorted`, for a list of real numbers."""
    real, length, form = _view(trace, owner)
    if form is None or form.scalar is None or form.scalar.dtype.kind == "c":
        return None
    result, first_node = Value(OBJECT), len(trace.builder.region.nodes)
    function = functools.partial(_sorted, form.scalar.cls, reverse)
    trace.builder.add(p.Call("sorted", 0, function=function, effects=ANY_EFFECT), [real], [result], can_fail=True)
    trace.interpreter.note_effects(first_node, repeatable=True)
    made = ListVariable(list)
    trace.heap.write(made, made.ITEMS, _state(result, length, form))
    return made


def _sorted(cls: type, reverse: bool, items: list[Any]) -> list[Any]:
    if operator.countOf(map(type, items), cls) != len(items):
        raise TypeError  # Comparing them might run user code.
    return sorted(items, reverse=reverse)


def real_length(trace: Trace, owner: ListVariable) -> Size:
    return _view(trace, owner)[1]


def _repeat(count: int, *items: Any) -> list[Any]:
    return list(items) * count


def repeated(trace: Trace, owner: ListVariable, count: Size) -> ListVariable:
    items = owner.items(trace)
    trace.builder.require(at_least(_LONGEST_REPEAT, count))  # CPython raises the `MemoryError`, if there is one.
    real = call_out(trace, _repeat, [count], items, True)
    assert real is not None
    made = ListVariable(list)
    trace.heap.write(made, made.ITEMS, _state(real, count * len(items), _current_form(trace, owner)))
    return made
