import numpy as np
import pytest

from benchmarks import answers, modes, peers, rewrites
from benchmarks.processes import Job
from benchmarks.programs import decoding
from benchmarks.programs.models import noise, random_gpt2

A, B = np.arange(4.0), np.ones(3)


@pytest.mark.parametrize(
    ("result", "written", "returned", "is_right"),
    [
        (None, [A, B], (B, A), True),
        (None, [A, B], B, True),
        (None, [A, B], A + 1, False),
        (None, [A], None, False),
        ((A, 2.0), [B], (2.0, B, A), True),
        ((A, 2.0), [B], (A, B), False),
    ],
)
def test_a_rewrite_may_return_what_plain_code_writes(result, written, returned, is_right):
    assert answers.compare_returned(result, written, returned, 1e-3).right == is_right


def test_the_quickest_right_variant_counts(tmp_path, add_program):
    add_program("scale")
    job, folder = Job("scale", npbench=str(tmp_path), quick=True), next(tmp_path.rglob("scale.py")).parent
    assert (rewrites.variants(job, "jax"), rewrites.variants(job, "numba")) == (["jax"], [""])
    (folder / "scale_jax.py").write_text("def kernel(alpha, x): return x")
    (folder / "scale_jax_lib.py").write_text("def kernel(alpha, x): return alpha * x + 1")
    assert rewrites.variants(job, "jax") == ["jax", "jax_lib"]
    if "jax" not in peers.installed():  # Importing it here would start its threads in this process.
        pytest.skip("needs JAX")
    peer = modes.speed(job, ["jax"])["peers"]["jax"]
    assert (peer["status"], peer["variant"]) == ("ok", "jax_lib")


def test_the_other_runtimes_decode_as_numpy_does():
    pytest.importorskip("onnxruntime")
    model = random_gpt2(blocks=2, width=16, heads=2, vocabulary=11, positions=8)
    assert "onnxruntime" in decoding.references(model, 3, [(keys, values) for keys, values in noise(2, 2, 2, 5, 8)])
