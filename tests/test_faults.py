"""Jobs that crash, hang or run out of memory harm no other. faults.c says what each name does."""

import itertools
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

from grids import listed
from harness import BUILD, children_of, eventually
from meshes import square
from systems import ENDLESS, SMALL, answer, failure, mtx, poisson, until_iterating

MEDIUM = {"matrix": {"generate": "poisson", "shape": [300, 300]}}


def test_a_bad_memory_access_fails_that_job_alone(start, device):
    daemon = start(faulty=True)
    x = answer(daemon, daemon.run(**MEDIUM))
    long = until_iterating(daemon, daemon.submit(**ENDLESS))
    batch = daemon.submit(sweep=[MEDIUM, SMALL | {"name": "bad access"}, MEDIUM])
    failure(daemon.job(batch["jobs"][1], wait=200), "worker_crashed")
    for job in batch["jobs"][::2]:
        assert np.array_equal(answer(daemon, daemon.job(job, wait=100)), x)
    assert daemon.job(long)["status"] in ("queued", "running")
    until_iterating(daemon, long)
    assert device == "cpu" or "illegal memory access" in daemon.log
    daemon.log_path.write_text("")  # the sanitizers have reported it too


def test_a_worker_that_stands_still_is_replaced(start):
    daemon = start("--hang-s", "1.5")
    job, (worker,) = until_iterating(daemon, daemon.submit(**ENDLESS)), daemon.workers()
    os.kill(worker, signal.SIGSTOP)
    waiting = daemon.submit(**SMALL)
    eventually(lambda: daemon.call("GET", "/readyz").status_code == 503)
    assert daemon.job(waiting, wait=100)["status"] == "succeeded"
    until_iterating(daemon, job)
    assert worker not in daemon.workers()


def test_a_job_that_does_not_stop_costs_only_its_worker(start):
    daemon = start("--hang-s", "1.5", faulty=True)
    hung = daemon.submit(**SMALL, name="hang")
    eventually(lambda: daemon.job(hung)["status"] == "running")
    time.sleep(0.5)  # until it hangs, it would still see the cancel
    assert daemon.cancel(hung)["status"] == "cancelled"
    eventually(lambda: "started a new worker" in daemon.log)
    assert daemon.run(**SMALL)["status"] == "succeeded"


def test_a_job_that_ignores_its_timeout_fails_once_and_the_others_lose_little(start):
    daemon = start("--hang-s", "2", faulty=True)
    others = [until_iterating(daemon, daemon.submit(**ENDLESS)) for _ in range(2)]
    assert "did not stop" in failure(daemon.run(**SMALL, name="hang", timeout_s=0.1), "timeout")
    eventually(lambda: "started a new worker" in daemon.log)
    # They have saved their state, and are no suspects: those would get the device one at a time.
    assert all(daemon.job(job)["outputs"] for job in others)
    eventually(lambda: all(daemon.job(job)["status"] == "running" for job in others), seconds=4)
    assert daemon.run(**SMALL)["status"] == "succeeded"
    assert daemon.log.count("the worker hung") == 1


@pytest.mark.long
def test_a_worker_with_a_hung_job_waits_for_one_that_cannot_save(start):
    daemon = start("--hang-s", "1", faulty=True)
    slow = daemon.submit(matrix=[[1]], name="slow")
    time.sleep(1.2)
    assert "did not stop" in failure(daemon.run(**SMALL, name="hang", timeout_s=0.1), "timeout")
    assert daemon.submit(matrix=[[2]], wait=30)["status"] == "succeeded"
    assert daemon.job(slow, wait=0.5)["status"] == "running"
    assert "the worker" not in daemon.log
    daemon.cancel(slow)
    eventually(lambda: "started a new worker" in daemon.log)


def test_sigterm_does_not_wait_for_a_worker(start):
    daemon = start(faulty=True)
    job = daemon.submit(**SMALL, name="hang")
    eventually(lambda: daemon.job(job)["status"] == "running")
    os.kill(daemon.workers()[0], signal.SIGSTOP)
    daemon.process.terminate()
    assert daemon.process.wait(5) == 0


