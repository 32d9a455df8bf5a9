"""The command-line client, against the real daemon."""

import csv
import json
import os
import pty
import signal
import subprocess
import time
import uuid
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from clients import assert_is, certify, job_of_each_kind
from harness import BUILD, ROOT, eventually
from systems import ENDLESS, SMALL, mtx, npy, npz, poisson

PROGRAM = str(BUILD / "gpusolve")


def cli(*words, status=0, **options):
    done = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status, done.stderr
    assert "Sanitizer" not in done.stderr
    return done.stderr if status else done.stdout


def launch(*words, **options):
    def heed_interrupts():
        for number in signal.SIGINT, signal.SIGHUP:  # ignored if the tests run in the background
            signal.signal(number, signal.SIG_DFL)

    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([PROGRAM, *words], text=True, preexec_fn=heed_interrupts, **options)


def words_of(fields):
    for name, value in fields.items():
        if isinstance(value, np.ndarray) or sp.issparse(value):
            Path(name).write_bytes(mtx(value) if sp.issparse(value) else npy(value))
            yield f"{name}=@{name}"
        else:
            yield f"{name}={value if isinstance(value, str) else json.dumps(value)}"


def jobs_named(daemon, name):
    return [job for job in daemon.json("GET", "/v1/jobs")["jobs"] if job["request"].get("name") == name]


@pytest.mark.parametrize("kind", job_of_each_kind())
def test_each_kind(relay, kind):
    fields, output, expected = job_of_each_kind()[kind]
    assert " succeeded on " in cli("run", kind, *words_of(fields), "-o", f"{output}.npy")
    assert_is(np.load(f"{output}.npy"), expected)
    described = cli("help", kind)
    assert all(f"  {name.partition('.')[0]}" in described for name in fields)
    assert json.loads(cli("run", "-", "--dry-run", input=described.splitlines()[-1]))["kind"] == kind


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_words_override_a_file(relay, encoding):
    request = {"kind": "linear", "matrix": {"generate": "poisson", "shape": [5]}, "tolerance": 1e-3}
    Path("job.json").write_text(json.dumps(request, indent=1), encoding, newline="\r\n")
    job = json.loads(cli("run", "job.json", "matrix.shape=[3]", "tolerance=1e-9", "name=@@007", "--json"))
    assert (job["request"]["tolerance"], job["request"]["name"]) == (1e-9, "@007")
    assert_is(job["outputs"]["x"]["values"], [1.5, 2, 1.5])
    assert json.loads(cli("run", "job.json", "--json"))["outputs"]["x"]["shape"] == [5]


def test_words_override_a_sweep_and_json_files_are_fields(relay):
    Path("job.json").write_text(json.dumps({"kind": "linear", "sweep": {"rhs": [2, 4]}}))
    Path("A.json").write_text("[[2, 0],\n [0, 4]]")
    assert_is(json.loads(cli("run", "job.json", "rhs=100", "matrix=@A.json", "-o", "-")), [50, 25])


def test_a_change_through_a_memory_map_is_noticed(relay):
    def largest():
        return json.loads(cli("run", "reduce", "array=@b.npy", "--json"))["result"]["max"]

    array = np.lib.format.open_memmap("b.npy", "w+", float, (20_000,))
    array[:] = 1
    eventually(lambda: time.time() > int(os.stat("b.npy").st_ctime) + 3)
    assert [largest(), largest(), largest()] == [1, 1, 1]
    array[:] = 2
    assert largest() == 2


def test_where_outputs_go(relay):
    words = ["linear", "matrix=[[2,0],[0,4]]", "rhs=@-"]
    cli("run", *words, "-o", "answer.CSV", "-o", "residual_history=h.npy", "-o", "all/", input="2\n2\n")
    assert_is(np.loadtxt("answer.CSV"), [1, 0.5])
    assert Path("h.npy").read_bytes() == Path("all/residual_history.npy").read_bytes()
    assert_is(json.loads(cli("run", *words, "-o", "-", input="2 2")), [1, 0.5])
    id = cli("submit", *words, input="2 2").strip()
    assert cli("watch", id, "--quiet") == ""
    assert_is(json.loads(cli("get", id, "x", "--index", "1")), 0.5)
    cli("get", id, "x.mtx")
    cli("get", id, "x", "-o", "y.mtx")
    assert Path("x.mtx").read_text() == Path("y.mtx").read_text() != ""
    assert 'no format "mat"' in cli("get", id, "x.mat", status=2)
    assert not list(Path().glob("x.mat*"))


