"""Choose the editor in which a person opens a capsule."""

import os
import shlex
import shutil
from pathlib import Path

from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.settings import EditorSettings


def editor_command(settings: EditorSettings, target: Path, chosen: str | None = None) -> list[str]:
    line = chosen or settings.command or os.environ.get("VISUAL") or os.environ.get("EDITOR")
    try:
        words = shlex.split(line) if line else [name for name in settings.candidates if shutil.which(name)][:1]
    except ValueError as error:
        raise ResearchError(f"The editor {line!r} is no command line: {error}.") from None
    if not (words and shutil.which(words[0])):
        tried = words[0] if words else ", ".join(settings.candidates)
        raise ResearchError(f"No editor was found (tried {tried}). Pass --editor, or set command under [editor].")
    return [*words, str(target.absolute())]
