"""Whatever can grow back is followed: faded fields, rare cells and species, brief pulses, and late starts."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from grids import Run, assert_near, centres, failure

DIP = {"shape": [1], "equations": {"u": "where(t < 100, -1, 1)*u"}, "initial": {"u": 1}, "t_end": 200}


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"initial": {"u": -1}},
        {"equations": {"u": "where(t < 100, -1, 1)*u + v", "v": "where(t < 100, -1, 1)*v - u"}},
        {"equations": {"u": "-(1 - 2*clock)*u", "clock": "1/200"}, "t_end": 200},
    ],
    ids=["switch", "negative", "oscillating", "driven by a field"],
)
def test_a_field_comes_back_from_a_deep_dip(daemon, fields):
    run = Run(daemon, **DIP | fields)
    assert np.hypot(run["u"], run["v"] if "v" in run.job["outputs"] else 0) == pytest.approx(1, rel=2e-3)


def test_a_dip_by_losses_through_the_walls(daemon):
    rate = 400 * np.sin(np.pi / 20) ** 2
    run = Run(
        daemon, shape=[10], spacing=0.1, t_end=10, boundary={"value": 0}, initial={"u": "sin(pi*x)"},
        parameters={"r": f"where(t < 5, 0, {2 * rate})"}, equations={"u": "laplace(u) + r*u"},
    )  # fmt: skip
    assert run["u"] == pytest.approx(np.sin(np.pi * centres(10, 0.1)), rel=0.01)


@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({"precision": "float32"}, "float64"),
        ({"equations": {"u": "where(t < 100, -10, 10)*u"}}, "a small source"),
        ({"precision": "float32", "shape": [2], "equations": {"u": "(x > 1)*sign(t - 100)*u"}}, "float64"),
        (
            {
                "precision": "float32",
                "initial": {"u": 1, "v": 1},
                "equations": {"u": "2*(t > 100)*v - u", "v": "2*(t > 100)*u - v"},
            },
            "float64",
        ),
    ],
)
def test_a_dip_past_the_precision_fails(daemon, fields, cure):
    error = failure(daemon, **DIP | fields)
    assert error["code"] == "diverged"
    assert "field u fell below the least number" in error["detail"]
    assert cure in error["detail"]


def test_a_source_may_bring_back_a_field_that_underflowed(daemon):
    equation = "where(t < 100, -1, 1)*u*(1 - u/2) + 1e-3*(t > 100)"
    assert_near(Run(daemon, **DIP | {"equations": {"u": equation}}, precision="float32")["u"], 2.001, 1e-3)


@pytest.mark.parametrize(
    ("rate", "start"),
    [("u*(1 - u)", 0.5), ("u*(1 - u/49)", 24.5), ("u*(100 - u)/100", 50), ("(293 - u)/2", 294)],
)
def test_a_field_comes_back_from_just_below_a_ceiling(daemon, rate, start):
    fields = {"shape": [1], "t_end": 3000, "snapshots": [40], "initial": {"u": start}}
    run = Run(daemon, **fields, equations={"u": f"where(t < 20, 1, where(t < 40, -1, 0))*{rate}"})
    assert run["u-snapshots"] == pytest.approx(start, rel=1e-4)


@pytest.mark.parametrize("turn", [30, 60])
def test_a_gap_that_rounding_has_closed_fails(daemon, turn):
    equation = f"where(t < {turn}, 1, -1)*u*(1 - u)"
    error = failure(daemon, shape=[1], t_end=2 * turn, initial={"u": 0.5}, equations={"u": equation})
    assert "field u came closer to 1 than float64 can follow" in error["detail"]


def test_a_field_that_stays_away_may_underflow(daemon):
    """The patch is favourable, but too small."""
    run = Run(
        daemon, shape=[10], spacing=0.1, t_end=30, boundary={"value": 0}, initial={"u": 1},
        equations={"u": "laplace(u) + u"}, precision="float32",
    )  # fmt: skip
    assert_near(run["u"], 0, 1e-30)


@pytest.mark.parametrize("shape", [[1], [4, 4]])
def test_a_drought_that_kills_the_plants(daemon, shape):
    """The figure is LSODA's, in logarithms."""
    run = Run(
        daemon, "vegetation", model="rietkerk", shape=shape, t_end=3650, initial={"biomass": 20},
        parameters={"rainfall": "where(t > 500 and t < 1500, 0.3, 1.5)"},
    )  # fmt: skip
    assert run["biomass"] == pytest.approx(3.04e-13, rel=0.03, abs=0)


