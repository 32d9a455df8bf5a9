"""Routes, the job's shape, and errors."""

import hashlib
import io
import json
import socket
from datetime import datetime
from urllib.parse import urlsplit

import numpy as np
import pytest
import scipy.io

from harness import eventually
from systems import ENDLESS, SMALL, answer, array_of, npy


def test_a_job_from_curl_to_result(daemon):
    form_type = {"Content-Type": "application/x-www-form-urlencoded"}
    request = {"kind": "linear", "name": "<b>'; DROP TABLE jobs; --é", **SMALL}
    reply = daemon.call("POST", "/v1/jobs?wait=60", data=json.dumps(request), headers=form_type)
    job = reply.json()
    assert (reply.status_code, reply.headers["Location"]) == (201, f"/v1/jobs/{job['id']}")
    assert (job["status"], job["error"], job["progress"]) == ("succeeded", None, {"fraction": 1})
    assert job["request"].items() >= (request | {"tolerance": 1e-8, "priority": 0}).items()
    assert (
        job["result"].items()
        >= {"converged": True, "iterations": 2, "method": "cg", "limited_by": None}.items()
    )
    x = job["outputs"]["x"]
    assert (x["shape"], x["dtype"], x["values"]) == ([2], "float64", pytest.approx([1, 1]))
    assert daemon.call("GET", x["href"]).content == npy(np.array(x["values"]))
    created, started, finished = (
        datetime.strptime(job[f"{k}_at"], "%Y-%m-%dT%H:%M:%S.%fZ") for k in ("created", "started", "finished")
    )
    assert created <= started <= finished
    assert sorted(job["timing"]) == ["load_s", "queued_s", "setup_s", "solve_s", "store_s"]
    assert 0 < sum(job["timing"].values()) <= (finished - created).total_seconds()
    assert daemon.job(job) == job


@pytest.mark.parametrize("n", [1000, 1001, 200_000])
def test_outputs_are_exact_in_every_format(daemon, n):
    rng = np.random.default_rng(n)
    b = rng.standard_normal(n) * 10.0 ** rng.integers(-30, 30, n)
    identity = {"shape": [n, n], "row": list(range(n)), "col": list(range(n)), "data": 1}
    job = daemon.run(matrix=identity, rhs=daemon.upload(npy(b)))
    assert np.array_equal(answer(daemon, job), b)
    assert json.loads(daemon.output(job, "x.json")) == b.tolist()
    assert np.array_equal(np.loadtxt(io.BytesIO(daemon.output(job, "x.csv")), delimiter=","), b)
    assert np.array_equal(
        scipy.io.mmread(io.BytesIO(daemon.output(job, "x.mtx")), spmatrix=False), b[:, None]
    )
    for index in (0, 7, -1):
        assert json.loads(daemon.output(job, f"x.json?index={index}")) == b[index]
        assert array_of(daemon, job, query=f"?index={index}") == b[index]
    for index in (n, -n - 1, "0,0", "a", "1,"):
        assert (
            daemon.json("GET", f"/v1/jobs/{job['id']}/outputs/x.npy?index={index}", 422)["field"] == "index"
        )
    assert job["outputs"]["x"].get("values") == (b.tolist() if n <= 1000 else None)


@pytest.mark.parametrize("n", [100, 200_000])
def test_byte_ranges(daemon, n):
    job = daemon.run(matrix={"generate": "banded", "n": n})
    whole, href = daemon.output(job, "x.npy"), job["outputs"]["x"]["href"]
    for asked, part in (
        ("0-9", slice(10)),
        ("120-135", slice(120, 136)),
        ("500-", slice(500, None)),
        ("-8", slice(-8, None)),
        ("9-99999999", slice(9, None)),
    ):
        reply = daemon.call("GET", href, headers={"Range": f"bytes={asked}"})
        first, end, _ = part.indices(len(whole))
        assert (reply.status_code, reply.content) == (206, whole[part])
        assert reply.headers["Content-Range"] == f"bytes {first}-{end - 1}/{len(whole)}"
    for ignored in ("bytes=0-1,5-6", "bytes=9-3", "rows=1-2", "bytes=-"):
        assert daemon.call("GET", href, headers={"Range": ignored}).content == whole
    beyond = daemon.call("GET", href, headers={"Range": f"bytes={len(whole)}-"})
    assert (beyond.status_code, beyond.headers["Content-Range"]) == (416, f"bytes */{len(whole)}")
    assert daemon.call("HEAD", href).headers["Content-Length"] == str(len(whole))


