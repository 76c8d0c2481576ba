"""One token of GPT-2's decoding, beside the same step in PyTorch and in ONNX Runtime where they are installed."""

import importlib
import importlib.util
import math
from typing import Any

import numpy as np

from benchmarks.program import Array, Program, Reference, program
from benchmarks.programs.models import noise, random_gpt2
from examples import gpt2

EARLIER_TOKENS = 128


def torch_step(model: Any, token: int, cache: list[Any]) -> Any:
    """PyTorch eager, with its own fused layer norm, attention and GELU."""
    torch = importlib.import_module("torch")
    functional = torch.nn.functional

    def norm(x: Any, part: Any) -> Any:
        return functional.layer_norm(x, x.shape[-1:], part["weight"], part["bias"])

    def linear(x: Any, part: Any) -> Any:
        return torch.addmm(part["bias"], x, part["weight"])

    with torch.inference_mode():
        x, longer = (model["wte"][token] + model["wpe"][cache[0][0].shape[1]])[None], []
        for block, past in zip(model["blocks"], cache, strict=True):
            q, *new = linear(norm(x, block["ln_1"]), block["attn.c_attn"]).view(3, model["heads"], 1, -1)
            longer.append([torch.cat(pair, 1) for pair in zip(past, new, strict=True)])
            mixed = functional.scaled_dot_product_attention(*(each[None] for each in (q, *longer[-1])))
            x = x + linear(mixed.reshape(1, -1), block["attn.c_proj"])
            hidden = functional.gelu(linear(norm(x, block["ln_2"]), block["mlp.c_fc"]), approximate="tanh")
            x = x + linear(hidden, block["mlp.c_proj"])
        return functional.linear(norm(x, model["ln_f"]), model["wte"])[0], longer


def as_tensors(nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: as_tensors(item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        return list(map(as_tensors, nest))
    return importlib.import_module("torch").from_numpy(nest) if isinstance(nest, np.ndarray) else nest


def onnx_step(model: gpt2.Model) -> Any:
    """The model in ONNX's own operators for each layer, written by hand so that it owes nothing to our exporter."""
    onnx = importlib.import_module("onnx")
    helper, nodes, weights, heads = onnx.helper, list[Any](), list[Any](), model["heads"]
    head_width = model["wte"].shape[1] // heads

    def name_of(x: str | Array) -> str:
        if not isinstance(x, str):
            weights.append(onnx.numpy_helper.from_array(x, f"weight{len(weights)}"))
        return x if isinstance(x, str) else weights[-1].name

    def op(kind: str, *inputs: str | Array, **attributes: object) -> str:
        nodes.append(helper.make_node(kind, list(map(name_of, inputs)), [name := f"value{len(nodes)}"], **attributes))
        return name

    def layer(kind: str, x: str, part: gpt2.Weights) -> str:
        return op(kind, x, part["weight"], part["bias"])

    table, pasts, presents = name_of(model["wte"]), [], []
    x = op("Add", op("Gather", table, "token"), op("Gather", model["wpe"], "position"))
    for number, block in enumerate(model["blocks"]):
        qkv = layer("Gemm", layer("LayerNormalization", x, block["ln_1"]), block["attn.c_attn"])
        parts = op("Reshape", qkv, np.array([3, heads, 1, head_width]))
        q, *new = (op("Gather", parts, np.array(n)) for n in range(3))
        pasts += [f"keys{number}", f"values{number}"]
        presents += [op("Concat", *pair, axis=1) for pair in zip(pasts[-2:], new, strict=True)]
        scores = op("MatMul", q, op("Transpose", presents[-2], perm=[0, 2, 1]))
        shares = op("Softmax", op("Div", scores, np.array(math.sqrt(head_width), np.float32)))
        mixed = op("Reshape", op("MatMul", shares, presents[-1]), np.array([1, -1]))
        x = op("Add", x, layer("Gemm", mixed, block["attn.c_proj"]))
        hidden = layer("Gemm", layer("LayerNormalization", x, block["ln_2"]), block["mlp.c_fc"])
        x = op("Add", x, layer("Gemm", op("Gelu", hidden, approximate="tanh"), block["mlp.c_proj"]))
    logits = op("Gemm", layer("LayerNormalization", x, model["ln_f"]), table, transB=1)
    declare, kinds = helper.make_tensor_value_info, onnx.TensorProto
    inputs = [declare(name, kinds.INT64, [1]) for name in ("token", "position")]
    inputs += [declare(name, kinds.FLOAT, [heads, "earlier", head_width]) for name in pasts]
    outputs = [declare(name, kinds.FLOAT, None) for name in (logits, *presents)]
    graph = helper.make_graph(nodes, "step", inputs, outputs, weights)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])


def references(model: gpt2.Model, token: int, cache: list[gpt2.Past]) -> dict[str, Reference]:
    """Each has been checked against plain NumPy."""
    found = {}
    if importlib.util.find_spec("torch"):
        found["torch eager"] = Reference(torch_step, (as_tensors(model), token, as_tensors(cache)))
    if importlib.util.find_spec("onnx") and importlib.util.find_spec("onnxruntime"):
        session = importlib.import_module("onnxruntime").InferenceSession(onnx_step(model).SerializeToString())
        given = np.array([token]), np.array([cache[0][0].shape[1]]), *(array for past in cache for array in past)
        feed = {each.name: array for each, array in zip(session.get_inputs(), given, strict=True)}
        found["onnxruntime"] = Reference(session.run, (None, feed))
    expected, _ = gpt2.step(model, [token], cache)
    for each in found.values():
        np.testing.assert_allclose(np.asarray(each.function(*each.args)[0]).ravel(), expected, atol=1e-3)
    return found


@program("gpt2_decode", "models", scalable=False)
def build_gpt2_decode() -> Program:
    model, token = random_gpt2(blocks=12, width=768, heads=12, vocabulary=50257, positions=1024), 464

    def cache(length: int) -> list[gpt2.Past]:
        return [(keys, values) for keys, values in noise(12, 2, 12, length, 64)]

    earlier = tuple((model, [token + n], cache(EARLIER_TOKENS - n)) for n in (2, 1))
    args = model, [token], cache(EARLIER_TOKENS)
    return Program(gpt2.step, args, references(model, token, args[2]), earlier_calls=earlier)
