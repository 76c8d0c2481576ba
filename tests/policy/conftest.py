import threading

import pytest

import sot
from sot.runtime import background, clock
from sot.runtime.cache import sites


class FakeClock:
    """Stands still, unless a test or its program moves it. `step()` is added at each reading."""

    def __init__(self):
        self.time, self.step = 0.0, lambda: 0.0
        self.ways = []  # For each piece of work, whether it was captured.
        self.work = sot.disable(lambda is_captured, captured, plain: self._work(is_captured, captured, plain))

    def __call__(self):
        self.time += self.step()
        return self.time

    def _work(self, is_captured, captured, plain):
        self.ways.append(is_captured)
        self.time += captured if is_captured else plain


@pytest.fixture
def fake(monkeypatch):
    made = FakeClock()
    monkeypatch.setenv("SOT_ADAPTIVE", "1")
    monkeypatch.setattr(clock, "now", made)
    return made


class SlowCompiler:
    """Compiles only once it has been let go."""

    def __init__(self):
        self.gate, self.compile = threading.Event(), sites.compile_capture

    def __call__(self, *args):
        if threading.current_thread() is not threading.main_thread():
            assert self.gate.wait(120)
        return self.compile(*args)

    def finish(self):
        self.gate.set()
        for job in background._State.jobs.copy():
            assert job.wait(120)


@pytest.fixture
def slow_compiler(monkeypatch):
    made = SlowCompiler()
    monkeypatch.setattr(sites, "compile_capture", made)
    yield made
    made.finish()
