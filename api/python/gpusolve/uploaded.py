"""A matrix, array or file that stays on the server."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from .encoding import dense, encode, is_sparse, sparse_field
from .errors import Refused
from .payload import Payload
from .submission import Body, confirm, payloads_in
from .transport import Json, Transport

if TYPE_CHECKING:
    from .client import Client


def _canonical(matrix: Any) -> Any:
    """CSR as the server orders a pattern's values."""
    csr = matrix.tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr


def _keep(transport: Transport, payload: Payload, shows_bar: bool) -> str | None:
    """Gives the dataset's id, unless the user had it already."""
    dataset, is_new = confirm(transport, payload), False
    if not dataset.get("is_dataset"):
        reply = transport.call("POST", "/v1/datasets", data=Body([payload], shows_bar))
        dataset, is_new = reply.json(), "Dataset-Existed" not in reply.headers
    payload.remember(dataset["id"])
    return payload.id if is_new else None


class Uploaded:
    """Made by Client.upload. It serves as any array field, and `with` deletes it at the end."""

    def __init__(self, client: Client, value: Any) -> None:
        self._client = client
        self._is_sparse = is_sparse(value)
        self._takes_value_lists = False
        self._entries: Any = None  # where each of the matrix's own values belongs, unless they are in order
        self._places: NDArray[np.intp] | None = None
        if self._is_sparse:
            self._takes_value_lists = value.format in ("csr", "csc", "coo")
            csr = _canonical(value)
            if csr is not value and self._takes_value_lists:
                listed = value.tocoo(copy=False)
                self._entries = listed.row.astype(np.int64) * value.shape[1] + listed.col
            value = csr
        elif not isinstance(value, str | os.PathLike | bytes):
            value = dense(value)
        self._field = encode(Path(value) if isinstance(value, str) else value, "", lambda _: True)
        transport = client._transport
        payloads = [payload for _, payload in payloads_in(self._field)]
        with ThreadPoolExecutor() as pool:
            others = [pool.submit(_keep, transport, payload, False) for payload in payloads[1:]]
            made = [_keep(transport, payload, transport.shows_bars) for payload in payloads[:1]]
        self._datasets = {id for id in made + [other.result() for other in others] if id}

    def _as_field(self) -> Any:
        return self._field

    def _new_values(self, values: Any) -> Any:
        if is_sparse(values) and self._is_sparse:
            new = sparse_field(_canonical(values))
            if new["shape"] != self._field["shape"] or any(
                new[name].fingerprint() != self._field[name].fingerprint() for name in ("indptr", "indices")
            ):
                raise ValueError("values: the matrix has another pattern than the one that was uploaded")
            return new["data"]
        if is_sparse(values) or not self._takes_value_lists:
            raise TypeError(
                "values: needs a SciPy matrix to have been uploaded; a vector needs CSR, CSC or COO"
            )
        values = dense(values)
        if self._entries is not None:
            if values.shape != self._entries.shape:
                raise ValueError(
                    f"values: has shape {values.shape}, and the matrix has {len(self._entries)} entries"
                )
            if self._places is None:
                self._places = np.unique(self._entries, return_inverse=True)[1]
            values = np.bincount(self._places, values)
        return encode(values, "", lambda _: True)

    def solve(self, b: Any, *, values: Any = None, **fields: Any) -> NDArray[np.float64]:
        """As Client.solve. `values` replaces the matrix's for this solve: a sparse matrix with the
        same pattern, or a vector in the order that A.data had when it was uploaded."""
        matrix: Json = (
            self._field if values is None else {"pattern": self._field, "data": self._new_values(values)}
        )
        return self._client.solve(matrix, b, **fields)

    def delete(self) -> None:
        """Leaves what was on the server before, and what an unfinished job needs."""
        owner = self._client.usage()["owner"]  # an admin would otherwise reach other users' too
        for id in self._datasets:
            try:
                self._client._transport.delete(f"/v1/datasets/{id}?owner={quote(owner)}")
            except Refused as refusal:
                if refusal.code != "conflict":
                    raise

    def __enter__(self) -> Uploaded:
        return self

    def __exit__(self, *exception: object) -> None:
        self.delete()
