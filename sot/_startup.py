"""What has to be settled before the rest of `sot` is imported."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator

_HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def is_command() -> bool:
    """Whether `python -m sot` is importing the package, on its way to `sot.__main__`."""
    if getattr(sys, "argv", [])[:1] != ["-m"] or len(sys.argv) > len(sys.orig_argv):
        return False
    word = sys.orig_argv[-len(sys.argv)]
    return (word.partition("m")[2] if word.startswith("-") else word) == "sot"


@contextlib.contextmanager
def importing_apart() -> Iterator[set[str]]:
    """For the command's own imports, which the current directory must not affect. Gives their top-level names.

    They stand on a package that is still empty, so they are forgotten: whoever imports `sot` next gets all of it.
    """
    path, before, imported = sys.path[:], set(sys.modules), set[str]()
    sys.path[: not sys.flags.safe_path] = [_HOME]
    try:
        yield imported
    finally:
        sys.path[:] = path
    imported.update(name for name in sys.modules.keys() - before if "." not in name)
    forget("sot")


def forget(package: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]


def keep_findable() -> None:
    """A checkout may have been found in the current directory, whose place on the path a script's folder takes."""
    if "sot" not in sys.modules and importlib.util.find_spec("sot") is None:
        sys.path.append(_HOME)


def check_not_shadowed() -> None:
    """`guards` and `opcodes` are top-level packages, so a user's module can hide them."""
    _check("guards")
    _check("opcodes")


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
