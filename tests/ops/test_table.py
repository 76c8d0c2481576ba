"""Holds every declared operation to NumPy. `SOT_TEST_ALL=1` tries many more samples of each."""

import dataclasses
import zlib

import numpy as np
import pytest

from sot.ops import registry
from tests.ops import table
from tests.ops.harness import EXHAUSTIVE, Case, Fate, Sizes, numpy_objects
from tests.ops.samples import Sample

BUILT = table.EXACT + table.CLOSE + table.NEEDING_SIZES
SAMPLES = 60 if EXHAUSTIVE else 3


def compare(case, sample):
    is_exact = case.source in table.EXACT and "c" not in "".join(sample.dtypes)
    try:
        return case.compare(lambda: sample.inputs(case.source), exact=is_exact)
    except AssertionError as error:
        error.add_note(f"{case.tracer.sizes} on {sample}")
        raise


def fate_of(source, sizes):
    return compare(Case(source, Sample().inputs(source), sizes), Sample())


@pytest.mark.parametrize("source", BUILT + table.CALLED)
def test_agrees_with_numpy_and_stays_in_the_graph(source):
    for sizes in list(Sizes)[: 2 if source in table.NEEDING_SIZES else 3]:
        assert fate_of(source, sizes) is (Fate.PRIMITIVES if source in BUILT else Fate.CALL_OUT), sizes
    rng = np.random.default_rng(zlib.crc32(source.encode()))
    for number in range(SAMPLES):
        sample, sizes = Sample.drawn(rng), list(Sizes)[number % 3]
        if source in table.CALLED:
            sample = dataclasses.replace(sample, special=None)  # LAPACK prints its complaints.
        case = Case(source, sample.inputs(source), sizes)
        compare(case, sample)
        if sizes is not Sizes.CONSTANT:  # The same graph, on other sizes and values.
            compare(case, dataclasses.replace(sample, sizes=Sample.drawn(rng).sizes, seed=number))


@pytest.mark.parametrize("source", table.REFUSED)
def test_what_numpy_refuses_is_left_to_it(source):
    assert numpy_objects(source, lambda: Sample().inputs(source))
    for sizes in Sizes:
        assert fate_of(source, sizes) in (Fate.LEFT, Fate.UNSUPPORTED)


def test_the_table_uses_every_rule(monkeypatch):
    used, build = set(), registry.Spelling.build

    def recording(spelling, *arguments):
        result = build(spelling, *arguments)
        used.add(spelling.rule.__code__)
        return result

    monkeypatch.setattr(registry.Spelling, "build", recording)
    for source in BUILT:
        Case(source, Sample().inputs(source))
    unused = [name for name, spelling in registry.SPELLINGS.items() if spelling.rule.__code__ not in used]
    assert [name for name in unused if not name.startswith("sot.")] == []  # Those are tested with the layers.
