"""A disk that really fills: the daemon has a small file system of its own."""

import contextlib
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD, Daemon, eventually
from systems import SMALL, answer

# It never ends, and its checkpoint is small.
BLOCKER = {
    "kind": "reaction_diffusion",
    "shape": [64],
    "equations": {"u": "sin(t)"},
    "dt": 0.1,
    "t_end": 1e11,
}
INLINE_OUTPUT = {"matrix": {"generate": "banded", "n": 50_000}}  # x is 400 kB, so it is kept in the database


@pytest.fixture
def start_on_disk(tmp_path, device):
    """The daemon's `disk` is the root of its file system, which the test reaches through /proc."""
    disk, started = tmp_path / "disk", []
    disk.mkdir()
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "disk", disk], check=False).returncode:
        pytest.skip("there are no mount namespaces")

    def start_with(mib):
        script = f'mount -t tmpfs -o size={mib}m disk {disk} && exec {BUILD}/gpusolved "$@"'
        (tmp_path / "gpusolved").write_text(
            f"#!/bin/sh\nexec unshare -rm sh -c '{script}' - \"$@\" --data-dir {disk}/data\n"
        )
        (tmp_path / "gpusolved").chmod(0o755)
        started.append(daemon := Daemon(tmp_path, device, "--slots", "1", build=tmp_path))
        daemon.disk = Path(f"/proc/{daemon.process.pid}/root{disk}")
        return daemon

    yield start_with
    for daemon in started:
        daemon.stop()


def is_refused(daemon, **request):
    reply = daemon.call("POST", "/v1/jobs", json={"kind": "linear", **request})
    assert reply.status_code == 201 or (reply.status_code, reply.json()["code"]) == (507, "disk_full")
    return reply.status_code == 507


def fill(daemon):
    """With another program's file, also of whatever room the daemon then gives back."""

    def is_full():
        with contextlib.suppress(OSError), (daemon.disk / "filler").open("ab", buffering=0) as filler:
            while filler.write(bytes(1 << 20)):
                pass
        return is_refused(daemon, **SMALL)

    eventually(lambda: all(is_full() for _ in range(50)))


def database_mib(daemon):
    return (daemon.disk / "data/gpusolve.db").stat().st_size / 2**20


def delete(daemon, path):
    reply = daemon.call("DELETE", f"/v1/{path}")
    assert reply.status_code == 204, reply.text


def test_users_can_cancel_and_delete_and_results_wait_for_room(start_on_disk):
    daemon = start_on_disk(24)
    kept, dropped = daemon.run(matrix={"generate": "banded", "n": 150_000}), daemon.run(**SMALL)
    dataset = daemon.upload(os.urandom(8 << 20))
    x, running = answer(daemon, kept), daemon.submit(**BLOCKER)
    queued = daemon.submit(matrix={"generate": "banded", "n": 120_000})
    fill(daemon)
    daemon.json("POST", "/v1/datasets", 507, data=os.urandom(2 << 20))
    delete(daemon, f"jobs/{dropped['id']}")
    fill(daemon)
    assert daemon.cancel(running)["status"] == "cancelled"
    eventually(lambda: f"{queued['id']} waits to be stored" in daemon.log)
    delete(daemon, f"datasets/{dataset['dataset']}")
    assert daemon.job(queued, wait=60)["status"] == daemon.run(**SMALL)["status"] == "succeeded"
    assert "run again" not in daemon.log
    assert np.array_equal(answer(daemon, daemon.job(kept)), x)


def test_deleting_small_outputs_gives_their_room_back(start_on_disk):
    daemon = start_on_disk(24)
    batch = daemon.submit(**INLINE_OUTPUT, sweep={"rhs": list(range(1, 80))})
    eventually(lambda: "waits to be stored" in daemon.log)
    daemon.json("POST", f"/v1/batches/{batch['id']}/cancel")
    done = daemon.json("GET", "/v1/jobs?status=succeeded&limit=100")["jobs"]
    x, full = answer(daemon, done[0]), database_mib(daemon)
    daemon.json("POST", "/v1/datasets", 507, data=os.urandom(8 << 20))
    for job in done[1:]:  # the newest stays, so its pages must move
        delete(daemon, f"jobs/{job['id']}")
    assert database_mib(daemon) < 3 < 14 < full
    daemon.upload(os.urandom(12 << 20))
    assert daemon.run(**INLINE_OUTPUT)["status"] == "succeeded"
    assert np.array_equal(answer(daemon, done[0]), x)


@pytest.mark.parametrize("is_cancelled_first", [True, pytest.param(False, marks=pytest.mark.long)])
@pytest.mark.parametrize(("count", "mib"), [(4000, 8), pytest.param(100_000, 100, marks=pytest.mark.long)])
def test_a_batch_larger_than_the_reserve_can_be_cancelled_and_deleted(
    start_on_disk, count, mib, is_cancelled_first
):
    daemon = start_on_disk(mib)
    blocker = daemon.submit(**BLOCKER)
    batch = "batches/" + daemon.submit(**SMALL, sweep={"rhs": list(range(count))})["id"]
    fill(daemon)
    if is_cancelled_first:
        assert daemon.json("POST", f"/v1/{batch}/cancel?limit=0")["counts"]["cancelled"] == count
        fill(daemon)
    delete(daemon, batch)
    assert daemon.json("GET", "/v1/usage")["jobs"] < 1000
    assert not is_refused(daemon, **SMALL)
    assert database_mib(daemon) < mib / 10
    delete(daemon, f"jobs/{blocker['id']}")
