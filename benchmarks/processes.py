"""Runs one job in a process of its own, so that a crash or a hang costs one row."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.program import Row

# With these, glibc keeps freed memory, so that neither side pays page faults for its temporaries.
STEADY_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36)}
# With this, it gives large blocks back at once, so that resident memory follows what is in use.
PROMPT_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 16)}
PLAIN_STAGE = "plain call"

_ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Job:
    name: str
    task: str = "speed"
    side: str = "captured"  # Or "plain", or a peer's name.
    variant: str = ""  # Of a peer's rewrite.
    npbench: str | None = None
    preset: str = "S"
    scale: int = 1
    backend: str = "native"
    quick: bool = False
    plain_limit: float = 60.0
    limit: float = 120.0  # For each stage but the plain call.
    peer_limit: float = 60.0
    peer_cache: str | None = None  # A folder that keeps DaCe's compiled programs.


def run_job(job: Job, cache: Path | None = None) -> Row:
    """What the worker reported, with a `status` of ok, skipped, timeout or failed. The cache is empty by default."""
    with tempfile.TemporaryDirectory(prefix="sot-benchmark-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        findings, log = scratch / "findings", scratch / "log"
        findings.touch()
        command = [sys.executable, "-m", "benchmarks.worker", json.dumps(asdict(job)), str(findings)]
        code = _run(command, _environment(job, scratch, cache), log)
        row: Row = {}
        for line in findings.read_text().splitlines():
            row |= json.loads(line)
        output = log.read_text(errors="replace").strip()
    if output and (os.environ.get("SOT_LOG") or (code and job.side == "captured")):
        print(f"--- {job.name} ---\n{output}", file=sys.stderr)
    stage, limit = row.pop("stage", "start"), row.pop("limit", 0)
    if code == 0:
        return {"status": "ok"} | row
    if code == -signal.SIGALRM:
        status = "skipped" if stage == PLAIN_STAGE else "timeout"
        return row | {"status": status, "problem": f"{stage}: no answer in {limit:g} s"}
    ending = f"killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
    return row | {"status": "failed", "problem": f"{stage}: {row.get('problem', ending)}"}


def import_seconds() -> float:
    """How long `import sot` takes in a new process that has NumPy loaded."""
    script = "import numpy, time; start = time.perf_counter(); import sot; print(time.perf_counter() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", script], cwd=_ROOT)) for _ in range(3))


def _environment(job: Job, scratch: Path, cache: Path | None) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in STEADY_ALLOCATOR}
    return {
        **inherited,
        **(PROMPT_ALLOCATOR if job.task == "memory" else STEADY_ALLOCATOR),
        "SOT_STRICT": "1",
        "SOT_CACHE_DIR": str(cache or scratch / "cache"),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "torch"),
    }


def _run(command: list[str], environment: dict[str, str], log: Path) -> int:
    with log.open("w") as output:
        worker = subprocess.Popen(
            command, cwd=_ROOT, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
        )
    try:
        return worker.wait()  # The worker's alarm bounds this.
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(worker.pid, signal.SIGKILL)  # A peer's C++ compiler would run on, and disturb later timings.
        worker.wait()


def restart_with_steady_allocator() -> None:
    """Run this command again with `STEADY_ALLOCATOR`, which the C library reads only when a process starts."""
    if any(os.environ.get(name) != value for name, value in STEADY_ALLOCATOR.items()):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | STEADY_ALLOCATOR)
