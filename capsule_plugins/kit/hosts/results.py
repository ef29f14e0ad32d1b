"""Shorten the result of a tool in a host that hands it over as text, with words of its own around the output."""

import abc
import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from capsule_core import HostLimits
from capsule_core.events import Outcome, ToolCall
from capsule_plugins.kit.hosts.exchange import Exchange, Json
from capsule_plugins.kit.hosts.other_hooks import AFTER, EARLIER, Hook

_COMPARED_CHARS = 200


class Cut(NamedTuple):
    """Says that the host has cut an output before the hook."""

    file: Path | None
    """The whole output, from `saved_output`."""
    after: str = ""
    """Those of the host's words that also hold for the whole, such as its status."""


class Result(NamedTuple):
    """A result, parted into the tool's output and the host's words. A view takes the output's place."""

    output: str
    exit_code: int | None = None
    before: str = ""
    after: str = ""
    written_as: str = ""
    """The output as the host wrote it, if `output` has it in a layout that Capsule reads."""
    cut: Cut | None = None

    @property
    def text(self) -> str:
        """All that the host sends."""
        return self.before + (self.written_as or self.output) + self.after


class ResultExchange(Exchange):
    """An exchange with a host whose hook after a tool can replace the result, and which needs no shell shim."""

    def after_tool(self) -> Json:
        call = self.tool_call()
        result = None if self.hook_on(AFTER, *self.names_of(call)) else self.result(call)
        if result is None:
            return self.say(self.handle_result(call, None, exit_code=int(self.has_failed()) or None))
        limits, file, words = self.limits(call, result), None, (result.before, result.after)
        if limits and not result.cut:
            limits = limits._replace(written_as=result.written_as)
        # What an earlier hook would have masked in the part that the host cut is unknown.
        elif limits and result.cut and result.cut.file and not self.hook_on(EARLIER, *self.names_of(call)):
            limits, file, words = limits._replace(cut=lambda _: result.text), result.cut.file, ("", result.cut.after)
        else:
            limits = None

        def text_with(view: str) -> str:
            return self.printed(view.removesuffix("\n"), *words)

        fits = self.settings.replace_results and (lambda view: self.fits(call, text_with(view)))
        with file.open("rb") if file else contextlib.nullcontext(result.output) as output:
            details = {"exit_code": result.exit_code, "limits": limits, "can_replace": fits}
            outcome = self.handle_result(call, None, output=output, **details)
        if outcome.view and outcome.view.shortened:
            return self.replace(outcome, text_with(outcome.view.text))
        return self.say(outcome)

    # What a host supplies

    @abc.abstractmethod
    def result(self, call: ToolCall) -> Result | None:
        """Part the event's result, or give `None` if it is an error, an image or otherwise to stay as it is."""

    def has_failed(self) -> bool:
        return bool(self.fields.get("is_error"))

    def limits(self, call: ToolCall, result: Result) -> HostLimits | None:
        """Give the limits under the user's settings, with a `cut` only if the host has yet to cut."""
        return self.host.limits(call, result.exit_code)

    def fits(self, call: ToolCall, text: str) -> bool:
        """Say whether the host would deliver *text* unchanged."""
        return True

    def printed(self, view: str, before: str, after: str) -> str:
        """Give a view with the host's words around it."""
        return before + view + after

    def replace(self, outcome: Outcome, text: str) -> Json:
        """Give the reply that puts *text* in the result's place."""
        return self.say(outcome, text=text)

    def names_of(self, call: ToolCall) -> tuple[str, ...]:
        """Give the names by which another hook may match the call."""
        return (call.name,)

    def issue_ticket(self, call: ToolCall, *, applies: bool) -> None:
        """Leave none: neither a shell shim nor the server needs one."""

    def launch_hooks(self) -> Iterable[Hook]:
        return self.other_hooks()


def saved_output(name: str, *, starts: str = "", ends: str = "") -> Path | None:
    """Give the file in which a host has saved a whole output, if it really *starts* and *ends* as the cut text does."""
    head, tail = starts[:_COMPARED_CHARS].rstrip(), ends.rstrip()[-_COMPARED_CHARS:]
    if not name or not (path := Path(name)).is_file() or path.is_symlink():
        return None
    with path.open("rb") as file:
        first = file.read(8 * _COMPARED_CHARS)
        file.seek(max(0, file.seek(0, os.SEEK_END) - 64 * _COMPARED_CHARS))
        last = file.read()
    is_same = first.decode(errors="replace").startswith(head) and last.decode(errors="replace").rstrip().endswith(tail)
    return path if is_same else None


def flat_hits(result: Result, *, heading: str, hit: str, filler: str = "", folder: str = "") -> Result:
    """Rewrite hits under headings as `grep -n` prints them. With a line of any other kind, *result* stays as it is.

    *heading* captures the path. *hit* captures the number, `:` or `-`, and the text. *filler* lines say nothing.
    Paths in *folder*, which is the agent's own, become relative.
    """
    path, lines = "", []
    for line in result.output.split("\n"):
        if path and (found := re.fullmatch(hit, line)):
            lines.append(f"{path}{found[2]}{found[1]}{found[2]}{found[3]}")
        elif found := re.fullmatch(heading, line):
            path = found[1].removeprefix(folder + os.sep) if folder else found[1]
        elif not re.fullmatch(filler, line):
            return result
    return result._replace(output="\n".join(lines), written_as=result.output) if lines else result


def around(text: str, opening: str = "", ending: str = "") -> Result:
    """Part *text* by the patterns of the host's words at its start and its end. Either may be absent."""
    start = found.end() if (found := re.match(opening, text)) else 0
    end = found.start() if (found := re.compile(rf"(?:{ending})\Z").search(text, start)) else len(text)
    return Result(text[start:end], None, text[:start], text[end:])
