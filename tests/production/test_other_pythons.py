"""Where there can be no native code, or no tracing at all, the answers stay right and one line says why."""

import sys

import pytest

from tests.production.processes import run

PROGRAM = """
    import sot

    @sot.symbolic_translate
    def scale(x):
        return np.exp(x) * 2

    @sot.symbolic_translate
    def halves(x):
        yield x / 2

    for x in (np.zeros(3), np.zeros((2, 2), np.float32), np.zeros(3)):
        assert (scale(x) == 2).all() and not next(halves(x)).any()
    print(sot.stats(scale).calls, sot.stats(scale).translations)
    print(sot.explain(scale, x))
"""
NEWER_PYTHON = "import sys, numpy as np\nsys.version_info = (3, 99, 0, 'final', 0)\nimport opcodes\n"


@pytest.mark.parametrize(
    ("pretence", "reason"),
    [
        ("sys.modules['llvmlite'] = None", "llvmlite is not installed"),
        ("sys.modules['llvmlite.binding'] = None", "LLVM cannot be loaded: import of llvmlite.binding halted"),
        ("sysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1", "free-threaded build"),
    ],
)
def test_without_native_code_numpy_runs_the_graphs(tmp_path, pretence, reason):
    out, err = run(tmp_path, PROGRAM, prelude=f"import sys, sysconfig, numpy as np\n{pretence}\n")
    (notice,) = err.splitlines()
    assert notice.startswith("sot: native code is off") and reason in notice
    assert out.startswith("3 2\n") and reason in " ".join(out.split())


def test_on_a_newer_python_everything_runs_plain(tmp_path):
    rest = """
    scale.compile(x)
    try:
        sot.symbolic_translate(scale, fullgraph=True)(x)
    except sot.BreakGraphError as error:
        print("refused:", error)
    """
    prelude = f"{NEWER_PYTHON}sys.version_info = {tuple(sys.version_info)}\n"
    out, err = run(tmp_path, PROGRAM + rest, prelude=prelude)
    (notice,) = err.splitlines()
    assert notice.startswith("sot: everything runs plain") and notice.endswith("not that of CPython 3.99.")
    assert out.startswith("3 0\n") and "refused: everything runs plain" in out
