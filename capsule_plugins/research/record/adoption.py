"""Read a capsule that has no ledger as if it had one. Nothing is written until the capsule is next changed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from capsule_core import PayloadError
from capsule_core.plugin import structure
from capsule_plugins.research.documents import Toml, read_bytes, read_json
from capsule_plugins.research.errors import CheckError, ResearchError
from capsule_plugins.research.plan.prereg import parse_prereg
from capsule_plugins.research.record import files
from capsule_plugins.research.record.entries import Entry, Frozen, Opened, Phase, Provenance, Unfrozen
from capsule_plugins.research.record.files import HISTORY, LOCK, PREREG, QUESTION, VERIFICATION
from capsule_plugins.research.runners.pi import PiTranscript
from capsule_plugins.research.runners.stream import feed

_VERDICTS = ("verified", "refuted", "failed")


def adopted_entries(folder: Path, manifest: dict[str, Any]) -> list[Entry]:
    """Give the entries that the files of a capsule with no ledger imply."""
    verdict = manifest.get("status")
    with contextlib.suppress(ResearchError):
        verdict = read_json(folder / VERIFICATION).get("status")
    opened = Opened(
        id=manifest["id"],
        adopted=True,
        results_existed=(folder / "results/results.json").exists(),
        verdict=verdict if verdict in _VERDICTS else None,
    )
    return [opened, *_phases(folder), *_revisions(folder), *_freeze(folder, manifest)]


def exact_texts(folder: Path, names: list[str]) -> dict[str, str]:
    """Give files as text from which the same bytes can be written again."""
    texts = {}
    for name in names:
        if (folder / name).exists():
            try:
                texts[name] = read_bytes(folder / name).decode()
            except UnicodeDecodeError:
                raise ResearchError(f"{folder / name} is not UTF-8. Save it as UTF-8.") from None
    return texts


def _phases(folder: Path) -> Iterator[Phase]:
    names = attrs.fields_dict(Provenance)
    for meta in sorted(folder.glob("runs/*/meta.json")):
        with contextlib.suppress(ResearchError, PayloadError, KeyError, AttributeError):
            if (data := read_json(meta))["phase"] in ("run", "pilot"):
                continue
            provenance = structure({k: v for k, v in data["provenance"].items() if k in names}, Provenance)
            transcript = PiTranscript()
            if (events := meta.with_name("events.jsonl")).is_file():
                # meta.json may hold only the last reply's usage.
                feed(transcript, events.read_bytes().split(b"\n"))
                provenance = attrs.evolve(provenance, total_tokens=transcript.tokens, cost_usd=transcript.cost)
            yield Phase(
                at=provenance.finished_at or "",
                folder=meta.parent.name,
                phase=str(data["phase"]),
                error=None if data["ok"] else str(data.get("error")),
                provenance=provenance,
                commands=transcript.commands,
            )


def _revisions(folder: Path) -> Iterator[Unfrozen]:
    for file in sorted(folder.glob(f"{HISTORY}/*/record.toml")):
        record = Toml.read(file).data
        yield Unfrozen(
            at=str(record.get("unfrozen_at", "")),
            archive=file.parent.name,
            texts=exact_texts(file.parent, ["record.toml", PREREG, LOCK, VERIFICATION]),
            reason=str(record.get("reason", "")),
            superseded_sha256=str(record.get("superseded_sha256", "")),
            results_existed=record.get("results_existed") is not False,
        )


def _freeze(folder: Path, manifest: dict[str, Any]) -> Iterator[Frozen]:
    if not (folder / LOCK).exists():
        return
    document = Toml.read(folder / LOCK)
    if not isinstance(expected := document.data.get("sha256"), str):
        raise ResearchError(f"{document.at('sha256')}: the hash is missing. Restore the lock from git.")
    names, claim, irrefutable = [LOCK, QUESTION], "", False
    if files.hash_file(folder / PREREG) == expected:
        prereg = parse_prereg(Toml.read(folder / PREREG))
        scripts = [name for name in prereg.script_files if not name.startswith("/")]
        names, claim = [*names, PREREG, *scripts], prereg.claim
        with contextlib.suppress(CheckError):
            irrefutable = prereg.seems_irrefutable
    texts = exact_texts(folder, names)
    hashes = {name: files.sha256(text) for name, text in texts.items()} | {PREREG: expected}
    yield Frozen(
        at=str(document.data.get("frozen_at", "")),
        hashes=hashes,
        texts=texts,
        title=manifest["title"],
        question=manifest["question"],
        claim=claim,
        adopted=True,
        seems_irrefutable=irrefutable,
    )
