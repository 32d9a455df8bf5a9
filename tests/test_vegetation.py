"""The presets, against exact answers and the statistics of their patterns."""

import numpy as np
import pytest
from scipy import ndimage

from grids import GRAY_SCOTT, Run, assert_near, centres, failure

STILL = {"plant_diffusion": 0, "soil_water_diffusion": 0, "surface_water_diffusion": 0}


def grow(daemon, **fields):
    return Run(daemon, "vegetation", **fields)


@pytest.fixture
def gpu(daemon):
    if daemon.device == "cpu":
        pytest.skip("too long a run for a CPU")
    return daemon


def rietkerk_state(rain):
    biomass = 40 * (rain - 1)
    return {
        "biomass": biomass,
        "soil_water": 5,
        "surface_water": rain / (0.2 * (biomass + 1) / (biomass + 5)),
    }


def growth_of_longest_wave(run):
    first, last = abs(np.fft.rfft(run["biomass-snapshots"][:, 0])[:, 1])
    return np.log(last / first) / np.diff(run["snapshot-times"])[0]


def wavelength(field, spacing):
    """Of the ring of wavenumbers with the most power."""
    power = abs(np.fft.fft2(field - field.mean())) ** 2
    rings = np.rint(np.hypot(*np.meshgrid(*[np.fft.fftfreq(len(field)) * len(field)] * 2))).astype(int)
    return len(field) * spacing / np.bincount(rings.ravel(), power.ravel()).argmax()


def bands_and_speed(run, spacing):
    """From the last two snapshots, which are less than half a band apart."""
    waves = np.fft.rfft(run["biomass-snapshots"][-2:, 0].mean(1))
    bands = 1 + abs(waves[1, 1:]).argmax()
    shift = (
        -np.angle(waves[1, bands] / waves[0, bands])
        / (2 * np.pi * bands)
        * run["biomass"].shape[-1]
        * spacing
    )
    return bands, shift / np.diff(run["snapshot-times"])[-1]


@pytest.mark.parametrize("fields", [{}, {"dt": 0.008}])
def test_rietkerk_uniform_state(daemon, fields):
    run = grow(
        daemon,
        model="rietkerk",
        shape=[2, 2],
        parameters={"rainfall": 1.4},
        initial={"biomass": 10},
        t_end=1000,
        **fields,
    )
    assert_near(
        [run[name].mean() for name in ("biomass", "soil_water", "surface_water")], [16, 5, 8.647059], 1e-6
    )


def test_klausmeier_uniform_state(daemon):
    run = grow(daemon, model="klausmeier", shape=[1], initial={"biomass": 3, "water": 1}, dt=0.002)
    assert_near([run["biomass"][0, 0], run["water"][0]], [4.206730, 0.106971], 1e-6)


@pytest.mark.parametrize(("rain", "growth"), [(1.1, 0.026278), (1.25, 0.001474), (1.27, -0.001642)])
def test_rietkerk_turing_growth(daemon, rain, growth):
    state = rietkerk_state(rain)
    state["biomass"] += 1e-6 * np.cos(2 * np.pi * centres(20, 2) / 40)
    run = grow(
        daemon,
        model="rietkerk",
        shape=[20],
        parameters={"rainfall": rain},
        initial=state,
        dt=0.008,
        t_end=300,
        snapshots=[200, 300],
    )
    assert_near(growth_of_longest_wave(run), growth, 1e-5)


def test_klausmeier_growth(daemon):
    """Against the eigenvalue of the continuous equations."""
    run = grow(
        daemon,
        model="klausmeier",
        shape=[50],
        initial={"biomass": "balance + 1e-3*cos(2*pi*x/25)"},
        t_end=10,
        snapshots=2,
    )
    assert_near(growth_of_longest_wave(run), 0.265572, 1e-3)


@pytest.mark.parametrize(
    ("supply", "expected", "survivors"),
    [(0.2, [4.5, 5, 0, 24], [1]), (0.02, [6, 0.5, 12, 0], [0]), (0.06, [5, 1.5, 16, 4], [0, 1])],
)
def test_the_lowest_break_even_level_wins(daemon, supply, expected, survivors):
    parameters = STILL | {
        "nutrient_diffusion": 0,
        "crowding": 0,
        "supply_contrast": 0,
        "rainfall": 1.5,
        "nutrient_supply": supply,
    }
    initial = {"surface_water": 10, "soil_water": 5, "nutrient": 2, "biomass": 5}
    run = grow(daemon, species=2, shape=[1], parameters=parameters, initial=initial, t_end=5000, dt=0.1)
    assert_near([run["soil_water"][0], run["nutrient"][0], *run["biomass"][:, 0]], expected, 1e-6)
    assert run.result["surviving_species"] == survivors


