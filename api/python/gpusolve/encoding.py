"""From Python's, NumPy's and SciPy's objects to JSON, with a Payload in the place of each array or file."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .payload import MemoryPayload, Payload, file_payload
from .transport import Json

NARROWED_PIECE = 1 << 19
SWEPT_PAYLOADS_MAX = 200  # a form has only so many parts


def is_sparse(value: object) -> bool:
    return hasattr(value, "tocsr")


def dense(value: Any) -> NDArray[Any]:
    if np.ma.is_masked(value) or (isinstance(value, list | tuple) and any(map(np.ma.is_masked, value))):
        raise ValueError("an array has masked elements; fill them first")
    return np.asarray(value.toarray() if is_sparse(value) else value)


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """A stencil's or a graph's values often fit exactly in a narrower type, and then travel in that."""

    def fill(at: int) -> bool:
        piece = values[at : at + NARROWED_PIECE]
        with np.errstate(all="ignore"):
            narrow[at : at + NARROWED_PIECE] = piece
        return bool((narrow[at : at + NARROWED_PIECE] == piece).all())

    starts = range(0, len(values), NARROWED_PIECE)
    for dtype in (np.int8, np.float32) if values.dtype == np.float64 and len(starts) > 1 else ():
        narrow = np.empty(len(values), dtype)
        if fill(starts[len(starts) // 2]):
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                if all(pool.map(fill, starts)):
                    return narrow
    return values


def sparse_field(matrix: Any) -> Json:
    if matrix.format == "coo":
        members = {"data": matrix.data, "row": matrix.row, "col": matrix.col}
    else:
        matrix = matrix.tocsr()
        members = {
            "data": matrix.data[: matrix.nnz],
            "indices": matrix.indices[: matrix.nnz],
            "indptr": matrix.indptr,
        }
    members["data"] = _narrowed(members["data"])
    if max(*matrix.shape, matrix.nnz) < 2**31:
        members |= {
            name: array.astype(np.int32, copy=False) for name, array in members.items() if name != "data"
        }
    return {"shape": [int(n) for n in matrix.shape]} | {
        name: MemoryPayload.of_array(array) for name, array in members.items()
    }


def encode(value: Any, path: str, takes_arrays: Callable[[str], bool]) -> Any:
    """`path` is the value's dotted name."""
    if isinstance(value, np.generic):
        value = float(value) if isinstance(value, np.floating) else value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if value is None or isinstance(value, str | int | float | Payload):
        return value
    if hasattr(value, "_as_field"):
        return value._as_field()
    if isinstance(value, os.PathLike | bytes):
        return file_payload(value)
    if hasattr(value, "read"):
        content = value.read()
        return file_payload(content.encode() if isinstance(content, str) else content)
    if is_sparse(value) and value.ndim == 2:
        return sparse_field(value)
    if isinstance(value, Mapping):
        return {
            str(key): encode(member, f"{path}.{key}".lstrip("."), takes_arrays)
            for key, member in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [encode(item, path, lambda _: False) for item in value]
    if not (hasattr(value, "__array__") or is_sparse(value)):
        raise TypeError(f"{path}: cannot send a {type(value).__name__}")
    array = dense(value)
    if array.ndim and array.dtype.kind in "biufc" and not path.endswith(".shape") and takes_arrays(path):
        return MemoryPayload.of_array(array)
    return encode(array.tolist(), path, takes_arrays)


def encode_request(fields: Json, takes_arrays: Callable[[str], bool]) -> Json:
    def swept(name: str, values: Any) -> Any:
        if isinstance(values, str | Mapping) or not hasattr(values, "__iter__"):
            return encode(values, name, takes_arrays)  # for the server to refuse
        items = list(dense(values) if hasattr(values, "__array__") else values)
        return [
            encode(item, name, takes_arrays if len(items) <= SWEPT_PAYLOADS_MAX else lambda _: False)
            for item in items
        ]

    request: Json = {}
    for name, value in fields.items():
        *parents, last = name.split(".")
        holder = request
        for parent in parents:
            holder = holder.setdefault(parent, {})
            if not isinstance(holder, dict):
                raise TypeError(f"{name}: {parent} has no members")
        if name != "sweep":
            holder[last] = encode(value, name, takes_arrays)
    sweep = fields.get("sweep")
    if isinstance(sweep, Mapping):
        request["sweep"] = {name: swept(name, values) for name, values in sweep.items()}
    elif sweep is not None:
        request["sweep"] = swept("", sweep)
    return request
