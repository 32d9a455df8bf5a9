"""Periodic sides, parts that touch, repeated facets, and parts that nothing holds."""

import struct

import numpy as np
import pytest

from grids import Run, assert_near, failure
from meshes import cube, square
from systems import npy

FORMATS = [(version, binary) for version in ("2.2", "4.1") for binary in (False, True)]
TYPES = {2: 1, 3: 2, 4: 4}  # Gmsh's, by the number of corners


def msh(points, groups, links=(), version="4.1", binary=False):
    """A Gmsh file. `groups` has a name and simplices for each entity, and `links` arrays of (node, master).

    Nodes are numbered 10, 20 and so on. An entity's tag and its group's are its place in the list, from 1.
    """
    legacy, size = version == "2.2", "i" if version == "2.2" else "Q"

    def line(*numbers):
        return " ".join(map(str, numbers)).encode() + b"\n"

    def record(layout, *numbers):
        return struct.pack("<" + layout, *numbers) if binary else line(*numbers)

    def section(name, *parts):
        return b"$%s\n%s\n$End%s\n" % (name, b"".join(parts).removesuffix(b"" if binary else b"\n"), name)

    points = np.pad(points, [(0, 0), (0, 3 - points.shape[1])]).tolist()
    numbers = range(10, 10 * len(points) + 1, 10)
    entities = [
        (len(rows[0]) - 1, k + 1, name, 10 * np.array(rows) + 10) for k, (name, rows) in enumerate(groups)
    ]
    total, links = sum(len(rows) for *_, rows in entities), [10 * np.array(link) + 10 for link in links]
    text = section(b"MeshFormat", line(version, int(binary), 8), record("i", 1) if binary else b"")
    text += section(
        b"PhysicalNames", line(len(groups)), *(line(d, k, f'"{name}"') for d, k, name, _ in entities)
    )
    if legacy:
        nodes = [line(len(points)), *(record("i3d", n, *at) for n, at in zip(numbers, points, strict=True))]
        elements, periodic = [line(total)], [line(len(links))]
        for d, k, _, rows in entities:
            elements += [record("3i", TYPES[d + 1], len(rows), 2)] * binary
            before = [1] if binary else [1, TYPES[d + 1], 2]
            elements += [record(f"{d + 4}i", *before, k, k, *row) for row in rows]
        for link in links:
            periodic += [line(1, 2, 1), line("Affine", *np.eye(4).flat), line(len(link))]
            periodic += [line(*pair) for pair in link]
    else:
        counts = np.bincount([d for d, *_ in entities], minlength=4)
        boxes = [record("i6dQiQ", k, *[0] * 6, 1, k, 0) for _, k, *_ in sorted(entities)]
        text += section(b"Entities", record("4Q", *counts), *boxes)
        nodes = [record("4Q", 1, len(points), 10, numbers[-1]), record("3iQ", 2, 1, 0, len(points))]
        nodes += [record(size, n) for n in numbers] + [record("3d", *at) for at in points]
        elements, periodic = [record("4Q", len(entities), total, 1, total)], [record("Q", len(links))]
        for d, k, _, rows in entities:
            elements += [record("3iQ", d, k, TYPES[d + 1], len(rows))]
            elements += [record(f"{d + 2}Q", 1, *row) for row in rows]
        for link in links:
            periodic += [record("3iQ16dQ", 1, 2, 1, 16, *np.eye(4).flat, len(link))]
            periodic += [record("2Q", *pair) for pair in link]
    text += section(b"Nodes", *nodes) + section(b"Elements", *elements)
    return text + (section(b"Periodic", *periodic) if links else b"")


def sheet(nx, ny):
    """The unit square in nx by ny pairs of triangles, and its nodes by their x and y."""
    points = np.stack(np.meshgrid(np.linspace(0, 1, nx + 1), np.linspace(0, 1, ny + 1), indexing="ij"), -1)
    at = np.arange((nx + 1) * (ny + 1)).reshape(nx + 1, ny + 1)
    triangles = [[at[:-1, :-1], at[1:, :-1], at[1:, 1:]], [at[:-1, :-1], at[1:, 1:], at[:-1, 1:]]]
    return points.reshape(-1, 2), np.concatenate([np.stack(t, -1).reshape(-1, 3) for t in triangles]), at


