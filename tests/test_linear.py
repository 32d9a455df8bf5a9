"""The answers of the `linear` kind, judged by SciPy's own arithmetic."""

import json
import subprocess

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

from harness import ROOT
from systems import (
    SMALL,
    answer,
    array_of,
    diffusion,
    failure,
    laplacian,
    npy,
    npz,
    poisson,
    random_spd,
    read_mtx,
    refusal,
    residual,
    send,
)

SPD = [
    "1138_bus.mtx",
    "bcsstk03.mtx",
    "bcsstk14.mtx.gz",
    "bcsstk16.mtx.gz",
    "bcsstk18.mtx.gz",
    "bcsstm22.mtx",
    "nos2.mtx",
    "nos3.mtx.gz",
    "nos7.mtx",
    "bcsstk13.mtx.gz",
    "ani4.mtx.gz",
    "gr_30_30.mtx",
]
CG = pytest.mark.parametrize(
    "cg", [{"method": "cg", "preconditioner": p} for p in ("none", "jacobi")], ids=str
)


def curl_upload(daemon, path):
    command = ["curl", "-sSf", "--noproxy", "*", f"{daemon.url}/v1/datasets", "--data-binary", f"@{path}"]
    return {"dataset": json.loads(subprocess.check_output(command))["id"]}


@pytest.mark.parametrize("name", SPD)
def test_public_spd_matrices(daemon, data, name):
    path = data / "matrices" / name
    a = read_mtx(path)
    b = a @ np.ones(a.shape[0])
    job = daemon.run(
        matrix=curl_upload(daemon, path), rhs=daemon.upload(npy(b)), method="cg", preconditioner="jacobi"
    )
    assert residual(a, answer(daemon, job), b) <= (1e-7 if name == "nos7.mtx" else 1e-8)


def test_the_reported_residuals_are_true(daemon):
    rng = np.random.default_rng(1)
    a, b = diffusion(np.exp(rng.standard_normal((40, 50)))), rng.standard_normal(2000)
    job = send(daemon, a, b, tolerance=1e-6)
    r, scale = b - a @ answer(daemon, job), abs(a).max(axis=1).toarray().ravel()
    result, history = job["result"], array_of(daemon, job, "residual_history")
    assert result["residual"] == pytest.approx(np.linalg.norm(r) / np.linalg.norm(b), rel=1e-6)
    assert result["scaled_residual"] == pytest.approx(
        np.linalg.norm(r / scale) / np.linalg.norm(b / scale), rel=1e-6
    )
    assert max(result["residual"], result["scaled_residual"]) <= 1e-6
    assert (len(history), history[0], history[-1]) == (result["iterations"] + 1, 1, result["residual"])


@CG
def test_the_iterates_are_those_of_textbook_cg(daemon, cg):
    rng = np.random.default_rng(2)
    a, b = diffusion(1 + rng.random((70, 60))), rng.standard_normal(4200)
    m = sp.diags(1 / a.diagonal()) if cg["preconditioner"] == "jacobi" else None
    job = send(daemon, a, b, max_iterations=25, **cg)
    assert "raise max_iterations" in failure(job, "not_converged")
    assert (job["result"]["iterations"], job["result"]["converged"]) == (25, False)
    np.testing.assert_allclose(
        array_of(daemon, job, query="?partial=1"), sla.cg(a, b, M=m, maxiter=25)[0], atol=1e-11
    )


def boundary_problem(side=100):
    """Poisson on a grid that includes its boundary nodes, and a smooth field to aim for."""
    y, x = np.meshgrid(*[np.linspace(0, 1, side)] * 2, indexing="ij")
    return poisson(side, side), ((x % 1 == 0) | (y % 1 == 0)).ravel(), (1 + x + np.sin(3 * x) * y**2).ravel()


@CG
@pytest.mark.parametrize("penalty", [1e12, 1e30])
def test_penalty_rows_give_the_right_x(daemon, cg, penalty):
    a, wall, exact = boundary_problem()
    a = a + sp.diags(penalty * wall)
    np.testing.assert_allclose(answer(daemon, send(daemon, a, a @ exact, **cg)), exact, atol=1e-4)


