"""Helpers for the tests of calls that native code makes with no Python."""

import re
import sys

import numpy as np

import sot
from sot.backends.native.client import Variant
from sot.backends.native.lowering import entry_unit, optimised
from tests.frontend.differential import observe


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split("##")]


def function_of(source, parameters, **namespace):
    """A function that runs the statements, which `;` separates, and gives the value of the last."""
    *statements, last = source.split("; ")
    body = "".join(f"    {statement}\n" for statement in (*statements, f"return {last}"))
    namespace |= {"np": np, "sot": sot}
    exec(f"def case({parameters}):\n{body}", namespace)
    return namespace["case"]


def calls_python(function, *args):
    """Whether the function's native code calls into Python anywhere, or makes an array's object on the way."""
    graphs = []

    def backend(graph):
        graphs.append(graph._graph)
        return graph

    observe(sot.symbolic_translate(function, backend=backend, fullgraph=True), args)
    unit, _ = entry_unit(optimised(graphs[0], Variant()), Variant())
    return any(re.search(r"\.(call|hold_first)$", name) for name in unit.imports)


def python_calls(function, *args):
    """How many call-outs a warm call makes through Python. Each has a frame under the function's own name."""
    translated, frames = sot.symbolic_translate(function, fullgraph=True), []
    translated(*args)
    before = sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code))
    try:
        translated(*args)
    finally:
        sys.setprofile(before)
    assert sot.stats(translated).side_exits == 0
    return sum(
        (code.co_filename, code.co_name) == (function.__code__.co_filename, function.__name__) for code in frames
    )
