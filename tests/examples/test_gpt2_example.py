import json
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import sot
from benchmarks.answers import compare
from benchmarks.programs.models import random_gpt2
from examples import gpt2

PROMPT = [5, 17, 3, 42]


@pytest.fixture
def model():
    sot.reset()
    return random_gpt2(blocks=2, width=32, heads=4, vocabulary=101, positions=80)


@pytest.fixture
def folder(tmp_path, model):
    layers = {f"h.{i}.{part}": block[part] for i, block in enumerate(model["blocks"]) for part in block}
    layers |= {"ln_f": model["ln_f"], "wte": {"weight": model["wte"]}, "wpe": {"weight": model["wpe"]}}
    tensors = {f"transformer.{name}.{kind}": layer[kind] for name, layer in layers.items() for kind in layer}
    save_file(tensors, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"n_layer": 2, "n_head": 4}))
    return tmp_path


def test_the_forward_pass_is_one_float32_graph(model):
    report = sot.explain(gpt2.forward, model, PROMPT)
    assert (len(report.graphs), len(report.breaks), report.result.dtype) == (1, 0, np.float32)
    assert compare(gpt2.forward(model, PROMPT), report.result).right


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    ("decode", "function", "count"), [(gpt2.generate, gpt2.forward, 20), (gpt2.generate_cached, gpt2.step, 64)]
)
def test_generation_agrees_and_settles(model, backend, decode, function, count):
    expected = gpt2.generate(gpt2.forward, model, PROMPT, count)
    assert len(set(expected)) > 3  # A model stuck on one token would hide faults.
    captured = sot.symbolic_translate(backend=backend)(function)
    assert decode(captured, model, PROMPT, count) == expected
    stats = sot.stats(captured)
    assert 1 <= stats.translations <= 3
    assert (stats.breaks, stats.fallbacks) == (0, 0)


def test_a_model_loads_from_a_folder(folder, model):
    assert compare(model, gpt2.load_model(folder)).grade == "exact"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_text("junk"), "cannot read the model"),
        (lambda folder: (folder / "config.json").write_text("{}"), "lacks 'n_layer'"),
        (lambda folder: None, "has no tokenizer.json"),
    ],
)
def test_a_bad_folder_gets_a_clear_error(folder, capsys, damage, message):
    damage(folder)
    assert gpt2.main(["--folder", str(folder)]) == 2
    assert message in capsys.readouterr().err


def test_a_missing_folder_gets_a_clear_error(tmp_path, capsys):
    assert gpt2.main(["--folder", str(tmp_path / "missing")]) == 2
    assert "missing is not a folder" in capsys.readouterr().err


def test_a_missing_package_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert gpt2.main([]) == 2
    assert "needs the huggingface_hub package" in capsys.readouterr().err
