"""float16 is for storage: a function computes in float32, and rounds its result once, as PyTorch's do."""

from __future__ import annotations

from typing import Any

import numpy as np


def widened(value: Any) -> Any:
    """In float32 if it is float16. Anything else, such as a bias of None, stays as it is."""
    return value.astype(np.float32) if hasattr(value, "dtype") and value.dtype == np.float16 else value


def narrowed(output: Any, *operands: object) -> Any:
    """In float16, if that is what the operands promoted to before they were widened."""
    dtypes = [value.dtype for value in operands if hasattr(value, "dtype")]
    return output.astype(np.float16) if dtypes and np.result_type(*dtypes) == np.float16 else output
