"""Equation text: what it means, and what is said when it is wrong."""

import math
import time

import numpy as np
import pytest
from scipy import special

from grids import Run, assert_near, centres, failure

ONE_STEP = {"shape": [3], "dt": 1, "t_end": 1}


def test_arithmetic_follows_mathematics(daemon):
    cases = {
        "(-1)^2": 1, "-2^2": -4, "-2**2": -4, "2^3^2": 512, "2^-1": 0.5, "1/2": 0.5, "7 - 2 - 1": 4,
        "8/4/2": 1,
        "2-100": -98, "1e-3 + .5 + 2. + 1d2": 102.501, "- -3": 3, "+3": 3, "-7 % 3": 2, "2·3 − 1": 5,
        "2*π - 2*pi": 0,
        "e": math.e, "1 < 2": 1, "2 <= 1": 0, "1 + 1 == 2": 1, "1 != 1": 0, "3 > 2 >= 2": 1, "1 < 3 < 2": 0,
        "1 < 2 and 2 < 1": 0, "0 or 5": 1, "(2 > 1) & (3 > 1)": 1, "0 || 0": 0, "not 1 > 2": 1,
        "1 or 0 and 0": 1,
        "where(0, 1, 2)": 2, "min(3, 1, 2)": 1, "max(3, 1, 7)": 7, "1 +\r\n\t2": 3, "Lx + dx": 4,
    }  # fmt: skip
    run = Run(daemon, **ONE_STEP, equations={f"f{k}": text for k, text in enumerate(cases)})
    assert {text: run.result["fields"][f"f{k}"]["max"] for k, text in enumerate(cases)} == pytest.approx(
        cases, rel=1e-15
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-13), ("float32", 2e-5)])
def test_functions_of_fields(daemon, precision, tolerance):
    a, b = np.linspace(0.05, 0.95, 19), np.linspace(1.1, 2.9, 19)
    names = (
        "abs sign sqrt cbrt exp expm1 log log1p log2 log10 sin cos tan arcsin arccos arctan sinh cosh tanh"
    )
    cases = {f"{name}(a)": getattr(np, name)(a) for name in names.split()} | {
        "floor(b + 0.05)": np.floor(b + 0.05), "ceil(b + 0.05)": np.ceil(b + 0.05),
        "round(b + 0.05)": np.round(b + 0.05),
        "asinh(a) + 2*acosh(b) + 4*atanh(a)": np.arcsinh(a) + 2 * np.arccosh(b) + 4 * np.arctanh(a),
        "erf(a) + 2*erfc(a) + 4*gamma(b)": special.erf(a) + 2 * special.erfc(a) + 4 * special.gamma(b),
        "a^b + a^5 + b^-2 + a^0.5 + (-a)^3 + 2^a": a**b + a**5 + b**-2 + a**0.5 - a**3 + 2**a,
        "atan2(-a, b) + hypot(a, b) + mod(-a, b)": np.arctan2(-a, b) + np.hypot(a, b) + np.mod(-a, b),
        "where(a > 0.52, a/b, min(a, b - 1))": np.where(a > 0.52, a / b, np.minimum(a, b - 1)),
        "1/(1 + exp(1e4*b)) + exp(-1/(a - a))": 0 * a,
    }  # fmt: skip
    equations = {"a": 0, "b": 0} | {f"f{k}": text for k, text in enumerate(cases)}
    run = Run(
        daemon, shape=[19], dt=1, t_end=1, precision=precision, equations=equations, initial={"a": a, "b": b}
    )
    for k, (text, expected) in enumerate(cases.items()):
        np.testing.assert_allclose(run[f"f{k}"], expected, atol=tolerance, equal_nan=False, err_msg=text)


def test_names_are_the_users(daemon):
    """Also those that mean something to mathematics, to CUDA or to a request."""
    names = [
        "E",
        "e",
        "gamma",
        "pi",
        "x",
        "t",
        "α",
        "int",
        "cell",
        "v1",
        "run",
        "value",
        "dataset",
        "nothing",
        "order",
    ]
    run = Run(
        daemon, **ONE_STEP, equations={name: f"-0.5*{name} + gamma(3)" for name in names},
        initial={name: k for k, name in enumerate(names)}, boundary={"x": "no_flux", "value": "no_flux"},
    )  # fmt: skip
    assert_near([run[name][0] for name in names], np.arange(len(names)) / 2 + 2, 1e-14)


