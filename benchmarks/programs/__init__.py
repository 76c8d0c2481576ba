"""The built-in programs. Importing a module registers those it holds."""

from benchmarks.program import BUILT_IN
from benchmarks.programs import (
    algorithms,
    decoding,
    images,
    learning,
    library,
    models,
    overhead,
    physics,
    serving,
    structures,
    training,
    vision,
)

__all__ = [
    "BUILT_IN",
    "algorithms",
    "decoding",
    "images",
    "learning",
    "library",
    "models",
    "overhead",
    "physics",
    "serving",
    "structures",
    "training",
    "vision",
]