@pytest.mark.parametrize("coupling", ["", " + diffuse(x > 2, u)", " + 1e-30*laplace(u)"])
@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_a_rare_cell_beside_a_full_one(daemon, coupling, precision):
    run = Run(
        daemon, shape=[2], t_end=2000, snapshots=[27.6], precision=precision,
        equations={"u": "u*(1 - u)" + coupling}, initial={"u": "where(x < 1, 1, 1e-12)"},
    )  # fmt: skip
    exact = 1 / (1 + 1e12 * np.exp(-27.6))
    assert_near(run["u-snapshots"], [[1, exact]], 1e-4 if precision == "float64" else 5e-3)


def test_a_rare_cell_that_grows_through_two_fields(daemon):
    run = Run(
        daemon, shape=[2], t_end=3000, snapshots=[25], initial={"u": "where(x < 1, 1, 1e-20)", "v": "u"},
        equations={"u": "v*(1 - u)", "v": "u*(1 - v)"},
    )  # fmt: skip
    assert run["u-snapshots"][0, 1] == pytest.approx(1e-20 * np.exp(25), rel=1e-3, abs=0)


def test_what_cannot_grow_back_is_not_followed_for_ever(daemon):
    run = Run(
        daemon, shape=[20], t_end=1e4, boundary={"value": 0}, initial={"u": "x < 10"},
        equations={"u": "laplace(u) - u"},
    )  # fmt: skip
    assert_near(run["u"], 0, 1e-11)
    assert run.result["steps"] < 1500


def crashing_model(seed):
    """Competitors on a line, with a bad spell in part of it. Gives the request and the logarithms' slope."""
    rng = np.random.default_rng(seed)
    species, cells = int(rng.integers(1, 4)), int(rng.choice([1, 3, 8]))
    growth, death = rng.uniform(0.3, 2, species), rng.uniform(0.5, 3, species)
    rivalry = np.eye(species) + rng.uniform(0, 0.8, (species, species)) * (1 - np.eye(species))
    spread = rng.choice([0, 1e-20, 1e-6, 0.1, 30])
    reach, begin, length = rng.choice([cells / 2, cells]), rng.uniform(5, 50), rng.uniform(10, 60)
    start = 10 ** rng.uniform(-rng.choice([1, 15]), 0, (species, cells))
    # The run is far longer than the recovery, which tempts the steps to grow.
    times = begin + length + np.array([0.5, 1, 1.5]) * length * death[0] / growth[0]
    request = {
        "shape": [cells], "indices": {"i": species, "j": species}, "boundary": "no_flux",
        "t_end": 20 * times[-1], "snapshots": times, "initial": {"P": start},
        "parameters": {
            "r[i]": growth, "m[i]": death, "a[i, j]": rivalry, "D": spread, "reach": reach,
            "begin": begin, "end": begin + length,
        },
        "equations": {
            "P[i]": "where(begin < t < end and x < reach, -m[i], r[i])*P[i]"
            " - P[i]*sum(j, a[i, j]*P[j]) + D*laplace(P[i])"
        },
    }  # fmt: skip

    def slope(_, state, is_bad):
        logs = state.reshape(species, cells)
        padded = np.pad(logs, ((0, 0), (1, 1)), "edge")
        rates = np.where(is_bad & (centres(cells, 1) < reach), -death[:, None], growth[:, None])
        inflow = np.expm1(np.minimum([padded[:, :-2] - logs, padded[:, 2:] - logs], 600)).sum(0)
        return (rates - rivalry @ np.exp(np.minimum(logs, 50)) + spread * inflow).ravel()

    return request, slope, [0, begin, begin + length, *times]


