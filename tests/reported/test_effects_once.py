"""State outside the function changes exactly as often as in plain Python, however it is reached or cached."""

import collections
import functools
import itertools
import types

import numpy as np
import pytest

from tests.reported.stories import exact, outcome, share, story

SOURCE = """
import collections, types
import numpy as np

class Base:
    log, count, by_key, seen, totals = [], 0, {}, set(), np.zeros(3)
    recent, tally = collections.deque(maxlen=2), collections.defaultdict(list)
    @classmethod
    def bump(cls): cls.count += 1

class Child(Base): pass

def remember(value, into=[]):
    into.append(value)
    return len(into)

item, alias = Child(), Base.log
remember.calls = 0
registry = types.ModuleType("registry")
registry.log = []

def state():
    own = [{k: v for k, v in vars(o).items() if k[0] != "_" and k != "bump"} for o in (Base, Child, item, registry)]
    return own, remember.__defaults__, remember.calls, alias is Base.log
"""

STATEMENTS = [
    "item.log.append(x.sum()); result = len(alias)",
    "type(item).log += [x.max()]",
    "item.log += [x[0]]; result = item.log is Base.log",
    "Base.log = Base.log + [x[0]]; result = len(alias), len(item.log)",
    "Base.count += 1; result = item.count",
    "item.bump(); Base.bump(); result = item.count, Base.count",
    "item.count += 1; result = Base.count",
    "Child.by_key.setdefault('peaks', []).append(x.max())",
    "item.by_key[len(item.by_key)] = x * 2",
    "item.seen.add(len(item.seen))",
    "item.totals += x; result = Base.totals.sum()",
    "item.recent.append(x.min())",
    "item.tally['all'].append(x[1]); result = len(item.tally['never'])",
    "result = remember(x.sum())",
    "remember.calls += 1",
    "registry.log.extend(x[:2])",
    "alias.insert(0, x[0]); del Base.log[2:]",
    "Base.log.append(1); result = x[len(alias)]; Base.log.append(2)",
    "for v in x: Base.log.append(v); Base.count += 1",
    "Base.count += 1; result = int(x[2]) ** 40; Base.count += 1",
]


@pytest.mark.parametrize("statement", share(STATEMENTS))
@story()
def test_shared_state(decorate, statement):
    names = {"__name__": "model"}
    exec(f"{SOURCE}\ndef act(x):\n result = x + 1\n {statement}\n return result", names)
    act = decorate(names["act"])
    return [(outcome(act, np.arange(3.0) + call), exact(names["state"]())) for call in range(5)]


@pytest.mark.parametrize("size", [None, 0, 2])
@story(may_break=True)
def test_a_cache_keeps_its_own_accounts(decorate, size):
    misses = []

    @functools.lru_cache(maxsize=size)
    def ramp(length):
        misses.append(length)
        return np.arange(float(length))

    @decorate
    def shade(x):
        return x * ramp(len(x)) + ramp(1)

    seen = [shade(np.ones(length)) for length in (2, 2, 2, 3, 4, 2)]
    ramp.cache_clear()
    return seen, shade(np.ones(2)), misses, ramp.cache_info()


@story(may_break=True)
def test_a_cached_array_is_one_object(decorate):
    @functools.cache
    def scratch():
        return np.zeros(3)

    @decorate
    def accumulate(x):
        total = scratch()
        total += x
        return total

    return [(accumulate(np.arange(3.0)) is scratch(), scratch().copy()) for _ in range(4)]


@story()
def test_a_cache_written_by_hand(decorate):
    made, misses = {}, collections.Counter()

    def grid(length):
        try:
            return made[length]
        except KeyError:
            misses[length] += 1
            made[length] = np.arange(length) / 4
            return made[length]

    shift = decorate(lambda x: (x + grid(len(x)), grid(len(x))))
    results = [shift(np.ones(length)) for length in (2, 2, 3, 2, 3, 3)]
    return results, [kept is made[len(kept)] for _, kept in results], dict(misses)


@story()
def test_a_cached_property_is_computed_once_for_each_object(decorate):
    computed = []

    class Mesh:
        def __init__(self, points):
            self.points = points

        @functools.cached_property
        def gaps(self):
            computed.append(len(self.points))
            return np.diff(self.points)

    widest = decorate(lambda mesh: mesh.gaps.max() - mesh.gaps.min())
    meshes = [Mesh(np.arange(4.0) ** power) for power in (2, 3)]
    seen = [widest(mesh) for mesh in meshes * 3]
    del meshes[0].gaps
    return seen, widest(meshes[0]), computed


@story(may_break=True)
def test_a_cache_around_the_decorated_function_and_inside_it(decorate):
    runs = []

    def ramp(length):
        runs.append(length)
        return np.arange(length) * 2.0

    outside, inside = functools.cache(decorate(ramp)), decorate(functools.cache(ramp))
    return [(outside(n) is outside(n), inside(n) is inside(n)) for n in (2, 3, 2)], runs


@story(may_break=True)
def test_a_draw_and_an_iterator_advance_once_before_an_error(decorate):
    source = types.SimpleNamespace(rng=np.random.default_rng(5), rows=itertools.cycle([0, 1, 9]))

    @decorate
    def sample(x):
        noise = source.rng.random(3)
        return x[next(source.rows)] + noise

    return [outcome(sample, np.arange(3.0)) for _ in range(7)], source.rng.random()