def test_nutrient_is_conserved(daemon):
    parameters = {"nutrient_supply": 0, "leaching": 0, "recycled_share": 1}
    run = grow(
        daemon,
        species=4,
        shape=[32, 32],
        parameters=parameters,
        initial={"nutrient": 4.5},
        dt=0.008,
        t_end=80,
        snapshots=[0, 80],
    )
    first, last = run["nutrient-means"] + run["biomass-means"] @ np.linspace(0.01, 0.05, 4)
    assert run.result["steps"] == 10000
    assert last == pytest.approx(first, rel=1e-12)


def test_competition_reduces_to_rietkerk(daemon):
    fields = {"shape": [16, 16], "dt": 0.008, "t_end": 80}
    biomass = 50.0 * (np.random.default_rng(5).random((16, 16)) < 0.05)
    expected = grow(daemon, model="rietkerk", initial={"biomass": biomass}, **fields)["biomass"][0]
    alike = {"rainfall": 1, "nutrient_half_saturation": 0, "crowding": 0, "water_half_saturation": 5}
    for shares in ([1], [0.2, 0.3, 0.5]):
        run = grow(
            daemon,
            species=len(shares),
            parameters=alike,
            initial={"biomass": np.multiply.outer(shares, biomass)},
            **fields,
        )
        assert_near(run["total_biomass"], expected, 1e-11)


@pytest.mark.parametrize("model", ["competition", "rietkerk", "klausmeier"])
def test_a_dry_run_shows_equations_that_give_the_same_run(daemon, model):
    fields = {
        "model": model,
        "species": 2,
        "shape": [12, 14],
        "t_end": 5,
        "parameters": {"mortality": [0.3, 0.2], "rainfall": "1 + x/Lx"},
    }
    shown = daemon.json("POST", "/v1/jobs?dry_run=1", json={"kind": "vegetation", **fields})["runs_as"]
    assert "diffuse(plant_diffusion[i], biomass[i])" in shown["equations"]["biomass[i]"]
    assert np.array_equal(Run(daemon, **shown)["biomass"], grow(daemon, **fields)["biomass"])


def test_mistakes_are_named(daemon):
    assert '"rainfall"' in failure(daemon, "vegetation", parameters={"rain": 1})["detail"]
    assert failure(daemon, "vegetation", species=3, parameters={"mortality": [1, 2]})["field"].startswith(
        "parameters.mortality"
    )
    assert (
        failure(daemon, "vegetation", model="rietkerk", initial={"nutrient": 1})["field"]
        == "initial.nutrient"
    )
    assert "limit of 0.0099" in failure(daemon, "vegetation", model="rietkerk", dt=0.0101)["detail"]
    assert (
        grow(daemon, model="rietkerk", shape=[10, 10], dt=0.0099, t_end=99).result["fields"]["surface_water"][
            "max"
        ]
        < 26
    )


def test_a_small_landscape_agrees_with_euler(daemon):
    fields = {"species": 3, "shape": [30, 30], "t_end": 100}
    run, euler = grow(daemon, **fields), grow(daemon, **fields, dt=0.008)
    assert_near(run["biomass"], euler["biomass"], 0.003 * euler["biomass"].max())
    assert run.result["evaluations"] < euler.result["steps"] / 2
    total = run["biomass"].sum(0)
    assert np.array_equal(run["commonest_species"], np.where(total < 1e-3, -1, run["biomass"].argmax(0)))
    assert run.result["cover"] == pytest.approx((total > total.max() / 2).mean())
    assert run.result["shares"] == pytest.approx(run["biomass"].sum((1, 2)) / total.sum())


@pytest.mark.parametrize(
    ("rain", "mean", "cover"),
    [(0.4, 0, 0), (0.75, 4.545, 0.24), (1, 8.155, 0.48), (1.25, 12.005, 0.83), (1.4, 16, 1)],
)
@pytest.mark.parametrize("fields", [{}, {"dt": 0.008}])
def test_rietkerk_patterns(gpu, rain, mean, cover, fields):
    run = grow(gpu, model="rietkerk", parameters={"rainfall": rain}, **fields)
    assert_near(run.result["mean_biomass"], mean, 0.1)
    assert_near(run.result["cover"], cover, 0.04)
    assert cover in (0, 1) or 40 <= wavelength(run["total_biomass"], 2) <= 50


