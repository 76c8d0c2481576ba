"""The programs, cut down, in which the fuzzer has found a fault."""

import pytest

from tests.fuzz.trials import Trial, fault

FOUND = {
    "an iterator over a dict whose keys depend on the trip": Trial(
        """\
def f(a, b, g, k, x, box, log):
    u, s, t, d = a + b, 0, x, {"p": 1, "q": x}
    c2 = 0
    while c2 < 6:
        c2 += 1
        if box.data is u:
            print(len(d))
        log.append(sum(d.values()))
        c3 = 0
        while c3 < 6 and s > t:
            c3 += 1
            d["r"] = 2
            v = bump(u / abs(a[::-1]))
            if isinstance(box.data[0], float):
                break
""",
        ({},),
    ),
    "a missing key of a dict whose values may be anything": Trial(
        """\
def f(a, b, g, k, x, box, log):
    w = WORLD
    for i in w.raw:
        w.table[w.raw[2] % 40] += 1
""",
        ({"n": 35, "seed": 7, "mix": "rare"},),
        True,
    ),
    "an `initial` that is NaN, for a product of ints": Trial(
        "def f(a, b, g, k, x, box, log):\n    return a.prod(initial=np.fmod(0.5, a.prod()))\n",
        ({"dtype": "?"},),
        None,
        True,
    ),
    "a ufunc under a mask that casts its inputs": Trial(
        "def f(a, b, g, k, x, box, log):\n    return np.divide(np.isclose(b, k), box.data, out=a, where=g.any(0))\n",
        ({},),
        None,
        True,
    ),
}


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("name", FOUND)
def test_the_fault_stays_mended(name, backend):
    assert fault(FOUND[name], backend) is None
