"""The one way that all output takes: capture, select, drop what the reader has, render, gate, store."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Literal, NamedTuple

import attrs

from capsule_core._internal.pipeline import bypass
from capsule_core._internal.pipeline.decode import baseline_of, take_in
from capsule_core._internal.pipeline.render import Renderer, Rendering
from capsule_core._internal.pipeline.select import select
from capsule_core._internal.selection import Selection
from capsule_core._internal.settings import OutputSettings
from capsule_core._internal.store.spool import Spools
from capsule_core._internal.text import terminal_lines
from capsule_core._internal.view import HostLimits, Receipt, View, ViewLimit, recovery_id, recovery_line

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from capsule_core._internal.capture import Capture
    from capsule_core._internal.engine import Engine
    from capsule_core._internal.memory.disk import Seen, SeenFiles
    from capsule_core._internal.store.base import Content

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
    if bypass.is_capsule_output(capture) or not engine.applies(cwd=capture.cwd, command=capture.command):
        return View(original=request.content)
    return _Reduction(request, engine, seen).view()


class _Reduction:
    def __init__(self, request: Request, engine: Engine, files: SeenFiles) -> None:
        self.request, self.engine, self.files = request, engine, files
        self.settings = engine.settings(OutputSettings)
        self.intake = intake = take_in(request.content, request.capture, is_excerpt=bool(request.stored_as))
        self.capture = capture = intake.capture
        self.baseline = baseline_of(request.content, intake, request.host, engine.count_tokens)
        self.reader = engine.state.fingerprint(*capture.reader) if capture.reader else ""
        self._renderer = Renderer(capture, files)
        self.is_giant = intake.sampled or len(intake.text) > self.settings.hard_cap_chars
        self.is_capped = self.is_giant and self.settings.hard_cap and not capture.failed

    def view(self) -> View:
        capture, settings = self.capture, self.settings
        if recovery_id(self.intake.text) and not self.is_giant:
            return View(original=self.request.content)
        if self.engine.never_stores(path=capture.path, command=capture.command, content=self.request.content):
            return self._original("never stored", [])
        limits = self.engine.plugins.each("capsule_view_limit", capture=capture, engine=self.engine)
        if bypass.asks_for_raw(capture, self.request.profile) or any(limit.raw for limit in limits):
            return self._pass("raw")
        if settings.lossless and self.intake.sampled:
            return self._pass("too long to lay out")
        if len(self.intake.text) < settings.passthrough_chars and not self.is_giant and capture.tool != "poll":
            return self._pass("small")
        if self.request.host.ends_only:
            return self._gate("layout", self._renderer.render_ends(self._seen()))
        return self._selected_view(limits)

    def _selected_view(self, limits: list[ViewLimit]) -> View:
        name, selection = self._select()
        seen = self._seen()
        rendering = self._renderer.render(selection, seen)
        cause_lost = self._host_loses_cause(selection)
        sizes = self._sizes(cause_lost=cause_lost)
        if self.capture.kinds == {"other"}:
            sizes += [limit.max_chars for limit in limits if limit.max_chars]
        length = len(self._text(rendering))
        if self._stays_giant(selection, length):
            if self.is_capped:
                return self._envelope(selection)
            if self.capture.failed and not self.settings.lossless:
                sizes.append(_GIANT_VIEW_CHARS)
            elif self.intake.sampled and not sizes:
                return self._pass("hard cap off")
        if length > (size := min(sizes, default=length)):
            if self.settings.lossless and size != self.request.max_chars:
                return self._pass("too long for the host")
            rendering = self._fit(lambda cut: self._renderer.render(cut, seen, strict=True), selection, size)
        return self._shorten(name, rendering) if cause_lost else self._gate(name, rendering)

    def _stays_giant(self, selection: Selection, length: int) -> bool:
        """A sample is short because of what was skipped, so it is no view until some rule has recognised it."""
        if self.intake.sampled:
            return length > _GIANT_VIEW_CHARS or selection == Selection()
        return self.is_giant and length > self.settings.hard_cap_chars

    def _seen(self) -> Seen | None:
        minutes = self.settings.recall_minutes
        return self.files.recall(self.reader, minutes=minutes) if self.reader and minutes else None

    def _sizes(self, *, cause_lost: bool = False) -> list[int]:
        """The bounds that the caller and the host set on a view."""
        sizes = [self.request.max_chars, self.request.host.max_chars]
        if self.baseline.cut_text and not cause_lost:
            sizes.append(int(len(self.baseline.cut_text) * _SHARE_OF_HOST_CUT))
        return list(filter(None, sizes))

    def _select(self) -> tuple[str, Selection]:
        engine = self.engine
        return select(
            self.capture,
            profiles=engine.profiles,
            find_filter=lambda capture: engine.plugins.hook.capsule_filter(capture=capture, engine=engine),
            asked=self.request.profile,
            lossless=self.settings.lossless,
        )

    def _host_loses_cause(self, selection: Selection) -> bool:
        if not self.capture.failed or self.baseline.cut_text is None:
            return False
        from capsule_core._internal.pipeline.truncate import error_lines

        lines = self.capture.lines
        causes = [*sorted(selection.essential or error_lines(self.capture))[:200], len(lines) - 1]
        delivered = "\n".join(terminal_lines(self.baseline.cut_text))
        return any(lines[at].strip() not in delivered for at in causes)

    def _fit(self, render: Callable[[Selection], Rendering], selection: Selection, size: int) -> Rendering:
        from capsule_core._internal.pipeline.truncate import fit

        selection, budget = attrs.evolve(selection, summary=None), size - 80
        while True:
            rendering = render(fit(self.capture, selection, budget))
            if len(self._text(rendering)) <= size or budget <= 0:
                return rendering
            budget = int(budget * min(0.9, size / len(self._text(rendering)))) - 1

    def _envelope(self, selection: Selection) -> View:
        from capsule_core._internal.redaction import redact

        heading = f"[{self.intake.size:,} bytes, over the hard cap: an excerpt with secrets masked]\n"

        def render(cut: Selection) -> Rendering:
            excerpt = self._renderer.render(cut, None, strict=True)
            return excerpt._replace(body=heading + redact(excerpt.body), words=[])

        return self._shorten("hard cap", self._fit(render, selection, min([_ENVELOPE_CHARS, *self._sizes()])))

    def _text(self, rendering: Rendering, capsule_id: str = _TYPICAL_ID) -> str:
        return f"{rendering.body}\n{recovery_line(capsule_id, exit_code=self.capture.exit_code)}"

    def _gate(self, name: str, rendering: Rendering) -> View:
        text, baseline = self._text(rendering), self.baseline.tokens
        may_save = self.intake.sampled or len(text) < len(self.intake.text) + 100
        if may_save and (tokens := self.engine.count_tokens(text)) < baseline:
            gate = self.engine.plugins.hook.capsule_gate
            if gate(view_tokens=tokens, baseline_tokens=baseline, capture=self.capture):
                return self._shorten(name, rendering, tokens)
        return self._pass("no saving")

    def _shorten(self, name: str, rendering: Rendering, tokens: int | None = None) -> View:
        capture, content, engine = self.capture, self.request.content, self.engine
        origin = capture.command or capture.path
        series = engine.state.fingerprint("output", str(capture.cwd or ""), origin) if origin else ""
        if capsule_id := self.request.stored_as:
            next(engine.chunks(capsule_id), None)  # It raises for an id that this project cannot expand.
        elif engine.state.read_only:
            capsule_id = Spools(engine.state, engine.environ).put(content, series=series, project=engine.project)
        else:
            capsule_id = engine.store.put_checked(content, series=series)
        ends_line = self.intake.text.endswith("\n") and not self.request.host.ends_only
        text = self._text(rendering, capsule_id) + "\n" * ends_line
        receipt = self._receipt("view", name, tokens or engine.count_tokens(text), rendering.words)
        receipt = attrs.evolve(receipt, capsule_id=capsule_id, gaps=rendering.gaps)
        return View(original=content, shortened_text=text, capsule_id=capsule_id, receipt=receipt)

    def _pass(self, reason: str) -> View:
        """Whatever the reason for sending the original, the hard cap comes before it."""
        if self.is_capped:
            return self._envelope(Selection())
        arrives_whole = self.reader and not self.intake.sampled and self.baseline.cut_text is None
        return self._original(reason, self._renderer.words_of_original() if arrives_whole else [])

    def _original(self, reason: str, words: Sequence[int]) -> View:
        return View(original=self.request.content, receipt=self._receipt("pass", reason, self.baseline.tokens, words))

    def _receipt(self, kind: Literal["view", "pass"], profile: str, tokens: int, words: Sequence[int]) -> Receipt:
        capture = self.capture
        programs = (each.program for each in capture.invocations if each.program != "cd")
        program = next(programs, capture.tool)
        return Receipt(
            kind=kind,
            time=time.time(),
            shown_tokens=tokens,
            baseline_tokens=self.baseline.tokens,
            original_bytes=self.intake.size,
            profile=profile,
            # An odd first word may be a pasted secret rather than a program.
            program=program if len(program) <= 16 and program.rstrip("0123456789.+").replace("-", "").isalpha() else "",
            exit_code=capture.exit_code,
            host=self.request.host.name,
            cwd=str(capture.cwd or ""),
            project=str(self.engine.project),
            reader=self.reader,
            seen=tuple(words),
        )
