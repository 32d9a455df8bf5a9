"""Nothing grows with the number of jobs that have run, or that are stored."""

import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD
from systems import ENDLESS, SMALL, npy

MIXED = [
    {"kind": "linear", **SMALL},
    {"kind": "linear", "matrix": {"generate": "poisson", "shape": [12, 12]}, "preconditioner": "amg"},
    {"kind": "linear", "matrix": [[0]]},
    {"kind": "mesh", "neighbors": [[1], [0, 2], [1]], "values": [0, 1, 2], "sweeps": 3},
    {"kind": "reduce", "array": [[1, 2], [3, 4]], "axis": 0},
    {
        "kind": "reaction_diffusion",
        "shape": [8, 8],
        "equations": {"u": "laplace(u) + 1"},
        "t_end": 0.4,
        "dt": 0.1,
    },
    {"kind": "vegetation", "shape": [8, 8], "t_end": 0.01},
    {"kind": "eliashberg", "mode": "tc", "a2f": {"einstein": 20, "lambda": 1}},
]


def holdings(daemon):
    """MiB and descriptors of the daemon and the worker, and the GPU's MiB."""
    pids, found = (daemon.process.pid, *daemon.workers()), []
    for pid in pids:
        found += [
            int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024,
            len(os.listdir(f"/proc/{pid}/fd")),
        ]
    asks_gpu = daemon.device != "cpu" and shutil.which("nvidia-smi")
    used = (
        subprocess.check_output(
            ["nvidia-smi", "-i", "0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        )
        if asks_gpu
        else 0
    )
    return np.array([*found, int(used)])


@pytest.mark.parametrize("count", [2000, pytest.param(100_000, marks=pytest.mark.long)])
def test_mixed_jobs_leave_memory_and_descriptors_flat(start, count):
    daemon, readings = start(), []
    for k in range(count // 200):
        array = daemon.upload(npy(np.arange(k + 1.0)))
        daemon.cancel(daemon.submit(**ENDLESS, keep_s=0))
        batch = daemon.json(
            "POST",
            "/v1/jobs?wait=300",
            201,
            json={"sweep": [*MIXED * 25, {"kind": "reduce", "array": array}]},
        )
        assert (batch["counts"]["succeeded"], batch["counts"]["failed"]) == (176, 25)
        daemon.output(batch["jobs"][0], "x.csv")
        daemon.call("DELETE", f"/v1/batches/{batch['id']}")
        if (k + 1) % (count // 1000) == 0:
            readings.append(holdings(daemon))
    print(
        "after each fifth: MiB and descriptors of the daemon and of the worker, and GPU MiB",
        np.round(readings, 1),
        sep="\n",
    )
    growth = readings[-1] - readings[1]
    assert (growth[[1, 3]] <= 8).all()  # the pool of readers may still be filling
    # A sanitizer keeps freed memory, and other tests use the GPU, except beside the long ones.
    if b"san.so" not in (BUILD / "gpusolved").read_bytes():
        assert (growth[[0, 2]] < 20).all()
    assert count < 100_000 or growth[4] <= 64


@pytest.mark.parametrize("count", [50_000, pytest.param(1_000_000, marks=pytest.mark.long)])
def test_stored_jobs_slow_nothing_down(start, count):
    """By the bytes that the daemon reads, which do not depend on what else the machine is doing."""
    daemon = start()
    admin, job = daemon.user("root", "--admin"), [daemon.run(**SMALL) for _ in range(10)][0]  # noqa: RUF015
    paths = [
        "/v1/jobs?limit=10",
        "/v1/jobs?kind=mesh",
        "/v1/jobs?status=failed",
        "/v1/jobs?status=running",
        "/v1/jobs?status=succeeded&limit=10",
    ]
    paths += [
        "/v1/usage",
        "/metrics",
        "/v1/datasets",
        f"/v1/jobs/{job['id']}",
        f"/v1/jobs/{job['id']}/outputs/x.npy",
    ]

    def costs():
        def read():
            return int(Path(f"/proc/{daemon.process.pid}/io").read_text().split()[1])

        def median_ms(call):
            times = []
            for _ in range(50):
                began = time.perf_counter()
                call()
                times.append(time.perf_counter() - began)
            return round(1e3 * np.median(times), 2)

        before, admin.url = read(), daemon.url
        assert all(user.call("GET", path).ok for user in (daemon, admin) for path in paths)
        daemon.call("DELETE", f"/v1/jobs/{daemon.run(**SMALL)['id']}")
        time.sleep(0.5)  # for the janitor
        used = read() - before
        print(
            "submit and list, ms:",
            median_ms(lambda: daemon.run(**SMALL)),
            median_ms(lambda: daemon.call("GET", paths[0])),
        )
        return used

    costs()
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data / "gpusolve.db")) as database, database:
        kept = "owner, kind, priority, status, created_at, finished_at, result, defaults, request"
        database.execute(
            f"WITH RECURSIVE n (k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM n WHERE k < {count})"
            f" INSERT INTO jobs (id, {kept}) SELECT printf('%024x', k), {kept} FROM n, jobs WHERE seq = 1"
        )
    daemon.command += ["--retention-s", "1e6"]
    daemon.start()
    assert costs() < 1 << 20
    assert daemon.json("GET", "/v1/usage")["jobs"] > count
