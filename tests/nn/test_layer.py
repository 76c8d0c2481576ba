"""Registration, modes, checkpoints, hooks and containers, with no tracing."""

import copy
import pickle

import numpy as np
import pytest

from sot import nn
from tests.nn.checks import noise


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.gain = np.ones(3, np.float32)
        self.steps = nn.Buffer(np.zeros((), np.int64))
        self.register_buffer("table", np.arange(3.0), persistent=False)
        self._scratch = np.zeros(3)
        self.body = nn.Sequential(nn.Linear(2, 3), nn.ReLU())

    def forward(self, x):
        return self.body(x) * self.gain


def test_assignment_registers():
    net = Net()
    assert [key for key, _ in net.named_parameters()] == ["gain", "body.0.weight", "body.0.bias"]
    assert [key for key, _ in net.named_buffers()] == ["steps", "table"]
    assert list(net.state_dict()) == ["gain", "steps", "body.0.weight", "body.0.bias"]
    net.steps, net.body = net.steps.copy(), None
    del net.gain
    assert (list(net.parameters()), list(net.state_dict())) == ([], ["steps"])


def test_a_tied_weight_is_one_parameter_and_stays_tied():
    model = nn.Sequential(nn.Embedding(4, 2), nn.Linear(2, 4, bias=False))
    model[1].weight = model[0].weight
    assert [key for key, _ in model.named_parameters()] == ["0.weight"]
    model.load_state_dict({"0.weight": np.ones((4, 2)), "1.weight": np.ones((4, 2))})
    assert model[1].weight is model[0].weight and model[0].weight.dtype == np.float32 and model[0].weight.all()


def test_modes_reach_every_sublayer():
    net = Net()
    assert net.eval() is net and not any(layer.training for _, layer in net.named_layers())
    assert all(layer.training for _, layer in net.train().named_layers())


def test_a_wrong_checkpoint_lists_every_fault_and_changes_nothing():
    net = Net()
    before = copy.deepcopy(net.state_dict())
    wrong = {"gain": np.full(3, 7.0), "steps": np.array(0.5), "body.0.weight": np.zeros((2, 3)), "extra": np.zeros(1)}
    with pytest.raises(nn.CheckpointError) as caught:
        net.load_state_dict(wrong)
    lines = [line.strip() for line in str(caught.value).splitlines()[1:]]
    assert lines[:2] == ["missing keys: body.0.bias", "unexpected keys: extra"]
    assert lines[2] == "misshapen keys: body.0.weight (the checkpoint has (2, 3), the model (3, 2))"
    assert lines[3].startswith("unusable keys: steps (")
    np.testing.assert_equal(net.state_dict(), before)


def test_a_lenient_load_reports_and_a_checkpoint_may_swap_the_models_own_arrays():
    norm = nn.LayerNorm(2)
    assert norm.load_state_dict({"weight": norm.bias, "bias": norm.weight, "x": 1}, strict=False) == ([], ["x"])
    assert (norm.weight.tolist(), norm.bias.tolist()) == ([0, 0], [1, 1])


def test_a_checkpoint_may_leave_out_the_count_of_batches():
    model = nn.Sequential(nn.BatchNorm2d(2))
    model(noise(2, 2, 3, 3))
    old = {key: array + 1 for key, array in model.state_dict().items() if key != "0.num_batches_tracked"}
    assert model.load_state_dict(old) == ([], []) and model[0].num_batches_tracked == 1
    assert model[0].weight.tolist() == [2, 2]
    model.load_state_dict(old | {"0.num_batches_tracked": np.array([5])})
    assert model[0].num_batches_tracked == 5


def test_only_a_hook_that_asks_runs_after_an_error():
    layer, seen = nn.Linear(2, 1), []
    layer.register_forward_hook(lambda *_: seen.append("plain"))
    layer.register_forward_hook(lambda _, inputs, output: seen.append(output), always_call=True)
    with pytest.raises(ValueError, match="2 features"):
        layer(noise(3))
    assert seen == [None]


