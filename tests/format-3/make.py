"""Writes data.tar.xz: a data directory of format 3, and what the daemon that wrote it said of it.

GPUSOLVE_BUILD=BUILD_OF_THAT_RELEASE PYTHONPATH=tests python tests/format-3/make.py
"""

import contextlib
import hashlib
import json
import sqlite3
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from harness import ROOT, Daemon, eventually
from systems import SMALL, npy

HEAT = {
    "kind": "reaction_diffusion",
    "shape": [32, 128],
    "equations": {"u": "laplace(u)"},
    "initial": {"u": "sin(2*pi*x/Lx)"},
    "t_end": 1000,
    "snapshots": 4,
}
INTERRUPTED = {
    "adaptive": HEAT | {"tolerance": 1e-8, "equations": {"u": "laplace(u) + cos(t)*sin(2*pi*x/Lx)"}},
    "fixed": HEAT | {"stepper": "euler", "dt": 0.0625, "snapshots": 200},
    "linear": {"matrix": {"generate": "poisson", "shape": [8000]}, "rhs": 1, "preconditioner": "none"},
}


def example(name):
    return json.loads((ROOT / "examples" / f"{name}.json").read_text())


def finished_jobs(user):
    large = user.upload(npy(np.arange(150_000.0) % 7))
    jobs = [
        user.run(**SMALL, keep_s=1e9),
        user.run(kind="reduce", array=large),
        user.run(matrix={"generate": "banded", "n": 150_000}, rhs=0),
        user.run(**HEAT | {"t_end": 1}),
        user.run(**example("dryland") | {"shape": [8, 8], "t_end": 2, "snapshots": 2}),
        user.run(**example("ring")),
        user.run(**example("gap") | {"temperature_k": 10}),
        *user.run(matrix=user.upload(npy(np.eye(2))), sweep={"rhs": [1, 2, 3]})["jobs"],
    ]
    assert {job["status"] for job in jobs} == {"succeeded"}
    endless = user.submit(**HEAT | {"t_end": 1e9, "snapshots": None})
    doomed = user.submit(kind="reduce", array={"job": endless["id"], "output": "u"})
    user.cancel(endless)
    eventually(lambda: not user.json("GET", "/v1/devices")["devices"][0]["running"])
    return [user.job(job) for job in (*jobs, user.run(matrix=[[0]]), endless, doomed)]


def snapshots(user, job):
    return user.job(job)["outputs"].get("u-snapshots", {"shape": [0]})["shape"][0]


def main(home):
    daemon = Daemon(home, "cpu", "--checkpoint-s", "0.01")
    alice = daemon.user("alice")
    facts = {"authorization": alice.session.headers["Authorization"], "finished": finished_jobs(alice)}
    facts["sha256"] = {
        output["href"]: hashlib.sha256(alice.output(job, f"{name}.npy?partial=1")).hexdigest()
        for job in facts["finished"]
        for name, output in job["outputs"].items()
    }
    jobs = {name: alice.submit(**request) for name, request in INTERRUPTED.items()}
    waiting = alice.submit(kind="reduce", array={"job": jobs["linear"]["id"], "output": "x"})
    eventually(lambda: alice.job(jobs["linear"])["outputs"] and snapshots(alice, jobs["adaptive"]))
    eventually(lambda: snapshots(alice, jobs["fixed"]) > 40)  # so many that they are a file
    daemon.stop()
    (daemon.data / "reserve").unlink()
    with contextlib.closing(sqlite3.connect(daemon.data / "gpusolve.db")) as database:
        (queued,) = database.execute("SELECT count(*) FROM jobs WHERE status = 'queued'").fetchone()
    assert queued == len(jobs) + 1, "a job has ended before the stop; try again"
    facts["unfinished"] = {name: job["id"] for name, job in (jobs | {"waiting": waiting}).items()}
    (home / "facts.json").write_text(json.dumps(facts))
    with tarfile.open(Path(__file__).with_name("data.tar.xz"), "w:xz") as archive:
        for name in "data", "facts.json":
            archive.add(home / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
