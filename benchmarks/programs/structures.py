"""Programs over Python's own data: objects, containers, recursion, draws, records and callbacks."""

import collections
import heapq
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.program import Array, Program, program


@dataclass
class Ball:
    x: float
    speed: float

    def move(self, dt: float) -> None:
        self.x += self.speed * dt
        if not 0 <= self.x <= 1:
            self.speed = -self.speed


def bounce(count: int, steps: int) -> float:
    balls = [Ball(n / count, math.sin(n)) for n in range(count)]
    for _ in range(steps):
        for ball in balls:
            ball.move(0.01)
    return max(ball.x for ball in balls)


@program("particles", "objects", scalable=False)
def build_particles() -> Program:
    return Program(bounce, (500, 200))


class Tree:
    __slots__ = ("key", "left", "right")

    def __init__(self, key: int) -> None:
        self.key = key
        self.left: Tree | None = None
        self.right: Tree | None = None


def inserted(tree: Tree | None, key: int) -> Tree:
    if tree is None:
        return Tree(key)
    if key < tree.key:
        tree.left = inserted(tree.left, key)
    else:
        tree.right = inserted(tree.right, key)
    return tree


def height(tree: Tree | None) -> int:
    return 0 if tree is None else 1 + max(height(tree.left), height(tree.right))


def tree_height(keys: list[int]) -> int:
    tree = None
    for key in keys:
        tree = inserted(tree, key)
    return height(tree)


@program("search_tree", "objects", scalable=False)
def build_search_tree() -> Program:
    return Program(tree_height, (random.Random(0).sample(range(10**6), 10_000),))


def open_neighbours(walls: Array, row: int, column: int) -> Iterator[tuple[int, int]]:
    for r, c in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
        if 0 <= r < walls.shape[0] and 0 <= c < walls.shape[1] and not walls[r, c]:
            yield r, c


def farthest_cell(walls: Array) -> int:
    distances, queue = {(0, 0): 0}, collections.deque([(0, 0)])
    while queue:
        cell = queue.popleft()
        for near in open_neighbours(walls, *cell):
            if near not in distances:
                distances[near] = distances[cell] + 1
                queue.append(near)
    return max(distances.values())


@program("flood_fill", "objects", scalable=False)
def build_flood_fill() -> Program:
    walls = np.random.default_rng(0).random((120, 120)) < 0.2
    walls[:3, :3] = False
    return Program(farthest_cell, (walls,))


def mean_wait(customers: int, servers: int, seed: int) -> float:
    draws, free_at, now, waited = random.Random(seed), [0.0] * servers, 0.0, 0.0
    for _ in range(customers):
        now += draws.expovariate(servers * 0.9)
        start = max(now, heapq.heappop(free_at))
        waited += start - now
        heapq.heappush(free_at, start + draws.gammavariate(2.0, 0.5))
    return waited / customers


@program("queueing", "objects", scalable=False)
def build_queueing() -> Program:
    return Program(mean_wait, (20_000, 40, 0))


def random_walk_sampler(steps: int, seed: int) -> Array:
    generator, x, chain = np.random.default_rng(seed), 0.0, np.empty(steps)
    for step in range(steps):
        proposal = x + generator.normal(0, 0.8)
        if generator.random() < math.exp(x**4 - proposal**4):
            x = proposal
        chain[step] = x
    return chain


@program("sampler", "objects", scalable=False)
def build_sampler() -> Program:
    return Program(random_walk_sampler, (20_000, 0))


def late_value(orders: Array) -> float:
    total = 0.0
    for order in orders:
        if order["shipped"] - order["placed"] > np.timedelta64(3, "D"):
            total += order["price"] * order["count"]
    return total


@program("order_records", "objects", scalable=False)
def build_order_records() -> Program:
    numbers = np.arange(5000)
    orders = np.zeros(len(numbers), [("placed", "M8[D]"), ("shipped", "M8[D]"), ("price", "f8"), ("count", "i4")])
    orders["placed"], orders["shipped"] = numbers, numbers + numbers % 7
    orders["price"], orders["count"] = numbers % 50 / 4, numbers % 9
    return Program(late_value, (orders,))


def fitted_lines(points: Array) -> Array:
    slopes = np.empty(len(points))
    for n, window in enumerate(points):
        slopes[n] = np.linalg.solve(window.T @ window, window.T @ window[:, 0] ** 2)[0]
    return slopes


@program("small_solves", "objects", scalable=False)
def build_small_solves() -> Program:
    return Program(fitted_lines, (np.random.default_rng(0).normal(size=(2000, 8, 3)),))
