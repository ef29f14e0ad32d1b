"""Real servers for the executors, each started on loopback for one test and ended by its process id."""

import contextlib
import getpass
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


@contextlib.contextmanager
def reserved_port():
    """It stays bound, so that nobody else is given it, and a server that is told of it can still listen there."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextlib.contextmanager
def running(*command, **options):
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()


@contextlib.contextmanager
def sshd(program, folder, *, inside=(), more=""):
    """Gives the settings that reach it. *inside* is the command that enters its network namespace, if any."""
    for name in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # noqa: PTH103
    reserving = contextlib.ExitStack()
    port = reserving.enter_context(reserved_port())
    (folder / "sshd.conf").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/client.pub\n"
        f"PidFile {folder}/sshd.pid\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"SetEnv HOME={folder} {more}\n"
    )
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    options = ["-F", "none", "-p", str(port), "-i", f"{folder}/client", "-o", f"UserKnownHostsFile={folder}/known"]
    options += ["-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none"]
    with reserving, running(*inside, program, "-D", "-f", folder / "sshd.conf"):
        wait_until((folder / "sshd.pid").exists)
        yield f'[executors.ssh]\nhost = "{getpass.getuser()}@127.0.0.1"\noptions = {json.dumps(options)}\n'


@contextlib.contextmanager
def dask(workers, **options):
    """Gives the scheduler's address, and the workers' processes."""
    distributed = pytest.importorskip("distributed")
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with contextlib.ExitStack() as stack:
        port = stack.enter_context(reserved_port())
        address, program = f"tcp://127.0.0.1:{port}", (sys.executable, "-m", "dask")
        stack.enter_context(running(*program, "scheduler", *local, "--port", port))
        command = (*program, "worker", address, *local, "--no-nanny", "--nthreads", 2 // workers)
        processes = [stack.enter_context(running(*command, **options)) for _ in range(workers)]
        with distributed.Client(address, timeout=300, set_as_default=False) as client:
            client.wait_for_workers(workers, 300)
        yield address, processes


def need_slurm(need):
    for program in ("slurmctld", "slurmd", "ip"):
        need(program)
    if os.getuid() or subprocess.run([need("unshare"), "--net", "true"], capture_output=True).returncode:
        pytest.skip("a one-node Slurm needs root and a network namespace")


@contextlib.contextmanager
def slurm(folder):
    """One node, in a network namespace of its own. Gives the command that enters it."""
    node = socket.gethostname().partition(".")[0]
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (folder / "slurm.conf").write_text(
        f"ClusterName=test\nSlurmctldHost={node}(127.0.0.1)\nSlurmUser=root\nAuthType=auth/none\nCredType=cred/none\n"
        f"StateSaveLocation={folder}/state\nSlurmdSpoolDir={folder}/spool\nSlurmctldPidFile={folder}/ctld.pid\n"
        f"SlurmdPidFile={folder}/d.pid\nSlurmctldLogFile={folder}/ctld.log\nSlurmdLogFile={folder}/d.log\n"
        "ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nSelectType=select/cons_tres\n"
        "MessageTimeout=60\nSlurmdParameters=config_overrides\nSchedulerParameters=batch_sched_delay=0,sched_min_interval=0\n"
        f"NodeName={node} NodeAddr=127.0.0.1 CPUs=2 RealMemory=1000\nPartitionName=main Nodes=ALL Default=YES\n"
    )
    # Slurm resolves no address unless an interface other than 127.0.0.1 has one.
    setup = f"ip link set lo up && ip addr add 127.0.0.2/8 dev lo && touch {folder}/up && exec sleep 900"
    with running("unshare", "--net", "sh", "-c", setup) as holder:
        wait_until((folder / "up").exists)
        inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net", "env", f"SLURM_CONF={folder}/slurm.conf"]
        with running(*inside, "slurmctld", "-D"), running(*inside, "slurmd", "-D"):
            wait_until(lambda: b"idle\n" in subprocess.run([*inside, "sinfo", "-ho%T"], capture_output=True).stdout)
            yield inside


def noted_pids(marker):
    return [int(pid) for pid in wait_until(lambda: marker.exists() and marker.read_text()).split()]


def wait_for_end(pid):
    def ended():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
        return True

    wait_until(ended, 120)
