"""Limits, a full disk, retention, backups, and metrics."""

import contextlib
import gzip
import io
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

from harness import Daemon, eventually
from systems import ENDLESS, SMALL, answer, failure, until_iterating

LARGE = {"matrix": {"generate": "banded", "n": 150_000}}


def tool(name):
    return shutil.which(name, path=Path(sys.executable).parent) or pytest.skip(
        f"scripts/check installs {name}"
    )


def connected(daemon, text=""):
    client = socket.create_connection(("127.0.0.1", int(daemon.url.rpartition(":")[2])), 30)
    client.sendall(text.encode())
    return client


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def test_input_past_a_limit_is_refused_in_little_memory(start):
    daemon = start("--upload-mib", "3", "--unpacked-mib", "20")
    daemon.run(**SMALL)
    before = [peak_mib(pid) for pid in (daemon.process.pid, *daemon.workers())]
    with connected(
        daemon, f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**9}\r\n\r\n"
    ) as client:
        assert b" 413 " in client.recv(100)
    for body in (bytes(4 << 20), iter([bytes(4 << 20)])):
        assert "limit of 3145728" in daemon.json("POST", "/v1/datasets", 413, data=body)["detail"]
    assert "depth" in daemon.json("POST", "/v1/jobs", 400, data="[" * 100_000)["detail"]
    sweep = {key: list(range(1, 1000)) for key in ("rhs", "x0", "max_iterations")}
    assert (
        "100000"
        in daemon.call("POST", "/v1/jobs", json={"kind": "linear", **SMALL, "sweep": sweep}).json()["detail"]
    )
    for text in ("u+" * 40_000 + "u", "(" * 20_000 + "u" + ")" * 20_000):
        grid = {"kind": "reaction_diffusion", "shape": [4], "t_end": 1, "equations": {"u": text}}
        assert daemon.call("POST", "/v1/jobs", json=grid).json()["field"] == "equations.u"
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("a.npy", bytes(50 << 20))
    for bomb in (gzip.compress(bytes(10 << 20)) * 200, archive.getvalue()):
        assert "limit of 20971520" in failure(daemon.run(matrix=daemon.upload(bomb)), "too_large")
    after = [peak_mib(pid) for pid in (daemon.process.pid, *daemon.workers())]
    assert max(np.subtract(after, before)) < 250


