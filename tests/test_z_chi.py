"""The Z-chi problem. R1 to R4 number the reference cases."""

import time

import numpy as np
import pytest

from grids import failure, listed
from harness import eventually
from superconductors import frequencies, solved, z_chi_step
from systems import npy

MU = "0.5/(1 + (y/10)^2)"


def mu(y):
    return 0.5 / (1 + (y / 10) ** 2)


def problem(count=160, points=2001, temperature=0.02):
    return {
        "temperature": temperature,
        "frequencies": count,
        "g": 1 / (1 + (2 * np.pi * np.arange(2 * count + 1) * temperature) ** 2),
        "x": 100 * np.linspace(0, 1, points) ** 2,
    }


@pytest.mark.sanitized
@pytest.mark.parametrize(("count", "points"), [(13, 9), (70, 6), (1, 2), (3, 1)])
def test_r1_one_step_equals_the_triple_loop(daemon, count, points):
    rng, t = np.random.default_rng(count), 0.3
    g, z, chi = rng.random(2 * count + 1), 1 + rng.random(count), np.r_[0, rng.random(points - 1)]
    x, w = np.r_[0, np.cumsum(rng.random(points - 1))], frequencies(t, count)
    mu1, mu2 = rng.random((2, points, points))
    wanted = np.ones(count)
    for n in range(count):
        for m in range(count):
            green = 1 / ((w[m] * z[m]) ** 2 + (x + chi) ** 2)
            integral = sum((x[j] - x[j - 1]) * (green[j] + green[j - 1]) / 2 for j in range(1, points))
            wanted[n] += 2 * t / w[n] * (g[abs(n - m)] - g[n + m + 1]) * w[m] * z[m] * integral
    run = solved(
        daemon, "z_chi", temperature=t, g=g, x=x, mu1=mu1, mu2=mu2, initial_z=z, initial_chi=chi, steps=1
    )
    np.testing.assert_allclose(run["z"], wanted, rtol=1e-13)
    np.testing.assert_allclose(run["chi"], z_chi_step(t, g, x, mu1 - mu2, z, chi)[1], rtol=0, atol=1e-13)
    np.testing.assert_allclose(run["omega"], w, rtol=1e-15)


def test_r2_with_no_repulsion(daemon):
    run = solved(daemon, "z_chi", **problem())
    assert run["z"][[0, 159]] == pytest.approx([1.9833508003, 1.0341671415], rel=1e-9)
    assert not run["chi"].any()


@pytest.mark.parametrize(
    ("tail", "wanted"),
    [(False, [1.7980495442, 0.2841242405, 2.2528277443]), (True, [1.6971525768, 0.4704013214, 5.7648854624])],
)
def test_r3_with_repulsion(daemon, tail, wanted):
    run = solved(daemon, "z_chi", **problem(), mu=MU, tail=tail)
    assert [run.result["z0"], *run["chi"][[200, 1000]]] == pytest.approx(wanted, rel=1e-8)
    assert run.result["iterations"] < 40


def test_r4_is_fock_exchange_at_low_temperature(daemon):
    run = solved(daemon, "z_chi", **problem(temperature=0.002) | {"g": 0}, mu=MU, tail=True)
    x = np.array([1, 25])
    exchange = 2.5 * (2 * np.arctan(x / 10) + np.arctan((100 - x) / 10) - np.arctan((100 + x) / 10))
    assert run["chi"][[200, 1000]] == pytest.approx(exchange, rel=1e-6)


# The sizes reach each driver of a GPU: one kernel for all steps, a graph, and transforms.
@pytest.mark.parametrize(
    ("count", "points", "steps"),
    [
        pytest.param(37, 211, 5, marks=pytest.mark.sanitized),
        pytest.param(9001, 53, 3, marks=pytest.mark.sanitized),
        (37, 211, 1001),
        (160, 2001, 38),
        (61, 3203, 71),
        (9001, 53, 70),
    ],
)
def test_steps_are_plain_iterations(daemon, count, points, steps):
    fields = problem(count, points) | {"mu": f"-{MU}/20"}
    x = fields["x"]
    run = solved(daemon, "z_chi", **fields, steps=steps)
    state, kernel = (np.ones(count), 0 * x), (mu(x[:, None] + x) - mu(x[:, None] - x)) / 20
    for _ in range(steps):
        state = z_chi_step(0.02, fields["g"], x, kernel, *state)
    np.testing.assert_allclose(np.r_[run["z"], run["chi"]], np.concatenate(state), rtol=1e-11, atol=1e-13)
    assert run.result["iterations"] == steps


def test_an_iteration_that_has_not_settled_counts_its_steps_exactly(daemon):
    # With a long memory, each step differs from the last.
    fields = {"temperature": 0.3, "g": [0, 0], "x": [0, 1], "mu1": [[0, 0], [0, -24.0]], "mu2": 0}
    state, kernel = (np.ones(1), np.zeros(2)), np.array(fields["mu1"])
    for _ in range(333):
        last, state = state, z_chi_step(0.3, np.zeros(2), np.array([0.0, 1]), kernel, *state)
    assert abs(last[1][1] - state[1][1]) > 1
    run = solved(daemon, "z_chi", **fields, steps=333)
    assert run["chi"] == pytest.approx(state[1], rel=1e-9)
    assert not run.result["converged"]
    z, chi = (solved(daemon, "z_chi", **fields)[name] for name in ("z", "chi"))
    assert z_chi_step(0.3, np.zeros(2), np.array([0.0, 1]), kernel, z, chi)[1] == pytest.approx(chi, rel=1e-9)