def edges(nodes):
    return np.c_[nodes[:-1], nodes[1:]]


def periodic_sheet(nx, ny, axes="x", **options):
    points, cells, at = sheet(nx, ny)
    sides = {"left": at[0], "right": at[-1], "bottom": at[:, 0], "top": at[:, -1]}
    groups = [*((name, edges(nodes)) for name, nodes in sides.items()), ("all", cells)]
    links = {"x": np.c_[at[-1], at[0]], "y": np.c_[at[:, -1], at[:, 0]]}
    return msh(points, groups, [links[axis] for axis in axes], **options)


def arrays(daemon, points, cells):
    return {"points": daemon.upload(npy(points)), "cells": daemon.upload(npy(cells))}


def together(*parts):
    offsets = np.cumsum([0, *(len(points) for points, _ in parts)])
    return np.concatenate([p for p, _ in parts]), np.concatenate(
        [c + offsets[k] for k, (_, c) in enumerate(parts)]
    )


def moved(mesh, scale=1, shift=0):
    return mesh[0] * scale + shift, mesh[1]


def test_a_mesh_is_solved_with_finite_elements_unless_it_is_swept(daemon):
    """Uniform weights do not hold a linear field on an irregular mesh."""
    points, cells = square(9)
    fields = {"mesh": arrays(daemon, points, cells), "fixed": {"boundary": "x"}}
    assert_near(Run(daemon, "mesh", **fields)["values"], points[:, 0], 1e-7)
    plain = Run(daemon, "mesh", **fields, weights="uniform")["values"]
    assert abs(plain - points[:, 0]).max() > 0.01
    assert_near(Run(daemon, "mesh", **fields, sweeps=1000)["values"], plain, 1e-6)


# ---- Periodic sides.


@pytest.mark.parametrize(("version", "binary"), FORMATS)
def test_periodic_sides_are_tied_and_are_no_boundary(daemon, version, binary):
    mesh = daemon.upload(periodic_sheet(32, 32, version=version, binary=binary))
    fields = {"mesh": mesh, "source": "5*pi^2*sin(2*pi*x + 1)*sin(pi*y)", "fixed": {"boundary": 0}}
    run = Run(daemon, "mesh", **fields)
    x, y = run["points"].T
    assert_near(run["values"], np.sin(2 * np.pi * x + 1) * np.sin(np.pi * y), 5e-3)
    assert np.array_equal(run["values"][x == 0], run["values"][x == 1])
    assert "ties 33 nodes" in run.result["notes"][0]
    assert not Run(daemon, "mesh", **fields, periodic=False)["values"][x == 0].any()


@pytest.mark.sanitized
def test_sweeps_go_round_a_periodic_mesh(daemon):
    start = np.random.default_rng(1).random((8, 7))
    run = Run(daemon, "mesh", mesh=daemon.upload(periodic_sheet(7, 6, "xy")), values=start.ravel(), sweeps=5)
    u = start[:-1, :-1]
    for _ in range(5):
        u = sum(np.roll(u, s * np.array(by), (0, 1)) for by in [(1, 0), (0, 1), (1, 1)] for s in (1, -1)) / 6
    assert_near(run["values"], np.pad(u, (0, 1), "wrap").ravel(), 1e-14)


@pytest.mark.sanitized
@pytest.mark.parametrize("weights", ["uniform", "fem"])
def test_periodic_sweeps_end_at_the_converged_field(daemon, weights):
    """A shift along x by one cell shifts the answer, so the seam is like any other place."""
    fields = {"mesh": daemon.upload(periodic_sheet(8, 4)), "weights": weights}
    solved = Run(daemon, "mesh", **fields, fixed={"boundary": "y*sin(2*pi*x)"})["values"].reshape(9, 5)
    swept = Run(daemon, "mesh", **fields, fixed={"boundary": "y*sin(2*pi*(x + 1/8))"}, sweeps=1000)["values"]
    assert_near(swept.reshape(9, 5)[:-1], solved[1:], 1e-7)


