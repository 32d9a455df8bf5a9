"""Derivatives and boundaries, against NumPy's padding and against exact solutions."""

import numpy as np
import pytest

from grids import Run, assert_near, centres

CONDITIONS = ["periodic", "no_flux", {"value": 0.7}, {"derivative": -0.4}, {"robin": [1.5, 0.3]}]


def neighbours(u, axis, condition, h):
    """The values before and after each cell."""
    u = np.moveaxis(u, axis, 0)
    if condition == "periodic":
        ends = u[-1], u[0]
    elif condition == "no_flux":
        ends = u[0], u[-1]
    elif "value" in condition:
        ends = [2 * condition["value"] - end for end in (u[0], u[-1])]
    else:
        a, g = condition.get("robin", [0, condition.get("derivative")])
        ends = [(g + end * (1 / h - a / 2)) / (1 / h + a / 2) for end in (u[0], u[-1])]
    padded = np.concatenate([[ends[0]], u, [ends[1]]])
    return np.moveaxis(padded[:-2], 0, axis), np.moveaxis(padded[2:], 0, axis)


@pytest.mark.parametrize("condition", CONDITIONS, ids=str)
@pytest.mark.parametrize("shape", [(1,), (601,), (33, 1), (2, 3), (37, 301), (5, 7, 9), (3, 2, 300)], ids=str)
def test_steps_match_numpy(daemon, shape, condition):
    rng = np.random.default_rng(3)
    spacing = [1.5, 0.8, 1.1][: len(shape)]
    u, speed = rng.random(shape), rng.standard_normal(shape)
    if condition == "no_flux":  # it closes the wall, and the speed there is then the last cell's
        speed[..., :2] = speed[..., :1]
        speed[..., -2:] = speed[..., -1:]
    velocities = ", ".join(["speed", "-0.3", "0.2"][: len(shape)])
    fields = {
        "shape": shape, "spacing": spacing, "dt": 0.02, "t_end": 0.38, "boundary": condition,
        "stepper": "euler", "parameters": {"speed": speed},
        "equations": {"u": f"laplace(u) + advect(u, {velocities}) + u*d_dx(u) - 0.2*d2_dx2(u)"},
        "initial": {"u": u},
    }  # fmt: skip
    for _ in range(19):
        slope = 0
        for axis, v in zip(range(len(shape) - 1, -1, -1), (speed, -0.3, 0.2), strict=False):
            h = spacing[axis]
            before, after = neighbours(u, axis, condition, h)
            second = (before + after - 2 * u) / h**2
            backward, forward = np.moveaxis(u - before, axis, 0), np.moveaxis(after - u, axis, 0)
            if condition != "periodic":  # what flows in has the value on the wall
                backward[0] /= 2
                forward[-1] /= 2
            upwind = np.where(v > 0, np.moveaxis(backward, 0, axis), np.moveaxis(forward, 0, axis))
            slope = slope + second - v * upwind / h
            if condition == "no_flux":
                held, carried = np.moveaxis(slope, axis, 0), np.moveaxis(v * u / h, axis, 0)
                held[0] -= carried[0]
                held[-1] += carried[-1]
            if axis == len(shape) - 1:
                slope += u * (after - before) / (2 * h) - 0.2 * second
        u = u + 0.02 * slope
    blocked = Run(daemon, **fields)["u"]
    assert_near(blocked, u, 1e-13)
    assert np.array_equal(Run(daemon, **fields, blocking=False)["u"], blocked)


@pytest.mark.parametrize("stepper", ["euler", "heun", "rk4"])
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_blocking_changes_no_bit(daemon, stepper, precision):
    fields = {
        "shape": [131, 258], "dt": 0.1, "t_end": 150.05, "stepper": stepper, "precision": precision,
        "noise": {"v": 0.01},
        "equations": {"u": "laplace(u) + u - u^3 - v + 0.1*sin(t)", "v": "0.5*laplace(v) + 0.1*(u - v)"},
        "initial": {"u": "random() - 0.5"},
        "boundary": {"u": {"x-": {"value": "cos(t + y)"}, "x+": "no_flux"}},
    }  # fmt: skip
    if daemon.device == "cpu":
        pytest.skip("only a GPU blocks")
    blocked, plain = Run(daemon, **fields), Run(daemon, **fields, blocking=False)
    assert np.array_equal(blocked["u"], plain["u"])


