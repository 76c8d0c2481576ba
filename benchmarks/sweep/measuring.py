"""Times one operation in one variant against NumPy, checks its answer, and finds both peaks of memory."""

import ast
import functools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import sot
from benchmarks import answers, memory
from benchmarks.program import Function
from benchmarks.sweep.inputs import NAMES, SHAPES, WRITTEN, Variant, make_input
from sot.backends.native.support.buffers import free_idle_blocks

LEAST_RATIO = 0.8
MOST_MEMORY = 1.25
_TINY_CALL, _ALLOWANCE = 2e-6, 0.15e-6  # A call that is quicker than the first may take the second longer.
_MEMORY_SLACK = 4 << 20  # Two huge pages: resident memory moves in steps of that size.
_FIRST_SHAPES = (5, 6), (7, 10)
_SHORTEST_SAMPLE = 2e-4
_FEWEST_ROUNDS, _MOST_ROUNDS, _LONGEST_CASE = 3, 25, 0.2


@dataclass(frozen=True)
class Measurement:
    """Times are in seconds and peaks in bytes. A `fault` is a wrong answer or a failure to capture."""

    plain: float = math.nan
    captured: float = math.nan
    plain_peak: int = 0
    captured_peak: int = 0
    fault: str = ""
    is_refused: bool = False  # By NumPy itself, so that there is nothing to compare.

    @property
    def ratio(self) -> float:
        """The speed-up, after the allowance of a tiny call."""
        excess = min(max(self.captured - self.plain, 0), _ALLOWANCE) if self.plain < _TINY_CALL else 0
        return self.plain / (self.captured - excess)

    @property
    def is_slow(self) -> bool:
        return self.ratio < LEAST_RATIO

    @property
    def is_large(self) -> bool:
        return self.captured_peak > MOST_MEMORY * self.plain_peak + _MEMORY_SLACK

    @property
    def fails(self) -> bool:
        return bool(self.fault) or self.is_slow or self.is_large


def measure(source: str, variant: Variant) -> Measurement:
    plain, shape = _define(source), SHAPES[variant.shape]
    try:
        expected = _outcome(plain, _arguments(source, variant, shape))
    except (TypeError, ValueError, OverflowError):
        return Measurement(is_refused=True)
    try:
        compiled_for = replace(variant, data="random", shape="tiny" if variant.sizes == "symbolic" else variant.shape)
        captured, args = _captured(source, compiled_for), _arguments(source, variant, shape)
        verdict = answers.compare(expected, _outcome(captured, args))
    except sot.BreakGraphError as error:
        return Measurement(fault=str(error).splitlines()[0])
    del expected
    given = tuple(args.values())
    seconds, fault = _fastest_times(plain, captured, given), "" if verdict.right else f"wrong: {verdict.detail}"
    return Measurement(*seconds, _peak(plain, given), _peak(captured, given), fault)


@functools.cache
def _parameters(source: str) -> list[str]:
    return sorted({node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)} & set(NAMES))


def _define(source: str) -> Function:
    """A new function each time, so that no case finds another's translations."""
    is_expression = isinstance(ast.parse(source).body[0], ast.Expr)
    scope: dict[str, Any] = {"np": np}
    exec(f"def operation({', '.join(_parameters(source))}): {'return ' * is_expression}{source}", scope)
    function: Function = scope["operation"]
    return function


def _arguments(source: str, variant: Variant, shape: tuple[int, int]) -> dict[str, Any]:
    return {name: make_input(name, variant, shape) for name in _parameters(source)}


def _outcome(function: Function, args: dict[str, Any]) -> list[Any]:
    return [function(*args.values()), *(args[name] for name in WRITTEN if name in args)]


@functools.lru_cache(maxsize=1)
def _captured(source: str, variant: Variant) -> Function:
    """The decorated operation. Neighbouring cases share it if they differ only in data or in symbolic sizes."""
    captured: Function = sot.symbolic_translate(_define(source), fullgraph=True)
    for shape in _FIRST_SHAPES if variant.sizes == "symbolic" else ():
        captured(*_arguments(source, variant, shape).values())
    return captured


def _peak(function: Function, args: tuple[Any, ...]) -> int:
    """Native buffers that wait for reuse are freed first, so that the call has to allocate them again."""
    free_idle_blocks()
    return memory.rise(function, args) if memory.available() else 0


def _seconds(function: Function, args: Sequence[Any], batch: int) -> float:
    start = time.perf_counter()
    for _ in range(batch):
        function(*args)
    return (time.perf_counter() - start) / batch


def _fastest_times(plain: Function, captured: Function, args: Sequence[Any]) -> tuple[float, float]:
    """The two sides take turns. A case that seems to lose gets more rounds, since noise only ever adds time."""
    slower = max(_seconds(function, args, 2) for function in (plain, captured))
    batch, deadline = math.ceil(_SHORTEST_SAMPLE / slower), time.perf_counter() + _LONGEST_CASE
    best = math.inf, math.inf
    for done in range(_MOST_ROUNDS):
        if done >= _FEWEST_ROUNDS and (best[1] <= best[0] or time.perf_counter() > deadline):
            break
        best = min(best[0], _seconds(plain, args, batch)), min(best[1], _seconds(captured, args, batch))
    return best
