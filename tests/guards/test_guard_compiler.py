import gc

import pytest

from guards import GetItemTracker, Guard, LocalTracker, Source, failed_guard, predicates

X = LocalTracker(0, "x")


class Thing:
    pass


def test_names_the_first_guard_to_fail():
    item = GetItemTracker(X, "rate")
    guards = [Guard.type_is(X, dict), Guard.type_is(item, int), Guard.equals(item, 3)]
    assert failed_guard(guards, None, [{"rate": 3}]) is None
    assert str(failed_guard(guards, None, [{"rate": 4}])) == "x['rate'] == 3"
    assert failed_guard(guards, None, [{}]) is guards[1]
    assert failed_guard(guards, None, [[]]) is guards[0]


def test_subexpressions_are_shared():
    item, source = GetItemTracker(X, 0), Source()
    source.check([Guard.type_is(item, int), Guard.equals(GetItemTracker(X, 0), 3)])
    assert sum("[0]" in line and "state" not in line for line in source.lines) == 1


def test_users_text_stays_text():
    key = "'] or __import__('os').abort() or x['"
    guard = Guard(predicates.HAS_KEY, X, key=key)
    source = Source()
    source.check([guard])
    assert "abort" not in "".join(source.lines)
    assert failed_guard([guard], None, [{key: 1}]) is None


def test_identity_is_weak_and_never_passes_after_death():
    thing = Thing()
    guards = [Guard.identity(X, thing)]
    assert failed_guard(guards, None, [thing]) is None
    del thing
    gc.collect()
    assert all(failed_guard(guards, None, [other]) for other in (None, Thing()))


@pytest.mark.parametrize(("expected", "other"), [(0.0, -0.0), (float("nan"), 1.0), (1j, -1j)])
def test_numbers_are_told_apart_exactly(expected, other):
    guards = [Guard.equals(X, expected)]
    assert failed_guard(guards, None, [expected]) is None
    assert failed_guard(guards, None, [other]) is guards[0]


def test_distinct_objects():
    guards = [Guard.distinct([X, LocalTracker(1, "y")])]
    shared = []
    assert failed_guard(guards, None, [shared, []]) is None
    assert failed_guard(guards, None, [shared, shared]) is guards[0]