SLOPE = {"model": "rietkerk", "parameters": {"downhill_flow": 10}, "t_end": 3000, "snapshots": [2900, 3000]}


def test_straight_bands_climb_a_slope(daemon):
    """The figures here and for Klausmeier's bands are from a Fourier method with 256 points. Cells of 2 m
    resolve the bands' edges to 4%."""
    run = grow(daemon, **SLOPE, shape=[2, 100], initial={"biomass": "5*(1 + cos(4*pi*x/Lx))"})
    assert bands_and_speed(run, 2) == (2, pytest.approx(0.06486, rel=0.04))
    assert_near(run.result["mean_biomass"], 10.934, 0.03)


def test_a_closed_slope_keeps_its_water(daemon):
    parameters = {"downhill_flow": "10*(1 + x/Lx)", "max_infiltration": 0}
    run = grow(daemon, model="rietkerk", shape=[30], t_end=20, boundary="no_flux", parameters=parameters)
    assert run["surface_water"].min() >= 0
    assert_near(run["surface_water"].mean(), 20, 1e-6)


def test_bands_form_on_a_slope(gpu):
    """Depending on the start, they range from straight ones to 0.07 m/d and a mean of 10.2."""
    run = grow(gpu, **SLOPE | {"t_end": 10000, "snapshots": [9900, 10000]})
    assert bands_and_speed(run, 2)[1] == pytest.approx(0.066, abs=0.006)
    assert 10.2 < run.result["mean_biomass"] < 11


@pytest.mark.parametrize(
    ("rain", "length", "mean", "speed"), [(2, 25, 4.2474, 1.207), (1.2, 50, 2.4035, 1.5926)]
)
def test_klausmeier_bands(daemon, rain, length, mean, speed):
    run = grow(
        daemon, model="klausmeier", shape=[1, 2 * length], parameters={"rainfall": rain}, t_end=40,
        initial={"biomass": "balance*(1 + 0.5*cos(2*pi*x/Lx))"}, snapshots=[39, 40],
    )  # fmt: skip
    assert_near(run.result["mean_biomass"], mean, 0.002)
    assert bands_and_speed(run, 0.5) == (1, pytest.approx(speed, rel=0.01 if rain == 2 else 0.02))


def test_enough_rain_makes_no_bands(gpu):
    run = grow(gpu, model="klausmeier", parameters={"rainfall": 3.5})
    assert_near(run.result["mean_biomass"], 7.64701, 1e-4)


@pytest.mark.parametrize(
    ("feed", "kill", "mean"),
    [(0.04, 0.06, 0.191), (0.03, 0.062, 0.111), (0.05, 0.063, 0.178), (0.04, 0.07, 0)],
)
def test_gray_scott_patterns(gpu, feed, kill, mean):
    run = Run(
        gpu, **GRAY_SCOTT | {"parameters": {"F": feed, "k": kill}}, shape=[256, 256], dt=1, t_end=20000,
        define={"middle": "max(abs(x - Lx/2), abs(y - Ly/2)) < 10*dx"},
        initial={
            "U": "where(middle, 0.5, 1)*(0.99 + 0.02*random())",
            "V": "where(middle, 0.25, 0)*(0.99 + 0.02*random())",
        },
    )  # fmt: skip
    v = run["V"]
    assert_near(v.mean(), mean, 0.004)
    assert not mean or 0.115 < wavelength(v, 2.5 / 256) < 0.135
    assert feed != 0.03 or 320 < ndimage.label(v > v.max() / 2)[1] < 385  # spots that wrap count twice


SHARES = {2: [0.49, 0.51], 3: [0.35, 0.39, 0.26], 4: [0.28, 0.28, 0.28, 0.16]}


@pytest.mark.parametrize("species", [2, 3, 4, 8, 16, 32])
def test_species_coexist_along_the_gradient(gpu, species):
    run = grow(gpu, species=species)
    assert 5.05 < run.result["mean_biomass"] < 5.45
    assert 0.36 < run.result["cover"] < 0.46
    assert min(run.result["shares"]) > 1 / (2 * species)
    assert run.result["surviving_species"] == list(range(species))
    assert_near(run.result["shares"], SHARES.get(species, 1 / species), 0.06)
    commonest = np.where(run["total_biomass"] > 1, run["commonest_species"], np.nan)
    assert len(np.unique(commonest[np.isfinite(commonest)])) >= 0.85 * species
    assert np.nanmean(commonest[:, 35:65]) < np.nanmean(np.roll(commonest, 50, 1)[:, 35:65])
