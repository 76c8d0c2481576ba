"""What cannot be exported names the user's line, and leaves the file alone."""

import linecache
import sys
import zlib
from typing import Annotated

import numpy as np
import onnx
import pytest

import sot
from sot import ExportError, InputSpec, export_onnx

ROWS = InputSpec([None, 4])
TOTAL, CALLS = np.zeros(4, np.float32), []


def breaks(x):
    y = x * 2
    return y * zlib.crc32(y)  # here


def breaks_sometimes(x):
    if x.sum() > 0:
        print(x)  # here
    return x + 1


def calls_out(x):
    y = x + 1
    return np.linalg.svd(y)[1]  # here


def draws(x):
    return x + np.random.rand(4)  # here


def writes_argument(x):
    row = x[0]
    row += 1  # here
    return x


def writes_argument_by_another_name(x):
    y = x if x.sum() > 0 else x * 2
    y[:, 0] = 1  # here
    return y


def writes_weight(x):
    TOTAL[:] = x.sum(axis=0)  # here
    return x


def writes_under_two_names(x):
    a, b = x + 1, x + 2
    chosen = a if x.sum() > 0 else b
    chosen *= 2  # here
    return a


def writes_what_the_next_trip_reads(x):
    first = x + 1
    y, total = first, 0.0
    for _ in range(len(x)):
        total += float(first.sum())
        y *= 2  # here
        y = y + 1
    return total


def keeps_state(x):
    CALLS.append(1)  # here
    return x + 1


def uses_complex(x):
    y = x * 1j  # here
    return abs(y)


def has_no_operator(x):
    return np.nextafter(x, 1)  # here


def always_raises(x):
    return x @ np.ones((3, 3))  # here


def calls_a_helper(x):
    return calls_out(x) * 2


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (breaks, "graph break.*crc32"),
        (breaks_sometimes, "graph break.*print"),
        (calls_out, "svd` is a call-out"),
        (calls_a_helper, "in calls_out"),
        (draws, "rand` is a call-out"),
        (writes_argument, "writes to an argument"),
        (writes_argument_by_another_name, "writes to an argument"),
        (writes_weight, "a weight"),
        (writes_under_two_names, "two names"),
        (writes_what_the_next_trip_reads, "two names"),
        (keeps_state, "no state"),
        (uses_complex, "complex64"),
        (has_no_operator, "nextafter"),
        (always_raises, "raises"),
    ],
)
def test_a_refusal_names_the_line(function, reason, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"before")
    with pytest.raises(ExportError, match=reason) as caught:
        export_onnx(function, path, [ROWS])
    assert str(caught.value).startswith(f"{__file__}:{caught.value.lineno} ")
    assert linecache.getline(__file__, caught.value.lineno).endswith("# here\n")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"before", [path])
    assert not CALLS and not TOTAL.any()


@pytest.mark.parametrize(
    ("function", "specs", "reason"),
    [
        (lambda x: "text", [ROWS], "'text'"),
        (lambda x: None, [ROWS], "no array"),
        (lambda x: x if x.sum() > 0 else None, [ROWS], "depends on the data"),
        (lambda x, flag: x + 1 if flag else x, [ROWS, bool], "`flag`"),
        (lambda x, axis: x.sum(axis=axis - 2), [ROWS, int], "`axis`"),
        (lambda x, y: x + y, [InputSpec([1], name="a")] * 2, "two inputs"),
    ],
)
def test_unfit_inputs_and_results(function, specs, reason, tmp_path):
    with pytest.raises(ExportError, match=reason):
        export_onnx(function, tmp_path / "model.onnx", specs)
    assert not list(tmp_path.iterdir())


def test_specs_come_from_the_decorator_or_the_signature(tmp_path):
    def annotated(x: Annotated[np.ndarray, InputSpec([None, 4], name="rows")], scale: float = 2.0):
        return x * scale

    decorated = sot.symbolic_translate(lambda rows: rows + 1, input_spec=[ROWS])

    class Network(sot.nn.Layer):
        @sot.symbolic_translate(input_spec=[ROWS])
        def forward(self, rows):
            return rows * 2

    for function in (annotated, decorated, Network(), Network().forward):
        export_onnx(function, str(tmp_path / "model.onnx"))
        assert [each.name for each in onnx.load(tmp_path / "model.onnx").graph.input] == ["rows"]
    with pytest.raises(TypeError, match="`x`"):
        export_onnx(lambda x: x, tmp_path / "model.onnx")


def test_a_built_in_layer_is_refused_at_the_callers_line(tmp_path):
    with pytest.raises(ExportError, match="eval") as caught:
        export_onnx(sot.nn.BatchNorm2d(2), tmp_path / "model.onnx", [InputSpec([None, 2, 3, 3])])
    assert caught.value.filename == __file__


def test_a_bad_path_or_a_missing_package(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="folder"):
        export_onnx(np.exp, tmp_path / "no" / "model.onnx", [ROWS])
    with pytest.raises(IsADirectoryError):
        export_onnx(np.exp, tmp_path, [ROWS])
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        export_onnx(np.exp, tmp_path / "model.onnx", [ROWS])
