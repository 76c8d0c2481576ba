"""Writes random programs. They use only operations that round exactly, so any difference from Python is a fault.

In a production, `<V>` is a vector of length n, `<M>` an m by n matrix, `<U>` a vector of any length, `<S>` any scalar,
`<I>` a Python int and `<C>` a condition. A lower-case symbol is something that can be assigned to.
"""

import re

PRELUDE = """\
import bisect, collections, copy, dataclasses, functools, heapq, itertools, math, random, zlib
import numpy as np
from sot import psdb

GAIN, MODE, TABLE = 2, True, np.arange(5.0)

class Box:
    def __init__(self, value, data):
        self.value, self.data = value, data
    @property
    def twice(self):
        return self.value * 2
    def add(self, amount):
        self.value = self.value + amount
        return self.value

def whole(x):
    return np.clip(np.floor(x * 1.0), -9, 9)

def signless(x):  # A reduction or a sort may put 0.0 and -0.0 in either order.
    return x + 0

def sort(array):
    array += 0
    array.sort()

def first_above(items, limit, default=-1):
    for position, item in enumerate(items):
        if item > limit:
            return position
    return default

def bump(array, by=1):
    array[::2] += by
    return array

def checked(value):
    if value < 0:
        raise ValueError("negative")
    return value

def shared(item, items):
    items.append(item)
    return items

def pairs(items):
    for position in range(1, len(items)):
        yield items[position - 1], items[position]

"""
HEADER = """\
def f(a, b, g, k, x, box, log):
    global GAIN
    n = len(a)
    u, v, h, s, t, i, j, w, d, seen = a + b, b, g * 1, 0, x, k, 1, a[1:], {"p": 1, "q": x}, []
    rows, best, other, lazy = [a], None, box, pairs(b)
    total = 0
    def tally(step):
        nonlocal total
        total = total + step
        return total
"""


def table(text):
    rules = {}
    for line in text.strip().splitlines():
        symbol, _, choices = line.partition(" := ")
        rules.setdefault(symbol, []).extend(choices.split(" ## "))
    return rules


LEAVES = table("""
v := a ## b ## u ## v ## u ## v ## box.data
m := g ## h ## h
s := s ## t ## s ## t ## box.value ## d["p"] ## d["q"]
V := <v> ## <v> ## <v> ## <v>[::-1] ## <m>[0] ## np.arange(n)
M := <m> ## <m> ## <m> ## <m>[::-1] ## <m>[:, ::-1]
U := w ## <v>[1:] ## <v>[::2] ## <m>[:, 0] ## TABLE
S := <s> ## <s> ## <I> ## x ## GAIN ## 0.5 ## 2 ## -1.5 ## <v>[0] ## <v>[<P>] ## <v>[<P>]
I := i ## j ## i ## j ## k ## n ## 0 ## 1 ## 2 ## 3 ## -1
P := <I> % n ## <I> % n ## <I> % n ## i % n - 1 ## -1 ## j
C := MODE ## i < j ## s > t ## x > 0 ## k % 2 ## <v>[<P>] > 1
o := + ## + ## - ## *
c := < ## <= ## > ## >= ## == ## !=
e := IndexError ## ValueError ## ArithmeticError ## Exception ## (TypeError, ZeroDivisionError)
""")

