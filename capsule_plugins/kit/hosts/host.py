"""The `Host` class, which holds all that Capsule knows of one coding agent."""

from __future__ import annotations

import abc
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from capsule_core import Caller, HostLimits, PayloadError, project_of
from capsule_plugins.kit.hosts import sessions

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from capsule_core import Engine
    from capsule_core.events import ToolCall
    from capsule_core.logs import LogFormat
    from capsule_core.plugin import Check
    from capsule_plugins.kit.hosts.install.launchers import Setup
    from capsule_plugins.kit.hosts.install.plan import Plan
    from capsule_plugins.kit.hosts.spending import Advice, Spending

STANDING_TOKENS = 178
"""What an install adds to a conversation, but for the advisor's line: `bench/standing.py` for Claude Code."""
_UUID_CHARS = 36


def _nothing() -> None:
    """Do nothing, for an answer that shows the model nothing."""


class Answer(NamedTuple):
    """What a hook sends back to its host."""

    reply: object
    """A JSON value, or bytes for `capsule hook` to print as they are. With `None`, nothing at all is printed."""
    commit: Callable[[], None] = _nothing
    """Called once the reply has gone out, and never if it came too late. Pass `outcome.commit`."""


class SkillFolder(NamedTuple):
    """A folder in which a host looks for skills, with the user's switches."""

    folder: Path
    host: str = ""
    plugin: str = ""
    switched_off: frozenset[str] = frozenset()
    """Names of skills, and canonical paths of their folders."""
    by_name_only: frozenset[str] = frozenset()
    """Names of skills that only the user may call."""
    commands: bool = False
    """Each Markdown file in the folder is a skill."""


