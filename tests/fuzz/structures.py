"""Writes random programs about objects, containers, recursion, generators, draws, records and dates.

`<O>` is an object with a value and a link, `<Q>` that or None, `<T>` a string and `<K>` a key. `<n>`, `<l>`, `<d>`,
`<e>`, `<q>` and `<h>` are a list of objects, a list of numbers, a dict, a set, a deque and a heap, from outside or made
here. In a statement that starts with a symbol and a colon, each `@` is that one container.
"""

import re

from tests.fuzz import library
from tests.fuzz.grammar import Writer, table

HEADER = """\
def f(a, b, g, k, x, box, log):
    w = WORLD
    n, s, t, i, j, word, path = len(a), 0, x, k, 1, "ab", ()
    u, v, best, lazy = Node(1), Node(x), None, inverses(w.numbers)
    ns, xs, d, e, q, h = [u, v], [], {}, set(), collections.deque(), []
"""
LEAVES = table("""
n := ns ## w.nodes ## w.nodes
l := xs ## xs ## w.numbers ## w.numbers ## w.grid[<I> % len(w.grid)] ## w.groups[<I> % 3]
d := d ## w.table
e := e ## w.members
q := q ## w.queue
h := h ## w.heap
o := u ## v
s := s ## t ## <o>.value
O := <o> ## <o> ## <o> ## ns[-1] ## w.nodes[<I> % len(w.nodes)]
Q := <O> ## <O>.link ## best ## None
S := <s> ## <s> ## <I> ## <I> ## x ## 0.5 ## 2
I := i ## j ## i ## j ## k ## n ## 0 ## 1 ## 2 ## 3 ## -1
K := <I> % 40 ## <I> % 40 ## <I> % 40 ## (<I> % 3, <I> % 5) ## <T> ## <S>
T := word ## w.text ## "ab" ## w.text[<I> % 7 :][:2]
C := i < j ## s > t ## x > 0 ## k % 2 ## <o>.value > 1 ## best is None
c := < ## <= ## > ## == ## !=
x := IndexError ## KeyError ## AttributeError ## ArithmeticError ## RuntimeError ## Exception
""")
BRANCHES = table("""
O := Node(<S>) ## Node(<S>, <Q>) ## Heavy(<S>) ## Slotted(<S>, <Q>) ## (<O> + <O>) ## (<O> if <C> else <O>) ## <n>[<I>]
O := (<Q> or <O>) ## min(<n>, key=lambda y: y.value) ## max(<n>) ## w.cells.get((<I> % 3, <I> % 5), <O>) ## <n>.pop()
Q := chain(<I> % 5, <I>) ## w.cells.get((<I>, <I>)) ## next((y for y in <n> if y.value > <S>), None) ## <O>.link
S := (<S> + <S>) ## (<S> - <S>) ## <O>.value ## <O>.twice ## <O>.add(<S>) ## <Q>.value ## getattr(<O>, "extra", <S>)
S := <l>[<I>] ## <l>[-1] ## <l>.pop() ## <l>.pop(0) ## sum(<l>) ## max(<l>, default=0) ## sum(y.value for y in <n>)
S := <d>[<K>] ## <d>.get(<K>, <S>) ## <d>.pop(<K>, 0) ## <d>.setdefault(<K>, <S>) ## sum(<d>.values()) ## <q>.popleft()
S := <q>.pop() ## <q>[0] ## heapq.heappop(<h>)[0] ## heapq.heappushpop(<h>, (<S>, <I>))[0] ## spread(<Q>, <I>, 5)
S := careful(<O>, <I> % 6) ## power(<I>, <I> % 40) ## next(lazy, 0) ## Pair(<S>, <S>).second ## w.packed[<I>]
S := w.rows[<I>][1] ## w.records[<I>]["mass"] ## w.records["id"][<I>] ## w.tagged[<I>] ## w.generator.random()
S := w.generator.normal(<S>) ## w.draws.random() ## w.draws.gauss(0, 1) ## random.uniform(0, <S>)
S := w.keyed.get(Key(<I>), <S>) ## w.draws.choice(<l>) ## <d>.popitem()[1] ## w.draws.expovariate(2)
I := (<I> + <I>) ## (<I> - <I>) ## (<I> * <I> % 101) ## len(<n>) ## len(<l>) ## len(<d>) ## len(<e>) ## len(<q>)
I := len(<T>) ## length(<Q>, 9) ## halves(<l>[:9], []) ## bisect.bisect(<l>, <S>) ## <l>.count(<S>) ## <l>.index(<S>)
I := w.raw[<I>] ## w.counts[<T>] ## ord(<T>[<I>]) ## <T>.find("b") ## sum(1 for _ in along(<Q>))
I := int(w.generator.integers(5)) ## random.randint(0, <I>) ## w.draws.randrange(9) ## np.random.randint(4)
I := min(<e>, default=0) ## len(tuple(<l>))
I := len(path) ## bisect.bisect(<l>, <S>, 0, len(<l>) // 2) ## len(<e>.union(<l>)) ## len({<I>, <I>}) ## int(str(<I>))
S := path[<I>] ## w.recent.get(<K>, 0) ## w.recent.popitem(last=<C>)[1] ## w.draws.sample(<l>, 2)[0]
S := sum(told(<l>, log)) ## w.draws.choices(<l>, k=2)[1] ## sum(p * r for p, r in itertools.combinations(<l>[:5], 2))
K := path ## frozenset(<l>[:3])
O := copy.copy(<O>)
T := <T>[<I> : <I>] ## (<T> + <T>)[:9] ## <T>[<I>] ## <T>[::-1] ## <T>.upper() ## "".join([<T>[:2], <T>[:1]])
K := Cell(<I> % 3, <I> % 2) ## Key(<I>) ## Pair(<I>, <T>) ## bytes(w.raw[:2]) ## None
C := (<S> <c> <S>) ## (<I> <c> <I>) ## (<T> <c> <T>) ## (<C> and <C>) ## (not <C>) ## (<Q> is <Q>) ## (<Q> is None)
C := (<K> in <d>) ## (<K> in <e>) ## (<S> in <l>) ## (<O> in <n>) ## (<O> < <O>) ## isinstance(<O>, Heavy) ## bool(<l>)
C := is_even(<I> % 9) ## (<l> is <l>) ## (<l> == <l>) ## (w.days[<I>] < w.days[0]) ## any(y > 4 for y in <l>)
C := bool(<q>)
""")
SIMPLE = table("""
_ := <s> = <S> ## <s> = <S> ## <s> += <S> ## s += <S> ## i = <I> ## j = <I> ## i += 1 ## word = <T> ## <o> = <O>
_ := <o> = <O> ## best = <Q> ## <O>.value = <S> ## <O>.link = <Q> ## <O>.add(<S>) ## <o>.link = <Q> ## u, v = v, u
_ := del <O>.link ## n: if len(@) < 90: @.append(<O>) ## n: if len(@) < 90: @.insert(<I>, <O>) ## <n>[<I>] = <O>
_ := n: if @: @.pop() ## <n>.sort(key=lambda y: y.value) ## <n>.reverse() ## ns = <n>[<I>:]
_ := ns = [y for y in <n> if <C>] ## ns = w.nodes ## l: if len(@) < 90: @.append(<S>)
_ := l: if len(@) < 90: @.append(<S>) ## l: if len(@) < 90: @.extend(<l>[:3]) ## <l>[<I>] = <S> ## <l>[<I>] += <S>
_ := l: if len(@) < 90: @[<I> : <I>] = <l>[:1]
_ := del <l>[<I>] ## <l>.sort() ## <l>.clear() ## xs = <l> ## l: @[0], @[<I>] = @[-1], @[0]
_ := xs = sorted(<l>, reverse=<C>) ## xs = [<S>] * (<I> % 30) ## <l>.remove(<S>)
_ := l: if len(@) < 90: bisect.insort(@, <S>) ## w.grid[<I>] = <l> ## w.draws.shuffle(<l>) ## xs = list(<d>.values())
_ := <d>[<K>] = <S> ## <d>[<K>] = <S> ## <d>[<K>] += 1 ## del <d>[<K>] ## <d>.update(<d>) ## d = dict(<d>)
_ := d = w.table ## w.cells[<I> % 3, <I> % 7] = <O> ## w.counts[<T>] += 1 ## w.keyed[Key(<I>)] = <I>
_ := d = dict(enumerate(<l>)) ## <e>.add(<K>) ## <e>.add(<I>) ## <e>.discard(<K>) ## <e>.remove(<K>) ## e = <e> & <e>
_ := e = set(<l>) ## e |= <e> ## <q>.append(<S>) ## <q>.appendleft(<S>) ## <q>.rotate(<I> % 5) ## heapq.heapify(<h>)
_ := word = word[:5] + <T>[:2] ## h: if len(@) < 90: heapq.heappush(@, (<S>, <I>)) ## h: if @: t, j = heapq.heappop(@)
_ := lazy = inverses(<l>) ## w.raw[<I>] = <I> ## w.packed[<I>] = <S> ## w.rows[<I>][0] = <S> ## w.rows[<I>] += 1
_ := w.rows[<I>] = w.rows[<I>] * 2 ## w.records[<I>]["mass"] += <S> ## w.records[<I>] = w.records[0] ## w.days[<I>] += 1
_ := w.tagged[<I>] = <S> ## log.append(<O>) ## log.append((<S>, <T>)) ## log.append(<l>) ## w.fresh = <O>
_ := w.numbers = <l> ## halves(<l>[:5], log) ## if <C>: return <Q> ## if <C>: print(<I>) ## psdb.breakgraph()
_ := assert <C> or k
_ := path = path[-3:] + (<S>,) ## path = tuple(<l>[:4]) ## t, *xs = <l> ## w.recent[<K>] = <S>
_ := w.recent.move_to_end(<K>) ## d = {**<d>, <K>: <S>} ## d = <d> | <d> ## <e>.update(<l>)
_ := <q>.extendleft(<l>[:2]) ## <n>.sort()
""")["_"]
LOOPS = table("""
_ := for i in range(n): ## for i in range(n): ## for j in range(k % 9): ## for i in range(len(<l>)):
_ := for i in range(40): ## for <o> in <n>: ## for <o> in <n>: ## for i, <o> in enumerate(<n>):
_ := for u, v in zip(<n>, <n>[1:]): ## for t in <l>: ## for <o> in reversed(<n>): ## for xs in w.grid:
_ := for key, t in <d>.items(): ## for key in <d>: ## for key in <e>: ## for t in <q>: ## for t, j in <h>:
_ := for <o> in along(<Q>): ## for t in lazy: ## for word in <T>: ## for i in w.raw:
_ := for (i, j), <o> in w.cells.items(): ## for row in w.rows: ## for record in w.records: ## for t in sorted(<l>):
_ := for t in told(<l>, log): ## for t in path: ## for t in (y.value for z in <n> for y in along(z)):
""")["_"]
BRANCHES = {symbol: choices + library.EXPRESSIONS.get(symbol, []) for symbol, choices in BRANCHES.items()}
SIMPLE += library.STATEMENTS + ["<s> = <S>", "j = <I>", "word = <T>", "<o> = <O>", "t = <C>"] * 6
LOOPS += library.LOOP_HEADERS
LIVE = ("s", "t", "i", "j", "word", "path", "u", "v", "best", "ns", "xs", "d", "e", "q", "h", "next(lazy, None)")


