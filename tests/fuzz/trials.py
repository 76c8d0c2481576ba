"""A program with a sequence of calls, and the comparison of a decorated run with a plain one."""

import array as arrays
import collections
import contextlib
import dataclasses
import dis
import functools
import gc
import inspect
import io
import random
import sys
import traceback
import types
import warnings
import zlib

import numpy as np

import sot
from tests.fuzz import world
from tests.fuzz.formulas import FormulaWriter
from tests.fuzz.grammar import PRELUDE, Writer
from tests.fuzz.kernels import KernelWriter
from tests.fuzz.structures import StatementWriter, StructureWriter
from tests.ops.harness import bits_of, kind_of, moving_strides
from tests.ops.samples import SPECIALS, Sample, laid_out

FILENAME = "<fuzz>"
REUSED_BYTES = 256 << 10  # NumPy may write a result over a temporary of this size, which decides its layout.
OPTIONS = {
    "n": (5, 4, 7, 9, 3, 17, 35, 70, 2, 1, 0),
    "m": (3, 2, 5, 4, 1),
    "dtype": ("f8", "f8", "i8", "f4", "i4", "f8", "i1", "u1"),
    "other": (None, None, None, "f8", "i8", "f4"),
    "layout": ("C", "C", "C", "F", "reversed", "strided"),
    "overlap": ("apart", "apart", "apart", "apart", "same", "shifted", "mirrored", "row", "frozen"),
    "k": (2, 3, 0, 1, 5, -2, 40, 2**62),
    "x": (1.5, 2.0, -0.5, 0.0, 3, True, np.float64(2.5), np.float32(1), np.int64(2), float("nan")),
    "gain": (None, 3, 0.5, -1),
    "mode": (True, False),
    "seed": tuple(range(8)),
    "special": (*[None] * len(SPECIALS), *SPECIALS),
    "mix": (None,),
}
STRUCTURE_OPTIONS = {name: choices[:1] for name, choices in OPTIONS.items()} | {
    "n": (20, 35, 70, 17, 5, 2, 0),
    "k": (2, 3, 0, 5, -2, 40),
    "x": (1.5, 2, 3, np.float64(2.5)),
    "seed": OPTIONS["seed"],
    "mix": (None, None, "few", "rare"),
}
WORLD = compile(inspect.getsource(world), world.__file__, "exec")
KERNEL_OPTIONS = {"n": (9, 4, 17, 35, 64, 3), "m": (6, 4, 9, 33, 3), "k": (1, 2, 0, -1, 3), "other": (None,)}
FORMULA_OPTIONS = {
    "n": (5, 2, 3, 17, 35, 70, 1),
    "dtype": ("f8", "f4", "f2", "f8", "?", "i4"),
    "other": (None, None, "f8", "f2", "?"),
    "k": (2, 0, -1),
    "special": (None, "fractions", "fractions", *SPECIALS),
}
KINDS = {
    "program": (Writer, {}),
    "kernel": (KernelWriter, KERNEL_OPTIONS),
    "formula": (FormulaWriter, FORMULA_OPTIONS),
    "structure": (StructureWriter, STRUCTURE_OPTIONS),
    "statement": (StatementWriter, STRUCTURE_OPTIONS),
}


@dataclasses.dataclass(frozen=True)
class Trial:
    """`calls` holds each call's choices from `OPTIONS`, apart from those that are the first.

    A value that nothing uses need not warn, so a missing warning is a fault only if the program `uses_every_value`.
    """

    source: str
    calls: tuple
    dynamic: bool | None = None
    uses_every_value: bool = False

    @staticmethod
    def drawn(random, kind=None):
        kind = kind or ("program", "program", "kernel", "formula", "structure", "structure")[random.randrange(6)]
        writer, options = KINDS[kind][0](random), OPTIONS | KINDS[kind][1]
        source = writer.function()
        if kind == "kernel" and not writer.visits_each_element:  # Enough work for threads, and quick in plain Python.
            options |= {"n": (*options["n"], 700, 1031), "m": (*options["m"], 130, 259)}
        calls = [{name: writer.pick(choices) for name, choices in options.items()}]
        for _ in range(1 + writer.below(3)):
            changed = [
                writer.pick([*OPTIONS, "n", "n", "k", "x", "special", "mix"]) for _ in range(1 + writer.below(3))
            ]
            calls.append(calls[-1] | {name: writer.pick(options[name]) for name in changed})
        unusual = [{name: value for name, value in call.items() if value is not OPTIONS[name][0]} for call in calls]
        return Trial(source, tuple(unusual), writer.pick([None, None, None, True]), kind == "formula")

    def __repr__(self):
        return f'Trial("""\\\n{self.source}""", {self.calls}, {self.dynamic}, {self.uses_every_value})'


