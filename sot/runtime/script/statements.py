"""Runs a long script statement by statement, since the baseline's copy of all its code would take too long to make."""

from __future__ import annotations
import __future__

import ast
import builtins
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

from opcodes import opcode_count
from sot.runtime.script.baseline import Baseline
from sot.runtime.script.ownership import Ownership

_LONG = 1000  # Instructions. Copying that many takes about 0.05 s.
_LOOPS = (ast.For, ast.While, ast.comprehension)


def run_module(code: CodeType, namespace: dict[str, Any], ownership: Ownership) -> None:
    """Only the statements that may be hot go through the baseline."""
    baseline = Baseline(ownership)
    statements = _statements(code, namespace) if opcode_count(code) > _LONG else []
    if not statements:
        baseline.execute(code, namespace)
    flags = code.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):  # Compiling the whole has given them.
        pieces = [compile(ast.Module([each], []), code.co_filename, "exec", flags, True) for each in statements]
    for statement, piece in zip(statements, pieces, strict=True):
        may_be_hot = any(_may_be_hot(node, namespace, ownership) for node in _executed(statement))
        (baseline.execute if may_be_hot else exec)(piece, namespace)


def _statements(code: CodeType, namespace: dict[str, Any]) -> list[ast.stmt]:
    """There are none if the source is not to be had, or cannot be divided."""
    if "__annotate__" in code.co_names:  # One function holds all the module's annotations.
        return []
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse("".join(linecache.getlines(code.co_filename, namespace)))
        if compile(tree, code.co_filename, "exec", dont_inherit=True) != code:  # It was compiled from another source.
            return []
    body = tree.body
    # A piece that was only a string would become the docstring.
    return body[:1] + [
        each for each in body[1:] if not (isinstance(each, ast.Expr) and type(each.value) is ast.Constant)
    ]


def _executed(statement: ast.stmt) -> Iterator[ast.AST]:
    """Its nodes, without those of definitions."""
    pending: list[ast.AST] = [statement]
    while pending:
        if not isinstance(node := pending.pop(), ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
            yield node
            pending += ast.iter_child_nodes(node)


def _may_be_hot(node: ast.AST, namespace: dict[str, Any], ownership: Ownership) -> bool:
    """A loop may, and so may any call but that of a name, or of its attribute, which is now a library's."""
    if not isinstance(node, ast.Call):
        return isinstance(node, _LOOPS)
    root = node.func
    while isinstance(root, ast.Attribute | ast.Call):
        root = root.value if isinstance(root, ast.Attribute) else root.func
    if not isinstance(root, ast.Name):
        return not isinstance(root, ast.Constant)
    scope = namespace if root.id in namespace else vars(builtins)
    return root.id not in scope or ownership.defines(scope[root.id])
