"""A transparent wrapper of an array, which records how it is used."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sot import conventions

_OWN_FIELDS = ("data", "used_attrs", "used_calls")


def _unwrapped(value: Any, found: list[TensorWrapper]) -> Any:
    """The value with arrays in place of its wrappers, which are added to `found`."""
    if isinstance(value, TensorWrapper):
        found.append(value)
        return value.data
    if type(value) is list:
        return [_unwrapped(item, found) for item in value]
    if type(value) is tuple:
        return tuple([_unwrapped(item, found) for item in value])
    return value


def _wrapped(value: Any, cls: type[TensorWrapper]) -> Any:
    if isinstance(value, np.ndarray):
        return cls(value)
    if type(value) is list:
        return [_wrapped(item, cls) for item in value]
    if type(value) is tuple:
        return tuple([_wrapped(item, cls) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*[_wrapped(item, cls) for item in value])
    return value


def forward(owner: TensorWrapper, function: Any, args: Any, kwargs: dict[str, Any], record: Any = None) -> Any:
    """Call it on the arrays. `record` goes into the `used_calls` of every wrapper among the arguments."""
    found: list[TensorWrapper] = []
    plain_args, plain_kwargs = _unwrapped(tuple(args), found), {key: _unwrapped(x, found) for key, x in kwargs.items()}
    cls = type(owner)
    for wrapper in found:
        if record is not None:
            wrapper.used_calls.add(record)
        if isinstance(wrapper, cls):
            cls = type(wrapper)
    result, out = function(*plain_args, **plain_kwargs), kwargs.get("out")
    if out is None:
        return _wrapped(result, cls)
    if not isinstance(out, tuple):
        return out
    if len(out) == 1:
        return out[0]
    return tuple([_wrapped(result[n], cls) if given is None else given for n, given in enumerate(out)])


def _operator(apply: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: TensorWrapper, *others: Any) -> Any:
        return forward(self, apply, (self, *others), {}, ufunc)

    return method


def _operators(apply: Any, in_place: Any, ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    """The plain, the reflected and the in-place method."""

    def reflected(self: TensorWrapper, other: Any) -> Any:
        return forward(self, apply, (other, self), {}, ufunc)

    def augmented(self: TensorWrapper, other: Any) -> Any:
        return forward(self, lambda array, operand, out: in_place(array, operand), (self, other), {"out": self}, ufunc)

    return _operator(apply, ufunc), reflected, augmented


def as_method(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A method of a wrapper that applies the function to its array."""

    def method(self: TensorWrapper, /, *args: Any, **kwargs: Any) -> Any:
        self.used_attrs.add(name)
        return forward(self, function, (self, *args), kwargs)

    method.__name__, method.__qualname__, method.__doc__ = name, f"TensorWrapper.{name}", function.__doc__
    method.__wrapped__ = function  # type: ignore[attr-defined]
    return method


def _sort_in_place(array: NDArray[Any], /, *args: Any, **kwargs: Any) -> None:
    """As `ndarray.sort`."""
    array.sort(*args, **kwargs)


class TensorWrapper:
    """Behaves as its array does. `used_attrs` collects the names of the array's attributes that were read or written,
    and `used_calls` the NumPy functions that it was given to. An array that results is wrapped in the same class.

    A subclass keeps state of its own in names that start with an underscore, or that the class defines.
    """

    data: NDArray[Any]
    used_attrs: set[str]
    used_calls: set[Any]

    def __init__(self, data: NDArray[Any] | TensorWrapper) -> None:
        self.data = data  # type: ignore[assignment]
        self.used_attrs, self.used_calls = set(), set()

    def unwrap(self) -> NDArray[Any]:
        return self.data

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in _OWN_FIELDS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = getattr(self.data, name)
        self.used_attrs.add(name)
        if callable(value):
            return lambda *args, **kwargs: forward(self, value, args, kwargs)
        return _wrapped(value, type(self))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data":
            value = value.data if isinstance(value, TensorWrapper) else value
            if not isinstance(value, np.ndarray):
                raise TypeError(f"{type(self).__name__} wraps a NumPy array, not a {type(value).__name__}")
        if name in _OWN_FIELDS or name.startswith("_") or hasattr(type(self), name):
            object.__setattr__(self, name, value)
        else:
            setattr(self.data, name, _unwrapped(value, []))
            self.used_attrs.add(name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        return forward(self, ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs, ufunc)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        # NumPy also finds wrappers in sequences that `forward` leaves alone, and would hand those back for ever.
        args = [list(arg) if _is_other_sequence(arg) else arg for arg in args]
        self.used_calls.add(function)
        return forward(self, function, args, kwargs, function)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        return forward(self, operator.getitem, (self, index), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        forward(self, operator.setitem, (self, index, value), {})

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self.data)))

    def __contains__(self, item: Any) -> bool:
        return _unwrapped(item, []) in self.data

    def __bool__(self) -> bool:
        return bool(self.data)

    def __int__(self) -> int:
        return int(self.data)

    def __float__(self) -> float:
        return float(self.data)

    def __complex__(self) -> complex:
        return complex(self.data)

    def __index__(self) -> int:
        return operator.index(self.data)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.data})"

    def __copy__(self) -> Self:
        """As an array's copy has its own elements, so this has its own records too."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        twin.data, twin.used_attrs, twin.used_calls = self.data.copy("K"), set(self.used_attrs), set(self.used_calls)
        return twin

    __add__, __radd__, __iadd__ = _operators(operator.add, operator.iadd, np.add)
    __sub__, __rsub__, __isub__ = _operators(operator.sub, operator.isub, np.subtract)
    __mul__, __rmul__, __imul__ = _operators(operator.mul, operator.imul, np.multiply)
    __matmul__, __rmatmul__, __imatmul__ = _operators(operator.matmul, operator.imatmul, np.matmul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(operator.truediv, operator.itruediv, np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv, operator.ifloordiv, np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(operator.mod, operator.imod, np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(operator.pow, operator.ipow, np.power)
    __lshift__, __rlshift__, __ilshift__ = _operators(operator.lshift, operator.ilshift, np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(operator.rshift, operator.irshift, np.right_shift)
    __and__, __rand__, __iand__ = _operators(operator.and_, operator.iand, np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(operator.or_, operator.ior, np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(operator.xor, operator.ixor, np.bitwise_xor)
    __divmod__, __rdivmod__ = _operators(divmod, None, np.divmod)[:2]
    __lt__, __le__ = _operator(operator.lt, np.less), _operator(operator.le, np.less_equal)
    __gt__, __ge__ = _operator(operator.gt, np.greater), _operator(operator.ge, np.greater_equal)
    __eq__, __ne__ = _operator(operator.eq, np.equal), _operator(operator.ne, np.not_equal)
    __neg__, __pos__ = _operator(operator.neg, np.negative), _operator(operator.pos, np.positive)
    __abs__, __invert__ = _operator(abs, np.absolute), _operator(operator.invert, np.invert)

    # These follow NumPy, until `sot.enable_compat` routes them.
    max, min = as_method("max", conventions.max), as_method("min", conventions.min)
    sort, split = as_method("sort", _sort_in_place), as_method("split", conventions.split)
    median, nanmedian = as_method("median", conventions.median), as_method("nanmedian", conventions.nanmedian)
    unique, equal = as_method("unique", conventions.unique), as_method("equal", conventions.equal)
    slogdet = as_method("slogdet", conventions.slogdet)


def _is_other_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple, deque)) and type(value) is not list and type(value) is not tuple
