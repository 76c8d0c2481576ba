"""Holds every declared operation to NumPy. `SOT_TEST_ALL=1` tries many more samples of each."""

import dataclasses
import zlib

import numpy as np
import pytest

from sot import primitives as p
from sot.backends import native
from sot.ops import registry
from tests.ops import table
from tests.ops.harness import EXHAUSTIVE, Case, Fate, Sizes, numpy_objects
from tests.ops.samples import SPECIALS, Sample

WITH_TABLES_OF_THEIR_OWN = "sot.ops.numpy.draws", "sot.ops.numpy.linalg"
BUILT = table.EXACT + table.CLOSE + table.NEEDING_SIZES
SAMPLES = 60 if EXHAUSTIVE else 3
# The special values on which the promise lets a result or a warning depend on the order of a reduction.
UNSETTLED_IN_SUMS = {"mixed", "not finite", "huge", "huge or nan", "tiny"}
UNSETTLED_IN_EXTREMES = {"mixed", "some zeros", "zeros"}
EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)


def settled_specials(case):
    """The kinds of special values for which native code has to give what NumPy does."""
    nodes = list(case.graph.body.walk())
    reductions = {node.op.ufunc for node in nodes if isinstance(node.op, p.Reduce)}
    adds = np.add in reductions or any(isinstance(node.op, p.MatMul) for node in nodes)
    unsettled = set().union(
        UNSETTLED_IN_SUMS if adds else (), UNSETTLED_IN_EXTREMES if reductions & {*EXTREMES} else ()
    )
    return [special for special in SPECIALS if special not in unsettled]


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
        if "einsum" in source and sample.special in UNSETTLED_IN_SUMS | {"infinite"}:
            sample = dataclasses.replace(sample, special=None)  # NumPy moves a factor out of a sum where it can.
        case = Case(source, sample.inputs(source), sizes)
        compare(case, sample)
        if sizes is not Sizes.CONSTANT:  # The same graph, on other sizes and values.
            compare(case, dataclasses.replace(sample, sizes=Sample.drawn(rng).sizes, seed=number))


@pytest.mark.parametrize("source", BUILT[:: 1 if EXHAUSTIVE else 23])
def test_native_code_agrees_with_numpy_on_special_values(source):
    for dtype in ("f8", "f4", "f2") if EXHAUSTIVE else ("f8",):
        first = Sample((4, 19, 3), (dtype, dtype))
        case = Case(source, first.inputs(source), Sizes.GUARDED, native.compile_graph)
        for special in [] if case.fate else settled_specials(case):
            for seed, sizes in enumerate([first.sizes, (2, 2, 2), (6, 70, 5)]):
                compare(case, dataclasses.replace(first, sizes=sizes, special=special, seed=seed))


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
    unused = [name for name in unused if registry.SPELLINGS[name].rule.__module__ not in WITH_TABLES_OF_THEIR_OWN]
    assert [name for name in unused if not name.startswith("sot.")] == []  # Those are tested with the layers.
