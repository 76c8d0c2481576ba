"""Productions for programs about objects that use the less common methods, built-ins and library functions."""

from tests.fuzz.grammar import table

EXPRESSIONS = table("""
S := <l>.pop(<I>) ## max(<l>, key=abs) ## min(<l>) ## sum(<l>, 0.5) ## math.fsum(<l>) ## (math.prod(<l>[:6]) % 97)
S := sum(map(abs, <l>)) ## functools.reduce(lambda p, r: p + r, <l>) ## sum(filter(None, <l>)) ## np.array(<l>)[<I>]
S := sum(itertools.accumulate(<l>)) ## sum(itertools.chain(<l>, <q>)) ## sum(itertools.islice(lazy, 3))
S := sum(p - r for p, r in itertools.pairwise(<l>)) ## max(<d>.values()) ## next(iter(<d>.values()))
S := next(reversed(<l>), 0) ## <e>.pop() ## <q>[<I>] ## sum(<q>) ## max(<q>) ## heapq.heapreplace(<h>, (<S>, <I>))[0]
S := sum(heapq.nsmallest(2, <l>)) ## heapq.nlargest(3, <l>)[-1] ## min(<h>)[0] ## vars(<O>)["value"]
S := <O>.__dict__.get("extra", 0) ## Pair(<S>, 1)._replace(second=<S>)[1]
S := dataclasses.replace(Cell(<I>, 1), row=2).row ## w.generator.exponential() ## w.generator.choice(<l>)
S := w.generator.uniform(<S>, 9) ## np.random.normal() ## w.draws.betavariate(2, 3) ## w.generator.standard_normal(3)[1]
S := w.generator.permutation(4)[0] ## w.generator.poisson(<S>) ## w.generator.binomial(<I>, 0.5) ## np.random.choice(5)
S := divmod(<S>, <S>)[1] ## round(<S>) ## (<S> / <S>) ## (<S> * <S> % 97) ## abs(<S>) ## max(<S>, <S>)
S := (<S> if <C> else <S>) ## float(<S>) ## (<S> or <S>) ## w.grid[<I>][<I>] ## sum(map(sum, w.grid))
S := list(zip(*w.grid[:3]))[1][0] ## max(w.grid)[0] ## w.rows[<I>].sum() ## w.packed.pop() ## sum(w.packed)
S := w.records[<I>][1] ## w.records[<I>].item()[0] ## w.tagged[1:][<I>] ## (w.tagged + 1).tag ## lazy.send(None)
S := sum(lazy) ## sum(itertools.starmap(max, <h>)) ## w.marks.get(<O>, 0)
I := <l>.index(<S>, <I>) ## <q>.count(<S>) ## <q>.index(<S>) ## len(<e> - <e>) ## len(<e> ^ <e>)
I := len(<d>.keys() & <e>) ## len({y for y in <l>}) ## len(collections.Counter(<l>))
I := collections.Counter(<T>).most_common(1)[0][1] ## w.counts.total() ## len(w.counts - collections.Counter(<T>))
I := len(<T>.split("b")) ## <T>.count("a") ## <T>.index("c") ## <T>.rfind(<T>) ## len(<T>.encode()) ## w.raw.count(<I>)
I := w.raw.pop() ## sum(w.raw[:<I>]) ## w.draws.getrandbits(5) ## len([0 for _ in itertools.groupby(<l>)])
I := len(set(<n>)) ## len({id(y) for y in <n>}) ## <n>.count(<O>)
I := int((w.days[<I>] - w.days[0]) // np.timedelta64(1, "D")) ## bisect.bisect_left(<n>, <S>, key=lambda y: y.value)
I := len(w.groups) ## len(w.recent) ## int(<S>) ## sum(1 for _ in itertools.product(<l>[:3], <T>[:2]))
I := sum(1 for _ in itertools.zip_longest(<l>, <n>)) ## sum(1 for _ in itertools.takewhile(bool, <l>))
T := <T>.replace("a", "cc")[:9] ## (<T> * (<I> % 3))[:9] ## f"{i}{j}" ## str(<S>) ## chr(97 + <I> % 3)
T := "".join(sorted(<T>)) ## <T>.strip("a") ## min(<T>, <T>) ## type(<O>).__name__
K := max(<d>, key=<d>.get) ## next(iter(<d>)) ## next(reversed(<d>)) ## (<S>, <T>) ## <C> ## tuple(<l>[:2])
K := next(iter(w.recent))
O := copy.deepcopy(<O>) ## sorted(<n>)[0] ## w.draws.choice(<n>) ## next(iter(w.cells.values()))
O := w.cells.pop((<I>, <I>)) ## sum(<n>[:3], <O>) ## type(<O>)(<S>) ## w.cells.setdefault((<I>, 0), <O>)
C := (<l> < <l>) ## (<d> == <d>) ## (<e> <= <e>) ## (<q> == <q>) ## (<T> in <T>) ## <T>.startswith(<T>) ## <T>.isalpha()
C := hasattr(<O>, "extra") ## (type(<O>) is Node) ## (<O> == <O>) ## (<S> in <q>) ## (<S> in <d>.values())
C := ((<K>, <S>) in <d>.items()) ## all(<l>) ## (path < path[1:]) ## (w.raw[:2] == b"ab") ## bool(np.isnat(w.days[<I>]))
C := (<l> in w.grid) ## isinstance(<S>, int) ## (<S> is None) ## (<S> != <S>) ## <e>.isdisjoint(<l>)
C := (Cell(<I>, 1) == Cell(<I>, 1)) ## (<K> in w.recent) ## (<h> == sorted(<h>))
""")
STATEMENTS = table("""
_ := l: if len(@) < 30: @ *= 2 ## del <l>[<I> : <I>] ## del <l>[::2] ## <l>[::2] = <l>[::2]
_ := l: if len(@) < 90: @.insert(<I>, <S>) ## <l>.reverse() ## <l>[:] = <l> ## xs = list(reversed(<l>))
_ := xs = sorted(<l>, key=abs) ## xs = list(<q>) ## xs = [y for y in <l> if y > <S>] ## xs = <l>[:9] + <l>[:9]
_ := xs = list(lazy) ## xs = <l>.copy() ## xs = list(heapq.merge(<l>[:4], <l>[:4])) ## xs = w.rows[<I>].tolist()
_ := xs = [0 if y < 3 else y / 2 for y in <l>] ## <l>.sort(key=lambda y: -y, reverse=<C>) ## xs = list(w.packed)
_ := d = {y: <S> for y in <l>} ## d = dict(zip(<l>, <l>)) ## d = dict.fromkeys(<l>, 0) ## <d>.clear() ## d = <d>.copy()
_ := d = dict(sorted(<d>.items())) ## w.marks[<O>] = <S> ## <d>.update(p=<S>) ## <d>.update(<h>) ## d |= <d>
_ := d = collections.Counter(<l>) ## d = collections.defaultdict(int, <d>) ## d = w.recent ## d = w.counts
_ := d = vars(Node(1)) ## w.counts.update(<T>) ## w.counts.subtract(<T>) ## del w.counts[<T>] ## w.recent.pop(<K>, 0)
_ := w.recent.setdefault(<K>, <S>) ## w.groups.pop(<I>, 0) ## del w.cells[<I>, <I>] ## <e>.clear() ## e -= <e>
_ := e ^= <e> ## e &= <e> ## e = <e>.copy() ## e = w.members ## e = set(<d>) ## e = set(<T>)
_ := <e>.difference_update(<l>) ## e = {<K>, <K>} ## <q>.extend(<l>[:2]) ## <q>.clear() ## <q>[<I>] = <S>
_ := q = collections.deque(<l>, maxlen=<I>) ## <q>.remove(<S>) ## <q>.reverse() ## q = w.queue ## del <q>[<I>]
_ := <q>.insert(<I>, <S>) ## h = sorted(<h>) ## h = list(zip(<l>, range(9))) ## <h>.sort() ## h = w.heap
_ := <n>.remove(<O>) ## w.draws.shuffle(<n>) ## w.generator.shuffle(<l>) ## np.random.shuffle(w.rows[<I>])
_ := if len(w.raw) < 90: w.raw.append(<I>) ## if len(w.raw) < 90: w.raw[<I> : <I>] = b"ab" ## del w.raw[<I>]
_ := if len(w.packed) < 90: w.packed.append(<S>) ## w.packed[<I>] += 1 ## w.raw.reverse() ## setattr(<O>, "extra", <S>)
_ := <O>.__dict__["value"] = <S> ## <O>.__class__ = Heavy ## del <O>.value ## <O>.value, <O>.value = <S>, <S>
_ := <O>.value += <S> ## Node.extra = <S> ## <O>.link = <l> ## lazy.close() ## lazy = (y for y in <l>)
_ := lazy = told(<l>, log) ## lazy = iter(<l>) ## lazy = map(abs, <l>) ## lazy = iter(<d>.values())
_ := lazy = reversed(<l>) ## lazy = iter(<q>) ## w.records[<I>] = (<I>, <S>) ## w.records["id"][<I>] = <S>
_ := w.days[<I>] = w.days[<I>] ## log.append(w.records[<I>]) ## log.append(w.days[<I>]) ## w.tagged += 1
_ := w.grid.append(w.grid.pop(0)) ## w.grid.sort() ## w.grid[0], w.grid[<I>] = w.grid[<I>], w.grid[0]
_ := w.rows.append(w.rows.pop(<I>)) ## w.rows[<I>] = w.rows[<I>] ## w.grid[<I>][<I>] += <S> ## s, t = <l>[:2]
_ := (s, j), *_ = <h> ## *xs, t = <q> ## s, t = Pair(<S>, <S>) ## if len(path) < 9: path += (<K>,) ## w.draws.seed(<I>)
_ := w.draws.setstate(w.draws.getstate()) ## w.table = <d> ## w.text = <T>
_ := <d>.update((y, len(w.table)) for y in <l>[:5]) ## lazy = filter(lambda y: 6 // y, <l>) ## lazy = iter(<e>)
_ := lazy = itertools.accumulate(<l>)
""")["_"]
LOOP_HEADERS = table("""
_ := for t in <d>.values(): ## for key in reversed(<d>): ## for t in reversed(<q>): ## for key, t in w.recent.items():
_ := for key, xs in w.groups.items(): ## for t in w.packed: ## for s, t in zip(<l>, lazy):
_ := for t in itertools.chain(<l>, <q>): ## for t in <l>[::-1]: ## for i, t in enumerate(<q>, 1): ## for t in w.tagged:
_ := for day in w.days: ## for t in map(abs, <l>): ## for <o> in filter(None, <n>): ## for word, j in w.counts.items():
_ := for s, t in itertools.product(<l>[:4], <l>[:4]): ## for t in itertools.islice(itertools.cycle(<l>), 30):
""")["_"]
