"""Containers whose keys and lengths depend on data."""

import array
import bisect
import collections
import copy
import dataclasses
import heapq
import itertools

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


@programs((NUMBERS,))
def test_tuples_of_any_length_and_frozensets_as_keys(numbers):
    path, seen, groups = (), {}, set()
    for number in numbers:
        path = (*path[-(number % 4) - 1 :], number)
        seen[path] = seen.get(path, 0) + len(path)
        groups.add(frozenset(path))
        first, *rest = path
        seen[first,] = len(rest)
    return seen, sorted(map(sorted, groups))


@programs((NUMBERS,))
def test_an_ordered_dict_as_a_cache(numbers):
    cache, hits = collections.OrderedDict(), 0
    for number in numbers:
        if number in cache:
            cache.move_to_end(number)
            hits += 1
        else:
            cache[number] = hits
            if len(cache) > 5:
                cache.popitem(last=False)
    return cache, hits


@dataclasses.dataclass(frozen=True, order=True)
class Cell:
    row: int
    column: int


@programs((NUMBERS,))
def test_keys_that_hash_and_compare_by_their_fields(numbers):
    visits, heap = {}, []
    for number in numbers:
        cell = Cell(number % 3, number % 4)
        visits[cell] = visits.get(cell, 0) + 1
        heapq.heappush(heap, copy.copy(cell))
    return visits, heapq.heappop(heap), sorted(heap)


@programs((NUMBERS,))
def test_sets_and_dicts_are_combined(numbers):
    members, table = set(), {}
    for n, number in enumerate(numbers):
        members = (members | {number}).difference(numbers[n + 1 : n + 3])
        table = {**table, number: n} | {n % 5: number}
        if len(table) > 8:
            table.popitem()
    return sorted(members), table


@pytest.mark.parametrize("select", [itertools.combinations, itertools.permutations])
@BACKENDS
def test_selections_of_data(select, backend):
    def weigh(numbers):
        total = 0
        for a, b in select(numbers, 2):
            total = (3 * total + a - b) % 1009
        return total

    agree(weigh, (NUMBERS,), (NUMBERS[:20],), backend=backend)


@programs((NUMBERS,))
def test_bisect_with_bounds_and_a_key(numbers):
    ordered = sorted(numbers)
    return [bisect.bisect_left(ordered, 2 * number, 3, 50, key=lambda x: 2 * x) for number in numbers]


def neighbours(cell):
    for dx in (-1, 0, 1):
        for dy in (-1, 0, 1):
            if dx or dy:
                yield cell[0] + dx, cell[1] + dy


@programs(({(n % 7, n % 5) for n in range(25)},))
def test_a_generator_is_stepped_by_another(cells):
    return collections.Counter(near for cell in cells for near in neighbours(cell))


@programs(([*NUMBERS[:40], 2**62, *NUMBERS[40:]],))
def test_a_generator_with_effects_is_left_in_mid_step(numbers):
    def squares(log):
        for number in numbers:
            log.append(number)
            yield number * number

    log, total = [], 0
    for square in squares(log):
        total += square
    return total, log


@programs((np.arange(25).reshape(5, 5) % 7,))
def test_the_least_is_taken_from_a_dict_whose_first_keys_are_constants(costs):
    frontier, done = {12: 0}, {}
    while frontier:
        cell = min(frontier, key=lambda each: frontier[each])
        done[cell] = frontier.pop(cell)
        for step in (-6, -5, -4, -1, 1, 4, 5, 6):
            near = (cell + step) % 25
            if near not in done and costs[near // 5, near % 5] > 1:
                frontier[near] = done[cell] + 1
    return done


@programs((KEYS[:5],), (KEYS[5:10],))
def test_keys_that_only_some_paths_add_are_needed_in_a_real_dict(keys):
    one, many, inner = {}, {}, {}
    outer = [inner]
    if keys[0] > 5:
        one["a"] = 1
    for name, position in zip("abcd", range(4), strict=True):
        if keys[position] > 5:
            many[name] = inner[name] = position
    one[int(keys[1])] = 2
    outer.insert(int(keys[2]), {})
    return one, list(many.values()), outer


@programs((KEYS,), (KEYS[::-1].copy(),))
def test_a_frozenset_is_a_constant_on_one_path(keys):
    first = frozenset(keys.tolist()) if keys[0] > 5 else frozenset()
    second = frozenset([1.5]) if keys[0] > 5 else frozenset(keys.tolist())
    return len({first, second}), sum(first), sum(second)


@programs((KEYS[:2],), (KEYS[1::-1].copy(),))
def test_equal_members_of_other_classes_stay_apart_on_two_paths(keys):
    numbers, others = set(), set()
    if keys[0] > keys[1]:
        numbers.add(1)
        others.add(np.float64(2.5))
    else:
        numbers.add(1.0)
        others.add((0, 4))
    return list(numbers), list(others)


@programs((KEYS[:2],))
def test_numpy_scalars_and_tuples_are_keys_of_one_dict(keys):
    table = {np.float64(2.5): 1, (0, 4): 2, (1, 1): 3}
    del table[0, 4]
    table[0, 4] = keys[0]
    del table[np.float64(2.5)]
    return table


@programs(*[(np.array(pair),) for pair in itertools.product([0, 1], repeat=2)])
def test_a_value_of_several_kinds_is_inside_what_is_not_returned(flags):
    found = None if flags[0] else "one" if flags[1] else 1.5
    if found is None:
        return 5
    return found, 2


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


def refills_a_list_past_its_iterator(numbers):
    seen = []
    for number in numbers:
        seen.append(number)
        if len(seen) == 30:
            numbers.clear()
            sot.psdb.breakgraph()
            numbers.extend(range(35))
    return seen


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
        *(refills_a_list_past_its_iterator, sorts_what_has_no_order, looks_at_the_list_that_it_sorts),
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


@pytest.mark.parametrize("odd", [0.5, np.float64(0.5), 0, np.nan, None])
def test_a_deep_heap_has_pythons_order(odd):
    def drained(keys):
        heap = []
        for position, key in enumerate(keys):
            heapq.heappush(heap, (key, position))
        return [heapq.heappop(heap)[1] for _ in range(150)], heap

    keys = np.random.default_rng(0).random(200).round(2).tolist()
    keys[70::50] = [odd] * 3
    agree(drained, (keys,), backend="native")


@programs((dict.fromkeys([8, 36, 4, 16, 7, 31, 28, 30, 24, 13, 6, 1, 27, 38, 0, 17, 14, 20, 35, 39, 44]),))
def test_a_set_of_a_dicts_keys_has_pythons_order(table):
    few = dict.fromkeys([33, 17, 9, 1, 49, 25])
    return set(few), list(set(few)), list(frozenset(few)), list({*few, 5}), list(set(table))


@programs((collections.OrderedDict({1: "one", 2: "two"}),))
def test_a_key_that_moves_stays_itself(table):
    table.move_to_end(True)


@programs(*[([None] * length,) for length in (1, 0, 2, 7, 3, 9)])
def test_a_list_is_read_on_a_path_that_its_first_lengths_do_not_take(items):
    found = [()]
    for _ in range(len(items) - 2):
        found[0] = tuple(items)
    return found
