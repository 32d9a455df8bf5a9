"""What the benchmarks share: their systems, a daemon to time, and tables."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import scipy.sparse as sp

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import systems
from harness import BUILD, ROOT, SHARED, Daemon

sys.path.insert(0, str(SHARED / "bench"))
sys.path.insert(0, str(ROOT / "api/python"))
import workloads

__all__ = ["BUILD", "SHARED", "systems", "workloads"]


def arguments(doc, names):
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("--device", default="cuda")
    parser.add_argument(
        "--inputs", type=Path, default=BUILD / "bench-inputs", help="where generated files are kept"
    )
    parser.add_argument("names", nargs="*", default=list(names), help="what to time")
    return parser.parse_args()


def write_system(build, stem):
    a, b = build()
    a = sp.csr_matrix(a)
    a.sort_indices()
    np.save(f"{stem}.npy", b)
    sp.save_npz(f"{stem}.npz", a, compressed=False)


def write_named(name, stem):
    write_system(SYSTEMS[name], stem)


def with_ones(a):
    return a, np.ones(a.shape[0])


def stencil27(side):
    line = sp.diags([1.0, 1.0, 1.0], [-1, 0, 1], shape=(side, side))
    return 27 * sp.eye(side**3) - sp.kron(sp.kron(line, line), line)


def power_law(n):
    """A graph Laplacian with a few nodes of very high degree, and one grounded node."""
    rng = np.random.default_rng(1)
    a = systems.laplacian(
        np.repeat(np.arange(n), 4), (n * rng.random(4 * n) ** 3).astype(int), np.ones(4 * n), n
    )
    return a + sp.csr_matrix(([1.0], ([0], [0])), shape=a.shape), rng.standard_normal(n)


# Beyond the systems that have targets.
OTHER_SYSTEMS = {
    "stencil27-128": lambda: with_ones(stencil27(128)),
    "anisotropic2d-1000": lambda: with_ones(sp.kronsum(systems.poisson(1000), 1e-3 * systems.poisson(1000))),
    "convection2d-1000": lambda: with_ones(systems.convection(1000, 0.2)),
    "elasticity3d-48": lambda: with_ones(systems.elasticity(48)),
    "power-law-1M": lambda: power_law(1_000_000),
}
SYSTEMS = workloads.SYSTEMS | OTHER_SYSTEMS


def prepare(names, folder):
    """Writes NAME.npz and NAME.npy for each system that lacks them."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [name for name in names if not (folder / f"{name}.npz").exists()]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_named, missing, [folder / name for name in missing]))


def load(name, folder):
    return sp.load_npz(folder / f"{name}.npz"), np.load(folder / f"{name}.npy")


def upload(daemon, name, folder):
    """The request fields for a prepared system."""
    with (folder / f"{name}.npz").open("rb") as matrix, (folder / f"{name}.npy").open("rb") as rhs:
        return {"matrix": daemon.upload(matrix), "rhs": daemon.upload(rhs)}


@contextlib.contextmanager
def running(device, *flags):
    with tempfile.TemporaryDirectory() as home:
        daemon = Daemon(Path(home), device, *flags)
        os.environ.update(GPUSOLVE_URL=daemon.url, XDG_CACHE_HOME=home)
        try:
            yield daemon
        finally:
            daemon.stop()


def timed(work):
    begin = time.perf_counter()
    value = work()
    return time.perf_counter() - begin, value


def curl(daemon, path, *options, keep=True):
    """Seconds from the first byte sent to the last received, and the JSON reply."""
    command = [
        "curl",
        "-sSf",
        "--noproxy",
        "*",
        "-w",
        "%{stderr}%{time_pretransfer} %{time_total}",
        daemon.url + path,
        *options,
    ]
    done = subprocess.run(command if keep else [*command, "-o", os.devnull], capture_output=True, check=True)
    connected, total = map(float, done.stderr.split())
    return total - connected, json.loads(done.stdout) if keep else None


def row(*cells):
    texts = [
        f"{cell:.3g}"
        if isinstance(cell, float) and cell < 100
        else f"{cell:.0f}"
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    ]
    print("|", " | ".join(texts), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|" + "---|" * len(cells))
