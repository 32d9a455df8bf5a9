"""Snapshots, pictures, files, chains and checkpoints of grid models."""

import io

import numpy as np
import pytest
from PIL import Image

from grids import Run, assert_near, failure
from harness import eventually
from systems import array_of

WAVES = {
    "kind": "reaction_diffusion",
    "equations": {"u": "v + 0.01*laplace(u)", "v": "-u"},
    "initial": {"u": "random()"},
}


def picture(daemon, job, name):
    return np.asarray(Image.open(io.BytesIO(daemon.output(job, name))).convert("RGB")).astype(int)


@pytest.mark.parametrize("fields", [{"dt": 0.001}, {}])
def test_snapshots_fall_on_exact_times(daemon, fields):
    run = Run(
        daemon,
        shape=[2, 3],
        t_end=1,
        snapshots={"every": 0.1},
        indices={"i": 2},
        equations={"u": 1, "P[i]": "i*x"},
        **fields,
    )
    times = np.arange(1, 11) / 10
    assert run.job["outputs"]["snapshot-times"]["values"] == times.tolist()
    assert_near(run["u-snapshots"], np.multiply.outer(times, np.ones((2, 3))), 1e-12)
    assert_near(run["P-means"], np.outer(times, [0, 1.5]), 1e-12)
    assert run["P-snapshots"].shape == (10, 2, 2, 3)
    assert not fields or run.result["steps"] == 1000


def test_snapshots_change_nothing_and_can_be_narrowed(daemon):
    fields = WAVES | {"shape": [7, 9], "dt": 0.01, "t_end": 3}
    run = Run(daemon, **fields, snapshots=[0, 1.5], snapshot_fields=["v"])
    assert set(run.job["outputs"]) == {"u", "v", "u-means", "v-means", "v-snapshots", "snapshot-times"}
    assert np.array_equal(run["u"], Run(daemon, **fields)["u"])
    half = Run(daemon, **fields | {"t_end": 1.5})
    assert np.array_equal(run["v-snapshots"], [np.zeros((7, 9)), half["v"]])
    chained = {name: {"job": half.job["id"], "output": name} for name in "uv"}
    assert np.array_equal(Run(daemon, **fields | {"initial": chained}, t_start=1.5)["u"], run["u"])


def test_memory_holds_two_states_and_no_snapshots(start):
    daemon = start("--host-memory-mib", "8")
    run = Run(daemon, shape=[256, 256], dt=1, t_end=100, snapshots=100, equations={"u": 1})
    assert run.result["peak_device_bytes"] == 2 * 256 * 256 * 8
    assert np.array_equal(run["u-snapshots"][:, 5, 7], np.arange(1, 101))
    error = failure(daemon, shape=[10000, 10000], t_end=1, snapshots=10**6, equations={"u": 1})
    assert (error["code"], error["field"]) == ("disk_full", "snapshots")


def test_pictures(daemon):
    run = Run(
        daemon,
        shape=[3, 4, 255],
        t_end=0,
        equations={"u": 0},
        initial={"u": "x + 1000*y + 1e4*z"},
        snapshots=[0],
    )
    line = picture(daemon, run.job, "u.png?index=0&vmin=5500.5&vmax=5754.5")
    assert line.shape == (4, 255, 3)
    luma = line[0] @ [0.2126, 0.7152, 0.0722]
    assert (np.diff(luma[::8]) > 0).all()
    assert (line[1:] == line[0, -1]).all()
    across = picture(daemon, run.job, "u-snapshots.png?index=-1,:,:,7")
    assert (across.shape, across[0, 0].tolist(), across[-1, -1].tolist()) == (
        (3, 4, 3),
        line[0, 0].tolist(),
        line[0, -1].tolist(),
    )
    assert np.array_equal(array_of(daemon, run.job, "u", "?index=:,-2"), run["u"][:, -2])
    for query, words in [
        ("", "index"),
        ("?index=0,0", "two axes"),
        ("?index=0&vmin=2&vmax=1", "vmin"),
        ("?index=:,:,:,:", "range"),
    ]:
        assert words in daemon.json("GET", f"/v1/jobs/{run.job['id']}/outputs/u.png{query}", 422)["detail"]


def test_the_picture_shows_the_commonest_species(daemon):
    run = Run(
        daemon,
        "vegetation",
        species=3,
        shape=[2, 4],
        t_end=0,
        initial={"biomass": "where(floor(x/dx) == i, 9, 0)"},
    )
    colours = picture(daemon, run.job, "picture.png")
    assert np.array_equal(colours, run["picture"])
    assert min(abs(colours[0, a] - colours[0, b]).sum() for a in range(4) for b in range(a)) > 100


RAIN = np.arange(12.0).reshape(3, 4) + 0.5


def text_of(array, separator, end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in array)


