"""Placeholders, and the values that are computed from them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from sot.deferred import Deferred
from sot.ir.graph import type_of
from sot.ir.operands import is_array
from sot.ir.sizes import Expr
from sot.ops import api
from sot.ops.operands import python_class
from sot.specs import ANY_SIZE
from sot.static.inference import in_place_error
from sot.static.steps import Form, Statement
from sot.variables.builtins.operators import ARITHMETIC

if TYPE_CHECKING:
    from sot.static.program import Program

_ATTRIBUTES = frozenset({"T", "mT", "real", "imag", "size", "nbytes"})


class Variable(Deferred):
    """An array or a number that exists only while its program runs. It never changes.

    `step` makes it, and is None for a placeholder. `operand` holds its type.
    """

    __slots__ = ("_name", "_shape", "operand", "program", "step")

    def __init__(self, program: Program, name: str, operand: Any, step: Statement | None) -> None:
        self.program, self._name, self.operand, self.step = program, name, operand, step
        self._shape: tuple[Any, ...] | None = None

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self.program.rename(self, name)

    @property
    def _type(self) -> Any:
        return type_of(self.operand)

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._type.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self._type.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def lod_level(self) -> int:
        return 0

    @property
    def declared_shape(self) -> tuple[int, ...]:
        return tuple(size if isinstance(size, int) else ANY_SIZE for size in self._type.shape)

    @property
    def shape(self) -> tuple[Any, ...]:
        """An open size shows as -1 and equals it, but in arithmetic it is the size at run time."""
        if self._shape is None:
            is_open = ANY_SIZE in self.declared_shape
            self._shape = (
                self.program.record(Statement(Form.ATTRIBUTE, "shape", (self,))) if is_open else self._type.shape
            )
        return self._shape

    @property
    def type_text(self) -> str:
        if cls := python_class(self.operand):
            return cls.__name__
        return f"{self.dtype}[{', '.join(map(str, self.declared_shape))}]"

    def __repr__(self) -> str:
        return f"Variable(name={self.name!r}, shape={self.declared_shape}, dtype={self.dtype})"

    def _call(self, function: object, *args: object, **kwargs: object) -> Any:
        return self.program.record(Statement(Form.CALL, function, args, kwargs))

    def defer(
        self, callee: object, args: tuple[object, ...], kwargs: dict[str, Any], direct: Callable[..., Any]
    ) -> Any:
        return self.program.record_whole(Statement(Form.CALL, callee, args, kwargs), direct)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: object, **kwargs: object) -> Any:
        if "out" in kwargs or method == "at":
            raise in_place_error(ufunc.__name__)
        return self._call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(
        self, function: object, types: object, args: tuple[object, ...], kwargs: dict[str, Any]
    ) -> Any:
        if function is np.shape and args:
            return self.shape
        return self.program.record(Statement(Form.CALL, function, tuple(args), dict(kwargs)))

    def __getattr__(self, name: str) -> Any:
        if name in _ATTRIBUTES:
            return self.program.record(Statement(Form.ATTRIBUTE, name, (self,)))
        if name.startswith("_") or name in Variable.__slots__ or not api.has_method(self.operand, name):
            raise AttributeError(f"a program's variable has no attribute {name!r}")
        if name in ("item", "tolist", "tobytes"):
            return lambda *_, **__: self._no_value(f"`{name}`")
        return lambda *args, **kwargs: self.program.record(Statement(Form.METHOD, name, (self, *args), kwargs))

    def __getitem__(self, index: object) -> Any:
        return self._call(operator.getitem, self, index)

    def __setitem__(self, index: object, value: Any) -> NoReturn:
        raise TypeError(f"`{self.name}` cannot be changed: write y = sot.static.setitem(x, index, value)")

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        if self.declared_shape[0] == ANY_SIZE:
            raise TypeError(f"the length of `{self.name}` is not known until the program runs: use its shape[0]")
        return self.declared_shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def _no_value(self, use: str, remedy: str = "fetch it with Executor.run") -> NoReturn:
        raise TypeError(f"`{self.name}` has no value until its program runs, so {use} cannot take it: {remedy}")

    def __bool__(self) -> NoReturn:
        self._no_value("bool()", "use np.where, or branch inside a function under sot.symbolic_translate")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        self._no_value("np.asarray", "call such code through sot.symbolic_translate, or index as constant(array)[x]")

    def __index__(self) -> NoReturn:
        self._no_value("code that needs an int", "write np.zeros_like(x, shape=...) or np.arange(n, like=x)")

    def __float__(self) -> NoReturn:
        self._no_value("float()", "use NumPy's functions in place of `math`")

    def __int__(self) -> NoReturn:
        self._no_value("int()", "use astype")

    def __complex__(self) -> NoReturn:
        self._no_value("complex()", "use astype")

    def __hash__(self) -> int:
        return id(self)

    def __copy__(self) -> Variable:
        return self

    def __deepcopy__(self, memo: object) -> Variable:
        return self

    if TYPE_CHECKING:

        def __add__(self, other: object) -> Variable: ...
        def __radd__(self, other: object) -> Variable: ...
        def __sub__(self, other: object) -> Variable: ...
        def __rsub__(self, other: object) -> Variable: ...
        def __mul__(self, other: object) -> Variable: ...
        def __rmul__(self, other: object) -> Variable: ...
        def __truediv__(self, other: object) -> Variable: ...
        def __matmul__(self, other: object) -> Variable: ...


class OpenSize(Variable):
    """An entry of a shape that is known only at run time."""

    __slots__ = ()
    is_any_size = True
    __hash__ = Variable.__hash__

    def __repr__(self) -> str:
        return str(ANY_SIZE)

    def __eq__(self, other: object) -> Any:
        return True if type(other) is int and other == ANY_SIZE else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return False if type(other) is int and other == ANY_SIZE else super().__ne__(other)


def variable_class(step: Statement, operand: object) -> type[Variable]:
    return OpenSize if step.form is Form.ATTRIBUTE and step.target == "shape" and type(operand) is Expr else Variable


def _operator(function: object, *, is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Variable, *others: object) -> Any:
        if any(other is None or isinstance(other, str) for other in others):
            return NotImplemented
        return self._call(function, *others, self) if is_reflected else self._call(function, self, *others)

    return method


def _augmented(function: object) -> Callable[..., Any]:
    """`x += y` gives a new variable, with the dtype and shape that NumPy would keep."""

    def method(self: Variable, other: object) -> Any:
        return (
            self.program.record(Statement(Form.UPDATE, function, (self, other)))
            if is_array(self.operand)
            else NotImplemented
        )

    return method


for _name in ARITHMETIC:
    setattr(Variable, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(Variable, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), is_reflected=True))
    setattr(Variable, f"__i{_name}__", _augmented(getattr(operator, f"__i{_name}__")))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "invert", "abs"):
    setattr(Variable, f"__{_name}__", _operator(getattr(operator, _name)))
Variable.__divmod__ = _operator(np.divmod)  # type: ignore[operator]
