"""Multipart forms, dry runs and idempotency keys."""

import gzip
import hashlib
import itertools
import json
import subprocess

import numpy as np
import pytest
import scipy.sparse as sp

from systems import ENDLESS, SMALL, answer, mtx, npy, npz, poisson

A = np.array(SMALL["matrix"], float)


@pytest.fixture
def curl(daemon, tmp_path):
    """Posts a form with the real curl, in a directory of files that all describe SMALL."""
    a = sp.csr_matrix(A)
    files = {
        "A.mtx.gz": gzip.compress(mtx(a)),
        "A.mtx": mtx(a),
        "b.npy": npy([5.0, 4]),
        "b.bin": np.float32([5, 4]).tobytes(),
        "empty": b"",
    }
    files |= {"p.npy": npy(a.indptr), "j.npy": npy(a.indices), "v.npy": npy(a.data)}
    files |= {
        "job.json": json.dumps({"kind": "linear", "rhs": [5, 4]}).encode("utf-8-sig"),
        "A.json": json.dumps(SMALL["matrix"], indent=1).encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)

    def post(parts):
        command = [
            "curl",
            "-sS",
            "--noproxy",
            "*",
            f"{daemon.url}/v1/jobs?wait=60",
            *(word for part in parts.split() for word in ("-F", part)),
        ]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    return post


@pytest.mark.parametrize(
    "parts",
    [
        "kind=linear matrix=@A.mtx.gz rhs=@b.npy tolerance=1e-10",
        "rhs=[5,4] matrix=[[4,1],[1,3]] kind=linear",
        "job=@job.json matrix=<A.mtx",
        "matrix=<A.json job=<job.json",
        "kind=linear matrix.indptr=@p.npy matrix.indices=@j.npy matrix.data=@v.npy rhs=@b.npy",
        "kind=linear matrix=@A.mtx rhs.dtype=float32 rhs=@b.bin rhs.shape=2",
        "kind=linear matrix.generate=poisson matrix.shape=1,2 rhs=3 x0=.5",
    ],
)
def test_forms(daemon, curl, parts):
    np.testing.assert_allclose(answer(daemon, curl(parts)), [1, 1])


def test_parts_are_read_by_their_declared_type(curl):
    job = curl("kind=linear matrix=@A.mtx name=007 priority=3 tolerance=1e-3 method=cg")
    assert job["request"].items() >= {"name": "007", "priority": 3, "tolerance": 1e-3, "method": "cg"}.items()
    batch = curl("kind=linear matrix.generate=banded sweep.matrix.n=[30,40]")
    assert [job["outputs"]["x"]["shape"] for job in batch["jobs"]] == [[30], [40]]


@pytest.mark.parametrize(
    ("parts", "field", "words"),
    [
        ("kind=linear matrix=@A.mtx rhs=1 rhs=2", "rhs", "given twice"),
        ("kind=linear matrix=@A.mtx matrix=@A.mtx.gz", "matrix", "given twice"),
        ("job=@job.json matrix=@A.mtx rhs=1", "rhs", "given twice"),
        ("kind=linear matirx=@A.mtx", "matirx", 'did you mean "matrix"'),
        ("kind=linear matrix=A.mtx", "matrix", "FIELD=@FILE"),
        ("kind=linear matrix=@empty", "matrix", "empty"),
        ("kind=linear matrix=[[1,2]", "matrix", "malformed at line 1"),
        ("kind=linear matrix=@A.mtx priority=high", "priority", "whole number"),
        ("matrix=@A.mtx", "kind", "is required"),
    ],
)
def test_bad_forms(curl, parts, field, words):
    problem = curl(parts)
    assert problem["field"] == field
    assert words in problem["detail"]


def test_a_truncated_form_or_one_sent_as_a_dataset_is_refused(daemon):
    part = '--b0\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}'
    cut = part.format("kind", "linear\r\n") + part.format("matrix", "12")
    headers = {"Content-Type": "multipart/form-data; boundary=b0"}
    assert "truncated" in daemon.json("POST", "/v1/jobs", 400, data=cut, headers=headers)["detail"]
    assert "--data-binary" in daemon.json("POST", "/v1/datasets", 400, files={"file": b"1"})["detail"]


def form_of(parts, disposition='Content-Disposition: form-data; name="{}"', boundary="b0"):
    heads = (f"--{boundary}\r\n{disposition.format(name)}\r\n\r\n".encode() for name in parts)
    return b"".join(head + content + b"\r\n" for head, content in zip(heads, parts.values(), strict=True)) + (
        f"--{boundary}--".encode()
    )


