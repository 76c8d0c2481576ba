"""Programs that are declared once, from placeholders, and then run many times."""

from sot.specs import InputSpec
from sot.static.executor import Executor
from sot.static.program import Program, constant, data, default_main_program, program_guard, setitem
from sot.static.variable import Variable

__all__ = [
    "Executor",
    "InputSpec",
    "Program",
    "Variable",
    "constant",
    "data",
    "default_main_program",
    "program_guard",
    "setitem",
]
