"""The `replace` action: one substitution in many files, as one transaction."""

import collections
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs
from pathspec import GitIgnoreSpec

from capsule_core import Caller, CapsuleError, Effect, Engine, PayloadError, Result
from capsule_plugins.files import checks, journal, previews, writing
from capsule_plugins.files.actions import MOST_FILES, Replace, listed
from capsule_plugins.files.substitution import Span, Substitution
from capsule_plugins.files.writing import Planned
from capsule_plugins.kit import ignore
from capsule_plugins.kit.document import LARGEST_FILE, Document, missing, printable, read_file, without_ending
from capsule_plugins.kit.formatting import counted, first_few, truncated
from capsule_plugins.kit.workspace import ask_ahead, display_path, read_refusal, resolve_path, workspace_root

_LINES = re.compile(r"(.+?):(\d{1,9})(?:-(\d{1,9})|:(\d{1,9}))?", re.DOTALL)
_MOST_NAMED = 10
_MOST_BYTES = 512 * 2**20
_LINE_CHARS = 240
_OVERLAP = 2**16


def replace(payload: Replace, engine: Engine, caller: Caller) -> Result:
    """Replace all matches as one transaction, then run the checks."""
    search = _Search(payload, engine, caller)
    # A long search must not keep other editors waiting. The transaction refuses a file that has changed since.
    planned = search.plan()
    amount = f"{counted(search.matches, 'match', 'matches')} in {counted(len(planned), 'file')}"
    listing, capsule_id = _listing(planned, payload.max_chars, engine)
    lines, facts = [*listing, *search.notes()], {"matches": search.matches, "left": dict(search.left)}
    if payload.preview:
        lines = [
            f"Preview; nothing was written. {amount} would give:",
            *lines,
            *writing.syntax_warnings(planned, engine),
        ]
        return Result("\n".join(lines), data={**previews.draw(planned).data, **facts}, capsule_id=capsule_id)
    before = checks.run_before(payload.checks, engine, caller, root=payload.root) if payload.before else []
    with journal.exclusive(engine.writable_state):
        result = writing.write(planned, engine, caller).result([f"Replaced {amount}:", *lines])
    result = attrs.evolve(result, data={**result.data, **facts}, capsule_id=capsule_id)
    return checks.run_after(result, payload.checks, engine, caller, root=payload.root, before=before)