PARTS = {"kind": b"linear", "matrix": b"[[4,1],[1,3]]", "rhs": b"[5,4]", "name": b""}


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("boundary=b0", form_of(PARTS, "Content-Disposition: form-data; name={}")),
        ("boundary=b0; charset=utf-8", form_of(PARTS) + b"\r\n"),
        ('charset=utf-8;BOUNDARY="a b:c"', form_of(PARTS, boundary="a b:c")),
        ("boundary=b", form_of(PARTS, 'content-disposition:FORM-DATA;NAME="{}"', "b")),
        (
            "boundary=b0",
            form_of(PARTS, 'Content-Type: text/plain\r\nContent-Disposition: form-data;\r\n name="{}"'),
        ),
        ("boundary=b0", form_of(PARTS, 'Content-Disposition: form-data; note="; name=x"; name={} ; size=1')),
        ("boundary=b0", b"A preamble\r\n" + form_of(PARTS).replace(b"b0\r", b"b0 \t\r") + b"\r\nAn epilogue"),
        ("boundary=b0", form_of(PARTS).replace(b"\r\n\r\n\r\n", b"\r\n\r\n")),
        (
            "boundary=b0",
            form_of(PARTS | {"rhs": npy([5.0, 4])}, "Content-Disposition: form-data; name={}").replace(
                b"name=rhs", b"filename*=utf-8''b.npy; name=rhs"
            ),
        ),
    ],
    ids=[
        "unquoted",
        "parameter",
        "quoted boundary",
        "case",
        "folded",
        "decoy",
        "padded",
        "bare",
        "filename*",
    ],
)
def test_legal_spellings_of_a_form(daemon, content_type, body):
    headers = {"Content-Type": f"multipart/form-data; {content_type}"}
    job = daemon.json("POST", "/v1/jobs?wait=60", 201, data=body, headers=headers)
    np.testing.assert_allclose(answer(daemon, job), [1, 1])
    assert job["request"]["name"] == ""


