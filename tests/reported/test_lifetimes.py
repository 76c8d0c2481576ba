"""Reference counting alone frees what a call was given and what it made, however the call ended."""

import contextlib
import gc
import types
import weakref

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS
from tests.production import processes
from tests.reported.stories import retell, story


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


class Holder:
    def __init__(self, x):
        self.x = x

    def doubled(self):
        return self.x * 2


def gives_a_view(x):
    return (x + 1)[1:], x[::2]


def loops(x):
    kept = []
    while len(x) > 20:
        x = x[1:] * 2
        kept.append(x)
    return kept


def calls_out(x):
    return [np.sort(x), np.linalg.qr(x.reshape(-1, 2))[0]]


def breaks(x):
    y = x + 1
    sot.psdb.breakgraph()
    return [y * x]


def breaks_in_a_callee_in_a_loop(x):
    for value in x:
        if value == 7:
            (x,) = breaks(x)
    return [x]


def leaves_by_a_side_exit(x):
    y = x + 1
    return [y * float(int(y[-1]) ** 30)]


def raises(x):
    y = x + 1
    return [y[int(y[-1])]]


def raises_in_a_call_out(x):
    return [np.linalg.inv(np.outer(x, x * 0))]


def raises_after_a_break(x):
    return raises(breaks(x)[0])


def catches(x):
    try:
        return raises(x)
    except IndexError:
        return [x * 2]


def makes_a_closure_and_a_generator(x):
    def scaled(k):
        return x * k

    return list(scaled(k) for k in (1, 2))  # noqa: C400


def meets_a_masked_array(x):
    return [(np.ma.array(x) * 2).filled()]


def makes_an_object(x):
    return [Holder(x + 1).doubled()]


WAYS = [
    gives_a_view,
    loops,
    calls_out,
    leaves_by_a_side_exit,
    raises,
    raises_in_a_call_out,
    catches,
    makes_a_closure_and_a_generator,
    makes_an_object,
]
BROKEN_WAYS = [breaks, breaks_in_a_callee_in_a_loop, raises_after_a_break, meets_a_masked_array]


@BACKENDS
@pytest.mark.parametrize("way", WAYS + BROKEN_WAYS)
def test_arguments_and_results(way, backend):
    retell(lambda decorate: what_survives(decorate(way)), backend, may_break=way in BROKEN_WAYS)


def what_survives(way):
    survivors = []
    for size in (24, 24, 24, 26):
        x = np.arange(float(size))
        watchers = [weakref.ref(x)]
        with contextlib.suppress(IndexError, np.linalg.LinAlgError):
            watchers += map(weakref.ref, way(x))
        del x
        survivors.append([watcher() is not None for watcher in watchers])
    return survivors


def test_a_function_that_is_refused():
    names = [f"v{n}" for n in range(600)]
    namespace = {}
    exec(f"def crowded(x):\n    {' = '.join(names)} = x + 1\n    return [v0]", namespace)
    crowded = sot.symbolic_translate(namespace["crowded"])
    assert what_survives(crowded) == what_survives(namespace["crowded"])
    assert sot.stats(crowded).fallbacks


def test_a_break_that_is_an_error():
    strict, x = sot.symbolic_translate(breaks, fullgraph=True), np.ones(3)
    watcher = weakref.ref(x)
    try:
        strict(x)
    except sot.BreakGraphError:
        del x
    assert watcher() is None


FIRST_CALL = """
    import gc, weakref

    @sot.symbolic_translate(fullgraph=True)
    def halve(x):
        while x.sum() > 1:
            x = np.exp(x @ x.T * 0) * np.linalg.norm(x) / 100
        return x

    gc.disable()
    x = np.ones((9, 9))
    watchers = weakref.ref(x), weakref.ref(halve(x))
    del x
    print(*[watcher() is None for watcher in watchers])
"""


def test_the_call_that_loads_the_compiler(tmp_path):
    for cache in ("", tmp_path / "cache", tmp_path / "cache"):  # Off, cold and warm.
        assert processes.run(tmp_path, FIRST_CALL, SOT_CACHE_DIR=cache)[0] == "True True\n"


WRAPPINGS = {
    "self": (Holder, Holder.doubled),
    "bound method": (lambda x: Holder(x).doubled, lambda method: method()),
    "closure": (lambda x: lambda: x, lambda get: get() * 2),
    "default": (lambda x: lambda x=x: x, lambda get: get() * 2),
    "nest": (lambda x: {"layers": [(x,)]}, lambda nest: nest["layers"][0][0] * 2),
    "base": (lambda x: x[1:], lambda view: view * 2),
    "iterator": (lambda x: iter([x]), lambda items: next(items) * 2),
    "wrapper": (sot.TensorWrapper, lambda wrapper: wrapper * 2),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_an_array_inside_an_argument(wrapping):
    wrap, use = WRAPPINGS[wrapping]
    retell(lambda decorate: whether_it_survives(wrap, decorate(use)), may_break=wrapping == "iterator")


def whether_it_survives(wrap, use):
    survivors = []
    for _ in range(3):
        x = np.ones(5)
        watcher = weakref.ref(x)
        use(wrap(x))
        del x
        survivors.append(watcher() is not None)
    return survivors


@story()
def test_state_that_is_replaced(decorate):
    model, survivors = types.SimpleNamespace(weights=np.ones(4)), []

    @decorate
    def step():
        model.weights = model.weights * 0.5

    for _ in range(4):
        watcher = weakref.ref(model.weights)
        step()
        survivors.append(watcher() is not None)
    return survivors


@story()
def test_a_buffer_is_released_so_that_it_can_be_resized(decorate):
    total, data = decorate(lambda x: x.sum()), bytearray(b"ab")
    for _ in range(4):
        data.append(int(total(np.frombuffer(data, np.uint8))) % 256)
    return data
