"""Create, furnish, move and remove capsules."""

import json
import re
import shutil
import unicodedata
from pathlib import Path

from capsule_core import CapsuleError
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record import files, integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Opened
from capsule_plugins.research.record.git_rules import write_git_rules
from capsule_plugins.research.record.ledger import Chain
from capsule_plugins.research.record.status import status_of, summary
from capsule_plugins.research.record.workspace import Workspace, id_of
from capsule_plugins.research.runners.prompts import AGENT_RULES
from capsule_plugins.research.runners.session import PINNED
from capsule_plugins.research.runs import pixi

MAX_TITLE, MAX_QUESTION = 300, 20_000
_SLUG_CHARS = 48


def slugify(title: str) -> str:
    """Make the part of a folder's name that follows the id."""
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "-", plain).strip("-")[:_SLUG_CHARS].rstrip("-") or "untitled"


def create(workspace: Workspace, title: str, question: str = "", folder: str = "") -> Capsule:
    """Make a capsule with the next id."""
    title, question = (text.encode(errors="replace").decode() for text in (" ".join(title.split()), question.strip()))
    if not 0 < len(title) <= MAX_TITLE or len(question) > MAX_QUESTION:
        raise ResearchError(
            f"Give a title of 1 to {MAX_TITLE} characters and a question of at most {MAX_QUESTION:,}. "
            "Longer prose goes in QUESTION.md."
        )
    parent, slug, now = workspace.subfolder(folder), slugify(title), files.now()
    citation = workspace.settings.citation.table()
    with workspace.lock("the list of capsules", timeout=60):
        capsule_id = workspace.next_id()
        path = parent / f"{capsule_id}-{slug}"
        manifest = {"id": capsule_id, "slug": slug, "title": title, "question": question, "status": "draft"}
        files.write_file(
            path / files.MANIFEST, files.flat_toml({**manifest, "tags": [], "created_at": now, "updated_at": now})
        )
        files.write_file(path / files.QUESTION, f"# {title}\n\n{question}".rstrip() + "\n")
        files.write_file(path / files.LEDGER, Chain().extended([Opened(id=capsule_id)]).text)
        capsule = Capsule(path, workspace)
        capsule.record()
        write_git_rules(capsule)
        if citation:
            capsule.update_manifest(citation=citation)
    return capsule


def scaffold(workspace: Workspace, capsule: Capsule, *, overwrite: bool = False) -> list[str]:
    """Write the agent's instructions, its pinned settings and the environment. Gives what was written."""
    agent = workspace.settings.agent
    pins = {key: value for name, key in PINNED.items() if agent.runner == "pi" and (value := getattr(agent, name))}
    printable = "".join(letter for letter in capsule.title if letter.isprintable())
    texts = {
        "AGENTS.md": f"# {printable}\n\n{AGENT_RULES}",
        ".pi/settings.json": json.dumps(pins, indent=2) + "\n",
        "pixi.toml": pixi.manifest(capsule.path.name, printable, workspace.settings.pixi),
    }
    written = [name for name in texts if overwrite or not (capsule.path / name).exists()]
    for name in written:
        files.write_file(capsule.path / name, texts[name])
    return written


def move(workspace: Workspace, ident: str, destination: str) -> Path:
    """Move a capsule to another folder under `capsules/`."""
    with Capsule.locked(workspace, ident) as capsule:
        target = workspace.subfolder(destination) / capsule.path.name
        if target != capsule.path:
            if target.exists():
                raise ResearchError(f"{target} exists already. Choose another folder.")
            target.parent.mkdir(parents=True, exist_ok=True)
            capsule.path.rename(target)
    return target


def renumber(workspace: Workspace, ident: str, wanted: str | None) -> Capsule:
    """Give a capsule another id, on the record: the *wanted* one, or the next that is free."""
    with Capsule.locked(workspace, ident) as capsule, workspace.lock("the list of capsules", timeout=60):
        integrity.require_intact(capsule)
        new = wanted.strip().zfill(4) if wanted else workspace.next_id()
        if not re.fullmatch(r"[0-9]{4,9}", new) or new in workspace.used_ids():
            raise ResearchError(f"{new[:20]} is no free id. Leave it out to get {workspace.next_id()}.")
        old, target = capsule.id, capsule.path.with_name(new + capsule.path.name.removeprefix(capsule.id))
        capsule.record()
        capsule.update_manifest(id=new)
        renumbered = Capsule(capsule.path.rename(target), workspace)
        renumbered.record()
        for file in () if renumbered.is_copy() else workspace.mirrors(old):
            if renumbered.chain.contains(Chain.read(file)):
                file.unlink()
    return renumbered


def remove(workspace: Workspace, path: Path, reason: str) -> Path:
    """Delete a capsule, even a broken one, and give the trace that it leaves."""
    with workspace.lock(f"capsule {id_of(path.name) or path.name}"):
        trace = {"format": 1, "id": id_of(path.name), "name": path.name, "at": files.now(), "reason": reason}
        try:
            capsule = Capsule(path, workspace)
            trace |= summary(capsule, status_of(capsule))
            trace["ledger"] = [json.loads(line) for line in capsule.chain.lines]
        except CapsuleError as error:
            trace |= {"title": path.name, "label": "unreadable", "error": str(error)}
        files.write_json(workspace.trace_file(path.name), trace)
        shutil.rmtree(path)
    return workspace.trace_file(path.name)
