"""Random systems whose error a residual does not show, and their solutions in extended precision."""

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as sla

from systems import convection, diffusion, elasticity, laplacian, poisson


def halves(values):
    """Dekker's split into two numbers of 26 bits, whose products are exact."""
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high


def exact_residual(a, x, b):
    """b - A x, as if computed in twice the precision."""
    total, lost = b.copy(), np.zeros_like(b)
    lengths = np.diff(a.indptr)
    for place in range(lengths.max()):
        rows = np.flatnonzero(lengths > place)
        entries = a.indptr[rows] + place
        left, right = -a.data[entries], x[a.indices[entries]]
        (left_high, left_low), (right_high, right_low) = halves(left), halves(right)
        product = left * right
        rest = left_high * right_high - product + left_high * right_low + left_low * right_high
        new = total[rows] + product
        added = new - total[rows]
        lost[rows] += (total[rows] - (new - added)) + (product - added) + (rest + left_low * right_low)
        total[rows] = new
    return total + lost


def exact_solution(a, b):
    """By LU and refinement with exact residuals. None if that does not converge."""
    scale = 1 / abs(a).max(axis=1).toarray().ravel()
    try:
        factors = sla.splu((sp.diags(scale) @ a).tocsc())
    except RuntimeError:
        return None
    x = np.zeros_like(b)
    for _ in range(100):
        change = factors.solve(scale * exact_residual(a, x, b))
        x += change
        if abs(change).max() <= 1e-14 * abs(x).max():
            return x
        if not abs(x).max() < 1e100:
            break
    return None


def error(x, exact):
    return abs(x - exact).max() / abs(x).max()


def between_plates(k):
    """Finite volumes with u = 1 above the first row of cells, 0 below the last, and closed sides."""
    walls, b = np.zeros(k.shape), np.zeros(k.shape)
    walls[0] = b[0] = 2 * k[0]
    walls[-1] = 2 * k[-1]
    return (diffusion(k, walls=False) + sp.diags(walls.ravel())).tocsr(), b.ravel()