@CG
@pytest.mark.parametrize(("coefficient", "diagonal"), [(1e-11, 1), (1, 1e12)])
@pytest.mark.parametrize("columns_eliminated", [False, True])
def test_dirichlet_rows_give_the_right_x(daemon, cg, coefficient, diagonal, columns_eliminated):
    a, wall, exact = boundary_problem()
    inside = sp.diags(1.0 * ~wall)
    a = coefficient * inside @ (a @ inside if columns_eliminated else a) + sp.diags(float(diagonal) * wall)
    np.testing.assert_allclose(answer(daemon, send(daemon, a, a @ exact, **cg)), exact, atol=1e-4)


def test_zero_rhs_and_exact_guess_take_no_iterations(daemon):
    for fields, x in (({"rhs": 0, "x0": 3}, [0, 0]), ({"x0": [1, 1]}, [1, 1])):
        job = daemon.run(**SMALL | fields)
        assert (job["result"]["iterations"], job["result"]["residual"], job["outputs"]["x"]["values"]) == (
            0,
            0,
            x,
        )


@pytest.mark.parametrize("guess", [1e10, -1e300])
def test_a_wild_guess_does_no_harm(daemon, guess):
    np.testing.assert_allclose(answer(daemon, daemon.run(**SMALL, x0=guess)), [1, 1], rtol=1e-7)


@pytest.mark.parametrize(
    ("of_a", "of_b"), [(1e-150, 1e-150), (1e150, 1e150), (1e300, 1e300), (1e-200, 1), (-1, -1)]
)
def test_scale_and_sign_do_not_matter(daemon, of_a, of_b):
    a, exact = poisson(30, 30), np.arange(900.0) + 1
    x = answer(daemon, send(daemon, of_a * a, of_b * (a @ exact), tolerance=1e-12))
    np.testing.assert_allclose(x, exact * (of_b / of_a), rtol=1e-7)


@pytest.mark.parametrize("power", [200, -200])
def test_a_solution_outside_float64_is_not_a_success(daemon, power):
    error = refusal(daemon, matrix=(np.array(SMALL["matrix"]) * 10.0**-power).tolist(), rhs=10.0**power)
    assert "too large or too small" in error["detail"]


def test_absolute_tolerance_ends_early(daemon):
    a, b = poisson(50, 50), np.full(2500, 1000.0)
    job = send(daemon, a, b, absolute_tolerance=5, preconditioner="jacobi")
    assert 0.1 < np.linalg.norm(b - a @ answer(daemon, job)) <= 5


@pytest.mark.parametrize("name", ["nos2.mtx", "nos7.mtx"])
def test_rounding_limits_the_default_tolerance_but_not_a_given_one(daemon, data, name):
    path = data / "matrices" / name
    fields = {"matrix": daemon.upload(path.read_bytes()), "method": "cg", "preconditioner": "jacobi"}
    job = daemon.run(**fields)
    a, x = read_mtx(path), answer(daemon, job)
    assert job["result"]["limited_by"] == "float64"
    assert np.max(abs(1 - a @ x) / (abs(a) @ abs(x) + 1)) < 2e-15
    assert "float64 can do no better" in failure(daemon.run(**fields, tolerance=1e-10), "not_converged")


@CG
@pytest.mark.parametrize("offset", [1, 1e-3, 1e-6])
def test_a_singular_system_succeeds_only_if_consistent(daemon, cg, offset):
    rng = np.random.default_rng(3)
    a, b = diffusion(1 + rng.random((20, 20)), walls=False), rng.standard_normal(400)
    b -= b.mean()
    assert residual(a, answer(daemon, send(daemon, a, b, **cg)), b) <= 1e-8
    assert "no solution" in failure(send(daemon, a, b + offset, **cg), "inconsistent")


