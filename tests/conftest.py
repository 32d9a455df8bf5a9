import shutil
import tempfile
from pathlib import Path

import pytest

from clients import Relay
from harness import BUILD, SHARED, Daemon, new_session

# The modules whose subject runs on the device.
KERNEL_MODULES = {
    "accuracy", "cache", "eliashberg", "fluxes", "linear", "mesh_elements", "mesh_parts", "mesh_sweeps",
    "methods", "reduce", "regrowth", "stability", "stencils", "stepping", "vegetation", "z_chi",
}  # fmt: skip


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in KERNEL_MODULES and not item.get_closest_marker("long"):
            item.add_marker("kernels")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="what the daemon under test is given as --device")


COMMON_DAEMON = pytest.StashKey[Daemon]()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    """Processes take turns on a GPU, which makes short kernels slow. So `-m kernels` has one daemon."""
    config = node.config
    if config.getoption("markexpr") != "kernels":
        return
    if COMMON_DAEMON not in config.stash:
        home = tempfile.TemporaryDirectory()
        config.add_cleanup(home.cleanup)
        config.stash[COMMON_DAEMON] = Daemon(Path(home.name), config.getoption("--device"))
        config.add_cleanup(config.stash[COMMON_DAEMON].stop)
    node.workerinput["url"] = config.stash[COMMON_DAEMON].url


class Attached(Daemon):
    """A daemon that another process runs."""

    def __init__(self, url, device):
        self.url, self.device, self.session = url, device, new_session()


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def daemon(request, tmp_path_factory, device):
    """One daemon for all the tests that do not disturb it."""
    if url := getattr(request.config, "workerinput", {}).get("url"):
        yield Attached(url, device)
        return
    running = Daemon(tmp_path_factory.mktemp("daemon"), device)
    yield running
    running.stop()
    assert "the worker" not in running.log, running.log


@pytest.fixture
def start(tmp_path, device):
    """Starts a daemon of the test's own, with the given flags. A faulty one has the worker of faults.c."""
    started = []

    def start_with(*flags, faulty=False):
        build = tmp_path / "programs" if faulty else BUILD
        if faulty:
            build.mkdir()
            shutil.copy(BUILD / "gpusolved", build)
            (build / "gpusolve-worker").symlink_to((BUILD / "gpusolve-worker-faulty").resolve())
        few_slots = () if "--config" in flags else ("--slots", "4")
        started.append(Daemon(tmp_path, device, *few_slots, *flags, build=build))
        return started[-1]

    yield start_with
    for running in started:
        if running.process.poll() is None:
            running.stop()


@pytest.fixture(scope="session")
def data():
    if not (SHARED / "data").is_dir():
        pytest.skip(f"{SHARED / 'data'} is absent")
    return SHARED / "data"


@pytest.fixture
def relay_to(tmp_path, monkeypatch):
    """Points the clients at a daemon, through a relay, with no memory of earlier uploads."""
    made = []

    def make(daemon):
        made.append(Relay(daemon))
        monkeypatch.setenv("GPUSOLVE_URL", made[-1].url)
        return made[-1]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in "GPUSOLVE_TOKEN", "GPUSOLVE_CA_FILE", "GPUSOLVE_RETRY_S":
        monkeypatch.delenv(name, raising=False)
    yield make
    for each in made:
        each.close()


@pytest.fixture
def relay(daemon, relay_to):
    return relay_to(daemon)
