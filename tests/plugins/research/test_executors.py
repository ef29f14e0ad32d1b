import io
import json
import signal
import subprocess
import sys
import tarfile
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from capsule_core import Caller, Engine
from capsule_plugins.research.executors import worker
from tests.plugins.research import services
from tests.plugins.research.cli_driver import check, documented_plugin, experiment, hangs_once, path_without, plan

CAPSULE = Path(sys.executable).parent / "capsule"
PYTHON = f"python = {json.dumps(sys.executable)}\n"


def _folder_of_capsules(lab):
    for code in (experiment(), experiment("0.1"), "raise SystemExit('broken')"):
        lab.frozen(None, code, "Trial", "-f", "batch")
    lab.new("Draft", "-f", "batch")
    lab.frozen(None, None, "Elsewhere")


def _cancel_ends_the_experiment(lab, engine, marker, on):
    lab.frozen(code=f"open('checkpoint', 'w').close()\n{hangs_once(marker)}")
    gone = threading.Event()
    with ThreadPoolExecutor() as pool:
        payload = {"operation": "run", "ident": lab.id, "on": on}
        call = pool.submit(engine.call, "research", payload, caller=Caller(cancelled=gone))
        pid, _ = services.noted_pids(marker)
        gone.set()
    assert (call.result().exit_code, "it was cancelled" in call.result().text) == (4, True)
    assert call.result().data["other_files"] == ["files/checkpoint"]
    services.wait_for_end(pid)


def test_a_whole_folder_runs_with_progress_and_the_same_command_resumes_it(lab, engine):
    _folder_of_capsules(lab)
    progress = []
    payload = {"operation": "run", "all": True, "folder": "batch"}
    result = engine.call("research", payload, caller=Caller(progress=lambda *step: progress.append(step)))
    assert [run["outcome"] for run in result.data["runs"]] == ["verified", "refuted", None]
    assert (result.exit_code, progress[0][1:], progress[-1][1:]) == (4, (0, 3), (3, 3))
    assert "2 runs finished, 1 failed; 1 skipped" in result.text
    assert [run["id"] for run in lab.data("run", "--all")["runs"]] == ["0003", "0005"]
    said = lab.verify().text
    assert "the same claim did not hold in 1 other capsule: 0002" in said
    assert "another try at this claim came to no result in 1 capsule: 0003" in said


def test_a_tampered_capsule_is_reported_and_holds_up_no_other(lab):
    lab.frozen().write("prereg.toml", "")
    said = lab.frozen()("run", "--all")
    assert "Running on local: 2 of 2" in said.text
    assert (said.code, "0001-trial: not run: pre-registration" in said.text, lab.label) == (4, True, "run")


def test_modal_and_unknown_executors_get_a_clear_answer_and_cost_no_try(lab, monkeypatch):
    monkeypatch.setenv("PATH", path_without("sbatch"))
    lab.frozen()
    answers = {"modal": "no Modal executor", "cloud": "no executor", "ssh": "No host", "slurm": "sbatch"}
    for name, words in answers.items():
        said = lab.run("--on", name)
        assert (said.code, words in said.text) == (1, True), said.text
    assert lab.data("show", "1")["runs"] == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_kill_or_a_closed_terminal_ends_the_experiment_and_is_recorded(lab, tmp_path, number):
    lab.frozen(code=hangs_once(tmp_path / "started"))
    with services.running(CAPSULE, "run", "1") as command:
        pid, _ = services.noted_pids(tmp_path / "started")
        command.send_signal(number)
        assert command.wait() == 130
    services.wait_for_end(pid)
    assert lab.data("show", "1")["runs"][0]["result"] == "it was cancelled"


def test_the_manuals_executor_works_as_a_plugin(lab, private_world):
    plugin = types.ModuleType("low_priority")
    exec(documented_plugin("capsule_research_executor"), vars(plugin))
    lab.frozen(code=experiment(before="assert os.nice(0) > 0"))
    engine = Engine(private_world / "state", plugins=[plugin])
    ran = engine.call("research", {"operation": "run", "ident": "1", "on": "nice"}).data
    assert (ran["executor"], ran["outcome"]) == ("nice", "verified")


def test_what_comes_back_from_a_remote_machine_stays_in_its_folder(tmp_path):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name in ("out/good", "out/../../escaped", "code/run.py"):
            archive.addfile(tarfile.TarInfo(name))
    stream.seek(0)
    worker.unpack(stream, tmp_path / "stage", ("out",))
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["good"]


