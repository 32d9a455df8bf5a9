"""The requests in the manual and in examples/ run."""

import json
import re

import pytest

from harness import ROOT


def requests_in_the_manual():
    for path in sorted((ROOT / "examples").glob("*.json")):
        yield pytest.param(path.read_text(), id=path.name)
    for path in sorted((ROOT / "docs").glob("*.md")):
        for k, text in enumerate(re.findall(r'```json\n(\{"kind".*?)```', path.read_text(), re.S)):
            yield pytest.param(text, id=f"{path.name}-{k}")


@pytest.mark.parametrize("text", list(requests_in_the_manual()))
def test_examples_start(daemon, text):
    request = json.loads(text)
    if request["kind"] in ("reaction_diffusion", "vegetation"):
        request["t_end"] = request.get("t_end", 100) / 1000
    assert daemon.run(**request)["status"] == "succeeded"
