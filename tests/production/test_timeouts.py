"""What a signal handler raises is the user's, wherever it lands."""

import functools
import signal

import numpy as np
import pytest

import sot
from sot.executor.tracer import Tracer
from sot.variables.state import inputs


class Watchdog:
    def expire(self, *details):
        raise TimeoutError("too late")


def expire(number, frame):
    signal.signal(number, signal.SIG_IGN)
    raise TimeoutError("too late")


@pytest.fixture(params=[expire, Watchdog().expire, functools.partial(lambda _, *rest: expire(*rest), None)])
def strike(request):
    """Sends the signal, the first time that it is called after `strike.is_armed` is set."""

    def send():
        if send.is_armed:
            send.is_armed = False
            signal.raise_signal(signal.SIGUSR1)

    usual, send.is_armed = signal.signal(signal.SIGUSR1, request.param), False
    yield send
    signal.signal(signal.SIGUSR1, usual)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_inside_a_pure_call_out(strike, backend):
    def slow(x):
        strike()
        return x + 1

    def run(x, log):
        log.append("before")
        try:
            return slow(x * 2)
        except TimeoutError:
            return log

    sot.register_op(slow, infer=np.empty_like, pure=True)
    function = sot.symbolic_translate(run, backend=backend, fullgraph=True)
    np.testing.assert_array_equal(function(np.ones(2), []), [3, 3])
    strike.is_armed = True
    assert function(np.ones(2), []) == ["before"]


@pytest.mark.parametrize(("owner", "name"), [(Tracer, "count"), (inputs, "has_layout")], ids=["tracing", "guards"])
def test_inside_sot(strike, owner, name, monkeypatch):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: strike() or real(*args))
    monkeypatch.setattr(sot.settings, "strict", lambda: False)
    function = sot.symbolic_translate(lambda x: (x * 2, sot.psdb.in_sot()), backend="numpy")
    strike.is_armed = True
    with pytest.raises(TimeoutError, match="too late"):
        function(np.ones(2))
    assert function(np.ones(2))[1]
    assert sot.stats(function).fallbacks == 0
