"""Write a capsule's .gitignore and .gitattributes: its record goes into git, and copies of ignored files do not."""

import re
from collections.abc import Iterable

from capsule_core import CapsuleError
from capsule_plugins.kit.formatting import counted
from capsule_plugins.research.record import files, git
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.caveats import some
from capsule_plugins.research.record.ignored import (
    BLOCK_END,
    BLOCK_START,
    escape,
    has_blanket_rules,
    ignored_files,
    users_rules,
)
from capsule_plugins.research.record.inputs import place_in_capsule
from capsule_plugins.research.record.workspace import Workspace

_RECORD_RULES = """\
!/.gitattributes
!/.gitignore
!/.prereg-history/
!/.prereg-history/**
!/.prereg.lock
!/QUESTION.md
!/capsule.toml
!/ledger.jsonl
!/prereg.toml
!/verification.json
!/results/
!/results/cells/
!/results/cells/*/
!/results/**/results.json
!/results/**/stdout.log
!/runs/
!/runs/*/
!/runs/*/.gitignore
!/runs/*/meta.json
!/runs/*/results/
!/runs/*/control/
!/runs/*/*/cells/
!/runs/*/*/cells/*/
!/runs/*/results/**/results.json
!/runs/*/results/**/stdout.log
!/runs/*/control/**/results.json
!/runs/*/control/**/stdout.log
/runs/*-run*/files/
/runs/*-run*/control-files/
/runs/*-pilot*/files/
/runs/*-pilot*/control-files/
/runs/*/live.log
.env
.pixi/
.venv/
__pycache__/
"""
_ATTRIBUTES = ("* -text", f"/{files.LEDGER} merge=union")
_ATTRIBUTES_HEADING = "# Hashes are taken of these very bytes, and a merge keeps the entries of both ledgers."
_OWN_FOLDERS = re.compile(r"runs/\d{8}T\d+-(run|pilot)(-\d+)?/((control-)?files/|live\.log$)")


def write_git_rules(capsule: Capsule, private: Iterable[str] = ()) -> None:
    """Bring both files up to date, and have git ignore the *private* files too. The user's own lines stay."""
    by_folder: dict[str, set[str]] = {"": set()}
    for name in private:
        in_run = re.fullmatch(r"(runs/[^/]+)/(.+)", name, re.DOTALL)
        folder, inner = in_run.groups() if in_run else ("", name)
        by_folder.setdefault(folder, set()).add(f"/{escape(inner)}")
    for folder, patterns in by_folder.items():
        file = capsule.path / folder / ".gitignore"
        old = file.read_text("utf-8-sig", errors="surrogateescape") if file.is_file() else ""
        fixed = [] if folder else _RECORD_RULES.splitlines()
        block = old.partition(BLOCK_START)[2].partition(BLOCK_END)[0].splitlines()
        # The line of a file that is not here stays, since it tells a clone why the file is missing.
        listed = [line for line in block if line.startswith("/") and line not in fixed]
        patterns |= {line for line in listed if not (file.parent / line[1:].replace("\\", "")).exists()}
        new = users_rules(old) + "\n".join([BLOCK_START, *fixed, *sorted(patterns), BLOCK_END, ""])
        if new != old:
            files.write_file(file, new.encode(errors="surrogateescape"))
    file = capsule.path / ".gitattributes"
    old = file.read_text("utf-8-sig", errors="replace") if file.is_file() else _ATTRIBUTES_HEADING
    if missing := [line for line in _ATTRIBUTES if line not in old.splitlines()]:
        files.write_file(file, "\n".join([*old.splitlines(), *missing, ""]))


def private_copies(capsule: Capsule) -> list[str]:
    """List the outputs and copies in the capsule whose originals the user's git ignores."""
    names = [f"{top}/{name}" for top in ("results", "runs") for name in files.walk(capsule.path / top)]
    copies = [name for name in names if not _OWN_FOLDERS.match(name)]
    # An output can also be a private file under another name, so those that runs were given are looked at too.
    starts = [attempt.start for attempt in capsule.history.attempts]
    given = {
        name for start in starts for name in (*(start.uncopied or ()), *(each.path for each in start.inputs.values()))
    }
    given = {place for name in given if (place := place_in_capsule(name)) and (capsule.path / place).is_file()}
    return sorted(ignored_files(capsule, [*copies, *given]).keys() - given) if copies else []


def exposed_copies(capsule: Capsule) -> list[str]:
    """List the private copies that `git add` would stage, or that 1.0's blanket rules have let into the index."""
    if not (git.private_folder(capsule.path) and (private := private_copies(capsule))):
        return []
    listing = ["ls-files", "-z", "--others", "--exclude-standard"]
    if has_blanket_rules(capsule.path):
        listing.append("--cached")
    return sorted(set(git.run_git(capsule.path, *listing).split("\0")).intersection(private))


def mend_older_capsules(workspace: Workspace) -> list[str]:
    """Protect the copies in each capsule that still has the blanket rules of 1.0.0."""
    warnings, complete = [], True
    for path in (workspace.capsules / folder for folder in workspace.folders()):
        if has_blanket_rules(path) and (path / "runs").is_dir():
            try:
                with Capsule.locked(workspace, path) as capsule:
                    warnings += protect_copies(capsule)
            except (CapsuleError, OSError):  # `doctor` names it, and the next command tries again.
                complete = False
    if complete:
        workspace.engine.state.write(workspace.mended_marker, b"")
    return warnings


def protect_copies(capsule: Capsule, *, always: bool = False) -> list[str]:
    """Keep copies of ignored files out of git, and give a warning if any were in its index. No file is deleted.

    Unless *always*, nothing is written where nothing is exposed.
    """
    exposed = exposed_copies(capsule)
    if not (exposed or always):
        return []
    staged = sorted(git.tracked_files(capsule.path).intersection(exposed)) if exposed else []
    if staged:
        untrack = ("update-index", "--force-remove", "-z", "--stdin")
        git.run_git(capsule.path, *untrack, stdin="".join(f"{name}\0" for name in staged))
    write_git_rules(capsule, private_copies(capsule))
    if not staged:
        return []
    return [
        f"Warning: in {capsule.path.name}, git tracked {counted(len(staged), 'copy', 'copies')} of ignored "
        f"files: {some(staged)}. They are out of its index now and still on disk. Earlier commits may hold them."
    ]
