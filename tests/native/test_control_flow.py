"""Loops, exits, calls and signals in native code, against plain Python."""

import contextlib
import copy
import signal
import threading
import warnings

import numpy as np
import pytest

import sot
from sot import primitives as p
from sot.backends import native
from sot.primitives import lowered


def captured(function):
    return sot.symbolic_translate(function, fullgraph=True)


@contextlib.contextmanager
def after_each_compile(action):
    compile_graph = native.compile_graph

    def spy(*args, **options):
        run = compile_graph(*args, **options)
        action(native.describe(run).graph)
        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "compile_graph", spy)
        yield


def outcome(function, args):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(*args)
        except (IndexError, ZeroDivisionError) as error:
            result = repr(error)
    return result, args, {str(warning.message).split()[0] for warning in caught}


def assert_agrees(function, *args):
    """Gives the optimised graph."""
    graphs = []
    with after_each_compile(graphs.append):
        np.testing.assert_equal(*(outcome(f, copy.deepcopy(args)) for f in (captured(function), function)))
    return graphs[0]


def has_parallel_loop(graph):
    return any(isinstance(node.op, lowered.Parallel) and node.op.is_users for node in graph.body.walk())


def numbers(*shape):
    return np.random.default_rng(0).integers(0, 9, shape).astype(float)


def rows_apart(a, b):
    for i in range(1, len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] = a[i, j - 1] * 0.5 + b[i - 1, j]


def rows_in_turn(a, b):
    for i in range(1, len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] = a[i - 1, j - 1] * 0.5 + a[i, j - 1] * 0.25 + b[i, j]


def shared_scratch(a, b):
    scratch = np.empty(a.shape[1])
    for i in range(len(a)):
        scratch[:] = b[i]
        a[i] = scratch[::-1]


@pytest.mark.parametrize(
    ("function", "is_parallel"), [(rows_apart, True), (rows_in_turn, False), (shared_scratch, False)]
)
def test_only_independent_trips_run_in_parallel(function, is_parallel):
    assert has_parallel_loop(assert_agrees(function, numbers(400, 500), numbers(400, 500))) == is_parallel


def test_inputs_that_overlap_take_the_careful_version():
    function, plain, ours = captured(rows_apart), numbers(400, 500), numbers(400, 500)
    function(numbers(400, 500), numbers(400, 500))
    function(ours, ours)
    rows_apart(plain, plain)
    np.testing.assert_array_equal(ours, plain)


def test_swapped_buffers():
    def smooth(a, b):
        for _ in range(41):
            b[1:-1] = a[2:] - a[:-2]
            a, b = b, a
        return a

    assert_agrees(smooth, numbers(100), numbers(100))


def test_an_exit_recomputes_what_was_fused_away():
    def scaled(x, divisors):
        for divisor in divisors:
            doubled = x * 2
            try:
                x = doubled[::-1] + 1 / float(divisor)
            except ZeroDivisionError:
                return doubled
        return x

    assert_agrees(scaled, numbers(50), np.array([1, 2] * 20 + [0]))


def test_a_read_is_not_hoisted_above_the_check_that_covers_it():
    def total(a, where):
        start, result = abs(int(where[0])) % 2**50, 0.0
        for i in range(100):
            result += a[start + i] + a[start]
        return result

    assert_agrees(total, numbers(200), np.array([2**45]))


def test_a_loop_that_makes_no_trip_does_not_warn():
    def repeat(x, out, counts):
        for _ in range(counts[0]):
            out += np.log(x)

    assert_agrees(repeat, np.zeros(30), np.zeros(30), np.array([0]))


def test_an_arm_that_is_not_taken_does_not_warn():
    def invert(x, scale):
        for i in range(len(x)):
            x[i] = 1 / x[i] if x[i] != 0 else np.sqrt(max(x[i] - 1, 0.0))
            if scale[0] != 0:
                x[i] += 1 / scale[0]

    assert_agrees(invert, numbers(100), np.zeros(1))


