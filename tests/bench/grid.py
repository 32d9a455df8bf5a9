"""Times grid models from equation text, beside JAX on a GPU and py-pde on the CPU."""

import functools
import time

import common
import grid_models
import numpy as np
from grid_models import gray_scott, plants

PRECISIONS = ("float32", "float64")
# µs for one Euler step, in each precision.
TARGETS = {
    (0, 256): (0.65, 0.75),
    (0, 1024): (2.4, 4.4),
    (0, 4096): (24, 45),
    (1, 1024): (4.5, 12),
    (1, 4096): (55, 140),
    (8, 256): (2.6, 5),
    (8, 1024): (26, 65),
    (8, 4096): (400, 950),
}


def finished(daemon, **request):
    job = daemon.run(**request)
    assert job["status"] == "succeeded", job.get("error")
    daemon.call("DELETE", f"/v1/{'batches' if 'sweep' in request else 'jobs'}/{job['id']}")
    return job


def step_us(daemon, request, expected_us):
    """The slope between two counts of steps."""
    many = int(3e5 / expected_us) + 8
    few, more = (
        finished(daemon, **request, t_end=steps * request["dt"])["timing"]["solve_s"]
        for steps in (many // 4, many)
    )
    return (more - few) / (many - many // 4) * 1e6


def jax_step_us(step, shapes, precision):
    """The better of one and two steps in the body of a jitted loop."""
    from python_peers import jax, seconds

    state = tuple(
        jax.random.uniform(jax.random.key(k), shape, precision, 0.2, 0.5) for k, shape in enumerate(shapes)
    )
    steps = 2 * int(np.clip(1e9 / sum(map(np.prod, shapes)), 10, 200))
    loops = [
        jax.jit(lambda s: jax.lax.fori_loop(0, steps, lambda _, t: step(t), s)),
        jax.jit(lambda s: jax.lax.fori_loop(0, steps // 2, lambda _, t: step(step(t)), s)),
    ]
    return min(seconds(functools.partial(loop, state), 2) for loop in loops) / steps * 1e6


def euler_row(daemon, species, side, targets):
    import python_peers

    grid, cells = (side, side), []
    for precision, target in zip(PRECISIONS, targets, strict=True):
        if species:
            request, step, shapes = (
                plants(species, grid, precision),
                python_peers.plants,
                [(species, *grid), grid, grid],
            )
        else:
            request, step, shapes = gray_scott(grid, precision), python_peers.gray_scott, [grid, grid]
        cells += [jax_step_us(step, shapes, precision), float(target), step_us(daemon, request, target)]
    common.row(f"plants-{species}" if species else "Gray-Scott", f"{side}²", *cells)


def euler(daemon):
    common.header("Model", "Grid", *["JAX", "Target", "gpusolve"] * 2)
    for (species, side), targets in TARGETS.items():
        euler_row(daemon, species, side, targets)


def species(daemon):
    common.header("Model", "Grid", *["JAX", "Target", "gpusolve"] * 2)
    for count, side in [(16, 1024), (32, 256), (32, 1024), (32, 4096)]:
        euler_row(daemon, count, side, [1.5 * target / 10 * (count + 2) for target in TARGETS[8, side]])


def jax_gray_scott(request):
    from python_peers import jnp

    def laplacian(f):
        if "boundary" not in request:
            return sum(jnp.roll(f, by, axis) for by in (1, -1) for axis in range(f.ndim)) - 2 * f.ndim * f
        p = jnp.pad(f, 1, "edge")
        return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * f

    def slopes(u, v):
        return 0.16 * laplacian(u) - u * v * v + 0.035 * (1 - u), 0.08 * laplacian(v) + u * v * v - 0.095 * v

    def moved(state, by, slope):
        return tuple(y + by * request["dt"] * k for y, k in zip(state, slope, strict=True))

    def rk4(state):
        k1 = slopes(*state)
        k2 = slopes(*moved(state, 0.5, k1))
        k3 = slopes(*moved(state, 0.5, k2))
        k4 = slopes(*moved(state, 1, k3))
        return moved(state, 1 / 6, [a + 2 * (b + c) + d for a, b, c, d in zip(k1, k2, k3, k4, strict=True)])

    return rk4 if "stepper" in request else lambda state: moved(state, 1, slopes(*state))


def others(daemon):
    common.header("Gray-Scott", *["JAX", "gpusolve"] * 2)
    for name, shape, more in [
        ("256³", (256,) * 3, {}),
        ("256³, RK4", (256,) * 3, {"stepper": "rk4"}),
        ("50 × 60 × 70", (50, 60, 70), {}),
        ("2048², RK4", (2048,) * 2, {"stepper": "rk4"}),
        ("2048², no flux", (2048,) * 2, {"boundary": "no_flux"}),
        ("777 × 1501, no flux", (777, 1501), {"boundary": "no_flux"}),
        ("A line of 10⁶", (10**6,), {}),
    ]:
        cells = []
        for precision in PRECISIONS:
            request = gray_scott(shape, precision, **more)
            peer = jax_step_us(jax_gray_scott(request), [shape] * 2, precision)
            cells += [peer, step_us(daemon, request, peer)]
        common.row(name, *cells)


def materials(daemon):
    """JAX is given the coefficients of the faces."""
    from python_peers import jnp

    def step(state):
        u, *faces = state
        fluxes = [face * (jnp.roll(u, -1, axis) - u) for axis, face in enumerate(faces)]
        return u + 0.1 * sum(flux - jnp.roll(flux, 1, axis) for axis, flux in enumerate(fluxes)), *faces

    common.header("diffuse(D, u)", *["JAX", "gpusolve"] * 2)
    for name, shape in [("2048²", (2048,) * 2), ("200³", (200,) * 3)]:
        cells = []
        for precision in PRECISIONS:
            request = grid_models.request(
                {"u": "diffuse(D, u)"}, shape, precision, 0.1, parameters={"D": "0.2 + 0.3*random()"}
            )
            peer = jax_step_us(step, [shape] * (1 + len(shape)), precision)
            cells += [peer, step_us(daemon, request, peer)]
        common.row(name, *cells)


def long_runs(daemon):
    """Long enough to repay the marching kernel's compiling, beside the slope of short runs."""
    common.header("float64", "Short runs, µs a step", "A long run", "Its set-up, ms")
    allen_cahn = grid_models.request({"u": "0.2*laplace(u) + 0.1*(u - u^3)"}, (5000, 3000), "float64", 1)
    for name, request, steps in [
        ("Gray-Scott, 4096²", gray_scott((4096, 4096), "float64"), 100_000),
        (
            "Gray-Scott, 3000 × 5000, no flux",
            gray_scott((3000, 5000), "float64", boundary="no_flux"),
            110_000,
        ),
        ("Allen-Cahn, 5000 × 3000", allen_cahn, 210_000),
    ]:
        timing = finished(daemon, **request, t_end=steps)["timing"]
        common.row(
            name, step_us(daemon, request, 50), 1e6 * timing["solve_s"] / steps, 1e3 * timing["setup_s"]
        )


def timed(daemon, **request):
    began = time.perf_counter()
    job = daemon.run(**request)
    assert job["status"] == "succeeded", job.get("error")
    return (time.perf_counter() - began) * 1e3, job


def starts(daemon):
    """A line of text that no kernel has yet makes each model new."""
    common.header("Model, 256²", "New, ms", "Known", "Known, after a restart", "Whole request, known")
    for name, request in [
        ("Gray-Scott", gray_scott((256, 256), "float64")),
        ("plants-8", plants(8, (256, 256), "float32")),
        ("plants-32", plants(32, (256, 256), "float64")),
    ]:
        request["equations"] = {key: f"{text} + 1e-9" for key, text in request["equations"].items()}
        runs = [timed(daemon, **request, t_end=request["dt"]) for _ in range(3)]
        daemon.stop()
        daemon.start()
        runs.append(timed(daemon, **request, t_end=request["dt"]))
        new, _, known, restarted = (
            1e3 * (job["timing"]["load_s"] + job["timing"]["setup_s"]) for _, job in runs
        )
        common.row(name, new, known, restarted, runs[2][0])


def sweep(daemon):
    common.header("64 set-ups on 256²", "Steps", "One after another, ms", "As a sweep", "Ratio")
    feeds = np.linspace(0.02, 0.05, 64).tolist()
    for precision, steps in [("float32", 20000), ("float32", 100000), ("float64", 100000)]:
        request = gray_scott((256, 256), precision, t_end=steps)
        finished(daemon, **request | {"t_end": 20000}, sweep={"parameters.F": feeds[:16]})
        finished(daemon, **request)
        serial = sum(
            timed(daemon, **request | {"parameters": request["parameters"] | {"F": feed}})[0]
            for feed in feeds
        )
        together, _ = timed(daemon, **request, sweep={"parameters.F": feeds})
        common.row(f"Gray-Scott, {precision}", steps, serial, together, serial / together)


def vegetation(daemon):
    common.header("The standard run", "Steps", "Evaluations", "solve_s, ms")
    for name, fields in [
        ("4 species", {}),
        ("4 species, Euler", {"dt": 0.008}),
        ("32 species", {"species": 32}),
        ("4 species, 1000²", {"shape": [1000, 1000]}),
    ][: 2 if daemon.device == "cpu" else None]:
        job = finished(daemon, **{"kind": "vegetation", "species": 4} | fields)
        common.row(name, job["result"]["steps"], job["result"]["evaluations"], job["timing"]["solve_s"] * 1e3)


def py_pde(daemon):
    """Its compiled stepper alone, after a first call."""
    import pde

    common.header("Gray-Scott, µs a step", f"py-pde {pde.__version__}", "gpusolve")
    for shape in [(64, 64), (256, 256), (1024, 1024), (100, 100, 100)]:
        request = gray_scott(shape, "float64")
        grid = pde.UnitGrid(shape, periodic=True)
        state = pde.FieldCollection(
            [pde.ScalarField.random_uniform(grid, 0.2, 0.5, label=name) for name in "uv"]
        )
        equations = pde.PDE(request["equations"], consts=request["parameters"])
        stepper = pde.solvers.EulerSolver(equations, backend="numba").make_stepper(state, dt=request["dt"])
        steps, times = int(2e8 / np.prod(shape)), []
        for count in (2, steps, steps):
            began = time.perf_counter()
            stepper(state, 0, count * request["dt"])
            times.append((time.perf_counter() - began) / steps * 1e6)
        common.row(" × ".join(map(str, shape)), min(times[1:]), step_us(daemon, request, min(times[1:]) / 10))


if __name__ == "__main__":
    options = common.arguments(__doc__, [])
    on_cpu = options.device == "cpu"
    tables = {
        f.__name__: f
        for f in (
            [py_pde, vegetation]
            if on_cpu
            else [starts, euler, others, materials, species, long_runs, sweep, vegetation]
        )
    }
    with common.running(options.device) as running:
        for table in options.names or tables:
            tables[table](running)
