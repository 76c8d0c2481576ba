import copy
import functools
import pickle

import numpy as np
import pytest

import sot
from tests.production.processes import ROOT, run


@sot.symbolic_translate(backend="numpy")
def decorated(x, k=2):
    return x * k, sot.psdb.in_sot()


def undecorated(x, k=2):
    return x * k, sot.psdb.in_sot()


class Model:
    def __init__(self):
        self.k = np.full(3, 2.0)

    def __call__(self, x):
        return x * self.k, sot.psdb.in_sot()

    @sot.symbolic_translate(backend="numpy")
    def method(self, x):
        return self(x)

    @staticmethod
    @sot.symbolic_translate(backend="numpy")
    def static(x):
        return undecorated(x)


def translate(target):
    return sot.symbolic_translate(target, backend="numpy")


@pytest.mark.parametrize("pickler", ["pickle", "cloudpickle"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: decorated,
        lambda: Model().method,
        lambda: Model.static,
        lambda: translate(undecorated),
        lambda: translate(Model()),
        lambda: translate(Model().__call__),
        lambda: translate(functools.partial(undecorated, k=2)),
        lambda: functools.partial(decorated, k=2),
    ],
)
def test_a_warm_callable_comes_back_and_is_still_captured(pickler, make):
    function = make()
    for _ in range(3):
        function(np.ones(3))
    for restored in (pickle.loads(pytest.importorskip(pickler).dumps(function)), copy.deepcopy(function)):
        np.testing.assert_equal(restored(np.ones(3)), (np.full(3, 2.0), True))


def test_a_function_with_a_name_is_pickled_by_it():
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_options_travel():
    restored = pickle.loads(pickle.dumps(sot.symbolic_translate(print, fullgraph=True)))
    with pytest.raises(sot.BreakGraphError):
        restored("text")


def test_a_lambda_fails_as_a_plain_one_does():
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(translate(lambda x: x))


def test_cloudpickle_takes_a_scripts_functions_to_another_process(tmp_path):
    pytest.importorskip("cloudpickle")
    sender = """
    import cloudpickle
    translate = sot.symbolic_translate(backend="numpy")
    OFFSET = 10

    @translate
    def power(x, n):
        return x + OFFSET if n == 0 else x * power(x, n - 1)

    class Layer:
        @translate
        def apply(self, x):
            return power(x, 1), sot.psdb.in_sot()

    def make(k):
        return translate(lambda x: (x * k, sot.psdb.in_sot()))

    power(np.ones(1), 2)
    with open("sent", "wb") as file:
        cloudpickle.dump((power, Layer(), make(3)), file)
    """
    receiver = """
    import pickle
    with open("sent", "rb") as file:
        power, layer, triple = pickle.load(file)
    x = np.full(1, 2)
    print(power(x, 2), *layer.apply(x), *triple(x), sot.stats(power).translations)
    """
    run(tmp_path, sender)
    assert run(tmp_path, receiver)[0] == "[48] [24] True [6] True 1\n"


def test_the_dask_example_compiles_in_its_workers_which_share_the_cache(tmp_path):
    pytest.importorskip("distributed")
    source, cache = (ROOT / "examples/dask_cluster.py").read_text(), tmp_path / "cache"
    out, _ = run(tmp_path, source, prelude="", SOT_CACHE_DIR=cache, SOT_PROFILE=tmp_path / "trace.json")
    assert out.splitlines() == [
        "16 chunks on 2 worker processes",
        "area of the set: about 1.57",
        "same answer as plain Python on a sample: True",
    ]
    traces = "".join(path.read_text() for path in tmp_path.glob("trace.*.json"))
    assert '"backend": "native"' in traces and '"backend": "numpy"' not in traces  # Dask may repeat a task
    assert list(cache.glob("*.sot")) and not (tmp_path / "trace.json").exists()
