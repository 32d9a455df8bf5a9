"""A settings file as editors save it."""

import subprocess

import pytest

from harness import BUILD

LINES = ["# ours", "", "slots = 3", "user_jobs_max = 7 # few", "behind_proxy = FALSE"]


@pytest.mark.parametrize("end", ["\r", "\r\r\n", "\n\r"])
def test_any_line_end_is_read(start, tmp_path, end):
    (tmp_path / "conf").write_text(end.join(LINES) + end, newline="")
    daemon = start("--config", str(tmp_path / "conf"))
    assert daemon.json("GET", "/v1/devices")["devices"][0]["slots"] == 3
    assert daemon.json("GET", "/v1/usage")["quotas"]["unfinished_jobs"] == 7


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("\r".join([*LINES, "slots"]).encode(), "line 6: "),
        ("\r\n".join([*LINES, "slots"]).encode(), "line 6: "),
        *(("\r".join(LINES).encode(code), "as UTF-8") for code in ("utf-16", "utf-16-le", "utf-16-be")),
    ],
    ids=["cr", "crlf", "utf-16", "utf-16-le", "utf-16-be"],
)
def test_what_cannot_be_read_is_named(tmp_path, content, words):
    (tmp_path / "conf").write_bytes(content)
    command = [BUILD / "gpusolved", "--config", tmp_path / "conf", "--data-dir", tmp_path / "data"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False, timeout=30)
    assert ended.returncode == 2
    assert words in ended.stderr