def arguments(module, given):
    """Builds a call's arguments, and changes the module's globals as the call asks."""
    call = types.SimpleNamespace(**{name: choices[0] for name, choices in OPTIONS.items()} | given)
    rng = np.random.default_rng(call.seed)

    def array(dtype, *shape):
        if dtype == "?":  # As a mask that another library has made.
            return laid_out(rng.choice(np.array([0, 0, 1, 2, 255], np.uint8), shape).view(bool), call.layout)
        if call.special and np.dtype(dtype).kind == "f":
            sample = Sample(special=call.special if call.special in SPECIALS else None)
            return laid_out(sample.data(rng, shape, dtype), call.layout)
        data = rng.integers(-4, 9, shape) / (2 if np.dtype(dtype).kind == "f" else 1)
        return laid_out((abs(data) if dtype == "u1" else data).astype(dtype), call.layout)

    memory, g = array(call.dtype, call.n + 1), array(call.dtype, call.m, call.n)
    a, apart = memory[1:], array(call.other or call.dtype, call.n)
    b = {"same": a, "shifted": memory[:-1], "mirrored": a[::-1], "row": g[0]}.get(call.overlap, apart)
    b.flags.writeable = call.overlap != "frozen"
    module.GAIN, module.MODE = module.GAIN if call.gain is None else call.gain, call.mode
    np.random.seed(call.seed)
    random.seed(call.seed)
    module.WORLD = module.World(call.n, call.seed, call.mix) if hasattr(module, "World") else None
    return a, b, g, call.k, call.x, module.Box(1, array(call.dtype, call.n)), []


def has_promised_layouts(a, g):
    """Whether the promise covers the memory order of new arrays, for a call with these arguments."""
    return min(len(a), len(g)) > 1 and g.size * np.dtype(float).itemsize < REUSED_BYTES


def described(value, met, with_strides):
    """Plain data that is equal for two values only if they behave alike."""
    each = functools.partial(described, met=met, with_strides=with_strides)
    if isinstance(value, np.ndarray):
        others = [other for other in met[:24] + met[-2:] if isinstance(other, np.ndarray) and value.size]
        relations = [(value is other, np.shares_memory(value, other)) for other in others]
        met.append(value)
        data = value.view(np.uint8) if value.dtype == bool else value
        shown = repr(data.tolist()) if data.size < 200 or data.dtype == object else zlib.crc32(bits_of(data))
        strides = f"strides {moving_strides(value)}" if with_strides else None
        return "array", str(value.dtype), value.shape, value.flags.writeable, strides, shown, relations
    if isinstance(value, list | dict) or type(value).__name__ == "Box":
        if (place := next((n for n, other in enumerate(met[:99]) if other is value), None)) is not None:
            return "met before", place
        met.append(value)
    if isinstance(value, tuple | list):
        return type(value).__name__, list(map(each, value))
    if isinstance(value, dict) or type(value).__name__ == "Box":
        return "mapping", each(list((value if isinstance(value, dict) else vars(value)).items()))
    if isinstance(value, float | np.floating):
        return type(value).__name__, repr(float(value))
    return type(value).__name__, hex(value) if type(value) is int else repr(value)


def structure_of(roots):
    """Every object that they reach, in order, with how many references to it there are. Its parts are their numbers."""
    found, numbers = [roots], {id(roots): 0}

    def named(value):
        if isinstance(value, tuple):
            return type(value).__name__, list(map(named, value))
        if _parts(value) is None:
            return described(value, [], True)
        if id(value) not in numbers:
            numbers[id(value)] = len(found)
            found.append(value)
        return "object", numbers[id(value)]

    contents = [(type(each).__name__, list(map(named, _parts(each)))) for each in found]
    return contents, [sys.getrefcount(each) for each in found[1:]]


