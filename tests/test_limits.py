"""What one request costs the daemon is bounded, and long work ends when nobody wants it."""

import contextlib
import csv
import io
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest

import loads
from harness import eventually
from loads import COSTLY_MODEL, MEMORY_IS_TRUE, at_once, cpu_seconds, peak_mb
from systems import ENDLESS, SMALL, failure, npy, read_mtx


def assert_peak(daemon, most_mb):
    assert peak_mb(daemon) < most_mb or not MEMORY_IS_TRUE


@contextlib.contextmanager
def posting(user, request, query=""):
    """Sends a request, and hangs up at the end of the block without having read the reply."""
    body = json.dumps(request)
    head = f"POST /v1/jobs{query} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    head += f"Authorization: {user.session.headers['Authorization']}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(user.url).port)) as connection:
        connection.sendall((head + body).encode())
        yield connection


@pytest.mark.parametrize(
    ("load", "scale", "most_mb"),
    [
        pytest.param(loads.large_sweep, 1, 50, marks=pytest.mark.long),
        (loads.sweep_as_csv, 0.06, 40),
        (loads.large_pictures, 0.13, 70),
        (loads.large_requests, 0.15, 130),
        (loads.bodies_of_empty_objects, 0.15, 170),
        (loads.uploads, 0.4, 70),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_load_takes_little_memory(start, load, scale, most_mb):
    daemon = start()
    load(daemon, scale)
    assert_peak(daemon, most_mb)


def test_a_body_too_large_to_parse_is_refused_with_its_cause(start):
    daemon = start()
    objects = '{"kind": "linear", "matrix": [' + "{}," * 3_000_000 + "{}]}"
    assert "send large arrays as files" in daemon.json("POST", "/v1/jobs", 413, data=objects)["detail"]
    stray = '{"kind": "reduce",\n"array": [' + "1," * 4_000_000 + "\n null]}"
    assert "at line 3, column 2" in daemon.json("POST", "/v1/jobs", 413, data=stray)["detail"]
    misspelt = stray.replace("array", "aray").replace("null", "1")
    assert daemon.json("POST", "/v1/jobs", 422, data=misspelt)["field"] == "aray"
    times = {"kind": "vegetation", "shape": [4, 4], "t_end": 1e6, "snapshots": list(range(400_000))}
    assert "more than 300000 values" in daemon.json("POST", "/v1/jobs", 413, json=times)["detail"]
    assert_peak(daemon, 200)


def test_long_lists_take_no_memory_with_nan_or_in_a_sweep(start):
    daemon = start()
    array = "[" + "1," * 4_000_000 + '"-Infinity"]'
    job = daemon.json(
        "POST", "/v1/jobs?wait=60", 201, data=f'{{"kind": "reduce", "ops": "min", "array": {array}}}'
    )
    assert job["result"]["min"] == "-Infinity"
    rows = np.arange(200)[:, None] + np.arange(5000) % 7
    for sweep in {"array": rows.tolist()}, [{"array": row} for row in rows.tolist()]:
        batch = daemon.run(kind="reduce", ops="sum", sweep=sweep)
        assert [job["result"]["sum"] for job in batch["jobs"]] == rows.sum(1).tolist()
    assert_peak(daemon, 50)


def test_swept_lists_of_neighbors_are_not_kept_for_each_job(start):
    daemon = start()
    chains = [[[k + 1] for k in range(n - 1)] + [[]] for n in (10_000, 10_001)]
    request = {"kind": "mesh", "values": 0, "sweep": {"neighbors": chains, "sweeps": list(range(1, 101))}}
    jobs = daemon.json("POST", "/v1/jobs?dry_run=1", json=request)["jobs"]
    ids = [job["request"]["neighbors"]["dataset"] for job in jobs]
    assert ids == [ids[0]] * 100 + [ids[-1]] * 100 != [ids[0]] * 200
    assert_peak(daemon, 40)


def test_slices_of_a_large_output_take_little_memory(start):
    daemon = start()
    shape = (3, 1500, 1400)
    job = daemon.run(
        kind="reaction_diffusion",
        shape=shape,
        t_end=0,
        equations={"u": "0"},
        initial={"u": daemon.upload(npy(whole := np.arange(np.prod(shape), dtype=float).reshape(shape)))},
    )
    path = f"/v1/jobs/{job['id']}/outputs/u"
    for reply in at_once(daemon, 6, "GET", f"{path}.npy?index=:,:,5&extremes=1"):
        assert np.array_equal(np.load(io.BytesIO(reply.content)), whole[:, :, 5])
        assert reply.headers["Value-Extremes"] == f"5.0, {whole[:, :, 5].max()}"
    kept = [np.arange(600) * (length - 1) // 599 for length in shape[1:]]
    thinned = whole[-1][np.ix_(*kept)]
    assert np.array_equal(
        read_mtx(io.BytesIO(daemon.output(job, "u.mtx?index=-1&thin=600"))).toarray(), thinned
    )
    part = daemon.call("GET", f"{path}.npy?index=-1&thin=600", headers={"Range": "bytes=1003-300001"})
    assert part.content == daemon.output(job, "u.npy?index=-1&thin=600")[1003:300002]
    assert_peak(daemon, 70)


def test_a_long_batch_reads_the_same_in_every_way(daemon):
    """Its last job brings a swept name that is also a result's, and so renames a column."""
    sweep = [{"rhs": k} for k in range(700)] + [{"method": "cg"}]
    batch = daemon.run(matrix=[[2]], sweep=sweep)
    path, jobs = f"/v1/batches/{batch['id']}", batch["jobs"]
    assert [job["swept"] for job in jobs] == sweep
    assert daemon.json("GET", f"{path}?offset=150&limit=400")["jobs"] == jobs[150:550]
    first = daemon.json("GET", f"/v1/jobs?batch={batch['id']}&limit=401")
    rest = daemon.json("GET", f"/v1/jobs?batch={batch['id']}&limit=300&after={first['next']}")
    assert (first["jobs"] + rest["jobs"], rest["next"]) == (jobs[::-1], None)
    table = csv.DictReader(io.StringIO(daemon.call("GET", f"{path}.csv").text))
    assert table.fieldnames[:4] == ["id", "status", "rhs", "method"]
    assert [(row["id"], row["result.method"]) for row in table] == [
        (job["id"], job["result"]["method"]) for job in jobs
    ]


def test_a_batch_does_not_expire_under_a_slow_reader(start):
    daemon = start()
    padded = {"kind": "reaction_diffusion", "shape": [1], "t_end": 0, "equations": {"u": "0" + " " * 60_000}}
    request = padded | {"keep_s": 0, "sweep": {"seed": list(range(200))}}
    reply = daemon.call("POST", "/v1/jobs?wait=60", json=request, stream=True)
    other = daemon.run(**SMALL, keep_s=0)
    eventually(lambda: daemon.call("GET", f"/v1/jobs/{other['id']}").status_code == 404)
    assert [job["position"] for job in reply.json()["jobs"]] == list(range(200))
    eventually(lambda: daemon.json("GET", "/v1/usage")["jobs"] == 0)


def test_a_crowd_of_idle_connections_takes_little_memory(start):
    daemon = start()
    with contextlib.ExitStack() as connections:
        for _ in range(700):
            connection = connections.enter_context(
                socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port))
            )
            connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        assert_peak(daemon, 100)


def test_a_sweep_in_slices_is_whole_or_absent_and_is_stored_once(start):
    daemon = start("--slots", "1")
    daemon.submit(**ENDLESS)
    request = {"kind": "linear", **SMALL, "sweep": {"rhs": list(range(5000))}}
    bad = request | {"sweep": {"rhs": [*range(5000), {"dataset": "0" * 64}]}}
    assert "there is no dataset" in daemon.json("POST", "/v1/jobs", 422, json=bad)["detail"]

    def post():
        reply = daemon.call("POST", "/v1/jobs", json=request, headers={"Idempotency-Key": "k"})
        return reply.status_code != 429 and reply.headers["Location"]

    with ThreadPoolExecutor() as pool:
        posts = [pool.submit(eventually, post) for _ in range(2)]
        newest = eventually(lambda: daemon.json("GET", "/v1/jobs?limit=1")["jobs"][0].get("position"))
        assert (newest, posts[0].result()) == (4999, posts[1].result())
    assert daemon.json("GET", "/v1/usage")["jobs"] == 5001


def test_a_crash_while_a_sweep_is_stored_leaves_none_of_it(start):
    daemon = start()
    alice = daemon.user("alice")
    with posting(alice, {"kind": "linear", **SMALL, "sweep": {"rhs": list(range(40_000))}}):
        eventually(lambda: alice.json("GET", "/v1/usage")["jobs"])
        daemon.kill()
    daemon.start()
    alice.url = daemon.url
    assert alice.json("GET", "/v1/jobs")["jobs"] == []
    eventually(lambda: alice.json("GET", "/v1/usage")["jobs"] == 0)


@pytest.mark.parametrize("end", ["client", pytest.param("token", marks=pytest.mark.long), "daemon"])
def test_checking_a_sweep_holds_up_nobody_and_can_be_ended(start, end):
    daemon = start()
    alice, bob = daemon.user("alice"), daemon.user("bob")
    with contextlib.ExitStack() as connections:
        for _ in range(5):
            connections.enter_context(
                posting(alice, COSTLY_MODEL | {"sweep": {"seed": list(range(100_000))}})
            )
        eventually(lambda: cpu_seconds(daemon) > 0.3)
        assert (
            bob.run(kind="reduce", array=list(range(300_000)), sweep={"ops": ["sum"]})["status"]
            == "succeeded"
        )
        if end == "daemon":
            daemon.stop()
            daemon.start()
        elif end == "token":
            daemon.admin("token", "revoke", "alice")
        else:
            connections.close()

        def is_idle():
            before = cpu_seconds(daemon)
            time.sleep(0.3)
            return cpu_seconds(daemon) - before < 0.02

        eventually(is_idle)
    assert daemon.user("alice").json("GET", "/v1/usage")["jobs"] == 0


@pytest.mark.long
def test_the_worker_checks_what_a_costly_sweep_left_unchecked(start):
    daemon = start()
    seeds = [{"seed": k} for k in range(2000)]
    bad = {"equations": {"P[i]": "unknown"}, "priority": 1}
    assert (
        daemon.json("POST", "/v1/jobs", 422, json=COSTLY_MODEL | {"sweep": [*seeds, {"t_end": "x"}]})["field"]
        == "t_end"
    )
    batch = daemon.submit(**COSTLY_MODEL, sweep=[*seeds[:1000], bad, *seeds[1000:]])
    assert "unknown" in failure(daemon.job(batch["jobs"][1000], wait=60), "invalid_input")
    dry = daemon.json(
        "POST", "/v1/jobs?dry_run=1", 413, json=COSTLY_MODEL | {"sweep": {"seed": list(range(100_000))}}
    )
    assert "split it" in dry["detail"]
