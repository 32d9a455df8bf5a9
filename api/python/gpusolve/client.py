from __future__ import annotations

import contextlib
import os
import sys
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, overload
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from .encoding import dense, encode, encode_request, is_sparse
from .errors import Error, Unreachable
from .submission import submit
from .transport import Json, Transport
from .uploaded import Uploaded
from .work import SHORT_WAIT_S, Batch, Job

Sweep = Mapping[str, Any] | Sequence[Mapping[str, Any]]

SOLVE_KEEP_S = 3600
LARGE_SOLVES_KEPT = 8
LARGE_SOLVE_ELEMENTS = 10_000

# The newest large solves of this process, by server and token. They hold the arrays that the next may need.
_large_solves: defaultdict[tuple[str, str], deque[Job]] = defaultdict(deque)
_kinds: defaultdict[str, dict[str, Json]] = defaultdict(dict)  # by server


class Client:
    """Talks to one server.

    The arguments default to GPUSOLVE_URL, GPUSOLVE_TOKEN, GPUSOLVE_CA_FILE and GPUSOLVE_RETRY_S.
    Progress bars are shown by default on a terminal and in a notebook.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        ca_file: str | os.PathLike[str] | None = None,
        retry_s: float | None = None,
        progress: bool | None = None,
    ) -> None:
        self._transport = Transport(url, token, ca_file, retry_s, progress)

    def __repr__(self) -> str:
        return f"<Client of {self._transport.url}>"

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def solve(self, A: Any, b: Any = None, **fields: Any) -> NDArray[np.float64]:
        """Returns x with A x = b, in the shape of b. The fields are those of the kind `linear`.

        Unless `keep_s` is given, the job is deleted after an hour, or after eight more large solves.
        """
        if "sweep" in fields:
            raise TypeError('solve returns one array; for a sweep use run("linear", ...)')
        if is_sparse(b) or isinstance(b, list | tuple) or hasattr(b, "__array__"):
            b = dense(b)
        # Both are known to take arrays, which saves asking.
        arrays = {
            name: encode(Path(value) if isinstance(value, str) else value, name, lambda _: True)
            for name, value in (("matrix", A), ("rhs", b))
            if value is not None
        }
        job = self.run("linear", **{"keep_s": SOLVE_KEEP_S, **fields}, **arrays, sweep=None)
        x = job["x"]
        if "keep_s" not in fields and x.size >= LARGE_SOLVE_ELEMENTS:
            kept = _large_solves[self._transport.url, self._transport.token]
            kept.append(job)
            if len(kept) > LARGE_SOLVES_KEPT:
                with contextlib.suppress(Error):  # then keep_s does it
                    kept.popleft().delete()
        return x.reshape(b.shape) if isinstance(b, np.ndarray) and b.size == x.size else x

    @overload
    def run(self, kind: str, *, sweep: None = None, **fields: Any) -> Job: ...
    @overload
    def run(self, kind: str, *, sweep: Sweep, **fields: Any) -> Batch: ...
    def run(self, kind: str, **fields: Any) -> Job | Batch:
        """Runs a job or a sweep to its end. Raises JobFailed unless it succeeds. Ctrl-C cancels it."""
        work = self._submit(kind, fields, SHORT_WAIT_S)
        try:
            return work.wait()
        except KeyboardInterrupt:
            print(f"Cancelling {work.id}", file=sys.stderr)
            work.cancel()
            raise
        except Unreachable as error:
            raise Unreachable(f"{error}; {work!r} is not lost") from None

    @overload
    def submit(self, kind: str, *, sweep: None = None, **fields: Any) -> Job: ...
    @overload
    def submit(self, kind: str, *, sweep: Sweep, **fields: Any) -> Batch: ...
    def submit(self, kind: str, **fields: Any) -> Job | Batch:
        """Returns once the server has stored the job, or the sweep."""
        return self._submit(kind, fields, 0)

    def _submit(self, kind: str, fields: Json, wait: float) -> Job | Batch:
        def takes_arrays(path: str) -> bool:
            known = _kinds[self._transport.url]
            if kind not in known:
                known |= self.kinds()
            return "x-takes-arrays" in known.get(kind, {}).get("fields", {}).get(path.partition(".")[0], {})

        request = encode_request({"kind": kind, **fields}, takes_arrays)
        view, was_interrupted = submit(self._transport, request, {"wait": wait})
        work = (Batch if "jobs" in view else Job)(self._transport, view)
        if was_interrupted:
            work.cancel()
            raise KeyboardInterrupt
        return work

    def upload(self, value: Any) -> Uploaded:
        """Keeps a matrix, an array or a file on the server until it is deleted."""
        return Uploaded(self, value)

    def job(self, id: str) -> Job:
        return Job(self._transport, self._transport.json("GET", "/v1/jobs/" + quote(id, "")))

    def batch(self, id: str) -> Batch:
        return Batch(self._transport, self._transport.json("GET", "/v1/batches/" + quote(id, "")))

    def jobs(self, **filters: str) -> Iterator[Job]:
        """Newest first. The filters are status, kind, batch and owner."""
        query: Json = dict(filters)
        while True:
            page = self._transport.json("GET", "/v1/jobs", params=query)
            yield from (Job(self._transport, view) for view in page["jobs"])
            if not page["next"]:
                return
            query["after"] = page["next"]

    def kinds(self) -> dict[str, Json]:
        """Each kind's name, with its description, fields, outputs and an example."""
        return {kind["name"]: kind for kind in self._transport.json("GET", "/v1/kinds")["kinds"]}

    def devices(self) -> list[Json]:
        return list(self._transport.json("GET", "/v1/devices")["devices"])

    def usage(self) -> Json:
        return self._transport.json("GET", "/v1/usage")
