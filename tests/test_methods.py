"""Any sparse system with no settings, and each method and preconditioner when it is asked for."""

import os

import numpy as np
import pytest
import scipy.sparse as sp

from harness import children_of, eventually
from systems import (
    answer,
    array_of,
    convection,
    diffusion,
    elasticity,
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

SINGULAR = [[1, -1, 0], [-1, 2, -1], [0, -1, 1]]
AMG = {"method": "cg", "preconditioner": "amg"}


def solved(daemon, a, b=None, **fields):
    """The result of a job whose answer SciPy confirms."""
    b = a @ np.cos(np.arange(a.shape[0])) if b is None else b
    job = send(daemon, a, b, **fields)
    assert residual(a, answer(daemon, job), b) <= 1e-8
    return job["result"]


def tried(result):
    return [
        (attempt["method"], attempt["preconditioner"], attempt["outcome"]) for attempt in result["attempts"]
    ]


def test_every_public_matrix_solves_with_no_settings(daemon, data):
    paths = [path for path in (data / "matrices").glob("*.mtx*") if "rhs" not in path.name]
    assert len(paths) == 22
    for path in paths:
        a = read_mtx(path)
        b = a @ np.ones(a.shape[0])
        job = daemon.run(matrix=daemon.upload(path.read_bytes()), rhs=daemon.upload(npy(b)))
        assert residual(a, answer(daemon, job), b) <= (1e-7 if path.name == "nos7.mtx" else 1e-8), path


def assert_limited_by_rounding(daemon, a):
    job = send(daemon, a, np.ones(a.shape[0]))
    x = answer(daemon, job)
    assert job["result"]["limited_by"] == "float64"
    assert np.max(abs(1 - a @ x) / (abs(a) @ abs(x) + 1)) < 3e-15  # ours, plus the rounding of this line
    return job["result"]


def test_public_matrices_with_b_of_ones(daemon, data):
    for name in ("nos2.mtx", "nos7.mtx"):
        assert_limited_by_rounding(daemon, read_mtx(data / "matrices" / name))
    failure(send(daemon, read_mtx(data / "matrices" / "fidapm05.mtx"), np.ones(42)), "inconsistent")


@pytest.mark.parametrize("contrast", [1e6, 1e9])
def test_a_stiff_inclusion_is_limited_by_rounding(daemon, contrast):
    k = np.ones((300, 300))
    k[100:200, 100:200] = contrast
    result = assert_limited_by_rounding(daemon, diffusion(k))
    assert tried(result) == [("cg", "amg", "converged")]
    assert result["iterations"] < 150


def test_the_smallest_cases(daemon):
    def values(**fields):
        return answer(daemon, daemon.run(**fields))

    np.testing.assert_allclose(values(matrix=[[0, 1], [1, 0]], rhs=[1, 2]), [2, 1])
    np.testing.assert_allclose(values(matrix=[[0, 1], [-1, 0]], rhs=[1, 2]), [-2, 1])
    assert values(matrix=[[-4]], rhs=2) == [-0.5]
    b = np.arange(5000.0)
    assert np.array_equal(answer(daemon, send(daemon, sp.eye(5000), b, preconditioner="amg")), b)
    job = daemon.run(matrix=[[2, 1], [-3, 5]], rhs=[4, 7], x0=[1, 2], method="gmres")
    assert (job["outputs"]["x"]["values"], job["result"]["iterations"]) == ([1, 2], 0)


@pytest.mark.parametrize("method", ["auto", "minres", "direct"])
def test_a_singular_system(daemon, method):
    x = answer(daemon, daemon.run(matrix=SINGULAR, rhs=[1, 0, -1], method=method))
    np.testing.assert_allclose(x - x[1], [1, 0, -1], atol=1e-7)
    failure(daemon.run(matrix=SINGULAR, rhs=[1, 0, 0], method=method), "inconsistent")


@pytest.mark.parametrize("offset", [1, 1e-3, 1e-6])
@pytest.mark.parametrize("symmetric", [True, False])
def test_an_inconsistent_system_never_passes_by_growing(daemon, offset, symmetric):
    """Its null vector is not constant, so only the solve itself can find out."""
    rng = np.random.default_rng(10)
    left, right = 1 + rng.random((2, 400))
    left = right if symmetric else left
    a = sp.diags(left) @ diffusion(1 + rng.random((20, 20)), walls=False) @ sp.diags(right)
    b = a @ rng.standard_normal(400)
    solved(daemon, a, b)
    failure(send(daemon, a, b + offset / left), "inconsistent")


def test_pure_neumann_of_a_million_rows(daemon):
    a, b = diffusion(np.ones((1000, 1000)), walls=False), np.cos(np.arange(10**6) * 1e-5)
    result = solved(daemon, a, b - b.mean() + 1e-10)
    assert (tried(result), result["iterations"] < 30) == ([("cg", "amg", "converged")], True)
    failure(send(daemon, a, b), "inconsistent")


def hard_for_multigrid(rng):
    """Each with the iterations that it may take; Jacobi needs many hundreds."""
    plain, line = poisson(160, 150), poisson(160)
    n = plain.shape[0]
    wall = np.asarray(plain.sum(axis=1)).ravel() > 0
    scale, inside = sp.diags(10.0 ** rng.uniform(-8, 8, n)), sp.diags(1.0 * ~wall)
    yield "plain", plain, 25
    yield "negative", -plain, 25
    yield "checkerboard", diffusion(np.kron(10.0 ** rng.integers(-2, 3, (8, 8)), np.ones((20, 20)))), 40
    yield "log-normal", diffusion(np.exp(2 * rng.standard_normal((30, 30, 30)))), 35
    yield "anisotropic", sp.kronsum(line, 1e-4 * line), 35
    yield "penalty", plain + sp.diags(1e30 * wall), 60
    yield "identity rows", -1e-11 * inside @ plain + sp.diags(1.0 * wall), 30
    yield "scaled on both sides", scale @ plain @ scale, 60
    yield "scaled rows", scale @ plain, 30
    order = rng.permutation(300 * 200)
    yield "shuffled", poisson(300, 200)[order][:, order], 25
    yield "elasticity", elasticity(20), 90
    yield "convection", convection(160, 0.5), 30
    yield "strong convection", convection(160, 20), 40


def test_multigrid_copes_and_is_chosen(daemon):
    for name, a, most in hard_for_multigrid(np.random.default_rng(11)):
        # Where columns are scaled, b keeps no trace of unknowns that are not in the matching units.
        units = abs(a.diagonal()) ** -0.5 if name == "scaled on both sides" else 1
        b = a @ (units * np.cos(np.arange(a.shape[0]) * 1e-3))
        last = solved(daemon, a, b)["attempts"][-1]
        assert (last["preconditioner"], last["iterations"] <= most) == ("amg", True), (name, last)


@pytest.mark.parametrize(
    "shapes",
    [([316, 316], [1000, 1000]), pytest.param(([46] * 3, [215] * 3), marks=pytest.mark.long)],
    ids=str,
)
def test_iterations_hardly_grow_with_size(daemon, shapes):
    few, many = (
        daemon.run(matrix={"generate": "poisson", "shape": shape})["result"]["iterations"] for shape in shapes
    )
    assert many < 1.5 * few < 40


@pytest.mark.parametrize("method", [pytest.param("cg", marks=pytest.mark.sanitized), "gmres"])
def test_rows_of_any_length_are_surveyed_and_multiplied(daemon, method):
    rng, n = np.random.default_rng(11), 6000
    degrees = {0: 5000, 1: 1025, 31: 2000, 255: 1023, 256: 1500, 3000: 513, 3001: 129, n - 1: 3000}
    hubs = np.repeat(list(degrees), list(degrees.values()))
    others = np.concatenate([rng.choice(n, degree, replace=False) for degree in degrees.values()])
    a = sp.csr_matrix(laplacian(hubs, others, 1 + rng.random(len(hubs)), n) + sp.eye(n))
    b = rng.standard_normal((n, 2))
    x = answer(daemon, send(daemon, a, b, method=method, preconditioner="jacobi"))
    assert np.linalg.norm(a @ x - b) <= 1e-8 * np.linalg.norm(b)
    a[3000, 3000] = 0
    error = send(daemon, a, b, method="cg", preconditioner="jacobi")["error"]
    assert "row 3000" in error["detail"]


def test_multigrid_on_a_graph_with_hubs(daemon):
    rng, n = np.random.default_rng(12), 30_000
    a = laplacian(np.repeat(np.arange(n), 2), (n * rng.random(2 * n) ** 5).astype(int), np.ones(2 * n), n)
    assert solved(daemon, a + 1e-3 * sp.eye(n), **AMG)["attempts"][0]["operator_complexity"] < 4


@pytest.mark.parametrize("power", [-150, 150])
@pytest.mark.parametrize(
    "fields",
    [
        AMG,
        {"method": "minres"},
        {"method": "bicgstab"},
        {"method": "gmres", "preconditioner": "ilu"},
        {"method": "direct"},
    ],
    ids=str,
)
def test_scale_does_not_matter(daemon, power, fields):
    a, exact = poisson(30, 30), np.arange(900.0) + 1
    x = answer(daemon, send(daemon, 10.0**power * a, 10.0**power * (a @ exact), tolerance=1e-12, **fields))
    np.testing.assert_allclose(x, exact, rtol=1e-7)


@pytest.mark.parametrize("preconditioner", ["auto", "none", "jacobi", "amg", "ilu"])
@pytest.mark.parametrize("method", ["auto", "cg", "minres", "bicgstab", "gmres"])
def test_every_pair_solves_several_columns(daemon, method, preconditioner):
    rng = np.random.default_rng(13)
    a = -diffusion(1 + rng.random((75, 70))) if method in ("cg", "minres") else convection(72, 0.3)
    b = rng.standard_normal((a.shape[0], 3)) * [1, 1e-100, 1e100]
    job = send(daemon, a, b, method=method, preconditioner=preconditioner)
    x, result = answer(daemon, job), job["result"]
    worst = max(residual(a, x[:, k], b[:, k]) for k in range(3))
    assert result["residual"] == pytest.approx(worst, rel=1e-4)
    assert worst <= 1e-8
    assert method in ("auto", result["method"])
    assert preconditioner in ("auto", result["preconditioner"])


@pytest.mark.parametrize("fields", [{}, AMG, {"method": "gmres"}, {"method": "direct"}], ids=str)
def test_many_columns_of_unlike_difficulty(daemon, fields):
    rng = np.random.default_rng(14)
    a, exact = random_spd(900, rng), rng.standard_normal((900, 19))
    exact[:, 3] = 0
    x0 = exact * (np.arange(19) % 5 == 0)
    job = send(daemon, a, a @ exact, x0=daemon.upload(npy(np.asfortranarray(x0))), tolerance=1e-12, **fields)
    np.testing.assert_allclose(answer(daemon, job), exact, atol=1e-9)
    assert np.array_equal(array_of(daemon, job, query="?index=7"), answer(daemon, job)[7])
    assert np.array_equal(
        np.loadtxt(daemon.output(job, "x.csv").splitlines(), delimiter=","), answer(daemon, job)
    )
    assert np.array_equal(
        np.loadtxt(daemon.output(job, "x.mtx").splitlines()[2:]), answer(daemon, job).T.ravel()
    )
    assert refusal(daemon, matrix=[[1]], rhs=[[1, 2]], x0=[[1, 2, 3]])["field"] == "x0"


def test_minres_and_gmres_minimise_the_residual(daemon):
    a, b = poisson(40, 40) - 0.3 * sp.eye(1600), np.random.default_rng(15).standard_normal(1600)
    basis = np.linalg.qr(b[:, None])[0]
    for _ in range(11):
        basis = np.linalg.qr(np.c_[basis, a @ basis[:, -1]])[0]
    best = basis @ np.linalg.lstsq(a @ basis, b, rcond=None)[0]
    for method in ("minres", "gmres"):
        job = send(daemon, a, b, method=method, preconditioner="none", max_iterations=12)
        np.testing.assert_allclose(array_of(daemon, job, query="?partial=1"), best, atol=1e-10)


def test_ilu_is_exact_where_lu_has_no_fill(daemon):
    a = sp.diags([-1.0, 2.5, -1.4], [-1, 0, 1], shape=(300, 300))
    assert solved(daemon, a, method="gmres", preconditioner="ilu")["iterations"] == 1


def test_auto_moves_on_and_says_why(daemon):
    result = solved(daemon, poisson(80, 80) - 0.05 * sp.eye(6400), np.ones(6400))
    assert tried(result) == [("cg", "jacobi", "not_positive_definite"), ("minres", "jacobi", "converged")]
    assert all(attempt["reason"] for attempt in result["attempts"])
    assert sum(attempt["iterations"] for attempt in result["attempts"]) == result["iterations"]
    assert tried(solved(daemon, sp.eye(300, k=1) + sp.eye(300, k=-299))) == [("direct", "none", "converged")]
    easy = daemon.run(matrix={"generate": "banded", "n": 100_000})["result"]
    assert tried(easy) == [("cg", "none", "converged")]


def test_new_values_keep_the_coarsening_when_asked(daemon):
    rng = np.random.default_rng(16)
    order = rng.permutation(250 * 240)
    first, second = (
        diffusion(1 + rng.random((250, 240)))[order][:, order].sorted_indices() for _ in range(2)
    )
    pattern = daemon.upload(npz(first))
    fresh = daemon.run(matrix=pattern)["result"]
    again = daemon.run(matrix=pattern, rhs=2)["result"]
    assert again["peak_device_bytes"] < fresh["peak_device_bytes"] / 2
    matrix = {"pattern": pattern, "data": daemon.upload(npy(second.data))}
    for reuse in (False, True):
        job = daemon.run(matrix=matrix, reuse_preconditioner=reuse)
        assert residual(second, answer(daemon, job), np.ones(len(order))) <= 1e-8
        assert job["result"]["reused_preconditioner"] == reuse
        assert job["result"]["iterations"] < 1.5 * fresh["iterations"]


CUBE = {"matrix": {"generate": "poisson", "shape": [70, 70, 70]}, "method": "direct"}


def test_direct_is_cancelled_with_its_child(start):
    daemon = start()
    job = daemon.submit(**CUBE)
    (worker,) = daemon.workers()
    eventually(lambda: children_of(worker))
    daemon.cancel(job)
    eventually(lambda: not children_of(worker))
    assert daemon.workers() == [worker]


@pytest.mark.skipif(
    "sanitized" in os.environ.get("GPUSOLVE_BUILD", ""), reason="the sanitizer's allocator aborts at a limit"
)
def test_direct_is_held_to_the_memory_limit(start):
    daemon = start("--host-memory-mib", "100")
    assert "LU factors" in failure(daemon.run(**CUBE), "out_of_memory")


def test_a_job_that_outgrows_its_plan_waits_or_falls_back(start):
    grid = {"matrix": {"generate": "poisson", "shape": [400, 400]}}
    daemon = start("--device-memory-mib", "64")
    jobs = [daemon.submit(matrix={"generate": "poisson", "shape": [300, 300 + k]}) for k in range(4)]
    assert {tried(daemon.job(job, wait=200)["result"])[-1] for job in jobs} == {("cg", "amg", "converged")}
    daemon.stop()
    cramped = start("--device-memory-mib", "43").run(**grid, method="cg")["result"]
    assert tried(cramped) == [("cg", "amg", "out_of_memory"), ("cg", "jacobi", "converged")]


@pytest.mark.parametrize("method", ["auto", "direct"])
def test_small_singular_systems_are_solved_or_called_inconsistent(daemon, method):
    rng, verdicts = np.random.default_rng(17), set()
    for _ in range(40):
        n = int(rng.integers(3, 7))
        a = rng.integers(-2, 3, (n, n - 1)) @ (rng.integers(-1, 2, (n - 1, n)) * (rng.random(n) < 0.8))
        if not abs(a).sum(axis=1).all():
            continue
        b = a @ rng.integers(-3, 4, n) + rng.integers(2) * rng.integers(-2, 3, n)
        job = daemon.run(matrix=a.tolist(), rhs=b.tolist(), method=method)
        consistent = np.linalg.matrix_rank(np.c_[a, b]) == np.linalg.matrix_rank(a)
        verdicts.add(consistent)
        if consistent:
            np.testing.assert_allclose(a @ answer(daemon, job), b, atol=1e-6)
        else:
            failure(job, "inconsistent")
    assert len(verdicts) == 2


def test_solvable_systems_that_look_singular(daemon):
    solved(daemon, sp.csr_matrix([[1, -1, 0], [-1.00001, 2.00001, -1], [0, -1, 1]]))
    solved(daemon, diffusion(np.ones((60, 60)), walls=False), x0=1e10)
    n = 8000
    beam, t = poisson(n) @ poisson(n), np.arange(1.0, n + 1)
    job = send(daemon, beam, np.ones(n))
    exact = t * (n + 1 - t) * ((n + 1) ** 2 + t * (n + 1 - t) + 1) / 24
    np.testing.assert_allclose(answer(daemon, job), exact, rtol=1e-2)  # the condition number is 7e14
    assert job["result"]["limited_by"] == "float64"


def test_hopeless_attempts_end_early(daemon):
    floating = diffusion(np.ones((60, 60)), walls=False)
    b = np.repeat([1.0, -1], 3600) + 0.1 * np.cos(np.arange(7200) * np.pi / 2)
    job = send(daemon, sp.block_diag([floating, floating]), b)
    failure(job, "inconsistent")
    assert job["result"]["iterations"] < 3000
    central = sp.diags([-10.0, 10], [-1, 1], shape=(150, 150))
    attempts = solved(daemon, poisson(150, 150) + sp.kronsum(central, central), np.ones(22500))["attempts"]
    assert max(attempt["iterations"] for attempt in attempts if attempt["preconditioner"] == "amg") < 100
