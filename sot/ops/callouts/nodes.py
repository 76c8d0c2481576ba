"""Adds a call-out to the graph, with a function that takes flat operands and vouches for what comes back."""

from __future__ import annotations

import functools
import keyword
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Held, Location, Operand, Unforeseen, Value, as_operand
from sot.ir.operands import is_array
from sot.ir.primitive import ANY_EFFECT, READS
from sot.ir.sizes import INT_MAX, INT_MIN, Condition, Expr
from sot.ir.types import OBJECT, ArrayType, ScalarType
from sot.ops.arguments import Listed, Opaque, SymbolicRange, leaves, like
from sot.ops.callouts.fake_inputs import is_sparse_class
from sot.ops.callouts.results import NewArray, NewObject, is_sequence
from sot.ops.frames import globals_at, relocate
from sot.ops.layout import dense
from sot.ops.operands import is_constant


class CallText:
    """Source for the real call. It holds only our own names and keywords that are plain identifiers."""

    def __init__(self) -> None:
        self.operands: list[Operand] = []
        self.constants: list[object] = []
        self.memory: list[str] = []  # The operands that a result might share memory with.

    def operand(self, operand: Operand) -> str:
        self.operands.append(operand)
        return f"a{len(self.operands) - 1}"

    def constant(self, value: object) -> str:
        self.constants.append(value)
        return f"c{len(self.constants) - 1}"

    def spell(self, x: object) -> str:
        if isinstance(x, tuple | list):
            items = "".join(f"{self.spell(item)}, " for item in x)
            return f"({items})" if isinstance(x, tuple) else f"[{items}]"
        if isinstance(x, dict):
            return f"{{{', '.join(f'{self.spell(key)}: {self.spell(item)}' for key, item in x.items())}}}"
        if isinstance(x, slice | SymbolicRange):
            return self.constant(slice if isinstance(x, slice) else range) + self.spell((x.start, x.stop, x.step))
        if isinstance(x, Listed):
            self.operand(x.length)  # So that two calls on either side of an `append` differ.
        if isinstance(x, Listed) or is_array(x):
            self.memory.append(self.operand(x.value if isinstance(x, Listed) else x))
            return self.memory[-1]
        if isinstance(x, Opaque | Value | Expr | Condition):
            return self.operand(x.value if isinstance(x, Opaque) else x)
        return self.constant(x.value if isinstance(x, Held) else x)

    def keyword(self, name: str, x: object) -> str:
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name != "__debug__"
        return f"{name}={self.spell(x)}" if is_plain else f"**{self.spell({name: x})}"

    def build(self, body: str, where: Location | None) -> Callable[..., Any]:
        code = _compiled(len(self.constants), len(self.operands), body)
        code = relocate(code, where, lambda _: where.line) if where else code
        function: Callable[..., Any] = FunctionType(code, globals_at(where))(*self.constants)
        return function


@functools.lru_cache(maxsize=1024)
def _compiled(constants: int, operands: int, body: str) -> CodeType:
    outer, inner = (
        ", ".join(f"{letter}{n}" for n in range(count)) for letter, count in (("c", constants), ("a", operands))
    )
    module = compile(f"lambda {outer}: lambda {inner}: {body}", "<sot call>", "eval")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


def _overlaps(result: Any, memory: Sequence[Any]) -> bool:
    base = result.base
    for other in memory:
        if type(other) is list:
            if _overlaps(result, [item for item in other if isinstance(item, np.ndarray)]):
                return True
        elif other is result or other.base is result or (base is not None and np.may_share_memory(result, other)):
            return True
    return False


def _fresh(returned: object, *memory: object) -> Any:
    """The array, unless it shares memory with an operand after all."""
    return Unforeseen(returned) if type(returned) is np.ndarray and _overlaps(returned, memory) else returned


def _settled(expected: object, returned: object, *memory: object) -> Any:
    """As `_fresh`, for any nest. An int in `expected` is the position in `memory` of an array that comes back."""
    try:
        return _settle(expected, returned, memory, list(memory))
    except LookupError:
        return Unforeseen(returned)


def _settle(want: Any, have: Any, memory: Sequence[object], others: list[Any]) -> Any:
    """`others` is `memory`, followed by the results so far."""
    if is_sequence(want):
        if type(have) is not type(want) or len(have) != len(want):
            raise LookupError
        return like(have, [_settle(a, b, memory, others) for a, b in zip(want, have, strict=True)])
    if isinstance(want, NewArray) and type(have) is np.ndarray:
        if _overlaps(have, others) and not _are_interleaved(have, others[len(memory) :], memory):
            raise LookupError
        others.append(have)
        return have.copy("K") if want.has_gaps else have
    if (type(want) is int and have is not memory[want]) or (want is None and have is not None):
        raise LookupError
    return have


