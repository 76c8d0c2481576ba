"""A quick, seeded share of the fuzzing, and proof that it finds faults. `python -m tests.fuzz` is the long run."""

import itertools
import random
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings, strategies

from guards import GuardKind
from sot.ops.numpy import creation, formulas, indexing, ufuncs
from sot.variables.state.guards import Guards
from tests.fuzz.shrinking import shrunk
from tests.fuzz.trials import Trial, fault

trials = strategies.randoms(use_true_random=False).map(Trial.drawn)


def quick(count):
    phases = [Phase.generate, Phase.shrink]
    return settings(
        max_examples=count, derandomize=True, deadline=None, phases=phases, suppress_health_check=list(HealthCheck)
    )


@quick(40)
@given(trials)
def test_on_the_numpy_back_end(trial):
    assert fault(trial, "numpy") is None


@quick(8)
@given(trials)
def test_on_the_native_back_end(trial):
    assert fault(trial, "native") is None


def drop_a_guard(monkeypatch):
    add = Guards.add
    monkeypatch.setattr(Guards, "add", lambda self, guard: guard.kind is GuardKind.VALUE or add(self, guard))


def use_a_wrong_stride(monkeypatch):
    span = indexing.span
    monkeypatch.setattr(indexing, "span", lambda *a: (s := span(*a))._replace(step=1 if s.step == 2 else s.step))


def lose_a_write(monkeypatch):
    monkeypatch.setattr(indexing, "_is_same_view", lambda *_: True)


def skip_a_copy(monkeypatch):
    copied = creation.copied
    monkeypatch.setattr(creation, "copied", lambda b, x, *a, **k: copied(b, x, *a, **k) if a else x)


def first_to_fail(pattern=""):
    """To be quick, this tries only short programs that have the pattern and no loop."""
    drawn = (Trial.drawn(random.Random(seed), "program") for seed in range(20_000))
    short = (trial for trial in drawn if trial.source.count("\n") < 18 and not re.search("for |while ", trial.source))
    chosen = itertools.islice((trial for trial in short if re.search(pattern, trial.source)), 60)
    return next((trial for trial in chosen if fault(trial, "numpy")), None)


@pytest.mark.parametrize(
    ("plant", "pattern"),
    [(drop_a_guard, "if MODE"), (use_a_wrong_stride, "::2"), (lose_a_write, ""), (skip_a_copy, r"= \w\.copy\(\)")],
)
def test_a_planted_fault_is_found(plant, pattern, monkeypatch):
    with monkeypatch.context() as patch:
        plant(patch)
        trial = first_to_fail(pattern)
    assert trial is not None
    assert fault(trial, "numpy") is None


def lose_the_sign_of_zero(monkeypatch):
    monkeypatch.setattr(formulas, "in_order", lambda b, x, order: ufuncs.apply(b, np.add, x, 0))


def forget_the_layout(monkeypatch):
    monkeypatch.setattr(ufuncs, "iteration_order", lambda b, operands, ndim: tuple(range(ndim)))


def warn_falsely(monkeypatch):
    monkeypatch.setattr(formulas, "select", lambda b, mask, yes, *rest: yes)


def stay_silent(monkeypatch):
    def quietly(b, *inputs):
        with ufuncs.unwarned(b):
            return ufuncs.apply(b, *inputs)

    monkeypatch.setattr(formulas, "apply", quietly)


@pytest.mark.parametrize(
    ("plant", "formula", "special", "aspect"),
    [
        (lose_the_sign_of_zero, "np.round(a, 1)", "zeros", "result"),
        (forget_the_layout, "g.T * 2", None, "result"),
        (warn_falsely, "np.isclose(a, a)", "infinite", "warned"),
        (stay_silent, "np.round(a, 1)", "huge", "silent"),
    ],
)
def test_bits_strides_and_warnings_are_compared(plant, formula, special, aspect, monkeypatch):
    source = f"def f(a, b, g, k, x, box, log):\n    return {formula}\n"
    trial = Trial(source, ({"special": special, "n": 35},), uses_every_value=True)
    assert fault(trial, "numpy") is None
    plant(monkeypatch)
    assert fault(trial, "numpy").startswith(aspect)


def test_a_fault_is_cut_down_to_a_few_lines(monkeypatch):
    lose_a_write(monkeypatch)
    small = shrunk(first_to_fail(), lambda trial: fault(trial, "numpy"))
    assert fault(small, "numpy")
    assert len(small.calls) == 1
    assert small.source.count("\n") <= 4
