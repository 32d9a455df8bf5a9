"""Ordinary requests that are heavy on the daemon. Each checks its answer; a `scale` of 1 is the full size."""

import csv
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from harness import BUILD, new_session
from meshes import square
from systems import ENDLESS, SMALL, npy

# A sanitizer keeps freed memory, and has much of its own.
MEMORY_IS_TRUE = b"san.so" not in (BUILD / "gpusolved").read_bytes()

# A few hundred bytes that take tens of milliseconds to check.
COSTLY_MODEL = {
    "kind": "reaction_diffusion",
    "shape": [4, 4],
    "t_end": 1,
    "indices": {"i": 30, "j": 30, "k": 30},
    "equations": {"P[i]": "sum(j, sum(k, 0.001*P[j]*P[k]))*P[i] + laplace(P[i])"},
}


def peak_mb(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024e-6


def cpu_seconds(daemon):
    user, system = Path(f"/proc/{daemon.process.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / 100


def scaled(count, scale):
    return max(2, round(count * scale))


def at_once(user, count, method, path, **options):
    def call(_):
        with new_session() as session:
            return session.request(
                method, user.url + path, headers=user.session.headers, timeout=900, **options
            )

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(call, range(count)))


def sweep_submit(user, request, count, key):
    """Reads the reply as it comes, to keep the test's own memory small. Returns the batch's path."""
    sweep = {key: list(range(1, count + 1))}
    with user.call(
        "POST", "/v1/jobs", json={"kind": "linear"} | request | {"sweep": sweep}, stream=True
    ) as reply:
        assert reply.status_code == 201, reply.text
        shown, tail = 0, b""
        for piece in reply.iter_content(1 << 20):
            shown += (tail + piece).count(b'"position"')
            tail = (tail + piece)[-len('position"') :]
        assert (shown, tail[-3:]) == (count, b"]}\n")
        return reply.headers["Location"]


def large_sweep(user, scale):
    """Stored, cancelled and deleted."""
    count = scaled(100_000, scale)
    source = user.submit(**ENDLESS)
    path = sweep_submit(user, SMALL | {"x0": {"job": source["id"], "output": "x"}}, count, "rhs")
    assert user.json("POST", f"{path}/cancel?limit=0")["counts"]["cancelled"] == count
    assert user.call("DELETE", path).status_code == 204
    user.cancel(source)


def costly_sweep(user, scale):
    path = sweep_submit(user, COSTLY_MODEL, scaled(100_000, scale), "seed")
    assert user.call("DELETE", path).status_code == 204


def sweep_as_csv(user, scale):
    count = scaled(10_000, scale)
    grid = {"kind": "reaction_diffusion", "shape": [30, 30], "t_end": 1, "dt": 1, "equations": {"u": "a"}}
    path = sweep_submit(user, grid, count, "parameters.a")
    rows = list(csv.DictReader(io.StringIO(user.call("GET", f"{path}.csv?wait=590").text)))
    assert [(row["parameters.a"], row["status"]) for row in rows] == [
        (str(k + 1), "succeeded") for k in range(count)
    ]


def large_pictures(user, scale):
    points, cells = square(30)
    mesh = {"points": user.upload(npy(points)), "cells": user.upload(npy(cells))}
    job = user.run(kind="mesh", mesh=mesh, weights="fem", fixed={"boundary": "y"})
    replies = at_once(user, scaled(24, scale), "GET", f"/v1/jobs/{job['id']}/outputs/values.png?size=4000")
    assert len({reply.content for reply in replies}) == 1
    shades = np.asarray(Image.open(io.BytesIO(replies[0].content)))
    assert shades.shape == (4000, 4000)
    assert np.abs(shades - np.linspace(254, 0, 4000, dtype=np.float32)[:, None]).max() < 0.51


def large_requests(user, scale):
    """8 MB of lists that are each short enough to be shown, and 6 MB in one list that is no array."""
    lists = {f"p{k}": [k % 10] * 1000 for k in range(4000)}
    model = {"kind": "reaction_diffusion", "shape": [1000], "t_end": 1, "equations": {"u": "p3999"}}
    times = {"snapshots": np.linspace(0.1, 0.9, 290_000).tolist(), "equations": {"u": "0"}}
    source = user.cancel(user.submit(**ENDLESS))
    never_run = {"initial": {"u": {"job": source["id"], "output": "x"}}, "shape": [1]}
    bodies = [
        json.dumps(model | fields, separators=(",", ":"))
        for fields in ({"parameters": lists}, times | never_run)
    ]
    count = scaled(13, scale)
    ids = [user.json("POST", "/v1/jobs?wait=590", 201, data=bodies[k % 2])["id"] for k in range(count)]
    jobs = user.json("GET", f"/v1/jobs?limit={count}")["jobs"][::-1]
    assert [job["id"] for job in jobs] == ids
    np.testing.assert_allclose(jobs[0]["outputs"]["u"]["values"], 9)
    assert jobs[1]["request"]["snapshots"] == times["snapshots"]


def bodies_of_empty_objects(user, scale):
    body = '{"kind": "linear", "matrix": [' + ",".join(["{}"] * 333_000) + "]}"
    for reply in at_once(user, scaled(40, scale), "POST", "/v1/jobs", data=body):
        assert (reply.status_code, reply.json()["field"]) == (422, "matrix")


def uploads(user, scale):
    content = np.random.default_rng(1).bytes(12 << 20)
    replies = at_once(user, scaled(40, scale), "POST", "/v1/datasets", data=content)
    assert len({reply.json()["id"] for reply in replies}) == 1
