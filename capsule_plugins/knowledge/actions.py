"""The payloads of `index`, `search`, `remember` and `fetch`. What runs them is imported on first use."""

from typing import Literal

import attrs

from capsule_core import Action, Caller, Effect, Engine, Result, option

MAX_QUERIES = 16
MAX_QUERY_CHARS = 2000
MAX_NOTE_CHARS = 8000
MAX_REQUESTS = 32
MAX_TAGS = 16
MAX_LABEL_CHARS = 500


def _check_labels(tags: tuple[str, ...], **labels: str | None) -> None:
    if len(tags) > MAX_TAGS:
        raise ValueError(f"give at most {MAX_TAGS} tags, not {len(tags)}")
    for name, label in [*labels.items(), *(("a tag", tag) for tag in tags)]:
        if label and len(label) > MAX_LABEL_CHARS:
            raise ValueError(f"{name} may have {MAX_LABEL_CHARS} characters, and has {len(label):,}")


@attrs.frozen(kw_only=True)
class Index:
    """Make a file, a folder, a text or a stored output searchable.

    Ignored files, binary files and the never-store list are skipped. Never index secrets.
    Indexing a path or a source again brings it up to date.
    """

    path: str | None = option("A file or a folder.", default=None, positional=True, example=".")
    content: str | None = option("A text, in place of a path.", default=None)
    capsule_id: str | None = option("A stored output, which is indexed redacted.", default=None)
    title: str | None = option("What to call a single file or text.", default=None)
    source: str | None = option("A label to filter by. For a text, also its identity.", default=None)
    kind: str | None = option("A label to filter by, in place of file, text or output.", default=None)
    tags: tuple[str, ...] = option("Labels to filter by.", default=())
    include: tuple[str, ...] = option("Take only files that match these gitignore patterns.", default=())
    exclude: tuple[str, ...] = option("Leave out files that match these gitignore patterns.", default=())
    extensions: tuple[str, ...] = option("Take only files with these endings.", default=())
    respect_gitignore: bool = option("Skip what ignore files name.", default=True)
    follow_symlinks: bool = option("Follow links within a folder.", default=False)
    max_depth: int = option("Levels of subfolders to enter.", default=5, minimum=0, maximum=64)
    max_files: int = option("A folder with more is refused.", default=200, minimum=1, maximum=100_000)
    chunk_chars: int = option("The size of one passage.", default=1200, minimum=100, maximum=20_000)
    root: str | None = option("The folder that holds path, if the workspace does not.", default=None)
    allow_outside_root: bool = option("Allow paths and links that lead out of it.", default=False)
    remove: bool = option("Take the path or the source out of the index.", default=False)

    def __attrs_post_init__(self) -> None:
        _check_labels(self.tags, title=self.title, source=self.source, kind=self.kind)
        given = [name for name in ("path", "content", "capsule_id") if getattr(self, name) is not None]
        if self.remove:
            if given != ([] if self.source else ["path"]):
                raise ValueError("remove takes either path or source")
        elif len(given) != 1:
            raise ValueError("give exactly one of path, content and capsule_id")


@attrs.frozen(kw_only=True)
class Search:
    """Find passages in this project's indexed files, texts, pages, outputs and notes.

    A query is plain words or identifiers. It has no operators.
    """

    query: str | None = option("What to find.", default=None, positional=True, example="retry with backoff")
    queries: tuple[str, ...] = option(f"Up to {MAX_QUERIES} queries at once.", default=())
    limit: int = option("Most hits for each query.", default=5, minimum=1, maximum=50)
    snippet_chars: int = option("Most characters of each hit.", default=400, minimum=40, maximum=20_000)
    sort: Literal["relevance", "timeline"] = option(
        "timeline puts the best hits in the order in which they were indexed.", default="relevance"
    )
    kind: str | None = option("Only file, text, output, batch, web, memory or your own kind.", default=None)
    source: str | None = option("Only paths, addresses or sources that contain this.", default=None)
    tags: tuple[str, ...] = option("Only what has all of these tags.", default=())
    content_type: Literal["code", "prose"] | None = option("Only passages of this sort.", default=None)

    def __attrs_post_init__(self) -> None:
        _check_labels(self.tags, source=self.source, kind=self.kind)
        if not self.asked or not all(query.strip() for query in self.asked):
            raise ValueError("give query or queries, each with some text")
        if len(self.asked) > MAX_QUERIES:
            raise ValueError(f"give at most {MAX_QUERIES} queries, not {len(self.asked)}")
        if (longest := max(map(len, self.asked))) > MAX_QUERY_CHARS:
            raise ValueError(f"a query may have {MAX_QUERY_CHARS:,} characters, and one has {longest:,}")

    @property
    def asked(self) -> list[str]:
        return list(dict.fromkeys(self.queries if self.query is None else (self.query, *self.queries)))


