"""What is installed, and how the daemon behaves under systemd."""

import os
import re
import shutil
import socket
import subprocess
import time

import pytest

from harness import BUILD, ROOT, Daemon, eventually, new_session
from systems import ENDLESS, SMALL, until_iterating


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not (BUILD / "Makefile").exists() or not shutil.which("systemd-analyze"):
        pytest.skip("it needs a build directory, and systemd's tools")
    top = tmp_path_factory.mktemp("installed")
    subprocess.run(["make", "-sC", BUILD, "install", f"DESTDIR={top}"], check=True, capture_output=True)
    return top / "usr/local"


def test_the_installed_programs_solve_a_job_with_the_sample_settings(installed, tmp_path, device):
    daemon = Daemon(
        tmp_path, device, "--config", str(installed / "etc/gpusolve/gpusolve.conf"), build=installed / "bin"
    )
    try:
        assert daemon.run(**SMALL)["status"] == "succeeded"
    finally:
        daemon.stop()


@pytest.mark.parametrize(
    ("page", "word"), [("man8/gpusolved.8", "SIGHUP"), ("man5/gpusolve.conf.5", "retention_s")]
)
def test_man_pages(installed, page, word):
    shown = subprocess.run(
        ["groff", "-man", "-ww", "-Tutf8", "-P-bcu", installed / "share/man" / page],
        capture_output=True,
        text=True,
        check=True,
    )
    assert word in shown.stdout
    assert shown.stderr == ""


def test_the_units_are_sound_and_hardened(installed, tmp_path):
    for unit in (installed / "lib/systemd/system").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/usr/local", str(installed)))
    units = sorted(tmp_path.iterdir())
    checked = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", *units], capture_output=True, text=True, check=True
    )
    assert "gpusolve" not in checked.stderr
    if "--offline" not in subprocess.check_output(["systemd-analyze", "--help"], text=True):
        pytest.skip("rating a unit that is not installed needs systemd 250")
    subprocess.run(
        ["systemd-analyze", "security", "--offline=true", "--threshold=20", tmp_path / "gpusolve.service"],
        check=True,
    )


def test_only_roots_mps_is_linked_for_the_service(tmp_path):
    unit = (ROOT / "systemd/gpusolve-devices.service").read_text()
    (script,) = re.findall(r"^ExecStart=-/bin/sh -c '(.*nvidia-mps.*)'$", unit, re.M)
    assert (
        "BindPaths=-/run/gpusolve-mps:/tmp/nvidia-mps\n" in (ROOT / "systemd/gpusolve.service.in").read_text()
    )
    pipes, link = tmp_path / "nvidia-mps", tmp_path / "gpusolve-mps"

    def is_linked(trusted):
        local = re.sub("/tmp/|/run/", f"{tmp_path}/", script).replace("-user root", f"-uid {trusted}")
        subprocess.run(["sh", "-c", local], check=True)
        return link.is_symlink()

    assert not is_linked(os.getuid())
    pipes.mkdir()
    assert is_linked(os.getuid())
    assert link.readlink() == pipes
    assert not is_linked(os.getuid() + 1)


def test_notify_watchdog_journal_and_a_socket_that_outlives_the_daemon(tmp_path, device):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        (tmp_path / "log").open("w") as log,
    ):
        manager.bind(f"\0gpusolve-test-{os.getpid()}")
        manager.settimeout(100)
        url, journal = f"http://127.0.0.1:{listener.getsockname()[1]}", os.fstat(log.fileno())
        told = {
            "NOTIFY_SOCKET": f"@gpusolve-test-{os.getpid()}",
            "WATCHDOG_USEC": "400000",
            "LISTEN_FDS": "1",
            "STATE_DIRECTORY": str(tmp_path / "data"),
        }
        told |= {"JOURNAL_STREAM": f"{journal.st_dev}:{journal.st_ino}"}
        command = [
            "sh",
            "-c",
            'LISTEN_PID=$$ exec "$@" 3<&0 </dev/null',
            "-",
            BUILD / "gpusolved",
            "--device",
            device,
        ]
        for count in (1, 2):
            early = socket.create_connection(listener.getsockname(), 100)
            early.sendall(b"GET /readyz HTTP/1.0\r\n\r\n")
            process = subprocess.Popen(command, stdin=listener, stderr=log, env=os.environ | told)
            try:
                assert manager.recv(200) == f"READY=1\nSTATUS=listening on {url}".encode()
                with early:
                    assert b" 200 " in early.recv(20)
                assert [manager.recv(200) for _ in range(2)] == [b"WATCHDOG=1"] * 2
                with new_session() as session:
                    assert (
                        session.post(f"{url}/v1/jobs?wait=60", json={"kind": "linear", **SMALL}).json()[
                            "status"
                        ]
                        == "succeeded"
                    )
                    assert session.get(f"{url}/v1/usage").json()["jobs"] == count
            finally:
                process.terminate()
            eventually(lambda: manager.recv(200) == b"STOPPING=1")
            assert process.wait(30) == 0
    assert {line[:3] for line in (tmp_path / "log").read_text().splitlines()} == {"<6>"}


def test_sigterm_saves_running_jobs_and_is_quick(start):
    daemon = start("--checkpoint-s", "1000")
    job = until_iterating(daemon, daemon.submit(**ENDLESS))
    reached, began = daemon.job(job)["progress"]["iterations"], time.monotonic()
    daemon.stop()
    assert time.monotonic() - began < 10
    daemon.start()
    assert daemon.job(job)["outputs"]["residual_history"]["shape"][0] > reached
    until_iterating(daemon, job)
