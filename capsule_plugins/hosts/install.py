"""The commands `install` and `uninstall`."""

import click

from capsule_core import Engine, PayloadError
from capsule_core.config import find_setting, settings_path
from capsule_plugins.kit.hosts import Host, host_named, hosts_of
from capsule_plugins.kit.hosts.install.installer import plan_install, plan_uninstall
from capsule_plugins.kit.hosts.install.launchers import TIMEOUT_SECONDS
from capsule_plugins.kit.hosts.install.plan import Plan
from capsule_plugins.kit.hosts.install.project import plan_project


class _HostCommand(click.Command):
    """A command whose argument is the name of a host. Only the engine knows which hosts there are."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        hosts = hosts_of(ctx.obj) if ctx.obj else []
        names = click.Choice([host.name for host in hosts], case_sensitive=False)
        argument = click.Argument(
            ["host"],
            type=names,
            required=self.name != "install",
            callback=lambda _, __, name: name and host_named(name, ctx.obj),
        )
        flags = [
            click.Option([f"--{flag}/--no-{flag}"], default=None, help=f"{host.title}: {text}")
            for host in (hosts if self.name == "install" else ())
            for flag, text in host.install_flags.items()
        ]
        return [argument, *flags, *super().get_params(ctx)]


_YES = click.option("--yes", "-y", is_flag=True, help="Make the changes without asking.")
_PROJECT = click.option("--project", is_flag=True, help="In this repository's files, to be committed, not your own.")
_DRY_RUN = click.option("--dry-run", is_flag=True, help="Only show the plan.")
_FOR_PROJECT = """\
Commit the change. It works for everyone who has `capsule` on PATH, and does nothing for the others.
`capsule install {host}` takes its place for one person, and adds all that a repository cannot hold."""
_RIGHTS = """\
Only expanding and the tool capsule_read are pre-approved. They give back this project's stored output,
and files that {host} says its own tools may read.
The tool capsule can edit, and run commands outside {host}'s sandbox. {host} asks first, and its deny rules hold.
To turn commands off, put `execute = false` under `[mcp]` in {settings}."""
_RIGHTS_UNASKED = """\
Only expanding and the tool capsule_read are pre-approved. They give back this project's stored output.
{host} cannot be asked about its rules, so there Capsule's tools neither read files, edit nor run."""


@click.command(cls=_HostCommand)
@_YES
@_DRY_RUN
@_PROJECT
@click.option(
    "--global-policy/--no-global-policy",
    default=None,
    help="Also add a marked block to the host's global instructions, for where hooks cannot run.",
)
@click.option(
    "--hook-timeout",
    type=click.IntRange(1, 600),
    metavar="SECONDS",
    help=f"How long the host waits for a hook before the original passes.  [default: {TIMEOUT_SECONDS}]",
)
@click.option(
    "--strict/--no-strict",
    default=None,
    help="Also limit the model's reads, subagents and answer length. It sets advisor.strict, for all hosts.",
)
@click.pass_context
def install(
    context: click.Context,
    /,
    host: Host | None,
    yes: bool,
    dry_run: bool,
    project: bool,
    strict: bool | None,
    **choices: object,
) -> None:
    """Set Capsule up in a coding agent, for this user. Your own settings and hooks stay.

    With no agent named, it offers each one that it finds.
    """
    engine: Engine = context.obj
    if project:
        if host is None or any(value is not None for value in (strict, *choices.values())):
            raise PayloadError("--project takes a host and no further choice, as in `capsule install HOST --project`.")
        _change_project(host, context, wanted=True, yes=yes, dry_run=dry_run)
        return
    hosts = [host] if host else _present(engine)
    given = {name: value for name, value in choices.items() if value is not None}
    if foreign := [name for name in given if not any(name in _flags_of(each) for each in hosts)]:
        titles = " or ".join(each.title for each in hosts)
        raise PayloadError(f"--{foreign[0].replace('_', '-')} is not for {titles}. Leave it out.")
    for each in hosts:
        plan = plan_install(each, **{name: value for name, value in given.items() if name in _flags_of(each)})
        _plan_advisor(plan, each, strict)
        if not plan.changes:
            click.echo("\n".join([f"Capsule is already installed in {each.title}. Nothing was changed.", *plan.notes]))
            continue
        rights = _RIGHTS if each.mcp_client else _RIGHTS_UNASKED
        plan.notes.insert(0, rights.format(host=each.title, settings=engine.state.path / "settings.toml"))
        if _carry_out(plan, context, yes=yes, dry_run=dry_run, offered_for="" if host else each.title):
            click.echo(f"Installed. Restart {each.title}; `capsule doctor` checks the set-up.")


