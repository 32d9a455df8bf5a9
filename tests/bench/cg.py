"""Times one unpreconditioned CG iteration through the daemon, beside its peers on the same device."""

import subprocess
import tempfile
import time

import numpy as np
import scipy.sparse.linalg
from common import BUILD, arguments, header, load, prepare, row, running, upload

# The target in µs on an H100, and the two iteration counts. More would take the easy systems into underflow.
CASES = {
    "banded-2M": (66, 10, 110),
    "poisson2d-100": (4, 20, 320),
    "poisson2d-1000": (25, 100, 1100),
    "poisson3d-200": (250, 20, 340),
    "diffusion3d-160": (167, 10, 330),  # by the twentieth, rounding decides its residual
    "fem2d-2M": (100, 20, 340),
}


def slope(seconds_for, few, many):
    """The counts take turns, so that a passing disturbance cannot spoil all the runs of one."""
    best = np.min([(seconds_for(few), seconds_for(many)) for _ in range(3)], axis=0)
    return (best[1] - best[0]) / (many - few) * 1e6


def ours(daemon, fields, few, many):
    """µs an iteration, and the first job, which has `few` iterations and repacks the matrix."""
    jobs = {}

    def seconds_for(count):
        job = daemon.run(**fields, method="cg", preconditioner="none", tolerance=0, max_iterations=count)
        jobs.setdefault(count, job)
        assert job["result"]["iterations"] == count, job
        return job["timing"]["solve_s"]

    return slope(seconds_for, few, many), jobs[few]


def library(cg, a, b, few, many, wait=lambda: None):
    def seconds_for(count):
        begin = time.perf_counter()
        cg(a, b, rtol=0, maxiter=count)
        wait()
        return time.perf_counter() - begin

    return slope(seconds_for, few, many)


def cupy_cg(a, b, few, many):
    import cupy
    import cupyx.scipy.sparse.linalg

    sparse = cupyx.scipy.sparse
    return library(
        sparse.linalg.cg, sparse.csr_matrix(a), cupy.asarray(b), few, many, cupy.cuda.Device().synchronize
    )


def graph_cg(a, b, few, many, *mode):
    """µs an iteration, and the residual after `few`."""
    with tempfile.NamedTemporaryFile() as file:
        for array in (np.array([len(b), a.nnz]), a.indptr.astype("i4"), a.indices.astype("i4"), a.data, b):
            array.tofile(file)
        file.flush()
        seconds, residual = subprocess.check_output(
            [BUILD / "cusparse-cg", file.name, str(few), str(many), *mode]
        ).split()
    return float(seconds) * 1e6, float(residual)


def main():
    options = arguments(__doc__, CASES)
    prepare(options.names, options.inputs)
    on_gpu = options.device != "cpu"
    peers = ("CuPy", "cuSPARSE graph", "Target") if on_gpu else ("SciPy",)
    header("System", *peers, "gpusolve", "Times faster", "Peak memory / (2 CSR + 5 vectors)")
    with running(options.device) as daemon:
        for name in options.names:
            target, few, many = CASES[name]
            a, b = load(name, options.inputs)
            if not on_gpu and len(b) > 10**5:
                few, many = 5, 25
            mine, job = ours(daemon, upload(daemon, name, options.inputs), few, many)
            if on_gpu:
                best, residual = graph_cg(a, b, few, many)
                assert np.isclose(residual, job["result"]["residual"], rtol=1e-2), (
                    "the peer solves another problem"
                )
                figures = (cupy_cg(a, b, few, many), best, target)
            else:
                figures = (best := library(scipy.sparse.linalg.cg, a, b, few, many),)
            bound = 2 * (12 * a.nnz + 4 * len(b)) + 5 * b.nbytes
            row(name, *figures, mine, best / mine, job["result"]["peak_device_bytes"] / bound)


if __name__ == "__main__":
    main()
