"""Times the service around the solver: transfers, small jobs, sweeps, memory and the scheduler."""

import json
import multiprocessing
import os
import socket
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import numpy as np
from common import arguments, curl, header, prepare, row, running, systems, timed, workloads

import slurms
from harness import eventually


def upload(daemon, path):
    seconds, dataset = curl(daemon, "/v1/datasets", "-X", "POST", "-T", path)
    return seconds, {"dataset": dataset["id"]}


def solve_and_fetch(daemon, *options):
    seconds, job = curl(daemon, "/v1/jobs?wait=600", *options)
    assert job["status"] == "succeeded", job["error"]
    return seconds + curl(daemon, job["outputs"]["x"]["href"], keep=False)[0], job


def round_trips(options):
    path = options.inputs / "banded-2M.npz"
    header("banded-2M, first byte sent to last byte of x", "ms", "Target", "Load", "Set-up", "Solve", "Store")
    best = {}

    def note(name, seconds, job):
        if name not in best or seconds < best[name][0]:
            best[name] = seconds, job

    for _ in range(3):
        with running(options.device, "--slots", "1") as daemon:
            daemon.run(matrix={"generate": "banded", "n": 2_000_001})  # a warm process
            sending, matrix = upload(daemon, path)
            request = json.dumps({"kind": "linear", "matrix": matrix, "rhs": 18})
            seconds, job = solve_and_fetch(daemon, "-d", request)
            note("upload, then submit", sending + seconds, job)
            note("once uploaded, first solve", seconds, job)
            note("once uploaded, again", *solve_and_fetch(daemon, "-d", request))
        with running(options.device, "--slots", "1") as daemon:
            daemon.run(matrix={"generate": "banded", "n": 2_000_001})
            note(
                "one multipart form",
                *solve_and_fetch(daemon, "-F", "kind=linear", "-F", f"matrix=@{path}", "-F", "rhs=18"),
            )
    for name, (seconds, job) in best.items():
        stages = (job["timing"][f"{stage}_s"] * 1e3 for stage in ("load", "setup", "solve", "store"))
        row(name, seconds * 1e3, 50 if name.startswith("once") else 700, *stages)


def small_jobs(url, count, seed, **fields):
    """Latencies of jobs with a matrix each. A bare socket keeps the client's own cost out of the way."""
    latencies = []
    with (
        socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection,
        connection.makefile("rb") as replies,
    ):
        for k in range(count):
            body = json.dumps(
                {"kind": "linear", "matrix": [[4 + seed, 1], [1, 3 + k]], "rhs": [5, 4]} | fields
            )
            begin = time.perf_counter()
            head = f"POST /v1/jobs?wait=60 HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
            connection.sendall(f"{head}\r\n\r\n{body}".encode())
            while (line := replies.readline()) != b"\r\n":
                if line.startswith(b"Content-Length"):
                    length = int(line.split()[1])
            reply = replies.read(length)
            latencies.append(time.perf_counter() - begin)
            assert b'"succeeded"' in reply, reply
    return latencies


def fsync_seconds(folder):
    with tempfile.TemporaryFile(dir=folder) as file:
        return statistics.median(
            timed(lambda: (os.pwrite(file.fileno(), bytes(4096), 0), os.fsync(file.fileno())))[0]
            for _ in range(200)
        )


def small(options):
    header("Small jobs", "Measured", "Target")
    with multiprocessing.Pool(32) as pool, running(options.device) as daemon:
        pool.starmap(small_jobs, [(daemon.url, 20, -k / 32) for k in range(32)])
        median = statistics.median(small_jobs(daemon.url, 1000, 100))
        row("one client's median, ms", median * 1e3, 2e3 * fsync_seconds(daemon.data) + 1)
        seconds, _ = timed(lambda: pool.starmap(small_jobs, [(daemon.url, 200, k) for k in range(32)], 1))
        row("32 clients, jobs a second", 32 * 200 / seconds, 2000)
        a = workloads.poisson(100, 2)[0]
        matrix = {"indptr": a.indptr.tolist(), "indices": a.indices.tolist(), "data": a.data.tolist()}
        request = json.dumps({"kind": "linear", "matrix": matrix, "sweep": {"rhs": list(range(1, 1001))}})
        seconds, reply = timed(lambda: daemon.call("POST", "/v1/jobs", data=request))
        row("a sweep of 1,000 on inline poisson2d-100 accepted, ms", seconds * 1e3, 1000)
        rest, _ = timed(lambda: daemon.call("GET", reply.headers["Location"] + ".csv?wait=600"))
        row("that sweep finished, ms", (seconds + rest) * 1e3, "")


def trivial_rate(daemon, count=20_000):
    """From the first job's start to the last one's end."""
    batch = daemon.submit(**systems.SMALL, sweep={"rhs": list(range(count))})
    jobs = daemon.json("GET", f"/v1/batches/{batch['id']}?wait=600")["jobs"]
    assert {job["status"] for job in jobs} == {"succeeded"}
    first, last = min(job["started_at"] for job in jobs), max(job["finished_at"] for job in jobs)
    return count / (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()


def ceiling(options):
    header("Trivial jobs a second, as a sweep on CPU workers", "Jobs a second")
    for workers in 1, 8, 64:
        with running("cpu:" + ",".join(map(str, range(workers)))) as daemon:
            row(f"{workers} on this machine", trivial_rate(daemon))
    with (
        tempfile.TemporaryDirectory() as home,
        mock.patch.dict(os.environ, slurms.StandIn(Path(home, "slurm")).environment),
    ):
        flags = ["--slurm-shared-dir", home, "--slurm-listen", "127.0.0.1:0", "--slurm-device", "cpu"]
        with running("none", *flags, "--slurm-gpus", "32", "--slurm-allocations-max", "2") as daemon:
            daemon.submit(**systems.SMALL, sweep={"rhs": list(range(2000))})
            eventually(lambda: len(daemon.json("GET", "/v1/devices")["devices"]) == 64)
            row("64 in two allocations, over TLS", trivial_rate(daemon))


def streams(options):
    n = 250_000_000 if options.device != "cpu" else 25_000_000
    header(f"{8 * n / 1e9:g} GB in and out", "Measured")
    with (
        tempfile.NamedTemporaryFile(suffix=".npy") as file,
        running(options.device, "--slots", "1") as daemon,
    ):
        np.save(file, np.random.default_rng(1).random(n))
        file.flush()
        seconds, rhs = upload(daemon, file.name)
        row("upload, GB/s", 8e-9 * n / seconds)
        job = daemon.run(
            matrix={"generate": "poisson", "shape": [n]},
            rhs=rhs,
            method="cg",
            preconditioner="none",
            max_iterations=1,
        )
        row(
            "download as .npy, GB/s",
            8e-9 * n / curl(daemon, job["outputs"]["x"]["href"] + "?partial=1", keep=False)[0],
        )
        href = daemon.run(matrix={"generate": "banded", "n": n // 25}, rhs=18)["outputs"]["x"]["href"]
        for extension in ("json", "csv"):
            row(
                f"download as .{extension}, million numbers a second",
                1e-6 * n / 25 / curl(daemon, href.replace("npy", extension), keep=False)[0],
            )
        peak = Path(f"/proc/{daemon.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        row("the daemon's peak memory, MB (target: under 200)", int(peak) * 1024e-6)


def main():
    parts = {part.__name__: part for part in (round_trips, small, streams, ceiling)}
    options = arguments(__doc__, parts)
    prepare(["banded-2M"], options.inputs)
    for name in options.names:
        parts[name](options)


if __name__ == "__main__":
    main()
