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


def half(*shape, scale=1.0, shift=0.0):
    return (noise(*shape) * scale + shift).astype(np.float16)


HALF = {"dtype": np.float16}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("name", "args", "options", "x"),
    [
        ("Softmax", (0,), {}, half(5000, 2, scale=0)),
        ("AvgPool2d", (16,), {}, half(1, 2, 32, 32, shift=400)),
        ("AdaptiveAvgPool2d", (2,), {}, half(1, 2, 32, 32, shift=400)),
        ("BatchNorm2d", (2,), HALF, half(8, 2, 16, 16, scale=300, shift=100)),
        ("LayerNorm", (64,), HALF, half(3, 64, scale=20, shift=3000)),
        ("RMSNorm", (64, 1e-5), HALF, half(3, 64, scale=1000)),
        ("Linear", (300, 4), HALF, half(3, 300, scale=100)),
        ("Conv2d", (8, 4, 3), HALF, half(1, 8, 6, 6, scale=100)),
        ("GELU", ("tanh",), {}, half(500, scale=20)),
        ("GELU", (), {}, half(500, scale=2)),
        ("SiLU", (), {}, half(500, scale=5)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_float16_is_computed_in_float32_and_rounded_once(name, args, options, x, mode):
    ours, theirs = randomised(getattr(nn, name)(*args, **options)), getattr(torch.nn, name)(*args)
    theirs.load_state_dict(to_torch(ours.state_dict()))
    result = in_mode(mode, ours)(x)
    assert result.dtype == np.float16
    np.testing.assert_allclose(result, theirs(to_torch(x).float()).detach(), rtol=2**-11 + 1e-5, atol=2e-5)
    for mine, other in zip(ours.state_dict().values(), theirs.state_dict().values(), strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-3)


def test_float16_attention_does_not_overflow_in_its_scores():
    q = half(5, 16, scale=300)
    expected = torch.softmax(to_torch(q).float() @ to_torch(q).float().T / 4, -1).half()
    assert_matches(nn.functional.attention_weights(q, q), expected, 1e-3)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_checkpoint_in_bfloat16_loads(as_arrays, dtype):
    ours, theirs = nn.BatchNorm2d(4, dtype=dtype), torch.nn.BatchNorm2d(4)
    theirs(to_torch(noise(*IMAGES)))
    checkpoint = rounded = {key: value.bfloat16() for key, value in theirs.state_dict(keep_vars=True).items()}
    if as_arrays:
        bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
        checkpoint = {key: value.detach().float().numpy().astype(bfloat16) for key, value in rounded.items()}
    ours.load_state_dict(checkpoint)
    assert {key: x.tolist() for key, x in ours.state_dict().items()} == {key: x.tolist() for key, x in rounded.items()}


@pytest.mark.parametrize("part", [lambda s: s[1:], lambda s: s[::2], lambda s: s[1:][1:]])
def test_a_slice_loads_both_spellings_of_its_keys(part):
    def model(package):
        whole = package.Sequential(*[package.Linear(2, 2) for _ in range(3)], package.Sequential(package.Linear(2, 2)))
        return package.Sequential(package.ReLU(), part(whole))[1:]

    x = noise(3, 2)
    for source, given in ((model(torch.nn), to_torch(x)), (model(nn), x)):
        ours = model(nn)
        assert ours.load_state_dict(source.state_dict()) == ([], [])
        assert_matches(ours(x), source(given))


def test_a_slice_takes_its_own_layers_from_the_whole_checkpoint():
    ours, theirs = (package.Sequential(*[package.Linear(2, 2) for _ in range(3)]) for package in (nn, torch.nn))
    checkpoint = theirs.state_dict()
    assert ours[1:].load_state_dict(checkpoint, strict=False) == tuple(theirs[1:].load_state_dict(checkpoint, False))
    assert_matches(ours[1:](noise(3, 2)), theirs[1:](to_torch(noise(3, 2))))


@pytest.mark.parametrize("mode", MODES)
def test_hooks_with_pytorchs_options(mode):
    ours, theirs = twins("Linear", 6, 5)
    for layer in (ours, theirs):
        layer.register_forward_hook(lambda _, inputs, output: output + 1)
        layer.register_forward_hook(lambda _, inputs, output: output * 2, prepend=True, always_call=True)
        layer.register_forward_hook(lambda _, args, kwargs, output: output + kwargs["input"].sum(), with_kwargs=True)
        layer.register_forward_pre_hook(lambda _, args, kwargs: ((), {"input": args[0] * 3}), with_kwargs=True)
        layer.register_forward_pre_hook(lambda _, inputs: inputs[0] - 1, prepend=True)
    assert_matches(in_mode(mode, ours)(noise(3, 6)), theirs(to_torch(noise(3, 6))))