def _parts(value):
    if isinstance(value, np.ndarray):
        return [str(value.dtype), value.shape, repr(value.tolist()), getattr(value, "tag", None)]
    if isinstance(value, dict):  # Some keys are hashed by their address, but a dict's order does not depend on that.
        return list(value.items())
    if isinstance(value, set) and "nan" in repr(value):  # A NaN is hashed by its address, and so has no one place.
        return sorted(value, key=repr)
    if isinstance(value, list | set | collections.deque | bytearray | arrays.array):
        return list(value)
    if isinstance(value, np.random.Generator | random.Random):
        return [repr(value.bit_generator.state) if hasattr(value, "bit_generator") else hash(value.getstate()[1:2])]
    if type(value).__module__ != "fuzzed" or isinstance(value, tuple):
        return None
    slots = [(name, getattr(value, name, "unset")) for name in getattr(value, "__slots__", ())]
    return slots + list(getattr(value, "__dict__", {}).items())


def _objects_of(module, result, log):
    """A leak shows in a count of references, or as an instance that nothing reaches."""
    gc.collect()
    contents, references = structure_of([module.WORLD, result, log])
    alive = sum(type(each) in (module.Node, module.Heavy, module.Slotted) for each in gc.get_objects())
    return {"objects": contents, "references": references, "alive": alive, "asked": module.Key.asked}


def _lines(error):
    """The program's lines in a traceback."""
    entry = error.__traceback__
    while entry:
        code, line = entry.tb_frame.f_code, entry.tb_lineno
        if code.co_filename == FILENAME:
            if isinstance(error, UnboundLocalError):
                # Warm CPython 3.11 joins a store to the load after it, and blames the store's line for the load.
                here, *rest = (each for each in dis.get_instructions(code) if each.offset >= entry.tb_lasti)
                line = rest[0].positions.lineno if here.opname == "STORE_FAST" else line
            yield line
        entry = entry.tb_next


def observe(trial, decorate):
    """Yields what each call did, and the warnings that it gave."""
    module = sys.modules["fuzzed"] = types.ModuleType("fuzzed")  # `dataclasses` looks it up.
    with warnings.catch_warnings(action="ignore"):
        if "WORLD" in trial.source:
            exec(WORLD, vars(module))
        exec(compile(PRELUDE + trial.source, FILENAME, "exec"), vars(module))
    function = decorate(module.f)
    for call in trial.calls:
        given, printed, result, raised = arguments(module, call), io.StringIO(), None, None
        with warnings.catch_warnings(record=True, action="always") as caught, contextlib.redirect_stdout(printed):
            try:
                result = function(*given)
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                lines = [line - PRELUDE.count("\n") for line in _lines(error)]
                raised = type(error).__name__, str(error), lines[-1:] or f"{frames[-1].filename}:{frames[-1].lineno}"
        met, with_strides = [], has_promised_layouts(given[0], given[2])
        if module.WORLD:
            seen = _objects_of(module, result, given[-1])
        else:
            state = {"arguments": given, "result": result, "globals": (module.GAIN, module.TABLE)}
            seen = {name: described(value, met, with_strides) for name, value in state.items()}
        effects = {"raised": raised, "printed": printed.getvalue(), "next draw": (np.random.rand(), random.random())}
        yield effects | seen, {kind_of(warning): str(warning.message) for warning in caught}


def _difference(have, want):
    if type(have) is type(want) and isinstance(want, tuple | list) and len(have) == len(want):
        parts = [(n, pair) for n, pair in enumerate(zip(have, want, strict=True)) if pair[0] != pair[1]]
        if isinstance(want[parts[0][0]], tuple | list):
            return f"[{parts[0][0]}]" * isinstance(want, list) + _difference(*parts[0][1])
    return f" {str(have)[:300]}, not {str(want)[:300]}"


@contextlib.contextmanager
def _frozen_heap():
    """So that collecting and counting take in only what the trial makes."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@_frozen_heap()
def fault(trial, backend, decorated=None):
    """How the decorated program differs from the plain one, or None. `decorated` collects the decorated function."""
    decorated = [] if decorated is None else decorated

    def decorate(function):
        decorated.append(sot.symbolic_translate(function, backend=backend, dynamic=trial.dynamic))
        return decorated[-1]

    runs = zip(observe(trial, decorate), observe(trial, lambda function: function), strict=True)
    for number, ((have, warned), (want, expected)) in enumerate(runs):
        for aspect in want:
            if have[aspect] != want[aspect]:
                return f"{aspect}: call {number}{_difference(have[aspect], want[aspect])}"
        if false := [message for kind, message in warned.items() if kind not in expected]:
            return f"warned: call {number} {false}"
        missing = [message for kind, message in expected.items() if kind not in warned]
        if missing and trial.uses_every_value and not want["raised"]:
            return f"silent: call {number} {missing}"
    return None