def test_constants_keep_their_digits_and_the_precision(daemon):
    digits = 0.12345678901234568
    run = Run(daemon, **ONE_STEP, equations={"u": repr(digits), "v": "p"}, parameters={"p": digits})
    assert run["u"][0] == run["v"][0] == digits
    # In float64 the small addend would survive.
    run = Run(
        daemon, **ONE_STEP, precision="float32", parameters={"p": 1e-10}, initial={"w": 1},
        equations={"u": "(w + 1e-10) - w", "v": "(w + p) - w", "w": 0},
    )  # fmt: skip
    assert (run["u"].dtype, run["u"][0], run["v"][0]) == (np.float32, 0, 0)


def test_time_keeps_float64_in_a_float32_run(daemon):
    run = Run(
        daemon,
        shape=[2],
        precision="float32",
        t_start=1e9,
        t_end=1e9 + 1,
        dt=0.25,
        parameters={"t0": 1e9 + 0.125},
        equations={"u": "t - t0"},
    )
    assert_near(run["u"], 0.25, 1e-7)


def test_indices(daemon):
    rng = np.random.default_rng(1)
    p, m, q, a, pairs = (
        rng.random((3, 4, 5)),
        rng.random((2, 4, 5)),
        rng.random((3, 2)),
        rng.random((3, 3)),
        rng.random((3, 2, 4, 5)),
    )
    run = Run(
        daemon, shape=[4, 5], dt=0.125, t_end=0.125, indices={"i": 3, "k": 3, "j": 2},
        parameters={"q": q, "a[i, k]": a, "same": 0.5, "rank[i]": "i + 1"},
        initial={"P": p, "M[j]": m, "C": pairs},
        define={"limit[i]": "min(j, M[j]/q[i, j])", "below[i]": "where(i > 0, below[i - 1] + P[i - 1], 0)"},
        equations={
            "P[i]": "limit[i] - P[i]*sum(k, a[i][k]*P[k]) + same[i]*below[i] + max(i, 1)/rank[i]",
            "M[j]": "mean(i, q[i, j]*P[i]) - prod(i, P[i]) + max(i, P[i]) + P[0]",
            "C[i, j]": "P[i]*M[j]",
        },
    )  # fmt: skip
    limit = (m / q[:, :, None, None]).min(1)
    ranks = np.array([1, 1 / 2, 2 / 3])[:, None, None]
    assert_near(
        run["P"], p + (limit - p * np.tensordot(a, p, 1) + 0.5 * (p.cumsum(0) - p) + ranks) / 8, 1e-13
    )
    assert_near(run["M"], m + (np.tensordot(q.T, p, 1) / 3 - p.prod(0) + p.max(0) + p[0]) / 8, 1e-13)
    assert_near(run["C"], pairs + p[:, None] * m / 8, 1e-13)
    assert_near([each["mean"] for each in run.result["fields"]["P"]["each"]], run["P"].mean((1, 2)), 1e-13)


def test_a_hundred_fields(daemon):
    rates = np.linspace(0.1, 1, 100)
    run = Run(
        daemon, shape=[5, 7], dt=0.1, t_end=1, indices={"i": 100}, parameters={"r": rates}, initial={"P": 1},
        equations={"P[i]": "laplace(P[i]) - r[i]*P[i]"},
    )  # fmt: skip
    assert_near(run["P"][:, 2, 3], (1 - 0.1 * rates) ** 10, 1e-14)


def test_parameters_over_the_grid(daemon):
    rng = np.random.default_rng(2)
    rain, by_row, by_species = rng.random((3, 4, 5)), rng.random((1, 4, 1)), rng.random((2, 3, 4, 5))
    run = Run(
        daemon, shape=[3, 4, 5], spacing=[0.5, 2, 0.1], dt=1, t_start=3, t_end=4, indices={"i": 2},
        parameters={"rain": rain, "by_row": by_row, "own": by_species, "text": "sin(x) + y*t - z/Lz"},
        equations={"u": "rain + by_row + text", "P[i]": "own[i] + rain[i]"},
    )  # fmt: skip
    z, y, x = np.meshgrid(centres(3, 0.5), centres(4, 2), centres(5, 0.1), indexing="ij")
    assert_near(run["u"], rain + by_row + np.sin(x) + 3 * y - z / 1.5, 1e-13)
    assert_near(run["P"], by_species + rain, 1e-15)


