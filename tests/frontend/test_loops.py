"""Loops and branches on data, captured whole. Each test is a program, which runs plain and translated."""

import itertools
import math

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, Box, agree, programs, vector

SIZES = [(vector(40),), (vector(0),), (vector(1),), (vector(23, 1),)]
SOME = [(vector(40),), (vector(23, 1),), (-np.abs(vector(40)),)]


@programs(*SIZES)
def test_accumulator_changes_type(x):
    total = 0
    for value in x:
        if value > 0:
            total += value
    return total, total / 2


@programs(*SIZES)
def test_best_so_far(x):
    best = where = None
    for i, value in enumerate(x):
        if best is None or value < best:
            best, where = value, i
    return best, where


@programs(*SOME)
def test_break_continue_and_else(x):
    seen = 0
    for i in range(len(x)):
        if x[i] < -1:
            continue
        if x[i] > 1.2:
            found = i
            break
        seen += 1
    else:
        found = -1
    return seen, found, i


@programs(*SOME)
def test_return_from_nested_loops(x):
    for i in range(len(x)):
        for j in range(i):
            if x[i] * x[j] > 1.5:
                return i, j
            if x[j] > 1:
                break
    return None


@programs((vector(30), 1e-3), (vector(30), 1e-9), rounding=8)
def test_while_until_converged(x, tolerance):
    steps = 0
    while True:
        y = 0.5 * (x + np.cos(x))
        steps += 1
        if np.abs(y - x).max() < tolerance or steps > 500:
            break
        x = y
    return x, steps


@programs((vector(12), vector(12, 1), 21), (vector(12), vector(12, 1), 40))
def test_swapped_buffers_keep_their_identity(a, b, steps):
    for _ in range(steps):
        b[1:-1] = 0.5 * (a[2:] + a[:-2])
        a, b = b, a
    return a, b


@programs(*SOME)
def test_array_shrinks_on_each_trip(x):
    rounds = 0
    while len(x) > 2:
        x = x[x > x.min()]
        rounds += 1
    return x, rounds


@programs((vector(), 50), (vector(), 0), (vector(), 77))
def test_list_grows_and_is_used(x, n):
    history, pairs = [], [(0, 0.0)]
    for step in range(n):
        x = x * 0.9
        history.append(x)
        pairs.append((step, float(x[0])))
    return (np.stack(history), history[-1] is x) if history else None, len(pairs), pairs[-1][1], pairs


@programs(*SOME)
def test_comprehension_with_a_filter(x):
    kept = [value * 2 for value in x if value > 0]
    return len(kept), sum(kept), np.array(kept), kept[:2]


@programs((Box(0.0), {"n": 0}, vector(50)), (Box(1), {"n": 5}, vector(60)))
def test_attributes_and_entries_are_carried(box, counts, x):
    for value in x:
        box.value += value
        counts["n"] += 1
        if value > 1:
            counts["last"] = value


@programs((vector(), 40), (vector(), 0), (vector(), 3))
def test_new_object_on_each_trip(x, n):
    first = state = Box({"x": x, "t": 0})
    for _ in range(n):
        state = Box({"x": state.value["x"] + 1, "t": state.value["t"] + 1})
    return state, first


@programs((vector(), 40), (vector(), 41))
def test_state_is_made_on_the_first_trip(x, n):
    state = {}
    for _ in range(n):
        if "m" not in state:
            state["m"] = np.zeros_like(x)
        state["m"] = 0.9 * state["m"] + x
    return state


@programs((vector(20), [1.0]), (vector(25), [1.0, 2.0]))
def test_appends_to_the_callers_list(x, log):
    log.append("start")
    for value in x:
        log.append({"value": value})
    log.append(len(log))


