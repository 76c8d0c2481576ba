"""Python's own features, captured whole. Each test is a program, which runs plain and translated."""

import abc
import bisect
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import math
import operator
import sys
import types
import typing

import numpy as np

from tests.frontend.differential import Box, programs, vector

X = (vector(),)
COUNTER = 0


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Axis(enum.IntEnum):
    ROWS = 0
    COLUMNS = 1


class Point(typing.NamedTuple):
    x: object
    y: float = 2.0


@dataclasses.dataclass(frozen=True)
class Config:
    rate: float = 0.1
    sizes: tuple = (1, 2)
    extra: list = dataclasses.field(default_factory=list)


class Shape(abc.ABC):
    sides = 0

    def __init__(self, size):
        self.size = size

    @abc.abstractmethod
    def area(self): ...

    @property
    def doubled(self):
        return self.size * 2

    @doubled.setter
    def doubled(self, value):
        self.size = value / 2

    @classmethod
    def unit(cls):
        return cls(1.0)

    @staticmethod
    def scale(value, by=3):
        return value * by


class Square(Shape):
    sides = 4

    def __init__(self, size, *, label="square"):
        super().__init__(size)
        self.label = label

    def area(self):
        return self.size**2


class Dual:
    __slots__ = ("slope", "value")

    def __init__(self, value, slope=0.0):
        self.value, self.slope = value, slope

    def __add__(self, other):
        if isinstance(other, Dual):
            return Dual(self.value + other.value, self.slope + other.slope)
        return Dual(self.value + other, self.slope) if isinstance(other, int | float) else NotImplemented

    __radd__ = __add__

    def __neg__(self):
        return Dual(-self.value, -self.slope)

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return (self.value, self.slope)[index]

    def __eq__(self, other):
        return isinstance(other, Dual) and self.slope == other.slope


class Defaults:
    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return len(name)

    def __setattr__(self, name, value):
        object.__setattr__(self, name.upper(), value)


class Doubling:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner):
        return getattr(instance, self.name) * 2

    def __set__(self, instance, value):
        setattr(instance, self.name, value)


class Gauge:
    level = Doubling()

    @functools.cached_property
    def cached(self):
        return 5


@programs(X)
def test_argument_binding(x):
    def f(a, b=2, /, c=3, *rest, self, d=4, **named):
        return a, b, c, rest, self, d, named

    return f(x, self=1), f(*(1, 2, 3, 4), **{"self": x, "a": 0}, z=1)


@programs(X)
def test_wrong_arguments_give_pythons_message(x):
    def f(a):
        return a

    return f(x, 2)


@programs(X)
def test_closures(x):
    def counter():
        count = 0

        def bump(by=1):
            nonlocal count
            count += by
            return count

        return bump

    first, second = counter(), counter()
    return first(), first(x), second(), [f(2) for f in [lambda v, k=k: v * k for k in range(3)]], first


@programs(X)
def test_recursion(x):
    def power(base, n):
        return np.ones_like(base) if n == 0 else base * power(base, n - 1)

    return power(x, 5)


@programs((vector(), Square(2.0)))
def test_classes(x, given):
    made = Square(x, label="new")
    made.doubled = x * 4
    given.other = made
    del given.label
    checks = isinstance(made, Shape), type(made) is Square, hasattr(given, "label"), type(made).__name__
    return made.area(), Square.unit().doubled, made.scale(x), made.sides, checks, vars(made)


@programs(X)
def test_abstract_class_is_refused(x):
    return Shape(x)


@programs(X)
def test_operators_and_slots(x):
    total = sum([Dual(x, 1.0), Dual(x, 2.0)]) + 1.5
    value, slope = -total
    return value, slope, total, total != Dual(0, 3.0), len(total), bool(total), list(reversed(total))


@programs(X)
def test_unsupported_operands(x):
    return Dual(x) + "text"