def test_random_starts(daemon):
    fields = {
        "shape": [200, 300], "t_end": 0, "indices": {"i": 2}, "parameters": {"lot": "random()"},
        "equations": {"u": 0, "n": 0, "rest": 0, "P[i]": 0, "Q[i]": 0},
        "initial": {"u": "random()", "n": "normal()", "rest": "1 - u", "P": "random() - random()",
                    "Q": "lot"},
    }  # fmt: skip
    run = Run(daemon, **fields, seed=7)
    u, n, p = run["u"], run["n"], run["P"]
    # Five standard errors of 60,000 draws.
    assert_near(
        [u.mean(), u.var(), n.mean(), n.var(), (n**4).mean() / 10, p.var()],
        [0.5, 1 / 12, 0, 1, 0.3, 1 / 6],
        0.03,
    )
    correlations = np.corrcoef(
        [
            a.ravel()
            for a in (u, np.roll(u, 1, 0), np.roll(u, 1, 1), n, *p, Run(daemon, **fields, seed=8)["u"])
        ]
    )
    assert_near(correlations, np.eye(7), 0.02)
    assert np.array_equal(run["rest"], 1 - u)
    assert np.array_equal(*run["Q"])
    assert np.array_equal(Run(daemon, **fields, seed=7, precision="float32")["u"], u)


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        (
            {"equations": {"u": "D*laplce(u)"}, "parameters": {"D": 1}},
            "equations.u",
            ["column 3", '"laplace"'],
        ),
        (
            {"equations": {"water": "1 - α*watr"}, "parameters": {"α": 1}},
            "equations.water",
            ["column 7", '"water"'],
        ),
        ({"equations": {"u": "2u"}}, "equations.u", ["column 2", "*"]),
        ({"equations": {"u": "u(1 - u)"}}, "equations.u", ["not a function"]),
        ({"equations": {"u": "(1 + u"}}, "equations.u", ["column 7", ")"]),
        ({"equations": {"u": "1 + u)"}}, "equations.u", ["never opened"]),
        ({"equations": {"u": "u = 1"}}, "equations.u", ["right-hand side"]),
        ({"equations": {"u": ""}}, "equations.u", ["column 1"]),
        ({"equations": {"u": "1e999"}}, "equations.u", ["finite"]),
        ({"equations": {"u": 'u); asm("trap;"'}}, "equations.u", ["column 2"]),
        ({"equations": {"u": "sin(u, 2)"}}, "equations.u", ["1 argument"]),
        ({"equations": {"u": "d_dz(u)"}}, "equations.u", ["no z axis"]),
        ({"equations": {"u": "advect(u, 1, 1, 1)"}}, "equations.u", ["one velocity for each axis"]),
        ({"equations": {"u": "laplace(" * 5 + "u" + ")" * 5}}, "equations.u", ["limit of 4"]),
        ({"equations": {"u": "random()"}}, "equations.u", ["noise"]),
        ({"equations": {"u": [1, 2]}}, "equations.u", ["text"]),
        ({"equations": {"u-v": "1"}}, "equations.u-v", ["not a name"]),
        ({"equations": {}}, "equations", ["object"]),
        ({"equations": {"P[i]": "1"}}, "equations.P[i]", ["indices"]),
        ({"equations": {"P[i]": "P"}, "indices": {"i": 2}}, "equations.P[i]", ["1 index"]),
        ({"equations": {"P[i]": "P[i + 1]"}, "indices": {"i": 2}}, "equations.P[i]", ["is 2", "0 to 1"]),
        ({"equations": {"P[i]": "1", "u": "P[i]"}, "indices": {"i": 2}}, "equations.u", ["sum(i"]),
        (
            {"equations": {"P[i]": "g[i]"}, "indices": {"i": 2}, "parameters": {"g": [1, 2, 3]}},
            "parameters.g",
            ["(3,)"],
        ),
        (
            {"equations": {"u": "g"}, "parameters": {"g": np.ones((5, 4))}},
            "parameters.g",
            ["(5, 4)", "(4, 5)"],
        ),
        ({"equations": {"u": "g"}, "parameters": {"g": "NaN"}}, "parameters.g", ["finite"]),
        ({"equations": {"u": "a"}, "define": {"a": "b", "b": "a"}}, "define.a", ["itself"]),
        ({"define": {"unused": "1 +"}}, "define.unused", ["column 4"]),
        ({"parameters": {"u": 1}}, "parameters.u", ["already a field"]),
        ({"initial": {"U": 1}}, "initial.U", ['"u"']),
        ({"initial": {"u": "log(x - 1)"}}, "initial.u", ["[0][0]", "finite"]),
        ({"initial": {"u": 1e300}, "precision": "float32"}, "initial.u", ["float32"]),
        ({"boundary": "noflux"}, "boundary", ["no_flux"]),
        ({"boundary": {"u": {"x-": "no_flux"}}}, "boundary", ["x+"]),
        ({"boundary": {"u": {"left": "no_flux"}}}, "boundary.u.left", ["x-"]),
        ({"boundary": {"z-": "no_flux"}}, "boundary.z-", ["2 axes"]),
        ({"boundary": {"robin": 1}}, "boundary.robin", ["[A, G]"]),
        ({"boundary": {"value": "1 + w"}}, "boundary.value", ["column 5"]),
        ({"shape": [2, 2, 2, 2]}, "shape", ["1 to 3"]),
        ({"shape": [0]}, "shape", ["above 0"]),
        ({"shape": [10**6, 10**6]}, "shape", ["limit"]),
        ({"spacing": [1, 2, 3]}, "spacing", ["list of 2"]),
        ({"t_start": 2}, "t_end", ["before"]),
        ({"snapshots": 0.1}, "snapshots", ["every"]),
        ({"snapshots": [0.5, 0.2]}, "snapshots", ["[1]"]),
        ({"snapshots": {"every": 1e-9}}, "snapshots", ["limit"]),
        ({"snapshot_fields": ["w"]}, "snapshot_fields", ['"u"']),
        ({"noise": {"u": 1}, "stepper": "rkc"}, "stepper", ["noise"]),
        (
            {"equations": {"P[i]": "min(i, 2 - i)"}, "indices": {"i": 3}},
            "equations.P[i]",
            ["already has a value"],
        ),
        (
            {
                "shape": [4],
                "equations": {"P[i]": "g[i]"},
                "indices": {"i": 3},
                "parameters": {"g": [1, 2, 3, 4]},
            },
            "parameters.g",
            ["(4,)"],
        ),
        ({"precision": "float32", "tolerance": 1e-9}, "tolerance", ["float64"]),
    ],
)
def test_mistakes_are_named(daemon, fields, field, words):
    error = failure(daemon, **{"shape": [4, 5], "t_end": 1, "equations": {"u": "laplace(u)"}} | fields)
    assert (error["code"], error["field"]) == ("invalid_input", field)
    assert all(word in error["detail"] for word in words), error["detail"]


