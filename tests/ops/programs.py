"""Small programs as people write them. Each comes with a maker of arguments, which takes a generator and a size."""

import math

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.special
from numpy.lib.stride_tricks import as_strided, sliding_window_view

PROGRAMS = {}


def given(make_arguments):
    def register(function):
        PROGRAMS[function.__name__] = function, make_arguments
        return function

    return register


def vector(rng, n):
    return (rng.standard_normal(8 * n),)


def matrix(rng, n):
    return (rng.standard_normal((n + 3, n)),)


def image(rng, n):
    return (rng.integers(0, 256, (2 * n, 2 * n + 4), np.uint8),)


def points(rng, n):
    return (rng.standard_normal((3 * n, 3)),)


def labelled(rng, n):
    return rng.standard_normal((4 * n, 5)), rng.permutation(np.arange(4 * n) % 3)


def system(rng, n):
    a = rng.standard_normal((n, n))
    return a @ a.T + n * np.eye(n), rng.standard_normal(n)


# Physics and numerical methods.


@given(lambda rng, n: (rng.random((n, n + 2)) < 0.4, n))
def game_of_life(board, steps):
    for _ in range(steps):
        count = sum(np.roll(np.roll(board, i, 0), j, 1) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        board = (count == 3) | (board & (count == 2))
    return board


@given(lambda rng, n: (1 + 0.01 * rng.random((n, n + 1, 9)), n))
def lattice_boltzmann(f, steps):
    cx, cy = np.array([0, 0, 1, 1, 1, 0, -1, -1, -1]), np.array([0, 1, 1, 0, -1, -1, -1, 0, 1])
    weights = np.array([4 / 9] + [1 / 9, 1 / 36] * 4)
    y, x = np.meshgrid(range(f.shape[1]), range(f.shape[0]))
    wall = (x - 4) ** 2 + (y - 4) ** 2 < 4
    for _ in range(steps):
        for i, dx, dy in zip(np.arange(9), cx, cy, strict=True):
            f[:, :, i] = np.roll(f[:, :, i], (dx, dy), axis=(1, 0))
        bounced = f[wall, :][:, [0, 5, 6, 7, 8, 1, 2, 3, 4]]
        rho = np.sum(f, 2)
        ux, uy = np.sum(f * cx, 2) / rho, np.sum(f * cy, 2) / rho
        cu = cx * ux[..., None] + cy * uy[..., None]
        f += -(f - rho[..., None] * weights * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (ux**2 + uy**2)[..., None])) / 0.6
        f[wall, :] = bounced
    return rho


@given(points)
def lennard_jones(positions):
    i, j = np.triu_indices(len(positions), k=1)
    d = positions[i] - positions[j]
    d -= 5.0 * np.round(d / 5.0)
    r2 = np.einsum("ij,ij->i", d, d) + 0.5
    near = r2 < 4
    pull = (24 * (2 / r2[near] ** 7 - 1 / r2[near] ** 4))[:, None] * d[near]
    forces = np.zeros_like(positions)
    np.add.at(forces, i[near], pull)
    np.subtract.at(forces, j[near], pull)
    return forces


@given(points)
def gravity(positions):
    d = positions[None] - positions[:, None]
    r = np.linalg.norm(d, axis=-1)
    np.fill_diagonal(r, np.inf)
    return (d / r[..., np.newaxis] ** 3).sum(axis=1), -np.sum(np.triu(1 / r, 1))


@given(lambda rng, n: (rng.choice([-1, 1], (n, n)), np.random.default_rng(n)))
def ising(spins, rng):
    n = len(spins)
    for _ in range(20 * n):
        i, j = rng.integers(0, n), rng.integers(0, n)
        cost = 2 * spins[i, j] * (spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1])
        if cost < 0 or rng.random() < np.exp(-cost / 2.2):
            spins[i, j] *= -1
    return spins.mean()


