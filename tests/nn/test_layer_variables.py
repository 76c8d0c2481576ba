"""What a trace assumes of a layer, and that a change to any of it is seen."""

import numpy as np
import pytest

import sot
from sot import nn
from tests.nn.checks import assert_matches, in_mode, noise, operations, randomised

X = noise(4, 3)


def captured(function):
    return in_mode("numpy", function)


def call(layer, x):
    return layer(x)


def test_new_weights_and_twin_models_need_no_new_translation():
    def build():
        return nn.Sequential(nn.Linear(3, 3), nn.LayerNorm(3), nn.GELU("tanh"))

    run, model = in_mode("native", call), build()
    for change in (
        lambda: None,
        lambda: model.load_state_dict(randomised(build()).state_dict()),
        lambda: setattr(model[0], "weight", noise(3, 3, seed=5)),
    ):
        change()
        assert_matches(run(model, X), model(X))
    twin = build()
    assert_matches(run(twin, X), twin(X))
    assert sot.stats(run).translations == 1


def test_the_training_flag_is_guarded():
    model = nn.Sequential(nn.Dropout(1.0))
    run = captured(model)
    assert not run(X).any()
    model.eval()
    assert run(X) is X
    model[0].train()
    assert not run(X).any()


class Doubled(nn.ReLU):
    def forward(self, x):
        return super().forward(x) * 2


class Shifted(nn.ReLU):
    def __call__(self, x):
        return super().__call__(x) + 1


CHANGES = {
    "member": lambda model: model.__setitem__(1, nn.SiLU()),
    "append": lambda model: model.append(nn.Softmax()),
    "delete": lambda model: model.__delitem__(1),
    "bias": lambda model: setattr(model[0], "bias", None),
    "overridden forward": lambda model: model.__setitem__(1, Doubled()),
    "overridden call": lambda model: model.__setitem__(1, Shifted()),
    "instance forward": lambda model: setattr(model[1], "forward", nn.functional.silu),
    "pre hook": lambda model: model[1].register_forward_pre_hook(lambda _, inputs: (-inputs[0],)),
    "post hook": lambda model: model.register_forward_post_hook(lambda _, inputs, output: output - inputs[0]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_structure_is_seen(change):
    model = randomised(nn.Sequential(nn.Linear(3, 3), nn.ReLU()))
    run = captured(model)
    before = run(X)
    handle = CHANGES[change](model)
    assert_matches(run(X), model(X))
    assert not np.allclose(run(X), before)
    if isinstance(handle, nn.HookHandle):
        handle.remove()
        assert_matches(run(X), before)


@pytest.mark.parametrize(("owner", "name"), [(nn.ReLU, "forward"), (nn.Layer, "__call__"), (nn.functional, "relu")])
def test_a_patched_built_in_is_seen(owner, name, monkeypatch):
    run = captured(nn.ReLU())
    run(X)
    monkeypatch.setattr(owner, name, lambda *args: X + 1)
    assert_matches(sot.symbolic_translate(call, backend="numpy")(nn.ReLU(), X), X + 1)
    assert_matches(run(X), X + 1)


def test_one_of_our_functions_held_as_an_attribute_is_guarded():
    class Gate(nn.Layer):
        def forward(self, x):
            return self.act(x)

    gate = Gate()
    run = captured(gate)
    for gate.act in (nn.functional.relu, nn.functional.silu):
        assert_matches(run(X), gate.act(X))


def test_a_hooks_effects_happen_once_a_call():
    layer, seen = nn.Linear(3, 2), []
    layer.register_forward_post_hook(lambda owner, inputs, output: seen.append((owner, output)))
    run = captured(layer)
    results = [run(X), run(X)]
    assert [owner for owner, _ in seen] == [layer, layer]
    assert all(output is result for (_, output), result in zip(seen, results, strict=True))


def test_hooks_and_modes_may_change_inside_the_function():
    def probe(model, x):
        outputs = []
        handle = model[0].register_forward_post_hook(lambda _, inputs, output: outputs.append(output))
        result = model.eval()(x)
        handle.remove()
        return result, outputs, model(x)

    model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.ReLU())
    results = captured(probe)(model, X)
    assert not model[1].training and model[0]._post_hooks == ()
    assert_matches(results, probe(model, X))


def test_containers_inside_a_function():
    def walk(blocks, model, x):
        for position, block in enumerate(blocks):
            x = block(x) + position
        for block in reversed(blocks[1:]):
            x = block(x)
        return model[:1](blocks[-1](x)) * len(blocks), model.act(x)

    blocks = nn.LayerList(nn.Linear(3, 3) for _ in range(3))
    model, run = nn.Sequential({"head": nn.Linear(3, 2), "act": nn.ReLU()}), captured(walk)
    for _ in range(4):
        assert_matches(run(blocks, model, X), walk(blocks, model, X))
        blocks.append(nn.Linear(3, 3))


def test_an_update_of_the_parameters_is_captured():
    def decay(model):
        for weight in model.parameters():
            weight *= 0.5

    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    run = captured(decay)
    for is_tied in (False, True):
        model[1].weight = model[0].weight if is_tied else model[1].weight
        halves = [weight / 2 for weight in model.parameters()]
        run(model)
        assert_matches(list(model.parameters()), halves)


def test_a_weightless_layer_made_inside_is_traced_and_rebuilt():
    def build_and_call(x):
        model = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.LayerNorm(4, elementwise_affine=False), nn.Softmax(1))
        return model(x), model

    x, run = noise(2, 1, 4, 4), captured(build_and_call)
    (result, model), (_, second) = run(x), run(x)
    assert_matches(result, build_and_call(x)[0])
    assert model is not second and repr(model) == repr(build_and_call(x)[1])
    assert "max_pool2d" in operations(build_and_call, x)


def test_a_layer_with_weights_made_inside_breaks_the_graph():
    def build_and_call(x):
        return nn.Linear(3, 2)(x + 1) * 2

    np.random.seed(0)
    report = sot.explain(build_and_call, X)
    np.random.seed(0)
    assert_matches(report.result, build_and_call(X))
    (cause,) = report.breaks
    assert "a layer with weights" in cause.reason and "outside" in cause.remedy
    assert (cause.filename, cause.lineno) == (__file__, build_and_call.__code__.co_firstlineno + 1)


def test_a_decorated_forward_and_a_layer_that_keeps_state():
    class Running(nn.Layer):
        def __init__(self):
            self.total, self.calls = nn.Buffer(np.zeros(3, np.float32)), 0

        @sot.symbolic_translate(backend="numpy", fullgraph=True)
        def forward(self, x):
            self.total, self.calls = self.total + x.sum(0), self.calls + 1
            return self.total / self.calls

    layer = Running()
    assert_matches([layer(X) for _ in range(4)], [X.sum(0)] * 4)
    assert (layer.calls, list(layer.parameters()), list(layer.state_dict())) == (4, [], ["total"])


def test_a_layers_error_is_the_plain_one():
    with pytest.raises(ValueError, match=r"linear needs 5 features on the last axis, and got the shape \(4, 3\)"):
        sot.symbolic_translate(nn.Linear(5, 2))(X)
