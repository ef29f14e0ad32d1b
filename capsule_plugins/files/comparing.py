"""The `diff` action: what changed between two capsules."""

from capsule_core import Caller, Engine, PayloadError, Result, parse_id
from capsule_plugins.files.actions import Diff
from capsule_plugins.files.differences import Differences
from capsule_plugins.files.disk import LARGEST_FILE
from capsule_plugins.files.document import Document, printable, without_ending


def compare(payload: Diff, engine: Engine, caller: Caller) -> Result:
    after_id = parse_id(payload.capsule_id or payload.after_id or "")
    after = _load(after_id, engine)
    before_id = parse_id(payload.before_id) if payload.before_id else _predecessor(after_id, engine)
    before = _load(before_id, engine)
    facts = {"before_id": before_id, "after_id": after_id, "identical": before_id == after_id}
    if before_id == after_id:
        return Result("No difference: the bytes are the same.", data=facts)
    if before.binary or after.binary:
        sizes = f"{len(before.encode()):,} and {len(after.encode()):,} bytes"
        return Result(f"{before_id} and {after_id} are binary and differ: {sizes}.", data=facts)
    old, new = before.lines, after.lines
    if list(map(without_ending, old)) == list(map(without_ending, new)):
        what = "encoding or byte-order mark" if old == new else "line endings"
        return Result(f"{before_id} and {after_id} differ only in their {what}.", data=facts)
    differences = Differences(old, new)
    patch = printable(differences.unified(before_id, after_id, payload.context_lines))
    view = engine.reduce(
        patch, command="diff -u", cwd=caller.cwd, reader=caller.reader, host=caller.host, max_chars=payload.max_chars
    )
    if view.capsule_id:
        engine.store.put(view.original, kind="diff", references=(before_id, after_id))
    counts = {"added": differences.added, "removed": differences.removed}
    return Result(view.text, data={**facts, **counts}, capsule_id=view.capsule_id)


def _load(capsule_id: str, engine: Engine) -> Document:
    data = bytearray()
    for chunk in engine.chunks(capsule_id):
        data += chunk
        if len(data) > LARGEST_FILE:
            raise PayloadError(
                f"{capsule_id} is over the limit of {LARGEST_FILE >> 20} MiB. "
                "Save both with `capsule expand ID --raw`, and run diff on the files."
            )
    return Document.parse(bytes(data))


def _predecessor(capsule_id: str, engine: Engine) -> str:
    origins = engine.store.origins(capsule_id)
    # Other files, in any project, may once have held the same bytes. Their past is not this file's.
    for origin in origins[:1] if origins and origins[0].kind == "file" else origins:
        if origin.predecessor:
            return origin.predecessor
    raise PayloadError(
        f"{capsule_id} is the first stored version of its file or command, so it has no predecessor. "
        "Give before_id and after_id to compare any two capsules."
    )