def test_sigterm_does_not_wait_for_a_device_to_open(tmp_path):
    shutil.copy(BUILD / "gpusolved", tmp_path)
    (tmp_path / "gpusolve-worker").write_text("#!/bin/sh\nexec cat >/dev/null\n")
    (tmp_path / "gpusolve-worker").chmod(0o700)
    flags = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path / "data"]
    with subprocess.Popen([tmp_path / "gpusolved", *flags]) as process:
        eventually(lambda: children_of(process.pid))
        process.terminate()
        assert process.wait(5) == -signal.SIGTERM


def test_a_device_that_stays_unusable_is_not_ready_and_its_jobs_wait(start, tmp_path):
    daemon = start(faulty=True)
    name, worker = daemon.run(**SMALL)["device"], tmp_path / "programs" / "gpusolve-worker"
    worker.rename(tmp_path / "away")
    daemon.signal_worker()
    job = daemon.submit(**SMALL, wait=1)
    assert (job["status"], daemon.call("GET", "/readyz").status_code) == ("queued", 503)
    (tmp_path / "away").rename(worker)
    assert daemon.job(job, wait=100)["device"] == name


@pytest.mark.long
def test_a_gpu_that_runs_out_of_memory_leaves_the_next_job_right(start, device):
    if device == "cpu":
        pytest.skip("it fills a GPU")
    daemon = start(faulty=True)
    large = {"matrix": {"generate": "poisson", "shape": [1000, 1000]}}
    failure(daemon.run(**large, name="full device"), "out_of_memory")
    x = answer(daemon, daemon.run(**large))
    assert np.linalg.norm(poisson(1000, 1000) @ x - 1) <= 1e-8 * 1000
    assert "the worker" not in daemon.log


def test_cancelling_in_mid_run_leaves_the_next_job_right(start):
    daemon = start("--slots", "1")
    x = answer(daemon, daemon.run(**MEDIUM))
    grid = {
        "kind": "reaction_diffusion",
        "shape": [500, 500],
        "equations": {"u": "laplace(u)"},
        "t_end": 1e7,
        "dt": 0.1,
    }
    for request in (ENDLESS, grid):
        job = daemon.submit(**request)
        eventually(lambda job=job: len(daemon.job(job)["progress"]) > 1)
        daemon.cancel(job)
        assert np.array_equal(answer(daemon, daemon.run(**MEDIUM)), x)


def mesh_of(side):
    points, cells = square(side)
    return {"points": points, "cells": cells}


def requests_of_each_kind(daemon):
    """Each takes a number that makes its input new to the cache."""
    grid = {
        "kind": "reaction_diffusion",
        "shape": [9, 8],
        "t_end": 1,
        "initial": {"u": "sin(x)"},
        "snapshots": 2,
    }
    band = {"dos": [[-1, 0, 1], [1, 2, 1]], "dos_unit": "eV", "coulomb": 100, "temperature_k": 9}
    return {
        "linear": lambda n: {
            "matrix": daemon.upload(mtx(poisson(40, 40), comment=str(n))),
            "preconditioner": "amg",
        },
        "ilu": lambda n: {
            "matrix": daemon.upload(mtx(poisson(6, 6), comment=str(n))),
            "method": "gmres",
            "preconditioner": "ilu",
        },
        "direct": lambda n: {"matrix": daemon.upload(mtx(poisson(4, 4), comment=str(n))), "method": "direct"},
        "sweeps": lambda _: {"kind": "mesh", "mesh": mesh_of(5), "values": list(range(25)), "sweeps": 3},
        "fem": lambda _: {
            "kind": "mesh",
            "mesh": mesh_of(5),
            "weights": "fem",
            "fixed": {"boundary": "x"},
            "source": 1,
        },
        "reduce": lambda _: {"kind": "reduce", "array": [[1, 2], [3, 4]], "ops": "std, norm_1"},
        "reaction_diffusion": lambda _: grid | {"equations": {"u": "laplace(u) + cos(y)"}},
        "vegetation": lambda _: {"kind": "vegetation", "species": 2, "shape": [8, 8], "t_end": 0.1},
        "z_chi": lambda _: {
            "kind": "eliashberg",
            "mode": "z_chi",
            "temperature": 1,
            "g": [1, 0.5],
            "x": [0, 1],
            "mu": "1/(1 + y)",
        },
        "gap": lambda _: {"kind": "eliashberg", "mode": "gap", "a2f": {"einstein": 20, "lambda": 1}, **band},
    }


