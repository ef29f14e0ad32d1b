"""Run one job in a folder of its own. This is all that a remote machine executes.

It is sent there as source, so it is one file and uses only the standard library of Python 3.9.
A job's folder starts with `job.json` and `code/`, and ends with `out/`:

    out/report.json      how it went
    out/results/         what the experiment wrote to results/, with stdout.log
    out/files/           whatever else it wrote
    out/control/         its results under the negative control
    out/control-files/   whatever else it wrote there

`main` describes the ways to call it as a program.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

STARTED = b"Capsule has started the run.\n"
LOG = "stdout.log"
LITTER = re.compile(
    r"\.(pixi|git|venv|DS_Store|ipynb_checkpoints|\w+_cache|.*\.sw[op]|.*\.draft|[0-9a-f]{16}\.tmp)|__pycache__|Thumbs\.db|.*~"
)
"""Caches and editors' files, which belong to no code, input or output."""

# The experiment works two folders down, so that what it writes to `../results` is found too.
_WORKING_FOLDER = "work/up/capsule"
_SUPPORT = "work/.capsule"
# Copies of the code get this time, so any other shows a write, and a later time of access shows a read.
_UNTOUCHED = 1_000_000_000
_CLOCK_TICK_NS = 20_000_000
_LOG_CHUNK = 2**16
# An enclosing pixi shell, or what an enclosing run was given, must not reach the experiment.
_NOT_INHERITED = re.compile(r"CAPSULE_(SEED|CONTROL|REPLICATE|PARAMETER\w+|INPUT_\w+)|PIXI_PROJECT_MANIFEST")
_CALL_CHECKS = """
import json, math, os, runpy, sys
os.chdir(os.path.dirname(os.path.abspath(__file__)))
finite = lambda token: float(token) if math.isfinite(float(token)) else None
answers = {}
for check, target in json.loads(os.environ["CAPSULE_CHECKS"]).items():
    try:
        module, function = target.split(":")
        names = runpy.run_path(module.replace(".", "/") + ".py")
        with open("results/results.json", encoding="utf-8-sig") as file:
            answer = names[function](json.load(file, parse_constant=finite, parse_float=finite))
        is_bool = type(answer).__name__ in ("bool", "bool_")
        answers[check] = bool(answer) if is_bool else "it returned %.60r, not True or False" % (answer,)
    except BaseException as error:
        answers[check] = ("%s: %s" % (type(error).__name__, error))[:300]
with open("answers.json", "w") as file:
    json.dump(answers, file)
"""
# Every Python process of the experiment loads this, and notes its packages and imports as it exits.
_SITECUSTOMIZE = """
import atexit, os, sys
def _report(folder=os.path.dirname(os.path.abspath(__file__))):
    import json
    modules = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    installed = [os.path.join(path, name) for path in sys.path if os.path.isdir(path) for name in os.listdir(path)]
    with open(os.path.join(folder, "%d.json" % os.getpid()), "w") as file:
        json.dump({
            "modules": {name: os.path.abspath(path) for name, path in modules.items() if isinstance(path, str)},
            "packages": [name for name in installed if name.endswith((".dist-info", ".egg-info"))],
            "python": sys.version.split()[0], "prefix": sys.prefix, "library": os.path.dirname(os.__file__),
        }, file)
atexit.register(_report)
sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
_this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = _this
"""


class _Failure(Exception):
    """Ends the job. Its message goes into the record."""


def hash_file(path: str | Path) -> str:
    """Give the SHA-256 of a file."""
    found = hashlib.sha256()
    with Path(path).open("rb", buffering=0) as file:
        while block := file.read(2**20):
            found.update(block)
    return found.hexdigest()


def hash_listing(hashes: dict[str, str]) -> str:
    """Hash a set of files: the SHA-256 of the lines that `sha256sum` prints for them, sorted by name."""
    return hashlib.sha256(os.fsencode("".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes)))).hexdigest()


def hash_folder(folder: Path, names: list[str] | None = None) -> str:
    """Hash every file in *folder*, or in those of its subfolders that have these *names*."""
    found = {name: path for name, path, _ in _files(str(folder), skip=None)}
    chosen = [name for name in found if names is None or name.partition("/")[0] in names]
    return hash_listing({name: hash_file(found[name]) for name in chosen})