BRANCHES = table("""
V := (<V> <o> <V>) ## (<V> <o> <V>) ## (<V> <o> <S>) ## (<S> <o> <V>) ## (<V> / abs(<V>)) ## (<V> // 2) ## (<V> % 3)
V := (-<V>) ## abs(<V>) ## (<V> ** 2) ## np.where(<B>, <V>, <S>) ## np.maximum(<V>, <V>) ## np.clip(<V>, -2, 5)
V := <V>.copy() ## <V>.astype(float) ## np.roll(<V>, <I>) ## np.cumsum(<V>) ## np.sort(signless(<V>))
V := <V>[np.arange(n) // 2]
V := <M>[<I> % len(g)] ## signless(<M>).max(0) ## whole(<M>).sum(axis=0) ## np.full(n, <S>) ## np.zeros_like(<V>)
V := (<B> * 1)
V := np.concatenate([<V>[1:], <V>[:1]]) ## np.pad(<V>, 1)[2:] ## (<V> if <C> else <V>) ## bump(<V>) ## np.asarray(<V>)
V := (whole(<M>[:, 0]) @ whole(<M>)) ## np.array([e + <S> for e in <V>]) ## <V>.reshape(1, -1)[0] ## <V>[:]
V := <V>[np.argsort(<V>, kind="stable")] ## np.sqrt(abs(<V>) * 1.0) ## (np.random.randint(0, 4, n) + <V>)
M := (<M> <o> <M>) ## (<M> <o> <V>) ## (<M> <o> <S>) ## (<M> - signless(<M>).min(1, keepdims=True))
M := np.where(<B>, <M>, 0)
M := (<M>[:, :1] <o> <V>) ## <M>.T.copy().T ## np.roll(<M>, <I>, 0) ## <M>.cumsum(1) ## np.triu(<M>) ## np.abs(<M>)
M := np.outer(<M>[:, 0], <V>) ## <M>.ravel().reshape(g.shape) ## (whole(<M>) @ whole(<V>[:, None] - <V>))
M := np.vstack([<M>[1:], <V>]) ## (<M> if <C> else <M>) ## <M>[:, np.arange(n) % 2]
U := <V> ## <V>[<I>:] ## <V>[:<I>] ## <V>[<I>:<I>] ## <V>[<I>::-2] ## <V>[<B>] ## <M>.ravel() ## <M>[:, <P>]
U := (<U> <o> <S>) ## np.append(<U>[:9], <S>) ## np.diff(<U>) ## np.nonzero(<B>)[0] ## np.unique(<U>) ## <M>.diagonal()
U := np.array([<S>, <S>]) ## np.array(seen) ## np.arange(<I> % 7) ## <M>[<M> > <S>] ## signless(<M>).max(1) ## <U>[::-1]
B := (<V> <c> <V>) ## (<V> <c> <S>) ## (<V> <c> <S>) ## (~<B>) ## (<B> & <B>)
S := (<S> + <S>) ## (<S> - <S>) ## (<S> * 3) ## (<S> * <V>[<P>]) ## (<S> / abs(<S>)) ## (<S> // 2)
S := (<S> % 5) ## (-<S>)
S := abs(<S>) ## min(<S>, <S>) ## max(<S>, <S>) ## float(<S>) ## (<S> if <C> else <S>) ## (<S> or <S>) ## <V>[<P>]
S := <M>[<I> % len(g), <P>] ## whole(<U>).sum() ## whole(<M>).sum() ## signless(<V>).max() ## signless(<U>).min()
S := <V>.argmax() ## sum(<U>)
S := (whole(<V>) @ whole(<V>)) ## math.sqrt(abs(<S>)) ## box.twice ## box.add(<S>) ## checked(<S>) ## TABLE[<I> % 5]
S := np.float32(<S>) ## <V>[<P>].item() ## Box(<S>, a).add(1) ## sum(e for e in <U> if e > 0) ## (lambda y: y + s)(<S>)
S := d.get("r", <S>) ## max(<V>) ## (<C>) ## sum(seen) ## np.random.rand() ## np.minimum(<S>, 1)
I := (<I> + <I>) ## (<I> - <I>) ## (<I> * 3) ## (<I> * <I> % 101) ## (<I> // 2) ## (<I> % 4) ## (<I> & 6) ## (<I> >> 1)
I := min(<I>, <I>) ## max(<I>, <I>) ## len(<U>) ## int(<V>.argmin()) ## int(<B>.sum()) ## first_above(<U>, <S>)
I := (<I> if <C> else <I>) ## len(seen) ## int(whole(<S>)) ## abs(<I>) ## (7 // <I>) ## (<I> ^ <I>)
C := (<S> <c> <S>) ## (<S> <c> <S>) ## (<I> <c> <I>) ## (<C> and <C>) ## (<C> or <C>) ## (not <C>) ## <B>.any()
V := rows[-1] ## rows[<I> % len(rows)] ## np.array(rows)[-1] ## signless(np.stack(rows)).max(0)
V := other.data ## np.vstack(rows)[0]
U := np.concatenate(rows)[:20] ## np.array(seen[-3:]) ## np.array(<V>.tolist()) ## np.array(sorted(seen))
S := tally(<S>) ## (best or 0) ## other.value ## seen[-1] ## seen.pop() ## next(lazy, (0, 0))[1] ## max(seen, default=1)
S := sum(d.values()) ## (t := <S>) ## d.setdefault("r", <S>) ## d.pop("r", 1)
S := (1, 2.5, s)[<I> % 3] ## round(<S> * 1.0, 1)
I := len(rows) ## len(d) ## len(f"{i * j}") ## len({<I>, <I>}) ## seen.count(<I>) ## len(shared(<S>, seen))
C := (best is None) ## (best is None or <S> < best) ## (other is box) ## (rows[-1] is <v>) ## (type(<S>) is int)
C := (<S> < <S> <= <S>) ## (<v> is <v>) ## isinstance(<S>, float) ## bool(seen) ## ("r" in d) ## (<I> in (0, 2))
""")
LEAVES["B"] = ["(<v> > 1)", "(<v> < <v>)"]

