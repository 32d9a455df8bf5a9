"""A data directory that the release with format 3 wrote opens whole. format-3/make.py made it."""

import contextlib
import hashlib
import json
import sqlite3
import tarfile

import numpy as np
import pytest

from grids import assert_near, centres
from harness import ROOT, Daemon
from systems import answer, array_of

# The grid jobs start from a sine, which is an eigenvector of the discrete Laplacian and decays at this rate.
RATE = 4 * np.sin(np.pi / 128) ** 2


def database_of(data):
    return contextlib.closing(sqlite3.connect(data / "gpusolve.db", isolation_level=None))


@pytest.fixture(scope="module")
def released(tmp_path_factory, device):
    """The daemon, as the directory's user sees it, and what the release said of the directory."""
    home = tmp_path_factory.mktemp("released")
    with tarfile.open(ROOT / "tests/format-3/data.tar.xz") as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(home)
    facts = json.loads((home / "facts.json").read_text())
    # A job that started over, in place of resuming, would now begin from these.
    with database_of(home / "data") as database:
        for name, field in ("adaptive", "$.initial.u"), ("fixed", "$.initial.u"), ("linear", "$.x0"):
            database.execute(
                "UPDATE jobs SET request = json_set(request, ?, 12345) WHERE id = ?",
                (field, facts["unfinished"][name]),
            )
    daemon = Daemon(home, device, "--slots", "4")
    daemon.session.headers["Authorization"] = facts["authorization"]
    yield daemon, facts
    daemon.stop()
    assert not (daemon.data / "set-aside").exists()


def resumed(released, name):
    daemon, facts = released
    job = daemon.job({"id": facts["unfinished"][name]}, wait=300)
    assert job["status"] == "succeeded", job["error"]
    return job


def test_finished_jobs_and_their_outputs_are_as_they_were(released):
    daemon, facts = released
    for job in facts["finished"]:
        now = daemon.job(job)
        assert {key: now[key] for key in job} == job
    for href, sha256 in facts["sha256"].items():
        assert hashlib.sha256(daemon.call("GET", f"{href}?partial=1").content).hexdigest() == sha256
    usage = daemon.json("GET", "/v1/usage")
    assert (usage["jobs"], usage["datasets"]) == (len(facts["finished"]) + len(facts["unfinished"]), 2)


def test_datasets_and_sweeps_still_serve(released):
    daemon, facts = released
    (reduced,) = (job for job in facts["finished"] if job["kind"] == "reduce" and job["result"])
    again = daemon.run(kind="reduce", array=reduced["request"]["array"])
    assert again["result"]["sum"] == (np.arange(150_000) % 7).sum()
    assert daemon.call("DELETE", f"/v1/jobs/{again['id']}").status_code == 204
    swept = [job["id"] for job in facts["finished"] if "batch" in job]
    batch = daemon.json("GET", "/v1/batches/" + daemon.job({"id": swept[0]})["batch"])
    assert [job["id"] for job in batch["jobs"]] == swept


def assert_sine(released, name, amplitudes, tolerance):
    job = resumed(released, name)
    exact = amplitudes[:, None, None] * np.tile(np.sin(2 * np.pi * centres(128, 1) / 128), (32, 1))
    assert_near(array_of(released[0], job, "u"), exact[-1], tolerance)
    assert_near(array_of(released[0], job, "u-snapshots"), exact, tolerance)


def test_a_grid_job_with_adaptive_steps_resumes(released):
    t = np.linspace(250, 1000, 4)
    forced = (RATE * np.cos(t) + np.sin(t) - RATE * np.exp(-RATE * t)) / (1 + RATE**2)
    assert_sine(released, "adaptive", np.exp(-RATE * t) + forced, 1e-5)  # thousands of steps of 1e-8


def test_a_grid_job_with_fixed_steps_resumes(released):
    t, dt = np.linspace(5, 1000, 200), 0.0625
    assert_sine(released, "fixed", (1 - RATE * dt) ** (t / dt), 1e-11)


def test_a_linear_job_resumes_and_frees_the_job_that_waits_for_it(released):
    job, n = resumed(released, "linear"), 8000
    k = np.arange(1, n + 1)
    exact = k * (n + 1 - k) / 2
    assert_near(answer(released[0], job), exact, 1e-6 * exact.max())
    assert array_of(released[0], job, "residual_history")[0] == pytest.approx(1)
    assert resumed(released, "waiting")["result"]["max"] == pytest.approx(exact.max(), rel=1e-6)
