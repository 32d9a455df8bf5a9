"""Finite elements and Gmsh files, against exact solutions, scikit-fem and meshio."""

import gzip
import io

import numpy as np
import pytest
from PIL import Image

from grids import Run, assert_near, failure
from meshes import cube, square
from systems import npy

FILES = (
    "annulus box cylinder_stokes square_bin_physnames gmsh-3d-binary-64 gmsh-3d-ascii-64 ex17-2.2 ex17-4.1 "
    "model geometry"
)

# Two triangles, the second in two regions and so listed twice, with gaps in the node numbers and a
# node that is in no cell.
SMALL = """$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
5
1 1 "hot side"
1 2 "cold"
2 1 "all"
2 2 "upper"
0 9 "empty"
$EndPhysicalNames
$Nodes
5
70 1 1 0
10 0 0 0
500 9 9 0
20 1 0 0
30 0 1 0
$EndNodes
$Elements
5
1 1 2 1 1 10 30
2 1 2 2 2 20 70
3 2 2 1 1 10 20 70
4 2 2 1 2 10 70 30
5 2 2 2 2 10 70 30
$EndElements
"""
ACROSS = {"fixed": {"cold": 1}, "flux": {"hot side": 6}, "conductivity": 2, "values": 7}


def solve(daemon, **fields):
    return Run(daemon, "mesh", weights="fem", **fields)


def mesh_of(daemon, points, cells):
    return {"points": daemon.upload(npy(points)), "cells": daemon.upload(npy(cells))}


def content_of(data, name):
    return next((data / "meshes").glob(f"{name}.msh*")).read_bytes()


@pytest.mark.parametrize("name", FILES.split())
def test_every_mesh_holds_a_linear_field(daemon, data, name):
    mesh = daemon.upload(content_of(data, name))
    run = solve(daemon, mesh=mesh, fixed={"boundary": "1 + 2*x - 3*y + z"}, periodic=False)
    points = run["points"]
    exact = 1 + points @ [2, -3, 1][: points.shape[1]]
    assert_near(run["values"], exact, 1e-7 * abs(exact).max())
    assert ("notes" in run.result) == name.startswith("gmsh-3d")


@pytest.mark.parametrize("name", FILES.split())
def test_meshio_reads_the_same_mesh_and_our_vtu(daemon, data, name, tmp_path):
    meshio = pytest.importorskip("meshio")
    content = content_of(data, name)
    (tmp_path / "in.msh").write_bytes(gzip.decompress(content) if content.startswith(b"\x1f") else content)
    run = Run(
        daemon,
        "mesh",
        mesh=daemon.upload(content),
        sweeps=2,
        fixed={"boundary": "x"},
        precision="float32" if "3d" in name else "float64",
    )
    (tmp_path / "out.vtu").write_bytes(daemon.output(run.job, "values.vtu"))
    theirs, ours = meshio.read(tmp_path / "in.msh", "gmsh"), meshio.read(tmp_path / "out.vtu")
    (cells,) = ours.cells
    assert np.array_equal(ours.points, theirs.points)
    assert np.array_equal(cells.data, theirs.cells_dict[cells.type])
    assert np.array_equal(ours.point_data["values"], run["values"])


@pytest.mark.parametrize("version", ["2.2", "4.1"])
def test_the_insulated_wire_agrees_with_scikit_fem(daemon, data, version):
    fem = pytest.importorskip("skfem")
    from skfem.models import laplace, mass, unit_load

    mesh = fem.Mesh.load(data / "meshes" / "ex17-4.1.msh")
    wire, insulation = (fem.Basis(mesh, fem.ElementTriP1(), elements=name) for name in ("wire", "insulation"))
    skin = fem.FacetBasis(mesh, fem.ElementTriP1(), facets="convection")
    a = 101 * laplace.assemble(wire) + 11 * laplace.assemble(insulation) + 7 * mass.assemble(skin)
    expected = fem.solve(a, 5 * unit_load.assemble(wire) + 7 * 20 * unit_load.assemble(skin))
    run = solve(
        daemon, mesh=daemon.upload(content_of(data, f"ex17-{version}")), conductivity={"wire": 101, "2": 11},
        source={"wire": 5},
        convection={"convection": {"coefficient": 7, "ambient": 20}}, tolerance=1e-11,
    )  # fmt: skip
    assert_near(run["values"], expected, 1e-8)


