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


def load(model: str, weights: Mapping[str, NDArray[Any]], checkpoint: Mapping[str, Any], strict: bool) -> Unmatched:
    if not isinstance(checkpoint, Mapping):
        raise TypeError(f"a checkpoint maps names to arrays, and a {type(checkpoint).__name__} does not")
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
            # A copy, since the checkpoint may hold these same weights under other names.
            converted[key] = np.asarray(checkpoint[key]).astype(weight.dtype, casting="same_kind")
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
