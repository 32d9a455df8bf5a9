"""The gap and Tc. R5 to R19 number the reference cases, from closed forms and from other programs."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from grids import failure
from superconductors import KELVIN, einstein, flat_eigenvalue, flat_step, solved
from systems import npy


@pytest.fixture(scope="module")
def file(daemon, data):
    return lambda name: daemon.upload((data / "eliashberg" / name).read_bytes())


@pytest.fixture(scope="module")
def niobium(file):
    return {"a2f": file("Nb.a2F.gz"), "a2f_column": 16, "cutoff_mev": 500}


@pytest.fixture(scope="module")
def lead(file):
    return {"a2f": file("Pb_elk.ALPHA2F.OUT"), "a2f_unit": "Ha", "cutoff_mev": 100}


def tc(daemon, **fields):
    return solved(daemon, "tc", **fields).result["tc_k"]


def entries(run, *keys):
    return [run.result[key] for key in keys]


def test_r5_the_strong_coupling_limit(daemon):
    found = tc(daemon, a2f=einstein(1, 1e6), mu_star=0, frequencies=400, z_sum="closed")
    assert found * KELVIN / 1000 == approx(0.182726, rel=1e-5)


def test_r6_the_bcs_limit(daemon):
    fields = {"a2f": einstein(20, 0.2), "mu_star": 0, "cutoff_mev": 200}
    critical = tc(daemon, **fields)
    gap = solved(daemon, "gap", **fields, temperature_k=critical / 8).result["delta0_mev"]
    assert 2 * gap / (critical * KELVIN) == approx(3.5283, rel=5e-4)


@pytest.mark.sanitized
def test_r7_an_einstein_mode(daemon):
    fields = {"a2f": einstein(20, 1), "cutoff_mev": 300}
    assert tc(daemon, **fields, mu_star=[0, 0.1]) == approx([26.729520, 18.855122], rel=1e-6)
    assert tc(daemon, **fields, mu_star=0.1, mu_star_frequency_mev=20, z_sum="closed") == approx(
        16.746349, rel=1e-6
    )


def test_r8_r9_magnesium_diboride(daemon, file):
    fields = {"a2f": file("MgB2_epw.a2f"), "a2f_column": 2, "mu_star": 0.16, "cutoff_mev": 500}
    run = solved(daemon, "gap", **fields, temperature_k=25)
    assert entries(run, "lambda", "tc_mcmillan_k", "frequencies") == approx(
        [0.9397306, 31.8563, 37], rel=1e-5
    )
    assert entries(run, "z0", "delta0_mev") == approx([1.89956, 6.1775], rel=3e-3)
    assert entries(run, "z0", "delta0_mev") == approx([1.8994824, 6.187851], rel=1e-6)
    assert run.result["gap_edge_mev"] == approx(6.276, rel=3e-3)
    assert run.result["lambda_in_file"] == 0.9397306
    assert tc(daemon, **fields) == approx(41.371325, rel=1e-6)


def test_r10_lead(daemon, lead):
    run = solved(daemon, "tc", **lead, mu_star=[0.15, 0.1])
    assert entries(run, "lambda", "omega_log_mev", "omega_2_mev") == approx(
        [1.300392, 5.368953, 6.031499], rel=1e-6
    )
    assert [run.result["tc_allen_dynes_k"][0], run.result["tc_k"][1]] == approx(
        [5.458025, 7.194255], rel=1e-6
    )
    run = solved(daemon, "gap", **lead, mu_star=0.1, temperature_k=1)
    assert entries(run, "z0", "delta0_mev") == approx([2.2021507, 1.311336], rel=1e-6)
    assert run.result["gap_edge_mev"] == approx(1.344872, rel=1e-4)
    assert np.interp(1.344872, run["real_omega"], run["delta_real"]) == approx(1.344872, rel=1e-3)


def test_the_gap_converges_up_to_tc_and_closes_there(daemon, lead):
    assert solved(daemon, "gap", **lead, temperature_k=7.19).result["iterations"] < 100
    below = 10.0 ** -np.arange(3, 9)
    result = solved(
        daemon, "gap", **lead, temperature_k=tc(daemon, **lead, tolerance=1e-14) * np.r_[1 - below, 1 + 1e-8]
    ).result
    # Ginzburg and Landau: the square of the gap is linear in T.
    assert np.square(result["delta0_mev"][:-1]) / below == approx(
        result["delta0_mev"][1] ** 2 / below[1], rel=2e-3
    )
    assert (result["delta0_mev"][-1], result["superconducting"]) == (0, [True] * 6 + [False])
    assert result["iterations"] < 100


def test_r11_niobium(daemon, niobium):
    assert tc(daemon, **niobium, mu_star=0.2) == approx(8.777705, rel=1e-6)
    run = solved(daemon, "gap", **niobium, mu_star=0.2, temperature_k=4)
    assert entries(run, "z0", "delta0_mev") == approx([1.9112834, 1.4038069], rel=1e-6)
    # Undamped, this one flips its sign for ever.
    run = solved(daemon, "gap", **niobium | {"cutoff_mev": 7000}, mu_star=0.3, temperature_k=4)
    assert run.result["delta0_mev"] == approx(1.544739, rel=1e-6)


def test_r12_r13_a_variable_density_of_states(daemon, niobium, file):
    fields = niobium | {"mu_star": 0.2, "dos": file("Nb_window.dos")}
    assert tc(daemon, **fields) == approx(8.728196, rel=1e-6)
    run = solved(daemon, "gap", **fields, temperature_k=4)
    assert entries(run, "z0", "chi0_mev", "phi0_mev", "chemical_potential_mev") == approx(
        [1.9114482, 12.882394, 2.6679241, 9.244516], rel=1e-6
    )
    assert tc(daemon, **fields, filling_tail="exact") == approx(8.742782, rel=1e-6)
    assert tc(daemon, **fields, chemical_potential="fixed") == approx(8.951977, rel=1e-6)


@pytest.mark.parametrize("row", ["R14", "R14 as a number", "R15", "R15 as rows"])
def test_r14_r15_a_static_interaction(daemon, niobium, data, file, row):
    energy, density = np.loadtxt(data / "eliashberg" / "Nb_window.dos").T
    fermi_dos, inner = density[energy == 0][0] / 1000, 1.0 * (abs(energy) <= 0.5)
    w = (
        0.4 + 0 * np.outer(inner, inner)
        if "14" in row
        else np.choose((inner[:, None] + inner).astype(int), [0.3, 0.2, 0.4])
    ) / fermi_dos
    coulomb = w[0, 0] if "number" in row else daemon.upload(npy(w))
    if "rows" in row:
        lines = (
            f"{e + 3:.4f} {f + 3:.4f} {w[i, j] / 1000}"
            for i, e in enumerate(energy)
            for j, f in enumerate(energy)
        )
        coulomb = daemon.upload("\n".join(["# E (eV)  E' (eV)  W (eV)  EFermi = 3.0 eV", *lines]).encode())
    fields = niobium | {"dos": file("Nb_window.dos"), "coulomb": coulomb}
    found = [
        tc(daemon, **fields),
        *entries(solved(daemon, "gap", **fields, temperature_k=4), "phi0_mev", "phi_coulomb_mev"),
    ]
    assert found == approx(
        [7.3658, 2.1597, -0.63236] if "14" in row else [6.5916, 1.8511, -0.61650], rel=3e-4
    )


def test_r16_r17_doped_molybdenum_disulphide(daemon, file):
    fields = {"a2f": file("MoS2_x016.a2f.txt"), "a2f_unit": "meV", "mu_star": 0.13}
    omega_2 = solved(daemon, "tc", **fields).result["omega_2_mev"]
    fields |= {"mu_star_frequency_mev": omega_2, "cutoff_mev": 20 * omega_2}
    run = solved(daemon, "tc", **fields, z_sum="closed")
    assert entries(run, "tc_mcmillan_k", "tc_allen_dynes_k", "tc_k") == approx(
        [18.924, 20.924, 20.040], rel=1e-4
    )
    assert tc(daemon, **fields, dos=file("MoS2_x016.dos"), dos_unit="eV", electrons=0.16) == approx(
        21.531, rel=1e-4
    )


def test_r18_calcium_hydride(daemon, file):
    fields = {"a2f": file("CaH6_150GPa.csv"), "a2f_column": 3, "mu_star": 0.1}
    assert tc(daemon, **fields, frequencies=25, z_sum="closed") == approx(231.303, rel=1e-4)
    assert tc(daemon, **fields, cutoff_mev=2000) == approx(230.89700, rel=1e-6)


def test_r19_the_files_of_quantum_espresso(daemon, file):
    result = solved(daemon, "tc", a2f=file("Al_matdyn.a2F.dos5")).result
    assert [result["lambda"], result["lambda_in_file"]] == approx([0.368593, 0.368595], rel=2e-6)
    assert "negative" in result["warnings"][0]
    run = solved(daemon, "tc", a2f=file("Al_tetra.a2F.dat"), cutoff_mev=300)
    assert entries(run, "lambda", "omega_log_mev", "tc_k") == approx(
        [0.396213, 1.949972e-3 * 13605.693123, 1.800089], rel=2e-6
    )
    run = solved(daemon, "tc", a2f=file("Pb_lambdax.alpha2F.dat"), a2f_column=3)
    assert entries(run, "lambda", "omega_log_mev", "tc_mcmillan_k") == approx(
        [1.045582, 99.192 * KELVIN, 7.384], rel=1e-4
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_materials_solve_their_equations(daemon, seed):
    rng = np.random.default_rng(seed)
    a2f = einstein(10 ** rng.uniform(0.5, 2, 3), rng.dirichlet([1, 1, 1]) * 10 ** rng.uniform(-0.2, 1.3))
    mu_star = rng.uniform(0, 0.4)
    fields = {"a2f": a2f, "mu_star": mu_star}
    found = solved(daemon, "tc", **fields).result
    assert flat_eigenvalue(a2f, mu_star, found["tc_k"] * KELVIN, found["frequencies"]) == approx(1, abs=2e-3)
    kelvins = found["tc_k"] * np.array([0.9, 0.05, 0.5, 1.2, 0.99])
    run = solved(daemon, "gap", **fields, temperature_k=kelvins)
    assert run.result["superconducting"] == [True, True, True, False, True]
    for kelvin, count, z, delta in zip(
        kelvins, run.result["frequencies"], run["z"], run["delta"], strict=True
    ):
        assert np.isnan(z[count:]).all()
        new_z, new_delta = flat_step(a2f, mu_star, kelvin * KELVIN, delta[:count])
        np.testing.assert_allclose(
            np.r_[new_z, new_delta], np.r_[z[:count], delta[:count]], rtol=1e-9, atol=1e-9 * delta[0]
        )
    assert run.result["eigenvalue"][3] == approx(
        flat_eigenvalue(a2f, mu_star, kelvins[3] * KELVIN, run.result["frequencies"][3]), rel=1e-9
    )
    assert run.result["iterations"] < 100


def test_a_list_gives_what_single_jobs_do(daemon):
    fields, kelvins = {"a2f": einstein(20, 1), "cutoff_mev": 300}, [12, 0.05, 30, 3, 3.1]
    run = solved(daemon, "gap", **fields, temperature_k=kelvins)
    singles = [
        entries(
            solved(daemon, "gap", **fields, temperature_k=t),
            "temperature_k",
            "delta0_mev",
            "z0",
            "eigenvalue",
        )
        for t in kelvins
    ]
    assert run.result["curve_columns"] == ["temperature_k", "delta0_mev", "gap_edge_mev", "z0", "eigenvalue"]
    table = np.loadtxt(daemon.output(run.job, "curve.csv").decode().splitlines(), delimiter=",")
    np.testing.assert_allclose(table[:, [0, 1, 3, 4]], singles, rtol=1e-8)
    assert table[1, 2] == approx(table[3, 2], rel=1e-3)  # the edge, far below Tc
    np.testing.assert_allclose(
        solved(daemon, "tc", **fields, temperature_k=kelvins)["curve"], table[:, [0, 4]], rtol=1e-9
    )


@pytest.mark.parametrize("coupling", [0, 0.1])
def test_a_material_that_does_not_superconduct(daemon, coupling):
    fields = {"a2f": einstein(20, coupling), "mu_star": 0.3}
    run = solved(daemon, "tc", **fields)
    assert entries(run, "tc_k", "superconducting", "tc_mcmillan_k", "lowest_temperature_k") == [
        0,
        False,
        0,
        approx(0.01),
    ]
    run = solved(daemon, "gap", **fields, temperature_k=1)
    assert entries(run, "delta0_mev", "gap_edge_mev", "superconducting") == [0, 0, False]
    assert run.result["z0"] == approx(1 + coupling, rel=1e-3)


@pytest.mark.sanitized
@pytest.mark.parametrize("coulomb", [False, True])
def test_a_wide_flat_band_is_a_constant_one(daemon, coulomb):
    """Three points are refined to a grid. The band's edges turn a bare interaction into mu*."""
    fields = {
        "a2f": einstein(20, 1),
        "cutoff_mev": 200,
        "temperature_k": 200 / (2 * np.pi * KELVIN) / np.array([40, 26]),
    }
    band = {"dos": [[-100, 0, 100], [2, 2, 2]], "dos_unit": "eV"}
    mu_star = 1 / (1 / 0.4 + np.log(1e5 / 200))
    run = solved(daemon, "gap", **fields, **band, **{"coulomb": 200} if coulomb else {"mu_star": mu_star})
    flat = solved(daemon, "gap", **fields, mu_star=mu_star)
    assert run.result["delta0_mev"] == approx(flat.result["delta0_mev"], rel=2e-3)
    assert run.result["chi0_mev"] == approx([0, 0], abs=1e-2)


