"""Neighbour averaging: sweeps against NumPy, and the converged field."""

import numpy as np
import pytest
import scipy.sparse as sp

from grids import Run, assert_near, failure
from harness import eventually
from meshes import adjacency, square, swept
from systems import array_of, npy

LISTS = [[1, 2], [0], [], [0, 1, 2, 4], [3]]
VALUES = [1, 2, 4, 8, 16]
ONCE = [3, 1, 4, 5.75, 8]


def relax(daemon, **fields):
    return Run(daemon, "mesh", **fields)


def tables(daemon, graph):
    """As a Fortran program keeps them."""
    return {
        "neighbors": daemon.upload(npy(graph.indices + 1)),
        "neighbor_ends": daemon.upload(npy(graph.indptr[1:])),
        "index_base": 1,
    }


@pytest.mark.parametrize(
    "fields",
    [
        {"neighbors": LISTS},
        {"neighbors": [2, 3, 1, 1, 2, 3, 5, 4], "neighbor_ends": [2, 3, 3, 7, 8], "index_base": 1},
        {"neighbors": [1, 2, 0, 0, 1, 2, 4, 3], "neighbor_counts": [2, 1, 0, 4, 1]},
        {"neighbors": [1, 2, 0, 0, 1, 2, 4, 3], "neighbor_ends": [0, 2, 3, 3, 7, 8]},
        {"neighbors": [row + [-1] * (4 - len(row)) for row in LISTS]},
        {"neighbors": [row + [0] * (4 - len(row)) for row in LISTS], "neighbor_counts": [2, 1, 0, 4, 1]},
        {"neighbors": b"1 2\n0\n\n0 1 2 4\n3\n"},
        {"neighbors": b"1,0;2,0\n0\n;\n0,0;1,0;2,0;4,0\n3\n"},
        {"neighbors": b",a,b,c,d\n0,1,2,-1,-1\n1,0,-1,-1,-1\n2,-1,-1,-1,-1\n3,0,1,2,4\n4,3,-1,-1,-1\n"},
        {
            "neighbors": "\ufeffNeighbours of each node\r\n".encode()
            + b"2,3,,\r\n1,,,\r\n,,,\r\n1,2,3,5\r\n# last\r\n4,,,\r\n\r\n",
            "index_base": 1,
        },
        {
            "neighbors": b"  2  3  1\n  1  2  3\n  5  4\n",
            "neighbor_ends": b"2\n3\n3\n7\n8\n",
            "index_base": 1,
        },
    ],
)
def test_every_form_of_the_lists(daemon, fields):
    fields = {
        key: daemon.upload(value) if isinstance(value, bytes) else value for key, value in fields.items()
    }
    run = relax(daemon, **fields, values=VALUES, sweeps=1)
    assert run["values"].tolist() == ONCE
    assert (run.result["iterations"], run.result["max_change"]) == (1, 8)


def test_blank_lines_between_rows_are_not_nodes(daemon):
    neighbors = daemon.upload(b"1\n\n0 2\n\n1\n\n")
    assert relax(daemon, neighbors=neighbors, values=[1, 2, 5], sweeps=1)["values"].tolist() == [2, 3, 2]
    assert "blank" in failure(daemon, "mesh", neighbors=neighbors, sweeps=1)["detail"]


@pytest.mark.parametrize(("side", "sweeps"), [(5, 0), (5, 1001), (40, 7), (260, 150)])
@pytest.mark.parametrize(
    ("precision", "damping", "tolerance"),
    [("float64", 1, 1e-13), ("float64", 0.7, 1e-13), ("float32", 1, 1e-5)],
)
def test_sweeps_match_numpy(daemon, side, sweeps, precision, damping, tolerance):
    points, cells = square(side)
    graph, start = adjacency(cells, len(points)), np.random.default_rng(1).random(len(points))
    fixed = np.flatnonzero(points[:, 0] == 0)
    fields = {
        "values": daemon.upload(npy(start)),
        "sweeps": sweeps,
        "precision": precision,
        "damping": damping,
    }
    start[fixed] = points[fixed, 1]
    expected = swept(graph, start, sweeps, damping, fixed)
    run = relax(daemon, **tables(daemon, graph), **fields, fixed={"nodes": fixed + 1, "values": start[fixed]})
    assert run["values"].dtype == precision
    assert_near(run["values"], expected, tolerance)
    mesh = {"points": daemon.upload(npy(points)), "cells": daemon.upload(npy(cells))}
    assert_near(
        relax(daemon, mesh=mesh, **fields, fixed={"nodes": fixed, "values": "y"})["values"],
        expected,
        tolerance,
    )


