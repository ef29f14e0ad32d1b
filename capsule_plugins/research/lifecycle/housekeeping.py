"""Create, furnish, move and remove capsules."""

import json
import re
import shutil
import unicodedata
from pathlib import Path

from capsule_core import CapsuleError
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.executors import pixi
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Opened
from capsule_plugins.research.record.ledger import Chain
from capsule_plugins.research.record.standing import standing, summary
from capsule_plugins.research.record.workspace import Workspace, id_of
from capsule_plugins.research.runners.prompts import AGENT_RULES
from capsule_plugins.research.runners.session import PINNED

MAX_TITLE, MAX_QUESTION = 300, 20_000
_SLUG_CHARS = 48
# Many repositories ignore logs, runs and results, and a clone without them would read as tampered.
_GITIGNORE = "!/results/\n!/results/**\n!/runs/\n!/runs/**\n!/ledger.jsonl\n.env\n.pixi/\n__pycache__/\n"


def slugify(title: str) -> str:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "-", plain).strip("-")[:_SLUG_CHARS].rstrip("-") or "untitled"


def create(workspace: Workspace, title: str, question: str = "", folder: str = "") -> Capsule:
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
        files.write_file(path / ".gitattributes", "# Hashes are taken of these very bytes.\n* -text\n")
        files.write_file(path / ".gitignore", _GITIGNORE)
        files.write_file(path / files.LEDGER, Chain().extended([Opened(id=capsule_id)]).text)
        capsule = Capsule(path, workspace)
        capsule.record()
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
    with Capsule.locked(workspace, ident) as capsule:
        target = workspace.subfolder(destination) / capsule.path.name
        if target != capsule.path:
            if target.exists():
                raise ResearchError(f"{target} exists already. Choose another folder.")
            target.parent.mkdir(parents=True, exist_ok=True)
            capsule.path.rename(target)
    return target


def remove(workspace: Workspace, path: Path, reason: str) -> Path:
    """Delete a capsule, even a broken one, and give the trace that it leaves."""
    with workspace.lock(f"capsule {id_of(path.name) or path.name}"):
        trace = {"format": 1, "id": id_of(path.name), "name": path.name, "at": files.now(), "reason": reason}
        try:
            capsule = Capsule(path, workspace)
            trace |= summary(capsule, standing(capsule))
            trace["ledger"] = [json.loads(line) for line in capsule.chain.lines]
        except CapsuleError as error:
            trace |= {"title": path.name, "label": "unreadable", "error": str(error)}
        files.write_json(workspace.trace_file(path.name), trace)
        shutil.rmtree(path)
    return workspace.trace_file(path.name)
