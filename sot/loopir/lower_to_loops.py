"""Builds the loop nests for one node, with the producers that were fused into it."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from sot import primitives as p
from sot.analysis.flags import warns_as_blas
from sot.analysis.ranges import likely_size
from sot.ir.graph import Node, Operand, Value, new_index
from sot.ir.operands import array_type, dtype_of, is_array, ndim_of, numeric_type, shape_of, sizes_in
from sot.ir.sizes import Expr, Size
from sot.ir.types import ArrayType, DType
from sot.loopir.dependence import Dependence, has_distinct_elements, is_same_element
from sot.loopir.indices import Index, broadcast_index, through_views
from sot.loopir.nests import Axis, Nest, Role, coefficient
from sot.loopir.steps import (
    Apply,
    Chosen,
    Combine,
    Convert,
    Cursor,
    Extreme,
    IndexValue,
    Read,
    Ref,
    Select,
    Uniform,
    Wrap,
    Write,
    applies,
    guarded_steps,
)
from sot.primitives import lowered
from sot.primitives.memory import indexed_shape

_INT64, _BOOLS = np.dtype(np.int64), np.dtype(np.bool_)
_STAGE_OPS = (lowered.Rotate, p.Assign, p.Gather, p.Scatter, p.Compress, p.Place)


def is_stage(node: Node) -> bool:
    """Whether it becomes a loop nest, or a part of one."""
    return isinstance(node.op, _STAGE_OPS) or (
        isinstance(node.op, p.Elementwise | p.Reduction) and is_array(node.result)
    )


def is_indexable(node: Node) -> bool:
    """Whether each element of its result can be computed alone."""
    return isinstance(node.op, p.Gather | lowered.Rotate) or (
        isinstance(node.op, p.Elementwise) and is_array(node.result)
    )


def domain(node: Node) -> tuple[Size, ...]:
    """The shape that the node's nest runs over."""
    if is_indexable(node):
        return shape_of(node.result)
    if isinstance(node.op, p.Scatter):
        return indexed_shape(array_type(node.operands[0]), list(map(numeric_type, node.operands[2:])))
    return shape_of(node.operands[0])


def inputs_at(node: Node, index: Index) -> Iterator[tuple[Operand, Index | None]]:
    """Each operand, and where it is read at this point of the domain. None: it has to lie in memory."""
    first, rest = node.operands[:1], node.operands[1:]
    if isinstance(node.op, p.Gather | p.Scatter):
        indices = rest[isinstance(node.op, p.Scatter) :]
        leading = index[: len(index) - len(shape_of(node.operands[0])) + len(indices)]
        yield first[0], None
        yield from ((x, broadcast_index(x, index)) for x in rest[: isinstance(node.op, p.Scatter)])
        yield from ((x, broadcast_index(x, leading)) for x in indices)
    elif isinstance(node.op, lowered.Rotate):
        yield first[0], None
    elif isinstance(node.op, p.Compress | p.Place):
        yield from [(first[0], index)] if isinstance(node.op, p.Compress) else [(first[0], None), (rest[0], None)]
        yield rest[-1], broadcast_index(rest[-1], index)
    else:
        for position, x in enumerate(node.operands):
            yield x, None if isinstance(node.op, p.Assign) and position == 0 else broadcast_index(x, index)


def new_point(shape: Sequence[Size]) -> tuple[dict[int, Value], Index]:
    """A symbol for each axis that is not of size 1, and the index that they make."""
    made = {axis: new_index() for axis, size in enumerate(shape) if size != 1}
    index = tuple(made[axis][1] if axis in made else 0 for axis in range(len(shape)))
    return {axis: symbol for axis, (symbol, _) in made.items()}, index


def _shifted(index: Index, axis: int, distance: Size) -> Index:
    return (*index[:axis], index[axis] + distance, *index[axis + 1 :])


def element(array: Operand, index: Index, indirect: tuple[int, ...] = ()) -> Ref:
    assert isinstance(array, Value)
    if indirect:
        return Ref(array, index, indirect)
    return Ref(*through_views(array, index))


