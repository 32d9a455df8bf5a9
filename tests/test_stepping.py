"""Time steps: their order, their control, their limits, and noise."""

import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from grids import GRAY_SCOTT, Run, assert_near, centres, failure

STEPPERS = ["auto", "euler", "heun", "rk4", "rk45", "rkc"]


def heat_mode(daemon, n, **fields):
    """The amplitude of sin 2πx sin 2πy on the unit square."""
    run = Run(
        daemon,
        shape=[n, n],
        spacing=1 / n,
        equations={"u": "laplace(u)"},
        initial={"u": "sin(2*pi*x)*sin(2*pi*y)"},
        **fields,
    )
    wave = np.sin(2 * np.pi * centres(n, 1 / n))
    return wave @ run["u"] @ wave / (wave @ wave) ** 2


def decay_of(n):
    return 8 * n**2 * np.sin(np.pi / n) ** 2


def test_heat_mode(daemon):
    assert_near(heat_mode(daemon, 32, dt=1e-4, t_end=0.01), 0.4537774582094, 1e-12)


def test_order_in_space(daemon):
    errors = [
        heat_mode(daemon, n, stepper="rk4", dt=0.01 / 400, t_end=0.01) - np.exp(-0.08 * np.pi**2)
        for n in (16, 32, 64)
    ]
    assert errors == pytest.approx([4.607e-3, 1.152e-3, 2.879e-4], rel=0.01)


@pytest.mark.parametrize(
    ("stepper", "expected"),
    [
        ("euler", [1.378e-2, 6.762e-3, 3.350e-3]),
        ("heun", [3.513e-4, 8.536e-5, 2.104e-5]),
        ("rk4", [9.933e-8, 6.017e-9, 3.702e-10]),
    ],
)
def test_order_in_time(daemon, stepper, expected):
    errors = [
        abs(heat_mode(daemon, 8, stepper=stepper, dt=0.01 / steps, t_end=0.01) - np.exp(-0.01 * decay_of(8)))
        for steps in (10, 20, 40)
    ]
    assert errors == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("stepper", "order"), [("euler", 1), ("heun", 2), ("rk4", 4), ("rk45", 5), ("rkc", 2)]
)
def test_order_with_time_in_the_equation(daemon, stepper, order):
    """For the last two, dt is what caps the step. Fast diffusion gives rkc many stages."""
    fields = {"shape": [8], "t_end": 2, "stepper": stepper, "initial": {"u": 1}}
    fields |= {"tolerance": 0.1} if stepper in ("rk45", "rkc") else {}
    equation = "cos(t)*u^2/2" + (" + 1e4*laplace(u)" if stepper == "rkc" else "")
    errors = [
        abs(Run(daemon, **fields, dt=dt, equations={"u": equation})["u"][0] - 1 / (1 - np.sin(2) / 2))
        for dt in (0.02, 0.01)
    ]
    assert np.log2(errors[0] / errors[1]) > order - 0.3


@pytest.mark.parametrize(("n", "amplitude"), [(100, 0.906003), (200, 0.951848), (400, 0.975628)])
def test_upwind_advection(daemon, n, amplitude):
    run = Run(
        daemon,
        shape=[n],
        spacing=1 / n,
        dt=0.5 / n,
        t_end=1,
        equations={"u": "advect(u, -1)"},
        initial={"u": "sin(2*pi*x)"},
    )
    assert_near(2 * abs(np.fft.rfft(run["u"])[1]) / n, amplitude, 1e-6)


FISHER = {"spacing": 0.1, "dt": 0.002, "boundary": "no_flux", "equations": {"u": "laplace(u) + u*(1 - u)"}}


def test_fisher_front(daemon):
    run = Run(daemon, **FISHER, shape=[3000], t_end=100, snapshots=2, initial={"u": "x < 10"})
    assert_near(np.diff(run["u-means"]) * 300 / 50, 1.9770, 0.0005)


def test_fisher_exact_wave(daemon):
    run = Run(
        daemon,
        **FISHER,
        shape=[1000],
        t_end=10,
        snapshots=[0, 10],
        initial={"u": "(1 + exp((x - 30)/sqrt(6)))^-2"},
    )
    assert_near(np.diff(run["u-means"]) * 100 / 10, 2.03925, 0.0005)
    assert_near(run["u"], (1 + np.exp((centres(1000, 0.1) - 30 - 50 / 6**0.5) / 6**0.5)) ** -2, 0.003)


def test_gray_scott_uniform_state(daemon):
    run = Run(
        daemon,
        **GRAY_SCOTT | {"parameters": {"F": 0.04, "k": 0.055}},
        shape=[4, 4],
        dt=1,
        t_end=5000,
        initial={"U": 0.35, "V": 0.27},
    )
    assert_near([run["U"][1, 2], run["V"][1, 2]], [0.343875, 0.276263], 1e-6)


