"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import re
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp

from grids import Run, failure
from systems import answer, mtx, npy, npz, random_spd, refusal, saved

A = np.array([[4.5, -1, 0], [-1, 3.25, 0.5], [0, 0.5, 2000]])
X = np.array([1.5, -2, 0.125])
B = A @ X


def read_back(daemon, field, n):
    """What the daemon reads as a vector: the solution of the identity."""
    identity = {"indptr": list(range(n + 1)), "indices": list(range(n)), "data": 1}
    return answer(daemon, daemon.run(matrix=identity, rhs=field))


def assert_is_a(daemon, field):
    np.testing.assert_allclose(answer(daemon, daemon.run(matrix=field, rhs=B.tolist(), tolerance=1e-14)), X)


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
@pytest.mark.parametrize("byte_order", "<>")
def test_npy_of_any_real_type(daemon, dtype, byte_order):
    values = np.array([0, 1, 100, -3 if dtype[0] in "fgi" else 3, 0.375]).astype(
        np.dtype(dtype).newbyteorder(byte_order)
    )
    assert np.array_equal(read_back(daemon, daemon.upload(npy(values)), 5), values)
    if byte_order == "<":
        raw = daemon.upload(gzip.compress(values.tobytes())) | {"dtype": values.dtype.name, "shape": [5]}
        assert np.array_equal(read_back(daemon, raw, 5), values)


def test_npy_in_either_order_and_any_version(daemon):
    lopsided = np.array([[2.0, 0, 0], [-1, 4, 1], [-1, 1, 4]])  # its transpose has another solution
    for version in ((1, 0), (2, 0), (3, 0)):
        file = saved(np.lib.format.write_array, np.asfortranarray(lopsided), version=version)
        job = daemon.run(matrix=daemon.upload(gzip.compress(file)), rhs=(lopsided @ X).tolist())
        np.testing.assert_allclose(answer(daemon, job), X)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "bsr"])
@pytest.mark.parametrize(
    "pack",
    [npz, lambda a: npz(a, compressed=True), lambda a: gzip.compress(npz(a))],
    ids=["plain", "deflated", "gzipped"],
)
def test_npz_of_every_form(daemon, form, pack):
    a = sp.csr_array(random_spd(24, np.random.default_rng(9)).astype(np.float32)).tolil()
    a[0, 1:] = 0  # a Dirichlet row, so that a transposed matrix would show
    a = a.tobsr((2, 3)) if form == "bsr" else a.asformat(form)
    exact = np.arange(24.0)
    job = daemon.run(matrix=daemon.upload(pack(a)), rhs=(a.astype(float) @ exact).tolist(), tolerance=1e-13)
    np.testing.assert_allclose(answer(daemon, job), exact, atol=1e-9)


