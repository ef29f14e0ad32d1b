"""The fallback for where hooks cannot run: a marked block in the host's global instructions."""

import re
from pathlib import Path

from capsule_core.plugin import SettingsError
from capsule_plugins.kit.hosts.install import documents
from capsule_plugins.kit.hosts.install.plan import Plan, read

_BEGIN, _END = b"<!-- capsule:begin -->", b"<!-- capsule:end -->"
_POLICY = (
    b"Run commands that print a lot, such as tests, builds and installs, as `capsule run -- COMMAND`.\n"
    b"Never pipe or redirect that: it prints a short view. `capsule expand ID` gives the original."
)
_BLOCK = re.compile(rb"(?:\r?\n)?%s.*?%s(?:\r?\n)?" % (_BEGIN, _END), re.DOTALL)


def has_policy(folder: Path) -> bool:
    return any(_BLOCK.search(path.read_bytes()) for path in folder.glob("*.md") if path.is_file())


def set_policy(plan: Plan, path: Path, *, wanted: bool) -> None:
    before = read(path)
    found = _BLOCK.search(before or b"")
    if not found and _BEGIN in (before or b""):
        raise SettingsError(f"{path} has {_BEGIN.decode()} but no {_END.decode()}. Add that line, or remove both.")
    if wanted:
        documents.decode(path, before or b"")
        block = b"\n".join([_BEGIN, _POLICY, _END, b""])
        block = block.replace(b"\n", newline := b"\r\n" if b"\r\n" in (before or b"") else b"\n")
        if block not in (before or b""):
            rest = _BLOCK.sub(b"", before or b"")
            plan.write(path, block if before is None else rest + newline + block, "asks the agent to use `capsule run`")
    elif before and found:
        head, tail = before[: found.start()], before[found.end() :]
        joint = b"\n" if head and tail and not head.endswith(b"\n") else b""
        was_created = not tail and before.startswith(_BEGIN)
        plan.write(path, None if was_created else head + joint + tail, "Capsule's block goes")
