"""Takes a function's graph elsewhere. Importing this does not yet import `onnx`."""

from __future__ import annotations

import importlib
import os
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sot.export.errors import ExportError
from sot.export.variants import variants_of

__all__ = ["ExportError", "export_onnx"]


def export_onnx(
    fn: Callable[..., Any], path: str | os.PathLike[str], input_spec: Sequence[object] | None = None
) -> None:
    """Write a function or a layer as an ONNX model, without running it.

    Each spec becomes an input, and every other array that it reads an initialiser. Without `input_spec`, the
    decorator's is used, or else the annotations. Raises `ExportError`, and then leaves the file as it was.
    """
    if not callable(fn):
        raise TypeError(f"export_onnx needs a callable, not a {type(fn).__name__}")
    destination = Path(os.path.realpath(path))
    if destination.is_dir():
        raise IsADirectoryError(f"cannot export to {os.fspath(path)!r}: it is a folder")
    if not destination.parent.is_dir():
        raise FileNotFoundError(f"cannot export to {os.fspath(path)!r}: its folder does not exist")
    try:
        importlib.import_module("onnx")
    except ImportError as error:
        raise ImportError("export_onnx needs the `onnx` package: pip install onnx") from error
    model = importlib.import_module("sot.export.model")
    _replace(destination, model.serialised(variants_of(fn, input_spec)))


def _replace(destination: Path, content: bytes) -> None:
    draft = destination.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(content)
        if destination.exists():
            draft.chmod(destination.stat().st_mode & 0o777)
        draft.replace(destination)
    finally:
        draft.unlink(missing_ok=True)
