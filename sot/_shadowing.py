"""`guards` and `opcodes` are top-level packages, so a user's module can hide them. Importing this says if one does."""

import importlib.util
import os
import sys

_HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def _place_of(name: str) -> str | None:
    """The file or folder that `import name` gives, found without running it."""
    if name in sys.modules:
        module = sys.modules[name]
        return getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), repr(module))
    spec = importlib.util.find_spec(name)
    return None if spec is None else spec.origin or next(iter(spec.submodule_search_locations or ()), None)


def _check(name: str) -> None:
    place, ours = _place_of(name), os.path.join(_HOME, name, "__init__.py")
    if place is not None and os.path.splitext(os.path.realpath(place))[0] != os.path.realpath(ours)[: -len(".py")]:
        raise ImportError(
            f"sot cannot import its own package `{name}`, because {place} shadows it. Rename that, or move it into"
            f" a package of yours, so that `import {name}` finds {os.path.dirname(ours)}.",
            name=name,
            path=place,
        )


_check("guards")
_check("opcodes")
