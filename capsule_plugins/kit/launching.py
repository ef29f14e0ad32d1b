"""How a command becomes the argument list that the system starts, with no shell in between unless it needs one."""

import errno
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_PLAN_VARIABLE = "CAPSULE_LAUNCH"
_PLACEHOLDERS = ("bash", "python", "python3")
_POWERSHELL_FLAGS = ("-NoLogo", "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-Command")
# Each word carries a leading character, or ConvertFrom-Json would turn some words into dates.
# The note property is how PowerShell itself marks the names of parameters in `$args`.
_LAUNCHER = (
    f"$target, $rest = (ConvertFrom-Json $env:{_PLAN_VARIABLE}).words | ForEach-Object {{ $_.Substring(1) }}; "
    f"Remove-Item Env:{_PLAN_VARIABLE}; $PSNativeCommandArgumentPassing = 'Legacy'; "
    "$rest = @(foreach ($word in $rest) { if ($target -like '*.ps1' -and $word -match '^-[a-z]\\w*$') "
    "{ Add-Member -InputObject $word -PassThru -NotePropertyName '<CommandParameterName>' "
    "-NotePropertyValue $word.Substring(1) } else { $word } }); "
    "$global:LASTEXITCODE = 0; try { & $target @rest; $fine = $? } catch { Write-Error $_; exit 1 }; "
    "if ($fine) { exit 0 } elseif ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 }"
)


class LaunchPlan(NamedTuple):
    argv: list[str]
    env: dict[str, str]


def command_argv(command: str, args: Sequence[str] = (), *, cwd: Path | None = None) -> list[str]:
    """Give the words of a call. With no *args*, a *command* that is more than a program's name is a shell line.

    As in a shell, leading words such as `CI=1` set variables.
    """
    if args and os.name == "posix" and re.match(r"\w+=", command):
        return ["env", command, *args]
    if args or re.fullmatch(r"[\w./+@:\\-]*", command) or os.path.isfile(Path(cwd or "", command)):  # noqa: PTH113
        return [command, *args]
    return _shell_argv(command)


def _shell_argv(script: str) -> list[str]:
    """Give the words that run *script* in bash, or else `sh`; on Windows, in PowerShell."""
    if os.name == "nt":
        status = "\nif (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }"
        return [_powershell(), *_POWERSHELL_FLAGS, script + status]
    return [shutil.which("bash") or "/bin/sh", "-c", script]


def find_program(name: str) -> str | None:
    """Give the path of the program that *name* starts, if it is installed.

    On Windows, `shutil.which` would also find a file in the current folder, and placeholders that only say how to
    install Python or WSL.
    """
    if os.name != "nt":
        return shutil.which(name)
    folders = os.environ.get("PATH", "").split(";")
    if name in _PLACEHOLDERS:
        folders = [each for each in folders if Path(each).name.lower() not in ("system32", "windowsapps")]
    try:
        return str(_find_on_windows(name, {**os.environ, "PATH": ";".join(folders)}, Path.cwd()))
    except FileNotFoundError:
        return None


def own_module_argv(module: str) -> list[str]:
    """Give the words that run one of Capsule's modules with the packages that this process has, not the project's."""
    return [sys.executable, *["-E"] * sys.flags.ignore_environment, "-P", "-m", module]


def launch_plan(
    argv: Sequence[str], env: Mapping[str, str], cwd: Path | None = None, *, windows: bool = os.name == "nt"
) -> LaunchPlan:
    """Say what to start for *argv*. Raises `OSError` if it cannot be started.

    Windows finds programs by `PATH` and `PATHEXT`, and cannot start a script by itself. PowerShell starts those,
    and gets the arguments as JSON in a variable, so that it never reads them as code.
    """
    if not windows:
        return LaunchPlan(list(argv), dict(env))
    target = _find_on_windows(argv[0], {name.upper(): value for name, value in env.items()}, cwd or Path.cwd())
    suffix, args = target.suffix.lower(), list(argv[1:])
    if suffix not in (".cmd", ".bat", ".ps1"):
        return LaunchPlan([str(target), *args], dict(env))
    import json

    words = [str(target), *(args if suffix == ".ps1" else _quoted_for_cmd(args))]
    carried = json.dumps({"words": [f"={word}" for word in words]})
    return LaunchPlan([_powershell(), *_POWERSHELL_FLAGS, _LAUNCHER], {**env, _PLAN_VARIABLE: carried})


def inherited_environment() -> dict[str, str]:
    """Give this process's variables as its parent set them: under the C locale, Python adds `LC_CTYPE`."""
    env = dict(os.environ)
    at_start = Path("/proc/self/environ")
    if env.get("LC_CTYPE") == "C.UTF-8" and at_start.exists():
        del env["LC_CTYPE"]
        if given := re.search(rb"(?:^|\0)LC_CTYPE=([^\0]*)", at_start.read_bytes()):
            env["LC_CTYPE"] = os.fsdecode(given[1])
    return env


def _powershell() -> str:
    return find_program("pwsh") or "powershell.exe"


def _find_on_windows(program: str, env: Mapping[str, str], cwd: Path) -> Path:
    suffixes = [*filter(None, env.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")), ".ps1"]
    # npm puts a shell script with no suffix beside each .cmd, and Windows cannot run that.
    names = [program] if Path(program).suffix.lower() in suffixes else [program + each for each in suffixes]
    folders = [""] if re.search(r"[/\\]", program) else filter(None, env.get("PATH", "").split(";"))
    for folder in folders:
        for name in names:
            if (candidate := cwd / folder.strip('"') / name).is_file():
                return candidate
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)


def _quoted_for_cmd(args: list[str]) -> list[str]:
    """cmd.exe parses a batch file's arguments once more, and only quotes keep `&` or `>` from acting."""
    if re.search(r"[\r\n]|%.*%", " ".join(args)):
        raise OSError(errno.EINVAL, "cmd.exe would alter an argument with a line break or two % signs")
    return [
        word
        if re.fullmatch(r"[\w./:@\\+=-]+", word)
        else '"' + re.sub(r"(\\+)$", r"\1\1", word.replace('"', '""')) + '"'
        for word in args
    ]