@click.command(cls=_HostCommand)
@_YES
@_DRY_RUN
@_PROJECT
@click.pass_context
def uninstall(context: click.Context, host: Host, yes: bool, dry_run: bool, project: bool) -> None:
    """Undo `capsule install`. Stored output stays until `capsule purge all`."""
    if project:
        _change_project(host, context, wanted=False, yes=yes, dry_run=dry_run)
        return
    plan = plan_uninstall(host)
    if not plan.changes:
        click.echo(f"Capsule is not installed in {host.title}. Nothing was changed.")
    elif _carry_out(plan, context, yes=yes, dry_run=dry_run):
        click.echo(f"Uninstalled. Restart {host.title}. Stored output stays until `capsule purge all`.")


def _change_project(host: Host, context: click.Context, *, wanted: bool, yes: bool, dry_run: bool) -> None:
    plan = plan_project(host, context.meta["capsule.caller"].cwd, wanted=wanted)
    if not plan.changes:
        click.echo(f"This repository is {'already' if wanted else 'not'} set up for {host.title}. Nothing was changed.")
    elif _carry_out(plan, context, yes=yes, dry_run=dry_run):
        click.echo(_FOR_PROJECT.format(host=host.name) if wanted else "Removed. Commit the change.")


def _present(engine: Engine) -> list[Host]:
    hosts = hosts_of(engine)
    if not (found := [host for host in hosts if host.is_present()]):
        raise PayloadError(f"No coding agent was found. Name one of: {', '.join(host.name for host in hosts)}.")
    click.echo(f"Found {', '.join(host.title for host in found)}.")
    return found


def _flags_of(host: Host) -> set[str]:
    return {"global_policy", "hook_timeout", *(flag.replace("-", "_") for flag in host.install_flags)}


def _plan_advisor(plan: Plan, host: Host, strict: bool | None) -> None:
    """Add the choice of strict mode to *plan*, and a note on what the model will be told."""
    engine = host.engine
    if strict is not None:
        setting = find_setting("advisor.strict", engine)
        plan.write(settings_path(engine), setting.file_with(strict), f"{setting.name} = {str(strict).lower()}")
        engine = Engine(engine.state.path, environ={setting.variable: str(strict), **engine.environ})
    if "advisor" in engine.actions and host.has_readers:
        plan.notes.append(engine.call("advisor", {"operation": "rules"}).text)


def _carry_out(plan: Plan, context: click.Context, *, yes: bool, dry_run: bool, offered_for: str = "") -> bool:
    """Show *plan* and apply it if the user agrees. Declining is an error, unless it was only *offered_for* a host."""
    lines = [f"  {change.verb} {change.path}: {change.why}" for change in plan.changes]
    click.echo("\n".join([f"Plan for {offered_for}:" if offered_for else "Plan:", *lines, *plan.notes]))
    if dry_run:
        return False
    confirm = context.meta["capsule.caller"].confirm
    if not yes and not (confirm and confirm("Make these changes?")):
        if offered_for and confirm:
            return False
        raise PayloadError("Nothing was changed. To make these changes, run the command again with --yes.")
    plan.apply()
    return True
