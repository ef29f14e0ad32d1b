"""Choose the interpreter or environment of a run, and the variables that every executor gives it."""

import os
import re
import shutil
import sys
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core.plugin import redact
from capsule_plugins.kit.processes import run_process
from capsule_plugins.research.documents import Toml
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record.seed_use import source_files
from capsule_plugins.research.runs.run_file import RunFile

NOT_RECORDED = "(not recorded)"
_LOCK_SECONDS = 600
_LOCKERS = {"pixi": "pixi.toml", "uv": "pyproject.toml"}
_R_VERSIONS = 'cat(R.version.string, paste(rownames(p <- installed.packages()), p[, "Version"]), sep = "\\n")'
_READS_VARIABLE = re.compile(
    rb"""(?:environ(?:\.get)?|getenv|ENV)\s*[\[(]\s*["']([A-Za-z_]\w*)["']|["'](\w+)["'] (?:not )?in (?:os\.)?environ"""
)
_SHELL_VARIABLE = re.compile(rb"\$\{?([A-Z_][A-Z0-9_]+)()")
# These describe a machine or a job, so the submitter's value would be wrong anywhere else.
_OF_THE_MACHINE = re.compile(
    r"(CAPSULE|SLURM|SSH|DASK|PIXI|CONDA|UV|XDG|LC|LD|DYLD|PYTHON|NVIDIA|MASTER)(_\w*)?|PYTHON\w+|\w*PATH|HOME|USER|"
    r"LOGNAME|HOSTNAME|SHELL|TERM|LANG|DISPLAY|(OLD)?PWD|TE?MP(DIR)?|VIRTUAL_ENV|\w+_VISIBLE_DEVICES|(LOCAL_)?RANK|WORLD_SIZE"
)
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASS\w*|PWD|CREDENTIALS?|AUTH|COOKIE|DSN)(?:_|$)", re.IGNORECASE
)
_PLAIN_SETTING = re.compile(r"[-+]?[\d.]{1,9}([eE][-+]?\d{1,3})?|true|false|yes|no|on|off|", re.IGNORECASE)


class Environment(NamedTuple):
    """The part of a job that says what to start, and in what."""

    choice: dict[str, Any]
    command: list[str]
    versions: list[str]


def choose_environment(
    folder: Path, run_file: RunFile, root: Path | None, *, use_pixi: bool, shares_files: bool, home: Path | None = None
) -> Environment:
    """Choose by run.toml, else by the files in *folder*, else take the active interpreter.

    *root* is the workspace, and *home* the capsule's own folder if *folder* is a copy.
    This machine's interpreters mean nothing to an executor unless it *shares_files*.
    """
    kind, why = _kind(folder, run_file, use_pixi=use_pixi)
    python, name = _active_python(root) if shares_files else ("", "")
    if run_file.python:
        relative = "/" in run_file.python and not run_file.python.startswith("~")
        python = os.path.normpath((home or folder) / run_file.python) if relative else run_file.python
        name = f"the interpreter {run_file.python}"
    # What run.toml did not ask for may give way to the interpreter, on a machine that lacks it.
    required = bool(run_file.python) or (kind == run_file.environment != "active")
    choice = {"kind": kind, "conda": run_file.conda, "python": python, "name": name, "required": required, "why": why}
    command = list(run_file.command)
    if not command:
        has_task = kind == "pixi" and "run" in Toml.read(folder / "pixi.toml").data.get("tasks", {})
        command = ["run"] if has_task else ["python", "run.py"]
    in_r = Path(command[0]).name == "Rscript"
    return Environment(choice, command, list(run_file.versions) or ([command[0], "-e", _R_VERSIONS] if in_r else []))


def _kind(folder: Path, run_file: RunFile, *, use_pixi: bool) -> tuple[str, str]:
    """Give the kind of environment, and why it is not locked if it is the active one."""
    needs = {**_LOCKERS, "conda": "" if run_file.conda else "environment.yml"}
    if run_file.conda:
        return "conda", ""
    if run_file.python or run_file.environment == "active":
        return "active", "run.toml chose it"
    if run_file.environment != "auto" and (use_pixi or run_file.environment != "pixi"):
        if not (folder / needs[run_file.environment]).is_file():
            raise ResearchError(
                f"run.toml asks for {run_file.environment}, and the capsule has no {needs[run_file.environment]}."
            )
        return run_file.environment, ""
    if (folder / "uv.lock").is_file():
        return "uv", ""
    if not (folder / "pixi.toml").is_file():
        return "active", "the capsule has no pixi.toml or uv.lock"
    if not use_pixi:
        return "active", "pixi was switched off"
    if not (shutil.which("pixi") or (folder / "pixi.lock").is_file()):
        return "active", "pixi is not installed"
    return "pixi", ""


