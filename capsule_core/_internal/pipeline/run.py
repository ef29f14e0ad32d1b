"""The one way that all output takes once it is decoded.

    bypass -> select -> refer to what the reader has -> render -> truncate -> gate -> store

Each stage is a function that is given what it needs. None of them knows the engine.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import attrs

from capsule_core._internal.capture import Capture
from capsule_core._internal.memory.base import Delivery, HashedLines, Seen
from capsule_core._internal.pipeline import bypass, gate
from capsule_core._internal.pipeline.decode import Output
from capsule_core._internal.pipeline.gate import Baseline
from capsule_core._internal.pipeline.render import Renderer, Rendering
from capsule_core._internal.pipeline.reruns import Rerun
from capsule_core._internal.selection import Selection
from capsule_core._internal.settings import OutputSettings
from capsule_core._internal.view import Receipt, Request, View, ViewLimit, recovery_id

_GIANT_VIEW_CHARS = 24_000
# Where no host is named, an output counts as delivered whole up to the largest size that hosts allow by default.
_USUAL_LIMIT_CHARS = 40_000
_ROOM_WITHOUT_HOST = 12_000
_ENVELOPE_CHARS = 3_000
_FULL_ENOUGH = 0.9
# Markers make a view cost more tokens per character than the text that a host cut.
_SHARE_OF_HOST_CUT = 0.85


class Services(NamedTuple):
    """What the stages need from plugins and from the state, for one output."""

    settings: OutputSettings
    key: bytes
    count_tokens: Callable[[str], int]
    is_secret: Callable[[], bool]
    limits: Callable[[], list[ViewLimit]]
    select: Callable[[Capture], tuple[str, Selection]]
    recall: Callable[[], Seen | None]
    approves: Callable[[int, int], bool]
    """Judges the tokens of a view against those of the baseline."""
    store: Callable[[], str]
    """Stores the original, and gives its id."""
    delivery: Callable[[Rendering], Delivery]
    receipt: Callable[..., Receipt]
    """Makes a receipt from its fields, and adds when, where and for whom."""


class _Candidate(NamedTuple):
    """A view that has not been judged or stored yet."""

    name: str
    selection: Selection
    rendering: Rendering
    is_exempt: bool = False
    """It is sent even if it saves nothing."""


class _Job(NamedTuple):
    output: Output
    request: Request
    services: Services
    baseline: Baseline
    renderer: Renderer
    rerun: Rerun

    @property
    def is_giant(self) -> bool:
        return self.output.sampled or len(self.output.text) > self.services.settings.hard_cap_chars

    @property
    def is_capped(self) -> bool:
        return self.is_giant and self.services.settings.hard_cap and not self.output.capture.failed


_Choice = _Candidate | str
"""A view, or the reason for which the original passes."""


def shorten(output: Output, request: Request, services: Services) -> View:
    """Give the view of a decoded output, which is the original itself unless a shorter one pays."""
    baseline = gate.baseline_of(output, request.host, services.count_tokens)
    job = _Job(
        output, request, services, baseline, Renderer(output.capture, services.key), Rerun(output.capture, services.key)
    )
    if recovery_id(output.text) and not job.is_giant:
        return View(original=output.content)
    if services.is_secret():
        return View(original=output.content, receipt=_receipt(job, "pass", "never stored", baseline.tokens))

    limits = services.limits()
    choice = _bypass(job, limits) or _shortened(job, limits)
    tokens = services.count_tokens(job.renderer.text_of(choice.rendering)) if isinstance(choice, _Candidate) else 0
    if isinstance(choice, _Candidate) and not (choice.is_exempt or _saves(job, choice, tokens)):
        choice = "no saving"
    if isinstance(choice, str) and job.is_capped:
        choice, tokens = _envelope(job, Selection()), 0
    if isinstance(choice, _Candidate) and not _host_takes(job, choice):
        choice = "not replaceable"
    return _passed(job, choice) if isinstance(choice, str) else _stored(job, choice, tokens)


def _bypass(job: _Job, limits: list[ViewLimit]) -> str | None:
    """Give the reason for which no view is attempted, if there is one."""
    output, settings = job.output, job.services.settings
    if not job.request.can_replace:
        return "not replaceable"
    if bypass.asks_for_raw(output.capture, job.request.profile) or any(limit.raw for limit in limits):
        return "raw"
    if settings.lossless and output.sampled:
        return "too long to lay out"
    is_small = len(output.text) < settings.passthrough_chars and not job.is_giant
    return "small" if is_small and not any(limit.repeats for limit in limits) else None


def _shortened(job: _Job, limits: list[ViewLimit]) -> _Choice:
    """Select, refer, render and truncate."""
    seen = job.services.recall()
    if job.request.host.ends_only:
        return _Candidate("layout", Selection(), job.renderer.render_ends(seen))
    unbounded = _ROOM_WITHOUT_HOST if _is_beyond_any_host(job) else len(job.output.text)
    room = min(_sizes(job, limits, within_host_cut=True), default=unbounded)
    is_whole = room >= len(job.output.text) and not job.is_giant
    capture = attrs.evolve(
        job.output.capture, room=None if is_whole else min(room, job.services.settings.hard_cap_chars)
    )
    name, selection = _unchanged(job, limits, seen) or job.services.select(capture)
    selection = job.rerun.compare(selection, seen)
    rendering = job.renderer.render(selection, seen)
    loses_cause = gate.host_loses_cause(job.output.capture, selection, job.baseline)
    return _within_size(job, _Candidate(name, selection, rendering, is_exempt=loses_cause), limits, seen)


def _unchanged(job: _Job, limits: list[ViewLimit], seen: Seen | None) -> tuple[str, Selection] | None:
    """Give one line for an output that a plugin knows to be a repeat, if the reader still has all of it."""
    kind = next((limit.repeats for limit in limits if limit.repeats), "")
    if kind and seen and not (job.output.sampled or job.services.settings.lossless) and job.renderer.is_known_to(seen):
        return kind, Selection(summary=f"[unchanged since the last {kind}]")
    return None


def _within_size(job: _Job, candidate: _Candidate, limits: list[ViewLimit], seen: Seen | None) -> _Choice:
    """Hold a view to the sizes of the caller, the host and the plugins, and to the hard cap."""
    capture, settings = job.output.capture, job.services.settings
    sizes = _sizes(job, limits, within_host_cut=not candidate.is_exempt)
    if candidate.selection.factorable and not sizes and _is_beyond_any_host(job):
        sizes.append(_ROOM_WITHOUT_HOST)
    length = len(job.renderer.text_of(candidate.rendering))
    if job.output.sampled:
        # A sample is short only because most lines were skipped. It is a view if a rule has recognised the output.
        is_still_giant = length > _GIANT_VIEW_CHARS or candidate.selection == Selection()
    else:
        is_still_giant = job.is_giant and length > settings.hard_cap_chars
    if is_still_giant and job.is_capped:
        return _envelope(job, candidate.selection)
    if is_still_giant and capture.failed and not settings.lossless:
        sizes.append(_GIANT_VIEW_CHARS)
    if is_still_giant and job.output.sampled and not sizes:
        return "hard cap off"
    if length <= (size := min(sizes, default=length)):
        return candidate
    if settings.lossless and size != job.request.max_chars:
        return "too long for the host"
    return _truncated(job, candidate, size, lambda selection: job.renderer.render(selection, seen, strict=True))


def _is_beyond_any_host(job: _Job) -> bool:
    return not job.request.host.name and len(job.output.text) > _USUAL_LIMIT_CHARS


def _sizes(job: _Job, limits: list[ViewLimit], *, within_host_cut: bool) -> list[int]:
    sizes = [job.request.max_chars, job.request.host.max_chars]
    if job.output.capture.kinds == {"other"}:
        sizes += [limit.max_chars for limit in limits]
    if job.baseline.cut_text and within_host_cut:
        sizes.append(int(len(job.baseline.cut_text) * _SHARE_OF_HOST_CUT))
    return [size for size in sizes if size]


def _truncated(job: _Job, candidate: _Candidate, size: int, render: Callable[[Selection], Rendering]) -> _Candidate:
    from capsule_core._internal.pipeline.truncate import Truncator

    truncator, budget = Truncator(job.output.capture, candidate.selection, size), size - 80
    may_grow = bool(candidate.selection.factorable)
    while True:
        selection = truncator.within(budget)
        rendering = render(selection)
        length = len(job.renderer.text_of(rendering))
        if may_grow and 0 < length < size * _FULL_ENOUGH:
            # Factoring has made room for more lines.
            budget = int(budget * _FULL_ENOUGH * size / length)
        elif length <= size or budget <= 0:
            return candidate._replace(selection=selection, rendering=rendering)
        else:
            budget = int(budget * min(0.95, size / length)) - 1
        may_grow = False


def _envelope(job: _Job, selection: Selection) -> _Candidate:
    """Make the short, redacted excerpt that stands for an output over the hard cap."""
    from capsule_core._internal.redaction import redact

    heading = f"[{job.output.size:,} bytes, over the hard cap: an excerpt with secrets masked]\n"

    def render(selection: Selection) -> Rendering:
        excerpt = job.renderer.render(selection, None, strict=True)
        return Rendering(heading + redact(excerpt.body), excerpt.gaps)

    size = min([_ENVELOPE_CHARS, *_sizes(job, [], within_host_cut=True)])
    return _truncated(job, _Candidate("hard cap", selection, Rendering(""), is_exempt=True), size, render)


def _saves(job: _Job, candidate: _Candidate, tokens: int) -> bool:
    is_far_longer = len(job.renderer.text_of(candidate.rendering)) >= len(job.output.text) + 100
    may_save = tokens < job.baseline.tokens and (job.output.sampled or not is_far_longer)
    return may_save and job.services.approves(tokens, job.baseline.tokens)


def _host_takes(job: _Job, candidate: _Candidate) -> bool:
    can_replace = job.request.can_replace
    return (
        can_replace(job.renderer.text_of(candidate.rendering) + _ending(job)) if callable(can_replace) else can_replace
    )


def _ending(job: _Job) -> str:
    return "\n" if job.output.text.endswith("\n") and not job.request.host.ends_only else ""


def _stored(job: _Job, candidate: _Candidate, tokens: int) -> View:
    rendering = candidate.rendering
    capsule_id = job.services.store()
    text = job.renderer.text_of(rendering, capsule_id) + _ending(job)
    receipt = _receipt(
        job,
        "view",
        candidate.name,
        tokens or job.services.count_tokens(text),
        capsule_id=capsule_id,
        gaps=rendering.gaps,
        delivery=_delivery(job, rendering),
    )
    return View(
        original=job.output.content,
        shortened_text=text,
        body=rendering.body,
        selection=candidate.selection,
        capsule_id=capsule_id,
        receipt=receipt,
    )


def _passed(job: _Job, reason: str) -> View:
    arrives_whole = job.output.capture.reader and not job.output.sampled and job.baseline.cut_text is None
    delivery = _delivery(job, Rendering("", lines=job.renderer.all_lines())) if arrives_whole else None
    receipt = _receipt(job, "pass", reason, job.baseline.tokens, delivery=delivery)
    return View(original=job.output.content, receipt=receipt)


def _delivery(job: _Job, rendering: Rendering) -> Delivery | None:
    if not rendering.lines.hashes:
        return None
    lines = HashedLines(*([*shown, *more] for shown, more in zip(rendering.lines, job.rerun.lines(), strict=True)))
    return job.services.delivery(rendering._replace(lines=lines))


def _receipt(job: _Job, kind: Literal["view", "pass"], profile: str, tokens: int, **more: object) -> Receipt:
    return job.services.receipt(
        kind=kind,
        profile=profile,
        shown_tokens=tokens,
        baseline_tokens=job.baseline.tokens,
        original_bytes=job.output.size,
        program=_program_of(job.output.capture),
        exit_code=job.output.capture.exit_code,
        **more,
    )


def _program_of(capture: Capture) -> str:
    program = next((each.program for each in capture.invocations if each.program != "cd"), capture.tool)
    # An odd first word may be a pasted secret rather than a program.
    return program if len(program) <= 16 and program.rstrip("0123456789.+").replace("-", "").isalpha() else ""
