"""The tensor for each operand. A view is read from its base anew, and a write gives the base a new tensor."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot import primitives as p
from sot.export.errors import NoEquivalent
from sot.export.formulas import floor_divide, remainder
from sot.export.scopes import INT64, Scope, Tensor
from sot.ir.graph import UNDEFINED, Node, Value, type_of
from sot.ir.operands import index_map
from sot.ir.sizes import Atom, Condition, Derived, Expr, Size, product, terms_of
from sot.ir.types import OBJECT, ArrayType


def typed(operand: Any) -> Any:
    declared = type_of(operand)
    if declared == OBJECT:
        raise NoEquivalent("a Python object that is made or chosen at run time")
    return declared


class Values:
    def __init__(self, scope: Scope, known: dict[Value, Tensor]) -> None:
        self.s, self.known = scope, known

    def read(self, operand: object, dtype: object = None) -> Tensor:
        s = self.s
        if isinstance(operand, Value):
            found = self._value(operand)
        elif isinstance(operand, Expr):
            found = self._size(operand)
        elif isinstance(operand, Condition):
            found = s.test("GreaterOrEqual" if operand.relation == ">=" else "Equal", self._size(operand.expr), 0)
            found = s.op("Not", found) if operand.relation == "!=" else found
        else:
            return s.constant(operand, typed(operand).dtype if dtype is None else dtype)
        return found if dtype is None else s.cast(found, dtype)

    def passed(self, operand: object, declared: Any) -> Tensor:
        """What enters or leaves a region. A path that has no value passes zeros, which are never read."""
        if operand is UNDEFINED:
            return self.s.constant(np.zeros([0] * declared.ndim), declared.dtype)
        return self.read(operand, declared.dtype)

    def _value(self, value: Value) -> Tensor:
        if value.node and isinstance(value.node.op, p.View):
            return self._view(value.node)
        typed(value)
        return self.known[value]

    def _size(self, size: Expr) -> Tensor:
        s, terms = self.s, []
        for monomial, factor in terms_of(size).items():
            factors = [*map(self._atom, monomial), *([] if monomial and factor == 1 else [s.constant(factor, INT64)])]
            terms.append(functools.reduce(functools.partial(s.op, "Mul"), factors))
        return functools.reduce(functools.partial(s.op, "Add"), terms)

    def _atom(self, atom: Atom) -> Tensor:
        if not isinstance(atom, Derived):
            return self.read(atom, INT64)
        s, left, right = self.s, self.read(atom.left), self.read(atom.right)
        if atom.kind == "wrap":
            return s.where(s.test("Less", left, 0), s.op("Add", left, right), left)
        if atom.kind in ("min", "max"):
            return s.op(atom.kind.title(), left, right)
        if isinstance(atom.right, int) and atom.right > 0:
            rest = s.op("Mod", left, right)
            return rest if atom.kind == "mod" else s.op("Div", s.op("Sub", left, rest), right)
        return (remainder if atom.kind == "mod" else floor_divide)(s, left, right)

    def vector(self, sizes: Sequence[Size]) -> Tensor:
        s = self.s
        if all(isinstance(size, int) for size in sizes):
            return s.constant(list(sizes), INT64)
        parts = [[size] if isinstance(size, int) else s.op("Unsqueeze", self.read(size), [0]) for size in sizes]
        return s.op("Concat", *parts, axis=0)

    def reshaped(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        return self.s.op("Reshape", x, self.vector(shape), allowzero=1)

    def expanded(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        return self.s.op("Expand", x, self.vector(shape))

    def counting(self, count: Size, trailing: int = 0) -> Tensor:
        """0, 1... up to the count, followed by some axes of size 1."""
        steps = self.s.op("Range", 0, self.read(count), 1)
        return self.s.op("Unsqueeze", steps, list(range(1, trailing + 1))) if trailing else steps

    def positions(self, shape: Sequence[Size]) -> Tensor:
        """Each element's position in C order."""
        return self.reshaped(self.counting(product(list(shape))), shape)

    def _view(self, node: Node) -> Tensor:
        s, base, shape = self.s, self.read(node.operands[0]), typed(node.result).shape
        if isinstance(node.op, p.Slice):
            return self._slice(node, node.op.pattern, base)
        if isinstance(node.op, p.Transpose):
            axes = list(node.op.axes)
            return base if axes == sorted(axes) else s.op("Transpose", base, perm=axes)
        if isinstance(node.op, p.Reshape):
            return self.reshaped(base, shape)
        if isinstance(node.op, p.Broadcast):
            return self.expanded(base, shape)
        return s.op("Gather", self._flat(base, node.operands[0]), self._places(node))

    def _flat(self, x: Tensor, array: object) -> Tensor:
        return self.reshaped(x, [typed(array).size])

    def _slice(self, node: Node, pattern: str, x: Tensor) -> Tensor:
        s, shape, extents = self.s, typed(node.result).shape, typed(node.operands[0]).shape
        for axis, index in reversed(list(enumerate(index_map(node) or ()))):
            if not index.steps:
                x = s.op("Gather", x, self.read(index.start), axis=axis)
                continue
            ((kept, step),) = index.steps
            if (index.start, step, shape[kept]) == (0, 1, extents[axis]):
                continue
            if isinstance(step, int) and step > 0:
                bounds = self.vector([index.start]), self.vector([index.start + step * shape[kept]])
                x = s.op("Slice", x, *bounds, [axis], [step])
            else:
                steps = s.op("Mul", self.counting(shape[kept]), self.read(step))
                x = s.op("Gather", x, s.op("Add", steps, self.read(index.start)), axis=axis)
        added = [axis for axis, letter in enumerate(pattern.replace("i", "")) if letter == "n"]
        return s.op("Unsqueeze", x, added) if added else x

    def _places(self, node: Node) -> Tensor:
        """For each element of a view, its position in the base in C order."""
        indices = index_map(node)
        if indices is None:
            raise NoEquivalent("a view of an array as another dtype")
        s, shape = self.s, typed(node.result).shape
        strides = ArrayType.dense(INT64, typed(node.operands[0]).shape).strides
        total = self.read(sum(index.start * stride for index, stride in zip(indices, strides, strict=True)))
        for index, stride in zip(indices, strides, strict=True):
            for axis, step in index.steps:
                along = self.counting(shape[axis], len(shape) - axis - 1)
                total = s.op("Add", total, s.op("Mul", along, self.read(step * stride)))
        return self.expanded(total, shape)

    def write(self, array: Any, content: Tensor) -> None:
        """Replace all of an array or a view."""
        node = array.node
        if node is None or not isinstance(node.op, p.View):
            self.known[array] = content
        elif isinstance(node.op, p.Transpose):
            undone = np.argsort(node.op.axes).tolist()
            self.write(node.operands[0], self.s.op("Transpose", content, perm=undone) if undone else content)
        elif isinstance(node.op, p.Reshape):
            self.write(node.operands[0], self.reshaped(content, typed(node.operands[0]).shape))
        else:
            self.write_at(node.operands[0], self._places(node), content)

    def write_at(self, array: object, places: Tensor, values: Tensor, reduction: str = "none") -> None:
        """`places` are positions in C order, and `values` has their shape."""
        s, flat = self.s, self._flat(self.read(array), array)
        places, values = (s.op("Reshape", x, [-1]) for x in (places, values))
        if reduction != "none":
            flat, values = s.widened(flat), s.widened(values)
        changed = s.op("ScatterElements", flat, places, values, reduction=reduction)
        self.write(array, self.reshaped(s.cast(changed, typed(array).dtype), typed(array).shape))
