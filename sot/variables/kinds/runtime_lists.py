"""Lists as data: a long one of numbers that is read as an array, and the conversions between lists and arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from guards import Weak
from sot.ir.sizes import Expr, Size, equal
from sot.ir.types import DType, scalar_type_of
from sot.ops.arguments import Listed
from sot.ops.numpy.queries import LONGEST_LIST
from sot.primitives.objects import BY_CLASS, BY_IDENTITY
from sot.variables import limits
from sot.variables.base import Mutable, Variable
from sot.variables.exceptions import unsupported
from sot.variables.kinds import boxing, columns, real
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import ListVariable, TupleVariable, length_of, length_tracker
from sot.variables.kinds.values import ArrayVariable, from_operand
from sot.variables.state import sampling
from sot.variables.state.forms import Form, Kind, Shape
from sot.variables.state.trace import Trace


def _is_unread(trace: Trace, owner: ListVariable) -> bool:
    contents = owner.contents(trace)
    return owner.cls is list and bool(contents.form) and not contents.children and bool(owner.value)


def _sampled_items(owner: ListVariable) -> list[object]:
    items: list[object] = owner.value
    return items[: limits.SHORT_LIST] + items[-1:]


def _is_numeric(value: object, depth: int) -> bool:
    """A number, or a tuple or a list of them to that depth."""
    if (type(value) is tuple or type(value) is list) and depth and value:
        return all(_is_numeric(item, depth - 1) for item in value[: limits.SHORT_LIST])
    return type(type(value)) is type and scalar_type_of(value) is not None


def _is_long(trace: Trace, owner: ListVariable) -> bool:
    return len(owner.value) > limits.SHORT_LIST or isinstance(owner.original_length(trace), Expr)


def is_data(trace: Trace, owner: ListVariable, *, as_array: bool = False) -> bool:
    """Whether it is a list of numbers from outside that is read at run time, and not guarded item by item."""
    if not _is_unread(trace, owner) or not all(_is_numeric(x, 2 * as_array) for x in _sampled_items(owner)):
        return False
    return _is_long(trace, owner)


def has_many_objects(trace: Trace, owner: ListVariable) -> bool:
    """Whether it is a long list from outside, of objects that the graph can look into."""
    if not _is_unread(trace, owner) or not may_choose_real(trace, owner):
        return False
    is_known = all(map(sampling.kind_of_value, _sampled_items(owner)))
    return is_known and (owner.tracker in trace.speculation.read_in_place or _is_long(trace, owner))


def may_choose_real(trace: Trace, owner: Mutable) -> bool:
    """Whether to read a container at run time although it could be simulated."""
    is_allowed = (
        trace.inputs.profile.may_choose_real and (owner.tracker or owner.origin) not in trace.speculation.simulated
    )
    return is_allowed and boxing.can_be_real(trace, owner)


def data_length(trace: Trace, owner: ListVariable) -> Size:
    assert owner.tracker is not None
    return trace.inputs.size(length_tracker(owner.tracker, list, list), len(owner.value), varies=True)


def from_column(trace: Trace, owner: ListVariable, index: Size) -> Variable | None:
    """Copying the list pays only for a loop, and not for one that a break makes start again and again."""
    assert owner.tracker is not None
    if not trace.region_depth or trace.is_resumed:
        return None
    return columns.number(trace, owner.tracker, owner.value, data_length(trace, owner), index)


def from_array(trace: Trace, array: ArrayVariable) -> RealVariable | None:
    """`tolist`, unless the list is short enough to be traced item by item."""
    declared, count = array.type, trace.builder.hint(array.type.size)
    if not declared.ndim or (count is not None and count <= LONGEST_LIST):
        return None
    form = outermost = trace.forms.place(trace.interpreter.origin())
    for size in declared.shape:
        form = form.add(list_kind()).parts[sampling.ITEMS]
        form.add_count(size if isinstance(size, int) else None)
    sampling.sample(trace.forms, form, declared.dtype.type(0).item())
    return RealVariable(real.create(trace, np.ndarray.tolist, array.operand), outermost.add(list_kind()))


def list_kind() -> Kind:
    return Kind(Weak(list), parts=(Form(),))


class _Converted(NamedTuple):
    """What `np.asarray` of an object is expected to be."""

    dtype: DType
    shape: Shape


def _converted(trace: Trace, forms: tuple[Form, ...], depth: int = 0) -> _Converted | None:
    """For the objects of all those places. It raises if they have no one rank."""
    found: list[_Converted] = []
    for form in forms:
        trace.objects.rely_on(form.outline)
        if form.has_others or depth > limits.NESTING:
            raise _not_numeric()
        found += filter(None, (_converted_kind(trace, kind, depth) for kind in form.kinds))
    if not found:
        return None
    if len({len(each.shape) for each in found}) > 1:
        raise _not_numeric()
    sizes = zip(*(each.shape for each in found), strict=True)
    shape = tuple(axis[0] if len(set(axis)) == 1 else None for axis in sizes)
    return _Converted(np.result_type(*(each.dtype for each in found)), shape)


def _converted_kind(trace: Trace, kind: Kind, depth: int) -> _Converted | None:
    cls = kind.witness.get()
    if kind.test == BY_IDENTITY:  # Such as the None that a list is filled with at first.
        return None
    if isinstance(kind.layout, tuple):
        return _Converted(kind.layout[0], kind.shape)
    if cls is list or cls is tuple or kind.test != BY_CLASS:
        length: int | None = kind.test
        if kind.test == BY_CLASS:
            trace.objects.loaded.add(id(list))
            trace.objects.read_whole = True
            trace.objects.rely_on(kind.parts[0].count)
            length = kind.parts[0].count()
        inner = _converted(trace, kind.parts, depth + 1) or _Converted(np.dtype(float), ())
        return _Converted(inner.dtype, (length, *inner.shape))
    if not isinstance(cls, type) or (scalar := real.scalar_type_for(cls)) is None:
        raise _not_numeric()
    return _Converted(scalar.dtype, ())


def _not_numeric() -> Exception:
    reason = "a list that is built at run time holds more than numbers or arrays of one rank"
    return unsupported(reason, "keep a list for each kind of item")


def written_out(trace: Trace, variable: Variable) -> Variable:
    """A real tuple item by item, if those that it may be all have one small length. Anything else as it is."""
    if not isinstance(variable, RealVariable) or variable.cls is not tuple:
        return variable
    trace.objects.rely_on(variable.items.count)
    if (count := variable.items.count()) is None or count > limits.SHORT_LIST:
        return variable
    trace.builder.require(equal(length_of(trace, variable), count))
    return TupleVariable([trace.apply(tuple.__getitem__, variable, from_operand(n)) for n in range(count)])


def as_listed(trace: Trace, owner: Variable) -> Listed | None:
    """A list as an operand of NumPy's, if it is read at run time."""
    if isinstance(owner, ListVariable) and is_data(trace, owner, as_array=True):
        items, length = boxing.in_place(trace, owner), data_length(trace, owner)
    elif isinstance(owner, RealVariable) and owner.cls is list:
        items, length = owner, real.count(trace, list.__len__, owner.operand)
    else:
        return None
    dtype, shape = _converted(trace, items.parts) or _Converted(np.dtype(float), ())
    return Listed(items.operand, length, dtype, shape)
