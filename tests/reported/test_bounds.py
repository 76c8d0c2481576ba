"""A bad index raises NumPy's error at NumPy's moment, and nothing is written outside the array."""

import numpy as np
import pytest

from tests.reported.stories import exact, outcome, share, story

LOOPS = [
    "for i in range(n): a[-1 - i] = i",
    "for i in range(n, -1, -1): a[i] = i",
    "for i in range(0, n, 3): a[i + 1] = a[i] + 1",
    "for i in range(n): a[i] = 1; a[i + 2] += 2",
    "for i in range(n): a[i * i // 24] += 1",
    "for i in range(n): a[i - n] = i",
    "for i in range(n): a[0] += a[i]",
    "for i in range(n): a[int(a[i % 24]) + i - i % 24] = i % 24",
    "for i in range(n): a[np.uint8(i)] = 5",
    "for i in range(n): a[i * 2**62 if i > 23 else i] = 5",
    "for i in range(n): a[i : i + 2] = (7, 8)",
    "for i in range(n): a[[0, i]] += 1",
    "for i in range(n): grid[0, i // 4] += 1",
    "for i in range(n): grid[i // 6][i % 6] = -i",
    "for i in range(n): grid[:, i // 4] *= 2",
    "for i in range(n): a = a[1:]; a[0] = -i",
    "for i in range(n): a[i % 24] = [1, 2, 3][i // 8]",
    "for i in range(n): a[i % 24] = 48 // (24 - i)",
    "for i in range(4):\n  for j in range(n // 4): grid[i, j + i // 3] = -1",
    "for i in range(n):\n  if i % 5 == 0: a[i] = -1",
    "for i in range(n):\n  if i == 24: break\n  a[i] = -1",
    "for i in range(n):\n  try: a[i] = -1\n  except IndexError: a[0] += 1",
    "while a[n - 20] >= 0: a[n - 20] = -1; n += 1",
    "a[0] = -1; a[np.arange(n)] = 5; a[1] = -1",
    "a[0] = -1; np.add.at(a, np.arange(n), 1)",
    "a[0] = -1; a[:n] = np.ones(n)",
    "a[0] = -1; a[np.arange(n) > 3] = 0",
    "a[0] = -1; a.take(np.arange(n)); a[1] = -1",
    "a[0] = -1; a[n]; a[1] = -1",
]


@pytest.mark.parametrize("loop", share(LOOPS))
@story()
def test_writes_stop_where_pythons_do(decorate, loop):
    names, seen = {"np": np}, []
    exec(f"def walk(a, n):\n grid = a.reshape(4, 6)\n {loop}", names)
    walk = decorate(names["walk"])
    for count in (20, 22, 23, 24, 25, 30, 21):
        padded = np.arange(-8.0, 32.0)
        seen.append((outcome(walk, padded[8:32], count), exact(padded)))
    return seen


@story()
def test_a_loop_long_enough_for_threads_stops_at_the_first_bad_trip(decorate):
    @decorate
    def look_up(out, table, keys):
        for i in range(len(keys)):
            out[i] = table[keys[i]] * 2

    seen = []
    for bad in (0, 3, -4):
        out, keys = np.zeros(100_000), np.arange(100_000) % 3
        keys[[30_000, 90_000]] = bad, 2 * bad
        seen.append((outcome(look_up, out, np.arange(1.0, 4.0), keys), out.tobytes()))
    return seen


@story()
def test_a_read_only_array_is_not_written(decorate):
    @decorate
    def clear(first, second):
        for i in range(len(first)):
            first[i] = 0
            second[i] = 0

    seen = []
    for is_writable in (True, True, False, True):
        first, second = np.ones(30), np.ones(30)
        second.flags.writeable = is_writable
        seen.append((outcome(clear, first, second), first, second))
    return seen