def test_a_whole_number_beyond_64_bits_is_a_number(daemon):
    assert answer(daemon, daemon.run(matrix=[[2**70]], rhs=2**71, priority=1)) == [2]


def test_only_a_success_gives_outputs_unasked(daemon):
    job = daemon.run(matrix={"generate": "poisson", "shape": [30, 30]}, max_iterations=2)
    assert "values" not in job["outputs"]["x"]
    assert "partial=1" in daemon.json("GET", job["outputs"]["x"]["href"], 409)["detail"]
    assert array_of(daemon, job, query="?partial=1").shape == (900,)
    assert "x" in daemon.json("GET", f"/v1/jobs/{job['id']}/outputs/y.npy?partial=1", 404)["detail"]


def test_listing_filters_and_pages(start):
    daemon = start("--slots", "1")
    done = [daemon.run(**SMALL)["id"] for _ in range(5)]
    running, queued = daemon.submit(**ENDLESS), daemon.submit(**SMALL)
    assert daemon.job(running, wait=0.2)["status"] == "running"

    def listed(query):
        page = daemon.json("GET", f"/v1/jobs?{query}")
        rest = listed(f"{query.split('&after')[0]}&after={page['next']}") if page["next"] else []
        return [job["id"] for job in page["jobs"]] + rest

    assert listed("limit=2") == listed("kind=linear&status=") == [queued["id"], running["id"], *done[::-1]]
    assert listed("status=succeeded&limit=5") == done[::-1]
    assert (listed("status=running"), listed("status=queued"), listed("status=failed")) == (
        [running["id"]],
        [queued["id"]],
        [],
    )


@pytest.mark.parametrize("size", [10, 2**20, 2**20 + 1, 20_000_003])
def test_datasets_are_known_by_their_hash(start, size):
    daemon = start()
    content = np.random.default_rng(size).bytes(size)
    expected = {"id": hashlib.sha256(content).hexdigest(), "bytes": size}
    assert daemon.json("POST", "/v1/datasets", 201, data=content) == expected
    assert daemon.json("POST", "/v1/datasets", 201, data=iter([content[:7], content[7:]])) == expected
    path = f"/v1/datasets/{expected['id']}"
    assert daemon.json("GET", "/v1/datasets") == {"datasets": [daemon.json("GET", path)], "next": None}
    assert [file.read_bytes() for file in (daemon.data / "files").iterdir()] == [content] * (size > 2**20)
    assert daemon.call("DELETE", path).status_code == 204
    assert daemon.call("GET", path).status_code == 404
    assert not list(daemon.data.glob("*/*"))


def test_deleting(start):
    daemon = start("--slots", "1")
    rhs = daemon.upload(npy(np.ones(3_000_000)))
    path = f"/v1/datasets/{rhs['dataset']}"
    finished = daemon.run(matrix={"generate": "banded", "n": 200_000}, rhs=[1] * 200_000)
    running = daemon.submit(**ENDLESS, rhs=rhs)
    assert running["id"] in daemon.json("DELETE", path, 409)["detail"]
    for job in (running, finished):
        assert daemon.call("DELETE", f"/v1/jobs/{job['id']}").status_code == 204
        assert daemon.call("GET", f"/v1/jobs/{job['id']}").status_code == 404
    assert daemon.call("DELETE", path).status_code == 204
    assert daemon.run(**SMALL)["status"] == "succeeded"
    daemon.stop()
    assert not list(daemon.data.glob("*/*"))


def with_small(**fields):
    return json.dumps({"kind": "linear", **SMALL, **fields})


