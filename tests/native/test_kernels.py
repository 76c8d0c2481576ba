"""Kernels against NumPy: fusion, ends of vectors, blocks, threads, accuracy and warnings."""

import math
import mmap
import re
import warnings

import numpy as np
import pytest

from sot import primitives as p
from sot.backends import native
from sot.backends.native.support import pool
from sot.ir.graph import Graph, Node, Region, Value
from sot.ir.types import ArrayType
from sot.primitives import CallOut
from tests.ops.harness import Case, Fate, Sizes
from tests.systems import forbid_page


def compiled(source, inputs, sizes=Sizes.CONSTANT):
    return Case(source, inputs, sizes, native.compile_graph)


def calls_of(run):
    """The call-outs, and the nodes that have no native code."""
    return [node.op.callee for node in native.describe(run).graph.body.walk() if isinstance(node.op, CallOut)]


def inputs_for(source, rows, columns):
    def make():
        rng = np.random.default_rng(0)
        every = {
            "x": rng.normal(size=(rows, columns)),
            "y": rng.normal(size=(rows, columns)),
            "s": rng.normal(size=(rows, columns)).astype(np.float32),
            "i": rng.integers(-99, 99, (rows, columns)).astype(np.int16),
            "v": rng.normal(size=columns),
            "k": rng.integers(-rows, rows, 50),
        }
        return {name: array for name, array in every.items() if re.search(rf"\b{name}\b", source)}

    return make


PROGRAMS = [
    "w = np.exp(s - s.max(axis=1, keepdims=True)); w / w.sum(axis=1, keepdims=True)",
    "(x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1)",
    "(x @ v) @ x",
    "x[1:-1, 1:-1] = x[2:, 1:-1] + x[:-2, 1:-1] - y[1:-1, 2:]",
    "m = x > 0; x[m] = np.log(x[m]) / y[m]; y[m].sum()",
    "x += np.roll(x, 1, 0) - np.roll(x, -2, 1)",
    "z = x + 1j * y; z[::-1, ::2] * z[:, ::-2], abs(z).max(), z.sum(axis=0)",
    "x[k].T.cumsum(axis=1), s.argmax(axis=1), i.argmin(axis=0), i[i > 3]",
    "i[:, 1:] = np.maximum(i[:, 1:], np.arange(i.shape[1] - 1)); np.add.at(x, k, v)",
]


@pytest.mark.parametrize("source", PROGRAMS)
def test_large_arrays_in_blocks(source):
    make = inputs_for(source, 613, 257)
    assert compiled(source, make()).compare(make) is Fate.PRIMITIVES


@pytest.mark.parametrize("source", PROGRAMS)
def test_symbolic_sizes(source):
    case = compiled(source, inputs_for(source, 9, 7)(), Sizes.GUARDED)
    fates = [case.compare(inputs_for(source, *shape)) for shape in ((9, 7), (5, 33), (70, 16), (3001, 41), (4, 40001))]
    assert fates == [Fate.PRIMITIVES] * 5


@pytest.mark.parametrize("source", ["y[:5, :613] @ x", "y[:3] @ x.T"])
def test_a_few_rows_times_a_large_matrix(source):
    make = inputs_for(source, 613, 1031)
    assert compiled(source, make()).compare(make) is Fate.PRIMITIVES


@pytest.mark.parametrize("rows", [3, 9, 50, 30_001])
def test_rows_and_columns_that_are_reduced_together(rows):
    source = "x.sum(axis=0), x.argmax(axis=0), y[:, 0] @ x, np.vdot(x[::2], y[::2]), s @ s[0]"

    def make():
        return inputs_for("x y", rows, 3)() | inputs_for("s", min(rows, 51), 301)()

    assert compiled(source, make()).compare(make) is Fate.PRIMITIVES


def test_sums_have_the_same_bits_for_any_thread_count(monkeypatch):
    inputs = {"s": np.random.default_rng(0).normal(size=(3000, 300)).astype(np.float32)}
    case, seen = compiled("s.sum(), s.sum(axis=0), s[:, 0] @ s", inputs), set()
    for threads in (1, 2, 5):
        monkeypatch.setenv("SOT_NUM_THREADS", str(threads))
        pool.refresh_thread_count()
        seen.add(b"".join(each.tobytes() for each in case.call(inputs)))
    monkeypatch.undo()
    pool.refresh_thread_count()
    assert len(seen) == 1


