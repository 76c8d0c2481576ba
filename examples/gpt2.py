"""GPT-2 in plain NumPy, generating text plain and captured.

pip install -e ".[examples]"
python examples/gpt2.py "The best way to learn a language is" --tokens 20
"""

import argparse
import importlib
import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

import sot

DEFAULT_MODEL = "distilbert/distilgpt2"
MODEL_FILES = ("config.json", "model.safetensors", "tokenizer.json")
BLOCK_PARTS = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")

Array = NDArray[np.floating[Any]]


class Weights(TypedDict):
    weight: Array
    bias: Array


Block = dict[str, Weights]  # One entry for each of BLOCK_PARTS
Past = tuple[Array, Array]  # One block's keys and values, each (heads, tokens, head width)


class Model(TypedDict):
    wte: Array
    wpe: Array
    blocks: list[Block]
    ln_f: Weights
    heads: int


def gelu(x: Array) -> Array:
    # math.sqrt gives a Python float. np.sqrt would give a float64, and promote the whole model.
    activated: Array = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return activated


def softmax(x: Array) -> Array:
    weights: Array = np.exp(x - x.max(axis=-1, keepdims=True))
    total: Array = weights.sum(axis=-1, keepdims=True)
    return weights / total


def layer_norm(x: Array, weight: Array, bias: Array, eps: float = 1e-5) -> Array:
    mean = x.mean(axis=-1, keepdims=True)
    variance = x.var(axis=-1, keepdims=True)
    normalised: Array = (x - mean) / np.sqrt(variance + eps) * weight + bias
    return normalised


def linear(x: Array, weight: Array, bias: Array) -> Array:
    return x @ weight + bias