@pytest.mark.parametrize("stepper", STEPPERS)
@pytest.mark.parametrize("units", [1, 1e-12])
def test_without_dt_the_answer_is_accurate(daemon, stepper, units):
    """The Brusselator, with one field in other units."""
    x = centres(24, 1)
    start = np.concatenate([1 + 0.5 * np.sin(2 * np.pi * x / 24), np.full(24, 3.0)])

    def slope(_, state):
        u, v = both = state.reshape(2, -1)
        spread = np.roll(both, 1, 1) + np.roll(both, -1, 1) - 2 * both
        return np.concatenate([1 + u * u * v - 4 * u + 5 * spread[0], 3 * u - u * u * v + 20 * spread[1]])

    expected = solve_ivp(slope, (0, 3), start, method="DOP853", rtol=1e-11, atol=1e-11).y[:, -1]
    run = Run(
        daemon, shape=[24], t_end=3, stepper=stepper, parameters={"s": units},
        initial={"u": start[:24], "v": 3 * units},
        equations={"u": "1 + u^2*v/s - 4*u + 5*laplace(u)", "v": "3*s*u - u^2*v + 20*laplace(v)"},
    )  # fmt: skip
    # Local errors add up at worst.
    assert_near(np.concatenate([run["u"], run["v"] / units]), expected, 4 * 1e-6 * run.result["steps"])
    assert run.result["steps"] < {"euler": 2000, "heun": 2000}.get(stepper, 300)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_stiff_diffusion_takes_few_evaluations(daemon, precision):
    run = Run(
        daemon,
        shape=[512],
        spacing=1 / 512,
        t_end=0.02,
        precision=precision,
        equations={"u": "laplace(u)"},
        initial={"u": "sin(2*pi*x) + 0.01*normal()"},
    )
    assert_near(run["u"], np.exp(-0.08 * np.pi**2) * np.sin(2 * np.pi * centres(512, 1 / 512)), 2e-3)
    assert run.result["stepper"] == "rkc"
    assert run.result["evaluations"] < 0.02 * 2 * 512**2 / 3  # a third of Euler's


def test_stiff_exchange_between_fields(daemon):
    run = Run(
        daemon,
        shape=[4],
        t_end=10,
        equations={"a": "1e4*(b - a)", "b": "1e4*(a - b) - 0.2*b"},
        initial={"a": 2},
    )
    assert_near(run["a"], np.exp(-1), 1e-4)
    assert run.result["evaluations"] < 20000


def test_waves_stay_with_rk45(daemon):
    run = Run(
        daemon,
        shape=[64],
        t_end=100,
        equations={"u": "v", "v": "laplace(u)"},
        initial={"u": "cos(2*pi*x/64)"},
    )
    assert_near(run["u"], np.cos(200 * np.sin(np.pi / 64)) * np.cos(2 * np.pi * centres(64, 1) / 64), 1e-4)
    assert run.result["evaluations"] < 3000


@pytest.mark.parametrize("stepper", ["auto", "rk4", "rkc"])
@pytest.mark.parametrize(
    ("equations", "expected"),
    [
        ({"u": "cos(t)"}, np.sin(10)),
        ({"u": "t^6/1e6"}, 10 / 7),
        ({"u": "where(5 < t < 5.5, 1, 0)"}, 0.5),
        ({"a": 1, "b": "a", "c": "b", "u": "c/100"}, 100 / 24),
        ({"u": "0"}, 0),
        ({"u": "1 - sqrt(u)"}, 0.99503),
    ],
)
def test_starts_from_nothing(daemon, stepper, equations, expected):
    run = Run(daemon, shape=[2], t_end=10, stepper=stepper, equations=equations)
    assert_near(run["u"], expected, 5e-4)
    assert run.result["steps"] < 40000


def test_a_last_step_is_shortened(daemon):
    run = Run(daemon, shape=[1], dt=0.3, t_end=1, equations={"u": "-u"}, initial={"u": 1})
    assert (run.result["steps"], run.result["t"], run.result["dt"]) == (4, 1, 0.3)
    assert_near(run["u"], 0.7**3 * 0.9, 1e-15)


def test_a_fixed_step_stops_at_a_steady_state(daemon):
    fields = {
        "shape": [5],
        "dt": 0.01,
        "equations": {"u": "1 - u"},
        "steady_tolerance": 1e-6,
        "snapshots": {"every": 5},
    }
    run = Run(daemon, **fields, t_end=1000)
    assert run.result["steady"]
    assert np.log(1e6) * 0.99 < run.result["t"] < np.log(1e6) * 1.07
    assert run["snapshot-times"].tolist() == [5, 10]
    assert not Run(daemon, **fields, t_end=5).result["steady"]


