"""Notes on files and arrays that were sent. The command-line client shares those on files.

A note is "STAMP SETTLED ID". Many things share each place, so that the notes need no pruning.
"""

from __future__ import annotations

import contextlib
import os
import re
import uuid
from pathlib import Path
from typing import NamedTuple

PLACES = 4096


class Note(NamedTuple):
    stamp: str
    is_settled: bool
    id: str


def _path(subject: str, number: int) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "gpusolve", f"{subject}-{number % PLACES}")


def read(subject: str, number: int) -> Note | None:
    try:
        found = re.fullmatch(r"(\S+) ([01]) ([0-9a-f]{64})\n", _path(subject, number).read_text("latin-1"))
    except (OSError, RuntimeError):
        return None
    return Note(found[1], found[2] == "1", found[3]) if found else None


def write(subject: str, number: int, note: Note) -> None:
    """A note that cannot be kept only costs another upload."""
    with contextlib.suppress(OSError, RuntimeError):
        path = _path(subject, number)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        temporary = path.with_suffix("." + uuid.uuid4().hex)
        try:
            temporary.write_text(f"{note.stamp} {note.is_settled:d} {note.id}\n")
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
