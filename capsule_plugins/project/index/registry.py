"""The languages that an engine's plugins bring."""

from capsule_core import Engine
from capsule_plugins.project import hookspecs
from capsule_plugins.project.language import Language
from capsule_plugins.project.languages import BUILT_IN


class Languages:
    """The languages of all plugins, by file suffix. An outside plugin's takes the place of a built-in one."""

    def __init__(self, engine: Engine) -> None:
        engine.plugins.add_hookspecs(hookspecs)
        found = sorted(engine.plugins.gather("capsule_languages"), key=lambda each: each not in BUILT_IN)
        self._by_suffix: dict[str, Language] = {suffix: each for each in found for suffix in each.suffixes}
        self.manifests = frozenset(name for each in found for name in each.manifests)
        self.versions = sorted((suffix, each.name, each.version) for suffix, each in self._by_suffix.items())

    def of(self, path: str) -> Language | None:
        return self._by_suffix.get(path[path.rfind(".") :].lower())
