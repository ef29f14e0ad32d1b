"""A project's files as one caller may see them, each read and parsed only when it is needed."""

import codecs
import contextlib
import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from capsule_core import Caller, CapsuleError, Effect, Engine, PayloadError
from capsule_plugins.kit.document import LARGEST_FILE, Document, missing, printable, read_file, separator_of
from capsule_plugins.kit.ignore import walk
from capsule_plugins.kit.workspace import ask_ahead, display_path, read_refusal, resolve_path, workspace_root
from capsule_plugins.project.index.registry import Languages
from capsule_plugins.project.index.roles import Role, role_of
from capsule_plugins.project.index.sources import LARGEST_FILE as LARGEST_PARSED
from capsule_plugins.project.index.sources import OPEN_FLAGS, is_minified, secret_lines, without_secret_titles
from capsule_plugins.project.language import Files, Language, Outline, Symbol
from capsule_plugins.project.settings import ProjectSettings

_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_WITHHELD = "[a line with a secret]"


def whole_word(word: str) -> re.Pattern[str]:
    """Match *word* as `grep -w` does, so also in `$word`."""
    start = r"(?<!\w)" if re.match(r"[\w$]", word) else ""
    return re.compile(start + re.escape(word) + (r"(?!\w)" if re.search(r"[\w$]\Z", word) else ""))


class File:
    """One text file. Its lines count from 1."""

    def __init__(self, path: str, document: Document, tree: "Tree", *, shows_secrets: bool) -> None:
        self.path, self._tree, self._shows_secrets = path, tree, shows_secrets
        self.language: Language | None = tree.languages.of(path)
        self.undecoded = document.undecoded
        self.text = printable(document.text).replace("\r\n", "\n").replace(separator_of(document.text), "\n")
        self.source = self.text.encode()

    @functools.cached_property
    def lines(self) -> list[str]:
        """The lines as they may be shown."""
        lines = self.text.removesuffix("\n").split("\n") if self.text else []
        return [_WITHHELD if at in self._secret else line for at, line in enumerate(lines)] if self._secret else lines

    @functools.cached_property
    def outline(self) -> Outline:
        # Names and titles are shown, so a file that is secret as a whole has none.
        if not self.is_parsable or isinstance(self._secret, range):
            return Outline()
        return without_secret_titles(
            self._tree.languages.outline(self.path, self.source), self._secret, self._tree.engine
        )

    @property
    def is_parsable(self) -> bool:
        return len(self.source) <= LARGEST_PARSED and not is_minified(self.path, self.source)

    @property
    def is_code(self) -> bool:
        return bool(self.language and not self.language.is_prose)

    @functools.cached_property
    def role(self) -> Role:
        return role_of(self.path, self.source, is_code=self.is_code)

    def symbol_at(self, line: int) -> Symbol | None:
        """Give the innermost symbol that holds *line*."""
        return self._symbols_by_line.get(line)

    @functools.cached_property
    def _symbols_by_line(self) -> dict[int, Symbol]:
        return {line: each for each in self.outline.symbols for line in range(each.top, each.last + 1)}

    @functools.cached_property
    def _secret(self) -> Collection[int]:
        """The lines to withhold, counted from 0."""
        if self._shows_secrets:
            return ()
        found = secret_lines(self._tree.root / self.path, self.source, self._tree.engine)
        return range(self.text.count("\n") + 1) if found is None else found


