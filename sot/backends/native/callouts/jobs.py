"""Runs the body of a routine's loop on the pool."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from sot.backends.native.assembler import I64, PTR, VOID, Code, Int, Register, define
from sot.backends.native.support import pool
from sot.backends.native.support.quiet import flags_dropped


class Chunk(NamedTuple):
    """The function that runs the items from `begin` to `end`, and what the captured registers are in it."""

    c: Code
    begin: Register
    end: Register
    captured: list[Register]


@contextlib.contextmanager
def in_chunks(c: Code, count: Int, chunk: Int, *captured: Register) -> Iterator[Chunk]:
    """The floating-point flags that the body raises are dropped."""
    name = f"_chunk{len(c.module.functions)}"
    with flags_dropped(c):
        pool.parallel_for(c, c.symbol(name), c.stack_array(captured), count, chunk)
    with define(c.module, name, VOID, PTR, I64, I64) as (inner, (shared, begin, end)):
        yield Chunk(inner, begin, end, [(shared + 8 * n).load(each.type) for n, each in enumerate(captured)])
