"""Where Claude Code keeps its settings, and Capsule's own settings for it."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import attrs

from capsule_core import option
from capsule_plugins.kit.roots import home_folder

MANAGED = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)


@attrs.frozen(kw_only=True)
class ClaudeSettings:
    """The routes by which views reach the model in Claude Code."""

    section: ClassVar[str] = "hosts"
    claude_trap: bool = option("Shorten a failing command's output from an exit trap.", default=True)
    claude_module: bool = option("Set the text of results from a plugin module.", default=True)
    claude_read_fallback: bool = option(
        "Without the module, drop the ends of a Read that were shown earlier.", default=True
    )


def config_folder(environ: Mapping[str, str]) -> Path:
    chosen = environ.get("CLAUDE_CONFIG_DIR")
    return Path(chosen).expanduser().resolve() if chosen else home_folder(environ) / ".claude"


def has_tool_search(environ: Mapping[str, str]) -> bool:
    """Say whether the host defers MCP tools, as it does unless a variable turns that off."""
    no_betas = environ.get("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "").lower() in ("1", "true", "yes", "on")
    # With `auto` it defers them only once they fill a tenth of the context.
    return not no_betas and environ.get("ENABLE_TOOL_SEARCH", "").lower() not in ("0", "false", "no", "off", "auto")


def managed_files(config: Path) -> list[Path]:
    """List an administrator's settings files, strongest first."""
    parts = sorted(MANAGED.glob("managed-settings.d/*.json"), reverse=True)
    return [config / "remote-settings.json", *parts, MANAGED / "managed-settings.json"]


def settings_files(cwd: Path, config: Path) -> list[Path]:
    """List the settings files that may be in force in *cwd*, strongest first."""
    names = ("settings.local.json", "settings.json")
    project = [folder / ".claude" / name for folder in (cwd, *cwd.parents) for name in names]
    return [*managed_files(config), *project, config / "settings.json"]