@pytest.mark.parametrize(
    "fields",
    [
        {"equations": {"u": "(" * 30000 + "u"}},
        {"equations": {"u": "-" * 30000 + "u"}},
        {"equations": {"u": "!" * 30000 + "u"}},
        {"equations": {"u": "+".join(["u"] * 30000)}},
        {"equations": {"u": "u" + " " * 100000}},
        {"equations": {"u": "sum(i, sum(j, sum(k, u)))"}, "indices": dict.fromkeys("ijk", 1000)},
        {"equations": {"u": "sum(i, sum(j, sin(i + j*u)))"}, "indices": dict.fromkeys("ij", 1000)},
        {"equations": {"P[i,j,k]": "1"}, "indices": dict.fromkeys("ijk", 1024)},
        {"equations": {"u": "d0"}, "define": {f"d{k}": f"d{k + 1}" for k in range(8000)} | {"d8000": "u"}},
        {"equations": {"u": "laplace(u)"}, "boundary": {"value": "laplace(u)"}},
    ],
)
def test_huge_models_are_refused_quickly(daemon, fields):
    began = time.monotonic()
    assert any(
        word in failure(daemon, shape=[4], t_end=1, **fields)["detail"] for word in ("limit", "more than")
    )
    assert time.monotonic() - began < 20
