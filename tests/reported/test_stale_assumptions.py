"""Something that a warm function reaches is replaced or changed, and the next call has to notice."""

import collections
import dataclasses
import functools
import sys
import types

import numpy as np
import pytest

import sot
from tests.reported.stories import story, thrice

SOURCE = """
import functools, math, types
import numpy as np

def inner(x): return x + 1
def outer(x): return inner(x) * 2
def passing(function):
    @functools.wraps(function)
    def wrapper(x): return function(x) + 0.5
    return wrapper

class Unit:
    factor = 2.0
    def __call__(self, x): return x * self.factor
    def __radd__(self, x): return x + 3
    @staticmethod
    def fixed(x): return x - 1
    @classmethod
    def shared(cls, x): return x * cls.factor
    @property
    def level(self): return 4.0
    __array_ufunc__ = None

class Other(Unit):
    factor = 9.0

unit, wrapped, partial = Unit(), passing(inner), functools.partial(np.clip, a_min=0, a_max=2)
stages, by_name, kind, ufunc = [inner, outer], {"first": inner}, np.float32, np.add
table, axes, cut, zero, flag = np.arange(4.0), (0,), slice(0, 2), 0.0, 1
plugin = types.ModuleType("plugin")
plugin.apply = inner
bound = unit.__call__
def with_default(x, weights=table): return x * weights
"""

CHANGES = {
    "outer(x)": "def inner(x): return x - 7",
    "plugin.apply(x)": "plugin.apply = outer",
    "wrapped(x)": "wrapped.__closure__[0].cell_contents = outer",
    "partial(x)": "partial.keywords['a_max'] = 1",
    "stages[0](x)": "stages.reverse()",
    "[stage(x) for stage in stages]": "stages.append(np.negative)",
    "by_name['first'](x)": "by_name['first'] = np.sqrt",
    "unit(x)": "Unit.__call__ = lambda self, x: -x",
    "x + unit": "Unit.__radd__ = lambda self, x: x + 30",
    "Other.fixed(x)": "Unit.fixed = classmethod(lambda cls, x: x * cls.factor)",
    "unit.shared(x)": "unit.__class__ = Other",
    "x * unit.level": "Unit.level = 6",
    "x * unit.factor": "unit.__dict__ = {'factor': 5.0}",
    "x * getattr(unit, 'extra', 1)": "Unit.__getattr__ = lambda self, name: 8",
    "x * isinstance(unit, Other)": "Other = Unit",
    "bound(x)": "bound = Other().__call__",
    "x.astype(kind)": "kind = np.int8",
    "ufunc.reduce(x)": "ufunc = np.maximum",
    "x * table": "table[1] = 50",
    "x + table": "table.shape = (4, 1)",
    "x - table": "table.dtype = np.int64",
    "x * table[2]": "table[2] = -1",
    "x if table[0] else -x": "table[0] = 1",
    "with_default(x)": "table *= 3",
    "x.sum(axes)": "axes = ()",
    "x[cut]": "cut = slice(0, 2, 2)",
    "np.copysign(x, zero)": "zero = -0.0",
    "(x > 2) + flag": "flag = True",
    "x * math.pi": "math = types.SimpleNamespace(pi=3)",
    "inner(x)": "del inner",
    "abs(x)": "abs = np.negative",
}


@pytest.mark.filterwarnings("ignore:Setting the:DeprecationWarning")
@pytest.mark.parametrize("expression", CHANGES)
@story()
def test_what_is_reached_through_globals(decorate, expression):
    names, x = {"__name__": "model"}, np.arange(1.0, 5.0)
    exec(f"{SOURCE}\ndef use(x): return {expression}", names)
    use = decorate(names["use"])
    before = thrice(use, x)
    exec(CHANGES[expression], names)
    after = thrice(use, x)
    assert before != after
    return before, after


@story()
def test_a_helper_is_swapped_back_and_forth(decorate):
    activation = None

    @decorate
    def layer(x):
        return activation(x - 2)

    seen = []
    for choice in [np.abs, lambda x: x * (x > 0), np.sign] * 2:
        activation = choice
        seen.append(thrice(layer, np.arange(5.0)))
    return seen


@story()
def test_a_new_helper_may_get_a_dead_ones_address(decorate):
    apply, seen = decorate(lambda function, x: function(x)), []
    for symbol in "+-*/":
        seen.append(thrice(apply, eval(f"lambda x: x {symbol} 4"), np.arange(3.0)))
    return seen


@story()
def test_the_function_replaces_its_own_helper(decorate):
    def coarse(x):
        nonlocal step
        step = fine
        return x + 10

    def fine(x):
        return x + 1

    step = coarse
    run = decorate(lambda x: step(step(x)))
    first = thrice(run, np.zeros(2))
    step = coarse
    return first, thrice(run, np.zeros(2))


@story(may_break=True)
def test_a_helper_is_replaced_during_a_break(decorate):
    hooks = types.SimpleNamespace(apply=np.negative)
    choices = collections.deque([np.square, np.sqrt, np.negative])

    @sot.disable
    def rotate():
        choices.rotate()
        hooks.apply = choices[0]

    @decorate
    def run(x):
        y = hooks.apply(x)
        rotate()
        return y, hooks.apply(x)

    return [thrice(run, np.arange(4.0)) for _ in range(3)]


@story()
def test_a_module_imported_inside_is_replaced(decorate, monkeypatch):
    @decorate
    def run(x):
        from site_settings import RATE

        return x * RATE

    seen = []
    for rate in (2, 0.5):
        monkeypatch.setitem(sys.modules, "site_settings", types.ModuleType("site_settings"))
        sys.modules["site_settings"].RATE = rate
        seen.append(thrice(run, np.arange(3)))
    return seen


@story()
def test_a_dispatcher_learns_a_new_type(decorate):
    @functools.singledispatch
    def norm(x):
        return x

    run = decorate(lambda x: norm(x + 1) * 2)
    before = thrice(run, np.arange(3.0))
    norm.register(np.ndarray, lambda x: x / x.max())
    return before, thrice(run, np.arange(3.0))


@story()
def test_settings_that_are_equal_but_not_alike(decorate):
    @dataclasses.dataclass(frozen=True)
    class Settings:
        scale: tuple

    run = decorate(lambda x, settings: x * settings.scale[0])
    return [thrice(run, np.ones(2, bool), Settings((scale,))) for scale in (0, False, 0.0, -0.0, np.float32(0))]
