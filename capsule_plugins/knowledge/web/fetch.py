"""The `fetch` action: get pages side by side, and fit them into one answer."""

from concurrent.futures import ThreadPoolExecutor

from capsule_core import Caller, CapsuleError, Engine, Result
from capsule_plugins.knowledge.actions import Fetch, Request
from capsule_plugins.knowledge.settings import FetchSettings
from capsule_plugins.knowledge.web.excerpt import excerpt
from capsule_plugins.knowledge.web.page import Page, Retrieval

_LEAST_SHARE = 200


def run(payload: Fetch, engine: Engine, caller: Caller) -> Result:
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
