"""Live logs, and runs that outlive the command that submitted them."""

import math
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.research.runs import jobs
from tests.plugins.research import services
from tests.plugins.research.cli_driver import Said, experiment, plan, writes

CAPSULE = Path(sys.executable).parent / "capsule"
TWICE = plan("min(results.x) > 0.5", "[sweep]\nreplicates = 2\n")


def waits_for(gate):
    """Code that logs a line, saves a checkpoint, and goes on once the file *gate* exists."""
    before = f"""
        open("epoch1.pt", "w").write(str(os.getppid()))
        print("epoch 1 of", os.environ.get("EPOCHS"), os.environ.get("ONLY_THERE"))
        while not os.path.exists({str(gate)!r}):
            time.sleep(0.02)
    """
    return writes("{'x': 1 + seed}", before)


def test_the_log_is_live_in_the_command_and_from_another(lab, tmp_path):
    lab.frozen(code=waits_for(tmp_path / "gate"))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([CAPSULE, "run", "1", "--follow"], **pipes) as run:
        try:
            assert run.stderr.readline() == "epoch 1 of None None\n"
            assert "epoch 1 of" in lab.ok("log", "1")
        finally:
            (tmp_path / "gate").touch()
        assert "checks held" in lab.ok("log", "1", "--follow")
    assert (run.returncode, list(lab.path.glob("runs/*/live.log"))) == (0, [])
    assert "epoch" not in lab.run().text.partition("Also written")[0]


def test_what_a_run_wrote_is_collected_after_its_command_was_killed(lab, tmp_path):
    lab.frozen(code=waits_for(tmp_path / "gate"))
    with services.running(CAPSULE, "run", "1") as run:
        services.wait_until(lambda: "epoch 1" in lab("log", "1").text)
        run.kill()
    try:
        assert "the experiment is still going" in lab("collect", "--all").text
    finally:
        (tmp_path / "gate").touch()
    services.wait_until(lambda: lab("collect", "1").code == 4)
    assert (lab.label, len(list(lab.path.glob("runs/*/files/epoch1.pt")))) == ("failed", 1)


@given(st.lists(st.text("ab é", max_size=5), max_size=5), st.sampled_from(["\n", "\r\n"]), st.integers(1, 7))
def test_a_log_gives_the_same_lines_however_it_is_cut_and_a_progress_bar_only_its_end(lines, end, size):
    shown, log = [], "".join(f"10%\r50%\r{line}.{end}" for line in lines).encode()
    with mock.patch.object(jobs, "_REDRAW_SECONDS", math.inf):
        take = jobs._by_line("", shown.append)
        for at in range(0, len(log), size):
            take(log[at : at + size])
    assert shown == [f"{line}." for line in lines]


def test_a_run_that_would_end_with_the_command_cannot_be_detached(lab):
    lab.frozen()
    for name in ("local", "dask"):
        assert "cannot be detached" in lab.run("--on", name, "--detach").text
    assert lab.data("show", "1")["runs"] == []


def submit_and_collect(lab, capsule, on, tmp_path):
    lab.frozen(TWICE, waits_for(tmp_path / "gate"))
    assert "was submitted" in capsule("run", lab.id, "--on", on, "--detach").text
    services.wait_until(lambda: "[1] epoch 1 of 30 None" in capsule("log", lab.id).text)
    assert (capsule("collect", "--all").code, "submitted" in lab.ok("list")) == (8, True)
    for refused in (lab.run(), lab("unfreeze", lab.id, "-y", "-r", "peeked"), lab.verify()):
        assert (refused.code, "capsule collect" in refused.text) == (1, True), refused.text
    (tmp_path / "gate").touch()
    assert capsule("collect", lab.id, "--wait").code == 0
    assert lab.verify("--unqualified").code == 0
    assert len(list(lab.path.glob("runs/*/files/cells/*/epoch1.pt"))) == 2


def cancel(lab, capsule, on, tmp_path):
    lab.frozen(code=waits_for(tmp_path / "never"))
    capsule("run", lab.id, "--on", on, "--detach")
    services.wait_until(lambda: "epoch 1" in capsule("log", lab.id).text)
    assert "files/epoch1.pt" in capsule("cancel", lab.id).text
    assert (lab.label, "epoch 1" in lab.ok("log", lab.id)) == ("failed", True)


def command_line(*prefix):
    def capsule(*args):
        done = subprocess.run(
            [*prefix, CAPSULE, *args], capture_output=True, text=True, env=os.environ | {"EPOCHS": "30"}
        )
        return Said(done.returncode, done.stdout + done.stderr)

    return capsule


def test_dask_keeps_a_run_after_its_submitter_has_gone(lab, tmp_path):
    pytest.importorskip("distributed")
    capsule = command_line()
    with services.dask(workers=1, env=os.environ | {"ONLY_THERE": "1"}) as (address, _):
        lab.settings(f'[executors.dask]\naddress = "{address}"\n')
        submit_and_collect(lab, capsule, "dask", tmp_path)
        cancel(lab, capsule, "dask", tmp_path)
        lab.frozen().run("--on", "dask", "--detach")
    lab.settings("")
    assert "is not what [executors.dask] names now" in lab("collect", lab.id).text
    assert "--yes gives the run up" in lab("cancel", lab.id).text
    assert "was given up" in lab.ok("cancel", lab.id, "--yes")
    lab.run()
    assert "1 earlier confirming run did not finish" in lab.verify().text


def test_slurm_keeps_a_run_and_returns_its_log_however_it_ends(lab, need, tmp_path):
    services.need_slurm(need)
    shared = tmp_path / "shared"
    lab.settings(f'[executors.slurm]\ncpus = 1\nmem = "300M"\nremote_root = "{shared}"\n')
    with services.slurm(tmp_path) as inside:
        capsule = command_line(*inside)
        submit_and_collect(lab, capsule, "slurm", tmp_path)
        cancel(lab, capsule, "slurm", tmp_path)

        lab.frozen(code=experiment(before="open('last.pt', 'w'); print('epoch 7'); os.kill(os.getppid(), 9)"))
        capsule("run", lab.id, "--on", "slurm", "--detach")
        services.wait_until(lambda: capsule("collect", lab.id).code == 4)
        assert "epoch 7\n" in lab.ok("log", lab.id) and "files/last.pt" in lab.ok("show", lab.id)

        lab.frozen(code=experiment("0.1"))
        capsule("run", lab.id, "--on", "slurm", "--detach")
        [report] = services.wait_until(lambda: list(shared.glob("*/out/report.json")))
        (report.parent / "results/results.json").write_text('{"x": 0.9}')
        assert "its outputs were changed before they were collected" in capsule("collect", lab.id).text
    assert list(shared.iterdir()) == []
