"""Why something cannot be exported."""

from __future__ import annotations

import linecache

from sot.ir.graph import Location
from sot.report.events import printable
from sot.runtime.dispatch.ahead import OUR_FILES
from sot.static.steps import users_line


class ExportError(RuntimeError):
    """The function cannot be exported. The message gives the line and the reason."""

    def __init__(self, reason: str, where: Location | None = None) -> None:
        if where and where.filename.startswith(OUR_FILES):  # A built-in layer, exported by itself.
            where = users_line()
        lines = [f"cannot export: {reason}"]
        if where:
            source = linecache.getline(where.filename, where.line).strip()
            lines = [
                f"{where.filename}:{where.line} in {where.function}: {lines[0]}",
                *[f"    {source}"] * bool(source),
            ]
        super().__init__("\n".join(map(printable, lines)))
        self.reason, self.filename, self.lineno = reason, where and where.filename, where and where.line


class NoEquivalent(Exception):
    """ONNX has nothing for what the message names. Whoever knows the node makes it an `ExportError`."""