class Host(abc.ABC):
    """A coding agent. Subclass it, and give an instance from the hook `capsule_hosts`.

    Every hook process imports the subclass, so it should import the rest of its code inside its methods.
    """

    name: ClassVar[str]
    """The word in `capsule install NAME` and `capsule hook NAME`, in lower case."""
    title: ClassVar[str]
    session_variable: ClassVar[str] = ""
    """The variable that holds the session's id in the agent's shell. It keeps `capsule` there to one project."""
    mcp_client: ClassVar[str] = ""
    """The start of the name that the host gives as an MCP client."""
    mcp_capabilities: ClassVar[tuple[str, ...]] = ()
    """Experimental capabilities for the server to declare."""
    lists_hook_tool: ClassVar[bool] = False
    """The host calls the server's `hook` tool only if that is listed."""
    extends_path: ClassVar[bool] = True
    """An install puts `capsule` on the PATH of the agent's shell. If not, the model is told the full path."""
    lists_skill: ClassVar[bool] = True
    """The model is shown Capsule's skill. If not, only the user can call it."""
    own_files: ClassVar[tuple[str, ...]] = ()
    """What `plan_install` writes in `plan.folder`, for an uninstall to delete."""
    has_readers: ClassVar[bool] = True
    """Its events say whose context a result enters. If not, `gain --what-if` counts no reference to earlier text."""
    allows_comments: ClassVar[bool] = False
    """The host's JSON files may have comments and trailing commas."""
    install_flags: ClassVar[Mapping[str, str]] = {}
    """Further flags of `capsule install`, each with its help. Their values are in `setup.options`."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    # Hooks

    @abc.abstractmethod
    def answer(self, fields: Mapping[str, Any], meta: Mapping[str, Any] | None) -> Answer:
        """Turn one of the host's events into a call of `engine.handle`, and its outcome into the host's reply.

        *meta* is the MCP request's metadata if the hook called the server, and `None` if it ran `capsule hook`.
        If this raises, the host gets `{}` and so keeps the original.
        """

    def limits(self, call: ToolCall, exit_code: int | None) -> HostLimits | None:
        """Say how the host cuts this call's result by default, or give `None` if no view can replace it."""
        return HostLimits(self.name)

    def session(self, session_id: str, cwd: Path) -> sessions.Session:
        """Give a session's record, and make one that ties it to the project of *cwd* if there is none."""
        return sessions.find(self.engine, session_id) or self.start_session(session_id, cwd)

    def start_session(self, session_id: str, cwd: Path, **facts: object) -> sessions.Session:
        """Begin a session's record afresh."""
        project = project_of(Path(self.engine.environ.get("CAPSULE_PROJECT") or cwd))
        return sessions.save(self.engine, session_id, sessions.Session(str(project), facts))

    def shell_project(self) -> Path | None:
        """Give the project of the agent in whose shell this process runs, or `None` if it runs in none of this host."""
        if not (session_id := self.engine.environ.get(self.session_variable)):
            return None
        session = sessions.find(self.engine, session_id)
        return Path(session.project) if session else self.engine.project

    # Capsule's tools

    @property
    def server_variables(self) -> dict[str, str]:
        """The variables with which to register the server, if there is no `mcp_client`, so that `caller` is asked."""
        return {"CAPSULE_HOST": self.name}

    @property
    def defers_tools(self) -> bool:
        """Whether the model sees a tool's description only after a search. It is asked in the server's process."""
        return False

    def caller(self, meta: Mapping[str, Any], *, preapproved: bool) -> Caller:
        """Describe who made an MCP call. Unless this can ask the host, no action reads, writes, runs or fetches."""
        from capsule_plugins.kit.hosts.footer import shell_word

        way_on = f"In the shell the same action is `{shell_word(self)} ACTION ARGUMENTS`"
        reason = f"{self.title} cannot be asked whether it allows that. {way_on}"
        return Caller(host=HostLimits(self.name), refusals=lambda _, targets: dict.fromkeys(targets, reason))

    # Set-up

    @property
    @abc.abstractmethod
    def config_folder(self) -> Path:
        """The folder of the user's settings for this host."""

    @property
    def own_folder(self) -> Path:
        """The folder of Capsule's own files. Beside the host's settings, it is out of a sandboxed command's reach."""
        return self.config_folder / "capsule"

    @property
    def skill_home(self) -> Path | None:
        """The folder of skills into which an install puts Capsule's. No other host may read it."""
        return None

    def folder_in(self, variable: str, default: str | Path) -> Path:
        """Give the folder that a variable names, or else *default*, which is relative to the user's folder."""
        from capsule_plugins.kit.roots import home_folder

        chosen = self.engine.environ.get(variable)
        return Path(chosen).expanduser().resolve() if chosen else home_folder(self.engine.environ) / default

    def is_present(self) -> bool:
        """Say whether the host seems to be installed for this user."""
        import shutil

        return self.config_folder.is_dir() or bool(shutil.which(self.name, path=self.engine.environ.get("PATH", "")))

    def complete_setup(self, plan: Plan, setup: Setup) -> Setup:
        """Add to `setup.options` whatever an install finds in the user's environment and has to remember."""
        return setup

    @abc.abstractmethod
    def plan_install(self, plan: Plan, setup: Setup) -> None:
        """Add to *plan* all that an install needs. `doctor` calls this too, to see whether anything is missing."""

    @abc.abstractmethod
    def plan_uninstall(self, plan: Plan) -> None:
        """Add to *plan* the removal of Capsule's entries from the user's files."""

    def plan_project(self, plan: Plan, top: Path, *, wanted: bool) -> None:
        """Add to *plan* Capsule's entries in the checkout at *top*, or their removal. They name no machine's path."""
        raise PayloadError(
            f"Capsule has no set-up for {self.title} that a repository can hold. Have each person run "
            f"`capsule install {self.name}`: the repository's settings and filters then apply there too."
        )

    def checks(self, plan: Plan, setup: Setup, cwd: Path) -> Iterable[Check]:
        """Give further findings on an install for `doctor`. `plan.changes` is what an install would change."""
        return ()

    def check_without_install(self) -> Check | None:
        """Give a finding if Capsule is set up here by other means than `capsule install`."""
        return None

    # Logs and skills

    def logs(self) -> LogFormat | None:
        """Give the reader of the host's logs, for `audit`, `gain --what-if` and the advisor."""
        return None

    def fold_threshold(self, *, switched_on: bool) -> int | None:
        """Say when history is folded here, as installed or with all folding *switched_on*, for `gain --what-if`.

        Give 0 if Capsule chooses the moment, the size of the context at which the host does, or `None` for never.
        """
        return None

    def advice(self, spending: Spending) -> Iterable[Advice]:
        """List what the user could change in this host, for `audit`. *spending* is that of its logs."""
        return ()

    def installed_options(self) -> Mapping[str, Any] | None:
        """Give the values that `capsule install` was run with, or `None` if it was not."""
        from capsule_plugins.kit.hosts.install.plan import Plan

        setup: Mapping[str, Any] | None = Plan(self.own_folder).record.get("setup")
        return setup

    def session_of(self, log: Path) -> str:
        """Give the id of the session that wrote a log. By default it is the UUID that ends the file's name."""
        return log.stem[-_UUID_CHARS:]

    def skill_folders(self, project: list[Path], problems: list[str]) -> Iterable[SkillFolder]:
        """List the folders of skills, in the host's order. *project* runs from the agent's folder up to the top."""
        return ()


def hosts_of(engine: Engine) -> list[Host]:
    """List every plugin's hosts, by name."""
    return sorted(engine.plugins.gather("capsule_hosts", engine=engine), key=lambda host: host.name)


def host_named(name: str, engine: Engine) -> Host:
    """Give the host of this name, in any letter case, or raise `PayloadError`."""
    hosts = hosts_of(engine)
    if found := next((host for host in hosts if host.name == name.lower()), None):
        return found
    raise PayloadError(f"{name[:60]!r} is not a host. Give one of: {', '.join(host.name for host in hosts)}.")