def input_files(path: Path) -> Iterator[tuple[str, str, os.stat_result]]:
    """Give the name, path and status of each file of an input. A single file has the empty name."""
    return _files(str(path), skip=LITTER) if path.is_dir() else iter([("", str(path), path.stat())])


def _files(
    folder: str, skip: re.Pattern[str] | None, prefix: str = "", above: tuple[str, ...] = ()
) -> Iterator[tuple[str, str, os.stat_result]]:
    real = os.path.realpath(folder)
    if real in above:  # A link back up the tree would never end.
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if skip and skip.fullmatch(entry.name):
                continue
            if entry.is_dir():
                yield from _files(entry.path, skip, f"{prefix}{entry.name}/", (*above, real))
            elif entry.is_file():
                yield prefix + entry.name, entry.path, entry.stat()


def hash_input(path: Path, cache: Path) -> dict[str, Any]:
    """Give the `sha256`, `files` and `size` of a file or folder. Only files that changed are read again."""
    cache_file = cache / f"{hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]}.json"
    known: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError, KeyError):
        stored = json.loads(cache_file.read_bytes())
        known = stored["files"] if stored["format"] == 1 else {}
    settled_before = time.time_ns() - _CLOCK_TICK_NS
    hashes, entries, size = {}, {}, 0
    for name, file, status in input_files(path):
        # Unlike the time of modification, the time of change cannot be set back.
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"
        cached_stamp, _, cached_hash = known.get(name, "").partition(" ")
        hashes[name] = cached_hash if cached_stamp == stamp else hash_file(file)
        size += status.st_size
        if status.st_ctime_ns < settled_before:
            entries[name] = f"{stamp} {hashes[name]}"
    if entries != known:
        with contextlib.suppress(OSError):
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            _write_json(cache_file, {"format": 1, "files": entries})
    return {"sha256": hashes.get("") or hash_listing(hashes), "files": len(hashes), "size": size}


def _write_json(path: Path, value: object) -> None:
    draft = path.with_name(f".{os.urandom(6).hex()}.draft")
    draft.write_text(json.dumps(value))
    draft.replace(path)


def _download(url: str, sha256: str, cache: Path, stopped: Callable[[], bool]) -> Path:
    """Fetch a file once for each machine. Only bytes with the declared hash are kept."""
    target = cache / sha256 / (re.sub(r"[^\w.-]", "_", url.partition("?")[0].rpartition("/")[2]).strip(".") or "data")
    if target.is_file():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, "download")
        with urllib.request.urlopen(url, timeout=120) as response, draft.open("wb") as file:
            while block := response.read(2**20):
                if stopped():
                    raise _Failure("it was cancelled")
                file.write(block)
        if (found := hash_file(draft)) != sha256:
            raise _Failure(f"{url} has changed: its SHA-256 is {found[:12]}, and the plan says {sha256[:12]}")
        draft.replace(target)
    return target


def perform(stage: Path, stopped: Callable[[], bool], echo: Callable[[bytes], object], image: str = "") -> None:
    """Turn `job.json` and `code/` in *stage* into `out/`. *echo* is given the log as it grows."""
    job = json.loads((stage / "job.json").read_text())
    described = hash_file(stage / "job.json")
    (stage / "job.json").unlink()
    (stage / "out/results").mkdir(parents=True)
    report: dict[str, Any] = {"ran": False, "host": platform.node(), "job": described}
    try:
        _Job(job, stage, stopped, echo, image, report).run()
    except _Failure as failure:
        report["error"] = str(failure)
    except OSError as error:
        report["error"] = f"{error.filename or 'a file'}: {error.strerror or error}"
    report["outputs"] = hash_folder(stage / "out", ["results", "control"])
    _write_json(stage / "out/report.json", report)