def test_a_coarse_file_gives_what_a_fine_grid_does(daemon, niobium, data, file):
    energy, density, _ = np.loadtxt(data / "eliashberg" / "Nb.dos").T
    fine = np.arange(-2000, 2000.1, 0.5)
    table = np.c_[fine, np.interp(fine, 1000 * (energy - 17.85), density) / 2000]
    fields = niobium | {"mu_star": 0.2, "temperature_k": [4, 8], "chemical_potential": "fixed"}
    run = solved(daemon, "gap", **fields, dos=file("Nb.dos"), dos_window_mev=2000)
    exact = solved(daemon, "gap", **fields, dos=daemon.upload(npy(table)), dos_unit="meV")
    assert exact.result["energies"] == [len(fine)] * 2
    assert run.result["eigenvalue"] == approx(exact.result["eigenvalue"], rel=1e-4)
    assert entries(run, "dos_spins", "dos_window_mev") == [2, approx([-2000, 2000])]
    assert run.result["fermi_dos_per_ev"] == approx([0.7441] * 2, rel=1e-3)
    assert 8 < tc(daemon, **niobium, mu_star=0.2, dos=file("Nb.dos")) < 9.5
    cold = solved(daemon, "gap", **fields | {"temperature_k": [0.1, 0.8]}, dos=file("Nb.dos")).result
    assert cold["delta0_mev"][0] == approx(cold["delta0_mev"][1], rel=1e-3)


