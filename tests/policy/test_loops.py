import random

import numpy as np
import pytest

import sot

in_sot = sot.psdb.in_sot


def translated(function, **options):
    return sot.symbolic_translate(function, **{"backend": "numpy", **options})


def given_back(function):
    """The loops that run plain, each as its header's line within the function."""
    found = function._runner.journal.decisions.values()
    return {each.where.line - function.__code__.co_firstlineno for each in found if each.lines and each.is_plain}


@pytest.mark.parametrize("ratio", [0.2, 5])
def test_a_loop_is_judged_within_one_call(fake, ratio):
    def program(n):
        total = 0
        for i in range(n):
            fake.work(in_sot(), ratio * 1e-3, 1e-3)
            total += i
        return total, in_sot()

    fast = translated(program)
    assert fast(5000) == (sum(range(5000)), True)
    assert len(fake.ways) == 5000
    assert fake.time < 1.1 * 5 * min(ratio, 1)
    assert given_back(fast) == ({2} if ratio > 1 else set())


def test_an_inner_loop_goes_back_without_the_outer_one(fake):
    def program(n):
        for _ in range(n):
            fake.work(in_sot(), 1e-3, 1e-2)
            for _ in range(n // 50):
                fake.work(in_sot(), 1e-3, 1e-4)

    fast = translated(program)
    fast(1000)
    assert given_back(fast) == {3}
    assert fake.time < 1.1 * 1000 * (2 * 1e-3 + 19 * 1e-4)  # The graph runs up to the first break in the inner loop.


def test_a_loop_in_cpython_comes_back_when_compiled_code_wins_again(fake):
    def program(n):
        for i in range(n):
            fake.work(in_sot(), 1e-3, 1e-4 if i < 2000 else 1e-2)

    translated(program)(4000)
    assert not any(fake.ways[1500:1600])
    assert fake.ways[-1000:].count(True) > 950


def test_a_loop_that_keeps_taking_side_exits_goes_back(fake):
    def program(n):
        total = 0.0
        for i in range(n):
            try:
                total += 1.0 / (i % 2)
            except ZeroDivisionError:
                total -= 3
        return total

    fast, fake.step = translated(program, budget=1000), lambda: 1e-5  # Only the driver reads the clock, so it loses.
    assert fast(40_000) == program(40_000)
    assert given_back(fast) == {2}
    assert 100 < sot.stats(fast).side_exits < 5000


def lines_of(count):
    yield from map(str, range(count))


@pytest.mark.parametrize("source", [lines_of, lambda count: iter([str(n) for n in range(count)])])
def test_a_cheap_outer_loop_does_not_take_its_inner_loop_with_it(fake, source):
    def program(lines, x):
        seen = []
        for line in lines:
            total = 0.0
            for i in range(len(x)):
                total += x[i]
            seen.append((line, total, in_sot()))
        return seen

    fast, fake.step = translated(program, backend="native", budget=1000), lambda: 1e-4
    assert fast(source(300), np.ones(100_000)) == [(str(n), 100_000, True) for n in range(300)]


def count_up(x, n, between):
    total, ways = 0.0, []
    for k, (i, item) in enumerate(zip(range(n), x, strict=False)):
        total += item * k - i
        between(i)
        ways.append(in_sot())
    return total, ways


def test_a_long_call_enters_code_that_becomes_ready(fake, slow_compiler):
    def pass_time(i):
        fake.time += 0.01
        if i == 100:
            slow_compiler.finish()
            fast._runner.driver.account.balance = 1000.0

    def program(x):
        x = x * 2
        return count_up(x, 120, between)

    between, x = sot.disable(pass_time), np.arange(150.0)
    fast = translated(program, backend="native", budget=0.01)
    total, ways = fast(x)
    assert total == count_up(x * 2, 120, int)[0]
    assert not any(ways[:100]) and any(ways[100:])


def nested(n, log):
    total = 0
    for i in range(n):
        j = i % 7
        while j:
            log(i, j)
            if (i + j) % 11 == 0:
                break
            j -= 1
        else:
            total += sum([k * i for k in range(3)])
        total += j
    return total


def iterators(n, log):
    x, shared = np.arange(n * 2.0), iter(range(3 * n))
    for k, (a, b) in enumerate(zip(x[::2], range(n, 0, -1), strict=False), 5):
        log(k, a, b)
    for row in x.reshape(-1, 2):
        log(row.sum())
    for a in shared:
        log(a, next(shared), next(shared))
    for a, b in zip(x, x, strict=True):
        log(a + b)
    return k


def handlers(n, log):
    def note(value):
        log(value, total)

    total = 0
    for i in range(n):
        try:
            with np.errstate(all="ignore"):
                total += 12 // (i % 4)
                note(i)
        except ZeroDivisionError:
            for j in range(2):
                note(-j)
            continue
        finally:
            total += 1
        if i == n - 2:
            unbound = i
            del unbound
            raise KeyError(total)


@pytest.mark.parametrize("program", [nested, iterators, handlers])
@pytest.mark.parametrize("seed", range(3))
def test_any_change_of_course_keeps_the_behaviour(fake, program, seed):
    def observe(function):
        events = []
        try:
            events.append(function(400, sot.disable(lambda *event: events.append((event, fake() and None)))))
        except KeyError as error:
            events.append(error.args)
        return events

    rng = random.Random(seed)
    fast, fake.step = translated(program, budget=seed / 10), lambda: rng.choice([1e-5, 1e-4, 1e-3, 1e-2])
    for _ in range(8):
        assert observe(fast) == observe(program)
    assert sot.stats(fast).translations and fast._runner.journal.decisions


@pytest.mark.parametrize("ratio", [0.3, 5])
def test_a_native_loop_that_keeps_calling_python_is_judged_too(fake, ratio):
    def program(n):
        total = 0.0
        for i in range(n):
            total += step(1e-6 if in_sot() else 1e-6 / ratio) + i
        return total

    def pass_time(seconds):
        fake.time += seconds
        return 1.0

    step = sot.register_op(pass_time, infer=lambda seconds: 0.0)
    fast, n = translated(program, backend="native", budget=1000), 2_000_000
    assert fast(n) == n * (n + 1) / 2
    assert given_back(fast) == ({2} if ratio > 1 else set())
    assert len(fast._runner.journal.decisions) == 1
    assert fake.time < n * 1e-6 / max(ratio, 1) * 1.25 + 0.5
    assert sot.stats(fast).side_exits == 0