@given(lambda rng, n: (4 * n, n))
def split_step_schroedinger(n, steps):
    x = np.linspace(-5, 5, n, endpoint=False)
    k = 2 * np.pi * np.fft.fftfreq(n, d=x[1] - x[0])
    psi = np.exp(-(x**2) + 2j * x)
    psi /= np.sqrt(np.trapezoid(np.abs(psi) ** 2, x))
    for _ in range(steps):
        psi = np.fft.ifft(np.exp(-0.005j * k**2) * np.fft.fft(psi * np.exp(-0.005j * x**2)))
    return (psi.conj() * psi).real, np.angle(psi[n // 2])


@given(lambda rng, n: (np.array([1.0, 1.0, n / 10]), 5 * n))
def lorenz(state, steps):
    def slope(s):
        x, y, z = s
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    path = [state]
    for _ in range(steps):
        k1 = slope(state)
        state = state + 0.01 * slope(state + 0.005 * k1)
        path.append(state)
    return np.array(path)


@given(system)
def conjugate_gradient(a, b):
    x = np.zeros_like(b)
    r = b - a.dot(x)
    p = r.copy()
    while np.linalg.norm(r) > 1e-4:
        alpha = np.dot(r, r) / (p @ a @ p)
        x += alpha * p
        new = r - alpha * (a @ p)
        p, r = new + np.inner(new, new) / np.inner(r, r) * p, new
    return x


@given(system)
def gaussian_elimination(a, b):
    n = len(b)
    m = np.hstack([a, b.reshape(-1, 1)])
    for k in range(n):
        pivot = k + np.argmax(np.abs(m[k:, k]))
        m[[k, pivot]] = m[[pivot, k]]
        m[k + 1 :] -= np.outer(m[k + 1 :, k] / m[k, k], m[k])
    x = np.zeros(n)
    for k in range(n - 1, -1, -1):
        x[k] = (m[k, -1] - m[k, k + 1 : n] @ x[k + 1 :]) / m[k, k]
    return x


@given(matrix)
def householder(a):
    m, n = a.shape
    q, r = np.eye(m), a.copy()
    for k in range(n):
        v = r[k:, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        h = np.identity(m)
        h[k:, k:] -= 2 * np.outer(v, v) / (v @ v)
        q, r = q @ h, h @ r
    return q, np.triu(r), np.allclose(q @ r, a)


@given(system)
def jacobi(a, b):
    d = np.diag(a)
    rest, x = a - np.diagflat(d), np.ones_like(b)
    for step in range(50):  # noqa: B007
        x, old = 0.5 * x + 0.5 * (b - rest @ x) / d, x
        if np.allclose(x, old, atol=1e-4):
            break
    return x, step


@given(lambda rng, n: (4 * n,))
def finite_elements(n):
    nodes = np.linspace(0, 1, n + 1) ** 2
    k, load = np.zeros((n + 1, n + 1)), np.zeros(n + 1)
    for e in range(n):
        h = nodes[e + 1] - nodes[e]
        k[np.ix_([e, e + 1], [e, e + 1])] += np.array([[1, -1], [-1, 1]]) / h
        load[[e, e + 1]] += h / 2
    return np.r_[0, np.linalg.solve(k[1:-1, 1:-1], load[1:-1]), 0]


@given(lambda rng, n: (n, n + 3))
def mandelbrot(h, w):
    y, x = np.ogrid[-1.4 : 1.4 : h * 1j, -2 : 0.8 : w * 1j]
    c = x + y * 1j
    z, when = c, 20 + np.zeros(c.shape, dtype=int)
    for i in range(20):
        z = z**2 + c
        gone = z * np.conj(z) > 4
        when[gone & (when == 20)] = i
        z[gone] = 2
    return when


@given(lambda rng, n: (rng.standard_normal((n, 2)), rng.standard_normal(n), n))
def kalman(readings, controls, steps):
    f, h = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)
    x, p, out = np.zeros((4, 1)), np.diag([1.0, 1, 5, 5]), []
    for z, u in zip(readings[:steps], controls, strict=False):
        x, p = f @ x + u, f @ p @ f.T + 0.01 * np.eye(4)
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + np.eye(2))
        x, p = x + gain @ (z[:, None] - h @ x), (np.eye(4) - gain @ h) @ p
        out.append(x.ravel())
    return np.vstack(out)


@given(points)
def ray_spheres(directions):
    directions = directions / np.sqrt((directions**2).sum(-1, keepdims=True))
    nearest, normals = np.full(len(directions), np.inf), np.zeros(directions.shape)
    for centre, radius in (([0, 0, 2.0], 1.5), ([1, -2.0, 0], 1.8)):
        half = directions @ np.array(centre)
        disc = half**2 - np.dot(centre, centre) + radius**2
        t = np.where(disc > 0, half - np.sqrt(np.maximum(0, disc)), np.inf)
        hit = (t > 0) & (t < nearest)
        if np.any(hit):
            nearest[hit] = t[hit]
            normals[hit] = (directions[hit] * np.extract(hit, t)[:, None] - centre) / radius
    return nearest, np.cross(normals, [0, 1, 0]).clip(0, 1)


@given(lambda rng, n: (scipy.sparse.csr_array(rng.random((n, n)) * (rng.random((n, n)) < 0.4)),))
def page_rank(links):
    n = links.shape[0]
    rank = np.ones(n) / n
    for _ in range(30):
        rank = 0.85 * (links @ rank) + 0.15 / n
        rank /= rank.sum()
    return rank


# Machine learning.


@given(labelled)
def softmax_regression(x, y):
    x = np.c_[np.ones(len(x)), (x - x.mean(0)) / x.std(0)]
    hot, w, losses = np.eye(y.max() + 1)[y], np.zeros((x.shape[1], 3)), []
    for _ in range(30):
        logp = x @ w - scipy.special.logsumexp(x @ w, axis=1, keepdims=True)
        losses.append(-np.take_along_axis(logp, y[:, None], axis=1).mean())
        w -= 0.5 * x.T @ (np.exp(logp) - hot) / len(x)
    return w, np.mean(losses[-5:]), np.mean(np.argmax(x @ w, axis=1) == y)


@given(labelled)
def minibatches(x, y):
    rng = np.random.default_rng(1)
    w, b = rng.normal(0, 0.1, x.shape[1]), 0
    for _ in range(3):
        order = rng.permutation(len(x))
        for start in range(0, len(x), 7):
            batch = order[start : start + 7]
            error = 1 / (1 + np.exp(-np.clip(x[batch] @ w + b, -30, 30))) - (y[batch] > 0)
            w, b = w - 0.1 * np.dot(x[batch].T, error), b - 0.1 * np.sum(error)
    return w, b


@given(labelled)
def nearest_neighbours(x, y):
    distances = np.sum(x**2, axis=1)[:, None] - 2 * x @ x.T + np.sum(x**2, axis=1)
    return np.array([np.bincount(y[np.argsort(row)[1:6]]).argmax() for row in distances])


@given(labelled)
def naive_bayes(x, y):
    scores = []
    for label in np.unique(y):
        own = x[y == label]
        mean, var = own.mean(axis=0), own.var(axis=0) + 1e-9
        scores.append(np.log(len(own) / len(x)) - 0.5 * np.sum(np.log(2 * np.pi * var) + (x - mean) ** 2 / var, 1))
    return np.stack(scores, axis=1).argmax(1)


@given(labelled)
def best_split(x, y):
    def entropy(labels):
        _, counts = np.unique(labels, return_counts=True)
        p = counts / counts.sum()
        return -np.sum(p * np.log2(p))

    best, where = np.inf, None
    for feature in range(x.shape[1]):
        for threshold in np.percentile(x[:, feature], [25, 50, 75]):
            left = x[:, feature] <= threshold
            score = round(left.mean() * entropy(y[left]) + (~left).mean() * entropy(y[~left]), 9)
            if score < best:
                best, where = score, (feature, threshold)
    return best, where


@given(points)
def k_means(x):
    centres = x[np.random.RandomState(0).choice(len(x), 3, replace=False)]
    for _ in range(10):
        labels = np.argmin(np.linalg.norm(x[:, np.newaxis] - centres, axis=2), axis=1)
        moved = np.array([x[labels == k].mean(axis=0) for k in range(3)])
        if np.array_equal(moved, centres):
            break
        centres = moved
    return centres, labels


@given(points)
def gaussian_mixture(x):
    n, d = x.shape
    means, covariances, shares = x[:2].copy(), np.tile(np.eye(d), (2, 1, 1)), np.full(2, 0.5)
    for _ in range(5):
        gap = x[:, None] - means
        density = np.exp(-0.5 * np.einsum("nki,kij,nkj->nk", gap, np.linalg.inv(covariances), gap))
        weight = shares * density / np.sqrt(np.linalg.det(covariances))
        weight /= weight.sum(1)[:, None]
        shares, means = weight.mean(0), weight.T @ x / weight.sum(0)[:, None]
        covariances = np.einsum("nk,nki,nkj->kij", weight, gap, gap) / (n * shares)[:, None, None] + 0.1 * np.eye(d)
    return means, covariances


@given(matrix)
def principal_components(x):
    values, vectors = np.linalg.eigh(np.cov(x - x.mean(axis=0), rowvar=False))
    order = values.argsort()[::-1]
    kept = np.searchsorted(np.cumsum(values[order]) / values.sum(), 0.8) + 1
    return np.abs(x @ vectors[:, order[:kept]])


@given(labelled)
def gaussian_process(x, y):
    k = np.exp(-0.5 * np.square(x[:, None, :] - x[None, :, :]).sum(-1))
    k.flat[:: len(k) + 1] += 0.1
    low = scipy.linalg.cholesky(k, lower=True)
    alpha = scipy.linalg.cho_solve((low, True), y)
    return -0.5 * y @ alpha - np.log(np.diagonal(low)).sum() - len(x) / 2 * math.log(2 * math.pi)


@given(lambda rng, n: (rng.dirichlet(np.ones(4), 4), rng.dirichlet(np.ones(3), 4), rng.integers(0, 3, 3 * n)))
def viterbi(moves, emits, seen):
    score, back = np.log(emits[:, seen[0]]), np.zeros((len(seen), 4), np.int32)
    for t in range(1, len(seen)):
        options = score[:, None] + np.log(moves)
        back[t], score = options.argmax(0), options.max(0) + np.log(emits[:, seen[t]])
    path = [int(score.argmax())]
    for t in range(len(seen) - 1, 0, -1):
        path.append(int(back[t, path[-1]]))
    return np.array(path[::-1])


@given(lambda rng, n: (rng.standard_normal((1 + n % 2, 3, n, n + 2), "f4"), rng.standard_normal((4, 3, 3, 3), "f4")))
def convolve_and_pool(x, w):
    x = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], mode="constant")
    n, c, h, width = x.shape
    s = x.strides
    patches = as_strided(x, (n, c, h - 2, width - 2, 3, 3), (*s, s[2], s[3]))
    out = np.maximum(np.einsum("nchwij,ocij->nohw", patches, w, optimize=True), 0)
    pooled = sliding_window_view(out, (2, 2), axis=(2, 3))[:, :, ::2, ::2].max(axis=(-1, -2))
    return pooled.reshape(n, np.prod(pooled.shape[1:]))