def test_an_ambiguous_output_is_not_guessed(relay):
    fields = ["shape=[4]", "equations.u=-u", "equations.v=u", "initial.u=1", "initial.v=0", "t_end=1"]
    said = cli("run", "reaction_diffusion", *fields, "-o", "out.npy", status=2)
    assert "say which output" in said
    assert "the id is" in said


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "linear", "matrix=[[1,1],[1,1]]", "rhs=[1,2]", "-o", "x.npy"], 1, "(inconsistent)"),
        (["run", "linear", "matrix=[[1]]", "tol=1"], 2, 'did you mean "tolerance"'),
        (["run", "linear", "matrix=@absent.mtx"], 2, "cannot read absent.mtx: No such file"),
        (["run", "linear", "matrix=@."], 2, "Is a directory"),
        (["run", "linear", "matrix"], 2, "must be FIELD=VALUE"),
        (["run", "linear", "matrix=[[1]]", "-o", "absent/x.npy"], 2, "cannot write absent/x.npy"),
        (["run", "linear", "matrix=[[1]]", "-o", "x"], 2, "must end in a format"),
        (["run", "reduce", "array=[[1,2]]", "axis=0", "ops=min", "-o", "max.npy"], 2, 'no output "max"'),
        (["run", "reduce", "array=[1,2]", "-o", "x.npy"], 2, "the whole answer is in the result"),
        (["run", "vegetation", "shape=4,4", "t_end=0.1", "-o", "biomass-means.npy"], 2, "no output"),
        (["run", "linear", "matrix=."], 2, "write matrix=@."),
        (["cancel", "--dry-run", "0" * 24], 2, "cancel takes no option dry_run"),
        (["watch", "0" * 24, "1" * 24, "-o", "x.npy"], 2, "name one job"),
        (["run"], 2, "name a kind"),
        (["lst"], 2, 'did you mean "list"'),
        (["help", "linaer"], 2, 'did you mean "linear"'),
        (["show", "../usage"], 2, "is no id"),
        (["show", "0" * 24], 2, "there is no job or batch"),
        (["rm"], 2, "name a job"),
        (["list", "--status", "done"], 2, "status"),
        (["list", "--url", "ftp://127.0.0.1"], 2, "must start with http"),
    ],
)
def test_failures(relay, words, status, message):
    assert message in cli(*words, status=status)
    assert not Path("x.npy").exists()


def test_list_show_cancel_and_remove(relay, daemon):
    id = cli("submit", "linear", *words_of(ENDLESS), "name=a\x1b[2Jb").strip()
    eventually(lambda: id in cli("list", "--status", "running"))
    assert "a?[2Jb" in cli("list")
    assert "(a?[2Jb) running" in cli("show", id)
    assert [job["id"] for job in json.loads(cli("list", "--json", "--limit", "1"))] == [id]
    assert cli("cancel", id) == f"{id} cancelled\n"
    assert "(cancelled)" in cli("watch", id, status=1)
    cli("rm", id)
    assert daemon.call("GET", f"/v1/jobs/{id}").status_code == 404


