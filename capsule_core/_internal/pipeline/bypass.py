"""Which results are left alone: at a person's or the agent's wish, or because they are Capsule's own."""

import contextlib
import re
from pathlib import Path

from capsule_core._internal.capture import Capture, is_source
from capsule_core._internal.patterns import matches_command
from capsule_core._internal.settings import OutputSettings
from capsule_core._internal.shell import parse_command

_RAW_PROFILES = ("raw", "benchmark", "exact", "full", "verbatim")
_RAW_WORD = "|".join(_RAW_PROFILES)
_RAW_QUERY = rf"(?i)^\s*(?:{_RAW_WORD})\s*$|\bverbatim\b|\b(?:{_RAW_WORD}) (?:output|text|log|result|content)s?\b"
_RAW_COMMENT = rf"(?i)\s#\s*(?:{_RAW_WORD})(?: output)?\s*$"
_RAW_VARIABLE = r"(?:^|[\s;&(])(?:export +CAPSULE_RAW=|\$env:CAPSULE_RAW *= *)['\"]?1"
_OWN_PROGRAMS = ("capsule", "capsule_cli")
_CHOSEN_TEXT = frozenset("expand read outline uses find tests edit rename replace undo".split())
"""Capsule's commands that print just what the model has asked for."""


def is_excluded(command: str, cwd: Path | None, settings: OutputSettings) -> bool:
    """Say whether a person's settings, or `CAPSULE_RAW` in the command, keep Capsule out."""
    if "CAPSULE_RAW" in command and (
        re.search(_RAW_VARIABLE, command)
        or any("CAPSULE_RAW=1" in invocation.variables for invocation in parse_command(command))
    ):
        return True
    if cwd and any(_is_within(cwd.resolve(), Path(folder).expanduser()) for folder in settings.exclude_projects):
        return True
    return matches_command(settings.exclude_commands, command)


def _is_within(path: Path, folder: Path) -> bool:
    """Ask the file system too: on macOS, names that differ in letter case or in the form of an accent are one."""
    for each in (path, *path.parents):
        with contextlib.suppress(OSError):
            if each.samefile(folder):
                return True
    return path.is_relative_to(folder.resolve())


def is_capsule_output(capture: Capture) -> bool:
    """Say whether Capsule printed this. In a chain with other work, only an expansion or a code command counts."""
    own = [each for each in capture.invocations if each.program in _OWN_PROGRAMS and not each.redirected]
    if not own:
        return capture.tool == "capsule"
    is_alone = all(each in own for each in filter(is_source, capture.invocations))
    return is_alone or any(each.piped or _action_in(each.args) in _CHOSEN_TEXT for each in own)


def _action_in(args: tuple[str, ...]) -> str:
    return next((arg for arg in args if arg != "call" and not arg.startswith("-")), "")


def asks_for_raw(capture: Capture, profile: str) -> bool:
    """Say whether a profile's name, a query or a comment after the command asks for the original."""
    return (
        profile in _RAW_PROFILES
        or bool(capture.query and re.search(_RAW_QUERY, capture.query))
        or bool("#" in capture.command and re.search(_RAW_COMMENT, capture.command))
    )
