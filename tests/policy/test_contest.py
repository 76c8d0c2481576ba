import itertools

import pytest

from sot.runtime.policy.contest import PATIENCE, Contest, Sample


def play(contest, calls, captured, plain, floor=0.0):
    """Gives the way that each call ran, and the time that they all took."""
    ways, total = [], 0.0
    for _ in range(calls):
        is_plain = contest.wants_plain
        seconds = plain if is_plain else captured
        contest.record(Sample(is_plain, seconds, 0.0 if is_plain else floor))
        ways.append(is_plain)
        total += seconds
    return ways, total


@pytest.mark.parametrize("plain", [1e-5, 1e-3, 0.1, 10])
@pytest.mark.parametrize("ratio", [0.01, 0.5, 0.9, 1, 1.2, 3, 100])
def test_the_long_run_costs_little_more_than_the_quicker_way(plain, ratio):
    contest, captured = Contest(), plain * ratio
    play(contest, int(PATIENCE / captured) + 100, captured, plain)
    _, total = play(contest, 5000, captured, plain)
    assert contest.is_plain == (ratio >= 1)
    assert total < 1.05 * 5000 * min(captured, plain)


def test_code_that_is_known_to_be_ahead_is_never_run_plain():
    ways, _ = play(Contest(), 1000, captured=1.0, plain=50.0, floor=2.0)
    assert not any(ways)


def test_a_long_call_that_loses_is_made_only_once():
    ways, _ = play(Contest(), 20, captured=30.0, plain=1.0)
    assert ways == [False] + [True] * 19


def test_trials_become_rarer():
    ways, _ = play(Contest(), 20_000, captured=1e-3, plain=2e-3)
    trials = [at for at, is_plain in enumerate(ways) if is_plain]
    gaps = [later - earlier for earlier, later in itertools.pairwise(trials)]
    assert len(gaps) >= 3
    assert all(longer > 3 * shorter for shorter, longer in itertools.pairwise(gaps))


def test_one_slow_sample_does_not_overthrow_the_winner():
    contest = Contest()
    contest.record(Sample(False, 0.1))
    assert contest.record(Sample(True, 0.02)) is None
    play(contest, 12, captured=0.005, plain=0.02)
    assert contest.verdict is not None and not contest.is_plain


@pytest.mark.parametrize(("before", "after"), [(0.2, 5), (5, 0.2)])
def test_the_verdict_follows_the_data(before, after):
    contest = Contest()
    play(contest, 1000, captured=before * 1e-2, plain=1e-2)
    assert contest.is_plain == (before > 1)
    play(contest, 50 if after > 1 else 4000, captured=after * 1e-2, plain=1e-2)
    assert contest.is_plain == (after > 1)


def test_threads_that_plain_code_leaves_spinning_do_not_decide():
    contest, spinning = Contest(), 0.0
    for _ in range(300):
        is_plain = contest.wants_plain
        seconds = 0.05 if is_plain else 0.06 if spinning > 0 else 0.04
        spinning = 0.1 if is_plain else spinning - seconds
        contest.record(Sample(is_plain, seconds))
        assert not contest.is_plain
    assert contest.verdict is not None
