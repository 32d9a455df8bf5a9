"""What the daemon says and refuses when it starts."""

import contextlib
import re
import sqlite3
import subprocess

import pytest

from harness import BUILD, ROOT, Daemon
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
        (["--device", "none"], "needs the [slurm] settings"),
        (["--slurm-partition", "gpu"], "needs slurm_shared_dir"),
        (["--device", "none", "--slurm-shared-dir", "/absent"], "cannot make /absent/gpusolve-"),
        (["--device=none", "--slurm-shared-dir=.", "--slurm-options=-q a --array=1"], "--array=1 cannot be"),
        (["--slots=0"], "from 1 to 64"),
        (["--datadir", "x"], 'did you mean "data_dir"'),
        (["--slots"], "needs a value"),
        (["--tls-key", "key.pem"], "go together"),
        (["--tls-key", "none.pem", "--tls-certificate", "none.pem"], "none.pem: No such file"),
        (["--config", "none.conf"], "cannot read none.conf"),
        (["serve"], 'unexpected argument "serve"'),
        (["token", "add"], "usage"),
        (["token", "add", "a b"], "letters"),
        (["token", "revoke", "nobody"], "no such token"),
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


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("slot = 4", 'did you mean "slots"'),
        ("slots = many", "whole number"),
        ("slots = 0", "from 1 to 64"),
        ("slots", "NAME = VALUE"),
        ("slots =", "needs a value"),
        ("idle_s = 2", "twice"),
        ("data_dir = /" + "a" * 300, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_of_the_settings_is_named(tmp_path, line, words):
    (tmp_path / "conf").write_text(f"# a comment\nidle_s = 1\n{line}\nalso = bad\n")
    message = refused(tmp_path / "data", "--config", tmp_path / "conf")
    assert "conf, line 3: " in message
    assert words in message


def test_flags_override_the_settings_as_people_write_them(start, tmp_path):
    lines = [
        "\ufeff# ours",
        "",
        "Slots=3 # few",
        '  user-jobs-max : "7"',
        "device_memory_mib = 50",
        "listen = nowhere",
    ]
    (tmp_path / "conf").write_text("\r\n".join(lines), newline="")
    daemon = start("--device-memory-mib=60", "--config", str(tmp_path / "conf"))
    (device, *_), usage = daemon.json("GET", "/v1/devices")["devices"], daemon.json("GET", "/v1/usage")
    assert (device["slots"], device["memory_bytes"], usage["quotas"]["unfinished_jobs"]) == (3, 60 << 20, 7)


def test_every_setting_is_in_the_sample_file_and_the_manual():
    usage = subprocess.check_output([BUILD / "gpusolved", "--help"], text=True)
    flags = {name.replace("-", "_"): rest for name, rest in re.findall(r"^  --([a-z-]+) (.*)", usage, re.M)}
    sample, sections = {}, (ROOT / "systemd/gpusolve.conf").read_text().split("#[slurm]")
    for prefix, section, page in zip(("", "slurm_"), sections, ("operations", "cluster"), strict=True):
        settings = dict(re.findall(r"^#(\w+) = (.*)", section, re.M))
        assert set(settings) <= set(re.findall(r"`(\w+)`", (ROOT / f"docs/{page}.md").read_text()))
        sample |= {prefix + name: value for name, value in settings.items()}
    assert set(flags) == set(sample)
    for name, rest in flags.items():
        assert rest.endswith(f"Default: {sample[name]}") or not re.search(r"Default: [\d.:]+$", rest), name


# Stands in for a mount: everything under a directory named "nfs" says that it is on NFS.
NFS_SHIM = """
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <stdlib.h>
#include <unistd.h>
int statfs(const char *path, struct statfs *facts) {
    char whole[4096];
    int result = syscall(SYS_statfs, path, facts);
    if (realpath(path, whole) && strstr(whole, "/nfs/")) facts->f_type = 0x6969;
    return result;
}
"""


def test_a_data_directory_on_nfs_is_refused_but_a_shared_one_is_not(start, tmp_path, monkeypatch):
    shim = tmp_path / "shim.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", shim], input=NFS_SHIM, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(shim))
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0", prepend=":")
    message = refused(tmp_path / "nfs" / "data")
    assert all(words in message for words in ("is on NFS", "local disk with --data-dir"))
    assert not list((tmp_path / "nfs" / "data").iterdir())
    daemon = start("--slurm-shared-dir", str(tmp_path / "nfs" / "data"), "--slurm-listen", "127.0.0.1:0")
    daemon.admin("backup", str(tmp_path / "nfs" / "copy"))
