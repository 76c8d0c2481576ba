"""One line for each way of using an operation. `tests.ops.samples` says what each variable holds."""


def lines(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(" ## ")]


EXACT = lines("""
x + y ## x - v ## x * col ## x / row ## x // y ## x % y ## -x ## +x ## abs(x) ## x * 2 ## 2.5 - x ## f * x ## x + s
x ** 2 ## x ** -1 ## abs(x) ** 0.5 ## x < y ## x == 1 ## x >= f ## x != k ## col + row ## t + x ## z + z ## s * s
s + f
divmod(x, y) ## (x > 0) & mask ## ~mask ## mask ^ (y > 0) ## ij << 2 ## ij >> k ## ij | 1 ## x + [1] ## x > 300 ## x + k
x += y; x ## x *= 2; x ## x -= v ## x /= col ## x[1:] += x[:-1] ## x **= 2 ## z += 1; z ## s += 1; s ## x //= 2
np.add(x, y, out=y) ## np.add(x, 1, y) ## np.multiply(x, 2, out=y, where=mask) ## np.add(x, y, dtype=np.float32)
np.maximum(x, 1) ## np.sqrt(abs(x)) ## np.floor(x) ## np.isnan(x) ## np.logical_and(x, y) ## np.sign(x) ## np.add(1, f)
np.subtract.outer(u, v) ## np.multiply.outer(x, v) ## np.divmod(x, y)
np.sort([f, s, 1]) ## np.sort(np.stack([x, y, x * y], -1)) ## both = np.stack([x, y]); both.sort(0); both
np.median(np.stack([x, y, x * y]), axis=0) ## np.median([v, w], 0) ## np.median([f, s, 1, 2])
np.divide(x, y, out=np.zeros_like(x), where=y != 0)
bool(z) ## not s ## int(s) ## operator.index(j[0]) ## float(z) ## complex(s) ## complex(s, f) ## len(x) ## round(s)
round(s, 1) ## pow(x, 2)
x.shape ## x.ndim ## x.size ## x.dtype ## x.itemsize ## x.nbytes ## np.shape(t) ## np.ndim(z) ## np.size(x, 1)
s.dtype
x.T ## t.mT ## x.real ## x.imag ## np.real(x) ## np.imag(s) ## x.conj() ## x.conjugate() ## z.item() ## s.item()
np.iscomplexobj(x) ## np.isrealobj(x) ## np.isscalar(s) ## np.isscalar(z) ## np.iterable(v)
np.result_type(x, f, "i1")
np.zeros((m, n)) ## np.ones(n, int) ## np.zeros((m, n), "f4", "F") ## np.empty((m, n)).shape ## np.ndarray((m, n)).shape
np.full((m, n), f) ## np.full(n, s) ## np.full((m, n), v) ## np.full(n, 7, np.uint8) ## np.empty_like(x).dtype
np.zeros_like(x) ## np.ones_like(t, dtype=bool) ## np.full_like(x, 2) ## np.zeros_like(v, shape=(2, k))
np.zeros_like(s)
np.array(x) ## np.array(x, np.complex64) ## np.array([1, 2.5]) ## np.array([[s, 1], [f, 2]]) ## np.array([v, w])
np.array(s)
np.asarray(x) ## np.asanyarray(x) ## np.asarray(x, order="F") ## np.array(v, ndmin=3) ## np.array(range(3, 9))
np.array([])
np.ascontiguousarray(x) ## np.asfortranarray(t) ## np.copy(t) ## t.copy() ## t.copy("K") ## t.copy("A") ## np.asarray(f)
x.astype(complex) ## x.astype(bool) ## x.astype(x.dtype, copy=False) ## np.astype(mask, "i1") ## s.astype("c8")
np.float32(f) ## np.int16(k) ## np.complex128(x) ## np.bool_(s) ## x.fill(3) ## np.copyto(x, y)
np.copyto(x, 1, where=mask)
np.arange(n) ## np.arange(p, n, 2) ## np.arange(n, 0, -1) ## np.arange(0, 1, 0.1) ## np.arange(n, dtype=np.float32)
np.linspace(0, 1, n) ## np.linspace(f, 5, n, endpoint=False) ## np.linspace(0, s, 7, retstep=True)
np.linspace(0, 9, n, dtype=int)
np.eye(n) ## np.eye(m, n, p, dtype=int) ## np.identity(k) ## np.tri(m, n, 1)
x[0] ## x[p] ## x[p, p] ## x[1:] ## x[::-1, ::2] ## x[p:, :p] ## x[None, ..., None] ## t[..., 0] ## z[()] ## z[...]
v[k::-2]
x[i] ## x[:, j] ## x[i, j] ## x[i[:, None], j] ## t[:, i, j] ## t[0, :, j] ## v[ij] ## x[:, ij] ## x[[0, -1]]
x[i, 1:]
x[mask] ## x[rows] ## x[:, keep] ## t[:, mask] ## x[rows, 0] ## x[x > 0] * 2 ## x[np.ix_(i, j)] ## v[j[0]] ## s[()]
x[0] = v ## x[p, 0] = s ## x[:, 1:] = 2 ## x[...] = y ## x[:, 0] = u ## x[::-1] = x ## v[:2] = [1, 0] ## z[()] = 1
x[i] = 0 ## x[i] = v ## x[i, j] += 1 ## x[mask] = 1 ## x[mask] = y[mask] ## x[rows] = v ## x[:, keep] = col
x[mask] *= 2
np.add.at(v, j, 1) ## np.add.at(x, i, v) ## np.maximum.at(v, ij, s) ## np.add.at(x, (i, j), x[i, j])
x.reshape(-1) ## x.reshape(n, m) ## t.reshape(k, m * n) ## np.reshape(t, (-1, n)) ## x.reshape(1, m, 1, n)
x.ravel() ## np.ravel(t, "F") ## t.flatten() ## col.squeeze(1) ## np.squeeze(row, 0) ## np.expand_dims(x, (0, -1))
t.transpose(1, 0, 2) ## np.transpose(t) ## np.swapaxes(t, 0, -1) ## t.swapaxes(0, 1) ## np.moveaxis(t, 0, -1)
np.rollaxis(t, 2)
np.matrix_transpose(t) ## np.linalg.matrix_transpose(x) ## np.atleast_1d(s) ## np.atleast_2d(v, x) ## np.atleast_3d(x)
np.broadcast_to(col, (k, m, n)) ## np.flip(t) ## np.flip(x, 1) ## np.flipud(x) ## np.fliplr(x)
np.rot90(x) ## np.rot90(t, 2, (1, 2)) ## np.rot90(x, -1) ## x.diagonal() ## np.diagonal(t, p, 2, 0) ## x.view()
mask.view("u1")
np.lib.stride_tricks.sliding_window_view(x, (2, 3)) ## np.lib.stride_tricks.sliding_window_view(t, 2, -1)
np.concatenate([x, y]) ## np.concatenate((x, col), axis=1) ## np.concatenate([x, v], None)
np.concatenate([[1], v, [f]])
np.concatenate([t, t], -1) ## np.concatenate([v, w], dtype=complex) ## np.stack([x, y]) ## np.stack([v, w], -1)
np.stack([t, t], 1)
np.hstack([v, u, s]) ## np.hstack([x, col]) ## np.vstack([x, v]) ## np.dstack([x, y]) ## np.column_stack([u, x])
np.stack([s, z])
np.append(v, 1) ## np.append(x, y) ## np.append(x, row, axis=0) ## np.delete(x, p, 1) ## np.delete(v, 0)
np.split(x, 2) ## np.split(x, 3, axis=-1) ## np.split(v, [1, k]) ## np.array_split(v, 4) ## np.hsplit(x, 2)
np.vsplit(x, [1])
np.dsplit(t, 2) ## np.array_split(x, [-1, 99], 1)
np.pad(x, 1) ## np.pad(x, (1, 2), constant_values=1) ## np.pad(t, ((0, 0), (k, 1), (1, 0))) ## np.pad(x, 2, "edge")
np.pad(v, [k])
np.pad(x, ((1, 2), (2, 0)), constant_values=((1, 2), (3, 4)))
np.roll(v, 1) ## np.roll(x, p, 0) ## np.roll(x, -2, axis=1) ## np.roll(t, (1, -20), (0, 2)) ## np.roll(x, 3)
np.roll(x, 1, (0, 1, 0))
np.fft.fftshift(x) ## np.fft.ifftshift(x, 1) ## np.repeat(v, 2) ## x.repeat(k, 0) ## np.repeat(t, 2, axis=-1)
np.repeat(x, 3) ## np.repeat(f, n)
np.tile(v, 2) ## np.tile(v, (k, 1)) ## np.tile(x, (2, 1, 3)) ## np.tile(x, 1) ## np.tile(t, 2)
np.where(mask, x, y) ## np.where(x > 0, x, 0) ## np.where(keep, 1, f) ## np.where(z, s, 1) ## np.where(x, col, row)
np.where(mask)
np.select([mask, x > 0], [x, 2], 3) ## np.select([keep], [v]) ## np.nonzero(v) ## x.nonzero() ## np.flatnonzero(x)
np.argwhere(mask)
np.take(v, ij) ## np.take(t, i, 1) ## x.take(j, axis=-1) ## np.take(x, p) ## np.take(t, 0, 1) ## np.take(t, ij, 2)
np.extract(mask, x)
np.take_along_axis(x, ij, 1) ## np.put_along_axis(x, ij, 1, 1) ## np.putmask(x, mask, 1)
np.tril(x) ## np.triu(t, 1) ## np.triu(x, p) ## np.tril(v) ## np.triu_indices(n, 1) ## np.tril_indices(m, 0, n)
np.linalg.diagonal(t)
np.diag_indices(n) ## np.diag_indices_from(q) ## np.diag(v) ## np.diag(v, p) ## np.diag(x, 1) ## np.fill_diagonal(x, 1)
np.fill_diagonal(q, s)
np.indices((m, n)) ## np.indices((m, n, k), float, True) ## np.meshgrid(u, v) ## np.meshgrid(u, v, j, indexing="ij")
np.meshgrid(u, v, sparse=True)
np.mgrid[0:m, 1:n] ## np.mgrid[:n] ## np.ogrid[0:1:j[0] * 1j + 2j]
np.mgrid[p:n] ## np.mgrid[0:1:5j, -1:f:3j] ## np.mgrid[0:1:0.3, 0:4] ## np.ogrid[:m, n:0:-2]
np.ogrid[0:f:4j]
np.r_[v, 0, w] ## np.r_[1:n, f] ## np.r_[x, y] ## np.r_[0:1:4j, s] ## np.c_[v, w] ## np.c_[x, u] ## x[np.s_[1:, ::2]]
x[np.index_exp[0]]
np.clip(x, 1, 2) ## x.clip(-1, f) ## x.clip(max=1) ## np.clip(x, y, None) ## np.clip(x, -500, 500)
np.clip(x, 1, 2, out=x) ## np.clip(s, 1, 2)
np.round(x) ## x.round(2) ## np.around(t, -1) ## np.round(s, 3) ## np.isposinf(x) ## np.isneginf(x)
np.nan_to_num(x) ## np.nan_to_num(x, nan=1, posinf=2, neginf=3) ## np.nan_to_num(s)
np.isclose(x, y, 0.5) ## np.isclose(x, 1, atol=f) ## np.isclose(x, x, equal_nan=True) ## np.isclose(f, 0.5)
np.allclose(x, y) ## np.allclose(x, x)
np.array_equal(v, x) ## np.diff(v) ## np.diff(x, 2, 0) ## np.diff(x, prepend=0) ## np.diff(v, append=w)
np.gradient(v) ## np.gradient(x, f) ## np.gradient(t, 2, s, axis=(0, 2))
x.max() ## np.min(x, 0) ## np.amax(t, (0, 2), keepdims=True) ## np.amin(v) ## x.min(-1) ## np.max(x, axis=0, out=v)
np.ptp(x, 1)
x.argmax() ## np.argmin(x, 0) ## np.argmax(t, 1, keepdims=True) ## v.argmin() ## x.any() ## np.all(x, 0)
np.any(mask, -1) ## mask.all()
np.count_nonzero(x) ## np.count_nonzero(x, 0) ## 1 in x ## np.bitwise_or.reduce(ij) ## np.maximum.accumulate(x, 1)
x.cumsum() ## np.cumsum(x, 0) ## np.cumsum(t, -1, complex) ## np.nanmax(x) ## np.nanmin(x, 0)
x.cumprod(1) ## np.cumprod(v) ## np.prod(v) ## x.prod(0) ## t.prod() ## t.T.copy().prod((0, 2)) ## np.nanprod(x)
x.prod(1, where=mask)
sum(v) ## sum(mask) ## max(v) ## min(v) ## any(v) ## all(keep) ## z.tolist()
""")
"""Built from primitives, and equal to NumPy bit for bit on real numbers."""

