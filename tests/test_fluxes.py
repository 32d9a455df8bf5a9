"""What passes the faces of cells and walls: transport, drift, masks and fluxes."""

import numpy as np
import pytest
from scipy.special import j0

from grids import Run, assert_near, centres, failure


def orders(error_at, sizes=(20, 40, 80)):
    errors = np.array([error_at(n) for n in sizes])
    return np.log2(errors[:-1] / errors[1:])


@pytest.mark.parametrize(
    "fields", [{}, {"dt": 0.05}, {"dt": 0.004, "stepper": "heun"}, {"precision": "float32"}]
)
def test_transport_conserves_and_stays_positive(daemon, fields):
    """A square in a swirl that is not free of divergence."""
    run = Run(
        daemon, shape=[24, 20], spacing=0.05, t_end=1, boundary="no_flux", snapshots=5,
        initial={"u": "0.2 < x < 0.5 and 0.2 < y < 0.5"},
        equations={"u": "transport(u, cos(4*y) + x, sin(5*x + t))"}, **fields,
    )  # fmt: skip
    assert run["u-snapshots"].min() >= 0
    assert run["u-means"] == pytest.approx(36 / 480, rel=1e-5 if "precision" in fields else 1e-8)
    assert run["u"][5, 5] < 0.5


@pytest.mark.parametrize("velocity", [1, -1])
def test_transport_is_of_second_order(daemon, velocity):
    def error_at(n):
        run = Run(
            daemon, shape=[n], spacing=1 / n, t_end=0.5, initial={"u": "sin(2*pi*x)"},
            equations={"u": f"transport(u, {velocity})"},
        )  # fmt: skip
        return abs(run["u"] + np.sin(2 * np.pi * centres(n, 1 / n))).mean()

    assert min(orders(error_at, (40, 80, 160))) > 1.8


def test_transport_through_open_walls(daemon):
    """In a flow that speeds up, f v is the same everywhere."""
    run = Run(
        daemon, shape=[40], spacing=0.025, t_end=5, equations={"u": "transport(u, 1 + x)"},
        boundary={"x-": {"value": 2}, "x+": {"derivative": 0}},
    )  # fmt: skip
    assert_near(run["u"], 2 / (1 + centres(40, 0.025)), 0.01)


def test_a_shock_moves_at_the_right_speed(daemon):
    run = Run(
        daemon, shape=[100], t_end=80, equations={"u": "transport(u, u/2)"}, initial={"u": "x < 20"},
        boundary={"derivative": 0},
    )  # fmt: skip
    assert_near(run["u"].sum(), 60, 1e-3)
    assert_near(run["u"][[55, 64]], [1, 0], 0.02)


@pytest.mark.parametrize(
    ("velocity", "start", "exact"),
    [("u^(2/3)", "x < 10", "x < 50"), ("1 - u", "where(x < 70, 0.4, 1)", "where(x < 54, 0.4, 1)"),
     ("1 - u", "x < 50", "min(1, max(0, 0.5 - (x - 50)/80))")],
    ids=["runoff", "traffic jam", "green light"],
)  # fmt: skip
def test_a_speed_that_depends_on_the_field(daemon, velocity, start, exact):
    run = Run(
        daemon, shape=[100], t_end=40, boundary={"derivative": 0}, initial={"u": start, "exact": exact},
        equations={"u": f"transport(u, {velocity})", "exact": 0},
    )  # fmt: skip
    assert run["u"].max() < 1.001
    assert abs(run["u"] - run["exact"]).mean() < 0.01


@pytest.mark.parametrize("cross", ["0.1*laplace(v)", "diffuse(0.1 + x, v)", "d_dx(0.1*d_dx(v))"])
def test_a_closed_wall_stops_cross_diffusion_but_no_force(daemon, cross):
    run = Run(
        daemon, shape=[10], spacing=0.1, t_end=1, initial={"u": 1},
        equations={"u": f"laplace(u) + {cross}", "v": "laplace(v)", "integral": "laplace(v)"},
        boundary={"x": "no_flux", "v": {"x-": {"value": 1}, "x+": {"value": 0}}},
    )  # fmt: skip
    assert_near(run["u"].mean(), 1, 1e-12)
    assert_near(run["integral"], run["v"], 1e-9)


def test_a_thin_barrier_in_a_nonlinear_medium(daemon):
    fields = {"shape": [21], "t_end": 300, "boundary": "no_flux", "initial": {"u": "x < 10"}}
    plain, mixed = (
        Run(daemon, **fields, equations={"u": f"diffuse(where(10 < x < 11, 1e-4, {medium}), u)"})["u"]
        for medium in ("2", "2 + 0.001*u")
    )
    assert_near(mixed, plain, 1e-4)


def test_a_named_step_that_empties_a_cell_fails(daemon):
    error = failure(
        daemon, shape=[50], t_end=13, dt=1.3, stepper="rk4", equations={"u": "transport(u, 1)"},
        initial={"u": "x < 10"},
    )  # fmt: skip
    assert (error["code"], error["field"]) == ("diverged", "dt")
    assert "fall below 0" in error["detail"]


