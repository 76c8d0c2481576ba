"""Containers whose keys and lengths depend on data."""

import array
import bisect
import collections
import heapq

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, agree, observe, programs

KEYS = np.random.default_rng(0).integers(0, 12, 60)
NUMBERS = KEYS.tolist()


@programs((KEYS,), (KEYS[:33],))
def test_dicts_and_sets(keys):
    plain, groups, counts, seen = {}, collections.defaultdict(list), collections.Counter(), set()
    for n in range(len(keys)):
        key = int(keys[n])
        plain[key, key % 2] = plain.get((key, key % 2), 0.0) + n
        groups[key % 3].append(n)
        counts[key] += 1
        if key in seen:
            seen.discard(key)
        else:
            seen.add(key)
    return plain, groups, counts, seen, dict(plain)


@programs((NUMBERS,))
def test_queues_heaps_and_sorted_lists(numbers):
    queue, heap, ordered, out = collections.deque(), [], [], []
    for n, number in enumerate(numbers):
        queue.append(number)
        heapq.heappush(heap, (number * 0.5, n))
        bisect.insort(ordered, number)
        if number % 3 == 0:
            out.append((queue.popleft(), heapq.heappop(heap)))
    return queue, heap, ordered, out


@programs(([[n * k % 7 for k in range(20)] for n in range(20)],))
def test_lists_of_lists(rows):
    for n in range(1, len(rows)):
        rows[n][1:3] = rows[n - 1][:2]
        rows[n].insert(rows[n].pop(), n)
    rows.sort(key=lambda row: -row[4])
    return min(rows, key=lambda row: row[2])


@programs(("acgtta" * 9, bytearray(range(40)), array.array("d", range(40))))
def test_text_and_buffers(text, raw, packed):
    counts = {}
    for n in range(len(raw)):
        word = text[n : n + 3]
        counts[word] = counts.get(word, 0) + (word < "gt")
        raw[n] = (raw[n - 1] + ord(text[n])) % 256
        packed[n] += raw[n] / 2
    return counts


@programs((NUMBERS,))
def test_a_dict_is_made_of_many_pairs(numbers):
    return dict(enumerate(numbers))


def grows_a_dict(numbers):
    table = dict(enumerate(numbers))
    for key in table:
        if key == 30:
            table[-1] = 0


def grows_a_set(numbers):
    members = set(numbers)
    for member in members:
        members.add(member + 100 * (member == 7))
    return members


def shrinks_a_list(numbers):
    for number in numbers:
        if number % 2:
            numbers.remove(number)


def shrinks_a_reversed_list(numbers):
    seen = []
    for number in reversed(numbers):
        seen.append(number)
        del numbers[len(numbers) - number % 3 :]
    return seen


def feeds_a_full_deque(numbers):
    recent = collections.deque(numbers[:3], maxlen=3)
    for number in recent:
        recent.append(number)


def sorts_what_has_no_order(numbers):
    numbers[40] = None
    numbers.sort()


def looks_at_the_list_that_it_sorts(numbers):
    numbers.sort(key=lambda number: number * (len(numbers) - 1))


@BACKENDS
@pytest.mark.parametrize(
    "program",
    [
        *(grows_a_dict, grows_a_set, shrinks_a_list, shrinks_a_reversed_list, feeds_a_full_deque),
        *(sorts_what_has_no_order, looks_at_the_list_that_it_sorts),
    ],
)
def test_a_container_that_changes_while_it_is_in_use(program, backend):
    agree(program, (NUMBERS,), backend=backend, breaks=None)


@programs((KEYS,))
def test_a_generator_is_finished_after_its_error(keys):
    def inverses():
        for key in keys:
            yield 12 // int(key)

    total, source = 0, inverses()
    try:
        for value in source:
            total += value
    except ZeroDivisionError:
        return total, next(source, "finished")


def test_verifying_changes_each_container_once():
    def tally(keys, counts, order):
        for key in keys:
            counts[int(key)] = counts.get(int(key), 0) + 1
            order.append(key * 0.5)
        return np.array(order).sum()

    captured = sot.symbolic_translate(tally, verify=True, fullgraph=True)
    assert observe(captured, (KEYS, {}, [])) == observe(tally, (KEYS, {}, []))
