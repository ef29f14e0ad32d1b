"""The payloads of `read`, `outline`, `uses` and `rename`."""

import re
import shlex

import attrs

from capsule_core import Effect, option

MOST_TARGETS = 200
_LONGEST_TARGET = 4096
_NAME = re.compile(r"#?(?!\d)[\w$]+")


def words(given: tuple[str, ...] | str) -> list[str]:
    """Give the arguments, which came as a list or as one line with a shell's quotes."""
    if isinstance(given, str):
        line = shlex.shlex(given, posix=True)
        line.whitespace_split, line.commenters, line.escape = True, "", ""
        given = tuple(line)
    return list(dict.fromkeys(filter(None, map(str.strip, given))))


def _check(given: tuple[str, ...] | str, if_empty: str = "") -> None:
    found = words(given)
    if if_empty and not found:
        raise ValueError(if_empty)
    if len(found) > MOST_TARGETS:
        raise ValueError(f"there are {len(found):,} arguments; give at most {MOST_TARGETS}, or name their folder")
    if any(len(each) > _LONGEST_TARGET or "\n" in each or "\0" in each for each in found):
        raise ValueError(f"an argument is one line of at most {_LONGEST_TARGET:,} characters")


@attrs.frozen(kw_only=True)
class Read:
    """Print functions, classes, files and ranges of lines, several in one call.

    A symbol comes whole, and is found by its name alone.
    """

    targets: tuple[str, ...] | str = option(
        "NAME, Class.method, PATH, PATH:NAME, PATH:10-40, or PATH:25 for the function around that line.",
        positional=True,
        example=["README.md"],
    )
    max_chars: int = option("Most text to show.", default=28_000, minimum=1000, maximum=1_000_000)

    def __attrs_post_init__(self) -> None:
        _check(self.targets, "give a name, a path or PATH:FIRST-LAST")


@attrs.frozen(kw_only=True)
class Outline:
    """List what files, folders or classes define, with the lines of each definition.

    The more there is, the less is said of each: signatures, then names, then only files.
    """

    targets: tuple[str, ...] | str = option("Files, folders or classes.", default=(), positional=True, example=["."])
    max_chars: int = option("Most text to show.", default=12_000, minimum=1000, maximum=1_000_000)

    def __attrs_post_init__(self) -> None:
        _check(self.targets)


@attrs.frozen(kw_only=True)
class Uses:
    """Print each line that defines, uses or mentions a name, under the function that holds it.

    Code comes first, then tests, then documents. Lines that may mean a namesake are listed as unresolved.
    """

    names: tuple[str, ...] | str = option(
        "NAME, Class.method or PATH:NAME, and then any files or folders to keep to.", positional=True, example=["main"]
    )
    context: int = option("Lines to show before and after each.", default=0, minimum=0, maximum=200)
    max_chars: int = option("Most text to show.", default=16_000, minimum=1000, maximum=1_000_000)

    def __attrs_post_init__(self) -> None:
        _check(self.names, "give the name to look for")


@attrs.frozen(kw_only=True)
class Rename:
    """Rename a symbol in code, tests and documents, as one edit that can be undone.

    If a line may mean something else of that name, nothing is written, and the answer lists those lines.
    """

    old: str = option("NAME, Class.method or PATH:NAME.", positional=True, example="old_name")
    new: str = option("The new name.", positional=True, example="new_name")
    paths: tuple[str, ...] | str = option(
        "Files, folders, PATH:LINE or PATH:FIRST-LAST to keep to.", default=(), positional=True
    )
    all: bool = option("Rename the unresolved lines and the namesakes too.", default=False)
    preview: bool = option("Show the changes, and write nothing.", default=False)
    check: tuple[str, ...] | str = option("A shell line to run afterwards, or several until one fails.", default=())
    before: bool = option("Run the checks before the change too, to tell old failures from new.", default=False)

    def __attrs_post_init__(self) -> None:
        _check((self.old,), "old is empty")
        _check(self.paths)
        if not _NAME.fullmatch(self.new_name):
            raise ValueError(f"{self.new[:80]!r} is no name of a symbol; for other text, use replace")

    @property
    def new_name(self) -> str:
        """The new name without the class that the old one was given with, and with its `#`, if it has one."""
        owner, mark = re.findall(r"(.*[.:])?(#?)", self.old.strip())[0]
        return str(mark) + self.new.strip().removeprefix(owner).removeprefix(mark)

    @property
    def effects(self) -> Effect:
        return Effect.READ if self.preview else Effect.WRITE | (Effect.EXECUTE if self.check else Effect.READ)
