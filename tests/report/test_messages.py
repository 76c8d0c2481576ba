"""Messages are in the user's words, and a remedy fits its cause."""

import ast
import contextlib
import copy
import html
import inspect
import os
import re
from pathlib import Path

import numpy as np
import pytest

import sot
from tests.frontend import test_breaks, test_language, test_loops
from tests.report.programs import DATES, PROGRAMS, RECORDS, X

ROOT = Path(sot.__file__).parent.parent
SOURCES = [
    path for name in ("sot/variables", "sot/executor", "sot/runtime", "guards") for path in (ROOT / name).rglob("*.py")
]


def inner_names():
    """Our classes, and those of our functions whose names could not be words of a sentence. Polyfills have Python's."""
    nodes = [node for path in SOURCES if "polyfills" not in path.name for node in ast.parse(path.read_text()).body]
    classes = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
    functions = {node.name for node in nodes if isinstance(node, ast.FunctionDef) and "_" in node.name}
    return (classes | functions | {"Unbound", "_ArrayFunctionDispatcher"}) - set(sot.__all__)


def front_end_programs(*modules):
    for test in (each for module in modules for name, each in vars(module).items() if name.startswith("test_")):
        found = inspect.getclosurevars(test).nonlocals
        if "function" in found and "calls" in found:
            yield found["function"], found["calls"] or [()]


INNER = inner_names()
MORE = (test_language, test_loops) if os.environ.get("SOT_TEST_ALL") else ()
ALL = [*PROGRAMS.values(), *front_end_programs(test_breaks, *MORE)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("function", "calls"), ALL, ids=[function.__name__ for function, _ in ALL])
def test_no_message_has_an_inner_name(function, calls, monkeypatch, capsys):
    monkeypatch.setenv("SOT_LOG", "1")
    translated, texts = sot.symbolic_translate(function, backend="numpy"), []
    for args in calls:
        with contextlib.suppress(Exception):  # Some of the programs are meant to raise.
            translated(*copy.deepcopy(args))
    assert sot.stats(translated).translations
    with contextlib.suppress(Exception):
        report = sot.explain(translated, *copy.deepcopy(calls[-1]))
        texts = [
            str(report),
            *report.guards,
            html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", report._repr_html_())),
        ]
    text = "\n".join([capsys.readouterr().err, *texts])
    users_words = set(re.findall(r"\w+", Path(function.__code__.co_filename).read_text()))
    headings = {"Graph", "Source", "Guard", "Guards"}
    assert not set(re.findall(r"\w+", text)) & INNER - users_words - headings
    assert not re.findall(r"<stack|\w+Variable\b|\w+Tracker\b|state\[\d|\.fields\b|polyfill", text)


def breaks_of(name):
    function, calls = PROGRAMS[name]
    return sot.explain(sot.symbolic_translate(function, backend="numpy"), *calls[0]).breaks


@pytest.mark.parametrize(
    ("name", "reason", "remedy"),
    [
        ("checksum", "`crc32` is compiled code", "sot.register_op"),
        ("callback", "is given `shout`", "translated too"),
        ("compiled_callback", "`Pattern.sub` is compiled code", "translated too"),
        ("numpy_callback", "is given a function", "translated too"),
        ("date_gaps", "dates or durations", ".view('int64')"),
        ("date_function", "dates or durations", ".view('int64')"),
        ("date_method", "dates or durations", ".view('int64')"),
        ("records", "records", "fields one at a time"),
        ("text_array", "text", "integer codes"),
        ("object_array", "objects", ".astype(float)"),
        ("swapped", "byte-swapped", ".astype(np.float64)"),
        ("masked", "`MaskedArray.sum`", "the data and the mask"),
        ("nested_loops", "`StringIO.getvalue`", "none:"),
    ],
)
def test_a_remedy_fits_its_cause(name, reason, remedy):
    found = breaks_of(name)
    assert reason in found[-1].reason and remedy in found[-1].remedy
    assert name == "checksum" or not any("register_op" in each.remedy for each in found)


def test_a_callback_that_is_decorated_needs_no_remedy():
    double = sot.symbolic_translate(lambda match: match[0] * 2, backend="numpy")
    (event,) = sot.explain(lambda: re.sub("a", double, "ba")).breaks
    assert event.remedy.startswith("none is needed")


def test_a_bound_method_of_a_pattern_survives_a_break():
    function, (args,) = PROGRAMS["compiled_callback"]
    np.testing.assert_array_equal(sot.symbolic_translate(function)(*args), function(*args))


def test_a_sparse_matrix_is_named_by_its_public_class():
    sparse = pytest.importorskip("scipy.sparse")

    def fill(matrix):
        matrix[0, 1] = 2.0

    (event,) = sot.explain(fill, sparse.lil_matrix((2, 2))).breaks
    assert "`lil_matrix.__setitem__`" in event.reason and "coo_array" in event.remedy


def heap_in_arrays(x):
    heap = np.empty(len(x))
    for size in range(len(x)):
        i = size
        while i > 0 and heap[(i - 1) // 2] > -x[size]:
            heap[i], i = heap[(i - 1) // 2], (i - 1) // 2
        heap[i] = -x[size]
    return heap


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (PROGRAMS["date_gaps"][0], DATES.view("int64")),
        (PROGRAMS["object_array"][0], X.astype(object).astype(float)),
        (PROGRAMS["swapped"][0], X.astype(">f8").astype(np.float64)),
        (lambda price: price.sum(), np.ascontiguousarray(RECORDS["price"])),
        (heap_in_arrays, X),
    ],
)
def test_following_a_remedy_removes_the_break(function, argument):
    translated = sot.symbolic_translate(function, backend="numpy", fullgraph=True)
    np.testing.assert_array_equal(translated(argument), function(argument))


def test_guards_and_misses_are_in_the_users_words():
    function, calls = PROGRAMS["objects"]
    assert "body.queue.maxlen == 3" in sot.explain(function, *copy.deepcopy(calls[0])).guards
    function, calls = PROGRAMS["options"]
    translated = sot.symbolic_translate(function, backend="numpy")
    translated(*calls[0]), translated(*calls[1])
    report = sot.explain(translated, *calls[0])
    assert report.notes[-1].endswith("this no longer holds: the keys of scales are ('a', 'b')")
    assert "x is a writeable float64 array of shape (6,) and strides (8,)" in report.guards