def two_layers(side, contrast):
    """The middle is held only through two layers that hardly conduct, and is at 0.5."""
    k = np.ones((side, side))
    k[side // 5 : 2 * side // 5] = k[3 * side // 5 : 4 * side // 5] = 1 / contrast
    return between_plates(k)


# Each family takes a generator, about how many rows, and a contrast. It gives a matrix, and a natural
# right-hand side or None.


def background(rng, rows):
    axes = rng.choice([1, 2, 2, 3]) if rows < 1000 else rng.choice([2, 2, 3])
    shape = [max(5, round(rows ** (1 / axes) * rng.uniform(0.8, 1.2))) for _ in range(axes)]
    return rng.choice([1, rng.uniform(0.1, 10)]) * np.exp(rng.choice([0, 1]) * rng.standard_normal(shape))


def layers(rng, rows, contrast):
    k = background(rng, rows)
    for start in rng.integers(1, len(k) - 1, rng.integers(2, 5)):
        k[start : start + rng.integers(1, len(k) // 5 + 1)] = contrast ** -rng.uniform(0.8, 1)
    return between_plates(k)


def inclusions(rng, rows, contrast):
    k = background(rng, rows)
    for _ in range(rng.integers(1, 6)):
        starts = rng.integers(1, np.array(k.shape) - 1)
        box = tuple(slice(s, s + rng.integers(1, n // 3 + 2)) for s, n in zip(starts, k.shape, strict=True))
        k[box] = contrast ** rng.choice([1, 1, -1, 0.5])
    return between_plates(k)


def patches(rng, rows, contrast):
    side, count = max(1, round(rows**0.5) // 6), 6
    return between_plates(np.kron(contrast ** rng.random((count, count)), np.ones((side, side))))


def clusters(rng, rows, contrast):
    """A graph of well-connected parts with weak links between them, grounded at one node."""
    size = max(3, rows // rng.integers(2, 12))
    nodes = np.arange(max(rows, 2 * size))
    starts = np.tile(nodes[1:], 2)
    ends = np.r_[nodes[:-1], np.maximum(0, nodes[1:] - rng.integers(1, 30, len(nodes) - 1))]
    weights = rng.uniform(0.5, 2, len(starts)) / np.where(starts // size == ends // size, 1, contrast)
    ground = 1.0 * (nodes == 0)
    return laplacian(starts, ends, weights, len(nodes)) + sp.diags(ground), ground


def drifting(rng, rows, contrast):
    """Not symmetric: each cell's couplings are weighted at random, and its row keeps its sum."""
    a, b = rng.choice([layers, inclusions, clusters])(rng, rows, contrast)
    extra = -sp.triu(a, 1, format="csr")
    extra.data *= rng.random(extra.nnz) * 3 / np.sqrt(rows)
    a = a - extra + sp.diags(np.asarray(extra.sum(axis=1)).ravel())
    return (a.T if rng.random() < 0.5 else a), b


def scaled(rng, rows, contrast):
    a, b = rng.choice([layers, inclusions, clusters])(rng, rows, contrast ** rng.random())
    left, right = contrast ** (rng.uniform(-0.25, 0.25, (2, len(b))) * rng.integers(2, size=(2, 1)))
    left *= rng.choice([-1, 1], len(b)) if rng.random() < 0.5 else 1
    right = left if rng.random() < 0.5 else right
    return sp.diags(left) @ a @ sp.diags(right), left * b


def resonant(rng, rows, contrast):
    """A Laplacian, shifted to just beside one of its eigenvalues."""
    shape = np.maximum(2, np.round(rows**0.5 * rng.uniform(0.8, 1.2, 2))).astype(int)
    eigenvalue = np.sum(2 - 2 * np.cos(np.pi * rng.integers(1, 3, 2) / (shape + 1)))
    return poisson(*shape) - (eigenvalue + rng.choice([-1, 1]) / contrast) * sp.eye(shape.prod()), None


def saddle(rng, rows, contrast):
    """Fluxes and pressures on a line, with resistances of that contrast."""
    cells = min(rows, 3000) // 2
    resistance = np.where(rng.random(cells + 1) < 3 / cells, contrast, 1) * rng.uniform(1, 2, cells + 1)
    divergence = sp.diags([-1.0, 1], [0, 1], shape=(cells, cells + 1))
    return sp.bmat([[sp.diags(resistance), divergence.T], [divergence, None]]), np.eye(1, 2 * cells + 1)[0]


def loose_body(rng, rows, contrast):
    """An elastic cube that hangs from a clamped one by soft springs."""
    a = elasticity(max(2, min(8, round((rows / 6) ** (1 / 3)))))
    n = a.shape[0]
    soft = sp.diags(rng.uniform(1, 2, n))
    links = sp.bmat([[soft, -soft], [-soft, soft]]) / contrast
    pairs = sp.kron(
        laplacian(np.arange(n // 3 - 1), np.arange(1, n // 3), np.ones(n // 3 - 1), n // 3), np.eye(3) + 0.3
    )
    return sp.block_diag([a, pairs]) + links, np.r_[np.ones(n), np.zeros(n)]


def spectrum(rng, rows, contrast):
    """Dense, with singular values that fall steadily, or of which a few are small."""
    n = min(rows, int(rng.integers(2, 60)))
    left, right = (np.linalg.qr(rng.standard_normal((n, n)))[0] for _ in range(2))
    powers = np.linspace(0, 1, n) if rng.random() < 0.5 else np.arange(n) >= n - rng.integers(1, n)
    values = contrast ** -(1.0 * powers) * rng.choice([1, 1, rng.choice([-1, 1])], n)
    a = left * values @ (left if rng.random() < 0.6 else right).T
    return sp.csr_matrix(a), None


def flow(rng, rows, contrast):
    """Convection whose unknowns are in units that differ by the contrast."""
    a = convection(max(2, round(rows**0.5)), 10 ** rng.uniform(-1, 2))
    return a @ sp.diags(contrast ** -(1.0 * (rng.random(a.shape[0]) < rng.random() ** 3))), None


FAMILIES = [
    layers,
    inclusions,
    patches,
    clusters,
    drifting,
    scaled,
    resonant,
    saddle,
    loose_body,
    spectrum,
    flow,
]


def random_system(rng, family, rows, contrast):
    a, natural = family(rng, rows, contrast)
    a = sp.csr_matrix(a)
    noise = rng.standard_normal(a.shape[0])
    choices = [a @ noise, a @ (1 + 1e-4 * noise), noise, np.ones(len(noise))]
    choices += [] if natural is None else [natural] * 3
    return a, choices[rng.integers(len(choices))]