SIMPLE = table("""
_ := u = <V> ## v = <V> ## u = <V> ## h = <M> ## w = <U> ## <s> = <S> ## <s> = <S> ## <s> += <S>
_ := <s> += <S> ## i = <I>
_ := j = <I> ## i += 1 ## j = j * 1000003 + <I> ## u, v = v, u ## s, t = t, s + <S> ## box.data = <V> ## GAIN = <S>
_ := <v>[<P>] = <S> ## <v>[<P>] = <S> ## <v>[<P>] += <I> ## <v>[:] = <V> ## <v> += <I>
_ := <v> <o>= <V> ## <v>[<I>:] = <S>
_ := <v>[1:] = <V>[:-1] ## <v>[:-1] += <v>[1:] ## <v>[1:-1] = <v>[:-2] + <v>[2:] ## <v>[<B>] = <S> ## <v>[<B>] *= 2
_ := <v>[np.arange(n) % 3] = <V> ## np.add.at(<v>, np.arange(n) // 2, 1)
_ := np.add(<V>, <V>, out=<v>) ## bump(<v>, by=<I>)
_ := <m>[<I> % len(g), <P>] = <S> ## <m>[<I> % len(g)] = <V> ## <m>[:, <P>] += 1 ## <m>[...] = <M> ## <m> -= <V>
_ := <m>[1:, 1:] = <M>[:-1, :-1] ## <m>[:, <B>] = 0 ## <m>.T[<P>] = <S> ## w[:] = <S> ## w += 1 ## sort(<v>)
_ := v = <m>[<I> % len(g)] ## <v>[0], <v>[-1] = <v>[-1], <v>[0] ## TABLE[<I> % 5] = <S> ## d["r"] = <S>
_ := seen.append(<S>) ## seen.append(<S>) ## log.append(<S>) ## log.append(<V>) ## log.append((<I>, <U>))
_ := rows.append(<V>) ## rows.append(<v>) ## rows[-1] = <V> ## rows[0][<P>] = <S> ## rows = rows[-2:] ## rows.reverse()
_ := best = <S> ## best = None ## other = Box(<S>, <V>) ## other.value = <S> ## other, box = box, other ## tally(<S>)
_ := seen = [] ## seen += [<S>, <S>] ## seen[0] = <S> ## log.append(seen)
_ := log.append(other) ## seen = log[:0] + seen[:4]
_ := d = dict(d, q=<S>) ## s, (t, j) = t, (<S>, <I>) ## w = <M> ## if <C>: del t ## lazy = pairs(<V>) ## log.append(d)
_ := if <C>: return <R> ## assert <C> or k ## if <C>: print(<I>) ## psdb.breakgraph() ## j = zlib.crc32(b"x") % 3 + <I>
""")["_"]
JUMPS = ["if <C>: break", "if <C>: continue"]
LOOPS = table("""
_ := for i in range(n): ## for i in range(n): ## for j in range(1, n - 1):
_ := for j in range(i % 5): ## for _ in range(3):
_ := for i in range(n - 1, -1, -2): ## for j in range(k % 9): ## for t in <U>[:12]: ## for i, t in enumerate(<V>):
_ := for v in <M>: ## for s, t in zip(<V>, <U>): ## for s, t in pairs(<V>):
_ := for u in (a, <V>): ## for t in [1, 2.5, <S>]:
_ := for u in rows[:3]: ## for t in list(seen)[:5]: ## for s, t in lazy: ## for key, t in list(d.items()):
""")["_"]
BRANCHES["R"] = LEAVES["R"] = ["<V>", "<S>", "(<M>, <I>)", "None", "[<U>, <S>]"]
LIVE = ("u", "v", "h", "s", "t", "i", "j", "w", "d", "seen", "rows", "best", "other", "total")


class Writer:
    """`random` makes every choice, so Hypothesis can drive it. An earlier choice gives a simpler program."""

    leaves, branches = LEAVES, BRANCHES

    def __init__(self, random):
        self.random, self.counters = random, 0

    def below(self, count):
        return self.random.randrange(count)

    def pick(self, choices):
        return choices[self.below(len(choices))]

    def expand(self, text, depth):
        def replace(match):
            symbol = match[1]
            grows = depth > 0 and symbol in self.branches and self.below(5) > 1
            return self.expand(self.pick((self.branches if grows else self.leaves)[symbol]), depth - 1)

        return re.sub(r"<([A-Za-z])>", replace, text)

    def block(self, depth, loops, most=3):
        return ["    " + line for _ in range(1 + self.below(most)) for line in self.statement(depth, loops)]

    def statement(self, depth, loops):
        kind = self.below(20) if depth else 0

        def suite(header, in_loop=False):
            return [self.expand(header, 1), *self.block(depth - 1, loops + in_loop)]

        if kind < 12 or (kind in (14, 15, 16, 17) and loops > 1):
            return [self.expand(self.pick(JUMPS if loops and self.below(9) == 8 else SIMPLE), self.below(3))]
        if kind < 14:
            return suite("if <C>:") + (suite("else:") if self.below(2) else [])
        if kind < 17:
            return suite(self.pick(LOOPS), True) + (suite("else:") if self.below(8) == 7 else [])
        if kind == 17:
            self.counters += 1
            name = f"c{self.counters}"
            header, *body = suite(f"while {name} < 6 and <C>:", True)
            return [f"{name} = 0", header, f"    {name} += 1", *body]
        if kind == 18:
            return suite("try:") + suite(self.pick(["except <e>:", "except <e>:", "finally:"]))
        return suite(f"with np.errstate(all={self.pick(['ignore', 'raise'])!r}):")

    def function(self):
        body = self.block(3, 0, most=6)
        kept = [name for name in LIVE if self.below(3) < 2]
        return HEADER + "\n".join(body) + f"\n    return ({''.join(name + ', ' for name in kept)})\n"