@pytest.mark.parametrize(
    "text", ["", "GET /v1/jo", "POST /v1/datasets HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n"]
)
def test_idle_slow_and_unknown_clients_cannot_keep_others_out(start, text):
    daemon = start("--connections-max", "20")
    alice, job = daemon.user("alice"), daemon.submit(**ENDLESS)
    waiting = connected(daemon, f"GET /v1/jobs/{job['id']}/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert b" 200 " in waiting.recv(20)
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(connected(daemon, text))
        eventually(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/task")) < 35)
        assert alice.run(**SMALL)["status"] == "succeeded"
        daemon.session.close()  # its idle connection was ended too
        daemon.cancel(job)
        with waiting, waiting.makefile() as events:
            assert any('"status": "cancelled"' in line for line in events)


def test_one_user_gets_half_of_the_connections(start):
    daemon = start("--connections-max", "20")
    alice, bob = daemon.user("alice"), daemon.user("bob")
    job = alice.submit(**ENDLESS)
    token = alice.session.headers["Authorization"]
    request = f"GET /v1/jobs/{job['id']}/events HTTP/1.1\r\nHost: x\r\nAuthorization: {token}\r\n\r\n"
    with contextlib.ExitStack() as stack:
        codes = [stack.enter_context(connected(daemon, request)).recv(12)[-3:] for _ in range(40)]
        assert codes.count(b"200") in (9, 10)
        assert codes[-1] == b"429"
        assert bob.run(**SMALL)["status"] == "succeeded"


def test_retention_removes_only_what_has_ended(start):
    daemon = start()
    old, dataset = daemon.run(**LARGE), daemon.upload(b"1 2")
    batch = daemon.submit(sweep=[SMALL, ENDLESS])
    daemon.job(batch["jobs"][0], wait=60)
    daemon.stop()
    daemon.command += ["--retention-s", "2"]
    daemon.start()
    eventually(lambda: daemon.call("GET", f"/v1/jobs/{old['id']}").status_code == 404)
    time.sleep(2)
    daemon.json("POST", f"/v1/batches/{batch['id']}/cancel")
    time.sleep(0.3)
    assert len(daemon.json("GET", f"/v1/batches/{batch['id']}")["jobs"]) == 2
    eventually(lambda: daemon.json("GET", "/v1/jobs")["jobs"] == [] and not list(daemon.data.glob("files/*")))
    assert daemon.call("GET", f"/v1/datasets/{dataset['dataset']}").ok


def test_a_backup_taken_under_load_restores(start, tmp_path, device):
    daemon = start()
    alice = daemon.user("alice")
    kept = alice.run(**LARGE)
    x, queued, done = answer(alice, kept), alice.submit(**ENDLESS), threading.Event()

    def churn():
        jobs = []
        while not done.is_set():
            jobs.append(daemon.run(**LARGE))
            if len(jobs) > 3:
                daemon.call("DELETE", f"/v1/jobs/{jobs.pop(0)['id']}")

    (thread := threading.Thread(target=churn)).start()
    try:
        eventually(
            lambda: alice.user("watcher", "--admin").json("GET", "/v1/jobs?owner=local&status=succeeded")[
                "jobs"
            ]
        )
        for k in range(8):
            daemon.admin("backup", str(tmp_path / f"copy-{k}" / "data"))
    finally:
        done.set()
        thread.join()
    with pytest.raises(subprocess.CalledProcessError):
        daemon.admin("backup", str(tmp_path / "copy-0" / "data"))
    daemon.stop()
    shutil.rmtree(daemon.data)
    restored = Daemon(tmp_path / "copy-7", device)
    try:
        for job in restored.json("GET", "/v1/jobs?status=succeeded")["jobs"]:
            assert np.array_equal(answer(restored, job), x)
        alice.url = restored.url
        assert alice.job(kept) == kept
        assert np.array_equal(answer(alice, kept), x)
        until_iterating(alice, queued)
    finally:
        restored.stop()
    assert not (restored.data / "set-aside").exists()


def test_metrics(start):
    daemon = start()
    alice = daemon.user("alice")
    alice.run(**SMALL)
    alice.run(matrix=[[0]])
    until_iterating(alice, alice.submit(**ENDLESS))
    assert daemon.call("GET", "/metrics", headers={"Via": "proxy"}).status_code == 401
    text = alice.call("GET", "/metrics").text
    for line in (
        'runs_total{kind="linear",status="succeeded"} 1',
        'runs_total{kind="linear",status="failed"} 1',
        "unfinished_jobs 1",
        'run_seconds_bucket{kind="linear",le="+Inf"} 2',
        'http_replies_total{code="401"} 1',
    ):
        assert f"\ngpusolve_{line}\n" in text
    assert "alice" not in text
    subprocess.run([tool("promtool"), "check", "metrics"], input=text, text=True, check=True)


@pytest.mark.parametrize("examples", [5, pytest.param(300, marks=pytest.mark.long)])
def test_replies_keep_to_the_description(start, tmp_path, examples):
    daemon = start("--host-memory-mib", "200", "--device-memory-mib", "200")
    token = daemon.user("alice").session.headers["Authorization"]
    # A request that fits the schema can still be wrong, and a reply that waits would only slow this down.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.wait" = 0\n')
    options = [
        "--max-examples",
        str(examples),
        "--seed",
        "1",
        "-H",
        f"Authorization: {token}",
        "--exclude-path-regex",
        "events$",
    ]
    options += [
        "--exclude-checks",
        "positive_data_acceptance",
        "--phases",
        "fuzzing" if examples < 100 else "coverage,fuzzing,stateful",
    ]
    ended = subprocess.run(
        [tool("st"), "run", f"{daemon.url}/openapi.json", *options],
        cwd=tmp_path,
        env=os.environ | {"NO_PROXY": "*"},
        capture_output=True,
        text=True,
        check=False,
    )
    print(ended.stdout[-6000:])
    assert ended.returncode == 0
    assert "the worker" not in daemon.log
