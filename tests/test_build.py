"""How the build finds a CUDA Toolkit and its packages on other machines, which mock programs stand for."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import ROOT

ARCHS = {
    "12.4": "50 60 70 75 80 86 89 90",
    "12.9": "50 60 70 75 80 86 89 90 100 120",
    "13.0": "75 80 86 89 90 100 120",
}
PLAIN_PATH = "/usr/bin:/bin"


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


class Machine:
    """Its programs come first on PATH, and its toolkits are in roots/, or on PATH if asked."""

    def __init__(self, home):
        self.home = home
        self.path = [home / "bin"]
        program(home / "bin/nvidia-smi", "exit 9")

    def toolkit(self, release, name=None, on_path=False, fault=None):
        root = self.home / ("elsewhere" if on_path else "roots") / (name or release)
        program(
            root / "bin/nvcc",
            f"""case $1 in
              --version) echo "Cuda compilation tools, release {release}, V{release}.1" ;;
              --list-gpu-code) printf 'sm_%s\\n' {ARCHS[release]} ;;
              --dryrun) echo '#$ LIBRARIES= "-L{root}/targets/lib/stubs" "-L{root}/targets/lib"' >&2 ;;
              *) {f"echo 'error: {fault}'; exit 1" if fault else ""} ;;
            esac""",
        )
        for folder in "targets/lib", "targets/lib/stubs":
            program(root / folder / "libnvrtc.so", "")
        self.path += [root / "bin"] * on_path

    def gpus(self, capabilities, driver="13.0"):
        program(
            self.home / "bin/nvidia-smi",
            f"""case ${{1:-}} in
              --query-gpu=compute_cap) printf '%s\\n' {capabilities} ;;
              --list-gpus) echo 'GPU 0: Mock' ;;
              *) echo '| NVIDIA-SMI 580.1    Driver Version: 580.1    CUDA Version: {driver}    |' ;;
            esac""",
        )

    def run(self, *command):
        path = ":".join([*map(str, self.path), PLAIN_PATH])
        environment = {"PATH": path, "CUDA_ROOTS": f"{self.home}/roots/*"}
        return subprocess.run(
            command, cwd=self.home, env=environment, capture_output=True, text=True, check=False
        )


@pytest.fixture
def machine(tmp_path):
    if shutil.which("nvcc", path=PLAIN_PATH):
        pytest.skip("the system's own nvcc cannot be hidden")
    return Machine(tmp_path)


@pytest.mark.parametrize(
    ("releases", "gpus", "driver", "wanted", "release", "archs", "words"),
    [
        ("13.0", "", "", "all", "13.0", "75 80 90 100 120", ""),
        ("12.9", "", "", "all", "12.9", "70 75 80 90 100 120", ""),
        ("13.0", "", "", "native", "13.0", "90", ""),
        ("12.4 13.0", "8.9", "13.0", "native", "13.0", "89", "is CUDA 12.4"),
        ("13.0", "12.0 7.5 12.0", "13.0", "native", "13.0", "75 120", ""),
        ("13.0 12.9", "7.0 9.0", "13.0", "native", "12.9", "70 90", "capability 7.0"),
        ("13.0 12.9", "7.0", "13.0", "all", "12.9", "70 75 80 90 100 120", "needs CUDA 12.9"),
        ("13.0", "6.1 8.6", "13.0", "native", "13.0", "86", "capability 6.1"),
        ("13.0", "13.0", "14.0", "native", "13.0", "120", ""),
        ("13.0 12.9", "8.0", "12.2", "native", "12.9", "80", "driver runs only CUDA 12"),
        ("13.0 12.9", "", "", "sm_90,7.0", "12.9", "70 90", "cannot build for sm_70"),
        ("13.0", "7.0", "13.0", "native", None, None, "needs CUDA 12.9"),
        ("12.4", "", "", "all", None, None, "12.9 or newer"),
        ("", "", "", "all", None, None, "nvcc was not found"),
    ],
)
def test_the_toolkit_that_serves_the_machine_is_picked(
    machine, releases, gpus, driver, wanted, release, archs, words
):
    for place, each in enumerate(releases.split()):
        machine.toolkit(each, on_path=place == 0)
    if gpus:
        machine.gpus(gpus, driver)
    found = machine.run(ROOT / "scripts/find-cuda", wanted)
    assert words in found.stderr if words else found.stderr == ""
    assert found.returncode == (release is None)
    if release:
        nvcc, libraries, listed = found.stdout.splitlines()
        assert nvcc.endswith(f"/{release}/bin/nvcc")
        assert libraries.endswith(f"/{release}/targets/lib")
        assert listed == archs


def test_a_toolkit_that_cannot_compile_is_passed_over(machine):
    machine.toolkit("13.0", "broken", on_path=True, fault="unsupported GNU version")
    machine.toolkit("12.9")
    found = machine.run(ROOT / "scripts/find-cuda", "all")
    assert "unsupported GNU version" in found.stderr
    assert "/12.9/bin/nvcc" in found.stdout


@pytest.mark.parametrize(("release", "gpu"), [(None, "8.6"), ("12.4", "8.6"), ("13.0", "7.0")])
def test_the_demo_does_not_fall_back_to_the_cpu(machine, release, gpu):
    shutil.copytree(ROOT / "scripts", machine.home / "scripts")
    program(machine.home / "scripts/install-packages", "")
    program(machine.home / "configure", "echo configuring; exit 1")
    machine.gpus(gpu)
    if release:
        machine.toolkit(release)
    refused = machine.run("scripts/demo")
    assert refused.returncode == 1
    assert "developer.nvidia.com/cuda-downloads" in refused.stderr
    assert "configuring" not in refused.stdout
    assert "configuring" in machine.run("scripts/demo", "--device", "cpu").stdout
    machine.toolkit("12.9")
    assert "configuring" in machine.run("scripts/demo").stdout


@pytest.mark.parametrize(
    ("lacking", "expected"),
    [
        ("none", "chromium-headless-shell clang-format-14 clang-tidy-14"),
        ("chromium*", "clang-format-14 clang-tidy-14"),
        ("*-14", "chromium-headless-shell clang-format clang-tidy"),
    ],
    ids=["Debian 12", "Ubuntu", "Debian 13"],
)
def test_packages_are_those_that_the_distribution_has(machine, lacking, expected):
    """As in a new container, apt knows of no package until it is updated."""
    programs = {
        "dpkg-query": "[[ ${!#} != c[hl]* ]] && echo -n installed",
        "apt-cache": f"[[ -e updated && $2 != {lacking} ]] && echo '  Candidate: 1.0'",
        "apt-get": "case $1 in update) touch updated ;; install) echo ${@:4} >installed ;; esac",
        "sudo": '"$@"',
    }
    for name, text in programs.items():
        program(machine.home / "bin" / name, text)
    assert machine.run(ROOT / "scripts/install-packages", "--tests").returncode == 0
    assert (machine.home / "installed").read_text().strip() == expected


NVRTC_USER = r"""
#include <nvrtc.h>
#include <stdio.h>
int main(void) {
    nvrtcProgram program;
    nvrtcCreateProgram(&program, "__global__ void k(double *x) { *x = sin(*x); }", "k.cu", 0, 0, 0);
    puts(nvrtcGetErrorString(nvrtcCompileProgram(program, 0, 0)));
}
"""


def test_kernels_compile_with_the_toolkit_off_the_library_path(tmp_path):
    """A program linked as the worker is, and run without the loader's cache. NVRTC needs no GPU."""

    def output(*command, **options):
        return subprocess.run(
            command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True, **options
        ).stdout

    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    (tmp_path / "settings.in").write_text("@NVCC@\n@CUDA_LIBS@\n")
    (tmp_path / "configure.ac").write_text(
        f"m4_define([AM_CONDITIONAL])m4_include([{ROOT}/m4/cuda.m4])\n"
        "AC_INIT([test], [1])\nGPUSOLVE_CUDA\nAC_CONFIG_FILES([settings])\nAC_OUTPUT\n"
    )
    output("autoconf")
    output("./configure", "--quiet")
    nvcc, flags = (tmp_path / "settings").read_text().splitlines()
    if not nvcc:
        pytest.skip("there is no CUDA Toolkit")
    (tmp_path / "user.c").write_text(NVRTC_USER)
    output(nvcc, "-c", "user.c")
    output("cc", "-Wl,--as-needed", "user.o", "-o", "user", *shlex.split(flags))
    loader = re.search(
        r"interpreter: (.*)]", output("readelf", "-l", "user", env={"PATH": os.environ["PATH"]})
    )[1]
    assert output(loader, "--inhibit-cache", "./user", env={}) == "NVRTC_SUCCESS\n"