@pytest.mark.parametrize(
    ("body", "status", "field", "words"),
    [
        ("", 400, None, "empty"),
        ('{"kind":\n"linear",}', 400, None, "line 2, column 10"),
        ('{"kind": "linear", "kind": "linear"}', 400, None, "only once"),
        ('{"kind": "linear", "rhs": NaN}', 400, None, "as a string"),
        ("[" * 5000, 400, None, "depth"),
        ("[]", 422, None, "must be a JSON object"),
        ("{}", 422, "kind", "is required"),
        ('{"kind": "linear"}', 422, "matrix", "is required"),
        (with_small(kind="liner"), 422, "kind", 'did you mean "linear"'),
        (with_small(tol=1e-3), 422, "tol", 'did you mean "tolerance"'),
        (with_small(maxiter=3), 422, "maxiter", 'did you mean "max_iterations"'),
        (with_small(tolerance=-1), 422, "tolerance", "from 0 to 1"),
        (with_small(tolerance="NaN"), 422, "tolerance", "from 0 to 1"),
        (with_small(tolerance="tight"), 422, "tolerance", "must be a number"),
        (with_small(priority=11), 422, "priority", "from -10 to 10"),
        (with_small(max_iterations=2.5), 422, "max_iterations", "whole number"),
        (with_small(preconditioner="Jacobi"), 422, "preconditioner", 'did you mean "jacobi"'),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_request_is_explained(daemon, body, status, field, words):
    reply = daemon.call("POST", "/v1/jobs", data=body)
    problem = reply.json()
    assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/problem+json")
    assert (problem["status"], problem.get("field")) == (status, field)
    assert words in problem["detail"]


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("GET", "/v1/job", 404, "not_found"),
        ("GET", "/v1/jobs/%ff%fe", 404, "not_found"),
        ("POST", "/v1/jobs/none/cancel", 404, "not_found"),
        ("GET", "/v1/jobs/none/outputs/x.txt", 404, "not_found"),
        ("PUT", "/v1/jobs", 405, "method_not_allowed"),
        ("GET", "/v1/jobs?status=done", 422, "invalid_input"),
        ("GET", "/v1/jobs?limt=1", 422, "invalid_input"),
        ("GET", "/v1/jobs/none?wait=soon", 422, "invalid_input"),
        ("POST", "/v1/datasets", 400, "unreadable"),
    ],
)
def test_a_bad_route_or_query_is_explained(daemon, method, path, status, code):
    assert daemon.json(method, path, status)["code"] == code


@pytest.mark.parametrize(
    ("headers", "status"),
    [("Content-Length: 999999999", b"413"), ("Content-Length: 5\r\nTransfer-Encoding: chunked", b"400")],
)
def test_a_hopeless_body_is_refused_before_it_is_sent(daemon, headers, status):
    with socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), timeout=30) as connection:
        connection.sendall(f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n".encode())
        assert connection.recv(100).split()[1] == status


def test_thinning_keeps_both_ends_and_extremes_skip_what_is_not_finite(daemon):
    values = [[[100.0 * row + column] for column in range(10)] for row in range(3)]
    values[0][0] = ["NaN"]
    job = daemon.run(kind="reduce", array=values, ops=["max"], axis=2)
    path = f"/v1/jobs/{job['id']}/outputs/max"
    reply = daemon.call("GET", f"{path}.json?thin=4&extremes=1")
    assert reply.json() == [["NaN", 3, 6, 9], [100, 103, 106, 109], [200, 203, 206, 209]]
    assert [float(end) for end in reply.headers["Value-Extremes"].split(",")] == [3, 209]
    assert "Value-Extremes" not in daemon.call("HEAD", f"{path}.npy?index=0,0&extremes=1").headers


def test_saved_outputs_change_only_with_a_checkpoint(daemon):
    job = daemon.submit(kind="reaction_diffusion", shape=[4], equations={"u": "1"}, dt=1, t_end=1e12)
    path = f"/v1/jobs/{job['id']}"

    def saved():
        return daemon.call("GET", f"{path}/outputs/u.json?saved=1").json()[0]

    eventually(lambda: daemon.json("POST", f"{path}/checkpoint")["outputs"])
    first = saved()
    assert saved() == first
    assert daemon.user("stranger").call("POST", f"{path}/checkpoint").status_code == 404
    daemon.json("POST", f"{path}/checkpoint")
    assert saved() > first
    daemon.cancel(job)
