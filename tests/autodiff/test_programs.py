"""Loops, branches, aliases, objects and recursion; then random programs, and the memory that long loops take."""

import heapq
import math
import random
import textwrap

import numpy as np
import pytest

import sot
from sot.autodiff import checkpoints
from tests.autodiff.checks import by_name, check, data, sampled


def factorise_in_place(x):
    x = x + 3 * np.eye(4)
    for _ in range(9):
        for i in range(4):
            for j in range(i):
                x[i, j] = (x[i, j] - x[i, :j] @ x[:j, j]) / x[j, j]
            x[i, 1:] += 0.1 * np.sin(x[i, :-1])
    return np.sum(x * x)


def while_with_branches(x):
    total = 0
    while total < 50:
        x = np.sin(x) + 1
        total += x[0, 0] * x[1, 1]
        if total > 20:
            x = x * x[2]
        if x[3, 3] > 100:
            break
    return total + x.max()


def swapped_buffers_seen_by_another_name(x):
    a, b = x.copy(), x * 2
    first = b
    for _ in range(21):
        b[1:-1] = np.sin(a[2:]) * a[:-2] + 0.3
        a, b = b, a
    return np.sum(a * first)


def swapped_buffers(x):
    a, b = x.copy(), x * 2
    for _ in range(21):
        b[1:-1, 1:-1] = np.sin(0.3 * (a[2:, 1:-1] + a[:-2, 1:-1] - 2 * a[1:-1, 2:] + a[1:-1, :-2]) * x[0, 0]) + 0.5
        a, b = b, a
    return np.sum(a * b)


def stencil_in_place(x):
    u = x.ravel().copy()
    for _ in range(40):
        u[1:-1] += x[0, 0] * 0.3 * (u[2:] - 2 * u[1:-1] + u[:-2]) * u[1:-1]
    return u @ u


def shapes_that_change(x):
    row = x.ravel()
    while row.sum() < 12:
        row = np.concatenate([row[1:], row[:2] * row[-1] + 0.3])
    return row @ row


def a_view_that_a_branch_chooses(x):
    y = x * x
    for i in range(20):
        part = y[i % 4] if x[i % 4, 0] > 0.5 else y[:, i % 3]
        part *= np.cos(part[::-1])
    return np.sum(y * x)


def an_array_found_in_a_loop(x):
    for i in range(50):
        found = np.sin(x * i)
        if found.sum() < -3:
            break
    else:
        return 0
    return np.sum(found * found)


def lists_that_grow(x):
    rows, numbers = [], []
    while len(numbers) < 30:
        x = np.sin(x) + x.T * 0.1
        rows.append(x[1])
        numbers.append((x[0, 0], float(x[1, 2]) * 2))
    return np.sum(np.stack(rows, 1) ** 2) + np.sum(np.array(numbers) ** 3) + sum(a * b for a, b in numbers)


class Particle:
    def __init__(self, position, mass):
        self.position, self.mass = position, mass


