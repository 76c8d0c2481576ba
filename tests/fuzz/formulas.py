"""Writes random formulas in which every element of every value is used, so that each of NumPy's warnings must come.

They use only operations that the promise keeps to the bit. The symbols are those of `grammar`.
"""

from tests.fuzz.grammar import Writer, table

LEAVES = table("""
V := a ## b ## box.data ## a[::-1] ## g[0]
M := g ## g ## g[::-1] ## g[:, ::-1]
B := (a > 1) ## (b != b) ## (a <= b) ## a.astype(bool)
S := x ## k ## 2 ## 0 ## -0.0 ## 0.5 ## np.inf ## a[0] ## b[-1]
o := + ## - ## * ## / ## * ## // ## %
c := < ## >= ## == ## !=
d := np.float16 ## np.float32 ## float ## bool ## np.int32
u := np.sqrt ## np.abs ## np.negative ## np.sign ## np.rint ## np.square ## np.nan_to_num
w := np.maximum ## np.minimum ## np.copysign ## np.fmod ## np.heaviside ## np.logical_and ## np.isclose
""")
BRANCHES = table("""
V := (<V> <o> <V>) ## (<V> <o> <V>) ## (<V> <o> <S>) ## (<S> <o> <V>) ## <u>(<V>) ## <w>(<V>, <V>) ## <w>(<V>, <S>)
V := (<V> ** 2) ## (<V> ** 0.5) ## <V>.astype(<d>) ## np.where(<B>, <V>, <V>) ## np.where(<B>, <S>, <V>) ## <B>
V := np.clip(<V>, -1, 2) ## np.round(<V>, 1) ## <V>.cumsum() ## <V>.cumprod() ## <M>.prod(0) ## <M>.T.copy().prod(1)
V := np.diff(<V>, prepend=<S>) ## np.roll(<V>, 1) ## <V>.copy() ## np.polyval([2, 1, 0], <V>) ## signless(<M>).max(0)
V := np.einsum("i,i->i", <V>, <V>) ## (whole(g[:, 0]) @ whole(<M>)) ## np.convolve(whole(<V>), [1, 2, 1])[1:-1]
V := np.floor(<V> * 1) ## np.trunc(<V> * 1)
V := np.divide(<V>, <V>, out=np.zeros(len(a)), where=<B>) ## np.select([<B>], [<V>], 1) ## np.nanprod(<M>, 0)
M := (<M> <o> <M>) ## (<M> <o> <V>) ## (<S> <o> <M>) ## <u>(<M>) ## <w>(<M>, <V>) ## <M>.astype(<d>) ## <M>.T.copy().T
M := np.asfortranarray(<M>) ## <M>.cumprod(0) ## <M>.cumsum(1) ## np.where(<B>, <M>, <S>) ## np.tril(<M>) ## <M>.copy()
M := np.einsum("i,j->ij", g[:, 0], <V>) ## np.outer(g[:, 0], <V>) ## np.vstack([<V>, g[1:]]) ## np.roll(<M>, 1, 0)
B := (<V> <c> <V>) ## (<V> <c> <S>) ## (~<B>) ## (<B> | <B>) ## np.isfinite(<V>) ## np.signbit(a / 2) ## <M>.any(0)
S := (<S> <o> a[0]) ## <V>.prod() ## <M>.prod() ## <M>.T.prod() ## <V>.prod(initial=<S>) ## a[<B>].prod() ## sum(<V>)
S := g[g > <S>].prod() ## signless(<V>).min() ## max(<V>) ## <V>.argmax() ## np.allclose(<V>, <V>) ## <B>.all()
S := np.count_nonzero(<M>) ## np.vdot(whole(<V>), whole(<V>)) ## whole(<V>).sum() ## <u>(<S>) ## <w>(<S>, <S>)
""")


class FormulaWriter(Writer):
    leaves, branches = LEAVES, BRANCHES

    def function(self):
        results = (self.expand(f"<{self.pick('VVMS')}>", 1 + self.below(4)) for _ in range(1 + self.below(3)))
        return f"def f(a, b, g, k, x, box, log):\n    return ({''.join(result + ', ' for result in results)})\n"
