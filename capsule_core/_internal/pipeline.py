"""The one way that all output takes: capture, select, drop what the reader has, render, gate, store."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Literal, NamedTuple

import attrs

from capsule_core._internal import passing
from capsule_core._internal.capture import Capture
from capsule_core._internal.rendering import Renderer, Rendering
from capsule_core._internal.sample import WHOLE_UP_TO_BYTES, take_sample
from capsule_core._internal.selection import Selection
from capsule_core._internal.settings import OutputSettings
from capsule_core._internal.store import Content, chunks_of
from capsule_core._internal.text import source_lines, terminal_lines
from capsule_core._internal.view import HostLimits, Receipt, View, recovery_id, recovery_line

if TYPE_CHECKING:
    from collections.abc import Sequence

    from capsule_core._internal.engine import Engine
    from capsule_core._internal.seen import SeenFiles

_GIANT_VIEW_CHARS = 24_000
_TYPICAL_ID = "cap_7f3a9c1e5b2d8046"
_ENVELOPE_CHARS = 3_000
# Markers make a view dearer per character than the text that a host cut.
_SHARE_OF_HOST_CUT = 0.85


class Request(NamedTuple):
    content: Content
    capture: Capture
    host: HostLimits
    profile: str
    max_chars: int | None
    stored_as: str | None


def reduce(request: Request, engine: Engine, seen: SeenFiles) -> View:
    capture = request.capture
    if passing.is_capsule_output(capture) or not engine.applies(cwd=capture.cwd, command=capture.command):
        return View(original=request.content)
    return _Reduction(request, engine, seen).view()


class _Reduction:
    def __init__(self, request: Request, engine: Engine, files: SeenFiles) -> None:
        self.request, self.engine, self.files = request, engine, files
        self.settings = engine.settings(OutputSettings)
        content, capture = request.content, request.capture
        self.size = len(content) if isinstance(content, bytes) else content.seek(0, os.SEEK_END)
        self.sampled = self.size > max(WHOLE_UP_TO_BYTES, self.settings.hard_cap_chars)
        numbers: Sequence[int] = ()
        if self.sampled:
            self.text, numbers, self.secret = take_sample(content)
        else:
            data = b"".join(chunks_of(content))
            self.text, self.secret = data.decode(errors="replace"), passing.holds_secret(data)
        if "other" in capture.kinds:
            lines = terminal_lines(self.text)
        else:
            lines = source_lines(self.text, coloured=capture.tool == "shell")
        self.verbatim = sum(map(len, lines)) + len(lines) >= len(self.text)
        if request.stored_as and not self.sampled:
            numbers = [int(line.partition("\t")[0]) for line in lines]
        numbers = numbers[: len(lines)] or range(1, len(lines) + 1)
        self.capture = attrs.evolve(capture, lines=lines, numbers=numbers)
        self.reader = engine.state.fingerprint(*capture.reader) if capture.reader else ""
        self.host_text = request.host.cut(self.text) if request.host.cut else self.text
        self.baseline_tokens = engine.count_tokens(self.host_text)
        if self.sampled and self.host_text == self.text:
            self.baseline_tokens = self.baseline_tokens * self.size // len(self.text.encode())

    def view(self) -> View:
        capture, settings = self.capture, self.settings
        if recovery_id(self.text):
            return View(original=self.request.content)
        if self.secret or passing.is_secret_source(capture, settings):
            return self._pass("never stored", None)
        limits = self.engine.plugins.each("capsule_view_limit", capture=capture, engine=self.engine)
        raw = passing.asks_for_raw(capture, self.request.profile) or any(limit.raw for limit in limits)
        recalls = self.reader and settings.recall_minutes and not raw
        seen = self.files.recall(self.reader, minutes=settings.recall_minutes) if recalls else None
        renderer = Renderer(capture, self.files, seen)
        capped = settings.hard_cap and not capture.failed
        giant = self.sampled or len(self.text) > settings.hard_cap_chars
        if raw or (settings.lossless and self.sampled):
            return self._envelope(renderer, Selection()) if capped and giant else self._pass("raw", renderer)
        if len(self.text) < settings.passthrough_chars and capture.tool != "poll":
            return self._pass("small", renderer)
        if self.request.host.ends_only:
            return self._gate("layout", renderer.render_ends(), renderer)

        name, selection = self._select()
        rendering = renderer.render(selection)
        if len(self._text(rendering)) > (_GIANT_VIEW_CHARS if self.sampled else settings.hard_cap_chars):
            if capped:
                return self._envelope(renderer, selection)
            if capture.failed and not settings.lossless:
                rendering = self._fit(renderer, selection, _GIANT_VIEW_CHARS)
            elif self.sampled:
                return self._pass("hard cap off", renderer)
        sizes = [self.request.max_chars, self.request.host.max_chars]
        if capture.kinds == {"other"}:
            sizes += [limit.max_chars for limit in limits]
        cause_lost = self._host_loses_cause(selection)
        if self.host_text != self.text and not cause_lost:
            sizes.append(int(len(self.host_text) * _SHARE_OF_HOST_CUT))
        size = min(filter(None, sizes), default=None)
        if size and len(self._text(rendering)) > size:
            if settings.lossless and size != self.request.max_chars:
                return self._pass("too long for the host", renderer)
            rendering = self._fit(renderer, selection, size)
        return self._shorten(name, rendering) if cause_lost else self._gate(name, rendering, renderer)

    def _select(self) -> tuple[str, Selection]:
        capture, engine = self.capture, self.engine
        asked = next((each for each in engine.profiles if each.name == self.request.profile), None)
        if asked and (selection := (asked.on_request or asked.select)(capture)):
            return asked.name, selection
        if self.settings.lossless:
            return "layout", Selection()
        if filtered := engine.plugins.hook.capsule_filter(capture=capture, engine=engine):
            return f"filter {filtered[0]}", filtered[1]
        for profile in engine.profiles:
            if selection := profile.select(capture):
                return profile.name, selection
        return "layout", Selection()

    def _host_loses_cause(self, selection: Selection) -> bool:
        if not self.capture.failed or self.host_text == self.text:
            return False
        from capsule_core._internal.fitting import troubled_lines

        lines = self.capture.lines
        causes = [*sorted(selection.essential or troubled_lines(self.capture))[:200], len(lines) - 1]
        delivered = "\n".join(terminal_lines(self.host_text))
        return any(lines[at].strip() not in delivered for at in causes)

    def _fit(self, renderer: Renderer, selection: Selection, size: int) -> Rendering:
        from capsule_core._internal.fitting import fit

        selection, budget = attrs.evolve(selection, summary=None), size - 80
        while True:
            rendering = renderer.render(fit(self.capture, selection, budget), strict=True)
            if len(self._text(rendering)) <= size or budget <= 0:
                return rendering
            budget = int(budget * min(0.9, size / len(self._text(rendering)))) - 1

    def _envelope(self, renderer: Renderer, selection: Selection) -> View:
        from capsule_core._internal.redaction import redact

        size = min(filter(None, [_ENVELOPE_CHARS, self.request.max_chars, self.request.host.max_chars]))
        if self.host_text != self.text:
            size = min(size, int(len(self.host_text) * _SHARE_OF_HOST_CUT))
        heading = f"[{self.size:,} bytes, over the hard cap: an excerpt with secrets masked]\n"
        excerpt = self._fit(Renderer(self.capture, self.files, None), selection, size - len(heading))
        return self._shorten("hard cap", excerpt._replace(body=heading + redact(excerpt.body), words=[]))

    def _text(self, rendering: Rendering, capsule_id: str = _TYPICAL_ID) -> str:
        """In a conversation an id is paid for on every turn, so it is left out where there is nothing to recover."""
        capture = self.capture
        if rendering.complete and self.verbatim and self.reader and not (capture.failed or self.request.stored_as):
            return rendering.body
        return f"{rendering.body}\n{recovery_line(capsule_id, exit_code=capture.exit_code)}"

    def _gate(self, name: str, rendering: Rendering, renderer: Renderer) -> View:
        text, baseline = self._text(rendering), self.baseline_tokens
        if len(text) < len(self.text) + 100 and (tokens := self.engine.count_tokens(text)) < baseline:
            gate = self.engine.plugins.hook.capsule_gate
            if gate(view_tokens=tokens, baseline_tokens=baseline, capture=self.capture):
                return self._shorten(name, rendering, tokens)
        return self._pass("no saving", renderer)

    def _shorten(self, name: str, rendering: Rendering, tokens: int | None = None) -> View:
        capture, content, engine = self.capture, self.request.content, self.engine
        origin = capture.command or capture.path
        series = engine.state.fingerprint("output", str(capture.cwd or ""), origin) if origin else ""
        store = engine.spools if engine.spools.sandboxed else engine.store
        capsule_id = self.request.stored_as or store.put(content, series=series)
        ends_line = self.text.endswith("\n") and not self.request.host.ends_only
        text = self._text(rendering, capsule_id) + "\n" * ends_line
        receipt = self._receipt("view", name, tokens or engine.count_tokens(text), rendering.words)
        receipt = attrs.evolve(receipt, capsule_id=capsule_id, gaps=rendering.gaps)
        return View(original=content, shortened_text=text, capsule_id=capsule_id, receipt=receipt)

    def _pass(self, reason: str, renderer: Renderer | None) -> View:
        whole = renderer and self.reader and not self.sampled and self.host_text == self.text
        words = renderer.words_of_original() if renderer and whole else []
        return View(original=self.request.content, receipt=self._receipt("pass", reason, self.baseline_tokens, words))

    def _receipt(self, kind: Literal["view", "pass"], profile: str, tokens: int, words: list[int]) -> Receipt:
        capture = self.capture
        programs = (each.program for each in capture.invocations if each.program != "cd")
        program = next(programs, capture.tool)
        return Receipt(
            kind=kind,
            time=time.time(),
            shown_tokens=tokens,
            baseline_tokens=self.baseline_tokens,
            original_bytes=self.size,
            profile=profile,
            # An odd first word may be a pasted secret rather than a program.
            program=program if len(program) <= 16 and program.rstrip("0123456789.+").replace("-", "").isalpha() else "",
            exit_code=capture.exit_code,
            host=self.request.host.name,
            cwd=str(capture.cwd or ""),
            reader=self.reader,
            seen=tuple(words),
        )
