"""Where Codex keeps its configuration, and Capsule's own settings for it."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import attrs

from capsule_core import option
from capsule_plugins.kit.roots import home_folder

SYSTEM = Path("C:/ProgramData/OpenAI/Codex" if sys.platform == "win32" else "/etc/codex")


@attrs.frozen(kw_only=True)
class CodexSettings:
    """The routes by which views reach the model in Codex."""

    section: ClassVar[str] = "hosts"
    codex_wrapper: bool = option("Shorten shell output from the shell's start-up file.", default=True)
    codex_fold_tokens: int = option(
        "The size of context at which Codex folds. `capsule install codex --fold` applies it.",
        default=100_000,
        minimum=50_000,
    )


def config_folder(environ: Mapping[str, str]) -> Path:
    chosen = environ.get("CODEX_HOME")
    return Path(chosen).expanduser().resolve() if chosen else home_folder(environ) / ".codex"


def layers(cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    """List the folders that may hold configuration for *cwd*, strongest first."""
    return list(dict.fromkeys([*(folder / ".codex" for folder in (cwd, *cwd.parents)), config_folder(environ), SYSTEM]))


def config_files(cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    return [folder / "config.toml" for folder in layers(cwd, environ)]


def all_config_files(cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    """List also an administrator's files, and the profiles, any of which the command line may have chosen."""
    managed = [SYSTEM / "requirements.toml", SYSTEM / "managed_config.toml"]
    return [*config_files(cwd, environ), *managed, *config_folder(environ).glob("*.config.toml")]