def objects(x):
    particles, queue, totals = [], [], {}
    while len(particles) < 40:
        particles.append(Particle(x[len(particles) % 4] * 1.5, float(x[0, 1]) + len(particles)))
    for n, each in enumerate(particles):
        each.position += particles[n // 2].position * each.position / each.mass / 9
        each.mass *= 1.1
        heapq.heappush(queue, (math.sin(each.mass), n))
        totals[n % 3] = totals.get(n % 3, 0.0) + each.position[0]
    return heapq.heappop(queue)[0] + totals[1] * particles[-1].position.sum()


def recursion(x):
    weights = x * x

    def area(low, high):
        middle = (low + high) / 2
        if high - low < 0.1:
            return math.sin(middle) * (high - low) * weights[1, 1]
        return area(low, middle) + area(middle, high) * weights[0, 1]

    return area(float(x[0, 0]), 2 + float(x[2, 2]))


PROGRAMS = {
    f.__name__: f
    for f in (
        *(factorise_in_place, while_with_branches, swapped_buffers_seen_by_another_name, swapped_buffers),
        *(stencil_in_place, shapes_that_change, a_view_that_a_branch_chooses, an_array_found_in_a_loop),
        *(lists_that_grow, objects, recursion),
    )
}


@by_name(PROGRAMS)
def test_programs(function):
    check(function, data(4, 4), backend="numpy")


@by_name(PROGRAMS, every=5)
def test_programs_in_native_code(function):
    check(function, data(4, 4))


@by_name(PROGRAMS, every=8)
def test_second_derivatives(function):
    check(function, data(4, 4), backend="numpy", order=2)


@pytest.fixture
def short_segments(monkeypatch):
    """Gives the lengths of the segments that loops are split into."""
    lengths, split = [], checkpoints.Checkpoints._split
    monkeypatch.setattr(checkpoints, "TAPE_BYTES", 0)
    monkeypatch.setattr(checkpoints, "_SEGMENT_BYTES", 0)
    monkeypatch.setattr(checkpoints, "_LEAST_SAVING", 0)
    monkeypatch.setattr(checkpoints.Checkpoints, "_split", lambda *args: lengths.append(args[2]) or split(*args))
    return lengths


@pytest.mark.parametrize("function", [factorise_in_place, while_with_branches, swapped_buffers, stencil_in_place])
def test_checkpoints(function, short_segments):
    check(function, data(4, 4), backend="numpy", order=2 if function is stencil_in_place else 1)
    assert short_segments


def test_symbolic_sizes():
    def loss(x, steps):
        x = x.copy()
        for _ in range(steps):
            x[1:-1] = np.sin(0.4 * (x[2:] + x[:-2] + x[1:-1]))
        return x @ x

    for size, steps in ((5, 20), (6, 30), (9, 0), (2, 3), (3, 17)):
        x = data(size)
        assert sot.grad(loss)(x, steps) @ x == pytest.approx(
            (loss(x * (1 + 1e-6), steps) - loss(x * (1 - 1e-6), steps)) / 2e-6
        )


class Writer:
    """Makes a smooth program over three vectors of six elements and two numbers."""

    def __init__(self, seed):
        self.pick, self.chance, self.counters = (source := random.Random(seed)).choice, source.random, []

    def index(self):
        return f"{self.pick(self.counters)} % 6" if self.counters and self.chance() < 0.7 else self.pick("012345")

    def number(self, depth=1):
        if not depth or self.chance() < 0.3:
            return self.pick(["s", "t", "0.7", *[f"{self.pick('abc')}[{self.index()}]"] * 3])
        forms = [
            "np.sin({} * {})",
            "np.tanh({} - {})",
            "max({}, {} + 0.01)",
            f"np.mean({self.part(0)} * {{}}) / (1 + {{}}**2)",
        ]
        return self.pick(forms).format(self.number(depth - 1), self.number(depth - 1))

    def place(self):
        return self.pick("abc") + self.pick(["[:3]", "[3:]", "[1:4]", "[2:5]", "[::2]", "[4:1:-1]", "[[5, 0, 5]]"])

    def part(self, depth=2):
        if not depth:
            return self.place()
        forms = [
            "np.sin({} * {})",
            "0.4 * ({} + {})",
            "np.where({0} > 0.31, {0}, -{1})",
            f"np.cos({{}} * {self.number(0)} - {{}})",
        ]
        return self.pick(forms).format(self.part(depth - 1), self.part(depth - 1))

    def statement(self, depth):
        first, second, choice = self.pick("abc"), self.pick("abc"), self.chance()
        if depth and choice < 0.3:
            self.counters.append(name := f"i{depth}")
            body = self.block(depth - 1) + self.pick(["", f"\n    if {self.number()} > 0.93: break"])
            self.counters.pop()
            return f"for {name} in range({self.pick(['n', 'n', *(f'{each} % 4' for each in self.counters)])}):\n{body}"
        if depth and choice < 0.42:
            return f"if {self.number()} > 0.41:\n{self.block(depth - 1)}\nelse:\n{self.block(0)}"
        return self.pick(
            [
                f"{self.pick('st')} = np.float64({self.number(2)})",
                f"{first}[{self.index()}] {self.pick(['=', '*='])} {self.number()}",
                f"{self.place()} = {self.part()}",
                f"{self.place()} {self.pick(['+=', '-=', '*='])} 0.3 * {self.part(1)}",
                f"{first} = np.sin({second} + {self.number(0)} * {first})",
                f"{first}[{second} > 0.52] = {self.number()}",
                self.pick(
                    [f"{first}, {second} = {second}, {first}", f"{first} = {second}", f"{first} = {second}.copy()"]
                ),
            ]
        )

    def block(self, depth):
        return textwrap.indent("\n".join(self.statement(depth) for _ in range(self.pick([1, 2, 3]))), "    ")

    def program(self):
        start = "a, b, c, s, t, n = x[0].copy(), x[1] * 2, np.ones(6), x[2, 0], x[2, 1], int(x[2, 2] * 6) + 2"
        self.counters.append("k")
        loop = textwrap.indent(f"for k in range(n):\n{self.block(2)}", "    ")
        self.counters.pop()
        return f"def loss(x):\n    {start}\n{loop}\n{self.block(1)}\n    return a @ b + np.sum(np.sin(c)) * s + t"


@pytest.mark.parametrize("seed", sampled(range(1, 121), 25))
def test_random_programs(seed, request):
    namespace, source = {"np": np, "__name__": "generated"}, Writer(seed).program()
    print(source)
    exec(source, namespace)
    if seed % 3 == 2:
        request.getfixturevalue("short_segments")
    check(namespace["loss"], data(3, 6, seed=seed), backend="numpy" if seed % 7 else "native", may_be_chaotic=True)
