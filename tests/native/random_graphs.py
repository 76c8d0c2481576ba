"""Random graphs with views, writes, loops, branches, calls and side exits.

Floats only ever hold small whole numbers, so that every result is exact in any order of summation.
"""

import contextlib
import operator
import random

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.graph import Graph, Location, Node, Region, Snapshot, Value, as_operand, type_of
from sot.ir.primitive import ANY_EFFECT
from sot.ir.sizes import SIZE_MAX, Expr, at_least
from sot.ir.types import INT, OBJECT, ArrayType
from sot.ir.verifier import verify
from sot.ops import api
from sot.ops.numpy.conversion import truth

DTYPES = ("f8", "f8", "i8", "i4", "i2")
SIZES = (1, 2, 3, 4, 5, 8, 17, 33, 70)


def keep(kept, array):
    kept.append((array, array.copy()))


class RandomGraph:
    def __init__(self, seed, statements=14):
        self.seed, self.rng = seed, random.Random(seed)
        self.b = Builder(self, optimistic=False)
        self.sizes = self.rng.choices(SIZES, k=2)
        self.is_symbolic = self.rng.random() < 0.4
        symbols = [Value(INT, 0, SIZE_MAX) for _ in self.sizes] if self.is_symbolic else []
        self.extents = [Expr.of(symbol) for symbol in symbols] or self.sizes
        self.axes = [(0, 1), (0, 1), (0, 0), (1,), (0,), self.rng.choice([(1, 0), (0, 1, 0), (1, 1)])]
        self.dtypes = [self.rng.choice(DTYPES)] * 2 + self.rng.choices(DTYPES, k=4)
        self.orders = ["C", "C", *self.rng.choices("CCF", k=4)]
        self.arrays = [
            Value(
                ArrayType.dense(dtype, [self.extents[n] for n in axes], range(len(axes))[:: 1 if order == "C" else -1])
            )
            for axes, dtype, order in zip(self.axes, self.dtypes, self.orders, strict=True)
        ]
        self.kept, self.ints, self.scalars, self.exits = Value(OBJECT), [0, 1, -1], [2, 1.0], 0
        self.b.region.params = (*symbols, *self.arrays, self.kept)
        self.block(statements, depth=0)
        self.b.region.results = tuple(self.rng.sample(self.arrays, 2) + self.arrays[-2:] + self.scalars[-1:])
        self.graph = Graph("random", self.b.region)
        verify(self.graph)

    def inputs(self, variant):
        rng = np.random.default_rng([self.seed, variant])
        sizes = [int(size) for size in rng.choice((0, *SIZES), 2)] if self.is_symbolic and variant else self.sizes
        arrays = [
            rng.integers(-4, 5, [sizes[n] for n in axes]).astype(dtype, order)
            for axes, dtype, order in zip(self.axes, self.dtypes, self.orders, strict=True)
        ]
        if variant == 2:
            arrays[1] = arrays[0]
        return [*(sizes if self.is_symbolic else []), *arrays, []]

    def location(self):
        return Location("<random>", 1, "random", {})

    def snapshot(self, may_be_earlier=False):
        self.exits += 1
        return Snapshot((*self.arrays[-3:], self.scalars[-1], self.ints[-1]), self.exits)

    def call(self, function, *args, **kwargs):
        return api.call(self.b, function, args, kwargs)

    def block(self, statements, depth):
        moves = [self.elementwise] * 5 + [self.view, self.assign, self.reduce] * 3
        moves += [self.product, self.element, self.masked, self.gather, self.join, self.escape, self.check, self.shift]
        moves += [self.loop, self.loop, self.branch] * (depth < 2)
        for _ in range(statements):
            region, facts, count = self.b.region, self.b.facts, len(self.b.region.nodes)
            pools = self.arrays[:], self.scalars[:], self.ints[:]
            try:
                move = self.rng.choice(moves)
                self.remember(move(depth) if move in (self.loop, self.branch) else move())
            except (Unsupported, WouldRaise):
                self.b.region, self.b.facts, (self.arrays, self.scalars, self.ints) = region, facts, pools
                del region.nodes[count:]

    def remember(self, value):
        if value is not None:
            (self.arrays if isinstance(type_of(value), ArrayType) else self.scalars).append(value)

    def array(self, accept=lambda array: True):
        fitting = [array for array in self.arrays if array.type.ndim and accept(array)]
        if not fitting:
            raise Unsupported
        return self.rng.choice(fitting[-3:] if self.rng.random() < 0.6 else fitting)

    def partner(self, x):
        """Something that broadcasts to the shape of `x`."""

        def fits(other):
            pairs = zip(other.type.shape[::-1], x.type.shape[::-1], strict=False)
            return other.type.ndim <= x.type.ndim and all(size in (1, wanted) for size, wanted in pairs)

        return self.rng.choice(self.scalars) if self.rng.random() < 0.2 else self.array(fits)

    def small(self, x):
        return self.call(np.fmod, x, 7)

    def elementwise(self, x=None):
        x = x or self.array()
        y = self.partner(x)
        return self.rng.choice(
            [
                lambda: self.small(self.call(operator.mul, x, y)),
                lambda: self.small(self.call(operator.add, x, y)),
                lambda: self.call(np.maximum, y, x),
                lambda: self.call(np.where, self.call(operator.gt, x, y), x, self.partner(x)),
                lambda: self.call(np.copy, x),
                lambda: self.call(operator.neg, x),
            ]
        )()

    def view(self):
        x = self.array()
        parts = [
            slice(None),
            slice(1, None),
            slice(None, -1),
            slice(None, None, -1),
            slice(None, None, 2),
            *self.ints[-2:],
        ]
        if self.rng.random() < 0.25:
            return self.call(self.rng.choice([np.transpose, np.ravel]), x)
        return self.call(operator.getitem, x, tuple(self.rng.choices(parts, k=self.rng.randint(1, x.type.ndim))))

    def assign(self):
        x = self.array(lambda array: array.type.writeable)
        self.call(operator.setitem, x, ..., self.elementwise(x) if self.rng.random() < 0.6 else self.partner(x))

    def shift(self):
        x = self.array()
        ends = self.rng.sample([slice(1, None), slice(None, -1)], 2)
        self.call(operator.setitem, x, ends[0], self.elementwise(self.call(operator.getitem, x, ends[1])))

    def reduce(self):
        x, function = self.array(), self.rng.choice([np.sum, np.sum, np.max, np.argmin, np.cumsum])
        options = {} if function is np.cumsum else {"keepdims": self.rng.random() < 0.5}
        return self.small(self.call(function, x, axis=self.rng.choice([None, *range(x.type.ndim)]), **options))

    def product(self):
        x = self.array()
        y = self.array(lambda y: y.type.shape[-min(2, y.type.ndim)] == x.type.shape[-1] and y.type.ndim < 3)
        return self.small(self.call(operator.matmul, x, y))

    def element(self):
        x = self.array()
        index = tuple(self.rng.choices(self.ints[-3:], k=x.type.ndim))
        if self.rng.random() < 0.5:
            return self.call(operator.getitem, x, index)
        return self.call(operator.setitem, x, index, self.rng.choice(self.scalars))

    def masked(self):
        x = self.array()
        mask = self.call(operator.gt, self.array(lambda y: y.type.shape == x.type.shape[: y.type.ndim]), 0)
        chosen = self.call(operator.neg, self.call(operator.getitem, x, mask))
        return self.rng.choice(
            [
                lambda: self.call(operator.setitem, self.array(lambda y: y.type.shape == x.type.shape), mask, chosen),
                lambda: self.call(operator.setitem, x, mask, 3),
                lambda: self.small(self.call(np.sum, chosen, axis=0)),
                lambda: chosen,
            ]
        )()

    def gather(self):
        x, numbers = self.array(), self.array(lambda array: array.type.ndim == 1)
        index = self.call(np.fmod, api.call_method(self.b, numbers, "astype", [np.int64], {}), self.rng.choice([2, 3]))
        taken = self.call(operator.getitem, x, index)
        if self.rng.random() < 0.6:
            return taken
        return self.call(operator.setitem, x, index, self.elementwise(taken))

    def join(self):
        x = self.array()
        if self.rng.random() < 0.6:
            return self.call(np.roll, x, self.rng.choice([1, -1, 2]), self.rng.randrange(x.type.ndim))
        return self.call(np.concatenate, [x, self.array(lambda y: y.type.shape[1:] == x.type.shape[1:])])

    def escape(self):
        self.b.add(p.Call("keep", function=keep, effects=ANY_EFFECT), [self.kept, self.array()], [], can_fail=True)

    def condition(self, bound):
        return truth(self.b, self.call(operator.lt, self.call(np.sum, self.array()), bound))

    def check(self):
        self.b.add(p.Check(), [self.condition(12)], [], can_fail=True)

    @contextlib.contextmanager
    def region(self, params=()):
        outer = self.b.region, self.b.facts, self.arrays[:], self.scalars[:], self.ints[:]
        self.b.region = Region(tuple(params))
        yield self.b.region
        self.b.region, self.b.facts, self.arrays, self.scalars, self.ints = outer

    def like(self, model):
        return self.array(lambda array: array.type == model.type)

    def loop(self, depth):
        count, initial = self.rng.choice([0, 2, 3, *self.extents * (depth == 0)]), [self.array(), self.array()]
        trip, carried = Value(INT, 0, SIZE_MAX), [Value(array.type) for array in initial]
        with self.region([trip, *carried]) as body:
            self.b.facts = self.b.facts.in_loop(trip, count)
            self.arrays += carried * self.rng.randint(0, 1)
            self.ints.append(as_operand(trip))
            self.b.add(p.Poll(), [], [], can_fail=True)
            self.block(5, depth + 1)
            body.results = (self.rng.random() < 0.8 or at_least(1, as_operand(trip)), *map(self.like, initial))
        node = Node(p.For(), (count, *initial), tuple(Value(array.type) for array in initial), regions=(body,))
        self.b.append(node)
        self.arrays += node.results

    def branch(self, depth):
        condition, model, arms = self.condition(0), self.array(), []
        for _ in range(2):
            with self.region() as arm:
                self.block(3, depth + 1)
                arm.results = (self.like(model),)
            arms.append(arm)
        node = Node(p.If(), (condition,), (Value(model.type),), regions=tuple(arms))
        self.b.append(node)
        return node.result
