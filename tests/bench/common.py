"""What the benchmarks share: their systems, a daemon to time, and tables."""

import argparse
import contextlib
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import scipy.sparse as sp

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from harness import BUILD, SHARED, Daemon

sys.path.insert(0, str(SHARED / "bench"))
import workloads

__all__ = ["BUILD", "SHARED", "workloads"]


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


SYSTEMS = dict(workloads.SYSTEMS)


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
        try:
            yield daemon
        finally:
            daemon.stop()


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
