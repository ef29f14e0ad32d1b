"""The `index` action."""

import os
from pathlib import Path

import attrs

from capsule_core import Caller, Engine, PayloadError, Result
from capsule_plugins._support.workspace import display_path, workspace_root
from capsule_plugins.knowledge.actions import Index
from capsule_plugins.knowledge.index import documents
from capsule_plugins.knowledge.index.database import Library
from capsule_plugins.knowledge.index.records import label


def run(payload: Index, engine: Engine, caller: Caller) -> Result:
    with Library.of(engine) as library:
        path = None if payload.path is None else documents.resolve(payload.path, payload, engine, caller)
        if payload.remove:
            return _remove(path, payload, library)
        if path and path.is_dir():
            # Ignore rules are slow to load, and a batch never needs them.
            from capsule_plugins.knowledge.index.folders import index_folder

            return index_folder(path, payload, library, caller)
        if path is None:
            document = documents.from_text(payload, library)
        elif not os.path.lexists(path):
            raise PayloadError(f"{payload.path} does not exist in {workspace_root(caller, payload.root)}.")
        else:
            name = display_path(path, workspace_root(caller, payload.root))
            document = documents.from_file(path, payload.path or "", name, payload, library)
            document = attrs.evolve(document, title=payload.title or document.title)
        with library.changing():
            fresh = library.add(document)
    done = "Indexed" if fresh else "Already indexed:"
    text = f"{done} {label(document.title) or document.kind} {document.capsule_id}"
    return Result(
        f"{text}\n{documents.encoding_warning([document.title])}" if document.garbled else text,
        data={"indexed": int(fresh), "unchanged": int(not fresh), "capsule_id": document.capsule_id},
        capsule_id=document.capsule_id,
    )


def _remove(path: Path | None, payload: Index, library: Library) -> Result:
    records = library.records("life != 'note'")
    if path:
        records = [record for record in records if record.path and Path(record.path).is_relative_to(path)]
    else:
        records = [record for record in records if label(payload.source) in (record.source, record.title)]
    if not records:
        raise PayloadError(f"{label(payload.path or payload.source)} is not in this project's index.")
    with library.changing():
        library.remove(records)
    library.scrub()
    return Result(f"Removed {len(records):,} from the index.", data={"removed": len(records)})
