"""Reductions give what NumPy gives."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp

from grids import Run, failure
from systems import mtx, npy, npz

PLACES = ["argmax", "argmin", "argmax_abs"]
OPS = ["max", "min", "max_abs", *PLACES, "sum", "mean", "std", "norm_fro"]


def expected(a, axis, skip_nan=False):
    def of(name, values):
        return getattr(np, "nan" * skip_nan + name)(values, axis=axis)

    wide = a.astype(np.float64)
    size = abs(a.astype(object)) if a.dtype.kind == "i" else abs(a)
    with warnings.catch_warnings(action="ignore"):
        answers = {name: of(name, a) for name in ("max", "min", "argmax", "argmin")}
        answers |= {name: of(name, wide) for name in ("sum", "mean", "std")}
        answers |= {
            "max_abs": of("max", size),
            "argmax_abs": of("argmax", size),
            "norm_fro": np.sqrt(of("sum", wide**2)),
        }
        if axis is not None or a.ndim == 1:
            answers |= {
                "norm_1": of("sum", abs(wide)),
                "norm_2": answers["norm_fro"],
                "norm_inf": of("max", abs(wide)),
            }
        elif a.ndim == 2:
            sums = np.nansum if skip_nan else np.sum
            answers |= {"norm_1": sums(abs(wide), 0).max(), "norm_inf": sums(abs(wide), 1).max()}
    return answers


def agrees(daemon, a, axis=None, skip_nan=False, content=None):
    wanted = expected(a, axis, skip_nan)
    run = Run(
        daemon,
        "reduce",
        array=daemon.upload(content or npy(a)),
        ops=list(wanted),
        axis=axis,
        skip_nan=skip_nan,
    )
    for op, value in wanted.items():
        got = run.result[op] if axis is None else run[op]
        got = float(got) if isinstance(got, str) else got
        if op in OPS[:6]:
            assert np.array_equal(got, value, equal_nan=a.dtype.kind == "f"), op
        else:
            # Sums are in another order, and cancel.
            scale = np.nanmax(abs(np.nan_to_num(a.astype(float), posinf=0, neginf=0))) * a.size**0.5
            np.testing.assert_allclose(got, value, rtol=1e-12, atol=1e-14 * scale, err_msg=op)
    return run


@pytest.mark.parametrize(
    "shape",
    [
        (1,),
        (7,),
        (300007,),
        (1, 1),
        (3, 50021),
        (50021, 3),
        (517, 301),
        (140000, 2),
        (2, 140000),
        (999, 37),
        (5, 67, 11),
    ],
    ids=str,
)
@pytest.mark.sanitized
def test_every_axis_of_every_shape(daemon, shape):
    a = np.random.default_rng(1).standard_normal(shape).round(1)  # with many ties
    for axis in (None, *range(len(shape)), -1):
        agrees(daemon, a, axis)


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", ">f8", "g", "i1", ">i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
@pytest.mark.parametrize("order", "CF")
def test_every_dtype_keeps_its_own_values(daemon, dtype, order):
    rng, dtype = np.random.default_rng(2), np.dtype(dtype)
    if dtype.kind in "iu":
        # The extremes differ by less than float64 can tell.
        limits = np.iinfo(dtype)
        a = rng.choice(
            np.array([limits.min, limits.min + 1, 0, limits.max - 1, limits.max], dtype),
            (23, 41),
            p=[0.02, 0.3, 0.36, 0.3, 0.02],
        )
    else:
        a = rng.random((23, 41)) < 0.3 if dtype.kind == "b" else rng.standard_normal((23, 41))
    a = np.asarray(a, dtype, order=order)
    agrees(daemon, a)
    for axis in (0, 1):
        assert agrees(daemon, a, axis)["max"].dtype == dtype.newbyteorder("=")
    result = Run(daemon, "reduce", array=daemon.upload(npy(a)), ops="min, argmax").result
    assert (result["min"], result["argmax"]) == (a.min(), a.argmax())


@pytest.mark.sanitized
def test_plain_cases(daemon):
    def of(array, op):
        return Run(daemon, "reduce", array=array, ops=[op]).result[op]

    assert of([[1.5] * 3] * 2, "max_abs") == 1.5
    assert of([-3, -1, -2], "max") == -1
    assert of([2, -5, 5, -5], "argmax_abs") == 1
    assert of([-0.0, 0.0], "argmax") == of([0.0, -0.0], "argmin") == 0
    assert of(4, "sum") == 4
    assert "line 1" in failure(daemon, "reduce", array=daemon.upload(b"NA\n1\n3\n"))["detail"]
    assert of({"generate": "poisson", "shape": [30, 30]}, "norm_inf") == 8
    assert of(daemon.upload("\ufeffheight\r\n3\r\n\r\n4\r\n".encode()), "norm_2") == 5


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("skip_nan", [False, True])
def test_numbers_that_are_not_finite(daemon, special, skip_nan):
    rng = np.random.default_rng(3)
    a = np.where(rng.random((90, 70)) < 0.01, special, rng.standard_normal((90, 70)))
    for axis in (None, 0, 1):
        agrees(daemon, a, axis, skip_nan)


def test_a_line_of_nothing_but_nan(daemon):
    fields = {"array": [[1, 2], ["NaN", "NaN"]], "axis": 1, "skip_nan": True}
    run = Run(daemon, "reduce", **fields, ops=["max", "sum", "mean"])
    assert [run.job["outputs"][op]["values"] for op in ("max", "sum", "mean")] == [
        [2, "NaN"],
        [3, 0],
        [1.5, "NaN"],
    ]
    assert "line 1" in failure(daemon, "reduce", **fields, ops="argmax")["detail"]


@pytest.mark.parametrize("scale", [1e200, 1e-200, 1e300, 1e-310])
def test_norms_neither_overflow_nor_vanish(daemon, scale):
    a = np.random.default_rng(4).standard_normal(100000)
    a[:30000] *= 1e-130 * (scale > 1)
    result = Run(daemon, "reduce", array=daemon.upload(npy(a * scale)), ops=["norm_2", "std"]).result
    assert [result["norm_2"] / scale, result["std"] / scale] == pytest.approx(
        [np.linalg.norm(a), a.std()], rel=1e-12
    )


@pytest.mark.parametrize("first", [1e9, 0])
def test_std_survives_a_large_mean(daemon, first):
    a = 1e9 + np.random.default_rng(5).standard_normal(1000003)
    a[0] = first
    array = daemon.upload(npy(a))
    results = [Run(daemon, "reduce", array=array, ops=["std", "sum"]).result for _ in range(3)]
    assert results[0]["std"] == pytest.approx((a - 1e9).std(), rel=1e-11)
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "mtx"])
@pytest.mark.parametrize("sign", [1, -1, 0])
def test_sparse_matrices_count_their_zeros(daemon, form, sign):
    rng = np.random.default_rng(6)
    a = sign * (rng.integers(1, 4, (31, 17)) * (rng.random((31, 17)) < 0.3)).astype(float) + 0.0
    a[0], a[:, 0], a[5] = sign, 2 * sign, 0
    for axis in (None, 0, 1):
        agrees(
            daemon,
            a,
            axis,
            content=mtx(sp.coo_matrix(a)) if form == "mtx" else npz(sp.csr_matrix(a).asformat(form)),
        )


def test_sparse_repeats_add_up_and_nan_spreads(daemon):
    array = {"shape": [100000, 100000], "row": [7, 7, 99999], "col": [1, 1, 5], "data": [2, 3, -1]}
    result = Run(daemon, "reduce", array=array, ops=["max", "argmin", "mean"]).result
    assert [result[op] for op in ("max", "argmin", "mean")] == [5, 99999 * 100000 + 5, 4e-10]
    assert Run(daemon, "reduce", array=array | {"data": [2, "NaN", 1]}, ops="max").result["max"] == "NaN"


@pytest.mark.parametrize("shape", [(700001,), (901, 803), (3, 300000), (300000, 3)], ids=str)
def test_an_array_larger_than_the_device_streams(start, shape):
    daemon = start("--device-memory-mib", "4")
    a = np.random.default_rng(7).standard_normal(shape).round(1)
    for axis in (None, *range(len(shape))):
        assert agrees(daemon, a, axis).result["peak_device_bytes"] <= 4 << 20 < a.nbytes


@pytest.mark.long
def test_more_than_two_billion_elements(daemon, tmp_path):
    a = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.int8, (2**31 + 1000,))
    a[5], a[-7] = 3, -9
    a.flush()
    with (tmp_path / "a.npy").open("rb") as file:
        result = Run(daemon, "reduce", array=daemon.upload(file), ops=["argmax_abs", "sum"]).result
    assert (result["argmax_abs"], result["sum"]) == (2**31 + 993, -6)


@pytest.mark.parametrize(
    ("fields", "field", "word"),
    [
        ({"array": []}, "array", "empty"),
        ({"ops": ["maximum"]}, "ops", '"max'),
        ({"ops": []}, "ops", "list of names"),
        ({"ops": "norm_2"}, "ops", "norm_fro"),
        ({"axis": 2}, "axis", "(2, 2)"),
        ({"axis": [0, 1]}, "axis", "one whole number"),
    ],
)
def test_mistakes_are_named(daemon, fields, field, word):
    error = failure(daemon, "reduce", **{"array": [[1, 2], [3, 4]]} | fields)
    assert error["field"] == field
    assert word in error["detail"]
