"""Read an agent's stream of JSON lines into a transcript."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any

from capsule_plugins.research.runners.base import Transcript


def feed(transcript: Transcript, lines: Iterable[bytes | bytearray]) -> None:
    for line in lines:
        # Warnings and events of other shapes stay in events.jsonl, and say nothing here.
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            transcript.take(json.loads(line))


def note_call(transcript: Transcript, tool: str, arguments: dict[str, Any], *, shell: bool) -> None:
    subject = arguments.get("command") or arguments.get("path") or arguments.get("file_path") or ""
    transcript.calls.append(f"{tool} {subject}")
    transcript.commands += shell
