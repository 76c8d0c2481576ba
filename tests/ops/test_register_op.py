"""`sot.register_op` keeps a user's own function in the graph."""

import heapq
import zlib

import numpy as np
import pytest

import sot


@pytest.fixture(autouse=True)
def forget_registrations(monkeypatch):
    monkeypatch.setattr("sot.ops.callouts.custom._registered", {})


@pytest.fixture(params=["numpy", "native"])
def whole(request):
    return sot.symbolic_translate(backend=request.param, fullgraph=True)


def test_a_compiled_function_no_longer_breaks_the_graph(whole):
    sot.register_op(zlib.crc32, infer=lambda data: int, pure=True)

    def checksum(x):
        return x + zlib.crc32(x * 2) % 7

    captured = whole(checksum)
    for x in (np.arange(4), np.arange(9), np.arange(5)):
        np.testing.assert_array_equal(captured(x), checksum(x))
    assert sot.stats(captured).translations <= 2


def test_it_runs_once_a_call_in_order_and_never_while_tracing(whole):
    seen = []

    @sot.register_op(infer=lambda x, *, by: None, writes="x")
    def bump(x, *, by):
        seen.append(x.tolist())
        x += by

    @whole
    def run(x, count):
        before = x * 1
        for i in range(count):
            x *= 2
            bump(x[1:], by=i)
        return before + x

    assert run(np.ones(2), 40).tolist() == [2**40 + 1, 2**41 - 40]
    assert seen[:3] == [[2], [4], [10]]
    assert len(seen) == 40


def test_a_size_may_depend_on_the_data(whole):
    @sot.register_op(infer=lambda x: (((None,), x.dtype), float))
    def positives(x):
        return x[x > 0], float(x.max())

    @whole
    def scaled(x):
        kept, largest = positives(x)
        return kept / largest

    assert scaled(np.array([1.0, -1, 4])).tolist() == [0.25, 1]
    assert scaled(np.array([-1.0, -1, 2])).tolist() == [1]
    assert sot.stats(scaled).translations == 1


@pytest.mark.parametrize("give", [lambda x: x.astype("f4"), lambda x: x[1:] * 1, lambda x: x, lambda x: x[:], list])
def test_a_wrong_inference_changes_no_result_and_repeats_no_call(whole, give):
    calls = []

    @sot.register_op(infer=np.empty_like)
    def surprise(x):
        calls.append(1)
        return give(x)

    def run(x):
        y = surprise(x)
        x += 1
        return y * 2

    have, want = whole(run)(np.arange(3.0)), run(np.arange(3.0))
    assert repr(have) == repr(want)
    assert len(calls) == 2


def test_its_exception_reaches_the_users_handler_once(whole):
    calls = []

    @sot.register_op(infer=np.empty_like)
    def fail(x):
        calls.append(1)
        raise KeyError("from the op")

    @whole
    def run(x):
        x += 1
        try:
            return fail(x)
        except KeyError as error:
            return error.args

    assert (run(x := np.zeros(2)), x.tolist(), calls) == (("from the op",), [1, 1], [1])


def test_a_failing_infer_is_a_break_that_names_it():
    sot.register_op(zlib.adler32, infer=lambda data: 1 / 0)
    report = sot.explain(lambda x: zlib.adler32(x + 1), np.arange(3))
    assert report.result == zlib.adler32(np.arange(3) + 1)
    assert "`infer` of `adler32` raised ZeroDivisionError" in report.breaks[0].reason


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (3, {}, TypeError, "`fn` must be callable"),
        (np.ptp, {"infer": np.zeros(2)}, TypeError, "`infer` must be a function"),
        (np.ptp, {"pure": "yes"}, TypeError, "`pure` must be True or False"),
        (np.ptp, {"pure": True, "writes": 0}, ValueError, "cannot both"),
        (lambda x, out: None, {"writes": "result"}, ValueError, "its parameters are x, out"),
        (lambda x: None, {"writes": 1}, ValueError, "no parameter at position 1"),
        (lambda x: None, {"writes": [0.5]}, TypeError, "names or positions"),
    ],
)
def test_a_bad_registration_says_what_is_wrong(function, options, error, message):
    with pytest.raises(error, match=message):
        sot.register_op(function, **{"infer": np.empty_like} | options)


def push(heap, value):
    heapq.heappush(heap, value)


def pushes_on_its_own_list(x, given):
    heap = [1.0]
    push(heap, x[0])
    return heap


def pushes_on_the_callers_list(x, given):
    push(given, x[0])


def pushes_on_a_list_that_a_loop_built(x, given):
    heap = [value + 5 for value in x]
    for value in x:
        push(heap, value)
    return heap, len(heap)


def pushes_inside_a_dict(x, given):
    queues = {"first": [1.0]}
    push(queues["first"], x[0])
    return queues


@pytest.mark.parametrize(
    "function",
    [
        pushes_on_its_own_list,
        pushes_on_the_callers_list,
        pushes_on_a_list_that_a_loop_built,
        pushes_inside_a_dict,
    ],
)
def test_a_change_to_a_list_is_kept(function):
    sot.register_op(push, infer=lambda heap, value: None)
    translated = sot.symbolic_translate(function, backend="numpy")
    for size in (2, 50, 50):
        ours, theirs = [2.0], [2.0]
        assert (translated(np.zeros(size), ours), ours) == (function(np.zeros(size), theirs), theirs)


def test_a_change_to_a_nested_dict_is_kept():
    @sot.register_op(infer=lambda pair: None)
    def note(pair):
        pair[0]["seen"] = pair[1]

    def run(x):
        notes = {}
        note((notes, x[0]))
        return notes

    assert sot.symbolic_translate(run, backend="numpy")(np.ones(2)) == {"seen": 1}


@pytest.mark.parametrize("pure", [False, True])
def test_a_list_that_cannot_be_seen_to_change_is_no_break(pure):
    @sot.register_op(infer=lambda parts: np.empty_like(parts[0]), pure=pure)
    def total(parts):
        return sum(parts)

    def run(x):
        parts = [x, x * 2]
        return total(parts if pure else [*parts])

    assert sot.symbolic_translate(run, backend="numpy", fullgraph=True)(np.ones(2)).tolist() == [3, 3]
