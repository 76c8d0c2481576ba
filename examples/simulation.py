"""Heat spreads through a plate with one hot edge and a cold pipe, until the temperature settles.

python examples/simulation.py
"""

import time

import numpy as np
from numpy.typing import NDArray

import sot

Field = NDArray[np.float64]


def make_plate(size: int) -> tuple[Field, NDArray[np.bool_]]:
    """The starting temperatures, and where the pipe is."""
    plate = np.full((size, size), 20.0)
    plate[0, :] = 100.0
    y, x = np.mgrid[0:size, 0:size] / size
    return plate, (x - 0.5) ** 2 + (y - 0.6) ** 2 < 0.15**2


def settle(
    plate: Field, pipe: NDArray[np.bool_], tolerance: float = 1e-4, max_steps: int = 50_000
) -> tuple[int, float]:
    """Advance the plate in place. Returns the steps taken and the largest change in the last one."""
    steps = 0
    change = np.inf
    while steps < max_steps:
        before = plate.copy()
        neighbours = before[:-2, 1:-1] + before[2:, 1:-1] + before[1:-1, :-2] + before[1:-1, 2:]
        plate[1:-1, 1:-1] += 0.2 * (neighbours - 4 * before[1:-1, 1:-1])
        plate[:, 0] = plate[:, 1]  # The sides are insulated.
        plate[:, -1] = plate[:, -2]
        plate[pipe] = 5.0
        steps += 1
        change = np.abs(plate - before).max()
        if change < tolerance:
            break
    return steps, float(change)


def main() -> None:
    fast_settle = sot.symbolic_translate(settle)
    plates = []
    for label, run in [("plain", settle), ("captured, first call", fast_settle), ("captured", fast_settle)]:
        plate, pipe = make_plate(96)
        start = time.perf_counter()
        steps, change = run(plate, pipe)
        seconds = time.perf_counter() - start
        print(f"{label:>20}: {steps} steps, last change {change:.2e}, mean {plate.mean():.3f}, {seconds:.3f} s")
        plates.append(plate)
    print(f"same answer: {all(np.array_equal(plates[0], plate) for plate in plates[1:])}")
    print(sot.stats(fast_settle))


if __name__ == "__main__":
    main()
