"""What each ufunc and cast does to one element, or to one vector of elements, in native code.

A body gives the same bits for any lane count, and raises the divide, overflow and invalid flags
exactly when NumPy would warn. To add one, write a function of `Vec`s under `@body` in the
module of its topic.
"""

from sot.ops.scalar_math import (
    arithmetic,
    comparisons,
    complexes,
    exponentials,
    integers,
    logarithms,
    modulo,
    powers,
    trigonometry,
)
from sot.ops.scalar_math.casts import cast, cast_can_flag, cast_depends_on_place
from sot.ops.scalar_math.registry import apply, apply_all, apply_operator, can_flag, cost, has_body, has_operator_body
from sot.ops.scalar_math.value import Emitter, Flags, Vec

# Importing a topic registers its bodies.
TOPICS = arithmetic, comparisons, complexes, exponentials, integers, logarithms, modulo, powers, trigonometry

__all__ = [
    "Emitter",
    "Flags",
    "Vec",
    "apply",
    "apply_all",
    "apply_operator",
    "can_flag",
    "cast",
    "cast_can_flag",
    "cast_depends_on_place",
    "cost",
    "has_body",
    "has_operator_body",
]