class StructureWriter(Writer):
    leaves, branches = LEAVES, BRANCHES

    def simple(self, loops):
        text = self.pick(["if <C>: break", "if <C>: continue"] if loops and self.below(12) == 11 else SIMPLE)
        if shared := re.match(r"(\w): ", text):
            text = text[shared.end() :].replace("@", self.expand(f"<{shared[1]}>", 0))
        return self.expand(text, self.below(3))

    def statement(self, depth, loops):
        kind = self.below(20) if depth else 0

        def suite(header, in_loop=False):
            return [self.expand(header, 0 if in_loop else 1), *self.block(depth - 1, loops + in_loop)]

        if kind < (10 if loops else 5) or (kind > 13 and loops > 1):
            return [self.simple(loops)]
        if kind in (10, 11, 12):
            return suite("if <C>:") + (suite("else:") if self.below(2) else [])
        if kind == 13:
            return suite("try:") + suite(self.pick(["except <x>:", "except Exception:", "finally:"]))
        if kind == 14:
            self.counters += 1
            name = f"c{self.counters}"
            header, *body = suite(f"while {name} < 30 and <C>:", True)
            return [f"{name} = 0", header, f"    {name} += 1", *body]
        return suite(self.pick(LOOPS), True)

    def body(self):
        return self.block(2 + (self.below(8) == 7), 0, most=2)

    def function(self):
        body = self.body()
        kept = [name for name in LIVE if self.below(3) < 2]
        return HEADER + "\n".join(body) + f"\n    return ({''.join(name + ', ' for name in kept)})\n"


class StatementWriter(StructureWriter):
    """One loop of one or two statements. It meets each feature more often than long programs do, which end early."""

    def body(self):
        statements = [f"        {self.simple(1)}" for _ in range(1 + (self.below(3) == 2))]
        return [f"    {self.expand(self.pick(LOOPS), 0)}", *statements]
