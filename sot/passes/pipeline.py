"""The passes that rewrite a graph of primitives into one of kernels, scalar operations, products and calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.cloning import clone_graph
from sot.ir.graph import Graph
from sot.ir.types import DType
from sot.loopir.nests import RunNest
from sot.passes.blocked_products import block_products
from sot.passes.buffer_reuse import reuse_buffers
from sot.passes.check_elimination import drop_impossible_exits
from sot.passes.concurrency import limit_concurrency
from sot.passes.cse import share_values
from sot.passes.dce import remove_dead_code
from sot.passes.decompose import decompose
from sot.passes.epilogues import fuse_epilogues
from sot.passes.fallbacks import call_numpy_for_the_rest
from sot.passes.fusion import fuse
from sot.passes.gathering import index_chosen_rows
from sot.passes.licm import hoist_invariants
from sot.passes.manager import Pass, run_passes
from sot.passes.materialisation import materialise_early
from sot.passes.native_calls import make_calls_native
from sot.passes.nest_runs import fuse_horizontally, outline_kernels, roll, share_compactions, tile
from sot.passes.parallel_loops import parallelise_loops
from sot.passes.plain_time import estimate_plain_time
from sot.passes.predication import predicate_selections
from sot.passes.privatisation import privatise_scratch
from sot.passes.quiet_kernels import silence_quiet_nests
from sot.passes.rechecks import recheck_products
from sot.passes.safepoints import drop_needless_polls, poll_long_kernels
from sot.passes.sinking import sink_allocations
from sot.passes.sparse_epilogues import fuse_sparse_epilogues
from sot.passes.time_loops import swap_buffers, tile_in_time, trim_copies
from sot.passes.transposition import transpose_gathered
from sot.passes.trip_counts import count_trips
from sot.passes.unguarded_writes import call_numpy_for_unguarded_writes
from sot.passes.unions import merge_tagged_arms
from sot.passes.vectorise import vectorise_loops
from sot.passes.versioning import version_loops
from sot.passes.windows import lower_windows
from sot.passes.zeros import fill_zeros_late
from sot.primitives import lowered
from sot.primitives.rowwise import Rowwise


@dataclass(frozen=True)
class Goals:
    """`supports` says which dtypes native code can compute with, and `has_routine` which work on rows it can do.

    Unless `inputs_overlap`, the result is right only where no input that is written shares memory with another.
    Unless it `is_frugal`, it may spend memory to save time, and then starts with an `Assume` about the inputs' sizes.
    If it `may_abandon`, an exception may leave it with no side exit, until it has had an effect.
    """

    supports: Callable[[DType], bool]
    inputs_overlap: bool = False
    may_abandon: bool = False
    is_frugal: bool = False
    has_routine: Callable[[Rowwise], bool] = lambda op: False


def pipeline(goals: Goals) -> list[Pass]:
    dce, cse = Pass("dce", remove_dead_code), Pass("cse", share_values)
    # The checks of indices are often the same, and so are the counts of masks, until each becomes a sum.
    cse_of_indices = cse._replace(needs=p.Gather | p.Scatter | lowered.Rotate)
    merging = Pass("horizontal_fusion", fuse_horizontally, RunNest)
    return [
        Pass("plain_time", estimate_plain_time),
        Pass("check_elimination", drop_impossible_exits, p.Number),
        Pass("unions", merge_tagged_arms, p.Loop),
        dce,
        cse,
        Pass("licm", hoist_invariants, p.Loop),
        dce,
        Pass("unguarded_writes", call_numpy_for_unguarded_writes, p.Assign | p.Place),
        Pass("predication", partial(predicate_selections, supports=goals.supports), p.Compress | p.Where),
        Pass("fallbacks", partial(call_numpy_for_the_rest, supports=goals.supports)),
        Pass("versioning", version_loops, p.For),
        Pass("native_calls", partial(make_calls_native, has_routine=goals.has_routine), p.Call),
        Pass("windows", lower_windows, p.Stencil),
        Pass("zeros", fill_zeros_late, p.Zeros),
        Pass("gathering", index_chosen_rows, p.Assign | p.Compress | p.Place),
        dce,
        cse_of_indices,
        Pass("decompose", decompose),
        cse_of_indices,
        dce,
        Pass("materialisation", materialise_early, p.Elementwise | p.Access),
        Pass("fusion", fuse),
        dce,
        merging,
        dce,
        Pass("safepoint_elimination", drop_needless_polls, p.For),
        Pass("privatisation", privatise_scratch, p.For),
        Pass("vectorisation", vectorise_loops, p.For),
        merging._replace(needs=lowered.CountPlainTime),
        dce,
        Pass("blocked_products", block_products, p.For | lowered.CountPlainTime),
        Pass("transposition", transpose_gathered, RunNest),
        Pass("trip_counts", count_trips, p.While),
        Pass("buffer_swapping", swap_buffers, p.Loop),
        Pass("parallel_loops", parallelise_loops, p.For),
        Pass("time_tiling", tile_in_time, p.For),
        Pass("copy_trimming", trim_copies, p.Loop),
        Pass("rolling_buffers", roll, RunNest),
        Pass("buffer_reuse", reuse_buffers, RunNest),
        dce,
        Pass("epilogues", fuse_epilogues, lowered.MatMulInto),
        Pass("sparse_epilogues", fuse_sparse_epilogues, lowered.Shortcut),
        Pass("tiling", tile, RunNest),
        Pass("compaction", share_compactions, RunNest),
        dce,
        Pass("concurrency", limit_concurrency, lowered.Parallel),
        *([Pass("safepoints", poll_long_kernels, lowered.Parallel)] if goals.may_abandon else []),
        Pass("quiet_kernels", silence_quiet_nests, RunNest),
        Pass("rechecks", recheck_products, RunNest | lowered.MatMulInto),
        Pass("sinking", sink_allocations, p.View | p.Empty | p.Zeros),
        Pass("outlining", outline_kernels, RunNest),
        Pass("assumptions", lambda graph, analyses: analyses.headroom.state_assumptions(graph)),
    ]


def optimise(graph: Graph, goals: Goals) -> Graph:
    """A new graph."""
    graph = clone_graph(graph)
    analyses = Analyses(graph, inputs_overlap=goals.inputs_overlap, is_frugal=goals.is_frugal)
    run_passes(graph, pipeline(goals), analyses)
    return graph
