"""Systems with known properties, and the means to send them and to check an answer independently."""

import io

import numpy as np
import scipy.io
import scipy.sparse as sp

from harness import eventually

SMALL = {"matrix": [[4, 1], [1, 3]], "rhs": [5, 4]}
# A chain of n unknowns takes n / 2 iterations of plain CG: minutes, on any device.
ENDLESS = {
    "matrix": {"generate": "poisson", "shape": [3_000_000]},
    "preconditioner": "none",
    "max_iterations": 10**8,
}


def saved(save, *args, **options):
    buffer = io.BytesIO()
    save(buffer, *args, **options)
    return buffer.getvalue()


def npy(array):
    return saved(np.save, array)


def npz(matrix, compressed=False):
    return saved(sp.save_npz, matrix, compressed=compressed)


def mtx(matrix, **options):
    return saved(scipy.io.mmwrite, matrix, precision=17, **options)


def read_mtx(path):
    return sp.csr_matrix(scipy.io.mmread(path, spmatrix=False), dtype=float)


def poisson(*shape):
    lines = [sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(n, n), format="csr") for n in shape]
    a = lines.pop()
    while lines:
        a = sp.kronsum(a, lines.pop(), format="csr")
    a.eliminate_zeros()
    return a


def laplacian(rows, cols, weights, n):
    """The singular Laplacian of a weighted graph."""
    w = sp.coo_matrix((weights, (rows, cols)), shape=(n, n))
    w = w + w.T
    return (sp.diags(np.asarray(w.sum(axis=1)).ravel()) - w).tocsr()


def diffusion(k, walls=True):
    """Finite volumes for -div(k grad u) on k's grid, with Dirichlet walls or none."""
    index = np.arange(k.size).reshape(k.shape)
    a = sp.csr_matrix((k.size, k.size))
    for axis in range(k.ndim):
        kk, ii = np.moveaxis(k, axis, 0), np.moveaxis(index, axis, 0)
        faces = 2 * kk[:-1] * kk[1:] / (kk[:-1] + kk[1:])
        a += laplacian(ii[:-1].ravel(), ii[1:].ravel(), faces.ravel(), k.size)
        for end in (0, -1) if walls else ():
            a += sp.csr_matrix((2 * kk[end].ravel(), (ii[end].ravel(),) * 2), shape=a.shape)
    return a


def convection(side, cell_peclet):
    """Upwind convection and diffusion on a square, in a flow along the diagonal."""
    line = poisson(side) + cell_peclet * sp.diags([-1.0, 1.0], [-1, 0], shape=(side, side))
    return sp.kronsum(line, line, format="csr")


def elasticity(side, poisson_ratio=0.3):
    """Trilinear elements on a cube of side³ nodes, clamped on one face, with x, y and z interleaved."""
    lam, ends = 2 * poisson_ratio / (1 - 2 * poisson_ratio), np.r_[np.ones(side - 1), 0.5]
    shape = {"offsets": [-1, 0, 1], "shape": (side, side)}
    by_derivatives = {
        (0, 0): sp.diags([1 / 6, 2 / 3 * ends, 1 / 6], **shape),
        (1, 1): sp.diags([-1.0, 2 * ends, -1.0], **shape),
        (0, 1): sp.diags([-0.5, 1 - ends, 0.5], **shape),
        (1, 0): sp.diags([0.5, 1 - ends, -0.5], **shape),
    }

    def integral(i, j):
        """Of d/dx_i of the test function times d/dx_j of the trial function."""
        factors = [by_derivatives[axis == i, axis == j].tolil() for axis in range(3)]
        for axis in (1, 2):  # these faces are free
            factors[axis][0, 0] = factors[axis][-1, -1] * (-1 if (axis == i) != (axis == j) else 1)
        return sp.kron(sp.kron(factors[0], factors[1]), factors[2], format="csr")

    laplace = sum(integral(k, k) for k in range(3))
    blocks = [
        [lam * integral(i, j) + integral(j, i) + (i == j) * laplace for j in range(3)] for i in range(3)
    ]
    interleaved = np.arange(3 * side**3).reshape(3, -1).T.ravel()
    a = sp.bmat(blocks, format="csr")[interleaved][:, interleaved]
    nodes = sp.kron(abs(laplace).sign() + integral(3, 3).sign(), np.ones((3, 3)), format="csr")
    return a + 1e-300 * nodes  # an assembler stores whole blocks, zeros too


def random_spd(n, rng, per_row=3):
    i, j = rng.integers(n, size=(2, n * per_row))
    return (laplacian(i, j, rng.random(len(i)), n) + sp.diags(0.1 + rng.random(n))).tocsr()


def array_of(daemon, job, name="x", query=""):
    return np.load(io.BytesIO(daemon.output(job, f"{name}.npy{query}")))


def send(daemon, a, b, **fields):
    return daemon.run(matrix=daemon.upload(npz(sp.csr_matrix(a))), rhs=daemon.upload(npy(b)), **fields)


def answer(daemon, job):
    assert job["status"] == "succeeded", job["error"]
    return array_of(daemon, job)


def residual(a, x, b):
    return np.linalg.norm(b - a @ x) / np.linalg.norm(b)


def failure(job, code):
    """The detail of a job that must have failed with `code`."""
    assert job["status"] == "failed", job
    assert job["error"]["code"] == code, job["error"]
    return job["error"]["detail"]


def refusal(daemon, **fields):
    """The error for bad input, whether the daemon finds it at once or the worker later."""
    reply = daemon.call("POST", "/v1/jobs?wait=100", json={"kind": "linear", **fields})
    assert reply.status_code in (201, 422), reply.text
    error = reply.json() if reply.status_code == 422 else reply.json()["error"]
    assert error, reply.text
    assert error["code"] == "invalid_input", error
    return error


def until_iterating(daemon, job):
    eventually(lambda: daemon.job(job)["progress"].get("iterations"))
    return job