@pytest.mark.parametrize("across", [1, 2, 3])
def test_a_thin_periodic_strip_keeps_its_ends(daemon, across):
    run = Run(daemon, "mesh", mesh=daemon.upload(periodic_sheet(across, 8)), source=2, fixed={"boundary": 0})
    y = run["points"][:, 1]
    assert_near(run["values"], y * (1 - y), 1e-8)


def test_fixed_values_on_periodic_sides(daemon):
    mesh = daemon.upload(periodic_sheet(8, 8, "xy"))
    run = Run(daemon, "mesh", mesh=mesh, source=2, fixed={"right": 3})
    x = run["points"][:, 0]
    assert_near(run["values"], 3 + x * (1 - x), 1e-8)
    assert_near(Run(daemon, "mesh", mesh=mesh, fixed={"left": 0, "right": 2})["values"], 2 * x, 1e-7)
    for condition in {"fixed": {"boundary": 0}}, {"flux": {"right": 1}}, {"convection": {"top": [1, 0]}}:
        assert '"periodic": false' in failure(daemon, "mesh", mesh=mesh, **condition)["detail"]


@pytest.mark.parametrize("name", ["gmsh-3d-ascii-64.msh", "gmsh-3d-binary-64.msh"])
def test_a_periodic_cube_agrees_with_scikit_fem(daemon, data, name):
    fem = pytest.importorskip("skfem")
    from skfem.models import laplace

    source = "exp(3*x) + y"
    run = Run(daemon, "mesh", mesh=daemon.upload((data / "meshes" / name).read_bytes()), source=source,
              fixed={"boundary": 0})  # fmt: skip
    points, cells = run["points"], run["cells"]
    basis = fem.Basis(fem.MeshTet(points.T.copy(), cells.T.copy()), fem.ElementTetP1())
    centres = points[cells].mean(1)
    load = fem.LinearForm(lambda v, _: (np.exp(3 * centres[:, :1]) + centres[:, 1:2]) * v).assemble(basis)
    # The cube is periodic along x.
    places, unknown = np.unique(np.c_[points[:, 0] % 1, points[:, 1:]].round(8), axis=0, return_inverse=True)
    tie = np.eye(len(places))[unknown.ravel()][:, ((places[:, 1:] > 0) & (places[:, 1:] < 1)).all(1)]
    expected = tie @ np.linalg.solve(tie.T @ laplace.assemble(basis) @ tie, tie.T @ load)
    assert_near(run["values"], expected, 1e-7)


def test_a_square_that_is_periodic_both_ways(daemon, data):
    """Its file ties the corners apart from the sides, and gives no transformations."""
    mesh = daemon.upload((data / "meshes-other" / "square_periodic.msh").read_bytes())
    run = Run(daemon, "mesh", mesh=mesh, source="(pi/5)^2*(sin(pi*x/5) + sin(pi*y/5))")
    assert_near(run["values"], np.sin(np.pi / 5 * run["points"]).sum(1), 0.15)


# ---- Parts that touch.


def ring(turn):
    points, cells, _ = sheet(3, 24)
    return (1 + points[:, :1]) * np.c_[np.cos(turn * points[:, 1]), np.sin(turn * points[:, 1])], cells


def tilted(mesh, angle):
    """Turned about the y axis."""
    x, y = mesh[0].T
    return np.c_[x * np.cos(angle), y, x * np.sin(angle)], mesh[1]


