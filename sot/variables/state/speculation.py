"""What earlier traces found out, which steers the choices that the next one makes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import TypeAlias

from guards import Tracker
from sot.variables.base import Variable
from sot.variables.exceptions import GraphBreak
from sot.variables.state.forms import Forms

LoopKey: TypeAlias = tuple[CodeType, int]  # A code object and a pc in it.
CallHook: TypeAlias = Callable[[object], object]
Widen: TypeAlias = Callable[[Variable], Variable]
Widening: TypeAlias = Mapping[tuple[Hashable, Hashable], Widen]  # By the owner and the key of each slot that changes.

_REMEMBERED_VALUES = 4


@dataclass
class SpeculationLog:
    """The choices that failed in earlier attempts at one translation. An attempt adds to it and raises `Restart`."""

    precise: bool = False  # Whether any floating-point operation may raise.
    unrolled: set[LoopKey] = field(default_factory=set)
    never_unrolled: set[LoopKey] = field(default_factory=set)
    too_big_to_unroll: set[LoopKey] = field(default_factory=set)
    widenings: dict[Hashable, Widening] = field(default_factory=dict)  # By loop, and by the state it is entered in.
    peeled: set[Hashable] = field(default_factory=set)  # Likewise.
    may_guess: bool = True  # Whether a loop's first pass may assume that what it assigns changes.
    stepped: set[LoopKey] = field(default_factory=set)  # Loops over containers, whose items CPython hands out.
    rolled: set[LoopKey] = field(default_factory=set)  # Loops over tables of numbers that are too big to unroll.
    certain_breaks: dict[int, GraphBreak] = field(default_factory=dict)  # By the root frame's pc.
    raised_for_real: set[LoopKey] = field(default_factory=set)  # Instructions whose handlers cannot be traced.
    paused_at: set[LoopKey] = field(default_factory=set)  # Where `psdb.breakpoint` has already stopped.
    keeps_dead_locals: bool = False  # Whether some break reads locals that the code itself never reads again.
    recursive: dict[CodeType, bool] = field(default_factory=dict)  # Whether to guard the function's branches.
    subroutines: dict[CodeType, bool] = field(default_factory=dict)  # Whether the function can be one.
    endless: set[CodeType] = field(default_factory=set)  # Those of them that cannot be inlined instead.
    varying: set[tuple[CodeType, int]] = field(default_factory=set)  # The parameters that differ between its calls.
    effectful: set[CodeType] = field(default_factory=set)  # The subroutines that have effects.
    real_origins: set[Hashable] = field(default_factory=set)  # Where objects are made that are real from the start.
    real_in_loops: dict[LoopKey, set[Hashable]] = field(default_factory=dict)  # The origins of what each needs real.
    read_in_place: set[Tracker] = field(default_factory=set)  # Short lists that are too costly to unroll over.
    simulated: set[Hashable] = field(default_factory=set)  # The containers that served worse as real ones.
    real_iterations: set[Hashable] = field(default_factory=set)  # Where iteration starts over what then changes.
    real_generators: set[CodeType] = field(default_factory=set)  # Generators that only CPython can finalise.
    real_stand_ins: set[type] = field(default_factory=set)  # Built-in iterators that may be used after their errors.
    calls_derivatives: bool = False  # Whether derivatives are left to translations of their own.
    enters_generators: bool = False  # Whether an exit may leave a generator between two of its `yield`s.


@dataclass
class Profile:
    """What the earlier translations of one site saw, and the options that they were made with."""

    dynamic: bool | None = None
    may_break: bool = True  # Whether a break may be chosen merely to spare compile time.
    is_derivative: bool = False  # Whether the site is that of a derivative which plain Python has called.
    optimistic: bool = True  # Whether guards may be added merely to get simpler code.
    ends_with_loops: bool = False  # Whether the graph ends where the root frame is outside every loop.
    has_seen_shapes_change: bool = False
    shapes_keep_changing: bool = False
    on_call: CallHook | None = None  # What a generator that escapes calls in place of each callee.
    unrolled: set[LoopKey] = field(default_factory=set)  # Loops in which sizes turned out to be too irregular.
    unfinished: SpeculationLog | None = None  # The log of a trace that ran out of time.
    breaks: dict[int, int] = field(default_factory=dict)  # How many translations ended in a break, by its pc.
    forms: Forms = field(default_factory=Forms)
    may_choose_real: bool = True  # Whether real objects and subroutines may be used where unrolling would do.
    keeps_nans: bool = False  # Whether the code looks a float up, and so can notice which object a NaN is.
    seen: dict[Hashable, set[Hashable]] = field(default_factory=dict)
    declared: dict[Hashable, bool] = field(default_factory=dict)  # Sizes that are known to vary, or not to.

    def changes(self, key: Hashable, value: Hashable) -> int:
        """Record an input's value, and give how many others it has had, counting only the first few."""
        values = self.seen.setdefault(key, set())
        if len(values) < _REMEMBERED_VALUES:
            values.add(value)
        return len(values) - 1

    def varies(self, key: Hashable, value: Hashable) -> bool:
        """Whether an int or a size should be a symbol, and not a constant."""
        if key in self.declared:
            return self.declared[key]
        return self.changes(key, value) > 0 if self.dynamic is None else self.dynamic
