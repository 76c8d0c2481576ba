"""Specs, the checks that they put on calls, and compiling from them."""

import copy
import pickle
from typing import Annotated, NamedTuple

import numpy as np
import pytest

import sot
from sot import InputSpec, nn, static

ROWS = InputSpec([None, 3])
WEIGHT = np.arange(12, dtype=np.float32).reshape(3, 4) / 7


def rows(count, width=3, dtype=np.float32):
    return np.linspace(-1, 1, count * width).astype(dtype).reshape(count, width)


def test_a_spec_normalises_its_shape_and_leaves_the_list_alone():
    shape = [None, -1, np.int64(4)]
    spec = InputSpec(shape, np.int32, "ids")
    assert (spec.shape, spec.dtype, spec.name, spec.stop_gradient) == ((-1, -1, 4), np.int32, "ids", False)
    assert shape == [None, -1, 4]
    assert repr(spec) == "InputSpec(shape=(-1, -1, 4), dtype=int32, name='ids', stop_gradient=False)"
    assert static.InputSpec is InputSpec


def test_equality_has_the_name_and_the_hash_does_not():
    a, b = InputSpec([2], name="a"), InputSpec([2], name="b")
    assert a != b and hash(a) == hash(b)
    assert a == InputSpec((2,), "float32", "a")
    assert a not in (InputSpec([3], name="a"), InputSpec([2], "int8", "a"), InputSpec([2], "f", "a", True), None)


def test_batch_and_unbatch_change_the_spec():
    spec = InputSpec([3])
    assert spec.batch(4).batch([5]).batch((-1,)) is spec and spec.shape == (-1, 5, 4, 3)
    assert spec.unbatch().unbatch().unbatch().unbatch() is spec and spec.shape == ()
    with pytest.raises(ValueError, match="unbatch"):
        spec.unbatch()
    with pytest.raises(ValueError, match="one size"):
        spec.batch([1, 2])
    with pytest.raises(TypeError, match=r"batch size.*1\.5"):
        spec.batch(1.5)


def test_specs_from_values():
    assert InputSpec.from_numpy(rows(2), "x") == InputSpec.from_tensor(rows(2), "x") == InputSpec([2, 3], name="x")
    assert InputSpec.from_tensor(sot.TensorWrapper(rows(2))) == InputSpec([2, 3])
    with static.program_guard(static.Program()):
        ids = static.data("ids", [None, 2], "int64")
    assert InputSpec.from_tensor(ids) == InputSpec(ids.shape, ids.dtype, "ids") == InputSpec([-1, 2], "int64", "ids")
    assert InputSpec.from_tensor(ids, "other").name == "other"
    with pytest.raises(ValueError, match="list"):
        InputSpec.from_tensor([1])


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        (([2, -2],), ValueError, r"shape\[1\].*-2"),
        (([2, 3, "a"],), ValueError, r"shape\[2\].*'a'"),
        (([2.0],), TypeError, r"shape\[0\].*2\.0"),
        (([True],), TypeError, r"shape\[0\].*True"),
        ((4,), TypeError, "shape.*4"),
        (([1], "float33"), TypeError, "dtype.*'float33'"),
        (([1], object), ValueError, "dtype.*object"),
        (([1], "f", 3), TypeError, "name.*3"),
    ],
)
def test_a_bad_spec_is_named(arguments, error, text):
    with pytest.raises(error, match=text):
        InputSpec(*arguments)


MISFITS = [
    (rows(2, 4), ValueError, r"`x` of `double`.*float32 with shape \(-1, 3\).*\(2, 4\)"),
    (rows(1)[0], ValueError, r"`x`.*\(3,\)"),
    (rows(2, dtype=np.float64), TypeError, r"`x`.*float32.*float64"),
    ([[1, 2, 3]], TypeError, "`x`.*list"),
    (None, TypeError, "`x`.*None"),
]


