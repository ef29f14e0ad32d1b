"""Tasks: checking out a real commit's parent, and judging a project by that commit's tests."""

import fnmatch
import json
import os
import shutil
import subprocess
import tempfile
import time
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from bench.trial import TrialError
from tests.plugins.hosts.driver import run_isolated

SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"]
_GIT_ENV = {"PATH": os.pathsep.join(SYSTEM_PATH), "GIT_CONFIG_GLOBAL": os.devnull}


def git(folder: Path | str, *args: str, **variables: str) -> bytes:
    done = subprocess.run(["git", "-C", folder, *args], capture_output=True, env=_GIT_ENV | variables)
    if done.returncode:
        raise TrialError(f"git {args[0]} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


@dataclass(frozen=True)
class Task:
    folder: Path
    repository: str
    commit: str
    kind: str
    set: str
    statement: str
    tests: list[str]
    check: str
    path: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> "Task":
        try:
            return cls(folder, **tomllib.loads((folder / "task.toml").read_text(encoding="utf-8-sig")))
        except (OSError, TypeError, tomllib.TOMLDecodeError) as error:
            raise TrialError(f"{folder}/task.toml is not a task: {error}. --help gives the format.") from None

    @property
    def name(self) -> str:
        return self.folder.name

    def variables(self, project: Path) -> dict[str, str]:
        """The environment in which the project's tools work."""
        own = {name: value.replace("{project}", str(project)) for name, value in self.env.items()}
        return {"PATH": os.pathsep.join([*self.path, *SYSTEM_PATH]), "LANG": "C.UTF-8", **own}

    def check_out(self, project: Path, *, fixed: bool = False) -> None:
        """Make *project* a repository whose only commit holds the files from before the fix, or after it."""
        project.mkdir(parents=True, exist_ok=True)
        self._write_files(self.commit if fixed else f"{self.commit}^", project)
        git(project, "init", "--quiet", "--initial-branch=main")
        git(project, "config", "user.name", "Developer")
        git(project, "config", "user.email", "developer@example.com")
        git(project, "add", "--all", "--force")
        git(project, "commit", "--quiet", "--message=Import the project")
        for name, target in self.links.items():
            (project / name).symlink_to(target)
        (project / ".git/info/exclude").write_text("".join(f"/{name}\n" for name in self.links))

    def passing(self, project: Path) -> frozenset[str]:
        """The commit's tests that pass on a copy of *project*."""
        with tempfile.TemporaryDirectory() as scratch:
            copy, fixed, report = (Path(scratch, each) for each in ("project", "fixed", "report.xml"))
            shutil.copytree(project, copy, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
            for path in self._test_files(copy):
                (copy / path).unlink()
            self._write_files(self.commit, fixed)
            for path in self._test_files(fixed):
                (copy / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(fixed / path, copy / path)
            env = self.variables(copy) | {"HOME": scratch, "REPORT": str(report)}
            try:
                run_isolated(["bash", "-c", self.check], env=env, cwd=copy)
                return _passed_in(report)
            except (subprocess.TimeoutExpired, FileNotFoundError, ElementTree.ParseError):
                return frozenset()

    def prepare(self) -> str:
        """Find and keep the tests that a solution must pass, and say how many there are."""
        (self.folder / "required.json").unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            self.check_out(Path(scratch, "before"))
            self.check_out(Path(scratch, "after"), fixed=True)
            before, started = self.passing(Path(scratch, "before")), time.monotonic()
            after, seconds = self.passing(Path(scratch, "after")), time.monotonic() - started
            # No solution could pass a test whose name differs from run to run.
            after &= self.passing(Path(scratch, "after"))
        if not after - before:
            raise TrialError(
                f"{self.name}: no test turns green ({len(before)} pass before the commit, {len(after)} after). "
                "Run its `check` by hand in a checkout."
            )
        required = {"turn_green": sorted(after - before), "stay_green": sorted(after & before)}
        (self.folder / "required.json").write_text(json.dumps(required, indent=1))
        return f"{self.name}: {len(after - before)} turn green, {len(after & before)} stay green, in {seconds:.0f} s"

    def required(self) -> frozenset[str]:
        if not (self.folder / "required.json").exists():
            raise TrialError(f"{self.name} is not prepared. Run `prepare {self.name}` first.")
        required = json.loads((self.folder / "required.json").read_text())
        return frozenset(required["turn_green"] + required["stay_green"])

    def failing(self, project: Path) -> list[str]:
        """The required tests that *project* fails twice: a busy machine can fail a project's timed tests once."""
        failed = self.required() - self.passing(project)
        return sorted(failed and failed - self.passing(project))

    def _write_files(self, revision: str, target: Path) -> None:
        # `git archive` would leave out what the project marks export-ignore.
        with tempfile.TemporaryDirectory() as scratch:
            index = str(Path(scratch, "index"))
            target.mkdir(exist_ok=True)
            git(self.repository, f"--work-tree={target}", "read-tree", "--reset", "-u", revision, GIT_INDEX_FILE=index)

    def _test_files(self, root: Path) -> list[str]:
        paths = (os.path.relpath(Path(at, name), root) for at, _, names in os.walk(root) for name in names)
        return [path for path in paths if any(fnmatch.fnmatchcase(path, pattern) for pattern in self.tests)]


def _passed_in(report: Path) -> frozenset[str]:
    passed, others = set(), set()
    for case in ElementTree.parse(report).iter("testcase"):
        spoiled = any(child.tag in ("failure", "error", "skipped") for child in case)
        (others if spoiled else passed).add(f"{case.get('classname', '')}::{case.get('name')}")
    return frozenset(passed - others)