def test_pythons_floats_do_not_warn_beside_numpys():
    def grow(x, big):
        for i in range(len(x)):
            big = big * big
            x[i] = x[i] * 2
        return big

    assert_agrees(grow, numbers(100), 10.0)


def test_errstate_covers_just_its_own_block():
    def quiet_then_loud(x):
        with np.errstate(divide="ignore"):
            inverse = 1 / x
        return np.sqrt(x - 1) + inverse

    assert_agrees(quiet_then_loud, numbers(100))


def test_an_unchanging_call_is_made_once():
    def add_sorted(x, out):
        for i in range(100):
            out += np.sort(x) * i

    graph = assert_agrees(add_sorted, numbers(30), np.zeros(30))
    (loop,) = (node for node in graph.body.nodes if node.regions)
    assert all(not isinstance(node.op, p.CallOut) for node in loop.body.nodes)


def test_numpy_writes_the_real_array_where_there_is_no_native_code():
    def scale(x, places):
        y = x + 1
        np.ldexp.at(y, places, 2)
        np.nextafter.at(y, places, 0.0)
        return y * 2

    assert_agrees(scale, numbers(8), np.array([1, 1, 3]))


def test_items_of_lists():
    def sieve(count, kinds):
        is_prime, found = [True] * count, []
        for i in range(2, count):
            if is_prime[i]:
                found.append(kinds[0] * i)
                for j in range(i * i, count, i):
                    is_prime[j] = False
        return found, is_prime

    assert_agrees(sieve, 500, np.ones(1, np.float32))


def count_up(x):
    total = 0.0
    for i in range(10**15):
        total = total * 0.5 + i
    return total + x[0]


def relax(x):
    while x[0] < 1e300:
        x += 1


@pytest.mark.parametrize("function", [count_up, relax])
def test_an_endless_loop_lets_threads_and_signals_in(function):
    compiled = threading.Event()

    def interrupt():
        compiled.wait()
        threading.Event().wait(0.1)
        signal.raise_signal(signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with after_each_compile(lambda _: compiled.set()), pytest.raises(KeyboardInterrupt):
            captured(function)(np.zeros(5000))
    finally:
        signal.signal(signal.SIGINT, earlier)


def overflow_checks(graph):
    return sum(node.op.name in ("py.add", "py.sub", "py.mul") and bool(node.snapshot) for node in graph.body.walk())


def test_counters_need_no_check_for_overflow():
    def balance(a):
        count = 0
        for i in range(len(a)):
            for j in range(a.shape[1]):
                if a[i, j] > 4:
                    count += 2
                elif a[i, j] < 2:
                    count -= 1
        return count

    assert overflow_checks(assert_agrees(balance, numbers(90, 90))) == 0


def doubling(a):
    total = 1
    for x in a:
        if x > 2:
            total += total
    return total


def striding(a):
    total = 0
    for x in a:
        if x > 2:
            total += 2**57
    return total


def nearly_full(a):
    total = 2**63 - 20
    for x in a:
        if x > 2:
            total += 1
    return total


@pytest.mark.parametrize("function", [doubling, striding, nearly_full])
def test_a_total_that_can_overflow_keeps_its_check(function):
    assert overflow_checks(assert_agrees(function, numbers(300))) > 0
    assert function(numbers(300)) > 2**63


def highest(a):
    best = 2.5
    for x in a:
        if x > best:
            best = x
    return best


def highest_since_zero(a):
    best, found = 2.5, 0
    for x in a:
        if x > best:
            best, found = x, found + 1
        elif x == 0:
            best = 4.5
    return best, found


@pytest.mark.parametrize("scale", [0.1, 1])
def test_a_total_that_starts_as_a_python_float_is_compared_once(scale):
    graph = assert_agrees(highest, numbers(300) * scale)
    (loop,) = (node for node in graph.body.walk() if isinstance(node.op, p.For))
    assert sum(node.op.name == "greater" for node in loop.body.walk()) == 1
    assert type(captured(highest)(numbers(300) * scale)) is type(highest(numbers(300) * scale))
    assert_agrees(highest_since_zero, numbers(300) * scale)