class _Job:
    """The steps of one job. Each adds what it learns to *report*."""

    def __init__(
        self,
        job: dict[str, Any],
        stage: Path,
        stopped: Callable[[], bool],
        echo: Callable[[bytes], object],
        image: str,
        report: dict[str, Any],
    ) -> None:
        self.job, self.stage, self.report = job, stage, report
        self.stopped, self.echo, self.image = stopped, echo, image
        self.work = stage / _WORKING_FOLDER
        self.frozen = {name: (stage / "code" / name).read_bytes() for name in job["frozen"]}
        self.cache = Path(job["cache"]) if Path(job["cache"]).is_dir() else Path("~/.cache/capsule-inputs").expanduser()
        self.inputs: dict[str, Path] = {}
        self.variables: dict[str, str | None] = dict(job["variables"])
        self.launcher: list[str] = []
        """What goes before a command to run it in the environment."""
        self.python = "python3" if image else sys.executable
        self.command: list[str] = job["command"]

    def run(self) -> None:
        self.report["code"] = hash_folder(self.stage / "code")
        self._find_inputs()
        self._fresh_code()
        self.report["environment"] = self._set_up() + (f", in the image {self.image}" if self.image else "")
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

    def _find_inputs(self) -> None:
        for name, wanted in self.job["inputs"].items():
            if wanted["path"] and Path(wanted["path"]).exists():
                self.inputs[name] = Path(wanted["path"])
            elif wanted["url"]:
                try:
                    self.inputs[name] = _download(wanted["url"], wanted["sha256"], self.cache, self.stopped)
                except (OSError, ValueError) as error:
                    raise _Failure(f"input {name} cannot be fetched from {wanted['url']}: {error}") from None
            else:
                raise _Failure(f"input {name} is not present on {platform.node()}, at {wanted['path']}")
            if wanted["variable"]:
                self.variables[wanted["variable"]] = str(self.inputs[name])
        if changed := self._changed_input():
            raise _Failure(f"input {changed} on {platform.node()} is not the one that was hashed")

    def _changed_input(self) -> str | None:
        for name, path in self.inputs.items():
            if not path.exists() or hash_input(path, self.cache)["sha256"] != self.job["inputs"][name]["sha256"]:
                return name
        return None

    def _set_up(self) -> str:
        """Install or find the environment, and describe it.

        A package's build code gets no seed: a set-up that fails is no try, so it must not know the outcome.
        """
        wanted = self.job["environment"]
        kind = wanted["kind"]
        if kind in ("pixi", "uv") and not (self.image or shutil.which(kind)):
            if wanted["required"]:
                raise _Failure(f"run.toml asks for {kind}, which is not installed on {platform.node()}")
            self.command = ["python", "run.py"] if self.command == ["run"] else self.command
            kind, wanted = "active", wanted | {"why": f"{kind} is not installed there"}
        if kind in ("pixi", "uv"):
            self.launcher, self.python = [kind, "run", "--locked"], "python"
            self.variables |= {"VIRTUAL_ENV": None, "UV_PROJECT_ENVIRONMENT": None}
            self._prepare([kind, "install" if kind == "pixi" else "sync", "--locked"])
            description = f"{kind}, locked by {kind}.lock"
        elif kind == "conda":
            description = self._set_up_conda(wanted["conda"])
        else:
            description = self._choose_python(wanted)
            if self.image:
                self._prepare([self.python, "--version"])
        if self.job["versions"]:
            self.report["versions"] = self._prepare([*self.launcher, *self.job["versions"]])
        if not (self.launcher or self.image or self._finds(self.command[0])):
            raise _Failure(f"{self.command[0]} is not installed on {platform.node()}")
        return description

    def _finds(self, program: str) -> bool:
        if program == "python":
            return True
        return bool(shutil.which(str(self.work / program) if "/" in program else program, path=self._path()))

    def _path(self) -> str:
        return self.variables.get("PATH") or os.environ.get("PATH", os.defpath)

    def _choose_python(self, wanted: dict[str, Any]) -> str:
        chosen = wanted["python"] and not self.image and shutil.which(str(Path(wanted["python"]).expanduser()))
        if chosen:
            self.python = chosen
            self.variables["PATH"] = f"{Path(chosen).parent}{os.pathsep}{self._path()}"
            return f"{wanted['name']}, not locked: {wanted['why']}"
        if wanted["required"]:
            raise _Failure(f"the interpreter {wanted['python']} is not on {platform.node()}")
        python = "python3" if self.image else f"{platform.python_implementation()} {platform.python_version()}"
        missing = f"; {wanted['name']} is not on this machine" if wanted["python"] else ""
        return f"the current interpreter ({python}), not locked: {wanted['why']}{missing}"

    def _set_up_conda(self, name: str) -> str:
        programs = ("micromamba", "mamba", "conda")
        program = "conda" if self.image else next(filter(shutil.which, programs), None)
        if program is None:
            raise _Failure(f"none of {', '.join(programs)} is installed on {platform.node()}")
        place = name or str(self.stage / _SUPPORT / "conda")
        where = ["--prefix", str(Path(place).expanduser())] if Path(place).name != place else ["--name", place]
        if not name:
            confirm = ["--yes"] if program != "conda" else []
            self._prepare([program, "env", "create", "--quiet", *confirm, "--file", "environment.yml", *where])
        live = ["--no-capture-output"] if program == "conda" else []
        self.launcher, self.python = [program, "run", *live, *where], "python"
        listing = self._prepare([program, "list", *where])
        rows = (line.split() for line in listing.splitlines())
        self.report["packages"] = {row[0]: row[1] for row in rows if len(row) > 2 and row[1][0].isdigit()}
        return f"conda, {f'the environment {name}' if name else 'made from environment.yml'}"

    def _prepare(self, command: list[str]) -> str:
        """Run one command of the set-up, and give what it printed."""
        log = self.stage / "out/results" / LOG
        if self._call(command, {}, log, live=False):
            raise _Failure(f"the environment could not be set up: {_last_words(log)}")
        printed = log.read_text(errors="replace")
        log.unlink()
        return printed

    def _fresh_code(self) -> None:
        """Start from the hashed code alone. Only the installed environment is kept from one step to the next."""
        self.work.mkdir(parents=True, exist_ok=True)
        for entry in self.work.iterdir():
            if entry.is_symlink() or not entry.is_dir():
                entry.unlink()
            elif entry.name not in (".pixi", ".venv"):
                shutil.rmtree(entry)
        shutil.copytree(self.stage / "code", self.work, symlinks=True, dirs_exist_ok=True, copy_function=_copy_code)
        (self.work / "results/figures").mkdir(parents=True)
        for name, path in self.inputs.items():
            if link := self.job["inputs"][name]["link"]:
                (self.work / link).parent.mkdir(parents=True, exist_ok=True)
                link_or_copy(path, self.work / link)

    def _experiment(self, step: str, variables: dict[str, str]) -> None:
        program, *arguments = self.command
        command = [*self.launcher, self.python if program == "python" else program, *arguments]
        imports = self.stage / _SUPPORT / "imports"
        imports.mkdir(parents=True, exist_ok=True)
        (imports / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        # This shows whether the file system records reads.
        _copy_code(str(imports / "sitecustomize.py"), str(imports / "probe"))
        (imports / "probe").read_bytes()
        search_path = os.pathsep.join([str(imports), *(str(self.work / each) for each in self.job["python_path"])])
        variables = {"PYTHONPATH": search_path, **variables, "CAPSULE_SEED": str(self.job["seed"])}
        (self.stage / "step").write_text(step)
        try:
            status = self._call(command, variables, self.stage / f"{step}.log")
            changed = [name for name, content in self.frozen.items() if not _holds(self.work / name, content)]
            if _was_read(imports / "probe"):
                read = [name for name in self.job["documents"] if _was_read(self.work / name)]
                self.report["documents_read"] = sorted({*self.report.get("documents_read", ()), *read})
        finally:
            links = (each["link"] for each in self.job["inputs"].values())
            _gather(self.stage, step, tuple(self.work / link for link in links if link))
            self._note_imports(imports)
        self.report["exit_code"] = status
        if changed:
            raise _Failure(f"the run changed the frozen file {changed[0]}")
        if status:
            name = arguments[0] if program == "python" and len(arguments) == 1 else " ".join(self.command)[:80]
            raise _Failure(f"{name} exited {status}: {_last_words(self.stage / 'out' / step / LOG)}".rstrip(": "))
        if name := self._changed_input() or "":
            raise _Failure(f"input {name} changed during the run. A run must not write to its inputs")

    def _note_imports(self, folder: Path) -> None:
        """Report the installed packages, and each imported file that is neither installed nor the capsule's own."""
        packages, imported = self.report.setdefault("packages", {}), self.report.setdefault("imported", {})
        for file in folder.glob("*.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                process = json.loads(file.read_bytes())
                packages["python"] = process["python"]
                used = {"python", *self.report.get("packages_imported", ())}
                for entry in map(Path, process["packages"]):
                    name, version, *_ = *entry.stem.split("-"), ""
                    name = name.lower().replace("_", "-")
                    packages.setdefault(name, version)
                    if not _top_modules(entry).isdisjoint(process["modules"]):
                        used.add(name)
                self.report["packages_imported"] = sorted(used)
                ours = (f"{process['library']}{os.sep}", f"{process['prefix']}/lib/", f"{self.stage}{os.sep}")
                for module, path in process["modules"].items():
                    if path.startswith(f"{self.work}{os.sep}"):
                        path = os.path.realpath(path)  # Code may be linked in, or lie in an input.
                    installed = path.startswith(ours) or re.search(r"[/\\](site|dist)-packages[/\\]", path)
                    if not installed and path not in imported and Path(path).is_file():
                        late = Path(path).stat().st_ctime > self.job["drawn_at"]
                        imported[path] = {"module": module, "sha256": hash_file(path), "late": late}

    def _call_checks(self, step: str) -> dict[str, Any]:
        """Call the check scripts, in a folder with only frozen files and results, so no later code can interfere."""
        if not self.job["scripts"]:
            return {}
        self._fresh_code()
        folder = Path(tempfile.mkdtemp(prefix=".checks-", dir=self.work))
        shutil.copytree(self.stage / "out" / step, folder / "results")
        for file, content in {**self.frozen, ".call.py": _CALL_CHECKS.encode()}.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(content)
        variables = {"CAPSULE_SEED": str(self.job["seed"]), "CAPSULE_CHECKS": json.dumps(self.job["scripts"])}
        # The settings of run.toml are not frozen, so they get no say in where a check's imports come from.
        variables["PYTHONPATH"] = os.pathsep.join(self.job["check_path"])
        self._call([*self.launcher, self.python, f"{folder.name}/.call.py"], variables, self.stage / "checks.log")
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads((folder / "answers.json").read_text()))
        return {}

    def _call(self, command: list[str], more: dict[str, str], log: Path, *, live: bool = True) -> int:
        # On Windows, Python would write its log in a code page that lacks most letters.
        variables = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", **self.variables, **more}
        if self.image:
            mounts = [str(self.stage / "work"), *map(str, self.inputs.values())]
            if sys.platform == "win32":
                raise _Failure("an image cannot mount Windows' paths as they are. Run Capsule in WSL")
            command = [
                *("docker", "run", "--rm", "--init", f"--user={os.getuid()}", "--env=HOME=/tmp"),
                *(f"--volume={mount}:{mount}" for mount in mounts),
                f"--workdir={self.work}",
                *(f"--env={name}" for name in variables),
                *("--", self.image, *command),
            ]
        inherited = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)}
        everything = {**inherited, **variables, "PWD": str(self.work)}
        limit = self.job["timeout"]
        deadline = time.monotonic() + (limit or float("inf"))
        with log.open("ab") as output, log.open("rb") as written:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self.work,
                    env={name: value for name, value in everything.items() if value is not None},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except OSError as error:
                raise _Failure(f"{command[0]} cannot be started: {error.strerror}") from None
            try:
                (self.stage / "pid").write_text(str(process.pid))
                while not (self.stopped() or time.monotonic() > deadline):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        return process.wait(0.05)
                    if live and (new := written.read()):
                        self.echo(new)
            finally:
                _end(process)
                if live and (new := written.read()):
                    self.echo(new)
        raise _Failure("it was cancelled" if self.stopped() else f"it timed out after {limit:g} s")


