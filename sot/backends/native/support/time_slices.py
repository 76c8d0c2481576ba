"""Runs the first trips of a parallel loop, for as long as signals may be kept waiting.

Threads claim trips in order from one counter, and finish what they claim. So when the time is up, the trips that have
run are exactly those before some point, as in the plain loop.
"""

from sot.backends.native.assembler import I64, PTR, VOID, Code, Field, Int, Module, Register, define
from sot.backends.native.support import pool, system
from sot.backends.native.support.routines import Routines

_KERNEL, _ARGS, _COUNT, _DEADLINE = Field(0, PTR), Field(8, PTR), Field(16), Field(24)
_NEXT = Field(128)  # Threads write it, so it has a cache line of its own.
_JOB_WORDS = 32

_SLICE_NANOSECONDS = 20_000_000
_CLAIM_NANOSECONDS = 10_000  # A claim grows until it takes this long, so that claiming costs little.
_MOST_CLAIMED = 64  # The next trips may be far longer than the last.


def run_a_slice(c: Code, kernel: Register, args: Register, count: Int, chunk: Int) -> Register:
    """As `pool.parallel_for`, but it may stop early. Gives the number of trips that ran: at least one, if any can."""
    return Routines(_write, is_hot=False).call(c, "run_a_slice", I64, kernel, args, count, chunk)


def _write(module: Module) -> None:
    with define(module, "_claim_trips", VOID, PTR, I64, I64) as (c, (job, _, _)):
        claimed, clock = c.variable(1), c.variable(system.nanoseconds(c))
        with c.loop():
            begin = job.atomic_update("add", _NEXT, claimed.get())
            c.return_if(begin >= job[_COUNT])
            c.call(job[_KERNEL], VOID, job[_ARGS], begin, c.min(begin + claimed.get(), job[_COUNT]))
            now = system.nanoseconds(c)
            c.return_if(now > job[_DEADLINE])
            is_brief = now - clock.get() < _CLAIM_NANOSECONDS
            claimed.set(c.select(is_brief, c.min(claimed.get() * 2, _MOST_CLAIMED), c.max(claimed.get() >> 1, 1)))
            clock.set(now)

    with define(module, "run_a_slice", I64, PTR, PTR, I64, I64) as (c, (kernel, args, count, chunk)):
        c.return_if(count <= 0, 0)
        job = c.stack(I64, _JOB_WORDS)
        job[_KERNEL], job[_ARGS], job[_COUNT], job[_NEXT] = kernel, args, count, 0
        job[_DEADLINE] = system.nanoseconds(c) + _SLICE_NANOSECONDS
        threads = c.min(pool.thread_count(c), (count - 1) // c.max(chunk, 1) + 1)
        pool.parallel_for(c, c.symbol("_claim_trips"), job, threads, 1)
        c.ret(c.min(job[_NEXT], count))
