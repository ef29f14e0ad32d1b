"""Find the files of a capsule that the user's git ignores, and Capsule's copies of them."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from capsule_plugins.kit.roots import repository_root
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record import files, git
from capsule_plugins.research.record.capsule import Capsule

_RECORD_FILES = {files.MANIFEST, files.PREREG, files.LOCK, files.QUESTION, files.LEDGER, files.VERIFICATION}
_RECORD_FILES |= {".gitignore", ".gitattributes"}
_RECORD_OUTPUT = re.compile(r"results/(cells/\d+/)?(results\.json|stdout\.log)")
_PHASE_FILE = re.compile(r"runs/\d[^/]*/(meta\.json|prompt\.md|events\.jsonl|\.gitignore)")
_COPY = re.compile(r"runs/(?:code-[^/]+|[^/]+-(?:set-aside|draft)(?:-\d+)?|\d[^/]*/replaced)/(.+)", re.DOTALL)
_OUTPUT = re.compile(r"runs/\d[^/]*/(?:results|control)/(.+)", re.DOTALL)
BLOCK_START = "# Capsule keeps the lines from here on. Put your own above this one."
BLOCK_END = "# End of Capsule's lines."
# Capsule 1.0.0 wrote these into each capsule. They overrule the user's rules, and are not the user's wish.
_BLANKET_RULES = ("!/results/", "!/results/**", "!/runs/", "!/runs/**", "!/ledger.jsonl")


def ignored_files(capsule: Capsule, names: Collection[str], *, leaving: bool = False) -> dict[str, str]:
    """Give those of *names* that git's ignore rules keep private, each with the reason. The record never is.

    A rule for the capsule's whole folder counts only if the files are *leaving* it, since it covers every copy.
    """
    frozen = capsule.history.plan.hashes if capsule.history.plan else {}
    sources = {name: _sources(capsule.path, name) for name in names if not is_record(_original(name), frozen)}
    private = _ask_git(capsule, {source for each in sources.values() for source in each}, whole=leaving)
    reasons = {}
    for name, each in sources.items():
        if name in private:
            reasons[name] = "git ignores it"
        elif hits := sorted(each & private):
            reasons[name] = f"a copy of {hits[0]}, which git ignores"
    reasons |= _renamed_copies(capsule.path, sources.keys() - reasons.keys(), private)
    quotable = {_original(name) for name in reasons} | private
    return reasons | _quoting_agent_logs(capsule.path, names, quotable)


def ignored_now(capsule: Capsule, names: Collection[str]) -> set[str]:
    """Give those of *names*, which need not exist, that git ignores. It gives none if git cannot say."""
    with contextlib.suppress(ResearchError):
        if capsule.workspace and repository_root(capsule.path):
            return _ask_git(capsule, set(names), listed=True)
    return set()


def users_rules(text: str) -> str:
    """Give the text of a capsule's .gitignore without the lines that Capsule wrote."""
    before, _, rest = text.partition(BLOCK_START)
    lines = (before + rest.partition(BLOCK_END)[2].lstrip("\r\n")).splitlines()
    if _has_blanket_rules(lines):
        lines = [line for line in lines if line not in _BLANKET_RULES]
    return "".join(f"{line}\n" for line in lines)


def has_blanket_rules(folder: Path) -> bool:
    """Whether the .gitignore in a capsule's *folder* is still that of Capsule 1.0.0."""
    file = folder / ".gitignore"
    return file.is_file() and _has_blanket_rules(_read_rules(file).splitlines())


def _has_blanket_rules(lines: list[str]) -> bool:
    return "!/runs/**" in lines and "!/results/**" in lines


def _read_rules(file: Path) -> str:
    return file.read_text("utf-8-sig", errors="surrogateescape")


def _original(name: str) -> str:
    """Give the path that a file under runs/ was copied from, or is shown at. Other files are their own original."""
    if copy := _COPY.fullmatch(name):
        return _original(copy[1])
    if output := _OUTPUT.fullmatch(name):
        return f"results/{output[1]}"
    return name


def is_record(name: str, frozen: Collection[str] = ()) -> bool:
    """Whether a verdict cannot be checked without the file."""
    is_archive = name.startswith(f"{files.HISTORY}/")
    return (
        name in _RECORD_FILES
        or name in frozen
        or is_archive
        or bool(_PHASE_FILE.fullmatch(name) or _RECORD_OUTPUT.fullmatch(name))
    )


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
        if not _PHASE_FILE.fullmatch(name) or name.endswith(("/meta.json", "/.gitignore")):
            continue
        if name.endswith("/events.jsonl"):
            reasons[name] = "the agent could read files that git ignores"
            continue
        shown = set(re.findall(r"<file name=(.*)>\n", (folder / name).read_text("utf-8", errors="replace")))
        if quoted := sorted(each for each in private if repr(each) in shown):
            reasons[name] = f"it quotes {quoted[0]}, which git ignores"
    return reasons


def _ask_git(capsule: Capsule, names: set[str], *, whole: bool = False, listed: bool = False) -> set[str]:
    """Give those of *names* that the user's rules ignore. The files need not exist.

    Git is shown a scratch tree of the .gitignore files alone, so that Capsule's own rules can be left out.
    With *listed*, the outputs that Capsule has listed there count too: a colleague's rules may have ignored them.
    """
    folder = capsule.path.resolve()
    repository = repository_root(folder)
    if not (names and (repository or shutil.which("git"))):
        return set()
    top = repository or (capsule.workspace.root if capsule.workspace else folder)
    if not folder.is_relative_to(top):
        top = folder
    inside = PurePosixPath(folder.relative_to(top).as_posix())
    ours = ("/runs/", "/results/") if listed else ("/runs/",)
    paths = {str(inside / name): name for name in names}
    with tempfile.TemporaryDirectory(prefix="capsule-ignore-") as scratch:
        for parent in {parent for path in paths for parent in PurePosixPath(path).parents}:
            file = top / parent / ".gitignore"
            rules = _read_rules(file) if file.is_file() else ""
            if parent == inside:
                block = rules.partition(BLOCK_START)[2].partition(BLOCK_END)[0].splitlines()
                rules = users_rules(rules) + "".join(f"{line}\n" for line in block if line.startswith(ours))
            elif parent in inside.parents and not whole:
                rules += f"\n!/{escape(inside.relative_to(parent).parts[0])}/\n"
            if rules:
                files.write_file(Path(scratch, parent, ".gitignore"), rules.encode(errors="surrogateescape"))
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


def escape(name: str) -> str:
    """Write a path as a pattern that matches it."""
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", name).replace("\n", "?")


def _git(folder: Path, *arguments: str, stdin: str = "") -> str:
    """Run git, and give its output. With no answer, nothing may be copied."""
    try:
        # check-ignore exits 1 if nothing is ignored.
        return git.run_git(folder, *arguments, stdin=stdin, accept=(0, 1))
    except ResearchError as error:
        raise ResearchError(
            f"Nothing was copied or exported, because git could not say which files it ignores: {error}\n"
            "Try again when `git status` works in the capsule."
        ) from None
