"""Prepare and run the program of an `execute` call, in any of the known languages."""

import re
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import attrs

from capsule_core import PayloadError
from capsule_plugins.kit import extras
from capsule_plugins.kit.launching import find_program, inherited_environment, own_module_argv
from capsule_plugins.kit.processes import Finished, run_process


@attrs.frozen(kw_only=True)
class Program:
    """A program that is ready to run, in the foreground or as a job."""

    folder: str
    """Holds the source and copies of capsules, and is removed after the run."""
    commands: list[list[str]]
    cwd: str
    env: dict[str, str]
    stdin_file: str | None
    timeout_ms: int
    max_output_bytes: int

    def run(self, cancelled: threading.Event) -> Finished:
        """Give the outcome of the last command, or of a compiler that failed. They share the time limit."""
        deadline = time.monotonic() + self.timeout_ms / 1000

        def start(argv: list[str], stdin: bytes | None) -> Finished:
            return run_process(
                argv,
                cwd=Path(self.cwd),
                env=inherited_environment() | self.env,
                input=stdin,
                timeout=deadline - time.monotonic(),
                cancelled=cancelled,
                max_bytes=self.max_output_bytes,
            )

        try:
            for argv in self.commands[:-1]:
                if (compiled := start(argv, None)).exit_code:
                    return compiled
                compiled.output.close()
            return start(self.commands[-1], Path(self.stdin_file).read_bytes() if self.stdin_file else None)
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)


class Language(NamedTuple):
    """How a program in one language is saved and started."""

    suffix: str
    starters: tuple[tuple[str, ...], ...]
    """The words before the program's file. The first whose program is installed is used."""
    compiled: bool = False


_TYPED_NODE = ("node", "--no-warnings", "--experimental-strip-types")
LANGUAGES = {
    "python": Language(".py", (("python3",), (sys.executable,))),
    "shell": Language(".sh", (("bash",), ("sh",))),
    "javascript": Language(".js", (("node",), ("bun",), ("deno", "run", "-A"))),
    "typescript": Language(".ts", (("bun",), ("tsx",), ("deno", "run", "-A"), _TYPED_NODE)),
    "jq": Language(".jq", (tuple(own_module_argv("capsule_plugins.commands.execute.run_jq")),)),
    "awk": Language(".awk", (("awk", "-f"),)),
    "csharp": Language(".cs", (("dotnet", "run", "--disable-build-servers", "-p:PublishAot=false", "--file"),)),
    "elixir": Language(".exs", (("elixir",),)),
    "go": Language(".go", (("go", "build"),), compiled=True),
    "lua": Language(".lua", (("lua",),)),
    "perl": Language(".pl", (("perl",),)),
    "php": Language(".php", (("php",),)),
    "powershell": Language(
        ".ps1", tuple((name, "-NoProfile", "-ExecutionPolicy", "Bypass", "-File") for name in ("pwsh", "powershell"))
    ),
    "r": Language(".R", (("Rscript",),)),
    "ruby": Language(".rb", (("ruby",),)),
    "rust": Language(".rs", (("rustc", "--edition=2021"),), compiled=True),
    "zsh": Language(".zsh", (("zsh",),)),
}
_OTHER_NAMES = {
    "bash": "shell",
    "sh": "shell",
    "c#": "csharp",
    "js": "javascript",
    "node": "javascript",
    "py": "python",
    "python3": "python",
    "pwsh": "powershell",
    "ts": "typescript",
}


def language_named(name: str) -> str:
    """Give the key in `LANGUAGES` that *name* stands for, or raise `ValueError`."""
    spelled = name.strip().lower()
    if (language := _OTHER_NAMES.get(spelled, spelled)) not in LANGUAGES:
        raise ValueError(f"there is no language {name[:40]!r}; the languages are {', '.join(LANGUAGES)}")
    return language


def write_source(language: str, code: str, folder: Path) -> Path:
    """Save *code* in *folder* as its interpreter needs it, and give the file."""
    code, suffix = code.removeprefix("\ufeff").replace("\r\n", "\n"), LANGUAGES[language].suffix
    if language in ("javascript", "typescript"):
        # Only the suffix tells every interpreter whether a file is a module or a script that can `require`.
        signs = r"(?m)^(?:import|export) " if "require(" in code else r"\b(?:import|export|await)\b"
        suffix = suffix.replace(".", ".m" if re.search(signs, code) else ".c")
    elif language == "php" and not re.search(r"<\?(?:php|=)", code):
        code = f"<?php {code}"  # Or PHP would print the program, and succeed.
    source = folder / f"main{suffix}"
    source.write_bytes(code.encode(errors="replace"))
    return source


def commands_for(language: str, source: Path, arguments: list[str]) -> list[list[str]]:
    """Give the commands that run *source*: a compiler's first, if it needs one."""
    if language == "jq":
        extras.require("jq", "A jq program")
    if (starter := _starter(language)) is None:
        wanted = " or ".join(
            "node 22.6+" if words is _TYPED_NODE else words[0] for words in LANGUAGES[language].starters
        )
        present = ", ".join(filter(_starter, LANGUAGES))
        raise PayloadError(f"{language} needs {wanted}, which is not on PATH. Install it, or use one of {present}.")
    if not LANGUAGES[language].compiled:
        return [[*starter, str(source), *arguments]]
    binary = str(source.with_suffix(".exe"))
    return [[*starter, "-o", binary, str(source)], [binary, *arguments]]


def _starter(language: str) -> tuple[str, ...] | None:
    words = next(filter(_is_installed, LANGUAGES[language].starters), None)
    return words and (find_program(words[0]) or words[0], *words[1:])


def _is_installed(words: tuple[str, ...]) -> bool:
    if words is _TYPED_NODE:
        return run_process([*words, "-e", ""], timeout=10).exit_code == 0
    return bool(find_program(words[0]))
