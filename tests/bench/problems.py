"""A problem of each kind at any scale, which nothing was tuned to, and the files that users make of it."""

import gzip
import json
from dataclasses import dataclass, field

import meshio
import numpy as np
import scipy.io
import scipy.sparse as sp
from common import systems

SCALES = {"small": 0.003, "usual": 1, "tenfold": 10}


@dataclass
class Problem:
    settings: dict
    arrays: dict  # by dotted name
    output: str
    formats: tuple
    ways: tuple  # in, beside those that every problem has
    endless: dict = field(default_factory=dict)  # settings that make it last


def sides(scale, *usual):
    return [max(3, round(side * scale ** (1 / len(usual)))) for side in usual]


def linear(scale, rng):
    a = systems.diffusion(rng.lognormal(0, 0.7, sides(scale, 97, 61, 47)))
    arrays = {"matrix": a, "rhs": rng.standard_normal(a.shape[0])}
    endless = {"preconditioner": "none", "tolerance": 0, "method": "gmres", "max_iterations": 10**8}
    return Problem({}, arrays, "x", ("npy", "json", "csv"), (".mtx", ".mtx.gz", ".npz, compressed"), endless)


def mesh(scale, rng):
    rows, columns = sides(scale, 530, 370)
    points = np.indices((rows, columns)).reshape(2, -1).T + rng.uniform(-0.2, 0.2, (rows * columns, 2))
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    cells = np.r_[corner + np.array([0, columns, 1]), corner + np.array([1, columns, columns + 1])]
    order = rng.permutation(len(points))
    arrays = {"mesh.points": points[order], "mesh.cells": np.argsort(order)[cells].astype(np.int32)}
    settings = {"weights": "fem", "source": 1, "fixed": {"boundary": 0}}
    return Problem(
        settings, arrays, "values", ("npy", "csv", "png", "vtu"), (".msh", ".msh, binary"), {"sweeps": 10**9}
    )


def reduce(scale, rng):
    return Problem(
        {"axis": 0}, {"array": rng.standard_normal(sides(scale, 1900, 700))}, "std", ("npy", "json"), ("CSV",)
    )


def reaction_diffusion(scale, rng):
    shape = sides(scale, 700, 450)
    settings = {
        "shape": shape,
        "equations": {"u": "0.7*laplace(u) + u*(1 - u)*(u - 0.3)"},
        "boundary": "no_flux",
        "t_end": 20,
    }
    endless = {"t_end": 1e7, "stepper": "rk4", "dt": 0.1}
    return Problem(
        settings, {"initial.u": rng.random(shape)}, "u", ("npy", "json", "csv", "png"), ("CSV",), endless
    )


def vegetation(scale, rng):
    shape = sides(scale, 230, 170)
    arrays = {"initial.nutrient": 4 + rng.random(shape)}
    return Problem(
        {"shape": shape, "species": 3, "t_end": 5},
        arrays,
        "total_biomass",
        ("npy", "png"),
        ("CSV",),
        {"t_end": 1e7},
    )


def eliashberg(scale, rng):
    energy = np.linspace(0.1, 37, max(40, round(3000 * scale)))
    a2f = np.exp(-(((energy - 21) / 5) ** 2)) * rng.uniform(0.9, 1.1, len(energy))
    settings = {
        "mode": "gap",
        "a2f_unit": "meV",
        "temperature_k": np.linspace(1, 9, max(1, round(8 * scale))).tolist(),
    }
    endless = {"temperature_k": np.linspace(0.02, 0.1, 1000).tolist()}
    return Problem(settings, {"a2f": np.c_[energy, a2f]}, "delta", ("npy", "csv"), ("CSV",), endless)


KINDS = {make.__name__: make for make in (linear, mesh, reduce, reaction_diffusion, vegetation, eliashberg)}


def make(kind, size, seed=1):
    return KINDS[kind](SCALES[size], np.random.default_rng(seed))


def nested(fields):
    request = {}
    for name, value in fields.items():
        first, _, member = name.partition(".")
        request[first] = request.get(first, {}) | {member: value} if member else value
    return request


def listed(array):
    return (
        {name: getattr(array, name).tolist() for name in ("indptr", "indices", "data")}
        if sp.issparse(array)
        else array.tolist()
    )


def text(array):
    """As numpy.savetxt would write it, but in a fraction of the time."""
    return "\n".join(",".join(map(repr, line)) for line in array.reshape(len(array), -1).tolist()).encode()


def gmsh(problem, path, is_binary):
    points, cells = problem.arrays.values()
    meshio.write(
        path,
        meshio.Mesh(np.c_[points, np.zeros(len(points))], [("triangle", cells)]),
        "gmsh",
        binary=is_binary,
    )


def write(kind, size, way, folder):
    """Gives each form part's file. The same problem always has the same names, and is written once."""
    # The client's run has other numbers, or it would find the matrix of curl's on the device.
    problem = make(kind, size, 2 if way == "CLI" else 1)
    stem = folder / f"{kind}-{size}-{''.join(filter(str.isalpha, way))}"
    names = ["job"] if way == "JSON" else ["mesh"] if way.startswith(".msh") else list(problem.arrays)
    paths = {name: stem.with_name(f"{stem.name}-{name}") for name in names}
    if way.startswith(".mtx"):  # by which SciPy knows it
        paths["matrix"] = stem.with_suffix(way)
    if all(path.exists() for path in paths.values()):
        return paths
    if way == "JSON":
        arrays = {name: listed(array) for name, array in problem.arrays.items()}
        paths["job"].write_text(json.dumps({"kind": kind} | problem.settings | nested(arrays)))
    elif way.startswith(".msh"):
        gmsh(problem, paths["mesh"], "binary" in way)
    for name, array in problem.arrays.items() if set(names) == set(problem.arrays) else ():
        if not sp.issparse(array):
            content = text(array) if way == "CSV" else systems.npy(array)
        elif way.startswith(".mtx"):
            content = systems.mtx(array, symmetry="symmetric")
        else:
            content = systems.npz(array, "compressed" in way)
        paths[name].write_bytes(
            gzip.compress(content, 1) if way.endswith(".gz") and sp.issparse(array) else content
        )
    return paths


# Each reads the first file of its way.
PEERS = {
    "JSON": lambda path: json.loads(path.read_bytes()),
    ".mtx": lambda path: scipy.io.mmread(path, spmatrix=False),
    ".mtx.gz": lambda path: scipy.io.mmread(path, spmatrix=False),
    ".npz, compressed": sp.load_npz,
    ".msh": lambda path: meshio.read(path, "gmsh"),
    ".msh, binary": lambda path: meshio.read(path, "gmsh"),
    "CSV": lambda path: np.loadtxt(path, delimiter=","),
}
