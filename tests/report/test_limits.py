"""The manual's table of limits is complete: it has each bound's value, and each message that names one."""

import ast
import re
from pathlib import Path

import pytest

import sot
from sot.variables import limits

PACKAGE = Path(sot.__file__).parent
SECTION = (PACKAGE.parent / "docs/graph-breaks.md").read_text().partition("## Limits")[2]
ROWS = [[cell.strip() for cell in line.strip("|").split("|")] for line in SECTION.splitlines() if line.startswith("|")]
PHRASES = [phrase for row in ROWS for phrase in re.findall(r'"([^"]+)"', row[-1])]

BREAKS = {"GraphBreak", "unsupported", "Unsupported", "CannotMerge", "NeedsConstant", "TooMany"}
SOUNDS_LIKE_A_LIMIT = re.compile(r"\btoo (big|deep|large|long|many)|\bhuge\b|this many|more than #")


def texts(node):
    """The string literals in an expression, with # for each value that is filled in."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "#" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


def limit_reasons():
    """Of every break whose kind is "limit", or whose reason sounds like one."""
    functions = (
        node
        for path in PACKAGE.rglob("*.py")
        if any(name in (source := path.read_text()) for name in BREAKS)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef)
    )
    for function in functions:
        nodes = list(ast.walk(function))
        for call in (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") in BREAKS):
            has_kind = call.func.id in ("GraphBreak", "TooMany")
            reason = call.args[has_kind]
            names = {node.id for node in ast.walk(reason) if isinstance(node, ast.Name) and node.id == "reason"}
            assigned = [
                n.value for n in nodes if isinstance(n, ast.Assign) and getattr(n.targets[0], "id", "") in names
            ]
            is_limit = has_kind and getattr(call.args[0], "attr", "") == "LIMIT"
            found = [text for source in assigned or [reason] for text in texts(source)]
            assert found or not is_limit, f"the reason in {function.name} cannot be read"
            yield from (text for text in found if is_limit or SOUNDS_LIKE_A_LIMIT.search(text))


def test_each_message_about_a_limit_is_in_the_table_and_the_other_way_round():
    reasons = set(limit_reasons())
    assert [reason for reason in reasons if not any(phrase in reason for phrase in PHRASES)] == []
    assert [phrase for phrase in PHRASES if not any(phrase in reason for reason in reasons)] == []


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.isupper()])
def test_each_bound_is_in_the_table(name):
    numbers = {number for row in ROWS for number in re.findall(r"\d+(?:,\d{3})*", row[1])}
    assert f"{getattr(limits, name):,.0f}" in numbers
