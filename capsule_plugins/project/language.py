"""What a language plugin gives, and what it is given."""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import attrs

__all__ = ["Files", "Kind", "Language", "Outline", "Symbol"]

T = TypeVar("T")
Kind = Literal["function", "class", "type", "value", "section", "test", "suite"]
TITLED: tuple[Kind, ...] = ("test", "suite")
"""Blocks such as `it("adds", ...)`. A title is no identifier: its dots separate nothing, and it defines no name."""
TITLE_SEPARATOR = " > "


class Symbol(NamedTuple):
    """A definition. Lines count from 1, end at line feeds and are inclusive."""

    name: str
    """With the names of the classes around it, joined by dots. A test's title follows its suite's after ` > `."""
    kind: Kind
    first: int
    last: int
    top: int
    """Where the comment directly above it starts, or `first`."""


class Outline(NamedTuple):
    """The symbols and imports that a language finds in one file."""

    symbols: Sequence[Symbol] = ()
    """In the order of the file, so that a class comes before its members."""
    imports: Sequence[str] = ()
    """In any form that the language's `resolve` understands."""
    damaged: bool = False
    """Part of the file did not parse."""


class Files:
    """The indexed files of a project, by relative paths with forward slashes."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], str], root_name: str) -> None:
        self.paths = frozenset(paths)
        self._root_name = root_name
        self.read = read
        """Gives a file's text, for manifests such as `go.mod`."""
        self._derived: dict[object, Any] = {}

    def __contains__(self, path: str) -> bool:
        return path in self.paths

    def first(self, candidates: Iterable[str]) -> list[str]:
        """Give the first of *candidates* that exists, in a list that is otherwise empty."""
        return next(([path] for path in candidates if path in self.paths), [])

    def named(self, name: str) -> Sequence[str]:
        return self._by_name.get(name, ())

    def inside(self, folder: str) -> Sequence[str]:
        """Give the files directly in *folder*. The root is the empty string."""
        return self._by_folder.get(folder, ())

    def nearest(self, ending: str, to: str) -> list[str]:
        """Give the file that is closest to the file *to*, of those whose path ends in *ending*."""
        found = [path for path in self.named(posixpath.basename(ending)) if f"/{path}".endswith(f"/{ending}")]
        return sorted(found, key=lambda path: -len(posixpath.commonpath([path, to])))[:1]

    def below_root(self, path: str) -> str | None:
        """Give what follows the root's name in *path*. Where the root is a package, imports start above it."""
        _, found, rest = f"/{path}/".partition(f"/{self._root_name}/")
        return rest.removesuffix("/") if found else None

    def derived(self, build: Callable[["Files"], T]) -> T:
        """Give `build(self)`, which is worked out once."""
        if build not in self._derived:
            self._derived[build] = build(self)
        return self._derived[build]  # type: ignore[no-any-return]

    @functools.cached_property
    def _by_name(self) -> Mapping[str, list[str]]:
        return self._grouped(part=2)

    @functools.cached_property
    def _by_folder(self) -> Mapping[str, list[str]]:
        return self._grouped(part=0)

    def _grouped(self, part: int) -> Mapping[str, list[str]]:
        groups = defaultdict(list)
        for path in sorted(self.paths):
            groups[path.rpartition("/")[part]].append(path)
        return groups


def _no_imports(spec: str, importer: str, files: Files) -> Iterable[str]:
    return ()


@attrs.frozen
class Language:
    """Finds the symbols and imports in files with certain suffixes."""

    name: str
    suffixes: tuple[str, ...]
    """In lower case, with the dot."""
    outline: Callable[[bytes], Outline]
    """Takes a file's bytes, without a byte order mark."""
    resolve: Callable[[str, str, Files], Iterable[str]] = _no_imports
    """Takes one import and the path of its file, and gives the project files that it names."""
    grammar: Callable[[], object] | None = attrs.field(default=None, kw_only=True)
    """The `language` function of a tree-sitter grammar, by which code is told from comments and strings."""
    manifests: tuple[str, ...] = attrs.field(default=(), kw_only=True)
    """Names of the files that `resolve` reads. When one changes, all imports are resolved again."""
    folder_is_package: bool = attrs.field(default=False, kw_only=True)
    """Files in one folder use each other without imports."""
    has_headers: bool = attrs.field(default=False, kw_only=True)
    """A definition is used by importing a file that only declares it."""
    is_prose: bool = attrs.field(default=False, kw_only=True)
    """Its words are not references to symbols."""
    version: int = attrs.field(default=1, kw_only=True)
    """Raise it when `outline` changes, and its files are indexed again."""
