"""A change of very many jobs lets others' work go on beside it, and is finished whatever interrupts it."""

import contextlib
import shutil
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests

from harness import Daemon, eventually, new_session
from systems import SMALL, failure
from test_full_disk import BLOCKER

OTHER_JOBS = 3  # of the chain, beside its batch


def after(job):
    return {"matrix": SMALL["matrix"], "rhs": {"job": job["id"], "output": "x"}}


def sweep_submit(daemon, **fields):
    """The batch's path. The long reply is left unread."""
    with daemon.call("POST", "/v1/jobs", json={"kind": "linear", **fields}, stream=True) as reply:
        assert reply.status_code == 201, reply.text
        return reply.headers["Location"]


def counts(daemon, batch):
    found = daemon.json("GET", f"{batch}?limit=0")["counts"]
    return {status: count for status, count in found.items() if count}


@pytest.fixture(scope="module", params=[8000, pytest.param(100_000, marks=pytest.mark.long)])
def chain(request, tmp_path_factory, device):
    """A data directory: two endless jobs fill the slots, and a `batch` waits for the queued `source`."""
    daemon = Daemon(tmp_path_factory.mktemp("chain"), device, "--slots", "2")
    blocker, _, source = (daemon.submit(**job) for job in (BLOCKER, BLOCKER, SMALL))
    batch = sweep_submit(daemon, **after(source), keep_s=1, sweep={"x0": list(range(request.param))})
    (last,) = daemon.json("GET", f"{batch}?offset={request.param - 1}")["jobs"]
    daemon.stop()
    (daemon.data / "reserve").unlink()
    return SimpleNamespace(
        data=daemon.data, blocker=blocker, source=source, batch=batch, last=last, count=request.param
    )


@pytest.fixture
def daemon(chain, start, tmp_path):
    shutil.copytree(chain.data, tmp_path / "data")
    return start("--slots", "2")


@contextlib.contextmanager
def under_way(daemon, method, path):
    """Enters as soon as the request has changed some jobs, and gives how many are unfinished then."""

    def send():
        with contextlib.suppress(requests.RequestException), new_session() as session:
            session.request(method, daemon.url + path, timeout=600)

    before = unfinished(daemon)
    (thread := threading.Thread(target=send)).start()
    try:
        yield before - eventually(lambda: before - unfinished(daemon))
    finally:
        thread.join()


def unfinished(daemon):
    return daemon.json("GET", "/v1/usage")["unfinished_jobs"]


def request_of(chain, change):
    return {
        "cancel": ("POST", f"{chain.batch}/cancel?limit=0"),
        "delete": ("DELETE", chain.batch),
        "fail": ("POST", f"/v1/jobs/{chain.source['id']}/cancel"),
    }[change]


@pytest.mark.parametrize(
    ("change", "ending"),
    [("cancel", "kill"), ("delete", "stop"), pytest.param("fail", "kill", marks=pytest.mark.long)],
)
def test_a_change_goes_in_slices_and_is_finished_after_a_restart(daemon, chain, change, ending):
    with under_way(daemon, *request_of(chain, change)) as left:
        getattr(daemon, ending)()
    assert left > OTHER_JOBS, "it was one transaction"
    daemon.start()
    # A batch that was not deleted expires once all its jobs have ended. Then the database shrinks.
    eventually(lambda: daemon.json("GET", "/v1/usage")["jobs"] == OTHER_JOBS, 300)
    eventually(lambda: (daemon.data / "gpusolve.db").stat().st_size < 2 << 20, 300)
    daemon.cancel(chain.blocker)
    assert daemon.submit(**SMALL, wait=60)["status"] == "succeeded"


def test_a_failure_reaches_the_end_of_the_chain_and_names_its_cause(daemon, chain):
    tail = daemon.submit(**after(chain.last))
    daemon.cancel(chain.source)
    assert chain.source["id"] in failure(daemon.job(tail), "dependency_failed")
    assert daemon.call("DELETE", f"/v1/jobs/{chain.source['id']}").status_code == 204


def test_a_success_frees_the_last_of_its_dependents(daemon, chain):
    urgent = daemon.submit(**after(chain.source), priority=1)
    daemon.cancel(chain.blocker)
    assert daemon.job(urgent, wait=100)["outputs"]["x"]["values"] == pytest.approx([2 / 11, 3 / 11])


def test_retention_reaches_past_a_long_queue(daemon):
    ended = daemon.cancel(daemon.submit(**SMALL))
    daemon.stop()
    daemon.command += ["--retention-s", "1"]
    daemon.start()
    eventually(lambda: daemon.call("GET", f"/v1/jobs/{ended['id']}").status_code == 404)


@pytest.mark.long
@pytest.mark.parametrize("change", ["cancel", "delete", "fail"])
def test_another_user_never_waits_a_second(daemon, chain, change):
    bob, waits = daemon.user("bob"), []
    with under_way(daemon, *request_of(chain, change)):
        while daemon.json("GET", "/v1/usage")["jobs"] > OTHER_JOBS:
            began = time.monotonic()
            assert bob.submit(**SMALL, wait=60)["status"] == "succeeded"
            waits.append(time.monotonic() - began)
            time.sleep(0.02)
    print("the longest of", len(waits), "waits:", max(waits))
    assert max(waits) < 1


def test_a_sweep_chained_to_a_failed_job_costs_what_any_other_does(start):
    daemon = start("--slots", "1")
    blocker, failed = daemon.submit(**BLOCKER), daemon.cancel(daemon.submit(**SMALL))

    def ticks():
        return sum(map(int, Path(f"/proc/{daemon.process.pid}/stat").read_text().split()[13:15]))

    def cost(source):
        before = ticks()
        batch = sweep_submit(daemon, **after(source), keep_s=1000, sweep={"x0": list(range(3000))})
        return ticks() - before, counts(daemon, batch)

    (usual, waiting), (doomed, ended) = cost(blocker), cost(failed)
    assert (waiting, ended) == ({"queued": 3000}, {"failed": 3000})
    assert doomed < 5 * usual


def test_deleting_its_last_unfinished_job_starts_a_batchs_time(start):
    daemon = start()
    done, endless = daemon.submit(keep_s=0, kind=None, sweep=[{"kind": "linear", **SMALL}, BLOCKER])["jobs"]
    assert daemon.job(done, wait=60)["status"] == "succeeded"
    daemon.call("DELETE", f"/v1/jobs/{endless['id']}")
    eventually(lambda: daemon.call("GET", f"/v1/jobs/{done['id']}").status_code == 404)
