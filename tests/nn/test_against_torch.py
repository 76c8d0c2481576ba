"""Each layer, plain and captured, against PyTorch's layer of the same name with the same checkpoint."""

import numpy as np
import pytest

import sot
from sot import nn
from tests.nn.checks import MODES, assert_matches, in_mode, noise, randomised, to_torch

torch = pytest.importorskip("torch")

IMAGES = (2, 4, 9, 11)
CASES = [
    ("Linear", (6, 5), {}, (3, 6)),
    ("Linear", (6, 5), {"bias": False}, (2, 3, 6)),
    ("Linear", (6, 5), {}, (6,)),
    ("Conv2d", (4, 10, 3), {"padding": 1}, IMAGES),
    ("Conv2d", (4, 8, (2, 3)), {"stride": (3, 2), "padding": (2, 0), "dilation": (2, 1), "bias": False}, IMAGES),
    ("Conv2d", (4, 4, 3), {"groups": 4, "padding": "same"}, IMAGES[1:]),
    ("Conv2d", (4, 8, (2, 4)), {"padding": "same"}, IMAGES),
    ("Conv2d", (4, 8, 3), {"padding": "valid"}, IMAGES),
    *(("Conv2d", (4, 8, 3), {"padding": 1, "padding_mode": m}, IMAGES) for m in ("reflect", "replicate", "circular")),
    ("BatchNorm2d", (4,), {}, IMAGES),
    ("BatchNorm2d", (4,), {"affine": False, "eps": 0.1}, IMAGES),
    ("BatchNorm2d", (4,), {"track_running_stats": False}, IMAGES),
    ("LayerNorm", (6,), {}, (2, 3, 6)),
    ("LayerNorm", ((3, 6),), {"bias": False, "eps": 0.1}, (2, 3, 6)),
    ("LayerNorm", (6,), {"elementwise_affine": False}, (2, 3, 6)),
    ("RMSNorm", (6,), {}, (2, 3, 6)),
    ("RMSNorm", ([3, 6],), {"eps": 0.1, "elementwise_affine": False}, (2, 3, 6)),
    ("MaxPool2d", (2,), {}, IMAGES[1:]),
    ("MaxPool2d", (3, 2, 1), {}, IMAGES),
    ("MaxPool2d", ((2, 3), (2, 3), 1, 2), {"ceil_mode": True}, IMAGES),
    ("AvgPool2d", (2,), {"ceil_mode": True}, IMAGES),
    ("AvgPool2d", (3, 2, 1), {}, IMAGES),
    ("AvgPool2d", ((2, 4), 3, 1), {"ceil_mode": True, "count_include_pad": False}, IMAGES),
    *(
        (name, (size,), {}, IMAGES)
        for name in ("AdaptiveAvgPool2d", "AdaptiveMaxPool2d")
        for size in (1, (3, None), (2, 3))
    ),
    ("Dropout", (0.5,), {}, (3, 6)),
    ("Flatten", (), {}, IMAGES),
    ("Flatten", (0, -2), {}, IMAGES),
    *((name, (inplace,), {}, (3, 50)) for name in ("ReLU", "SiLU") for inplace in (False, True)),
    *(("GELU", (form,), {}, (3, 50)) for form in ("none", "tanh")),
    *(("Softmax", (dim,), {}, (2, 3, 6)) for dim in (-1, 1)),
]


def twins(name, *args, package=nn, **options):
    ours, theirs = randomised(getattr(package, name)(*args, **options)), getattr(torch.nn, name)(*args, **options)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert [key for key, _ in ours.named_parameters()] == [key for key, _ in theirs.named_parameters()]
    theirs.load_state_dict(to_torch(ours.state_dict()))
    return ours.eval(), theirs.eval()


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "args", "options", "shape"), CASES, ids=str)
def test_layer(name, args, options, shape, mode):
    ours, theirs = twins(name, *args, **options)
    x = noise(*shape) * 3
    tensor = to_torch(x)
    assert_matches(in_mode(mode, ours)(x), theirs(tensor))
    assert_matches(x, tensor)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["GELU", "SiLU"])