@pytest.mark.parametrize(
    ("matrix", "code", "words"),
    [
        ([[4, 1], [2, 3]], "not_symmetric", "A[0][1] differs from A[1][0]"),
        ([[4, 1, 0], [1, 3, 1], [1, 1, 5]], "not_symmetric", "A[2][0] differs from A[0][2]"),
        ([[0, 1], [1, 0]], "not_positive_definite", "zero in row 0"),
        ([[2, 1], [1, -3]], "not_positive_definite", "negative in row 1"),
        ((poisson(9, 9) - 3 * sp.eye(81)).toarray().tolist(), "not_positive_definite", "indefinite"),
    ],
)
def test_matrices_that_cg_cannot_solve_are_diagnosed(daemon, matrix, code, words):
    assert words in failure(daemon.run(matrix=matrix, method="cg"), code)


@pytest.mark.parametrize("shape", [[1], [7], [5, 9], [1, 6, 4], [12, 11, 13], [300, 41]])
def test_the_poisson_generator(daemon, shape):
    a = poisson(*shape)
    b = np.random.default_rng(4).standard_normal(a.shape[0])
    job = daemon.run(matrix={"generate": "poisson", "shape": shape}, rhs=b.tolist())
    assert residual(a, answer(daemon, job), b) <= 1e-8


def test_the_banded_example(daemon):
    request = json.loads((ROOT / "examples" / "banded.json").read_text())
    n = request["matrix"]["n"]
    x, product = answer(daemon, daemon.run(**request)), np.zeros(n)
    product[1:] -= x[:-1]
    product[:-1] -= x[1:]
    for distance in range(n // 26 * 2, 11 * (n // 26), n // 26 * 2):
        difference = x[distance:] - x[:-distance]
        product[distance:] += difference
        product[:-distance] -= difference
    assert np.linalg.norm(product + 11.001 * x - 18) <= 1e-8 * 18 * np.sqrt(n)


def structures(rng):
    """A matrix for each way in which the solver can store one."""
    side = int(rng.integers(30, 70))
    varying = diffusion(np.exp(rng.standard_normal((side, side + 3))))
    yield "varying stencil", varying
    yield "symmetric only to rounding", varying.multiply(1) + 1e-15 * sp.triu(varying, 1)
    ring = sp.diags([-1.0, -1, 2.5, -1, -1], [-side + 1, -1, 0, 1, side - 1], shape=(side, side))
    yield "periodic stencil", sp.kronsum(ring, ring)
    mass = sp.diags([1.0, 4, 1], [-1, 0, 1], shape=(side // 3, side // 3))
    yield "27 points", sp.kron(sp.kron(mass, mass), mass)
    yield "random", random_spd(int(rng.integers(2, 3000)), rng)
    order = rng.permutation(300 * 211)
    yield "shuffled", (poisson(300, 211) + 0.1 * sp.eye(len(order))).tocsr()[order][:, order]
    n = 4000
    yield "hub", laplacian(np.zeros(n - 1, int), np.arange(1, n), rng.random(n - 1), n) + sp.eye(n)
    dense = rng.standard_normal((side * 5,) * 2)
    yield "dense", dense @ dense.T + len(dense) * np.eye(len(dense))


@pytest.mark.parametrize("seed", range(3))
def test_every_structure_solves_to_the_same_bits_in_bounded_memory(daemon, seed):
    rng = np.random.default_rng(seed)
    for name, matrix in structures(rng):
        a = sp.csr_matrix(matrix)
        b = rng.standard_normal(a.shape[0])
        job = send(daemon, a, b, preconditioner="jacobi")
        x = answer(daemon, job)
        assert residual(a, x, b) <= 1e-8, name
        rebuilt = daemon.run(**job["request"] | {"matrix": daemon.upload(npz(a, compressed=True))})
        assert np.array_equal(x, answer(daemon, rebuilt)), name
        csr_bytes = a.data.nbytes + a.indices.nbytes + a.indptr.nbytes
        assert job["result"]["peak_device_bytes"] < 2 * (csr_bytes + 5 * b.nbytes), name
