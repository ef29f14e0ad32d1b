"""How a plugin teaches `project` a language."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core.plugin import hookspec

if TYPE_CHECKING:
    from collections.abc import Iterable

    from capsule_plugins.project.language import Language


@hookspec
def capsule_languages() -> Iterable[Language] | None:
    """List languages. Where two claim a suffix, another plugin's wins over the built-in one.

    A file for which a language raises is indexed in windows, and counted as unparsable.
    """