class Tree:
    """The files under a root that are not ignored, and any other that a call names."""

    def __init__(self, engine: Engine, caller: Caller, root: str | None = None) -> None:
        self.engine, self.caller = engine, caller
        self.root = workspace_root(caller, root)
        caller.require(Effect.READ, self.root)
        self.languages = Languages(engine)
        self.unsearched: set[str] = set()
        """Files that a search could not look into."""
        self._files: dict[str, File | None] = {}
        self._found: dict[str, list[File]] = {}

    @functools.cached_property
    def paths(self) -> list[str]:
        return self.below(self.root)

    def below(self, folder: Path) -> list[str]:
        """List a folder's files. Some may be refused to this caller, so name only those that `visible` gives."""
        limit = self.engine.settings(ProjectSettings).scan_max_files
        prefix = "" if folder == self.root else f"{display_path(folder, self.root)}/"
        state = f"{display_path(self.engine.state.path.resolve(), self.root)}/"
        found = []
        for path, _ in walk(folder):
            if not (prefix + path).startswith(state):
                found.append(prefix + path)
            if len(found) > limit:
                raise PayloadError(f"{folder} has more than {limit:,} files. Choose a narrower root.")
        return found

    def files_in(self, found: Path) -> list[str]:
        """List a folder's files, or the one file."""
        return self.below(found) if found.is_dir() else [display_path(found, self.root)]

    def visible(self, paths: list[str]) -> list[str]:
        ask_ahead(self.root, paths, self.caller)
        return [path for path in paths if not read_refusal(self.root / path, self.engine, self.caller)]

    def locate(self, given: str) -> Path | None:
        """Give the file or folder that a call names, if there is one. Raises if this caller may not read it."""
        exists = os.path.lexists(self.root / os.path.expanduser(given))  # noqa: PTH111 - as in `resolve_path`
        if not exists and not re.search(r"[/\\]", given):
            return None
        # Also for a missing path, so that a refusal does not tell whether there is such a file.
        found = resolve_path(given, self.engine, self.caller, root=str(self.root), allow_outside_root=True)
        return found if exists else None

    def named(self, path: Path) -> File:
        """Read a file that a call names. As with the host's own tools, an approved call sees all of it."""
        name = display_path(path, self.root)
        if (data := read_file(path, name)) is None:
            raise PayloadError(missing(path, name))
        if (document := Document.parse(data)).binary:
            raise PayloadError(f"{name} is binary, with {len(data):,} bytes.")
        return File(name, document, self, shows_secrets=not self.caller.confined)

    def texts(self, paths: list[str]) -> list[File]:
        """Read those of *paths* that are visible text files."""
        return [file for path in self.visible(paths) if (file := self._file(path))]

    def containing(self, word: str, paths: list[str] | None = None) -> list[File]:
        """Give the files that spell *word*, source first and data last."""
        if paths is None and word in self._found:
            return self._found[word]
        needle, pattern = word.encode(errors="replace"), whole_word(word)
        files = [file for file in self._holding(lambda data: needle in data, paths) if pattern.search(file.text)]
        files.sort(key=lambda file: file.role)
        return files if paths is not None else self._found.setdefault(word, files)

    def words_like(self, word: str, paths: list[str] | None = None) -> list[str]:
        """Give the words that hold *word* in any letter case, the commonest first."""
        needle = word.encode(errors="replace").lower()
        pattern = re.compile(rf"(?<![\w$])[\w$]{{0,60}}{re.escape(word)}[\w$]{{0,60}}", re.IGNORECASE)
        files = self._holding(lambda data: needle in data.lower(), paths)
        found = Counter(each for file in files for each in pattern.findall("\n".join(file.lines)))
        return [each for each, _ in found.most_common()]

    def resolve(self, file: File, imports: Sequence[str]) -> set[str]:
        """Give the paths of the project's files that these imports of *file* name."""
        return self.languages.resolve(file.path, imports, self._importable)

    @functools.cached_property
    def _importable(self) -> Files:
        return Files(self.paths, lambda path: self._bytes(path).decode("utf-8-sig", "replace"), self.root.name)

    def _holding(self, may_match: Callable[[bytes], bool], paths: list[str] | None) -> list[File]:
        found = []
        for path in self.paths if paths is None else paths:
            if self.caller.cancelled.is_set():
                raise CapsuleError("The search was cancelled.")
            if may_match(data := self._bytes(path)) or data.startswith(_WIDE_MARKS):
                found.append(path)
        return self.texts(found)

    def _file(self, path: str) -> File | None:
        if path not in self._files:
            self._files[path] = None
            with contextlib.suppress(PayloadError):
                if not (document := Document.parse(self._bytes(path))).binary:
                    self._files[path] = File(path, document, self, shows_secrets=False)
        return self._files[path]

    def _bytes(self, path: str) -> bytes:
        # Since the walk, a link or a pipe may have taken the file's place.
        with contextlib.suppress(OSError), open(self.root / path, "rb", 0, opener=_without_following) as stream:
            if os.fstat(stream.fileno()).st_size <= LARGEST_FILE:
                return stream.read() or b""
        self.unsearched.add(path)
        return b""


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | OPEN_FLAGS)
