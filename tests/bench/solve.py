"""Times whole solves with no settings, beside a peer on the same device."""

import time

import numpy as np
from cg import graph_cg
from common import OTHER_SYSTEMS, arguments, header, load, prepare, row, running, systems, upload

# In ms on an H100: the first solve, and one with a new right-hand side.
TARGETS = {
    "banded-2M": (1.5, 0.8),
    "poisson2d-100": (1.2, 0.8),
    "poisson2d-1000": (25, 8),
    "poisson3d-200": (100, 36),
    "diffusion3d-160": (59, 21),
    "fem2d-2M": (41, 15),
}


def milliseconds(job):
    assert job["status"] == "succeeded", job["error"]
    return 1e3 * (job["timing"]["setup_s"] + job["timing"]["solve_s"])


def ours(daemon, fields, a, b):
    """The best of three first solves and of three later ones, and one of the jobs."""
    # The same values under other names, so that the daemon's cache does not know them.
    renamed = [daemon.upload(systems.npy(a.data.reshape(shape))) for shape in ((-1,), (-1, 1))]
    matrices = [*({"pattern": fields["matrix"], "data": data} for data in renamed), fields["matrix"]]
    firsts = [daemon.run(**fields | {"matrix": matrix}, keep_s=60) for matrix in matrices]
    assert not any(job["result"]["cached"] for job in firsts)
    assert (
        systems.residual(a, systems.answer(daemon, firsts[-1]), b) <= 1e-8
        or firsts[-1]["result"]["limited_by"]
    )
    later = [
        daemon.run(**fields | {"rhs": daemon.upload(systems.npy(factor * b))}, keep_s=0)
        for factor in (3, 5, 7)
    ]
    return min(map(milliseconds, firsts)), min(map(milliseconds, later)), firsts[-1]


def pyamg_ms(a, b):
    import pyamg

    def seconds(build):
        begin = time.perf_counter()
        build(a).solve(b, tol=1e-8, accel="cg")
        return time.perf_counter() - begin

    return 1e3 * min(seconds(pyamg.ruge_stuben_solver), seconds(pyamg.smoothed_aggregation_solver))


def cusparse_ms(daemon, fields, a, b):
    """The peer's iteration, times the count that Jacobi needs. BiCGStab's counts as two of CG's."""
    symmetric = abs(a - a.T).max() <= 1e-12 * abs(a).max()
    job = daemon.run(
        **fields,
        method="cg" if symmetric else "bicgstab",
        preconditioner="jacobi",
        max_iterations=20_000,
        keep_s=0,
    )
    if job["status"] != "succeeded":
        return np.inf
    return graph_cg(a, b, 10, 40)[0] * 1e-3 * job["result"]["iterations"] * (1 if symmetric else 2)


def systems_table(daemon, options, names):
    on_gpu = options.device != "cpu"
    header(
        "System",
        "Method",
        "Iterations",
        "First solve",
        "Target",
        "New right-hand side",
        "Target",
        "cuSPARSE, Jacobi" if on_gpu else "PyAMG",
    )
    for name in names:
        a, b = load(name, options.inputs)
        fields = upload(daemon, name, options.inputs)
        first, later, job = ours(daemon, fields, a, b)
        if on_gpu:
            peer = "" if name in TARGETS else cusparse_ms(daemon, fields, a, b)
        else:  # PyAMG's defaults break down on some of the others
            peer = pyamg_ms(a, b) if name in TARGETS else ""
        result, targets = job["result"], TARGETS.get(name, ("", "")) if on_gpu else ("", "")
        row(
            name,
            f"{result['method']}, {result['preconditioner']}",
            result["iterations"],
            first,
            targets[0],
            later,
            targets[1],
            peer,
        )


def growth(daemon, options):
    header("Poisson, iterations", "10⁵ rows", "10⁶", "10⁷")
    for axes in (2, 3):
        matrices = (
            {"generate": "poisson", "shape": [round(10 ** (power / axes))] * axes} for power in (5, 6, 7)
        )
        row(f"{axes}D", *(daemon.run(matrix=matrix, keep_s=0)["result"]["iterations"] for matrix in matrices))


def repeats(daemon, options):
    header("ms", "One right-hand side", "Eight, each", "New values", "New values, coarsening kept")
    names = ("poisson2d-1000", "diffusion3d-160", "fem2d-2M")
    prepare(names, options.inputs)
    for name in names:
        a, b = load(name, options.inputs)
        fields = upload(daemon, name, options.inputs)
        eight = {"rhs": daemon.upload(systems.npy(np.outer(b, np.arange(1, 9))))}
        one, each = (
            min(milliseconds(daemon.run(**fields | rhs, keep_s=0)) for _ in range(2)) for rhs in ({}, eight)
        )
        values = (
            {"pattern": fields["matrix"], "data": daemon.upload(systems.npy(factor * a.data))}
            for factor in (3, 5)
        )
        jobs = (
            daemon.run(matrix=matrix, reuse_preconditioner=reuse, keep_s=0)
            for matrix, reuse in zip(values, (False, True), strict=True)
        )
        row(name, one, each / 8, *map(milliseconds, jobs))


def main():
    extras = {part.__name__: part for part in (growth, repeats)}
    options = arguments(__doc__, TARGETS | OTHER_SYSTEMS | extras)
    names = [name for name in options.names if name not in extras]
    prepare(names, options.inputs)
    with running(options.device) as daemon:
        systems_table(daemon, options, names)
        for name in options.names:
            if name in extras:
                extras[name](daemon, options)


if __name__ == "__main__":
    main()
