"""Times the eliashberg kind: a Z-chi iteration beside JAX, and whole jobs on niobium."""

import time

import numpy as np
from common import SHARED, arguments, header, row, running, systems

TEMPERATURE = 0.01


def timed(daemon, repeats=3, **fields):
    """The quickest of a few runs, the seconds that its request took, and those of the first."""
    runs = []
    for _ in range(repeats):
        began = time.perf_counter()
        job = daemon.run(kind="eliashberg", **fields)
        runs.append((job, time.perf_counter() - began))
        assert job["status"] == "succeeded", job["error"]
    return *min(runs, key=lambda run: run[1]), runs[0][1]


def jax_us(count, points):
    """The factorised iteration with stored matrices, in a jitted loop."""
    import jax

    jax.config.update("jax_enable_x64", True)
    jnp, key = jax.numpy, jax.random.key(1)
    x, w = jnp.linspace(0, 3, points) ** 2, (2 * jnp.arange(count) + 1) * np.pi * TEMPERATURE

    @jax.jit
    def loop(weight, by_frequency, by_energy):
        def step(_, state):
            width, energy = w * state[0], x + state[1]
            green = 1 / (width[:, None] ** 2 + energy**2)
            return 1 + by_frequency @ (width * (green * weight).sum(1)) / w, by_energy @ (
                weight * energy * green.sum(0)
            )

        return jax.lax.fori_loop(0, 200, step, (jnp.ones(count), 0 * x))

    tables = (
        jnp.gradient(x),
        1e-6 * jax.random.uniform(key, (count, count)),
        1e-9 * jax.random.uniform(key, (points, points)),
    )
    times = []
    for _ in range(3):
        began = time.perf_counter()
        jax.block_until_ready(loop(*tables))
        times.append(time.perf_counter() - began)
    return 1e6 * min(times) / 200


def z_chi(daemon, with_peer=True):
    header(
        "N × M",
        "JAX, µs",
        "An iteration, µs",
        "Set-up, ms",
        "Iterations to converge",
        "Solve, ms",
        "Whole request, ms",
    )
    sizes = [
        (160, 2000),
        (2000, 2000),
        (777, 1234),
        (5000, 3500),
        (100000, 500),
        (16384, 16384),
        (50000, 50000),
    ]
    for count, points in sizes if daemon.device != "cpu" else sizes[:3]:
        g = 1 / (1 + (2 * np.pi * TEMPERATURE * np.arange(2 * count + 1)) ** 2)
        fields = {"mode": "z_chi", "temperature": TEMPERATURE, "mu": "0.1/(1 + y^2)"}
        fields |= {
            "g": daemon.upload(systems.npy(g)),
            "x": daemon.upload(systems.npy(np.linspace(0, 3, points) ** 2)),
        }
        few = int(np.clip((2e8 if daemon.device == "cpu" else 1e10) / (points * (count + points)), 4, 1000))
        short, long = (
            timed(daemon, **fields, steps=steps)[0]["timing"]["solve_s"] for steps in (few, 5 * few)
        )
        job, seconds, _ = timed(daemon, **fields)
        timing, has_peer = job["timing"], with_peer and daemon.device != "cpu" and count <= 16384
        row(
            f"{count} × {points}",
            jax_us(count, points) if has_peer else "",
            1e6 * (long - short) / (4 * few),
            1e3 * timing["setup_s"],
            job["result"]["iterations"],
            1e3 * timing["solve_s"],
            1e3 * seconds,
        )


def niobium(daemon):
    header(
        "Niobium, cutoff 7 eV", "Iterations", "Load, ms", "Set-up", "Solve", "Whole request", "The first time"
    )
    a2f, dos = (
        daemon.upload((SHARED / "data/eliashberg" / name).read_bytes()) for name in ("Nb.a2F.gz", "Nb.dos")
    )
    for name, fields in {
        "The gap at 4 K": {"mode": "gap", "temperature_k": 4},
        "Tc": {},
        "The gap at 0.1 K": {"mode": "gap", "temperature_k": 0.1},
        "The gap at 100 temperatures": {"mode": "gap", "temperature_k": np.linspace(2, 13, 100).tolist()},
        "Tc for 100 values of μ*": {"mu_star": np.linspace(0.1, 0.3, 100).tolist()},
        "Tc with the whole DOS": {"dos": dos},
        "Tc with the whole DOS and W": {"dos": dos, "coulomb": 500, "mu_star": None},
    }.items():
        job, seconds, first = timed(
            daemon,
            **{"mode": "tc", "a2f": a2f, "a2f_column": 16, "cutoff_mev": 7000, "mu_star": 0.15} | fields,
        )
        row(
            name,
            job["result"]["iterations"],
            *(1e3 * job["timing"][f"{stage}_s"] for stage in ("load", "setup", "solve")),
            1e3 * seconds,
            1e3 * first,
        )


if __name__ == "__main__":
    options = arguments(__doc__, ["z_chi", "niobium"])
    with running(options.device) as daemon:
        for table in options.names:
            {"z_chi": z_chi, "niobium": niobium}[table](daemon)
