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
}


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("name", FOUND)
def test_the_fault_stays_mended(name, backend):
    assert fault(FOUND[name], backend) is None
