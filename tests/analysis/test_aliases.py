import numpy as np

from sot.analysis.aliases import Aliases
from sot.ir.operands import arrays_of
from tests.passes.harness import traced


def test_views_alias_their_base_and_fresh_arrays_nothing():
    graph = traced(lambda x: (x[1:] * 2, x[::2]), np.ones(9))
    aliases, (x,) = Aliases(graph, inputs_overlap=False), graph.body.params
    answers = {array.node.op.name: aliases.may_alias(array, x) for array in arrays_of(graph.body.results)}
    assert answers == {"multiply": False, "slice": True}


def test_inputs_alias_only_where_they_may_overlap():
    graph = traced(lambda x, y: x + y, np.ones(9), np.ones(9))
    assert [Aliases(graph, overlap).may_alias(*graph.body.params) for overlap in (False, True)] == [False, True]


def test_an_array_that_it_never_saw_may_alias_until_a_pass_vouches_for_it():
    graph = traced(lambda x: x + 1, np.ones(9))
    aliases, (x,) = Aliases(graph, inputs_overlap=False), graph.body.params
    unknown, scratch = x.twin(), x.twin()
    aliases.add_fresh(scratch)
    assert (aliases.may_alias(unknown, x), aliases.is_private(unknown)) == (True, False)
    assert (aliases.may_alias(scratch, x), aliases.is_private(scratch)) == (False, True)