def in_memory_order(nest: Nest, dependence: Dependence) -> Nest:
    """Sort the axes by how far apart their neighbours lie. An access counts for as many elements as it touches."""
    if len(nest.axes) < 2:
        return nest
    facts, distances = dependence.facts, dict.fromkeys(nest.axes, 0.0)
    accesses = [(step.ref, step.args, 1.0) for step in nest.steps if isinstance(step, Read)]
    for ref, indices, weight in [*accesses, *((write.target, write.args, 1.5) for write in nest.writes)]:
        strides = _strides(nest, ref, indices)
        elements = math.prod(float(likely_size(axis.size, facts)) for axis in strides)
        for axis, stride in strides.items():
            distances[axis] += weight * elements * math.log2(likely_size(stride, facts))
    reduced = iter([axis for axis in nest.axes if axis.role is Role.REDUCED])
    nest.axes.sort(key=distances.__getitem__, reverse=True)
    if nest.keeps_order:
        nest.axes = [next(reduced) if axis.role is Role.REDUCED else axis for axis in nest.axes]
    return nest


def _strides(nest: Nest, ref: Ref, indices: Sequence[int]) -> dict[Axis, Size]:
    """Along the axes that move the element. A computed index is taken to move by two."""
    found = {axis: stride for axis in nest.axes if (stride := coefficient(ref.offset, axis.symbol)) != 0}
    for dimension, index in zip(ref.indirect, indices, strict=False):
        if (stride := array_type(ref.array).strides[dimension]) != 0:
            found = dict.fromkeys(nest.axes_of(index), 2 * stride) | found
    return found


class _Stage:
    """One nest under construction."""

    def __init__(self, node: Node, shape: Sequence[Size], fused: Container[Value], roles: dict[int, Role]) -> None:
        symbols, self.index = new_point(shape)
        self.nest = Nest([Axis(symbol, shape[n], roles.get(n, Role.FREE)) for n, symbol in symbols.items()], [node])
        self.fused = fused
        self.known: dict[tuple[Value, Index], int] = {}

    def apply(self, ufunc: np.ufunc, dtype: DType, *args: int) -> int:
        return self.nest.add(Apply(dtype, args, ufunc))

    def read(self, ref: Ref, *indices: int) -> int:
        return self.nest.add(Read(dtype_of(ref.array), indices, ref))

    def position(self, form: Size) -> int:
        return self.nest.add(IndexValue(_INT64, (), form))

    def cast(self, step: int, dtype: DType) -> int:
        return step if self.nest.steps[step].dtype == dtype else self.nest.add(Convert(dtype, (step,)))

    def scalar(self, operand: Operand, dtype: DType) -> int:
        if isinstance(operand, int | float | complex | np.generic) and dtype_of(operand) != dtype:
            operand = converted(operand, dtype)
        return self.cast(self.nest.add(Uniform.of(operand)), dtype)

    def value(self, operand: Operand, index: Index | None, dtype: DType) -> int:
        if not is_array(operand):
            return self.scalar(operand, dtype)
        assert index is not None
        key = array, index = through_views(operand, index)
        if key not in self.known:
            if array in self.fused and array.node:
                self.known[key] = self.computed(array.node, index)
                if array.node not in self.nest.sources:
                    self.nest.sources.insert(-1, array.node)
            else:
                self.known[key] = self.read(Ref(array, index))
        return self.cast(self.known[key], dtype)

    def computed(self, node: Node, index: Index) -> int:
        dtype, inputs = dtype_of(node.result), list(inputs_at(node, index))
        if isinstance(node.op, p.Iota):
            return self.cast(self.position(index[node.op.axis]), dtype)
        if isinstance(node.op, p.Cast):
            return self.value(*inputs[0], dtype)
        if isinstance(node.op, p.Gather):
            ref, indices = self.indirect(node.operands[0], inputs[1:], index)
            return self.read(ref, *indices)
        if isinstance(node.op, lowered.Rotate):
            return self.rotated(node, node.op.axis, index)

        def args(*dtypes: DType) -> tuple[int, ...]:
            return tuple(self.value(*each, wanted) for each, wanted in zip(inputs, dtypes, strict=True))

        if isinstance(node.op, p.Ufunc):
            return self.nest.add(Apply(dtype, args(*node.op.loop), node.op.ufunc, node.op.quiet))
        if isinstance(node.op, p.Where):
            return self.nest.add(Select(dtype, args(_BOOLS, dtype, dtype)))
        return self.nest.add(Chosen(dtype, args(dtype, _BOOLS)))

    def rotated(self, node: Node, axis: int, index: Index) -> int:
        array, (start,) = node.operands[0], sizes_in(node.operands[1:])
        position = self.position(index[axis] + start)
        wrapped = self.nest.add(Wrap(_INT64, (position, self.scalar(shape_of(array)[axis], _INT64))))
        ref = element(array, (*index[:axis], 0, *index[axis + 1 :]), (axis,))
        return self.read(ref, wrapped)

    def indirect(
        self, array: Operand, indices: Sequence[tuple[Operand, Index | None]], index: Index
    ) -> tuple[Ref, list[int]]:
        shape, steps = shape_of(array), []
        for (operand, at), size in zip(indices, shape, strict=False):
            given = self.value(operand, at, _INT64)
            is_natural = isinstance(operand, Value) and operand.low >= 0
            if not is_natural and (dtype_of(operand).kind == "i" or dtype_of(operand).itemsize == 8):
                is_negative = self.apply(np.less, _BOOLS, given, self.scalar(0, _INT64))
                from_end = self.apply(np.add, _INT64, given, self.scalar(size, _INT64))
                given = self.nest.add(Select(_INT64, (is_negative, from_end, given)))
            steps.append(given)
        rest = index[len(index) - len(shape) + len(steps) :]
        return element(array, (0,) * len(steps) + rest, tuple(range(len(steps)))), steps

    def signalling(self, value: int) -> int:
        """The same float. Where it is NaN, `inf - inf` raises the invalid flag on the way."""
        dtype = self.nest.steps[value].dtype
        choice = self.apply(np.isnan, _BOOLS, value), self.scalar(np.inf, dtype), self.scalar(0.0, dtype)
        term = self.nest.add(Select(dtype, choice))
        return self.apply(np.subtract, dtype, value, self.apply(np.subtract, dtype, term, term))

    def write(
        self, target: Ref, value: int, mask: int | None = None, *args: int, combine: Combine | None = None
    ) -> Nest:
        self.nest.writes.append(Write(target, value, mask, args, combine))
        return self.nest