def assert_agrees_with_lsoda(daemon, seed):
    request, slope, times = crashing_model(seed)
    states = [np.log(request["initial"]["P"]).ravel()]
    for k in range(len(times) - 1):
        piece = solve_ivp(
            slope, times[k : k + 2], states[-1], "LSODA", args=(k == 1,), rtol=1e-10, atol=1e-10, max_step=1
        )
        assert piece.success
        states.append(piece.y[:, -1])
    # One percent of each value, however small, after up to 300 e-foldings down and back.
    assert_near(np.log(Run(daemon, **request)["P-snapshots"]).reshape(3, -1), states[3:], 0.01)


@pytest.mark.parametrize("seed", range(10))
def test_random_crashes_and_recoveries(daemon, seed):
    assert_agrees_with_lsoda(daemon, seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(10, 300))
def test_many_random_crashes_and_recoveries(daemon, seed):
    assert_agrees_with_lsoda(daemon, seed)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(
    ("pulse", "total"),
    [
        ("where(t > t0 and t < t0 + 1, 3, 0)", 3),
        ("(t > t0) - (t > t0 + 0.5)", 0.5),
        ("abs(t - t0) < 0.25", 0.5),
        ("max(0, 1 - abs(t - t0))", 1),
        ("exp(-(t - t0)^2/0.04)", 0.2 * np.sqrt(np.pi)),
        ("where(t > t0, exp(min(t0 - t, 0)/0.3), 0)", 0.3),
        ("floor(t - t0) == 7", 1),
        ("(t + t0) % 365 < 0.5", 5),
        ("0.001*sin(2*pi*t/365) + (t^2 > t0^2 and t < t0 + 1)", 1),
    ],
)
def test_a_pulse_whose_time_differs_by_cell(daemon, pulse, total, precision):
    run = Run(
        daemon, shape=[3, 4], t_end=3650, precision=precision, parameters={"t0": "10 + 3000*random()"},
        equations={"u": pulse}, initial={"u": 1},
    )  # fmt: skip
    assert run["u"] - 1 == pytest.approx(total, rel=1e-3 if precision == "float64" else 0.05)


def test_one_fire_in_a_large_landscape(daemon):
    times = np.full((90, 100), 1e9)
    times[77, 13] = 1234.5
    run = Run(
        daemon, shape=times.shape, t_end=3650, parameters={"t0": times}, initial={"B": 1},
        equations={"B": "-where(t0 < t < t0 + 0.1, 30, 0)*B"},
    )  # fmt: skip
    assert_near(run["B"], np.where(times < 1e9, np.exp(-3), 1), 1e-6)
    assert run.result["steps"] < 300


@pytest.mark.parametrize("stepper", ["auto", "rk45", "rkc"])
def test_fields_that_leave_0_late(daemon, stepper):
    equations = {"a": "(t > 180) + 25*laplace(a)", "b": "a", "c": "b", "d": "c*b"}
    run = Run(daemon, shape=[4], t_end=182, stepper=stepper, tolerance=1e-5, equations=equations)
    assert [run[name][0] for name in "abcd"] == pytest.approx([2, 2, 8 / 6, 64 / 72], rel=2e-3)


def test_a_run_may_start_in_the_dry_season(daemon):
    fields = {
        "model": "rietkerk",
        "shape": [2],
        "t_end": 365,
        "parameters": {"rainfall": "2*(t % 365 > 180)"},
    }
    run = Run(daemon, "vegetation", **fields, initial={"biomass": 0, "soil_water": 0, "surface_water": 0})
    assert_near(run["surface_water"], 50 * (1 - np.exp(-0.04 * 185)), 0.01)