def test_the_annulus_agrees_with_scikit_fem(daemon, data):
    fem = pytest.importorskip("skfem")
    from skfem.models import laplace, unit_load

    mesh = fem.Mesh.load(data / "meshes" / "annulus.msh")
    basis, inner = (
        fem.Basis(mesh, fem.ElementTriP1()),
        fem.FacetBasis(mesh, fem.ElementTriP1(), facets="inter"),
    )
    expected = fem.solve(
        *fem.condense(
            laplace.assemble(basis), 3 * unit_load.assemble(inner), x=basis.ones(), D=basis.get_dofs("exter")
        )
    )
    form = {"kind": "mesh", "weights": "fem", "fixed.exter": "1", "flux.8": "3"}
    job = daemon.json("POST", "/v1/jobs?wait=60", 201, data=form, files={"mesh": content_of(data, "annulus")})
    assert_near(job["outputs"]["values"]["values"], expected, 1e-8)


@pytest.mark.parametrize(("build", "sides"), [(square, (21, 41, 81)), (cube, (10, 19, 37))])
def test_the_error_falls_with_order_two(daemon, build, sides):
    """u = exp(x) sin(2y + z) for k = 1 + x."""
    errors = []
    for side in sides:
        points, cells = build(side)
        x, y, z = np.pad(points, [(0, 0), (0, 3 - points.shape[1])]).T
        source = f"({points.shape[1] + 1}*(1 + x) - 1)*exp(x)*sin(2*y + z)"
        run = solve(
            daemon,
            mesh=mesh_of(daemon, points, cells),
            conductivity="1 + x",
            source=source,
            fixed={"boundary": "exp(x)*sin(2*y + z)"},
            tolerance=1e-11,
        )
        errors.append(np.sqrt(np.mean((run["values"] - np.exp(x) * np.sin(2 * y + z)) ** 2)))
    assert_near(np.log2(np.divide(errors[:-1], errors[1:])), 2, 0.25)


@pytest.mark.parametrize("build", [square, cube])
@pytest.mark.sanitized
def test_convection_alone_holds_the_level(daemon, build):
    """What the source gives, the surface takes; with so high a conductivity, at one temperature."""
    points, cells = build(6)
    run = solve(
        daemon,
        mesh=mesh_of(daemon, points, cells),
        conductivity=1e6,
        source=24,
        flux={"boundary": 1},
        convection={"boundary": [2, 10]},
    )
    assert_near(run["values"], 10 + (24 / (2 * points.shape[1]) + 1) / 2, 1e-5)


def test_coefficients_as_arrays_on_a_tilted_surface(daemon):
    points, cells = square(12)
    fixed = {"nodes": np.flatnonzero(points[:, 0] == 0), "values": 0}
    expected = solve(
        daemon, mesh=mesh_of(daemon, points, cells), conductivity="1 + y", source="x", fixed=fixed
    )["values"]
    tilted = np.c_[0.6 * points[:, 0], points[:, 1], 0.8 * points[:, 0]]
    fields = {
        "mesh": {"points": tilted, "cells": cells[:, ::-1]},
        "conductivity": 1 + points[cells, 1].mean(1),
        "source": points[:, 0],
        "fixed": fixed,
    }
    assert_near(solve(daemon, **fields)["values"], expected, 1e-8)
    assert_near(solve(daemon, **fields, sweeps=8000, damping=0.9)["values"], expected, 1e-8)


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: gzip.compress(
            ("A title\n" + text.replace("\n", " \n\n").replace(" 0\n", "\t0\n")).encode()
        ),
        lambda text: (
            text.replace("$Nodes", "$Comments\n$Nodes are below\n$EndComments\n$NODES").strip().encode()
        ),
    ],
)
def test_a_gmsh_file_as_people_save_it(daemon, save):
    run = solve(daemon, mesh=daemon.upload(save(SMALL)), **ACROSS)
    assert_near(run["values"], [1, 4, 7, 1, 4], 1e-12)
    assert run.result["max"] == pytest.approx(4)
    assert run["node_numbers"].tolist() == [70, 10, 500, 20, 30]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("2.2 0 8", "4.0 0 8", ["line 2", "version 4"]),
        ("3 2 2 1 1 10 20 70", "3 3 2 1 1 10 20 70 30", ["line 24", "quadrangles"]),
        ("3 2 2 1 1 10 20 70", "3 9 2 1 1 10 20 70 1 2 3", ["second-order triangles"]),
        ("10 20 70", "10 21 70", ["line 24", "node 21"]),
        ("20 1 0 0", "10 1 0 0", ["line 17", "twice"]),
        ("20 1 0 0", "20 1,5 0 0", ["line 17", "1,5"]),
        ("20 1 0 0", "20 nan 0 0", ["not finite"]),
        ("20 1 0 0", "20 2 2 0", ["no area", "10, 20 and 70"]),
        ("$Nodes\n5", "$Nodes\n6", ["shorter"]),
        ("$Nodes\n5", "$Nodes\n4", ["longer"]),
        ("$Nodes\n5", "$Nodes\n99999999999", ["count"]),
        ("$EndElements\n", "", ["truncated"]),
    ],
)
def test_faults_in_a_gmsh_file_are_named(daemon, old, new, words):
    error = failure(
        daemon, "mesh", weights="fem", mesh=daemon.upload(SMALL.replace(old, new).encode()), **ACROSS
    )
    assert error["field"] == "mesh"
    assert all(word in error["detail"] for word in words), error["detail"]


