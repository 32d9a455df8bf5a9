"""A matrix that is used again stays on the device, until the room is needed or it has been idle."""

import numpy as np
import scipy.sparse as sp

from harness import eventually
from systems import answer, mtx, poisson


def cached_bytes(daemon):
    return daemon.json("GET", "/v1/devices")["devices"][0]["cached_bytes"]


def banded(n):
    return {"matrix": {"generate": "banded", "n": n}}


def test_a_cached_matrix_gives_the_same_bits_and_expires(start):
    daemon = start("--idle-s", "2")
    matrix = daemon.upload(mtx(poisson(200, 200) + sp.eye(40_000)))
    first, second = daemon.run(matrix=matrix), daemon.run(matrix=matrix)
    assert (first["result"]["cached"], second["result"]["cached"]) == (False, True)
    assert np.array_equal(answer(daemon, first), answer(daemon, second))
    eventually(lambda: cached_bytes(daemon) == 0)
    assert not daemon.run(matrix=matrix)["result"]["cached"]


def test_a_sweep_builds_its_matrix_once(daemon):
    batch = daemon.run(**banded(123_456), sweep={"rhs": list(range(1, 21))})
    assert sorted(job["result"]["cached"] for job in batch["jobs"]) == [False] + [True] * 19


def test_the_oldest_matrix_makes_room_for_a_job(start):
    daemon = start("--device-memory-mib", "48")
    sizes = range(100_000, 100_008)
    for n in sizes:
        assert daemon.run(**banded(n))["status"] == "succeeded"
    assert 0 < cached_bytes(daemon) < 48 << 20
    assert [daemon.run(**banded(n))["result"]["cached"] for n in (sizes[-1], sizes[0])] == [True, False]


def test_many_small_matrices_do_not_evict_a_large_one(start):
    daemon = start()
    daemon.run(**banded(100_000))
    assert daemon.run(sweep={"matrix": [[[k]] for k in range(1, 400)]})["status"] == "succeeded"
    assert daemon.run(**banded(100_000))["result"]["cached"]
    assert not daemon.run(matrix=[[1]])["result"]["cached"]
