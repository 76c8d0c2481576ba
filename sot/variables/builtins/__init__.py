"""The meanings of Python's built-in functions, operators and methods. Importing a topic registers its handlers."""

from sot.variables.builtins import (
    callbacks,
    classes,
    copying,
    debugging,
    dicts,
    errstate,
    inspection,
    iteration,
    lists,
    operators,
    sets,
    sorting,
    standard,
    text,
)
from sot.variables.builtins.classes import instantiate
from sot.variables.builtins.inspection import identical
from sot.variables.builtins.iteration import advance, unpack
from sot.variables.builtins.numbers import number_part
from sot.variables.builtins.operators import truth

__all__ = ["advance", "identical", "instantiate", "number_part", "truth", "unpack"]

TOPICS = (
    callbacks,
    classes,
    copying,
    debugging,
    dicts,
    errstate,
    inspection,
    iteration,
    lists,
    operators,
    sets,
    sorting,
    standard,
    text,
)
