"""Every way to send a matrix gives the same answer, and bad input is named with its place."""

import gzip
import json

import numpy as np
import pytest
import scipy.sparse as sp

from systems import SMALL, answer, array_of, mtx, npy, npz, poisson, random_spd, refusal, saved

A = random_spd(400, np.random.default_rng(5))
EXACT = np.arange(400.0)
BANNER = b"%%MatrixMarket matrix coordinate real general\n"


def disordered(rng):
    """A's entries split in two, and in no order within each row."""
    coo = A.tocoo()
    share = rng.random(coo.nnz)
    row, col = np.tile(coo.row, 2), np.tile(coo.col, 2)
    order = np.lexsort((rng.random(len(row)), row))
    return row[order], col[order], np.r_[share * coo.data, (1 - share) * coo.data][order]


ROW, COL, DATA = disordered(np.random.default_rng(6))
UNSORTED = sp.csr_matrix((DATA, COL, 2 * A.indptr), shape=A.shape)


def csr_json(a):
    return {
        "shape": a.shape,
        "indptr": a.indptr.tolist(),
        "indices": a.indices.tolist(),
        "data": a.data.tolist(),
    }


FORMS = {
    "lists": A.toarray().tolist(),
    "csr": csr_json(A),
    "unsorted csr with repeats": csr_json(UNSORTED),
    "coo with repeats": {
        "shape": A.shape,
        "row": ROW[::-1].tolist(),
        "col": COL[::-1].tolist(),
        "data": DATA[::-1].tolist(),
    },
    "mtx": mtx(A, symmetry="general"),
    "symmetric mtx": mtx(A, symmetry="symmetric"),
    "gzipped mtx": gzip.compress(mtx(A)),
    "gzip of two members": gzip.compress(mtx(A)[:999]) + gzip.compress(mtx(A)[999:]),
    "dense mtx": mtx(A.toarray()),
    "npy": npy(A.toarray()),
    "npz": npz(A),
    "compressed npz": npz(A, compressed=True),
    "unsorted npz with repeats": npz(UNSORTED),
}


def field(daemon, form):
    return daemon.upload(form) if isinstance(form, bytes) else form


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_a_matrix(daemon, name):
    job = daemon.run(matrix=field(daemon, FORMS[name]), rhs=(A @ EXACT).tolist(), tolerance=1e-13)
    np.testing.assert_allclose(answer(daemon, job), EXACT, atol=1e-8)


@pytest.mark.parametrize(
    "rhs",
    [
        [[5], [4]],
        [[5, 4]],
        npy([5, 4]),
        mtx(np.array([[5], [4]])),
        mtx(sp.coo_matrix([[5], [4]])),
        saved(np.savez, b=[5.0, 4]),
    ],
    ids=["column", "row", "npy", "dense mtx", "sparse mtx", "npz"],
)
def test_forms_of_a_vector(daemon, rhs):
    np.testing.assert_allclose(
        answer(daemon, daemon.run(matrix=SMALL["matrix"], rhs=field(daemon, rhs))), [1, 1]
    )


def test_long_lists_are_shown_by_reference_and_go_with_the_job(daemon):
    job = daemon.run(matrix=csr_json(A))
    shown = job["request"]["matrix"]
    assert shown["indptr"] == A.indptr.tolist()
    assert list(shown["data"]) == ["dataset"]
    assert np.array_equal(answer(daemon, daemon.run(matrix=shown)), answer(daemon, job))


def test_a_large_file_is_parsed_in_pieces_and_its_lines_counted(daemon):
    a = poisson(150, 150)
    lines = mtx(a, symmetry="general").split(b"\n")
    lines[5000:5000] = [b"", b"% a comment"]
    job = daemon.run(matrix=daemon.upload(b"\n".join(lines)), rhs=(a @ np.ones(22500)).tolist())
    np.testing.assert_allclose(answer(daemon, job), 1, atol=1e-5)
    lines[90000] = lines[100000] = b"1 1 x"
    assert "line 90001:" in refusal(daemon, matrix=daemon.upload(b"\n".join(lines)))["detail"]


def spoiled_npz(**members):
    whole = {"format": "csr", "shape": [2, 2], "indptr": [0, 1, 2], "indices": [0, 1], "data": [1.0, 2.0]}
    return saved(np.savez, **whole | members)


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


