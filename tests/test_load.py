"""Every heavy load at once, each from a user of its own. GPUSOLVE_LOAD_SCALE=0.1 runs a tenth of each."""

import gzip
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
import requests

import loads
from harness import eventually
from loads import MEMORY_IS_TRUE, peak_mb, scaled, sweep_submit
from systems import SMALL, failure, npy

SCALE = float(os.environ.get("GPUSOLVE_LOAD_SCALE", "1"))
SLOTS, DEVICE_MIB = 16, 2048
GRID = {"kind": "reaction_diffusion", "equations": {"u": "1"}, "dt": 1, "t_end": 1}


def sweeps_chained_to_a_failure(user, scale):
    """One whose source has failed already, and one whose source is cancelled under it."""
    count = scaled(8000, scale)
    for source in user.run(matrix=[[0]]), user.submit(**GRID | {"t_end": 1e12}, shape=[4]):
        chained = {"matrix": [[1]], "x0": {"job": source["id"], "output": "u"}, "keep_s": 1000}
        path = sweep_submit(user, chained, count, "rhs")
        user.cancel(source)
        assert user.json("GET", f"{path}?limit=0&wait=590")["counts"]["failed"] == count


def two_sweeps(user, scale):
    count = scaled(20_000, scale)
    for path in [sweep_submit(user, SMALL, count, "rhs") for _ in range(2)]:
        while (batch := user.json("GET", f"{path}?limit=0&wait=0.5"))["status"] in ("queued", "running"):
            assert batch["counts"]["running"] <= SLOTS
            assert len(os.listdir(f"/proc/{user.process.pid}/task")) < 500
        assert batch["counts"]["succeeded"] == count


def jobs_of_much_host_memory(user, scale):
    """Each file is small, and takes 80 MB once it is unpacked."""
    files = [
        user.upload(gzip.compress(npy(np.full(10_000_000, float(k))), 1)) for k in range(scaled(16, scale))
    ]
    batch = user.run(kind="reduce", ops="max", sweep={"array": files})
    assert [job["result"]["max"] for job in batch["jobs"]] == list(range(len(files)))


def a_job_that_waits_for_all_the_memory(user, scale):
    """It stays, behind a small job that never ends."""
    endless = user.submit(**GRID | {"t_end": 1e12}, shape=[400, 400])
    eventually(lambda: user.job(endless)["status"] == "running", 600)
    user.submit(**GRID, shape=[DEVICE_MIB - 2, (1 << 20) // 16])


def jobs_with_long_steps(user, scale):
    terms = " + ".join(f"sin({k}*u)" for k in range(1, 1501))
    grid = user.submit(**GRID | {"equations": {"u": terms}, "t_end": 1e6}, shape=[2000, 2000], timeout_s=1)
    rows = max(2500, scaled(4000, scale))
    dense = user.upload(npy(np.random.default_rng(1).random((rows, rows))))
    factored = user.submit(matrix=dense, preconditioner="ilu", timeout_s=1)
    for job in grid, factored:
        failure(user.job(job, wait=590), "timeout")


def a_download_with_a_revoked_token(user, scale):
    job = user.run(**GRID, shape=[2000, 2000])
    download = user.call("GET", f"/v1/jobs/{job['id']}/outputs/u.npy", stream=True)
    user.admin("token", "revoke", job["owner"])
    time.sleep(3)
    with pytest.raises(requests.RequestException):
        b"".join(download.iter_content(1 << 20))


LOADS = [
    loads.large_sweep,
    loads.costly_sweep,
    loads.sweep_as_csv,
    loads.large_pictures,
    loads.large_requests,
    loads.bodies_of_empty_objects,
    loads.uploads,
    sweeps_chained_to_a_failure,
    two_sweeps,
    jobs_of_much_host_memory,
    a_job_that_waits_for_all_the_memory,
    jobs_with_long_steps,
    a_download_with_a_revoked_token,
]


def loads_start(daemon, pool):
    users = [daemon.user(load.__name__) for load in LOADS]
    return [pool.submit(load, user, SCALE) for load, user in zip(LOADS, users, strict=True)]


def small_job_seconds(user):
    """By curl, since the loads keep this process's interpreter busy."""
    command = ["curl", "-sS", "--noproxy", "*", "-w", "%{time_total}", f"{user.url}/v1/jobs?wait=600"]
    command += ["-H", f"Authorization: {user.session.headers['Authorization']}"]
    reply, seconds = subprocess.check_output(
        [*command, "-d", json.dumps({"kind": "linear", **SMALL})]
    ).splitlines()
    job = json.loads(reply)
    assert job["status"] == "succeeded"
    if float(seconds) >= 1:
        times = [job[f"{event}_at"] for event in ("created", "started", "finished")]
        print(f"a small job took {float(seconds):.2f} s; it was created, started and finished at", *times)
    return float(seconds)


@pytest.mark.long
def test_all_loads_at_once_harm_nobody(start):
    daemon = start("--slots", str(SLOTS), "--device-memory-mib", str(DEVICE_MIB))
    bob, waits = daemon.user("bob"), []
    with ThreadPoolExecutor(len(LOADS)) as pool:
        running = loads_start(daemon, pool)
        while wait(running, timeout=0.1).not_done:
            waits.append(small_job_seconds(bob))
        for load in running:
            load.result()
        peak, load_average = peak_mb(daemon), os.getloadavg()[0]

        # Once more, to be stopped in the middle.
        loads_start(daemon, pool)
        time.sleep(1 + 5 * SCALE)
        began = time.monotonic()
        daemon.stop()
        stop_seconds = time.monotonic() - began

    print(
        f"scale {SCALE}, load average {load_average:.1f}: peak {peak:.0f} MB; SIGTERM {stop_seconds:.2f} s;"
        f" {len(waits)} small jobs, median {np.median(waits):.3f} s, longest {np.sort(waits)[-5:].round(2)} s"
    )
    assert "the worker" not in daemon.log
    assert peak < 300 or not MEMORY_IS_TRUE
    assert max(waits) < 1
    assert stop_seconds < 5