@programs(X)
def test_attribute_hooks_and_descriptors(x):
    anything, gauge = Defaults(), Gauge()
    anything.level = gauge.level = x
    return anything.LEVEL, anything.other, getattr(anything, "_hidden", None), gauge.level, gauge


@programs((vector(), Config(), Point(1.0)))
def test_dataclasses_and_named_tuples(x, config, point):
    faster = dataclasses.replace(config, rate=config.rate * 2)
    moved = point._replace(x=x)
    a, b = moved
    return faster, faster == config, Config(), moved, moved._asdict(), a * b, Point(*moved).y


@programs((np.ones((2, 3)), Colour.RED), (np.ones((2, 3)), Colour.BLUE))
def test_enums(x, colour):
    table = {Colour.RED: 1, Colour.BLUE: 2}
    return x.sum(axis=Axis.COLUMNS) * table[colour], colour is Colour("red"), colour.name, Axis.COLUMNS + 1


@programs((vector(), [3, 1, 2]))
def test_lists_and_tuples(x, given):
    items = [*given, 0]
    items.insert(1, 7)
    items.remove(3)
    items[1:3] = [9]
    items += (5,)
    given.sort(reverse=True)
    first, *rest, last = items
    queue = collections.deque(items, maxlen=3)
    queue.append(x)
    return items.pop(), items.index(9), 9 in items, first, rest, last, items * 2, queue, (1, 2) < (1, 3), items[::-1]


@programs((vector(), {"a": 1, "b": 2}))
def test_dicts_and_sets(x, given):
    merged = {**given, "c": x} | {"a": 0}
    given.setdefault("z", []).append(given.pop("a"))
    groups = collections.defaultdict(list)
    for key in merged:
        groups[key > "a"].append(key)
    ordered = collections.OrderedDict(merged)
    ordered.move_to_end("a")
    members = {1, 2} | {3}
    members.discard(1)
    return merged, groups, ordered, members, sorted(merged.items()), dict(zip("xy", x, strict=False)), "q" in given


@programs((vector(), "Name"), (vector(), "other"), (vector(), "third"), (vector(), "fourth"))
def test_strings(x, name):
    return f"{name!r:>10} {x.shape} {x[0]:.2f} {len(x):03d}", "%s-%d" % (name, 3), "_".join(["a", name])  # noqa: UP031


@programs(X)
def test_generators(x):
    log = []

    def inner():
        try:
            received = yield 1
            yield received
        except KeyError:
            yield "caught"
        finally:
            log.append("closed")
        return "result"

    def outer():
        log.append((yield from inner()))
        yield "after"

    first, second, third = outer(), outer(), outer()
    log += [next(first), first.send(x), next(first), next(first, "end")]
    log += [next(second), second.throw(KeyError()), list(second)]
    next(third)
    third.close()
    return log


@programs(X)
def test_itertools_and_functools(x):
    add = functools.partial(operator.add, x)
    return (
        list(itertools.chain([1], (2, 3))),
        list(itertools.islice(itertools.count(2), 1, 7, 2)),
        list(itertools.accumulate([x, x, x])),
        list(itertools.product(range(2), "ab")),
        list(itertools.pairwise("abc")),
        list(itertools.combinations(range(3), 2)),
        functools.reduce(operator.mul, map(add, range(3))),
        list(filter(None, [0, 1, 2])),
        max([(1, "a"), (2, "b")], key=operator.itemgetter(0)),
    )


@programs(X)
def test_exceptions(x):
    log = []
    for key in ("a", "b"):
        try:
            try:
                log.append({"a": x}[key])
            except KeyError as error:
                raise ValueError("missing") from error
            else:
                log.append("else")
            finally:
                log.append("finally")
        except (TypeError, ValueError) as error:
            log.append((str(error), type(error.__cause__).__name__))
    return log


@programs((vector(), 2), (vector(), 9))
def test_array_error_reaches_its_handler(x, index):
    try:
        return x[index]
    except IndexError as error:
        return str(error)


