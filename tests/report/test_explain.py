import functools
import math
import re
import zlib

import numpy as np
import pytest

import sot


def marks(report):
    """Each listed line's text, and its mark."""
    rows = re.findall(r"^ +\d+ ([a-z-]*) *(?:\d+% )?\| +(.*)$", str(report), re.MULTILINE)
    return {text: mark for mark, text in rows}


def squash(x):
    return np.tanh(x * 0.5) + 1


def everything(x, verbose=False):
    y = squash(x)
    checksum = zlib.crc32(y)
    q = np.linalg.pinv(y)
    if verbose:
        print(q)
    z = q * 2
    sot.psdb.fallback()
    return z + 1, checksum


def test_each_line_is_marked():
    x = np.eye(3)
    report = sot.explain(everything, x)
    np.testing.assert_allclose(report.result[0], everything(x)[0])
    assert marks(report) == {
        "def everything(x, verbose=False):": "",
        "y = squash(x)": "native",
        "checksum = zlib.crc32(y)": "break",
        "q = np.linalg.pinv(y)  <- numpy.linalg.pinv": "call-out",
        "if verbose:": "native",
        "print(q)": "",
        "z = q * 2": "native",
        "sot.psdb.fallback()": "plain",
        "return z + 1, checksum": "plain",
        "def squash(x):": "",
        "return np.tanh(x * 0.5) + 1": "native",
    }
    assert str(report).startswith("everything: 2 graphs, 1 break, 1 fallback, ")
    assert "multiply, tanh, add" in str(report) and report.guards[0] in str(report)
    assert [(each.kind, each.filename) for each in report.breaks] == [
        ("opaque call", __file__),
        ("requested", __file__),
    ]


def test_a_handler_that_a_side_exit_reaches_is_plain():
    def invert(x):
        try:
            return np.linalg.inv(x * 2)
        except np.linalg.LinAlgError:
            x = -x
        return x + 1

    report = sot.explain(invert, np.ones((2, 2)))
    assert marks(report)["x = -x"] == "plain"
    assert "left its graph 1 time" in report.notes[0]


class Scaler:
    def __call__(self, x):
        def twice(v):
            return v * 2

        return twice(x)


@pytest.mark.parametrize("target", [Scaler(), Scaler().__call__, functools.partial(Scaler())])
def test_any_callable_is_listed_and_a_nested_function_only_once(target):
    report = sot.explain(target, np.ones(2))
    assert marks(report)["return v * 2"] == "native" and str(report).count("return v * 2") == 1


def test_the_numpy_back_end_is_not_called_native():
    assert set(marks(sot.explain(sot.symbolic_translate(squash, backend="numpy"), np.ones(2))).values()) == {
        "",
        "numpy",
    }
    with np.errstate(all="raise"):
        report = sot.explain(squash, np.ones(2))
    assert set(marks(report).values()) == {"", "numpy"} and "np.errstate" in report.notes[0]


def test_a_function_that_runs_plain_says_so(monkeypatch):
    monkeypatch.setenv("SOT_DISABLE", "1")
    report = sot.explain(squash, np.ones(2))
    assert marks(report)["return np.tanh(x * 0.5) + 1"] == "plain" and "SOT_DISABLE" in report.notes[0]


def test_code_with_no_source_is_listed_by_line_number():
    namespace = {}
    exec("def hidden(x):\n    return x * 2", namespace)
    assert re.search(r"^ +2 native +\|$", str(sot.explain(namespace["hidden"], np.ones(2))), re.MULTILINE)


def test_each_earlier_retranslation_says_what_changed():
    def pick(x, mode):
        return x * 2 if mode == "double" else x

    function = sot.symbolic_translate(pick, backend="numpy")
    function(np.ones(2), "double")
    function(np.ones(2, "f"), "double")
    function([1], "double")
    function([1], "keep")
    report = sot.explain(function, np.ones(2), "double")
    changes = ["x is now a float32 array of shape (2,)", "x is now of type list", "mode is now 'keep'"]
    assert [note.rpartition("; ")[2] for note in report.notes] == changes
    assert all(note in str(report) for note in report.notes)
    assert sot.stats(function).calls == 4


WEIGHTS = np.ones((4, 4), np.float32)


def by_scalar(x):
    h = x * np.sqrt(2 / np.pi)
    return (h + x) @ WEIGHTS + x


def by_mask(x):
    return x + (1 - np.tri(4)) * -1e10


def by_product(x):
    return x @ np.eye(4)


def by_counts(x):
    return x / np.arange(1, 5)


@pytest.mark.parametrize(
    ("function", "culprit"),
    [
        (by_scalar, "a NumPy float64 scalar"),
        (by_mask, "an array of float64"),
        (by_product, "a wider operand"),
        (by_counts, "an array of int64"),
    ],
)
def test_a_silent_promotion_is_noted_once_where_it_starts(function, culprit):
    (note,) = sot.explain(sot.symbolic_translate(function, backend="numpy"), WEIGHTS).notes
    assert note.startswith(f"{__file__}:{function.__code__.co_firstlineno + 1} in {function.__name__}: ")
    assert f"float32 is silently promoted to float64 by {culprit}" in note


def stays_single(x):
    return x * math.sqrt(2) + 0.5


def asks_for_double(x):
    wide = x.astype(np.float64)
    return wide + x


def in_place(x):
    x = x.copy()
    x *= np.sqrt(2)
    return x


@pytest.mark.parametrize("function", [stays_single, asks_for_double, in_place])
def test_no_note_where_nothing_is_lost_by_accident(function):
    assert sot.explain(sot.symbolic_translate(function, backend="numpy"), WEIGHTS).notes == []


def test_a_call_out_in_a_loop_is_noted():
    def walk(x, steps):
        for _ in range(steps):
            x = x + np.random.hypergeometric(5, 5, 3)
        return x

    (note,) = sot.explain(walk, np.ones(2), 100).notes
    assert "the loop calls `numpy.random.hypergeometric`" in note


def test_control_codes_in_the_users_text_are_shown_and_not_sent():
    def lookup(table):
        return table["\x1b[2J\n"] * 2

    lookup.__qualname__ = "red\x1b[31m"
    text = str(sot.explain(lookup, {"\x1b[2J\n": 1.5}))
    assert "\x1b" not in text and text.startswith("red\\x1b[31m: ")
