"""Without a token, only the daemon's own user gets in, over loopback."""

import os
import subprocess

import pytest


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8470"}, 200),
        ({"Host": "localhost:8470", "Origin": "http://localhost:8470"}, 200),
        ({"Host": "localhost:8470", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "https://example.org"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "example.org"}, 401),
        ({"Host": "127.0.0.1.example.org"}, 401),
        ({"X-Forwarded-For": "127.0.0.1"}, 401),
        ({"forwarded": "for=127.0.0.1"}, 401),
    ],
    ids=str,
)
def test_headers_that_betray_a_page_or_a_proxy(daemon, headers, status):
    assert daemon.call("GET", "/v1/jobs", headers=headers).status_code == status
    assert daemon.call("GET", "/healthz", headers=headers).status_code == 200
    assert daemon.call("GET", "/readyz", headers=headers).status_code == 200


def test_a_refused_upload_still_gets_its_answer(daemon):
    assert (
        daemon.json("POST", "/v1/datasets", 401, data=bytes(20 << 20), headers={"Via": "proxy"})["code"]
        == "unauthorized"
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_is_turned_away(daemon):
    def status_for_nobody(path):
        command = [
            "curl",
            "-qs",
            "--noproxy",
            "*",
            "-o",
            "/dev/null",
            "-w",
            "%{http_code}",
            daemon.url + path,
        ]
        return subprocess.check_output(command, user=65534, cwd="/")

    assert (status_for_nobody("/v1/jobs"), status_for_nobody("/healthz")) == (b"401", b"200")


def test_the_data_directory_is_private(daemon):
    assert [path for path in [daemon.data, *daemon.data.iterdir()] if path.stat().st_mode & 0o077] == []