@pytest.mark.parametrize("form", ["f8", "F", "f4", "text"])
def test_matrices_give_what_text_does(daemon, form):
    fields = problem(20, 301)
    x = fields["x"]
    matrices = {"mu1": mu(x[:, None] - x), "mu2": mu(x[:, None] + x)}
    save = {
        "f8": npy,
        "F": lambda a: npy(np.asfortranarray(a)),
        "f4": lambda a: npy(a.astype("f4")),
        "text": lambda a: "\r\n".join(",".join(map(repr, row)) for row in a.tolist()).encode(),
    }[form]
    run = solved(daemon, "z_chi", **fields, **{name: daemon.upload(save(a)) for name, a in matrices.items()})
    np.testing.assert_allclose(
        run["chi"], solved(daemon, "z_chi", **fields, mu=MU)["chi"], atol=1e-7 if form == "f4" else 1e-10
    )


def test_text_is_even_and_has_every_function(daemon):
    fields = problem(8, 30) | {"steps": 1}
    x = fields["x"]

    def of(y):
        return np.where(y < 30, np.exp(-y / 7), np.minimum(0.1, np.tanh(2 / (1 + y)))) + 3

    run = solved(
        daemon, "z_chi", **fields, mu="where(y < 30, exp(-y/7), min(0.1, tanh(2/(1 + y)))) + sqrt(9)"
    )
    given = solved(daemon, "z_chi", **fields, mu1=of(abs(x[:, None] - x)), mu2=of(x[:, None] + x))
    np.testing.assert_allclose(run["chi"], given["chi"], rtol=1e-12, atol=1e-15)
    for constant in ("0.3", 0.3):
        assert not solved(daemon, "z_chi", **fields, mu=constant)["chi"].any()


@pytest.mark.parametrize("unit", [1e-21, 1e9])
def test_any_unit_of_energy(daemon, unit):
    fields = problem(30, 101)
    plain = solved(daemon, "z_chi", **fields, mu=MU)
    run = solved(
        daemon,
        "z_chi",
        **fields | {"temperature": 0.02 * unit, "x": fields["x"] * unit},
        mu=MU.replace("y", f"y/{unit}"),
    )
    np.testing.assert_allclose(np.r_[run["z"], run["chi"] / unit], np.r_[plain["z"], plain["chi"]], rtol=1e-8)


def test_memory_is_one_matrix(daemon):
    result = solved(daemon, "z_chi", **problem(3000, 1500), mu=MU, steps=1).result
    assert result["peak_device_bytes"] < 8 * (1500**2 + 50 * (3000 + 1500))


@pytest.mark.long
def test_fifty_thousand_points(daemon, device):
    if device == "cpu":
        pytest.skip("the matrix takes 20 GB")
    run = solved(daemon, "z_chi", **problem(50000, 50000), mu=MU)
    coarse = solved(daemon, "z_chi", **problem(50000, 5000), mu=MU)
    assert run.result["peak_device_bytes"] < 8.01 * 50000**2
    assert [run["z"][0], run["chi"][-1]] == pytest.approx([coarse["z"][0], coarse["chi"][-1]], rel=1e-5)


def test_a_long_run_can_be_cancelled(daemon):
    job = daemon.submit(kind="eliashberg", mode="z_chi", **listed(problem(300, 500)), mu=MU, steps=10**11)
    eventually(lambda: daemon.job(job)["progress"].get("iterations"))
    began = time.monotonic()
    daemon.cancel(job)
    assert daemon.job(job, wait=30)["status"] == "cancelled"
    assert time.monotonic() - began < 5


@pytest.mark.parametrize(
    ("change", "field", "word"),
    [
        ({"x": [1, 2]}, "x", "start at 0"),
        ({"x": [0, 2, 1]}, "x", "x[2]"),
        ({"x": [0, "NaN"]}, "x", "finite"),
        ({"x": None}, "x", "required"),
        ({"frequencies": 3}, "g", "need 6"),
        ({"mu1": [[1, 2], [3, 4]]}, "mu2", "required"),
        ({"mu1": [[1, 2, 3]], "mu2": 0}, "mu1", "2 x 2"),
        ({"mu1": 0, "mu2": [[1, 2], ["NaN", 4]]}, "mu2", "[1][0]"),
        ({"mu": "1/y"}, "mu", "y = 0"),
        ({"mu": "1/(1 + x)"}, "mu", '"x"'),
        ({"mu": [[1]]}, "mu", "mu1"),
        ({"initial_z": [1, 1, 1]}, "initial_z", "length 2"),
        ({"cutoff_mev": 100}, "cutoff_mev", "gap and tc"),
    ],
)
def test_mistakes_are_named(daemon, change, field, word):
    error = failure(
        daemon, "eliashberg", **{"mode": "z_chi", "temperature": 1, "g": [4, 3, 2, 1], "x": [0, 1]} | change
    )
    assert error["field"] == field
    assert word in error["detail"]


def test_a_missed_tolerance_fails(daemon):
    assert (
        failure(daemon, "eliashberg", mode="z_chi", **problem(20, 50), mu=MU, max_iterations=3)["code"]
        == "not_converged"
    )
    assert (
        failure(daemon, "eliashberg", mode="z_chi", **problem(20, 50), initial_z=0, steps=2)["code"]
        == "diverged"
    )