@pytest.mark.parametrize(("value", "error", "text"), MISFITS)
def test_no_route_accepts_a_misfit(value, error, text):
    def double(x):
        return x * 2

    checked = sot.symbolic_translate(double, input_spec=[ROWS], backend="numpy")
    outer = sot.symbolic_translate(lambda x: checked(x), backend="numpy")

    def disabled(x):
        with sot.disable():
            return checked(x)

    routes = [
        *(checked, lambda x: checked(x=x), outer, disabled, sot.symbolic_translate(checked, backend="numpy")),
        *(lambda x: sot.explain(checked, x).result, lambda x: sot.explain(outer, x).result),
    ]
    for route in routes:
        for _ in range(4):  # Cold, and then warm.
            with pytest.raises(error, match=text):
                route(value)
            np.testing.assert_array_equal(route(rows(2)), rows(2) * 2)


def test_a_call_that_fits_is_inlined_whole():
    inner = sot.symbolic_translate(lambda x, y: x + y["b"], input_spec=[ROWS, {"b": InputSpec([3])}])
    outer = sot.symbolic_translate(lambda x: inner(x, y={"b": x[0]}) * 2, fullgraph=True, backend="numpy")
    np.testing.assert_array_equal(outer(rows(2)), (rows(2) + rows(2)[0]) * 2)


def test_nested_specs():
    @sot.symbolic_translate(input_spec=[{"a": ROWS, "rest": [InputSpec([3], name="bias"), (ROWS, "any")]}, int])
    def total(batch, n, scale=2.0):
        return (batch["a"] + batch["rest"][0] + batch["rest"][1][0]) * n * scale

    total.compile()
    before = sot.stats(total).translations
    for count in (1, 2, 9):
        batch = {"a": rows(count), "rest": [rows(1)[0], (rows(count), "any")]}
        np.testing.assert_array_equal(total(batch, count), total.__wrapped__(batch, count))
    assert sot.stats(total).translations == before
    for wrong, error, text in [
        ({"a": rows(1)}, ValueError, r"`batch`.*keys \['a', 'rest'\].*\['a'\]"),
        ([rows(1)], TypeError, "dict"),
        (batch | {"rest": [rows(1)[0]]}, ValueError, r"batch\['rest'\]`.*2 items.*1"),
        (batch | {"rest": [rows(1), (rows(1), 0)]}, ValueError, r"batch\['rest'\]\[0\]` \('bias'\)"),
    ]:
        with pytest.raises(error, match=text):
            total(wrong, 1)
    with pytest.raises(TypeError, match=r"`n`.*int.*float"):
        total(batch, 1.5)


def test_a_bad_input_spec_is_refused_at_once():
    with pytest.raises(TypeError, match="put it in a list"):
        sot.symbolic_translate(input_spec=ROWS)
    with pytest.raises(ValueError, match=r"2 entries.*takes 1"):
        sot.symbolic_translate(lambda x: x, input_spec=[ROWS, ROWS])


def test_changing_a_spec_later_changes_nothing():
    spec = InputSpec([3])
    negated = sot.symbolic_translate(np.negative, input_spec=[spec])
    spec.batch(2)
    for each in (negated, pickle.loads(pickle.dumps(negated)), copy.deepcopy(negated)):
        assert each(rows(1)[0])[0] == 1
        with pytest.raises(ValueError, match="shape"):
            each(rows(2))


def network():
    layers = nn.Linear(3, 8), nn.LayerNorm(8), nn.GELU(), nn.Flatten(), nn.Linear(8, 2), nn.Softmax(dim=-1)
    return nn.Sequential(*layers).eval()


