"""The object that `sot.grad` and its like return. It is traced, so that a derivative can be made inside a graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any


class Derivative:
    def __init__(
        self,
        name: str,
        transform: Callable[..., object],
        fn: Callable[..., object],
        argnums: int | tuple[int, ...],
        has_aux: bool,
    ) -> None:
        self.name, self.transform, self.fn, self.argnums, self.has_aux = name, transform, fn, argnums, has_aux

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self.transform(self.name, self.fn, self.argnums, self.has_aux, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    @property
    def __name__(self) -> str:
        return str(getattr(self.fn, "__name__", self.name))

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.fn)

    def __repr__(self) -> str:
        return f"<sot.{self.name} of {self.fn!r}>"