@pytest.mark.parametrize(
    ("equation", "fields", "limit"),
    [
        ("100*laplace(u)", {"spacing": 2}, 0.01),
        ("100*laplace(u)", {"spacing": 2, "boundary": "no_flux", "stepper": "rk4"}, 0.01 * 2.7852935 / 2),
        ("advect(u, 0, -4)", {}, 0.25),
        ("-1000*u", {}, 0.002),
        ("d_dx(d_dx(u))", {}, 0.5),
        ("laplace(u) - 32*(x < 4)*u", {}, 0.05),
        ("-laplace(laplace(u))", {}, 2 / 64),
        ("diffuse(where(x < 4, 1, 0.01), u)", {}, 0.25),
    ],
)
def test_a_step_past_the_limit_fails_with_the_limit(daemon, equation, fields, limit):
    fields = fields | {
        "shape": [8, 8],
        "equations": {"calm": "-0.1*calm", "u": equation},
        "initial": {"u": "random()"},
        "t_end": 5 * limit,
    }
    error = failure(daemon, **fields, dt=1.01 * limit)
    assert (error["code"], error["field"]) == ("diverged", "dt")
    stated = float(re.search(r"limit of (\S+), which u sets", error["detail"])[1])
    assert stated == pytest.approx(limit, rel=1e-4)
    assert abs(Run(daemon, **fields, dt=stated)["u"]).max() < 2


@pytest.mark.parametrize(("clock", "cause"), [("age", "limit of 0.0625"), ("t", "no such growth")])
def test_a_limit_that_tightens_is_noticed(daemon, clock, cause):
    equations = {"u": f"{clock}*laplace(u)", "age": 1}
    error = failure(daemon, shape=[16], dt=0.1, t_end=8, equations=equations, initial={"u": "random()"})
    assert cause in error["detail"]


@pytest.mark.parametrize(
    ("fields", "when"),
    [({"dt": 1e-4}, 1.002), ({"dt": 1e-4, "stepper": "rk4", "snapshots": [0, 0.3, 0.6]}, 1), ({}, 1)],
)
def test_a_blow_up_names_its_field_and_time(daemon, fields, when):
    equations = {"calm": "1e-300*P[1]", "P[i]": "P[i]^2 + laplace(P[i])"}
    error = failure(
        daemon, shape=[4, 4], t_end=50, indices={"i": 2}, equations=equations, initial={"P": [0, 1]}, **fields
    )
    assert error["code"] == "diverged"
    assert_near(float(re.search(r"field P\[1\] blew up at t = ([\d.]+)", error["detail"])[1]), when, 1e-3)


@pytest.mark.parametrize(
    "fields", [{"dt": 0.01}, {"dt": 0.01, "stepper": "heun", "precision": "float32"}, {}]
)
def test_noise_has_the_right_variance(daemon, fields):
    """Ornstein and Uhlenbeck's process settles at amplitude² / 2."""
    run = Run(
        daemon,
        shape=[100, 100],
        t_end=5,
        equations={"u": "-u", "v": "-v"},
        noise={"u": 2, "v": "1 + (x > 50)"},
        **fields,
    )
    u, v = run["u"], run["v"]
    assert [u.var(), v[:, :50].var(), v[:, 50:].var()] == pytest.approx([2, 0.5, 2], rel=0.08)
    assert_near([u.mean(), np.corrcoef(u.ravel(), v.ravel())[0, 1]], 0, 0.05)


def test_back_ends_agree_on_noise(daemon, start):
    fields = {
        "shape": [9, 31],
        "dt": 0.1,
        "t_end": 90,
        "equations": {"u": "laplace(u) - u"},
        "initial": {"u": "normal()"},
        "noise": {"u": "0.1 + 0.1*u"},
    }
    own = Run(daemon, **fields, seed=3)["u"]
    assert_near(Run(start("--device", "cpu"), **fields, seed=3)["u"], own, 1e-12)
    assert abs(Run(daemon, **fields, seed=4)["u"] - own).max() > 0.01


@pytest.mark.parametrize("fields", [{"dt": 0.01}, {"dt": 0.02, "stepper": "heun"}, {}])
def test_noise_is_itos_with_every_method(daemon, fields):
    """Geometric Brownian motion keeps its mean, where Stratonovich's would reach 1.28."""
    run = Run(
        daemon,
        shape=[200, 100],
        t_end=2,
        equations={"u": 0},
        initial={"u": 1},
        noise={"u": "0.5*u"},
        **fields,
    )
    assert_near([run["u"].mean(), np.log(run["u"]).var()], [1, 0.5], 0.03)


