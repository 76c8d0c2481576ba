"""Adds the call of a Numba function to the graph. Nothing is known of its effects, so it may write all its arrays."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace

from numba.core.dispatcher import Dispatcher

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported
from sot.ir.graph import Held
from sot.ir.operands import array_type, is_array
from sot.ir.primitive import ANY_EFFECT
from sot.ops.callouts.nodes import CallText
from sot.ops.numba.entries import entry_for
from sot.ops.numba.results import Results, parts, with_gaps
from sot.ops.numba.signatures import overload_for
from sot.ops.operands import is_scalar, require_writable


class _NumbersAsOperands(CallText):
    """A direct call needs even the constant numbers."""

    def spell(self, x: object) -> str:
        return self.operand(x) if is_scalar(x) else super().spell(x)  # type: ignore[arg-type]


def call(b: Builder, function: Dispatcher, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """May raise `NotCompiledYet`, besides what the other operations do."""
    overload = overload_for(b, function, args, kwargs)
    if overload.compiled.objectmode:
        raise Unsupported("it runs in object mode")
    returns = overload.compiled.signature.return_type
    results = Results(b, returns)
    is_sure = overload.given == overload.compiled.signature.args or len(function.overloads) == 1
    entry = entry_for(overload, releases_gil=bool(function.targetoptions.get("nogil"))) if is_sure else None

    # An object among the operands tells the passes that a result may share any array's memory.
    text = _NumbersAsOperands()
    text.operand(Held(entry))
    places = [*inspect.signature(function.py_func).parameters]
    keywords = sorted(kwargs, key=places.index)
    arguments = [*map(text.spell, args), *(text.keyword(name, kwargs[name]) for name in keywords)]
    body = f"{text.constant(function)}({', '.join(arguments)})"
    if results.has_gaps:
        body = f"{text.constant(functools.partial(with_gaps, parts(returns)))}({body})"

    written = {n: x for n, x in enumerate(text.operands) if is_array(x) and array_type(x).writeable}
    for array in written.values():
        require_writable(array)
    effects = replace(ANY_EFFECT, writes=tuple(written), barrier=entry is None)
    kind = p.Call if entry is None else p.CompiledCall
    op = kind(function.__name__, results.nesting, effects, function=text.build(body, b.host.location()))
    b.add(op, text.operands, results.values, can_fail=True)
    return results.given
