"""Get one page from the cache or its server, then store it, lay it out and index it."""

import base64
import contextlib
import json
import re
import time
from typing import Any
from urllib.parse import unquote

import attrs

from capsule_core import Caller, CapsuleError, Capture, Effect, Engine
from capsule_core.plugin import StoreError
from capsule_plugins.knowledge.actions import Fetch, Request
from capsule_plugins.knowledge.index import chunks
from capsule_plugins.knowledge.index.database import Database, guarded
from capsule_plugins.knowledge.index.documents import redacted
from capsule_plugins.knowledge.index.records import Document, valid
from capsule_plugins.knowledge.search import query, ranking
from capsule_plugins.knowledge.settings import FetchSettings
from capsule_plugins.knowledge.web import cache
from capsule_plugins.knowledge.web.addresses import SECRET_NAME, FetchError, Url, parse_url
from capsule_plugins.knowledge.web.download import Download, checked_headers
from capsule_plugins.knowledge.web.text import Form, lay_out

_SHORTEST_SECRET = 6
_PERMANENT = (301, 308)


@attrs.define
class Page:
    """What is known of one request, filled in step by step."""

    url: str
    status: int | None = None
    error: str = ""
    cache: str = "miss"
    content_type: str = ""
    form: Form = "binary"
    text: str = ""
    capsule_id: str | None = None
    text_capsule_id: str | None = None
    never_stored: bool = False
    indexed: bool = False
    truncated: bool = False
    remarks: list[str] = attrs.Factory(list)
    wanted: list[tuple[int, int]] = attrs.Factory(list)
    """The spans of lines that the query finds, the best first."""

    @property
    def ok(self) -> bool:
        return not self.error and self.status is not None and 200 <= self.status < 300

    @property
    def prose(self) -> bool:
        return self.form in ("markdown", "text")

    def data(self) -> dict[str, Any]:
        return attrs.asdict(self, filter=lambda field, _: field.name not in ("text", "wanted"))