def _active_python(root: Path | None) -> tuple[str, str]:
    """Give the interpreter that the user works with, and a name for it. Both are empty if that is Capsule's own."""
    candidates = [
        (os.environ.get("VIRTUAL_ENV"), "the active virtual environment"),
        (os.environ.get("CONDA_PREFIX"), "the active conda environment"),
        (str(root / ".venv") if root else None, "the workspace's virtual environment"),
    ]
    found = [
        (Path(prefix, program), f"{name} {Path(prefix).name}")
        for prefix, name in candidates
        for program in ("bin/python", "Scripts/python.exe", "python.exe")
        if prefix and Path(prefix, program).is_file()
    ]
    # Of two that are active, the one that was activated last comes first on PATH.
    first_on_path = Path(shutil.which("python") or sys.executable)
    found.sort(key=lambda each: each[0] != first_on_path)
    return (str(found[0][0]), found[0][1]) if found else ("", "")


def require_programs(folder: Path, chosen: Environment) -> None:
    """Raise if this machine lacks the interpreter or the command. Found before a seed is drawn, that costs nothing."""
    if chosen.choice["kind"] != "active":
        return
    python, program = chosen.choice["python"], chosen.command[0]
    found = python and shutil.which(str(Path(python).expanduser()))
    if python and not found:
        raise ResearchError(f"The interpreter {python} is not on this machine. Mend python in run.toml.")
    path = os.pathsep.join(filter(None, (found and str(Path(found).parent), os.environ.get("PATH"))))
    if program != "python" and not shutil.which(str(folder / program) if "/" in program else program, path=path):
        raise ResearchError(f"{program!r} is not installed, or cannot be executed. Mend that, or command in run.toml.")


def lock(folder: Path, kind: str, cancelled: threading.Event) -> None:
    """Bring pixi.lock or uv.lock up to date. This comes before the code is hashed."""
    if kind not in _LOCKERS or not shutil.which(kind):
        return
    place = ["--manifest-path", str(folder / "pixi.toml")] if kind == "pixi" else ["--project", str(folder)]
    with run_process([kind, "lock", *place], cwd=folder, timeout=_LOCK_SECONDS, cancelled=cancelled) as locking:
        if locking.exit_code:
            instead = "pass --no-pixi" if kind == "pixi" else 'set environment = "active" in run.toml'
            raise ResearchError(
                f"{kind} cannot lock {folder / _LOCKERS[kind]}: {' '.join(locking.text.split())[-400:]}\n"
                f"Nothing was run. Mend it, or {instead} to use the current interpreter."
            )


def settings_from_shell(folder: Path, names: Iterable[str], run_file: RunFile) -> dict[str, str | None]:
    """Give this shell's value, or `None`, for each variable that the code reads by name.

    Secrets and facts about the machine are not among them, and neither is what run.toml sets.
    """
    read = set()
    for path in source_files(folder, names):
        pattern = _SHELL_VARIABLE if path.suffix in (".sh", ".bash") else _READS_VARIABLE
        read |= {(first or second).decode() for first, second in pattern.findall(path.read_bytes())}
    read -= {*run_file.variables, *run_file.secrets}
    values = {name: os.environ.get(name) for name in sorted(read) if not _OF_THE_MACHINE.fullmatch(name)}
    return {
        name: value
        for name, value in values.items()
        if not _SECRET_NAME.search(name) and (value is None or redact(value) == value)
    }


def for_the_record(from_shell: Mapping[str, str | None]) -> dict[str, str | None]:
    """Keep numbers and switches, and only the name of any other variable: nobody chose to publish its value."""
    return {
        name: value if value is None or _PLAIN_SETTING.fullmatch(value) else NOT_RECORDED
        for name, value in from_shell.items()
    }


def declared_variables(run_file: RunFile) -> dict[str, str | None]:
    """Give the variables that run.toml sets, and this shell's values of the secrets that it names."""
    if missing := [name for name in run_file.secrets if name not in os.environ]:
        raise ResearchError(f"run.toml names the secret {missing[0]}, which is not set. Export it, and run again.")
    return {**run_file.variables, **{name: os.environ[name] for name in run_file.secrets}}


def python_path(variables: Mapping[str, str | None]) -> list[str]:
    """Give the folders of PYTHONPATH: as run.toml sets it, or else this shell's, which are made absolute."""
    if declared := variables.get("PYTHONPATH"):
        return declared.split(os.pathsep)
    return [str(Path(each).absolute()) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
