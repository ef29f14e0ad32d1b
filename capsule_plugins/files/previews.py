"""Show an edit as a diff: to a model before it is made, and to a person."""

import itertools
import re
from collections.abc import Iterable

from capsule_core import Caller, Engine, Result
from capsule_plugins.files.writing import Planned, syntax_warnings
from capsule_plugins.kit.document import printable
from capsule_plugins.kit.formatting import counted

_MOST_DRAWN = 64
_CHARS = 12_000
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""These could redraw a terminal or reorder a line."""


def preview(planned: list[Planned], engine: Engine, caller: Caller, max_chars: int | None = None) -> Result:
    """Give the diff that the edit would make."""
    patch = "".join(
        each.differences().unified("/dev/null" if each.before is None else f"a/{each.name}", f"b/{each.name}", 3)
        for each in planned
    )
    text, capsule_id = printable(patch) or "No lines would change.", None
    if not (secret := any(each.secret for each in planned)):
        view = engine.reduce(text, command="diff -u", cwd=caller.cwd, host=caller.host, max_chars=max_chars or _CHARS)
        text, capsule_id = view.text, view.capsule_id
    files = [{"path": each.name, "changed": each.before != each.after} for each in planned]
    data = {"files": files, "never_stored": secret}
    return Result(f"Preview; nothing was written.\n{text}", data=data, capsule_id=capsule_id)


def drawn_preview(planned: list[Planned], engine: Engine) -> Result:
    """Give the diff and the syntax errors that the edit would bring.

    It stores nothing and counts as no saving, since a host also asks for it, to show to the person.
    """
    drawn = draw(planned)
    return Result(
        "\n".join(["Preview; nothing was written.", drawn.text, *syntax_warnings(planned, engine)]), data=drawn.data
    )


def draw(planned: Iterable[Planned], max_chars: int | None = None) -> Result:
    """Give an edit as a plain diff for a person, in whole hunks."""
    room, files, rest = max_chars or _CHARS, [], iter(planned)
    for each in itertools.islice(rest, _MOST_DRAWN):
        patch = "" if each.secret else each.differences().unified("", "", 3)
        hunks = re.split(r"(?m)^(?=@@ )", patch.replace("\r\n", "\n"))[1:]
        shown: list[str] = []
        for hunk in hunks:
            if len(hunk) > room:
                break
            shown.append(hunk)
            room -= len(hunk)
        note = f"{len(hunks) - len(shown)} of {len(hunks)} hunks are too long to show" if shown != hunks else ""
        note = "never stored, so not shown" if each.secret else note
        files.append({"path": _seen(each.name), "hunks": _seen("".join(shown)), "note": note})
    if more := sum(1 for _ in rest):
        files.append({"path": "…", "hunks": "", "note": counted(more, "more file")})
    parts = [
        f"--- a/{each['path']}\n+++ b/{each['path']}\n{each['hunks']}" + (each["note"] and f"[{each['note']}]\n")
        for each in files
    ]
    return Result("".join(parts).removesuffix("\n"), data={"files": files})


def _seen(text: str) -> str:
    return _UNSEEN.sub("\ufffd", printable(text))
