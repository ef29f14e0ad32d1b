"""Run one attempt in a folder of its own. This is all that a remote machine executes.

It is sent there as source, so it uses only the standard library of Python 3.9.
As a program it may be given a folder to work in and a container image.
It reads a tar of `job.json` and `code/`, writes the line `STARTED`, and at the end a tar of `out/`:

    out/report.json    how it went
    out/results/       what the experiment wrote, with stdout.log
    out/control/       the same under the negative control
"""

from __future__ import annotations

import contextlib
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

STARTED = b"Capsule has started the run.\n"
# An enclosing pixi shell, or a seed or control that was left set, must not reach the experiment.
_NOT_INHERITED = ("CAPSULE_SEED", "CAPSULE_CONTROL", "PIXI_PROJECT_MANIFEST")
_CALL_CHECKS = """
import json, os, runpy, sys
os.chdir(os.path.dirname(os.path.abspath(__file__)))
answers = {}
for check, target in json.loads(os.environ["CAPSULE_CHECKS"]).items():
    try:
        module, function = target.split(":")
        names = runpy.run_path(module.replace(".", "/") + ".py")
        with open("results/results.json", encoding="utf-8-sig") as file:
            answer = names[function](json.load(file))
        is_bool = type(answer).__name__ in ("bool", "bool_")
        answers[check] = bool(answer) if is_bool else "it returned %.60r, not True or False" % (answer,)
    except BaseException as error:
        answers[check] = ("%s: %s" % (type(error).__name__, error))[:300]
with open("answers.json", "w") as file:
    json.dump(answers, file)
"""


class _Failure(Exception):
    """Ends the attempt. Its message goes into the record."""


def perform(stage: Path, stopped: Callable[[], bool], image: str = "") -> None:
    """Turn `job.json` and `code/` in *stage* into `out/`."""
    job = json.loads((stage / "job.json").read_text()) | {"image": image}
    (stage / "job.json").unlink()
    out = stage / "out"
    (out / "results").mkdir(parents=True)
    report: dict[str, Any] = {"ran": False, "host": platform.node()}
    try:
        _Attempt(job, stage, stopped, report).run()
    except _Failure as failure:
        report["error"] = str(failure)
    (out / "report.json").write_text(json.dumps(report))


