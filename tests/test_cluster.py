"""Workers from Slurm. Real Slurm is for scripts/check-long, and a stand-in for every change."""

import contextlib
import json
import re
import signal
import socket
import ssl
import subprocess
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import slurms
from grids import listed
from harness import BUILD, children_of, eventually
from systems import ENDLESS, SMALL, answer, array_of, failure, npy, npz, poisson, until_iterating

LONG = ENDLESS | {"matrix": {"generate": "poisson", "shape": [1_000_000]}}
BOTH = pytest.mark.parametrize(
    "slurm", [slurms.StandIn, pytest.param(slurms.Real, marks=pytest.mark.long)], indirect=True
)


@pytest.fixture
def shared(tmp_path):
    (tmp_path / "shared").mkdir()
    return tmp_path / "shared"


@pytest.fixture
def slurm(request, tmp_path_factory, shared, monkeypatch):
    made = getattr(request, "param", slurms.StandIn)(tmp_path_factory.mktemp("slurm"))
    for name, value in made.environment.items():
        monkeypatch.setenv(name, value)
    yield made
    for agent in sum(slurms.agents(shared).values(), []):  # noqa: RUF017
        slurms.signal_all(agent, signal.SIGKILL)
    made.close()


@pytest.fixture
def head(slurm, start, shared, tmp_path, device):
    """Starts a daemon with no device of its own."""

    def start_with(*flags, faulty=False, **settings):
        settings = {
            "shared_dir": shared,
            "partition": "gpu",
            "listen": "127.0.0.1:0",
            "allocations_max": 1,
        } | settings
        settings["device"] = "cpu" if isinstance(slurm, slurms.Real) else device.partition(":")[0]
        lines = ["slots = 2", "[Slurm]", *(f"{name} = {value}" for name, value in settings.items())]
        (tmp_path / "conf").write_text("\n".join(lines))
        return start("--config", str(tmp_path / "conf"), "--device", "none", *flags, faulty=faulty)

    return start_with


def only_agent(shared):
    (agent,) = eventually(lambda: [pid for pids in slurms.agents(shared).values() for pid in pids])
    return agent


def leftovers(shared):
    return [path for path in shared.rglob("*") if path.is_file() and path.parent.name != "kernels"]


def gate_of(daemon):
    return "127.0.0.1", int(re.findall(r"reach us at 127.0.0.1:(\d+)", daemon.log)[-1])


@BOTH
def test_a_sweep_survives_the_loss_of_a_node_and_of_the_daemon(slurm, head, shared, daemon):
    if daemon.device != "cpu":
        pytest.skip("a GPU ends the sweep before the second node comes")

    def sweep(runner):
        fields = {"matrix": runner.upload(npz(poisson(150, 150))), "preconditioner": "none"}
        return runner.submit(**fields, sweep={"rhs": list(range(1, 201))})["id"]

    def done(batch):
        return {
            job["id"]: job
            for job in cluster.json("GET", f"/v1/batches/{batch}")["jobs"]
            if job["finished_at"]
        }

    def nodes(jobs):
        return Counter(job["device"].partition("/")[0] for job in jobs.values())

    cluster = head(gpus=1 + isinstance(slurm, slurms.Real), allocations_max=2)
    batch = sweep(cluster)
    eventually(lambda: len(nodes(done(batch))) == 2)
    slurm.lose("n2")
    for agent in slurms.agents(shared)["n2"]:
        slurms.signal_all(agent, signal.SIGKILL)
    eventually(lambda: "was lost" in cluster.log)
    early = done(batch)
    cluster.kill()
    assert len(early) < 200
    cluster.start()
    jobs = cluster.json("GET", f"/v1/batches/{batch}?wait=300")["jobs"]
    assert [job["swept"]["rhs"] for job in jobs] == list(range(1, 201))
    assert {job["id"]: job for job in jobs if job["id"] in early} == early
    assert len(cluster.json("GET", "/v1/jobs?limit=1000")["jobs"]) == 200
    local = daemon.json("GET", f"/v1/batches/{sweep(daemon)}?wait=300")["jobs"]
    for there, here in zip(jobs, local, strict=True):
        assert np.array_equal(answer(cluster, there), answer(daemon, here))
    assert cluster.log.count("asked Slurm") <= 6


