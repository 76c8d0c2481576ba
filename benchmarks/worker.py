"""Measures one program. Findings go to a file as they are made, so that they outlive a crash."""

import faulthandler
import json
import math
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

import sot
from benchmarks import answers, memory, npbench, peers, rewrites, timing, work
from benchmarks.processes import PLAIN_STAGE, Job
from benchmarks.program import Function, Program
from benchmarks.programs import BUILT_IN
from benchmarks.timing import Call


class WrongAnswer(Exception):
    """Ends a job: a wrong answer is never timed."""


class Trial:
    """A program, with the answer that plain Python gives."""

    def __init__(self, job: Job, findings: TextIO) -> None:
        self.job = job
        self._findings = findings
        self._verdict = answers.Verdict("exact")
        self.stage("set-up")
        self.program = _load(job)
        self.effort = timing.QUICK if job.quick else timing.THOROUGH
        args = deepcopy(self.program.args)
        self.stage(PLAIN_STAGE, job.plain_limit)
        self._expected = {"result": self.program.function(*args), "arguments": args}
        self.stage("set-up")
        changed = (answers.compare(*pair).grade != "exact" for pair in zip(self.program.args, args, strict=True))
        self.plain = Call(self.program.function, self.program.args, frozenset(np.flatnonzero(list(changed)).tolist()))

    def record(self, **findings: Any) -> None:
        print(json.dumps(findings), file=self._findings, flush=True)

    def stage(self, name: str, limit: float | None = None) -> None:
        """Start the clock on a stage. The alarm has no handler, so it ends the process even in native code."""
        limit = limit or self.job.limit
        self.record(stage=name, limit=limit)
        signal.setitimer(signal.ITIMER_REAL, limit)

    def translate(self, function: Function | None = None, *, fullgraph: bool = False) -> Function:
        function = function or self.program.function
        translated: Function = sot.symbolic_translate(
            function, backend=self.job.backend, fullgraph=fullgraph, budget=math.inf
        )
        return translated

    def checked_call(
        self, stage: str, function: Function, limit: float | None = None, *, returns_writes: bool = False
    ) -> float:
        """Call on a copy of every argument, check the answer, and return the seconds that the call took."""
        args = deepcopy(self.program.args)
        self.stage(stage, limit)
        start = time.perf_counter()
        result = function(*args)
        seconds = time.perf_counter() - start
        self.stage(f"checking the {stage}")
        is_peer = self.job.side in peers.PEERS
        tolerance = max(self.program.norm_tolerance, answers.PEER_TOLERANCE if is_peer else 0.0)
        if returns_writes:
            written = [self._expected["arguments"][position] for position in sorted(self.plain.mutated)]
            verdict = answers.compare_returned(self._expected["result"], written, result, tolerance)
        else:
            found = {"result": result, "arguments": args}
            verdict = answers.compare(self._expected, found, norm_tolerance=tolerance, same_types=not is_peer)
        self._verdict = answers.worst(self._verdict, verdict)
        self.record(answer=self._verdict.grade, error=self._verdict.error)
        if not verdict.right:
            self.record(status="wrong", problem=f"{stage}: {verdict.detail}")
            raise WrongAnswer
        return seconds

    def time(self, calls: dict[str, Call]) -> None:
        timings = timing.time_side_by_side(calls, self.effort, lambda name: self.stage(f"timing {name}"))
        self.record(
            seconds={name: result.median for name, result in timings.items()},
            spread={name: result.spread for name, result in timings.items()},
        )


def speed(trial: Trial) -> None:
    captured = _checked_translation(trial)
    calls = {"plain": trial.plain, "captured": replace(trial.plain, function=captured)}
    for name, reference in trial.program.references.items():
        function = trial.translate(reference.function) if reference.captured else reference.function
        calls[name] = Call(function, reference.args)
        calls[name].seconds()
    trial.time(calls)
    _record_capture(trial, captured)


def check(trial: Trial) -> None:
    _record_capture(trial, _checked_translation(trial))


def compile_time(trial: Trial) -> None:
    captured = trial.translate()
    with timing.timing_imports() as imports:
        first = trial.checked_call("first call", captured)
    warm = min(trial.checked_call("warm call", captured) for _ in range(2))
    added = max(first - warm - sum(imports), 0.0)
    trial.record(first_call=first, imports=sum(imports), added=added, compiling=sot.stats(captured).compile_seconds)


