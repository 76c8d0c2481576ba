"""Whatever used the thread pool before a fork works after it, on both sides, wherever the fork is made."""

import os

import pytest

from tests.production.processes import run

PROGRAM = """
import signal

def work(x, out):
    for i in range(len(x)):
        for j in range(x.shape[1]):
            out[i] += x[i, j] * j
    return out, x[:8] @ x, (x * 2).sum(), np.sqrt(x).max(axis=0)

x = np.arange(640.0 * 640).reshape(640, 640) % 5
expected, fast = work(x, np.zeros(640)), sot.symbolic_translate(work, fullgraph=True)

def check():
    assert all(map(np.array_equal, fast(x, np.zeros(640)), expected)) and sot.stats(fast).translations == 1

def fork():
    child = os.fork()
    signal.alarm(0 if child else 100)
    return child

def finish(name, child):
    check()
    if not child:
        os._exit(0)
    print(name, os.waitpid(child, 0)[1], flush=True)

check()

if not (child := fork()):
    check()
    finish("grandchild", fork())
finish("child", child)

thread = threading.Thread(target=lambda: finish("from a thread", fork()))
thread.start()
thread.join()

@sot.symbolic_translate
def forks_half_way(x):
    doubled = x * 2
    child = fork()
    return child, (doubled + 1).sum()

child, total = forks_half_way(x)
assert total == (x * 2 + 1).sum()
finish("inside the function", child)

is_busy = True
def keep_busy():
    while is_busy:
        fast(x, np.zeros(640))

thread = threading.Thread(target=keep_busy)
thread.start()
for _ in range(3):
    finish("beside a call", fork())
is_busy = False
thread.join()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forks_after_loops_products_and_reductions(tmp_path):
    # OpenBLAS's own pool may hang a fork that is made beside a product.
    out, err = run(tmp_path, PROGRAM, SOT_NUM_THREADS=3, OPENBLAS_NUM_THREADS=1, PYTHONWARNINGS="ignore")
    places = ["grandchild", "child", "from a thread", "inside the function", *["beside a call"] * 3]
    assert (out.splitlines(), err) == ([f"{place} 0" for place in places], "")
