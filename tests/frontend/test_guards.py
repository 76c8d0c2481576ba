"""Whatever a translation assumed is checked on the next call, and ordinary change needs few translations."""

import collections
import gc
import inspect
import itertools
import sys
import types
import warnings
from types import FunctionType

import numpy as np
import pytest

import sot
from sot.variables import limits
from tests.frontend.differential import BACKENDS, Box, agree, vector

GAIN = 2


def check_across(function, changes, *args, backend="numpy"):
    translated = sot.symbolic_translate(function, backend=backend, fullgraph=True)
    results = []
    for change in [lambda: None, *changes]:
        change()
        results.append(repr(function(*args)))
        assert [repr(translated(*args)) for _ in range(3)] == [results[-1]] * 3
    assert len(set(results)) == len(results), "a change made no difference, so it tests nothing"


@BACKENDS
def test_array_properties(backend):
    base = np.arange(24.0).reshape(4, 6)
    frozen = base.copy()
    frozen.flags.writeable = False
    arrays = [base, base.astype("f4"), base.astype(int), base.T, base[::2, ::-1], base[:0], base[0], np.array(2.0)]
    translated = sot.symbolic_translate(lambda x: x * 2 + 1, backend=backend, fullgraph=True)
    for x in [*arrays, frozen] * 2:
        np.testing.assert_array_equal(translated(x), x * 2 + 1, strict=True)


def test_scalar_types():
    calls = [(np.ones(2, "f4"), value) for value in (1, 1.0, True, np.float64(1), 1j, -0.0, 0.0, 2**70)]
    agree(lambda x, value: (x * value, value, str(value)), *calls)


def test_globals_builtins_and_helpers(monkeypatch):
    def helper(x, offset=1, *, power=1):
        return (x + offset) ** power

    def other(x, offset=1, *, power=1):
        return (x - offset) ** power

    changes = [
        lambda: monkeypatch.setitem(globals(), "GAIN", 3),
        lambda: monkeypatch.setitem(globals(), "len", lambda x: 10),
        lambda: setattr(helper, "__defaults__", (5,)),
        lambda: helper.__kwdefaults__.update(power=2),
        lambda: setattr(helper, "__code__", other.__code__),
        lambda: monkeypatch.setattr(np, "tanh", np.cos),
    ]
    check_across(lambda x: np.tanh(helper(x) / 99) * GAIN * len(x), changes, np.arange(3.0))


def test_attributes_and_classes():
    class Base:
        bias = 1

        def apply(self, x):
            return x + self.bias

    class Other(Base):
        def apply(self, x):
            return x * 100

    class Model(Base):
        pass

    model = Model()
    changes = [
        lambda: setattr(Base, "bias", 2),
        lambda: setattr(Model, "bias", 3),
        lambda: setattr(model, "bias", 4),
        lambda: setattr(Model, "bias", property(lambda self: 5)),
        lambda: setattr(Model, "__bases__", (Other,)),
        lambda: setattr(model, "apply", lambda x: -x),
    ]
    check_across(lambda m, x: m.apply(x), changes, model, np.arange(3.0))


def test_containers_and_cells():
    weights, scale = {"layers": [np.ones(2)], "mode": "a"}, 1

    def rescale():
        nonlocal scale
        scale = 7

    changes = [
        lambda: weights["layers"].append(np.ones(2)),
        lambda: weights["layers"].__setitem__(0, np.full(2, 4.0)),
        lambda: weights.update(mode="b"),
        lambda: weights.update(bias=1),
        lambda: weights.update(layers=weights.pop("layers")),
        rescale,
    ]
    check_across(lambda w: (sum(w["layers"]) * scale, w["mode"] == "a", w.get("bias"), list(w)), changes, weights)


def test_guards_run_no_user_code():
    log = []

    class Watchful:
        def __eq__(self, other):
            log.append("eq")

        def __getattribute__(self, name):
            log.append(name)
            return 1

    translated = sot.symbolic_translate(lambda box, key: box.value if key == "a" else 0, backend="numpy")
    assert translated(Box(1), "a") == translated(Box(1), "a") == 1
    assert translated(Watchful(), "a") == 1
    assert log == ["value"]


def look_up_several(table):
    return 1 in table, 0 in table, "" in table


def add_again_and_again(table):
    for _ in range(3):
        table.add(1)


@pytest.mark.parametrize(
    ("use", "make"),
    [
        *itertools.product([lambda table: 1 in table, look_up_several], [dict.fromkeys, set]),
        (lambda table: len([*table.values()]), collections.OrderedDict.fromkeys),
        (add_again_and_again, set),
    ],
)
def test_a_key_that_collides_is_asked_as_python_asks_it(use, make):
    asked = []

    class Colliding:
        def __init__(self, code):
            self.code = code

        def __hash__(self):
            return self.code

        def __eq__(self, other):
            asked.append(other)
            return False

    def observed(function, keys):
        table = make(keys)
        asked.clear()
        return function(table), list(map(id, asked))

    translated = sot.symbolic_translate(use, backend="numpy")
    for keys in [5], [Colliding(0), Colliding(1), Colliding(1)], [1], [Colliding(1), 1]:
        assert observed(translated, keys) == observed(use, keys)
    assert sot.stats(translated).translations


