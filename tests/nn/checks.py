"""Runs code plain and captured, and moves arrays to and from PyTorch."""

import os

import numpy as np

import sot

MODES = ("plain", "native")
THOROUGH = bool(os.environ.get("SOT_TEST_ALL"))


def noise(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def in_mode(mode, function):
    """Under `fullgraph` a break or a fallback raises, so agreement proves that it was captured."""
    return function if mode == "plain" else sot.symbolic_translate(function, backend=mode, fullgraph=True)


def randomised(layer):
    """With no weight left at its neutral first value."""
    for seed, (key, array) in enumerate(layer.state_dict().items()):
        if array.dtype.kind == "f":
            values = noise(*array.shape, seed=seed) * (np.abs(array).max() if array.ndim > 1 else 0.5)
            array[...] = np.abs(values) + 0.5 if key.endswith("running_var") else values
    return layer


def to_torch(value):
    import torch

    if isinstance(value, dict):
        return {key: to_torch(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(to_torch, value))
    return torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value


def assert_matches(ours, theirs, tolerance=2e-5):
    """`theirs` holds PyTorch's tensors or NumPy's arrays."""
    if isinstance(theirs, tuple | list):
        assert isinstance(ours, tuple | list)
        for mine, other in zip(ours, theirs, strict=True):
            assert_matches(mine, other, tolerance)
    elif theirs is None or isinstance(theirs, bool):
        assert ours is theirs
    else:
        expected = theirs.detach().numpy() if hasattr(theirs, "detach") else theirs
        assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, expected)
        else:
            tolerance = min(tolerance, 1e-12) if expected.dtype == np.float64 else tolerance
            np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance)


def operations(function, *args):
    """The names of the nodes in the one graph that it becomes."""
    graphs = []
    sot.symbolic_translate(function, backend=lambda graph: graphs.append(graph) or graph, fullgraph=True)(*args)
    (graph,) = graphs
    return [node.op for node in graph.nodes]
