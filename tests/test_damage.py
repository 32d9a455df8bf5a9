"""Stored data that has been lost or changed behind the daemon's back never gives a wrong answer."""

import contextlib
import os
import shutil
import sqlite3
import subprocess

import numpy as np
import pytest

from grids import assert_near, centres
from harness import BUILD, Daemon, eventually
from systems import SMALL, answer, array_of, failure
from test_startup import refused

COLUMN = b"1.25\n" * 300_000  # too long to be kept in the database; cut at a line's end, it is still a table
LARGE = {"matrix": {"generate": "banded", "n": 150_000}}
DAMAGES = {
    "missing": lambda path: path.unlink(),
    "short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "long": lambda path: path.write_bytes(path.read_bytes() + b"7\n"),
    "changed": lambda path: path.write_bytes(path.read_bytes().replace(b"1", b"2", 1)),
}


def command(daemon, *words):
    words = [BUILD / "gpusolved", *words, "--data-dir", daemon.data]
    return subprocess.run(words, capture_output=True, text=True, timeout=60, check=False)


def stored(daemon, make):
    """What `make` returns, and the file that it adds to the store."""
    before = set(daemon.data.glob("files/*"))
    made = make()
    (path,) = set(daemon.data.glob("files/*")) - before
    return made, path


def total(daemon, array):
    return daemon.run(kind="reduce", array=array, ops="sum")


def test_a_damaged_dataset_fails_its_jobs_until_it_is_uploaded_again(start):
    daemon = start()
    dataset, path = stored(daemon, lambda: daemon.upload(COLUMN))
    for name in "short", "missing", "long":
        DAMAGES[name](path)
        assert dataset["dataset"] in failure(total(daemon, dataset), "internal")
        daemon.json("GET", f"/v1/files/{dataset['dataset']}", 404)  # so the clients upload it again
        if name == "missing":  # a form repairs it as well, in time for its own job
            daemon.json("POST", "/v1/jobs?wait=60", 201, data={"kind": "reduce"}, files={"array": COLUMN})
        else:
            daemon.upload(COLUMN)
        assert total(daemon, dataset)["result"]["sum"] == 375_000
        assert list(daemon.data.glob("files/*")) == [path]
    assert "the worker" not in daemon.log


def test_a_damaged_output_is_neither_served_nor_passed_on(start):
    daemon = start()
    job, path = stored(daemon, lambda: daemon.run(**LARGE))
    for name in "short", "missing":
        DAMAGES[name](path)
        assert f"{job['id']}/x" in failure(total(daemon, {"job": job["id"], "output": "x"}), "internal")
        for form in "npy", "csv":
            daemon.json("GET", f"/v1/jobs/{job['id']}/outputs/x.{form}", 500)
    assert daemon.call("DELETE", f"/v1/jobs/{job['id']}").status_code == 204


@pytest.mark.parametrize("damage", ["missing", "short"])
def test_a_job_whose_checkpoint_is_damaged_starts_over(start, damage):
    daemon = start("--checkpoint-s", "0.01")
    n, dt, t_end = 512, 0.125, 100
    heat = {"equations": {"u": "laplace(u)"}, "initial": {"u": "sin(16*pi*x/Lx)"}, "stepper": "euler"}
    job = daemon.submit(kind="reaction_diffusion", shape=[300, n], dt=dt, t_end=1e9, **heat)
    eventually(lambda: daemon.job(job)["outputs"])
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data / "gpusolve.db")) as database, database:
        database.execute("UPDATE jobs SET request = json_set(request, '$.t_end', ?)", (t_end,))
        (name,) = database.execute("SELECT name FROM files WHERE name IS NOT NULL").fetchone()
    DAMAGES[damage](daemon.data / "files" / name)
    assert f"the checkpoint u of job {job['id']}" in command(daemon, "check").stdout
    daemon.command[-1] = "1000"
    daemon.start()
    assert daemon.job(job, wait=100)["status"] == "succeeded"
    assert f"job {job['id']} starts over" in daemon.log
    decay = (1 - dt * 4 * np.sin(8 * np.pi / n) ** 2) ** (t_end / dt)
    assert_near(array_of(daemon, job, "u")[0], decay * np.sin(16 * np.pi * centres(n, 1) / n), 1e-12)


