import io
import logging
import sys
import zlib

import numpy as np
import pytest

import sot


def halves(x):
    y = x * 2
    return y + zlib.crc32(y) % 7


def logged(monkeypatch, capsys, level):
    monkeypatch.setenv("SOT_LOG", level)
    function = sot.symbolic_translate(halves)
    for _ in range(3):
        function(np.ones(4))
    out, err = capsys.readouterr()
    assert out == ""
    return err


@pytest.mark.parametrize("level", ["0", "", "false", "OFF"])
def test_off(monkeypatch, capsys, level):
    assert logged(monkeypatch, capsys, level) == ""


@pytest.mark.parametrize("level", ["1", "true", "True"])
def test_a_break_is_told_once(monkeypatch, capsys, level):
    where, source, reason, remedy = logged(monkeypatch, capsys, level).splitlines()
    assert where == f"{__file__}:{halves.__code__.co_firstlineno + 2} in halves: graph break (opaque call)"
    assert "crc32(y)" in source and reason.startswith("  reason: `crc32`") and remedy.startswith("  remedy: ")


def test_the_higher_levels(monkeypatch, capsys):
    second, third = logged(monkeypatch, capsys, "2"), logged(monkeypatch, capsys, "3")
    for text in ("graph halves(", "guards:"):
        assert text in second and text in third
    for text in ("LOAD_GLOBAL", "def run(", "define "):
        assert text not in second and text in third


def test_a_handler_of_the_users_gets_the_records(monkeypatch, capsys):
    handler = logging.StreamHandler(io.StringIO())
    logging.getLogger("sot").addHandler(handler)
    try:
        assert logged(monkeypatch, capsys, "1") == handler.stream.getvalue() != ""
    finally:
        logging.getLogger("sot").removeHandler(handler)


def test_a_closed_stderr_is_no_error(monkeypatch):
    monkeypatch.setenv("SOT_LOG", "2")
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    sys.stderr.close()
    np.testing.assert_array_equal(sot.symbolic_translate(halves)(np.ones(4)), halves(np.ones(4)))
