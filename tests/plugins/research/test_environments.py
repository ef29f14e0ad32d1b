"""What a run is started with, and what the record says of it."""

import json
import subprocess
import sys

import pytest

from tests.plugins.research.cli_driver import experiment, writes

SHELL = 'echo "{\\"x\\": 0.9$CAPSULE_SEED, \\"n\\": \\"$N_BOOT\\"}" > results/results.json\n'


@pytest.fixture
def venv(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [site] = (tmp_path / "env").glob("lib/*/site-packages")
    (site / "mytorch.py").write_text("")
    (site / "my_torch-2.1.dist-info").mkdir()
    (site / "my_torch-2.1.dist-info/RECORD").write_text("mytorch.py,,\n")
    return tmp_path / "env"


@pytest.mark.parametrize("way", ["VIRTUAL_ENV", "CONDA_PREFIX", "run.toml", ".venv"])
def test_the_users_interpreter_runs_the_code_and_its_packages_are_recorded(lab, venv, monkeypatch, way):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    lab.frozen(code=experiment(before="import mytorch"))
    if way == "run.toml":
        lab.write("run.toml", f'\ufeffpython = "{venv}/bin/python"\r\n')
    elif way == ".venv":
        (lab.root / ".venv").symlink_to(venv)
    else:
        monkeypatch.setenv(way, str(venv))
    assert lab.run().code == 0
    assert lab.data("show", "1")["packages"]["my-torch"] == "2.1"
    assert "Packages: my-torch 2.1, python 3." in lab.ok("show", "1")


def test_any_command_runs_with_its_variables_and_a_secret_is_not_recorded(lab, monkeypatch):
    monkeypatch.setenv("LAB_LOGIN", "hunter2")
    (lab.frozen().path / "run.py").unlink()
    lab.write("go.sh", f'test "$LAB_LOGIN" && {SHELL}')
    settings = 'command = "sh go.sh"\nversions = "echo tool 7"\nsecrets = ["LAB_LOGIN"]\nvariables = { N_BOOT = 5 }\n'
    lab.write("run.toml", settings)
    lab.run()
    assert lab.verify("--unqualified").code == 0
    assert (json.loads(lab.read("results/results.json"))["n"], "Versions: tool 7" in lab.ok("show", "1")) == ("5", True)
    assert "hunter2" not in lab.read("ledger.jsonl")
    lab.write("run.toml", settings.replace("5", "6"))
    assert lab.label == "stale (was verified)"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('command = "no-such-program x"', "'no-such-program' is not installed"),
        ('python = "/no/python"', "interpreter /no/python is not on"),
        ('environment = "UV"', "the capsule has no pyproject.toml"),
        ('secrets = ["NOT_SET"]', "the secret NOT_SET, which is not set"),
        ('variables = { CAPSULE_SEED = "1" }', "starts with CAPSULE_"),
        ('comand = "x"', "line 1, key comand"),
    ],
)
def test_an_environment_that_is_not_there_costs_no_try(lab, text, words):
    lab.frozen().write("run.toml", text)
    said = lab.run()
    assert (bool(said.code), words in said.text) == (True, True), said.text
    (lab.path / "run.toml").unlink()
    lab.run()
    assert lab.verify("--unqualified").code == 0


def test_of_the_shells_variables_only_plain_settings_are_recorded(lab, monkeypatch):
    for name, value in {"N_BOOT": "100", "COHORT": "ward-9", "API_KEY": "1234"}.items():
        monkeypatch.setenv(name, value)
    reads = "os.environ['N_BOOT'], os.getenv('COHORT'), os.environ['API_KEY'], os.environ['HOME'], os.getenv('UNSET')"
    lab.decided(code=experiment(before=reads))
    assert lab.data("show", "1")["variables"] == {"COHORT": "(not recorded)", "N_BOOT": "100", "UNSET": None}


def test_imported_workspace_code_is_recorded_kept_and_reproduced_from_its_copy(lab, monkeypatch):
    (library := lab.root / "lib/lab/metrics.py").parent.mkdir(parents=True)
    library.write_text("OFFSET = 0.7\n")
    monkeypatch.setenv("PYTHONPATH", "lib")
    lab.decided(code=writes("{'x': metrics.OFFSET + seed / 1e12}", "from lab import metrics"))
    assert lab.label == "verified"
    assert [each["path"] for each in lab.data("show", "1")["imported"]] == ["lib/lab/metrics.py"]
    library.write_text("OFFSET = 0.1  # mended\n")
    assert "lib/lab/metrics.py, which it imported, changed" in lab.verify().text
    assert lab("reproduce", "1").code == 0


def test_imported_code_that_changes_once_the_seed_is_known_is_disclosed(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    tune = f"open({str(tmp_path / 'knob.py')!r}, 'w').write('X = 1')\nimport importlib\nimportlib.invalidate_caches()\n"
    said = lab.decided(code=experiment(before=f"import time; time.sleep(0.05)\n{tune}import knob"))
    assert "Qualified: code that it imported was changed after the seed was drawn" in said.text


def test_a_uv_project_is_locked_and_run(lab, need, monkeypatch):
    need("uv")
    monkeypatch.setenv("UV_OFFLINE", "1")
    lab.frozen(code=experiment(before="import sys; assert sys.prefix == os.path.abspath('.venv')"))
    lab.write("pyproject.toml", '[project]\nname = "trial"\nversion = "0"\nrequires-python = ">=3.9"\n')
    lab.write("run.toml", 'environment = "uv"')
    said = lab.run().text
    assert "Environment: uv, locked by uv.lock." in said and "Also written" not in said
    assert (lab.verify("--unqualified").code, lab("reproduce", "1").code) == (0, 0)


def test_a_machine_without_uv_says_so_unless_uv_was_asked_for(lab, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    lab.frozen().write("uv.lock", "")
    assert "not locked: uv is not installed there" in lab.run("--pilot").text
    lab.write("pyproject.toml", "")
    lab.write("run.toml", 'environment = "uv"')
    assert lab.data("run", "1")["role"] == "never started"


def test_a_conda_environment_is_entered(lab, need, tmp_path):
    subprocess.run([need("micromamba"), "create", "-qy", "--offline", "-p", tmp_path / "env"], check=True)
    lab.frozen().write("go.sh", f'test "$CONDA_PREFIX" = {tmp_path / "env"} && {SHELL}')
    lab.write("run.toml", f'command = ["sh", "go.sh"]\nconda = "{tmp_path / "env"}"')
    said = lab.run()
    assert (said.code, "Environment: conda" in said.text) == (0, True), said.text


def test_the_agents_time_limit_is_not_a_runs(lab):
    lab.frozen(code=experiment(before="import time; time.sleep(0.4)")).settings("[agent]\ntimeout_seconds = 0.1\n")
    assert lab.run("--pilot").code == 0
    lab.settings("[run]\ntimeout_seconds = 0.1\n")
    assert "timed out after 0.1 s" in lab.run("--pilot").text
