"""Print results, with what only a person at a terminal gets: questions, progress, colour and charts."""

import contextlib
import json
import os
import re
import shutil
import signal
from collections.abc import Iterator, Mapping

import click

from capsule_core import Caller, Engine

# An agent can give its shell a terminal, but it also marks that shell with one of these.
_AGENT_VARIABLES = (
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_CI",
    "CODEX_SANDBOX",
    "CODEX_THREAD_ID",
    "CODEX_TOOL_CALL_ID",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "OPENCODE",
    "PI_CODING_AGENT",
)
_WIDEST_CHART = 100

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def report(text: str, as_json: bool, /, **data: object) -> None:
    """Print *text*, or with *as_json* an object that holds it beside *data*."""
    if as_json or text:
        click.echo(json.dumps({"text": text, **data}) if as_json else text)


def in_agent_shell() -> bool:
    return any(os.environ.get(name) for name in _AGENT_VARIABLES)


def has_colour() -> bool:
    return os.isatty(1) and not os.environ.get("NO_COLOR") and not in_agent_shell()


@contextlib.contextmanager
def caller(engine: Engine) -> Iterator[Caller]:
    """Say who is calling. An agent reaches only its project, and only a person gets questions and progress."""
    if engine.restricted or in_agent_shell():
        yield Caller(project=engine.project)
        return
    if not os.isatty(2):
        yield Caller()
        return
    with contextlib.closing(_ProgressLine()) as bar:

        def confirm(question: str) -> bool:
            bar.close()
            return click.confirm(question, err=True)

        yield Caller(confirm=confirm if os.isatty(0) else None, progress=bar.update)


@contextlib.contextmanager
def interrupted_by_signals() -> Iterator[None]:
    """Take `kill` and a closed terminal for Ctrl-C, so that a command ends the children that it has started."""
    with contextlib.ExitStack() as restoring:
        for name in ("SIGTERM", "SIGHUP"):
            if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
                restoring.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


def colour_checks(report: str) -> str:
    """Colour the verdicts in the text of `doctor`."""
    colours = {"ok": "green", "FAIL": "red", "fix:": "yellow"}
    if not has_colour():
        return report
    return re.sub(
        r"(?m)^(?:ok|FAIL| +fix:)(?= )", lambda found: click.style(found[0], colours[found[0].strip()]), report
    )


def bar_chart(title: str, bars: Mapping[str, int], *, colour: bool) -> str:
    """Draw one bar for each label. Losses grow to the left of the axis."""
    label_width = max(map(len, bars), default=0)
    number_width = max((len(f"{value:,}") for value in bars.values()), default=0)
    room = max(10, min(shutil.get_terminal_size().columns, _WIDEST_CHART) - label_width - number_width - 6)
    low, high = min(0, *bars.values()), max(0, *bars.values())

    def cells(value: int) -> int:
        return max(round(abs(value) * room / (high - low)), 1) if value else 0

    def bar(value: int, shade: str) -> str:
        return click.style("█" * cells(value), shade) if colour and value else "█" * cells(value)

    lines = [title]
    for label, value in bars.items():
        loss = " " * (cells(low) - cells(min(value, 0))) + bar(min(value, 0), "red")
        lines.append(f"{label:<{label_width}} {value:>{number_width},} {loss}│{bar(max(value, 0), 'green')}")
    return "\n".join(lines)


class _ProgressLine:
    """One line on stderr, which appears at the first report of progress and goes when the work is done."""

    def __init__(self) -> None:
        self._shown = ""

    def update(self, label: str, done: int, total: int | None) -> None:
        if total is not None and done >= total:
            self.close()
            return
        amount = f"{done / total:.0%}" if total else f"{done:,}" if done else "…"
        self._show("".join(filter(str.isprintable, f"{label} {amount}"))[: shutil.get_terminal_size().columns - 1])

    def close(self) -> None:
        self._show("")

    def _show(self, line: str) -> None:
        if line != self._shown:
            click.echo(f"\r{' ' * len(self._shown)}\r{line}", err=True, nl=False)
            self._shown = line
