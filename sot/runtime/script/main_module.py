"""Finds a script or a module, and sets up `__main__`, `sys.argv` and `sys.path` as `python` itself would."""

from __future__ import annotations

import builtins
import io
import os
import pkgutil
import runpy
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, SourcelessFileLoader
from types import CodeType, ModuleType
from typing import Any, NamedTuple


class NotFound(Exception):
    """There is nothing to run. The message is Python's own."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class MainModule(NamedTuple):
    """`home` is its file, or the folder of its top-level package."""

    code: CodeType
    namespace: dict[str, Any]
    home: str


def put_on_path(script: str) -> None:
    file = os.path.join(os.getcwd(), script)
    if pkgutil.get_importer(file) is not None:
        sys.path[: not sys.flags.safe_path] = [file]
    elif not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(file))


def own_modules_among(names: set[str]) -> list[str]:
    """Those of the loaded modules in whose place the program would import one from its own folder."""
    found = (PathFinder.find_spec(name, sys.path[:1]) for name in sorted(names - set(sys.builtin_module_names)))
    return [
        spec.name
        for spec in found
        if spec and spec.origin and spec.origin != getattr(sys.modules[spec.name], "__file__", None)
    ]


def load_script(path: str, arguments: list[str]) -> MainModule:
    """The path may also be of compiled code, or of a folder or a zip file that has a `__main__.py`."""
    sys.argv[:] = [path, *arguments]
    file = os.path.join(os.getcwd(), path)
    namespace = _new_namespace()
    if pkgutil.get_importer(file) is not None:
        _, spec, code = runpy._get_main_module_details(NotFound)  # type: ignore[attr-defined]
        return _from_spec(namespace, spec, code)
    try:
        with io.open_code(file) as opened:
            source = opened.read()
    except OSError as error:
        raise NotFound(f"can't open file {file!r}: [Errno {error.errno}] {error.strerror}", 2) from None
    compiled = pkgutil.read_code(io.BytesIO(source))
    loader = SourcelessFileLoader if compiled else SourceFileLoader
    _describe(namespace, __file__=file, __cached__=None, __loader__=loader("__main__", file))
    return MainModule(compiled or compile(source, file, "exec", dont_inherit=True), namespace, file)


def load_module(name: str, arguments: list[str]) -> MainModule:
    sys.argv[:] = ["-m", *arguments]
    namespace = _new_namespace()
    _, spec, code = runpy._get_module_details(name, NotFound)  # type: ignore[attr-defined]  # As `pdb` does.
    sys.argv[0] = spec.origin
    return _from_spec(namespace, spec, code)


def _new_namespace() -> dict[str, Any]:
    """It replaces our own `__main__`, which has the names that this Python starts one with."""
    ours, main = vars(sys.modules["__main__"]), ModuleType("__main__")
    sys.modules["__main__"], namespace = main, vars(main)
    if "__annotations__" in ours:
        namespace["__annotations__"] = {}
    namespace["__builtins__"] = builtins
    namespace.update({name: None for name in ("__file__", "__cached__") if name in ours})
    return namespace


def _describe(namespace: dict[str, Any], **attributes: object) -> None:
    namespace.update({name: value for name, value in attributes.items() if name in namespace})


def _from_spec(namespace: dict[str, Any], spec: ModuleSpec, code: CodeType) -> MainModule:
    _describe(namespace, __file__=spec.origin, __cached__=spec.cached, __loader__=spec.loader)
    _describe(namespace, __package__=spec.parent, __spec__=spec)
    home = code.co_filename
    for _ in range(spec.name.count(".")):
        home = os.path.dirname(home)
    return MainModule(code, namespace, home + os.sep * ("." in spec.name))
