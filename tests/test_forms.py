"""Multipart forms, dry runs and idempotency keys."""

import gzip
import hashlib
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
