"""Runs a check in its own process, where a crash or a limit harms no other test."""

import os
import subprocess
import sys
from pathlib import Path


def run_in_child(function, *arguments):
    name = Path(function.__code__.co_filename).stem
    code = f"from tests.safety.{name} import {function.__name__} as check; check(*{arguments!r})"
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", code],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=3000,
    )
    assert done.returncode == 0, f"{done.stdout[-500:]}\n{done.stderr}"
