"""run.toml: how a capsule's experiment is started. It is part of the code, so it is hashed and kept with it."""

import shlex
from pathlib import Path
from typing import Literal

import attrs

from capsule_plugins.research.documents import Toml
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.plan.validation import VARIABLE_NAME
from capsule_plugins.research.record.files import RUN_FILE


@attrs.frozen(kw_only=True)
class RunFile:
    """The keys of run.toml. A capsule without one has these defaults."""

    command: tuple[str, ...] = ()
    environment: Literal["auto", "active", "pixi", "uv", "conda"] = "auto"
    python: str = ""
    conda: str = ""
    variables: dict[str, str] = attrs.Factory(dict)
    secrets: tuple[str, ...] = ()
    versions: tuple[str, ...] = ()
    timeout_seconds: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.gt(0))
    )


def read_run_file(folder: Path) -> RunFile:
    """Read the run.toml in *folder*, if there is one."""
    if not (folder / RUN_FILE).exists():
        return RunFile()
    document = Toml.read((folder / RUN_FILE).resolve())
    data = dict(document.data)
    for key in ("command", "versions"):
        if isinstance(data.get(key), str):
            try:
                data[key] = shlex.split(data[key])
            except ValueError as error:
                raise ResearchError(f"{document.at(key)}: this is no command line: {error}.") from None
    if isinstance(data.get("variables"), dict):
        data["variables"] = {
            name: str(each) if type(each) in (int, float) else each for name, each in data["variables"].items()
        }
    found = document.build(RunFile, data)
    for key in ("variables", "secrets"):
        for name in getattr(found, key):
            if not VARIABLE_NAME.fullmatch(name):
                raise ResearchError(f"{document.at(key)}: {name!r} is no variable's name, or starts with CAPSULE_.")
    if any("\0" in text for text in (*found.command, *found.versions, *found.variables.values())):
        raise ResearchError(f"{document.name} holds a NUL character. Remove it.")
    if found.python and (found.conda or found.environment not in ("auto", "active")):
        raise ResearchError(f"{document.at('python')}: give an interpreter or an environment, not both.")
    if found.conda and found.environment not in ("auto", "conda"):
        raise ResearchError(f'{document.at("conda")}: it goes with environment = "conda" only.')
    return found
