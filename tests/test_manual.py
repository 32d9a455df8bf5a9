"""The requests, commands and programs in the manual and in examples/ run."""

import gzip
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from harness import BUILD, ROOT
from systems import mtx, npy, npz, poisson

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These build, install or need root. scripts/check-long runs them, as `packages` and `service`.
INSTALLS = re.compile(r"^(scripts/|sudo |autoreconf|dpkg-buildpackage)", re.M)
SLOW_ON_A_CPU = ('"species":4}\' | jq -r', "gray-scott.json")


def blocks(language):
    for path in PAGES:
        for k, text in enumerate(re.findall(rf"^```{language}\n(.*?)^```", path.read_text(), re.S | re.M)):
            marks = [pytest.mark.long] * any(words in text for words in SLOW_ON_A_CPU)
            yield pytest.param(text, id=f"{path.name}-{k}", marks=marks)


REQUESTS = [
    pytest.param(path.read_text(), id=path.name) for path in sorted((ROOT / "examples").glob("*.json"))
]
REQUESTS += [block for block in blocks("json") if block.values[0].startswith('{"kind"')]


@pytest.mark.parametrize("text", REQUESTS)
def test_examples_start(daemon, text):
    request = json.loads(text)
    if request["kind"] in ("reaction_diffusion", "vegetation"):
        request["t_end"] = request.get("t_end", 100) / 1000
    assert daemon.run(**request)["status"] == "succeeded"


def files_make(text, request):
    """Those that the manual's reader is taken to have."""
    a, b = poisson(6, 5), np.arange(30.0)
    made = {"A.mtx": mtx(a), "A.mtx.gz": gzip.compress(mtx(a)), "A.npz": npz(a), "A.npy": npy(a.toarray())}
    for name, content in (made | {"b.npy": npy(b), "b.csv": "\n".join(map(str, b)).encode()}).items():
        Path(name).write_bytes(content)
    Path("examples").symlink_to(ROOT / "examples")
    public = {"wire.msh": "meshes/ex17-4.1.msh", "a2F.dos5": "eliashberg/Al_matdyn.a2F.dos5"}
    for name, source in (public | {"Nb.a2F": "eliashberg/Nb.a2F.gz", "Nb.dos": "eliashberg/Nb.dos"}).items():
        if name in text:
            shutil.copy(request.getfixturevalue("data") / source, name)


@pytest.mark.parametrize("text", [block for block in blocks("sh") if not INSTALLS.search(block.values[0])])
def test_commands_run(daemon, relay, request, text):
    def statuses():
        return {job["id"]: job["status"] for job in daemon.json("GET", "/v1/jobs?limit=20")["jobs"]}

    files_make(text, request)
    before = statuses()
    script = text.replace("localhost:8470", urlsplit(daemon.url).netloc).replace(
        "/var/lib/gpusolve", str(daemon.data)
    )
    strict = 'curl() { command curl --fail --noproxy "*" "$@"; }\n'
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-euo", "pipefail", "-c", strict + script], env=environment, check=True)
    assert {status for id, status in statuses().items() if id not in before} <= {"succeeded"}


@pytest.mark.parametrize("text", list(blocks("python")))
def test_programs_run(relay, text):
    names = {}
    exec(text, names)
    assert names["client"].usage()["jobs"] > 0


@pytest.mark.parametrize("text", [block for block in blocks("ini") if "[Service]" not in block.values[0]])
def test_settings_are_taken(start, tmp_path, text):
    (tmp_path / "conf").write_text(text.replace("/scratch/gpusolve", str(tmp_path)))
    assert (
        "Slurm jobs are named"
        in start("--config", str(tmp_path / "conf"), "--slurm-listen", "127.0.0.1:0").log
    )


def test_links_lead_somewhere():
    for path in PAGES:
        for target, anchor in re.findall(
            r"\]\(([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", path.read_text())
        ):
            page = path.parent / target if target else path
            assert page.exists(), f"{path.name}: {target}"
            headings = re.findall(r"^#+ (.*)", page.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ], (path.name, anchor)
