"""The `fetch` action: get pages side by side, and fit them into one answer."""

import itertools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from capsule_core import Caller, CapsuleError, Engine, Result
from capsule_plugins.knowledge.actions import Fetch, Request
from capsule_plugins.knowledge.index import chunks
from capsule_plugins.knowledge.settings import FetchSettings
from capsule_plugins.knowledge.web.page import Page, Retrieval

_MAP_SHARE = 0.15
_MARKER_CHARS = 40
_MAP_ENTRY_CHARS = 40


def excerpt(text: str, size: int, capsule_id: str, *, prose: bool, wanted: Iterable[tuple[int, int]] = ()) -> str:
    """Show the spans of lines in *wanted* that fit, or else the start. Every gap gives its lines."""
    lines = chunks.lines_of(text)
    headings, fenced = chunks.outline(lines) if prose else ([], set())
    footer = f"[all {len(lines):,} lines: capsule expand {capsule_id}]"
    map_room = int(size * _MAP_SHARE) if headings else 0
    room = size - map_room - len(footer) - _MARKER_CHARS
    kept: set[int] = set()
    for first, last in wanted:
        span = set(range(first, last + 1)) - kept
        if (cost := sum(len(lines[number - 1]) + 1 for number in span) + _MARKER_CHARS) <= room:
            kept, room = kept | span, room - cost
    pieces = []
    if not kept:
        end = sum(1 for used in itertools.accumulate(len(line) + 1 for line in lines) if used <= room)
        # Stop before a code block or a heading, not inside or just after it, unless that wastes the room.
        starts = {heading.line for heading in headings}
        stops = (at for at in range(end, end // 2, -1) if not {at, at + 1} <= fenced and at not in starts)
        kept = set(range(1, next(stops, end) + 1))
        if (used := sum(len(lines[number - 1]) + 1 for number in kept)) < room // 2 and len(kept) == end < len(lines):
            lines[end] = f"{lines[end][: max(0, room - used - _MARKER_CHARS)]}[… line {end + 1} continues]"
            kept.add(end + 1)
    mapped = _map([heading for heading in headings if heading.line not in kept], map_room)
    for shown, run in itertools.groupby(range(1, len(lines) + 1), kept.__contains__):
        first, *rest = run
        last = rest[-1] if rest else first
        if shown:
            pieces += lines[first - 1 : last]
        else:
            gap = f"lines {first}-{last} not shown"
            entries = "; ".join(entry for line, entry in mapped if first <= line <= last)
            pieces.append(f"[{gap}: {entries}]" if entries else f"[{gap}]")
    return "\n".join([*pieces, footer])


def _map(headings: list[chunks.Heading], room: int) -> list[tuple[int, str]]:
    """Name as many headings as fit, the highest first."""
    entries = []
    for heading in sorted(headings, key=lambda heading: heading.level):
        name = heading.text.replace("`", "").partition("](")[0].replace("[", "")
        entry = f"{heading.line} {(name.partition('(')[0].strip() or name)[:_MAP_ENTRY_CHARS]}"
        if (room := room - len(entry) - 2) < 0:
            break
        entries.append((heading.line, entry))
    return sorted(entries)


_LEAST_SHARE = 200


def run(payload: Fetch, engine: Engine, caller: Caller) -> Result:
    """Get the pages side by side, and give them under one budget."""
    settings, requests = engine.settings(FetchSettings), payload.pages
    pages = [Page(f"request {number}") for number in range(1, len(requests) + 1)]

    def fetch(page: Page, request: Request) -> None:
        try:
            Retrieval(page, request, payload, settings, engine, caller).run()
        except CapsuleError as error:
            page.error = str(error)
        except Exception as error:
            engine.state.log_error("fetch", error)
            page.error = f"Capsule failed on this page ({type(error).__name__}). `capsule doctor` has more."

    with ThreadPoolExecutor(payload.concurrency) as pool:
        try:
            for done, _ in enumerate(pool.map(fetch, pages, requests), 1):
                caller.progress("fetch", done, len(pages))
        except KeyboardInterrupt:
            caller.cancelled.set()
            raise
    budget = payload.max_chars
    if caller.host.max_chars:
        budget = min(budget, caller.host.max_chars - sum(len(_heading(page)) + 4 for page in pages))
    _fit(pages, budget)
    text = "\n\n".join(f"{_heading(page)}\n{page.text}".rstrip() for page in pages)
    capsule_id = None
    if not any(page.never_stored for page in pages):
        view = engine.reduce(text, tool="read", cwd=caller.cwd, reader=caller.reader, host=caller.host)
        text, capsule_id = view.text, view.capsule_id
    return Result(
        text,
        data={"pages": [page.data() for page in pages]},
        exit_code=int(not all(page.ok for page in pages)),
        capsule_id=pages[0].capsule_id if len(pages) == 1 else capsule_id,
    )


def _heading(page: Page) -> str:
    facts = []
    if page.error:
        facts.append(f"failed: {page.error}")
    elif page.status != 200:
        facts.append(f"HTTP {page.status}")
    if page.cache == "hit":
        facts.append("cached")
    facts += page.remarks
    if page.capsule_id:
        facts.append(f"raw: capsule expand {page.capsule_id}")
    return f"[{'; '.join([page.url, *facts])}]"


def _fit(pages: list[Page], budget: int) -> None:
    """Share the budget evenly. What a short page leaves goes to the longer ones."""
    for left, page in zip(range(len(pages), 0, -1), sorted(pages, key=lambda page: len(page.text)), strict=True):
        share = max(budget // left, _LEAST_SHARE)
        # What was not stored cannot be expanded, so it is not cut.
        if len(page.text) > share + _LEAST_SHARE // 2 and page.text_capsule_id:
            page.text = excerpt(page.text, share, page.text_capsule_id, prose=page.prose, wanted=page.wanted)
            page.truncated = True
        budget -= len(page.text)
