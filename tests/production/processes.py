"""Runs a script in an interpreter of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PRELUDE = "import os, sys, threading, time\nimport numpy as np\nimport sot\n"


def start(folder, source, *, name="script.py", prelude=PRELUDE, **variables):
    script = Path(folder, name)
    script.write_text(prelude + textwrap.dedent(source))
    environment = {**os.environ, **{key: str(value) for key, value in variables.items()}}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, str(script)], cwd=folder, env=environment, text=True, **pipes)


def finish(process, *, status=0):
    """Gives what it wrote to stdout and to stderr."""
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def run(folder, source, *, status=0, **options):
    return finish(start(folder, source, **options), status=status)
