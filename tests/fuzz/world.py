"""The classes, functions and data that programs about objects work on. Each program gets a fresh copy of the module."""

import array
import collections
import dataclasses
import math
import random

import numpy as np


class Node:
    def __init__(self, value, link=None):
        self.value, self.link = value, link

    @property
    def twice(self):
        return self.value * 2

    def add(self, step):
        self.value = (self.value + step) % 1009
        return self.value

    def __add__(self, other):
        return Node(self.value + other.value)

    def __lt__(self, other):
        return self.value < other.value


class Heavy(Node):
    def add(self, step):
        self.extra = step
        return super().add(1)


class Slotted:
    __slots__ = ("link", "value")
    __init__, twice, add, __add__, __lt__ = Node.__init__, Node.twice, Node.add, Node.__add__, Node.__lt__


class Key:
    """Equal to many others, and counts how often it is asked."""

    asked = 0

    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return f"Key({self.value})"

    def __hash__(self):
        return hash(self.value % 3)

    def __eq__(self, other):
        Key.asked += 1
        return isinstance(other, Key) and self.value % 6 == other.value % 6


@dataclasses.dataclass(frozen=True)
class Cell:
    row: int
    column: int


Pair = collections.namedtuple("Pair", "first second")


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", 7)


def length(node, most):
    return 0 if node is None or most <= 0 else 1 + length(node.link, most - 1)


def spread(node, step, most):
    """Has effects, and raises at depth if the step is a multiple of 7."""
    if node is None or most <= 0:
        return 7 // (step % 7)
    node.add(step)
    return spread(node.link, step + 1, most - 1) + node.value


def is_even(n):
    return True if n <= 0 else is_odd(n - 1)


def is_odd(n):
    return False if n <= 0 else is_even(n - 1)


def power(base, n):
    """Outgrows 64 bits at depth."""
    return 1 if n <= 0 else base * power(base, n - 1)


def halves(items, out):
    if len(items) <= 1:
        out += items
        return len(items)
    middle = len(items) // 2
    return halves(items[middle:], out) + halves(items[:middle], out)


def chain(n, value):
    return None if n <= 0 else Node(value, chain(n - 1, value + 1))


def careful(node, most):
    try:
        return node.value + (careful(node.link, most - 1) if most > 0 else 0)
    except AttributeError:
        return -1


def along(node):
    for _ in range(6):
        if node is None:
            return
        yield node
        node = node.link


def inverses(items):
    for item in items:
        yield 6 // item


def told(items, log):
    """Has an effect before each step that can fail."""
    for item in items:
        log.append(item)
        yield 6 // item


class World:
    """`mix` says how many kinds of value share a place: none, a few, or a rare one that a sample will miss."""

    def __init__(self, size, seed, mix):
        draw = random.Random(seed)

        def number():
            return draw.choice([2, 0.5, True, np.float64(3)]) if mix == "few" else draw.randrange(-3, 12)

        classes = [Node, Heavy, Slotted] if mix == "few" else [Node]
        self.nodes = [draw.choice(classes)(number()) for _ in range(size)]
        for node in self.nodes:
            node.link = draw.choice([None, *self.nodes[:3], draw.choice(self.nodes)])
        self.nodes += self.nodes[:1]
        self.numbers = [number() for _ in range(size)]
        self.grid = [[number() for _ in range(3)] for _ in range(size)] + [self.numbers] * (seed % 2)
        self.table = {draw.randrange(40): number() for _ in range(size)}
        self.cells = {(n % 3, n % 5): node for n, node in enumerate(self.nodes)}
        self.members = {draw.randrange(40) for _ in range(size)}
        self.queue = collections.deque(self.numbers, maxlen=[None, 30][seed % 2])
        self.heap = sorted((number(), n) for n in range(size))
        self.counts, self.groups = collections.Counter("abca"), collections.defaultdict(list)
        self.keyed, self.marks = {Key(n): n for n in range(size)}, {}
        self.recent = collections.OrderedDict(self.table)
        self.text = "".join(draw.choices("abc\u00e9\u20ac" if mix else "abc", k=size))
        self.raw, self.packed = bytearray(n % 256 for n in range(size)), array.array("id"[seed % 2], range(size))
        self.rows = [np.arange(3.0) + n for n in range(size)]
        self.generator, self.draws = np.random.default_rng(seed), random.Random(seed)
        self.records = np.array([(n, n / 2) for n in range(size)], [("id", "i4"), ("mass", "f8")])
        self.days = np.array([n if n % 4 < 3 else "NaT" for n in range(size)], "M8[D]")
        self.tagged = np.arange(size * 1.0).view(Tagged)
        if mix == "rare" and size > 3:
            odd = draw.choice([None, "text", 2**70, math.nan, 1.5, (1, 2)])
            self.numbers[-3] = self.nodes[-3].value = self.table[39] = self.grid[-3][0] = odd
            self.nodes[-2], self.rows[-2] = draw.choice([None, Heavy(1), Slotted(2)]), np.arange(3)