CLOSE = lines("""
np.exp(x) ## np.tanh(x) ## np.arctan2(x, y) ## np.log(abs(x)) ## abs(x) ** f ## x ** 3 ## 2 ** x ## np.angle(x)
np.angle(x, True)
scipy.special.erf(x) ## scipy.special.expit(x)
x.sum() ## np.sum(x, 0) ## t.sum((0, 2)) ## t.sum(1, keepdims=True) ## x.sum(dtype=complex) ## np.sum(x, where=mask)
x.sum(initial=1)
np.sum([v, w], axis=0) ## np.add.reduce(t) ## np.prod(x.shape) ## np.max(x.shape)
np.sum((n, 2))
scipy.special.softmax(x, axis=1) ## np.histogram(v, k) ## np.histogram(x, 5, (-1, f)) ## np.histogram(x, 3, weights=y)
x.mean() ## np.mean(t, -1, keepdims=True) ## x.mean(0) ## x.var() ## np.var(x, 1, ddof=1) ## x.std(0)
np.std(t, (1, 2))
np.average(x) ## np.average(x, 1, w) ## np.average(x, weights=y) ## np.nansum(x, 0) ## np.nanmean(x, 1)
np.nanmean(x)
x @ r ## x @ w ## u @ x ## v @ w ## t @ r ## t @ g ## x.T @ y ## np.matmul(t[:, None], g) ## np.linalg.matmul(x, r)
x @= q
np.dot(x, r) ## v.dot(w) ## np.dot(t, r) ## np.dot(x, g) ## np.inner(x, y) ## np.vdot(x, y) ## np.outer(u, v)
np.tensordot(t, y)
np.tensordot(t, g, ([0, 2], [0, 1])) ## np.trace(x) ## t.trace(0, 1, 2) ## np.matmul(x, q, out=y)
np.linalg.norm(x) ## np.linalg.norm(x, axis=1, keepdims=True) ## np.linalg.norm(v, 1) ## np.linalg.norm(v, np.inf)
np.linalg.norm(v, 3) ## np.linalg.matrix_power(pd, 3)
np.einsum("ab,bc->ac", x, r) ## np.einsum("ab,bc", x, r) ## np.einsum("cb,ba", x, r) ## np.einsum("ab,ab->a", x, y)
np.einsum("aa", q)
np.einsum("ab->ba", x) ## np.einsum("ab->", x) ## np.einsum("abc->ca", t) ## np.einsum("a,b->ab", u, v)
np.einsum("a,a", v, w)
np.einsum("...ab,...bc->...ac", t, g) ## np.einsum("abc,acb->a", t, g) ## np.einsum("a,ab,b", u, x, v)
np.einsum("abc,c->ab", t, w)
np.einsum("ab,bb,cb->ca", x, q, y) ## np.einsum("ab,ab->ab", x, col)
np.einsum("abc,cd->dab", t, r, optimize=True) + 0 ## np.einsum("ab,b", x, w)
np.trapezoid(v) ## np.trapezoid(x, w) ## np.trapezoid(x, dx=f, axis=0) ## np.trapezoid(x, y) ## np.polyval([1, f, 3], x)
""")
"""Built from primitives, and equal to NumPy to within rounding. `+ 0` drops a zero's sign that is not promised."""

