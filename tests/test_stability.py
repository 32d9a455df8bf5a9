"""Growth that a fixed step invents, and states that only look steady."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from grids import GRAY_SCOTT, Run, assert_near, centres, failure

WAVE = {
    "shape": [100], "spacing": 0.1, "t_end": 30, "dt": 0.01, "initial": {"u": "exp(-(x - 5)^2)"},
    "equations": {"u": "v", "v": "laplace(u)"},
}  # fmt: skip
PREDATOR = {
    "shape": [1], "t_end": 300, "dt": 0.01, "initial": {"u": 3, "v": 0.5},
    "equations": {"u": "u*(1 - v)", "v": "v*(u - 1)"},
}  # fmt: skip
AMPLIFIED = {
    "wave": WAVE,
    "wave in 2D": WAVE | {"shape": [12, 100]},
    "damped a little": WAVE | {"equations": {"u": "v", "v": "laplace(u) - 0.1*v"}},
    "sine-Gordon": WAVE | {"equations": {"u": "v", "v": "laplace(u) - sin(u)"}},
    "Schrödinger": WAVE | {"dt": 0.002, "t_end": 3, "equations": {"u": "-laplace(v)", "v": "laplace(u)"}},
    "central advection": WAVE | {"equations": {"u": "-3*d_dx(u) + 0.001*laplace(u)"}},
    "Burgers": WAVE
    | {"t_end": 0.5, "dt": 0.05, "initial": {"u": "3 + sin(pi*x/5)/9"}, "equations": {"u": "-u*d_dx(u)"}},
    "oscillator": WAVE | {"t_end": 300, "equations": {"u": "v", "v": "-u"}},
    "predator and prey": PREDATOR,
    "in mid-run": WAVE
    | {"t_end": 100, "equations": {"u": "3*sin(pi*t/100)^2*v", "v": "-3*sin(pi*t/100)^2*u"}},
}


@pytest.mark.parametrize("name", AMPLIFIED)
def test_dt_alone_gives_no_false_growth_and_euler_fails(daemon, name):
    fields = AMPLIFIED[name]
    run, adaptive = Run(daemon, **fields), Run(daemon, **fields | {"dt": None}, tolerance=1e-8)
    assert (run.result["stepper"], run.result["dt"]) == ("rk4", fields["dt"])
    assert_near(run["u"], adaptive["u"], 1e-3)
    error = failure(daemon, **fields, stepper="euler")
    assert (error["code"], error["field"]) == ("diverged", "stepper")
    assert "use rk4" in error["detail"]


def test_a_wave_returns(daemon):
    assert_near(Run(daemon, **WAVE)["u"], np.exp(-((centres(100, 0.1) - 5) ** 2)), 0.03)


def test_predator_and_prey_keep_their_cycle(daemon):
    exact = solve_ivp(
        lambda _, y: y * [1 - y[1], y[0] - 1], (0, 300), [3, 0.5], "DOP853", rtol=1e-11, atol=1e-12
    )
    assert_near(Run(daemon, **PREDATOR)["u"], exact.y[0, -1], 1e-4)


def test_waves_that_begin_later_start_the_run_again(daemon):
    equations = {"u": "(age > 2)*v", "v": "(age > 2)*laplace(u)", "age": 1}
    fields = WAVE | {"t_end": 12, "snapshots": 3, "equations": equations}
    run = Run(daemon, **fields)
    assert (run.result["stepper"], run.result["steps"]) == ("rk4", 1200)
    assert np.array_equal(run["u-snapshots"], Run(daemon, **fields, stepper="rk4")["u-snapshots"])


@pytest.mark.parametrize(
    "fields",
    [
        WAVE | {"dt": 0.2},
        WAVE | {"dt": 0.05, "stepper": "heun"},
        {"shape": [3], "t_end": 2, "dt": 0.15, "initial": {"a": 1}, "stepper": "euler",
         "equations": {"a": "10*(b - a)", "b": "10*(a - b)"}},
    ],
    ids=["past rk4's limit", "heun", "exchange"],
)  # fmt: skip
def test_other_false_growth_fails(daemon, fields):
    error = failure(daemon, **fields)
    assert error["code"] == "diverged"
    assert "the equations have no such growth" in error["detail"]


@pytest.mark.parametrize(
    "fields",
    [
        {"equations": {"u": "laplace(u) + u*(1 - u)"}},
        {"equations": {"u": "diffuse(1 + u, u) + advect(u, 1, -1)"}},
        {"equations": {"u": "laplace(u) - 0.5*d_dx(u)"}},
        {"equations": {"u": "laplace(u^3 - u - laplace(u))"}, "dt": 0.01},
        {"equations": {"u": "laplace(u) + u - u^3 - v", "v": "0.1*(u - v)"}},
        GRAY_SCOTT | {"dt": 1, "t_end": 2000, "initial": {"U": "1 - (x < 0.04)/2", "V": "(x < 0.04)/4"}},
    ],
    ids=["Fisher", "upwind", "slow drift", "Cahn-Hilliard", "FitzHugh-Nagumo", "Gray-Scott"],
)
def test_euler_stays_the_choice_for_diffusion(daemon, fields):
    start = {} if "initial" in fields else {"initial": {"u": "random()"}}
    assert (
        Run(daemon, **{"shape": [24, 24], "dt": 0.05, "t_end": 20} | start | fields).result["stepper"]
        == "euler"
    )


def test_a_limit_cycle_may_be_stepped_by_euler(daemon):
    """Van der Pol's, from where its damping is 0."""
    fields = {"shape": [1], "t_end": 400, "dt": 0.01, "initial": {"u": 1}, "stepper": "euler"}
    assert abs(Run(daemon, **fields, equations={"u": "v", "v": "(1 - u^2)*v - u"})["u"]) < 2.1


