"""The payloads of `project` and `find`."""

from typing import Literal

import attrs

from capsule_core import option

Direction = Literal["both", "importers", "dependencies"]
LONGEST_QUERY = 100_000
_GC_LIMITS = ("max_projects", "max_bytes", "ttl_days")


@attrs.frozen(kw_only=True)
class ProjectCall:
    """Find the code that a task needs, or what a change would affect.

    query gives the best-matching functions, whole, within a token budget.
    impact gives a target's span, importers, dependencies and affected tests, with no bodies.
    refactor adds the span and hash of every use. All three update the index first.
    scan only updates it, status describes it, and gc trims the indexes of all projects.
    """

    operation: Literal["query", "impact", "refactor", "scan", "status", "gc"] = option(
        "What to do.", default="query", positional=True, example="query"
    )
    query: str = option(
        "The task in words, an error message, or a name. For impact and refactor it can stand for target.",
        default="",
        positional=True,
        example="retry after a timeout",
    )
    root: str | None = option("The project's folder. The workspace, unless given.", default=None)
    target: str = option(
        "For impact and refactor: PATH, NAME, Class.method, PATH:NAME or PATH:LINE. Commas separate several.",
        default="",
    )
    depth: int = option("How many imports away to look for linked files.", default=1, minimum=0, maximum=16)
    direction: Direction = option("Which way to follow imports.", default="both")
    max_files: int = option("Most files to name in each list.", default=10, minimum=1, maximum=200)
    max_tokens: int = option("The answer's budget in tokens.", default=2000, minimum=100, maximum=100_000)
    max_chars: int | None = option("Its budget in characters.", default=None, minimum=300, maximum=1_000_000)
    symbol_max_chars: int | None = option(
        "A longer body is shown as head, best lines and tail.", default=None, minimum=100
    )
    max_tests: int = option("Most test files to name.", default=20, minimum=0, maximum=1000)
    fast_cache: bool | None = option("False hashes every file, whatever its size and time.", default=None)
    max_projects: int | None = option("For gc: most indexes to keep.", default=None, minimum=0)
    max_bytes: int | None = option("For gc: most bytes to keep.", default=None, minimum=0)
    ttl_days: float | None = option("For gc: remove indexes unused for longer.", default=None, minimum=0)

    def __attrs_post_init__(self) -> None:
        if max(len(self.query), len(self.target)) > LONGEST_QUERY:
            raise ValueError(f"the text is over {LONGEST_QUERY:,} characters; send the part that names the problem")
        if self.operation == "gc" and self.root is not None:
            raise ValueError("gc covers all projects, so it takes no root; leave root out")
        if self.operation != "gc" and self.limits:
            raise ValueError(f"{' and '.join(self.limits)} can only be given to gc")
        if self.operation == "query" and not (self.query.strip() or self.target.strip()):
            raise ValueError("query is empty: describe the task, or give a name")
        if self.operation in ("impact", "refactor") and not (self.target.strip() or self.query.strip()):
            raise ValueError(f"{self.operation} needs a target: a path, a name or PATH:NAME")
        if self.operation in ("scan", "status", "gc") and (self.query or self.target):
            way_out = "" if self.operation == "gc" else "; give a folder as root"
            raise ValueError(f"{self.operation} takes no query or target{way_out}")

    @property
    def limits(self) -> dict[str, float]:
        return {name: value for name in _GC_LIMITS if (value := getattr(self, name)) is not None}


@attrs.frozen(kw_only=True)
class Find:
    """Print the functions that best match a task, a bug report or an error message.

    It is `project query`, followed by the tests of the first match and an example of them.
    """

    query: tuple[str, ...] | str = option("The task in words.", positional=True, example="retry after a timeout")
    max_tokens: int = option("The code's budget in tokens.", default=3000, minimum=100, maximum=100_000)

    def __attrs_post_init__(self) -> None:
        attrs.validate(self.call)

    @property
    def call(self) -> ProjectCall:
        query = self.query if isinstance(self.query, str) else " ".join(self.query)
        return ProjectCall(query=query, max_tokens=self.max_tokens)