NEEDING_SIZES = lines("""
np.cross(x[:, :3], y[:, :3]) ## np.unstack(x) ## x.tolist() ## np.polyval(v, x) ## np.array_equal(x, y)
np.fill_diagonal(q, v + 1)
np.pad(x, (1, 2), "wrap") ## np.pad(x, 2, "reflect") ## np.pad(t, 1, mode="symmetric") ## np.split(v, j)
x.max(initial=1)
np.convolve(v, [1, f, 3]) ## np.convolve(v, u[:2].tolist(), "same") ## np.correlate(v, [s, 2])
np.correlate(v, [1, 2], "same")
np.zeros(abs(j)) ## np.tile(v, np.array([2, 1])) ## np.roll(x, j[:2], (0, 1)) ## x.reshape(np.array([n, m]))
np.lib.stride_tricks.as_strided(x, (m - 1, 2, 3), (x.strides[0], x.itemsize, 2 * x.itemsize)).sum(1)
np.lib.stride_tricks.as_strided(v, (2, n - 1), v.strides * 2) ## np.broadcast_arrays(x, y) ## x.reshape(n, m, order="F")
""")
"""Built from primitives where a guard can check the sizes."""

REFUSED = lines("""
x + u ## x @ x ## x[m] ## x[0, 0, 0] ## x[f] ## x[i + 99] ## x[i + 99] = 0 ## x[keep] ## x[0] = u ## x[mask] = v
v[::0] ## v[0] = w
j += 0.5 ## col += x ## np.add(x, y, out=v) ## j + 2**40 ## j[0] = 2**40 ## j ** -1 ## j ** (j - 9) ## -mask ## x & y
v[0] = 1j
bool(x) ## int(v) ## len(z) ## round(v) ## x.item() ## x.reshape(5, -1) ## x.reshape(-1, -1) ## np.zeros(-n)
np.zeros((n, 2**60))
x.sum(2) ## x.sum((0, 0)) ## x[:0].max() ## x[:0].argmin() ## x[:0].mean() ## x[:1].var(0, ddof=1)
np.nanmax(x * np.nan) ## max(v[:0])
np.concatenate([x, v]) ## np.concatenate([x, r]) ## np.concatenate([]) ## np.stack([u, v]) ## np.split(v, 4)
np.array([u, v])
np.pad(v, -1) ## np.pad(v[:0], 1, "edge") ## np.repeat(v, -1) ## np.take(v, [n]) ## np.diag(t) ## np.squeeze(x, 0)
np.diff(z)
np.broadcast_to(v, (m, n))[0] = 1 ## x.diagonal()[0] = 1 ## np.gradient(v[:1]) ## np.average(v, weights=w * 0)
x.astype(int, casting="safe")
np.einsum("ab,ab", x, r) ## np.einsum("a->b", v) ## np.einsum("a", x) ## np.linalg.inv(q * 0) ## np.linalg.cholesky(-pd)
np.arange(0, n, 0)
(x * 1j).astype(float) ## np.uint8(n + 300) ## np.sort(x, axis=2) ## np.sum(x, nonsense=1)
np.add(x, 1, casting="equiv") ## np.copyto(x.astype("f4"), f, casting="equiv")
v[(None,) * 64] ## np.ones((1,) * 65) ## np.random.randint(-n)
""")
"""NumPy raises or warns in its own words, so the graph must leave them to it, before it writes anything."""