def test_check_names_each_damaged_file_and_uploads_repair_them(start):
    daemon = start()
    alice = daemon.user("alice")
    contents = {name: COLUMN + b"%d\n" % k for k, name in enumerate(DAMAGES)} | {"inline": b"1 2 3"}
    datasets = {name: stored(daemon, lambda name=name: alice.upload(contents[name])) for name in DAMAGES}
    inline, (job, output) = alice.upload(contents["inline"]), stored(daemon, lambda: alice.run(**LARGE))
    alice.upload(COLUMN)
    sound = command(daemon, "check")
    assert (sound.returncode, sound.stdout) == (0, "")
    daemon.stop()
    for name, (_, path) in datasets.items():
        DAMAGES[name](path)
    DAMAGES["short"](output)
    with contextlib.closing(sqlite3.connect(daemon.data / "gpusolve.db")) as database, database:
        database.execute("UPDATE files SET content = ? WHERE sha256 = ?", (b"1 2 4", inline["dataset"]))
    found = command(daemon, "check")
    lines = found.stdout.splitlines()
    assert (found.returncode, len(lines)) == (1, 6)
    named = [dataset["dataset"] for dataset, _ in datasets.values()] + [inline["dataset"], job["id"]]
    causes = "is missing", "bytes in place of", "bytes in place of", "its hash", "its hash", "the output x"
    for line, name, cause in zip(lines, named, causes, strict=True):
        assert all(words in line for words in (name, cause, "user alice"))
    daemon.start()
    alice.url = daemon.url
    for content in contents.values():
        alice.upload(content)
    alice.call("DELETE", f"/v1/jobs/{job['id']}")
    assert command(daemon, "check").returncode == 0
    assert total(alice, inline)["result"]["sum"] == 6


@pytest.mark.parametrize("name", ["gpusolve.db", "tokens.db"])
def test_check_names_a_damaged_database(start, name):
    daemon = start()
    daemon.user("alice").run(**SMALL)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data / name)) as database:
        query = "SELECT rootpage FROM sqlite_master WHERE name IN ('jobs_by_owner', 'tokens')"
        (page,) = database.execute(query).fetchone()
    with (daemon.data / name).open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    found = command(daemon, "check")
    assert found.returncode == 1
    assert all(words in found.stdout + found.stderr for words in (name, "restore a backup"))


def test_a_backup_goes_on_past_a_missing_file(start, tmp_path, device):
    daemon = start()
    lost, path = stored(daemon, lambda: daemon.upload(COLUMN))
    kept = daemon.run(**LARGE)
    path.unlink()
    copied = command(daemon, "backup", tmp_path / "copy" / "data")
    assert copied.returncode == 0
    assert f"{lost['dataset']} (user local) is missing" in copied.stderr
    restored = Daemon(tmp_path / "copy", device)
    try:
        assert np.array_equal(answer(restored, kept), answer(daemon, kept))
    finally:
        restored.stop()


def test_a_lost_database_stops_the_start_and_nothing_is_touched(start, tmp_path):
    daemon = start()
    dataset, path = stored(daemon, lambda: daemon.upload(COLUMN))
    daemon.stop()
    database = daemon.data / "gpusolve.db"
    shutil.move(database, tmp_path / "saved")

    def header_only():
        with contextlib.closing(sqlite3.connect(database)) as empty:
            empty.execute("VACUUM")

    for lose in lambda: None, database.touch, header_only:
        lose()
        assert "missing or empty, but files/ holds data. Put the database back" in refused(daemon.data)
        assert command(daemon, "check").returncode == 1
        assert path.read_bytes() == COLUMN
    database.write_bytes((tmp_path / "saved").read_bytes()[:10_000])
    assert "restore a backup" in refused(daemon.data)
    shutil.copy(tmp_path / "saved", database)
    daemon.start()
    assert total(daemon, dataset)["result"]["sum"] == 375_000


def test_a_log_without_its_database_is_kept(start):
    daemon = start()
    daemon.run(**SMALL)
    daemon.kill()
    log = (daemon.data / "gpusolve.db-wal").read_bytes()
    os.truncate(daemon.data / "gpusolve.db", 0)
    assert "gpusolve.db-wal holds data" in refused(daemon.data)
    assert (daemon.data / "gpusolve.db-wal").read_bytes() == log