@pytest.mark.parametrize(
    ("drift", "boundary"),
    [
        ("advect(u, 0.5)", "no_flux"),
        ("advect(u, 0.5)", {"x-": {"robin": [0.5, 0]}, "x+": {"robin": [-0.5, 0]}}),
        ("transport(u, 0.5)", "no_flux"),
        ("transport(u, 0.5)", {"x-": {"robin": [0.5, 0]}, "x+": {"robin": [-0.5, 0]}}),
        ("transport(u, 0.5)", {"flux": 0}),
        ("-d_dx(0.5*u)", "no_flux"),
        ("-0.5*d_dx(u)", "no_flux"),
        ("diffuse(u, -0.5*x)", "no_flux"),
        ("-d_dx(u*d_dx(0.5*x))", "no_flux"),
    ],
    ids=str,
)
def test_a_closed_wall_holds_back_a_drift(daemon, drift, boundary):
    u = Run(
        daemon, shape=[100], spacing=0.1, t_end=200, boundary=boundary, initial={"u": "abs(x - 5) < 1"},
        equations={"u": f"laplace(u) + {drift}"},
    )["u"]  # fmt: skip
    exact = np.exp(0.5 * centres(100, 0.1))
    assert_near(u.mean(), 0.2, 1e-10)
    assert u == pytest.approx(0.2 * exact / exact.mean(), rel=0.15 if "advect" in drift else 0.02)


@pytest.mark.parametrize("is_array", [False, True])
def test_a_flow_along_closed_walls_leaves_a_uniform_field_alone(daemon, is_array):
    y, x = np.meshgrid(centres(12, np.pi / 12), centres(12, np.pi / 12), indexing="ij")
    arrays = {"vx": np.sin(x) * np.cos(y), "vy": -np.cos(x) * np.sin(y)}
    run = Run(
        daemon, shape=[12, 12], spacing=np.pi / 12, t_end=5, boundary="no_flux", initial={"T": 300},
        parameters=arrays if is_array else {"vx": "sin(x)*cos(y)", "vy": "-cos(x)*sin(y)"},
        equations={"T": "advect(T, vx, vy)"},
    )  # fmt: skip
    assert_near(run["T"], 300, 1e-9)


def test_a_field_that_advects_itself_into_a_closed_wall_is_refused(daemon):
    error = failure(daemon, shape=[9], t_end=1, boundary="no_flux", equations={"u": "advect(u, u)"})
    assert error["field"] == "equations.u"
    assert '{"derivative": 0}' in error["detail"]


@pytest.mark.parametrize(
    "flow",
    [
        "100*d_dx(O*d_dx(Z))",
        "100*diffuse(O, Z)",
        "-100*diffuse(O, -Z)",
        "transport(O, -100*d_dx(Z))",
        "-d_dx(runoff)",
    ],
)
@pytest.mark.parametrize("is_array", [False, True])
def test_water_runs_downhill(daemon, flow, is_array):
    height = 2 * np.cos(2 * np.pi * centres(48, 2) / 96)
    water = Run(
        daemon, shape=[48], spacing=2, t_end=200,
        parameters={"Z": height if is_array else "2*cos(2*pi*x/96)"},
        define={"runoff": "-100*O*d_dx(Z)"}, equations={"O": f"1 - 0.1*O + {flow}"},
    )["O"]  # fmt: skip
    assert_near(water.mean(), 10, 1e-6)
    # On the ridge the flow spreads at the rate 100 Z''.
    assert water.min() == pytest.approx(1 / (0.1 + 200 * (2 * np.pi / 96) ** 2), rel=0.01)
    assert water.argmax() in (23, 24)


def test_water_leaves_a_slope_through_an_open_wall(daemon):
    run = Run(
        daemon, shape=[20], t_end=100, parameters={"Z": -0.5 * centres(20, 1)},
        equations={"O": "1 + diffuse(O, Z)"}, boundary={"x-": "no_flux", "x+": {"derivative": 0}},
    )  # fmt: skip
    assert_near(run["O"][-1], 40, 1e-3)
    assert_near(run["O"][5:-5], 2 * centres(20, 1)[5:-5], 1e-2)


@pytest.mark.parametrize(
    "equation",
    [
        "laplace(n) - chi*d_dx(n*d_dx(c))",
        "laplace(n) - diffuse(chi*n, c)",
        "d_dx(d_dx(n) - chi*n*d_dx(c))",
        "laplace(n) + transport(n, chi*d_dx(c))",
    ],
)
def test_chemotaxis_conserves_and_stays_positive(daemon, equation):
    run = Run(
        daemon, shape=[100], spacing=0.2, t_end=20, boundary="no_flux", snapshots=10, parameters={"chi": 10},
        equations={"n": equation, "c": "laplace(c) + n - c"}, initial={"n": "1 + 0.01*cos(pi*x/4)", "c": 1},
    )  # fmt: skip
    assert run["n-snapshots"].min() >= 0
    assert run["n"].max() > 20
    assert_near(run["n-means"], 1, 1e-10)


