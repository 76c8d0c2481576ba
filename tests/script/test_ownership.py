import threading

import pytest

from sot.runtime.script.ownership import Ownership


@pytest.mark.parametrize("file, expected", [(threading.__file__, False), (None, False), ("/home/script.py", True)])
def test_generated_code_on_a_thread_belongs_to_its_module(file, expected):
    started, done = threading.Event(), threading.Event()
    namespace = {"__file__": file, "started": started, "done": done}
    exec("def wait():\n    started.set()\n    done.wait()", namespace)
    ownership = Ownership("/home/script.py")
    if ownership.runs_concurrently():
        pytest.skip("another test has left a thread or a handler")
    thread = threading.Thread(target=namespace["wait"])
    thread.start()
    try:
        started.wait()
        assert ownership.runs_concurrently() is expected
    finally:
        done.set()
        thread.join()
