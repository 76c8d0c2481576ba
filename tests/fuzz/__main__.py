"""A long run: `python -m tests.fuzz --count 50000 --backend numpy`. Prints each fault, cut down to a small program."""

import argparse
import collections
import contextlib
import faulthandler
import gc
import multiprocessing
import os
import random
import signal
import sys
import time

import sot
from tests.fuzz.shrinking import shrunk
from tests.fuzz.trials import KINDS, Trial, fault, observe

BATCH = 200
SECONDS_A_TRIAL = 120


def kind_of(found):
    """The part of a fault's description that shrinking has to keep."""
    return found and (found[:45].replace("call 1", "call 0").split(",")[0] if "raised" in found[:6] else found[:6])


def ends(trial):
    """Shrinking may remove the test that keeps a list from growing for ever."""

    def give_up(*_):
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, 1)
    try:
        return bool(list(observe(trial, lambda function: function)))
    except KeyboardInterrupt:
        return False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def judge(seed, options, counts):
    trial, decorated = Trial.drawn(random.Random(seed), options.kind), []
    found = fault(trial, options.backend, decorated)
    stats = sot.stats(decorated[0])
    counts.update(programs=1, calls=stats.calls, translations=stats.translations, faults=bool(found))
    counts.update(with_fallback=bool(stats.fallbacks), with_side_exit=bool(stats.side_exits))
    counts.update(with_break=bool(stats.breaks))
    if not found:
        return
    deadline, kind = time.monotonic() + options.shrink, kind_of(found)

    def still_fails(candidate):
        return time.monotonic() < deadline and ends(candidate) and kind_of(fault(candidate, options.backend)) == kind

    trial = shrunk(trial, still_fails) if options.shrink else trial
    print(f"seed {seed}: {fault(trial, options.backend)}" + f"\n{trial!r}\n" * bool(options.shrink), flush=True)


def work(seeds, options, pipe):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent prints the totals, and ends this process.
    for seed in seeds:
        faulthandler.dump_traceback_later(SECONDS_A_TRIAL + options.shrink, exit=True)
        counts = collections.Counter()
        judge(seed, options, counts)
        pipe.send(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--backend", choices=["numpy", "native"], default="native")
    parser.add_argument("--shrink", type=float, default=20, help="seconds to spend on each fault")
    parser.add_argument("--kind", choices=list(KINDS), help="only programs of this kind")
    options = parser.parse_args()
    os.environ.update(SOT_STRICT="1", SOT_ADAPTIVE="0", SOT_CACHE_DIR="")
    faulthandler.enable()
    gc.freeze()
    context, totals = multiprocessing.get_context("fork"), collections.Counter()
    seed, end = options.first, options.first + options.count
    with contextlib.suppress(KeyboardInterrupt):
        while seed < end:  # Each batch has its own process, so that a crash or a hang is one fault.
            reader, writer = context.Pipe(duplex=False)
            child = context.Process(
                target=work, args=(range(seed, min(seed + BATCH, end)), options, writer), daemon=True
            )
            child.start()
            writer.close()
            with contextlib.suppress(EOFError):
                while True:
                    totals += reader.recv()
                    seed += 1
            child.join()
            if child.exitcode:
                print(f"seed {seed}: the process ended with status {child.exitcode}", flush=True)
                totals.update(programs=1, faults=1)
                seed += 1
    print(", ".join(f"{name.replace('_', ' ')}: {count}" for name, count in ({"faults": 0} | totals).items()))
    return bool(totals["faults"])


if __name__ == "__main__":
    sys.exit(main())