def test_zip64_with_wide_indices(daemon, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    a = sp.csr_array(A)
    a.indices, a.indptr = a.indices.astype(np.int64), a.indptr.astype(np.int64)
    assert b"PK\x06\x06" in npz(a)
    assert_is_a(daemon, daemon.upload(npz(a)))
    assert_is_a(daemon, daemon.upload(npz(a, compressed=True)))


def test_raw_arrays_three_files_and_patterns(daemon):
    a = sp.csr_matrix(A)
    raw = daemon.upload(A.tobytes()) | {"dtype": "float64", "shape": [3, 3]}
    assert_is_a(daemon, raw)
    assert "takes 32 bytes, and the file has 72" in refusal(daemon, matrix=raw | {"shape": [2, 2]})["detail"]
    indptr = daemon.upload(a.indptr.tobytes()) | {"dtype": "int32", "shape": 4}
    assert_is_a(
        daemon,
        {
            "indptr": indptr,
            "indices": daemon.upload(saved(np.savetxt, a.indices)),
            "data": daemon.upload(npy(a.data)),
        },
    )
    assert_is_a(
        daemon,
        {
            "pattern": daemon.upload(mtx(sp.coo_matrix(A != 0, dtype=float), symmetry="symmetric")),
            "data": a.data.tolist(),
        },
    )
    assert_is_a(
        daemon, {"pattern": {"generate": "poisson", "shape": [3]}, "data": daemon.upload(npy(a.data))}
    )


CSV = "4.5,-1,0\n-1,3.25,0.5\n0,0.5,2000\n"
MTX = "%%MatrixMarket matrix coordinate real symmetric\n3 3 5\n1 1 4.5\n2 1 -1\n2 2 3.25\n3 2 0.5\n3 3 2e3\n"
SAVINGS = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n \n,,\n")).encode(),
    "title": lambda text: ("Stiffness matrix of run 7 (µm)\n" + text).encode("latin-1"),
    "comments": lambda text: text.replace("\n", " # note, or two\n# 1, 2\n").encode(),
    "upper case": lambda text: text.upper().encode(),
    "tabs": lambda text: re.sub("[ ,]", "\t", text).encode(),
    "semicolons": lambda text: re.sub("[ ,]", ";", text).encode(),
    "padded": lambda text: re.sub("[ ,]", r"\g<0>  ", text).replace("\n", "  \n ").encode(),
    "ctrl-z": lambda text: text.encode() + b"\x1a",
    "gzipped": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("text", [CSV, MTX], ids=["csv", "mtx"])
def test_text_however_it_was_saved(daemon, text, saving):
    assert_is_a(daemon, daemon.upload(SAVINGS[saving](text)))


TABLES = {
    "header": "a,b,c\n" + CSV,
    "excel's separator line": "sep=;\n" + CSV.replace(",", ";"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CSV.replace(",", "\t").replace(".", ","),
    "decimal commas in quotes": '"4,5",-1,0\n-1,"3,25","0,5"\n0,"0,5",2000\n',
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CSV),
    "trailing separators": CSV.replace("\n", ",,\n"),
    "from column B": ",4.5,-1,0\n,-1,3.25,0.5\n,0,0.5,2000\n",
    "pandas": ",0,1,2\n0,4.5,-1,0\n1,-1,3.25,0.5\n2,0,0.5,2000\n",
    "R": '"","V1","V2","V3"\n"a, b",4.5,-1,0\n"2",-1,3.25,0.5\n"3",0,0.5,2000\n',
    "fortran": " 0.45D+01-0.10D+01 0.00D+00\n-0.10D+01 .325D+01 0.50D+00\n 0.10-300 0.50D+00 0.20D+04\n",
    "savetxt": saved(np.savetxt, A, header="a b c").decode(),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_programs_write_them(daemon, name):
    assert_is_a(daemon, daemon.upload(TABLES[name].encode()))


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n-2\n3\n4.25",
        "b\n1.5\n-2\n3\n4.25\n",
        "1.5,-2,3,4.25\n",
        "1,5\n-2\n3\n4,25\n",
        " 1.5 -2 3\n 4.25\n",
        "1.5 -2\n3 4.25\n",
        '"x"\n"1" 1.5\n"2" -2\n"a b" 3\n"4" 4.25\n',
        ",0\n0,1.5\n1,-2\n2,3\n3,4.25\n",
    ],
)
def test_a_vector_as_text(daemon, text):
    assert read_back(daemon, daemon.upload(text.encode()), 4).tolist() == [1.5, -2, 3, 4.25]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,5\n2,25\n3,5\n", "may be a decimal comma"),
        ("Force (N)\n1,5\n2,25\n3,75\n", "may be a decimal comma"),
        ("load\n1,234.50\n2,045.00\n3,456.75\n", "group thousands"),
        ("1.234,50\n2.045,00\n3.456,75\n", "group thousands"),
        ("1\t\t3\n4\t5\t\n\t8\t9\n", "line 1: column 2 is empty"),
        ("1\t3\t\n4\t5\t\n\t8\t9\n", "line 3: has 2 numbers from column 2"),
        ("[1, 2, 3]", "JSON"),
        ('"1,234"\n"2,500"\n"7,000"\n', "group thousands"),
        ('1.5\n"1,234.5"\n3\n', 'line 2: column 1 is ""1,234.5""'),
        ("1;\n1.234,5;\n3;\n", "line 2: column 1"),
        ("1.0,2\n3,\n5,6\n", "line 2: has 1 numbers"),
        ("1,2,3\n4,,6\n7,8,9\n", "line 2: column 2 is empty"),
        ("1\n#N/A\n3\n", 'line 2: column 1 is "#N/A"'),
        ("1\n2 kg\n3\n", 'line 2: column 2 is "kg"'),
        ("1\n50%\n3\n", 'line 2: column 1 is "50%"'),
        ("1\n2020-01-02\n3\n", "line 2: column 1"),
        ("1\n******\n3\n", "line 2: column 1"),
        ("1\nnan\n3\n", "[1] is NaN"),
        ("l.5\n2\n3\n", "line 1 was skipped as a header"),
        ("%%MatrixMarket\u00a0matrix array real general\n3 1\n1\n2\n3\n", "line 1: the banner"),
        ("no numbers\nat all\n", "no rows of numbers"),
        ("[[1], [2], [3]]", "JSON"),
        ("\0\0\0\0\0\0\xf0?", '"dtype" and "shape"'),
    ],
)
def test_doubtful_text_is_refused_with_its_cause(daemon, text, words):
    assert words in refusal(daemon, matrix=A.tolist(), rhs=daemon.upload(text.encode()))["detail"]


