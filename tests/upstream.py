"""Runs CPython's and NumPy's own tests with every test function decorated: `python -m tests.upstream [MODULE ...]`.

It fails for a test that passes plain but not decorated, unless docs/promise.md lists it. NumPy's wheels hold its
tests. CPython's are in its `test` package, which some distributions ship apart (Debian: libpython3.X-testsuite).
"""

import argparse
import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest

import sot

CPYTHON = ("grammar", "generators", "with", "scope", "class", "super", "patma", "exceptions")
NUMPY = ("indexing", "numeric", "shape_base")
MODULES = [*(f"test.test_{name}" for name in CPYTHON), *(f"numpy._core.tests.test_{name}" for name in NUMPY)]
PROMISE = Path(__file__).parents[1] / "docs" / "promise.md"


class Decorating:
    """A plugin for pytest. With `only`, it runs just the tests that have those ids."""

    def __init__(self, only=None):
        self.only, self.failed, self.tests, self.translations = only, {}, 0, 0

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if self.only is None or identity(item) in self.only]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        item.obj = translated = sot.symbolic_translate(item.obj)
        try:
            return (yield)
        finally:
            self.tests += 1
            self.translations += sot.stats(translated).translations

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        if report.failed:
            self.failed[identity(item)] = item.path.stem, item.originalname
        return report


def identity(item):
    return f"{item.path.name}::{item.getmodpath()}"


def run(modules, plugin, *options):
    """None of this project's settings for pytest apply, and `assert` stays as it was written."""
    settings = ["-c", os.devnull, "--rootdir", os.getcwd(), "-p", "no:cacheprovider", "--assert=plain"]
    status = pytest.main([*settings, "-q", "--disable-warnings", *options, "--pyargs", *modules], [plugin])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"pytest could not run the tests: {status!r}")
    return plugin


def is_installed(module):
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.upstream", description=__doc__)
    parser.add_argument("modules", nargs="*", default=MODULES, metavar="MODULE", help="such as test.test_with")
    modules = parser.parse_args().modules
    if absent := [module for module in modules if not is_installed(module)]:
        parser.error(f"this Python has no {', '.join(absent)}")
    os.environ.update(SOT_STRICT="1", SOT_ADAPTIVE="0")
    decorated = run(modules, Decorating(), "--tb=short")
    with sot.disable():
        failed_plain = run(modules, Decorating(decorated.failed), "--tb=no").failed if decorated.failed else {}
    listed = set(re.findall(r"^\| `(test_\w+)`: `(test_\w+)`", PROMISE.read_text(encoding="utf-8"), re.MULTILINE))
    differing = {name: test for name, test in decorated.failed.items() if name not in failed_plain}
    unlisted = [name for name, test in differing.items() if test not in listed]
    print(f"\n{decorated.tests} tests, {decorated.translations} translations; {len(failed_plain)} fail plain too")
    for name in differing:
        print(f"{'NOT LISTED' if name in unlisted else 'as listed'}: {name}")
    sys.exit(bool(unlisted) or not decorated.translations)


if __name__ == "__main__":
    main()
