"""Two nodes on loopback, under real Slurm or under a stand-in for its three commands."""

import contextlib
import getpass
import os
import signal
import socket
import subprocess
from pathlib import Path

from harness import children_of, eventually

NODES = ("n1", "n2")

# A job's id is its process id. The nodes take turns.
STAND_INS = {
    "sbatch": """
        printf '%s\\n' "$@" >"$jobs/../arguments"
        [ ! -e "$jobs/../refusal" ] || { cat "$jobs/../refusal" >&2; exit 1; }
        while [ "$1" != /dev/stdin ]; do
          value=${1#*=}
          case $1 in --chdir=*) cd "$value" ;; --output=*) output=$value ;; --job-name=*) name=$value ;; esac
          shift
        done
        shift
        script=$(cat)
        export SLURMD_NODENAME=n$(($(ls "$jobs" | wc -l) % 2 + 1))
        env --default-signal setsid sh -c "$script" - "$@" </dev/null >"$output" 2>&1 &
        echo "$name" >"$jobs/$!"
        echo "$!;cluster"
    """,
    "squeue": """
        for id in $(ls "$jobs"); do
          grep -qs . "/proc/$id/cmdline" && grep -qx "${1#--name=}" "$jobs/$id" && echo "$id RUNNING None"
        done
        true
    """,
    "scancel": """
        case $1 in --name=*) set -- $(squeue "$1" | cut -d' ' -f1) ;; esac
        for id; do kill -CONT -"$id"; kill -TERM -"$id"; done
        true
    """,
}


def agents(shared):
    """Each node's processes that Slurm started in the shared directory, and that live."""
    found = {node: [] for node in NODES}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (
                b"\0--join\0" in (process / "cmdline").read_bytes()
                and (process / "cwd").readlink().parent == shared
            ):
                node = (process / "environ").read_bytes().partition(b"SLURMD_NODENAME=")[2][:2].decode()
                found[node].append(int(process.name))
    return found


def signal_all(agent, number):
    for pid in [agent, *children_of(agent)]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class StandIn:
    def __init__(self, home, gpus=2):
        self.home = home
        (home / "jobs").mkdir(parents=True)
        for name, body in STAND_INS.items():
            (home / name).write_text(f"#!/bin/sh\njobs={home / 'jobs'}\n{body}")
            (home / name).chmod(0o700)
        self.environment = {"PATH": f"{home}:{os.environ['PATH']}"}

    def lose(self, node):
        """Does to Slurm what the loss of a node would. Its jobs' processes are left to the caller."""

    def close(self):
        pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Real:
    """munged, slurmctld and a slurmd for each node, with files that stand for GPUs."""

    def __init__(self, home, gpus=2):
        self.home = home
        (home / "state").mkdir(parents=True)
        self.environment = {"SLURM_CONF": str(home / "slurm.conf")}
        self.processes = {}
        nodes = "\n".join(
            f"NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 Port={free_port()} "
            f"CPUs={gpus} Gres=gpu:{gpus}"
            for node in NODES
        )
        (home / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={free_port()}
SlurmUser={getpass.getuser()}
SlurmdUser={getpass.getuser()}
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MpiDefault=none
MailProg=/bin/true
GresTypes=gpu
ReturnToService=2
KillWait=10
{nodes}
PartitionName=gpu Nodes=ALL Default=YES State=UP
""")
        for k in range(gpus):
            (home / f"gpu{k}").touch()
        (home / "gres.conf").write_text(f"Name=gpu File={home}/gpu[0-{gpus - 1}]\n")
        (home / "munge.key").write_bytes(os.urandom(128))
        (home / "munge.key").chmod(0o600)
        files = [f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed")]
        self.launch("munged", "munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        eventually((home / "munge.socket").exists)
        self.launch("slurmctld", "slurmctld", "-D", "-c")
        for node in NODES:
            (home / node).mkdir()
            self.launch(node, "slurmd", "-D", "-N", node)
        eventually(
            lambda: self.command("sinfo", "--noheader", "--Node", "--format=%t").split() == ["idle"] * 2
        )

    def launch(self, name, *words):
        environment = os.environ | self.environment | {"PATH": os.environ["PATH"] + ":/usr/sbin"}
        with (self.home / f"{name}.log").open("wb") as log:
            self.processes[name] = subprocess.Popen(words, env=environment, stdout=log, stderr=log)

    def command(self, *words):
        return subprocess.run(words, env=os.environ | self.environment, capture_output=True, text=True).stdout

    def lose(self, node):
        self.processes[node].kill()
        self.command("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=lost")

    def close(self):
        for name in reversed(self.processes):
            self.processes[name].send_signal(signal.SIGKILL)
            self.processes[name].wait()
        # A step whose slurmd is gone would try to report to it for ever.
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "comm").read_text() == "slurmstepd\n" and str(self.home).encode() in (
                    process / "environ"
                ).read_bytes():
                    os.kill(int(process.name), signal.SIGKILL)
