"""Tokens, what each user sees, TLS, quotas and fair shares."""

import os
import shutil
import signal
import ssl
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import requests

from clients import certify
from harness import BUILD, eventually
from systems import ENDLESS, SMALL, failure, npy, until_iterating


@pytest.fixture
def users(start):
    daemon = start()
    return daemon.user("alice"), daemon.user("bob"), daemon.user("root", "--admin")


def token_of(user):
    return user.session.headers["Authorization"].split()[1]


def test_tokens_come_and_go_while_the_daemon_runs(start):
    daemon = start()
    first, second = daemon.user("alice"), daemon.user("alice")
    job = first.run(**SMALL)
    assert job["owner"] == "alice"
    assert first.call("GET", "/v1/jobs", headers={"Host": "gpu.example.org", "Via": "proxy"}).ok
    assert first.call("GET", "/v1/jobs", headers={"Origin": "https://example.org"}).status_code == 403
    assert [line.split()[2:] for line in daemon.admin("token", "list").splitlines()[1:]] == [
        ["user", "alice"]
    ] * 2
    daemon.admin("token", "revoke", daemon.admin("token", "list").splitlines()[1].split()[0])
    refusal = first.call("GET", "/v1/jobs")
    assert (refusal.status_code, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "gpusolved token add" in refusal.json()["detail"]
    assert second.job(job) == job
    daemon.admin("token", "revoke", "alice")
    assert second.call("GET", "/v1/jobs").status_code == 401
    assert daemon.user("alice").job(job) == job
    kept = b"".join(path.read_bytes() for path in daemon.data.glob("*.db*")) + daemon.log.encode()
    assert not any(token_of(user)[-32:].encode() in kept for user in (first, second))


def test_open_requests_end_with_their_token(start):
    def slow_body():
        yield b"1 2"
        is_revoked.wait(30)
        yield b" 3"

    daemon, is_revoked = start(), threading.Event()
    alice = daemon.user("alice")
    path = f"/v1/jobs/{alice.submit(**ENDLESS)['id']}"
    with ThreadPoolExecutor() as pool:
        wait = pool.submit(alice.call, "GET", path + "?wait=60")
        upload = pool.submit(alice.call, "POST", "/v1/datasets", data=slow_body())
        events = alice.call("GET", path + "/events", stream=True)
        time.sleep(1)
        daemon.admin("token", "revoke", "alice")
        is_revoked.set()
        assert (wait.result(20).status_code, upload.result(20).status_code) == (401, 401)
        assert pool.submit(lambda: events.text).result(20).startswith("event: status")
    renewed = daemon.user("alice")
    assert renewed.json("GET", path)["status"] == "running"
    assert renewed.json("GET", "/v1/datasets")["datasets"] == []


def test_downloads_end_with_their_token(start):
    daemon = start()
    alice, bob = daemon.user("alice"), daemon.user("bob")
    noise = {"kind": "reaction_diffusion", "shape": [2000, 2000], "t_end": 0, "equations": {"u": "0"}}
    noise["initial"] = {"u": "sin(x*y)"}
    outputs = [f"/v1/jobs/{user.run(**noise)['id']}/outputs/u" for user in (alice, bob)]
    padded = noise | {"shape": [1], "initial": None, "equations": {"u": "0" + " " * 60_000}}
    batch = alice.submit(**padded, sweep={"seed": list(range(300))})["id"]
    paths = [outputs[0] + form for form in (".npy", ".npy?partial=1", ".csv", ".json")]
    paths += [f"/v1/batches/{batch}", "/v1/jobs?limit=1000"]
    downloads = [alice.call("GET", path, stream=True) for path in paths]
    unaffected = bob.call("GET", outputs[1] + ".npy", stream=True)
    daemon.admin("token", "revoke", "alice")
    time.sleep(1.5)
    for download in downloads:
        assert download.ok
        with pytest.raises(requests.RequestException):
            b"".join(download.iter_content(1 << 20))
    assert len(unaffected.content) > 32_000_000


@pytest.mark.parametrize("value", ["Bearer", "Bearer ", "Bearer x", "Basic YTpi", "Bearer ' OR 1=1 --"])
def test_a_bad_token_is_not_made_good_by_loopback(daemon, value):
    assert daemon.call("GET", "/v1/jobs", headers={"Authorization": value}).status_code == 401


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
def test_root_leaves_files_to_their_owner(start, tmp_path):
    daemon = start()
    daemon.run(matrix={"generate": "banded", "n": 200_000})
    daemon.stop()
    with tempfile.TemporaryDirectory() as data:
        shutil.copytree(daemon.data, data, dirs_exist_ok=True, ignore=shutil.ignore_patterns("tokens.db"))
        subprocess.run(["chown", "-R", "65534:65534", data], check=True)
        for words in (["token", "add", "alice"], ["backup", tmp_path / "copy"]):
            subprocess.run([BUILD / "gpusolved", *words, "--data-dir", data], check=True)
        made = [*Path(data).rglob("*"), tmp_path / "copy", *(tmp_path / "copy").rglob("*")]
        assert {(path.stat().st_uid, path.stat().st_mode & 0o077) for path in made} == {(65534, 0)}
    assert len(list(tmp_path.glob("copy/files/*"))) == 1


def test_a_token_does_not_go_to_a_directory_that_no_daemon_uses(tmp_path):
    ended = subprocess.run(
        [BUILD / "gpusolved", "token", "add", "a"],
        env=os.environ | {"HOME": str(tmp_path), "XDG_STATE_HOME": "", "STATE_DIRECTORY": ""},
        capture_output=True,
        check=False,
    )
    assert (ended.stdout, list(tmp_path.iterdir())) == (b"", [])
    assert b"--data-dir" in ended.stderr


def test_each_user_sees_only_their_own(users):
    alice, bob, _ = users
    matrix = alice.upload(npy(np.eye(3)))
    request = {"kind": "linear", "matrix": matrix, "sweep": {"rhs": [1, 2]}}
    batch = alice.json("POST", "/v1/jobs?wait=60", 201, json=request, headers={"Idempotency-Key": "k"})
    job = f"/v1/jobs/{batch['jobs'][0]['id']}"
    paths = [job, f"/v1/batches/{batch['id']}", f"/v1/datasets/{matrix['dataset']}"]
    for path in [
        *paths,
        f"{job}/events",
        f"{job}/outputs/x.npy",
        f"{job}/outputs/x.npy?partial=1",
        f"{paths[1]}.csv",
    ]:
        assert (alice.call("GET", path).status_code, bob.call("GET", path).status_code) == (200, 404), path
    assert {bob.call("DELETE", path).status_code for path in paths} == {404}
    assert {bob.call("POST", f"{path}/cancel").status_code for path in paths[:2]} == {404}
    for path in (
        "/v1/jobs",
        f"/v1/jobs?batch={batch['id']}",
        "/v1/jobs?status=succeeded",
        "/v1/jobs?kind=linear",
    ):
        assert bob.json("GET", path)["jobs"] == []
    assert bob.json("GET", "/v1/datasets")["datasets"] == []
    assert bob.call("GET", "/v1/jobs?owner=alice").status_code == 403
    assert "users" not in bob.json("GET", "/v1/usage")
    for rhs in ({"job": batch["jobs"][0]["id"], "output": "x"}, matrix):
        assert (
            "there is no"
            in bob.json("POST", "/v1/jobs", 422, json={"kind": "linear", **SMALL, "rhs": rhs})["detail"]
        )
    own = bob.json(
        "POST", "/v1/jobs", 201, json={"kind": "linear", **SMALL}, headers={"Idempotency-Key": "k"}
    )
    assert own["owner"] == "bob"


def test_the_same_file_is_a_dataset_of_each_and_is_not_shared_in_the_cache(users):
    alice, bob, admin = users
    content = npy(np.eye(400))
    matrix = alice.upload(content)
    assert [alice.run(matrix=matrix)["result"]["cached"] for _ in range(2)] == [False, True]
    assert not bob.run(matrix=bob.upload(content))["result"]["cached"]
    path = f"/v1/datasets/{matrix['dataset']}"
    assert "?owner=" in admin.json("DELETE", path, 409)["detail"]
    assert admin.call("DELETE", f"{path}?owner=bob").status_code == 204
    assert alice.call("GET", path).ok


def test_an_admin_sees_all(users):
    alice, bob, admin = users
    done, running = alice.run(**SMALL), until_iterating(bob, bob.submit(**ENDLESS))
    alice.upload(b"1 2")

    def owners(path, member="jobs"):
        return [item["owner"] for item in admin.json("GET", path)[member]]

    assert owners("/v1/jobs") == owners("/v1/jobs?kind=linear") == ["bob", "alice"]
    assert (
        owners("/v1/jobs?owner=alice")
        == owners("/v1/jobs?status=succeeded")
        == owners("/v1/datasets", "datasets")
        == ["alice"]
    )
    assert owners("/v1/jobs?status=running") == ["bob"]
    assert [(user["owner"], user["unfinished_jobs"]) for user in admin.json("GET", "/v1/usage")["users"]] == [
        ("alice", 0),
        ("bob", 1),
    ]
    assert admin.output(done, "x.npy") == alice.output(done, "x.npy")
    assert admin.cancel(running)["status"] == "cancelled"


def test_behind_a_proxy_everybody_needs_a_token(start):
    daemon = start("--behind-proxy")
    assert daemon.call("GET", "/v1/jobs").status_code == 401
    page = {"Origin": "https://gpu.example.org", "X-Forwarded-Host": "gpu.example.org"}
    assert daemon.user("alice").call("GET", "/v1/jobs", headers=page).ok


def test_tls_and_a_new_certificate(start, tmp_path):
    def presented():
        return ssl.get_server_certificate(("127.0.0.1", int(daemon.url.rpartition(":")[2])))

    daemon = start(*certify(tmp_path, "a"))
    certify(tmp_path, "b")
    first, second = ((tmp_path / f"{name}.pem").read_text() for name in "ab")
    alice = daemon.user("alice")
    alice.session.verify = str(tmp_path / "a.pem")
    assert (
        len(alice.output(alice.run(matrix={"generate": "banded", "n": 200_000}), "x.npy"))
        == 128 + 8 * 200_000
    )
    with pytest.raises(requests.ConnectionError):
        daemon.session.get(daemon.url.replace("https", "http") + "/healthz", timeout=10)
    (tmp_path / "b.pem").replace(tmp_path / "a.pem")
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "the old certificate stays" in daemon.log)
    assert presented() == first
    (tmp_path / "b.key").replace(tmp_path / "a.key")
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: presented() == second)
    assert alice.run(**SMALL)["status"] == "succeeded"


