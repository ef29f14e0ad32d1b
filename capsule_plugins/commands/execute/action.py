"""The `execute` action: run a short program over files or capsules, and show only what it prints."""

import json
import os
import shlex
import shutil
from pathlib import Path

import attrs

from capsule_core import Action, Caller, Effect, Engine, PayloadError, Result, option
from capsule_core.plugin import parse_id
from capsule_plugins.commands.execute import jobs
from capsule_plugins.commands.execute.program import LANGUAGES, Program, commands_for, language_named, write_source
from capsule_plugins.commands.parts import keep, workers
from capsule_plugins.commands.run import (
    ViewOptions,
    check_profile,
    report,
    require_command,
    with_status,
    working_folder,
)
from capsule_plugins.kit.processes import Finished
from capsule_plugins.kit.workspace import resolve_path, workspace_root

_LONGEST_CODE = 256 * 1024
_MOST_INPUTS = 64
_LARGEST_INPUT = 256 * 2**20


@attrs.frozen(kw_only=True)
class Execute:
    """Run a short program or a jq expression over files or capsules, and show only its result.

    Its arguments are the paths of the inputs, files first, and the first input is its stdin.
    It runs with your rights: this is no sandbox.
    """

    language: str = option(f"{', '.join(LANGUAGES)}.", default="python", example="python")
    code: str = option("The program.", default="", positional=True, example="print(6 * 7)")
    path: str | None = option("A file to work on.", default=None)
    paths: tuple[str, ...] = option("Several files.", default=())
    capsule_id: str | None = option("A capsule to work on.", default=None)
    capsule_ids: tuple[str, ...] = option("Several capsules.", default=())
    intent: str = option("What you are looking for; such lines are kept.", default="")
    env: dict[str, str] = option("Further variables.", default=attrs.Factory(dict))
    cwd: str | None = option("The folder to run in, in place of a temporary one.", default=None)
    root: str | None = option("The folder that paths start from and stay in.", default=None)
    timeout_ms: int = option(
        "When to stop it; with job_id, how long to wait.", default=30_000, minimum=100, maximum=3_600_000
    )
    max_output_bytes: int = option("Output at which to stop it.", default=8 * 2**20, minimum=1, maximum=256 * 2**20)
    max_chars: int = option("Longest view.", default=12_000, minimum=100)
    profile: str = option("A profile's name, or raw for all of the output.", default="auto")
    background: bool = option("Give a job_id at once.", default=False)
    job_id: str | None = option("Get this job's result, in place of running code.", default=None)
    cancel: bool = option("With job_id, stop the job.", default=False)

    def __attrs_post_init__(self) -> None:
        language_named(self.language)
        if bool(self.code.strip()) == bool(self.job_id) or (self.cancel and not self.job_id):
            raise ValueError("give either code, or the job_id of a background run to get or cancel")
        if len(self.code) > _LONGEST_CODE:
            raise ValueError(f"code has {len(self.code):,} characters, and the limit is {_LONGEST_CODE:,}")
        if len(self.files) + len(self.capsules) > _MOST_INPUTS:
            raise ValueError(f"a program takes at most {_MOST_INPUTS} files and capsules")

    @property
    def files(self) -> list[str]:
        return [each for each in (self.path, *self.paths) if each]

    @property
    def capsules(self) -> list[str]:
        return [parse_id(each) for each in (self.capsule_id, *self.capsule_ids) if each]