@pytest.mark.parametrize(
    "plain",
    [
        lambda x: np.tanh(x @ WEIGHT).mean(axis=0) + x[1:].sum(),
        lambda x: x.T.reshape(-1) * (2 if len(x) > 40 else 3),
        network(),
    ],
)
def test_no_batch_translates_or_compiles_after_compile(plain, monkeypatch):
    served = sot.symbolic_translate(plain, input_spec=[ROWS]).compile()
    before = sot.stats(served)
    assert before.translations and not before.calls

    def refuse(*args, **kwargs):
        raise AssertionError("machine code was generated")

    monkeypatch.setattr("llvmlite.binding.parse_assembly", refuse)
    for count in range(1, 65):
        np.testing.assert_allclose(served(rows(count)), plain(rows(count)), rtol=1e-4, atol=1e-5)
    after = sot.stats(served)
    assert (after.translations, after.compile_seconds) == (before.translations, before.compile_seconds)
    assert (after.calls, after.breaks, after.fallbacks, after.side_exits) == (64, 0, 0, 0)


def test_compile_has_no_effects(capsys):
    seen, total, rng = [], np.zeros(3, np.float32), np.random.default_rng(0)

    @sot.symbolic_translate(input_spec=[ROWS], backend="numpy")
    def noisy(x):
        seen.append(1)
        total[:] += x.sum(axis=0) + rng.random()
        print("served")

    noisy.compile()
    assert (seen, total.any(), capsys.readouterr().out) == ([], False, "")
    assert rng.random() == np.random.default_rng(0).random()
    with pytest.raises(sot.BreakGraphError):
        sot.symbolic_translate(noisy, fullgraph=True).compile()


def test_compile_warns_of_code_that_cannot_take_its_specs():
    with pytest.warns(RuntimeWarning, match="raises") as caught:
        sot.symbolic_translate(lambda x: x @ WEIGHT.T, input_spec=[ROWS]).compile()
    assert caught[0].filename == __file__


class Pair(NamedTuple):
    left: Annotated[np.ndarray, ROWS]
    gain: float


class Model:
    def __init__(self):
        self.weight = WEIGHT

    @sot.symbolic_translate(input_spec=[ROWS], backend="numpy")
    def specified(self, x):
        return x @ self.weight

    @sot.symbolic_translate(backend="numpy")
    def annotated(self, pair: Pair, x: Annotated[np.ndarray, ROWS], *, steps: int, mask: np.ndarray | None = None):
        return (x + pair.left) @ self.weight * pair.gain * steps


def test_methods_and_annotations():
    model = Model()
    model.specified.compile()
    model.annotated.compile()
    assert model.specified == model.specified != Model().specified
    assert model.specified.__name__ == "specified"
    for count in (1, 5):
        np.testing.assert_array_equal(model.specified(rows(count)), rows(count) @ WEIGHT)
        model.annotated(Pair(rows(count), 0.1 * count), rows(count), steps=count)
    assert sot.stats(model.specified).translations == sot.stats(model.annotated).translations == 1
    for call in (model.specified, sot.symbolic_translate(model.specified), lambda x: Model.specified(model, x)):
        with pytest.raises(ValueError, match="`x` of `specified`"):
            call(rows(1, 2))
    with pytest.raises(ValueError, match="`x` of `specified`"):
        sot.symbolic_translate(lambda bound, x: bound(x))(model.specified, rows(1, 2))
    assert model.annotated(Pair(1, 1), rows(2, dtype=np.float64), steps=1).dtype == np.float64


def test_compile_takes_values_for_what_has_no_spec():
    @sot.symbolic_translate(backend="numpy")
    def project(weights, x: Annotated[np.ndarray, ROWS]):
        return x @ weights["w"]

    with pytest.raises(TypeError, match="`weights` in `project`"):
        project.compile()
    project.compile({"w": WEIGHT})({"w": WEIGHT * 2}, rows(7))
    assert sot.stats(project).translations == 1


def test_the_plain_decorator_ignores_broken_declarations():
    @sot.symbolic_translate
    def broken(x: "NoSuchType"):  # noqa: F821
        return x + 1

    assert broken(1) == 2
