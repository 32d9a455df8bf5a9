"""Server-sent events."""

import json

from harness import new_session
from systems import ENDLESS, SMALL


def events_of(daemon, job):
    with new_session().get(f"{daemon.url}/v1/jobs/{job['id']}/events", stream=True, timeout=60) as reply:
        assert reply.headers["Content-Type"] == "text/event-stream"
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
