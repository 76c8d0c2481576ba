"""Fork, spawn, signals and exit. Each script starts while something is under way on another thread."""

import os

import pytest

from tests.production.processes import PRELUDE, run

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX processes")

MODEL = (
    PRELUDE
    + """
def plain(x):
    return np.sqrt(x * x + 1).max(axis=1), sot.psdb.in_sot()

x = np.arange(2.0**20).reshape(1024, -1)

def check(function, x=x):
    result, was_compiled = function(x)
    assert np.array_equal(result, plain(x)[0])
    return was_compiled
"""
)


def test_pools_of_forked_and_spawned_workers(tmp_path):
    script = """
    import multiprocessing

    @sot.symbolic_translate
    def fast(x):
        return plain(x)

    if __name__ == "__main__":
        assert check(fast)  # The parent's threads are running when it forks.
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(method, pool.apply(check, (fast,)), pool.apply(check, (fast, x.astype("f"))))
    """
    out, _ = run(tmp_path, script, prelude=MODEL, SOT_NUM_THREADS=2, SOT_CACHE_DIR=tmp_path / "cache")
    assert out == "fork True True\nspawn True True\n"


@pytest.mark.parametrize("background", [False, True])
def test_a_fork_while_another_thread_compiles(tmp_path, background):
    script = f"""
    import signal
    fast = sot.symbolic_translate(plain, background={background})

    def keep_compiling():
        for dtype in "dfl":
            while not check(fast, x[:64].astype(dtype)):
                time.sleep(0.01)

    thread = threading.Thread(target=keep_compiling)
    thread.start()
    for _ in range(3):
        time.sleep(0.05)
        if (child := os.fork()) == 0:
            signal.alarm(100)
            while not check(fast, x[:64].astype("L")):
                time.sleep(0.01)
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    thread.join()
    """
    out, err = run(tmp_path, script, prelude=MODEL, PYTHONWARNINGS="ignore::DeprecationWarning")
    assert (out.split(), err) == (["0"] * 3, "")


def test_ctrl_c_ends_native_loops_promptly(tmp_path):
    script = """
    import signal, traceback

    def scalars(x, n):
        total = 0.0
        for i in range(n):
            total = total * 0.5 + x[i % 8]
        x[0] = total

    def arrays(x, n):
        while n > 0:
            x[1:] = np.sqrt(x[1:] + 2.0)
            n -= 1

    def nested(x, n):
        for i in range(len(x)):
            for j in range(n):
                x[i] = x[i] * 0.5 + j

    def interrupt(started):
        global sent
        while time.clock_gettime(clock) < started + 0.1:
            time.sleep(0.01)
        sent = time.clock_gettime(clock)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    clock = time.pthread_getcpuclockid(threading.get_ident())  # The load on the machine does not count.
    for function in (scalars, arrays, nested):
        fast, x = sot.symbolic_translate(function, fullgraph=True, dynamic=True), np.ones(300_000)
        fast(x, 3)
        threading.Thread(target=interrupt, args=(time.clock_gettime(clock),)).start()
        try:
            fast(x, 10**12)
        except KeyboardInterrupt as error:
            is_prompt = time.clock_gettime(clock) - sent < 0.5
            print(is_prompt, traceback.extract_tb(error.__traceback__)[-1].name, sot.stats(fast).translations)
        fast(x, 3)
    """
    out, _ = run(tmp_path, script, SOT_NUM_THREADS=2)
    assert out.splitlines() == ["True scalars 1", "True arrays 1", "True nested 1"]


def test_exit_with_daemon_threads_in_native_code_and_in_the_compiler(tmp_path):
    script = """
    import atexit, itertools
    fast = sot.symbolic_translate(plain)
    check(fast)

    def keep_running():
        while True:
            fast(x)

    def keep_compiling():
        for power in itertools.count(3):
            sot.symbolic_translate(lambda x: np.tanh(x) + power)(x[0])

    for work in (keep_running, keep_compiling):
        threading.Thread(target=work, daemon=True).start()
    atexit.register(lambda: print(check(fast, x.astype("f"))))
    for dtype in "flL":
        sot.symbolic_translate(plain, background=True)(x.astype(dtype))
    time.sleep(0.2)
    sys.exit(3)
    """
    assert run(tmp_path, script, prelude=MODEL, status=3, SOT_NUM_THREADS=2) == ("True\n", "")


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
@pytest.mark.parametrize(("ours", "openmp", "extra"), [("3", "1", 2), ("", "1", 0)])
def test_concurrent_callers_share_one_pool_of_the_size_asked_for(tmp_path, ours, openmp, extra):
    script = """
    count = lambda: len(os.listdir("/proc/self/task"))
    before, done, leave = count(), threading.Barrier(5), threading.Event()

    def call():
        check(sot.symbolic_translate(plain))
        done.wait()
        leave.wait()

    for _ in range(4):
        threading.Thread(target=call).start()
    done.wait(100)
    print(count() - before - 4)
    leave.set()
    """
    out, _ = run(tmp_path, script, prelude=MODEL, SOT_NUM_THREADS=ours, OMP_NUM_THREADS=openmp)
    assert int(out) == extra
