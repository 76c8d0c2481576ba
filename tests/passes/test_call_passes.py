"""The passes that take over from call-outs, and the one that shares selections among the threads."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from sot.primitives import lowered
from tests.passes.harness import ALL_NATIVE, applied

WITH_ROUTINES = replace(ALL_NATIVE, has_routine=lambda op: True)


def spectrum(x):
    return np.fft.rfftn(x)


def test_native_calls_transform_within_the_result():
    done = applied("native_calls", spectrum, np.ones((4, 6, 8)), options=WITH_ROUTINES)
    assert (done.removed, done.added) == ({"call": 1}, {"empty": 1, "rfft": 1, "fft": 2})


def test_native_calls_leave_a_call_whose_routine_is_missing():
    done = applied("native_calls", spectrum, np.ones((4, 6, 8)))
    (call,) = done.nodes("call")
    assert not done.added and call.result.node is call


def test_native_calls_keep_a_sparse_product_in_order_but_not_as_a_barrier():
    done = applied("native_calls", lambda a, x: a @ x, scipy.sparse.csr_array(np.eye(3)), np.ones(3))
    (call,) = done.nodes("call")
    assert isinstance(call.op, lowered.Shortcut) and call.op.effects.escapes and not call.op.effects.barrier


def test_sparse_epilogues_need_many_rows():
    def energy(a, x):
        return x @ (a @ x)

    large, small = (
        applied("sparse_epilogues", energy, scipy.sparse.eye_array(n).tocsr(), np.ones(n)) for n in (9000, 9)
    )
    assert (large.added["parallel"], large.added["product_rows"], small.added) == (1, 1, {})


def test_compaction_makes_one_job_of_the_large_selections_by_one_mask():
    def both(x, y, mask):
        return x[mask], y[mask]

    large, small = (applied("compaction", both, np.ones(n), np.ones(n), np.ones(n, bool)) for n in (100_000, 100))
    assert (large.added["parallel"], large.added["nest"], small.added) == (1, 1, {})
