"""The passes that run while the graph is still made of the primitives that were traced."""

import numpy as np
import pytest
from scipy.special import struve

from sot import primitives as p
from sot.nn import functional
from sot.passes.pipeline import Goals
from tests.passes.harness import applied, names

x, y = np.ones((40, 64)), np.ones((40, 64))


def test_plain_time_is_given_to_each_loop():
    def total(v):
        s = 0.0
        for i in range(len(v)):
            s += v[i]
        return s

    (loop,) = applied("plain_time", total, np.ones(100)).nodes("for")
    assert loop.op.plain_time > 0


def test_check_elimination_trusts_a_counter_but_not_a_doubling():
    def count(v):
        counted = doubled = 1
        for i in range(len(v)):
            if v[i] > 0:
                counted += 1
                doubled *= 2
        return counted, doubled

    graph = applied("check_elimination", count, np.zeros(100)).graph
    checked = [node for node in graph.body.walk() if isinstance(node.op, p.Number) and node.snapshot]
    assert set(names(checked)) == {"py.mul"}


def test_unions_keep_a_python_float_one():
    def clipped(v):
        for i in range(len(v)):
            excess = 0
            if float(v[i]) > 1:
                excess = 2 * float(v[i])
            v[i] += excess

    result = applied("unions", clipped, np.arange(100.0))
    assert result.removed == {"if": 1, "add": 1}


def test_unions_leave_one_comparison_for_a_float_that_becomes_numpys():
    def largest(v):
        best = 0.0
        for i in range(len(v)):
            if v[i] > best:
                best = v[i]
        return best

    assert applied("unions", largest, np.arange(100.0)).removed["greater"] == 1


def test_dce_drops_unused_work_and_keeps_writes():
    def f(x, y):
        np.exp(x)
        y += 1

    result = applied("dce", f, x, y.copy())
    assert (result.removed, result.after["add"]) == ({"exp": 1}, 1)


def test_cse_shares_a_value_until_its_operand_is_written():
    def f(x):
        a, b = x.sum(), x.sum()
        x[0] = 1
        return a + b + x.sum()

    result = applied("cse", f, x.copy())
    assert (result.before["sum"], result.after["sum"]) == (3, 2)


def test_licm_moves_only_what_the_loop_leaves_alone():
    def f(x, y):
        for i in range(len(y)):
            y[i] = x.max() + y.sum()

    (loop,) = applied("licm", f, x, y.copy()).nodes("for")
    assert {"max", "sum"} & set(names(loop.body.walk())) == {"sum"}


def test_licm_moves_arithmetic_that_can_fail_out_of_both_loops():
    def f(x, dt, dx):
        while x.max() < 9:
            for i in range(len(x)):
                x[i] += dt / dx**2

    (loop,) = applied("licm", f, x.copy(), 0.5, 0.25).nodes("while")
    assert {node.op.name for node in loop.body.walk() if node.snapshot} == {"poll"}


def test_unguarded_writes_go_to_numpy():
    def spread(v):
        v[::2] = v[:50]

    def shift(v):
        v[1:] = v[:-1]

    assert applied("unguarded_writes", spread, np.ones(100)).added == {"call": 1}
    assert not applied("unguarded_writes", shift, np.ones(100)).has_changed


def test_predication_works_under_the_mask():
    def f(x):
        m = x > 0
        x[m] = np.sqrt(x[m])

    result = applied("predication", f, x.copy())
    assert (result.removed, result.added["chosen"], result.added["assign"]) == ({"place": 1}, 1, 1)


def test_predication_does_not_move_a_read_past_a_write():
    def f(x):
        m = x > 0
        chosen = x[m]
        x[0] = 5
        return chosen.sum()

    assert not applied("predication", f, x.copy()).has_changed


def test_fallbacks_call_numpy_for_a_ufunc_with_no_body():

    result = applied("fallbacks", lambda x: struve(1.0, x) * 2, x)
    assert [node.op.callee for node in result.nodes("call")] == ["struve"] and result.after["multiply"] == 1


@pytest.mark.parametrize(("filters", "kernel", "copies"), [(8, 3, 1), (2, 3, 0), (8, 1, 0)])
def test_windows_are_sums_over_a_view_or_over_a_copy_that_many_filters_read(filters, kernel, copies):
    result = applied("windows", functional.conv2d, np.ones((1, 2, 8, 8)), np.ones((filters, 2, kernel, kernel)))
    assert (result.after["conv2d"], result.after["sum"], result.after["assign"]) == (0, 1, copies)


def test_zeros_are_filled_late_only_where_much_is_written():
    def padded(x, rows):
        out = np.zeros((602, 600))
        out[:rows] = x
        return out

    assert applied("zeros", lambda x: padded(x, 600), np.ones(600)).removed == {"zeros": 1}
    assert not applied("zeros", lambda x: padded(x, 2), np.ones(600)).has_changed


def test_gathering_turns_a_mask_of_rows_into_indices():
    assert applied("gathering", lambda x, r: x[r], x, np.ones(40, bool)).added == {"gather": 1, "iota": 1}


def test_decompose_makes_a_sum_of_a_matrix_times_a_vector():
    result = applied("decompose", lambda x, v: x @ v, x, np.ones(64))
    assert (result.removed, result.added["multiply"], result.added["sum"]) == ({"matmul": 1}, 1, 1)


def test_materialisation_stores_a_total_that_would_hold_all_its_terms():
    def f(a, b, c, d):
        return np.sort(a) + np.sort(b) + np.sort(c) + np.sort(d)

    frugal = Goals(lambda dtype: True, is_frugal=True)
    assert applied("materialisation", f, *np.ones((4, 50)), dynamic=True, options=frugal).added["materialise"]
    assert not applied("materialisation", f, *np.ones((4, 50)), options=frugal).has_changed
