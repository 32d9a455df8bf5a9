"""The Python client, against the real daemon."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from PIL import Image

import gpusolve
from clients import assert_is, certify, job_of_each_kind
from harness import BUILD, ROOT, eventually
from systems import ENDLESS, SMALL, mtx, poisson


@pytest.fixture
def client(relay):
    with gpusolve.Client() as made:
        yield made


def named(client, name):
    return [job for job in client.jobs(kind="linear") if job.request.get("name") == name]


def large_system(n=40_000):
    rng = np.random.default_rng()
    return sp.diags([rng.random(n - 1), 3 + rng.random(n)], [-1, 0], format="csr"), rng.random(n)


@pytest.mark.sanitized
@pytest.mark.parametrize("kind", job_of_each_kind())
def test_each_kind(client, kind):
    fields, output, expected = job_of_each_kind()[kind]
    assert_is(client.run(kind, **fields)[output], expected)


def unsorted(a):
    a = a.copy()
    for begin, end in zip(a.indptr[:-1], a.indptr[1:], strict=True):
        a.indices[begin:end], a.data[begin:end] = (
            a.indices[begin:end][::-1].copy(),
            a.data[begin:end][::-1].copy(),
        )
    a.has_sorted_indices = a.has_canonical_format = False
    return a


def with_repeats(a):
    a = a.tocoo()
    return sp.coo_array((np.r_[a.data - 1, np.ones(a.nnz)], (np.tile(a.row, 2), np.tile(a.col, 2))))


def wide_indices(a):
    a = a.copy()
    a.indices, a.indptr = a.indices.astype(np.int64), a.indptr.astype(np.int64)
    return a


A = sp.csr_array([[4.0, 1, 0, 0], [2, 5, 1, 0], [0, 3, 6, 1], [1, 0, 2, 7]])
SPARSE_FORMS = [sp.csr_matrix, sp.csc_array, sp.coo_array, unsorted, with_repeats, wide_indices]
FORMS = {
    **{
        form.__name__: form
        for form in [*SPARSE_FORMS, sp.dia_array, sp.bsr_array, sp.lil_matrix, sp.dok_array]
    },
    "dense": lambda a: a.toarray(),
    "fortran": lambda a: a.toarray(order="F"),
    "strided": lambda a: np.repeat(a.toarray(), 2, 1)[:, ::2],
    "big-endian": lambda a: a.toarray().astype(">f4"),
    "integers": lambda a: a.astype(np.int8),
    "lists": lambda a: a.toarray().tolist(),
    "file": lambda a: Path("A.mtx").write_bytes(mtx(a)) and "A.mtx",
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_matrix(client, form):
    x = np.arange(4.0)
    assert_is(client.solve(FORMS[form](A), A @ x, tolerance=np.float32(1e-12)), x)


@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 3)])
def test_x_has_the_shape_of_b(client, shape):
    x = np.random.default_rng(1).random(shape)
    for b in A @ x, (A @ x).tolist(), (A @ x)[::-1].copy()[::-1]:
        found = client.solve(A, b, tolerance=1e-12)
        assert found.shape == shape
        assert_is(found, x)


@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_a_handle_takes_new_values_in_the_matrix_own_order(client, daemon, form):
    a, b = form(A), np.ones(4)
    before = client.usage()["datasets"]
    with client.upload(a) as handle:
        assert_is(A @ handle.solve(b, tolerance=1e-12), b)
        a.data *= 1 + np.arange(len(a.data)) / 100
        for values in a.data, a:
            assert_is(a @ handle.solve(b, values=values, tolerance=1e-12), b)
        assert client.run("linear", matrix=handle).result["cached"]
        with pytest.raises(ValueError, match="another pattern"):
            handle.solve(b, values=A.T)
    assert client.usage()["datasets"] == before


def test_a_handle_outlives_the_deletion_of_its_upload(client):
    a, b = large_system()
    before = client.usage()["datasets"]
    first, second = client.upload(a), client.upload(a)
    second.delete()
    assert client.usage()["datasets"] == before + 3  # they were the first's
    first.delete()
    assert_is(a @ second.solve(b, tolerance=1e-12), b)
    next(client.jobs()).delete()
    a.data *= 2
    with pytest.raises(ValueError, match="upload it again"):
        second.solve(b)


def test_arrays_are_sent_once_and_changes_are_noticed(client, relay):
    def solve():
        assert_is(a @ gpusolve.Client().solve(a, b, tolerance=1e-12), b)

    a, b = large_system()
    assert relay.sent_during(solve) > a.data.nbytes + b.nbytes
    assert relay.sent_during(solve) < 3000
    b[12345] += 1
    assert b.nbytes < relay.sent_during(solve) < b.nbytes + 3000
    for job, _ in zip(client.jobs(), range(3), strict=False):
        job.delete()
    assert relay.sent_during(solve) > a.data.nbytes + b.nbytes


@pytest.mark.parametrize(("odd", "bytes_each"), [(-128, 1), (128, 4), (0.375, 4), (0.1, 8), (1e300, 8)])
def test_values_travel_in_the_narrowest_type_that_holds_them_all(client, relay, odd, bytes_each):
    n, found = 1_100_000, []
    a = sp.csr_array(
        (np.random.default_rng().integers(1, 100, n).astype(float), np.zeros(n, int), [0, n]), shape=(1, n)
    )
    a.indices, a.data[-1] = np.arange(n), odd
    with client.upload(a.indices.astype(np.int32)):
        sent = relay.sent_during(lambda: found.append(client.run("reduce", array=a, ops="sum")))
    assert (found.pop().result["sum"], sent // n) == (pytest.approx(a.data.sum(), rel=1e-14), bytes_each)


def test_solving_in_a_loop_does_not_fill_the_server(start, relay_to):
    relay = relay_to(start())
    client, (a, b) = gpusolve.Client(), large_system(10_000)
    client.solve(a, b)
    for k in range(12):
        assert relay.sent_during(lambda: client.solve(a, b + k)) < b.nbytes + 50_000  # noqa: B023
    assert client.usage()["jobs"] == 8


def test_both_clients_know_what_the_other_sent(client, relay):
    np.save("a.npy", np.random.default_rng().random(50_000))
    client.run("reduce", array=Path("a.npy"))
    assert (
        relay.sent_during(
            lambda: subprocess.check_output([BUILD / "gpusolve", "run", "reduce", "array=@a.npy"])
        )
        < 2000
    )
    np.save("a.npy", np.full(50_000, 7.0))
    assert client.run("reduce", array=Path("a.npy"), ops=["max"]).result["max"] == 7
    assert relay.sent_during(lambda: client.run("reduce", array=Path("a.npy"))) < 2000


def test_sweeps_chains_and_outputs(client):
    sides = np.eye(4)[:3]
    batch = client.run("linear", matrix=A, sweep={"rhs": sides, "tolerance": np.array([1e-12])})
    assert_is([A @ job["x"] for job in batch], sides)
    batch.save("table.csv")
    assert len(Path("table.csv").read_text().splitlines()) == 1 + len(client.batch(batch.id))
    grid = np.arange(6000, dtype=np.float32).reshape(60, 100)
    fields = {"equations": {"u": "0"}, "initial": {"u": grid}, "t_end": 1, "precision": "float32"}
    first = client.submit("reaction_diffusion", shape=np.array(grid.shape), **fields)
    assert client.run("reduce", array=first.output("u"), ops=("max",)).result["max"] == 5999
    np.testing.assert_array_equal(client.job(first.id)["u"], grid, strict=True)
    np.testing.assert_array_equal(first.array("u", np.s_[:, -1]), grid[:, -1])
    first.save("u", "u.png", vmin=0)
    assert Image.open("u.png").size == (100, 60)


def test_what_a_sweep_may_hold(client, relay):
    class Table:
        """Like a DataFrame, it iterates over its labels."""

        def __iter__(self):
            return iter(range(4))

        def __array__(self, *_, **__):
            return np.eye(4)

    assert_is([A @ job["x"] for job in client.run("linear", matrix=A, sweep={"rhs": Table()})[:]], np.eye(4))
    assert len(client.run("linear", matrix=A, sweep={"rhs": np.ones((300, 4))})) == 300
    large = np.random.default_rng().random((2, 20_000))
    sizes = [relay.sent_during(lambda: client.run("reduce", sweep={"array": large})) for _ in range(2)]
    assert sizes[0] > large.nbytes > 100 * sizes[1]


def test_failures_have_the_server_message(client):
    with pytest.raises(gpusolve.Refused, match='did you mean "tolerance"') as refusal:
        client.solve(A, np.ones(4), tol=1)
    assert (refusal.value.code, refusal.value.field) == ("invalid_input", "tol")
    with pytest.raises(gpusolve.JobFailed, match=r"rhs: element \[1\] is NaN") as failure:
        client.solve(A, [1, np.nan, 1, 1])
    assert pickle.loads(pickle.dumps(failure.value)).job.status == "failed"
    with pytest.raises(gpusolve.JobFailed, match="in job 1 of the sweep") as failure:
        client.run("linear", matrix=[[1, 1], [1, 1]], sweep=[{"rhs": [2, 2]}, {"rhs": np.array([1, 2])}])
    assert [job.status for job in failure.value.batch] == ["succeeded", "failed"]
    with pytest.raises(gpusolve.JobFailed, match="omplex"):
        client.solve(A * 1j, np.ones(4))
    with pytest.raises(ValueError, match="masked"):
        client.solve(A, np.ma.masked_less([0, 1, 2, 3], 1))
    with pytest.raises(ValueError, match="masked"):
        client.solve(A, [np.ma.masked_less([0, 1], 1)] * 4)
    with client.upload(mtx(A)) as file, pytest.raises(TypeError, match="needs a SciPy matrix"):
        file.solve(np.ones(4), values=A.data)
    with pytest.raises(TypeError, match="rhs: cannot send a set"):
        client.solve(A, {1, 2})


def test_waiting_shows_progress_and_may_time_out(relay, capsys):
    job = gpusolve.Client(progress=True).submit("linear", **ENDLESS)

    def has_shown():
        with pytest.raises(TimeoutError):
            job.wait(0.6)
        return "iterations" in capsys.readouterr().err

    eventually(has_shown)
    assert job.array("x", 0, partial=True).shape == ()
    assert job.cancel().status == "cancelled"


@pytest.mark.parametrize("delay", [0, 0.3])
def test_ctrl_c_cancels(client, delay):
    def interrupt():
        eventually(lambda: named(gpusolve.Client(), name))
        time.sleep(delay)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    name, before = uuid.uuid4().hex, signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        client.run("linear", name=name, **ENDLESS)
    signal.signal(signal.SIGINT, before)
    assert [job.status for job in named(client, name)] == ["cancelled"]


def test_a_lost_reply_makes_no_second_job_and_a_download_resumes(client, relay):
    name, n = uuid.uuid4().hex, 400_000
    relay.cuts = [30, 1_500_000, 3_000_000]
    assert_is(client.solve(2 * sp.eye(n), np.arange(n), name=name), np.arange(n) / 2)
    assert not relay.cuts
    assert relay.received < 2 * 8 * n
    assert len(named(client, name)) == 1


def test_a_restart_is_ridden_out(start, relay_to):
    daemon = start("--slots", "1")
    relay_to(daemon)
    client, ahead = gpusolve.Client(), daemon.submit(**ENDLESS)
    with ThreadPoolExecutor() as pool:
        x = pool.submit(gpusolve.Client().solve, *SMALL.values(), name="patient")
        eventually(lambda: named(client, "patient"))
        daemon.kill()
        daemon.start()
        daemon.cancel(ahead)
        assert_is(x.result(60), [1, 1])
    assert len(named(client, "patient")) == 1
    daemon.stop()
    with pytest.raises(gpusolve.Unreachable, match="cannot reach"):
        gpusolve.Client(retry_s=0.1).devices()


def test_tls_tokens_and_limits(start, relay_to, tmp_path, monkeypatch):
    daemon = start(*certify(tmp_path, "server"), "--behind-proxy", "--upload-mib", "1")
    monkeypatch.setenv("https_proxy", relay_to(daemon).url)  # is not for loopback
    monkeypatch.setenv("GPUSOLVE_URL", daemon.url + "/")
    Path("netrc").write_text("default login a password b\n")
    monkeypatch.setenv("NETRC", "netrc")
    with pytest.raises(gpusolve.Unreachable, match="GPUSOLVE_CA_FILE"):
        gpusolve.Client().devices()
    monkeypatch.setenv("GPUSOLVE_CA_FILE", "server.pem")
    large = np.zeros((3500, 3500))
    with pytest.raises(gpusolve.Refused, match="GPUSOLVE_TOKEN"):
        gpusolve.Client().solve(large)
    monkeypatch.setenv("GPUSOLVE_TOKEN", daemon.admin("token", "add", "alice") + "\r\n")
    job = gpusolve.Client().run("linear", **SMALL)
    assert os.environ["GPUSOLVE_TOKEN"].strip().encode() not in pickle.dumps(job)
    assert pickle.loads(pickle.dumps(job)).refresh().json["owner"] == "alice"
    for matrix in large, poisson(200, 200):
        with pytest.raises(gpusolve.Refused, match="over the limit"):
            gpusolve.Client(retry_s=2).solve(matrix)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_and_threads_may_share_a_client(client):
    def solve(k):
        assert all(np.allclose(client.solve([[1, 0], [0, 1]], [k, j]), [k, j]) for j in range(5))

    solve(0)
    children = [multiprocessing.get_context("fork").Process(target=solve, args=(k,)) for k in range(3)]
    for child in children:
        child.start()
    with ThreadPoolExecutor() as pool:
        list(pool.map(solve, range(3, 6)))
    assert [child.join(60) or child.exitcode for child in children] == [0, 0, 0]


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_with_pip(relay, source):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    wanted = f"git+{ROOT.as_uri()}#subdirectory=api/python"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", ROOT / "api/python"], check=True)
        (wanted,) = Path().glob("gpusolve-*.whl")
    subprocess.run([*pip, "install", "--target", "site", wanted], check=True)
    script = "import gpusolve; print(*gpusolve.Client().solve([[2]], [6]))"
    assert (
        subprocess.check_output([sys.executable, "-S", "-c", script], env=os.environ | {"PYTHONPATH": "site"})
        == b"3.0\n"
    )
    assert Path("site/gpusolve/py.typed").exists()
