"""Where the hosts keep their settings, and what those say just now."""

import functools
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capsule_core import SettingsError
from capsule_plugins.hosts.setup import documents

CODEX_SYSTEM = Path("C:/ProgramData/OpenAI/Codex" if sys.platform == "win32" else "/etc/codex")
_CLAUDE_MANAGED = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}


def config_folder(host: str, environ: Mapping[str, str]) -> Path:
    chosen = environ.get({"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}[host])
    return Path(chosen).expanduser().resolve() if chosen else Path(environ.get("HOME") or Path.home(), f".{host}")


def own_folder(host: str, environ: Mapping[str, str]) -> Path:
    """It is beside the host's settings, and so outside what a sandboxed command may write."""
    return config_folder(host, environ) / "capsule"


def claude_files(cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    """List the settings files that may be in force, strongest first."""
    managed, user = Path(_CLAUDE_MANAGED.get(sys.platform, "/etc/claude-code")), config_folder("claude", environ)
    return [
        user / "remote-settings.json",
        *sorted(managed.glob("managed-settings.d/*.json"), reverse=True),
        managed / "managed-settings.json",
        *(each / ".claude" / name for each in (cwd, *cwd.parents) for name in ("settings.local.json", "settings.json")),
        user / "settings.json",
    ]


def codex_folders(cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    """List the folders that may hold Codex's configuration, strongest first."""
    folders = [*(folder / ".codex" for folder in (cwd, *cwd.parents)), config_folder("codex", environ), CODEX_SYSTEM]
    return list(dict.fromkeys(folders))


def codex_files(cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    return [folder / "config.toml" for folder in codex_folders(cwd, environ)]


def codex_optional_files(environ: Mapping[str, str]) -> list[Path]:
    """List an administrator's files, and the profiles, any of which the command line may have chosen."""
    managed = [CODEX_SYSTEM / "requirements.toml", CODEX_SYSTEM / "managed_config.toml"]
    return [*managed, *config_folder("codex", environ).glob("*.config.toml")]


def size_in(files: list[Path], name: str) -> int | None:
    """Give the first positive number that *files* set for *name*. A file that cannot be read sets nothing."""
    for file in files:
        try:
            size = current(file).get(name)
        except (SettingsError, OSError):
            continue
        if isinstance(size, int) and size > 0:
            return size
    return None


def current(file: Path) -> dict[str, Any]:
    """Give a file's content, which is parsed again only when the file has changed."""
    try:
        status = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return _version(file, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=32)
def _version(file: Path, *_stamp: int) -> dict[str, Any]:
    return documents.load(file)