STEADY = {"shape": [4], "t_end": 1000, "steady_tolerance": 1e-6}


@pytest.mark.parametrize("fields", [{}, {"dt": 0.1}], ids=str)
@pytest.mark.parametrize(
    ("equations", "initial"),
    [
        ({"u": "0.1*u*(1 - u)"}, {"u": 1e-6}),
        ({"u": "where(t > 100, 1, 0) - u"}, {}),
        ({"u": "(t > 100 + 50*x) - u"}, {}),
        ({"u": "1 + exp(-t) - u"}, {}),
({"u": "where(t < 100, -1, 1)*u*(1 - u)"}, {"u": 0.5}),
        ({"w": "w*(1 - w - 2*u)", "u": "u*(1 - u - 0.8*w)"}, {"w": 0.1, "u": 1e-25}),
    ],
    ids=["invader", "forcing", "forcing by cell", "fading forcing", "good season", "rare rival"],
)  # fmt: skip
def test_only_the_last_state_is_steady(daemon, equations, initial, fields):
    run = Run(daemon, **STEADY, equations=equations, initial=initial, **fields)
    assert run.result["steady"]
    assert run.result["t"] < 900
    assert_near(run["u"], 1, 2e-5)


@pytest.mark.parametrize(
    "fields",
    [
        {"equations": {"u": "0.02*u*(1 - u)"}},
        {"equations": {"u": "0.05*u + v", "v": "-u"}},
        {
            "equations": {"u": "-0.9*u - 2*laplace(u) - laplace(laplace(u)) - u^3"},
            "shape": [24],
            "t_end": 300,
        },
        {"equations": {"u": "1 - u"}, "t_end": 5},
    ],
    ids=["absent species", "unstable focus", "Turing", "too soon"],
)
def test_a_state_that_a_disturbance_would_leave_is_not_steady(daemon, fields):
    assert not Run(daemon, **STEADY | fields).result["steady"]


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(
    "fields",
    [
        {"equations": {"u": "laplace(u)"}, "initial": {"u": "x"}},
        {"equations": {"u": "laplace(u) + u - u^3"}, "initial": {"u": "x - 10"}},
        {"equations": {"u": "laplace(u) + u*(u - 0.3)*(1 - u)"}, "initial": {"u": 0.1}},
        {"equations": {"u": "v", "v": "laplace(u) - u - v"}, "initial": {"u": 1}},
        {"equations": {"u": "1 - u", "total": "1 - u"}},
    ],
    ids=["conserved", "pinned front", "Allee", "stable focus", "integral"],
)
def test_stable_states_end_the_run(daemon, fields, precision):
    run = Run(
        daemon, shape=[20], t_end=1e9, boundary="no_flux", steady_tolerance=1e-4, precision=precision,
        timeout_s=60, **fields,
    )  # fmt: skip
    assert run.result["steady"]
    assert run.result["t"] < 1000
    assert run.result["evaluations"] < 50000


@pytest.mark.parametrize("fields", [{"dt": 1e-4}, {}])
def test_one_long_stage_heeds_the_timeout(daemon, fields):
    if daemon.device != "cpu":
        pytest.skip("a stage on a GPU is brief")
    equation = " + ".join(f"sin({k + 1}*u)" for k in range(1500))
    job = daemon.run(
        kind="reaction_diffusion", shape=[2000, 2000], t_end=1, timeout_s=1.5, initial={"u": 1},
        equations={"u": equation}, **fields,
    )  # fmt: skip
    assert job["error"]["code"] == "timeout"