def memory_use(trial: Trial) -> None:
    """Each side gets a process. The answer is checked last here, since a check would warm the function."""
    function = trial.program.function
    if trial.job.side == "captured":
        trial.stage("loading the compiler")
        trial.translate(_loads_the_compiler, fullgraph=True)(np.ones(8))
        function = trial.translate()
    trial.stage("measuring memory", 2 * trial.job.limit)
    trial.record(**memory.measure(replace(trial.plain, function=function)))
    trial.checked_call("warm call", function)


def plain_speed(trial: Trial) -> None:
    trial.time({"plain": trial.plain})


def count_work(trial: Trial) -> None:
    trial.stage("counting")
    trial.record(work=work.count(trial.program.function, trial.plain.fresh_args()))


def rewrite(trial: Trial) -> None:
    """Arguments are converted outside the timing."""
    job, start = trial.job, time.perf_counter()
    trial.stage("compiling", job.peer_limit)
    with tempfile.TemporaryDirectory(prefix="sot-peer-") as scratch:
        function, convert, returns_writes = rewrites.load(job, Path(job.peer_cache or scratch))
        loading = time.perf_counter() - start

        def checked(stage: str) -> float:
            return trial.checked_call(
                stage, lambda *args: function(*map(convert, args)), job.peer_limit, returns_writes=returns_writes
            )

        trial.record(first_call=loading + checked("first call"))
        checked("warm call")
        args = tuple(map(convert, trial.program.args))
        trial.time({"peer": Call(function, args, frozenset() if returns_writes else trial.plain.mutated)})


def peer(trial: Trial) -> None:
    if trial.job.variant:
        rewrite(trial)
        return
    trial.stage("loading the peer")
    compiled = peers.compile_with(trial.job.side, trial.program.function)
    trial.record(first_call=trial.checked_call("first call", compiled, trial.job.peer_limit))
    trial.checked_call("warm call", compiled, trial.job.peer_limit)
    trial.time({"peer": replace(trial.plain, function=compiled)})


TASKS: dict[str, Callable[[Trial], None]] = {
    "speed": speed,
    "check": check,
    "compile-time": compile_time,
    "memory": memory_use,
    "plain": plain_speed,
    "peer": peer,
    "work": count_work,
}


def _load(job: Job) -> Program:
    if job.npbench:
        return npbench.load(Path(job.npbench), job.name, job.preset)
    entry = BUILT_IN[job.name]
    return entry.build(job.scale) if entry.scalable else entry.build()


def _loads_the_compiler(x: Any) -> Any:
    """Has a loop, since the control-flow analysis is imported at the first one."""
    while x.sum() < 100:
        x = np.exp(x)
    return x


def _checked_translation(trial: Trial) -> Function:
    captured = trial.translate()
    trial.stage("earlier calls")
    start = time.perf_counter()
    for args in trial.program.earlier_calls:
        captured(*args)
    earlier = time.perf_counter() - start
    trial.record(first_call=earlier + trial.checked_call("first call", captured))
    trial.checked_call("warm call", captured)
    return captured


def _record_capture(trial: Trial, captured: Function) -> None:
    stats = sot.stats(captured)
    trial.record(calls=stats.calls, translations=stats.translations, fallbacks=stats.fallbacks)
    trial.record(side_exits=getattr(stats, "side_exits", None))

    sot.reset()
    trial.stage("explain")
    report = sot.explain(trial.translate(), *trial.plain.fresh_args())
    trial.record(graphs=len(report.graphs), breaks=len(report.breaks))

    sot.reset()
    try:
        trial.checked_call("call under fullgraph=True", trial.translate(fullgraph=True))
    except sot.BreakGraphError as error:
        trial.record(whole=False, break_reason=" ".join(str(error).split()))
    else:
        trial.record(whole=True)


def main(job: Job, findings_path: str) -> None:
    faulthandler.enable()
    with open(findings_path, "a") as findings:
        try:
            TASKS[job.task](Trial(job, findings))
        except WrongAnswer:
            pass
        except Exception as error:
            problem = " ".join(f"{type(error).__name__}: {error}".split())[:400]
            print(json.dumps({"problem": problem}), file=findings)
            raise


if __name__ == "__main__":
    main(Job(**json.loads(sys.argv[1])), sys.argv[2])