TOUCHING = {
    "squares": lambda: together(square(5), moved(square(5), shift=[1, 0])),
    "squares far away, in float32": lambda: moved(
        together(square(5), moved(square(5), shift=[1, 0])), 0.3, np.float32(5e6)
    ),
    "hanging nodes": lambda: together(square(4), moved(square(9), shift=[1, 0])),
    "cubes": lambda: together(cube(3), moved(cube(3), shift=[0, 0, 1])),
    "a chip on a board": lambda: together(cube(3), moved(cube(3), 1e-3, [0.31, 0.43, 1])),
    "an inclusion with no hole": lambda: together(square(20), moved(square(4), 0.2, 0.4)),
    "a ring with a seam": lambda: ring(2 * np.pi),
    "a fold": lambda: together(tilted(square(5), 0.2), tilted(square(5), 1)),
    "loose triangles": lambda: (square(4)[0][square(4)[1]].reshape(-1, 2), np.arange(54).reshape(-1, 3)),
    "a cell twice": lambda: (cube(4)[0], cube(4)[1][[*range(162), 80]]),
}
APART = {
    "a narrow gap": lambda: together(square(5), moved(square(5), shift=[1.001, 0])),
    "a corner": lambda: together(square(5), moved(square(5), shift=1)),
    "a slit ring": lambda: ring(6.28),
    "a film": lambda: moved(cube(5), [1, 1, 1e-6]),
    "sheets above each other": lambda: together(
        tilted(square(5), 0), moved(tilted(square(5), 0), 1, [0, 0, 1e-4])
    ),
    "cells graded over nine decades": lambda: (10 ** (9 * sheet(30, 30)[0]), sheet(30, 30)[1]),
}


@pytest.mark.sanitized
@pytest.mark.parametrize("name", TOUCHING)
def test_parts_that_touch_without_sharing_nodes_are_refused(daemon, name):
    fields = {"mesh": arrays(daemon, *TOUCHING[name]()), "sweeps": 1}
    error = failure(daemon, "mesh", **fields)
    assert error["field"] == "mesh"
    assert "allow_touching" in error["detail"]
    assert Run(daemon, "mesh", **fields, allow_touching=True).result["max"] == 0


@pytest.mark.parametrize("name", APART)
def test_parts_that_are_only_close_are_accepted(daemon, name):
    run = Run(daemon, "mesh", mesh=arrays(daemon, *APART[name]()), fixed={"boundary": 2})
    assert_near(run["values"], 2, 1e-12)


def test_the_place_and_the_cure_of_a_seam(daemon):
    points, cells = together(sheet(1, 1)[:2], moved(sheet(1, 1)[:2], shift=[1, 0]))
    fields = {
        "mesh": daemon.upload(msh(points, [("all", cells)])),
        "fixed": {"nodes": [0, 7], "values": [1, 5]},
    }
    detail = failure(daemon, "mesh", **fields)["detail"]
    assert "(1, 0.5, 0)" in detail
    assert "BooleanFragments" in detail
    assert_near(Run(daemon, "mesh", **fields, allow_touching=True)["values"], [1] * 4 + [5] * 4, 1e-7)


# ---- Repeats.


@pytest.mark.parametrize(("version", "binary"), FORMATS)
def test_a_facet_counts_once_however_often_its_group_names_it(daemon, version, binary):
    """The first two groups of that name each have one edge twice, and the third has it again, reversed."""
    points, cells, at = sheet(4, 4)
    right = edges(at[-1])
    groups = [("right", right[[0, 1, 1]]), ("right", right[[2, 3, 3]]), ("right", right[:2, ::-1])]
    groups += [("left", edges(at[0])), ("all", cells)]
    if version == "2.2":
        groups[-1] = ("all", np.r_[cells, cells[:9, ::-1]])
    mesh = daemon.upload(msh(points, groups, version=version, binary=binary))
    run = Run(daemon, "mesh", mesh=mesh, fixed={"left": 0}, flux={"right": 3})
    assert_near(run["values"], 3 * points[:, 0], 1e-7)
    run = Run(daemon, "mesh", mesh=mesh, fixed={"left": 0}, convection={"right": [1, 8]})
    assert_near(run["values"], 4 * points[:, 0], 1e-7)


# ---- Only sources and fluxes.