def test_activations_are_accurate_in_float64_and_quiet_far_out(name, mode):
    ours, theirs = twins(name)
    x = np.concatenate([np.linspace(-12, 12, 997), [-1e30, -800, 0, 800, 1e30, np.nan]])
    with np.errstate(over="raise", invalid="raise") if mode == "plain" else np.errstate():
        np.testing.assert_allclose(in_mode(mode, ours)(x), theirs(to_torch(x)), rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("momentum", [0.3, None])
def test_batch_norm_in_training_moves_its_statistics(momentum, mode):
    ours, theirs = (layer.train() for layer in twins("BatchNorm2d", 4, momentum=momentum))
    run = in_mode(mode, ours)
    for seed in range(3):
        x = noise(*IMAGES, seed=seed) * 2 + seed
        assert_matches(run(x), theirs(to_torch(x)))
    assert_matches(list(ours.state_dict().values()), list(theirs.state_dict().values()))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("p", [0.0, 0.25, 1.0])
def test_dropout_in_training_scales_what_it_keeps(p, mode):
    x = np.ones((100, 100), np.float32)
    np.random.seed(0)
    ours, theirs = in_mode(mode, nn.Dropout(p))(x), torch.nn.Dropout(p)(to_torch(x)).numpy()
    assert_matches(np.unique(ours), np.unique(theirs))
    assert abs(np.mean(ours == 0) - p) < 0.02
    np.random.seed(0)
    np.testing.assert_array_equal(ours, nn.Dropout(p)(x))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("package", [nn, sot.compat.nn])
def test_embedding(package, mode):
    ours, theirs = twins("Embedding", 7, 3, padding_idx=2, package=package)
    run, ids = in_mode(mode, ours), np.array([[0, 6], [2, 2]])
    assert_matches(run(ids), theirs(to_torch(ids)))
    assert not package.Embedding(7, 3, padding_idx=-5).weight[2].any()
    with pytest.raises(IndexError):
        run(ids + 1)


@pytest.mark.parametrize("mode", MODES)
def test_only_the_compat_embedding_refuses_a_negative_index(mode):
    (ours, theirs), ids = twins("Embedding", 7, 3, package=sot.compat.nn), np.array([1, -1])
    for layer, given in ((in_mode(mode, ours), ids), (theirs, to_torch(ids))):
        with pytest.raises(IndexError):
            layer(given)
    native = nn.Embedding(7, 3)
    assert_matches(in_mode(mode, native)(ids), native.weight[ids])


@pytest.mark.filterwarnings("ignore:Implicit dimension")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 3, 4), IMAGES])
def test_compat_softmax_implies_torchs_dimension(shape, mode):
    ours, theirs = twins("Softmax", package=sot.compat.nn)
    assert_matches(in_mode(mode, ours)(noise(*shape)), theirs(to_torch(noise(*shape))))


CAUSAL = np.triu(np.ones((3, 5), bool), 1)
PADDING = np.array([[False] * 5, [False, False, False, True, True]])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("options", "shapes", "call"),
    [
        ({}, [(3, 2, 8), (5, 2, 8), (5, 2, 8)], {"attn_mask": CAUSAL, "key_padding_mask": PADDING}),
        ({"batch_first": True, "bias": False}, [(2, 3, 8), (2, 5, 8), (2, 5, 8)], {"attn_mask": noise(4, 3, 5)}),
        ({"kdim": 4, "vdim": 6}, [(3, 8), (5, 4), (5, 6)], {"average_attn_weights": False}),
        ({}, [(3, 8), (5, 8), (5, 8)], {"key_padding_mask": np.ones(5, bool), "need_weights": False}),
        ({"dropout": 0.5}, [(3, 8), (5, 8), (5, 8)], {"attn_mask": CAUSAL, "is_causal": True}),
    ],
)
def test_attention(options, shapes, call, mode):
    ours, theirs = twins("MultiheadAttention", 8, 2, **options)
    inputs = [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    expected = theirs(*to_torch(inputs), **to_torch(call))
    assert_matches(in_mode(mode, ours)(*inputs, **call), expected)
    if call.get("is_causal"):
        assert_matches(in_mode(mode, ours)(*inputs, is_causal=True), expected)


def test_windows_of_any_geometry():
    rng, functions = np.random.default_rng(0), torch.nn.functional

    def pair(low, high):
        return tuple(rng.integers(low, high, 2, endpoint=True).tolist())

    compared = 0
    for _ in range(150):
        x, kernel, stride, dilation = noise(2, 4, *pair(1, 12), dtype=float), pair(1, 4), pair(1, 4), pair(1, 2)
        padding, ceil, groups = pair(0, np.array(kernel) // 2), bool(rng.integers(2)), int(rng.choice([1, 2, 4]))
        for name, args, options in [
            ("conv2d", (noise(8, 4 // groups, *kernel, dtype=float), None, stride, pair(0, 3), dilation, groups), {}),
            ("max_pool2d", (kernel, stride, padding, dilation), {"ceil_mode": ceil}),
            ("avg_pool2d", (kernel, stride, padding, ceil, bool(rng.integers(2))), {}),
            ("adaptive_avg_pool2d", (pair(1, 6),), {}),
            ("adaptive_max_pool2d", (pair(1, 6),), {}),
        ]:
            try:
                expected = getattr(functions, name)(*to_torch((x, *args)), **options)
            except RuntimeError:
                with pytest.raises(ValueError, match="does not fit"):
                    getattr(nn.functional, name)(x, *args, **options)
            else:
                assert_matches(getattr(nn.functional, name)(x, *args, **options), expected)
                compared += 1
    assert compared > 600
