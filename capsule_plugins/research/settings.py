"""Settings of research capsules: the user's file, overlaid by the workspace's."""

from pathlib import Path
from typing import Any

import attrs
import platformdirs

from capsule_core import option
from capsule_plugins.research.documents import Toml
from capsule_plugins.research.reports.citation import Citation


@attrs.frozen(kw_only=True)
class PixiSettings:
    use: bool = option("Run a capsule that has a pixi.toml in its pixi environment.", default=True)
    channels: tuple[str, ...] = option("Channels of a new pixi.toml.", default=("conda-forge",))
    platforms: tuple[str, ...] = option("Platforms of a new pixi.toml. Empty means this one.", default=())
    default_packages: tuple[str, ...] = option(
        "Dependencies of a new pixi.toml.", default=("python=3.12", "numpy", "matplotlib")
    )


@attrs.frozen(kw_only=True)
class AgentSettings:
    runner: str = option("The agent: pi, codex, claude, or a plugin's.", default="pi")
    provider: str | None = option("The model's provider.", default=None)
    model: str | None = option("The model.", default=None)
    thinking: str | None = option("The thinking level.", default=None)
    offline: bool = option("Keep pi from its start-up requests.", default=False)
    timeout_seconds: float = option("Time limit of an agent's phase.", default=3600.0, minimum=0.1)
    max_tokens: int | None = option("Stop a phase that has used this many tokens.", default=None, minimum=1)
    blind: bool = option("Keep predictions and thresholds from the implementer.", default=True)


@attrs.frozen(kw_only=True)
class RunSettings:
    timeout_seconds: float | None = option("Time limit of a run. Unset means none.", default=None, minimum=0.1)


@attrs.frozen(kw_only=True)
class EditorSettings:
    command: str | None = option("The editor's command line.", default=None)
    candidates: tuple[str, ...] = option(
        "Editors to look for.", default=("code", "cursor", "zed", "subl", "vim", "nano")
    )


@attrs.frozen(kw_only=True)
class SshSettings:
    host: str | None = option("The host, as ssh takes it.", default=None)
    options: tuple[str, ...] = option("Further arguments of ssh, such as a port or a key.", default=())
    remote_root: str = option("The folder there in which runs are unpacked.", default="~/capsule-corp")
    python: str = option("Python 3.9 or later on that host.", default="python3")
    image: str | None = option("A container image to run the experiment in, with Docker.", default=None)


@attrs.frozen(kw_only=True)
class SlurmSettings:
    host: str | None = option("A login node to reach by ssh. Unset means this machine.", default=None)
    remote_root: str = option("A folder that the compute nodes share.", default="~/capsule-corp")
    partition: str | None = option("The partition.", default=None)
    account: str | None = option("The account.", default=None)
    time: str | None = option("A job's time limit, as Slurm takes it. Unset means the partition's.", default=None)
    cpus: int = option("Processors for each run.", default=4, minimum=1)
    mem: str = option("Memory for each run.", default="16G")
    gpus: int = option("GPUs for each run.", default=0, minimum=0)


@attrs.frozen(kw_only=True)
class DaskSettings:
    address: str | None = option("The scheduler. Unset starts workers on this machine.", default=None)


@attrs.frozen(kw_only=True)
class ExecutorSettings:
    default: str = option("Where runs go: local, dask, slurm, ssh, or a plugin's.", default="local")
    ssh: SshSettings = attrs.Factory(SshSettings)
    slurm: SlurmSettings = attrs.Factory(SlurmSettings)
    dask: DaskSettings = attrs.Factory(DaskSettings)


@attrs.frozen(kw_only=True)
class Settings:
    pixi: PixiSettings = attrs.Factory(PixiSettings)
    agent: AgentSettings = attrs.Factory(AgentSettings)
    run: RunSettings = attrs.Factory(RunSettings)
    editor: EditorSettings = attrs.Factory(EditorSettings)
    executors: ExecutorSettings = attrs.Factory(ExecutorSettings)
    citation: Citation = attrs.Factory(Citation)


def user_file() -> Path:
    return platformdirs.user_config_path("capsule-corp") / "settings.toml"


def project_file(root: Path) -> Path:
    return root / ".capsule-corp" / "settings.toml"


def load_settings(root: Path) -> Settings:
    """Read the user's file, and lay that of the workspace at *root* over it."""
    merged: dict[str, Any] = {}
    settings = Settings()
    for path in (user_file(), project_file(root)):
        if path.exists():
            document = Toml.read(path.resolve())
            merged = _overlay(merged, document.data)
            # capscorp's files have these two tables, which mean nothing here.
            merged.pop("mcp_servers", None)
            if isinstance(merged.get("executors"), dict):
                merged["executors"].pop("modal", None)
            settings = document.build(Settings, merged)
    return settings


def _overlay(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    both = {key for key in top if isinstance(top[key], dict) and isinstance(base.get(key), dict)}
    return base | top | {key: _overlay(base[key], top[key]) for key in both}


def as_toml(section: object, table: str = "", *, commented: bool = False) -> str:
    """Write settings with what each means. Commented out, they are a template that changes nothing."""
    import tomlkit

    lines, tables = [], []
    for field in attrs.fields(type(section)):  # type: ignore[arg-type]
        value = getattr(section, field.name)
        if attrs.has(type(value)):
            tables.append(as_toml(value, f"{table}.{field.name}".lstrip("."), commented=commented))
        elif doc := field.metadata.get("doc"):
            inline = tomlkit.inline_table()
            inline.update(attrs.asdict(section, filter=lambda _, each: each is not None))  # type: ignore[arg-type]
            written = "" if value is None else tomlkit.item(inline[field.name]).as_string()
            lead = "# " if commented or value is None else ""
            lines.append(f"{lead}{field.name} = {written}  # {doc}\n")
    return "\n".join([f"[{table}]\n{''.join(lines)}", *tables] if lines else tables)
