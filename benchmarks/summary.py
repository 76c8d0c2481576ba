"""The figures for a whole run. Skipped programs are left out; a program with no timed answer counts as 1x."""

from statistics import geometric_mean, median

from benchmarks.modes import footprint
from benchmarks.program import Row

SLOWER = 0.9
MEMORY_NOISE = 1 << 20  # Resident size moves by about this much between equal runs.


def summarise(mode: str, rows: list[Row]) -> Row:
    tried = [row for row in rows if row["status"] != "skipped"]
    right = [row for row in tried if row["status"] == "ok"]
    summary: Row = {"programs": len(tried), "right": len(right), "skipped": len(rows) - len(tried)}
    if mode in ("speed", "check"):
        summary["whole"] = sum(row["whole"] for row in right)
    if not right:
        return summary
    if mode == "speed":
        groups = dict.fromkeys(row["group"] for row in tried)
        summary["groups"] = {group: _speed([row for row in tried if row["group"] == group]) for group in groups}
    elif mode == "compile-time":
        summary["median"] = {
            cache: {name: median(row[cache][name] for row in right) for name in ("added", "imports", "compiling")}
            for cache in ("cold", "cached")
        }
    elif mode == "memory":
        summary["higher_peak"] = [
            row["name"] for row in right if row["captured"]["peak"] > row["plain"]["peak"] + MEMORY_NOISE
        ]
        summary["higher_total"] = [
            row["name"] for row in right if footprint(row["captured"]) > footprint(row["plain"]) + MEMORY_NOISE
        ]
    elif mode == "scaling":
        growth = {name: [row["growth"][name] for row in right if row["growth"][name]] for name in right[0]["growth"]}
        summary["median_growth"] = {name: median(factors) if factors else None for name, factors in growth.items()}
    return summary


def peer_names(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(peer for row in rows for peer in row.get("peers", {})))


def _speed(rows: list[Row]) -> dict[str, Row]:
    sides = {"sot": _side({row["name"]: row for row in rows})}
    for peer in peer_names(rows):
        sides[peer] = _side({row["name"]: row.get("peers", {}).get(peer, {}) for row in rows})
    return sides


def _side(results: dict[str, Row]) -> Row:
    speedups = {name: result.get("speedup", 1.0) for name, result in results.items()}
    first_calls = [result["first_call"] for result in results.values() if "speedup" in result]
    slowest = min(speedups, key=speedups.__getitem__)
    return {
        "geometric_mean": geometric_mean(speedups.values()),
        "slowest": slowest,
        "slowest_speedup": speedups[slowest],
        "slower": sum(speedup < SLOWER for speedup in speedups.values()),
        "counted_as_1x": len(results) - len(first_calls),
        "median_first_call": median(first_calls) if first_calls else None,
    }
