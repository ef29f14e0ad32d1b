"""The one way to declare a field of a payload or of a settings section."""

from collections.abc import Collection
from typing import Any

import attrs


def option(
    doc: str,
    *,
    default: Any = attrs.NOTHING,
    minimum: float | None = None,
    maximum: float | None = None,
    positional: bool = False,
    stdin: bool = False,
    example: object = None,
    variable: str | None = None,
    harmless: bool | Collection[object] = False,
    personal: bool = False,
) -> Any:
    """Declare an attrs field that validation, `discover`, the CLI and the docs all read.

    A payload value outside *minimum* and *maximum* is refused; a setting is clamped.
    A *positional* payload field is an argument of the CLI command, and the first
    of them takes a payload that is a bare string. A *stdin* field is free text, which the CLI
    reads from standard input, and it takes a bare string before those. *example* goes into the working call
    that an error suggests. *variable* replaces a setting's usual variable name,
    `CAPSULE_<SECTION>_<FIELD>`.

    A repository's value for a setting needs a person's trust, unless the setting, or that value, is *harmless*:
    it can neither widen access nor hide output. No repository sets a *personal* one, which reaches other projects.
    """
    metadata = {
        "doc": doc,
        "minimum": minimum,
        "maximum": maximum,
        "positional": positional,
        "stdin": stdin,
        "example": example,
        "variable": variable,
        "harmless": harmless,
        "personal": personal,
    }
    return attrs.field(default=default, metadata=metadata)
