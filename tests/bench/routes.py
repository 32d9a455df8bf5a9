"""Times every kind through every way in and out, stage by stage, beside the floors and the best readers."""

import contextlib
import hashlib
import json
import os
import statistics
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import problems
from common import BUILD, arguments, curl, header, row, running, timed

import gpusolve
from service import small_jobs

FORMATS = ("npy", "json", "csv", "png", "vtu")


def floors(folder):
    """Seconds for each byte that is stored: the hash and the disk work side by side."""
    content = os.urandom(1 << 20) * 256
    hashing, _ = timed(lambda: hashlib.sha256(content).digest())
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        writing, _ = timed(lambda: (file.write(content), os.fsync(file.fileno())))
    header("Floor", "GB/s")
    row("SHA-256 on one core", len(content) / hashing / 1e9)
    row("Write and sync", len(content) / writing / 1e9)
    return max(hashing, writing) / len(content)


def words_of(kind, problem, paths):
    settings = {"kind": kind} | problem.settings
    texts = [
        f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in settings.items()
    ]
    return texts + [f"{name}=@{path}" for name, path in paths.items()]


def by_curl(daemon, kind, problem, paths):
    """The job, and the seconds of its submission and of all of it."""
    parts = [word for part in words_of(kind, problem, paths) for word in ("-F", part)]
    sending, job = curl(
        daemon, "/v1/jobs", *(["-X", "POST", "-T", paths["job"]] if "job" in paths else parts)
    )
    waiting, job = timed(lambda: daemon.job(job, wait=500))
    assert job["status"] == "succeeded", job["error"]
    return (
        job,
        sending,
        sending + waiting + curl(daemon, job["outputs"][problem.output]["href"], keep=False)[0],
    )


def by_cli(daemon, kind, problem, paths):
    command = [
        BUILD / "gpusolve",
        "run",
        *words_of(kind, problem, paths),
        "--json",
        "-o",
        f"{problem.output}.npy={os.devnull}",
    ]
    seconds, said = timed(lambda: subprocess.check_output(command))
    return json.loads(said), None, seconds


def by_python(daemon, kind, problem, paths):
    client = gpusolve.Client()
    running_s, job = timed(lambda: client.run(kind, **problem.settings | problem.arrays))
    return job.json, None, running_s + timed(lambda: job[problem.output])[0]


@contextlib.contextmanager
def memory_gained(daemon):
    """Gives a list that ends up with the MB by which the peaks of daemon and worker passed their starts."""

    def kilobytes(name):
        return sum(int((process / "status").read_text().split(name)[1].split()[0]) for process in processes)

    processes = [Path(f"/proc/{pid}") for pid in (daemon.process.pid, *daemon.workers())]
    for process in processes:
        (process / "clear_refs").write_text("5")
    before, gained = kilobytes("VmRSS:"), []
    yield gained
    gained.append((kilobytes("VmHWM:") - before) * 1024e-6)


def ways_of(kind):
    return ["binary", "JSON", *problems.make(kind, "small").ways, "CLI"]


def files_write(cases, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        wanted = [
            (*case, way)
            for case in cases
            for way in ways_of(case[0])
            if (case[1], way) != ("tenfold", "JSON")
        ]
        made = {case: pool.submit(problems.write, *case, folder) for case in reversed(wanted)}
        return {case: future.result() for case, future in made.items()}


def way_row(daemon, case, way, problem, paths, stored_s, binary_load):
    size = sum(path.stat().st_size for path in paths.values())
    with memory_gained(daemon) as host:
        job, sending, whole = {"CLI": by_cli, "Python": by_python}.get(way, by_curl)(
            daemon, case[0], problem, paths
        )
    timing = {name[:-2]: 1e3 * seconds for name, seconds in job["timing"].items()}
    parse = max(0.0, timing["load"] - binary_load) if way in problems.PEERS else 0.0
    timing["load"] -= parse
    if way == "JSON":
        plain, dataset = curl(daemon, "/v1/datasets", "-X", "POST", "-T", paths["job"])
        daemon.call("DELETE", f"/v1/datasets/{dataset['id']}")
        parse, sending = parse + 1e3 * max(0, sending - plain), min(sending, plain)
    peer = (
        1e3 * timed(lambda: problems.PEERS[way](next(iter(paths.values()))))[0]
        if way in problems.PEERS
        else ""
    )
    stages = [timing[name] for name in ("queued", "load", "setup", "solve", "store")]
    row(
        *case,
        way,
        size / 1e6,
        1e3 * sending if sending else "",
        1e3 * size * stored_s,
        parse,
        peer,
        *stages,
        1e3 * whole,
        *host,
        job["result"]["peak_device_bytes"] / 1e6,
    )
    return job


def ways(daemon, options, cases):
    files = files_write(cases, options.inputs)
    os.sync()
    stored_s, downloads = floors(daemon.data), []
    header(
        "Kind",
        "Size",
        "Way in",
        "MB",
        "Upload, ms",
        "Floor",
        "Parse",
        "Peer",
        "Queue",
        "Load",
        "Set-up",
        "Solve",
        "Store",
        "All, with the download",
        "Host MB",
        "Device MB",
    )
    for kind, size in cases:
        by_python(
            daemon, kind, problems.make(kind, "usual" if size == "tenfold" else size, 3), {}
        )  # a warm process
        problem = problems.make(kind, size)
        job = way_row(daemon, (kind, size), "binary", problem, files[kind, size, "binary"], stored_s, 0)
        for way in [*ways_of(kind)[1:], "Python"]:
            if paths := files.get((kind, size, "binary" if way == "Python" else way)):
                way_row(daemon, (kind, size), way, problem, paths, stored_s, 1e3 * job["timing"]["load_s"])
        href = job["outputs"][problem.output]["href"].removesuffix("npy")
        downloads.append(
            [
                kind,
                size,
                *(
                    1e3 * curl(daemon, href + ending, keep=False)[0] if ending in problem.formats else ""
                    for ending in FORMATS
                ),
            ]
        )
        for each in list(gpusolve.Client().jobs()):
            each.delete()
    header("Download, ms", "Size", *FORMATS)
    for cells in downloads:
        row(*cells)


def keep_running(job, over):
    """Some kinds end within seconds at any size, so another takes the place of one that does."""
    client = gpusolve.Client()
    while not over.is_set():
        with contextlib.suppress(TimeoutError):
            job = client.submit(**job.wait(0.1).request)
    job.delete()


def beside(daemon, options, cases):
    header("A small job beside a long one, ms", "Median", "99th centile", "Longest")
    client = gpusolve.Client()
    for kind in dict(cases):
        problem = problems.make(kind, "usual" if options.device == "cpu" else "tenfold")
        fields, over = problem.settings | problem.arrays | problem.endless, threading.Event()
        lasting = threading.Thread(target=keep_running, args=(client.submit(kind, **fields), over))
        lasting.start()
        time.sleep(1)
        times = [1e3 * seconds for seconds in small_jobs(daemon.url, 300, len(kind))]
        over.set()
        lasting.join()
        row(kind, statistics.median(times), statistics.quantiles(times, n=100)[-1], max(times))


def main():
    parts = {part.__name__: part for part in (ways, beside)}
    options = arguments(__doc__, [])

    def chosen(names):
        return [name for name in names if name in options.names] or list(names)

    cases = [(kind, size) for kind in chosen(problems.KINDS) for size in chosen(problems.SCALES)]
    with running(options.device) as daemon:
        for name in chosen(parts):
            parts[name](daemon, options, cases)


if __name__ == "__main__":
    main()