def npy_of(array):
    np.save(saved := io.BytesIO(), array)
    return saved.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        npy_of(np.asfortranarray(RAIN, ">f4")),
        text_of(RAIN, " "),
        "\ufeffa,b,c,d\r\n" + text_of(RAIN, ",", "\r\n\r\n"),
        "Rainfall in mm\n" + text_of(RAIN, ";").replace(".", ","),
    ],
    ids=["npy", "spaces", "spreadsheet", "decimal commas"],
)
def test_a_map_in_a_form(daemon, content):
    parts = {
        "kind": "reaction_diffusion",
        "shape": "3,4",
        "equations.u": "rain*k",
        "parameters.k": "2",
        "initial.u": "x",
        "dt": "1",
        "t_end": "1",
        "boundary": "no_flux",
    }
    job = daemon.json("POST", "/v1/jobs?wait=60", 201, data=parts, files={"parameters.rain": content})
    assert_near(job["outputs"]["u"]["values"], 2 * RAIN + np.arange(4) + 0.5, 0)
    job = daemon.json(
        "POST", "/v1/jobs?wait=60", 201, data=parts | {"shape": "4,3"}, files={"parameters.rain": content}
    )
    assert job["error"]["field"] == "parameters.rain"


def test_a_sweep_over_parameters(daemon):
    batch = daemon.run(
        kind="reaction_diffusion", shape=[20], dt=1, t_end=1, indices={"i": 20}, equations={"P[i]": "a*g[i]"},
        parameters={"g": list(range(20))}, sweep={"parameters.a": [1, 2, 3]},
    )  # fmt: skip
    assert [job["outputs"]["P"]["values"][7][0] for job in batch["jobs"]] == [7, 14, 21]
    assert "fields.P.mean" in daemon.call("GET", f"/v1/batches/{batch['id']}.csv").text


def test_a_running_job_shows_its_newest_frame(daemon):
    job = daemon.submit(kind="reaction_diffusion", shape=[30, 40], dt=1, t_end=1e12, equations={"u": "1"})
    eventually(lambda: daemon.job(job)["progress"].get("t"))
    first, second = (array_of(daemon, job, "u", "?partial=1")[0, 0] for _ in range(2))
    assert 0 < first < second
    assert picture(daemon, job, "u.png?partial=1").shape == (30, 40, 3)
    job = daemon.cancel(job)
    assert array_of(daemon, job, "u", "?partial=1")[0, 0] == job["result"]["t"] > second


@pytest.mark.parametrize("fields", [{"dt": 0.01, "noise": {"u": 0.1}}, {"stepper": "rk45", "dt": 0.05}])
def test_a_run_resumes_after_a_crash(start, fields):
    daemon = start()
    # Long enough to be caught midway, on any device.
    fields = (
        WAVES
        | fields
        | {
            "shape": [64, 64],
            "snapshots": 60,
            "t_end": (20 if "noise" in fields else 60) if daemon.device == "cpu" else 1200,
        }
    )
    job = daemon.submit(**fields)
    eventually(
        lambda: (
            len(
                daemon.call("GET", f"/v1/jobs/{job['id']}/outputs/snapshot-times.json?partial=1").text.split(
                    ","
                )
            )
            > 35
        )
    )
    assert daemon.job(job)["status"] == "running"
    daemon.kill()
    daemon.start()
    job, whole = daemon.job(job, wait=100), Run(daemon, **fields)
    assert (job["result"], set(job["outputs"])) == (whole.result, set(whole.job["outputs"]))
    for name in job["outputs"]:
        assert np.array_equal(array_of(daemon, job, name), whole[name]), name


def test_kernels_are_kept_across_restarts(start):
    daemon = start()
    if daemon.device == "cpu":
        pytest.skip("only a GPU compiles")
    fields = {"shape": [40, 50], "dt": 0.1, "t_end": 1, "equations": {"u": "laplace(u) + a"}}
    Run(daemon, **fields, parameters={"a": 1})
    (kept,) = (daemon.data / "kernels").iterdir()
    for damage in (None, b"not a kernel" * 100):
        inode = kept.stat().st_ino
        daemon.stop()
        if damage:
            kept.write_bytes(damage)
        daemon.start()
        assert_near(Run(daemon, **fields, parameters={"a": 2})["u"], 2, 1e-14)
        assert [(path, path.stat().st_ino == inode) for path in kept.parent.iterdir()] == [(kept, not damage)]


def test_snapshots_late_in_a_run(daemon):
    run = Run(daemon, shape=[1], t_start=10000.1, t_end=10000.3, snapshots={"every": 0.1}, equations={"u": 1})
    assert run["snapshot-times"].tolist() == [10000.2, 10000.3]


def test_rows_of_a_table_and_missing_values(daemon):
    fields = {
        "dt": 1,
        "t_end": 1,
        "indices": {"i": 3},
        "equations": {"P[i]": "g[i]"},
        "parameters": {"g": daemon.upload(b"1,2,3\n")},
    }
    assert Run(daemon, shape=[2, 2], **fields)["P"][:, 0, 0].tolist() == [1, 2, 3]
    assert Run(daemon, shape=[3], **fields | {"equations": {"u": "g"}})["u"].tolist() == [1, 2, 3]
    grid = daemon.upload(b"ncols 2\nnrows 2\ncellsize 1\nNODATA_value -9999\n1 2\n-9999 4\n")
    assert (
        "[1][0] is NaN"
        in failure(daemon, shape=[2, 2], t_end=1, equations={"u": 0}, initial={"u": grid})["detail"]
    )
