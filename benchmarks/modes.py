"""The kinds of run. Each turns one program into one row, from one or more jobs."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import machine, rewrites
from benchmarks.processes import Job, run_job
from benchmarks.program import Row

SCALE = 10
RUNTIMES = {"torch eager": ("over_torch_eager", "PyTorch eager"), "onnxruntime": ("over_onnxruntime", "ONNX Runtime")}
"""The references that run a model in another library, each with the key of our time over theirs, and its title."""


def speed(job: Job, peers: list[str], limits: Row | None = None) -> Row:
    """With the machine's `limits`, the row also says how near the program comes to them."""
    row = run_job(replace(job, task="speed"))
    seconds = row.get("seconds")
    if row["status"] == "ok" and seconds:
        row["speedup"] = seconds["plain"] / seconds["captured"]
        if "products" in seconds:
            row["over_products"] = seconds["captured"] / seconds["products"]
        for name, (key, _) in RUNTIMES.items():
            if name in seconds:
                row[key] = seconds["captured"] / seconds[name]
        if "static" in seconds:
            row["static_over_captured"] = seconds["static"] / seconds["captured"]
        if "unbroken" in seconds:
            row["break_cost"] = seconds["captured"] - seconds["unbroken"] - seconds["breaking_call"]
        if limits:
            row["limit"] = _limit(job, limits, seconds["captured"])
    if peers and not seconds and row["status"] != "skipped":  # Our failure must not lower a peer's mean.
        seconds = run_job(replace(job, task="plain", side="plain")).get("seconds")
    if seconds:
        row["peers"] = {peer: _peer(job, peer, seconds["plain"]) for peer in peers}
    return row


def _limit(job: Job, limits: Row, seconds: float) -> Row:
    row = run_job(replace(job, task="work"))
    if row["status"] == "ok":
        least = machine.least_seconds(limits, row["work"])
        bound = max(least, key=least.__getitem__)
        row |= {"bound": bound, "seconds": least[bound], "share": least[bound] / seconds}
    return row


def _peer(job: Job, peer: str, plain_seconds: float) -> Row:
    jobs = (replace(job, task="peer", side=peer, variant=each) for each in rewrites.variants(job, peer))
    return max((_peer_variant(each, plain_seconds) for each in jobs), key=lambda row: row.get("speedup", 0.0))


def _peer_variant(job: Job, plain_seconds: float) -> Row:
    row = run_job(job)
    if job.variant:
        row["variant"] = job.variant
    if row["status"] == "ok":
        row["speedup"] = plain_seconds / row["seconds"]["peer"]
    elif row["status"] == "failed":
        row["status"] = "refused"
    return row


def check(job: Job) -> Row:
    row = run_job(replace(job, task="check"))
    row.pop("first_call", None)
    return row


def compile_time(job: Job) -> Row:
    job = replace(job, task="compile-time")
    with tempfile.TemporaryDirectory(prefix="sot-cache-") as cache:
        return _combine({"cold": job, "cached": job}, Path(cache))


def memory(job: Job) -> Row:
    return _combine({side: replace(job, task="memory", side=side) for side in ("plain", "captured")})


def scaling(job: Job) -> Row:
    row: Row = {}
    for size, scale in (("small", 1), ("large", SCALE)):
        scaled = replace(job, scale=scale)
        row[size] = _combine(
            {
                "speed": replace(scaled, task="speed"),
                "compile": replace(scaled, task="compile-time"),
                "plain": replace(scaled, task="memory", side="plain"),
                "captured": replace(scaled, task="memory"),
            }
        )
        if row[size]["status"] != "ok":
            return row | {"status": row[size]["status"], "problem": f"{size}, {row[size]['problem']}"}
    small, large = _scaling_figures(row["small"]), _scaling_figures(row["large"])
    growth = {name: large[name] / small[name] if small[name] else None for name in small}
    return row | {"status": "ok", "growth": growth}


def _scaling_figures(row: Row) -> dict[str, float]:
    return {
        "plain_time": row["speed"]["seconds"]["plain"],
        "captured_time": row["speed"]["seconds"]["captured"],
        "plain_memory": footprint(row["plain"]),
        "captured_memory": footprint(row["captured"]),
        "compile_time": row["compile"]["compiling"],
    }


def footprint(side: Row) -> int:
    """A call's peak, counting the buffers and code that stay from one call to the next."""
    return int(side["peak"] + side["kept"])


def _combine(jobs: dict[str, Job], cache: Path | None = None) -> Row:
    row: Row = {"status": "ok"}
    for part, job in jobs.items():
        row[part] = found = run_job(job, cache)
        if found["status"] != "ok":
            return row | {"status": found["status"], "problem": f"{part}, {found['problem']}"}
    return row
