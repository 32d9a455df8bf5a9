"""Order, sharing, cancels, timeouts and memory."""

import contextlib
import os
import sqlite3
import threading
import time

import numpy as np
import pytest

from harness import eventually, new_session
from systems import ENDLESS, SMALL, answer, array_of, failure, until_iterating

MEDIUM = {"matrix": {"generate": "poisson", "shape": [300, 300]}}


def test_priority_then_age_sets_the_order(start):
    daemon = start("--slots", "1")
    blocker = until_iterating(daemon, daemon.submit(**ENDLESS))
    jobs = [daemon.submit(**SMALL, priority=priority) for priority in (0, -10, 10, 0, 3)]
    assert {job["status"] for job in jobs} == {"queued"}
    daemon.cancel(blocker)
    starts = [daemon.job(job, wait=60)["started_at"] for job in jobs]
    assert np.argsort(starts).tolist() == [2, 4, 0, 3, 1]


def test_short_jobs_pass_a_long_one_and_keep_their_bits(start):
    daemon = start()
    alone = answer(daemon, daemon.run(**MEDIUM))
    long = until_iterating(daemon, daemon.submit(**ENDLESS))
    for job in [daemon.submit(**MEDIUM) for _ in range(4)]:
        assert np.array_equal(answer(daemon, daemon.job(job, wait=200)), alone)
    assert daemon.job(long)["status"] == "running"


def test_a_cancel_stops_one_job_and_keeps_its_newest_x(start):
    daemon = start()
    doomed, spared = (until_iterating(daemon, daemon.submit(**ENDLESS)) for _ in range(2))
    assert daemon.cancel(doomed)["status"] == "cancelled"
    stopped = eventually(lambda: (job := daemon.job(doomed))["result"] and job)
    assert (stopped["status"], stopped["error"]["code"]) == ("cancelled", "cancelled")
    assert array_of(daemon, stopped, query="?partial=1").min() > 0
    before = daemon.job(spared)["progress"]["iterations"]
    eventually(lambda: daemon.job(spared)["progress"]["iterations"] > before)
    assert "the worker" not in daemon.log


def test_cancelling_a_queued_or_finished_job(start):
    daemon = start("--slots", "1")
    finished = daemon.run(**SMALL)
    blocker, queued = until_iterating(daemon, daemon.submit(**ENDLESS)), daemon.submit(**SMALL)
    assert daemon.cancel(finished) == finished
    url = f"{daemon.url}/v1/jobs/{queued['id']}/cancel"
    threading.Timer(0.2, new_session().post, [url]).start()
    assert daemon.job(queued, wait=500)["status"] == "cancelled"
    daemon.cancel(blocker)
    assert daemon.run(**SMALL)["status"] == "succeeded"
    assert daemon.job(queued)["started_at"] is None


def test_wait_runs_out_and_then_the_timeout(daemon):
    begin = time.monotonic()
    job = daemon.submit(**ENDLESS, timeout_s=2, wait=0.3)
    assert time.monotonic() - begin >= 0.3
    assert job["finished_at"] is None
    assert "timeout_s of 2" in failure(daemon.job(job, wait=100), "timeout")


def test_a_job_too_large_for_the_device_says_what_it_needs(daemon):
    detail = failure(daemon.run(matrix={"generate": "poisson", "shape": [5000] * 3}), "out_of_memory")
    assert int(detail.split("needs ")[1].split()[0]) > 5000**3 * 7 * 12


def test_jobs_wait_for_memory_while_small_ones_pass(start):
    daemon = start("--device-memory-mib", "800")
    first = until_iterating(daemon, daemon.submit(**ENDLESS))
    second = daemon.submit(**ENDLESS | {"matrix": {"generate": "poisson", "shape": [4_000_000]}})
    eventually(lambda: daemon.job(second)["status"] == "queued")
    assert daemon.run(**SMALL)["status"] == "succeeded"
    assert daemon.job(second, wait=0.3)["status"] == "queued"
    daemon.cancel(first)
    until_iterating(daemon, second)


def test_no_job_starts_while_the_database_is_far_behind(start):
    daemon = start()
    blockers = daemon.submit(**ENDLESS, sweep={"rhs": [1, 2, 3, 4]})
    batch = daemon.submit(**SMALL, sweep={"rhs": list(range(1000))})
    daemon.json("POST", f"/v1/batches/{blockers['id']}/cancel")
    with contextlib.closing(sqlite3.connect(daemon.data / "gpusolve.db", timeout=60)) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        time.sleep(0.7)
        assert len(os.listdir(f"/proc/{daemon.process.pid}/task")) < 100
        counts = daemon.json("GET", f"/v1/batches/{batch['id']}")["counts"]
        assert counts["running"] <= 4 < counts["queued"]
    assert daemon.json("GET", f"/v1/batches/{batch['id']}?wait=100")["counts"]["succeeded"] == 1000


@pytest.mark.parametrize("ending", ["stop", "kill", pytest.param("signal_worker", marks=pytest.mark.long)])
def test_a_timeout_counts_the_time_before_a_restart(start, ending):
    daemon = start()
    # Its steps are short, so it saves and stops promptly also on a busy machine.
    model = {"kind": "reaction_diffusion", "shape": [64, 64], "equations": {"u": 1}, "dt": 1, "t_end": 10**9}
    job = daemon.submit(**model, timeout_s=2.5)
    time.sleep(1.7)
    getattr(daemon, ending)()
    if ending != "signal_worker":
        daemon.start()
    ended = daemon.job(job, wait=100)
    assert "timeout_s of 2.5" in failure(ended, "timeout")
    # An attempt that had the whole time again would have taken at least that.
    assert sum(ended["timing"][f"{stage}_s"] for stage in ("load", "setup", "solve")) < 2.4


def test_a_users_first_job_does_not_wait_for_a_slot(start):
    daemon = start("--slots", "2")
    long = [until_iterating(daemon, daemon.submit(**ENDLESS)) for _ in range(2)]
    starts, own = [daemon.job(job)["started_at"] for job in long], daemon.submit(**SMALL)
    assert daemon.user("bob").run(**SMALL)["status"] == "succeeded"
    assert [daemon.job(job)["started_at"] for job in long] == starts
    assert daemon.job(own)["status"] == "queued"