def test_an_edge_is_given_only_with_an_honest_spread(daemon, file, lead):
    """The references are from the real-axis equations of Marsiglio, Schossmann and Carbotte."""
    critical = tc(daemon, **lead | {"cutoff_mev": None})
    result = solved(
        daemon, "gap", **lead | {"cutoff_mev": None}, temperature_k=critical * np.array([0.9, 0.99])
    ).result
    assert (abs(np.subtract(result["gap_edge_mev"], [0.719, 0.2330])) < result["gap_edge_spread_mev"]).all()
    hot = solved(daemon, "gap", a2f=file("CaH6_150GPa.csv"), a2f_column=3, temperature_k=208.39)
    assert hot.result["gap_edge_mev"] is None


@pytest.mark.parametrize("fermi", [12005.85, 12010])
def test_a_fermi_energy_at_the_foot_of_a_band_gives_no_false_tc(daemon, niobium, file, fermi):
    fields = niobium | {"dos": file("Nb.dos"), "fermi_energy_mev": fermi, "cutoff_mev": None}
    job = daemon.run(kind="eliashberg", mode="tc", **fields)
    assert (job["error"] or {}).get("code") == "not_converged" or "Z reaches" in job["result"]["warnings"][0]


def test_every_result_states_its_conventions(daemon):
    result = solved(daemon, "tc", a2f=einstein(20, 1)).result
    assert [result[key] for key in ("cutoff_mev", "mu_star", "mu_star_convention", "z_sum")] == [
        200,
        0.1,
        "given at the cutoff",
        "cut",
    ]
    assert "meV" in result["units"]
    result = solved(daemon, "tc", a2f=einstein(20, 1), mu_star=0.3, mu_star_frequency_mev=1e4).result
    assert result["mu_star_in_formulas"] == approx(1 / (1 / 0.3 + np.log(500)))
    assert "10000 meV" in result["mu_star_convention"]


