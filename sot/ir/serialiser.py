"""A graph as text that loses nothing which a back end can see, and so serves as the key of its compiled code.

Python's objects cannot be spelt. The text numbers them, and what is pickled beside the code refers to them by those
numbers, so that it fits any other graph with the same text.
"""

from __future__ import annotations

import hashlib
import io
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from types import MethodDescriptorType, NotImplementedType, WrapperDescriptorType

import numpy as np

from sot import preemption
from sot.ir.graph import Graph, Held, Location, Node, Region, Subroutine, Value
from sot.ir.primitive import Primitive
from sot.ir.sizes import Condition, Derived, Expr, Symbol, from_terms, spell
from sot.ir.types import ArrayType, ScalarType


class Serialised:
    def __init__(self, graph: Graph) -> None:
        self._names: dict[Symbol | Expr, str] = {}
        self._lines: dict[Location | None, int] = {}
        self._ops: dict[int, str] = {}
        self._objects: list[object] = []
        self._positions: dict[int, int] = {}
        self._graphs = [graph]  # It grows as subroutines are met.
        self.text = "\n".join(
            line for each in self._graphs for line in (*self._region(each.body), self._all(each.facts))
        )

    def dumps(self, data: object) -> bytes:
        pickler = _Pickler(file := io.BytesIO())
        pickler.persistent_id = lambda obj: self._positions.get(id(obj))  # type: ignore[method-assign]
        pickler.dump(data)
        return file.getvalue()

    def loads(self, content: bytes) -> object:
        unpickler = _Unpickler(io.BytesIO(content))
        unpickler.persistent_load = self._objects.__getitem__  # type: ignore[method-assign]
        return unpickler.load()

    def _position(self, obj: object) -> int:
        if id(obj) not in self._positions:
            self._positions[id(obj)] = len(self._objects)
            self._objects.append(obj)
        return self._positions[id(obj)]

    def _name(self, symbol: Symbol) -> str:
        return self._names.get(symbol) or self._names.setdefault(symbol, f"v{len(self._names)}")

    def _spell(self, x: object) -> str:
        """An operand, or a primitive's parameter."""
        if isinstance(x, Value):
            return self._name(x)
        if isinstance(x, Expr):
            return self._names.get(x) or self._names.setdefault(x, f"({spell(x, self._name)})")
        if isinstance(x, Condition):
            return self._spell(x.expr) + x.relation
        if isinstance(x, tuple):
            return f"({self._all(x)})"
        if isinstance(x, np.dtype):
            return x.char
        if isinstance(x, float | complex | np.generic | np.ndarray):
            array = np.asarray(x)
            content = hashlib.sha256(array.tobytes()).hexdigest()
            return f"{type(x).__name__}:{array.dtype.char}{array.shape}{array.strides}{content}"
        if isinstance(x, Subroutine) and id(x) not in self._positions:
            self._graphs.append(x.graph)
        if isinstance(x, Held) or callable(x):
            return f"#{self._position(x)}:{_public_name(x)}"
        return hex(x) if type(x) is int else repr(x)

    def _all(self, items: Iterable[object]) -> str:
        return ",".join(map(self._spell, items))

    def _declared(self, value: Value) -> str:
        name, declared = self._name(value), value.type
        if isinstance(declared, ArrayType):
            return f"{name}:{declared.dtype.char}[{self._all(declared.shape + declared.strides)}]{declared.writeable}"
        if isinstance(declared, ScalarType):
            return f"{name}:{declared.dtype.char}{declared.python is None}{value.low},{value.high}"
        return name

    def _op(self, op: Primitive) -> str:
        if id(op) not in self._ops:
            self._ops[id(op)] = f"{type(op).__qualname__}[{self._all(vars(op).values())}]"
        return self._ops[id(op)]

    def _region(self, region: Region) -> Iterator[str]:
        yield "{" + " ".join(map(self._declared, region.params))
        for node in region.nodes:
            preemption.check()
            where, leaves = node.location, node.snapshot
            line = where and (self._position(where), self._lines.setdefault(where, len(self._lines)))
            yield f"{self._op(node.op)}({self._all(node.operands)}) {line} {node.is_hidden}"
            if leaves:
                yield f"exits {self._position(leaves.state)} {self._all(leaves.values)}"
            for inner in node.regions:
                yield from self._region(inner)
            yield " ".join(map(self._declared, node.results))
        yield "}" if region.results is None else f"}}({self._all(region.results)})"


def _public_name(function: object) -> str:
    """Back ends know some functions by identity. Each of those has a name that finds it in its module."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", "")
    homes = ("numpy", "scipy.special") if isinstance(function, np.ufunc) else (getattr(function, "__module__", None),)
    found = [home for home in homes if getattr(sys.modules.get(str(home)), "__dict__", {}).get(name) is function]
    is_method = type(function) in (MethodDescriptorType, WrapperDescriptorType)
    return f"{found}{name}" if found or is_method else ""


class _Pickler(pickle.Pickler):
    """A value leaves its node behind, so that a part of a graph does not draw in the rest. Sizes are interned anew."""

    def reducer_override(self, obj: object) -> tuple[Callable[..., object], tuple[object, ...]] | NotImplementedType:
        if isinstance(obj, Value):
            return Value, (obj.type, obj.low, obj.high)
        if isinstance(obj, Node):
            return Node, (obj.op, obj.operands, obj.results, obj.regions, obj.location, obj.snapshot)
        if isinstance(obj, Expr):
            return from_terms, (obj.terms,)
        if isinstance(obj, Derived):
            return Derived, (obj.kind, obj.left, obj.right)
        return (Condition, (obj.expr, obj.relation)) if isinstance(obj, Condition) else NotImplemented


class _Unpickler(pickle.Unpickler):
    """Unlike its base, it has attributes that can be set."""
