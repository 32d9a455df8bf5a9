"""Nothing that was acknowledged is lost, whatever dies."""

import contextlib
import os
import resource
import shutil
import signal
import sqlite3
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import requests

from harness import eventually, new_session
from systems import ENDLESS, SMALL, answer, array_of, failure, npy, until_iterating

LARGE_OUTPUT = {"matrix": {"generate": "banded", "n": 150_000}}


def is_gone(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    return True


def submit_until(done, daemon, first_rhs, acknowledged):
    """Each job has its own right-hand side, so its answer shows that it is its own."""
    session, rhs = new_session(), first_rhs
    while not done.wait(0.01):
        rhs += 2
        request = {"kind": "linear", **(LARGE_OUTPUT if rhs % 7 == 0 else SMALL), "rhs": rhs}
        with contextlib.suppress(requests.RequestException):
            acknowledged.append(session.post(f"{daemon.url}/v1/jobs", json=request, timeout=60).json())


@pytest.mark.parametrize("kills", [8, pytest.param(200, marks=pytest.mark.long)])
def test_kill_9_under_load_loses_nothing(start, kills):
    daemon = start()
    unit = {
        len(x): x for x in (answer(daemon, daemon.run(**job | {"rhs": 1})) for job in (SMALL, LARGE_OUTPUT))
    }
    rng, done, acknowledged, ended = np.random.default_rng(8), threading.Event(), [], {}
    clients = [threading.Thread(target=submit_until, args=(done, daemon, k, acknowledged)) for k in (1, 2)]
    for client in clients:
        client.start()
    try:
        for kill in range(kills):
            time.sleep(0.05 + 0.2 * rng.random())
            for job in daemon.json("GET", "/v1/jobs?status=succeeded&limit=30")["jobs"]:
                assert ended.setdefault(job["id"], job) == job
            if kill % 2:
                daemon.kill()
                daemon.start()
            else:
                daemon.signal_worker()
    finally:
        done.set()
        for client in clients:
            client.join()
    assert len(acknowledged) > kills
    print(len(acknowledged), "jobs,", len(ended), "of them seen to end between kills")
    for job in ended.values():
        assert daemon.job(job) == job  # a second ending would change its times
    for job in acknowledged:
        x = answer(daemon, daemon.job(job, wait=300))
        np.testing.assert_allclose(x, job["request"]["rhs"] * unit[len(x)], rtol=1e-5)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data / "gpusolve.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_restart_keeps_results_queue_and_cancels(start, ending):
    daemon = start("--slots", "1")
    finished = daemon.run(**LARGE_OUTPUT)
    x = answer(daemon, finished)
    running = until_iterating(daemon, daemon.submit(**ENDLESS))
    queued, cancelled = daemon.submit(**SMALL), daemon.cancel(daemon.submit(**SMALL))
    (worker,) = daemon.workers()
    getattr(daemon, ending)()
    eventually(lambda: is_gone(worker))
    daemon.start()
    assert (daemon.job(finished), daemon.job(cancelled)) == (finished, cancelled)
    assert np.array_equal(answer(daemon, finished), x)
    daemon.cancel(until_iterating(daemon, running))
    assert daemon.job(queued, wait=60)["status"] == "succeeded"


def test_a_job_resumes_from_its_checkpoint(start):
    daemon = start("--checkpoint-s", "0.3")
    job = daemon.submit(**ENDLESS)
    eventually(lambda: daemon.job(job)["outputs"].get("residual_history", {}).get("shape", [0])[0] > 2)
    saved = array_of(daemon, job, "residual_history", "?partial=1")
    daemon.kill()
    daemon.command[-1] = "1000"
    daemon.start()
    latest = array_of(daemon, job, "residual_history", "?partial=1")
    daemon.cancel(until_iterating(daemon, job))
    eventually(lambda: daemon.job(job)["result"])
    history = array_of(daemon, job, "residual_history", "?partial=1")
    assert len(history) > len(latest) >= len(saved) > 1
    assert history[len(latest) - 1] == pytest.approx(latest[-1], rel=1e-6)
    assert history[len(latest)] != pytest.approx(history[1], rel=1e-3)  # a fresh start would repeat it


def test_only_the_job_that_keeps_crashing_its_worker_fails(start):
    daemon = start()
    guilty, innocent = (until_iterating(daemon, daemon.submit(**ENDLESS)) for _ in range(2))
    for _ in range(2):
        daemon.signal_worker(signal.SIGUSR1)
        eventually(lambda: daemon.call("GET", "/readyz").ok)
        until_iterating(daemon, guilty)
        assert daemon.job(innocent)["status"] == "queued"
    daemon.signal_worker(signal.SIGUSR1)
    assert "signal 10" in failure(daemon.job(guilty, wait=60), "worker_crashed")
    until_iterating(daemon, innocent)


def test_one_death_of_the_worker_does_not_make_short_jobs_wait(start):
    daemon = start()
    long = until_iterating(daemon, daemon.submit(**ENDLESS))
    daemon.signal_worker()
    eventually(lambda: daemon.call("GET", "/readyz").ok)
    until_iterating(daemon, long)
    assert daemon.submit(**SMALL, wait=60)["status"] == "succeeded"


def test_start_up_removes_temporaries_and_sets_strangers_aside(start, tmp_path):
    daemon = start()
    daemon.stop()
    shutil.copy(daemon.data / "gpusolve.db", tmp_path / "backup")
    daemon.start()
    content = npy(np.arange(200_000.0))
    daemon.upload(content)
    daemon.stop()
    shutil.copy(tmp_path / "backup", daemon.data / "gpusolve.db")
    (daemon.data / "scratch" / ("a" * 24)).write_text("half an upload")
    (daemon.data / "scratch" / "notes.txt").write_bytes(b"mine")
    daemon.start()
    assert {file.read_bytes() for file in daemon.data.glob("set-aside/*")} == {content, b"mine"}
    assert not [*daemon.data.glob("files/*"), *daemon.data.glob("scratch/*")]


def test_a_full_disk_is_reported_and_harms_nothing(start):
    daemon = start()
    kept = daemon.run(**SMALL)
    for pid in (daemon.process.pid, *daemon.workers()):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (4 << 20, resource.RLIM_INFINITY))
    assert daemon.json("POST", "/v1/datasets", 507, data=os.urandom(30 << 20))["code"] == "disk_full"
    failure(daemon.run(matrix={"generate": "banded", "n": 600_000}), "disk_full")
    assert daemon.job(kept) == kept
    eventually(lambda: not list(daemon.data.glob("*/*")))