@given(lambda rng, n: (rng.standard_normal((2, 1, n, n)),))
def column_gradients(x):
    _, c, h, w = x.shape
    rows = np.tile(np.repeat(np.arange(3), 3), c).reshape(-1, 1) + np.repeat(np.arange(h - 2), w - 2).reshape(1, -1)
    cols = np.tile(np.arange(3), 3 * c).reshape(-1, 1) + np.tile(np.arange(w - 2), h - 2).reshape(1, -1)
    depth = np.repeat(np.arange(c), 9).reshape(-1, 1)
    patches, back = x[:, depth, rows, cols], np.zeros_like(x)
    np.add.at(back, (slice(None), depth, rows, cols), patches)
    return patches.transpose(1, 2, 0).reshape(9 * c, -1), back


@given(lambda rng, n: (rng.standard_normal((n, 4, 8), "f4"),))
def rotary_attention(x):
    n, heads, d = x.shape
    angles = np.outer(np.arange(n), 1.0 / 10000 ** (np.arange(0, d, 2)[: d // 2] / d))[:, None]
    real, imag = np.split(x.reshape(*x.shape[:-1], -1, 2), 2, axis=-1)
    real, imag = real.squeeze(-1), imag.squeeze(-1)
    turned = [real * np.cos(angles) - imag * np.sin(angles), real * np.sin(angles) + imag * np.cos(angles)]
    q = np.stack(turned, axis=-1).reshape(x.shape).transpose(1, 0, 2)
    k = np.repeat(q[:2], heads // 2, axis=0)
    scores = q @ k.mT / math.sqrt(d) + np.triu(np.full((n, n), float("-inf")), k=1)
    mixed = np.hstack(list(scipy.special.softmax(scores, axis=-1) @ k))
    return 0.5 * mixed * (1 + scipy.special.erf(mixed / np.sqrt(2)))


@given(lambda rng, n: (rng.standard_normal(8 * n), np.random.default_rng(n)))
def nucleus_sampling(logits, rng):
    top = np.argpartition(logits, -10)[-10:]
    top = top[np.argsort(-logits[top])]
    p = np.exp(logits[top] - logits.max())
    cut = int(np.argmax(np.cumsum(p / p.sum()) > 0.8)) + 1
    return int(rng.choice(top[:cut], p=p[:cut] / p[:cut].sum()))


@given(lambda rng, n: (np.sort(rng.random((2 * n, 2, 2)), axis=1).reshape(-1, 4), rng.random(2 * n)))
def suppress_overlaps(boxes, scores):
    x1, y1, x2, y2 = boxes.T
    areas, order, keep = (x2 - x1) * (y2 - y1), scores.argsort()[::-1], []
    while order.size > 0:
        i, rest = order[0], order[1:]
        keep.append(i)
        w = np.maximum(0.0, np.minimum(x2[i], x2[rest]) - np.maximum(x1[i], x1[rest]))
        h = np.maximum(0.0, np.minimum(y2[i], y2[rest]) - np.maximum(y1[i], y1[rest]))
        order = order[np.where(w * h / (areas[i] + areas[rest] - w * h) <= 0.2)[0] + 1]
    return keep


@given(lambda rng, n: (np.zeros((n, 2)),))
def q_learning(q):
    np.random.seed(3)
    state = 0
    for _ in range(200):
        action = np.random.randint(2) if np.random.rand() < 0.3 else np.argmax(q[state])
        after = min(max(state + 2 * action - 1, 0), len(q) - 1)
        q[state, action] += 0.5 * (float(after == 3) + 0.9 * np.max(q[after]) - q[state, action])
        state = after
    return q


# Images.


@given(image)
def sobel(img):
    kernel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], dtype=np.float32)
    padded, out = np.pad(img.astype(np.float32), 1, mode="edge"), np.zeros(img.shape)
    for i in range(img.shape[0]):
        for j in range(img.shape[1]):
            patch = padded[i : i + 3, j : j + 3]
            out[i, j] = np.hypot(np.sum(patch * kernel), (patch * kernel.T).sum())
    return (out / out.max() * 255).round().astype("uint8")


@given(image)
def equalise_and_threshold(img):
    counts, _ = np.histogram(img.flatten(), 256, [0, 256])
    cdf = counts.cumsum()
    table = np.uint8((cdf - cdf.min()) * 255 / (cdf.max() - cdf.min()))
    p = np.bincount(img.ravel(), minlength=256) / img.size
    below, mean = np.cumsum(p), np.cumsum(p * np.arange(256))
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.nan_to_num((mean[-1] * below - mean) ** 2 / (below * (1 - below)), posinf=0)
    return table[img], np.where(img > spread[:200].argmax(), 255, 0).astype(img.dtype)


@given(image)
def resize_bilinear(img):
    h, w = img.shape
    ys, xs = np.meshgrid(np.linspace(0, h - 1, int(h * 1.5)), np.linspace(0, w - 1, int(w * 0.7)), indexing="ij")
    y0, x0 = np.floor(ys).astype(int), np.floor(xs).astype(int)
    y1, x1, dy, dx = np.clip(y0 + 1, 0, h - 1), np.minimum(x0 + 1, w - 1), ys - y0, xs % 1
    return (img[y0, x0] * (1 - dx) + img[y0, x1] * dx) * (1 - dy) + (img[y1, x0] * (1 - dx) + img[y1, x1] * dx) * dy


@given(image)
def filters(img):
    total = np.pad(img, ((1, 0), (1, 0))).cumsum(0).cumsum(1)
    box = (total[3:, 3:] + total[:-3, :-3] - total[3:, :-3] - total[:-3, 3:]) // 9
    median = np.median(sliding_window_view(np.pad(img, 1, "reflect"), (3, 3)), axis=(2, 3))
    dy, dx = np.gradient(img.astype(float))
    y, x = np.indices(img.shape)
    low = np.fft.fftshift(np.fft.fft2(img)) * (np.hypot(y - img.shape[0] // 2, x - img.shape[1] // 2) < 5)
    return box, median, np.rad2deg(np.arctan2(dy, dx)) % 180, np.abs(np.fft.ifft2(np.fft.ifftshift(low)))


@given(lambda rng, n: (rng.integers(0, 256, (n, n + 1, 3), np.uint8),))
def colours(img):
    rgb = img / 255.0
    r, g, b = np.moveaxis(rgb, -1, 0)
    high, span = rgb.max(-1), np.ptp(rgb, axis=-1) + 1e-9
    hue = np.select([high == r, high == g], [(g - b) / span % 6, (b - r) / span + 2], (r - g) / span + 4)
    packed = (img[..., 0].astype(np.uint32) << 16) | (img[..., 1].astype(np.uint32) << 8) | img[..., 2]
    grey = np.dot(img[..., :3], [0.299, 0.587, 0.114])
    return np.dstack((hue, span, high)), packed, np.rot90(grey)[::-1], np.kron(grey, np.ones((2, 2)))


@given(image)
def carve_seam(img):
    cost = np.abs(np.diff(img.astype(int), axis=1, append=0))
    for i in range(1, len(cost)):
        above = np.pad(cost[i - 1], 1, constant_values=10**9)
        cost[i] += np.minimum.reduce([above[:-2], above[1:-1], above[2:]])
    keep, j = np.ones(img.shape, bool), np.argmin(cost[-1])
    for i in reversed(range(len(cost))):
        low = max(j - 1, 0)
        j = low + np.argmin(cost[i, low : j + 2])
        keep[i, j] = False
    return img[keep].reshape(img.shape[0], img.shape[1] - 1)


@given(image)
def dither(img):
    out = img.astype(np.float64)
    for y in range(out.shape[0] - 1):
        for x in range(1, out.shape[1] - 1):
            new = np.round(out[y, x] / 255) * 255
            error, out[y, x] = out[y, x] - new, new
            out[y, x + 1] += error * 7 / 16
            out[y + 1, x - 1 : x + 2] += error * np.array([3, 5, 1]) / 16
    return out


# Statistics and signals.


@given(vector)
def bootstrap(x):
    rng = np.random.default_rng(0)
    medians = [np.median(rng.choice(x, size=x.size, replace=True)) for _ in range(40)]
    low, high = np.quantile(medians, [0.025, 0.975])
    return low, high, np.std(medians, ddof=1)


@given(vector)
def drawdowns(x):
    prices = 100 * np.cumprod(1 + 0.01 * x)
    fall = 1 - prices / np.maximum.accumulate(prices)
    smooth = np.convolve(prices, np.ones(5) / 5, mode="valid")
    crossings = np.flatnonzero(np.diff(np.sign(prices[4:] - smooth)))
    slope, _ = np.polyfit(np.arange(len(x)), np.log(prices), 1)
    return fall.max(), crossings, slope, np.corrcoef(x[:-1], x[1:])[0, 1], np.correlate(x, x, "full")[len(x) - 1 :]


@given(matrix)
def missing_values(x):
    x[x > 1.5] = np.nan
    rows, columns = np.where(np.isnan(x))
    summary = np.nanmean(x, axis=0), np.nanstd(x), np.nanmax(x, 1), np.count_nonzero(~np.isfinite(x))
    x[rows, columns] = np.take(summary[0], columns)
    return summary, x[(np.abs(x) < 2).all(axis=1)], x.argsort(0).argsort(0)


@given(vector)
def spectrogram(x):
    x = np.append(x[0], x[1:] - 0.97 * x[:-1])
    count = 1 + int(np.ceil((len(x) - 16) / 8))
    frames = np.pad(x, (0, 16))[np.arange(16) + 8 * np.arange(count)[:, None]] * np.hamming(16)
    power = np.absolute(np.fft.rfft(frames, 32)) ** 2
    return 10 * np.log10(np.where(power == 0, np.finfo(float).eps, power))


@given(lambda rng, n: (rng.integers(0, 3, 8 * n),))
def run_lengths(x):
    starts = np.concatenate(([0], np.nonzero(x[1:] != x[:-1])[0] + 1))
    lengths = np.diff(np.append(starts, x.size))
    return x[starts], lengths, np.repeat(x[starts], lengths), np.add.reduceat(x, starts)


@given(lambda rng, n: (20 * n,))
def sieve(limit):
    prime = np.ones(limit + 1, dtype=np.bool_)
    prime[:2] = False
    for p in range(2, int(np.sqrt(limit)) + 1):
        if prime[p]:
            prime[p * p :: p] = False
    return np.argwhere(prime).ravel()


@given(lambda rng, n: (rng.integers(1, 99, (n, n)).astype(float),))
def shortest_paths(weights):
    distance, done = np.full(len(weights), np.inf), np.zeros(len(weights), bool)
    distance[0] = 0
    while not done.all():
        node = np.where(done, np.inf, distance).argmin()
        done[node] = True
        np.minimum(distance, distance[node] + weights[node], out=distance)
    return distance


@given(lambda rng, n: (50 * n, 0.2))
def option_price(paths, sigma):
    steps = np.random.default_rng(2).standard_normal((paths, 12))
    prices = 100 * np.exp(np.cumsum((0.05 - 0.5 * sigma**2) / 12 + sigma * np.sqrt(1 / 12) * steps, axis=1))
    d = (np.log(100 / 95) + 0.05 + sigma**2 / 2) / sigma
    return np.exp(-0.05) * np.mean(np.maximum(prices[:, -1] - 95, 0)), 100 * scipy.special.ndtr(d)


@given(lambda rng, n: (rng.integers(0, 2, (2 * n, 12)), np.random.RandomState(n)))
def evolve(population, rng):
    for _ in range(12):
        fitness = population.sum(axis=1) + 1
        parents = population[rng.choice(len(population), (len(population), 2), p=fitness / fitness.sum())]
        cut = rng.randint(1, 11)
        population = np.concatenate((parents[:, 0, :cut], parents[:, 1, cut:]), axis=1)
        population ^= rng.rand(*population.shape) < 0.02
    return population, max(population.sum(1))
