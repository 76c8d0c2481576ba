import pytest

from tests.frontend.object_programs import check


@pytest.mark.parametrize(("backend", "seeds"), [("numpy", range(20, 70)), ("native", range(100, 110))])
def test_random_programs_agree_and_are_captured(backend, seeds):
    captured = [check(seed, backend) for seed in seeds]
    assert sum(captured) >= 0.9 * len(seeds)
