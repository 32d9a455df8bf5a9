"""Times what the clients add to curl, and Client.solve beside CuPy or SciPy from the same host arrays."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse.linalg
from common import BUILD, arguments, header, load, prepare, row, running, timed

import gpusolve


def program(*words):
    return timed(lambda: subprocess.run(words, check=True, capture_output=True))[0]


def curl(daemon, *options):
    """Seconds for the whole program, and for its request alone."""
    words = [
        "curl",
        "-sf",
        "--noproxy",
        "*",
        "-w",
        "%{stderr}%{time_total}",
        daemon.url + "/v1/jobs?wait=600",
    ]
    seconds, done = timed(lambda: subprocess.run([*words, *options], check=True, capture_output=True))
    return seconds, float(done.stderr)


def small(options):
    request = {"kind": "linear", "matrix": [[4, 1], [1, 3]], "rhs": [5, 4]}
    words = [f"{name}={json.dumps(request[name])}" for name in ("matrix", "rhs")]
    a, b = scipy.sparse.csr_array(request["matrix"], dtype=float), np.array(request["rhs"], float)
    with running(options.device) as daemon:
        client = gpusolve.Client()
        rounds = [
            (
                *curl(daemon, "-d", json.dumps(request)),
                program(BUILD / "gpusolve", "run", "linear", *words),
                timed(lambda: client.solve(a, b))[0],
                timed(lambda: gpusolve.Client().solve(a, b))[0],
            )
            for _ in range(100)
        ]
    header("Median, ms", "curl", "curl's request", "gpusolve", "Python", "Python, new client")
    row("A 2 × 2 system", *(1e3 * statistics.median(column) for column in zip(*rounds, strict=True)))


def upload(options):
    array = np.random.default_rng(1).random(250_000_000 // 8)
    with running(options.device) as daemon, tempfile.TemporaryDirectory() as folder:
        client, path = gpusolve.Client(), Path(folder, "a.npy")
        np.save(path, array)
        os.sync()
        time.sleep(3)  # until its times can be trusted
        ways = {
            "curl": lambda: curl(daemon, "-F", "kind=reduce", "-F", f"array=@{path}")[0],
            "gpusolve": lambda: program(BUILD / "gpusolve", "run", "reduce", f"array=@{path}"),
            "Python, file": lambda: timed(lambda: client.run("reduce", array=path))[0],
            "Python, array": lambda: timed(lambda: client.run("reduce", array=array))[0],
        }

        def first_and_again(way):
            for job in list(client.jobs()):
                job.delete()
            shutil.rmtree(daemon.data.parent / "gpusolve", ignore_errors=True)
            return way(), way(), way()

        rounds = np.array([[first_and_again(way) for way in ways.values()] for _ in range(3)])
    header("250 MB reduced, median ms", *ways)
    for name, times in zip(("First", "Second", "Third"), np.median(rounds, 0).T, strict=True):
        row(name, *(1e3 * times))


def peer_solve(device, a, b):
    if device == "cpu":
        return scipy.sparse.linalg.cg(a, b, rtol=1e-8)[0]
    import cupy
    import cupyx.scipy.sparse.linalg

    sparse = cupyx.scipy.sparse
    return sparse.linalg.cg(sparse.csr_matrix(a), cupy.asarray(b), rtol=1e-8)[0].get()


def solve(options):
    names = ["poisson2d-1000"] + ["poisson3d-200", "fem2d-2M"] * (options.device != "cpu")
    prepare(names, options.inputs)
    peer = "SciPy" if options.device == "cpu" else "CuPy"
    header(
        "From host arrays to x, ms",
        "MB",
        f"{peer}, first",
        "again",
        "solve, first",
        "again",
        "new b",
        "handle",
        "Load",
        "Set-up",
        "Solve",
        "Store",
    )
    peer_solve(options.device, scipy.sparse.eye(9, format="csr"), np.ones(9))  # compiles its kernels
    for name in names:
        a, b = load(name, options.inputs)
        other = b * np.random.default_rng(1).uniform(0.5, 1.5, len(b))
        theirs = [timed(lambda: peer_solve(options.device, a, b))[0] for _ in range(2)]
        with running(options.device):
            client = gpusolve.Client()
            client.run("linear", matrix={"generate": "poisson", "shape": [100] * 3})  # a warm process
            first, x = timed(lambda: client.solve(a, b))
            timing = next(client.jobs()).timing
            later = [timed(lambda: client.solve(a, side))[0] for side in (b, other)]
            handle = client.upload(a)
            later.append(timed(lambda: handle.solve(b))[0])
        assert np.linalg.norm(a @ x - b) <= 1.01e-8 * np.linalg.norm(b)
        stages = (timing[f"{stage}_s"] for stage in ("load", "setup", "solve", "store"))
        size = sum(array.nbytes for array in (a.data, a.indices, a.indptr, b))
        row(name, size / 1e6, *(1e3 * seconds for seconds in (*theirs, first, *later, *stages)))


def main():
    parts = {part.__name__: part for part in (small, upload, solve)}
    options = arguments(__doc__, parts)
    for name in options.names:
        parts[name](options)


if __name__ == "__main__":
    main()