@BOTH
def test_large_arrays_pass_and_idle_workers_leave(slurm, head, shared, daemon):
    cluster = head(idle_s=1)
    b, field = np.random.default_rng(1).random((2, 400, 400))
    grid = {
        "kind": "reaction_diffusion",
        "shape": [400, 400],
        "equations": {"u": "laplace(u)"},
        "t_end": 1,
        "snapshots": 3,
    }

    def outputs(runner):
        first = runner.submit(
            matrix={"generate": "banded", "n": b.size},
            rhs=runner.upload(npy(b.ravel())),
            name="private words",
        )
        second = runner.submit(matrix=first["request"]["matrix"], rhs={"job": first["id"], "output": "x"})
        third = runner.run(**grid, initial={"u": runner.upload(npy(field))})
        wanted = (first, "x.npy"), (second, "x.npy"), (third, "u-snapshots.npy")
        return third["device"], [runner.output(runner.job(job, wait=100), name) for job, name in wanted]

    name, there = outputs(cluster)
    assert re.fullmatch(r"n[12]/\d+/(cpu|cuda):0", name)
    agent = only_agent(shared)
    (ticket,) = (path for path in shared.glob("*/allocations/*") if not path.suffix)
    words = b"".join(
        Path(f"/proc/{pid}/{what}").read_bytes()
        for pid in [agent, *children_of(agent)]
        for what in ("cmdline", "environ")
    )
    assert json.loads(ticket.read_text())["key"].encode() not in words
    assert b"private" not in words
    assert (ticket.stat().st_mode & 0o077, ticket.parents[1].stat().st_mode & 0o077) == (0, 0)
    assert there == outputs(daemon)[1]
    eventually(lambda: not any(slurms.agents(shared).values()) and not leftovers(shared))
    assert cluster.json("GET", "/v1/devices")["devices"] == []
    assert "the worker" not in cluster.log
    assert cluster.run(**SMALL)["device"] != name


@BOTH
def test_a_pre_empted_job_resumes_and_a_stop_cancels_allocations(slurm, head, shared):
    cluster = head()
    job = until_iterating(cluster, cluster.submit(**LONG))
    before = cluster.job(job)
    subprocess.run(["scancel", before["device"].split("/")[1]], check=True)
    eventually(lambda: cluster.job(job)["device"] not in (None, before["device"]))
    assert cluster.job(job)["outputs"]["residual_history"]["shape"][0] >= before["progress"]["iterations"]
    assert cluster.cancel(until_iterating(cluster, job))["status"] == "cancelled"
    eventually(lambda: cluster.job(job)["result"])
    assert len(array_of(cluster, job, "x", "?partial=1")) == 1_000_000
    assert "the worker" not in cluster.log
    cluster.stop()
    eventually(lambda: not any(slurms.agents(shared).values()))
    assert not leftovers(shared)


@BOTH
def test_a_worker_that_was_given_up_overwrites_nothing(slurm, head, shared, daemon, device):
    wave = np.cos(np.arange(128 * 128) / 7).reshape(128, 128)
    fields = {
        "kind": "reaction_diffusion",
        "shape": [128, 128],
        "equations": {"u": "laplace(u) + sin(u)"},
        "stepper": "euler",
    }
    fields |= {
        "initial": {"u": listed(wave)},
        "dt": 0.1,
        "t_end": 600 if device == "cpu" else 100_000,
        "snapshots": 40,
    }
    cluster = head("--hang-s", "1", "--checkpoint-s", "0.05", allocations_max=2)
    job = cluster.submit(**fields)
    eventually(lambda: cluster.job(job)["outputs"].get("u-snapshots", {}).get("shape", [0])[0] > 12)
    agent = only_agent(shared)
    slurms.signal_all(agent, signal.SIGSTOP)
    first = cluster.job(job)
    assert first["status"] == "running"
    ended = cluster.job(job, wait=200)
    assert ended["device"] != first["device"]
    eventually(lambda: f"job {first['device'].split('/')[1]} is over" in cluster.log)
    slurms.signal_all(agent, signal.SIGCONT)
    eventually(lambda: all(agent not in pids for pids in slurms.agents(shared).values()))
    assert cluster.job(job) == ended
    whole = daemon.run(**fields)
    for name in whole["outputs"]:
        assert np.array_equal(array_of(cluster, ended, name), array_of(daemon, whole, name)), name


@pytest.mark.long
@pytest.mark.parametrize("slurm", [slurms.Real], indirect=True)
def test_a_time_limit_only_moves_a_job(slurm, head):
    cluster = head("--checkpoint-s", "1000", time_limit=1)
    job = until_iterating(cluster, cluster.submit(**ENDLESS))
    first = cluster.job(job)["device"]
    eventually(lambda: time.sleep(0.5) or cluster.job(job)["device"] not in (None, first), 180)
    assert cluster.job(job)["outputs"]["residual_history"]["shape"][0] > 100
    assert "TIME LIMIT" in cluster.log


@pytest.mark.long
@pytest.mark.parametrize("slurm", [slurms.Real], indirect=True)
def test_a_restarted_daemon_cancels_what_was_pending(slurm, head):
    def pending():
        return slurm.command("squeue", "--noheader", "--states=PENDING", "--format=%i").split()

    cluster = head(options="--begin=now+1hour --comment=held", idle_s=3)
    job = cluster.submit(**SMALL)
    before = eventually(pending)
    cluster.kill()
    cluster.start()
    eventually(lambda: pending() not in ([], before))
    assert len(pending()) == 1
    cluster.cancel(job)
    eventually(lambda: not pending())


