"""Writes random numeric loop nests, which reach the native back end's fusion, hoisting, vectors and threads.

Beyond the symbols of `grammar`: `<r>` is a row number and `<q>` a column number, `<T>` is shaped as a matrix's
interior, `<J>` as a vector's, `<K>` as a column, and `<W>` has `j` elements.
"""

from tests.fuzz.grammar import Writer, table

HEADER = """\
def f(a, b, g, k, x, box, log):
    m, n = g.shape
    u, v, h, p, s, t, i, j = a + b, box.data, g * 2, np.zeros_like(g), 0.0, x, 1, 1
"""
LEAVES = table("""
v := a ## b ## u ## v
m := g ## h ## p
s := s ## t
r := i ## i ## i ## i ## i - 1 ## i + 1 ## 0 ## -i ## i // 2 ## i - k
q := j ## j ## j ## j ## j - 1 ## j + 1 ## 0 ## i % n ## n - 1 - j ## j - k
z := 1:-1 ## 1:-1 ## :-2 ## 2: ## -2:0:-1
S := <v>[<q>] ## <m>[<r>, <q>] ## <m>[<r>, <q>] ## <s> ## x ## 2 ## j ## i
V := <v> ## <m>[<r>] ## <m>[<r>] ## <v>[::-1]
J := <v>[<z>] ## <m>[<r>, <z>]
W := <v>[:j] ## <m>[<r>, :j] ## <v>[n - j:]
K := <m>[:, <q>]
M := <m> ## <m> ## <m> ## <m>[::-1]
T := <m>[<z>, <z>]
o := + ## - ## *
c := < ## >= ## ==
""")
BRANCHES = table("""
S := (<S> <o> <v>[<q>]) ## (<S> + <S>) ## abs(<S>) ## max(<S>, <S>) ## (<S> if <S> <c> <S> else 1)
S := (<S> % 7) ## signless(<V>).max()
S := whole(<V>).sum() ## (whole(<v>[:j]) @ whole(<W>)) ## whole(<K>).sum() ## (<J> > 1).sum() ## <V>.argmin()
V := (<V> <o> <V>) ## (<V> <o> <S>) ## np.where(<V> <c> <V>, <V>, 0) ## np.roll(<V>, k) ## np.cumsum(<V>) ## <V>.copy()
V := (<V> % 5) ## np.maximum(<V>, 1) ## <V>[np.arange(n) * 3 % n]
N := <V> ## whole(<M>).sum(0) ## signless(<M>).min(0) ## (whole(<K>) @ whole(<M>)) ## <M>.argmax(0)
N := whole(<M>).T.sum(1)
J := (<J> <o> <J>) ## (<J> <o> <S>) ## <V>[<z>] ## (<J> // 2)
W := (<W> <o> <W>) ## (<W> <o> <S>)
K := (<K> <o> <K>) ## (<K> + <S>)
L := <K> ## whole(<M>).sum(1) ## signless(<M>).max(axis=1) ## (whole(<M>) @ whole(<V>)) ## (<M> > 0).sum(1)
M := (<M> <o> <M>) ## (<M> <o> <N>) ## (<M> - <L>[:, None]) ## np.roll(<M>, 1, 0) ## np.roll(<M>, -k, 1) ## <M>.copy()
M := np.where(<M> <c> <M>, <M>, <S>) ## np.outer(<K>, <V>) ## <M>.cumsum(0) ## np.pad(<T>, 1) ## (<M> % 5) ## abs(<M>)
M := np.hstack([<M>[:, 1:], <M>[:, :1]]) ## <M>[np.arange(m) // 2] ## <M>.reshape(n, m).T ## np.tril(<M>)
T := (<T> <o> <T>) ## (<T> + <T>) ## (<T> <o> <J>) ## (<T> * 2) ## <M>[<z>, <z>] ## (<T> % 3)
""")
LEAVES |= {"N": ["<V>"], "L": ["<K>"]}
STATEMENTS = table("""
element := <v>[<q>] = <S> ## <m>[<r>, <q>] = <S> ## <m>[i, j] = <S> ## <m>[i, j] += <m>[<r>, <q>] ## <s> = <s> + <S>
element := <v>[j] -= <v>[<q>] ## <s> = <S> ## if <S> <c> <S>: <m>[<r>, <q>] = <S> ## if <S> <c> <S>: <s> += 1
element := if <S> <c> <S>: continue ## if <S> == 3: break ## <m>[i, :j] = <W>
element := <m>[:, j] = <K> ## <v>[:j] += <v>[n - j:]
row := <m>[i] = <V> ## <m>[i] = <V> ## <m>[<r>] = <V> ## <m>[i, <z>] = <J> ## <m>[<r>] += <m>[<r>]
row := <v>[:] = <V> ## u = <V>
row := <v>[i % n] = <S> ## <s> = <s> + <S> ## <m>[i, 0] = <S> ## u, v = v, u ## <m>[i, <V> > 1] = 0 ## <v>[<z>] = <J>
row := if <S> <c> <S>: <m>[i] = <V> ## v = <m>[<r>] ## log.append(<S>) ## np.add.at(<m>[i], np.arange(n) // 3, 1)
whole := <m>[1:-1, 1:-1] = <T> ## <m>[<z>, <z>] = <T> ## <m>[:] = <M> ## h = <M> ## p = <M>
whole := p = <m>.copy() ## h, p = p, h
whole := <m> -= <m>[::-1] ## <m>[<M> <c> <M>] = <S> ## <v>[:] = <N> ## u = <N> ## <m>[:, 0] = <L> ## <m>[0] = <m>[-1]
whole := s = s + whole(<M>).sum() ## t = signless(<M>).max() ## <v>[<z>] = <J> ## w = <M> > 1; <m>[w] = <M>[w] + <m>[w]
whole := w = <M> <c> 2; s = whole(<M>[w]).sum() ## w = <M>; h = w + <M>; p = w * 2 ## log.append(<N>) ## <m>[:, :2] *= 2
""")
LOOPS = table("""
row := for i in range(1, m - 1): ## for i in range(1, m - 1):
row := for i in range(m - 2, 0, -1): ## for i in range(1, m - 1, 2):
element := for j in range(1, n - 1): ## for j in range(1, n - 1): ## for j in range(n - 2, 0, -1):
element := for j in range(1, min(i, n - 1)): ## for j in range(i, n - 1):
whole := for _ in range(k + 2): ## for _ in range(m % 4 + 1):
""")


class KernelWriter(Writer):
    leaves, branches = LEAVES, BRANCHES
    visits_each_element = False

    def lines(self, level, is_in_time_loop):
        """`level` says how much one statement here handles: everything, a row or an element."""
        written = []
        for _ in range(1 + self.below(3)):
            inner = self.pick({"whole": ["row", "row", "whole", "element"], "row": ["element"]}.get(level, [None]))
            if inner is None or self.below(5) < 3 or (inner == "whole" and is_in_time_loop):
                written.append(self.expand(self.pick(STATEMENTS[level]), self.below(4)))
            else:
                self.visits_each_element |= level == "row"
                written += [self.pick(LOOPS[inner]), *self.lines(inner, is_in_time_loop or inner == "whole")]
        return ["    " + line for line in written]

    def function(self):
        body = self.lines("whole", False) + self.lines("whole", False)
        return HEADER + "\n".join(body) + f"\n    return ({''.join(n + ', ' for n in 'uvhpst' if self.below(3) < 2)})\n"
