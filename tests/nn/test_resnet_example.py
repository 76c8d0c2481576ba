"""The ResNet example: a narrow one with random weights, and the real one where it can be downloaded."""

import numpy as np
import pytest

import sot
from benchmarks.programs.vision import torch_reference
from examples import resnet
from tests.nn.checks import noise, randomised


def torch_logits(model, images):
    pytest.importorskip("torch")
    reference = torch_reference(model, images)
    return reference.function(*reference.args).numpy()


def test_a_stream_of_batch_sizes_is_one_graph_each_time():
    model = randomised(resnet.ResNet18(classes=10, width=8)).eval()
    run = sot.symbolic_translate(model, fullgraph=True, backend="numpy")
    for batch in (1, 2, 3, 4, 5):
        images = noise(batch, 3, 33, 40)
        np.testing.assert_allclose(run(images), model(images), rtol=1e-4, atol=1e-4)
    assert sot.stats(run).translations <= 2


@pytest.fixture(scope="module")
def pretrained():
    try:
        return resnet.load_model(), resnet.load_image(resnet.sample_image())
    except resnet.LoadError as error:
        if "cannot load" in str(error):
            raise
        pytest.skip(str(error))


def test_the_pretrained_model_is_one_graph_and_agrees_with_torch(pretrained):
    model, images = pretrained
    report, expected = sot.explain(model, images), torch_logits(model, images)
    assert (len(report.graphs), report.breaks) == (1, [])
    for logits in (report.result, model(images)):
        np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)


@pytest.mark.usefixtures("pretrained")
def test_the_command_classifies_the_sample(capsys):
    assert resnet.main([]) == 0
    printed = capsys.readouterr().out
    assert "military uniform" in printed or "class 652" in printed


def test_a_missing_image_or_model_is_one_clear_line(tmp_path, capsys):
    pillow = pytest.importorskip("PIL.Image")
    pytest.importorskip("safetensors")
    assert resnet.main([str(tmp_path / "cat.png")]) == 1
    assert "cannot read the image" in capsys.readouterr().err
    pillow.new("L", (30, 20)).save(tmp_path / "cat.png")
    assert resnet.main([str(tmp_path / "cat.png"), "--folder", str(tmp_path)]) == 1
    assert "model.safetensors" in capsys.readouterr().err