def test_hooks_replace_inputs_and_output_until_removed():
    layer, x, seen = nn.ReLU(), np.array([-1.0, 2.0]), []
    first = layer.register_forward_pre_hook(lambda _, inputs: -inputs[0])
    layer.register_forward_pre_hook(lambda owner, inputs: seen.append((owner, inputs[0].tolist())))
    with layer.register_forward_post_hook(lambda _, inputs, output: output + inputs[0]):
        assert layer(x).tolist() == [2, -2]
    first.remove()
    first.remove()
    assert layer(x).tolist() == [0, 2]
    assert seen == [(layer, [1, -2]), (layer, [-1, 2])]
    assert nn.ReLU()._pre_hooks == ()


@pytest.mark.parametrize("make", [nn.LayerList, lambda layers: nn.Sequential(*layers)])
def test_containers_behave_as_lists(make):
    a, b, c, d = layers = [nn.ReLU(), nn.Linear(1, 1), nn.GELU(), nn.SiLU()]
    held = make(layers[:3])
    assert (len(held), list(held), held[-1], list(held[::-2]), type(held[1:])) == (3, [a, b, c], c, [c, a], type(held))
    held[0] = d
    del held[-1]
    assert list(held.insert(0, c).append(a).extend([a])) == [c, d, b, a, a]
    assert list(held.state_dict()) == ["2.weight", "2.bias"]
    with pytest.raises(IndexError, match="index 5 is out of range for 5 layers"):
        held[5]
    with pytest.raises(TypeError, match="holds layers, not a builtin_function_or_method"):
        held.append(abs)


def test_a_sequential_of_named_layers():
    model = nn.Sequential({"act": nn.ReLU(), "head": nn.Linear(2, 1)})
    model.head = replacement = nn.Linear(2, 3, bias=False)
    assert model.head is model[1] is replacement and not hasattr(model, "tail")
    assert list(model[1:].append(nn.RMSNorm(3)).state_dict()) == ["head.weight", "1.weight"]
    assert repr(model).splitlines()[2] == "  (head): Linear(in_features=2, out_features=3)"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_is_independent(clone):
    net, x = Net(), noise(4, 2)
    twin = clone(net)
    np.testing.assert_array_equal(twin(x), net(x))
    twin.gain[:] = 0
    assert net.gain.all() and list(twin.state_dict()) == list(net.state_dict())


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: nn.Layer()(1), NotImplementedError, "Layer does not define forward"),
        (lambda: nn.Linear(2.5, 1), TypeError, "in_features must be an integer, not 2.5"),
        (lambda: nn.Linear(2, 1, dtype=int), TypeError, "floating dtype"),
        (lambda: nn.Linear(2, 1)(noise(4, 3)), ValueError, r"2 features .* \(4, 3\)"),
        (lambda: nn.Conv2d(4, 6, 3, groups=4), ValueError, "groups=4 must divide"),
        (lambda: nn.Conv2d(4, 6, 3, 2, "same"), ValueError, "needs a stride of 1"),
        (lambda: nn.Conv2d(4, 6, (1, 2, 3)), ValueError, "kernel_size must be one integer or two"),
        (lambda: nn.Conv2d(4, 6, 3)(noise(1, 3, 5, 5)), ValueError, "4 input channels"),
        (lambda: nn.MaxPool2d(2, padding=2), ValueError, "more than half"),
        (lambda: nn.AvgPool2d(2)(noise(4, 4)), ValueError, r"not the shape \(4, 4\)"),
        (lambda: nn.BatchNorm2d(2)(noise(1, 2, 1, 1)), ValueError, "more than one value"),
        (lambda: nn.LayerNorm(3)(noise(3, 1)), ValueError, r"must end in \(3,\)"),
        (lambda: nn.Embedding(3, 2)(noise(2)), TypeError, "integer indices"),
        (lambda: nn.Dropout(1.5), ValueError, "between 0 and 1"),
        (lambda: nn.GELU("fast"), ValueError, "one of 'none', 'tanh'"),
        (lambda: nn.MultiheadAttention(8, 3), ValueError, "num_heads=3 must divide"),
    ],
)
def test_bad_input_names_its_cause(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()
