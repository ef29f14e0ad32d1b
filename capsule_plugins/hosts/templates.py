"""The shell and JavaScript parts that ship beside this file."""

import re
import shlex
from pathlib import Path

FOLDER = Path(__file__).parent


def shell_script(name: str, **values: object) -> str:
    """Give a script with each `@NAME@` in it replaced by a quoted value."""
    template = (FOLDER / name).read_text(encoding="utf-8")
    return re.sub(r"@([A-Z_]+)@", lambda hole: shlex.quote(str(values[hole[1].lower()])), template)
