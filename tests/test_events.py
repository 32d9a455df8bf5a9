"""Server-sent events."""

import json
import shutil
import subprocess

import pytest

from harness import eventually, new_session
from systems import ENDLESS, SMALL


def events_of(daemon, job):
    with new_session().get(f"{daemon.url}/v1/jobs/{job['id']}/events", stream=True, timeout=60) as reply:
        assert reply.headers["Content-Type"] == "text/event-stream"
        assert reply.headers["X-Accel-Buffering"] == "no"
        for line in reply.iter_lines(chunk_size=None, decode_unicode=True):
            name, _, value = line.partition(": ")
            if name == "event":
                event = value
            elif line:
                yield (event, json.loads(value)) if name == "data" else ("comment", value)


def test_a_job_is_followed_from_the_queue_to_its_end(start):
    daemon = start("--slots", "1")
    blocker, job = daemon.submit(**ENDLESS), daemon.submit(**ENDLESS)
    events = events_of(daemon, job)
    assert next(events) == ("status", job)
    assert next(events) == ("comment", "heartbeat")
    daemon.cancel(blocker)
    assert next(events)[1]["status"] == "running"
    progress = (data for event, data in events if event == "progress")
    assert next(progress)["iterations"] < next(progress)["iterations"]
    daemon.cancel(job)
    assert list(events)[-1][1]["status"] == "cancelled"


def test_a_finished_job_gives_one_event(daemon):
    job = daemon.run(**SMALL)
    assert list(events_of(daemon, job)) == [("status", job)]
    assert daemon.call("GET", "/v1/jobs/none/events").status_code == 404


def test_an_open_stream_does_not_hold_up_a_shutdown(start):
    daemon = start()
    events = events_of(daemon, daemon.submit(**ENDLESS))
    assert next(events)[0] == "status"
    daemon.stop()


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is absent")
def test_events_pass_through_a_default_nginx(start, tmp_path):
    daemon = start("--behind-proxy", "--slots", "1")
    alice, proxy = daemon.user("alice"), tmp_path / "nginx.sock"
    folders = "".join(
        f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders}"
        f" server {{ listen unix:{proxy}; location / {{ proxy_pass {daemon.url}; }} }} }}"
    )
    alice.submit(**ENDLESS)
    job = alice.submit(**ENDLESS)  # stays queued, so no progress fills a buffer
    curl = ["curl", "-sN", "--max-time", "20", "--noproxy", "*", "--unix-socket", proxy]
    curl += ["-H", f"Authorization: {alice.session.headers['Authorization']}"]
    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            eventually(proxy.exists)
            with subprocess.Popen(
                [*curl, f"http://localhost/v1/jobs/{job['id']}/events"], stdout=subprocess.PIPE
            ) as client:
                assert client.stdout.readline() == b"event: status\n"
                alice.cancel(job)
                assert b'"cancelled"' in client.stdout.read()
        finally:
            nginx.terminate()
