import json
from textwrap import dedent

import pytest

INITIALISE = """
import numpy as np

def initialize(N):
    return 2.0, np.random.rand(N)
"""


@pytest.fixture
def add_program(tmp_path):
    """Writes a program `kernel(alpha, x)` into a checkout at tmp_path that has NPBench's layout."""

    def add(name, source="def kernel(alpha, x):\n    x *= alpha\n    return x + 1", initialise=INITIALISE, **changes):
        info = {
            "relative_path": f"family/{name}",
            "module_name": name,
            "func_name": "kernel",
            "parameters": {"S": {"N": 8}, "M": {"N": 80}},
            "init": {"func_name": "initialize", "input_args": ["N"], "output_args": ["alpha", "x"]},
            "input_args": ["alpha", "x"],
        }
        folder = tmp_path / "npbench" / "benchmarks" / "family" / name
        folder.mkdir(parents=True)
        (folder / f"{name}.py").write_text(dedent(initialise))
        (folder / f"{name}_numpy.py").write_text(dedent(source))
        (tmp_path / "bench_info").mkdir(exist_ok=True)
        (tmp_path / "bench_info" / f"{name}.json").write_text(json.dumps({"benchmark": info | changes}))

    return add