class _Search:
    """Finds the files that a call changes, and keeps account of those that it has to leave."""

    def __init__(self, payload: Replace, engine: Engine, caller: Caller) -> None:
        self._payload, self._engine, self._caller = payload, engine, caller
        self._root = workspace_root(caller, payload.root)
        self._substitution = Substitution(payload.find, payload.put, regex=payload.regex, word=payload.word)
        self._counts: dict[Path, int] = {}
        self._skipped: collections.Counter[str] = collections.Counter()
        self._named: set[Path] = set()
        self.left: dict[str, list[str]] = collections.defaultdict(list)
        """By reason, the files that have a match and stay as they are."""

    @property
    def matches(self) -> int:
        return sum(self._counts.values())

    def plan(self) -> list[Planned]:
        files, planned, size = self._files(), [], 0
        ask_ahead(self._root, [display_path(path, self._root) for path in files], self._caller)
        for path, lines in files.items():
            if self._caller.cancelled.is_set():
                raise CapsuleError("The call was cancelled. Nothing was written.")
            if read_refusal(path, self._engine, self._caller):
                self._skipped["refused"] += 1
            elif version := self._plan_file(path, lines):
                planned.append(version)
                size += len(version.after or b"")
            if len(planned) > MOST_FILES or size > _MOST_BYTES:
                raise PayloadError(
                    f"Nothing was written: one call changes at most {MOST_FILES:,} files and {_MOST_BYTES >> 20} MiB. "
                    "Take a folder at a time."
                )
        if planned := self._permitted(planned):
            return planned
        find, searched = truncated(self._payload.find, 80), counted(len(files) - self._skipped["refused"], "file")
        if self._skipped["same"]:
            reason = "each match is already what would be put there."
        elif self.left or self._skipped["unwritable"]:
            reason = "no file with a match can be changed."
        else:
            is_like_pattern = not self._payload.regex and re.search(r"\\[bdsw(.]|\.[*+]|^\^", find)
            hint = " It was taken letter for letter; a pattern needs --regex." if is_like_pattern else ""
            reason = f"no match for `{find}` in {searched}.{hint}"
        raise PayloadError("\n".join([f"Nothing was written: {reason}", *self.notes()]))

    def notes(self) -> Iterator[str]:
        for reason, names in self.left.items():
            yield f"Left with a match, {counted(len(names), 'file')}: {first_few(names, _MOST_NAMED)}. {reason}"
        if count := self._skipped["unwritable"]:
            yield f"Left with a match, {counted(count, 'file')} that the host does not let this tool write."
        if count := self._skipped["refused"]:
            yield f"Not searched: {counted(count, 'file')} that this tool may not read."
        if count := self._skipped["unreadable"]:
            yield f"Not searched: {counted(count, 'file or folder', 'files or folders')} that cannot be read."

    def _files(self) -> dict[Path, list[Span] | None]:
        """Give the files to search, each with the lines to keep to, if any."""
        wanted: dict[str, list[Span | None]] = collections.defaultdict(list)
        for entry in listed(self._payload.paths) or (".",):
            if (found := _LINES.fullmatch(entry)) and not os.path.lexists(self._root / entry):
                first, last = int(found[2]), int(found[3] or found[2])
                if not 1 <= first <= last:
                    raise PayloadError(f"{entry} names no lines. Write FILE:FIRST-LAST, counting from 1.")
                wanted[found[1]].append(Span(range(first, last + 1), int(found[4]) if found[4] else None))
            else:
                wanted[entry].append(None)
        ask_ahead(self._root, wanted, self._caller)
        files: dict[Path, list[Span | None]] = collections.defaultdict(list)
        for given, lines in wanted.items():
            path = resolve_path(given, self._engine, self._caller, root=self._payload.root)
            if not os.path.lexists(path):
                hint = " A pattern of names goes in --glob." if "*" in given else ""
                raise PayloadError(f"{missing(path, given)}{hint} Nothing was written.")
            if not path.is_dir():
                files[path] += lines
                self._named.add(path)
            elif any(lines):
                raise PayloadError(f"{given} is a folder, which has no lines. Nothing was written.")
            else:
                for each in ignore.walk(path, skipped=self._skipped):
                    files[path / each.path].append(None)
        is_chosen = _glob_filter(listed(self._payload.glob))
        return {
            path: list(filter(None, lines)) if all(lines) else None
            for path, lines in files.items()
            if is_chosen(display_path(path, self._root))
        }

    def _plan_file(self, path: Path, lines: list[Span] | None) -> Planned | None:
        name, engine, substitution = display_path(path, self._root), self._engine, self._substitution
        try:
            if path.stat().st_size > LARGEST_FILE:
                if self._caller.confined:  # It has not been looked through for secrets.
                    self._skipped["refused"] += 1
                elif self._is_in_large(path):
                    self.left[f"It is over {LARGEST_FILE >> 20} MiB."].append(name)
                return None
            before = read_file(path, name) or b""
        except (OSError, PayloadError):
            self._skipped["unreadable"] += 1
            return None
        if self._caller.confined and engine.never_stores(content=before):
            self._skipped["refused"] += 1
            return None
        try:
            document = Document.parse(before, self._payload.encoding)
        except PayloadError:
            Document.parse(b"", self._payload.encoding).encode()  # An unknown encoding is the call's own fault.
            document = Document(before.decode(errors="surrogateescape") + "\0")
        if lines and (past := max(each.lines.start for each in lines)) > len(document.lines):
            raise PayloadError(f"{name} has no line {past}. Nothing was written.")
        if not substitution.is_in(document.text):
            if (document.undecoded or document.binary) and (other := self._other_encoding(before)):
                self.left[f"It is in another encoding. Set encoding, perhaps to {other}."].append(name)
            return None
        text, count = substitution.apply(document.text, lines)
        if text == document.text:
            self._skipped["same"] += count
            return None
        try:
            writing.check_target(name, path, ())
            after = writing.edited(document, before, substitution.written, lambda _: text)
            if engine.never_stores(path=path, content=before) or engine.never_stores(content=after):
                raise PayloadError("It would need a copy for undo, and a secret is never stored. Use edit.")
        except PayloadError as error:
            if path in self._named:
                raise PayloadError(f"Nothing was written: {name} cannot be changed. {error}") from None
            self.left[str(error)].append(name)
            return None
        self._counts[path] = count
        return Planned(path, name, before, after, encoding=document.encoding)

    def _other_encoding(self, data: bytes) -> str | None:
        """Name a common encoding in which a file that is not UTF-8 has a match."""
        names = ("utf-16-le", "utf-16-be") if b"\0" in data else ("cp1252",)
        return next((name for name in names if self._substitution.is_in(data.decode(name, "replace"))), None)

    def _is_in_large(self, path: Path) -> bool:
        with path.open(encoding=self._payload.encoding, errors="replace") as file:
            text = ""
            while more := file.read(LARGEST_FILE):
                if self._substitution.is_in(text := text[-_OVERLAP:] + more):
                    return True
        return False

    def _permitted(self, planned: list[Planned]) -> list[Planned]:
        """Drop the files that the host keeps this tool from writing. One that the call names refuses it all."""
        refused = self._caller.refusals(Effect.WRITE, [str(each.path) for each in planned]) if planned else {}
        for path in map(Path, refused):
            if path in self._named:
                self._caller.require(Effect.WRITE, path)
            self._skipped["unwritable"] += 1
            del self._counts[path]
        return [each for each in planned if str(each.path) not in refused]


