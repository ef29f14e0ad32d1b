"""The payload of `tests`."""

import attrs

from capsule_core import option
from capsule_plugins.project.lookup.payloads import words


@attrs.frozen(kw_only=True)
class TestsCall:
    """List the tests that a change can fail, most likely first. With no target, for the uncommitted changes.

    Gives test files, and in the leading ones the likeliest tests by line and name. It runs none of them.
    """

    targets: tuple[str, ...] | str = option(
        "Each is PATH, NAME, Class.method, PATH:NAME or PATH:LINE.",
        default=(),
        positional=True,
        example=["Cart.total"],
    )
    root: str | None = option("The project's folder. The workspace, unless given.", default=None)
    max_files: int = option("Most test files to name.", default=10, minimum=1, maximum=1000)
    max_tests: int = option("Most single tests to name.", default=8, minimum=0, maximum=200)
    example: bool = option("Also print the first test and the head of its file, to write another by.", default=False)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "targets", tuple(words(self.targets)))