@attrs.define
class Retrieval:
    """The steps for one page. They fill in *page*, so that what was learnt before a failure is not lost."""

    page: Page
    request: Request
    payload: Fetch
    settings: FetchSettings
    engine: Engine
    caller: Caller

    def run(self) -> None:
        page, url = self.page, parse_url(self.request.url)
        page.url = url.shown
        self.caller.require(Effect.NETWORK, url.shown)
        headers = checked_headers(self.payload.headers or {}) | checked_headers(self.request.headers or {})
        identity = json.dumps([url, sorted(headers.items())])
        entry, body = self._cached(identity)
        if entry and self._is_fresh(entry):
            page.cache, page.status, page.url, page.content_type = "hit", 200, entry.url, entry.content_type
            keep = False
        else:
            entry, body, keep = self._download(url, headers, entry, body)
        # A page about `event.key` or `process.env` is no such file.
        path = "" if "html" in page.content_type.lower() else unquote(url.target.partition("?")[0])
        if self.engine.never_stores(path=path, content=body):
            page.never_stored = True
            page.remarks.append("not stored: never-store list")
        else:
            try:
                series = self.engine.state.fingerprint("web", url.shown)
                page.capsule_id = self.engine.store.put(body, kind="web", series=series)
            except (StoreError, OSError) as error:
                page.remarks.append(f"not stored: {error}")
        self._lay_out(body, _secrets(url, headers))
        if page.capsule_id and page.ok:
            try:
                with guarded(self.engine):
                    self._keep(entry, identity, keep)
                    self._index(url)
            except CapsuleError as error:
                page.remarks.append(f"not indexed: {error}")

    def _cached(self, identity: str) -> tuple[cache.Entry | None, bytes]:
        """Give the cached entry and body. A cache that cannot be read, or whose capsule has gone, is a miss."""
        with contextlib.suppress(CapsuleError), guarded(self.engine):
            entry = cache.get(self.engine, self.engine.state.fingerprint("page", identity))
            if entry and not self.payload.refresh:
                body = self.engine.expand(entry.capsule_id)
                if len(body) <= self.payload.max_bytes:
                    return entry, body
        return None, b""

    def _is_fresh(self, entry: cache.Entry) -> bool:
        seconds = self.settings.ttl_ms / 1000
        if self.payload.ttl_ms is not None:
            seconds = self.payload.ttl_ms / 1000
        elif entry.max_age is not None:
            seconds = min(seconds, entry.max_age)
        return 0 <= time.time() - entry.at < seconds

    def _download(
        self, url: Url, headers: dict[str, str], old: cache.Entry | None, old_body: bytes
    ) -> tuple[cache.Entry, bytes, bool]:
        """Give the answer's entry and body, and whether it may be cached."""
        asked = {"if-none-match": old.etag, "if-modified-since": old.modified} if old else {}
        conditions = {name: value for name, value in asked.items() if value}
        download = Download(self.payload, self.settings, self.caller, old.url if old else "", conditions)
        response = download.get(url, headers, self.caller.cancelled)
        page, body, said = self.page, response.body, response.headers
        default = self.settings.ttl_ms / 1000
        entry = cache.Entry(
            key="",
            url=response.url.shown,
            content_type=" ".join(said.get("content-type", "").split())[:200],
            etag=said.get("etag", ""),
            modified=said.get("last-modified", ""),
            max_age=None,
            capsule_id="",
            at=time.time(),
        )
        page.status = response.status
        if old and conditions and response.status == 304 and entry.url == old.url:
            entry, default = old._replace(at=entry.at), default if old.max_age is None else old.max_age
            page.cache, page.status, body = "revalidated", 200, old_body
        # The page answers this request only while every redirect on the way to it holds too.
        lifetimes = [cache.seconds_fresh(said, default)]
        for redirect in response.redirects:
            lifetimes.append(cache.seconds_fresh(redirect.headers, default if redirect.status in _PERMANENT else 0))
        page.url, page.content_type = entry.url, entry.content_type
        return entry._replace(max_age=min(lifetimes)), body, page.status == 200 and cache.may_store(said)

    def _keep(self, entry: cache.Entry | None, identity: str, allowed: bool) -> None:
        key = self.engine.state.fingerprint("page", identity)
        if entry and allowed:
            entry = entry._replace(key=key, capsule_id=self.page.capsule_id or "")
            cache.put(self.engine, entry)
        elif self.page.cache != "hit":
            cache.drop(self.engine, key)

    def _lay_out(self, body: bytes, secrets: list[str]) -> None:
        page, engine = self.page, self.engine
        page.form, raw, text = lay_out(body, page.content_type, page.url)
        if page.form == "binary":
            page.remarks.append(f"{len(body):,} bytes of {page.content_type or 'binary data'}, not shown")
            return
        if not page.capsule_id or not self._saves(text, raw):
            text = raw
        # A server may echo what it was sent.
        for secret in secrets:
            text = text.replace(secret, "[redacted]")
        page.text = text
        if not text.strip():
            page.remarks.append("no text: it may need JavaScript" if page.form == "markdown" and body else "empty")
        elif page.capsule_id and text.encode() == body:
            page.text_capsule_id = page.capsule_id
        elif page.capsule_id:
            with contextlib.suppress(StoreError):
                page.text_capsule_id = engine.store.put(text.encode(), kind="page", references=[page.capsule_id])

    def _saves(self, text: str, raw: str) -> bool:
        if text == raw:
            return False
        tokens, baseline = self.engine.count_tokens(text), self.engine.count_tokens(raw)
        gate = self.engine.plugins.hook.capsule_gate
        return tokens < baseline and gate(view_tokens=tokens, baseline_tokens=baseline, capture=Capture(tool="read"))

    def _index(self, url: Url) -> None:
        page = self.page
        if not page.text_capsule_id:
            return
        with Database.of(self.engine) as index:
            if len(page.text.encode()) > index.limits.max_file_bytes:
                raise FetchError("it is over index.max_file_bytes")
            text = redacted(page.text)
            document = Document(
                key=f"web {url.origin}{url.target}",
                life="automatic",
                kind="web",
                title=f"{self.request.source or ''} {chunks.title_of(text) if page.prose else ''}",
                source=page.url,
                tags=self.payload.tags,
                text=text,
                capsule_id=page.text_capsule_id,
                original_id=page.capsule_id or "",
                prose=page.prose,
            )
            with index.changing():
                index.add(document)
                page.wanted = self._wanted(index, document) if self.payload.query else []
            page.indexed = True

    def _wanted(self, index: Database, document: Document) -> list[tuple[int, int]]:
        parsed = query.parse(valid(self.payload.query or ""), index.db, index.chunk_count)
        scope = ranking.Scope([record.id for record in index.records("key = ?", index.key_of(document))])
        spans = []
        for chunk_id in ranking.rank(parsed, scope, index.db)[:8]:
            first, text = index.db.execute("SELECT first_line, text FROM chunk WHERE id = ?", (chunk_id,)).fetchone()
            spans.append((first, first + text.count("\n")))
        if not spans:
            self.page.remarks.append("nothing matches the query")
        return spans


def _secrets(url: Url, headers: dict[str, str]) -> list[str]:
    values = [*url.secrets, url.authorization, *(value for name, value in headers.items() if SECRET_NAME.search(name))]
    if url.authorization:
        values.append(base64.b64decode(url.authorization.split()[1]).decode().partition(":")[2])
    words = {word for value in values for word in re.split(r"[\s;=]+", re.sub(r"(?i)^\w+ (?=\S+$)", "", value))}
    # A short or plain word, such as a cookie's name, would be masked all over the page.
    distinctive = [word for word in words if len(word) >= _SHORTEST_SECRET and (not word.isalpha() or len(word) > 15)]
    return sorted(distinctive, key=len, reverse=True)