def _nothing(settled: object) -> Any:
    return settled if type(settled) is Unforeseen else ()


def _are_interleaved(result: object, earlier: Sequence[object], memory: Sequence[object]) -> bool:
    """Whether it merely lies between the elements of other results, as the columns of one array do."""
    return not _overlaps(result, memory) and not any(np.shares_memory(result, other) for other in earlier)


def _declare(b: Builder, expected: Any, results: list[Value]) -> tuple[Any, Any]:
    """Append the node's results. Gives their nesting, and what the caller gets."""
    if is_sequence(expected):
        parts = [_declare(b, part, results) for part in expected]
        return tuple(nesting for nesting, _ in parts), like(expected, [given for _, given in parts])
    if expected is None or isinstance(expected, Value):
        return None, expected
    if isinstance(expected, ScalarType):
        results.append(Value(expected))
        return len(results) - 1, as_operand(results[-1])
    if isinstance(expected, NewObject):
        results.append(Value(OBJECT))
        return len(results) - 1, Opaque(results[-1], expected.example)
    unknown = {axis: b.new_size() for axis, size in enumerate(expected.shape) if size is None}
    shape = [Expr.of(unknown[axis]) if size is None else size for axis, size in enumerate(expected.shape)]
    layout = dense(expected.dtype, shape, expected.order)
    results += [*unknown.values(), Value(ArrayType(layout.dtype, layout.shape, layout.strides, expected.writeable))]
    return len(results) - 1, results[-1]


def _is_operand(x: object) -> bool:
    is_too_wide = type(x) is int and not INT_MIN <= x <= INT_MAX
    return isinstance(x, Value | Expr | Condition | Opaque) or (is_constant(x) and not is_too_wide)


def add_call(
    b: Builder,
    function: Callable[..., Any],
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, object],
    expected: object,
    *,
    effectful: bool = False,
    written: Collection[Value] = (),
    is_trusted: bool = True,
    is_fresh: bool = False,
) -> Any:
    """`is_trusted`: if it is expected to give None, or the array that it writes, then it does.

    `is_fresh`: the function does not keep what it returns. A sparse matrix among the arguments still may.
    """
    results: list[Value] = []
    nesting, given = _declare(b, expected, results)
    text = CallText()
    arguments = [*map(text.spell, args), *(text.keyword(key, x) for key, x in kwargs.items())]
    body = f"{text.constant(function)}({', '.join(arguments)})"
    arrays = [text.operands[int(operand[1:])] for operand in text.memory]
    is_simple = not is_sequence(expected) and not getattr(expected, "has_gaps", False)
    is_sure = nesting is not None or (is_trusted and (expected is None or expected in written))
    if not is_simple or not is_sure:
        wanted = _with_positions(expected, arrays)
        body = f"{text.constant(_settled)}({', '.join([text.constant(wanted), body, *text.memory])})"
        if nesting is None:  # Nothing is kept, so ask for an empty tuple, which a surprise is not.
            nesting, body = (), f"{text.constant(_nothing)}({body})"
        function = text.build(body, b.host.location())
    elif isinstance(expected, NewArray) and arrays:
        function = text.build(f"{text.constant(_fresh)}({', '.join([body, *text.memory])})", b.host.location())
    elif kwargs or not all(map(_is_operand, args)):
        function = text.build(body, b.host.location())
    else:
        text.operands = [x.value if isinstance(x, Opaque) else x for x in args]
    writes = tuple(n for n, operand in enumerate(text.operands) if isinstance(operand, Value) and operand in written)
    effects = replace(ANY_EFFECT, writes=writes) if effectful or writes else READS
    holds_arrays = (isinstance(x, Opaque) and is_sparse_class(type(x.example)) for x in leaves([args, dict(kwargs)]))
    is_fresh = is_fresh and isinstance(expected, NewArray) and not any(holds_arrays)
    b.add(p.Call(name, nesting, effects, function=function, is_fresh=is_fresh), text.operands, results, can_fail=True)
    return given


def _with_positions(expected: Any, arrays: list[Operand]) -> Any:
    if is_sequence(expected):
        return like(expected, [_with_positions(part, arrays) for part in expected])
    if isinstance(expected, NewArray):
        return NewArray(expected.dtype, (), (), has_gaps=expected.has_gaps)  # Its sizes would keep the graph alive.
    return arrays.index(expected) if isinstance(expected, Value) else expected and ...


def arrays_in(arguments: object) -> list[Value]:
    return [x for x in leaves(arguments) if is_array(x)]
