"""Where the hosts keep their settings, and what those say just now."""

import functools
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from capsule_core import SettingsError
from capsule_plugins.hosts.setup import documents

CODEX_SYSTEM = Path("/etc/codex")
_CLAUDE_MANAGED = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}


def config_folder(host: str, environ: Mapping[str, str]) -> Path:
    chosen = environ.get({"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}[host])
    return Path(chosen).expanduser().resolve() if chosen else Path(environ.get("HOME") or Path.home(), f".{host}")


def own_folder(host: str, environ: Mapping[str, str]) -> Path:
    """It is beside the host's settings, and so outside what a sandboxed command may write."""
    return config_folder(host, environ) / "capsule"


def claude_files(cwd: Path, environ: Mapping[str, str]) -> Iterator[tuple[Path, Path]]:
    """Give each settings file, strongest first, with the folder from which its paths are read."""
    managed = Path(_CLAUDE_MANAGED.get(sys.platform, "/etc/claude-code"))
    yield managed / "managed-settings.json", managed
    for folder in (cwd, *cwd.parents):
        yield from ((folder / ".claude" / name, folder) for name in ("settings.local.json", "settings.json"))
    user = config_folder("claude", environ)
    yield user / "settings.json", user


def codex_files(cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    """Strongest first."""
    folders = [*(folder / ".codex" for folder in (cwd, *cwd.parents)), config_folder("codex", environ), CODEX_SYSTEM]
    return [folder / "config.toml" for folder in dict.fromkeys(folders)]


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