@pytest.mark.sanitized
def test_a_node_with_a_million_neighbours(daemon):
    rng, n = np.random.default_rng(2), 1000001
    counts = np.ones(n, int)
    counts[[5, 9, 77, 78, 79]] = n - 1, 1025, 97, 96, 0
    graph = sp.csr_matrix(
        (
            np.ones(counts.sum()),
            rng.choice([5, 9, 77, *range(2000)], counts.sum()),
            np.r_[0, counts.cumsum()],
        ),
        shape=(n, n),
    )
    start = rng.random(n)
    run = relax(
        daemon,
        **tables(daemon, graph),
        values=daemon.upload(npy(start)),
        sweeps=5,
        damping=0.5,
        fixed={"nodes": [10], "values": start[9]},
    )
    assert_near(run["values"], swept(graph, start, 5, 0.5, [9]), 1e-12)


def test_the_converged_field(daemon):
    points, cells = square(150)
    graph, fixed = adjacency(cells, len(points)), np.flatnonzero((points[:, 0] == 0) | (points[:, 0] == 1))
    run = relax(
        daemon,
        **tables(daemon, graph),
        fixed={"nodes": fixed + 1, "values": points[fixed, 0]},
        tolerance=1e-11,
    )
    assert_near(swept(graph, run["values"], 1, 1, fixed), run["values"], 1e-10)
    assert_near(run["values"], points[:, 0], 0.02)
    assert run.result["iterations"] < 1000
    history = run["residual_history"]
    assert len(history) == run.result["iterations"] + 1
    assert history[0] == pytest.approx(1)  # the solver starts from 0
    assert history[-1] == run.result["residual"] <= 1e-11


def test_the_history_of_nothing_to_solve_and_of_sweeps(daemon):
    fields = {"kind": "mesh", "neighbors": [[1], [0]], "fixed": {"nodes": [0, 1], "values": 2}}
    assert daemon.run(**fields)["outputs"]["residual_history"]["values"] == [0]
    assert list(daemon.run(**fields, sweeps=1)["outputs"]) == ["values"]


@pytest.mark.sanitized
def test_a_part_with_no_fixed_node_takes_the_limit_of_its_sweeps(daemon):
    lists = [[1], [0, 2], [1], [4], [3, 5, 6], [4], [4], []]
    fields = {
        "neighbors": lists,
        "values": [0, 0, 0, 1, 2, 3, 8, 7],
        "fixed": {"nodes": [0, 2], "values": [1, 3]},
    }
    run = relax(daemon, **fields)
    assert_near(run["values"], [1, 2, 3, 3, 3, 3, 3, 7], 1e-12)
    assert_near(run["values"], relax(daemon, **fields, sweeps=300, damping=0.5)["values"], 1e-12)
    assert "1 part" in run.result["notes"][0]


@pytest.mark.sanitized
def test_lists_that_go_one_way(daemon):
    fixed = {"nodes": [0, 3], "values": [0, 6]}
    assert_near(
        relax(daemon, neighbors=[[], [0, 2], [3, 3, 1], []], fixed=fixed)["values"], [0, 2.4, 4.8, 6], 1e-8
    )
    # Nodes 4 and 5 are listed by a held node, and list only each other.
    assert (
        "node 4"
        in failure(daemon, "mesh", neighbors=[[], [0, 2], [3, 4], [], [5], [4]], fixed=fixed)["detail"]
    )


