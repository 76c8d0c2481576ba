"""Times whole scripts under `python` and under `python -m sot`, start-up included: `python -m benchmarks.scripts`."""

import os
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

_RUNS = 3

SCRIPTS = {
    "nested loops": """
        import numpy as np
        n = 300
        grid = np.arange(n * n, dtype=float).reshape(n, n) % 7
        for sweep in range(100):
            for i in range(1, n - 1):
                for j in range(1, n - 1):
                    grid[i, j] = 0.25 * (grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1] + grid[i, j + 1])
        print(grid.sum())
    """,
    "recursion": """
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        print(fib(37))
    """,
    "one line": "print('hello')",
    "text": """
        import json, re
        lines = []
        for i in range(300_000):
            lines.append(re.sub("a", "b", json.dumps({"a": i})))
        print(lines[-1])
    """,
    "LAPACK": """
        import numpy as np
        a = np.random.default_rng(0).random((400, 400))
        for i in range(300):
            w = np.linalg.eigvalsh(a + a.T)
        print(round(w[-1]))
    """,
}


def _run(*words: str) -> tuple[float, bytes]:
    """With no disk cache, so that every run compiles."""
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, *words], env={**os.environ, "SOT_CACHE_DIR": ""})
    return time.perf_counter() - start, output


def main() -> None:
    print(f"{'script':14}{'python':>9}{'-m sot':>9}{'speed-up':>10}   (seconds, the least of {_RUNS} runs)")
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        for name, source in SCRIPTS.items():
            script.write_text(textwrap.dedent(source))
            pairs = [(_run(str(script)), _run("-m", "sot", str(script))) for _ in range(_RUNS)]
            if any(plain[1] != ours[1] for plain, ours in pairs):
                sys.exit(f"{name}: the outputs differ")
            plain_time, our_time = (min(seconds for seconds, _ in side) for side in zip(*pairs, strict=True))
            print(f"{name:14}{plain_time:9.2f}{our_time:9.2f}{plain_time / our_time:9.2f}x")


if __name__ == "__main__":
    main()
