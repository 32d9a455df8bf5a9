"""Sends a request with its payloads as one form, so that the server keeps them only while jobs use them."""

from __future__ import annotations

import contextlib
import json
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from .errors import Refused
from .payload import REMEMBERED_BYTES_MIN, Payload, Piece
from .progress import Bar
from .transport import Json, Transport

CHEAP_UPLOAD_BYTES = 1 << 20


class Body:
    """Has a length, and can be sent again."""

    def __init__(self, parts: list[bytes | Payload], shows_bar: bool) -> None:
        self._parts = parts
        self._shows_bar = shows_bar
        self.is_out = False

    def __len__(self) -> int:
        return sum(len(part) if isinstance(part, bytes) else part.size for part in self._parts)

    def _pieces(self) -> Iterator[Piece]:
        for part in self._parts:
            yield from [part] if isinstance(part, bytes) else part.pieces()

    def __iter__(self) -> Iterator[Piece]:
        done, total = 0, len(self)
        pieces = [b"".join(map(bytes, self._pieces()))] if total < REMEMBERED_BYTES_MIN else self._pieces()
        with Bar.of_bytes(self._shows_bar, "upload", total) as bar:
            for piece in pieces:
                done += len(piece)
                self.is_out = done == total
                yield piece
                bar.show(done)


def payloads_in(
    value: Any, path: tuple[str | int, ...] = ()
) -> Iterator[tuple[tuple[str | int, ...], Payload]]:
    if isinstance(value, Payload):
        yield path, value
    elif isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(member, dict | list | Payload):
                yield from payloads_in(member, (*path, key))


def confirm(transport: Transport, payload: Payload) -> Json:
    """Forgets the payload's id unless the server has it. Gives what the server says of it, or nothing."""
    try:
        return transport.json("GET", f"/v1/files/{payload.id}") if payload.id else {}
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
    payload.id = None
    return {}


def _any_is_gone(transport: Transport, request: Json) -> bool:
    known = [payload for _, payload in payloads_in(request) if payload.id]
    return sum(not confirm(transport, payload) for payload in known) > 0


def _form(request: Json, boundary: str) -> list[bytes | Payload]:
    attached: list[Payload] = []

    def refer(payload: Payload) -> Json:
        if payload.id:
            return {"dataset": payload.id}
        if payload not in attached:
            attached.append(payload)
        return {"attachment": str(attached.index(payload))}

    def head(name: str) -> bytes:
        return (
            f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"; filename="file"\r\n\r\n'.encode()
        )

    parts: list[bytes | Payload] = [head("job"), json.dumps(request, default=refer).encode(), b"\r\n"]
    # The largest takes longest to hash, so it starts first.
    for number, payload in sorted(enumerate(attached), key=lambda pair: -pair[1].size):
        parts += [head(f"attachment.{number}"), payload, b"\r\n"]
    return [*parts, f"--{boundary}--\r\n".encode()]


def _remember(request: Json, view: Json) -> None:
    job = view["jobs"][0] if "jobs" in view else view
    for path, payload in payloads_in(request):
        dotted = ".".join(map(str, path))
        if any(dotted.startswith(name) or name.startswith(dotted) for name in job.get("swept", ())):
            continue
        with contextlib.suppress(LookupError, TypeError):
            shown = job["request"]
            for key in path:
                shown = shown[key]
            payload.remember(shown["dataset"])


@contextlib.contextmanager
def _first_interrupt_noted(is_due: Callable[[], bool]) -> Iterator[list[bool]]:
    noted: list[bool] = []

    def handle(*_: object) -> None:
        if noted or not is_due():
            raise KeyboardInterrupt
        noted.append(True)

    is_ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if is_ours:
        signal.signal(signal.SIGINT, handle)
    try:
        yield noted
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def submit(transport: Transport, request: Json, query: Json) -> tuple[Json, bool]:
    """Also says whether Ctrl-C came once the request was out, since only the reply says what to cancel."""
    boundary = uuid.uuid4().hex
    headers = {
        "Idempotency-Key": uuid.uuid4().hex,
        "Content-Type": f"multipart/form-data; boundary={boundary}",
    }
    # The reply does not say plainly which payload of a sweep has which id.
    for _, payload in payloads_in(request.get("sweep")):
        if not payload.id and payload.size >= REMEMBERED_BYTES_MIN:
            payload.remember(payload.sha256())
    body = Body(_form(request, boundary), transport.shows_bars)
    # What the server had is taken to be there still, unless a mistake would cost a large upload.
    if len(body) > CHEAP_UPLOAD_BYTES and _any_is_gone(transport, request):
        body = Body(_form(request, boundary), transport.shows_bars)
    with _first_interrupt_noted(lambda: body.is_out) as interrupts:
        while True:
            try:
                view = transport.json("POST", "/v1/jobs", params=query, data=body, headers=headers)
                break
            except Refused as refusal:
                if refusal.code != "invalid_input" or not _any_is_gone(transport, request):
                    raise
            body = Body(_form(request, boundary), transport.shows_bars)
        _remember(request, view)
    return view, bool(interrupts)