@BACKENDS
def test_changing_numbers_and_sizes_settle(backend):
    def step(x, rate, count):
        return x[: len(x) // 2] * rate + count

    agree(step, *[(vector(4), n / 7, 1) for n in range(9)], backend=backend, translations=1)
    agree(step, *[(vector(n), 0.5, n) for n in (5, 9, 2, 1, 0, 30, 31)], backend=backend, translations=3)


@pytest.mark.parametrize(("dynamic", "expected"), [(None, 2), (True, 1), (False, 4)])
def test_dynamic(dynamic, expected):
    translated = sot.symbolic_translate(lambda x: x + 1, dynamic=dynamic, backend="numpy")
    assert [len(translated(vector(n))) for n in (2, 3, 4, 5)] == [2, 3, 4, 5]
    assert sot.stats(translated).translations == expected


def test_new_instances_and_closures_reuse_a_translation():
    def make(k):
        return lambda x: x * k

    translated = sot.symbolic_translate(lambda box, f: f(box.value), backend="numpy")
    assert [translated(Box(np.ones(1)), make(float(k))) for k in range(40)] == list(range(40))
    assert sot.stats(translated).translations == 1


def test_redefined_helper_stays_compiled():
    module = types.ModuleType("notebook")
    exec("def caller(x): return helper(x), in_sot()", vars(module))
    module.in_sot = sot.psdb.in_sot
    translated = sot.symbolic_translate(module.caller, backend="numpy")
    for n in range(100):
        exec(f"def helper(x): return x + {n}", vars(module))
        assert translated(np.zeros(1)) == (n, True)


def test_translation_limit_warns_once_and_runs_plain():
    translated = sot.symbolic_translate(lambda x: x.sum(), backend="numpy")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert all(translated(np.ones((1,) * rank)) == 1 for rank in range(25))
    assert len(caught) == 1 and "translated 16 times" in str(caught[0].message)
    assert (sot.stats(translated).translations, sot.stats(translated).fallbacks) == (limits.TRANSLATIONS, 1)


def test_limits_end_in_plain_python():
    def nest(depth):
        def inner(x):
            return below(x) + 1

        below = nest(depth - 1) if depth else abs
        return FunctionType(inner.__code__.replace(co_name=f"level{depth}"), globals(), closure=inner.__closure__)

    report = sot.explain(nest(limits.INLINE_DEPTH + 5), -1.0)
    assert report.result == limits.INLINE_DEPTH + 7 and "limit" in [each.kind for each in report.breaks]
    report = sot.explain(lambda items: [item.real for item in items][-1], (1j,) * 100_000)
    assert report.result == 0 and "limit" in [each.kind for each in report.breaks]


def test_fault_falls_back_unless_strict(monkeypatch):
    monkeypatch.setattr("sot.variables.semantics.bridge.call", lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sot.symbolic_translate(lambda x: x + 1)(np.ones(1))
    monkeypatch.setenv("SOT_STRICT", "0")
    report = sot.explain(lambda x: x + 1, np.ones(1))
    assert report.result == 2 and report.breaks[0].kind == "internal fault"


def test_decorated_function_looks_like_the_original():
    def area(width: float, height: float = 1.0) -> float:
        """Of a rectangle."""
        return width * height

    translated = sot.symbolic_translate(area)
    assert (translated.__name__, translated.__doc__) == ("area", "Of a rectangle.")
    assert inspect.signature(translated) == inspect.signature(area)
    assert translated(height=2.0, width=3.0) == 6
    with pytest.raises(TypeError, match="area.. missing 1 required"):  # noqa: RUF043
        translated()
    sot.reset()
    assert sot.stats(translated).calls == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "gpu"}, "backend='gpu'.*'native', 'numpy'"),
        ({"full": True}, "'full'.*fullgraph"),
        ({"dynamic": 1}, "None"),
    ],
)
def test_wrong_option_names_itself(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sot.symbolic_translate(**options)


def test_custom_backend_gets_the_graph():
    seen = []

    def backend(graph):
        seen.append([(node.op, node.filename) for node in graph.nodes])
        return graph

    assert sot.symbolic_translate(lambda x: np.exp(x), backend=backend)(np.zeros(1)) == 1
    assert seen == [[("exp", __file__)]]


def test_disable(monkeypatch):
    probe = sot.symbolic_translate(lambda: sot.psdb.in_sot())
    assert probe() and probe() and probe()
    with sot.disable():
        assert not probe()
    hidden = sot.disable(lambda: sot.psdb.in_sot())
    assert not sot.symbolic_translate(lambda: hidden())()
    monkeypatch.setenv("SOT_DISABLE", "1")
    assert not sot.symbolic_translate(lambda: sot.psdb.in_sot())()


def test_a_decorated_function_calls_itself_without_the_driver():
    @sot.symbolic_translate
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert fibonacci(21) == fibonacci(21) == 10946
    assert (sot.stats(fibonacci).calls, sot.stats(fibonacci).fallbacks) == (2, 0)


def test_huge_function_runs_plain():
    namespace = {}
    exec("def f(v0):\n" + "".join(f"    v{n + 1} = v{n} + 1\n" for n in range(600)) + "    return v600", namespace)
    report = sot.explain(namespace["f"], 0)
    assert report.result == 600 and "512 variables" in report.breaks[0].reason


@pytest.mark.parametrize("name_of", [lambda key: key, id])
def test_a_key_without_weak_references_is_not_kept(name_of):
    class Slotted:
        __slots__ = ()

    def mark(table, key):
        table[name_of(key)] = 1

    translated, table, key = sot.symbolic_translate(mark, backend="numpy", fullgraph=True), {}, Slotted()
    before = sys.getrefcount(key)
    translated(table, key)
    assert table.pop(name_of(key)) == 1
    gc.collect()
    assert sys.getrefcount(key) == before
