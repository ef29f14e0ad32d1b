"""The languages that an engine's plugins bring."""

import contextlib
from collections.abc import Iterable

from capsule_core import Engine
from capsule_plugins.project import hookspecs
from capsule_plugins.project.language import Files, Language, Outline
from capsule_plugins.project.languages import BUILT_IN


class Languages:
    """The languages of all plugins, by file suffix. An outside plugin's takes the place of a built-in one."""

    def __init__(self, engine: Engine) -> None:
        self._state = engine.state
        engine.plugins.add_hookspecs(hookspecs)
        found = sorted(engine.plugins.gather("capsule_languages"), key=lambda each: each not in BUILT_IN)
        self._by_suffix: dict[str, Language] = {suffix: each for each in found for suffix in each.suffixes}
        self.manifests = frozenset(name for each in found for name in each.manifests)
        self.versions = sorted((suffix, each.name, each.version) for suffix, each in self._by_suffix.items())

    def of(self, path: str) -> Language | None:
        return self._by_suffix.get(path[path.rfind(".") :].lower())

    def outline(self, path: str, text: bytes) -> Outline:
        """Give a file's symbols and imports. A language that fails on it leaves it without any."""
        if not (language := self.of(path)):
            return Outline()
        try:
            outline, lines = language.outline(text), text.count(b"\n") + 1
            if not all(1 <= each.top <= each.first <= each.last <= lines for each in outline.symbols):
                raise ValueError("a symbol lies outside its file")
        except Exception as error:
            self._state.log_error(f"language {language.name}", error)
            return Outline(damaged=True)
        return outline

    def resolve(self, path: str, imports: Iterable[str], files: Files) -> set[str]:
        """Give the other files of the project that the *imports* of *path* name."""
        found: set[str] = set()
        if language := self.of(path):
            for spec in imports:
                # An import that a language cannot make sense of is one more that leads nowhere.
                with contextlib.suppress(Exception):
                    found.update(language.resolve(spec, path, files))
        return (found & files.paths) - {path}
