"""Loads a checkpoint whole, or not at all."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class CheckpointError(ValueError, RuntimeError):
    """A checkpoint does not fit a model. It is also a `RuntimeError`, which is what PyTorch raises."""


class Unmatched(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _converted(stored: Any, weight: NDArray[Any]) -> NDArray[Any]:
    """A copy in the weight's dtype, since the checkpoint may hold these same weights under other names."""
    if hasattr(stored, "detach"):  # A PyTorch tensor, which gives NumPy no float narrower than float16.
        stored = stored.detach().cpu()
        stored = stored.float() if stored.is_floating_point() and stored.element_size() < 4 else stored
    array = np.asarray(stored)
    if array.dtype.kind in "fV" and np.can_cast(array.dtype, np.float32):  # As `ml_dtypes.bfloat16` can.
        array = array.astype(np.float32, copy=False)
    if weight.shape == () and array.shape == (1,):  # Old checkpoints have no 0-d arrays.
        array = array.reshape(())
    if array.dtype.kind == "f" and weight.dtype.kind in "iu":  # A counter that was converted along with the weights.
        with np.errstate(invalid="ignore"):
            if np.array_equal(whole := array.astype(weight.dtype), array):
                return whole
    return array.astype(weight.dtype, casting="same_kind")


def load(model: str, weights: Mapping[str, NDArray[Any]], checkpoint: Mapping[str, Any], strict: bool) -> Unmatched:
    unmatched = Unmatched(
        [key for key in weights if key not in checkpoint], [key for key in checkpoint if key not in weights]
    )
    faults = {"missing keys": unmatched.missing_keys, "unexpected keys": unmatched.unexpected_keys} if strict else {}
    misshapen, unusable = faults.setdefault("misshapen keys", []), faults.setdefault("unusable keys", [])
    converted = {}
    for key, weight in weights.items():
        if key not in checkpoint:
            continue
        try:
            converted[key] = _converted(checkpoint[key], weight)
        except (TypeError, ValueError) as error:
            unusable.append(f"{key} ({error})")
            continue
        if converted[key].shape != weight.shape:
            misshapen.append(f"{key} (the checkpoint has {converted[key].shape}, the model {weight.shape})")
        elif not weight.flags.writeable:
            unusable.append(f"{key} (the model's array is read-only)")
    if lines := [f"\n  {kind}: {', '.join(map(str, keys))}" for kind, keys in faults.items() if keys]:
        raise CheckpointError(f"the checkpoint does not fit this {model}, which is unchanged:{''.join(lines)}")
    for key, array in converted.items():
        weights[key][...] = array
    return unmatched
