"""Programs that differ in one detail share the cache of machine code, and must never share an entry."""

import os

import numpy as np
import pytest

from tests.production.processes import run
from tests.reported.stories import outcome, retell

TWINS = [
    ("x * {}", "0.0", "-0.0"),
    ("x + {}", "0.1", "0.10000000000000002"),
    ("x.astype(int) + {}", "-1", "-2"),  # Their hashes are equal.
    ("x.astype(int) * {}", "1", "1.0"),
    ("(x > 3) + {}", "1", "True"),
    ("x.max(axis={})", "0", "1"),
    ("x[{}] + 1", "1:3", "2:4"),
    ("x * np.array([1, 2, 3, {}])", "4", "5"),
    ("np.{}(x) + 1", "sort", "argsort"),
    ("np.{}(x, 3.5)", "nextafter", "heaviside"),
    ("np.sort(x, axis={}) + 1", "0", "1"),
    ("np.einsum('ij,jk->{}', x, x)", "ik", "ki"),
    ("x.sum() + {}(2**53 + 1) % 2", "int", "float"),
    ("(x.astype('q') + 1).astype('{0}').dtype.char, x.astype('{0}')", "l", "q"),
    ("x[int(x[0, 0]) + {}]", "90", "91"),
    ("np.pad(x, 1, '{}')", "edge", "wrap"),
    ("x.astype('{}')[0, 0].item() * 2", "f4", "i4"),
    ("[{}, 5.0][int(x[0, 0]) % 2]", "1.5", "2.5"),
]


@pytest.mark.parametrize(("template", "first", "second"), TWINS)
def test_twins_with_one_name_file_and_line(template, first, second):
    x = np.arange(16.0).reshape(4, 4) * 7 % 11

    def tell(decorate):
        twins = [decorate(eval(f"lambda x: ({template.format(detail)})")) for detail in (first, second)]
        seen = [outcome(twin, x) for twin in twins]
        assert seen[0] != seen[1]
        return seen

    retell(tell)


PROGRAM = """
sys.dont_write_bytecode = True
import parts

def assemble(x):
    return parts.fold(x * parts.WEIGHTS) + parts.OFFSET, parts.shift(x), np.sort(x)[parts.RANK]

x = np.array([3.0, 1.0, 2.0])
assert repr(sot.symbolic_translate(assemble, fullgraph=True)(x)) == repr(assemble(x))
print(assemble(x))
"""
PARTS = """
import numpy as np
WEIGHTS, OFFSET, RANK = np.array([1.0, 2.0, {0}]), {0}, {0} % 3
def fold(x): return x.{1}()
def shift(x, by={0}): return x + by
"""


def test_an_imported_file_is_edited_and_keeps_its_size_and_date(tmp_path):
    printed, cache = set(), tmp_path / "cache"
    for details in [(4, "max"), (5, "min")]:
        (tmp_path / "parts.py").write_text(PARTS.format(*details))
        os.utime(tmp_path / "parts.py", (0, 0))
        printed.add(run(tmp_path, PROGRAM, SOT_CACHE_DIR=cache)[0])
        assert any(cache.iterdir())
    assert len(printed) == 2
