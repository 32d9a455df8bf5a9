"""Success means that x itself is right, and `inconsistent` that there is no x."""

import numpy as np
import pytest
import scipy.sparse as sp
import skfem
from skfem.models.general import divergence
from skfem.models.poisson import vector_laplace

from hard_systems import FAMILIES, between_plates, error, exact_solution, random_system, two_layers
from systems import (
    answer,
    array_of,
    convection,
    diffusion,
    failure,
    laplacian,
    npy,
    poisson,
    read_mtx,
    residual,
    send,
)


def assert_within_estimate(daemon, job, exact, note=None):
    result = job["result"]
    assert error(answer(daemon, job), exact) <= result["error_estimate"] + 1e-14, (note, result)
    assert result["error_estimate"] <= (1e-2 if result["limited_by"] else 1e-6), (note, result)


@pytest.mark.parametrize(
    "side", [pytest.param(20, marks=pytest.mark.sanitized), 200, pytest.param(1000, marks=pytest.mark.long)]
)
def test_a_region_between_insulating_layers(daemon, side):
    job = send(daemon, *two_layers(side, 1e10))
    middle = answer(daemon, job).reshape(side, side)[2 * side // 5 : 3 * side // 5]
    assert abs(middle - 0.5).max() <= job["result"]["error_estimate"] < 1e-3


@pytest.mark.parametrize("contrast", [1e15, 1e17, 1e30])
def test_layers_that_float64_cannot_hold_are_refused(daemon, contrast):
    job = send(daemon, *two_layers(20, contrast))
    failure(job, "ill_conditioned")
    assert job["result"]["error_estimate"] is None


@pytest.mark.parametrize("method", ["auto", "direct"])
def test_a_link_below_rounding_is_not_taken_for_none(daemon, method):
    a = laplacian(np.arange(5), np.arange(1, 6), [0.3, 0.7, 1e-20, 0.9, 1.1], 6) + sp.diags(np.eye(6)[0])
    failure(send(daemon, a, np.eye(6)[0], method=method), "ill_conditioned")


def test_a_mesh_between_insulating_layers(daemon):
    side = 41
    y, x = np.divmod(np.arange(side * side), side)
    corner = np.flatnonzero((x < side - 1) & (y < side - 1))
    cells = np.r_[corner[:, None] + [0, 1, side + 1], corner[:, None] + [0, side + 1, side]]
    conductivity = np.where(y[cells[:, 0]] // 8 % 2, 1e-10, 1)
    job = daemon.run(
        kind="mesh",
        mesh={"points": np.c_[x, y].tolist(), "cells": cells.tolist()},
        conductivity=conductivity.tolist(),
        fixed={"nodes": np.flatnonzero(y % 40 == 0).tolist(), "values": [0] * side + [1] * side},
    )
    assert abs(array_of(daemon, job, "values")[y == 20] - 0.5).max() <= job["result"]["error_estimate"] < 1e-3


def random_choice(rng, a):
    """A method and a preconditioner that the matrix admits."""
    symmetric = ["cg", "minres"] if abs(a - a.T).max() <= 1e-14 * abs(a).max() else []
    method = str(rng.choice([*symmetric, "bicgstab", "gmres", "direct"]))
    preconditioners = ["none"] if method == "direct" else ["auto", "none", "jacobi", "amg", "ilu"]
    return {"method": method, "preconditioner": str(rng.choice(preconditioners)), "max_iterations": 400}


@pytest.mark.parametrize(
    ("sizes", "count"),
    [([12, 80, 500], 7), pytest.param([2000, 7000, 25_000], 6, marks=pytest.mark.long)],
    ids=str,
)
@pytest.mark.parametrize("family", FAMILIES)
def test_no_random_system_succeeds_wrongly(daemon, family, sizes, count):
    rng, solved = np.random.default_rng([FAMILIES.index(family), count]), 0
    for case in range(count):
        a, b = random_system(rng, family, rng.choice(sizes), 10 ** (12 - 10 * rng.random() ** 2))
        exact = exact_solution(a, b)
        for fields in ({}, random_choice(rng, a)):
            job = send(daemon, a, b, **fields)
            if job["status"] == "succeeded":
                assert_within_estimate(daemon, job, exact, (case, fields))
                solved += not fields
            else:
                assert job["error"]["code"] != "inconsistent"
                assert fields or job["error"]["code"] == "ill_conditioned", job["error"]
    assert solved >= count - 1


@pytest.mark.parametrize("name", ["bcsstk03.mtx", "fs_183_1.mtx", "hangGlider_2.mtx.gz"])
def test_public_matrices_whose_residual_hides_the_error(daemon, data, name):
    a = read_mtx(data / "matrices" / name)
    b = a @ np.ones(a.shape[0])
    assert_within_estimate(daemon, send(daemon, a, b), exact_solution(a, b))


@pytest.mark.parametrize(
    ("fields", "goal"), [({"tolerance": 1e-3}, 1e-2), ({"absolute_tolerance": 1e-5}, 1e-4)]
)
def test_a_loose_tolerance_still_bounds_the_error(daemon, fields, goal):
    a, b = two_layers(40, 1e8)
    job = send(daemon, a, b, **fields)
    assert error(answer(daemon, job), exact_solution(a, b)) <= job["result"]["error_estimate"] <= goal


def test_each_of_several_columns_is_checked(daemon):
    rng = np.random.default_rng(1)
    a, plates = two_layers(30, 1e9)
    b = np.c_[plates, 0 * plates, a @ rng.standard_normal((900, 7)), np.ones(900), -plates]
    job = send(daemon, a, b)
    for x, column in zip(answer(daemon, job).T, b.T, strict=True):
        assert abs(x - exact_solution(a, column)).max() <= job["result"]["error_estimate"] * abs(x).max()


def test_the_check_is_free_or_kept_with_the_matrix(daemon):
    a, b = between_plates(1 + np.random.default_rng(2).random((150, 151)))
    first, again = send(daemon, a, b), send(daemon, a, b)
    assert 0 < first["result"]["check_iterations"] < first["result"]["iterations"] / 2
    assert again["result"]["check_iterations"] == 0
    assert np.array_equal(answer(daemon, first), answer(daemon, again))
    # As a mesh generator leaves where four points lie nearly on a circle.
    stray = laplacian([400], [552], [-1e-9], len(b))
    for matrix, rhs in ((a + stray, np.ones(len(b))), (a + sp.eye(len(b)), b)):
        assert send(daemon, matrix, rhs)["result"]["check_iterations"] == 0


@pytest.mark.parametrize("fields", [{}, {"tolerance": 1e-6}, {"method": "gmres"}], ids=str)
def test_a_warm_start_follows_a_slow_rise(daemon, fields):
    a = sp.eye(900) + 5 * diffusion(np.ones((30, 30)), walls=False)
    u = np.full(900, 293.15)
    for _ in range(4):
        u = answer(daemon, send(daemon, a, u + 2.5e-6, x0=daemon.upload(npy(u)), **fields))
    np.testing.assert_allclose(u - 293.15, 1e-5, rtol=0.02)


def test_a_guess_that_is_exact_to_rounding_takes_no_iterations(daemon):
    a, b = between_plates(1 + np.random.default_rng(3).random((20, 20)))
    exact = exact_solution(a, b)
    job = send(daemon, a, b, x0=daemon.upload(npy(exact)))
    assert (job["result"]["iterations"], np.array_equal(answer(daemon, job), exact)) == (0, True)


def assert_right_or_ill_conditioned(daemon, a, x):
    job = send(daemon, a, a @ x)
    if job["status"] != "succeeded":
        failure(job, "ill_conditioned")
    else:
        assert error(array_of(daemon, job), x) <= 1e-2, job["result"]


@pytest.mark.parametrize("n", [30, 70, 500, 2000])
@pytest.mark.parametrize("bands", [[1, -2], [1, 3, -1], [0.3, 1, 0.2, 0.7]], ids=str)
def test_ill_posed_toeplitz_matrices_are_not_inconsistent(daemon, n, bands):
    a = sp.diags([float(band) for band in bands], range(len(bands)), shape=(n, n))
    assert_right_or_ill_conditioned(daemon, a, np.random.default_rng(4).standard_normal(n))
    assert_right_or_ill_conditioned(daemon, a.T, np.ones(n))


@pytest.mark.long
def test_a_long_beam_is_not_inconsistent(daemon):
    a = poisson(30_001) @ poisson(30_001)
    for x in (np.ones(30_001), np.random.default_rng(5).standard_normal(30_001)):
        assert_right_or_ill_conditioned(daemon, a, x)


def test_singular_patterns_are_solved_or_proved_inconsistent(daemon):
    rng = np.random.default_rng(6)
    for n in (8, 30, 30, 100, 100, 300):
        a = sp.csr_matrix(1.0 * (rng.random((n, n)) < 2 / n))
        b = a @ rng.standard_normal(n)
        job = send(daemon, a, b)
        assert residual(a, answer(daemon, job), b) <= 1e-8
        assert job["result"]["singular"] == (np.linalg.matrix_rank(a.toarray()) < n)
        # With no empty row, the proof has to come from a null vector.
        filled = a + sp.diags(1.0 * (a.getnnz(axis=1) == 0))
        filled = sp.vstack([filled[:-1], filled[0] + filled[1]])
        failure(send(daemon, filled, rng.standard_normal(n)), "inconsistent")


@pytest.mark.parametrize(
    "fields", [{}, {"preconditioner": "amg"}, {"preconditioner": "ilu"}, {"method": "direct"}], ids=str
)
def test_an_empty_row_is_consistent_with_zero(daemon, fields):
    a = sp.block_diag([poisson(25, 25), sp.csr_matrix((1, 1)), convection(5, 1)])
    exact = np.cos(np.arange(651.0)) * (np.arange(651) != 625)
    job = send(daemon, a, a @ exact, **fields)
    np.testing.assert_allclose(answer(daemon, job), exact, atol=1e-6)
    assert job["result"]["singular"]
    assert "row 625" in failure(send(daemon, a, np.ones(651), **fields), "inconsistent")


def test_an_empty_row_leaves_its_unknown_to_the_others(daemon):
    assert answer(daemon, daemon.run(matrix=[[0, 2], [0, 0]], rhs=[6, 0])) == pytest.approx([0, 3])
    assert list(answer(daemon, daemon.run(matrix=[[0, 0], [0, 0]], rhs=0))) == [0, 0]


def singular_matrices(rng):
    """Each with a vector that is far from its range."""
    floating, scale = diffusion(0.1 + rng.random((20, 20)), walls=False), 1 + rng.random(400)
    yield "floating", floating, np.ones(400)
    yield "two parts", sp.block_diag([floating, 3 * floating]), np.repeat([1.0, -1], 400)
    yield "scaled", sp.diags(scale) @ floating @ sp.diags(scale), 1 / scale
    yield "not symmetric", sp.diags(scale) @ floating @ sp.diags(scale[::-1]), 1 / scale


@pytest.mark.sanitized
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_matrix_is_singular_to_the_precision_that_it_came_in(daemon, dtype):
    rng = np.random.default_rng(7)
    for name, a, outside in singular_matrices(rng):
        b = a @ rng.standard_normal(a.shape[0])
        job = send(daemon, a.astype(dtype), b.astype(dtype))
        x = answer(daemon, job)
        assert (residual(a, x, b) <= 1e-6, abs(x).max() < 100, job["result"]["singular"]) == (True,) * 3, name
        failure(send(daemon, a.astype(dtype), (b + outside).astype(dtype)), "inconsistent")


def test_a_float32_part_that_only_rounding_ties_down_is_singular(daemon):
    weight = np.float32(0.3)
    part = np.array([[np.nextafter(weight, 1), -weight], [-weight, np.nextafter(weight, 1)]], np.float32)
    failure(send(daemon, sp.block_diag([part, poisson(2)], dtype=np.float32), np.ones(4)), "inconsistent")


@pytest.mark.sanitized
@pytest.mark.parametrize("viscosity", [1, 1e13])
def test_enclosed_flow_leaves_the_mean_pressure_open(daemon, viscosity):
    velocity = skfem.Basis(skfem.MeshTri().refined(2), skfem.ElementVector(skfem.ElementTriP2()))
    free = velocity.complement_dofs(velocity.get_dofs())
    stiffness = vector_laplace.assemble(velocity)[free][:, free]
    coupling = divergence.assemble(velocity, velocity.with_element(skfem.ElementTriP1()))[:, free]
    a = sp.bmat([[viscosity * stiffness, coupling.T], [coupling, None]])
    pressure = np.cos(np.arange(coupling.shape[0]))
    b = np.r_[coupling.T @ pressure, 0 * pressure]
    job = send(daemon, a, b)
    assert np.ptp(answer(daemon, job)[len(free) :] - pressure) < 1e-5
    assert job["result"]["singular"]
    failure(send(daemon, a, b + np.r_[0 * free, 1 + 0 * pressure]), "inconsistent")


def test_a_large_singular_system_needs_no_factors(daemon):
    part = diffusion(np.ones((110, 110)), walls=False)
    a = sp.block_diag([part, 0.1 * part, poisson(10)])
    b = a @ np.cos(np.arange(a.shape[0]))
    job = send(daemon, a, b)
    assert residual(a, answer(daemon, job), b) <= 1e-8
    assert (job["result"]["preconditioner"], job["result"]["singular"]) == ("amg", True)


def test_ilu_of_a_dense_matrix_heeds_its_timeout(start):
    """The factorisation takes 2e10 steps. The bound is wide, and only tells a poll from none."""
    daemon = start()
    a = np.random.default_rng(8).integers(1, 100, (4000, 4000), dtype=np.int8)
    matrix, workers = daemon.upload(npy(a)), daemon.workers()
    daemon.run(matrix=matrix, preconditioner="none", max_iterations=1)
    job = daemon.run(matrix=matrix, preconditioner="ilu", timeout_s=1)
    failure(job, "timeout")
    assert job["timing"]["setup_s"] < 8
    assert daemon.workers() == workers
