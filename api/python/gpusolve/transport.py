"""Calls to the daemon, tried again while it is away or busy."""

from __future__ import annotations

import contextlib
import copy
import math
import os
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests

from .errors import Error, Refused, Unreachable
from .progress import Bar, bars_suit

Json = dict[str, Any]
T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8470"
FIRST_RETRY_S = 10.0  # a daemon that was never reached is more likely absent than restarting
RETRY_S = 300.0
FIRST_PAUSE_S = 0.05
TIMEOUT_S = 600  # of silence
REFUSAL_S = 1
BUSY = (429, 502, 503, 504)
CHUNK_BYTES = 1 << 20


def _is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


class _Passing(Exception):
    """Holds the error to raise if it does not pass."""


class _Promise:
    """A body whose bytes never come."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[bytes]:
        return iter(())


class Transport:
    def __init__(
        self,
        url: str | None,
        token: str | None,
        ca_file: str | os.PathLike[str] | None,
        retry_s: float | None,
        progress: bool | None,
    ) -> None:
        url = (url or os.environ.get("GPUSOLVE_URL") or DEFAULT_URL).strip()
        if "://" not in url:
            url = ("http://" if _is_loopback("//" + url) else "https://") + url
        self.url = url.rstrip("/")
        self.token = (token or os.environ.get("GPUSOLVE_TOKEN", "")).strip()
        if not (self.token.isascii() and self.token.isprintable()):
            raise ValueError("the token has characters that no token has")
        self.shows_bars = bars_suit() if progress is None else progress
        self._ca_file = os.fspath(ca_file or os.environ.get("GPUSOLVE_CA_FILE", ""))
        if retry_s is None and os.environ.get("GPUSOLVE_RETRY_S"):
            retry_s = float(os.environ["GPUSOLVE_RETRY_S"])
        self._retry_s = retry_s
        self._was_reached = False
        self._session_of: tuple[int, requests.Session] | None = None

    def _session(self) -> requests.Session:
        """A forked process must not share its parent's connections."""
        if self._session_of is None or self._session_of[0] != os.getpid():
            session = requests.Session()
            found = session.merge_environment_settings(self.url, {}, None, self._ca_file or True, None)
            session.verify = found["verify"] or True
            session.proxies = {} if _is_loopback(self.url) else dict(found["proxies"])
            session.trust_env = False  # or a .netrc would replace the token
            if token := self.token or os.environ.get("GPUSOLVE_TOKEN", "").strip():
                session.headers["Authorization"] = "Bearer " + token
            self._session_of = os.getpid(), session
        return self._session_of[1]

    def without_secrets(self) -> Transport:
        bare = copy.copy(self)
        bare.token, bare._session_of = "", None
        return bare

    def close(self) -> None:
        if self._session_of:
            self._session_of[1].close()

    def _ask(self, method: str, path: str, **options: Any) -> requests.Response:
        options.setdefault("timeout", TIMEOUT_S)
        reply = self._session().request(method, self.url + path, allow_redirects=False, **options)
        self._was_reached = True
        if reply.status_code // 100 == 2:
            return reply
        error: Error = Unreachable(f"{self.url} answered {reply.status_code}, and not as gpusolved does")
        if reply.headers.get("Content-Type") == "application/problem+json":
            problem = reply.json()
            hint = ". This client reads it from GPUSOLVE_TOKEN" if reply.status_code == 401 else ""
            error = Refused(problem["detail"] + hint, problem["code"], problem.get("field"))
        reply.close()
        raise _Passing(error) if reply.status_code in BUSY else error

    def _judge(self, failure: Exception) -> Error:
        """Returns the error of a failure that may pass, and raises that of any other."""
        if isinstance(failure, _Passing):
            passing: Error = failure.args[0]
            return passing
        *_, cause = _causes(failure)
        error = Unreachable(f"cannot reach {self.url}: {cause}")
        if any(isinstance(each, ssl.SSLCertVerificationError) for each in _causes(failure)):
            raise Unreachable(f"{error}; GPUSOLVE_CA_FILE names a certificate to trust") from None
        if isinstance(failure, requests.exceptions.SSLError) and not self._was_reached:
            raise error from None
        self._was_reached |= isinstance(cause, ConnectionResetError | BrokenPipeError)
        return error

    def _persist(
        self, attempt: Callable[[], T], advance: Callable[[], int] = int, patience: float = math.inf
    ) -> T:
        """Patience starts anew whenever `advance` has grown."""
        since, reached, pause = 0.0, -1, FIRST_PAUSE_S
        while True:
            try:
                return attempt()
            except (
                _Passing,
                requests.ConnectionError,
                requests.Timeout,
                requests.exceptions.ChunkedEncodingError,
            ) as failure:
                error = self._judge(failure)
            if advance() > reached:
                since, reached = time.monotonic(), advance()
            usual = RETRY_S if self._was_reached else FIRST_RETRY_S
            if time.monotonic() - since >= min(patience, usual if self._retry_s is None else self._retry_s):
                raise error
            if self.shows_bars and pause == FIRST_PAUSE_S:
                print(f"{error}; trying again", file=sys.stderr)
            time.sleep(pause)
            pause = min(2 * pause, 1)

    def _ask_why(self, method: str, path: str, options: Json) -> None:
        """A refusal that cuts an upload short may be lost, but the headers alone get it too."""
        headers = options.get("headers", {}) | {"Expect": "100-continue"}
        body = _Promise(len(options["data"]))
        with contextlib.suppress(requests.RequestException):
            self._ask(method, path, **options | {"data": body, "headers": headers, "timeout": REFUSAL_S})

    def call(self, method: str, path: str, patience: float = math.inf, **options: Any) -> requests.Response:
        def attempt() -> requests.Response:
            try:
                reply = self._ask(method, path, **options)
            except requests.ConnectionError:
                if "data" in options:
                    self._ask_why(method, path, options)
                raise
            if not reply.content.endswith(b"}\n"):  # it may have been cut short
                raise _Passing(Unreachable(f"{self.url} did not answer in JSON, as gpusolved does"))
            return reply

        return self._persist(attempt, patience=patience)

    def json(self, method: str, path: str, **options: Any) -> Json:
        view: Json = self.call(method, path, **options).json()
        return view

    def delete(self, path: str) -> None:
        """What is gone already counts as deleted, since a try whose reply was lost may have done it."""
        try:
            self._persist(lambda: self._ask("DELETE", path))
        except Refused as refusal:
            if refusal.code != "not_found":
                raise

    def download(self, path: str, query: Json, write: Callable[[int, int, bytes], None]) -> None:
        """Calls write(position, whole size or 0, piece). A new try may start again at position 0."""
        position = 0

        def attempt() -> None:
            nonlocal position
            resumes = position and not query.get("partial")  # a running job may have newer values
            headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={position}-"} if resumes else {})
            with self._ask("GET", path, params=query, headers=headers, stream=True) as reply:
                position = position if reply.status_code == 206 else 0
                total = position + int(reply.headers.get("Content-Length", -position))
                with Bar.of_bytes(self.shows_bars, "download", total) as bar:
                    for piece in reply.iter_content(CHUNK_BYTES):
                        write(position, total, piece)
                        position += len(piece)
                        bar.show(position)
            if position < total:
                raise _Passing(Unreachable(f"{self.url} stopped in the middle of a download"))

        self._persist(attempt, lambda: position)
