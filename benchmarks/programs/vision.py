"""ResNet-18 at batch 1, on the layers of the ResNet example, beside the same network in PyTorch where installed."""

import importlib
import importlib.util
from typing import Any

import numpy as np

from benchmarks.program import Array, Program, Reference, program
from benchmarks.programs.models import noise
from examples.resnet import ResNet18


def torch_resnet(weights: dict[str, Any], images: Any) -> Any:
    """PyTorch eager, with no autograd, from a checkpoint of tensors."""
    torch = importlib.import_module("torch")
    functional = torch.nn.functional

    def unit(x: Any, convolution: str, norm: str, stride: int) -> Any:
        filters = weights[f"{convolution}.weight"]
        statistics = (weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(functional.conv2d(x, filters, None, stride, filters.shape[-1] // 2), *statistics)

    def block(x: Any, name: str) -> Any:
        stride = 2 if f"{name}.downsample.0.weight" in weights else 1
        y = unit(unit(x, f"{name}.conv1", f"{name}.bn1", stride).relu_(), f"{name}.conv2", f"{name}.bn2", 1)
        return y.add_(unit(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if stride == 2 else x).relu_()

    with torch.inference_mode():
        x = functional.max_pool2d(unit(images, "conv1", "bn1", 2).relu_(), 3, 2, 1)
        for stage in range(1, 5):
            x = block(block(x, f"layer{stage}.0"), f"layer{stage}.1")
        return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def torch_reference(model: ResNet18, images: Array) -> Reference:
    tensor = importlib.import_module("torch").from_numpy
    return Reference(torch_resnet, ({key: tensor(array) for key, array in model.state_dict().items()}, tensor(images)))


def classify(model: ResNet18, images: Array) -> Any:
    return model(images)


@program("resnet18", "models", scalable=False)
def build_resnet18() -> Program:
    np.random.seed(0)
    model, images = ResNet18().eval(), noise(1, 3, 224, 224)
    references = {"torch eager": torch_reference(model, images)} if importlib.util.find_spec("torch") else {}
    return Program(classify, (model, images), references)