def test_a_sweep_ends_in_a_table(relay):
    for name, matrix in ("a", [[2.0, 0], [0, 2]]), ("b", [[4.0, 0], [0, 4]]):
        np.save(name, matrix)
    swept = ["sweep.matrix=@a.npy,@b.npy", "sweep.rhs=4,8", "sweep.method=cg"]
    title, heading, *rows = cli("run", "linear", *swept, "-o", "x.npy", "-o", "table.csv").splitlines()
    assert heading.split()[:5] == ["#", "matrix", "rhs", "method", "status"]
    assert [row.split()[0] for row in rows if "succeeded" in row] == list("0123")
    assert_is([np.load(f"x-{k}.npy")[0] for k in range(4)], [2, 4, 1, 2])
    assert [row["rhs"] for row in csv.DictReader(Path("table.csv").read_text().splitlines())] == list("4848")
    batch = title.split()[1]
    cli("rm", *(row.split()[-1] for row in rows[::2]))
    assert [row.split()[0] for row in cli("watch", batch, "-o", "left.npy").splitlines()[2:]] == ["1", "3"]
    assert {path.name: np.load(path)[0] for path in Path().glob("left*")} == pytest.approx(
        {"left-1.npy": 4, "left-3.npy": 2}
    )
    cli("rm", batch)
    many = cli("run", "linear", "matrix=[[2]]", f"sweep.rhs={list(range(1500))}")
    assert many.count(" succeeded") == 1 + 1500
    mixed = ["matrix=[[1,1],[1,1]]", "sweep.rhs=[[1,2],[2,2]]", "-o", "y.npy"]
    assert "(inconsistent)" in cli("run", "linear", *mixed, status=1)
    assert [path.name for path in Path().glob("y*")] == ["y-1.npy"]


