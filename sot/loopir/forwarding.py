"""Has a reduction write straight to where its result is then copied.

    for j, reduced k: t[j] = sum(a[k, j])
    for j: b[i, j] = t[j]                       =>      for j, reduced k: b[i, j] = sum(a[k, j])

A loop around it then needs no temporary for each trip.
"""

from __future__ import annotations

from sot.ir.graph import Value
from sot.ir.operands import shape_of
from sot.ir.sizes import Expr, Size, substitute
from sot.loopir.dependence import Dependence
from sot.loopir.nests import Nest, Role
from sot.loopir.raising import Statements
from sot.loopir.steps import Read, Ref


def without_copies(statements: Statements, dependence: Dependence) -> Statements:
    nests, private = list[Nest](), [*statements.private]
    for nest in statements.nests:
        (read, *others), last = nest.steps, nests[-1] if nests else None
        if last and not others and isinstance(read, Read) and read.ref.array in private:
            users = sum(any(x.array is read.ref.array for x in each.reads + each.targets) for each in statements.nests)
            if users == 2 and (direct := _direct(last, nest, read.ref, dependence)):
                nests[-1] = direct
                private.remove(read.ref.array)
                continue
        nests.append(nest)
    return Statements(nests, private)


def _direct(first: Nest, copy: Nest, source: Ref, dependence: Dependence) -> Nest | None:
    (write, *others), (store, *more) = first.writes, copy.writes
    if others or more or not write.combine or write.is_sequential or write.target.array is not source.array:
        return None
    if store.combine or store.mask is not None or store.args or any(axis.role is not Role.FREE for axis in copy.axes):
        return None
    mapping: dict[Value, Size] = {}
    for axis in copy.axes:
        if (at := Expr.of(axis.symbol)) not in source.index or shape_of(source.array)[
            source.index.index(at)
        ] != axis.size:
            return None
        mapping[axis.symbol] = write.target.index[source.index.index(at)]
    if len(mapping) != sum(size != 1 for size in shape_of(source.array)):
        return None
    if any(dependence.aliases.may_alias(store.target.array, ref.array) for ref in first.reads):
        return None
    direct = first.mapped(first.axes, {})
    target = Ref(store.target.array, tuple(substitute(index, mapping) for index in store.target.index))
    direct.writes = [write._replace(target=target)]
    return direct
