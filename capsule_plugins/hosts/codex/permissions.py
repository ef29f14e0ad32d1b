"""Ask Codex whether its own tools could do what a call of Capsule's is about to do.

Codex sends the sandbox that is in force with each call. Its own program then judges paths and commands.
"""

import itertools
import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from capsule_core import Caller, CapsuleError, Effect
from capsule_plugins.hosts.codex import limits
from capsule_plugins.hosts.codex.config import all_config_files, config_folder, layers
from capsule_plugins.hosts.codex.hooks import CodexExchange
from capsule_plugins.kit.hosts import Host, tickets
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text
from capsule_plugins.kit.hosts.install.documents import current
from capsule_plugins.kit.hosts.other_hooks import AFTER, BEFORE, Hook
from capsule_plugins.kit.processes import run_process

_SANDBOX = "codex/sandbox-state-meta"
_LAUNCHER = "codex/sandbox-launcher"
_SHELL = ("Bash", "exec_command", "shell")
_EDIT = ("apply_patch", "Edit", "Write")
_POWERSHELL = re.compile(r"(?i)(?:pwsh|powershell)(?:\.exe)?$")
_SECONDS = 60
_MOST_COMMANDS = 50
_TRY_PATHS = """
import json, os, sys
def is_open(path, writing):
    while not os.path.lexists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    if os.path.isdir(path):
        return os.access(path, os.W_OK if writing else os.R_OK)
    try:
        os.close(os.open(path, (os.O_WRONLY if writing else os.O_RDONLY) | getattr(os, "O_NONBLOCK", 0)))
    except OSError:
        return False
    return True
print(json.dumps([is_open(path, sys.argv[1] == "WRITE") for path in json.load(sys.stdin)]))
"""


def caller_of(meta: Fields, host: Host) -> Caller:
    """Describe who made an MCP call. It has a reader only if its hook found that the result is for the model."""
    folder, environ = text(table(meta.get(_SANDBOX)), "sandboxCwd"), host.engine.environ
    folder = url2pathname(urlsplit(folder).path) if folder.startswith("file:") else folder
    exchange = CodexExchange(host, {"session_id": text(meta, "sessionId"), "cwd": folder})
    ticket = tickets.find(host.engine, text(meta, "callId"))
    return Caller(
        cwd=exchange.cwd,
        project=Path(exchange.session.project),
        reader=ticket.reader if ticket else None,
        host=limits.output_limits(min(limits.DEFAULT_BYTES, limits.most_bytes(exchange.cwd, environ))),
        refusals=CodexPermissions(meta, exchange.cwd, environ, exchange.hook_on),
    )