CALLED = lines("""
np.sort(x, axis=None) ## np.argsort(x, kind="stable") ## v.sort(kind="stable") ## np.partition(v, 1)
np.argpartition(v, 1) ## np.lexsort((v, w))
np.unique(ij) ## np.unique(j, return_counts=True, return_inverse=True) ## np.searchsorted(np.sort(v), x)
np.searchsorted(np.sort(v), f)
np.bincount(j) ## np.bincount(j, minlength=n) ## np.digitize(x, [0, 1]) ## np.isin(ij, j) ## np.intersect1d(i, j)
np.setdiff1d(i, j)
np.median(x, axis=0, keepdims=True) ## np.percentile(x, 30) ## np.quantile(x, [0.1, f], axis=1) ## np.nanstd(x)
np.nanargmax(v)
np.histogram(v, np.arange(4)) ## np.histogram2d(v, w, 3) ## np.cov(x) ## np.corrcoef(v, w)
np.interp(x, np.sort(v), w) ## np.convolve(u, v) ## np.convolve(u, v, "same") ## np.correlate(u, v, "valid")
np.polyfit(v, w, 2)
np.kron(x, y) ## np.vander(v, 3) ## np.block([[x, y], [y, x]]) ## np.insert(v, 1, 5) ## np.delete(v, j)
np.repeat(j, j) ## np.resize(v, (m, k))
np.unravel_index(j, (m, n)) ## np.ravel_multi_index((j, j), (n, n)) ## np.logspace(0, 1, n) ## np.geomspace(1, 9, n)
np.sinc(x) ## np.unwrap(v) ## np.hanning(n) ## np.modf(x) ## np.frexp(x) ## np.add.reduceat(v, j)
np.subtract.reduce(x) ## np.ediff1d(v)
np.choose(mask, [x, y]) ## np.compress(keep, x, 1) ## np.put(v, j, 1) ## np.place(x, mask, 0) ## np.packbits(mask)
np.arange(0, f, 0.01)
np.pad(x, 1, "mean") ## np.pad(v, 20, "wrap") ## np.take(v, j + 9, mode="clip") ## ij.round(-1) ## np.vecdot(x, y)
np.dot(x, f) ## np.roots(v) ## x.prod(initial=f)
np.linalg.solve(pd, v) ## np.linalg.inv(pd) ## np.linalg.det(pd) ## np.linalg.slogdet(pd) ## np.linalg.cholesky(pd)
np.linalg.eigh(pd)
np.linalg.eigvalsh(pd) ## np.linalg.eig(pd) ## np.linalg.svd(x) ## np.linalg.svd(x, full_matrices=False)
np.linalg.qr(x) ## np.linalg.pinv(x)
np.linalg.lstsq(x, u, rcond=None) ## np.linalg.matrix_power(pd, 0) ## np.linalg.matrix_rank(x) ## np.linalg.norm(x, 2)
np.linalg.multi_dot([x, q, r])
np.fft.fft(v) ## np.fft.rfft(x) ## np.fft.irfft(x) ## np.fft.fft2(x) ## np.fft.ifftn(t) ## np.fft.fftfreq(n, f)
np.fft.rfft(v, 16) ## np.fft.rfftfreq(n)
scipy.special.logsumexp(x, axis=0) ## scipy.linalg.expm(pd) ## scipy.linalg.lu(pd) ## scipy.linalg.toeplitz(v)
scipy.linalg.solve_triangular(pd, v, lower=True) ## scipy.linalg.cho_solve(scipy.linalg.cho_factor(pd), v)
scipy.linalg.lu_solve(scipy.linalg.lu_factor(pd), v)
np.random.rand(m, n) ## np.random.randn() ## np.random.randint(n) ## np.random.randint(0, 5, size=x.shape)
np.random.normal(x, f) ## np.random.shuffle(v)
np.random.choice(n, 2, replace=False) ## np.random.choice(v) ## np.random.permutation(n)
np.random.seed(k); np.random.random(3)
np.random.choice(n, p=abs(v) / abs(v).sum()) ## np.random.multivariate_normal(v, pd, k)
np.random.default_rng(k).random(n)
rng.random((m, n)) ## rng.normal() ## rng.integers(0, n, k) ## rng.standard_normal(n, dtype=np.float32)
rng.shuffle(x) ## rng.permutation(x)
rng.choice(v, k) ## rng.uniform(-f, f, x.shape) ## rng.random(out=v) ## rng.binomial(1, f, n) ## legacy.randn(m, n)
legacy.randint(n)
x.flat[p] ## x.flat[::2] ## x.flat[j] ## q.flat[:: n + 1] += 1 ## x.flat[j] = 1 ## np.random.zipf(1 + f)
np.random.randint(j[0], n) ## np.random.choice(3, p=[0.2, f * 0.5, 0.8 - f * 0.5]) ## row.strides[1]
sparse @ v ## sparse.dot(r) ## sparse.T @ u ## u @ sparse ## sparse.toarray() ## sparse.shape
""")
"""Call-outs."""
