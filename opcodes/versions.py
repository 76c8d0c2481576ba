"""Which Pythons have bytecode that this package knows. On any other it can be imported, but decodes nothing."""

from __future__ import annotations

import sys
import types
from typing import Final

VERSION: Final = sys.version_info[:2]
_OLDEST, _NEWEST = (3, 11), (3, 15)

UNKNOWN_PYTHON: Final = (
    None
    if sys.implementation.name == "cpython" and _OLDEST <= VERSION <= _NEWEST
    else "this release knows the bytecode of CPython {}.{} to {}.{}, and not that of {} {}.{}".format(
        *_OLDEST, *_NEWEST, sys.implementation.name.replace("cpython", "CPython"), *VERSION
    )
)
"""Why this Python's code cannot be decoded, or None if it can."""

_LAZY_IMPORT: Final = getattr(types, "LazyImportType", None)


def is_lazy_import(value: object) -> bool:
    """Whether it stands in a module's dict for a `lazy import`, which CPython performs when the name is first read."""
    return type(value) is _LAZY_IMPORT