@pytest.mark.parametrize(
    "subjects",
    [
        ("linear", "ilu", "direct", "sweeps"),
        ("fem", "reduce", "reaction_diffusion", "vegetation", "z_chi", "gap"),
    ],
    ids="-".join,
)
def test_any_allocation_may_fail(start, subjects):
    daemon = start(faulty=True)
    for subject in subjects:
        request_for, successes = requests_of_each_kind(daemon)[subject], 0
        whole = daemon.run(**listed(request_for(0)))
        output = next(iter(whole["outputs"]), None)
        for n in itertools.count(1):
            job = daemon.run(**listed(request_for(n)), name=f"allocation {n}")
            if job["status"] == "failed":
                assert job["error"]["code"] == "out_of_memory", (subject, n, job["error"])
                assert "memory" in job["error"]["detail"]
                successes = 0
                continue
            # A solver may get by without, on another method.
            assert job["result"].keys() == whole["result"].keys(), (subject, n)
            if output:
                got, wanted = (
                    np.array(daemon.json("GET", f"/v1/jobs/{j['id']}/outputs/{output}.json"))
                    for j in (job, whole)
                )
                np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-9)
            if (successes := successes + 1) == 12:
                break
        assert n > 14, subject
        print(subject, n - 12, "allocations")
    assert "the worker" not in daemon.log


def test_jobs_that_were_cleared_hold_nobody_up_after_another_death(start):
    daemon = start()
    jobs = [until_iterating(daemon, daemon.submit(**ENDLESS)) for _ in range(2)]
    daemon.signal_worker()
    time.sleep(0.5)
    eventually(lambda: all(daemon.job(job)["status"] == "running" for job in jobs))
    daemon.signal_worker()
    # The second was still on trial, and is now tried alone. The first is not.
    daemon.cancel(jobs[1])
    until_iterating(daemon, jobs[0])
    assert daemon.submit(**SMALL, wait=4)["status"] == "succeeded"


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("it needs a GPU")


@pytest.mark.usefixtures("gpu")
def test_a_gpu_without_memory_pools_gives_the_same_answers(start, daemon, monkeypatch):
    monkeypatch.setenv("FAULTY_NO_MEMORY_POOLS", "1")
    plain = start(faulty=True)
    requests = [listed(request_for(0)) for request_for in requests_of_each_kind(plain).values()]
    requests_with_pools = [listed(request_for(0)) for request_for in requests_of_each_kind(daemon).values()]
    # All at once, so that one job frees memory while another records a graph.
    jobs = [plain.submit(**request) for request in [*requests, MEDIUM, MEDIUM | {"rhs": 2}]]
    for job, request in zip(jobs, [*requests_with_pools, MEDIUM, MEDIUM | {"rhs": 2}], strict=True):
        got, wanted = plain.job(job, wait=100), daemon.run(**request)
        assert got["status"] == "succeeded", got["error"]
        for name in wanted["outputs"]:
            assert plain.output(got, f"{name}.npy") == daemon.output(wanted, f"{name}.npy")
    assert "the worker" not in plain.log


@pytest.mark.usefixtures("gpu")
def test_a_gpu_that_is_newer_than_nvrtc_gives_the_same_bits(start):
    daemon = start(faulty=True)
    model = {
        "kind": "reaction_diffusion",
        "shape": [200, 150],
        "initial": {"u": "sin(x) * cos(y)"},
        "equations": {"u": "laplace(u) + u - u^3"},
        "t_end": 20,
    }
    for steps in {"dt": 0.1}, {"stepper": "rk4", "dt": 0.1}, {}:
        native, through_ptx = (daemon.run(**model, **steps, name=name) for name in ("plain", "newer GPU"))
        assert daemon.output(through_ptx, "u.npy") == daemon.output(native, "u.npy")
    assert any(b".target sm_" in path.read_bytes()[:1000] for path in (daemon.data / "kernels").iterdir())
