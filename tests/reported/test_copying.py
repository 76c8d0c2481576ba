"""What holds a decorated function, or has been through one, pickles and copies as it would without."""

import copy
import pickle

import numpy as np
import pytest

import sot
from tests.reported.stories import exact, story

COPIERS = pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: pickle.loads(pickle.dumps(x, protocol=0))],
    ids=["deepcopy", "pickle", "oldest protocol"],
)


class Filter:
    def __init__(self, decorate):
        self.taps = np.array([1.0, 2.0])
        self.run = decorate(self.apply)

    def apply(self, x):
        self.last = x * self.taps
        return self.last

    class Presets:
        gain = 3

        @classmethod
        @sot.symbolic_translate(fullgraph=True)
        def boost(cls, x):
            return x * cls.gain


@COPIERS
@story()
def test_an_object_that_holds_its_own_decorated_method(decorate, duplicate):
    original, x = Filter(decorate), np.ones(2)
    seen = [original.run(x) for _ in range(3)]
    twin, method = duplicate(original), duplicate(original.run)
    twin.taps *= 10
    original.taps += 1
    return seen, twin.run(x), twin.last, method(x), original.run(x), sorted(vars(twin))


@COPIERS
def test_a_class_method_of_a_nested_class(duplicate):
    assert duplicate(Filter.Presets.boost) == Filter.Presets.boost
    assert duplicate(Filter.Presets.boost)(np.ones(2)).tolist() == [3, 3]
    assert sot.stats(Filter.Presets.boost).translations == 1


@COPIERS
def test_declared_inputs_travel(duplicate):
    negate = duplicate(sot.symbolic_translate(np.negative, input_spec=[sot.InputSpec([None], "int8")]))
    assert negate(np.ones(2, np.int8)).tolist() == [-1, -1] and sot.stats(negate).translations == 1
    with pytest.raises(TypeError, match="int8"):
        negate(np.ones(2))


@COPIERS
@story()
def test_results_outlive_and_leave_the_graph(decorate, duplicate):
    @decorate
    def summarise(x):
        y = x.T * 2
        return {"whole": y, "again": y, "part": y[1:, ::2], "peak": y.max(), "rows": [row + 1 for row in y]}

    twin = duplicate(summarise(np.arange(12.0).reshape(4, 3)))
    return exact(twin), twin["whole"] is twin["again"], twin["whole"].strides, twin["part"].flags.writeable
