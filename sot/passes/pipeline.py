"""Rewrites a graph of primitives into one of kernels, scalar operations, products and calls."""

from __future__ import annotations

from collections.abc import Callable

from sot import preemption
from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.analysis.headroom import Headroom
from sot.analysis.induction_ranges import with_counters_bounded
from sot.analysis.overlaps import unguarded_writes
from sot.ir.graph import Graph, Node
from sot.ir.types import DType
from sot.loopir.buffer_reuse import reuse_buffers
from sot.loopir.fusion import fuse
from sot.loopir.horizontal_fusion import merge_siblings
from sot.loopir.kernels import seal_kernels
from sot.loopir.runs import allocate_late, rewrite_runs
from sot.loopir.tiling import divide_into_blocks
from sot.passes.check_elimination import drop_impossible_exits
from sot.passes.concurrency import limit_concurrency
from sot.passes.cse import share_values
from sot.passes.dce import remove_dead_code
from sot.passes.decompose import expand
from sot.passes.fallbacks import call_numpy_for_the_rest, has_native_code
from sot.passes.flags import is_quiet, silence_quiet_nests
from sot.passes.gathering import index_chosen_rows
from sot.passes.graphs import clone_graph, entry_facts
from sot.passes.interruptions import poll_long_kernels
from sot.passes.licm import hoist_invariants
from sot.passes.materialisation import materialise_early
from sot.passes.parallel_loops import parallelise_loops
from sot.passes.plain_time import estimate_plain_time
from sot.passes.polls import drop_needless_polls
from sot.passes.predication import predicate_selections
from sot.passes.rechecks import recheck_products
from sot.passes.unions import merge_tagged_arms
from sot.passes.windows import lower_windows
from sot.passes.zeros import fill_zeros_late

__all__ = ["optimise"]


def optimise(
    graph: Graph,
    supports: Callable[[DType], bool],
    inputs_overlap: bool = False,
    may_abandon: bool = False,
    is_frugal: bool = False,
) -> Graph:
    """A new graph. `supports` says which dtypes native code can compute with.

    Unless `inputs_overlap`, it is right only where no input that is written shares memory with another.
    Unless it `is_frugal`, it may spend memory to save time, and then starts with an `ASSUME` about their sizes.
    `may_abandon`: an exception may leave it with no side exit, until it has had an effect.
    """
    graph = clone_graph(graph)
    estimate_plain_time(graph)

    def aliases(sweep: bool = True) -> Aliases:
        preemption.check()
        if sweep:
            remove_dead_code(graph)
        return Aliases(graph, inputs_overlap)

    drop_impossible_exits(graph.body, with_counters_bounded(graph.body, entry_facts(graph)))
    has_loops = any(isinstance(node.op, p.Loop) for node in graph.body.walk())
    if has_loops:
        merge_tagged_arms(graph)
    headroom = Headroom(graph, may_assume=not is_frugal)
    share_values(graph, aliases(), headroom)
    if has_loops:
        hoist_invariants(graph, aliases(sweep=False), headroom)
    unguarded = set(unguarded_writes(graph.body, entry_facts(graph), aliases()))

    def is_native(node: Node) -> bool:
        return node not in unguarded and has_native_code(node, supports)

    predicate_selections(graph, lambda node: is_native(node) and not is_quiet(node))
    call_numpy_for_the_rest(graph.body, is_native)
    lower_windows(graph)
    fill_zeros_late(graph, headroom)
    index_chosen_rows(graph.body)
    has_indices = any(isinstance(node.op, p.Gather | p.Scatter) for node in graph.body.walk())
    if has_indices:  # Before a count becomes a sum, which is not shared with it.
        share_values(graph, aliases(), headroom)
    expand(graph.body)
    if has_indices:  # Their checks are often the same.
        share_values(graph, aliases(), headroom)
    materialise_early(graph, unfused := aliases(), headroom)
    fuse(graph, unfused)
    rewrite_runs(graph, aliases(), headroom, merge_siblings)
    reuse_buffers(graph, aliases())
    if has_loops:
        drop_needless_polls(graph.body, entry_facts(graph))
        parallelise_loops(graph, aliases())
    rewrite_runs(graph, aliases(sweep=False), headroom, divide_into_blocks)
    remove_dead_code(graph)
    limit_concurrency(graph, headroom)
    if may_abandon:
        poll_long_kernels(graph, aliases(sweep=False))
    silence_quiet_nests(graph.body)
    recheck_products(graph.body)
    allocate_late(graph.body)
    seal_kernels(graph.body, entry_facts(graph))
    headroom.state_assumptions(graph)
    return graph
