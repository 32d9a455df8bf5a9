"""Sweeps, chains and expiry."""

import csv
import io
import time

import numpy as np
import pytest

from harness import eventually
from systems import ENDLESS, SMALL, answer, array_of, failure, poisson, until_iterating


def x_of(job):
    return {"job": job["id"], "output": "x"}


def test_a_sweep_is_the_product_of_its_lists(daemon):
    reply = daemon.call(
        "POST",
        "/v1/jobs?wait=60",
        json={
            "kind": "linear",
            "matrix": {"generate": "poisson"},
            "sweep": {"matrix.shape": [[1], [1, 1]], "rhs": [4, 8, 12]},
        },
    )
    batch = reply.json()
    assert (batch["status"], batch["counts"]["succeeded"]) == ("succeeded", 6)
    assert [job["outputs"]["x"]["values"] for job in batch["jobs"]] == [[2], [4], [6], [1], [2], [3]]
    assert batch["jobs"][4]["swept"] == {"matrix.shape": [1, 1], "rhs": 8}
    assert daemon.json("GET", reply.headers["Location"]) == batch
    assert daemon.json("GET", f"/v1/jobs?batch={batch['id']}")["jobs"] == batch["jobs"][::-1]


def test_a_page_of_a_batch_counts_all_of_it(daemon):
    before = daemon.run(**SMALL)
    batch = daemon.run(rhs=1, sweep={"matrix": [[[k % 4]] for k in range(10)]})
    path, jobs = f"/v1/batches/{batch['id']}", batch["jobs"]
    assert set(batch) == {"id", "status", "counts", "jobs"}
    assert daemon.json("GET", f"{path}?offset=7") == batch | {"jobs": jobs[7:]}
    for doomed, status in ([], "failed"), ([8, 5, 0], "failed"), ([3], "succeeded"):
        for position in doomed:
            daemon.call("DELETE", f"/v1/jobs/{jobs.pop(position)['id']}")
        counts = {name: sum(job["status"] == name for job in jobs) for name in batch["counts"]}
        for offset, limit in (0, 0), (0, 3), (2, 4), (5, 100), (10, 1):
            page = daemon.json("GET", f"{path}?offset={offset}&limit={limit}")
            assert (page["status"], page["counts"]) == (status, counts)
            assert page["jobs"] == jobs[offset : offset + limit]
        assert daemon.json("GET", f"/v1/jobs?limit=1&after={page['older']}")["jobs"] == [before]
    for name in "offset", "limit":
        assert daemon.json("GET", f"{path}?{name}=-1", 422)["field"] == name
    daemon.call("DELETE", path)
    daemon.json("GET", f"{path}?limit=0", 404)


def test_a_page_of_a_batch_waits_for_all_of_it(start):
    daemon = start("--slots", "1")
    batch = daemon.submit(sweep=[SMALL, ENDLESS, ENDLESS, SMALL])
    path = f"/v1/batches/{batch['id']}"
    until_iterating(daemon, batch["jobs"][1])
    began = time.monotonic()
    page = daemon.json("GET", f"{path}?limit=1&wait=0.2")
    assert time.monotonic() - began >= 0.2
    assert (page["status"], [job["status"] for job in page["jobs"]]) == ("running", ["succeeded"])
    assert page["counts"] == {"queued": 2, "running": 1, "succeeded": 1, "failed": 0, "cancelled": 0}
    daemon.user("bob").json("GET", f"{path}?limit=0", 404)
    for job in batch["jobs"][2:0:-1]:
        daemon.call("DELETE", f"/v1/jobs/{job['id']}")
    page = daemon.json("GET", f"{path}?limit=0&wait=60")
    assert (page["status"], page["counts"]["succeeded"], page["jobs"]) == ("succeeded", 2, [])
    assert daemon.json("POST", f"{path}/cancel?limit=0") == page


def test_a_batch_as_csv(daemon):
    names = ['=HYPERLINK("x")', 'a,"b"\nc']
    sweep = [{"name": names[0], "rhs": -0.1}, {"name": names[1], "method": "cg", "max_iterations": 1}]
    batch = daemon.submit(**SMALL, sweep=sweep)
    text = daemon.call("GET", f"/v1/batches/{batch['id']}.csv?wait=60").text
    first, second = csv.DictReader(io.StringIO(text))
    assert (
        first.items()
        >= {
            "id": batch["jobs"][0]["id"],
            "status": "succeeded",
            "name": "'" + names[0],
            "rhs": "-0.1",
            "converged": "true",
            "error": "",
        }.items()
    )
    assert (
        second.items()
        >= {
            "name": names[1],
            "rhs": "",
            "method": "cg",
            "result.method": "cg",
            "iterations": "1",
            "error": "not_converged",
        }.items()
    )
    assert daemon.json("GET", f"/v1/batches/{batch['id']}")["status"] == "failed"


