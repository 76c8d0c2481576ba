"""IPython's cell magic `%%sot`."""

from __future__ import annotations

import argparse
import ast
import contextlib
from pathlib import Path
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import no_var_expand, output_can_be_silenced
from IPython.utils.process import arg_split

from sot.runtime.script.baseline import Baseline
from sot.runtime.script.compiler import Compiler
from sot.runtime.script.options import add_report_option
from sot.runtime.script.ownership import Ownership
from sot.runtime.tracebacks import hide_own_frames


def register(shell: InteractiveShell) -> None:
    def sot(line: str, cell: str) -> Any:
        """Run the cell, and compile its hot loops and the functions that it calls.

        %%sot [--report FILE]

        --report FILE writes an HTML page: where the time went, and what would gain more.
        """
        try:
            return _run(_compile(shell, cell), shell.user_global_ns, _parse(line).report)
        except BaseException as error:
            hide_own_frames(error)
            raise

    shell.register_magic_function(no_var_expand(output_can_be_silenced(sot)), "cell", "sot")


def _run(codes: list[CodeType], namespace: dict[str, Any], report: Path | None) -> Any:
    compiler = Compiler(is_reporting=report is not None)
    baseline = Baseline(Ownership(codes[0].co_filename), compiler)
    with compiler.reporting(codes[0], "the cell", report) if report else contextlib.nullcontext():
        return [baseline.execute(code, namespace) for code in codes][-1]


def _parse(line: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser("%%sot", add_help=False, allow_abbrev=False, exit_on_error=False)
    add_report_option(parser)
    try:
        options, unknown = parser.parse_known_args(word.strip("\"'") for word in arg_split(line))
    except argparse.ArgumentError as error:
        raise UsageError(str(error)) from None
    if unknown:
        raise UsageError(f"%%sot takes only --report FILE, not {' '.join(unknown)}")
    return options


def _compile(shell: InteractiveShell, cell: str) -> list[CodeType]:
    """The cell's statements, and then the expression that it ends with, if it does."""
    source = shell.transform_cell(cell)
    file = shell.compile.cache(source, shell.execution_count, raw_code=cell)
    tree = shell.transform_ast(shell.compile.ast_parse(source, file))
    if not tree.body or not isinstance(last := tree.body[-1], ast.Expr):
        return [shell.compile(tree, file, "exec")]
    tree.body.pop()
    return [shell.compile(tree, file, "exec"), shell.compile(ast.Expression(last.value), file, "eval")]
