"""Built-in iterators behave as CPython's do when their containers change, and after errors."""

import collections
import itertools

import numpy as np
import pytest

import sot
from tests.frontend.differential import agree


def grows_a_reversed_dict(table):
    for key in reversed(table):
        table[key + 100] = 0


def changes_values_ahead_of_a_reversed_dict(table):
    total = 0
    for _, value in reversed(table.items()):
        table[1] += value
        total += value
    return total


def grows_a_dict_after_its_iterator_ends(table):
    keys = iter(table)
    seen = list(keys)
    table[100] = 0
    return seen, next(keys, None)


def grows_a_set_before_the_first_member(table):
    members = set(table)
    source = iter(members)
    members.add(100)
    return next(source)


def replaces_members(table):
    members, seen = {1, 2, 3}, []
    for member in members:
        members.remove(member)
        members.add(member % 4 + 4)
        seen.append(member)
    return seen


def feeds_an_unbounded_deque(table):
    waiting = collections.deque(table)
    for key in waiting:
        if key == 2:
            waiting.append(9)


def feeds_a_deque_after_its_iterator_ends(table):
    waiting = collections.deque(table)
    source = iter(waiting)
    seen = list(source)
    waiting.append(9)
    return seen, next(source, None)


def grows_a_list_after_its_adapters_end(table):
    items = []
    sources = zip(table, items, strict=False), enumerate(items), iter(items)
    seen = [list(source) for source in sources]
    items.append(1)
    return seen, [next(source, None) for source in sources], sources[2]


@pytest.mark.parametrize(
    "program",
    [
        *(grows_a_reversed_dict, changes_values_ahead_of_a_reversed_dict, grows_a_dict_after_its_iterator_ends),
        *(grows_a_set_before_the_first_member, replaces_members),
        *(feeds_an_unbounded_deque, feeds_a_deque_after_its_iterator_ends, grows_a_list_after_its_adapters_end),
    ],
)
def test_a_short_container_that_changes_under_its_iterator(program):
    agree(program, ({1: 10, 2: 20, 3: 30},))


def test_replacing_an_item_of_a_deque_is_no_change_to_its_iterator():
    def replace_first(waiting):
        waiting[0] += 1
        waiting.reverse()

    translated, waiting = sot.symbolic_translate(replace_first, fullgraph=True), collections.deque([1, 2, 3])
    for _ in waiting:
        translated(waiting)
    assert list(waiting) == [4, 2, 3]


def test_an_iterator_over_either_of_two_sets():
    def total(x):
        found = 0
        for member in {1, 2} if x.sum() > 0 else {3, 4}:
            found += member
        return found

    agree(total, (np.ones(2),), (-np.ones(2),))


ADAPTERS = pytest.mark.parametrize(
    "adapt",
    [
        *(filter, itertools.filterfalse, itertools.takewhile, itertools.dropwhile),
        lambda function, items: map(function, items),
        lambda function, items: itertools.accumulate(items, lambda total, item: total + function(item)),
        lambda function, items: itertools.chain(map(function, items), [7]),
        lambda function, items: itertools.compress(items, map(function, items)),
    ],
)


@ADAPTERS
def test_an_adapter_goes_on_after_an_error(adapt):
    def skipping(items):
        source = adapt(lambda item: 6 // item, items)
        try:
            return list(source)
        except ZeroDivisionError:
            return list(source)

    agree(skipping, ([1, 0, 2, 9],), ([1, 2, 0, 3] + [1] * 30,), breaks=None)


@ADAPTERS
def test_stop_iteration_from_the_function_ends_an_adapter(adapt):
    def first_of_positive(item):
        return next(iter([item] if item > 0 else []))

    agree(lambda items: list(adapt(first_of_positive, items)), ([1, 2, 0, 3],), breaks=None)


@ADAPTERS
def test_an_adapter_that_no_handler_can_see_is_captured(adapt):
    def guarded(items):
        try:
            return sum(adapt(lambda item: 6 // item, items))
        except ZeroDivisionError:
            return None

    agree(guarded, ([1, 2, 9],), ([1, 0, 9],))


def numbers_its_keys(items):
    table = {}
    table.update((item, len(table)) for item in items)
    return table


def keeps_the_entries_before_an_error(items):
    table = {}
    try:
        table.update((item, 6 // item) for item in items)
    except ZeroDivisionError:
        table["failed"] = True
    return table


def stops_at_the_item_that_decides(items):
    first, second = iter(items), iter(items)
    return {0}.isdisjoint(first), {1}.issuperset(second), list(first), list(second)


@pytest.mark.parametrize(
    "program", [numbers_its_keys, keeps_the_entries_before_an_error, stops_at_the_item_that_decides]
)
def test_a_method_takes_items_only_as_it_needs_them(program):
    agree(program, ((1, 0, 2),))


def test_an_item_is_not_lost_when_a_method_starts_again_on_a_real_dict():
    def register(table, rounds):
        waiting = []
        for _ in range(20):
            table.update((key, len(table)) for key in waiting[:5])
            while len(waiting) < rounds:
                waiting = [2] * (len(waiting) + 1)

    agree(register, ({1: 1}, 0.5))


@pytest.mark.parametrize("misuse", [lambda source: source.close(), len])
def test_an_adapter_is_no_generator_after_a_side_exit(misuse):
    def misused(items):
        source = itertools.accumulate(items)
        next(source)
        return misuse(source)

    agree(misused, ([1, 2],), breaks=None)