def _top_modules(metadata: Path) -> set[str]:
    """Name the modules and packages that an installed distribution puts on the search path."""
    with contextlib.suppress(OSError):
        return set(re.findall(r"(?m)^(\w+)(?:/__init__)?\.py,", (metadata / "RECORD").read_text(errors="replace")))
    return set()


def link_or_copy(source: Path, target: Path) -> None:
    """Make *target* a link to *source*. Where that is refused, as for most users of Windows, make it a copy."""
    with contextlib.suppress(OSError):
        target.symlink_to(source, target_is_directory=source.is_dir())
    if os.path.lexists(target):
        return
    if source.is_dir():
        shutil.copytree(source, target, copy_function=_copy_code)
    else:
        _copy_code(str(source), str(target))


def _copy_code(source: str, target: str) -> None:
    shutil.copy(source, target)
    os.utime(target, (_UNTOUCHED - 1, _UNTOUCHED))


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _was_read(path: Path) -> bool:
    return path.is_file() and path.stat().st_atime > _UNTOUCHED


def _end(process: subprocess.Popen[bytes]) -> None:
    """End its whole group, so that nothing can write to the results after they are taken."""
    if sys.platform == "win32":
        if process.poll() is None:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                argv = ["taskkill", "/T", "/F", "/PID", str(process.pid)]
                subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=False)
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
    errors = [at for at, line in enumerate(lines) if line.startswith(("Error:", "Error in "))]
    return " ".join(lines[errors[0] if errors else -1 :])[:300]


