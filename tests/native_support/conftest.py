import pytest

from sot.backends.native.support import pool


@pytest.fixture
def set_threads():
    with pytest.MonkeyPatch.context() as patch:

        def set_threads(count):
            patch.setenv("SOT_NUM_THREADS", str(count))
            pool.refresh_thread_count()

        yield set_threads
    pool.refresh_thread_count()


@pytest.fixture(params=[1, 2, 5])
def threads(request, set_threads):
    set_threads(request.param)
