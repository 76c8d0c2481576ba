import pytest

import sot
from sot.runtime.dispatch import callbacks
from tests.frontend.test_library_callbacks import library

in_sot = sot.psdb.in_sot


def program_with(fake, captured, plain):
    def callback(x):
        fake.work(in_sot(), captured, plain)
        return x + 1

    return lambda count: library.each(callback, [1] * count)


@pytest.mark.parametrize("scale", [1e-5, 1e-2])
@pytest.mark.parametrize("ratio", [0.3, 3])
def test_the_quicker_way_takes_nearly_all_of_one_long_call(fake, scale, ratio):
    calls = 20_000 if scale < 1e-3 else 500
    assert sot.symbolic_translate(program_with(fake, ratio * scale, scale), backend="numpy")(calls) == [2] * calls
    assert len(fake.ways) == calls
    assert fake.ways[calls // 2 :].count(ratio < 1) > 0.95 * calls / 2


def test_a_callback_that_loses_is_no_longer_diverted(fake, monkeypatch):
    entered, enter = [], callbacks.Callback._enter
    monkeypatch.setattr(callbacks.Callback, "_enter", lambda *args: entered.append(None) or enter(*args))
    fast = sot.symbolic_translate(program_with(fake, 1e-5, 1e-6), backend="numpy")
    fast(50_000)
    assert 0 < len(entered) < 15_000
    assert any("gains too little" in note for note in fast._runner.journal.notes)


def test_with_no_budget_a_callback_runs_plain(fake):
    fast = sot.symbolic_translate(program_with(fake, 0, 0), backend="numpy", budget=0)
    assert fast(10) == [2] * 10 and not any(fake.ways)
