"""Unaligned numbers, as in a packed field. `records` indexes them in place, and NumPy's functions get a copy."""

from __future__ import annotations

from collections.abc import Iterator

from sot.ir.graph import Value
from sot.ir.operands import base_of
from sot.ops.numpy import records as words
from sot.variables.arrays.packing import (
    aligned_copy,
    copy_words,
)
from sot.variables.arrays.records import RULES
from sot.variables.arrays.requests import (
    IN_PLACE,
    apply,
    items,
    plain_array,
    require_writeable,
)
from sot.variables.base import Arguments, Composite, Keywords, Result, Variable
from sot.variables.kinds.arrays import (
    PackedVariable,
    TimeVariable,
    is_record,
)
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import ArrayVariable
from sot.variables.state.trace import Trace


@RULES(*IN_PLACE)
def update(trace: Trace, function: object, x: Variable, other: Variable, /) -> Variable | None:
    if not isinstance(x, PackedVariable) or is_record(x.dtype):
        return None
    require_writeable(x.storage)
    updated = aligned_copy(trace, x)
    if apply(trace, function, updated, other) is not updated:
        return None
    numbers = plain_array(updated.storage if isinstance(updated, TimeVariable) else updated)
    copy_words(trace, x.storage.operand, [], words.as_words(trace.builder, numbers.operand))
    return x


def on_copies(trace: Trace, function: object, args: Arguments, kwargs: Keywords) -> Result | None:
    """Calls it with aligned copies of unaligned numbers. None if it would write to a copy, keep one or describe one."""
    copies: list[Value] = []

    def aligned(given: Variable) -> Variable:
        given = trace.resolve(given)
        if isinstance(given, PackedVariable) and not is_record(given.dtype):
            made = aligned_copy(trace, given)
            copies.append(plain_array(made.storage if isinstance(made, TimeVariable) else made).operand)
            return made
        listed = items(trace, given)
        is_joined = listed is not None and any(isinstance(each, PackedVariable) for each in listed)
        return TupleVariable([*map(aligned, listed or ())]) if is_joined else given

    passed, named = [*map(aligned, args)], {name: aligned(value) for name, value in kwargs.items()}
    if not copies or not _only_reads_values(function):
        return None
    first = len(trace.builder.region.nodes)
    result = apply(trace, function, *passed, **named)
    written = (array for node in trace.builder.region.nodes[first:] for each in node.walk() for array in each.written)
    return None if any(base_of(array) in copies for array in (*written, *_arrays_in(trace, result))) else result


def _only_reads_values(function: object) -> bool:
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", None) or "numpy"
    is_numpys = module.partition(".")[0] in ("numpy", "scipy", "_operator", "builtins")
    return is_numpys and name not in ("strides", "flags", "base", "flat", "shares_memory", "may_share_memory")


def _arrays_in(trace: Trace, result: Variable) -> Iterator[Value]:
    if isinstance(result, ArrayVariable):
        yield result.operand
    for part in result.children if isinstance(result, Composite) else items(trace, result) or ():
        yield from _arrays_in(trace, part)
