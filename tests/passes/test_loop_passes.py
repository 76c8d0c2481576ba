"""The passes from fusion on, which work on loop nests."""

import numpy as np
import pytest

from sot.passes.pipeline import Goals
from tests.passes.harness import applied

x, y = np.ones((40, 64)), np.ones((40, 64))
large = np.ones((1024, 512))


def by_rows(x, out):
    for i in range(len(x)):
        out[i] = np.exp(x[i])


def test_fusion_makes_one_nest_of_a_chain():
    assert applied("fusion", lambda x, y: np.tanh(x * y + 1), x, y).after == {"empty": 1, "nest": 1}


def test_horizontal_fusion_merges_nests_over_the_same_points():
    assert applied("horizontal_fusion", lambda x: (x + 1, x * 2), x).removed == {"nest": 1}


def test_buffer_reuse_writes_over_a_temporary_but_not_an_input():
    (nest,) = applied("buffer_reuse", lambda x: np.sort(x) * 2, large).nodes("nest")
    assert nest.written[0].node.op.callee == "numpy.sort"
    assert not applied("buffer_reuse", lambda x: x * 2, large).has_changed


def test_safepoint_elimination_keeps_the_poll_of_a_loop_that_may_be_long():
    def spin(n):
        s = 0.0
        for i in range(n):
            s += i * 0.5
        return s

    assert applied("safepoint_elimination", lambda: spin(100)).removed == {"poll": 1}
    assert applied("safepoint_elimination", spin, 100, dynamic=True).after["poll"] == 1


def test_versioning_gives_a_loop_a_copy_with_no_exit():
    def scale(u, a, b):
        for i in range(len(u)):
            u[i] = u[i] * int(a / b)

    (branch,) = applied("versioning", scale, np.ones(100), 1.0, 3.0).nodes("if")
    exits = [[node.op.name for node in arm.walk() if node.snapshot] for arm in branch.regions]
    assert exits == [["poll"], ["poll", "py.int"]]


def test_privatisation_needs_each_trip_to_fill_the_scratch_first():
    def f(x, out, first):
        scratch = np.zeros(64)
        for i in range(len(x)):
            scratch[first:] = x[i, first:]
            out[i] = scratch[::-1]

    assert applied("privatisation", f, x, y, 0).added == {"empty": 1}
    assert not applied("privatisation", f, x, y, 1).has_changed


def product_by_hand(a, b, out):
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                out[i, j] += a[i, k] * b[k, j]


def test_vectorisation_makes_one_nest_of_three_loops_and_keeps_the_order_of_the_sum():
    (node,) = applied("vectorisation", product_by_hand, x, y.T.copy(), np.ones((40, 40))).nodes("nest")
    assert sorted(axis.role.value for axis in node.op.nest.axes) == ["free", "free", "reduced"]
    assert node.op.nest.keeps_order


@pytest.mark.parametrize(("distance", "is_free"), [(0, True), (1, True), (2, False), (-2, False)])
def test_vectorisation_leaves_a_loop_that_carries_a_dependence(distance, is_free):
    def f(u):
        for i in range(1, 100):
            u[2 * i] = u[2 * i + distance] + 1

    assert applied("vectorisation", f, np.ones(300)).has_changed == is_free


def test_blocked_products_take_a_nest_whole_and_a_recurrence_ahead():
    def independent(x, w, out):
        for i in range(len(x)):
            out[i] = x[i] @ w

    def recurrent(x, w, out):
        for i in range(1, len(x)):
            out[i] = x[i] @ w + out[i - 1]

    given = np.ones((100, 128)), np.ones((128, 128)), np.ones((100, 128))
    assert applied("blocked_products", independent, *given).removed == {"nest": 1}
    assert applied("blocked_products", recurrent, *given).added["matmul"] == 1


@pytest.mark.parametrize(("written", "is_blocked"), [(0, True), (-1, False)])
def test_blocked_products_take_the_prefix_that_later_trips_leave_alone(written, is_blocked):
    def substitute(a, u):
        for i in range(1, len(u)):
            u[i + written] = a[i, :i] @ u[:i]

    assert applied("blocked_products", substitute, np.ones((900, 900)), np.zeros(900)).has_changed == is_blocked


@pytest.mark.parametrize(("rows", "is_copied"), [(40, True), (2, False)])
def test_transposition_needs_many_reads(rows, is_copied):
    def update(c, a):
        for i in range(rows):
            for k in range(64):
                c[i, :40] += a[i, k] * a[:, k]

    assert applied("transposition", update, x.copy(), y).has_changed == is_copied


def diffuse(u, steps):
    for _ in range(steps):
        old = u.copy()
        u[1:-1] = (old[2:] + old[:-2]) / 2


def test_buffer_swapping_copies_only_the_border():
    (loop,) = applied("buffer_swapping", diffuse, large.copy(), 20).nodes("for")
    assert loop.count == 10 and [node.op.nest.points for node in loop.body.nodes if node.written] == [1022 * 512] * 2


def test_buffer_swapping_copies_back_only_after_the_last_trip():
    def relax(u):
        change = 1.0
        while change > 1e-3:
            old = u.copy()
            u[1:-1] = (old[2:] + old[:-2]) / 2
            change = abs(u - old).max()

    (loop,) = applied("buffer_swapping", relax, large.copy()).nodes("while")
    stencil, total, whole = 1022 * 512, 1024 * 512, 1024 * 512
    points = [[node.op.nest.points for node in part.nodes if node.written] for part in loop.body.nodes[-1].regions]
    assert points == [[stencil, total], [whole]]


