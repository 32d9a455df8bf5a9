"""Times sweeps beside cuSPARSE, a finite-element solve, and reductions beside CUB."""

import time

import numpy as np
import scipy.sparse as sp
from cg import graph_cg, slope
from common import arguments, header, row, running, systems, workloads
from scipy.sparse.csgraph import reverse_cuthill_mckee

from meshes import adjacency, cube

ALL_OPS = "max min max_abs argmax argmin argmax_abs sum mean std norm_fro"


def finished(daemon, **request):
    """The job, and the seconds to its answer."""
    began = time.perf_counter()
    job = daemon.run(**request, keep_s=0)
    assert job["status"] == "succeeded", job["error"]
    return job, time.perf_counter() - began


def uploaded(daemon, **arrays):
    return {name: daemon.upload(systems.npy(array)) for name, array in arrays.items()}


def sweep_us(daemon, graph, few, many, **more):
    fields = uploaded(
        daemon,
        neighbors=graph.indices + 1,
        neighbor_ends=graph.indptr[1:],
        values=np.random.default_rng(1).random(graph.shape[0]),
    )
    timings = []

    def seconds_for(count):
        timings.append(
            finished(daemon, kind="mesh", index_base=1, sweeps=count, **fields, **more)[0]["timing"]
        )
        return timings[-1]["solve_s"]

    return slope(seconds_for, few, many), 1e3 * min(timing["setup_s"] for timing in timings)


def triangles(side, folder):
    """Points and cells, kept in the folder since they take long to make."""
    path = folder / f"mesh-{side}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(path, *workloads.mesh(side)[:2])
    return tuple(np.load(path).values())


def meshes(daemon, options):
    flat = {side: triangles(side, options.inputs) for side in (316, 1416)}
    solid = cube(80)
    header("Mesh", "cuSPARSE after RCM, µs", "Target", "float64", "float32", "Set-up, ms")
    for name, (points, cells), target in [
        ("mesh(316)", flat[316], 2.5),
        ("mesh(1416)", flat[1416], 30),
        ("Tetrahedra, 80³", solid, ""),
    ]:
        graph = adjacency(cells, len(points))
        order = reverse_cuthill_mckee(graph, symmetric_mode=True)
        peer, _ = graph_cg(
            sp.csr_matrix(graph[order][:, order] / 7), np.ones(len(points)), 20, 320, "products"
        )
        few, many = (1000, 9000) if len(points) < 2e5 else (500, 2500)
        (wide, setup), (narrow, _) = (
            sweep_us(daemon, graph, few, many, precision=p) for p in ("float64", "float32")
        )
        row(name, peer, target, wide, narrow, setup)
    n = 10**6
    star = sp.csr_matrix((np.ones(2 * n - 2), np.r_[1:n, np.zeros(n - 1, int)], np.r_[0, n - 1 : 2 * n - 1]))
    row("A star of 10⁶", "", "", sweep_us(daemon, star, 100, 1100)[0], "", "")

    header(
        "Finite elements",
        "Iterations",
        "load_s, ms",
        "setup_s + solve_s",
        "store_s",
        "Whole request",
        ".vtu",
        ".png",
    )
    for name, (points, cells) in [("mesh(1416)", flat[1416]), ("Tetrahedra, 80³", solid)]:
        request = {
            "kind": "mesh",
            "weights": "fem",
            "source": 1,
            "fixed": {"boundary": 0},
            "mesh": uploaded(daemon, points=points, cells=cells),
        }
        job, seconds = min((finished(daemon, **request) for _ in range(3)), key=lambda run: run[1])
        timing, job, downloads = (
            {key: 1e3 * value for key, value in job["timing"].items()},
            daemon.run(**request),
            [],
        )
        for suffix in ("vtu", "png")[: 5 - cells.shape[1]]:
            began = time.perf_counter()
            daemon.output(job, f"values.{suffix}")
            downloads.append(1e3 * (time.perf_counter() - began))
        row(
            name,
            job["result"]["iterations"],
            timing["load_s"],
            timing["setup_s"] + timing["solve_s"],
            timing["store_s"],
            1e3 * seconds,
            *downloads,
        )


def cub_us(a):
    """CuPy's max is CUB's reduction. Calls queue behind each other, so the slope is the device's own time."""
    import cupy

    a = cupy.asarray(a)

    def seconds_for(count):
        began = time.perf_counter()
        for _ in range(count):
            a.max()
        cupy.cuda.Device().synchronize()
        return time.perf_counter() - began

    return slope(seconds_for, 5, 45)


def reductions(daemon, options):
    header(
        "Array",
        "CUB max, µs",
        "max_abs",
        "Ten ops",
        "With both matrix norms",
        "Ten, axis 0",
        "Ten, axis 1",
        "Whole request, ms",
    )
    for name, shape, dtype in [
        ("4096²", (4096, 4096), "f8"),
        ("2²⁷", (2**13, 2**14), "f8"),
        ("2²⁷, float32", (2**13, 2**14), "f4"),
    ]:
        a = np.random.default_rng(1).random(shape, dtype)
        array, cells = uploaded(daemon, array=a), []
        for fields in [
            {"ops": "max_abs"},
            {"ops": ALL_OPS},
            {"ops": ALL_OPS + " norm_1 norm_inf"},
            {"ops": ALL_OPS, "axis": 0},
            {"ops": ALL_OPS, "axis": 1},
        ]:
            runs = [finished(daemon, kind="reduce", **array, **fields) for _ in range(3)]
            cells.append(
                (
                    1e6 * min(job["timing"]["solve_s"] for job, _ in runs),
                    1e3 * min(seconds for _, seconds in runs),
                )
            )
        row(name, cub_us(a), *(solve for solve, _ in cells), cells[1][1])


if __name__ == "__main__":
    options = arguments(__doc__, ["meshes", "reductions"])
    with running(options.device) as daemon:
        for table in options.names:
            {"meshes": meshes, "reductions": reductions}[table](daemon, options)
