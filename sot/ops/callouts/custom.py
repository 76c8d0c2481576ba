"""`sot.register_op`: a user's own function as a call-out."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any, TypeVar, overload

import numpy as np

from guards import pass_on_interruption
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported
from sot.ir.graph import Value
from sot.ir.operands import is_array
from sot.ir.types import PYTHON_NUMBERS, ScalarType, is_numeric
from sot.ops.arguments import Listed, Opaque, leaves, like
from sot.ops.callouts.fake_inputs import Filling, StandIns
from sot.ops.callouts.meta_eval import quietly
from sot.ops.callouts.nodes import add_call, arrays_in
from sot.ops.callouts.results import NewArray, describe_leaf, generalise, is_sequence
from sot.ops.operands import require_writable

F = TypeVar("F", bound=Callable[..., Any])
Writes = str | int | Iterable[str | int]


@dataclass(frozen=True)
class CustomOp:
    function: Callable[..., Any]
    name: str
    infer: Callable[..., Any]
    writes: tuple[tuple[int | None, str | None], ...]  # Each parameter's position and name, as far as they are known.
    pure: bool
    vjp: Callable[..., Any] | None = None


_registered: dict[object, CustomOp] = {}


def _key(function: object) -> object:
    """A bound method is a new object at each lookup."""
    if type(function) is MethodType:
        return id(function.__self__), id(function.__func__)
    if type(function) is BuiltinMethodType and not isinstance(function.__self__, ModuleType | None):
        return id(function.__self__), function.__name__
    return id(function)


def find(function: object) -> CustomOp | None:
    return _registered.get(_key(function)) if _registered else None


def name_if_impure(function: object) -> str | None:
    op = find(function)
    return op.name if op and not op.pure else None


@overload
def register_op(
    fn: F, *, infer: Callable[..., Any], writes: Writes = (), pure: bool = False, vjp: Callable[..., Any] | None = None
) -> F: ...
@overload
def register_op(
    *, infer: Callable[..., Any], writes: Writes = (), pure: bool = False, vjp: Callable[..., Any] | None = None
) -> Callable[[F], F]: ...
def register_op(
    fn: object = ...,
    *,
    infer: Callable[..., Any],
    writes: Writes = (),
    pure: bool = False,
    vjp: Callable[..., Any] | None = None,
) -> Any:
    """Keep calls to `fn` in the graph, where they would break it. Gives `fn` back, and also works as a decorator.

    `infer` takes the same arguments as `fn`, with blank arrays in place of the real ones, and says what comes back:
    an array like the result (`np.empty_like(x)`), a `(shape, dtype)` pair in which None is a size that depends on
    the data, a scalar's class (`float`), None, or a tuple of these. `writes` names the parameters whose arrays `fn`
    changes. `pure=True` promises that `fn` has no effect, so that a call may be repeated or moved out of a loop.
    `vjp(cotangent, result, *args)` is its derivative: a tuple with a cotangent, or None, for each argument.
    """
    if not callable(infer):
        raise TypeError(f"register_op: `infer` must be a function such as `lambda x: np.empty_like(x)`, not {infer!r}")
    if type(pure) is not bool:
        raise TypeError(f"register_op: `pure` must be True or False, not {pure!r}")
    if vjp is not None and not callable(vjp):
        raise TypeError(
            f"register_op: `vjp` must be a function of the cotangent, the result and the arguments, not {vjp!r}"
        )
    if fn is ...:
        return functools.partial(register_op, infer=infer, writes=writes, pure=pure, vjp=vjp)
    if not callable(fn):
        raise TypeError(f"register_op: `fn` must be callable, not {type(fn).__name__}")
    name = str(getattr(fn, "__name__", type(fn).__name__))
    entries = list(writes) if isinstance(writes, Iterable) and not isinstance(writes, str) else [writes]
    if pure and entries:
        raise ValueError(f"register_op: `{name}` cannot both be `pure` and have `writes`")
    if vjp and entries:
        raise ValueError(f"register_op: `{name}` cannot both have a `vjp` and have `writes`")
    _registered[_key(fn)] = CustomOp(
        fn, name, infer, tuple(_parameter(fn, name, entry) for entry in entries), pure, vjp
    )
    return fn


def _parameter(fn: Callable[..., Any], name: str, entry: object) -> tuple[int | None, str | None]:
    if not isinstance(entry, str) and (type(entry) is not int or entry < 0):
        raise TypeError(f"register_op: `writes` takes parameters' names or positions, not {entry!r}")
    parameters: list[inspect.Parameter] = []
    with contextlib.suppress(TypeError, ValueError):
        parameters = list(inspect.signature(fn).parameters.values())
    positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if isinstance(entry, int):
        if parameters and entry >= len(positional) and all(p.kind is not p.VAR_POSITIONAL for p in parameters):
            raise ValueError(f"register_op: `{name}` has no parameter at position {entry}")
        return entry, positional[entry] if entry < len(positional) else None
    if entry in positional:
        return positional.index(entry), entry
    if any(p.name == entry and p.kind is p.KEYWORD_ONLY for p in parameters):
        return None, entry
    advice = f"its parameters are {', '.join(positional)}" if positional else "give a position instead"
    raise ValueError(f"register_op: `writes` names {entry!r}, which is not a known parameter of `{name}`: {advice}")


def _numeric_dtype(x: object) -> Any:
    if isinstance(x, type | str | np.dtype):
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            return np.dtype(x) if is_numeric(np.dtype(x)) else None
    return None


def _is_size(x: object) -> bool:
    return x is None or (isinstance(x, int | np.integer) and int(x) >= 0)


def _describe(said: Any, op: CustomOp, written: dict[Value, Any]) -> Any:
    """Read what `infer` returned."""
    if is_sequence(said):
        shape: Any
        shape, dtype = said if len(said) == 2 else (0, None)
        if is_sequence(shape) and all(map(_is_size, shape)) and (dtype := _numeric_dtype(dtype)) is not None:
            return NewArray(dtype, tuple(size and int(size) for size in shape), tuple(range(len(shape))))
        return like(said, [_describe(part, op, written) for part in said])
    if isinstance(said, type | np.dtype) and (dtype := _numeric_dtype(said)) is not None:
        return (PYTHON_NUMBERS.get(said) if isinstance(said, type) else None) or ScalarType(dtype)
    if isinstance(said, np.ndarray):
        if (operand := next((x for x, blank in written.items() if blank is said), None)) is not None:
            return operand
        said = np.empty_like(said)
    return describe_leaf(said, f"infer` of `{op.name}")


def call(b: Builder, op: CustomOp, args: Sequence[Any], kwargs: Mapping[str, object]) -> Any:
    targets = [args[n] if n is not None and n < len(args) else kwargs.get(name or "") for n, name in op.writes]
    if any(x is not None and not is_array(x) for x in leaves(targets)):
        raise Unsupported(f"`{op.name}` writes to an argument that is not an array, which is not captured")
    written = arrays_in(targets)
    for array in written:
        require_writable(array)
    arguments = (list(args), dict(kwargs))
    stand_ins, failure = StandIns(b, arguments), ""
    for trials in stand_ins.sizes.plans(shrink=False):
        seen = []
        try:
            for numbers in trials:
                blank_args, blank_kwargs = stand_ins.make(numbers, Filling.ZEROS)
                with quietly():
                    said = op.infer(*blank_args, **blank_kwargs)
                seen.append(_describe(said, op, {x: stand_ins.arrays[x] for x in written}))
        except Unsupported:
            raise
        except Exception as error:
            pass_on_interruption(error)
            failure = failure or f"{type(error).__name__}: {error}"
            continue
        expected = generalise(seen, stand_ins.sizes, trials, op.name, by_value=False)
        effectful = not op.pure or any(isinstance(x, Opaque | Listed) for x in leaves(arguments))
        return add_call(
            b, op.function, op.name, args, kwargs, expected, effectful=effectful, written=written, is_trusted=False
        )
    raise Unsupported(f"`infer` of `{op.name}` raised {failure}", "make `infer` work on blank arrays")