def test_quotas_on_jobs(start):
    daemon = start("--slots", "1", "--user-jobs-max", "3", "--queue-max", "4")
    alice, bob = daemon.user("alice"), daemon.user("bob")
    request = {"kind": "linear", **ENDLESS}
    assert (
        alice.json("POST", "/v1/jobs", 413, json=request | {"sweep": {"rhs": [1, 2, 3, 4]}})["code"]
        == "quota_exceeded"
    )
    jobs = [
        alice.json("POST", "/v1/jobs", 201, json=request, headers={"Idempotency-Key": key}) for key in "abc"
    ]
    refusal = alice.call("POST", "/v1/jobs", json=request)
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "1")
    assert (
        alice.json("POST", "/v1/jobs", 201, json=request, headers={"Idempotency-Key": "c"})["id"]
        == jobs[2]["id"]
    )
    bob.submit(**ENDLESS)
    assert "the server" in bob.json("POST", "/v1/jobs", 429, json=request)["detail"]
    assert (
        alice.json("GET", "/v1/usage").items()
        >= {"unfinished_jobs": 3, "quotas": {"unfinished_jobs": 3, "stored_bytes": None}}.items()
    )
    alice.cancel(jobs[1])
    alice.submit(**ENDLESS)


def test_quotas_on_bytes(start):
    daemon = start("--user-storage-mib", "4")
    alice, bob = daemon.user("alice"), daemon.user("bob")
    kept = alice.upload(bytes(3 << 20))
    for body in (os.urandom(2 << 20), iter([os.urandom(2 << 20)])):
        assert alice.json("POST", "/v1/datasets", 413, data=body)["code"] == "quota_exceeded"
    alice.json("POST", "/v1/jobs", 413, json={"kind": "reduce", "array": list(range(200_000))})
    large = {"matrix": {"generate": "banded", "n": 200_000}}
    assert "quota" in failure(alice.run(**large), "quota_exceeded")
    film = {
        "kind": "reaction_diffusion",
        "shape": [99, 99],
        "equations": {"u": "1"},
        "t_end": 1,
        "snapshots": 5000,
    }
    failure(alice.run(**film), "quota_exceeded")
    assert alice.json("GET", "/v1/usage")["stored_bytes"] <= 4 << 20
    assert bob.run(**large)["status"] == "succeeded"
    alice.call("DELETE", f"/v1/datasets/{kept['dataset']}")
    assert alice.run(**large)["status"] == "succeeded"
    for job in alice.json("GET", "/v1/jobs")["jobs"]:
        alice.call("DELETE", f"/v1/jobs/{job['id']}")
    assert alice.json("GET", "/v1/usage").items() >= {"jobs": 0, "datasets": 0, "stored_bytes": 0}.items()


