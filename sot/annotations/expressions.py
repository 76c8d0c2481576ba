"""Reads the text of a type without executing it: names are looked up, and only typing's own forms are applied."""

from __future__ import annotations

import ast
import builtins
import inspect
import types
import typing
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing

from sot.annotations.types import AnnotationError, Place, error_at
from sot.specs import InputSpec

# Names that are used only in comments are seldom imported.
_USUAL_NAMES: dict[str, Any] = {
    **{name: getattr(typing, name) for name in ("Any", "Annotated", "Dict", "List", "Optional", "Tuple", "Union")},
    **{"np": np, "numpy": np, "npt": numpy.typing, "typing": typing, "InputSpec": InputSpec},
    **{"ndarray": np.ndarray, "NDArray": numpy.typing.NDArray, "Tensor": np.ndarray},
}


def parse_text(text: str, place: Place | None) -> ast.expr:
    try:
        return ast.parse(f"({text.strip()}\n)" if text.strip() else "", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise error_at(place, f"cannot parse {text.strip()!r} as a type") from None


def evaluate_text(text: str, names: Mapping[str, object], place: Place | None, *, allows_specs: bool = False) -> Any:
    return Reader(names, place, allows_specs=allows_specs).read(parse_text(text, place))


class Reader:
    """`allows_specs`: a postponed annotation may call `InputSpec`, as it would have done had it not been postponed."""

    def __init__(self, names: Mapping[str, Any], place: Place | None, *, allows_specs: bool = False) -> None:
        self.names: Mapping[str, Any] = ChainMap(names, vars(builtins), _USUAL_NAMES)  # type: ignore[arg-type]
        self.place, self.allows_specs = place, allows_specs

    def refuse(self, message: str) -> AnnotationError:
        return error_at(self.place, message)

    def read(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
                return -value
            case ast.Tuple(items):
                return tuple(map(self.read, items))
            case ast.List(items):
                return list(map(self.read, items))
            case ast.Name(name):
                if name not in self.names:
                    raise self.refuse(f"unknown name {name!r} in a type")
                return self.names[name]
            case ast.Attribute():
                return self._attribute(node)
            case ast.BinOp(left, ast.BitOr(), right):
                return self._applied(node, typing.Union, (self.read(left), self.read(right)))
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call():
                return self._call(node)
        if call := next((inner for inner in ast.walk(node) if isinstance(inner, ast.Call)), None):
            raise self.refuse(f"a type cannot contain a call: {ast.unparse(call)}")
        raise self.refuse(f"{ast.unparse(node)!r} is not a type")

    def _attribute(self, node: ast.Attribute) -> Any:
        owner = self.read(node.value)
        missing = object()
        if _is_library_module(owner):  # It may import the name on first use.
            found = getattr(owner, node.attr, missing)
        else:
            found = inspect.getattr_static(owner, node.attr, missing)
        if found is missing:
            raise self.refuse(f"unknown name {ast.unparse(node)!r} in a type")
        return found

    def _subscript(self, node: ast.Subscript) -> Any:
        generic = self.read(node.value)
        if generic is typing.Annotated and self.allows_specs and isinstance(node.slice, ast.Tuple):
            first, *extras = node.slice.elts or [node.slice]
            kept = [self.read(extra) for extra in extras if not isinstance(extra, ast.Call) or self._is_spec(extra)]
            return self._applied(node, generic, (self.read(first), *kept, None))
        arguments = self.read(node.slice)
        if isinstance(generic, type) and not _is_library(generic.__module__):
            return generic  # Its `__class_getitem__` is the user's code, and its arguments do not change its type.
        if not isinstance(generic, type) and type(generic).__module__ not in ("typing", "types"):
            raise self.refuse(f"{ast.unparse(node.value)!r} takes no type arguments")
        return self._applied(node, generic, arguments)

    def _applied(self, node: ast.expr, generic: Any, arguments: object) -> Any:
        try:
            return generic[arguments]
        except (TypeError, SyntaxError) as error:
            raise self.refuse(f"{ast.unparse(node)!r} is not a type: {error}") from None

    def _is_spec(self, call: ast.Call) -> bool:
        try:
            return self.read(call.func) is InputSpec
        except AnnotationError:
            return False

    def _call(self, node: ast.Call) -> InputSpec:
        if not self.allows_specs or not self._is_spec(node):
            raise self.refuse(f"a type cannot contain a call: {ast.unparse(node)}")
        args, keywords = list(map(self.read, node.args)), {str(k.arg): self.read(k.value) for k in node.keywords}
        try:
            return InputSpec(*args, **keywords)
        except (TypeError, ValueError) as error:
            raise self.refuse(str(error)) from None


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in ("builtins", "collections", "numpy", "sot", "typing")


def _is_library_module(value: object) -> bool:
    return type(value) is types.ModuleType and _is_library(value.__name__)
