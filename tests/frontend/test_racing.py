"""The choice between captured and plain, given the times."""

from sot.runtime.racing import Race


def outcome(times, segments=1000, is_call_bound=False):
    race = Race()
    rests = [race.record(seconds, segments, is_call_bound=is_call_bound) for seconds in times]
    return rests[-1] > 0, race.is_settled


def test_plain_wins_only_if_it_beats_both_captured_calls():
    assert outcome([4e-3, 1e-3, 4e-3]) == (True, False)
    assert outcome([4e-3, 3e-3, 2e-3]) == (False, False)
    assert outcome([1e-3, 9e-3, 1e-3]) == (False, True)


def test_no_plain_trial_where_breaks_cannot_matter():
    assert outcome([1e-2], segments=2) == outcome([1e-6]) == outcome([5.0], segments=10**6) == (False, True)
    assert outcome([5.0], segments=1, is_call_bound=True) == (False, False)
