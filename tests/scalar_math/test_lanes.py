"""Moves between lanes, and the emitter's promises about flags and code size."""

import numpy as np
import pytest

from sot.backends.native import jit
from sot.backends.native.assembler import Module
from sot.backends.native.lanes import Flags
from sot.ops import scalar_math
from tests.scalar_math.harness import Loop, compiled, identical, special_values


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "c16"])
def test_lanes_move(dtype):
    def emit(x):
        lanes = x.lanes
        rolled = lanes.pack([lanes.extract(x, (i + 1) % 4) for i in range(4)])
        return lanes.shuffle(x, rolled, [3, 2, 4, 5]), lanes.splat(lanes.shuffle(x, x, [2]))

    x = np.array([0, 1, 2, 0, 4, 0, 0, 7]).astype(dtype).reshape(2, 4)
    (loop,) = compiled([Loop(emit, [dtype])])
    (picked, spread), _ = loop(x.ravel())
    assert picked.tolist() == x[:, [3, 2, 1, 2]].ravel().tolist()
    assert spread.tolist() == np.repeat(x[:, 2], 4).tolist()


def test_any_byte_that_is_not_zero_loads_as_true():
    (loop,) = compiled([Loop(lambda x: scalar_math.cast(x, np.int8), ["?"])])
    assert loop(np.array([0, 1, 2, 255], np.uint8).view("?"))[0][0].tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("opt", list(jit.Opt), ids=lambda opt: opt.name)
def test_every_lane_count_and_mode_gives_the_same_bits(opt):
    def emit(x):
        return scalar_math.apply(np.sin, [scalar_math.apply(np.exp, [x])])

    shapes = [(1, Flags.IGNORED), (2, Flags.WATCHED), (8, Flags.GUARDED), (32, Flags.WATCHED)]
    first, *others = compiled((Loop(emit, ["f4"], *shape) for shape in shapes), opt)
    x = np.append(special_values("f4"), np.linspace(-110, 90, 999))
    assert all(identical(loop(x)[0][0], first(x)[0][0]).all() for loop in others)


def test_guarded_division_is_not_speculated():
    def emit(x):
        return x.lanes.branch(x.eq(0), lambda: x, lambda: scalar_math.apply(np.reciprocal, [x]))

    (loop,) = compiled([Loop(emit, ["f8"], 1, Flags.GUARDED)])
    (result,), flags = loop([0.0, 4.0])
    assert (result.tolist(), flags.any()) == ([0.0, 0.25], False)


def test_a_large_body_is_emitted_once():
    def size(uses):
        def emit(x):
            for _ in range(uses):
                x = scalar_math.apply(np.tanh, [x])
            return x

        module = Module()
        Loop(emit, ["f8"]).build(module, "loop")
        return str(module).count("\n")

    assert size(6) - size(1) == 5
