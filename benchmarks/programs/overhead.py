"""What the decorator costs where it has little to gain: tiny calls, breaks, and code with no arrays."""

import heapq
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.program import Array, Program, Reference, program


def tiny_arrays() -> tuple[Array, Array]:
    return np.linspace(0, 1, 16, dtype=np.float32), np.linspace(1, 2, 16, dtype=np.float32)


def multiply_add(a: NDArray[np.float32], b: NDArray[np.float32]) -> Array:
    return a * b + a


@program("tiny_call", "overhead", scalable=False)
def build_tiny_call() -> Program:
    return Program(multiply_add, tiny_arrays())


def damped(x: float) -> float:
    return math.exp(-x * x) * math.cos(3 * x)


@program("scalar_call", "overhead", scalable=False)
def build_scalar_call() -> Program:
    return Program(damped, (0.3,))


def with_break(a: Array, b: Array) -> tuple[Array, int]:
    product = a * b
    checksum = zlib.crc32(product)  # type: ignore[arg-type, unused-ignore]  # A buffer to the stubs only from 3.12.
    return product + a, checksum


@program("graph_break", "overhead", scalable=False)
def build_graph_break() -> Program:
    a, b = tiny_arrays()
    references = {
        "unbroken": Reference(multiply_add, (a, b), captured=True),
        "breaking_call": Reference(zlib.crc32, (a,)),
    }
    return Program(with_break, (a, b), references)


def progress(count: int) -> Iterator[int]:
    """Stands in for a progress bar, whose work no graph can hold."""
    for step in range(count):
        zlib.crc32(b"")
        yield step


def smoothed_peaks(signal: Array, rounds: int) -> list[float]:
    peaks = []
    for step in progress(rounds):
        level = peak = 0.0
        for i in range(len(signal)):
            level += (signal[i] - level) / (step + 2)
            peak = max(peak, level)
        peaks.append(float(peak))
    return peaks


@program("progress_bar", "overhead", scalable=False)
def build_progress_bar() -> Program:
    return Program(smoothed_peaks, (np.sin(np.arange(2000.0)), 50))


def commonest_words(text: str) -> list[tuple[str, int]]:
    counts: dict[str, int] = {}
    for word in text.lower().split():
        word = word.strip(".,")
        counts[word] = counts.get(word, 0) + 1
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:10]


@program("word_count", "no arrays", scalable=False)
def build_word_count() -> Program:
    return Program(commonest_words, (" ".join(f"Word{i * i % 97}," for i in range(1500)),))


def shortest_paths(edges: dict[int, list[tuple[int, int]]], source: int) -> dict[int, int]:
    distances: dict[int, int] = {}
    queue = [(0, source)]
    while queue:
        distance, node = heapq.heappop(queue)
        if node not in distances:
            distances[node] = distance
            for neighbour, length in edges[node]:
                heapq.heappush(queue, (distance + length, neighbour))
    return distances


@program("dijkstra", "no arrays", scalable=False)
def build_dijkstra() -> Program:
    edges = {node: [((node * k + 1) % 300, (node + k) % 9 + 1) for k in (1, 7, 31)] for node in range(300)}
    return Program(shortest_paths, (edges, 0))


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@program("recursion", "no arrays", scalable=False)
def build_recursion() -> Program:
    return Program(fibonacci, (17,))


@dataclass
class Order:
    item: str
    quantity: int
    cents: int

    def total(self) -> int:
        return self.quantity * self.cents


def invoice(lines: list[str]) -> str:
    orders = []
    for line in lines:
        item, quantity, cents = line.split(",")
        orders.append(Order(item, int(quantity), int(cents)))
    return "\n".join(f"{order.item:<10}{order.total() / 100:>9.2f}" for order in orders if order.quantity)


@program("records", "no arrays", scalable=False)
def build_records() -> Program:
    return Program(invoice, ([f"item{i},{i % 5},{i * 37 % 1000}" for i in range(200)],))