BAD_VALUES = [
    "NA",
    "n/a",
    "NULL",
    "#N/A",
    "-",
    "?",
    "*****",
    "1000 kg",
    "\u22125",
    "\u20135.5",
    "<0.01",
    "$12",
    "(40)",
    "about 7",
    "\uff15",
]


@pytest.mark.parametrize("bad", BAD_VALUES)
@pytest.mark.parametrize(
    "layout",
    [
        "{}\n2\n3\n",
        "mass\n{}\n2\n",
        "{},1000\n2.5,3\n",
        "a;b\n{0};{0}\n2;3\n",
        "7\t{}\n2\t3\n",
        "{} 7\n2 3\n",
    ],
)
def test_a_bad_first_row_is_not_taken_for_a_heading(daemon, layout, bad):
    detail = failure(daemon, "reduce", array=daemon.upload(layout.format(bad).encode()), ops="sum")["detail"]
    assert f"line {1 + layout[0].isalpha()}" in detail or "line 2: has 2 numbers" in detail


def test_a_bad_first_row_in_other_tables(daemon):
    for kind, field, text, more in [
        ("reduce", "array", ",NA,3\n4,5,6\n", {"ops": "sum"}),
        ("mesh", "neighbors", "NA,1\n1\n0\n", {"sweeps": 1}),
        ("eliashberg", "a2f", "E (meV),a2F\n1,n/a\n2,0.5\n3,0.1\n", {"mode": "tc"}),
    ]:
        assert "line " in failure(daemon, kind, **{field: daemon.upload(text.encode())}, **more)["detail"]


@pytest.mark.parametrize(
    "text",
    [
        "Run 7\n1\n9\n",
        "2D heat\n1\n9\n",
        "\u03bb\n1\n9\n",
        "Na\n1\n9\n",
        "mass\n----\n1\n9\n",
        "2024 results,\n1.0,2\n3,4\n",
        "2024 results\nmass\n1\n9\n",
        "Sensor 1,Sensor 2\n1,2\n3,4\n",
        "t,share\ns,-\n1,2\n3,4\n",
        ",10 Hz,20 Hz\na,1,2\nb,3,4\n",
        "# 1000 kg\n1\n9\n",
    ],
)
def test_headings_with_numbers_and_signs_are_skipped(daemon, text):
    assert Run(daemon, "reduce", array=daemon.upload(text.encode()), ops="sum").result["sum"] == 10


@pytest.mark.parametrize("text", ["a,b\n1,5\n2,250\n", "1.0,5\n2,250\n", "1\t5\n2\t250\n"])
def test_two_columns_that_leave_no_doubt(daemon, text):
    assert read_back(daemon, daemon.upload(text.encode()), 2).tolist() == [[1, 5], [2, 250]]


REFUSED_FORMS = {
    "matrix_array_complex_general.mtx": "complex",
    "matrix_coordinate_complex_hermitian.mtx": "complex",
    "eye3_complex.mtx": "complex",
    "matrix_coordinate_real_skew-symmetric.mtx": "nonzero diagonal",
}


def test_public_matrix_market_forms(daemon, data):
    """Most are not solvable systems, so tests/unit/mtx.c checks their values."""
    for path in sorted((data / "matrix-market-forms").glob("*.mtx")):
        error = daemon.run(matrix=daemon.upload(path.read_bytes()))["error"] or {"detail": ""}
        if path.name in REFUSED_FORMS:
            assert REFUSED_FORMS[path.name] in error["detail"]
        else:
            assert "line " not in error["detail"], path