def execute(payload: Execute, engine: Engine, caller: Caller) -> Result:
    """Run a program or start it as a job, or give a job's result."""
    check_profile(payload.profile, engine)
    if payload.job_id:
        job_id = payload.job_id.strip().lower()
        finished = jobs.outcome(job_id, engine, caller, wait_ms=payload.timeout_ms, cancel=payload.cancel)
        return _result(finished, "", payload, engine, caller) if finished else _job_is_running(job_id)
    language = language_named(payload.language)
    files = [_input_file(name, payload, engine, caller) for name in payload.files]
    # A shell program is a command line, which profiles and the never-store list can read.
    command = payload.code if language in ("shell", "zsh", "powershell") else ""
    secret = engine.never_stores(command=command) or any(
        engine.never_stores(path=name) for name in (*payload.files, *map(str, files))
    )
    if secret and payload.background:
        raise PayloadError("A job's output is kept on disk, and this one reads secrets. Run it without background.")
    program = _prepare(language, files, payload, engine, caller)
    lines = [shlex.join([Path(argv[0]).name, *argv[1:]]) for argv in program.commands]
    try:
        for line in filter(None, [command, *lines]):
            require_command(line, Path(program.cwd) if payload.cwd else caller.cwd, caller)
        if payload.background:
            return _job_is_running(jobs.start(program, engine, caller))
    except BaseException:
        shutil.rmtree(program.folder, ignore_errors=True)
        raise
    with workers(1, caller) as pool:  # An interrupt cannot strike there while the child is being started.
        finished = pool.submit(program.run, caller.cancelled).result()
    result = _unstored(finished) if secret else _result(finished, command, payload, engine, caller)
    if result.exit_code and not payload.cwd and "no such file" in result.text.lower():
        hint = '[It ran in a temporary folder. Pass path, or set cwd to ".".]'
        return attrs.evolve(result, text=f"{result.text}\n{hint}")
    return result


def _input_file(name: str, payload: Execute, engine: Engine, caller: Caller) -> Path:
    path = resolve_path(name, engine, caller, root=payload.root)
    if not (os.access(path, os.R_OK) and path.is_file()):
        raise PayloadError(f"{name[-200:]} is not a readable file, so nothing was run. Check the path.")
    _check_size(name, path.stat().st_size)
    return path


def _check_size(name: str, size: int) -> None:
    if size > _LARGEST_INPUT:
        raise PayloadError(f"{name} is over the limit of {_LARGEST_INPUT >> 20} MiB for an input. Stream it with run.")


def _prepare(language: str, files: list[Path], payload: Execute, engine: Engine, caller: Caller) -> Program:
    import tempfile

    folder = Path(tempfile.mkdtemp(prefix="capsule-execute-"))
    try:
        source = write_source(language, payload.code, folder)
        inputs = [str(path) for path in (*files, *(_copy(each, folder, engine) for each in payload.capsules))]
        # Unbuffered, or a time-out would lose what had been printed.
        env = {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "WORKSPACE": str(workspace_root(caller, payload.root))}
        return Program(
            folder=str(folder),
            commands=commands_for(language, source, inputs),
            cwd=str(working_folder(payload.cwd, caller) if payload.cwd else folder),
            env=env | payload.env,
            stdin_file=inputs[0] if inputs and language != "jq" else None,
            timeout_ms=payload.timeout_ms,
            max_output_bytes=payload.max_output_bytes,
        )
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _copy(capsule_id: str, folder: Path, engine: Engine) -> Path:
    with (folder / capsule_id).open("wb") as file:
        for chunk in engine.chunks(capsule_id):
            file.write(chunk)
            _check_size(capsule_id, file.tell())
    return folder / capsule_id


def _result(finished: Finished, command: str, payload: Execute, engine: Engine, caller: Caller) -> Result:
    with finished:
        capsule_id = keep(finished.output, engine, command=command, cwd=caller.cwd, references=payload.capsules)
        options = ViewOptions(query=payload.intent, profile=payload.profile, max_chars=payload.max_chars)
        result = report(finished, options, engine, caller, command=command, cwd=caller.cwd)
    data = {**result.data, "capsule_id": capsule_id, "never_stored": capsule_id is None}
    return attrs.evolve(result, data=data, capsule_id=capsule_id)


def _unstored(finished: Finished) -> Result:
    """Give the output whole and unstored, since what is derived from a secret may be one."""
    with finished:
        output = finished.text
    data = {"output": output, "exit_code": finished.exit_code, "route": "passthrough", "never_stored": True}
    return Result(with_status(output, finished.exit_code, finished.stopped), data=data, exit_code=finished.exit_code)


def _job_is_running(job_id: str) -> Result:
    call = json.dumps({"action": "execute", "payload": {"job_id": job_id}}, separators=(",", ":"))
    return Result(f"Running. To wait for its result: {call}", data={"job_id": job_id, "running": True})


def _effects(payload: Execute) -> Effect:
    return Effect.READ if payload.job_id and not payload.cancel else Effect.EXECUTE


ACTION = Action("execute", Execute, execute, effects=Effect.READ | Effect.EXECUTE, effects_of=_effects, group="Output")