@pytest.mark.parametrize(
    ("rainfall", "mean"),
    [("where(t % 10 < 0.2, 75, 0)", [1.5, 1.5]), ("where((t + x) % 10 < 0.2, 25*x, 0)", [0.5, 1.5])],
)
def test_water_starts_in_balance_with_the_mean_rainfall(daemon, rainfall, mean):
    run = Run(
        daemon, "vegetation", model="rietkerk", shape=[2], t_end=100, snapshots=[0],
        parameters={"rainfall": rainfall},
    )  # fmt: skip
    assert run["surface_water-snapshots"][0] == pytest.approx(25 * np.array(mean), rel=1e-5)


def test_time_mean(daemon):
    fields = {"shape": [3], "t_start": 1, "t_end": 3, "equations": {"u": 0}}
    assert_near(Run(daemon, **fields, initial={"u": "time_mean(x*t^2)"})["u"], centres(3, 13 / 3), 1e-9)
    many = {"indices": {"i": 33}, "initial": {"u": "sum(i, time_mean(sin(t + i)))"}}
    assert "limit of 32" in failure(daemon, **fields, **many)["detail"]
    assert "no field" in failure(daemon, **fields | {"equations": {"u": "time_mean(u)"}})["detail"]


@pytest.mark.parametrize(
    "fields", [{}, {"dt": 0.02}, {"dt": 0.05, "stepper": "heun", "precision": "float32"}]
)
def test_noise_that_vanishes_at_0(daemon, fields):
    """Feller's diffusion keeps its mean, has the variance t, and is extinct with probability exp(-2/t)."""
    u = Run(
        daemon,
        shape=[100, 100],
        t_end=2,
        equations={"u": 0},
        initial={"u": 1},
        noise={"u": "sqrt(u)"},
        **fields,
    )["u"]
    assert u.min() >= 0
    assert [u.mean(), u.var(), (u < 1e-3).mean()] == pytest.approx([1, 2, np.exp(-1)], rel=0.08)


@pytest.mark.parametrize("amplitude", ["0.3*sqrt(u)", "0.3*sqrt(u*(1 - u))"])
@pytest.mark.parametrize("fields", [{}, {"dt": 0.02}])
def test_a_noisy_front_does_not_seed_the_empty_side(daemon, amplitude, fields):
    u = Run(
        daemon, shape=[200], t_end=20, boundary="no_flux", equations={"u": "laplace(u) + u*(1 - u)"},
        initial={"u": "x < 10"}, noise={"u": amplitude}, **fields,
    )["u"]  # fmt: skip
    assert u.min() >= 0
    assert_near(u[:20].mean(), 1, 0.2)
    assert u[55:].max() < 1e-3  # the front moves at under 2


def test_genetic_drift_fixes_one_type_however_long_the_run(daemon):
    fields = {"shape": [2000], "t_end": 1e4, "equations": {"u": 0}, "initial": {"u": 0.3}}
    u = Run(daemon, **fields, noise={"u": "sqrt(u*(1 - u))"})["u"]
    assert_near(np.minimum(u, 1 - u), 0, 1e-6)
    assert_near(u.mean(), 0.3, 0.035)


def test_a_small_population_dies_out_with_the_right_probability(daemon):
    fields = {"shape": [5000], "t_end": 30, "equations": {"u": "u*(1 - u/1000)"}, "initial": {"u": 0.5}}
    assert_near((Run(daemon, **fields, noise={"u": "sqrt(u)"})["u"] < 1).mean(), np.exp(-1), 0.025)


@pytest.mark.sanitized
@pytest.mark.parametrize("fields", [{"precision": "float32"}, {"dt": 0.02, "stepper": "heun"}], ids=str)
def test_growth_transport_and_noise_together(daemon, fields):
    """A short run of every program beside the slopes. The noise is too faint to move the mean."""
    run = Run(
        daemon, shape=[7, 33], t_end=0.5, boundary="no_flux", initial={"u": "time_mean(4*t)*(x < 11)"},
        equations={"u": "2*t*u + transport(u, 1, y - 3)"}, noise={"u": "1e-5*sqrt(u)"}, **fields,
    )  # fmt: skip
    assert run["u"].min() >= 0
    assert_near(run["u"].mean(), np.exp(0.25) / 3, 1e-4)