@pytest.mark.parametrize(
    ("shape", "stepper", "precision"),
    [
        ([50, 61, 70], "euler", "float32"),
        ([2, 300, 401], "euler", "float64"),
        ([90, 100, 110], "heun", "float32"),
        ([120, 110, 100], "rk4", "float64"),
    ],
)
def test_blocking_changes_no_bit_in_3d(daemon, shape, stepper, precision):
    fields = {
        "shape": shape, "dt": 0.1, "t_end": 30.15, "stepper": stepper, "precision": precision,
        "equations": {"u": "laplace(u) - u*v + 0.1*sin(t)", "v": "0.5*laplace(v) + 0.1*(1 - v)"},
        "initial": {"u": "random()", "v": "random()"},
        "boundary": {"u": {"z": "no_flux"}},
    }  # fmt: skip
    if daemon.device == "cpu":
        pytest.skip("only a GPU blocks")
    blocked, plain = Run(daemon, **fields), Run(daemon, **fields, blocking=False)
    assert np.array_equal(blocked["u"], plain["u"])
    assert np.array_equal(blocked["v"], plain["v"])


@pytest.mark.parametrize(
    ("equations", "arrays"),
    [({"u[i]": "diffuse(D, u[i])"}, 6), ({"u[i]": "(1 + i)*D*u[i]"}, 1)],
    ids=["one for each face", "not one for each species"],
)
def test_a_map_takes_few_arrays(daemon, equations, arrays):
    fields = {"shape": [40, 50, 60], "dt": 0.01, "t_end": 0.01, "indices": {"i": 8}}
    run = Run(daemon, **fields, parameters={"D": "1 + random()"}, equations=equations)
    assert round(run.result["peak_device_bytes"] / (8 * 40 * 50 * 60)) == 2 * 8 + arrays


def test_a_long_run_on_a_large_grid_agrees_with_plain_steps(daemon):
    """It is planned as a long one, and ends early as steady."""
    fields = {
        "shape": [2400, 2002], "dt": 0.2, "stepper": "euler", "boundary": "no_flux", "steady_tolerance": 1e-3,
        "equations": {"u": "laplace(u) + 0.2*(v - u)", "v": "0.5*laplace(v) + 0.2*(1 - v)"},
        "initial": {"u": "random()", "v": "random()"},
    }  # fmt: skip
    if daemon.device == "cpu":
        pytest.skip("only a GPU blocks")
    long = Run(daemon, **fields, t_end=1e6)
    assert long.result["steady"]
    plain = Run(daemon, **fields | {"steady_tolerance": None}, t_end=long.result["t"], blocking=False)
    assert_near(long["u"], plain["u"], 1e-13)


def test_conditions_by_field_and_side(daemon):
    """Each steady state is a plane, which the grid holds exactly."""
    run = Run(
        daemon, shape=[6, 8], spacing=0.25, t_end=1e4, steady_tolerance=1e-11, indices={"i": 2},
        parameters={"high": [3, 5]},
        equations={"a": "laplace(a)", "b": "laplace(b)", "c": "laplace(c)", "P[i]": "laplace(P[i])"},
        boundary={
            "y": "no_flux", "x-": {"value": 1},
            "a": {"x+": {"derivative": 2}},
            "b": {"x+": {"robin": [2, 17]}, "y": "periodic"},
            "c": {"value": "x - 2*y"},
            "P": {"x+": {"value": "high[i]"}},
        },
    )  # fmt: skip
    y, x = np.meshgrid(centres(6, 0.25), centres(8, 0.25), indexing="ij")
    assert run.result["steady"]
    assert run.result["t"] < 1e3
    assert_near(
        [run["a"], run["b"], run["c"], *run["P"]], [1 + 2 * x, 1 + 3 * x, x - 2 * y, 1 + x, 1 + 2 * x], 1e-9
    )


def test_layers_conduct_in_series(daemon):
    run = Run(
        daemon, shape=[20], spacing=0.1, t_end=300, equations={"u": "diffuse(where(x < 1, 1, 0.01), u)"},
        tolerance=1e-9,
        boundary={"x-": {"value": 0}, "x+": {"value": 101}},
    )  # fmt: skip
    x = centres(20, 0.1)
    assert_near(run["u"], np.where(x < 1, x, 1 + 100 * (x - 1)), 1e-9 * 101)


