"""The only reasons for which a graph may leave to CPython an operation that NumPy performs without complaint."""

import traceback
from pathlib import Path

import numpy as np

import sot.ops

GUESSES = {
    "ask": "a layout, or a size of 1, that no guard can check",
    "_require_likely_order": "strides that no guard can check lie in the order in which they were first seen",
    "broadcast": "a size that no guard can check is not stretched from 1",
    "fitted": "a size that no guard can check is not stretched from 1",
    "truncated": "a float's whole part fits 64 bits",
    "_weak_input": "a bound of `clip` that is not a constant fits the dtype",
    "_power": "a bool's exponent that no guard can check is not 2, which gives another dtype",
    "linspace": "the step does not underflow",
    "_slid": "a kernel that meets the padding is finite",
    "slid": "a view by `as_strided` stays inside its array",
    "set_item": "an element gets a number, and a selection whose cast could warn is not empty",
    "add_call": "a call-out's result has the type that it had in rehearsal",
    **dict.fromkeys(["reduce", "sum_in_order", "tile", "_coordinates", "as_strided"], "there is at least one element"),
}
"""By the function of `sot.ops` that makes the guess."""


def is_a_known_guess(asker, inputs):
    """Rehearsal is one too where an input is empty: NumPy may accept that in a dtype that it otherwise refuses."""
    is_empty = any(isinstance(x, np.ndarray) and not x.size for x in inputs.values())
    return asker in GUESSES or (asker == "predict" and is_empty)


def asking_function(frames):
    """The innermost function of `sot.ops` among the frames, apart from those that merely pass a condition on."""
    home = str(Path(sot.ops.__file__).parent)
    names = (frame.f_code.co_name for frame, _ in frames if frame.f_code.co_filename.startswith(home))
    return next((name for name in names if not name.startswith(("require", "<"))), None)


def asker_now():
    return asking_function(traceback.walk_stack(None))


def asker_of(error):
    return asking_function(reversed(list(traceback.walk_tb(error.__traceback__))))