@programs((vector(), []))
def test_context_managers(x, log):
    @contextlib.contextmanager
    def scope(name):
        log.append(name)
        try:
            yield 2
        finally:
            log.append("left")

    with scope("outer") as gain, contextlib.suppress(KeyError):
        x = x * gain
        raise KeyError
    with np.errstate(all="ignore"):
        return np.log(x)


@programs(X)
def test_errstate_that_raises(x):
    try:
        with np.errstate(divide="raise"):
            return x / 0
    except FloatingPointError as error:
        return str(error)


@programs(([1, 2, 3],), ({"kind": "a", "n": 1},), (Point(1),), (Box(5),), ("text",), (4,), (None,))
def test_match(subject):
    match subject:
        case Point(x, y=y):
            return x, y
        case [first, *rest]:
            return first, rest
        case {"kind": "a", **others}:
            return others
        case Box(value) if value > 1:
            return value
        case str(text):
            return text
        case 3 | 4:
            return "small"
    return "other"


@programs(X)
def test_imports_and_copies(x):
    from os import path

    nest = {"a": [x, x], "b": types.SimpleNamespace}
    del nest["b"]
    return math.pi, path.sep, copy.deepcopy(nest), copy.copy(nest), types.SimpleNamespace(x=x)


@programs((5,), (7,), (9,))
def test_big_integers(n):
    return n**30, (n << 70) // 3, divmod(-n, 2)


@programs(([], []), (lambda shared: (shared, shared))([]))
def test_arguments_that_alias(first, second):
    first.append(1)
    cycle = [second]
    cycle.append(cycle)
    return len(second), first is second, cycle


class Record(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__


@programs(X)
def test_borrowed_special_methods(x):
    record = Record(a=1)
    record.b = x
    return record.a, record.b, dict(record)


class Node:
    def __init__(self, value, parents=()):
        self.value, self.parents, self.gradient = value, parents, 0.0

    def __mul__(self, other):
        return Node(self.value * other.value, ((self, other.value), (other, self.value)))


@programs(X)
def test_new_objects_as_keys(x):
    leaf = Node(x)
    square = leaf * leaf
    top = square * square
    order, seen, names = [], set(), {id(leaf): "leaf"}

    def visit(node: Node, depth: int | None = None, path: tuple[int, ...] = ()) -> list[Node]:
        if node not in seen:
            seen.add(node)
            for parent, _ in node.parents:
                visit(parent)
            order.append(node)

    visit(top)
    top.gradient = 1.0
    for node in reversed(order):
        for parent, slope in node.parents:
            parent.gradient = parent.gradient + slope * node.gradient
    return leaf.gradient, names.get(id(order[0])), {node: n for n, node in enumerate(order)}, visit.__name__


@functools.singledispatch
def kind_of(value):
    return "other"


kind_of.register(int, lambda value: "int")


@programs(X, (vector(seed=1),))
def test_more_of_the_standard_library(x):
    first, nested = float(x[0]), Box([Box(x), x])
    return (
        collections.Counter("abca").most_common(1),
        list(itertools.zip_longest([1, 2], [x])),
        bisect.bisect([-1.0, 0.0, 0.2, 1.0], first),
        (math.modf(first), math.isclose(first, 0.1, rel_tol=0.5), int(first * 99).bit_length()),
        (sorted([x[2], x[0], x[1]]), sorted("abc", key=lambda letter: x[ord(letter) % 6])),
        (kind_of(1), kind_of(x), Gauge().cached, typing.cast(int, x), sys.float_info.epsilon),
        (copy.copy(nested), copy.deepcopy(nested), operator.methodcaller("sum")(x)),
        np.fromiter((value * 2 for value in x), float),
    )


@programs(X)
def test_raising_is_no_break(x):
    raise FileNotFoundError(f"nothing in {bytearray(2)}")
