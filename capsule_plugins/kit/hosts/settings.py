"""The settings that all hosts share."""

from typing import ClassVar

import attrs

from capsule_core import option


@attrs.frozen(kw_only=True)
class HostSettings:
    """How views reach the model in any host."""

    section: ClassVar[str] = "hosts"
    replace_results: bool = option("Replace a result from the hook that runs after a tool.", default=True)
    status_line: bool = option("Show the saving and the state of the cache in a host's status line.", default=True)
    harmless_hooks: tuple[str, ...] = option(
        "Other hooks that neither refuse calls nor change results, each by a part of its command or its file's path.",
        default=(),
    )