def converted(number: Operand, dtype: DType) -> Operand:
    """The constant in the dtype, unless converting it warns."""
    try:
        with np.errstate(all="raise", under="ignore"):
            return cast(np.generic, np.asarray(number).astype(dtype)[()])
    except ArithmeticError:
        return number


def _is_repeated(ref: Ref, axes: Sequence[Axis]) -> bool:
    return not ref.indirect and any(coefficient(ref.offset, axis.symbol) == 0 for axis in axes)


def _writes_each_once(node: Node, array: Value) -> bool:
    return isinstance(node.op, p.Scatter) and node.op.distinct and has_distinct_elements(array)


class StageBuilder:
    def __init__(self, fused: Container[Value], dependence: Dependence) -> None:
        self.fused, self.dependence = fused, dependence

    def nodes(self, node: Node) -> list[Node]:
        """The allocations and nests that replace the node."""
        if node.has_effect:
            return self.writing(node)
        if isinstance(node.op, lowered.Rotate):
            nests = self.rotate(node, node.op.axis)
        elif is_indexable(node):
            stage = self.stage(node)
            nests = [stage.write(Ref(node.result, stage.index), stage.computed(node, stage.index))]
        elif isinstance(node.op, p.Compress):
            nests = [self.compress(node)]
        elif isinstance(node.op, p.Accumulate):
            nests = self.accumulate(node, node.op)
        else:
            assert isinstance(node.op, p.Reduce | p.Search)
            nests = [self.reduce(node, node.op)]
        return [Node(p.Empty(), (), node.results, location=node.location), *map(self.finished, nests)]

    def stage(self, node: Node, axes: Sequence[int] = (), role: Role = Role.FREE) -> _Stage:
        return _Stage(node, domain(node), self.fused, dict.fromkeys(axes, role))

    def finished(self, nest: Nest) -> Node:
        is_fixed = nest.has_role(Role.ORDERED) and isinstance(nest.sources[-1].op, p.Access)
        return (nest if is_fixed else in_memory_order(nest, self.dependence)).as_node()

    def reduce(self, node: Node, op: p.Reduce | p.Search) -> Nest:
        axes, keepdims = ((op.axis,), False) if isinstance(op, p.Search) else (op.axes, op.keepdims)
        stage = self.stage(node, axes, Role.REDUCED)
        data, *masks = inputs_at(node, stage.index)
        kept = [0 if n in axes else at for n, at in enumerate(stage.index) if n not in axes or keepdims]
        target = Ref(node.result, tuple(kept))
        if isinstance(op, p.Search):
            position = stage.position(stage.index[axes[0]])
            return stage.write(target, stage.value(*data, dtype_of(data[0])), None, position, combine=Extreme(op.name))
        mask = stage.value(*masks[0], _BOOLS) if masks else None
        nest = stage.write(target, stage.value(*data, dtype_of(node.result)), mask, combine=op.ufunc)
        term = nest.steps[nest.writes[0].value]
        was_half = isinstance(op, lowered.Dot) and op.was_half
        if not isinstance(op, lowered.Contract) or not applies(term, np.multiply) or was_half:
            return nest
        write = nest.writes[0]._replace(is_rechecked=warns_as_blas(node) and not guarded_steps(nest.steps))
        is_real = term.dtype.kind == "f"
        return nest.with_writes([write._replace(value=term.args[0], factor=term.args[1]) if is_real else write])

    def accumulate(self, node: Node, op: p.Accumulate) -> list[Nest]:
        axis, dtype, shape = op.axis, dtype_of(node.result), domain(node)
        facts = self.dependence.facts

        def along(size: Size, start: int) -> tuple[_Stage, Index, int]:
            stage = _Stage(node, (*shape[:axis], size, *shape[axis + 1 :]), self.fused, {axis: Role.ORDERED})
            index = _shifted(stage.index, axis, start)
            return stage, index, stage.value(node.operands[0], broadcast_index(node.operands[0], index), dtype)

        first, index, value = along(facts.minimum(shape[axis], 1), 0)
        first.write(Ref(node.result, index), value)
        rest, index, value = along(facts.maximum(shape[axis] - 1, 0), 1)
        before = rest.read(Ref(node.result, _shifted(index, axis, -1)))
        rest.write(Ref(node.result, index), rest.apply(op.ufunc, dtype, before, value))
        return [first.nest, rest.nest]

    def rotate(self, node: Node, axis: int) -> list[Nest]:
        """With nothing to be fused into, a rotation is two plain copies."""
        (start,) = sizes_in(node.operands[1:])
        shape, nests = domain(node), []
        for size, source, target in (shape[axis] - start, start, 0), (start, 0, shape[axis] - start):
            stage = _Stage(node, (*shape[:axis], size, *shape[axis + 1 :]), self.fused, {})
            read, written = (_shifted(stage.index, axis, by) for by in (source, target))
            value = stage.value(node.operands[0], read, dtype_of(node.result))
            nests.append(stage.write(Ref(node.result, written), value))
        return nests

    def compress(self, node: Node) -> Nest:
        stage = self.stage(node, range(len(domain(node))), Role.ORDERED)
        data, chosen = inputs_at(node, stage.index)
        mask = stage.value(*chosen, _BOOLS)
        target = element(node.result, (0,), (0,))
        value = stage.value(*data, dtype_of(node.result))
        return stage.write(target, value, mask, stage.nest.add(Cursor(_INT64, (mask,))))

    def writing(self, node: Node) -> list[Node]:
        """Where the write could change what is still to be read, the operands are first copied."""
        bare = replace(node, op=p.Scatter()) if isinstance(node.op, p.Scatter) and node.op != p.Scatter() else node
        nest = self.written(bare)
        (target,), axes = nest.targets, nest.axes
        # Where no index repeats, a scatter may read the very element that it writes.
        own = (target, nest.writes[0].args) if _writes_each_once(node, target.array) else ()
        reads = [step.ref for step in nest.steps if isinstance(step, Read) and (step.ref, step.args) != own]
        others = [ref for ref in reads if not is_same_element(ref, target)]
        if not (endangered := [ref for ref in others if self.dependence.may_overlap(target, axes, ref, axes)]):
            return [self.finished(nest if bare is node else self.written(node))]
        if isinstance(node.op, p.Assign) and all(_is_repeated(ref, axes) for ref in endangered):
            return self.with_copies_of(endangered, nest)
        nodes: list[Node] = []
        copies = [self.copied(node, position, nodes) for position in range(1, len(node.operands))]
        direct = Node(node.op, (node.operands[0], *copies), location=node.location)
        return [*nodes, self.finished(self.written(direct))]

    def with_copies_of(self, refs: list[Ref], nest: Nest) -> list[Node]:
        """For a few elements that the nest reads many times, as `a -= np.outer(a[:, k], a[k])` does."""
        nodes: list[Node] = []
        copies: dict[Ref, Ref] = {}
        for ref in refs:
            axes = [axis for axis in nest.axes if coefficient(ref.offset, axis.symbol) != 0]
            copy = Value(ArrayType.dense(dtype_of(ref.array), [axis.size for axis in axes]))
            copies[ref] = Ref(copy, tuple(Expr.of(axis.symbol) for axis in axes))
            copying = Nest(axes, nest.sources[-1:])
            copying.writes.append(Write(copies[ref], copying.add(Read(dtype_of(copy), (), ref))))
            self.dependence.aliases.add_fresh(copy)
            nodes += [Node(p.Empty(), (), (copy,), location=nest.sources[-1].location), self.finished(copying)]
        moved = nest.with_steps(lambda x: replace(x, ref=copies.get(x.ref, x.ref)) if isinstance(x, Read) else x)
        return [*nodes, self.finished(moved)]

    def copied(self, node: Node, position: int, nodes: list[Node]) -> Operand:
        operand = node.operands[position]
        if not isinstance(operand, Value) or not isinstance(operand.type, ArrayType):
            return operand
        dtype, shape = operand.type.dtype, operand.type.shape
        distances = [likely_size(stride, self.dependence.facts) for stride in operand.type.strides]
        order = operand.type.dense_order() or sorted(range(len(shape)), key=distances.__getitem__, reverse=True)
        copy = Value(ArrayType.dense(dtype, shape, order))
        stage = _Stage(node, shape, self.fused, {})
        is_selected = position == 1 and operand.node is not None and operand.node.op.must_fuse
        given = node.operands[-1]
        mask = stage.value(given, broadcast_index(given, stage.index), _BOOLS) if is_selected else None
        nest = stage.write(Ref(copy, stage.index), stage.value(operand, stage.index, dtype), mask)
        self.dependence.aliases.add_fresh(copy)
        nodes += [Node(p.Empty(), (), (copy,), location=node.location), self.finished(nest)]
        return copy

    def written(self, node: Node) -> Nest:
        array, dtype = node.operands[0], dtype_of(node.operands[0])
        if isinstance(node.op, p.Assign):
            stage = self.stage(node)
            _, data, *masks = inputs_at(node, stage.index)
            mask = stage.value(*masks[0], _BOOLS) if masks else None
            return stage.write(element(array, stage.index), stage.value(*data, dtype), mask)
        if isinstance(node.op, p.Place):
            return self.place(node)
        assert isinstance(node.op, p.Scatter)
        is_free = _writes_each_once(node, node.written[0])
        stage = self.stage(node, range(0 if is_free else max(map(ndim_of, node.operands[2:]), default=0)), Role.ORDERED)
        _, data, *indices = inputs_at(node, stage.index)
        value = stage.value(*data, dtype)
        target, steps = stage.indirect(array, indices, stage.index)
        if combine := node.op.ufunc:
            stored = stage.read(target, *steps)
            value = stage.nest.add(Apply(dtype, (stored, value), combine, node.op.quiet))
        return stage.write(target, stage.signalling(value) if node.op.signals_nan(dtype) else value, None, *steps)

    def place(self, node: Node) -> Nest:
        array, values, chosen = node.operands
        stage, dtype = self.stage(node, range(len(domain(node))), Role.ORDERED), dtype_of(array)
        mask = stage.value(chosen, broadcast_index(chosen, stage.index), _BOOLS)
        index = broadcast_index(values, (0,))
        if index and shape_of(values)[0] != 1:
            cursor = stage.nest.add(Chosen(_INT64, (stage.nest.add(Cursor(_INT64, (mask,))), mask)))
            value = stage.cast(stage.read(element(values, index, (0,)), cursor), dtype)
        else:
            value = stage.value(values, index, dtype)
        return stage.write(element(array, stage.index), value, mask)