@pytest.mark.parametrize(
    ("sweep", "status", "words"),
    [
        ({"tolerance": [1e-3, 5]}, 422, "in job 1 of the sweep"),
        ({"rhs": [1, {"dataset": "0" * 64}]}, 422, "there is no dataset"),
        ({"tolerence": [1e-3]}, 422, 'did you mean "tolerance"'),
        ({"rhs": 1}, 422, "must be a list"),
        ({"rhs.a": [1]}, 422, "has no members"),
        ([{}, 3], 422, "element [1]"),
        ([], 422, "not empty"),
        ({key: list(range(1000)) for key in "abcdefgh"}, 413, "limit of 100000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_sweep_stores_nothing(daemon, sweep, status, words):
    before = daemon.json("GET", "/v1/usage")
    assert (
        words
        in daemon.json("POST", "/v1/jobs", status, json={"kind": "linear", **SMALL, "sweep": sweep})["detail"]
    )
    assert daemon.json("GET", "/v1/usage")["jobs"] == before["jobs"]


def test_a_sweep_stores_shared_arrays_once_and_is_cancelled_and_deleted_whole(start):
    daemon = start("--slots", "1")
    daemon.submit(**ENDLESS, priority=1)
    a = poisson(60, 60)
    matrix = {"indptr": a.indptr.tolist(), "indices": a.indices.tolist(), "data": a.data.tolist()}
    batch = daemon.submit(matrix=matrix, rhs=[1] * 3600, sweep={"x0": list(range(1000))})
    path = f"/v1/batches/{batch['id']}"
    assert (batch["status"], len(batch["jobs"])) == ("queued", 1000)
    rows = daemon.json("GET", "/v1/usage")["stored_bytes"] - 8 * (2 * a.nnz + 2 * 3600 + 1)
    assert 0 < rows < 1001 * 1600
    assert daemon.json("POST", f"{path}/cancel")["counts"]["cancelled"] == 1000
    assert daemon.call("DELETE", path).status_code == 204
    assert daemon.call("GET", path).status_code == 404
    usage = daemon.json("GET", "/v1/usage")
    assert usage["jobs"] == 1
    assert usage["stored_bytes"] < 2000


def test_a_chain_waits_and_survives_a_restart(start):
    daemon = start("--slots", "1")
    blocker = until_iterating(daemon, daemon.submit(**ENDLESS))
    chain = [daemon.submit(matrix=[[2, 0], [0, 4]], rhs=64)]
    for _ in range(2):
        chain.append(
            daemon.submit(matrix=[[2, 0], [0, 4]], rhs=x_of(chain[-1]), x0=x_of(chain[0]), priority=5)
        )
    assert chain[2]["id"] in daemon.json("DELETE", f"/v1/jobs/{chain[1]['id']}", 409)["detail"]
    daemon.kill()
    daemon.start()
    daemon.cancel(blocker)
    assert answer(daemon, daemon.job(chain[2], wait=60)).tolist() == [8, 1]
    assert daemon.call("DELETE", f"/v1/jobs/{chain[1]['id']}").status_code == 204


def test_a_large_output_feeds_the_next_job(daemon):
    matrix = {"generate": "banded", "n": 200_000}
    first = daemon.submit(matrix=matrix)
    second = daemon.run(matrix=matrix, x0=x_of(first))
    assert array_of(daemon, second, "residual_history")[0] == pytest.approx(
        daemon.job(first)["result"]["residual"], rel=1e-3
    )
    np.testing.assert_allclose(answer(daemon, second), answer(daemon, daemon.job(first)), rtol=1e-5)


def test_a_failure_runs_down_the_chain(daemon):
    source = daemon.submit(**ENDLESS)
    child = daemon.submit(**SMALL, x0=x_of(source))
    grandchild = daemon.submit(**SMALL, x0=x_of(child))
    daemon.cancel(source)
    for job in (daemon.job(child), daemon.job(grandchild), daemon.run(**SMALL, x0=x_of(source))):
        assert source["id"] in failure(job, "dependency_failed")
    misnamed = {"kind": "linear", **SMALL, "x0": x_of(daemon.run(**SMALL)) | {"output": "y"}}
    assert 'no output "y"' in daemon.json("POST", "/v1/jobs", 422, json=misnamed)["detail"]


def test_keep_s_deletes_a_job_once_nothing_needs_it(start):
    daemon = start()
    kept, source = (
        daemon.run(**SMALL, keep_s=1000),
        daemon.submit(matrix={"generate": "banded", "n": 3_000_000}, keep_s=0),
    )
    user = until_iterating(daemon, daemon.submit(**ENDLESS, rhs=x_of(source)))
    brief = daemon.run(**SMALL, keep_s=0.1)
    eventually(lambda: daemon.call("GET", f"/v1/jobs/{brief['id']}").status_code == 404)
    assert daemon.job(source)["status"] == "succeeded"
    daemon.call("DELETE", f"/v1/jobs/{user['id']}")
    eventually(lambda: not list(daemon.data.glob("files/*")))
    assert daemon.json("GET", "/v1/jobs")["jobs"] == [kept]


def test_keep_s_starts_when_the_whole_batch_has_ended(daemon):
    batch = daemon.submit(keep_s=0, sweep=[{"matrix": [[0]]}, ENDLESS])
    brief = daemon.run(**SMALL, keep_s=0.5)
    eventually(lambda: daemon.call("GET", f"/v1/jobs/{brief['id']}").status_code == 404)
    path = f"/v1/batches/{batch['id']}"
    assert [job["status"] for job in daemon.json("POST", f"{path}/cancel")["jobs"]] == ["failed", "cancelled"]
    eventually(lambda: daemon.call("GET", path).status_code == 404)