def test_a_front_enters_empty_cells(daemon):
    """Barenblatt's solution of the porous medium equation."""
    exact = "max(0, t^(-1/3)*(1 - (x - 10)^2/(12*t^(2/3))))"
    run = Run(
        daemon,
        shape=[400],
        spacing=0.05,
        t_start=1,
        t_end=4,
        equations={"u": "diffuse(2*u, u)"},
        initial={"u": exact},
    )
    x = centres(400, 0.05)
    assert_near(run["u"], np.maximum(0, 4 ** (-1 / 3) * (1 - (x - 10) ** 2 / (12 * 4 ** (2 / 3)))), 3e-3)


@pytest.mark.parametrize("boundary", ["periodic", "no_flux"])
@pytest.mark.parametrize(
    "equation",
    [
        "laplace(u^3 - u - 0.5*laplace(u))",
        "diffuse(D, u)",
        "diffuse(1 + x*u^2, u)",
        "laplace(u) - d_dx(u*d_dx(v)) - d_dy(u*d_dy(v))",
    ],
)
def test_flux_forms_conserve(daemon, boundary, equation):
    u = np.random.default_rng(4).random((9, 13))
    run = Run(
        daemon, shape=u.shape, dt=0.005, t_end=1, boundary=boundary, parameters={"D": "exp(normal())"},
        equations={"u": equation, "v": "laplace(v) + u - v"}, initial={"u": u, "v": "random()"},
    )  # fmt: skip
    assert_near(run["u"].sum(), u.sum(), 1e-11)
    assert abs(run["u"] - u).max() > 0.1


def test_nested_derivatives_of_a_wave(daemon):
    y, x = np.meshgrid(centres(16, 1), centres(24, 1), indexing="ij")
    k, m, u = 2 * np.pi / 24, 2 * np.pi / 16, np.sin(2 * np.pi * x / 24) * np.sin(2 * np.pi * y / 16)
    run = Run(
        daemon,
        shape=u.shape,
        dt=1,
        t_end=1,
        initial={"u": u},
        equations={"u": 0, "a": "laplace(laplace(u))", "b": "d_dx(d_dy(u))"},
    )
    assert_near(run["a"], (4 * np.sin(k / 2) ** 2 + 4 * np.sin(m / 2) ** 2) ** 2 * u, 1e-13)
    assert_near(run["b"], np.sin(k) * np.sin(m) * np.cos(k * x) * np.cos(m * y), 1e-13)


def test_walls_are_of_second_order(daemon):
    """u = exp(-t) cos(x + 0.3), with a value on one side and a Robin condition on the other."""
    boundary = {
        "x-": {"value": "exp(-t)*cos(0.3)"},
        "x+": {"robin": [2, "exp(-t)*(2*cos(x + 0.3) - sin(x + 0.3))"]},
    }
    errors = []
    for n in (10, 20, 40):
        run = Run(
            daemon,
            shape=[n],
            spacing=1 / n,
            t_end=0.5,
            tolerance=1e-10,
            equations={"u": "laplace(u)"},
            initial={"u": "cos(x + 0.3)"},
            boundary=boundary,
        )
        errors.append(abs(run["u"] - np.exp(-0.5) * np.cos(centres(n, 1 / n) + 0.3)).max())
    assert_near(np.log2(np.divide(errors[:-1], errors[1:])), 2, 0.1)


@pytest.mark.parametrize(
    "equation", ["laplace(u^2)", "diffuse(2*u, u)", "2*diffuse(u, u)", "laplace(square)"]
)
@pytest.mark.parametrize(("left", "right"), [(2, 0), (0, 1)])
def test_nonlinear_diffusion_feels_a_value_on_the_wall(daemon, equation, left, right):
    """From an empty start to the steady state, in which u² is linear."""
    run = Run(
        daemon,
        shape=[20],
        spacing=0.05,
        t_end=30,
        equations={"u": equation},
        define={"square": "u*u"},
        boundary={"x-": {"value": left}, "x+": {"value": right}},
    )
    assert_near(run["u"] ** 2, left**2 + (right**2 - left**2) * centres(20, 0.05), 1e-5)


def test_inflow_brings_the_value_on_the_wall(daemon):
    run = Run(
        daemon,
        shape=[20],
        dt=1,
        t_end=7,
        equations={"u": "advect(u, 1)"},
        boundary={"x-": {"value": 1}, "x+": {"derivative": 0}},
    )
    assert run["u"].tolist() == [1] * 7 + [0] * 13