CSR = {"shape": [2, 2], "indptr": [0, 1, 2], "indices": [0, 1], "data": [1, 2]}
BAD_MATRICES = [
    ([[1, 2], [3]], "element [1] has length 1"),
    ([[1, "a"], [3, 4]], "element [0][1] is a string"),
    ([[1, 0], [0, "NaN"]], "element [1][1] is NaN"),
    ([[1, 2, 3], [4, 5, 6]], "rectangular"),
    ([], "must be square"),
    (7, "must be square"),
    ("A.mtx", "upload it"),
    (CSR | {"indices": [0, 2]}, "indices[1] is 2"),
    (CSR | {"indices": [-1, 1]}, "indices[0] is -1"),
    (CSR | {"indices": [0, 0.5]}, "indices[1] is 0.5"),
    (CSR | {"indptr": [0, 2]}, "indptr has length 2"),
    (CSR | {"indptr": [1, 2, 3]}, "indptr[0] is 1"),
    (CSR | {"indptr": [0, 2, 1]}, "indptr[2] is 1"),
    (CSR | {"data": [1]}, "data has shape (1,)"),
    (CSR | {"data": [1, "Infinity"]}, "data[1] is Infinity"),
    (CSR | {"indexes": []}, 'did you mean "indices"'),
    ({"shape": [2, 2], "row": [0, 2], "col": [0, 1], "data": 1}, "row[1] is 2"),
    ({"shape": [1, 1], "row": [0, 0], "col": [0, 0], "data": 1e308}, "add up to infinity"),
    ({"row": [0], "col": [0], "data": [1]}, "matrix.shape: is required"),
    ({"pattern": CSR, "data": [1, 2, 3]}, "the pattern has 2 entries"),
    ({"job": "0" * 24, "output": "x"}, "there is no job"),
    ({"dataset": "0" * 64, "dtype": "float64"}, "needs both dtype and shape"),
    ({"dataset": "0" * 64, "dtype": "float", "shape": 1}, 'did you mean "float64"'),
    ({"generate": "poison", "shape": [3]}, 'did you mean "poisson"'),
    ({"generate": "poisson", "shape": [0]}, "matrix.shape"),
    ({"generate": "banded", "n": 3}, "matrix.n"),
    ({"dataset": "0" * 64}, "there is no dataset"),
    ({"dataset": "../gpusolve.db"}, "64 hexadecimal digits"),
    (BANNER + b"2 2 2\n1 1 1\n3 2 1\n", "line 4: entry (3, 2) is out of range"),
    (BANNER + b"2 2 2\n0 0 1\n1 1 1\n", "line 3: entry (0, 0) is out of range"),
    (BANNER + b"% note\n2 2 2\n1 1 1\n2 2 nan\n", "line 5: the value is NaN"),
    (BANNER + b"2 2 2\n1 1 1\n2 2 1e999\n", "line 4: the value is Infinity"),
    (BANNER + b"2 2 3\n1 1 1\n2 2 1\n", "truncated: it ends at line 4, after 2 of the 3"),
    (BANNER + b"2 2 2\n1 1 1\n2 2\n", "line 4: expected a row, a column and a number"),
    (BANNER + b"2 2 2\n1 1 1\n2 2 1,5\n", "line 4: expected"),
    (BANNER + b"2 2 1\n1 1 1\n2 2 1\n", "line 4: the size line announces 1 entries"),
    (BANNER + b"2 2 -1\n", "line 2: the size line"),
    (BANNER + b"2 2 999999999999999\n1 1 1\n", "truncated"),
    (BANNER + b"2000000000 2000000000 1\n1 1 1\n", "a row is empty"),
    (BANNER + b"1 1 1\n1 1 \xff\xfe\n", "line 3"),
    (BANNER, "truncated before its size line"),
    (BANNER.replace(b"general", b"symmetric") + b"2 2 4\n1 1 4\n2 1 1\n1 2 1\n2 2 3\n", "both triangles"),
    (gzip.compress(mtx(A))[:3000], "truncated: it ends at byte 3000"),
    (flipped(gzip.compress(mtx(A)), -6), "damaged"),
    (npy(np.eye(3))[:-1], "truncated: float64 of shape (3, 3) takes 72 bytes, and 71"),
    (npy(np.eye(3))[:20], "truncated inside its header"),
    (npy(np.eye(2) * 1j), "complex"),
    (npy(np.ones(4)), "needs two axes"),
    (npy(A), "scipy.sparse.save_npz"),
    (npz(A)[:-30], "truncated"),
    (flipped(npz(A), 3000), 'damaged in its member "indices.npy"'),
    (flipped(npz(A, compressed=True), 3000), "damaged"),
    (spoiled_npz(indices=np.array([0, 5], np.int32)), "indices[1] is 5"),
    (spoiled_npz(data=[1, np.nan]), "data[1] is NaN"),
    (saved(np.savez, a=[1], b=[2]), "holds a.npy, b.npy"),
    (b"MATLAB 5.0 MAT-file" + bytes(200), "MATLAB"),
]