@programs((27,), (97,), (871,), (2**61 + 1,))
def test_ints_never_wrap(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@programs((np.zeros(20), 15), (np.zeros(20), 18), (np.zeros(20), 25))
def test_bad_index_keeps_earlier_writes(x, n):
    for i in range(n):
        x[i] = i


@programs((vector(30), vector(20, 1)), (vector(11), vector(25, 1)))
def test_zip_enumerate_and_reversed(a, b):
    total = 0.0
    for i, (p, q) in enumerate(zip(a, reversed(b), strict=False), 3):
        total += i * p * q
    for i in range(len(a) - 1, 2, -3):
        total -= a[i]
    return total


@programs(*SOME)
def test_generator_expressions_over_data(x):
    return (
        sum(v * v for v in x if v > 0),
        max(abs(v) for v in x),
        any(v > 1.5 for v in x),
        min(range(len(x)), key=lambda i: x[i]),
    )


@programs(*SOME)
def test_boolean_operators_and_scalar_maths(x):
    count = 0
    for i in range(1, len(x)):
        a, b = float(x[i - 1]), float(x[i])
        if -1 < a < b <= 1 or (a > 0 and not b > 0):
            count += math.floor(math.sqrt(abs(a)) * 10) ^ (i & 3) if a else min(i, 4)
    return count


@programs((vector(), [vector(seed=n) for n in range(12)]), rounding=16)
def test_loop_that_needs_constants_is_unrolled(x, weights):
    named = {}
    for i in range(len(weights)):
        x = np.tanh(x * weights[i])
        named[f"h{i}"] = x
    return named


@programs((np.arange(50) % 7,), (np.arange(31) % 5,))
def test_list_indexed_by_data(keys):
    counts, table = [0] * 7, (1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5)
    total = 0.0
    for key in keys:
        counts[key] += 1
        total += table[key]
    return counts, total


@programs(*SOME)
def test_explicit_stack(x):
    stack, total = [0], 0.0
    while stack:
        node = stack.pop()
        total += x[node]
        for child in (2 * node + 1, 2 * node + 2):
            if child < len(x):
                stack.append(child)
    return total


@programs(*[([float(v) for v in vector(n)],) for n in (100, 120, 3000)], translations=2)
def test_long_list_is_data(values):
    total = 0.0
    for value in values:
        total += value
    return total, np.array(values).max(), values[3], sum(values)


@programs(*SOME)
def test_variable_bound_on_some_paths(x):
    for value in x:
        if value > 0:
            last = value
    return last


@programs(*SOME)
def test_raising_arm(x):
    total = 0.0
    for value in x:
        if value > 1.2:
            raise ValueError(f"too big: {value:.2f}")
        total += value
    return total


@programs(*SOME)
def test_handler_in_a_loop(x):
    total = 0.0
    for value in x:
        try:
            total += math.log(value)
        except ValueError:
            total -= 1
    return total


@programs(*SOME)
def test_shared_iterator(x):
    items = iter(x)
    total = 0.0
    for first in items:
        total += first * next(items, 1.0)
    return total, next(items, None)


@programs(*SOME)
def test_strings_chosen_by_data(x):
    label = "none"
    for value in x:
        if value > 1:
            label = "high"
        elif value < -1:
            label = "low"
    return label, label == "low", f"{label}:{x[0]:.3f}"


@programs(*SOME)
def test_closure_cell_is_carried(x):
    total = 0.0

    def add(value):
        nonlocal total
        total += value
        return total > 2

    for value in x:
        if add(value):
            break
    return total


@BACKENDS
def test_translation_does_not_grow_with_the_trip_count(backend):
    def decay(x, steps):
        for _ in range(steps):
            x = x * 0.5 + 1
        return x

    agree(decay, *[(vector(), steps) for steps in (100, 200, 0, 1, 5000)], backend=backend, translations=3)
    sizes = [len(sot.explain(decay, vector(), steps).graphs[0].nodes) for steps in (100, 10_000)]
    assert sizes[0] == sizes[1]


@programs(("ACGTé" * 8, "AGGT" * 9), ("TT" * 11, "AGC" * 9), ("", "A" * 20), ("\U0001f600b" * 10, "ab"))
def test_strings_are_indexed_in_a_loop(first, second):
    matches = vowels = 0
    for i in range(min(len(first), len(second))):
        matches += first[i] == second[i]
    for letter in first:
        vowels += ord(letter) if letter in "AEé" else 0
    return matches, vowels, second[matches % len(second)]


@programs((np.arange(35.0).reshape(5, 7),), (np.ones((6, 4)),), (np.ones((0, 4)),))
def test_grids_of_indices(a):
    total = 0.0
    for i, j in itertools.product(range(len(a)), range(1, a.shape[1], 2)):
        total += a[i, j] * i
    for (i, _), value in np.ndenumerate(a):
        total += value * i
    return total, [a[index] for index in np.ndindex(a.shape)]


@programs(([1.5] * 40,), ([1.5] * 39 + [2],), ([3] * 39 + [2**70],), ([True] * 40,), breaks=None)
def test_long_list_with_an_odd_item(values):
    total = 0
    for value in values:
        total += value
    return total, sorted(values)[-1]


def test_loop_with_irregular_sizes_stops_leaving_the_graph():
    def shuffle(x, levels):
        for level in range(levels):
            x = x.reshape(2**level, 2, -1).transpose(1, 0, 2).reshape(-1) * 2
        return x

    translated = sot.symbolic_translate(shuffle, backend="numpy")
    exits = []
    for _ in range(3):
        assert np.array_equal(translated(np.arange(1024.0), 10), shuffle(np.arange(1024.0), 10))
        exits.append(sot.stats(translated).side_exits)
    assert exits[0] == exits[2]


@programs((vector(700),), (vector(800),), rounding=16)
def test_row_is_changed_after_it_is_appended(x):
    rows = []
    for value in x:
        row = [0.0]
        rows.append(row)
        row.append(float(value))
    return rows[:0], np.array(rows).sum(), rows


@programs((vector(200),), (vector(300),), (np.arange(100, dtype=np.uint8),), (np.full(70, 2**63, np.uint64),))
def test_a_long_array_as_a_list(x):
    before = x.tolist()
    x[0] = 7
    total = 0
    for value in before:
        total += value
    return total, before, x[x > 1].tolist(), np.array(np.stack([x, x]).tolist())


def heavy_step(x, y):
    for k in range(8):
        x = np.tanh(x * y + k) - y * 0.5 + np.abs(x)
    return x


@pytest.mark.parametrize("items", [list, tuple, lambda pairs: dict(enumerate(pairs)).values()])
def test_the_body_of_a_loop_over_many_arrays_is_compiled_once(items):
    def total(pairs):
        result, ran_captured = np.zeros(6), True
        for x, y in items(pairs):
            result += heavy_step(x, y)
            ran_captured &= sot.psdb.in_sot()
        return result, ran_captured

    pairs = [(vector(seed=n), vector(seed=n + 1)) for n in range(300)]
    report = sot.explain(sot.symbolic_translate(total, backend="numpy"), pairs)
    np.testing.assert_equal(report.result, (total(pairs)[0], True))
    assert [each.kind for each in report.breaks] == (["limit"] if items is tuple else [])
    assert sum(len(graph.nodes) for graph in report.graphs) < 300
    assert not sot.explain(total, pairs[:8]).breaks


def test_a_loop_is_resumed_by_one_translation_on_every_trip():
    def run(x):
        for n in range(12):
            x = x * 0.5 + 1
            sot.psdb.breakgraph()
            x = np.tanh(x) + n
        return x

    assert agree(run, (vector(),), breaks=1).translations <= 3


def test_an_instruction_that_always_breaks_stops_being_specialised():
    def total(y):
        return math.fsum(y) + (y * 2).sum()

    assert agree(total, *[(np.arange(size) // 2,) for size in range(3, 15)], breaks=1).translations <= 10


@programs((np.arange(12.0).reshape(4, 3),), (np.arange(20.0).reshape(5, 4),))
def test_a_sequence_of_views_is_assigned_one_at_a_time(a):
    a[:2] = [a[1], a[0]]
    a[1:3] = a[3] * 2, a[1]
    a[0, :2] = a[2, 1, ...], a[0, 0, ...]
    a[2:4] = [a[1]]
    a[:] = [a[len(a) - 1 - n] for n in range(len(a))]