def _glob_filter(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Match names as `.gitignore` would, and with `{a,b}`. Any glob that starts with `!` rules a name out."""
    patterns = [each for glob in globs for each in _without_braces(glob)]
    try:
        chosen = GitIgnoreSpec.from_lines(
            [each.removeprefix("./") for each in patterns if each[:1] != "!"], backend="re2"
        )
        barred = GitIgnoreSpec.from_lines(
            [each[1:].removeprefix("./") for each in patterns if each[:1] == "!"], backend="re2"
        )
    except (ValueError, re.error) as error:
        raise PayloadError(f"A glob is invalid ({error}). Write it as in .gitignore.") from None

    def is_chosen(name: str) -> bool:
        name = printable(name)
        return (not chosen.patterns or chosen.match_file(name)) and not (barred.patterns and barred.match_file(name))

    return is_chosen


def _without_braces(glob: str) -> list[str]:
    if glob.count("{") > 4 or not (found := re.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        return [glob]
    return [each for part in found[1].split(",") for each in _without_braces(glob.replace(found[0], part, 1))]


def _listing(planned: list[Planned], room: int, engine: Engine) -> tuple[list[str], str | None]:
    """Give the changed lines by file. If they do not fit, give the first of each file, and the id of them all."""
    groups = {printable(each.name): list(_changed_lines(each)) for each in planned}
    whole = [line for name, lines in groups.items() for line in (name, *lines)]
    if _size(whole) <= room:
        return whole, None
    try:
        capsule_id = engine.store.put("\n".join([*whole, ""]).encode())
    except (CapsuleError, OSError) as error:
        engine.state.log_error("replace", error)
        return whole, None
    for most in (100, 30, 10, 3, 1):
        parts = [
            [
                name if len(lines) <= most else f"{name} (first {most} of {len(lines):,} lines)",
                *(truncated(line, _LINE_CHARS) for line in lines[:most]),
            ]
            for name, lines in groups.items()
        ]
        if sum(map(_size, parts)) <= room:
            break
    shown: list[str] = []
    while parts and (room := room - _size(parts[0])) >= 0:
        shown += parts.pop(0)
    more = f"{counted(len(parts), 'more file')}; " if parts else ""
    return [*shown, f"[{more}all changed lines: capsule expand {capsule_id}]"], capsule_id


def _size(lines: list[str]) -> int:
    return sum(map(len, lines)) + len(lines)


def _changed_lines(planned: Planned) -> Iterator[str]:
    lines = Document.parse(planned.after or b"", planned.encoding).lines
    for old, new in planned.differences().changes:
        yield from (f"{at + 1}:{printable(without_ending(lines[at]))}" for at in new)
        if not new:
            yield f"[{counted(len(old), 'line')} deleted {f'after {new.start}' if new.start else 'at the start'}]"