def attention(x: Array, block: Block, heads: int, past: Past | None) -> tuple[Array, Past]:
    length, width = x.shape
    qkv = np.split(linear(x, **block["attn.c_attn"]), 3, axis=-1)
    q, k, v = [part.reshape(length, heads, width // heads).transpose(1, 0, 2) for part in qkv]
    if past is not None:
        k = np.concatenate([past[0], k], axis=1)
        v = np.concatenate([past[1], v], axis=1)
    seen = k.shape[1]
    visible = np.arange(seen) <= np.arange(seen - length, seen)[:, None]
    scores = q @ k.transpose(0, 2, 1) / math.sqrt(width // heads)
    mixed = softmax(np.where(visible, scores, -1e10)) @ v
    return linear(mixed.transpose(1, 0, 2).reshape(length, width), **block["attn.c_proj"]), (k, v)


def transformer_block(x: Array, block: Block, heads: int, past: Past | None = None) -> tuple[Array, Past]:
    attended, present = attention(layer_norm(x, **block["ln_1"]), block, heads, past)
    x = x + attended
    hidden = gelu(linear(layer_norm(x, **block["ln_2"]), **block["mlp.c_fc"]))
    return x + linear(hidden, **block["mlp.c_proj"]), present


def forward(model: Model, tokens: list[int]) -> Array:
    """The logits at every position."""
    x: Array = model["wte"][tokens] + model["wpe"][: len(tokens)]
    for block in model["blocks"]:
        x, _ = transformer_block(x, block, model["heads"])
    return layer_norm(x, **model["ln_f"]) @ model["wte"].T


def step(model: Model, tokens: list[int], cache: list[Past]) -> tuple[Array, list[Past]]:
    """The logits after `tokens`, which follow those in the cache, and the longer cache."""
    start = cache[0][0].shape[1]
    x: Array = model["wte"][tokens] + model["wpe"][start : start + len(tokens)]
    longer = []
    for block, past in zip(model["blocks"], cache, strict=True):
        x, present = transformer_block(x, block, model["heads"], past)
        longer.append(present)
    return model["wte"] @ layer_norm(x[-1], **model["ln_f"]), longer


def generate(forward: Callable[..., Array], model: Model, prompt: list[int], count: int) -> list[int]:
    """Greedy decoding that runs the whole sequence again for each token."""
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(forward(model, tokens)[-1].argmax()))
    return tokens[len(prompt) :]


def generate_cached(
    step: Callable[..., tuple[Array, list[Past]]], model: Model, prompt: list[int], count: int
) -> list[int]:
    """Greedy decoding that keeps the keys and values of earlier tokens."""
    empty = np.zeros((model["heads"], 0, model["wte"].shape[1] // model["heads"]), np.float32)
    cache = [(empty, empty) for _ in model["blocks"]]
    generated: list[int] = []
    for _ in range(count):
        logits, cache = step(model, generated[-1:] or prompt, cache)
        generated.append(int(logits.argmax()))
    return generated


class LoadError(Exception):
    """The model cannot be loaded. The message says why."""


def require(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise LoadError(f'this example needs the {package} package: pip install -e ".[examples]"') from error


def download(name: str) -> Path:
    hub = require("huggingface_hub")
    try:
        paths = [hub.hf_hub_download(name, file) for file in MODEL_FILES]
    except Exception as error:  # The client raises its own errors, and those of its HTTP library.
        raise LoadError(f"cannot download {name} (use --folder for a local copy): {error}") from error
    return Path(paths[0]).parent


def model_file(folder: Path, name: str) -> str:
    if not folder.is_dir():
        raise LoadError(f"{folder} is not a folder")
    if not (folder / name).is_file():
        raise LoadError(f"{folder} has no {name}; a model's folder holds {', '.join(MODEL_FILES)}")
    return str(folder / name)


def load_model(folder: Path) -> Model:
    config_file, weights_file = model_file(folder, "config.json"), model_file(folder, "model.safetensors")
    safetensors = require("safetensors.numpy")
    try:
        config = json.loads(Path(config_file).read_bytes())
        stored = safetensors.load_file(weights_file)
    except Exception as error:
        raise LoadError(f"cannot read the model in {folder}: {error}") from error
    tensors = {name.removeprefix("transformer."): np.asarray(array, np.float32) for name, array in stored.items()}

    def weights(name: str) -> Weights:
        return {"weight": tensors[f"{name}.weight"], "bias": tensors[f"{name}.bias"]}

    try:
        return {
            "wte": tensors["wte.weight"],
            "wpe": tensors["wpe.weight"],
            "blocks": [{part: weights(f"h.{i}.{part}") for part in BLOCK_PARTS} for i in range(config["n_layer"])],
            "ln_f": weights("ln_f"),
            "heads": config["n_head"],
        }
    except KeyError as error:
        raise LoadError(f"{folder} does not hold a GPT-2 model: it lacks {error}") from error


def load_tokenizer(folder: Path) -> Any:
    file = model_file(folder, "tokenizer.json")
    tokenizers = require("tokenizers")
    try:
        tokenizer = tokenizers.Tokenizer.from_file(file)
    except Exception as error:
        raise LoadError(f"cannot read {file}: {error}") from error
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # A step since tokenizers 1.0.


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Generate text with a plain NumPy GPT-2, plain and captured.")
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--tokens", type=int, default=20, help="how many tokens to generate (default: 20)")
    parser.add_argument("--folder", type=Path, help=f"a local model, in place of {DEFAULT_MODEL} from Hugging Face")
    options = parser.parse_args(argv)
    if options.tokens < 1 or not options.prompt:
        parser.error("give a prompt that is not empty, and --tokens of 1 or more")
    try:
        folder = options.folder or download(DEFAULT_MODEL)
        model, tokenizer = load_model(folder), load_tokenizer(folder)
    except LoadError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    prompt = [int(token) for token in tokenizer.encode(options.prompt).ids]
    if len(prompt) + options.tokens > len(model["wpe"]):
        parser.error(f"the prompt's {len(prompt)} tokens and --tokens exceed the model's limit of {len(model['wpe'])}")

    methods: list[tuple[str, Callable[..., list[int]], Callable[..., Any]]] = [
        ("Running the growing sequence again", generate, forward),
        ("With a key-value cache", generate_cached, step),
    ]
    all_agree = True
    for title, decode, plain in methods:
        print(title)
        captured = sot.symbolic_translate(plain, budget=math.inf)  # Wait for the compiler, however long.
        outputs = []
        for label, function in [("plain", plain), ("captured, first run", captured), ("captured", captured)]:
            start = time.perf_counter()
            outputs.append(decode(function, model, prompt, options.tokens))
            print(f"{label:>21}: {time.perf_counter() - start:6.2f} s  {tokenizer.decode(prompt + outputs[-1])!r}")
        agree = all(output == outputs[0] for output in outputs)
        print(f"  same tokens: {agree}\n  {sot.stats(captured)}\n")
        all_agree &= agree
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
