"""docs/ops.md matches the declarations, and its example runs."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "ops.md").read_text()


def test_the_lists_are_up_to_date():
    regenerated = runpy.run_path(str(ROOT / "docs" / "list_ops.py"))["regenerated"]
    assert regenerated(PAGE) == PAGE, "run `python docs/list_ops.py`"


def test_the_example_runs(monkeypatch):
    monkeypatch.setattr("sot.ops.callouts.custom._registered", {})
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(example, {})
