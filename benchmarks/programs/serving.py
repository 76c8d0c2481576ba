"""A static program beside the decorated function that it was built from."""

import numpy as np

from benchmarks.program import Array, Program, Reference, program
from benchmarks.programs.models import noise
from examples import gpt2
from sot import static

WIDTH, HIDDEN, CLASSES = 128, 256, 16


@program("static_program", "models")
def build_static_program(scale: int) -> Program:
    up, down = noise(WIDTH, HIDDEN) / WIDTH**0.5, noise(HIDDEN, CLASSES) / HIDDEN**0.5
    gain, bias = noise(2, WIDTH)

    def classify(x: Array) -> Array:
        return gpt2.softmax(gpt2.gelu(gpt2.layer_norm(x, gain, bias) @ up) @ down)

    with static.program_guard(static.Program()) as declared:
        scores = classify(static.data("x", [None, WIDTH]))  # type: ignore[arg-type]
    executor = static.Executor()

    def run(x: Array) -> Array:
        result: Array = executor.run(declared, feed={"x": x}, fetch_list=[scores])[0]  # type: ignore[list-item]
        return result

    batch = noise(256 * scale, WIDTH)
    np.testing.assert_allclose(run(batch), classify(batch), rtol=1e-4, atol=1e-6)
    return Program(classify, (batch,), {"static": Reference(run, (batch,))})