class _Attempt:
    def __init__(self, job: dict[str, Any], stage: Path, stopped: Callable[[], bool], report: dict[str, Any]):
        self.job, self.stage, self.stopped, self.report = job, stage, stopped, report
        self.work = stage / "work"
        self.frozen = {name: (stage / "code" / name).read_bytes() for name in job["frozen"]}
        self.pixi = job["pixi"] and bool(job["image"] or shutil.which("pixi"))
        if self.pixi:
            self.python = ["pixi", "run", "--locked", "python"]
        else:
            self.python = ["python3" if job["image"] else sys.executable]

    def run(self) -> None:
        self._fresh_code()
        self.report["environment"] = self._prepare()
        self.report["ran"] = True
        self._experiment("results", {})
        self.report["scripts"] = self._call_checks("results")
        if self.job["control"] is not None:
            self._fresh_code()
            try:
                self._experiment("control", self.job["control"])
            except _Failure as failure:
                raise _Failure(f"negative control: {failure}") from None
            self.report["control_scripts"] = self._call_checks("control")

    def _prepare(self) -> str:
        if self.pixi or self.job["image"]:
            log = self.stage / "out/results/stdout.log"
            command = ["pixi", "install", "--locked"] if self.pixi else [*self.python, "--version"]
            # A package's build code gets no seed: a set-up that fails is no try, so it must not know the outcome.
            if self._call(command, {}, log):
                raise _Failure(f"the environment could not be set up: {_last_words(log)}")
            log.unlink()
        where = f" in the image {self.job['image']}" if self.job["image"] else ""
        if self.pixi:
            return f"pixi, locked by pixi.lock{where}"
        why = self.job["no_pixi_because"] or "pixi is not installed there"
        python = "python3" if where else f"{platform.python_implementation()} {platform.python_version()}"
        return f"the current interpreter ({python}{where}), not locked: {why}"

    def _fresh_code(self) -> None:
        """Start from the hashed code alone. Only the installed environment is kept from one step to the next."""
        self.work.mkdir(exist_ok=True)
        for entry in self.work.iterdir():
            if entry.is_symlink() or not entry.is_dir():
                entry.unlink()
            elif entry.name != ".pixi":
                shutil.rmtree(entry)
        shutil.copytree(self.stage / "code", self.work, symlinks=True, dirs_exist_ok=True)
        (self.work / "results/figures").mkdir(parents=True)

    def _experiment(self, name: str, variables: dict[str, str]) -> None:
        command = ["pixi", "run", "--locked", "run"] if self.pixi and self.job["task"] else [*self.python, "run.py"]
        log, kept = self.stage / f"{name}.log", self.stage / "out" / name
        try:
            status = self._call(command, {"CAPSULE_SEED": str(self.job["seed"]), **variables}, log)
        finally:
            _copy_regular(self.work / "results", kept)
            shutil.copyfile(log, kept / "stdout.log")
        self.report["exit_code"] = status
        for frozen, content in self.frozen.items():
            if not (self.work / frozen).is_file() or (self.work / frozen).read_bytes() != content:
                raise _Failure(f"the run changed the frozen file {frozen}")
        if status:
            raise _Failure(f"run.py exited {status}: {_last_words(log)}".rstrip(": "))

    def _call_checks(self, name: str) -> dict[str, Any]:
        """The scripts get a folder with only frozen files and results, so that no later code can change an answer."""
        if not self.job["scripts"]:
            return {}
        self._fresh_code()
        folder = Path(tempfile.mkdtemp(prefix=".checks-", dir=self.work))
        _copy_regular(self.stage / "out" / name, folder / "results")
        for file, content in {**self.frozen, ".call.py": _CALL_CHECKS.encode()}.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(content)
        variables = {"CAPSULE_SEED": str(self.job["seed"]), "CAPSULE_CHECKS": json.dumps(self.job["scripts"])}
        self._call([*self.python, f"{folder.name}/.call.py"], variables, self.stage / "checks.log")
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads((folder / "answers.json").read_text()))
        return {}

    def _call(self, command: list[str], variables: dict[str, str], log: Path) -> int:
        variables = {"PYTHONUNBUFFERED": "1", **variables}
        if self.job["image"]:
            command = [
                *("docker", "run", "--rm", "--init", f"--user={os.getuid()}", "--env=HOME=/tmp"),
                *(f"--volume={self.work}:/work", "--workdir=/work", *(f"--env={name}" for name in variables)),
                *("--", self.job["image"], *command),
            ]
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        deadline = time.monotonic() + self.job["timeout"]
        with log.open("ab") as output:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self.work,
                    env={**inherited, **variables, "PWD": str(self.work)},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except OSError as error:
                raise _Failure(f"{command[0]} cannot be started: {error.strerror}") from None
        try:
            while not (self.stopped() or time.monotonic() > deadline):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(0.05)
        finally:
            _end(process)
        raise _Failure("it was cancelled" if self.stopped() else f"it timed out after {self.job['timeout']:g} s")


def _end(process: subprocess.Popen[bytes]) -> None:
    """End its whole group, so that nothing can write to the results after they are taken."""
    if sys.platform == "win32":
        process.kill()
    else:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(1)
    process.wait()


def _last_words(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 2000))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines() if line.strip()]
    errors = [at for at, line in enumerate(lines) if line.startswith("Error:")]
    return " ".join(lines[errors[0] if errors else -1 :])[:300]


def _copy_regular(source: Path, target: Path) -> None:
    """Links are left behind: they could bring in any file of the machine."""
    target.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir() if source.is_dir() and not source.is_symlink() else ():
        if entry.is_dir() and not entry.is_symlink():
            _copy_regular(entry, target / entry.name)
        elif entry.is_file() and not entry.is_symlink():
            shutil.copyfile(entry, target / entry.name)


def pack(folder: Path, names: list[str], stream: IO[bytes]) -> None:
    with tarfile.open(fileobj=stream, mode="w|", dereference=True) as archive:
        for name in names:
            archive.add(folder / name, name)


def unpack(stream: IO[bytes], folder: Path, within: tuple[str, ...]) -> None:
    """Take only plain files, and only under the names *within*."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            target = (folder / member.name).resolve()
            allowed = any(target.is_relative_to(folder.resolve() / name) for name in within)
            if allowed and member.isfile() and (content := archive.extractfile(member)):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
                target.chmod(0o755 if member.mode & 0o100 else 0o644)


def main() -> None:
    scratch, image, *_ = *sys.argv[1:], "", ""
    root = Path(scratch).expanduser() if scratch else None
    if root:
        root.mkdir(parents=True, exist_ok=True)
    parent, signals = os.getppid(), []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    with tempfile.TemporaryDirectory(dir=root, prefix="capsule-run-") as stage:
        unpack(sys.stdin.buffer, Path(stage), ("job.json", "code"))
        sys.stdout.buffer.write(STARTED)
        sys.stdout.flush()
        # A new parent means that the connection or the cluster's worker has gone.
        perform(Path(stage).resolve(), lambda: bool(signals) or os.getppid() != parent, image)
        pack(Path(stage), ["out"], sys.stdout.buffer)


if __name__ == "__main__":
    main()
