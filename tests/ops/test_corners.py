"""Odd arguments. Each may be captured or left to NumPy, but never gives another answer."""

import pytest

from tests.ops.harness import EXHAUSTIVE, Case, Fate, Sizes
from tests.ops.samples import DTYPES, Sample
from tests.ops.table import lines

CORNERS = lines("""
np.copyto(x, 3.0, casting="equiv") ## np.add(x, 1, casting="no") ## np.add(x, 1.0, casting="equiv")
np.add(x, y, casting="safe", out=y) ## np.add(x, 1.5, out=x, casting="unsafe") ## np.add(x, 300, dtype="i1")
np.array(s, dtype=int) ## np.array([s], dtype="u1") ## np.array([s, f], dtype="i1") ## np.array([z, 1])
np.array([True, k]) ## np.array([s, 2**63]) ## np.array([[], []]) ## np.array([v, [1] * 6])
np.array((x, y), order="F") ## np.array([x, y], "f4")
np.full(3, 300, "u1") ## np.full(3, -1, "u4") ## np.full_like(x, f) ## np.full_like(x, np.nan) ## np.full_like(x, -1)
np.full((m, n), s, int) ## np.full((), 1) ## np.zeros(()) ## np.zeros(True) ## np.zeros(None)
np.ones([m, n], order="F")
np.where(mask, x, 300) ## np.where(mask, x, -1) ## np.where(mask, x, 1e300) ## np.where(True, x, y)
np.where(mask, True, 0) ## np.where(mask, s, f) ## np.where(f, 1, 2) ## np.where(mask, x, None)
np.clip(x, 2, 1) ## np.clip(x, np.nan, 1) ## np.clip(x, 300, 400) ## np.clip(x, -k, k) ## np.clip(x, 0, k * 100)
np.clip(k, 0, 1) ## np.clip(f, 0, s) ## np.clip(x, None, None) ## np.clip(x, None, 300) ## x.clip(-1)
np.clip([1, 5], 2, f)
np.round(f) ## np.round(k) ## np.round(f, 2) ## round(s, 0) ## round(s, -1) ## np.round(x, 7) ## np.round(x, 20)
np.round(z, 1) ## np.round(z) ## round(z) ## round(s, None) ## np.round(x, 1, out=x)
np.sum(f) ## np.sum(k) ## np.sum(s, axis=0) ## np.sum(z, axis=-1) ## np.mean(s) ## np.mean(z, keepdims=True)
np.var(s) ## np.max(f) ## np.cumsum(s) ## np.argmax(z) ## np.any(f) ## np.sum(x, axis=()) ## np.sum([])
np.sum((k, True)) ## np.prod((2**40, 2**40)) ## np.max((k, 2**63))
np.sum(x, axis=True) ## np.sum(x, axis=1.0) ## x.sum(axis=np.int64(0)) ## x.sum(keepdims=1) ## x.mean(dtype="f4")
x.var(dtype="f8") ## x.std(dtype="f4") ## x.sum(dtype=bool) ## x.sum(dtype="i1") ## x.max(initial=-5, where=mask)
x.sum(0, out=v) ## x.mean(0, out=w) ## x.argmax(0, out=np.zeros(n, int)) ## np.cumsum(x, 1, out=x)
np.dot(s, s) ## np.dot(k, k) ## np.dot(j, 2) ## np.dot(z, v) ## np.inner(v, k) ## np.outer(s, v) ## np.outer(x, f)
np.vdot(s, s) ## np.tensordot(u, v, 0) ## np.tensordot(x, y, 2) ## np.tensordot(v, w, 1) ## np.linalg.norm(s)
np.linalg.norm(x, "fro") ## np.linalg.norm(x, 1, 0) ## np.linalg.norm(v, -1) ## np.linalg.norm(x, keepdims=True)
np.linalg.norm(v, 0.5) ## np.linalg.norm(t, axis=(0, 2))
np.einsum("", s) ## np.einsum("->", z) ## np.einsum(",a", s, v) ## np.einsum("a,->a", v, f) ## np.einsum("a->a", v)
np.einsum("...", x) ## np.einsum("a...,a...", x, y) ## np.einsum("aab->b", t[:2, :2]) ## np.einsum("ab,Ab", x, y)
np.einsum("ab->a", x, out=u) ## np.einsum("a,a->a", v, [1]) ## np.einsum("ab,c->c", x, v)
np.concatenate([s, v]) ## np.concatenate([z, z]) ## np.concatenate((v, [])) ## np.concatenate([v])
np.concatenate([x, y], axis=-2) ## np.hstack([1, f]) ## np.vstack([1, 2]) ## np.stack([f, 1])
np.stack([[1, 2], [k, 4]], 1) ## np.append(s, s) ## np.append([], v) ## np.column_stack([s, 1]) ## np.hstack(([], j))
np.dstack([v, w]) ## np.concatenate([j, range(3)])
np.split(v, [4, 2]) ## np.split(v, []) ## np.split(v, 2.0) ## np.array_split(v, 9) ## np.split(v, 1)
np.split(v, True) ## np.delete(x, -1) ## np.delete(x, True, 0) ## np.delete([1, 2], 0)
np.pad(x, 0) ## np.pad(x, ((1,), (2,))) ## np.pad(x, [[1, 2]]) ## np.pad(x, 1, constant_values=f)
np.pad(x, 1, constant_values=-1) ## np.pad(x, 1, constant_values=np.nan) ## np.pad(x, 1, constant_values=(f, 2))
np.pad(x, 1.0) ## np.pad(x, True) ## np.pad([1, 2], 1) ## np.pad(x, 1, constant_values=s) ## np.pad(x, (1, 2, 3))
np.pad(x, 1, constant_values=300)
np.roll(x, 0, 0) ## np.roll(z, 1) ## np.roll(x, (1, 2)) ## np.roll(x, 1, ()) ## np.roll(v, 1.0) ## np.roll([1, 2], 1)
np.roll(x, (), 0) ## np.repeat(x, 0, 1) ## np.repeat(z, 2, 0) ## np.repeat(v, 1) ## np.repeat(v, 1, 0) ## np.tile(s, 3)
np.tile(f, (2, 2)) ## np.tile(v, ()) ## np.tile(v, 0) ## np.tile([1, 2], 1) ## np.tile(s, ())
np.take(v, []) ## np.take(v, z.astype(int) * 0) ## np.take(z, 0) ## np.take(v, True) ## np.take([1, 2], j % 2)
np.take(x, j.astype("u8")) ## np.take(x, [], 0) ## np.take_along_axis(x, ij[:1], 1) ## np.take_along_axis(x, ij, -1)
np.extract(x, y) ## np.extract(keep, x) ## np.putmask(x, y, f) ## np.putmask(x, mask, s) ## np.argwhere(v)
np.argwhere(t) ## np.nonzero([0, k])
np.triu(x, 99) ## np.tril(x, -99) ## np.triu([[1, 2], [k, 4]]) ## np.diag(v, -2) ## np.diag([1, f]) ## np.diag(x, 99)
np.fill_diagonal(x, f) ## np.fill_diagonal(x, -1) ## np.fill_diagonal(q, q[0]) ## np.fill_diagonal(x, np.inf)
np.fill_diagonal(x.T, z) ## np.eye(n, k=99) ## np.eye(0) ## np.tri(n, dtype=bool) ## np.triu_indices(0)
np.trace(x, 2) ## np.trace(mask)
np.arange(s) ## np.arange(True) ## np.arange(5, 1) ## np.arange(1, 2, 0.3, dtype=int)
np.arange(np.int8(100), np.int8(-100), np.int8(-7)) ## np.arange(np.uint8(5)) ## np.arange(j[0], 9)
np.arange(n, dtype=bool) ## np.arange(300, dtype="u1") ## np.arange(n, dtype="f2") ## np.arange(0.5, 9)
np.arange(3, step=2) ## np.arange(1, n, 3, dtype="f4") ## np.arange(10, 0.0, -1) ## np.arange(0, 1, None, "f4")
np.linspace(0, 1, 1) ## np.linspace(0, 1, 0) ## np.linspace(s, s, 3) ## np.linspace(0, np.inf, 3)
np.linspace(0, f, 1, retstep=True) ## np.linspace(k, 0, 5, dtype="f4") ## np.linspace(0, 1, 3.0)
np.linspace(-0.0, 1, 3) ## np.linspace(True, 3, 3) ## np.linspace(1, -5, 4, dtype="u1")
np.linspace(1, 2, 1, endpoint=False)
np.mgrid[0:0, 0:2] ## np.mgrid[3:0, 0:2] ## np.mgrid[0:3,] ## np.mgrid[0:1:1j] ## np.mgrid[0.0:3, 0:2]
np.mgrid[0:f, 0:2] ## np.ogrid[0:3] ## np.mgrid[0:5:2.5j] ## np.mgrid[0:7:3, 5:0:-2] ## np.r_[1] ## np.r_[f, s]
np.r_[v, 300] ## np.r_[[1, 2], v] ## np.r_[z, 1] ## np.c_[1, 2] ## np.c_[v] ## np.c_[x, y] ## np.c_[0:3, 3:6]
np.r_[True, v] ## np.meshgrid(v) ## np.meshgrid(s, x) ## np.indices((0, 2)) ## np.indices((300,), "u1") ## np.ix_([], j)
np.ix_([0, 1], range(2))
np.diff(x, 0) ## np.diff(v, 9) ## np.diff(mask) ## np.diff([1, k]) ## np.diff(v, prepend=s)
np.diff(x, axis=0, prepend=row) ## np.gradient(x, axis=0) ## np.gradient(v[:2]) ## np.gradient(x, 0)
np.gradient(v, k) ## np.gradient([1, 2, k]) ## np.trapezoid(v[:1]) ## np.trapezoid(mask) ## np.polyval([1], x)
np.polyval([1, 2], f) ## np.polyval(j[:2], k)
np.isclose(x, np.inf) ## np.isclose(1, x) ## np.isclose(s, s) ## np.isclose(k, k) ## np.isclose(x, True)
np.isclose(x, 1e300) ## np.isclose(x, [1]) ## np.allclose(f, s) ## np.array_equal(s, 1) ## np.array_equal(v, [1] * 6)
np.array_equal(x, None) ## np.nan_to_num(f) ## np.nan_to_num(z) ## np.angle(s) ## np.angle(f) ## np.isposinf(f)
np.average(s) ## np.average([1, k], weights=[f, 1]) ## np.average(x, (0, 1), y) ## np.average(x, 0, u, keepdims=True)
np.nansum(s) ## np.nanmean(z) ## np.nanmax(s) ## np.nansum(x, dtype=int) ## np.nanmean([1, f]) ## sum(x) ## sum(z)
max(z) ## max(x) ## any(x) ## sum(v[:0]) ## max(keep) ## np.count_nonzero(f) ## np.ptp(mask)
x[True] ## x[np.True_] ## x[[]] ## x[[], []] ## x[()] ## x[[True] * 4] ## x[range(2)] ## x[(0, 1),] ## x[i.astype("u8")]
x[z] ## v[np.array(1)] ## x[np.array(1)] ## x[1, np.array(1)] ## x[2**63] ## x[: 2**70] ## x[:: 2**62] ## x[:: -(2**63)]
x[True:] ## s[...] ## s[None] ## s[0] ## x[0.0:]
x[0] = [1] ## x[0, 0] = [1] ## x[0, 0] = v[:1] ## x[0] = row ## x[0] = range(6) ## x[:] = [[1] * 6] ## x[mask] = [1]
x[mask] = z ## x[0, 0] = True ## x[0, 0] = np.nan ## x[:] = np.nan ## x[i] = np.nan ## x[0, 0] = -1 ## x[i] = -1
x[:] = np.int64(300) ## x[0, 0] = np.int64(300) ## x[i] = np.float64(1e30) ## x[0, 0] = None ## x[mask] = 1j
x[0, 0] = np.complex64(1) ## v[j] = v[:3] ## v[keep] = v[::-1][keep] ## mask[mask] = False ## j[j % 3] = 1
s.T ## s.reshape(1) ## s.ravel() ## s.flatten() ## s.sum() ## s.copy() ## s.squeeze() ## s.conj() ## s.real ## s.size
s.shape ## s.tolist() ## s.clip(0, 1) ## s.round(1) ## s.mean() ## s.any() ## s.fill(1) ## s.take(0) ## s.repeat(2)
s.cumsum() ## s.argmax() ## s.strides ## s.transpose() ## s.nonzero() ## s.diagonal() ## s.swapaxes(0, 0)
s.reshape(()) ## s.astype(int) ## s.trace()
z.T ## z.reshape(()) ## z.ravel() ## z.squeeze() ## z.imag ## z.strides ## z.flat[0] ## np.flip(z)
np.ascontiguousarray(z) ## np.atleast_1d(z) ## np.atleast_1d(v) ## np.squeeze(x) ## np.transpose(f) ## np.squeeze(f)
np.reshape(f, 1) ## np.ravel([1, k]) ## np.copy(f) ## np.real([1, f]) ## np.expand_dims(f, 0)
np.broadcast_to(f, (2,)) ## np.broadcast_to(z, ()) ## x.reshape(m, n) ## x.view("u1") ## x.real.view(x.real.dtype)
s ** 2 ## s ** -1 ## s ** 0.5 ## 2 ** s ## s // 0 ## s % -2 ## -s ## ~s ## abs(s) ## s << 70 ## s * 100 * 100
s + True ## True + s ## s == None ## s < [1, 2] ## [1, 2] + s ## (1, 2) < v[:2] ## z ** 2 ## z ** 0.5 ## x ** 2.0
x ** True ## x ** 0 ## x ** 1 ## x ** np.float64(2) ## x ** np.float32(0.5) ## x ** -1.0 ## pow(s, 2, 3) ## divmod(s, 2)
divmod(f, s) ## s @ s ## int(z) ## float(v[:1]) ## x + 2**63 ## x < 2**64 ## x == -1 ## s == 2**70
np.histogram(v, 1) ## np.histogram(v * 0) ## np.histogram(v, 3, (1, 1)) ## np.histogram(v, 3, (2, 1))
np.histogram([1.0, f], 2) ## np.histogram(np.round(v), 6, (-3, 3))
np.histogram(np.round(x, 1), 20, (-1, 1), weights=y) ## np.histogram(z) ## np.convolve(v, 2)
np.convolve(v, [1, 2, 3, 4], "same") ## np.correlate(v, [1, 2, 3, 4], "full") ## np.convolve(v, w, "same")
np.convolve(v, w, "valid")
np.float32(x) ## np.int8(300) ## np.uint8(s) ## np.int32(s) ## np.float16(10**5) ## np.float64([1, k]) ## np.bool_(x)
np.float64(z) ## np.complex64(f, 1) ## np.float64() ## np.int64(np.nan) ## np.uint8(np.float64(-1)) ## np.float64(x)
np.int8(np.int64(300))
""")


@pytest.mark.parametrize("dtype", DTYPES if EXHAUSTIVE else ["f8", "u1", "?"])
def test_corners(dtype):
    captured = 0
    for number, source in enumerate(CORNERS):
        sample = Sample(dtypes=(dtype, dtype if number % 3 else "f8"), seed=number)
        try:
            case = Case(source, sample.inputs(source), [Sizes.CONSTANT, Sizes.GUARDED][number % 2])
            captured += case.compare(lambda: sample.inputs(source)) is Fate.PRIMITIVES  # noqa: B023
        except Exception as error:
            error.add_note(f"{source} on {sample}")
            raise
    assert captured > len(CORNERS) / 2