@attrs.frozen(kw_only=True)
class Remember:
    """Keep a note for this project, list its notes, or forget one.

    A new conversation gets the newest, and `search` finds all. They stay until they are forgotten.
    Never put a secret in one.
    """

    content: str | None = option(
        f"The note, of up to {MAX_NOTE_CHARS:,} characters.",
        default=None,
        positional=True,
        example="Releases are cut from main",
    )
    operation: Literal["add", "list", "forget"] = option("What to do.", default="add")
    tag: str | None = option("A label, such as decision. list and forget select by it.", default=None)
    title: str | None = option("A name. A new note replaces one of the same title.", default=None)
    source: str | None = option("Where the fact comes from.", default=None)
    id: str | None = option("The note to forget, by the capsule id that list shows.", default=None)
    limit: int = option("Most notes to list, the newest first.", default=50, minimum=1)

    def __attrs_post_init__(self) -> None:
        _check_labels((), tag=self.tag, title=self.title, source=self.source)
        if self.operation != "add":
            if self.content is not None:
                raise ValueError(f"{self.operation} takes no content: name notes by id, title or tag")
            if self.operation == "forget" and not (self.id or self.tag or self.title):
                raise ValueError('forget needs an id, a title or a tag, which {"operation":"list"} shows')
        elif not self.content or not self.content.strip():
            raise ValueError("give the note as content")
        elif len(self.content) > MAX_NOTE_CHARS:
            raise ValueError(
                f"a note may have {MAX_NOTE_CHARS:,} characters, and this has {len(self.content):,}; "
                "shorten it, or send it to index"
            )


@attrs.frozen(kw_only=True)
class Request:
    """One page of several."""

    url: str = option("Its address.")
    source: str | None = option("A label to filter searches by.", default=None)
    headers: dict[str, str] | None = option("Headers for this page alone.", default=None)

    def __attrs_post_init__(self) -> None:
        _check_labels((), source=self.source)


@attrs.frozen(kw_only=True)
class Fetch:
    """Get web pages as tight Markdown, JSON or text, and index them.

    The raw body is kept as a capsule. Private, loopback and link-local addresses are refused
    unless the user's settings allow them.
    """

    url: str | None = option("An http or https address.", default=None, positional=True, example="https://example.com/")
    requests: tuple[str | Request, ...] = option(f"Up to {MAX_REQUESTS} pages at once.", default=())
    query: str | None = option("Of a long page, show the passages about this.", default=None)
    max_chars: int = option(
        "Most characters of content, shared by all pages.", default=12_000, minimum=200, maximum=16_000_000
    )
    concurrency: int = option("Pages to get side by side.", default=4, minimum=1, maximum=8)
    headers: dict[str, str] | None = option(
        "Request headers. They are not stored, and do not follow a redirect to another host.", default=None
    )
    timeout_ms: int = option("Time for one page, redirects included.", default=30_000, minimum=100, maximum=120_000)
    max_bytes: int = option(
        "The largest body, after decompression too.", default=8 * 2**20, minimum=1, maximum=32 * 2**20
    )
    ttl_ms: int | None = option("Reuse a cached page that is younger than this.", default=None, minimum=0)
    refresh: bool = option("Get the page anew, whatever is cached.", default=False)
    tags: tuple[str, ...] = option("Labels to filter searches by.", default=())

    def __attrs_post_init__(self) -> None:
        _check_labels(self.tags, query=self.query)
        if not self.pages:
            raise ValueError("give url or requests")
        if len(self.pages) > MAX_REQUESTS:
            raise ValueError(f"give at most {MAX_REQUESTS} requests, not {len(self.pages)}")

    @property
    def pages(self) -> list[Request]:
        asked = self.requests if self.url is None else (self.url, *self.requests)
        return [Request(url=each) if isinstance(each, str) else each for each in asked]


def _index(payload: Index, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.knowledge.index import action

    return action.run(payload, engine, caller)


def _search(payload: Search, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.knowledge.search import action

    return action.run(payload, engine, caller)


def _remember(payload: Remember, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.knowledge import notes

    return notes.run(payload, engine, caller)


def _fetch(payload: Fetch, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.kit import extras

    extras.require("web", "fetch")
    from capsule_plugins.knowledge.web import fetch

    return fetch.run(payload, engine, caller)


_READ_WRITE = Effect.READ | Effect.WRITE
ACTIONS = [
    Action("index", Index, _index, effects=_READ_WRITE, group="Knowledge", heavy=True),
    Action("search", Search, _search, group="Knowledge"),
    Action(
        "remember",
        Remember,
        _remember,
        effects=_READ_WRITE,
        effects_of=lambda payload: Effect.READ if payload.operation == "list" else Effect.WRITE,
        group="Knowledge",
    ),
    Action(
        "fetch",
        Fetch,
        _fetch,
        effects=Effect.READ | Effect.NETWORK,
        group="Knowledge",
        heavy=True,
    ),
]