class TestDask:
    @pytest.fixture
    def cluster(self, lab):
        with services.dask(workers=2) as (address, workers):
            lab.settings(f'[executors.dask]\naddress = "{address}"\n')
            yield {process.pid: process for process in workers}

    def test_a_batch_survives_a_killed_worker_and_records_both_starts(self, lab, engine, cluster, tmp_path):
        _folder_of_capsules(lab)
        lab.write("run.py", hangs_once(tmp_path / "started"))
        with ThreadPoolExecutor() as pool:
            call = pool.submit(engine.call, "research", {"operation": "run", "all": True, "on": "dask"})
            experiment_pid, worker_pid = services.noted_pids(tmp_path / "started")
            cluster[worker_pid].kill()
        runs = call.result().data["runs"]
        assert [run["outcome"] for run in runs] == ["verified", "refuted", None, "verified"]
        assert len(set(runs[-1]["starts"])) == 2
        assert "started it 2 times" in call.result().text
        assert (lab.verify().code, "started 2 times" in lab.ok("show", lab.id)) == (0, True)
        services.wait_for_end(experiment_pid)
        _cancel_ends_the_experiment(lab, engine, tmp_path / "cancelled", "dask")
        assert lab.label == "failed"

    def test_a_run_that_is_cancelled_in_the_queue_costs_no_try(self, lab, engine):
        distributed, gone = pytest.importorskip("distributed"), threading.Event()
        lab.frozen()
        nowhere = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
        nowhere["scheduler_kwargs"]["dashboard_address"] = "127.0.0.1:0"
        with distributed.LocalCluster(n_workers=0, **nowhere) as empty, ThreadPoolExecutor() as pool:
            lab.settings(f'[executors.dask]\naddress = "{empty.scheduler_address}"\n')
            payload = {"operation": "run", "ident": "1", "on": "dask"}
            call = pool.submit(engine.call, "research", payload, caller=Caller(cancelled=gone))
            services.wait_until(lambda: empty.scheduler.tasks or call.done())
            gone.set()
        assert call.result().data["role"] == "never started"
        lab.run()
        assert lab.verify("--unqualified").code == 0

    def test_with_no_address_it_starts_a_cluster_of_its_own(self, lab, capsule):
        pytest.importorskip("distributed")
        lab.frozen()
        done = capsule("run", "--all", "--on", "dask")
        assert (done.returncode, lab.label) == (0, "run"), done.stdout + done.stderr


class TestSsh:
    @pytest.fixture
    def host(self, lab, need, tmp_path):
        with services.sshd(need("/usr/sbin/sshd"), tmp_path, more=f"PATH={tmp_path}:/usr/bin:/bin") as settings:
            lab.settings(settings := f'{settings}{PYTHON}remote_root = "{tmp_path}/it\'s far; away"\n')
            yield settings

    def test_a_run_goes_there_and_its_outputs_come_back(self, lab, host, tmp_path):
        before = "open('results/where', 'w').write(os.environ['SSH_CONNECTION'] + os.getcwd())"
        lab.frozen(code=experiment(before=f"{before}; assert not os.path.exists('.env')")).write(".env", "KEY=1")
        assert lab.run("--on", "ssh").code == 0
        assert (lab.verify().code, "it's far; away" in lab.read("results/where")) == (0, True)
        assert not list((tmp_path / "it's far; away").iterdir())

    def test_cancelling_ends_the_remote_experiment(self, lab, engine, host, tmp_path):
        _cancel_ends_the_experiment(lab, engine, tmp_path / "started", "ssh")

    def test_results_that_do_not_come_back_fail_the_run(self, lab, host):
        said = lab.frozen(code=experiment(before="os.kill(os.getppid(), 9)")).run("--on", "ssh")
        assert (said.code, "did not come back" in said.text, lab.label) == (4, True, "failed")

    @pytest.mark.parametrize(
        ("old", "new", "words"),
        [(PYTHON, 'python = "no-such-python"\n', "not found"), ("it's far; away", "known/below", "Not a directory")],
        ids=["python", "remote_root"],
    )
    def test_a_host_that_is_not_fit_costs_no_try(self, lab, host, old, new, words):
        lab.frozen().settings(host.replace(old, new))
        said = lab.run("--on", "ssh").text
        assert (words in said, "Nothing was started" in said) == (True, True), said
        assert lab.data("show", "1")["runs"] == []

    def test_a_chatty_login_does_no_harm_and_a_host_that_fails_before_the_start_costs_no_try(self, lab, host, tmp_path):
        fails = f'case "$2" in *stdin*) rm {tmp_path}/down && exit 9; esac'
        (tmp_path / "chatty").write_text(f'#!/bin/sh\nprintf Welcome\n{fails}\nexec {sys.executable} "$@"\n')
        (tmp_path / "chatty").chmod(0o755)
        (tmp_path / "down").touch()
        lab.frozen().settings(host.replace(PYTHON, 'python = "chatty"\n'))
        assert lab.data("run", "1", "--on", "ssh")["error"].startswith("it could not be started (status 9)")
        assert lab.run("--on", "ssh").code == 0
        assert lab.verify("--unqualified").code == 0

    def test_an_image_is_handed_to_docker_which_here_is_a_stand_in(self, lab, host, tmp_path):
        script = f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nwhile [ "$1" != -- ]; do shift; done\nshift 3\n'
        (tmp_path / "docker").write_text(f'{script}exec {sys.executable} "$@"\n')
        (tmp_path / "docker").chmod(0o755)
        lab.settings(f'{host}image = "python:3"\n')
        assert "in the image python:3" in lab.frozen().run("--on", "ssh").text
        assert "--env=CAPSULE_SEED -- python:3 python3 run.py" in (tmp_path / "calls").read_text()


