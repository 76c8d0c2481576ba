"""A thread that waits its turn to translate still gets a translation, however many others go first."""

import threading

import numpy as np

import sot
from sot.runtime.cache.sites import Site


def test_a_thread_that_is_overtaken_again_and_again(monkeypatch):
    double = sot.symbolic_translate(lambda x: (x * 2, sot.psdb.in_sot()), backend="numpy", fullgraph=True)
    obtain, rivals, waiting = Site.obtain, list("bhiBHf"), threading.current_thread()

    def overtaken(*args, **kwargs):
        if rivals and threading.current_thread() is waiting:
            rival = threading.Thread(target=double, args=(np.ones(2, rivals.pop()),))
            rival.start()
            rival.join()
        return obtain(*args, **kwargs)

    monkeypatch.setattr(Site, "obtain", overtaken)
    np.testing.assert_equal(double(np.ones(2)), (np.full(2, 2.0), True))
    assert not rivals and (sot.stats(double).translations, sot.stats(double).fallbacks) == (7, 0)
