"""Run a decorated function over a chunked array, on a cluster of worker processes.

pip install ".[dask]"
python examples/dask_cluster.py
"""

from typing import Any

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster
from numpy.typing import NDArray

import sot

Array = NDArray[Any]
MOST_STEPS = 60


def escape_time(c: Array) -> Array:
    """How many steps each point takes to leave the Mandelbrot set."""
    steps = np.zeros(c.shape, np.int32)
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            x, y, a, b = 0.0, 0.0, float(c[i, j].real), float(c[i, j].imag)
            while x * x + y * y <= 4.0 and steps[i, j] < MOST_STEPS:
                x, y = x * x - y * y + a, 2.0 * x * y + b
                steps[i, j] += 1
    return steps


# It is pickled and sent to the workers. Each compiles it, or loads the machine code from the disk cache.
fast_escape_time = sot.symbolic_translate(escape_time, fullgraph=True)


def main() -> None:
    real, imaginary = da.linspace(-2.0, 0.5, 2000, chunks=500), da.linspace(-1.25, 1.25, 2000, chunks=500)
    points = real[None, :] + 1j * imaginary[:, None]

    # Dask sets OMP_NUM_THREADS=1 in its workers, so each runs its kernels on one thread.
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        steps = points.map_blocks(fast_escape_time, meta=np.empty((0, 0), np.int32)).compute()
        sample = points[::40, ::40].compute()
        workers = len(client.nthreads())

    print(f"{points.npartitions} chunks on {workers} worker processes")
    print(f"area of the set: about {np.mean(steps == MOST_STEPS) * 2.5 * 2.5:.2f}")
    print(f"same answer as plain Python on a sample: {np.array_equal(steps[::40, ::40], escape_time(sample))}")


if __name__ == "__main__":
    main()