def test_slurm_by_batch_job_and_through_a_login_node(lab, need, tmp_path):
    services.need_slurm(need)
    resources = f'[executors.slurm]\ncpus = 1\nmem = "300M"\ntime = "00:05:00"\nremote_root = "{tmp_path}/shared"\n'
    note = "open('results/job', 'w').write(os.popen('squeue -ho %m/%l -j $SLURM_JOB_ID').read().strip())"

    def run(*args):
        return subprocess.run([*inside, CAPSULE, "run", *args, "--on", "slurm"], capture_output=True, text=True)

    def queue():
        return subprocess.run([*inside, "squeue", "-ho%T"], capture_output=True, text=True).stdout.split()

    def cancel_in_the_queue():
        subprocess.run([*inside, "scontrol", "update", "partition=main", "state=down"], check=True)
        with services.running(*inside, CAPSULE, "run", lab.id, "--on", "slurm") as command:
            services.wait_until(lambda: "PENDING" in queue() or command.poll() is not None)
            command.send_signal(signal.SIGINT)
            command.wait()
        services.wait_until(lambda: not queue(), 120)
        assert lab.data("show", lab.id)["runs"][-1]["role"] == "never started"
        subprocess.run([*inside, "scontrol", "update", "partition=main", "state=up"], check=True)

    with services.slurm(tmp_path) as inside:
        lab.frozen(code=experiment(before=note)).frozen(code=experiment(before=note))
        lab.settings(resources + 'partition = "absent"\n')
        assert "Slurm refused the job" in run("1").stdout
        lab.settings(resources)
        cancel_in_the_queue()
        done = run("--all")
        assert done.returncode == 0, done.stdout + done.stderr
        assert {file.read_text() for file in lab.root.glob("capsules/*/results/job")} == {"300M/5:00"}
        assert lab("verify", "1", "--no-judge", "--unqualified").code == 0

        conf = f"SLURM_CONF={tmp_path}/slurm.conf"
        with services.sshd(need("/usr/sbin/sshd"), tmp_path, inside=inside, more=conf) as ssh:
            login = f'{ssh}{PYTHON}{resources}host = "root@127.0.0.1"\n'
            lab.frozen(code=experiment(before=note)).settings(login + 'partition = "absent"\n')
            assert "Slurm refused the job" in run(lab.id).stdout
            lab.settings(login)
            cancel_in_the_queue()
            done = run(lab.id)
        assert (done.returncode, lab.read("results/job")) == (0, "300M/5:00"), done.stdout + done.stderr
        assert lab.verify("--unqualified").code == 0


class TestEnvironment:
    """The environment is real pixi's. It has no packages, so that no network is needed."""

    MANIFEST = '[workspace]\nchannels = []\nplatforms = ["linux-64", "linux-aarch64", "osx-arm64"]\n[tasks]\n'
    TASK = 'run = { cmd = "python run.py", env = { BY_TASK = "1" } }\n'

    def test_pixi_is_locked_before_the_code_is_hashed(self, lab, need):
        need("pixi")
        lab.frozen(code=experiment(before="os.environ['PIXI_PROJECT_ROOT'], os.environ['BY_TASK']"))
        lab.write("pixi.toml", self.MANIFEST + self.TASK)
        assert "Environment: pixi, locked by pixi.lock." in lab.run().text
        assert lab.verify().text.startswith("0001 verified:")
        lab.write("pixi.lock", lab.read("pixi.lock") + "\n")
        assert "pixi.lock changed" in lab.verify().text

    def test_a_script_check_runs_in_the_environment(self, lab, need):
        need("pixi")
        lab.new().write("checks.py", "import os\ndef ok(results):\n    return 'PIXI_PROJECT_ROOT' in os.environ\n")
        lab.write("prereg.toml", plan(more=check("script", "checks:ok", "script")))
        lab.ok("freeze", "1")
        lab.write("run.py", experiment())
        lab.write("pixi.toml", self.MANIFEST)
        lab.run()
        assert "checks:ok → True" in lab.verify().text

    def test_a_manifest_that_does_not_lock_costs_no_try(self, lab, need):
        need("pixi")
        lab.frozen().write("pixi.toml", self.MANIFEST + '[dependencies]\nno-such-package = "*"\n')
        assert "--no-pixi" in lab.run().text
        assert "not locked: pixi was switched off" in lab.run("--no-pixi").text
        assert lab.verify("--unqualified").code == 0

    def test_without_pixi_the_record_says_so(self, lab, monkeypatch):
        monkeypatch.setenv("PATH", path_without("pixi"))
        lab.frozen().ok("scaffold", "1")
        lab.run()
        assert "not locked: pixi is not installed" in lab.ok("show", "1")
        assert "not locked" in next(lab.path.glob("runs/*-run/meta.json")).read_text()