def _gather(stage: Path, step: str, inputs: tuple[Path, ...] = ()) -> None:
    """Move everything that the experiment wrote into `out/`. Copies of *inputs* may lie among it."""
    work, kept = stage / _WORKING_FOLDER, stage / "out" / step
    others = stage / "out" / ("files" if step == "results" else "control-files")
    kept.mkdir(parents=True, exist_ok=True)
    for path in _written(stage / "work"):
        inside = path.is_relative_to(work)
        name = path.relative_to(work) if inside else "outside" / path.relative_to(stage / "work")
        original = stage / "code" / name
        if path.is_symlink():
            # A link could bring in any file of the machine, so only its text is kept.
            if not original.is_symlink() and not path.readlink().is_absolute():
                (others / name).parent.mkdir(parents=True, exist_ok=True)
                (others / f"{name}.link").write_bytes(os.fsencode(path.readlink()))
        elif path.stat().st_mtime != _UNTOUCHED or not (original.exists() or any(map(path.is_relative_to, inputs))):
            is_result = inside and name.parts[0] == "results" and name.parts[1:] not in ((), (LOG,))
            target = kept.joinpath(*name.parts[1:]) if is_result else others / name
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
    if (stage / f"{step}.log").exists():
        shutil.copyfile(stage / f"{step}.log", kept / LOG)