class CodexPermissions:
    """The host's verdicts for one call. *hook_on* finds another hook on the given events and tools."""

    def __init__(
        self, meta: Fields, cwd: Path, environ: Mapping[str, str], hook_on: Callable[..., Hook | None]
    ) -> None:
        self._sandbox, self._cwd, self._environ, self._hook_on = table(meta.get(_SANDBOX)), cwd, environ, hook_on
        self._program = text(table(meta.get(_LAUNCHER)), "codexExecutable") or "codex"
        self._reasons: dict[tuple[Effect, str], str] = {}

    def __call__(self, effect: Effect, targets: Sequence[str]) -> Mapping[str, str]:
        if new := [target for target in targets if (effect, target) not in self._reasons]:
            try:
                reasons = self._judge(effect, new)
            except (CapsuleError, OSError, ValueError) as error:
                reasons = [f"Codex could not be asked ({error})"] * len(new)
            self._reasons.update(zip([(effect, target) for target in new], reasons, strict=True))
        return {target: reason for target in targets if (reason := self._reasons[effect, target])}

    def _judge(self, effect: Effect, targets: list[str]) -> list[str]:
        """Give each target's reason for a refusal, or an empty one."""
        profile = table(self._sandbox.get("permissionProfile"))
        if not profile:
            raise ValueError("it did not say which sandbox is in force")
        if hook := self._hook_on(BEFORE, *_EDIT) if effect is Effect.WRITE else self._hook_on(BEFORE + AFTER, *_SHELL):
            return [f"{hook} watches Codex's own tool"] * len(targets)
        files = table(profile.get("file_system"))
        entries = [
            (each.get("access"), table(table(each.get("path")).get("value"))) for each in tables(files.get("entries"))
        ]
        is_sandboxed = files.get("type") == "restricted"
        reads_all = not is_sandboxed or (
            any(place.get("kind") == "root" for _, place in entries)
            and all(access in ("read", "write") for access, _ in entries)
        )
        if effect is Effect.EXECUTE:
            denied = "Codex's sandbox hides files, and this tool runs outside it"
            return [self._objection(command) if reads_all else denied for command in targets]
        if effect is Effect.NETWORK:
            is_limited = any(_limits_domains(current(file)) for file in self._configuration())
            return ["Codex has rules on domains" if is_limited else ""] * len(targets)
        if not is_sandboxed or (effect is Effect.READ and reads_all):
            return [""] * len(targets)
        argv = ["sandbox", "--sandbox-state-json", json.dumps(self._sandbox), "--", os.path.realpath(sys.executable)]
        verdicts = self._run([*argv, "-I", "-S", "-c", _TRY_PATHS, str(effect.name)], json.dumps(targets))
        if not isinstance(verdicts, list) or len(verdicts) != len(targets):
            raise ValueError("its sandbox gave no verdict")
        return ["" if is_open is True else "Codex's sandbox denies it" for is_open in verdicts]

    def _objection(self, command: str) -> str:
        home = config_folder(self._environ)
        if any(home.glob("cloud-*-cache.json")) or any("rules" in current(file) for file in self._configuration()):
            return "an administrator's rules may apply to it, which only Codex's shell knows"
        files = [file for folder in layers(self._cwd, self._environ) for file in folder.glob("rules/*.rules")]
        options = [word for file in files for word in ("--rules", str(file))]
        commands = [["bash", "-lc", command], *_plain_commands(command)] if files else []
        if len(commands) > _MOST_COMMANDS:
            return f"it has over {_MOST_COMMANDS} parts to check against Codex's rules"
        for words in commands:
            verdict = table(self._run(["execpolicy", "check", "--resolve-host-executables", *options, "--", *words]))
            if verdict.get("decision") in ("forbidden", "prompt"):
                return f"Codex's rules say {verdict['decision']} for {words[0]}"
        return ""

    def _configuration(self) -> list[Path]:
        return all_config_files(self._cwd, self._environ)

    def _run(self, arguments: list[str], stdin: str = "") -> object:
        argv = [self._program, *arguments]
        with run_process(argv, cwd=self._cwd, input=stdin.encode(), timeout=_SECONDS, merge_stderr=False) as done:
            if done.exit_code:
                raise ValueError(f"`codex {arguments[0]}` gave status {done.exit_code}")
            return json.loads(done.text)


def _plain_commands(line: str) -> Iterator[list[str]]:
    """Split a shell line into the lists of words that Codex's rules are written for."""
    lexer = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars=";&|()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    lexer.escape = "`" if os.name == "nt" else "\\"  # In PowerShell a backslash is part of a path.
    words: list[str] = []
    for word in [*lexer, ";"]:
        if not word or word.strip(lexer.punctuation_chars):
            words.append(word)
            continue
        if len(words) > 2 and Path(words[0]).name.endswith("sh") and words[1] in ("-c", "-lc"):
            yield from _plain_commands(words[2])
        elif words and _POWERSHELL.search(words[0]):
            script = itertools.dropwhile(lambda each: each.lower() not in ("-c", "-command"), words)
            yield from _plain_commands(" ".join(list(script)[1:]))
        if words:
            yield words
        words = []


def _limits_domains(settings: object) -> bool:
    return any(key.endswith("domains") or _limits_domains(value) for key, value in table(settings).items())
