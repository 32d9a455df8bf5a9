"""Jobs and batches. Their attributes are as the server last showed them."""

from __future__ import annotations

import io
import math
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, cast, overload
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from .errors import JobFailed
from .progress import Bar
from .transport import Json, Transport

SHORT_WAIT_S = 0.2
LONG_WAIT_S = 30.0
FOLLOWED_JOBS_MAX = 200  # of a larger batch only the counts are asked for, until it ends
NPY_HEADER_MAX = 4096

Index = int | slice | str | tuple[int | slice, ...]
W = TypeVar("W", bound="Work")


class Work:
    _route: str

    def __init__(self, transport: Transport, view: Json) -> None:
        self._transport = transport
        self.json = view

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.status}>"

    def __getstate__(self) -> Json:
        """A pickle may end up on a disk. Once loaded, it takes the token from the environment."""
        return self.__dict__ | {"_transport": self._transport.without_secrets()}

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def id(self) -> str:
        return str(self.json["id"])

    @property
    def status(self) -> str:
        return str(self.json["status"])

    @property
    def _path(self) -> str:
        return f"{self._route}/{self.id}"

    def _advance(self) -> tuple[float, Json]:
        """The fraction done, and figures to show beside it."""
        raise NotImplementedError

    def _check(self) -> None:
        raise NotImplementedError

    def refresh(self: W) -> W:
        self.json = self._transport.json("GET", self._path)
        return self

    def wait(self: W, timeout: float = math.inf, *, check: bool = True) -> W:
        """Raises JobFailed unless it succeeds. TimeoutError and Ctrl-C leave it running."""
        deadline = time.monotonic() + timeout
        shows_bar = self._transport.shows_bars
        page = {"limit": 0} if len(self.json.get("jobs", ())) > FOLLOWED_JOBS_MAX else {}
        with Bar(shows_bar, "solve", 1, bar_format="{l_bar}{bar}| {elapsed}{postfix}") as bar:
            while not self.has_ended:
                fraction, figures = self._advance()
                shown = (
                    f"{name} {value:.6g}" for name, value in figures.items() if isinstance(value, int | float)
                )
                bar.show(fraction, ", ".join(shown) or self.status)
                left = deadline - time.monotonic()
                query = page | {"wait": max(0, min(SHORT_WAIT_S if shows_bar else LONG_WAIT_S, left))}
                view = self._transport.json("GET", self._path, params=query, patience=left)
                self.json = view | {"jobs": self.json["jobs"]} if page else view
                if page and self.has_ended:
                    self.refresh()
                if time.monotonic() >= deadline and not self.has_ended:
                    raise TimeoutError(f"{self.id} is still {self.status}")
        if check:
            self._check()
        return self

    def cancel(self: W) -> W:
        self.json = self._transport.json("POST", self._path + "/cancel")
        return self

    def delete(self) -> None:
        self._transport.delete(self._path)

    def _save(self, route: str, query: Json, path: Path) -> None:
        """The file appears whole or not at all."""
        temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex}.part")
        try:
            with temporary.open("wb") as file:

                def write(position: int, _: int, piece: bytes) -> None:
                    if position == 0:
                        file.truncate(file.seek(0))
                    file.write(piece)

                self._transport.download(self._path + route, query, write)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def _output_query(index: Index | None, partial: bool, **more: float) -> Json:
    picks = index if isinstance(index, tuple) else () if index is None else (index,)
    text = ",".join(":" if isinstance(pick, slice) and pick == slice(None) else str(pick) for pick in picks)
    return {"index": text or None, "partial": 1 if partial else None, **more}


class Job(Work):
    """job["x"] is the output x as an array."""

    _route = "/v1/jobs"

    @property
    def request(self) -> Json:
        return cast(Json, self.json["request"])

    @property
    def swept(self) -> Json:
        return self.json.get("swept") or {}

    @property
    def progress(self) -> Json:
        return cast(Json, self.json["progress"])

    @property
    def result(self) -> Json:
        return self.json["result"] or {}

    @property
    def outputs(self) -> Json:
        """Each one's name, with its shape and dtype."""
        return cast(Json, self.json["outputs"])

    @property
    def timing(self) -> Json:
        return cast(Json, self.json["timing"])

    @property
    def error(self) -> Json | None:
        return cast("Json | None", self.json["error"])

    def _advance(self) -> tuple[float, Json]:
        figures = dict(self.progress)
        return figures.pop("fraction", 0), figures

    def _check(self) -> None:
        if self.error:
            failure = JobFailed(self.error["detail"], self.error["code"], self.error.get("field"))
            failure.job = self
            raise failure

    def output(self, name: str) -> Json:
        """Stands for the output in another job's request, which then waits for this one."""
        return {"job": self.id, "output": name}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.array(name)

    __iter__ = None  # or Python would try job[0]

    def array(self, name: str, index: Index | None = None, *, partial: bool = False) -> NDArray[Any]:
        """`index` picks along the leading axes. `partial` gives what an unsuccessful job has so far."""
        shown = self.outputs.get(name, {})
        if "values" in shown and index is None:
            return np.array(shown["values"], shown["dtype"]).reshape(shown["shape"])
        file = np.empty(0, np.uint8)

        def write(position: int, total: int, piece: bytes) -> None:
            nonlocal file
            end = position + len(piece)
            if len(file) < max(total, end):
                file, before = np.empty(max(total, end if total else 2 * end), np.uint8), file
                file[:position] = before[:position]
            file[position:end] = np.frombuffer(piece, np.uint8)

        self._transport.download(
            f"{self._path}/outputs/{quote(name, '')}.npy", _output_query(index, partial), write
        )
        header = io.BytesIO(file[:NPY_HEADER_MAX].tobytes())
        np.lib.format.read_magic(header)
        shape, _, dtype = np.lib.format.read_array_header_1_0(header)
        return np.ndarray(shape, dtype, file.data, header.tell())

    def save(
        self,
        name: str,
        path: str | os.PathLike[str],
        index: Index | None = None,
        *,
        partial: bool = False,
        **picture: float,
    ) -> None:
        """Saves an output in the format that `path` ends in. A picture takes vmin, vmax and size."""
        route = "/outputs/" + quote(name + Path(path).suffix.lower(), "")
        self._save(route, _output_query(index, partial, **picture), Path(path))


class Batch(Work):
    """A sweep: the sequence of its jobs."""

    _route = "/v1/batches"

    def __len__(self) -> int:
        return len(self.json["jobs"])

    @overload
    def __getitem__(self, number: int) -> Job: ...
    @overload
    def __getitem__(self, number: slice) -> list[Job]: ...
    def __getitem__(self, number: int | slice) -> Job | list[Job]:
        return (
            list(self)[number]
            if isinstance(number, slice)
            else Job(self._transport, self.json["jobs"][number])
        )

    def __iter__(self) -> Iterator[Job]:
        return (self[number] for number in range(len(self)))

    def _advance(self) -> tuple[float, Json]:
        counts = {status: count for status, count in self.json["counts"].items() if count}
        done = sum(counts.values()) - counts.get("queued", 0) - counts.get("running", 0)
        if len(self) <= FOLLOWED_JOBS_MAX:
            done += sum(job.progress.get("fraction", 0) for job in self if not job.has_ended)
        return done / sum(counts.values()), counts

    def _check(self) -> None:
        for job in self:
            try:
                job._check()
            except JobFailed as failure:
                failure.args = (f"{failure} (in job {job.json['position']} of the sweep, counting from 0)",)
                failure.batch = self
                raise

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves a CSV table with a row for each job."""
        self._save(".csv", {}, Path(path))
