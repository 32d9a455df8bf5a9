"""Files and arrays on their way to the server. It hashes them as they arrive, and we remember their ids."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import notes

Piece = bytes | memoryview

REMEMBERED_BYTES_MIN = 64 << 10
PIECE_BYTES = 4 << 20
SAMPLES = 256
COARSEST_CLOCK_S = 2
WRITTEN_BACK_S = 60


class Payload(ABC):
    size: int
    id: str | None = None  # while the server is believed to have it

    @abstractmethod
    def pieces(self) -> Iterator[Piece]: ...

    @abstractmethod
    def remember(self, id: str) -> None: ...

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        return digest.hexdigest()


class FilePayload(Payload):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._facts = path.stat()
        self.size = self._facts.st_size
        note = notes.read("file", self._facts.st_ino)
        note = note if note and note.stamp == self._stamp(self._facts) else None
        # A first upload does not wait for the disk.
        self._is_settled = bool(note and note.is_settled) or self._settle(
            COARSEST_CLOCK_S if note else WRITTEN_BACK_S
        )
        if note:
            self.id = note.id if note.is_settled else self.sha256()

    def _settle(self, age: float) -> bool:
        """Whether any change from now on will move the file's times.

        One within a tick of the last does not. Nor does a write through a memory map to a page that is
        dirty already, and file systems with no disk of their own promise even less.
        """
        if (
            time.time() <= self._facts.st_ctime + age
            or sys.platform != "linux"
            or os.major(self._facts.st_dev) == 0
        ):
            return False
        with self._path.open("rb") as file, contextlib.suppress(OSError):
            os.fdatasync(file.fileno())
            return True
        return False

    @staticmethod
    def _stamp(facts: os.stat_result) -> str:
        return f"{facts.st_dev}:{facts.st_ino}:{facts.st_size}:{facts.st_mtime_ns}:{facts.st_ctime_ns}"

    def pieces(self) -> Iterator[Piece]:
        """Each piece is good until the next is asked for."""
        room = memoryview(bytearray(min(self.size, PIECE_BYTES // 4)))
        with self._path.open("rb", buffering=0) as file:
            left = self.size
            while left:
                count = file.readinto(room[:left])
                now = os.fstat(file.fileno())
                if not count or (now.st_size, now.st_mtime_ns) != (self.size, self._facts.st_mtime_ns):
                    raise ValueError(f"{self._path} changed before all of it was sent")
                left -= count
                yield room[:count]

    def remember(self, id: str) -> None:
        self.id = id
        if self.size >= REMEMBERED_BYTES_MIN:
            notes.write(
                "file", self._facts.st_ino, notes.Note(self._stamp(self._facts), self._is_settled, id)
            )


class MemoryPayload(Payload):
    """Known by a hash of all its bytes, since it can change in place. That is taken on all cores,
    and while it is being sent unless a sample of it has been seen before."""

    def __init__(self, data: NDArray[np.uint8], header: bytes = b"") -> None:
        self._header = header
        self._data = data
        self.size = len(header) + len(data)
        sample = data[: len(data) // 8 * 8].reshape(-1, 8)[:: len(data) // 8 // SAMPLES + 1]
        self._place = int.from_bytes(hashlib.sha256(header + sample.tobytes()).digest()[:4], "big")
        self._digests = self._hash()
        self._was_sent = False
        note = notes.read("array", self._place) if self.size >= REMEMBERED_BYTES_MIN else None
        if note and note.stamp == self.fingerprint():
            self.id = note.id

    @classmethod
    def of_array(cls, array: NDArray[Any]) -> MemoryPayload:
        """As a .npy file, without a copy if it is contiguous."""
        if not array.flags.f_contiguous:
            array = np.ascontiguousarray(array)
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
        return cls(array.ravel(order="K").view(np.uint8), header.getvalue())

    def _slices(self) -> list[memoryview]:
        return [self._data[at : at + PIECE_BYTES].data for at in range(0, len(self._data), PIECE_BYTES)]

    def _hash(self) -> list[bytes | Future[bytes]]:
        def digest(piece: memoryview) -> bytes:
            return hashlib.sha256(piece).digest()

        if len(self._data) <= PIECE_BYTES:
            return [digest(self._data.data)]
        pool = ThreadPoolExecutor(os.cpu_count())
        digests: list[bytes | Future[bytes]] = [pool.submit(digest, piece) for piece in self._slices()]
        pool.shutdown(wait=False)
        return digests

    def _combined(self, digests: list[bytes | Future[bytes]]) -> str:
        return hashlib.sha256(
            self._header + b"".join(d if isinstance(d, bytes) else d.result() for d in digests)
        ).hexdigest()

    def fingerprint(self) -> str:
        return self._combined(self._digests)

    def pieces(self) -> Iterator[Piece]:
        if self._was_sent and self._combined(self._hash()) != self.fingerprint():
            raise ValueError(
                "the server no longer has this upload, and the array has changed since; upload it again"
            )
        yield self._header
        yield from self._slices()

    def remember(self, id: str) -> None:
        is_news, self.id, self._was_sent = self.id != id, id, True
        if is_news and self.size >= REMEMBERED_BYTES_MIN:
            notes.write("array", self._place, notes.Note(self.fingerprint(), True, id))


def file_payload(source: os.PathLike[str] | bytes) -> Payload:
    if not isinstance(source, bytes) and Path(source).is_file():
        return FilePayload(Path(source).absolute())
    return MemoryPayload(
        np.frombuffer(source if isinstance(source, bytes) else Path(source).read_bytes(), np.uint8)
    )
