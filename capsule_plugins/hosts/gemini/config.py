"""Read Gemini CLI's settings, for other hooks and for whatever could keep `read_file` from delivering a view."""

import contextlib
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from capsule_core import Engine, project_of
from capsule_core.plugin import SettingsError
from capsule_plugins.hosts.gemini.rules import may_object
from capsule_plugins.kit.hosts.fields import Fields, tables
from capsule_plugins.kit.hosts.install.documents import current, lookup
from capsule_plugins.kit.hosts.other_hooks import AFTER, BEFORE, Hook, hooks_in_file, option_values

_EVENTS = {"BeforeTool": BEFORE[0], "AfterTool": AFTER[0]}
_SYSTEM = Path(
    {"darwin": "/Library/Application Support/GeminiCli", "win32": "C:/ProgramData/gemini-cli"}.get(
        sys.platform, "/etc/gemini-cli"
    )
)
_READER = re.compile(r"read_file|ReadFile|^\*$")
_OWN_TOOL_LIST = re.compile(r"(?m)^tools:(.*(?:\n[ \t-].*)*)")


class Config:
    """The settings of a session in *cwd*. *home* is the user's `.gemini`."""

    def __init__(self, cwd: Path, home: Path, environ: Mapping[str, str]) -> None:
        system = Path(environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or _SYSTEM / "settings.json")
        defaults = Path(environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json"))
        self.files = [system, cwd / ".gemini/settings.json", home / "settings.json", defaults]
        """The strongest first."""
        self._cwd, self._folders = cwd, [_SYSTEM, cwd / ".gemini", home]
        self._extensions: list[Path] = []
        for extension in home.glob("extensions/*"):
            link = _content(extension / ".gemini-extension-install.json")
            self._extensions.append(Path(link["source"]) if link.get("type") == "link" else extension)
        self._folders += self._extensions

    def values(self, *keys: str) -> Iterator[tuple[Path, Any]]:
        """Give each file that sets this, with its value."""
        return ((file, value) for file in self.files if (value := lookup(_content(file), *keys)) is not None)

    def hooks(self, arguments: Sequence[str], view: Path | None) -> Iterator[Hook]:
        """List other hooks. Whatever could stop or change the reading of *view* counts as one on every result."""
        for file in (*self.files, *(folder / "hooks/hooks.json" for folder in self._folders)):
            for hook in hooks_in_file(file, _EVENTS, comments=True):
                yield hook._replace(event=AFTER[0], matcher="") if hook.matches("read_file") else hook
        yield from (Hook(AFTER[0], "", str(file)) for file in self._against_reading(arguments, view))

    def extension_against(self, tool: str, arguments: Fields) -> Path | None:
        """Find an extension's policy that may object to a call."""
        for file in (file for folder in self._extensions for file in folder.glob("policies/*.toml")):
            if any(may_object(rule, tool, arguments) for rule in tables(_content(file).get("rule"))):
                return file
        return None

    def _ignore_files(self) -> Iterator[Path]:
        """List what makes `read_file` refuse files in the workspace."""
        places = [self._cwd / ".geminiignore", *(folder / ".git" for folder in (self._cwd, *self._cwd.parents))]
        yield from filter(Path.exists, places)
        yield from (file for file, paths in self.values("context", "fileFiltering", "customIgnoreFilePaths") if paths)

    def _against_reading(self, arguments: Sequence[str], view: Path | None) -> Iterator[Path]:
        if view and view.resolve().is_relative_to(self._cwd.resolve()):
            yield from self._ignore_files()
        if view and re.search(r'["\t\r\n]|\.\.\.', str(view)):
            yield view.parent  # The host takes such a path for a piece of a log.
        yield from (file for file, is_on in self.values("security", "enableConseca") if is_on)
        yield from (file for file, tools in self.values("tools", "core") if not _names_reader(tools))
        for setting in ("exclude", "confirmationRequired"):
            yield from (file for file, tools in self.values("tools", setting) if _names_reader(tools))
        named = [path for key in ("policyPaths", "adminPolicyPaths") for _, paths in self.values(key) for path in paths]
        named += [path for each in option_values(arguments, "--policy", "--admin-policy") for path in each.split(",")]
        places = [
            *(folder / "policies" for folder in self._folders),
            *(self._cwd / Path(each).expanduser() for each in named),
        ]
        for file in (file for place in places for file in (place.glob("*.toml") if place.is_dir() else [place])):
            rules = (rule for kind in ("rule", "safety_checker") for rule in tables(_content(file).get(kind)))
            if any(may_object(rule, "read_file", {"file_path": str(view or "")}) for rule in rules):
                yield file
        for folder in self._folders:
            if _names_reader(_content(manifest := folder / "gemini-extension.json").get("excludeTools")):
                yield manifest
            # A hook cannot tell a subagent from its parent, so one without the tool rules views out for all.
            for agent in folder.glob("agents/*.md"):
                tools = _OWN_TOOL_LIST.search(agent.read_text(encoding="utf-8", errors="replace"))
                if tools and not _names_reader(re.findall(r"[\w*]+", tools[1])):
                    yield agent


def project_above(engine: Engine) -> Path:
    """Give the project of the Gemini CLI in whose shell this runs. Its shell is told no session."""
    import psutil

    with contextlib.suppress(psutil.Error):
        for ancestor in psutil.Process().parents():
            if "GEMINI_CLI" not in ancestor.environ():
                return project_of(Path(engine.environ.get("CAPSULE_PROJECT") or ancestor.cwd()))
    return engine.project


def _content(file: Path) -> dict[str, Any]:
    try:
        return current(file, comments=True)
    except (SettingsError, OSError):
        return {}


def _names_reader(tools: object) -> bool:
    return any(_READER.match(str(tool)) for tool in (tools if isinstance(tools, list) else [tools]))