@pytest.mark.parametrize(("matrix", "words"), BAD_MATRICES, ids=[words for _, words in BAD_MATRICES])
def test_a_bad_matrix_is_named(daemon, matrix, words):
    error = refusal(daemon, matrix=field(daemon, matrix))
    assert words in error["detail"]
    assert error["field"].startswith("matrix")


@pytest.mark.parametrize("name", ["rhs", "x0"])
@pytest.mark.parametrize(
    ("vector", "words"),
    [
        ([1, 2, 3], "must have length 2"),
        (npy([1.0]), "must have length 2"),
        (npy([1, np.inf]), "element [1] is Infinity"),
        ("NaN", "is NaN"),
    ],
    ids=["list", "file", "infinity", "nan"],
)
def test_a_bad_vector_is_named(daemon, name, vector, words):
    error = refusal(daemon, **SMALL | {name: field(daemon, vector)})
    assert words in error["detail"]
    assert error["field"] == name


@pytest.mark.parametrize(
    "whole",
    [mtx(poisson(3, 3)), npy(np.eye(3)), npz(poisson(3)), npz(poisson(3), True)],
    ids=["mtx", "npy", "npz", "deflated"],
)
def test_randomly_damaged_files_never_crash_the_worker(daemon, whole):
    rng = np.random.default_rng(7)
    jobs = []
    for _ in range(60):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        jobs.append(daemon.submit(matrix=daemon.upload(damaged.tobytes())))
    codes = {(daemon.job(job, wait=100)["error"] or {}).get("code") for job in jobs}
    assert "invalid_input" in codes
    assert not codes & {"worker_crashed", "internal", "out_of_memory"}


@pytest.mark.parametrize("separator", [",", " ,\r\n\t"])
def test_long_lists_read_as_short_ones_do(daemon, separator):
    spellings = [
        "0",
        "-7",
        "0.1",
        "-2.5e-3",
        "1E+2",
        "1e300",
        "4.9e-324",
        "1e-999",
        "123456789012345678901",
        "0." + "3" * 200,
    ]
    row = "[" + separator.join(spellings * 101) + "]"
    decoy = json.dumps('": [1, 2] \\')
    text = f'{{"name": {decoy}, "kind": "reduce", "ops": "max", "axis": 0, "array": [ {row} ]}}'
    job = daemon.json("POST", "/v1/jobs?wait=60", 201, data=text)
    assert job["result"]["shape"] == [1, 1010]
    assert np.array_equal(array_of(daemon, job, "max"), [float(word) for word in spellings * 101])
    assert job["request"]["name"] == json.loads(decoy)


@pytest.mark.parametrize(
    "word", ["01", "1.", ".5", "+1", "1e", "1D3", "1-2", "nan", "1e999", "1 2", "", "0x10"]
)
def test_a_fault_in_a_long_list_is_named_by_its_line(daemon, word):
    lines = ",\n".join(["1"] * 1500)
    text = f'{{"kind": "linear", "x0": [{lines}],\n"rhs": [{lines},\n{word}, 1]}}'
    assert "line 3001," in daemon.json("POST", "/v1/jobs", 400, data=text)["detail"]


def test_long_lists_are_checked_and_stay_lists_where_they_are_no_arrays(daemon):
    ones, matrix = [1] * 1200, {"generate": "poisson", "shape": [1200]}
    assert refusal(daemon, matrix=matrix, rhs=[*ones, 1])["field"] == "rhs"
    assert refusal(daemon, matrix=matrix, rhs=[ones, [*ones, 1]])["field"] == "rhs"
    assert refusal(daemon, matrix=matrix, tolerance=ones)["field"] == "tolerance"
    swept = {"kind": "linear", "matrix": matrix, "x0": ones, "sweep": {"rhs": list(range(1200))}}
    jobs = daemon.json("POST", "/v1/jobs?dry_run=1", json=swept)["jobs"]
    assert [job["request"]["rhs"] for job in jobs] == list(range(1200))
