"""The command `capsule audit`."""

import json
import os
import sys
from pathlib import Path

import click

from capsule_plugins.usage.audit.counts import ALL_BYTES, ALL_FILES
from capsule_plugins.usage.audit.counts import audit as count_logs
from capsule_plugins.usage.audit.page import as_page
from capsule_plugins.usage.audit.text import as_text
from capsule_plugins.usage.logs import Log, find_logs, named_log, within

_POSITIVE = click.IntRange(min=1)


@click.command()
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.option("--max-files", type=_POSITIVE, default=ALL_FILES, metavar="N", help="Most logs to read, newest first.")
@click.option("--max-bytes", type=_POSITIVE, default=ALL_BYTES, metavar="N", help="Most bytes to read.")
@click.option("--archived/--no-archived", default=True, help="Include archived logs, as by default.")
@click.option("--limit", type=click.IntRange(1, 1000), default=10, metavar="N", help="Hotspots and sessions to list.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the report in UTF-8: a page with charts if the name ends in .html, else JSON.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.pass_context
def audit(
    ctx: click.Context,
    files: tuple[Path, ...],
    max_files: int,
    max_bytes: int,
    archived: bool,
    limit: int,
    output: Path | None,
    as_json: bool,
) -> None:
    """Find where the money went in all of your coding agents' logs, or in FILES.

    No log is changed, and none of their text is stored. Only at a terminal are the heaviest calls shown by name.
    """
    engine, caller = ctx.obj, ctx.meta["capsule.caller"]
    named = [named_log(path, engine, caller) for path in dict.fromkeys(map(Path.resolve, files))]
    found = named or find_logs(engine, caller, archived=archived)
    if output:
        _check_output(output, found)
    logs = within(found, max_files=max_files, max_bytes=max_bytes)
    report, calls = count_logs(logs, engine, caller, found=len(found), limit=limit)
    is_watched = caller.confirm and sys.stdout.isatty() and not as_json
    text = as_text(report, engine, calls if is_watched else None)
    click.echo(json.dumps({"text": text, **report}) if as_json else text)
    if output:
        is_page = output.suffix.lower() in (".html", ".htm")
        output.write_text(as_page(report) if is_page else json.dumps(report, indent=2) + "\n", "utf-8")
        click.echo(f"Wrote {output}.", err=True)


def _check_output(output: Path, logs: list[Log]) -> None:
    """Refuse an output file that is a log or cannot be written, before a reading that can take minutes."""
    if output.suffix.lower() == ".jsonl" or any(output.exists() and output.samefile(log.file.path) for log in logs):
        raise click.UsageError(f"{output} is named like a log or is one. Choose a .json or .html file.")
    if not os.access(output.parent, os.W_OK):
        raise click.UsageError(f"{output.parent} is not a folder that can be written. Choose another --output.")