def _written(folder: Path) -> list[Path]:
    """List plain files and links, but not the installed environment or Python's caches."""
    found = []
    for entry in folder.iterdir():
        if entry.is_symlink() or entry.is_file():
            found.append(entry)
        elif entry.is_dir() and entry.name not in (".pixi", ".venv", ".capsule", "__pycache__"):
            found += _written(entry)
    return found


def pack(folder: Path, names: list[str], stream: IO[bytes]) -> None:
    """Write the files and folders with these *names* as a tar."""
    with tarfile.open(fileobj=stream, mode="w|", dereference=True) as archive:
        for name in names:
            archive.add(folder / name, name)


def unpack(stream: IO[bytes], folder: Path, within: tuple[str, ...]) -> None:
    """Unpack a tar. It takes only plain files, and only under the names *within*."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            target = (folder / member.name).resolve()
            allowed = any(target.is_relative_to(folder.resolve() / name) for name in within)
            if allowed and member.isfile() and (content := archive.extractfile(member)):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
                target.chmod(0o755 if member.mode & 0o100 else 0o644)


def _watch_for_stop() -> Callable[[], bool]:
    parent, signals = os.getppid(), []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    # A new parent means that the connection or the cluster's worker has gone.
    return lambda: bool(signals) or os.getppid() != parent


def _run_piped(scratch: str = "", image: str = "", mode: str = "") -> None:
    def echo(data: bytes) -> None:
        if mode:
            with contextlib.suppress(OSError):
                os.write(2, data)

    def wait_for_end_of_input() -> None:
        while os.read(0, 4096):
            pass
        hung_up.set()

    root = Path(scratch).expanduser() if scratch else None
    if root:
        root.mkdir(parents=True, exist_ok=True)
    stopped, hung_up = _watch_for_stop(), threading.Event()
    stage = Path(tempfile.mkdtemp(dir=root, prefix="capsule-run-")).resolve()
    unpack(sys.stdin.buffer, stage, ("job.json", "code"))
    if mode == "attached":
        threading.Thread(target=wait_for_end_of_input, daemon=True).start()
    sys.stdout.buffer.write(STARTED)
    sys.stdout.flush()
    perform(stage, lambda: stopped() or hung_up.is_set(), echo, image)
    pack(stage, ["out"], sys.stdout.buffer)
    sys.stdout.flush()
    # If the outputs could not be sent, this is never reached, and they stay where they are.
    shutil.rmtree(stage, ignore_errors=True)


def _submit(stage: Path, *sbatch: str) -> None:
    stage.mkdir(mode=0o700, parents=True)
    unpack(sys.stdin.buffer, stage, ("job.json", "code", "worker.py"))
    script = '#!/bin/sh\nexec "$1" worker.py --perform .\n'
    command = [*sbatch, f"--chdir={stage}", "--output=scheduler.log", "/dev/stdin", sys.executable]
    status = subprocess.run(command, input=script.encode(), check=False).returncode
    if status:
        shutil.rmtree(stage)
    sys.exit(status)


def _poll(root: Path) -> None:
    answer = {}
    for name, offset in json.load(sys.stdin.buffer).items():
        ended, new = (root / name / "out/report.json").exists(), b""
        with contextlib.suppress(OSError), (root / name / "results.log").open("rb") as log:
            start = max(offset, os.fstat(log.fileno()).st_size - _LOG_CHUNK)
            log.seek(start)
            new = log.read()
            offset = start + len(new)
        answer[name] = {"ended": ended, "offset": offset, "log": base64.b64encode(new).decode()}
    print("\n" + json.dumps(answer))


def is_going(stage: Path) -> bool:
    """Whether the experiment of a job on this machine is still running, though its worker may be dead."""
    if sys.platform == "win32":
        return False  # There, a signal of 0 would end the process.
    try:
        os.killpg(int((stage / "pid").read_text()), 0)
    except (OSError, ValueError):
        return False
    return True


def salvage(stage: Path) -> None:
    """Complete `out/`. If the job was killed before it could report, what it had written is gathered now."""
    report_file = stage / "out/report.json"
    if not stage.is_dir():
        report = {"ran": True, "error": "its folder is gone, or it was never submitted"}
    elif list(stage.glob("out/*.json")):  # A listing, unlike a look-up, makes NFS drop what it has cached.
        report = json.loads(report_file.read_bytes())
    elif (stage / "step").exists():
        _gather(stage, (stage / "step").read_text())
        report = {"ran": True, "error": "it was killed"}
    else:
        report = {"ran": False, "error": "it was ended before it started"}
    with contextlib.suppress(OSError):
        if "error" in report and (stage / "scheduler.log").stat().st_size:
            report["scheduler"] = _last_words(stage / "scheduler.log")
    report_file.parent.mkdir(parents=True, exist_ok=True)
    _write_json(report_file, report)


def main() -> None:
    """Carry out the command line.

    [FOLDER [IMAGE [MODE]]]     read a job's tar, write `STARTED`, run it, and write a tar of `out/`;
                                `live` logs to standard error, and `attached` also stops when the input ends
    --submit FOLDER SBATCH...   unpack a job's tar in a shared folder, and queue it
    --perform FOLDER            run the job that is there
    --poll ROOT                 say which of the jobs on standard input have ended, and what they logged
    --fetch FOLDER              write `STARTED` and a tar of its `out/`
    --discard FOLDER            delete it
    """
    arguments = sys.argv[1:]
    if not (arguments and arguments[0].startswith("--")):
        _run_piped(*arguments)
        return
    mode, folder = arguments[0], Path(arguments[1]).expanduser().resolve()
    if mode == "--submit":
        _submit(folder, *arguments[2:])
    elif mode == "--perform":
        perform(folder, _watch_for_stop(), lambda _: None)
    elif mode == "--poll":
        _poll(folder)
    elif mode == "--fetch":
        salvage(folder)
        sys.stdout.buffer.write(STARTED)
        pack(folder, ["out"], sys.stdout.buffer)
    elif mode == "--discard":
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