@pytest.mark.parametrize("name", ["annulus", "square_bin_physnames", "gmsh-3d-binary-64"])
def test_damaged_files_never_crash(daemon, data, name):
    rng, content = np.random.default_rng(1), content_of(data, name)
    for trial in range(40):
        damaged = bytearray(content[: rng.integers(20, len(content))] if trial % 4 == 0 else content)
        for at in rng.integers(20, min(len(damaged), 30000 // (trial + 1)), 3):
            damaged[at] = rng.choice(list(b"019- \n\x00\x7f\xff"))
        job = daemon.run(kind="mesh", mesh=daemon.upload(bytes(damaged)), sweeps=1)
        assert job["status"] == "succeeded" or job["error"]["code"] == "invalid_input"


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"fixed": {"Cold": 1}}, "fixed.Cold", ['"cold"']),
        ({"fixed": {"empty": 1}}, "fixed.empty", ["no elements"]),
        ({"fixed": {"cold": "1 + w"}}, "fixed.cold", ["column 5"]),
        ({"fixed": {"cold": "1/y"}}, "fixed.cold", ["(1, 0, 0)"]),
        ({"fixed": {}}, "flux", ["node 70", "no fixed value", "imbalance of 6"]),
        ({"fixed": {"boundary": 0}}, "flux.hot side", ["no effect"]),
        ({"flux": {"all": 1}}, "flux.all", ["dimension 2"]),
        ({"conductivity": {"upper": 1}}, "conductivity", ["tag 1"]),
        ({"conductivity": 0}, "conductivity", ["above 0"]),
        ({"conductivity": [1, 2, 3]}, "conductivity", ["2 cells"]),
        ({"convection": {"cold": {"h": 1}}}, "convection.cold.h", ["coefficient"]),
        ({"convection": {"hot side": [-1, 0]}}, "convection.hot side.coefficient", ["negative"]),
        (
            {"mesh": {"points": [[0, 0], [1, 0], [1, 1], [0, 1]], "cells": [[0, 1, 2, 3]]}},
            "mesh.cells",
            ["quadrangles"],
        ),
        (
            {"mesh": {"points": [[0, 0], [1, 0], [1, 1]], "cells": [[1, 2, 3]]}},
            "mesh.cells",
            ["[0][2]", "index_base"],
        ),
        (
            {"mesh": {"points": [[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]], "cells": [[0, 1, 2, 3]]}},
            "mesh.cells",
            ["quadrangles"],
        ),
        ({"mesh": "box.msh"}, "mesh", ["upload"]),
    ],
)
def test_mistakes_are_named(daemon, fields, field, words):
    error = failure(
        daemon, "mesh", weights="fem", **{"mesh": daemon.upload(SMALL.encode())} | ACROSS | fields
    )
    assert error["field"] == field
    assert all(word in error["detail"] for word in words), error["detail"]


def test_a_picture_of_a_field(daemon, data):
    run = solve(daemon, mesh=daemon.upload(content_of(data, "annulus")), fixed={"boundary": "y"})
    shades = np.asarray(Image.open(io.BytesIO(daemon.output(run.job, "values.png?size=200"))))
    assert max(shades.shape) == 200
    inside = shades < 255
    assert not inside[0, 0]
    assert not inside[100, 100]
    assert_near(inside.mean() * np.ptp(run["points"], axis=0).prod(), 0.7352671, 0.01)
    assert_near(shades[inside], np.linspace(254, 0, len(shades))[np.nonzero(inside)[0]], 2)
    solid = solve(daemon, mesh=mesh_of(daemon, *cube(3)), fixed={"boundary": 1}).job
    assert ".vtu" in daemon.json("GET", f"/v1/jobs/{solid['id']}/outputs/values.png", 422)["detail"]


@pytest.mark.parametrize(
    "holding",
    [lambda level: {"fixed": {"boundary": level}}, lambda level: {"convection": {"boundary": [5, level]}}],
)
def test_an_offset_does_not_use_up_the_tolerance(daemon, holding):
    cold, warm = (
        solve(daemon, mesh=mesh_of(daemon, *square(40)), source=1e-4, **holding(level))["values"]
        for level in (0, 300)
    )
    assert_near(warm - 300, cold, 1e-7 * cold.max())
