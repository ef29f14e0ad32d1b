"""The hosts' own rules against reading a path, which a pre-approved call must not get round."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pathspec

from capsule_core import Caller, SettingsError
from capsule_plugins.hosts.configuration import CODEX_SYSTEM, claude_files, codex_files, current
from capsule_plugins.hosts.fields import table
from capsule_plugins.hosts.setup import documents


class _Rule(NamedTuple):
    name: str
    root: Path
    pattern: str
    """As in `.gitignore`, below *root*."""


def denying_rule(path: Path, caller: Caller) -> str | None:
    """A caller of no known host is held to the rules of both."""
    forms = {Path(os.path.normpath(caller.cwd / path)), (caller.cwd / path).resolve()}
    try:
        rules = [
            *(_claude_rules(caller.cwd) if caller.host.name != "codex" else ()),
            *(_codex_rules(caller.cwd) if caller.host.name != "claude" else ()),
        ]
    except (SettingsError, OSError) as error:
        return f"the host's rules cannot be read: {error}"
    return next((rule.name for rule in rules if any(_matches(rule, form) for form in forms)), None)


def _matches(rule: _Rule, path: Path) -> bool:
    # A folder is tried with a slash, so that a rule for its contents keeps it from being walked.
    ending = "/" if path.is_dir() else ""
    return any(
        path.is_relative_to(root) and _spec(rule.pattern).match_file(path.relative_to(root).as_posix() + ending)
        for root in {rule.root, rule.root.resolve()}
    )


@functools.lru_cache(maxsize=512)
def _spec(pattern: str) -> Any:
    return pathspec.GitIgnoreSpec.from_lines([f"\\{pattern}" if pattern.startswith(("#", "!")) else pattern])


def _claude_rules(cwd: Path) -> Iterator[_Rule]:
    for file, root in claude_files(cwd, os.environ):
        settings = current(file)
        # A path that the user wants to be asked about is not to be read without a question either.
        for rule in [*_words(settings, "permissions", "deny"), *_words(settings, "permissions", "ask")]:
            if rule == "Read" or (rule.startswith("Read(") and rule.endswith(")")):
                yield _claude_rule(f"{rule} in {file}", rule[5:-1] or "//**", root, cwd)
        for place in _words(settings, "sandbox", "filesystem", "denyRead"):
            yield _anchored(f"denyRead {place} in {file}", place, root)


def _claude_rule(name: str, pattern: str, root: Path, cwd: Path) -> _Rule:
    if pattern.startswith(("//", "~/")):
        return _anchored(name, pattern.removeprefix("/"), root)
    return _Rule(name, root, pattern) if pattern.startswith("/") else _Rule(name, cwd, pattern.removeprefix("./"))


def _codex_rules(cwd: Path) -> Iterator[_Rule]:
    # Which profile is in force can be chosen on the command line, so every profile counts.
    for file in codex_files(cwd, os.environ):
        for profile in table(current(file).get("permissions")).values():
            for place, access in table(table(profile).get("filesystem")).items():
                for inner, mode in access.items() if isinstance(access, dict) else [(".", access)]:
                    is_workspace = place in (":workspace_roots", ":project_roots")
                    if mode in ("deny", "none") and (is_workspace or not place.startswith(":")):
                        denied = os.path.normpath(f"{'.' if is_workspace else place}/{inner}")
                        yield _anchored(f"{denied} = {mode} in {file}", denied, cwd)
    requirements = CODEX_SYSTEM / "requirements.toml"
    for place in _words(current(requirements), "permissions", "filesystem", "deny_read"):
        yield _anchored(f"deny_read {place} in {requirements}", place, CODEX_SYSTEM)


def _anchored(name: str, place: str, base: Path) -> _Rule:
    """Part a path, which may hold wildcards, into its plain folder and a pattern below that."""
    parts = (base / Path(place.replace("//", "/")).expanduser()).parts
    plain = next((at for at, part in enumerate(parts) if set(part) & set("*?[")), max(1, len(parts) - 1))
    return _Rule(name, Path(*parts[:plain]), "/" + ("/".join(parts[plain:]) or "**"))


def _words(settings: dict[str, Any], *keys: str) -> list[str]:
    found = documents.lookup(settings, *keys)
    return [word for word in found if isinstance(word, str)] if isinstance(found, list) else []