def test_requests_count_and_a_retry_does_not(start):
    daemon = start("--user-storage-mib", "4")
    padded = {"kind": "reaction_diffusion", "shape": [4], "t_end": 1, "equations": {"u": "1" + " " * 60_000}}
    for count, code in ((100, "quota_exceeded"), (10_000, "too_large")):
        assert (
            daemon.json("POST", "/v1/jobs", 413, json=padded | {"sweep": {"seed": list(range(count))}})[
                "code"
            ]
            == code
        )
    assert sum(path.stat().st_size for path in daemon.data.glob("gpusolve.db*")) < 1 << 20
    form = {"kind": (None, "reduce"), "array": ("a.npy", npy(np.arange(400_000.0)))}
    assert (
        len(
            {
                daemon.json("POST", "/v1/jobs", 201, files=form, headers={"Idempotency-Key": "k"})["id"]
                for _ in range(2)
            }
        )
        == 1
    )


def test_a_job_that_waits_for_memory_is_not_passed_for_ever(start):
    daemon = start("--slots", "16", "--device-memory-mib", "100")
    alice, bob = daemon.user("alice"), daemon.user("bob")

    def grid(side, **fields):
        return {
            "kind": "reaction_diffusion",
            "shape": [side, side],
            "equations": {"u": "1"},
            "dt": 1,
            "t_end": 1e9,
            **fields,
        }

    for _ in range(3):
        bob.submit(**grid(4))
    alice.submit(**grid(1000, timeout_s=0.3), sweep={"seed": list(range(2000))})
    assert bob.submit(**grid(2100, t_end=1), wait=60)["status"] == "succeeded"


