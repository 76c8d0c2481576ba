"""ResNet-18 built from `sot.nn`, with the weights of timm/resnet18.a1_in1k, classifying an image plain and captured.

Run it with `python -m examples.resnet [IMAGE]`.
"""

import argparse
import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sot
from sot import nn

Array = NDArray[np.float32]

DEFAULT_MODEL = "timm/resnet18.a1_in1k"
LABELS_MODEL = "microsoft/resnet-50"  # Its config.json names ImageNet's classes, and timm's does not.
SIZE, CROP = 224, 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class BasicBlock(nn.Layer):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU()
        self.downsample = None
        if stride != 1 or inputs != outputs:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Array) -> Any:
        shortcut = x if self.downsample is None else self.downsample(x)
        x = self.relu(self.bn1(self.conv1(x)))
        return self.relu(self.bn2(self.conv2(x)) + shortcut)


class ResNet18(nn.Layer):
    def __init__(self, classes: int = 1000, width: int = 64) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.relu = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        self.layer1 = stage(width, width, stride=1)
        self.layer2 = stage(width, 2 * width, stride=2)
        self.layer3 = stage(2 * width, 4 * width, stride=2)
        self.layer4 = stage(4 * width, 8 * width, stride=2)
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.fc = nn.Linear(8 * width, classes)

    def forward(self, images: Array) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(images))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.pool(x))


def stage(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(BasicBlock(inputs, outputs, stride), BasicBlock(outputs, outputs))


class LoadError(Exception):
    """The model or the image cannot be had. The message says why."""


def require(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise LoadError(f"this example needs {package}: pip install {package}") from error


def download(model: str, name: str) -> Path:
    hub = require("huggingface_hub", "huggingface_hub")
    try:
        return Path(hub.hf_hub_download(model, name))
    except Exception as error:
        raise LoadError(f"cannot download {model} ({error}); name a local copy with --folder") from error


def load_model(folder: Path | None = None) -> ResNet18:
    file = download(DEFAULT_MODEL, "model.safetensors") if folder is None else folder / "model.safetensors"
    safetensors, model = require("safetensors.numpy", "safetensors"), ResNet18()
    try:
        model.load_state_dict(safetensors.load_file(file))
    except Exception as error:
        raise LoadError(f"cannot load {file}: {error}") from error
    return model.eval()


def load_labels(folder: Path | None = None) -> dict[str, str]:
    """The names of the classes by number, or none if they cannot be had."""
    try:
        file = download(LABELS_MODEL, "config.json") if folder is None else folder / "config.json"
        return dict(json.loads(file.read_bytes())["id2label"])
    except (LoadError, OSError, KeyError, ValueError):
        return {}


def sample_image() -> Path:
    """The portrait of Grace Hopper in uniform that comes with Matplotlib."""
    return Path(require("matplotlib", "matplotlib").get_data_path()) / "sample_data" / "grace_hopper.jpg"


def load_image(file: Path) -> Array:
    """A batch of one: the centre of the image, scaled and normalised as in training."""
    pillow = require("PIL.Image", "pillow")
    try:
        image = pillow.open(file).convert("RGB")
    except OSError as error:
        raise LoadError(f"cannot read the image {file}: {error}") from error
    side = CROP * min(image.size)
    left, top = (image.width - side) / 2, (image.height - side) / 2
    centre = image.resize((SIZE, SIZE), pillow.Resampling.BICUBIC, (left, top, left + side, top + side))
    pixels = (np.asarray(centre, np.float32) / 255 - MEAN) / DEVIATION
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def best_time(model: Callable[[Array], Array], images: Array) -> float:
    times = []
    for _ in range(10):
        start = time.perf_counter()
        model(images)
        times.append(time.perf_counter() - start)
    return min(times)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Classify an image with ResNet-18, plain and captured.")
    parser.add_argument("image", nargs="?", type=Path, help="an image file (default: a sample from Matplotlib)")
    parser.add_argument("--folder", type=Path, help=f"a local model, in place of {DEFAULT_MODEL} from Hugging Face")
    options = parser.parse_args(argv)
    try:
        images, model = load_image(options.image or sample_image()), load_model(options.folder)
    except LoadError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1

    captured = sot.symbolic_translate(model, fullgraph=True)
    logits = captured(images)
    captured_time = best_time(captured, images)
    difference, plain_time = np.abs(logits - model(images)).max(), best_time(model, images)

    chances, labels = nn.functional.softmax(logits[0]), load_labels(options.folder)
    for index in np.argsort(chances)[::-1][:5]:
        print(f"{chances[index]:6.1%}  {labels.get(str(index), f'class {index}')}")
    print(f"plain {plain_time * 1e3:.1f} ms, captured {captured_time * 1e3:.1f} ms, logits within {difference:.1e}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