def test_drift_is_of_second_order(daemon):
    """Boltzmann's distribution, on a surface."""

    def error_at(n):
        u = Run(
            daemon, shape=[n, n], spacing=2 * np.pi / n, t_end=25, initial={"u": 1},
            parameters={"V": "sin(x)*cos(y)"},
            equations={"u": "laplace(u) + d_dx(u*d_dx(V)) + d_dy(u*d_dy(V))"},
        )["u"]  # fmt: skip
        exact = np.exp(-np.outer(np.cos(centres(n, 2 * np.pi / n)), np.sin(centres(n, 2 * np.pi / n))))
        return abs(u - exact / exact.mean()).mean()

    assert min(orders(error_at, (16, 32))) > 1.8


def test_nested_first_derivatives_couple_all_cells(daemon):
    run = Run(
        daemon, shape=[20], spacing=0.05, t_end=4, equations={"u": "d_dx((1 + x)*d_dx(u))"},
        boundary={"x-": {"value": 0}, "x+": {"value": 1}},
    )  # fmt: skip
    assert_near(run["u"], np.log2(1 + centres(20, 0.05)), 1e-4)


@pytest.mark.parametrize(
    "equation",
    [
        "diffuse(m*(1 + u), u)",
        "diffuse(where(m, 1 + u^2, 0), u)",
        "diffuse(m + m*u, u)",
        "diffuse(m/(1 + u), u)",
        "d_dx(m*(1 + u)*d_dx(u))",
        "d_dx(m*d_dx(u))",
    ],
)
def test_nothing_passes_where_the_coefficient_is_0(daemon, equation):
    run = Run(
        daemon, shape=[20], t_end=1000, boundary="no_flux", parameters={"m": "x < 10"},
        equations={"u": equation}, initial={"u": "m*x/5"},
    )  # fmt: skip
    assert_near(run["u"], centres(20, 1) < 10, 1e-5)
    assert not run["u"][10:].any()


@pytest.mark.parametrize(
    "equation",
    [
        "3*laplace(u)",
        "diffuse(exp(3*x), u)",
        "diffuse(0.1 + u^2, u) + transport(u, 1, -2)",
        "diffuse(exp(normal), u)",
        "laplace(u^3 - 1e-4*laplace(u))",
        "transport(u, -1)",
    ],
)
def test_all_of_a_flux_comes_in(daemon, equation):
    run = Run(
        daemon, shape=[4, 10], spacing=0.1, t_end=0.5, equations={"u": equation.replace("normal", "k")},
        parameters={"k": "normal()"}, boundary={"x-": "no_flux", "x+": {"flux": "10*y"}, "y": {"flux": 0.1}},
    )  # fmt: skip
    assert_near(run["u"].mean(), 0.5 * (2 + 2 * 0.1 / 0.4), 1e-8)


@pytest.mark.parametrize("is_array", [False, True])
@pytest.mark.parametrize("wall", [{"flux": 1}, {"derivative": "1/D"}, {"flux": "1 + u_wall - u"}], ids=str)
@pytest.mark.parametrize("equation", ["diffuse(D, u)", "d_dx(D*d_dx(u))"])
def test_flux_walls_are_of_second_order(daemon, equation, wall, is_array):
    def error_at(n):
        x = centres(n, 1 / n)
        run = Run(
            daemon, shape=[n], spacing=1 / n, t_end=8, tolerance=1e-8, equations={"u": equation},
            parameters={"D": np.exp(2 * x) if is_array else "exp(2*x)", "u_wall": (1 - np.exp(-2)) / 2},
            boundary={"x-": {"value": 0}, "x+": wall},
        )  # fmt: skip
        return abs(run["u"] - (1 - np.exp(-2 * x)) / 2).max()

    assert min(orders(error_at, (32, 64))) > 1.8


@pytest.mark.parametrize("wall", ["flux", "derivative"])
@pytest.mark.parametrize(
    "equation", ["diffuse(x, u)/x", "d_dx(x*d_dx(u))/x", "laplace(u) + d_dx(u)/x", "diffuse(r, u)/r"]
)
def test_a_flux_into_a_cylinder(daemon, equation, wall):
    def error_at(n):
        x = centres(n, 1 / n)
        run = Run(
            daemon, shape=[n], spacing=1 / n, t_end=0.3, tolerance=1e-9, equations={"u": equation},
            parameters={"r": x}, initial={"u": j0(2 * x)},
            boundary={"x-": "no_flux", "x+": {wall: "-2*0.5767248077568734*exp(-4*t)"}},
        )  # fmt: skip
        return abs(run["u"] - j0(2 * x) * np.exp(-1.2)).max()

    assert min(orders(error_at, (20, 40))) > 1.7


def test_a_flux_into_a_sphere(daemon):
    def error_at(n):
        run = Run(
            daemon, shape=[n], spacing=1 / n, t_end=0.2, equations={"u": "diffuse(x^2, u)/x^2"},
            initial={"u": "x^2/2"}, boundary={"x-": "no_flux", "x+": {"flux": 1}},
        )  # fmt: skip
        return abs(run["u"] - centres(n, 1 / n) ** 2 / 2 - 0.6).max()

    assert min(orders(error_at, (20, 40))) > 1.7