@pytest.mark.parametrize("seed", range(5))
def test_a_file_full_of_near_boundaries_arrives_whole_in_pieces_of_any_size(daemon, seed):
    rng = np.random.default_rng(seed)
    content = b"".join(rng.choice([b"\r", b"\n", b"\r\n-", b"\r\n--b", b"x--b0", b"\r\n\r\n"], 400))
    body = form_of({"kind": b"reduce", "array": content}).replace(b'"array"', b'"array"; filename="a"')
    cuts = np.unique([0, *rng.integers(0, len(body), len(body) // (1 + 3 * seed)), len(body)])
    job = daemon.json(
        "POST",
        "/v1/jobs?dry_run=1",
        data=(body[first:end] for first, end in itertools.pairwise(cuts)),
        headers={"Content-Type": "multipart/form-data; boundary=b0"},
    )
    assert job["request"]["array"] == {"dataset": hashlib.sha256(content).hexdigest()}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (form_of(PARTS, "Content-Disposition: form-data; filename={}"), "no usable name"),
        (form_of({"k" * 300: b"1"}), "no usable name"),
        (form_of(PARTS).replace(b"b0\r", b"b01\r"), "text follows a boundary"),
        (form_of({"k" * 9000: b"1"}), "headers do not end"),
    ],
    ids=["no name", "long name", "longer boundary", "long headers"],
)
def test_a_malformed_form_is_explained(daemon, body, words):
    headers = {"Content-Type": "multipart/form-data; boundary=b0"}
    assert words in daemon.json("POST", "/v1/jobs", 400, data=body, headers=headers)["detail"]


def test_files_live_as_long_as_their_job(start):
    daemon = start()
    a = poisson(200, 200) + sp.eye(40_000)
    files = {"kind": (None, "linear"), "matrix": npz(sp.csr_matrix(a)), "rhs": npy(a @ np.ones(40_000))}
    first, second = (daemon.json("POST", "/v1/jobs?wait=60", 201, files=files) for _ in range(2))
    np.testing.assert_allclose(answer(daemon, first), 1, atol=1e-6)
    assert daemon.json("GET", "/v1/datasets")["datasets"] == []
    for job, files_left in ((first, 1), (second, 0)):
        daemon.call("DELETE", f"/v1/jobs/{job['id']}")
        assert len(list(daemon.data.glob("*/*"))) == files_left
    assert daemon.json("GET", "/v1/usage") == {
        "admin": False,
        "quotas": {"unfinished_jobs": 200000, "stored_bytes": None},
        "owner": "local",
        "jobs": 0,
        "unfinished_jobs": 0,
        "datasets": 0,
        "stored_bytes": 0,
    }


def test_a_dry_run_checks_and_fills_in_but_stores_nothing(start):
    daemon = start()
    request = {"kind": "linear", **SMALL}
    filled = daemon.json("POST", "/v1/jobs?dry_run=1", json=request)["request"]
    swept = daemon.json("POST", "/v1/jobs?dry_run=1", json=request | {"sweep": {"x0": [1, 2]}})
    assert [job["request"] for job in swept["jobs"]] == [filled | {"x0": 1}, filled | {"x0": 2}]
    daemon.json("POST", "/v1/jobs?dry_run", files={"kind": (None, "linear"), "matrix": bytes(2 << 20)})
    for bad in ({"rhs": [1, 2, 3]}, {"rhs": {"dataset": "0" * 64}}):
        assert daemon.json("POST", "/v1/jobs?dry_run=1", 422, json=request | bad)["field"] == "rhs"
    assert (daemon.json("GET", "/v1/usage")["jobs"], list(daemon.data.glob("*/*"))) == (0, [])
    assert daemon.run(**SMALL)["request"] == filled


def test_an_idempotency_key_makes_retries_safe(start):
    daemon = start()

    def post(key, status=201, **options):
        return daemon.json("POST", "/v1/jobs", status, headers={"Idempotency-Key": key}, **options)

    request, form = {"kind": "linear", **ENDLESS}, {"kind": (None, "linear"), "matrix": npy(A)}
    sweep = {"kind": "linear", **SMALL, "sweep": {"x0": [1, 2]}}
    ids = [post("a", json=request)["id"], post("b", files=form)["id"], post("c", json=sweep)["id"]]
    daemon.kill()
    daemon.start()
    reordered = dict(reversed(request.items()))
    assert [post("a", json=reordered)["id"], post("b", files=form)["id"], post("c", json=sweep)["id"]] == ids
    assert post("a", 422, json=request | {"rhs": 2})["field"] == "Idempotency-Key"
    assert daemon.json("GET", "/v1/usage")["jobs"] == 4


def test_attachments_go_wherever_the_request_names_them(daemon):
    sweep = {"rhs": [{"attachment": "b"}, {"attachment": "c"}]}
    request = json.dumps({"kind": "linear", "matrix": {"attachment": "A"}, "sweep": sweep})
    files = {"job": request, "attachment.A": "2 0\n0 4", "attachment.b": "2\n4", "attachment.c": npy([4, 4])}
    batch = daemon.json("POST", "/v1/jobs?wait=60", 201, files=files)
    np.testing.assert_allclose([job["outputs"]["x"]["values"] for job in batch["jobs"]], [[1, 1], [2, 1]])
    spare = daemon.json("POST", "/v1/jobs", 422, files=files | {"attachment.d": "1"})
    assert 'nothing in the request is {"attachment": "d"}' in spare["detail"]


def test_large_parts_keep_their_own_hashes_and_live_with_any_job_that_names_them(daemon):
    rng, n = np.random.default_rng(), 1_100_000
    parts = {name: npy(rng.random(n)) for name in ("rhs", "x0")}
    fields = {"kind": "linear", "matrix": json.dumps({"generate": "banded", "n": n}), "max_iterations": 1}
    first = daemon.json("POST", "/v1/jobs?wait=60", 201, data=fields, files=parts)
    ids = {name: hashlib.sha256(content).hexdigest() for name, content in parts.items()}
    assert {name: first["request"][name]["dataset"] for name in parts} == ids
    second = daemon.run(kind="reduce", array=first["request"]["rhs"])
    daemon.call("DELETE", f"/v1/jobs/{first['id']}")
    assert daemon.json("GET", f"/v1/files/{ids['rhs']}")["is_dataset"] is False
    daemon.json("GET", f"/v1/files/{ids['x0']}", 404)
    daemon.user("stranger", "--admin").json("GET", f"/v1/files/{ids['rhs']}", 404)
    daemon.call("DELETE", f"/v1/jobs/{second['id']}")
    daemon.json("GET", f"/v1/files/{ids['rhs']}", 404)