def test_a_file_is_sent_once(relay):
    def total(expected):
        job = json.loads(cli("run", "reduce", "array=@a.npy", 'ops=["sum"]', "--json"))
        assert job["result"]["sum"] == pytest.approx(expected)
        ids.append(job["id"])

    ids, array = [], np.random.default_rng().random(200_000)
    np.save("a.npy", array)
    assert relay.sent_during(lambda: total(array.sum())) > array.nbytes
    assert relay.sent_during(lambda: total(array.sum())) < 2000
    cli("rm", ids.pop(0))
    assert relay.sent_during(lambda: total(array.sum())) < 2000
    cli("rm", *ids)
    assert array.nbytes < relay.sent_during(lambda: total(array.sum())) < array.nbytes + 5000
    before = os.stat("a.npy")
    np.save("a.npy", 2 * array)
    os.utime("a.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    total(2 * array.sum())
    np.save("b.npy", 3 * array)
    sweep = ["run", "reduce", "sweep.array=@a.npy,@b.npy"]
    assert array.nbytes < relay.sent_during(lambda: cli(*sweep)) < 1.1 * array.nbytes
    assert relay.sent_during(lambda: cli(*sweep)) < 2000
    dataset = cli("upload", "a.npy").strip()
    assert relay.sent_during(lambda: cli("upload", "a.npy")) < 2000
    cli("rm", dataset)


def test_a_lost_reply_makes_no_second_job_and_a_download_resumes(relay, daemon):
    name = uuid.uuid4().hex
    Path("a.npz").write_bytes(npz(2 * sp.eye(100_000, format="csr")))
    relay.cuts = [30, 300_000, 600_000]
    cli("run", "linear", "matrix=@a.npz", "rhs=3", f"name={name}", "-o", "x.npy")
    assert_is(np.load("x.npy"), 1.5)
    assert not relay.cuts
    assert relay.received < 850_000
    (job,) = jobs_named(daemon, name)
    relay.cuts = [relay.received + 100_000]
    cli("get", job["id"], "x.csv")
    assert Path("x.csv").read_bytes() == daemon.output(job, "x.csv")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_download_leaves_no_file(relay, daemon, number):
    job = daemon.run(kind="reduce", array=daemon.upload(npy(np.ones((2, 50_000)))), axis=0, ops=["sum"])
    relay.cuts = [100_000] * 1000
    client = launch("get", job["id"], "sum.npy")
    eventually(lambda: any(path.stat().st_size for path in Path().glob("sum*")))
    client.send_signal(number)
    client.communicate(timeout=10)
    assert (client.returncode, list(Path().glob("sum*"))) == (-number, [])


def test_a_restart_is_ridden_out(start, relay_to):
    daemon = start("--slots", "1")
    relay_to(daemon)
    ahead = daemon.submit(**ENDLESS)
    client = launch("run", "linear", *words_of(SMALL), "name=patient", "-o", "x.npy")
    eventually(lambda: jobs_named(daemon, "patient"))
    daemon.kill()
    assert "trying again" in client.stderr.readline()
    daemon.start()
    daemon.cancel(ahead)
    client.communicate(timeout=60)
    assert client.returncode == 0
    assert_is(np.load("x.npy"), [1, 1])
    assert len(jobs_named(daemon, "patient")) == 1
    daemon.stop()
    assert "cannot reach" in cli("list", "--retry-s", "0.1", status=3)
    assert "usage: gpusolve run" in cli("help")


@pytest.mark.parametrize("delay", [0, 0.3])
def test_ctrl_c_cancels(relay, daemon, delay):
    name = uuid.uuid4().hex
    client = launch("run", "linear", *words_of(ENDLESS), f"name={name}")
    (job,) = eventually(lambda: jobs_named(daemon, name))
    time.sleep(delay)
    client.send_signal(signal.SIGINT)
    client.communicate(timeout=10)
    assert client.returncode == -signal.SIGINT
    assert daemon.job(job)["status"] == "cancelled"


def test_a_terminal_gets_a_bar_and_watching_does_not_cancel(relay, daemon):
    job = daemon.submit(**ENDLESS)
    screen, terminal = pty.openpty()
    client, shown = launch("watch", job["id"], stderr=terminal), b""
    os.close(terminal)
    while b"iterations" not in shown:
        shown += os.read(screen, 4096)
    client.send_signal(signal.SIGINT)
    client.communicate(timeout=10)
    os.close(screen)
    assert b"\rrunning  [" in shown
    assert daemon.job(job)["status"] == "running"
    daemon.cancel(job)


def test_tls_tokens_and_limits(start, relay_to, tmp_path, monkeypatch):
    daemon = start(*certify(tmp_path, "server"), "--behind-proxy", "--upload-mib", "1")
    monkeypatch.setenv("https_proxy", relay_to(daemon).url)  # is not for loopback
    monkeypatch.setenv("GPUSOLVE_URL", daemon.url + "/")
    assert "GPUSOLVE_CA_FILE" in cli("list", status=3)
    monkeypatch.setenv("GPUSOLVE_CA_FILE", "server.pem")
    assert "GPUSOLVE_TOKEN" in cli("list", status=2)
    monkeypatch.setenv("GPUSOLVE_TOKEN", daemon.admin("token", "add", "alice") + "\r\n")
    assert json.loads(cli("run", "linear", *words_of(SMALL), "--json"))["owner"] == "alice"
    assert "over the limit" in cli("run", "linear", *words_of({"matrix": poisson(200, 200)}), status=2)


@pytest.mark.parametrize("breaks_at_signs", ["-s", "-u"])
def test_completion(relay, breaks_at_signs):
    lines = {
        "su\t": "submit",
        "run red\t": "run reduce",
        "run -o x.npy linear --json tol\t1": "run -o x.npy linear --json tolerance=1",
        "run linear method=m\t": "run linear method=minres",
        "run job.json sweep.tol\t1": "run job.json sweep.tolerance=1",
        "run linear matrix=@my\t": "run linear matrix=@my matrix.mtx",
        "run linear sweep.matrix=@a.mtx,@b\t": "run linear sweep.matrix=@a.mtx,@b.mtx",
        "get --par\t": "get --partial",
    }
    for name in "my matrix.mtx", "b.mtx", "job.json":
        Path(name).write_text('{"kind": "linear"}')
    typed = [
        f"shopt {breaks_at_signs} hostcomplete",
        f"source {ROOT}/src/cli/completion/gpusolve",
        f"PATH={BUILD}:$PATH",
    ]
    typed += ['gpusolve() { echo "$*" >>said; }', *(f"gpusolve {line}" for line in lines), "exit\n"]
    keys, terminal = pty.openpty()
    shell = subprocess.Popen(
        ["bash", "--norc", "-i"],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        env=os.environ | {"HISTFILE": ""},
        start_new_session=True,
    )
    os.write(keys, "\n".join(typed).encode())
    assert shell.wait(60) == 0
    os.close(keys), os.close(terminal)
    assert Path("said").read_text().splitlines() == list(lines.values())