DOS = {"dos": [[-1, 1], [0, 1], [1, 1], [2, 0]], "dos_unit": "eV"}


@pytest.mark.parametrize(
    ("change", "field", "word"),
    [
        ({"mode": None}, "mode", "required"),
        ({"a2f": None}, "a2f", "required"),
        ({"a2f": {"einstein": 20}}, "a2f.lambda", "required"),
        ({"a2f": einstein(-20, 1)}, "a2f.einstein", "above 0"),
        ({"a2f": [[1, 0], [2, 0]], "a2f_unit": "meV"}, "a2f", "positive"),
        ({"mode": "gap"}, "temperature_k", "required"),
        ({"temperature": 4}, "temperature", "temperature_k"),
        ({"temperature_k": [4, 0]}, "temperature_k", "not 0"),
        ({"temperature_k": 1e-5}, "temperature_k", "limit"),
        ({"temperature_k": [1, 2], "mu_star": [0, 0.1]}, "mu_star", "sweep"),
        ({"mu_star": -0.1}, "mu_star", "from 0"),
        ({"mu_star": 0.3, "mu_star_frequency_mev": 20, "cutoff_mev": 7000}, "mu_star", "infinite"),
        ({"steps": 3}, "steps", "z_chi"),
        ({"coulomb": 100}, "coulomb", "dos"),
        (DOS | {"dos_unit": None}, "dos_unit", "required"),
        (DOS | {"coulomb": 100, "mu_star": 0.1}, "mu_star", "coulomb"),
        (DOS | {"coulomb": [[1, 2], [2, 1]]}, "coulomb", "4 x 4"),
        (DOS | {"fermi_energy_mev": 5000}, "fermi_energy_mev", "no states"),
        (DOS | {"electrons": 9}, "electrons", "hold 5"),
    ],
)
def test_mistakes_are_named(daemon, change, field, word):
    error = failure(daemon, "eliashberg", **{"mode": "tc", "a2f": einstein(20, 1)} | change)
    assert error["field"] == field
    assert word in error["detail"]
