"""The `batch` action: commands side by side under one output budget."""

import os

import attrs

from capsule_core import Action, Caller, Effect, Engine, Result, option
from capsule_core.plugin import redact
from capsule_plugins.commands.parts import MOST_PARTS, Part, present, run_part, text_part, workers
from capsule_plugins.commands.run import Run

_MOST_QUERIES = 16
_SNIPPET_CHARS = 400


@attrs.frozen(kw_only=True)
class BatchCommand(Run):
    """One command of a batch."""

    label: str = option("Its heading, in place of the command.", default="")


@attrs.frozen(kw_only=True)
class Batch:
    """Run commands side by side, and show each with its status under one shared budget."""

    commands: tuple[BatchCommand | str, ...] = option(
        f"Up to {MOST_PARTS} shell lines, or payloads of run.", positional=True, example=["git --version", "pwd"]
    )
    concurrency: int = option("How many run at once.", default=4, minimum=1, maximum=8)
    max_chars: int = option("The budget of the whole result.", default=24_000, minimum=200)
    queries: tuple[str, ...] = option(f"Up to {_MOST_QUERIES} searches over these outputs.", default=())
    limit: int = option("Hits for each query.", default=3, minimum=1, maximum=50)
    index_output: bool = option("Keep the outputs, redacted, for search.", default=True)

    def __attrs_post_init__(self) -> None:
        if not 1 <= len(self.runs) <= MOST_PARTS:
            raise ValueError(f"commands takes 1 to {MOST_PARTS} commands, got {len(self.commands)}")
        if len(self.queries) > _MOST_QUERIES:
            raise ValueError(f"queries takes at most {_MOST_QUERIES} queries, got {len(self.queries)}")
        if self.queries and not self.index_output:
            raise ValueError("queries search the index, so they need index_output")

    @property
    def runs(self) -> list[BatchCommand]:
        return [BatchCommand(command=each) if isinstance(each, str) else each for each in self.commands]


def batch(payload: Batch, engine: Engine, caller: Caller) -> Result:
    """Run the commands, index their outputs, answer the queries, and show it all."""
    tag, parts, unindexed = f"batch-{os.urandom(4).hex()}", [], []
    with workers(payload.concurrency, caller) as pool:
        # Each is indexed while the later ones still run.
        for part in pool.map(lambda run: run_part(run.label or run.line, run, engine, caller), payload.runs):
            parts.append(part)
            if payload.index_output and not caller.cancelled.is_set():
                unindexed.append(_index(part, tag, engine, caller))
    hits, found = None, Result("")
    if payload.queries and not caller.cancelled.is_set():
        found = _search(payload, tag, engine, caller)
        hits = text_part("queries", Result("\n".join([found.text, *filter(None, unindexed)])), engine, caller)
    result = present(parts, payload.max_chars, engine, caller, appendix=hits)
    return attrs.evolve(result, data={**result.data, "queries": found.data.get("results", [])})


def _index(part: Part, tag: str, engine: Engine, caller: Caller) -> str:
    """Index a part's output, or say why queries cannot see it."""
    if part.ran is None or not part.ran.finished.output.seek(0, os.SEEK_END):
        return ""
    title = redact(" ".join(part.label.split()))[:80]
    if part.capsule_id is None:
        return f"[not searched, as it is not stored: {title}]"
    try:
        entry = {"capsule_id": part.capsule_id, "kind": "batch", "title": title, "tags": [tag]}
        engine.call("index", entry, caller=caller)
    except Exception as error:
        return f"[not searched: {title}: {Part.failure(title, error, engine).error}]"
    return ""


def _search(payload: Batch, tag: str, engine: Engine, caller: Caller) -> Result:
    search = {"queries": payload.queries, "tags": [tag], "limit": payload.limit, "snippet_chars": _SNIPPET_CHARS}
    try:
        # The budget may yet cut the hits, so the reader must not count as having them.
        return engine.call("search", search, caller=attrs.evolve(caller, reader=None))
    except Exception as error:
        return Result(f"[error: {Part.failure('queries', error, engine).error}]")


ACTION = Action("batch", Batch, batch, effects=Effect.EXECUTE, group="Output")
