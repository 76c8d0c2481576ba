"""`python -m sot` against `python` itself. With SOT_ADAPTIVE=0, whatever repeats is compiled."""

import os
import py_compile
import signal
import subprocess
import sys
import textwrap
import zipapp

import pytest

from tests.production.processes import ROOT

WHO_AM_I = """
    import os, sys, __main__
    print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name, type(__loader__), __doc__)
    print(sorted(globals()), vars(__main__) is globals() is locals(), type(__builtins__), "numpy" in sys.modules)
"""
NESTED_LOOPS = """
    import sys
    import numpy as np
    grid, total = np.arange(64.0).reshape(8, 8), 0.0
    for sweep in range(5):
        for i in range(1, 7):
            for j in range(1, 7):
                grid[i, j] = 0.5 * (grid[i - 1, j] + grid[i, j + 1])
                total += grid[i, j]
    print(sweep, i, j, repr(total), grid.sum())
    sys.exit(3)
"""


@pytest.fixture
def python(tmp_path):
    def run(*words, stdin="", **variables):
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
        command = [sys.executable, *words]
        done = subprocess.run(command, cwd=tmp_path, env=environment, input=stdin, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.fixture
def write(tmp_path):
    def write(name, source):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(source))
        return name

    return write


@pytest.fixture
def same(python):
    def same(*words, **options):
        plain = python(*words, **options)
        assert python("-m", "sot", *words, **options) == plain
        return plain

    return same


def test_a_script_sees_what_python_gives_it(write, same):
    status, out, _ = same(write("folder/who.py", WHO_AM_I), "--report", "-m", "--", "-h")
    assert status == 0 and "'--report', '-m', '--', '-h']" in out and out.endswith(" False\n")


def test_a_module_and_a_package_see_what_python_gives_them(write, same):
    write("package/__init__.py", "import sys; print(sys.argv)")
    write("package/__main__.py", WHO_AM_I)
    write("package/failing.py", "from . import __main__\n1 / 0")
    assert same("-m", "package", "-x")[0] == 0
    assert "runpy" in same("-m", "package.failing")[2]


def test_a_zip_file_and_compiled_code_run(write, same, tmp_path):
    py_compile.compile(tmp_path / write("app/__main__.py", WHO_AM_I), tmp_path / "app.pyc")
    zipapp.create_archive(tmp_path / "app")
    assert same("app.pyz")[0] == same("app.pyc")[0] == 0


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("import sys; sys.exit('message')", 1),
        ("def broken(:", 1),
        ("raise KeyboardInterrupt", -signal.SIGINT),
        ("import atexit, sys; atexit.register(print, 'last'); sys.excepthook = lambda *a: print(a[1]); {}[input()]", 1),
        ("def f(x): return g(x=x)\ndef g(): pass\ntry: f(1)\nexcept TypeError as error: raise OSError from error", 1),
    ],
)
def test_it_ends_as_python_would(write, same, source, status):
    assert same(write("end.py", source), stdin="typed\n")[0] == status


def test_what_cannot_be_found_or_written_is_named(write, same, python):
    assert same("-m", "absent")[0] == 1
    status, _, err = python("-m", "sot", "absent.py")
    assert status == 2 and "can't open file" in err and "absent.py" in err
    assert "name a script" in python("-m", "sot")[2]
    script = write("kept.py", "print('ran')")
    for page, complaint in (("absent/page.html", "cannot be written"), (script, "would be overwritten")):
        status, out, err = python("-m", "sot", "--report", page, script)
        assert (status, out) == (2, "") and complaint in err


def test_nested_loops_are_compiled_and_reported(write, python, tmp_path):
    script = write("<b>loops.py", NESTED_LOOPS)
    assert python("-m", "sot", "--report", "page.html", script) == python(script)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "1 graph, 0 breaks" in page and "total += grid[i, j]" in page and "native" in page
    assert "<b>loops" not in page


def test_a_long_script_is_divided_and_behaves_the_same(write, python):
    filler = "".join(f"v{n} = len(str({n})) + abs({n})\n" for n in range(150))
    ending = """
        'Not the docstring.'
        def total(n: Unknown):
            s = 0
            for i in range(n):
                s += i
                print(s)
            return s
        print(__doc__, v149 is 152, total(3), list(globals())[-3:])
        total(None)
    """
    script = write("long.py", f"'Docstring.'\nfrom __future__ import annotations\n{filler}{textwrap.dedent(ending)}")
    plain, (status, out, err) = python(script), python("-m", "sot", script, SOT_LOG="1")
    warning, traceback = plain[2].split("Traceback")
    assert (status, out) == plain[:2] and err.count(warning) == 1 and err.split("Traceback")[1] == traceback
    assert "in total: graph break (output)" in err


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_finds_the_scripts_functions(write, same, method):
    source = """
        import multiprocessing, sys
        def square(x):
            return x * x
        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.map(square, [1, 2, 3]), square(4))
    """
    assert same(write("pool.py", source), method)[1] == "[1, 4, 9] 16\n"


def test_a_script_may_import_sot(write, same):
    assert same(write("user.py", "import sot; print(sot.symbolic_translate(abs)(-2), sot.nn.Linear)"))[0] == 0


@pytest.mark.parametrize("name", ["opcodes", "guards"])
def test_the_scripts_own_modules_win(write, python, name):
    write(f"{name}.py", "answer = 42")
    status, out, err = python(
        "-m", "sot", write("uses.py", f"import {name}\nfor i in range(3): pass\nprint({name}.answer)")
    )
    assert (status, out) == (0, "42\n") and err.count("\n") == 1 and "runs plain" in err and f"`{name}`" in err


def test_a_short_script_does_not_load_the_compiler(write, python):
    script = write("short.py", "import sys\nfor i in range(100): pass\nprint('sot' in sys.modules)")
    assert python("-m", "sot", script, SOT_ADAPTIVE="1") == (0, "False\n", "")