def test_a_crash_on_a_node_is_blamed_on_its_job(head):
    cluster = head(faulty=True, worker=BUILD / "gpusolve-worker-faulty")
    jobs = cluster.run(**SMALL, sweep={"name": ["a", "bad access", "b"]})["jobs"]
    failure(jobs.pop(1), "worker_crashed")
    assert {job["status"] for job in jobs} == {"succeeded"}
    assert cluster.log.count("asked Slurm") == 1


def test_only_a_backlog_asks_and_a_refusal_is_shown(slurm, head, device):
    (slurm.home / "refusal").write_text("invalid account")
    cluster = head("--device", device, account="lab", gpu_type="h100", options="--qos=long  --mem=1G")
    for _ in range(2):
        until_iterating(cluster, cluster.submit(**LONG))
    assert not (slurm.home / "arguments").exists()
    job = cluster.submit(**SMALL)
    eventually(lambda: "sbatch failed: invalid account" in cluster.log)
    eventually(lambda: cluster.call("GET", "/readyz").status_code == 503)
    asked = set((slurm.home / "arguments").read_text().split("\n"))
    assert asked >= {
        "--partition=gpu",
        "--account=lab",
        "--time=4:00:00",
        "--gres=gpu:h100:1",
        "--qos=long",
        "--mem=1G",
    }
    (slurm.home / "refusal").unlink()
    assert cluster.job(job, wait=100)["device"].startswith(slurms.NODES)
    assert cluster.call("GET", "/readyz").ok


def test_strangers_are_kept_out(head, shared, tmp_path):
    cluster = head()
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(gate_of(cluster))) for _ in range(3)]
        silent[0].sendall(b"GET / HTTP/1.1\r\n\r\n")
        context = ssl.create_default_context()
        with pytest.raises(OSError, match=r"(?i)ssl|eof|reset"):
            context.wrap_socket(silent[1], server_hostname="localhost")
        assert cluster.run(**SMALL)["status"] == "succeeded"
    (ticket,) = (path for path in shared.glob("*/allocations/*") if not path.suffix)
    (tmp_path / "allocations").mkdir()
    for name, changes in (ticket.name, {"key": "0" * 64}), ("0" * 24, {}):
        (tmp_path / "allocations" / name).write_text(json.dumps(json.loads(ticket.read_text()) | changes))
        tried = subprocess.run(
            [BUILD / "gpusolve-worker", "--join", name],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=30,
        )
        assert (tried.returncode, "does not know the key" in tried.stderr) == (1, True)
    assert len(cluster.json("GET", "/v1/devices")["devices"]) == 1


def test_a_node_that_gives_no_worker_is_named_and_asked_less_often(head):
    cluster = head(worker="/absent/gpusolve-worker")
    cluster.submit(**SMALL)
    eventually(lambda: "gave no worker" in cluster.log)
    assert "/absent/gpusolve-worker: not found" in cluster.log
    assert cluster.log.count("asked Slurm") == 1


def test_long_jobs_spread_over_an_allocation_and_a_trickle_keeps_it(head, device):
    if device != "cpu":
        pytest.skip("needs two GPUs")
    cluster = head("--slots", "4", gpus=2, idle_s=1)
    batch = cluster.submit(**LONG, sweep={"matrix.shape": [[100_000 + k] for k in range(4)]})
    eventually(lambda: [each["running"] for each in cluster.json("GET", "/v1/devices")["devices"]] == [2, 2])
    cluster.call("DELETE", f"/v1/batches/{batch['id']}")
    for _ in range(8):
        time.sleep(0.23)
        cluster.run(**SMALL)
    assert cluster.log.count("asked Slurm") == 1


def test_a_purge_of_the_shared_directory_fails_no_job(head, shared):
    cluster = head()
    fields = {
        "matrix": {"generate": "banded", "n": 200_000},
        "rhs": cluster.upload(npy(np.arange(200_000.0))),
    }
    x = answer(cluster, cluster.run(**fields))
    for purged in "*/files/*", "*":
        subprocess.run(["rm", "-r", *shared.glob(purged)], check=True)
        assert np.array_equal(answer(cluster, cluster.run(**fields)), x)


@pytest.mark.long
def test_a_job_that_never_fits_in_an_allocation_fails_in_the_end(head):
    cluster = head(worker=BUILD / "gpusolve-worker-faulty", allocations_max=5)
    job = cluster.submit(**SMALL, name="hang")

    def ends():
        if (seen := cluster.job(job))["status"] == "running":
            slurms.signal_all(int(seen["device"].split("/")[1]), signal.SIGKILL)
        return seen["finished_at"]

    eventually(ends)
    assert "longer time limit" in cluster.job(job)["error"]["detail"]
