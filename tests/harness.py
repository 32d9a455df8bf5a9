"""Starts the real daemon and talks to it, for tests and benchmarks."""

import copy
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import requests

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GPUSOLVE_BUILD", ROOT / "build" if (ROOT / "build").is_dir() else ROOT))
SHARED = Path(os.environ.get("GPUSOLVE_SHARED", ROOT.parent / "shared"))

Json = dict[str, Any]
T = TypeVar("T")


def eventually(probe: Callable[[], T], seconds: float = 60) -> T:
    """Polls until `probe` gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return value


def children_of(parent: int) -> list[int]:
    found = subprocess.run(["pgrep", "-P", str(parent)], capture_output=True, check=False)
    return [int(pid) for pid in found.stdout.split()]


class Daemon:
    def __init__(self, home: Path, device: str, *flags: str, build: Path = BUILD) -> None:
        self.device = device
        self.data = home / "data"
        self.log_path = home / "log"
        self.command = [str(build / "gpusolved"), "--listen", "127.0.0.1:0", "--data-dir", str(self.data)]
        self.command += ["--device", device, *flags]
        self.start()

    def start(self) -> None:
        with self.log_path.open("ab") as log:
            begin = log.tell()
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stderr=log)

        def url() -> str:
            assert self.process.poll() is None, self.log
            found = re.search(r"listening on (\S+)\n", self.log[begin:])
            return found[1] if found else ""

        self.url = eventually(url)
        self.session = new_session()

    def admin(self, *words: str) -> str:
        """Runs a command such as `token list`, and returns what it printed."""
        command = [self.command[0], *words, "--data-dir", str(self.data)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    def user(self, name: str, *flags: str) -> "Daemon":
        """The same daemon, as seen with a new token."""
        seen = copy.copy(self)
        seen.session = new_session()
        seen.session.headers["Authorization"] = "Bearer " + self.admin("token", "add", name, *flags)
        return seen

    def stop(self) -> None:
        """Ends the daemon as systemd would. It and its workers must leave cleanly."""
        self.session.close()
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log
        assert not re.search("Sanitizer|runtime error", self.log), self.log

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @property
    def log(self) -> str:
        return self.log_path.read_text(encoding="latin-1")

    def workers(self) -> list[int]:
        return children_of(self.process.pid)

    def signal_worker(self, number: int = signal.SIGKILL) -> None:
        """Returns once the worker is gone."""
        worker = eventually(self.workers)[0]
        os.kill(worker, number)
        eventually(lambda: worker not in self.workers())

    def call(self, method: str, path: str, **options: Any) -> requests.Response:
        return self.session.request(method, self.url + path, timeout=600, **options)

    def json(self, method: str, path: str, status: int = 200, **options: Any) -> Json:
        reply = self.call(method, path, **options)
        assert reply.status_code == status, reply.text
        body: Json = reply.json()
        return body

    def upload(self, content: Any) -> Json:
        """Returns the array field that refers to the bytes or open file."""
        return {"dataset": self.json("POST", "/v1/datasets", 201, data=content)["id"]}

    def submit(self, wait: float = 0, **fields: Any) -> Json:
        return self.json("POST", f"/v1/jobs?wait={wait}", 201, json={"kind": "linear", **fields})

    def run(self, **fields: Any) -> Json:
        return self.submit(wait=500, **fields)

    def job(self, job: Json, wait: float = 0) -> Json:
        return self.json("GET", f"/v1/jobs/{job['id']}?wait={wait}")

    def cancel(self, job: Json) -> Json:
        return self.json("POST", f"/v1/jobs/{job['id']}/cancel")

    def output(self, job: Json, name: str) -> bytes:
        reply = self.call("GET", f"/v1/jobs/{job['id']}/outputs/{name}")
        assert reply.status_code == 200, reply.text
        return reply.content


def new_session() -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # no proxy
    return session
