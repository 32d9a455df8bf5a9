"""Jobs share a device's memory and the machine's RAM, and take turns when they do not fit together."""

import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD, Daemon, eventually
from systems import SMALL, array_of, failure, saved

MIB = 1 << 20


def grid(mib, steps=10**9):
    """Takes that much of its device, and ends with `steps` in every cell."""
    shape = [mib * 64, 1024]
    return {"kind": "reaction_diffusion", "shape": shape, "equations": {"u": 1}, "dt": 1, "t_end": steps}


def until_stepping(daemon, job):
    eventually(lambda: (now := daemon.job(job))["status"] == "running" and len(now["progress"]) > 1)
    return job


def until_waiting(daemon, job):
    """Its first attempt, which finds out what it needs, is over by then."""
    assert daemon.job(job, wait=0.3)["finished_at"] is None
    eventually(lambda: daemon.job(job)["status"] == "queued")
    return job


def test_a_job_that_cannot_start_keeps_nobody_out_of_free_memory(start):
    daemon = start("--device-memory-mib", "32")
    alice, bob = daemon.user("alice"), daemon.user("bob")
    endless = until_stepping(alice, alice.submit(**grid(2)))
    large = until_waiting(alice, alice.submit(**grid(31, steps=3)))
    for user in bob, alice:
        assert user.submit(**grid(16, steps=3), wait=30)["status"] == "succeeded"
    assert (alice.job(endless)["status"], alice.job(large)["status"]) == ("running", "queued")


def test_a_large_job_starts_though_others_keep_passing_it(start):
    daemon = start("--device-memory-mib", "32", "--checkpoint-s", "0.3")
    alice, bob = daemon.user("alice"), daemon.user("bob")
    own = until_stepping(alice, alice.submit(**grid(2)))
    large = until_waiting(alice, alice.submit(**grid(31, steps=3)))
    passing = until_stepping(bob, bob.submit(**grid(4)))
    bob.submit(**grid(4, steps=20), sweep={"name": list(map(str, range(5000)))})
    bob.cancel(bob.submit(**SMALL))  # which must not cost the large job its place
    alice.cancel(own)
    assert alice.job(large, wait=60)["status"] == "succeeded"
    until_stepping(bob, passing)


def test_two_users_take_turns_and_lose_no_step(start):
    daemon = start("--device-memory-mib", "32", "--checkpoint-s", "0.3")
    alice, bob = daemon.user("alice"), daemon.user("bob")
    endless = until_stepping(alice, alice.submit(**grid(2)))
    # Alice's own large job can never start, and must not stand in the way of Bob's.
    until_waiting(alice, alice.submit(**grid(31)))
    large = until_stepping(bob, bob.submit(**grid(31)))
    assert daemon.submit(**SMALL, wait=30)["status"] == "succeeded"
    before = array_of(alice, endless, "u", "?partial=1")
    assert before.min() == before.max() > 0
    until_stepping(alice, endless)
    assert array_of(alice, endless, "u", "?partial=1").min() > before.max()
    until_stepping(bob, large)
    assert "the worker" not in daemon.log


def packed(daemon, mib, last):
    """A reduction that takes that much RAM to unpack, and whose sum is `last`."""
    values = np.zeros(mib * MIB // 8)
    values[-1] = last
    return {"kind": "reduce", "array": daemon.upload(saved(np.savez_compressed, values)), "ops": "sum"}


def resident(workers):
    statuses = (Path(f"/proc/{worker}/status").read_text() for worker in workers)
    return sum(int(re.search(r"RssAnon:\s*(\d+)", status)[1]) << 10 for status in statuses)


def test_the_jobs_of_all_workers_keep_to_the_ram_together(start, device, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "160")
    daemon = start("--device", "cpu:0,1" if device == "cpu" else "cuda:0,0")
    workers = daemon.workers()
    assert daemon.run(**packed(daemon, 1, 0))["status"] == "succeeded"
    before = peak = resident(workers)
    batch = daemon.submit(kind="reduce", sweep=[packed(daemon, 40, k) for k in range(8)])
    while (now := daemon.json("GET", f"/v1/batches/{batch['id']}"))["status"] in ("queued", "running"):
        peak = max(peak, resident(workers))
        time.sleep(0.005)
    assert [job["result"]["sum"] for job in now["jobs"]] == list(range(8))
    if "sanitized" not in str(BUILD):  # whose allocator holds freed memory back
        assert peak - before < 160 * MIB
    # What the workers have cached gives way to a job that needs most of the machine.
    assert daemon.run(**packed(daemon, 100, 7))["result"]["sum"] == 7
    assert "memory" in failure(daemon.run(**packed(daemon, 135, 7)), "out_of_memory")


SLURM_LIMITS = [
    {"SLURM_MEM_PER_NODE": "600"},
    {"SLURM_MEM_PER_CPU": "200", "SLURM_CPUS_ON_NODE": "3"},
    {"SLURM_MEM_PER_GPU": "300", "SLURM_GPUS_ON_NODE": "2", "SLURM_MEM_PER_NODE": "0"},
]


def ram_seen_by(daemon):
    """The CPU has half of it as its device memory."""
    return 2 * daemon.json("GET", "/v1/devices")["devices"][0]["memory_bytes"]


@pytest.mark.parametrize("variables", SLURM_LIMITS, ids=lambda variables: next(iter(variables)))
def test_slurms_limit_counts_as_the_ram(start, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert ram_seen_by(start("--device", "cpu")) == 600 * MIB


# What /proc/self/cgroup says, and the files under /sys/fs/cgroup.
CONTROL_GROUPS = {
    "v1": (
        "5:cpu,cpuacct:/x\n4:memory:/slurm/job_1/step_0\n0::/\n",
        {
            "memory/slurm/job_1/memory.limit_in_bytes": 600 * MIB,
            "memory/slurm/job_1/step_0/memory.limit_in_bytes": 9223372036854771712,
        },
    ),
    "v1-container": ("4:memory:/docker/abc\n", {"memory/memory.limit_in_bytes": 600 * MIB}),
    "v2": ("0::/a/b\n", {"a/memory.max": 600 * MIB, "a/b/memory.max": "max"}),
    "v2-high": ("0::/a\n", {"a/memory.max": 900 * MIB, "a/memory.high": 600 * MIB}),
}


@pytest.mark.parametrize("layout", CONTROL_GROUPS)
def test_a_control_groups_limit_counts_as_the_ram(tmp_path, layout):
    if subprocess.run(
        ["unshare", "-rm", "mount", "--bind", tmp_path, "/sys/fs/cgroup"], check=False
    ).returncode:
        pytest.skip("it needs user namespaces")
    membership, files = CONTROL_GROUPS[layout]
    (tmp_path / "cgroup").write_text(membership)
    for name, limit in files.items():
        (tmp_path / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "groups" / name).write_text(f"{limit}\n")
    (tmp_path / "gpusolved").write_bytes((BUILD / "gpusolved").read_bytes())
    (tmp_path / "gpusolve-worker").write_text(
        f"#!/bin/sh\nexec unshare -rm sh -c 'mount --bind {tmp_path}/groups /sys/fs/cgroup && "
        f"mount --bind {tmp_path}/cgroup /proc/$$/cgroup && exec {BUILD.resolve()}/gpusolve-worker'\n"
    )
    for program in "gpusolved", "gpusolve-worker":
        (tmp_path / program).chmod(0o700)
    daemon = Daemon(tmp_path, "cpu", build=tmp_path)
    try:
        assert ram_seen_by(daemon) == 600 * MIB
    finally:
        daemon.stop()