def test_sweeps_resume_after_a_crash(start):
    daemon = start()
    n, sweeps = 1009, 400001 if daemon.device == "cpu" else 1500001
    job = daemon.submit(
        kind="mesh", neighbors=[[(i + 1) % n] for i in range(n)], values=list(range(n)), sweeps=sweeps
    )
    eventually(lambda: daemon.job(job)["progress"].get("iterations"))
    assert sorted(array_of(daemon, job, "values", "?partial=1")) == list(range(n))
    assert daemon.job(job)["status"] == "running"
    daemon.kill()
    daemon.start()
    assert np.array_equal(array_of(daemon, daemon.job(job, wait=100), "values"), (np.arange(n) + sweeps) % n)


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"neighbors": [[1, 2], [3], [1]]}, "neighbors", ["[2]", "index_base"]),
        ({"neighbors": [[1], [0]], "index_base": 1}, "neighbors", ["index_base"]),
        ({"neighbors": [[1], [0.5]]}, "neighbors", ["0.5"]),
        ({"neighbors": [1, 0]}, "neighbors", ["neighbor_counts"]),
        ({"neighbors": [1, 0], "neighbor_counts": [1, 2]}, "neighbor_counts", ["3", "2"]),
        ({"neighbors": [1, 0], "neighbor_ends": [2, 1]}, "neighbor_ends", ["[1]", "never fall"]),
        ({"neighbors": LISTS, "neighbor_ends": [1]}, "neighbor_ends", ["flat"]),
        ({"neighbors": b"1 2\n0 x\n0\n"}, "neighbors", ["line 2"]),
        ({"neighbors": b"1 nan\n0\n"}, "neighbors", ["line 1"]),
        ({"neighbors": [1, 0], "neighbor_ends": [0, 1, 2]}, "neighbor_ends", ["indptr"]),
        ({"neighbors": [[1, 2], [0, 2], [0, 1]], "neighbor_counts": [1, 2, 3]}, "neighbors", ["count is 3"]),
        ({"neighbors": LISTS, "values": 1e50, "precision": "float32"}, "precision", ["float32"]),
        ({"neighbors": LISTS, "values": [1, 2]}, "values", ["5 nodes"]),
        ({"neighbors": LISTS, "values": [1, 2, 3, "NaN", 5]}, "values", ["[3]"]),
        ({"neighbors": LISTS, "fixed": {"nodes": [5], "values": 1}}, "fixed.nodes", ["0 to 4"]),
        ({"neighbors": LISTS, "fixed": {"nodes": [1, 1], "values": [1, 2]}}, "fixed.nodes", ["twice"]),
        ({"neighbors": LISTS, "fixed": {"nodes": [1]}}, "fixed.values", ["required"]),
        ({"neighbors": LISTS, "fixed": {"boundary": 1}}, "fixed", ["groups"]),
        ({"neighbors": LISTS, "tolerance": 1e-6}, "tolerance", ["one of them"]),
        ({"neighbors": LISTS, "weights": "fem"}, "weights", ["mesh"]),
        ({"neighbors": LISTS, "source": 1}, "source", ["fem"]),
        ({}, "mesh", ["neighbors"]),
    ],
)
def test_mistakes_are_named(daemon, fields, field, words):
    fields = {
        key: daemon.upload(value) if isinstance(value, bytes) else value for key, value in fields.items()
    }
    error = failure(daemon, "mesh", sweeps=1, **fields)
    assert error["field"] == field
    assert all(word in error["detail"] for word in words), error["detail"]


def test_empty_lists_hold_their_neighbours(daemon):
    assert_near(
        relax(daemon, neighbors=[[], [0, 2], [1, 3], []], values=[0, 5, 5, 9])["values"], [0, 3, 6, 9], 1e-8
    )


def test_a_hub_converges(daemon):
    n = 200000
    star = sp.csr_matrix((np.ones(2 * n - 2), np.r_[1:n, np.zeros(n - 1, int)], np.r_[0, n - 1 : 2 * n - 1]))
    mask = daemon.upload(npy(np.isin(np.arange(n), [1, 2])))
    assert_near(
        relax(daemon, **tables(daemon, star), fixed={"nodes": mask, "values": [0, 1]})["values"][3:],
        0.5,
        1e-6,
    )


def test_a_sweep_over_the_lists(daemon):
    batch = daemon.run(
        kind="mesh",
        neighbors=LISTS,
        values=VALUES,
        sweeps=1,
        sweep=[{}, {"neighbors": [[1], [], [], [], [0]]}, {"damping": 1}],
    )
    assert [job["outputs"]["values"]["values"] for job in batch["jobs"]] == [ONCE, [2, 2, 4, 8, 1], ONCE]
