"""What the daemon says and refuses when it starts."""

import contextlib
import sqlite3
import subprocess

import pytest

from harness import BUILD, Daemon
from systems import SMALL


def refused(data_dir, *flags):
    command = [
        BUILD / "gpusolved",
        "--listen",
        "127.0.0.1:0",
        "--device",
        "cpu",
        "--data-dir",
        data_dir,
        *flags,
    ]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert ended.returncode in (1, 2)
    return ended.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--listen", "0.0.0.0:0"], "not a loopback address"),
        (["--listen", "8470"], "HOST:PORT"),
        (["--device", "gpu"], "must be auto, cpu, cuda"),
        (["--device", "cuda:63"], "cannot use cuda:63"),
        (["--slots=0"], "from 1 to 64"),
        (["--datadir", "x"], 'did you mean "data_dir"'),
        (["--slots"], "needs a value"),
    ],
    ids=str,
)
def test_bad_settings(tmp_path, flags, words):
    assert words in refused(tmp_path, *flags)


def test_without_a_gpu_auto_says_why_and_cuda_refuses(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "cannot use cuda:0" in refused(tmp_path / "data", "--device", "cuda")
    daemon = Daemon(tmp_path, "auto")
    job = daemon.run(**SMALL)
    daemon.stop()
    assert job["device"] == "cpu"
    assert "no usable GPU, so jobs run on the CPU: cannot use cuda:0: " in daemon.log


def test_jobs_run_on_the_device_asked_for(daemon, device):
    assert daemon.run(**SMALL)["device"].startswith(device.split(":")[0].replace("auto", "c"))


def test_a_directory_in_use_or_from_the_future_is_refused(start):
    daemon = start()
    assert "another gpusolved" in refused(daemon.data)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data / "gpusolve.db")) as database:
        database.execute("PRAGMA user_version = 999")
    assert "format version 999" in refused(daemon.data)
