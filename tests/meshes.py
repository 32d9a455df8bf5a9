"""Meshes for tests."""

import itertools

import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay


def square(side, seed=1):
    """A Delaunay mesh of the unit square, with jittered and shuffled nodes."""
    rng = np.random.default_rng(seed)
    points = np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * 2), axis=-1).reshape(-1, 2)
    inside = ((points > 0) & (points < 1)).all(1)
    points[inside] += rng.uniform(-0.3, 0.3, (inside.sum(), 2)) / (side - 1)
    points = rng.permutation(points)
    return points, Delaunay(points).simplices


def cube(side):
    """Six tetrahedra in each cell of a grid."""
    points = np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * 3, indexing="ij"), axis=-1).reshape(-1, 3)
    corners = np.arange(side**3).reshape((side,) * 3)[:-1, :-1, :-1].ravel()
    paths = [np.cumsum([0, *order]) for order in itertools.permutations([1, side, side * side])]
    return points, (corners[:, None, None] + np.array(paths)).reshape(-1, 4)


def adjacency(cells, nodes):
    pairs = np.concatenate([cells[:, pair] for pair in itertools.permutations(range(cells.shape[1]), 2)])
    graph = sp.csr_matrix((np.ones(len(pairs)), pairs.T), shape=(nodes, nodes))
    graph.data[:] = 1
    return graph


def swept(graph, values, sweeps, damping=1, fixed=()):
    counts = np.diff(graph.indptr)
    moves = counts > 0
    moves[list(fixed)] = False
    for _ in range(sweeps):
        values = np.where(moves, values + damping * (graph @ values / np.maximum(counts, 1) - values), values)
    return values
