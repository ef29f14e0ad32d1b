"""Find the files of a capsule that the user's git ignores, and Capsule's copies of them."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from capsule_plugins._support.roots import repository_root
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule

_RECORD_FILES = {files.MANIFEST, files.PREREG, files.LOCK, files.QUESTION, files.LEDGER, files.VERIFICATION}
_RECORD_FILES |= {".gitignore", ".gitattributes", "results/results.json", "results/stdout.log"}
_PHASE_FILE = re.compile(r"runs/\d[^/]*/(meta\.json|prompt\.md|events\.jsonl)")
_COPY = re.compile(r"runs/(?:code-[^/]+|[^/]+-(?:set-aside|draft)(?:-\d+)?|\d[^/]*/replaced)/(.+)", re.DOTALL)
_OUTPUT = re.compile(r"runs/\d[^/]*/(?:results|control)/(.+)", re.DOTALL)
# Capsule 1.0.0 wrote these into each capsule. They overrule the user's rules, and are not the user's wish.
_BLANKET_RULES = (b"!/results/**", b"!/runs/**")


def ignored_files(capsule: Capsule, names: Collection[str]) -> dict[str, str]:
    """Give those of *names* that git's ignore rules keep private, each with the reason. The record never is."""
    frozen = capsule.history.plan.hashes if capsule.history.plan else {}
    sources = {name: _sources(capsule.path, name) for name in names if not _is_record(_original(name), frozen)}
    private = _ask_git(capsule, {source for each in sources.values() for source in each})
    reasons = {}
    for name, each in sources.items():
        if name in private:
            reasons[name] = "git ignores it"
        elif hits := sorted(each & private):
            reasons[name] = f"a copy of {hits[0]}, which git ignores"
    reasons |= _renamed_copies(capsule.path, sources.keys() - reasons.keys(), private)
    quotable = {_original(name) for name in reasons} | private
    return reasons | _quoting_agent_logs(capsule.path, names, quotable)


def _original(name: str) -> str:
    """Give the path that a file under runs/ was copied from, or is shown at. Other files are their own original."""
    if copy := _COPY.fullmatch(name):
        return _original(copy[1])
    if output := _OUTPUT.fullmatch(name):
        return f"results/{output[1]}"
    return name


def _is_record(name: str, frozen: Collection[str]) -> bool:
    """Whether a verdict cannot be checked without the file."""
    is_archive = name.startswith(f"{files.HISTORY}/")
    return name in _RECORD_FILES or name in frozen or is_archive or bool(_PHASE_FILE.fullmatch(name))


def _sources(folder: Path, name: str) -> set[str]:
    """Give the paths whose rules decide on a file: its original's, and that of a link's target."""
    original = _original(name)
    target, home = Path(os.path.realpath(folder / original)), folder.resolve()
    return {original, target.relative_to(home).as_posix()} if target.is_relative_to(home) else {original}


def _renamed_copies(folder: Path, names: Collection[str], private: Collection[str]) -> dict[str, str]:
    """Find outputs, and snapshots of files that have since moved, with the very bytes of a private file."""
    by_size: dict[int, list[str]] = {}
    for name in sorted(private):
        if (folder / name).is_file() and (size := (folder / name).stat().st_size):
            by_size.setdefault(size, []).append(name)
    hashes: dict[str | None, str] = {}
    reasons = {}
    for name in sorted(names):
        original, size = _original(name), (folder / name).stat().st_size
        if size in by_size and (original.startswith("results/") or not (folder / original).exists()):
            hashes |= {files.hash_file(folder / each): each for each in by_size[size]}
            by_size[size] = []
            if source := hashes.get(files.hash_file(folder / name)):
                reasons[name] = f"a copy of {source}, which git ignores"
    return reasons


def _quoting_agent_logs(folder: Path, names: Collection[str], private: Collection[str]) -> dict[str, str]:
    """Find the prompts and transcripts that may quote a private file.

    The judge's prompt holds each file in full, and the implementer can read any input without naming it.
    """
    reasons = {}
    for name in names if private else ():
        if not _PHASE_FILE.fullmatch(name) or name.endswith("/meta.json"):
            continue
        if name.endswith("/events.jsonl"):
            reasons[name] = "the agent could read files that git ignores"
            continue
        shown = set(re.findall(r"<file name=(.*)>\n", (folder / name).read_text("utf-8", errors="replace")))
        if quoted := sorted(each for each in private if repr(each) in shown):
            reasons[name] = f"it quotes {quoted[0]}, which git ignores"
    return reasons


def _ask_git(capsule: Capsule, names: set[str]) -> set[str]:
    """Give those of *names* that the user's rules ignore. The files need not exist.

    Git is shown a scratch tree of the .gitignore files alone, so that Capsule's own rules can be left out.
    """
    folder = capsule.path.resolve()
    repository = repository_root(folder)
    if not (repository or shutil.which("git")):
        return set()
    top = repository or (capsule.workspace.root if capsule.workspace else folder)
    if not folder.is_relative_to(top):
        top = folder
    inside = PurePosixPath(folder.relative_to(top).as_posix())
    paths = {str(inside / name): name for name in names}
    with tempfile.TemporaryDirectory(prefix="capsule-ignore-") as scratch:
        for parent in {parent for path in paths for parent in PurePosixPath(path).parents}:
            if (rules := top / parent / ".gitignore").is_file():
                lines = rules.read_bytes().split(b"\n")
                kept = [line for line in lines if parent != inside or line.strip() not in _BLANKET_RULES]
                files.write_file(Path(scratch, parent, ".gitignore"), b"\n".join(kept))
        if repository:
            git_dir = _git(top, "rev-parse", "--absolute-git-dir").removesuffix("\n")
            tracked = set(_git(folder, "ls-files", "-z").split("\0"))
        else:
            _git(Path(scratch), "init", "--quiet")
            git_dir, tracked = f"{scratch}/.git", set()
        where = (f"--git-dir={git_dir}", f"--work-tree={scratch}")
        # Without ./ a name that starts with a colon would be read as a pathspec's magic.
        asked = "".join(f"./{path}\0" for path in paths)
        answer = _git(Path(scratch), *where, "check-ignore", "--no-index", "--stdin", "-z", stdin=asked)
    ignored = {paths[path.removeprefix("./")] for path in answer.split("\0") if path}
    # `git add --force` is the user's own exception, but an output may be tracked only through a blanket rule.
    return {name for name in ignored if name not in tracked or name.startswith("results/")}


def _git(folder: Path, *arguments: str, stdin: str = "") -> str:
    """Run git, and give its output. With no answer, nothing may be exported."""
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, input=os.fsencode(stdin), capture_output=True, timeout=300, check=False
        )
        # check-ignore exits 1 if nothing is ignored.
        if done.returncode in (0, 1):
            return os.fsdecode(done.stdout)
        cause = done.stderr.decode(errors="replace").strip()
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    raise ResearchError(
        f"Nothing was exported, because git could not say which files it ignores: {cause}\n"
        "Export again when `git status` works in the capsule."
    )
