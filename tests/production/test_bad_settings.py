import numpy as np
import pytest

import sot
from sot import settings


def total(x):
    return (x * 2).sum(), sot.psdb.in_sot()


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        ("SOT_LOG", "loud", "0, 1, 2 or 3"),
        ("SOT_LOG", "-1", "0, 1, 2 or 3"),
        ("SOT_STRICT", "2", "1, true, on"),
        ("SOT_DISABLE", "maybe\n\x1b[2J", "1, true, on"),
        ("SOT_NUM_THREADS", "0", "1 or more"),
        ("SOT_NUM_THREADS", "2.5", "1 or more"),
        ("SOT_PROFILE", "1", "a file name"),
        ("SOT_PROFILE", "missing/trace.json", "cannot be written"),
        ("SOT_PROFILE", "/", "cannot be written"),
        ("SOT_CACHE_DIR", __file__, "a folder"),
    ],
)
def test_a_bad_value_gets_one_line_and_the_call_goes_on(monkeypatch, capsys, tmp_path, name, value, hint):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(settings, "_complaints", set())
    monkeypatch.setenv(name, value)
    function = sot.symbolic_translate(total, backend="numpy")
    assert [function(np.ones(size)) for size in (2, 3, 3)] == [(4, True), (6, True), (6, True)]
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith(f"sot: {name}={value!r}") and hint in message
