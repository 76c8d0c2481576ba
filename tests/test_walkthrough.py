"""The listings in docs/walkthrough.md are what the compiler gives."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import sot
from opcodes import decode
from sot.backends.native import jit, kernels
from sot.ir.printer import format_graph
from tests.passes.harness import applied, traced

PAGE = (Path(__file__).parents[1] / "docs" / "walkthrough.md").read_text(encoding="utf-8")
ARGUMENTS = np.ones(1000), 20


def instructions(smooth):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("later Pythons order some instructions otherwise")
    rows = []
    for pc, each in enumerate(decode(smooth.__code__).instructions):
        argument = f"to {each.target}" if each.target else "" if each.arg is None else each.arg
        rows.append(f"{pc:2} {each.opcode.name:12} {getattr(argument, '__name__', argument)}".rstrip())
    return "\n".join(rows)


def guards(smooth):
    report = str(sot.explain(sot.symbolic_translate(smooth, dynamic=True), *ARGUMENTS))
    return "\n".join(line.strip() for line in report.partition("Guards:\n")[2].splitlines())


def after(name):
    return lambda smooth: without_lines(applied(name, smooth, *ARGUMENTS, dynamic=True, without=["time_tiling"]).graph)


def without_lines(graph):
    return re.sub(r"  # .*", "", format_graph(graph))


def kernel(smooth):
    """The first run of vector instructions from a load to a store, with neither numbers nor widths."""
    node = applied("outlining", smooth, *ARGUMENTS, dynamic=True, without=["time_tiling"]).nodes("kernel")[0]
    code = jit.optimised_ir(kernels.kernel_unit(node.op.kernel))
    found = re.findall(r"(?:= |  )(load|call|fadd|fmul|store) <\d+ x double>(?: @(llvm\.\w+))?", code)
    run = found[: found.index(("store", "")) + 1]
    return "\n".join(f"{opcode} <N x double> {callee}".rstrip() for opcode, callee in dict.fromkeys(run))


LISTINGS = {
    "Instructions": instructions,
    "Guards": guards,
    "The graph": lambda smooth: without_lines(traced(smooth, *ARGUMENTS, dynamic=True)),
    "The nest": after("fusion"),
    "The kernel": after("outlining"),
    "Its body": kernel,
}


def defined():
    namespace = {"__name__": "walkthrough"}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], namespace)
    return namespace["smooth"]


@pytest.mark.parametrize("name", LISTINGS)
def test_the_listing_is_true(name):
    shown = dict(zip(LISTINGS, re.findall(r"```text\n(.*?)\n```", PAGE, re.DOTALL), strict=True))
    assert shown[name] == LISTINGS[name](defined())
