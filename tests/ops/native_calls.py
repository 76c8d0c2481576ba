"""Helpers for the tests of calls that native code makes with no Python."""

import re

import numpy as np

import sot
from sot.backends import native
from tests.passes.harness import traced


def function_of(source, parameters, **namespace):
    """A function that runs the statements, which `;` separates, and gives the value of the last."""
    *statements, last = source.split("; ")
    body = "".join(f"    {statement}\n" for statement in (*statements, f"return {last}"))
    namespace |= {"np": np, "sot": sot}
    exec(f"def case({parameters}):\n{body}", namespace)
    return namespace["case"]


def calls_python(function, *args):
    """Whether the function's native code calls into Python anywhere, or makes an array's object on the way."""
    unit, _ = native.describe(native.compile_graph(traced(function, *args)))._lower()
    return any(re.search(r"\.(call|hold_first)$", name) for name in unit.imports)