def test_heat_that_passes_through_has_a_mean_of_zero(daemon):
    fields = {"mesh": daemon.upload(periodic_sheet(10, 10, "")), "conductivity": 2, "values": 300}
    run = Run(daemon, "mesh", **fields, flux={"left": 6, "right": -6})
    assert_near(run["values"], 1.5 - 3 * run["points"][:, 0], 1e-7)
    assert run.result["max_change"] == pytest.approx(301.5)
    error = failure(daemon, "mesh", **fields, flux={"left": 6, "right": -5.99})
    assert error["field"] == "flux"
    assert "an imbalance of 0.01." in error["detail"]
    assert "an imbalance of -2." in failure(daemon, "mesh", **fields, source=-2)["detail"]


@pytest.mark.parametrize(("build", "side"), [(square, 30), (cube, 8)])
def test_only_fluxes_agree_with_scikit_fem(daemon, build, side):
    """The source at the cells' centres adds up to 1 only within the mesh's error."""
    fem = pytest.importorskip("skfem")
    from skfem.models import laplace, unit_load

    points, cells = build(side)
    mesh = (fem.MeshTri, fem.MeshTet)[build is cube](points.T.copy(), cells.T.copy())
    basis, outflow = fem.Basis(mesh, mesh.elem()), 1 / (2 * points.shape[1])
    load = fem.LinearForm(lambda v, _: 3 * points[cells].mean(1)[:, :1] ** 2 * v).assemble(basis)
    load -= outflow * unit_load.assemble(basis.boundary())
    volumes = unit_load.assemble(basis)
    bordered = np.block([[laplace.assemble(basis).toarray(), volumes[:, None]], [volumes, 0]])
    run = Run(daemon, "mesh", mesh=arrays(daemon, points, cells), source="3*x^2", flux={"boundary": -outflow})
    assert_near(run["values"], np.linalg.solve(bordered, np.r_[load, 0])[:-1], 1e-7)


def test_each_part_balances_by_itself(daemon):
    part = sheet(24, 24)[:2]
    points, cells = together(part, moved(part, shift=[2, 0]), moved(part, shift=[4, 0]))
    x = points[:, 0]
    fields = {
        "mesh": arrays(daemon, points, cells),
        "fixed": {"nodes": np.flatnonzero(x == 0), "values": 301},
    }
    run = Run(daemon, "mesh", **fields, source="pi^2*cos(pi*x)")
    assert_near(run["values"], np.cos(np.pi * x) + 300 * (x <= 1), 0.01)
    assert "2 parts" in run.result["notes"][0]
    assert "imbalance" in failure(daemon, "mesh", **fields, source="where(x < 3.5, 1, -1)")["detail"]
    assert "nothing determines" in failure(daemon, "mesh", **fields)["detail"]


@pytest.mark.parametrize(
    "ends",
    [{"fixed": {"bottom": 300, "top": 301}}, {"flux": {"bottom": -1, "top": 1}}],
    ids=["fixed", "flux"],
)
def test_layers_of_high_contrast_are_right_or_refused(daemon, ends):
    """The middle is held only through two poor conductors, so a wrong level there leaves a tiny residual."""
    fields = {"mesh": daemon.upload(periodic_sheet(20, 20)), **ends}
    layers = "where(abs(abs(y - 0.5) - 0.2) < 0.1, {}, 1)"
    run = Run(daemon, "mesh", **fields, conductivity=layers.format(1e-10))
    resistance = np.cumsum([0, 0.2, 2e9, 0.2, 2e9, 0.2])
    below = np.interp(run["points"][:, 1], np.linspace(0, 1, 6), resistance)
    exact = 300 + below / resistance[-1] if "fixed" in ends else below - resistance[-1] / 2
    assert abs(run["values"] - exact).max() / np.ptp(exact) <= run.result["error_estimate"] < 1e-3
    assert failure(daemon, "mesh", **fields, conductivity=layers.format(1e-15))["code"] == "ill_conditioned"