ROBERTSON = {"a": "-0.04*a + 1e4*b*c", "b": "0.04*a - 1e4*b*c - 3e7*b^2", "c": "3e7*b^2"}


@pytest.mark.parametrize(
    ("fields", "name", "expected"),
    [
        (
            {"equations": {"n": "0*n", "a": "b", "b": "1 - a"}, "initial": {"n": 1e19}, "t_end": 200},
            "a",
            1 - np.cos(200),
        ),
        (
            {"equations": {"u": "100 - u^2", "v": "u*(10 - u)"}, "t_end": 1e9, "steady_tolerance": 1e-9},
            "v",
            10 * (1 - np.log(2)),
        ),
        ({"equations": ROBERTSON, "initial": {"a": 1}, "t_end": 1000}, "a", 0.33687),
        (
            {
                "equations": {"a": "1e3*laplace(a) - a", "b": "1e3*laplace(b) + a - b"},
                "initial": {"a": 1, "b": 1e-30},
                "t_end": 1,
            },
            "b",
            np.exp(-1),
        ),
        (
            {"equations": {"u": "(t > 50) - 0.1*u"}, "initial": {"u": 1e-8}, "t_end": 100},
            "u",
            10 * (1 - np.exp(-5)),
        ),
        (
            {"equations": {"u": "v", "v": "-100*u"}, "initial": {"u": 1}, "noise": {"v": 1e-9}, "t_end": 10},
            "u",
            np.cos(100),
        ),
    ],
    ids=["large bystander", "long span", "Robertson", "tiny start", "switch", "noisy oscillator"],
)
def test_awkward_scales(daemon, fields, name, expected):
    run = Run(daemon, shape=[4], timeout_s=60, **fields)
    assert_near(run[name], expected, 5e-4)


@pytest.mark.parametrize(
    "fields",
    [{}, {"stepper": "rkc"}, {"precision": "float32"}, {"snapshots": [1234]}, {"noise": {"u": 1e-12}}],
    ids=str,
)
@pytest.mark.parametrize(
    ("pulse", "total"),
    [
        ("where(1234 < t < 1234.5, 2, 0)", 1),
        ("where(x > 0 and t >= 1234 and t < 1234.000001, 1e6, 0)", 1),
        ("where(t % 365 < 0.1, 50, 0)", 45),
        ("where(abs(t - 777) < 0.01, 1, 0)", 0.02),
        ("where(floor(t) == 2000, 3, 0)", 3),
        ("t*(1 < t)*(t < 2)", 1.5),
        ("max(0, 1 - abs(t - 1500.3))", 1),
        ("exp(-((t - 1234)/0.05)^2 - 0*x)", 0.05 * np.sqrt(np.pi)),
        ("sin(2*pi*t/1000) > 0.999999", 3000 * np.arccos(0.999999) / np.pi),
    ],
)
def test_a_brief_pulse_is_not_passed_over(daemon, pulse, total, fields):
    run = Run(daemon, shape=[4], t_end=3000, equations={"u": pulse}, **fields)
    assert run["u"] == pytest.approx(total, rel=2e-3 if "precision" in fields else 2e-4)


@pytest.mark.parametrize(
    "wave",
    [
        "(t < 10)*sin(9*t)",
        "(t < 10)*(x > 0)*sin(9*t)",
        "where(t < 10, sin(9*t), 0)",
        "where(t >= 10, 0, sin(9*t))",
    ],
)
def test_a_wave_costs_no_steps_once_it_is_switched_off(daemon, wave):
    run = Run(daemon, shape=[4], t_end=1e5, equations={"u": wave})
    assert_near(run["u"], (1 - np.cos(90)) / 9, 1e-5)
    assert run.result["steps"] < 1000


def test_storms_agree_with_short_fixed_steps(daemon):
    fields = {
        "species": 2,
        "shape": [12, 12],
        "t_end": 800,
        "parameters": {"rainfall": "where(t % 36.5 < 0.25, 250, 0)"},
    }
    run, euler = Run(daemon, "vegetation", **fields), Run(daemon, "vegetation", **fields, dt=2**-8)
    assert_near(run["biomass"], euler["biomass"], 0.01 * euler["biomass"].max())
    assert run.result["evaluations"] < euler.result["steps"] / 4
    assert run.result["evaluations"] < 200000


def test_a_fractional_power_of_a_field_with_zeros(daemon):
    fields = {
        "shape": [60],
        "spacing": 0.2,
        "t_end": 2,
        "boundary": "no_flux",
        "initial": {"u": "x < 2"},
        "equations": {"u": "laplace(u) - u^1.5"},
    }
    assert_near(Run(daemon, **fields)["u"], Run(daemon, **fields, dt=1e-4)["u"], 1e-4)
