"""Several workers under one daemon: on the CPU, or sharing the one GPU."""

import os
import signal
from collections import Counter

import numpy as np
import pytest

from harness import BUILD, eventually
from systems import ENDLESS, SMALL, answer, array_of, failure, until_iterating


@pytest.fixture
def several(start, device):
    def start_with(count, *flags, **options):
        listed = (
            "cpu:" + ",".join(map(str, range(count))) if device == "cpu" else "cuda:" + ",".join("0" * count)
        )
        return start("--device", listed, *flags, **options)

    return start_with


def system(side):
    return {"matrix": {"generate": "poisson", "shape": [side, side]}}


def endless(k):
    return ENDLESS | {"matrix": {"generate": "poisson", "shape": [3_000_000 + k]}}


def devices(daemon):
    return daemon.json("GET", "/v1/devices")["devices"]


def replace_worker(tmp_path, script):
    """Puts a shell script in the place of a faulty daemon's worker."""
    worker = tmp_path / "programs" / "gpusolve-worker"
    worker.unlink()
    worker.write_text(f"#!/bin/sh\n{script}\n")
    worker.chmod(0o700)


def test_a_job_goes_to_its_matrix_and_otherwise_to_the_least_loaded(several):
    daemon = several(3)
    homes = [daemon.run(**system(side))["device"] for side in (40, 41, 42)]
    assert sorted(homes) == sorted(each["name"] for each in devices(daemon))
    long = [until_iterating(daemon, daemon.submit(**endless(k))) for k in range(2)]
    busy = {daemon.job(job)["device"] for job in long}
    assert len(busy) == 2
    for side, home in zip((40, 41, 42), homes, strict=True):
        again = daemon.run(**system(side), rhs=2)
        assert (again["device"], again["result"]["cached"]) == (home, True)
        assert (
            daemon.run(matrix={"pattern": system(side)["matrix"], "data": 1}, max_iterations=1)["device"]
            == home
        )
    assert daemon.run(**system(43))["device"] not in busy
    assert daemon.user("alice").run(**system(40))["device"] not in busy


def test_long_jobs_on_one_matrix_spread(several):
    daemon = several(2)
    until_iterating(daemon, daemon.submit(**endless(0)))
    daemon.submit(**endless(0), sweep={"rhs": [2, 3, 4]})
    eventually(lambda: [each["running"] for each in devices(daemon)] == [2, 2])


def test_a_matrix_that_was_released_draws_no_job(several):
    daemon = several(2, "--idle-s", "0.2")
    home = daemon.run(**system(40))["device"]
    eventually(lambda: not any(each["cached_bytes"] for each in devices(daemon)))
    assert daemon.job(until_iterating(daemon, daemon.submit(**endless(0))))["device"] == home
    assert daemon.run(**system(40))["device"] != home


def test_a_sweep_uses_every_device_and_gives_the_same_bits(several):
    daemon = several(2)
    jobs = daemon.run(**system(60), sweep={"name": list(map(str, range(60)))})["jobs"]
    assert min(Counter(job["device"] for job in jobs).values()) < 60
    assert len({answer(daemon, job).tobytes() for job in jobs}) == 1


def test_one_dead_device_leaves_the_other_serving(several, tmp_path):
    daemon = several(2, "--checkpoint-s", "0.1", faulty=True)
    long = until_iterating(daemon, daemon.submit(**endless(0)))
    first = daemon.job(long)["device"]
    saved = array_of(daemon, long, "residual_history", "?partial=1")
    replace_worker(tmp_path, "exit 1")
    os.kill(min(daemon.workers()), signal.SIGKILL)
    eventually(lambda: daemon.job(long)["device"] not in (None, first))
    history = array_of(daemon, until_iterating(daemon, long), "residual_history", "?partial=1")
    assert np.array_equal(history[: len(saved) - 1], saved[:-1])
    assert [each["ready"] for each in devices(daemon)] == [False, True]
    assert daemon.run(**SMALL, sweep={"rhs": list(range(20))})["status"] == "succeeded"
    assert daemon.call("GET", "/readyz").status_code == 503
    replace_worker(tmp_path, f"exec {BUILD / 'gpusolve-worker'}")
    eventually(lambda: daemon.call("GET", "/readyz").ok)


def test_a_job_that_kills_any_worker_fails_alone(several):
    daemon = several(2, faulty=True)
    jobs = daemon.run(**SMALL, sweep={"name": ["a", "bad access", "b", "c", "d"]})["jobs"]
    failure(jobs.pop(1), "worker_crashed")
    assert {job["status"] for job in jobs} == {"succeeded"}
    daemon.log_path.write_text("")  # the sanitizers have reported it too


def test_a_job_goes_to_the_device_that_it_fits(several, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTY_FIRST_DEVICE_BYTES", "1000000")
    daemon = several(2, faulty=True)
    small, large = devices(daemon)
    assert small["memory_bytes"] == 1_000_000
    assert daemon.run(**SMALL)["device"] == small["name"]
    until_iterating(daemon, daemon.submit(**endless(0)))
    job = daemon.run(**system(200))
    assert (job["status"], job["device"]) == ("succeeded", large["name"])
    failure(daemon.run(matrix={"generate": "banded", "n": 2_000_000_000}), "out_of_memory")


def test_a_device_that_kills_every_job_fails_none(several, monkeypatch):
    monkeypatch.setenv("FAULTY_FIRST_DEVICE_KILLS", "1")
    daemon = several(2, "--slots", "1", faulty=True)
    long = until_iterating(daemon, daemon.submit(**endless(0)))
    batch = daemon.submit(**SMALL, sweep={"rhs": [1, 2, 3]})
    eventually(lambda: devices(daemon)[0]["worker_deaths"] >= 4)
    daemon.cancel(long)
    assert daemon.json("GET", f"/v1/batches/{batch['id']}?wait=100")["status"] == "succeeded"


def test_a_worker_that_dies_at_the_start_leaves_the_other_serving(several, monkeypatch):
    monkeypatch.setenv("FAULTY_FIRST_DEVICE_BYTES", "0")
    daemon = several(2, faulty=True)
    assert daemon.run(**SMALL)["status"] == "succeeded"
    assert [each["ready"] for each in devices(daemon)] == [False, True]