def test_trips_that_a_clock_decides_are_counted_and_tiled():
    def until(u, dt):
        t = 0.0
        while t < 1:
            u[1:-1] += dt * (u[2:] + u[:-2])
            t += dt if t < 0.5 else 2 * dt

    def until_warm(u, dt):
        while u[5, 5] < 9:
            u[1:-1] += dt * (u[2:] + u[:-2])

    assert applied("time_tiling", until, large.copy(), 0.01).added["parallel"] == 1
    assert not applied("trip_counts", until_warm, large.copy(), 0.01).has_changed


def test_copy_trimming_leaves_the_border():
    def relax(u):
        while u.max() > 1:
            new = u.copy()
            new[1:-1] = (u[2:] + u[:-2]) / 2
            u = new
        return u

    nests = applied("copy_trimming", relax, large).nodes("nest")
    assert [node.op.nest.points for node in nests][1:4] == [512, 512, 1022 * 512]


def test_time_tiling_needs_dependences_to_be_near():
    def periodic(u, v):
        for _ in range(20):
            v[1:-1] = u[2:] + u[:-2]
            u[:] = v
            u[0] = u[-2]

    assert applied("time_tiling", diffuse, large.copy(), 20).added["parallel"] == 1
    assert not applied("time_tiling", periodic, *np.ones((2, 100_000))).has_changed


def test_rolling_buffers_keep_three_rows_of_a_temporary():
    def chain(x):
        t = np.exp(x)
        return t[2:] - t[1:-1] + t[:-2]

    (threads,) = applied("rolling_buffers", chain, large).nodes("parallel")
    assert [node.result.type.shape for node in threads.body.nodes if node.op.name == "empty"] == [(3, 512)]


def test_epilogues_join_a_product_unless_they_could_not_be_repeated():
    def accumulate(x, w, out):
        out += x @ w

    (product,) = applied("epilogues", lambda x, w: np.tanh(x @ w + w[0]), large, large[:512]).nodes("matmul")
    assert [node.op.name for node in product.body.nodes] == ["nest"]
    assert not applied("epilogues", accumulate, large, large[:512].copy(), large.copy()).has_changed


def test_parallel_loops_share_out_an_integer_total():
    def count(x, is_used):
        total = 0
        for i in range(len(x)):
            for j in range(x.shape[1]):
                if x[i, j] > (total if is_used else 0):
                    total += 1
        return total

    assert applied("parallel_loops", count, large, False).added["parallel"] == 1
    assert not applied("parallel_loops", count, large, True).has_changed


def test_parallel_loops_need_independent_trips():
    def in_turn(x, out):
        for i in range(1, len(x)):
            out[i] = np.exp(x[i]) * 0.0 + out[i - 1]

    assert applied("parallel_loops", by_rows, large, large.copy(), without=["vectorisation"]).added["parallel"] == 1
    assert not applied("parallel_loops", in_turn, large, large.copy()).has_changed


def test_tiling_gives_only_a_large_nest_to_the_threads():
    assert applied("tiling", np.exp, large).added["parallel"] == 1
    assert not applied("tiling", np.exp, x[:2]).added


def test_concurrency_is_limited_where_each_trip_has_a_large_temporary():
    def f(x, out):
        for i in range(len(out)):
            out[i] = np.cumsum(x + i).max()

    assert applied("concurrency", f, np.ones(100_000), np.zeros(200)).has_changed
    assert not applied("concurrency", by_rows, large, large.copy()).has_changed


def test_safepoints_go_into_a_long_reduction():
    result = applied("safepoints", lambda a, b: np.abs(a[:, None] - b).sum(axis=1), *np.ones((2, 9)), dynamic=True)
    assert result.added["poll"] == 1


def test_quiet_kernels_run_again_what_does_warn():
    result = applied("quiet_kernels", lambda x, y: np.einsum("ij,ij->i", x - y, y), x, y)
    assert [nest.op.quiet for nest in result.nodes("nest")] == [True, False] and result.added["if"] == 1


def test_rechecks_follow_a_product_of_floats_only():
    assert applied("rechecks", lambda x: x @ x[0], x).added["numpy_matmul"] == 1
    assert not applied("rechecks", lambda x: x @ x[0], x.astype(int)).has_changed


def test_rechecks_wait_for_the_floats_of_an_earlier_loop_and_not_its_ints():
    def f(x):
        count, total = 0, 0.5
        while total < float(x[1, 1]):
            count, total = count + 1, total * 1.5
        return x @ x[0], count, total

    (saving,) = applied("rechecks", f, x + 100).nodes("save_flags")
    assert [operand.type.python for operand in saving.operands] == [float]


def test_sinking_allocates_just_before_the_first_use():
    def f(square):
        out = np.zeros(64)
        out[:3] = (square @ square)[0, :3]
        return out

    order = [node.op.title for node in applied("sinking", f, np.ones((64, 64))).graph.body.nodes]
    assert order.index("matmulinto") < order.index("zeros") and order[-2:] == ["zeros", "nest"]


def test_outlining_leaves_kernels_for_nests():
    result = applied("outlining", lambda x: x.sum(axis=0), x)
    assert (result.removed, result.added) == ({"nest": 1}, {"kernel": 1})


def test_assumptions_state_what_sharing_needed_unless_it_is_frugal():
    def f(a, b):
        first = (a[:, None] * b).cumsum(axis=0).max()
        between = np.sort(a).max()
        return first + between + (a[:, None] * b).cumsum(axis=0).min()

    frugal = Goals(lambda dtype: True, is_frugal=True)
    assert applied("assumptions", f, np.ones(9), np.ones(7), dynamic=True).added == {"assume": 1}
    assert not applied("assumptions", f, np.ones(9), np.ones(7), dynamic=True, options=frugal).has_changed
