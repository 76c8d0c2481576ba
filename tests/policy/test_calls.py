import numpy as np
import pytest

import sot

in_sot = sot.psdb.in_sot


def translated(function, **options):
    return sot.symbolic_translate(function, **{"backend": "numpy", **options})


def decisions(function):
    return {each.where.function: each.is_plain for each in function._runner.journal.decisions.values()}


@pytest.mark.parametrize("scale", [1e-5, 1e-2, 10])
@pytest.mark.parametrize("ratio", [0.3, 3])
def test_the_quicker_way_takes_nearly_all_calls(fake, scale, ratio):
    def program(x):
        fake.work(in_sot(), ratio * scale, scale)
        return x + 1

    fast, calls = translated(program), 20_000 if scale < 1e-3 else 500
    assert all(fast(1) == 2 for _ in range(calls))
    assert len(fake.ways) == sot.stats(fast).calls == calls
    assert fake.ways[calls // 2 :].count(ratio < 1) > 0.95 * calls / 2
    assert decisions(fast) == {"program": ratio > 1}


def test_each_size_of_input_has_a_verdict_of_its_own(fake):
    def program(x):
        fake.work(in_sot(), 3e-5, 1e-5 * len(x))
        return x + 1

    fast, small, large = translated(program), np.ones(1), np.ones(100)
    for _ in range(3000):
        fast(small)
    fast(large)
    assert fake.ways[-2:] == [False, True]
    for _ in range(400):
        fast(small)
    fast(large)
    assert fake.ways[-2:] == [False, True]


def test_a_callee_is_judged_too(fake):
    def inner(x):
        fake.work(in_sot(), 0.01, 0.001)
        return x + 1

    def steps(x):
        while True:
            yield inner(x)

    fast = translated(steps)
    generator = fast(1)
    assert [next(generator) for _ in range(30)] == [2] * 30
    assert decisions(fast) == {"inner": True}
    assert not any(fake.ways[-10:])


def test_plain_calls_keep_their_arguments_errors_and_count(fake):
    def program(x, y=1, *rest, z=2, **more):
        fake.work(in_sot(), 1e-4, 1e-6)
        return x / y, rest, z, more

    fast = translated(program)
    forms = [
        ((1,), {}),
        ((1, 2.0), {}),
        ((1,), {"y": 4}),
        ((1, 2, 3), {"z": 5}),
        ((), {"x": 1, "a b": 2}),
        ((3.0,), {"z": 1}),
    ]
    for args, kwargs in forms * 1500:
        assert fast(*args, **kwargs) == program(*args, **kwargs)
    assert not any(fake.ways[-12:])
    assert sot.stats(fast).calls == 9000
    with pytest.raises(ZeroDivisionError) as caught:
        fast(1, 0)
    assert [entry.name for entry in caught.traceback[1:]] == ["program"]
    with pytest.raises(TypeError, match="missing 1 required positional argument"):
        fast()


def test_recursion_that_loses_skips_the_driver(fake):
    @translated
    def depth(n):
        fake.work(in_sot(), 0.01, 0.0001)
        return n and 1 + depth(n - 1)

    for _ in range(60):
        assert depth(6) == 6
    before = sot.stats(depth).calls
    assert depth(6) == 6
    assert sot.stats(depth).calls == before + 1
    assert not any(fake.ways[-7:])


def test_native_code_that_counts_more_work_than_it_took_is_never_tried_plain(fake):
    def total(x):
        s = 0.0
        for i in range(len(x)):
            s += x[i]
        return s, in_sot()

    fast, x = translated(total, backend="native", budget=1000), np.ones(10**6)
    fast(x)
    fake.step = lambda: 0.002
    assert all(fast(x) == (10**6, True) for _ in range(100))
    assert 101 * 10**6 * 5 < fast._runner.driver.account.meter[0] < 101 * 10**6 * 50


def test_threads_count_their_trips_too(fake):
    def triangle(a):
        for i in range(len(a)):
            for j in range(i):
                a[i, j] += 1.0

    fast = translated(triangle, backend="native", budget=1000)
    fast(np.ones((1000, 1000)))
    assert 499_500 * 5 < fast._runner.driver.account.meter[0] < 499_500 * 50


def test_fullgraph_never_runs_plain(fake):
    fast, fake.step = translated(lambda x: (x + 1, in_sot()), fullgraph=True), lambda: 1.0
    assert all(fast(1)[1] for _ in range(50))


def test_reset_forgets_the_verdict(fake):
    def program():
        fake.work(in_sot(), 1.0, 0.1)

    fast = translated(program)
    for _ in range(5):
        fast()
    sot.reset()
    fast()
    assert fake.ways[-2:] == [False, True]


@pytest.mark.parametrize("seconds", [1e-7, 1e-3])
def test_a_generators_calls_are_translated_only_while_that_pays(fake, seconds):
    def step(x):
        fake.work(in_sot(), seconds / 2, seconds)
        return x + 1

    def steps(count):
        for x in range(count):
            yield step(x)

    fast = translated(steps)
    assert list(fast(3000)) == list(range(1, 3001))
    assert list(fast(2)) == [1, 2]
    assert fake.ways[-1000:].count(True) > 990 if seconds > 1e-5 else not any(fake.ways[-1000:])
    if seconds < 1e-5:
        fake.time += 100
        assert all(list(fast(0)) == [] for _ in range(4100)) and sot.stats(fast).calls == 4102
        assert list(fast(1)) == [1] and fake.ways[-1]


def test_calls_that_raise_are_judged_too(fake):
    def program(x):
        fake.work(in_sot(), 0.01, 0.001)
        raise KeyError(x)

    fast = translated(program)
    for _ in range(30):
        with pytest.raises(KeyError):
            fast(1)
    assert not any(fake.ways[-10:])
