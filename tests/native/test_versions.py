"""What the back end does with the liberties that it is given: versions for short axes, and polls inside kernels."""

import functools
import itertools

import numpy as np
import pytest

from sot import primitives as p
from sot.backends import native
from tests.native.test_layouts import nodes_of, whole_numbers
from tests.ops.harness import Case, Fate, Sizes
from tests.systems import timeout_by_signal

NEAREST = "((p[:, None] - c) ** 2).sum(axis=2).argmin(axis=1), p @ c.T"


def compiled(source, inputs, **liberties):
    return Case(source, inputs, Sizes.GUARDED, functools.partial(native.compile_graph, **liberties))


def points(count, width):
    return whole_numbers(p=(count, width), c=(7, width))


def test_a_short_axis_gets_one_version_for_any_count():
    case = compiled(NEAREST, points(9, 6)(), may_specialise=True)
    versions = native.describe(case.run).versions
    for count, width, expected in ((90, 6, 0), (9, 3, 0), (90, 3, 1), (500, 3, 1), (90, 2, 2), (90, 5, 2)):
        assert case.compare(points(count, width), exact=True) is Fate.PRIMITIVES
        assert len(versions.runs) == expected


def test_a_modest_axis_gets_a_version_for_large_arrays_and_leaves_room_for_short_ones():
    case = compiled("p @ p[0], p.max(axis=1)", whole_numbers(p=(9, 6))(), may_specialise=True)
    versions = native.describe(case.run).versions
    for shape in ((90, 9), (7000, 17), (7000, 9), (8000, 9), (7000, 16), (7000, 5), (7000, 6), (7000, 7), (90, 3)):
        assert case.compare(whole_numbers(p=shape), exact=True) is Fate.PRIMITIVES
    assert [[size for _, size in sizes] for sizes in versions.runs] == [[9], [16], [5], [], [3]]


def test_versions_are_bounded(monkeypatch):
    monkeypatch.setattr("sot.backends.native.versions._MOST_VERSIONS", 1)
    case = compiled("a * a[0], b + b[0]", whole_numbers(a=(9, 5), b=(8, 6))(), may_specialise=True)
    for first, second in itertools.product((2, 3), repeat=2):
        assert case.compare(whole_numbers(a=(99, first), b=(98, second)), exact=True) is Fate.PRIMITIVES
    assert len(native.describe(case.run).versions.runs) == 2


def test_kernels_whose_axes_merge_need_no_version():
    assert native.describe(compiled("p * 2, c + 1", points(9, 6)(), may_specialise=True).run).versions is None


def test_nothing_is_compiled_later_unless_that_is_allowed():
    assert native.describe(compiled(NEAREST, points(90, 3)()).run).versions is None


TRIPLES = "np.abs(x[:, None, None] - x[:, None] * x).sum()"


def test_a_signal_ends_a_huge_reduction():
    case = compiled(TRIPLES, {"x": np.ones(9)}, may_abandon=True)
    assert case.compare(whole_numbers(x=(50,)), exact=True) is Fate.PRIMITIVES
    with pytest.raises(TimeoutError), timeout_by_signal(0.1):
        case.call({"x": np.ones(12_000)})  # Minutes of work.


@pytest.mark.parametrize(
    ("before", "may_abandon", "polls"),
    [("y = x * 2; y += 1", True, True), ("x += 1", True, False), ("x", False, False)],
)
def test_a_graph_is_abandoned_only_before_its_first_effect(before, may_abandon, polls):
    case = compiled(f"{before}; {TRIPLES}", {"x": np.ones(9)}, may_abandon=may_abandon)
    assert any(isinstance(node.op, p.Poll) for node in nodes_of(case)) is polls
