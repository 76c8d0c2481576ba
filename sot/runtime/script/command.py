"""The command line: `python -m sot [--report FILE] script.py ARGS`, or `-m module ARGS`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from types import TracebackType

import opcodes.codegen  # noqa: F401  # Now, while the program's own modules cannot hide those that it imports.
from sot import _startup, settings
from sot.runtime.script.baseline import Baseline
from sot.runtime.script.main_module import (
    MainModule,
    NotFound,
    load_module,
    load_script,
    own_modules_among,
    put_on_path,
)
from sot.runtime.script.options import add_report_option
from sot.runtime.script.ownership import Ownership
from sot.runtime.script.statements import run_module
from sot.runtime.tracebacks import hide_own_frames


def main(imported: set[str]) -> None:
    """`imported` names the modules that are loaded only because of this command."""
    options = _parse(sys.argv[1:])
    name, *arguments = options.command
    if not options.is_module:
        put_on_path(name)
    hidden = own_modules_among(imported)
    for each in hidden:
        _startup.forget(each)
    try:
        main_module = (load_module if options.is_module else load_script)(name, arguments)
        _startup.keep_findable()
        if hidden:
            settings.say_once(
                f"everything runs plain, because the program's `{hidden[0]}` hides a module that sot needs"
            )
            exec(main_module.code, main_module.namespace)
        else:
            _run(main_module, name, options.report)
    except NotFound as error:
        print(f"{sys.executable}: {error}", file=sys.stderr)
        sys.exit(error.status)
    except BaseException as error:
        hide_own_frames(error)
        if sys.flags.inspect or not isinstance(error, SystemExit):
            _show_from(error.__traceback__, has_runpy=options.is_module or sys.modules["__main__"].__spec__ is not None)
        raise


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m sot",
        usage="%(prog)s [--report FILE] (script.py | -m module) [ARGS ...]",
        description="Run a Python program as `python` would, and compile its hot loops and functions.",
        allow_abbrev=False,
    )
    add_report_option(parser)
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the script or the module, and its own arguments")
    options = parser.parse_args(words)
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("name a script, or a module after -m")
    return options


def _run(main: MainModule, name: str, report: Path | None) -> None:
    if report is None:
        run_module(main.code, main.namespace, Ownership(main.home))
    else:
        from sot.runtime.script.compiler import Compiler

        compiler = Compiler(is_reporting=True)
        with compiler.reporting(main.code, name, report):
            Baseline(Ownership(main.home), compiler).execute(main.code, main.namespace)


def _show_from(traceback: TracebackType | None, *, has_runpy: bool) -> None:
    """Has the uncaught error shown without our frames. Python itself then sets the exit status, as it would have."""
    hook = sys.excepthook

    def show(cls: type[BaseException], error: BaseException, whole: TracebackType | None) -> None:
        sys.excepthook, shown = hook, traceback
        if has_runpy and whole is not None and whole.tb_next is not None:  # Its two frames start any module.
            whole.tb_next.tb_next, shown = traceback, whole
        sys.last_traceback = shown
        hook(cls, error.with_traceback(shown), shown)

    sys.excepthook = show
