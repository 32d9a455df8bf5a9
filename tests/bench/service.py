"""Times the service around the solver: transfers, small jobs, sweeps, file readers and memory."""

import gzip
import json
import multiprocessing
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import scipy.io
import scipy.sparse as sp
from common import arguments, header, prepare, row, running, timed, workloads


def curl(daemon, path, *options, keep=True):
    """Seconds from the first byte sent to the last received, and the JSON reply."""
    command = [
        "curl",
        "-sSf",
        "--noproxy",
        "*",
        "-w",
        "%{stderr}%{time_pretransfer} %{time_total}",
        daemon.url + path,
        *options,
    ]
    done = subprocess.run(command if keep else [*command, "-o", os.devnull], capture_output=True, check=True)
    connected, total = map(float, done.stderr.split())
    return total - connected, json.loads(done.stdout) if keep else None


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


def small_jobs(url, count, seed):
    """Latencies of jobs with a matrix each. A bare socket keeps the client's own cost out of the way."""
    latencies = []
    with (
        socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection,
        connection.makefile("rb") as replies,
    ):
        for k in range(count):
            body = json.dumps({"kind": "linear", "matrix": [[4 + seed, 1], [1, 3 + k]], "rhs": [5, 4]})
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
        long = daemon.submit(matrix={"generate": "poisson", "shape": [3_000_000]}, preconditioner="none")
        row(
            "one client's median beside a long job, ms",
            statistics.median(small_jobs(daemon.url, 100, 200)) * 1e3,
            "",
        )
        daemon.cancel(long)
        a = workloads.poisson(100, 2)[0]
        matrix = {"indptr": a.indptr.tolist(), "indices": a.indices.tolist(), "data": a.data.tolist()}
        request = json.dumps({"kind": "linear", "matrix": matrix, "sweep": {"rhs": list(range(1, 1001))}})
        seconds, reply = timed(lambda: daemon.call("POST", "/v1/jobs", data=request))
        row("a sweep of 1,000 on inline poisson2d-100 accepted, ms", seconds * 1e3, 1000)
        rest, _ = timed(lambda: daemon.call("GET", reply.headers["Location"] + ".csv?wait=600"))
        row("that sweep finished, ms", (seconds + rest) * 1e3, "")


def readers(options):
    a = sp.csr_matrix(workloads.diffusion(100)[0])
    header("Reading a file", "MB", "Peer", "Peer, ms", "gpusolve `load_s`, ms")
    with tempfile.TemporaryDirectory() as folder:
        general, symmetric, packed, column = (
            Path(folder, name) for name in ("general.mtx", "symmetric.mtx", "packed.npz", "b.csv")
        )
        scipy.io.mmwrite(general, a, symmetry="general")
        scipy.io.mmwrite(symmetric, a, symmetry="symmetric")
        with symmetric.open("rb") as plain, gzip.open(zipped := Path(f"{symmetric}.gz"), "wb", 1) as file:
            shutil.copyfileobj(plain, file)
        sp.save_npz(packed, a)
        np.savetxt(column, a.diagonal())
        cases = [
            (path, "mmread", lambda path: scipy.io.mmread(path, spmatrix=False))
            for path in (general, symmetric, zipped)
        ]
        with running(options.device, "--slots", "1", "--idle-s", "0") as daemon:
            for path, peer, read in [
                *cases,
                (packed, "load_npz", sp.load_npz),
                (column, "loadtxt", np.loadtxt),
            ]:
                file = upload(daemon, path)[1]
                fields = (
                    {"matrix": {"generate": "poisson", "shape": [a.shape[0]]}, "rhs": file}
                    if path == column
                    else {"matrix": file}
                )
                mine = []
                for _ in range(3):
                    mine.append(
                        daemon.run(**fields, method="cg", preconditioner="none", max_iterations=1)["timing"][
                            "load_s"
                        ]
                    )
                    time.sleep(0.4)  # until the cache has let go
                theirs = min(timed(lambda: read(path))[0] for _ in range(3))
                row(path.name, path.stat().st_size / 1e6, peer, theirs * 1e3, min(mine) * 1e3)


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
    parts = {part.__name__: part for part in (round_trips, small, readers, streams)}
    options = arguments(__doc__, parts)
    prepare(["banded-2M"], options.inputs)
    for name in options.names:
        parts[name](options)


if __name__ == "__main__":
    main()
