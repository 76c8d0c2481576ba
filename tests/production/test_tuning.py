"""The interpreter's settings that the compiler changes are the user's again afterwards."""

import gc
import sys

import numpy as np
import pytest

import sot
from sot.tuning import Override


@pytest.fixture
def setting():
    cell = [700]
    return cell, Override(lambda: cell[0], lambda value: cell.__setitem__(0, value), lambda usual: max(usual, 5000))


def test_the_last_holder_puts_it_back(setting):
    cell, override = setting
    with override.held():
        with override.held():
            assert cell == [5000]
        assert cell == [5000]
    assert cell == [700]


def test_what_the_user_sets_meanwhile_stays(setting):
    cell, override = setting
    with override.held():
        cell[0] = 9
    assert cell == [9]


def test_compiling_leaves_the_settings_as_they_were():
    before = gc.get_threshold(), sys.getswitchinterval()
    f = sot.symbolic_translate(lambda x: (np.tanh(x) * 3.25).sum(axis=0))
    f(np.ones((70, 70)))
    assert sot.stats(f).translations == 1
    assert (gc.get_threshold(), sys.getswitchinterval()) == before
