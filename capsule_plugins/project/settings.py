"""The settings of `project`."""

from typing import ClassVar

import attrs

from capsule_core import option


@attrs.frozen(kw_only=True)
class ProjectSettings:
    """Code indexes, and how many of them are kept."""

    section: ClassVar[str] = "project"
    fast_cache: bool = option(
        "Take a file with the same size and modification time as unchanged. If off, hash every file.",
        default=True,
        harmless=[False],
    )
    scan_max_files: int = option("A root with more files than this is refused.", default=250_000, minimum=1)
    cache_max_projects: int = option("Most indexes to keep.", default=64, minimum=1, personal=True)
    cache_max_bytes: int = option(
        "Most bytes that all indexes may take.", default=256 * 2**20, minimum=0, personal=True
    )
    cache_ttl_days: float = option(
        "Days after which an unused index is removed.", default=90.0, minimum=0, personal=True
    )
