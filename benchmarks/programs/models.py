"""Transformers and their parts, in float32, on the code of the GPT-2 example."""

import math

import numpy as np

from benchmarks.program import Array, Program, Reference, program
from examples import gpt2


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def random_gpt2(*, blocks: int, width: int, heads: int, vocabulary: int, positions: int) -> gpt2.Model:
    rng = np.random.default_rng(0)

    def draw(*shape: int) -> gpt2.Array:
        return rng.standard_normal(shape, dtype=np.float32) / math.sqrt(width)

    def norm() -> gpt2.Weights:
        return {"weight": 1 + draw(width), "bias": draw(width)}

    def dense(inputs: int, outputs: int) -> gpt2.Weights:
        return {"weight": draw(inputs, outputs), "bias": draw(outputs)}

    def block() -> gpt2.Block:
        attention = norm(), dense(width, 3 * width), dense(width, width)
        feed_forward = norm(), dense(width, 4 * width), dense(4 * width, width)
        return dict(zip(gpt2.BLOCK_PARTS, attention + feed_forward, strict=True))

    return {
        "wte": draw(vocabulary, width),
        "wpe": draw(positions, width),
        "blocks": [block() for _ in range(blocks)],
        "ln_f": norm(),
        "heads": heads,
    }


@program("softmax", "models")
def build_softmax(scale: int) -> Program:
    return Program(gpt2.softmax, (noise(32768 * scale, 128),))


def layer_norm_gelu(x: Array, weight: Array, bias: Array) -> Array:
    return gpt2.gelu(gpt2.layer_norm(x, weight, bias))


@program("layer_norm_gelu", "models")
def build_layer_norm_gelu(scale: int) -> Program:
    weight, bias = noise(2, 128)
    return Program(layer_norm_gelu, (noise(32768 * scale, 128), weight, bias))


def multiply_all(pairs: list[tuple[Array, Array]]) -> None:
    for left, right in pairs:
        np.matmul(left, right)


def product_operands(model: gpt2.Model, length: int) -> list[tuple[Array, Array]]:
    """Operands for each matrix product of a forward pass, with the same shapes, layouts and weights."""
    width, heads = model["wte"].shape[1], model["heads"]
    x, hidden, scores = noise(length, width), noise(length, 4 * width), noise(heads, length, length)
    q, k, v = noise(length, 3, heads, width // heads).transpose(1, 2, 0, 3)
    pairs = []
    for block in model["blocks"]:
        pairs += [(x, block["attn.c_attn"]["weight"]), (q, k.transpose(0, 2, 1)), (scores, v)]
        pairs += [(x, block["attn.c_proj"]["weight"]), (x, block["mlp.c_fc"]["weight"])]
        pairs += [(hidden, block["mlp.c_proj"]["weight"])]
    return [*pairs, (x, model["wte"].T)]


@program("gpt2_forward", "models", scalable=False)
def build_gpt2_forward() -> Program:
    model = random_gpt2(blocks=6, width=768, heads=12, vocabulary=50257, positions=1024)
    tokens = np.random.default_rng(0).integers(0, 50257, 128).tolist()
    products = Reference(multiply_all, (product_operands(model, len(tokens)),))
    return Program(gpt2.forward, (model, tokens), {"products": products})


def transformer(x: Array, blocks: list[gpt2.Block], heads: int) -> Array:
    for block in blocks:
        x, _ = gpt2.transformer_block(x, block, heads)
    return x


@program("small_transformer", "models", scalable=False)
def build_small_transformer() -> Program:
    model = random_gpt2(blocks=4, width=64, heads=4, vocabulary=1, positions=1)
    return Program(transformer, (noise(16, 64), model["blocks"], model["heads"]))