@pytest.mark.parametrize("source", ["s.sum()", "s.sum(axis=1)[0]", "s[:, ::5].sum()"])
def test_long_sums_are_pairwise(source):
    inputs = {"s": np.full((2, 2_000_000), 0.1, np.float32)}
    exact = eval(source, {"s": inputs["s"].astype(np.float64)})
    assert math.isclose(compiled(source, inputs).call(inputs), exact, rel_tol=1e-6)


@pytest.mark.parametrize("source", ["1 / x", "np.log(x[::-1]).sum()", "m = y > 0; y[m] = np.log(y[m]) / (y[m] - 1)"])
def test_lanes_that_are_not_real_raise_no_flag(source):
    case = compiled(source, {"x": np.ones(3), "y": np.ones(3)}, Sizes.GUARDED)
    for size in range(2, 20):
        with warnings.catch_warnings(action="error"):
            case.call({"x": np.full(size, 2.0), "y": np.arange(size) % 3 * 3.0 - 3})


@pytest.mark.parametrize("source", ["x / x.sum(axis=1, keepdims=True)", "np.where(np.arange(10) < 2, x / x[0, 0], 0)"])
def test_lanes_that_are_known_to_be_unused_raise_no_flag(source):
    inputs = {"x": np.ones((9, 10))}
    with warnings.catch_warnings(action="error"):
        compiled(source, inputs).call(inputs)


@pytest.mark.parametrize("source", ["np.sqrt(np.maximum(0, x))", "1 / np.where(x == 0, 1, x)", "2 / (x < 99)"])
def test_a_value_that_was_not_chosen_raises_no_flag(source):
    inputs = {"x": np.arange(-20.0, 20)}
    with warnings.catch_warnings(action="error"):
        compiled(source, inputs).call(inputs)


def test_a_warning_names_the_operation_and_the_line():
    inputs = {"x": np.zeros(40)}
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in log") as caught:
        compiled("np.log(x + x) * 2", inputs).call(inputs)
    assert [warning.filename for warning in caught] == ["<case>"]


@pytest.mark.parametrize("dtype", ["i1", "f4", "c16"])
def test_nothing_is_touched_past_the_end(dtype):
    memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    forbid_page(memory.ctypes.data + mmap.PAGESIZE)
    page = memory[: mmap.PAGESIZE].view(dtype)
    case = compiled("x += 1; x.sum() + x[::3].sum()", {"x": page[-5:]}, Sizes.GUARDED)
    for size in range(2, 200):
        page[:] = 0
        assert case.call({"x": page[-size:]}) == size + len(range(0, size, 3))


def test_a_single_narrowed_lane_leaves_its_neighbours_alone():
    def make():
        return {"i": np.ones((8, 17), np.int16), "k": np.arange(17)}

    assert compiled("i[:] = np.maximum(i, k)", make()).compare(make, exact=True) is Fate.PRIMITIVES


def test_wide_integers_divide_exactly():
    def make():
        rng = np.random.default_rng(0)
        shifts = np.repeat(np.arange(0, 60, 2), 16)
        return {"a": rng.integers(-(2**63), 2**63, 480) >> shifts, "b": rng.integers(1, 9999, 480) * (-1) ** shifts}

    assert compiled("a // b, a % -b, a // 7", make()).compare(make, exact=True) is Fate.PRIMITIVES


@pytest.mark.parametrize(
    "wrong",
    [np.ones(5), np.ones(4, np.float32), np.ones(8)[::2], np.ones((4, 1)), np.ones(4, ">f8"), np.ma.ones(4), [1.0] * 4],
)
def test_other_inputs_are_refused_before_any_effect(wrong):
    target = np.zeros(4)
    run = compiled("x += y", {"x": target, "y": np.ones(4)}).run
    assert run(target, wrong) is NotImplemented
    assert run(target) is NotImplemented
    assert not target.any()


def test_an_impossible_allocation_raises_memory_error():
    huge = Value(ArrayType.dense(np.float64, [2**58]))
    run = native.compile_graph(Graph("huge", Region((), [Node(p.Zeros(), (), (huge,))], (huge,))))
    with pytest.raises(MemoryError):
        run()