def test_giving_way_does_not_restart_the_timeout(start):
    daemon = start("--slots", "2")
    alice, bob = daemon.user("alice"), daemon.user("bob")
    until_iterating(alice, alice.submit(**ENDLESS))
    job = alice.submit(**ENDLESS, timeout_s=3)
    eventually(lambda: bob.run(**SMALL) and alice.job(job, wait=1)["status"] == "failed", 40)
    failure(alice.job(job), "timeout")


def test_users_take_turns_and_priority_orders_only_ones_own(start):
    daemon = start("--slots", "1")
    alice, bob = daemon.user("alice"), daemon.user("bob")
    blocker = until_iterating(alice, alice.submit(**ENDLESS))
    jobs = [(alice, alice.submit(**SMALL, name=f"a{k}", priority=7 + k)) for k in range(4)]
    jobs += [(bob, bob.submit(**SMALL, name=f"b{k}", priority=-10)) for k in range(2)]
    alice.cancel(blocker)
    ended = sorted((user.job(job, wait=60) for user, job in jobs), key=lambda job: job["started_at"])
    assert [job["request"]["name"] for job in ended] == ["b0", "a3", "b1", "a2", "a1", "a0"]


def test_long_jobs_that_fill_the_slots_give_way_and_lose_nothing(start):
    daemon = start("--slots", "2")
    alice, bob = daemon.user("alice"), daemon.user("bob")
    older, younger = (until_iterating(alice, alice.submit(**ENDLESS)) for _ in range(2))
    began = alice.job(older)["started_at"]
    own = until_iterating(bob, bob.submit(**ENDLESS))
    eventually(
        lambda: alice.job(younger)["status"] == "queued"
    )  # Bob starts in a spare slot, and does not wait
    saved = alice.job(younger)["outputs"]["residual_history"]["shape"][0]
    assert saved > 1
    time.sleep(1.5)  # an even share stays as it is
    assert (alice.job(older)["started_at"], bob.job(own)["status"]) == (began, "running")
    bob.cancel(own)
    assert until_iterating(alice, younger)
    alice.cancel(younger)
    assert eventually(lambda: alice.job(younger)["result"])["iterations"] >= saved - 1
