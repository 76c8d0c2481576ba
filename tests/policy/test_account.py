import math
import pickle

import numpy as np
import pytest

import sot
from sot import preemption
from sot.runtime.options import Options
from sot.runtime.policy.account import EARNING, FIRST_RESERVE, CompileAccount


def wait(fake, seconds):
    def work(deadline):
        fake.time += seconds

    return work


def run(account, fake, seconds):
    account.enter()
    fake.time += seconds
    account.leave()


def test_it_opens_with_the_budget_earns_from_calls_and_pays_for_waits(fake):
    account = CompileAccount(Options(budget=3))
    assert account.allowance() == 3
    run(account, fake, 4)
    fake.time += 100  # Between calls.
    account.spend(wait(fake, 1))
    assert account.allowance() == pytest.approx(3 + 4 * EARNING - 1)


def test_native_work_earns_what_plain_code_would_have(fake):
    account = CompileAccount(Options(budget=0))
    account.meter[0] += 8 * 10**9
    run(account, fake, 0)
    assert account.allowance() == pytest.approx(8 * EARNING)


def test_an_empty_account_saves_up_twice_as_much_each_time(fake):
    account, opened = CompileAccount(Options(budget=0)), []
    for _ in range(4):
        while not account.allowance():
            run(account, fake, 0.001)
        opened.append(account.allowance())
        account.spend(wait(fake, opened[-1] + 1e-9))
    assert opened == pytest.approx([FIRST_RESERVE * 2**n for n in range(4)], abs=0.001)


def formula(x, terms):
    for _ in terms:
        x = x + 1
    return x, sot.psdb.in_sot()


def test_a_small_function_compiles_on_its_first_call(fake):
    assert sot.symbolic_translate(formula, backend="numpy")(np.ones(2), "ab")[1]


@pytest.mark.parametrize("budget", [0, 0.5, 2])
def test_a_long_trace_never_makes_calls_take_twice_as_long_and_is_finished_in_the_end(fake, budget):
    def program(x):
        result = formula(x, ("a",) * 200)
        fake.work(False, 0, 0.1)
        return result

    fast, x = sot.symbolic_translate(program, backend="numpy", budget=budget), np.ones(2)
    fake.step = lambda: 0.004 if preemption._thread.hook else 0  # For each instruction: about six seconds in all.
    for calls in range(1, 1000):
        result, is_captured = fast(x)
        assert result.tolist() == [201, 201]
        assert fake.time <= 2 * calls * 0.1 + budget + 0.01
        if is_captured:
            break
    assert is_captured and calls > 20


def test_a_long_compilation_goes_on_in_the_background(fake, slow_compiler):
    fast, x = sot.symbolic_translate(formula, budget=0.01), np.ones(2)
    assert [fast(x, "ab")[1] for _ in range(3)] == [False] * 3
    slow_compiler.finish()
    np.testing.assert_equal(fast(x, "ab"), (x + 2, True))
    assert sot.stats(fast).translations == 1


def test_a_version_for_overlapping_inputs_is_paid_for_too(fake):
    def shift(a, b):
        a[1:] += b[:-1]
        return sot.psdb.in_sot()

    fast, x, y = sot.symbolic_translate(shift, budget=1000), np.arange(5.0), np.arange(5.0)
    assert fast(np.ones(5), np.ones(5))
    fast._runner.driver.account.balance = 0.0
    assert not fast(x, x)
    fast._runner.driver.account.balance = 1000.0
    assert fast(x, x)
    shift(y, y), shift(y, y)
    np.testing.assert_equal(x, y)


@pytest.mark.parametrize(
    "options", [{"budget": math.inf}, {"budget": 0, "fullgraph": True}, {"budget": 0, "backend": lambda graph: graph}]
)
def test_asking_for_compilation_waits_for_it(fake, options):
    fake.step = lambda: 1.0
    assert sot.symbolic_translate(formula, **{"backend": "numpy", **options})(np.ones(2), "ab")[1]


def test_compile_waits_whatever_the_budget(fake):
    fast = sot.symbolic_translate(lambda x: (x + 1, sot.psdb.in_sot()), backend="numpy", budget=0)
    assert fast.compile(np.ones(2))(np.ones(2))[1]


def test_with_adaptivity_off_the_clock_decides_nothing(fake, monkeypatch):
    def program(x):
        for _ in range(50):
            fake.work(sot.psdb.in_sot(), 100.0, 0.001)
        return x + 1

    monkeypatch.setenv("SOT_ADAPTIVE", "0")
    fast, fake.step = sot.symbolic_translate(program, backend="numpy", budget=0), lambda: 1.0
    for _ in range(5):
        fast(np.ones(2))
    assert fake.ways == [True] * 250


@pytest.mark.parametrize("budget", [-1, math.nan, "2", None, True])
def test_a_bad_budget_is_named(budget):
    with pytest.raises(ValueError, match=r"budget=.* is not valid; use 0 or more seconds"):
        sot.symbolic_translate(formula, budget=budget)


def test_options_that_were_pickled_without_a_budget_get_the_default():
    options = Options()
    del vars(options)["budget"]
    assert pickle.loads(pickle.dumps(options)).budget == 2.0
